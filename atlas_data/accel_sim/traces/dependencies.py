"""Fits an instruction's dependencies into a trace line, which has one destination and four sources.

The simulator reserves only the register that a line names as its destination. So an instruction is named
after the first register that it writes, and a reader of any of its results names that register instead.
Reaching definitions tell which instructions can have produced a source.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.traces.operands import WARPGROUP_MMAS, registers_of
from gematlas.atlas_data.traces.instructions.model import SassInstruction

MAX_SOURCES = 4
_LOADS = {"LD", "LDG", "LDL", "ATOM", "ATOMG", "TEX", "TLD", "TLD4"}
_SHARED_LOADS = {"LDS", "LDSM", "ATOMS", "SHFL"}
_LEAVE = {"BRA", "BRX", "JMP", "JMX", "RET", "EXIT"}


class Dependencies(NamedTuple):
    destination: int | None
    sources: tuple[int, ...]


class _Definition(NamedTuple):
    register: int
    name: int
    slowness: int
    """2 for a global load, 1 for a shared one, and otherwise 0."""


class _Flow:
    """Sets of definitions are integers, with a bit for each."""

    def __init__(self, code: Sequence[SassInstruction]) -> None:
        self.registers = [registers_of(instruction) for instruction in code]
        bits: dict[_Definition, int] = {}
        self.of_register: dict[int, int] = defaultdict(int)
        of_name: dict[int, int] = defaultdict(int)
        self._made = [0] * len(code)
        for number, (instruction, (writes, _)) in enumerate(zip(code, self.registers, strict=True)):
            slowness = 2 * (instruction.mnemonic in _LOADS) + (instruction.mnemonic in _SHARED_LOADS)
            # A wgmma's results are awaited by WARPGROUP.DEPBAR, and not by their readers.
            for register in () if instruction.mnemonic in WARPGROUP_MMAS else writes:
                bit = 1 << bits.setdefault(_Definition(register, writes[0], slowness), len(bits))
                self._made[number] |= bit
                self.of_register[register] |= bit
                of_name[writes[0]] |= bit
        self.definitions = list(bits)
        self._ended = [0] * len(code)
        for number, (writes, _) in enumerate(self.registers):
            # The simulator waits for a pending destination, so whatever had that name has finished.
            for register in () if code[number].predicate else writes:
                self._ended[number] |= self.of_register[register] | of_name[writes[0]]

    def after(self, number: int, reaching: int) -> int:
        return reaching & ~self._ended[number] | self._made[number]

    def producers(self, number: int, reaching: int) -> Iterator[_Definition]:
        for register in self.registers[number].reads:
            found = reaching & self.of_register[register]
            while found:
                yield self.definitions[found.bit_length() - 1]
                found ^= 1 << found.bit_length() - 1


def dependencies_of(code: Sequence[SassInstruction]) -> list[Dependencies]:
    flow, blocks = _Flow(code), _basic_blocks(code)
    at_entry = _reaching(flow, blocks, _successors(code, blocks))
    result = []
    for block in blocks:
        reaching = at_entry[block.start]
        written_at: dict[int, int] = {}
        awaited: set[int] = set()
        for number in block:
            ranks: dict[int, tuple[bool, int, int]] = {}
            for _, name, slowness in flow.producers(number, reaching):
                rank = (name not in awaited, slowness, written_at.get(name, -1))
                ranks[name] = max(rank, ranks.get(name, rank))
            kept = sorted(ranks, key=ranks.__getitem__, reverse=True)[:MAX_SOURCES]
            destination = next(iter(flow.registers[number].writes), None)
            result.append(Dependencies(destination, tuple(name for name in ranks if name in kept)))
            awaited.update(kept)
            if destination is not None:
                written_at[destination] = number
                awaited.discard(destination)
            reaching = flow.after(number, reaching)
    return result


def _basic_blocks(code: Sequence[SassInstruction]) -> list[range]:
    starts = {0, len(code)}
    for number, instruction in enumerate(code):
        if instruction.targets or instruction.mnemonic in _LEAVE:
            starts.update(instruction.targets, [number + 1])
    return [range(start, stop) for start, stop in pairwise(sorted(starts))]


def _successors(code: Sequence[SassInstruction], blocks: list[range]) -> dict[int, list[int]]:
    """A return may lead to the instruction after any call."""
    returns = [n + 1 for n, item in enumerate(code) if item.mnemonic == "CALL" and item.targets]
    successors = {}
    for block in blocks:
        last = code[block[-1]]
        # A branch can also have its condition as an operand, as in `BRA.DIV UR4, target`.
        conditional = last.predicate or (last.mnemonic == "BRA" and "," in last.operands)
        following = [
            *(returns if last.mnemonic == "RET" else () if last.mnemonic == "BSSY" else last.targets)
        ]
        following += [block.stop] * bool(conditional or last.mnemonic not in _LEAVE)
        successors[block.start] = [start for start in following if start < len(code)]
    return successors


def _reaching(flow: _Flow, blocks: list[range], successors: dict[int, list[int]]) -> dict[int, int]:
    """Returns the definitions that can reach the start of each basic block."""
    at_entry, changed = dict.fromkeys(successors, 0), set(successors)
    while changed:
        for block in blocks:
            if block.start in changed:
                changed.remove(block.start)
                reaching = at_entry[block.start]
                for number in block:
                    reaching = flow.after(number, reaching)
                for start in successors[block.start]:
                    if reaching & ~at_entry[start]:
                        at_entry[start] |= reaching
                        changed.add(start)
    return at_entry
