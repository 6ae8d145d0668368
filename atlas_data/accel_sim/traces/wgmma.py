"""Lowers wgmma, which runs in the background while its warps go on.

A warp's share of a wgmma of shape 64 x N x K becomes N / 8 `HMMA`s. They have no destination, so none waits
for another. The tensor pipeline is in order, so the last `HMMA` of a group stands for all of it: it writes
a made-up register, which `WARPGROUP.DEPBAR` reads. The simulator issues a warp's lines in order, so a group's
`HMMA`s are spread among the instructions that run on the card while the group does.
"""

import re
from collections.abc import Sequence

import numpy as np

from gematlas.atlas_data.accel_sim.traces.lines import Line, Lines, Stream
from gematlas.atlas_data.accel_sim.traces.operands import FIRST_MADE_UP, WARPGROUP_MMAS, wgmma_columns
from gematlas.atlas_data.traces.instructions.model import SassInstruction

GROUP_NAMES = range(FIRST_MADE_UP, FIRST_MADE_UP + 8)
"""A wait can leave at most seven groups in flight."""
_HMMA_COLUMNS = 8
_HMMA_CYCLES = 4
"""Hopper's tensor core does 512 multiply-adds of 16 bits a cycle, and an `HMMA.16816` is 2,048 of them."""
_WAIT = re.compile(r"gsb\d, (0x[0-9a-f]+)")


class Wgmma:
    def __init__(self, code: Sequence[SassInstruction], lines: Lines) -> None:
        self._code, self._lines = code, lines
        self._hmmas = [
            wgmma_columns(each.opcode) // _HMMA_COLUMNS if each.mnemonic in WARPGROUP_MMAS else 0
            for each in code
        ]
        self._groups_left = {
            number: int(found[1], 16)
            for number, each in enumerate(code)
            if each.opcode.startswith("WARPGROUP.DEPBAR") and (found := _WAIT.match(each.operands))
        }
        self._matters = np.array(self._hmmas) > 0
        self._matters[list(self._groups_left)] = True

    def lower(self, stream: Stream) -> Stream:
        if not self._matters.any():
            return stream
        places, lines = stream.where(self._matters).tolist(), self._lines
        numbers, clock = stream.instruction[places].tolist(), stream.clock()
        ends = self._ends(places, numbers, len(clock) - 1)
        before, added, masks, groups = [], [], [], 0
        for place, number, end in zip(places, numbers, ends, strict=True):
            first = lines.all[stream.line[place]]
            if number in self._groups_left:
                if (awaited := groups - self._groups_left[number] - 1) >= 0:
                    stream.line[place] = lines.number(first._replace(sources=(_name(awaited),)))
                continue
            count, commits = self._hmmas[number] - 1, "gsb" in self._code[number].operands
            name = _name(groups) if commits else None
            groups += commits
            stream.line[place] = lines.number(first._replace(destination=None if count else name))
            stream.cost[place] = _HMMA_CYCLES
            if count:
                rest = Line(number, first.opcode, stands_for=first.stands_for, added=True)
                added += [lines.number(rest)] * (count - 1) + [lines.number(rest._replace(destination=name))]
                masks += [stream.mask[place]] * count
                # Those that do not fit between the following instructions come first.
                times = clock[place] + _HMMA_CYCLES * np.arange(1, count + 1)
                times -= max(times[-1] - clock[end], 0)
                before.append(np.clip(np.searchsorted(clock, times), place + 1, end))
        return stream.inserted(np.concatenate(before), added, masks, cost=_HMMA_CYCLES) if added else stream

    def _ends(self, places: list[int], numbers: list[int], last: int) -> list[int]:
        """Returns, for each wgmma, the place of the next one or of the next wait for all groups."""
        ends, end = [], last
        for place, number in zip(reversed(places), reversed(numbers), strict=True):
            ends.append(end)
            if not self._groups_left.get(number):
                end = place
        return ends[::-1]


def _name(group: int) -> int:
    return GROUP_NAMES[group % len(GROUP_NAMES)]
