"""The `geometry` probe: L2's ways, and the sizes of its lines, sectors and fills.

Group elimination inside a slice gives lines of one set. The ways are the fewest of them that evict another. A
neighbouring address is part of a line if it is evicted with the line's set but takes no way of its own. The
fill is what hits after one miss. A write fetches nothing from DRAM, so the least that hits after one is a
sector.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, SECTOR, format_bytes
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.sets import geometry_fit
from gematlas.engine.probes.l2.sets.eviction_sets import MAX_LINE_BYTES, strategy, whole_set
from gematlas.engine.probes.l2.sets.tester import SliceTester, Test

_DISTANCES = SECTOR << np.arange((MAX_LINE_BYTES // SECTOR).bit_length() - 1)
_PLACES = np.append(0, _DISTANCES)
_WRITE_SIZES = _DISTANCES[_DISTANCES <= LINE]
_SWEEP_PAST_WAYS = 3
"""The associativity sweep goes a little past the ways, to show that eviction stays certain."""
_MIN_SHARE_OF_DRIVER_SIZE = 0.6
"""The ways must account for this share of L2. It allows for sampling noise, but not for half of the ways."""


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(3, 1, 64, "Slices in which to find a set")
    repeats: int = parameter(16, 8, 256, "Trials of each test, each on another line")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    count = context.atlas.value(schema.L2_SLICES)
    testers: list[SliceTester] = []
    sets: list[Lines] = []
    for slice_ in context.rng.permutation(count)[: settings.slices]:
        context.progress(0.9 * len(sets) / settings.slices, f"finding a set of slice {slice_}")
        testers.append(SliceTester.of(context, slice_))
        sets.append(_distinct_lines(whole_set(testers[-1], 0)))
    sweeps = [
        _associativity_sweep(tester, lines, settings.repeats)
        for tester, lines in zip(testers, sets, strict=True)
    ]
    shares = [len(whole_set(tester, 0)) / len(tester.lines) for tester in testers]

    tester, ways = testers[0], strategy(testers[0]).ways
    draws = [context.rng.permutation(sets[0])[: ways + 1] for _ in range(settings.repeats)]
    distances = "32, 64, 128... B from a line"
    return {
        "threshold": Array(
            np.array([tester.threshold for tester in testers]),
            ("slice",),
            "cycles",
            "A load that takes longer has missed",
        ),
        "set_share": Array(
            np.array(shares), ("slice",), "", "The share of the slice's lines in the set found"
        ),
        "crowding": Array(
            np.array(sweeps),
            ("slice", "other lines", "repeat"),
            "cycles",
            "Latency of a line after 0, 1, 2... other lines of its set",
        ),
        "neighbour": Array(
            _time_neighbours(tester, draws),
            ("test", "distance", "repeat"),
            "cycles",
            f"Three tests of an address {distances}: the address alone, the address after the line's "
            "eviction set, and the line after that set with the address in place of one member",
        ),
        "after_load": Array(
            _time_after(tester, draws, Op.LOAD, SECTOR),
            ("place", "repeat"),
            "cycles",
            f"Latency after one miss, at the same address and {distances}",
        ),
        "after_write": Array(
            np.array([_time_after(tester, draws, Op.STORE, size) for size in _WRITE_SIZES]),
            ("size", "place", "repeat"),
            "cycles",
            f"Latency after writing 32, 64 or 128 B of an absent line, at its start and {distances}",
        ),
    }


def _distinct_lines(lines: Lines) -> Lines:
    """Leaves out close neighbours, which may share a cache line."""
    return lines[np.unique(lines // MAX_LINE_BYTES, return_index=True)[1]]


def _associativity_sweep(tester: SliceTester, lines: Lines, repeats: int) -> NDArray[np.uint16]:
    """Times a line after 0, 1, 2... other lines of its set. Returns group size × repeat."""
    ways, traversal = strategy(tester)
    if len(lines) <= ways + _SWEEP_PAST_WAYS:
        raise InconclusiveError(f"the buffer has only {len(lines)} lines of one set")
    group_sizes = np.repeat(np.arange(ways + _SWEEP_PAST_WAYS), repeats)
    draws = [tester.context.rng.permutation(lines)[: size + 1] for size in group_sizes]
    targets = np.array([draw[0] for draw in draws])
    return tester.target_latencies(targets, [draw[1:] for draw in draws], traversal).reshape(-1, repeats)


def _time_neighbours(tester: SliceTester, draws: list[Lines]) -> NDArray[np.uint16]:
    """Tests which addresses belong to a line. Each draw is a line followed by its eviction set."""
    pairs = [(draw, draw[:1] ^ distance) for distance in _DISTANCES for draw in draws]
    tests = [
        *(Test(neighbour, draw[:0]) for draw, neighbour in pairs),
        *(Test(neighbour, draw[1:]) for draw, neighbour in pairs),
        *(Test(draw[:1], np.append(draw[2:], neighbour)) for draw, neighbour in pairs),
    ]
    timed = tester.latencies(tests, strategy(tester).traversal, settle=True)
    return np.array(timed).reshape(3, len(_DISTANCES), len(draws))


def _time_after(tester: SliceTester, draws: list[Lines], op: Op, size: int) -> NDArray[np.uint16]:
    """Evicts a line, applies `op` to its first `size` bytes, and times one address near it."""
    traversal, programs = strategy(tester).traversal, []
    for place in _PLACES:
        for line, *eviction_set in draws:
            program = Program(np.repeat(eviction_set, traversal.touches))
            # A dirty line may survive one pass.
            for _ in range(traversal.passes + 1):
                program.over(Op.LOAD, tester.sm, Pace.SERIAL)
            program.sweep(op, tester.sm, Pace.SERIAL, line, size // SECTOR, SECTOR)
            programs.append(program.then(Op.LOAD, tester.sm, Pace.TIMED, line ^ place))
    return np.array(tester.context.device.run(tester.context.buffer, programs)).reshape(len(_PLACES), -1)


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    findings = result.findings
    with result.attempt(schema.L2_WAYS, evidence="crowding"):
        method = "It takes this many congruent lines to evict a line, in every slice that was tried."
        findings |= schema.L2_WAYS.measured(_ways(evidence, known), method, "crowding")

    threshold = evidence["threshold"][0]
    line = None
    with result.attempt(schema.L2_LINE_BYTES, evidence="neighbour"):
        line = _line_bytes(evidence["neighbour"].astype(np.int64), threshold)
        method = "Addresses within this block are evicted together and take no way of their own."
        findings |= schema.L2_LINE_BYTES.measured(line, method, "neighbour")

    def hits(name: str) -> NDArray[np.bool_]:
        if line is None:
            raise InconclusiveError("it needs the line size")
        # Beyond the line, an address may hit because an earlier trial loaded it.
        return geometry_fit.majority(
            (evidence[name] <= threshold) & (line > _PLACES)[:, None], "what hits in a line"
        )

    with result.attempt(schema.L2_FILL_BYTES, evidence="after_load"):
        fill = geometry_fit.leading_block(hits("after_load")[1:], "a fill")
        findings |= schema.L2_FILL_BYTES.measured(fill, "This block hits after one miss.", "after_load")
    with result.attempt(schema.L2_SECTOR_BYTES, evidence="after_write"):
        method = f"This is the least that hits after a write to an absent line, in steps of {SECTOR} B."
        sector = geometry_fit.sector_bytes(hits("after_write"))
        findings |= schema.L2_SECTOR_BYTES.measured(sector, method, "after_write")
    return result


def _ways(evidence: Evidence, known: Atlas) -> int:
    found = {
        geometry_fit.ways(missed) for missed in evidence["crowding"] > evidence["threshold"][:, None, None]
    }
    if len(found) > 1:
        raise InconclusiveError(f"the tested slices have different numbers of ways: {sorted(found)}")
    ways = found.pop()
    reached = ways / evidence["set_share"].mean() * LINE * known.value(schema.L2_SLICES)
    if reached < _MIN_SHARE_OF_DRIVER_SIZE * known.card.l2_bytes * LINE / _bytes_per_way(evidence):
        raise InconclusiveError(
            f"{ways} lines evict another, but that accounts for only {format_bytes(reached)} of the cache: "
            "replacement may keep new lines out of some ways"
        )
    return ways


def _bytes_per_way(evidence: Evidence) -> int:
    """Returns the line size if it is known and larger than the sampling step, or else that step."""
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
        geometry_fit.majority(evicted_along & ~takes_a_way, "the size of a line"), "a line"
    )


PROBE = Probe(
    name="geometry",
    title="L2 geometry",
    summary="Ways, and line, sector and fill size, from eviction sets.",
    needs=(schema.L2_SLICES,),
    uses=(schema.L2_SLICE_HASH,),
    finds=(schema.L2_WAYS, schema.L2_LINE_BYTES, schema.L2_SECTOR_BYTES, schema.L2_FILL_BYTES),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.3, twin=0.8),
)
