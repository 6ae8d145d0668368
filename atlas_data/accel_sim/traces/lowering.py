"""Turns the path of a warp into the lines that stand for it."""

import re

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.accel_sim.traces.constants import Indices, constant_of
from gematlas.atlas_data.accel_sim.traces.dependencies import Dependencies, dependencies_of
from gematlas.atlas_data.accel_sim.traces.lines import Address, Line, Lines, Stream
from gematlas.atlas_data.accel_sim.traces.opcodes import MEMORY, SHUFFLE, Choice, Opcodes, copy_groups_left
from gematlas.atlas_data.accel_sim.traces.operands import access_bytes
from gematlas.atlas_data.accel_sim.traces.report import RefusedKernelError
from gematlas.atlas_data.accel_sim.traces.wgmma import Wgmma
from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES, SassInstruction, WarpPath

NO_LANES = "an access or barrier without lanes"
_ACT_WITHOUT_LANES = {"BAR", "MEMBAR", "DEPBAR", "LDGDEPBAR"}
"""The simulator does not look at their masks."""
_STACK_OFFSET = re.compile(r"\+(0x[0-9a-f]+)\]")
_CYCLES_PER_LANE_BYTE = 4
"""Four schedulers share a load/store unit that takes a sector, or a byte of each lane, a cycle."""

_SPILLS = "Its register spills are written with their offsets in the stack frame as addresses."
_NO_EVENT = "Some of its accesses raised no callback, and cause no traffic."
_UNKNOWN_INDEX = "Some of its constants have an index that is not known, and are read as if it were zero."


class KernelLowering:
    def __init__(self, code: tuple[SassInstruction, ...], threads: int) -> None:
        self.lines, self._code = Lines(), code
        opcodes = Opcodes(code, threads)
        choices = [opcodes.choose(instruction) for instruction in code]
        self._unknown = np.array([choice is None for choice in choices])
        rows = [
            [self.lines.number(line) for line in _variants(number, code[number], choice or Choice(""), names)]
            for number, (choice, names) in enumerate(zip(choices, dependencies_of(code), strict=True))
        ]
        self._with_event, self._without_event, self._without_lanes = np.array(rows).T
        self._costs = np.array([_cost(instruction) for instruction in code])
        written = [self.lines.all[line].opcode.partition(".")[0] for line in self._with_event.tolist()]
        self._is_exit, self._is_copy, self._is_commit, self._is_copy_wait = (
            np.array(written) == mnemonic for mnemonic in ("EXIT", "LDGSTS", "LDGDEPBAR", "DEPBAR")
        )
        self._indices, self.wgmma = Indices(code), Wgmma(code, self.lines)

    def stream(self, path: WarpPath, lanes: int) -> Stream:
        """Returns a line for each instruction of the path. `lanes` is the mask of all of the warp's lanes."""
        self._refuse_unknown(path.instruction)
        numbers, masks, events = (a.astype(np.int64) for a in (path.instruction, path.mask, path.event))
        lines = np.where(events >= 0, self._with_event[numbers], self._without_event[numbers])
        lines = np.where(masks == 0, self._without_lanes[numbers], lines)
        stream = Stream(lines, masks, numbers, events, np.where(masks == 0, 1, self._costs[numbers]))
        for place, address in self._indices.addresses(path.instruction, path.mask):
            line = self.lines.all[lines[place]]
            line = line._replace(caveat=_UNKNOWN_INDEX) if address is None else line._replace(address=address)
            lines[place] = self.lines.number(line)
        return self._with_safe_copy_groups(self._with_one_exit(stream, lanes))

    def _refuse_unknown(self, path: NDArray[np.int32]) -> None:
        if self._unknown.any() and len(unknown := np.unique(path[self._unknown[path]])):
            places = {self._code[number].opcode: number * INSTRUCTION_BYTES for number in unknown[::-1]}
            named = ", ".join(f"{opcode} at {pc:#x}" for opcode, pc in sorted(places.items()))
            raise RefusedKernelError(f"it runs {named}, for which Accel-Sim 1.x has no equivalent")

    def _with_one_exit(self, stream: Stream, lanes: int) -> Stream:
        """The simulator aborts if a lane exits twice, and hangs unless the last line ends the last lane."""
        stream.mask[self._is_exit[stream.instruction]] = 0
        if not len(stream.line) or not self._is_exit[stream.instruction[-1]]:
            end = Line(len(self._code), "EXIT", stands_for="the end of a warp", added=True)
            stream = stream.inserted([len(stream.line)], self.lines.number(end), 0)
        stream.mask[-1] = lanes
        return stream

    def _with_safe_copy_groups(self, stream: Stream) -> Stream:
        """The simulator crashes on a wait for groups that do not exist, and on copies that outlive a warp."""
        if not self._is_copy.any() and not self._is_copy_wait.any():
            return stream
        commits, waits = stream.where(self._is_commit), stream.where(self._is_copy_wait)
        landed = 0
        for place, groups in zip(waits.tolist(), np.searchsorted(commits, waits).tolist(), strict=True):
            wait = self.lines.all[stream.line[place]]
            if groups > (left := wait.immediate or 0):
                landed = max(landed, commits[groups - left - 1])
            else:
                stream.line[place] = self.lines.number(wait.idle("DEPBAR with no group to wait for"))
        if not (stream.where(self._is_copy) >= landed).any():
            return stream
        last = self.lines.all[stream.line[-1]].instruction
        commit = Line(last, "LDGDEPBAR", stands_for="cp.async in flight at an exit", added=True)
        added = [self.lines.number(line) for line in (commit, commit._replace(opcode="DEPBAR", immediate=0))]
        return stream.inserted([len(stream.line) - 1] * 2, added, stream.mask[-1])


def _variants(
    number: int, instruction: SassInstruction, choice: Choice, names: Dependencies
) -> tuple[Line, Line, Line]:
    """Returns an instruction's line when it raised an event, when it did not, and when it had no lanes."""
    line = Line(number, choice.opcode, *names, stands_for=choice.stands_for, caveat=choice.caveat)
    mnemonic = choice.opcode.partition(".")[0]
    if choice.opcode == SHUFFLE:
        return line._replace(address=0), line._replace(address=0), line.idle(NO_LANES)
    if mnemonic in MEMORY:
        without_event = line.idle("an access without addresses", _NO_EVENT)
        if instruction.predicate == "@!PT":
            without_event = line.idle(NO_LANES)
        elif mnemonic in ("LDL", "STL"):
            offset = _STACK_OFFSET.search(instruction.operands)
            without_event = line._replace(address=int(offset[1], 16) if offset else 0, caveat=_SPILLS)
        return line._replace(address=Address.EVENT), without_event, line.idle(NO_LANES)
    if mnemonic == "DEPBAR":
        line = line._replace(immediate=copy_groups_left(instruction))
    if constant := constant_of(instruction):
        line = line._replace(address=constant.address())
    return line, line, line.idle(NO_LANES) if mnemonic in _ACT_WITHOUT_LANES else line


def _cost(instruction: SassInstruction) -> int:
    in_global_memory = instruction.mnemonic in ("LDG", "LDGSTS", "STG")
    return access_bytes(instruction.opcode) * _CYCLES_PER_LANE_BYTE if in_global_memory else 1
