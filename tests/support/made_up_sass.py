"""Recordings of made-up SASS, and a reader of Accel-Sim traces that has the simulator's quirks."""

import re
from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.traces.instructions.model import (
    ALL_LANES,
    Events,
    Paths,
    Recording,
    SassInstruction,
    WarpPath,
)
from gematlas.atlas_data.traces.kernel import Access, Instruction, Kernel, Requests
from gematlas.atlas_data.traces.writing import Segments, TraceWriter

BASE = 0x7F00_0000_0000
_LINE = re.compile(r"(@!?\w+)? ?([A-Z][\w.]*) ?(.*?)(?: -> (\d+))?")


def assemble(text):
    """One instruction a line. `-> N` at the end of one names the instruction that it branches to."""
    rows = [_LINE.fullmatch(line.strip()).groups() for line in text.strip().splitlines()]
    return tuple(SassInstruction(guard or "", *rest, (int(to),) if to else ()) for guard, *rest, to in rows)


class Event(NamedTuple):
    """A step that raises an event. `lanes` is a stride, or the offset of each of the 32 lanes."""

    instruction: int
    address: int | None = None
    lanes: int | tuple[int, ...] = 0
    mask: int = ALL_LANES


class Step(NamedTuple):
    instruction: int
    mask: int = ALL_LANES


class _Copies:
    """Each block loads and stores this many lines of its own by TMA."""

    def __init__(self, loaded, stored):
        self.kinds = np.repeat(np.array([0, 1], np.uint16), [loaded, stored])

    def read(self, blocks, starts, stops):
        count = len(self.kinds)
        lines = BASE // 128 + blocks[0] * count + np.arange(count)
        filled = (np.full(count, value, np.uint8) for value in (15, 128))
        return Requests(lines, *filled, self.kinds, np.zeros(count, np.uint8), np.zeros(count, np.int32))


def launch(text, warps, threads=32, name="made_up", tma_lines=(0, 0), **fields):
    """Returns a kernel and its paths. Each warp is a list of events, steps and instruction numbers."""
    rows, layouts, of_warp, starts = [], {}, [], [0]
    for steps in warps:
        path = []
        for step in (Step(step) if isinstance(step, int) else step for step in steps):
            path.append((step.instruction, step.mask, len(rows) - starts[-1] if type(step) is Event else -1))
            if type(step) is Event:
                rows.append((step.instruction, step.mask, *_placed(step, layouts)))
        starts.append(len(rows))
        of_warp.append(WarpPath(*_columns(path, np.int32, np.uint32, np.int32)))
    columns = _columns(rows, np.int32, np.uint32, np.int64, np.int32)
    events = Events(np.array(starts), *columns, np.array(list(layouts), np.int64).reshape(-1, 32))
    code, blocks = assemble(text), len(warps) // -(-threads // 32)
    copies = tuple(Instruction(0, "TMA", access) for access in (Access.TMA_LOAD, Access.TMA_STORE))
    kernel = Kernel(
        name=name,
        grid=(blocks, 1, 1),
        threads=threads,
        resident=1,
        shared_bytes=0,
        instructions=copies if any(tma_lines) else (),
        allocations=(),
        block_requests=np.full(blocks, sum(tma_lines)),
        source=_Copies(*tma_lines),
        recording=Recording(
            architecture=90, block=(threads, 1, 1), registers=32, code=code, events=lambda: events
        ),
    )
    return replace(kernel, **fields), Paths(events, of_warp, sum(len(path.mask) for path in of_warp))


def _columns(rows, *kinds):
    return [np.array([row[column] for row in rows], kind) for column, kind in enumerate(kinds)]


def _placed(event, layouts):
    if event.address is None:
        return 0, -1
    offsets = [lane * event.lanes for lane in range(32)] if isinstance(event.lanes, int) else event.lanes
    first = offsets[(event.mask & -event.mask).bit_length() - 1]
    row = tuple((offset - first) * (event.mask >> lane & 1) for lane, offset in enumerate(offsets))
    return event.address + first, layouts.setdefault(row, len(layouts))


def copy_kernel(name="copy", middle="FADD R4, R4, R4", blocks=2):
    """Each of two warps in a block loads a line, computes and stores it."""
    text = f"S2R R2, SR_TID.X\nLDG.E R4, desc[UR4][R2.64]\n{middle}\nSTG.E desc[UR4][R2.64], R4\nEXIT"
    lines = [BASE + 128 * warp for warp in range(2 * blocks)]
    warps = [[0, Event(1, line, 4), 2, Event(3, line + (1 << 20), 4), Event(4)] for line in lines]
    return launch(text, warps, 64, name)[0]


def save(path, *kernels):
    """Writes a trace file with the kernels' recordings, and none of their requests."""
    writer = TraceWriter(path)
    for number, kernel in enumerate(kernels):
        writer.add_kernel(kernel, Segments())
        if kernel.recording:
            writer.add_recording(number, kernel.recording)
    writer.close({"card": "A made-up card", "command": ["python", "made_up.py"], "notes": []})
    return path


class TraceLine(NamedTuple):
    pc: int
    mask: int
    destination: int | None
    opcode: str
    sources: list[int]
    addresses: list[int]
    """Of the active lanes."""
    immediate: int | None

    @property
    def size(self):
        numbers = [token.lstrip("U") for token in self.opcode.split(".") if re.fullmatch(r"U?\d+", token)]
        return int(numbers[0]) // 8 if numbers else 4


def read_warps(text):
    """Returns the lines of every warp, block after block."""
    warps = []
    for count, body in re.findall(r"insts = (\d+)\n((?:[0-9a-f]+ .*\n)*)", text):
        warps.append([_read_line(line.split()) for line in body.splitlines()])
        assert len(warps[-1]) == int(count)
    return warps


def _read_line(words):
    pc, mask = int(words.pop(0), 16), int(words.pop(0), 16)
    destinations = [int(words.pop(0)[1:]) for _ in range(int(words.pop(0)))]
    opcode = words.pop(0)
    sources = [int(words.pop(0)[1:]) for _ in range(int(words.pop(0)))]
    assert len(destinations) <= 1 and len(sources) <= 4
    addresses, lanes = [], mask.bit_count()
    if int(words.pop(0)):
        form, first = words.pop(0), int(words.pop(0), 16)
        if form == "1":
            stride, before_gap = int(words.pop(0)), len(re.search("1+(?=0*$)", f"{mask:b}")[0])
            addresses = [first + lane * stride if lane < before_gap else 0 for lane in range(lanes)]
        else:
            addresses = list(accumulate(map(int, words[: lanes - 1]), initial=first))
            del words[:lanes]
    immediate = int(words[0]) if words else None
    return TraceLine(pc, mask, next(iter(destinations), None), opcode, sources, addresses, immediate)


_PIPELINE = """
BAR.SYNC.DEFER_BLOCKING 0x0
@P0 BRA `(.L_producer) -> 13
SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [UR8], R4
WARPGROUP.ARRIVE
HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24
HGMMA.64x128x16.F32.BF16 R24, gdesc[UR4], R24, gsb0
WARPGROUP.DEPBAR.LE gsb0, 0x1
SYNCS.ARRIVE.TRANS64.A1T0 RZ, [UR8+0x40], RZ
@P2 BRA `(.L_consumer) -> 2
WARPGROUP.DEPBAR.LE gsb0, 0x0
BAR.SYNC.DEFER_BLOCKING 0x1, 0x80
UTMASTG.2D [UR8], [UR4]
EXIT
SYNCS.PHASECHK.TRANS64.TRYWAIT P1, [UR8+0x40], R4
UTMALDG.2D [UR8], [UR4]
@P2 BRA `(.L_producer) -> 13
EXIT
"""
STAGE_BYTES, RESULT_BYTES = 16384, 8192


def pipelined_gemm(steps, stages, blocks=1):
    """Returns a kernel and its paths: four warps multiply what a fifth one loads by TMA."""
    consumer, producer = [Event(0), 1], [Event(0), 1]
    for step in range(steps):
        full = 0x400 + 8 * (step % stages)
        consumer += [Event(2, full), *map(Event, range(3, 7)), Event(7, full + 0x40), 8]
        producer += [Event(13, full + 0x40), Event(14, full, mask=1), 15]
    consumer += [Event(9), Event(10), 11, Event(12)]
    lines = steps * STAGE_BYTES // 128, RESULT_BYTES // 128
    warps = [*[consumer] * 4, [*producer, Event(16)]] * blocks
    return launch(_PIPELINE, warps, 160, "gemm", lines, shared_bytes=stages * STAGE_BYTES)
