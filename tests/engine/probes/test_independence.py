"""What lies inside the SM, and the TLBs, are found whatever L2 does and whichever kernel fails."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.util.units import KIB, MIB
from gematlas.engine.devices.device import LaunchError
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Noise, Tlb
from gematlas.engine.run.runner import run_probes
from tests.support.planted import OVERHEAD, planted
from tests.support.planted_constants import QUICK, planted_constants

TLB = Tlb(32, 4 * MIB, 25)
SETTINGS = QUICK | {
    "tlb": {"pages": 256},
    "l1_index": {"tests": 200},
    "l1_capacity": {"evictions": 200},
    "l1_policy": {"fresh": 1000},
}


def refusing(*methods):
    def refuse(*arguments):
        raise LaunchError("CUDA refused a launch.")

    return type("RefusingTwin", (Twin,), dict.fromkeys(methods, refuse))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        (refusing("latency_map", "contention", "clocks", "stream"), {}),
        (Twin, {"copies": False, "crossing": 45, "noise": Noise(cycles=12, outliers=1e-4)}),
        (Twin, {"partitions": 4, "copies": False, "die_crossing": 400, "cache_control": False}),
    ],
    ids=["no L2 kernel launches", "noisy with a short crossing", "two dies without copies"],
)
def test_the_sm_and_the_tlbs_are_found_whatever_l2_does(kind, changes):
    blueprint = planted(constants=planted_constants(), tlbs=(TLB,), **changes)
    atlas = run_probes(kind(blueprint), ["l1_capacity", "l1_policy", "constants", "tlb"], settings=SETTINGS)
    expected = {
        "shared.latency": 22,
        "l1.latency": 30,
        "l1.ways": blueprint.l1.policy.ways,
        "l1.sets": blueprint.l1.sets,
        "l1.policy": "lru",
        "l1.unified_bytes": blueprint.l1.unified_bytes,
        "const.l0.ways": 2,
        "const.l1.policy": "tree-plru",
        "const.l1.shared_by": "SM",
        "tlb.levels": 1,
        "tlb.l1.entries": TLB.entries,
        "tlb.l1.entry_bytes": TLB.entry_bytes,
    }
    assert {key: atlas.value(key) for key in expected} == expected


def test_a_kernel_that_cannot_launch_costs_only_the_findings_that_need_it():
    atlas = run_probes(refusing("stream")(planted()), ["latency", "bandwidth"])
    assert atlas.knows("l2.slices", "l1.latency")
    for key in ("dram.latency.near", "l2.bandwidth.read"):
        assert atlas.findings[key].reason == "CUDA refused a launch"


def test_an_sm_and_a_gpc_have_a_bandwidth_without_a_slice_map():
    atlas = run_probes(refusing("contention")(planted(sets=512)), ["links"])
    assert atlas.knows("link.sm.bandwidth", "link.gpc.bandwidth")
    assert "needs l2.slices" in atlas.findings["link.slice.bandwidth"].reason


def test_without_copies_the_far_latency_stands_and_the_copy_has_none():
    blueprint = planted(copies=False)
    atlas = run_probes(Twin(blueprint), ["latency"])
    far = blueprint.sm_partition[:, None] != blueprint.l2.slice_partition
    assert atlas.value("l2.latency.far") == pytest.approx(
        blueprint.latencies.load[far].mean() - OVERHEAD, abs=3
    )
    assert "leaves no copy" in atlas.findings["l2.latency.copy"].reason


def test_the_far_latency_of_two_dies_is_the_mean_over_all_other_partitions():
    blueprint = planted(partitions=4, die_crossing=400)
    atlas, latencies = run_probes(Twin(blueprint), ["latency"]), blueprint.latencies
    far = blueprint.sm_partition[:, None] != blueprint.l2.slice_partition
    expected = latencies.atomic[far].mean() + latencies.far_load_extra - OVERHEAD
    assert atlas.value("l2.latency.far") == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize(("page_bytes", "entry_bytes"), [(256 * KIB, 512 * KIB), (8 * MIB, 16 * MIB)])
def test_tlb_strides_start_at_the_page_size_of_the_driver(page_bytes, entry_bytes):
    blueprint = planted(page_bytes=page_bytes, tlbs=(replace(TLB, entry_bytes=entry_bytes),))
    atlas = run_probes(Twin(blueprint), ["tlb"], settings=SETTINGS)
    assert np.min(atlas.records["tlb"].evidence["strides"].data) == page_bytes
    assert (atlas.value("tlb.l1.entries"), atlas.value("tlb.l1.entry_bytes")) == (TLB.entries, entry_bytes)
