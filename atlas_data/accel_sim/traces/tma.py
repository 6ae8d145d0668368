"""Lowers TMA copies, and the mbarriers that wait for them.

A trace cannot make one warp wait for another's loads. So a block's TMA loads move to the warps that wait
for them: its sectors are dealt out in order over their waits, and each wait reads the made-up registers that
its share is loaded into. A share is issued as many waits ahead as the pipeline has stages, which is how far
the producer can be ahead on the card. No warp waits for another, so nothing can deadlock.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.accel_sim.traces.addresses import address_format
from gematlas.atlas_data.accel_sim.traces.dependencies import MAX_SOURCES
from gematlas.atlas_data.accel_sim.traces.lines import Address, Line, Lines, Stream
from gematlas.atlas_data.accel_sim.traces.opcodes import NOP
from gematlas.atlas_data.accel_sim.traces.operands import registers_of
from gematlas.atlas_data.accel_sim.traces.wgmma import GROUP_NAMES
from gematlas.atlas_data.traces.instructions.model import ALL_LANES, WARP_LANES, SassInstruction
from gematlas.atlas_data.traces.kernel import Access, Kernel, Numbers, joined_ranges
from gematlas.atlas_data.util.units import KIB, LINE

_SECTOR = 32
_LOAD_BYTES = WARP_LANES * _SECTOR
"""Each lane of a load asks for a sector of its own."""
_STORE_LANE_BYTES = 16
_STORE_CYCLES = 16
"""The simulator sends one sector a cycle."""
_LOAD_NAMES = range(GROUP_NAMES.stop, GROUP_NAMES.stop + 256)
"""They hold more than shared memory does."""
_FIRST_BURST_BYTES, _LEAD_GROWTH = 64 * KIB, 1
"""A warp cannot compute while it issues loads, so it fills a deep pipeline gradually. The first burst is
what an SM can take in while DRAM answers. Then each wait adds a stage to the lead."""
_MIN_STAGES = 2

_LOADS = "Its TMA loads are issued by the warps that wait for them, as far ahead as its pipeline has stages."
_UNAWAITED = "Its TMA loads are issued by their own warps, and nothing but the end of a warp waits for them."
_STORES = "Its TMA stores are spread among the following instructions of the warps that issue them."


class Signals(NamedTuple):
    """What one warp does with TMA, as places in its stream."""

    waits: Numbers
    awaited: Numbers
    """The mbarrier of each wait."""
    loads: Numbers
    signalled: Numbers
    """The mbarriers that its loads signal."""
    stores: Numbers
    last: int


class Share(NamedTuple):
    """How many lines a warp gets at each of its places. Warps with equal shares have equal templates."""

    load_places: tuple[int, ...] = ()
    loads: tuple[int, ...] = ()
    stages: int = 0
    """Zero if the places are not waits."""
    burst: float = 0
    """For how many waits it loads before the first one."""
    start: int = 0
    store_places: tuple[int, ...] = ()
    stores: tuple[int, ...] = ()


class Tma:
    def __init__(self, kernel: Kernel, code: Sequence[SassInstruction], lines: Lines) -> None:
        def marked(*prefixes: str) -> NDArray[np.bool_]:
            return np.array([instruction.opcode.startswith(prefixes) for instruction in code])

        self._kernel, self._lines = kernel, lines
        self.is_wait = marked("SYNCS.PHASECHK")
        registers = [registers_of(instruction) for instruction in code] if self.is_wait.any() else []
        readers = {
            result: np.array([not set(result).isdisjoint(each.reads) for each in registers])
            for result in {registers[poll].writes for poll in np.flatnonzero(self.is_wait)}
        }
        self._readers = {
            poll: readers[registers[poll].writes] for poll in np.flatnonzero(self.is_wait).tolist()
        }
        """For each poll, the instructions that read the predicate that it writes."""
        self._is_load = marked("UTMALDG", "UBLKCP.S.G")
        self._is_store = marked("UTMASTG", "UTMAREDG", "UBLKCP.G", "UBLKRED.G")
        self._access = np.array([instruction.access for instruction in kernel.instructions])
        self.used = bool(np.isin(self._access, (Access.TMA_LOAD, Access.TMA_STORE)).any())

    def without_polling(self, stream: Stream, addresses: Numbers) -> Stream:
        """Keeps one round of each loop that polls an mbarrier. The others are the card's own waiting time."""
        polls = np.flatnonzero(self.is_wait[stream.instruction] & (stream.instruction >= 0))
        polls = polls[np.argsort(stream.instruction[polls], kind="stable")]
        first, second, events = polls[:-1], polls[1:], np.cumsum(stream.slot >= 0)
        rounds = (stream.instruction[first] == stream.instruction[second]) & (
            events[second - 1] == events[first]
        )
        first, second = first[rounds], second[rounds]
        # Only a poll that succeeds raises an event, and that one stays. Two that do may be different stages.
        succeeded, both = stream.slot[first] >= 0, (stream.slot[first] >= 0) & (stream.slot[second] >= 0)
        lengths = second - first
        lengths[both] *= addresses[stream.slot[first[both]]] == addresses[stream.slot[second[both]]]
        dropped = joined_ranges(first + succeeded, lengths)
        return Stream(*(np.delete(array, dropped) for array in stream)) if len(dropped) else stream

    def signals(self, stream: Stream, addresses: Numbers) -> Signals:
        """`addresses` are those of the warp's events."""
        waits, loads = stream.where(self.is_wait), stream.where(self._is_load)
        waits, events = waits[stream.slot[waits] >= 0], stream.slot[loads]
        awaited, signalled = addresses[stream.slot[waits]], addresses[events[events >= 0]]
        waits, stores = self._where_acted_on(stream, waits), stream.where(self._is_store)
        return Signals(waits, awaited, loads, signalled, stores, len(stream.line) - 1)

    def _where_acted_on(self, stream: Stream, polls: Numbers) -> Numbers:
        """A poll may come a round early. The warp stops only at the first reader of its result."""
        places = polls.copy()
        for poll in np.unique(stream.instruction[polls]).tolist():
            readers = np.flatnonzero(self._readers[poll][stream.instruction] & (stream.instruction >= 0))
            own = np.flatnonzero(stream.instruction[polls] == poll)
            following = np.searchsorted(readers, polls[own], "right")
            places[own[following < len(readers)]] = readers[following[following < len(readers)]]
        return np.minimum.accumulate(places[::-1])[::-1]

    def deal(self, block: int, warps: list[Signals]) -> Iterator[tuple[Share, list[str]]]:
        """Yields each warp's share of the block's copies, and the addresses of its lines."""
        loads, stores = self._addresses(block)
        signalled = np.concatenate([warp.signalled for warp in warps])
        waits, stages = zip(*(_waits_for_data(warp, signalled) for warp in warps), strict=True)
        load_places = list(waits) if any(stages) else _or_at_end([warp.loads for warp in warps], warps)
        store_places = _or_at_end([warp.stores for warp in warps], warps)
        bytes_per_wait = max(len(loads), 1) * _LOAD_BYTES / max(map(len, load_places))
        # Warpgroups that take turns on one pipeline run side by side here, so they share its stages.
        max_stages = max(round(self._kernel.shared_bytes / bytes_per_wait), _MIN_STAGES)
        dealt = zip(_dealt(loads, load_places), _dealt(stores, store_places), strict=True)
        for warp, ((load_counts, own_loads), (store_counts, own_stores)) in enumerate(dealt):
            share, places = Share(), load_places[warp].tolist()
            if own_loads:
                start = int(min([places[0], *warps[warp].loads[:1]]))
                depth, burst = min(stages[warp], max_stages), _FIRST_BURST_BYTES / bytes_per_wait
                share = Share(tuple(places), load_counts, depth, burst, start)
            if own_stores:
                share = share._replace(store_places=tuple(store_places[warp].tolist()), stores=store_counts)
            yield share, own_loads + own_stores

    def lower(self, stream: Stream, share: Share) -> Stream:
        """Adds a warp's share. A line's slot is its number among the warp's loads and then its stores."""
        rows = [*self._loads(stream, share), *self._stores(stream, share)]
        if not rows:
            return stream
        before, lines, slots = np.array(rows).T
        return stream.inserted(before, lines, ALL_LANES, slots)

    def _loads(self, stream: Stream, share: Share) -> Iterator[tuple[int, int, int]]:
        if not share.loads:
            return
        places, counts = np.array(share.load_places), np.array(share.loads)
        owner, ends = np.repeat(np.arange(len(places)), counts), np.cumsum(counts)
        before = places[owner]
        if share.stages:
            # Progress is counted in waits. A stage is refilled in the first half of the next one's use.
            part = 1 + (np.arange(len(owner)) + 1 - ends[owner]) / counts[owner]
            freed = owner - share.stages + 1
            ramp = (owner + part - share.burst) / (1 + _LEAD_GROWTH)
            progress = np.maximum(ramp, np.where(freed > 0, freed + part / 2, -1))
            clock = stream.clock()
            times = np.interp(progress, np.arange(len(places)), clock[places], left=clock[share.start])
            before = np.minimum(np.searchsorted(clock, times), before)
        names = [_LOAD_NAMES[slot % len(_LOAD_NAMES)] for slot in range(len(owner))]
        load = Line(
            0, "LDG.E.STRONG.GPU.TMA", address=Address.TMA, stands_for="data of TMA loads", added=True
        )
        load = load._replace(caveat=_LOADS if share.stages else _UNAWAITED)
        instructions = [self._lines.all[line].instruction for line in stream.line[places].tolist()]
        for slot, (place, wait) in enumerate(zip(before.tolist(), owner.tolist(), strict=True)):
            line = load._replace(instruction=instructions[wait], destination=names[slot])
            yield place, self._lines.number(line), slot
        for wait, place in enumerate(share.load_places if share.stages else ()):
            for first in range(ends[wait] - counts[wait], ends[wait], MAX_SOURCES):
                sources = tuple(names[first : min(first + MAX_SOURCES, ends[wait])])
                line = Line(
                    instructions[wait], NOP, None, sources, stands_for="waits for TMA loads", added=True
                )
                yield place, self._lines.number(line), -1

    def _stores(self, stream: Stream, share: Share) -> Iterator[tuple[int, int, int]]:
        clock, slot, time = stream.clock(), sum(share.loads), 0
        for place, count in zip(share.store_places, share.stores, strict=True):
            instruction = self._lines.all[stream.line[place]].instruction
            line = Line(instruction, "STG.E.128.TMA", address=Address.TMA, stands_for="data of TMA stores")
            number = self._lines.number(line._replace(added=True, caveat=_STORES))
            time = max(time, clock[place])
            for before in np.searchsorted(clock, time + _STORE_CYCLES * np.arange(count)).tolist():
                yield min(before, len(clock) - 1), number, slot
                slot += 1
            time += _STORE_CYCLES * count

    def _addresses(self, block: int) -> tuple[list[str], list[str]]:
        """Returns the ends of the block's load lines and store lines, in the order of issue."""
        count = self._kernel.block_requests[block : block + 1]
        if not count[0]:
            return [], []
        requests = self._kernel.source.read(np.array([block]), np.zeros(1, np.int64), count)
        touched = np.unpackbits(requests.sectors[:, None], axis=1, count=LINE // _SECTOR, bitorder="little")
        request, sector = np.nonzero(touched)
        sectors, access = requests.line[request] * LINE + sector * _SECTOR, self._access[requests.instruction]
        stored = sectors[access[request] == Access.TMA_STORE, None] + np.arange(0, _SECTOR, _STORE_LANE_BYTES)
        return _texts(sectors[access[request] == Access.TMA_LOAD]), _texts(stored.ravel())


def _waits_for_data(warp: Signals, signalled: Numbers) -> tuple[Numbers, int]:
    """Returns the places of a warp's waits on mbarriers that loads signal, and the number of those."""
    chosen = np.isin(warp.awaited, signalled)
    places, mbarriers = warp.waits[chosen], warp.awaited[chosen]
    if (stages := len(np.unique(mbarriers))) > 1:
        # A warp may test the next stage early. Only its last wait on that stage holds it up.
        places = places[np.diff(mbarriers, append=-1) != 0]
    return places, stages


def _texts(addresses: Numbers) -> list[str]:
    """Gives each address to a lane. The spare lanes of the last line repeat the last address."""
    if not len(addresses):
        return []
    rows = np.pad(addresses, (0, -len(addresses) % WARP_LANES), "edge").reshape(-1, WARP_LANES)
    formats: dict[bytes, str] = {}
    texts = []
    for first, offsets in zip(rows[:, 0].tolist(), rows - rows[:, :1], strict=True):
        if (key := offsets.tobytes()) not in formats:
            formats[key] = address_format(ALL_LANES, offsets.tolist())
        texts.append(formats[key] % first)
    return texts


def _or_at_end(places: list[Numbers], warps: list[Signals]) -> list[Numbers]:
    """If no path has an instruction for the copies, all warps make them before they exit."""
    return places if any(map(len, places)) else [np.array([warp.last]) for warp in warps]


def _dealt(texts: list[str], places: list[Numbers]) -> Iterator[tuple[tuple[int, ...], list[str]]]:
    """Deals lines evenly over all warps' places. Yields each warp's counts at its places, and its lines."""
    sizes = [len(each) for each in places]
    progress = np.concatenate([(np.arange(size) + 0.5) / max(size, 1) for size in sizes])
    turns = np.argsort(np.argsort(progress, kind="stable"))
    starts, stops = turns * len(texts) // len(turns), (turns + 1) * len(texts) // len(turns)
    for own in np.split(np.arange(len(turns)), np.cumsum(sizes)[:-1]):
        counts = stops[own] - starts[own]
        yield tuple(counts.tolist()), [texts[line] for line in joined_ranges(starts[own], counts).tolist()]
