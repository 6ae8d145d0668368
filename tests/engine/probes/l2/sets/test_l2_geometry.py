from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Noise, scrambled
from gematlas.engine.devices.twin.memory import physical
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l2.sets import geometry_fit
from gematlas.engine.probes.l2.sets.conflict_score import score_conflicts
from gematlas.engine.probes.l2.sets.conflicts import time_conflicts
from gematlas.engine.probes.l2.sets.eviction_sets import SliceTester, congruent_lines, eviction_set
from gematlas.engine.probes.l2.slices.mapping import buffer_pages
from gematlas.engine.run.runner import run_probe, run_probes
from tests.support.planted import planted
from tests.support.planted_sets import QUICK


@cache
def hashed():
    return run_probes(Twin(planted()), ["slice_hash"], settings=QUICK)


def context_of(**changes):
    """All these twins have the slices of one atlas. None can discard a line."""
    twin = Twin(planted(**{"noise": Noise(outliers=2e-3), "cache_control": False} | changes))
    return ProbeContext(twin, replace(hashed(), card=twin.card), np.random.default_rng(0))


def probed(context, *names):
    for name in names:
        probe = PROBES[name]
        record = run_probe(context, probe, probe.configure(QUICK[name]), 0, lambda event: None)
        context.atlas = context.atlas.with_record(record)
    return context.atlas


def places(context, offsets):
    l2, addresses = context.device.blueprint.l2, physical(context.buffer, np.asarray(offsets))
    return set(zip(l2.route(addresses).tolist(), l2.set_index(addresses).tolist(), strict=True))


@pytest.mark.parametrize(
    ("policy", "ways", "sets"),
    [
        ("lru", 16, 10),
        ("lru", 3, 21),
        ("lru", 1, 16),
        ("fifo", 6, 5),
        ("lip", 4, 3),
        ("slru-2", 4, 2),
        ("rrip2-hp-2", 4, 2),
        ("tree-plru", 4, 2),
        ("random", 3, 2),
    ],
)
def test_planted_ways_and_sets_come_back(policy, ways, sets):
    context = context_of(policy=policy, ways=ways, sets=sets)
    atlas = probed(context, "geometry", "sets")
    assert (atlas.value("l2.ways"), atlas.value("l2.sets")) == (ways, sets)
    assert atlas.value("l2.bytes") == atlas.card.l2_bytes
    found = atlas.l2.sets.map
    for slice_ in np.unique(found.slices):
        for number in range(sets):
            assert (
                len(places(context, found.offsets[(found.slices == slice_) & (found.measured == number)]))
                == 1
            )


@pytest.mark.parametrize(("sector", "fill"), [(32, 32), (32, 64), (64, 128)])
def test_planted_sectors_and_fills_come_back(sector, fill):
    atlas = probed(
        context_of(sets=4, ways=4, rules=Rules(l2_sector_bytes=sector, l2_fill_bytes=fill)), "geometry"
    )
    assert [atlas.value(f"l2.{size}_bytes") for size in ("line", "sector", "fill")] == [128, sector, fill]


def test_short_lines_are_found_and_leave_the_set_count_open():
    atlas = probed(context_of(sets=4, ways=4, rules=Rules(l2_line_bytes=64)), "geometry", "sets")
    assert atlas.value("l2.line_bytes") == 64
    assert "short lines" in atlas.findings["l2.sets"].reason


def test_a_neighbour_in_the_same_set_is_not_taken_for_part_of_the_line():
    pairs = scrambled(4)
    atlas = probed(
        context_of(sets=4, ways=4, set_index=lambda addresses: pairs(addresses & ~128)), "geometry"
    )
    assert atlas.value("l2.line_bytes") == 128


def test_a_policy_that_keeps_new_lines_to_one_way_gives_no_way_count():
    finding = probed(context_of(policy="mru", sets=4, ways=8), "geometry").findings["l2.ways"]
    assert "accounts for only" in finding.reason


def test_sets_that_the_start_of_the_buffer_never_reaches_are_counted():
    spread = scrambled(4)
    context = context_of(
        sets=8, ways=4, set_index=lambda addresses: spread(addresses) + 4 * (addresses >> 22 & 1)
    )
    assert probed(context, "geometry", "sets").value("l2.sets") == 8


def test_any_address_gets_an_eviction_set():
    context = context_of(sets=8, ways=5)
    for offset in (0, 0x12345, context.buffer.size - 1):
        found = eviction_set(context, offset)
        assert len(found) == 5 and offset // 128 not in found // 128
        assert places(context, found) == places(context, [offset // 128 * 128])


def test_congruent_lines_are_of_one_set_of_the_slice_asked_for():
    context = context_of(sets=8, ways=4)
    first, second = (congruent_lines(context, 40, 7, which) for which in (0, 1))
    assert (len(set(first.offsets)), first.ways) == (40, 4)
    (one,), (other,) = places(context, first.offsets), places(context, second.offsets)
    assert one[0] == other[0] and one != other
    assert (buffer_pages(context).slices(first.offsets) == 7).all()


def test_impossible_requests_name_their_cause():
    context = context_of(sets=2, ways=4)
    with pytest.raises(GemAtlasError, match="outside the buffer"):
        eviction_set(context, context.buffer.size)
    with pytest.raises(GemAtlasError, match="no slice 24"):
        congruent_lines(context, 8, 24)
    with pytest.raises(InconclusiveError, match="not 1000000"):
        congruent_lines(context, 1_000_000)
    with pytest.raises(InconclusiveError, match="only 2 sets"):
        congruent_lines(context, 8, which=2)


def test_conflict_tests_catch_merged_sets_and_split_ones():
    context = context_of(sets=8, ways=4)
    tester = SliceTester.of(context, 0)
    true = context.device.blueprint.l2.set_index(physical(context.buffer, tester.lines))
    right, merged, split = (
        score_conflicts(time_conflicts(tester, tester.lines, claim, 100))
        for claim in (true, true // 2, 2 * true + np.arange(len(true)) % 2)
    )
    assert right.worse == 1
    assert merged.conflicts.share < 0.3
    assert (split.conflicts.share, split.non_conflicts.share) == (1, 0)


def test_unclear_timings_give_no_number():
    alike = np.full(48, 250, np.uint16)
    with pytest.raises(InconclusiveError, match="no slower"):
        geometry_fit.miss_threshold(alike, alike)
    with pytest.raises(InconclusiveError, match="repeats disagree"):
        geometry_fit.ways(np.array([[False, False], [True, False], [True, True]]))
    with pytest.raises(InconclusiveError, match="one number"):
        geometry_fit.ways(np.array([[False], [True], [False]]))
    with pytest.raises(InconclusiveError, match="no write"):
        geometry_fit.sector_bytes(np.zeros((3, 6), bool))
