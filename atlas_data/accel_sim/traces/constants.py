"""Finds the addresses of constant operands. They raise no event, so an index is followed along the path."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.accel_sim.traces.operands import register_number, registers_of, split_operands
from gematlas.atlas_data.traces.instructions.model import SassInstruction

BANK_BYTES = 0x10000
_CONSTANT = re.compile(r"\bc\[(0x[0-9a-f]+)\]\s*\[(U?R\w+)?\+?(-?0x[0-9a-f]+)?\]")
_LITERAL = re.compile(r"-?0x[0-9a-f]+")
_WORD = 0xFFFFFFFF


def _logic(a: int, b: int, c: int, table: int) -> int:
    rows = (row for row in range(8) if table >> row & 1)
    return sum((a if row & 4 else ~a) & (b if row & 2 else ~b) & (c if row & 1 else ~c) for row in rows)


_FOLLOWED: dict[str, tuple[int, Callable[..., int]]] = {
    "MOV UMOV R2UR": (1, lambda a: a),
    "IADD3 UIADD3": (3, lambda a, b, c: a + b + c),
    "VIADD": (2, lambda a, b: a + b),
    "IMAD IMAD.U32 IMAD.MOV IMAD.MOV.U32 IMAD.IADD IMAD.SHL.U32 UIMAD": (3, lambda a, b, c: a * b + c),
    "LEA ULEA": (3, lambda a, b, shift: (a << (shift & 31)) + b),
    "SHF.L.U32 USHF.L.U32": (2, lambda a, shift: a << min(shift, 32)),
    "SHF.R.U32.HI USHF.R.U32.HI": (3, lambda _, shift, a: a >> shift),
    "LOP3.LUT ULOP3.LUT": (4, _logic),
}
"""The number of inputs and the result of each integer instruction that is followed."""
_OPERATIONS = {opcode: operation for opcodes, operation in _FOLLOWED.items() for opcode in opcodes.split()}
_ZEROING = ("HFMA2.MMA", "-RZ, RZ, 0, 0"), ("CS2R", "SRZ")


class Constant(NamedTuple):
    bank: int
    offset: int
    register: int | None
    """It holds an index, which is added to the offset."""

    def address(self, index: int = 0) -> int:
        return self.bank * BANK_BYTES + (self.offset + index) % BANK_BYTES


class _Step(NamedTuple):
    """What an instruction does to the registers that an index depends on."""

    writes: tuple[int, ...]
    inputs: tuple[tuple[int | None, int], ...] = ()
    """Each is a register and its sign, or None and a literal."""
    operation: Callable[..., int] | None = None
    """None if the result cannot be known."""


def constant_of(instruction: SassInstruction) -> Constant | None:
    """Returns its operand outside bank 0, which holds the kernel's parameters."""
    found = _CONSTANT.search(instruction.operands)
    if not found or not int(found[1], 16):
        return None
    return Constant(int(found[1], 16), int(found[3] or "0", 16), register_number(found[2] or ""))


class Indices:
    """Runs the integer instructions that the indices of constants depend on."""

    def __init__(self, code: Sequence[SassInstruction]) -> None:
        constants = enumerate(map(constant_of, code))
        self._indexed = {number: each for number, each in constants if each and each.register is not None}
        steps = [_step(instruction) for instruction in code] if self._indexed else []
        needed, known = {constant.register for constant in self._indexed.values()}, 0
        while len(needed) > known:
            known = len(needed)
            needed |= {r for step in steps if not needed.isdisjoint(step.writes) for r, _ in step.inputs}
        self._steps = {
            number: step for number, step in enumerate(steps) if not needed.isdisjoint(step.writes)
        }
        self._matters = np.zeros(len(code), bool)
        self._matters[[*self._indexed, *self._steps]] = True

    def addresses(
        self, path: NDArray[np.int32], masks: NDArray[np.uint32]
    ) -> Iterator[tuple[int, int | None]]:
        """Yields the place of each indexed constant in a path, and its address if that is known."""
        values: dict[int | None, tuple[int, int]] = {}

        def read(register: int | None, lanes: int) -> int | None:
            value, holders = values.get(register, (0, 0))
            return None if register not in values or lanes & ~holders else value

        places = np.flatnonzero(self._matters[path])
        for place, number, lanes in zip(
            *(a.tolist() for a in (places, path[places], masks[places])), strict=True
        ):
            if constant := self._indexed.get(number):
                index = read(constant.register, lanes)
                yield place, None if index is None else constant.address(index)
            if step := self._steps.get(number):
                inputs = [(1 if r is None else read(r, lanes), factor) for r, factor in step.inputs]
                known = [value * factor & _WORD for value, factor in inputs if value is not None]
                for register in step.writes:
                    values.pop(register, None)
                if step.operation and len(known) == len(inputs):
                    values[step.writes[0]] = step.operation(*known) & _WORD, lanes


def _step(instruction: SassInstruction) -> _Step:
    writes = registers_of(instruction).writes
    operands = [each for each in split_operands(instruction) if not re.fullmatch(r"!?U?P[\dT]", each)]
    if instruction.predicate or not writes or register_number(operands[0] if operands else "") != writes[0]:
        return _Step(writes)
    if (instruction.opcode, ", ".join(operands[1:])) in _ZEROING:
        return _Step(writes, (), lambda: 0)
    count, operation = _OPERATIONS.get(instruction.opcode, (0, None))
    inputs: list[tuple[int | None, int]] = []
    for operand in operands[1 : count + 1]:
        if _LITERAL.fullmatch(operand) or operand in ("RZ", "URZ"):
            inputs.append((None, 0 if operand.endswith("Z") else int(operand, 16)))
        elif re.fullmatch(r"-?U?R\d+(\.reuse)?", operand):
            inputs.append((register_number(operand), -1 if operand[0] == "-" else 1))
    return _Step(writes, tuple(inputs), operation) if len(inputs) == count else _Step(writes)
