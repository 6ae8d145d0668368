"""L1's line, ways, slices and sets, and its index over virtual address bits.

Group elimination finds an eviction set. Loading a window of lines, then that set, evicts just the window's
lines of the same set; windows at every power of two of a large virtual range bring every address bit in. The
index is the XORs on which all those lines agree. With L1 at its smallest, lines kept to half of the sets
overflow it only if that half is made of whole slices, which tells slice bits from set bits.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.gf2 import echelon
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.l1 import XorIndex
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.device import Buffer
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Trial, minimal_eviction_sets
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.l1 import experiments
from gematlas.engine.probes.l1.checks import INDEX_CHECK
from gematlas.engine.probes.l1.experiments import Ints
from gematlas.engine.probes.l1.index_fit import fit_masks, split_masks

_TARGET = 3 * PAGE // 4
"""Pools lie between this and the page's end, clear of every window."""
_POOLS = 264
_POOL_SHARE = 0.6
"""A pool has this share of L1's capacity: too few lines to fill a slice, so only a full set evicts."""
_SEARCHES = 3
_WINDOWS_PER_REGION = 2
_DISTANCES = 4 << np.arange(8)
_HALF_LOAD = 0.75
"""This share of L1's capacity fits in all slices together, and overflows half of them."""
_TRIES = 3


@dataclass(frozen=True)
class Settings:
    tests: int = parameter(10_000, 100, 100_000, "Fresh conflict tests on which the index is scored")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    buffer, pages = experiments.scattered_pages(context)
    held = experiments.capacity(context, [LINE << bit for bit in range(14)], experiments.CARVE_OUT)[0]
    if held < 4:
        raise InconclusiveError("L1 holds fewer than four lines")
    context.progress(0.05, "eviction sets")
    eviction_sets = _eviction_sets(context, buffer, held)
    ways = eviction_sets.shape[1]

    context.progress(0.3, "lines that share the set")
    window = LINE << (held // 2).bit_length() - 1
    region = _WINDOWS_PER_REGION * window
    regions = [*(region << np.arange((PAGE // region).bit_length() - 1)), *pages]
    windows = (np.array(regions)[:, None] + np.arange(0, region, LINE)).reshape(-1, window // LINE)
    programs = [experiments.loads(np.concatenate([lines, eviction_sets[0]]), lines) for lines in windows]
    cycles = np.array(experiments.run_spread(context, buffer, programs))
    congruent = buffer.address + windows[cycles > experiments.threshold(context.atlas)]
    if len(np.unique(congruent // region)) < len(regions):
        raise InconclusiveError("some windows hold no line of the eviction set's set")
    index = XorIndex(fit_masks(congruent, region)[0])

    context.progress(0.5, "slice bits")
    miss_rates = _miss_rates_of_halves(context, index, ways)
    context.progress(0.7, "fresh conflict tests")
    addresses, outcomes = experiments.conflict_tests(context, buffer, pages, index, ways, settings.tests)
    return {
        "eviction_sets": Array(
            eviction_sets, ("search", "member"), "B", "Minimal sets of offsets that evict one target"
        ),
        "distances": Array(_DISTANCES, ("distance",), "B", "From the target to its neighbour"),
        "neighbours": Array(
            _neighbours(context, buffer, eviction_sets[0]),
            ("distance", "test"),
            "cycles",
            "The neighbour after the target; after the eviction set; the target after both but one line",
        ),
        "region": Array(np.array(region), (), "B", "Size of the aligned regions that were searched"),
        "congruent": Array(
            congruent, ("line",), "address", "The regions' lines that the eviction set evicted"
        ),
        "crowded_halves": Array(
            miss_rates, ("xor of index bits", "try"), "", "Share of misses in half of the sets"
        ),
        "test_addresses": Array(
            addresses, ("test", "member"), "address", "A target, and the lines loaded after it"
        ),
        "test_cycles": Array(outcomes, ("test",), "cycles", "The target, loaded again"),
    }


def _eviction_sets(context: ProbeContext, buffer: Buffer, held: int) -> Ints:
    target = np.array([_TARGET])

    def evict(asked: list[Trial]) -> NDArray[np.bool_]:
        programs = [experiments.loads(np.concatenate([target, trial.group]), target) for trial in asked]
        return np.concatenate(experiments.run_spread(context, buffer, programs)) > experiments.threshold(
            context.atlas
        )

    lines = np.arange(_TARGET + _DISTANCES[-1] + LINE, PAGE, LINE)
    pools = [context.rng.permutation(lines)[: int(_POOL_SHARE * held)] for _ in range(_POOLS)]
    evicting = [pools[number] for number in np.flatnonzero(evict([Trial(0, pool) for pool in pools]))]
    found = [
        group
        for group in minimal_eviction_sets(evict, evicting[:_SEARCHES], context.rng)
        if group is not None
    ]
    if len(found) < 2 or len({len(group) for group in found}) > 1:
        raise InconclusiveError(f"searches for an eviction set ended with sizes {[len(g) for g in found]}")
    return np.array(found)


def _neighbours(context: ProbeContext, buffer: Buffer, eviction_sets: Ints) -> NDArray[np.uint16]:
    programs = [
        experiments.loads(np.array(before), np.array([timed]))
        for near in _TARGET + _DISTANCES
        for before, timed in (
            ([_TARGET], near),
            ([near, *eviction_sets], near),
            ([_TARGET, near, *eviction_sets[1:]], _TARGET),
        )
    ]
    return np.reshape(experiments.run_spread(context, buffer, programs), (len(_DISTANCES), -1))


def _miss_rates_of_halves(context: ProbeContext, index: XorIndex, ways: int) -> NDArray[np.float32]:
    carve_out, places = context.device.card.shared_bytes_per_sm, np.arange(len(index))
    # The slice bits are not known yet, so the fullest of a few random orders of the sets gives the capacity.
    orders = [context.rng.integers(1, len(index), len(index.masks)) for _ in range(16 * _TRIES)]
    orders = [order for order in orders if len(echelon(order)) == len(order)][: 2 * _TRIES]
    held = max(
        experiments.capacity(context, experiments.balanced_basis(index, list(order)), carve_out)[0]
        for order in orders
    )
    count = int(_HALF_LOAD * held)
    if not 0 < count <= len(index) * ways // 2:
        raise InconclusiveError("L1's data cannot be made small enough to tell its slices apart")
    programs = []
    for chosen_bits in np.repeat(places[1:], _TRIES):
        half = places[np.bitwise_count(places & chosen_bits) & 1 == 0]
        ranks, slots = np.divmod(context.rng.choice(len(half) * ways, count, replace=False), len(half))
        lines = experiments.lines_at(context, index, half[slots], ranks)
        programs.append(experiments.loads(lines, lines, carve_out))
    missed = np.array(experiments.run_spread(context, context.buffer, programs)) > experiments.threshold(
        context.atlas
    )
    return np.asarray(missed.mean(axis=1).reshape(-1, _TRIES), np.float32)


def infer(evidence: Evidence, known: Atlas) -> Result:
    limit = experiments.threshold(known)
    method = "Size of the minimal sets that evict a line, found by group elimination."
    result = Result(schema.L1_WAYS.measured(evidence["eviction_sets"].shape[1], method, "eviction_sets"))

    not_brought, evicted, took_a_way = (evidence["neighbours"] > limit).T
    for key, apart, method in (
        (schema.L1_SECTOR_BYTES, not_brought, "The nearest neighbour that a load does not fetch too."),
        (
            schema.L1_LINE_BYTES,
            ~evicted | took_a_way,
            "The nearest neighbour that does not share a load's way.",
        ),
    ):
        with result.attempt(key, evidence="neighbours"):
            if apart[0] or not apart[-1] or not apart[apart.argmax() :].all():
                raise InconclusiveError("neighbours do not turn from near to far at one distance")
            result.add(key.measured(evidence["distances"][apart.argmax()], method, "neighbours"))

    with result.attempt(schema.L1_INDEX_BITS, schema.L1_SLICES, schema.L1_SETS, evidence="test_cycles"):
        masks, reach = fit_masks(evidence["congruent"], int(evidence["region"]))
        conflicts = experiments.predicted_conflicts(XorIndex(masks), evidence["test_addresses"])
        right = conflicts == (evidence["test_cycles"] > limit)
        if right.mean() < experiments.MIN_AGREEMENT:
            raise InconclusiveError(
                f"the best XOR index predicts only {right.mean():.1%} of fresh conflict tests"
            )
        slice_masks, set_masks = split_masks(masks, evidence["crowded_halves"].min(axis=1))
        trust = {"agreement": right.mean(), "held_out": len(right)}
        method = "Low bits of the virtual address for which the XOR index is known."
        result.add(schema.L1_INDEX_BITS.inferred(reach, method, "test_cycles", **trust))
        method = "Parts of L1 that run out of data lines on their own."
        result.add(schema.L1_SLICES.inferred(1 << len(slice_masks), method, "crowded_halves"))
        method = "Values of the XOR index within a slice."
        result.add(schema.L1_SETS.inferred(1 << len(set_masks), method, "congruent", **trust))
        result.maps.update(schema.L1_SLICE_MASKS.of(np.array(slice_masks, np.int64)))
        result.maps.update(schema.L1_SET_MASKS.of(np.array(set_masks, np.int64)))
    return result


PROBE = Probe(
    name="l1_index",
    title="L1 sets",
    summary="L1's line, ways, slices and sets, and its XOR index over virtual address bits.",
    needs=(schema.L1_LATENCY,),
    finds=declared_findings("l1_index"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.5, twin=0.8),
    checks=(INDEX_CHECK,),
)
