"""The ways of L2, and the sizes of its lines, sectors and fills.

Group elimination inside a slice gives lines of one set. The ways are the fewest of them that evict another. A
neighbouring address is part of a line if it is evicted with the line's set and yet takes no way of its own.
The fill is what one miss makes hit. A write needs nothing from DRAM, so the least that it makes hit is a
sector.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, SECTOR, format_bytes
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.sets import geometry_fit
from gematlas.engine.probes.l2.sets.eviction_sets import LARGEST_LINE, grip, whole_set
from gematlas.engine.probes.l2.sets.tester import SliceTester, Test

_DISTANCES = SECTOR << np.arange((LARGEST_LINE // SECTOR).bit_length() - 1)
_PLACES = np.append(0, _DISTANCES)
_WRITES = _DISTANCES[_DISTANCES <= LINE]
_CROWD_PAST_WAYS = 3
_LEAST_OF_DRIVER_SIZE = 0.6


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(3, 1, 64, "Slices in which to find a set")
    repeats: int = parameter(16, 8, 256, "Trials of each test, each on another line")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    count = context.atlas.value("l2.slices")
    testers: list[SliceTester] = []
    sets: list[Lines] = []
    for slice_ in context.rng.permutation(count)[: settings.slices]:
        context.progress(0.9 * len(sets) / settings.slices, f"finding a set of slice {slice_}")
        testers.append(SliceTester.of(context, slice_))
        sets.append(_one_a_line(whole_set(testers[-1], 0)))
    crowding = [
        _crowding(tester, lines, settings.repeats) for tester, lines in zip(testers, sets, strict=True)
    ]
    shares = [len(whole_set(tester, 0)) / len(tester.lines) for tester in testers]

    tester, ways = testers[0], grip(testers[0]).ways
    draws = [context.rng.permutation(sets[0])[: ways + 1] for _ in range(settings.repeats)]
    place = "32 B from a line, then at each doubling"
    return {
        "threshold": Array(
            np.array([tester.threshold for tester in testers]),
            ("slice",),
            "cycles",
            "A slower load has missed",
        ),
        "set_share": Array(
            np.array(shares), ("slice",), "", "The share of the slice's lines in the set found"
        ),
        "crowding": Array(
            np.array(crowding), ("slice", "crowd", "repeat"), "cycles", "A line after 0, 1, 2... of its set"
        ),
        "neighbour": Array(
            _neighbours(tester, draws),
            ("test", "distance", "repeat"),
            "cycles",
            f"An address {place}: alone; after the line's eviction set; and the line after that set with "
            "this address in place of one member",
        ),
        "after_load": Array(
            _after(tester, draws, Op.LOAD, SECTOR),
            ("place", "repeat"),
            "cycles",
            f"After one miss: it, and {place}",
        ),
        "after_write": Array(
            np.array([_after(tester, draws, Op.STORE, size) for size in _WRITES]),
            ("size", "place", "repeat"),
            "cycles",
            f"After writing 32, 64 and 128 B of an absent line: its start, and {place}",
        ),
    }


def _one_a_line(lines: Lines) -> Lines:
    """Leaves out close neighbours, which may share a cache line."""
    return lines[np.unique(lines // LARGEST_LINE, return_index=True)[1]]


def _crowding(tester: SliceTester, lines: Lines, repeats: int) -> NDArray[np.uint16]:
    ways, traversal = grip(tester)
    if len(lines) <= ways + _CROWD_PAST_WAYS:
        raise InconclusiveError(f"the buffer has only {len(lines)} lines of one set")
    crowds = np.repeat(np.arange(ways + _CROWD_PAST_WAYS), repeats)
    draws = [tester.context.rng.permutation(lines)[: crowd + 1] for crowd in crowds]
    targets = np.array([draw[0] for draw in draws])
    return tester.target_latencies(targets, [draw[1:] for draw in draws], traversal).reshape(-1, repeats)


def _neighbours(tester: SliceTester, draws: list[Lines]) -> NDArray[np.uint16]:
    """Each draw is a line, then an eviction set for it."""
    pairs = [(draw, draw[:1] ^ distance) for distance in _DISTANCES for draw in draws]
    tests = [
        *(Test(neighbour, draw[:0]) for draw, neighbour in pairs),
        *(Test(neighbour, draw[1:]) for draw, neighbour in pairs),
        *(Test(draw[:1], np.append(draw[2:], neighbour)) for draw, neighbour in pairs),
    ]
    timed = tester.latencies(tests, grip(tester).traversal, settle=True)
    return np.array(timed).reshape(3, len(_DISTANCES), len(draws))


def _after(tester: SliceTester, draws: list[Lines], op: Op, size: int) -> NDArray[np.uint16]:
    """Evicts a line, applies `op` to its first `size` bytes, and times one place near it."""
    traversal, programs = grip(tester).traversal, []
    for place in _PLACES:
        for line, *cover in draws:
            program = Program(np.repeat(cover, traversal.touches))
            # A dirty line may outlast one pass.
            for _ in range(traversal.passes + 1):
                program.over(Op.LOAD, tester.sm, Pace.SERIAL)
            program.sweep(op, tester.sm, Pace.SERIAL, line, size // SECTOR, SECTOR)
            programs.append(program.then(Op.LOAD, tester.sm, Pace.TIMED, line ^ place))
    return np.array(tester.context.device.run(tester.context.buffer, programs)).reshape(len(_PLACES), -1)


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    with result.attempt("l2.ways", evidence="crowding"):
        method = "The fewest lines of its set that evict a line, alike in all slices tried."
        result.findings["l2.ways"] = measured(_ways(evidence, known), "ways", method, "crowding")

    threshold = evidence["threshold"][0]
    line = None
    with result.attempt("l2.line_bytes", evidence="neighbour"):
        line = _line_bytes(evidence["neighbour"].astype(np.int64), threshold)
        method = "The block that is evicted together and takes one way."
        result.findings["l2.line_bytes"] = measured(line, "B", method, "neighbour")

    def hits(name: str) -> NDArray[np.bool_]:
        if line is None:
            raise InconclusiveError("it needs the line size")
        # Past the line, whatever earlier trials left may hit.
        return geometry_fit.mostly(
            (evidence[name] <= threshold) & (line > _PLACES)[:, None], "what hits in a line"
        )

    with result.attempt("l2.fill_bytes", evidence="after_load"):
        fill = geometry_fit.leading_block(hits("after_load")[1:], "a fill")
        result.findings["l2.fill_bytes"] = measured(fill, "B", "What one miss makes hit.", "after_load")
    with result.attempt("l2.sector_bytes", evidence="after_write"):
        method = f"The least that a write makes hit in an absent line, in steps of {SECTOR} B."
        sector = geometry_fit.sector_bytes(hits("after_write"))
        result.findings["l2.sector_bytes"] = measured(sector, "B", method, "after_write")
    return result


def _ways(evidence: Evidence, known: Atlas) -> int:
    found = {
        geometry_fit.ways(missed) for missed in evidence["crowding"] > evidence["threshold"][:, None, None]
    }
    if len(found) > 1:
        raise InconclusiveError(f"the slices tried differ in their ways: {sorted(found)}")
    ways = found.pop()
    reached = ways / evidence["set_share"].mean() * LINE * known.value("l2.slices")
    if reached < _LEAST_OF_DRIVER_SIZE * known.card.l2_bytes * LINE / _tag_step(evidence):
        raise InconclusiveError(
            f"{ways} lines evict another, but that accounts for only {format_bytes(reached)} of the cache: "
            "replacement may keep new lines out of some ways"
        )
    return ways


def _tag_step(evidence: Evidence) -> int:
    """The bytes that one way holds, as far as they are known and exceed the sampling step."""
    try:
        return max(LINE, _line_bytes(evidence["neighbour"].astype(np.int64), evidence["threshold"][0]))
    except InconclusiveError:
        return LINE


def _line_bytes(cycles: NDArray[np.int64], threshold: int) -> int:
    alone, after_set, line_after = cycles
    # A neighbour in another slice has its own hit latency, so each is compared with itself.
    margin = threshold - np.median(alone[0])
    evicted_along, takes_a_way = after_set - alone > margin, line_after > threshold
    return geometry_fit.leading_block(
        geometry_fit.mostly(evicted_along & ~takes_a_way, "what a line is"), "a line"
    )


PROBE = Probe(
    name="geometry",
    title="L2 geometry",
    summary="Ways, and line, sector and fill size, from eviction sets.",
    needs=("l2.slices", "l2.slice_hash"),
    finds=("l2.ways", "l2.line_bytes", "l2.sector_bytes", "l2.fill_bytes"),
    settings=Settings,
    measure=measure,
    infer=infer,
)
