"""Proves from the disassembly what each stub of a constant walk times, and where it and each block lie."""

import re
from collections.abc import Sequence
from itertools import pairwise

from gematlas.engine.devices.constant_walk import CODE_BLOCK, INSTRUCTION_BYTES, Path
from gematlas.engine.devices.cuda.audit import AuditError, windows
from gematlas.engine.devices.cuda.sass import Instruction

KERNEL = "constant_walk"
FETCH_BYTES = 128
"""The alignment that ptxas gives code. A window inside one such stretch never waits for an instruction."""
USER_BANK = 3

Code = Sequence[Instruction]
Target = tuple[Path, int]

_CONSTANT = re.compile(r"\bcx?\[(\w+)\]\[([^\]]+)\]")
_MEMORY = re.compile(r"LD|ULD|ST|ATOM|RED")
_SHAPES = {
    "STS": Path.CONTROL,
    "LDC STS": Path.INDEXED,
    "LOP3 STS": Path.IMMEDIATE,
    "ULDC LOP3 STS": Path.UNIFORM,
    "ULDC USHF LOP3 STS": Path.UNIFORM,
    "LDCU LOP3 STS": Path.UNIFORM,
}


def split(code: Code) -> tuple[Code, list[Code]]:
    """Returns the kernel with the spacer that follows it, and the other callees."""
    ends = [index + 1 for index, instruction in enumerate(code) if instruction.mnemonic == "RET"]
    if len(ends) < 2:
        raise AuditError(KERNEL, "its callees are not laid out behind it")
    return code[: ends[0]], [code[start:end] for start, end in pairwise(ends)]


def audit(code: Code, stubs: Sequence[Target], blocks: int) -> None:
    """Checks that the callees are these stubs, with the control stub first, and then this many blocks."""
    kernel, callees = split(code)
    _check_calling_loop(kernel)
    if len(callees) != len(stubs) + blocks:
        raise AuditError(KERNEL, f"it has {len(callees)} callees, not {len(stubs) + blocks}")
    for target, stub in zip(stubs, callees, strict=False):
        if _timed_by(stub) != target:
            raise AuditError(
                KERNEL, f"the stub for {target[0].name} {target[1]:#x} times another access", stub
            )
    for block in callees[len(stubs) :]:
        _check_block(block)


def calling_loop(kernel: Code) -> Code:
    calls = [index for index, instruction in enumerate(kernel) if instruction.mnemonic == "CALL"]
    labels = {f"`({item.label})": index for index, item in enumerate(kernel) if item.label}
    if len(calls) == 1:
        for end in range(calls[0], len(kernel)):
            start = labels.get(kernel[end].operands.split(" ")[-1], end)
            if kernel[end].mnemonic == "BRA" and start < calls[0]:
                return kernel[start : end + 1]
    raise AuditError(KERNEL, "it does not call its stubs from one loop")


def _check_calling_loop(kernel: Code) -> None:
    loop = calling_loop(kernel)
    if any(_CONSTANT.search(item.operands) for item in loop):
        raise AuditError(KERNEL, "it reads a constant of its own between two accesses", loop)
    timed = [item for window in windows(KERNEL, loop) for item in window]
    if not any(item.mnemonic == "CALL" for item in timed) or any(_MEMORY.match(i.opcode) for i in timed):
        raise AuditError(KERNEL, "the call does not stand alone between two clock reads", loop)


def _timed_by(stub: Code) -> Target:
    found = windows(KERNEL, stub)
    if len(found) != 1 or any(item.predicate for item in stub):
        raise AuditError(KERNEL, "a stub is not one straight timing window", stub)
    start, *inside, stop = found[0]
    if start.mnemonic != "CS2R" or stop.mnemonic != "CS2R":
        raise AuditError(KERNEL, "it reads the clock by the slow path", stub)
    if start.address // FETCH_BYTES != stop.address // FETCH_BYTES:
        raise AuditError(KERNEL, "a timing window spans two instruction fetches", stub)
    readers = [item for item in stub if _CONSTANT.search(item.operands)]
    if any(item not in inside for item in readers):
        raise AuditError(KERNEL, "an access has moved out from between the clock reads", stub)
    path = _SHAPES.get(" ".join(item.mnemonic for item in inside))
    if path is None or readers != ([] if path is Path.CONTROL else inside[:1]):
        raise AuditError(KERNEL, "other instructions than the access stand between the clock reads", stub)
    # Each instruction's last register is an input, and the one that carries the constant.
    if any(first.registers[0] != second.registers[-1] for first, second in pairwise(inside)):
        raise AuditError(KERNEL, "the second clock read does not wait for the access", stub)
    if path is Path.CONTROL:
        return path, 0
    ((bank, offset),) = _CONSTANT.findall(readers[0].operands)
    pattern = r"R\d+" if path is Path.INDEXED else r"0x[0-9a-f]+|-0x[0-9a-f]+|U?RZ"
    if bank != hex(USER_BANK) or not re.fullmatch(pattern, offset):
        raise AuditError(KERNEL, "a stub reads outside the module's constants", stub)
    # Offsets in the upper half of the bank are listed as negative.
    return path, 0 if "R" in offset else int(offset, 16) & 0xFFFF


def _check_block(block: Code) -> None:
    if block[0].address % CODE_BLOCK or len(block) * INSTRUCTION_BYTES != CODE_BLOCK:
        raise AuditError(KERNEL, "a block of code is not in its place", block)
    if any(item.mnemonic != "FFMA" or _CONSTANT.search(item.operands) for item in block[:-1]):
        raise AuditError(KERNEL, "a block of code holds more than arithmetic on registers", block)
