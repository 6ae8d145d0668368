"""Writes a warp's lines. Warps that share a path share a template, into which their addresses are put."""

from collections import Counter
from functools import lru_cache
from itertools import chain, pairwise
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.accel_sim.traces.addresses import address_format, lanes_of, matrix_addresses
from gematlas.atlas_data.accel_sim.traces.lines import Address, Line, Lines, Stream
from gematlas.atlas_data.accel_sim.traces.opcodes import IN_LOCAL_MEMORY, IN_SHARED_MEMORY
from gematlas.atlas_data.accel_sim.traces.operands import matrices
from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES, Events, SassInstruction
from gematlas.atlas_data.traces.kernel import Access, Kernel, Numbers

_SHARED_WINDOW = 1 << 24
"""A generic access is recorded with an address below this if it goes to shared or local memory."""
_CACHED_TEXTS = 1 << 17
_IGNORE_ADDRESS = "%.0s"


class Template(NamedTuple):
    pieces: list[str]
    """Fixed text, with a gap at every odd index."""
    event_gaps: list[int]
    events: Numbers
    """The event of each of those gaps, counted from the warp's first."""
    event_lines: list[int]
    """Each is a line's number in the high half and its mask in the low half."""
    copies: Numbers
    """Which of those gaps are `LDGSTS`s."""
    tma_gaps: list[tuple[int, int]]
    """Each with the number of its addresses among the warp's."""
    lines: Counter[int]
    length: int


class Texts:
    def __init__(
        self, kernel: Kernel, code: tuple[SassInstruction, ...], lines: Lines, events: Events
    ) -> None:
        self.without_address: Counter[int] = Counter()
        """How often each line was written as a `NOP`, because its event had no address."""
        self._code, self._lines, self._events = code, lines, events
        self._local = {
            each.pc // INSTRUCTION_BYTES
            for each in kernel.instructions
            if each.access in (Access.LOCAL_LOAD, Access.LOCAL_STORE)
        }
        self._fixed = lru_cache(_CACHED_TEXTS)(self._fixed_text)
        self._format = lru_cache(_CACHED_TEXTS)(self._event_format)

    def template(self, stream: Stream) -> Template:
        keys, which, counts = np.unique(
            stream.line << 32 | stream.mask, return_inverse=True, return_counts=True
        )
        distinct = [self._lines.all[key >> 32] for key in keys.tolist()]
        texts = np.array([self._fixed(key) for key in keys.tolist()], object)[which].tolist()
        is_event, is_tma = (np.array([line.address is kind for line in distinct])[which] for kind in Address)
        is_copy = np.array([line.opcode.startswith("LDGSTS") for line in distinct])[which]
        places = np.flatnonzero(is_event | is_tma)
        borders = pairwise([0, *(places + 1).tolist(), len(texts)])
        pieces = [*chain.from_iterable(("".join(texts[start:stop]), "") for start, stop in borders)]
        gaps, from_event = 2 * np.arange(len(places)) + 1, is_event[places]
        lines: Counter[int] = Counter()
        for key, count in zip(keys.tolist(), counts.tolist(), strict=True):
            lines[key >> 32] += count
        return Template(
            pieces,
            gaps[from_event].tolist(),
            stream.slot[is_event],
            keys[which[is_event]].tolist(),
            np.flatnonzero(is_copy[is_event]),
            [*zip(gaps[~from_event].tolist(), stream.slot[is_tma].tolist(), strict=True)],
            lines,
            len(texts),
        )

    def fill(self, template: Template, first_event: int, tma_addresses: list[str]) -> str:
        pieces, events = template.pieces.copy(), template.events + first_event
        addresses, layouts = self._events.address[events].tolist(), self._events.layout[events].tolist()
        for gap, key, layout, address in zip(
            template.event_gaps, template.event_lines, layouts, addresses, strict=True
        ):
            pieces[gap] = self._format(key, layout, address < _SHARED_WINDOW) % address
        if -1 in layouts:
            keys = zip(template.event_lines, layouts, strict=True)
            self.without_address.update(key >> 32 for key, layout in keys if layout < 0)
        for gap, number in template.tma_gaps:
            pieces[gap] = tma_addresses[number] + "\n"
        # The simulator tells copies in flight apart by their pc and lane 0's address, and hangs if two match.
        seen: Counter[tuple[int, int]] = Counter()
        for copy in template.copies.tolist():
            key, gap = template.event_lines[copy], template.event_gaps[copy]
            identity = key >> 32, addresses[copy] if key & 1 else 0
            if layouts[copy] < 0:
                continue
            if repeats := seen[identity]:
                pc, rest = pieces[gap].split(" ", 1)
                rounds, byte = divmod(repeats, INSTRUCTION_BYTES)
                pieces[gap] = (
                    f"{int(pc, 16) + byte + rounds * len(self._code) * INSTRUCTION_BYTES:04x} {rest}"
                )
            seen[identity] += 1
        return "".join(pieces)

    def _line(self, key: int) -> tuple[Line, int]:
        return self._lines.all[key >> 32], key & 0xFFFFFFFF

    def _fixed_text(self, key: int) -> str:
        line, mask = self._line(key)
        if line.address is Address.EVENT:
            return ""
        return line.head(mask) if line.address is Address.TMA else line.text(mask)

    def _event_format(self, key: int, layout: int, in_shared_window: bool) -> str:
        """Returns a whole line, with a place for the address of the first lane."""
        line, mask = self._line(key)
        if layout < 0:
            return line.idle("").text(mask) + _IGNORE_ADDRESS
        instruction, offsets = self._code[line.instruction], self._events.layouts[layout].tolist()
        if instruction.mnemonic in ("LDSM", "STSM"):
            addresses = matrix_addresses(mask, offsets, matrices(instruction.opcode))
            return f"{line.head(mask)}{addresses}\n{_IGNORE_ADDRESS}"
        resolved = IN_LOCAL_MEMORY if line.instruction in self._local else IN_SHARED_MEMORY
        if in_shared_window and instruction.mnemonic in resolved:
            _, dot, modifiers = line.opcode.partition(".")
            line = line._replace(opcode=resolved[instruction.mnemonic] + dot + modifiers)
        return f"{line.head(mask)}{address_format(mask, [offsets[lane] for lane in lanes_of(mask)])}\n"
