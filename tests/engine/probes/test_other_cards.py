"""On twins of cards that differ from Hopper, the findings that can survive do, and none is wrong."""

from functools import cache

import numpy as np
import pytest

from gematlas.atlas_data.cache.cache_rules import Case
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.conditions import cautions
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.run.runner import run_probes
from tests.support.other_cards import FULL_SIZE, HOSTILE
from tests.support.planted_constants import QUICK
from tests.support.planted_hashes import same_grouping

SETTINGS = QUICK | {
    "slice_hash": {"pages": 4, "shown": 1, "checks": 2000, "span": 16},
    "geometry": {"slices": 1, "repeats": 8},
    "sets": {"slices": 1, "span": 1},
    "replacement": {"accesses": 4000, "mixed": 2000},
    "coherence": {"accesses": 2000},
    "set_index": {"slices": 3, "trials": 200},
    "tlb": {"pages": 512},
    "l1_index": {"tests": 200},
    "l1_capacity": {"evictions": 200},
}
L2_PROBES = ["latency", "sets", "replacement", "coherence"]
# The T4 has the least shared memory for the SM's probes, and the A100 has a set index that can be fitted.
MORE_PROBES = {"t4": ["l1_capacity", "constants", "tlb"], "a100": ["l1_index", "set_index"]}
COPIES = {"l2.copy.slices", "l2.copy.ways", "l2.coherence"}
PAIRED = {"l2.partition_mask", "l2.mirror_fbps", *COPIES}
LOST = {
    "t4": set(),
    "a100": set(),
    "rtx4090": set(),
    "b200": PAIRED,
    "no copies": set(),
    "hash outside the family": set(),
    "two dies": PAIRED,
    "three partitions": PAIRED,
    "short crossing": COPIES,
    "short crossing, no copies": set(),
    "noisy": {"topology.tpcs"},
}
"""The findings that each card has, but that no probe can get from it."""
SEEDS = {"noisy": 1}
"""The noisy twin's policy is at its limit: about half of all seeds find it, and the rest are inconclusive."""


@cache
def probed(name):
    twin = Twin((FULL_SIZE | HOSTILE)[name](), SEEDS.get(name, 0))
    return twin, run_probes(twin, L2_PROBES + MORE_PROBES.get(name, []), settings=SETTINGS)


def physical(blueprint, offsets):
    """The probes' buffer is a twin's first allocation."""
    return blueprint.first_frame * PAGE + offsets


def planted_findings(blueprint):
    """Returns what each finding must be. None stands for one that the card does not have."""
    l1, l2, latencies = blueprint.l1, blueprint.l2, blueprint.latencies
    far = blueprint.sm_partition[:, None] != l2.slice_partition
    copies = (l2.copy_slice >= 0).any()
    bits = LINE << np.arange(14)
    partition = l2.slice_partition[l2.route(physical(blueprint, np.append(0, bits)))]

    def cycles(raw):
        return pytest.approx(np.mean(raw) - latencies.overhead, rel=0.03)

    far_load = latencies.atomic[far] + latencies.far_load_extra
    findings = {
        "topology.sms": blueprint.card.sms,
        "topology.tpcs": blueprint.sm_tpc.max() + 1,
        "topology.gpcs": blueprint.sm_gpc.max() + 1,
        "l2.partitions": l2.partitions,
        "l2.fbps": l2.slice_fbp.max() + 1,
        "l2.slices": len(l2.slice_fbp),
        "l2.partition_mask": bits @ (partition[1:] != partition[0]) if far.any() else None,
        "shared.latency": cycles(latencies.shared),
        "l1.latency": cycles(latencies.l1),
        "l2.latency.near": cycles(latencies.load[~far]),
        "l2.latency.copy": cycles(latencies.load[far]) if copies else None,
        "l2.latency.far": cycles(far_load) if far.any() else None,
        "dram.latency.near": cycles(latencies.load[~far] + latencies.near_miss_extra),
        "dram.latency.far": cycles(far_load + latencies.far_miss_extra) if far.any() else None,
        "l2.ways": l2.policy.ways,
        "l2.sets": l2.sets,
        "l2.bytes": blueprint.card.l2_bytes,
        "l2.line_bytes": blueprint.rules.l2_line_bytes,
        "l2.sector_bytes": blueprint.rules.l2_sector_bytes,
        "l2.fill_bytes": blueprint.rules.l2_fill_bytes,
        "l2.policy": l2.policy.name,
        "l2.evict_first.obeyed": True if blueprint.cache_control else None,
        "l2.copy.slices": 1 if copies else None,
        "l2.copy.ways": l2.policy.ways * copies if far.any() else None,
        "l1.ways": l1.policy.ways,
        "l1.sets": l1.sets,
        "l1.slices": l1.slices,
        "l1.unified_bytes": l1.unified_bytes,
        "l1.data_bytes": [l1.data_bytes(size) for size in l1.carve_outs],
    }
    for case in Case:
        for place, effect in zip(("home", "copy"), blueprint.rules.coherence[case], strict=True):
            findings[f"l2.coherence.{case.name.lower()}.{place}"] = effect.title if copies else None
    if blueprint.constants:
        findings["const.l0.ways"] = blueprint.constants.l0.policy.ways
        findings["const.l1.policy"] = blueprint.constants.l1.policy.name
        findings["tlb.l1.entries"] = blueprint.tlbs[0].entries
    return findings


@pytest.mark.parametrize("name", LOST)
class TestEveryCard:
    def test_no_finding_is_wrong(self, name):
        twin, atlas = probed(name)
        expected = {key: value for key, value in planted_findings(twin.blueprint).items() if atlas.knows(key)}
        assert {key: atlas.value(key) for key in expected} == expected

    def test_only_the_findings_that_cannot_be_had_are_lost(self, name):
        twin, atlas = probed(name)
        exists = {key for key, value in planted_findings(twin.blueprint).items() if value is not None}
        lost = {key for key in exists & atlas.findings.keys() if not atlas.knows(key)}
        cells = {key for key in exists if key.startswith("l2.coherence")} - {"l2.coherence.near_load.home"}
        if not atlas.knows(*cells):
            lost = lost - cells | {"l2.coherence"}
        if (twin.blueprint.l2.copy_slice >= 0).any() and not atlas.knows("l2.mirror_fbps"):
            lost.add("l2.mirror_fbps")
        assert lost == LOST[name]
        assert atlas.knows("l2.ways", "l2.sets", "l2.bytes", "l1.latency", "dram.latency.near")
        assert atlas.knows("l2.slice_hash") == (name != "hash outside the family")

    def test_lines_are_placed_in_their_slices_and_sets(self, name):
        twin, atlas = probed(name)
        l2, sorted_lines = twin.blueprint.l2, LINE * atlas.map(schema.SETS_LINE).astype(np.int64)
        planted_sets = l2.set_index(physical(twin.blueprint, sorted_lines))
        assert same_grouping(atlas.map(schema.SETS_LINE_SET), planted_sets)
        offsets = LINE * np.random.default_rng(0).integers(atlas.l2.size // LINE, size=20_000)
        assert same_grouping(atlas.l2.locate(offsets).slice, l2.route(physical(twin.blueprint, offsets)))


@pytest.mark.parametrize("name", ["a100", "rtx4090", "b200"])
def test_no_l2_test_reads_its_table_through_l2(name):
    assert probed(name)[0].unstaged_programs == 0


def test_the_set_index_of_the_a100_is_found():
    twin, atlas = probed("a100")
    offsets = LINE * np.random.default_rng(0).integers(atlas.l2.size // LINE, size=200_000)
    addresses = physical(twin.blueprint, offsets)
    addresses = addresses[twin.blueprint.l2.route(addresses) == 0]
    assert atlas.knows("l2.set_index")
    assert same_grouping(atlas.l2.sets.index.sets(addresses), twin.blueprint.l2.set_index(addresses))


@pytest.mark.parametrize("name", HOSTILE)
def test_the_twin_of_an_atlas_keeps_copies_in_the_readers_partition_and_only_if_the_card_does(name):
    twin, atlas = probed(name)
    l2 = blueprint_of(atlas).l2
    if (twin.blueprint.l2.copy_slice < 0).all():
        assert (l2.copy_table < 0).all()
    else:
        readers, homes = np.nonzero(np.arange(l2.partitions)[:, None] != l2.slice_partition)
        assert (l2.slice_partition[l2.copy_table[readers, homes]] == readers).all()


@pytest.mark.parametrize("name", HOSTILE)
def test_a_twin_says_when_its_coherence_rules_are_assumed(name):
    (caution,) = cautions(Twin(blueprint_of(probed(name)[1])).conditions())
    assert ("l2.coherence" in caution) == ("l2.coherence" in LOST[name])
