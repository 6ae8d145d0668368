"""Topology, slices, latency, bandwidth and footprint give back what was planted."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Noise, scrambled
from gematlas.engine.run.runner import run_probes
from tests.support.planted import a800_like, planted, random_geometry

GEOMETRIES = {
    "a800": lambda: a800_like(shuffled_pages=True),
    "noisy": lambda: planted(noise=Noise(cycles=6, outliers=2e-3, share=0.04)),
    **{f"random-{seed}": lambda seed=seed: random_geometry(seed) for seed in range(4)},
}


class Watched(Twin):
    def allocate(self, size):
        self.buffer = super().allocate(size)
        return self.buffer


def same_groups(found, planted_labels):
    return len(set(zip(found, planted_labels, strict=True))) == len(set(found)) == len(set(planted_labels))


@pytest.fixture(scope="module", params=GEOMETRIES)
def case(request):
    twin = Watched(GEOMETRIES[request.param]())
    atlas = run_probes(twin, ["latency"])
    page = twin.blueprint.l2.route(twin.buffer.owner[0] * PAGE + np.arange(0, PAGE, LINE))
    return twin.blueprint, page, atlas


def test_sms_are_grouped_as_planted(case):
    blueprint, _, atlas = case
    for name in ("sm_tpc", "sm_gpc", "sm_partition"):
        assert same_groups(atlas.map("topology", name), getattr(blueprint, name)), name
    assert sorted(atlas.value("topology.gpc_sizes")) == sorted(np.bincount(blueprint.sm_gpc))


def test_every_line_has_its_planted_slice_fbp_and_partition(case):
    blueprint, page, atlas = case
    found = atlas.map("slices", "line_slice")
    assert atlas.value("l2.slices") == len(blueprint.l2.slice_fbp)
    assert atlas.value("l2.lookalike_slices") >= 4
    assert same_groups(found, page)
    assert same_groups(atlas.map("slices", "slice_fbp")[found], blueprint.l2.slice_fbp[page])
    sm_is_near = atlas.map("slices", "slice_partition")[found] == atlas.map("topology", "sm_partition")[0]
    assert (sm_is_near == (blueprint.l2.slice_partition[page] == blueprint.sm_partition[0])).all()


def test_mask_and_mirrors_are_as_planted_or_say_why_not(case):
    blueprint, page, atlas = case
    if not blueprint.sm_partition.any():
        for key in ("l2.partition_mask", "l2.mirror_fbps", "l2.latency.far"):
            assert atlas.findings[key].reason == "the card has one partition"
        return
    partition, l2 = blueprint.l2.slice_partition[page], blueprint.l2
    assert atlas.value("l2.partition_mask") == sum(
        LINE << bit for bit in range(14) if partition[1 << bit] != partition[0]
    )
    found_fbp = np.zeros(len(l2.slice_fbp), int)
    found_fbp[page] = atlas.map("slices", "slice_fbp")[atlas.map("slices", "line_slice")]
    assert (np.array(atlas.value("l2.mirror_fbps"))[found_fbp] == found_fbp[l2.copy_slice]).all()


def test_latencies_are_as_planted_with_the_overhead_off(case):
    blueprint, _, atlas = case
    planted_ = blueprint.latencies
    far = blueprint.sm_partition[:, None] != blueprint.l2.slice_partition
    raw = {"shared.latency": planted_.shared, "l1.latency": planted_.l1}
    raw["l2.latency.near"] = planted_.load[~far].mean()
    raw["dram.latency.near"] = raw["l2.latency.near"] + planted_.near_miss_extra
    if far.any():
        raw["l2.latency.copy"] = planted_.load[far].mean()
        raw["l2.latency.far"] = planted_.atomic[far].mean() + planted_.far_load_extra
        raw["dram.latency.far"] = raw["l2.latency.far"] + planted_.far_miss_extra
    for key, cycles in raw.items():
        assert atlas.findings[key].raw == pytest.approx(cycles, rel=0.01), key
        assert atlas.value(key) == pytest.approx(cycles - planted_.overhead, rel=0.01), key


def test_bandwidths_and_knees_are_as_planted():
    blueprint = planted(sets=256, partitions=1)
    atlas, rates = run_probes(Twin(blueprint), ["bandwidth", "footprint"]), blueprint.rates
    gigahertz = blueprint.card.sm_clock_mhz / 1000
    expected = {"shared.bandwidth.read": rates.shared_read, "shared.bandwidth.write": rates.shared_write}
    expected |= {"l1.bandwidth.read": rates.l1_read, "l1.bandwidth.write": rates.sm_write}
    for level in ("l2", "dram"):
        expected |= {
            f"{level}.bandwidth.{way}": gigahertz * getattr(rates, f"{level}_{way}")
            for way in ("read", "write")
        }
    assert {key: atlas.value(key) for key in expected} == pytest.approx(expected, rel=0.02)
    l1, l2 = blueprint.l1.data_bytes(0), blueprint.card.l2_bytes
    for key, capacity in {
        "latency.l1": l1,
        "sm_bandwidth.l1": l1,
        "latency.l2": l2,
        "card_bandwidth.l2": l2,
    }.items():
        # The planted set index is random, so some L2 sets overflow well before the cache is full.
        assert 0.4 * capacity < atlas.value(f"knee.{key}") <= capacity, key


def test_slices_are_numbered_alike_in_another_allocation():
    first, second = (
        run_probes(Twin(planted(shuffled_pages=True), seed), ["slices"], seed=seed) for seed in (1, 2)
    )
    assert first.map("slices", "slice_latency") == pytest.approx(second.map("slices", "slice_latency"), abs=2)


def test_a_partition_that_is_no_xor_has_no_mask():
    atlas = run_probes(Twin(planted(route=scrambled(24))), ["slices"])
    assert atlas.value("l2.slices") == 24
    assert "places only" in atlas.findings["l2.partition_mask"].reason


def test_a_card_too_noisy_to_read_gives_reasons_and_no_numbers():
    atlas = run_probes(Twin(planted(noise=Noise(share=0.5, outliers=0.3))), ["latency"])
    assert not atlas.knows("l2.slices")
    assert "needs l2.slices" in atlas.findings["l2.latency.near"].reason


def test_one_clock_for_all_sms_is_not_one_gpc():
    blueprint = planted()
    atlas = run_probes(Twin(replace(blueprint, sm_gpc=0 * blueprint.sm_gpc)), ["topology"])
    assert "one clock" in atlas.findings["topology.gpcs"].reason
    assert atlas.value("l2.partitions") == 2
