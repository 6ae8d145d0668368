"""The bundled atlases are what today's inference makes of their evidence, and agree with what is known."""

from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.store.atlas_files import resolve
from gematlas.atlas_data.study.timings import timings
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import infer
from gematlas.engine.workloads import micro_code
from gematlas.engine.workloads.catalogue import WORKLOADS, workloads_named

KIB = 1024
BOTH = {
    "topology.sms": 132,
    "topology.gpcs": 8,
    "topology.tpcs": 66,
    "l2.partitions": 2,
    "l2.ways": 16,
    "l2.sets": 320,
    "l2.policy": "lru",
    "l1.latency": 31,
    "l1.slices": 4,
    "l1.sets": 128,
    "l1.ways": 4,
    "l1.unified_bytes": 249 * KIB,
    "l1.default_bytes": 217 * KIB,
    "l1.carve_outs": [size * KIB for size in (8, 16, 32, 64, 100, 132, 164, 196, 228)],
    "const.l0.sets": 8,
    "const.l1.ways": 4,
    "const.gcc.bytes": 128 * KIB,
}
FIRST_RELEASE = {
    "topology",
    "slices",
    "latency",
    "bandwidth",
    "footprint",
    "slice_hash",
    "geometry",
    "sets",
    "links",
    "tlb",
    "l1_index",
    "l1_capacity",
    "l1_operators",
    "l1_policy",
    "constants",
    "icache",
    "gcc",
    "replacement",
    "coherence",
    "set_index",
    "copy_sets",
}
"""A bundled atlas must hold at least these probes. A later one is tested once the atlas has its record."""
KNOWN = {
    "h100": BOTH | {"l2.slices": 80, "l2.fbps": 10, "l2.partition_mask": 0xB3000, "l2.slice_hash.period": 5},
    "h200": BOTH | {"l2.slices": 94, "l2.fbps": 12, "l2.partition_mask": 0xAB000, "l2.slice_hash.period": 47},
}


@pytest.fixture(scope="module", params=KNOWN)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def atlas(name):
    return load(name)


@pytest.mark.parametrize("probe", PROBES)
def test_inference_gives_the_stored_results_again(atlas, probe):
    if probe not in atlas.records:
        pytest.skip("the probe is newer than the bundled atlas")
    record = atlas.records[probe]
    result = infer(PROBES[probe], record.evidence, atlas)
    assert result.findings.keys() == record.findings.keys()
    for key, finding in record.findings.items():
        # The method is prose, which may be reworded after an atlas was stored.
        for field, stored in vars(replace(finding, method=result.findings[key].method)).items():
            assert getattr(result.findings[key], field) == pytest.approx(stored), (key, field)
    assert result.maps.keys() == record.maps.keys()
    for key, stored in record.maps.items():
        if stored.data.dtype.kind == "f":
            np.testing.assert_allclose(result.maps[key].data, stored.data, rtol=1e-5, err_msg=key)
        else:
            np.testing.assert_array_equal(result.maps[key].data, stored.data, err_msg=key)


def test_findings_agree_with_what_is_known_of_the_card(name, atlas):
    assert {key: atlas.value(key) for key in KNOWN[name]} == KNOWN[name]


def test_the_l1_index_agrees_with_the_papers_eviction_set(atlas):
    found = atlas.l1.locate([0, 0x13880, 0x20D80, 0x33500, 0x4BB00, 0x80])
    places = list(zip(found.slice, found.set, strict=True))
    assert len(set(places[:5])) == 1 and places[5] != places[0]


def test_it_is_a_small_and_whole_record_of_a_real_card(name, atlas):
    assert resolve(name).stat().st_size <= 8_000_000
    assert not atlas.card.simulated and name.upper() in atlas.card.name
    assert atlas.records.keys() >= FIRST_RELEASE
    for probe in PROBES.keys() & atlas.records.keys():
        record = atlas.records[probe]
        assert atlas.is_current(probe) and not record.conditions["disturbed"]
        assert record.sass, probe
        assert {"driver", "nvrtc", "seed", "sm_clock_mhz"} <= record.conditions.keys()
    for key, finding in atlas.findings.items():
        # The gaps between launches in a graph are not stored, only their median and spread.
        if finding.conclusive and not key.startswith("card.") and key != "bench.launch.graph":
            assert atlas.evidence(finding.evidence).data.size, key
            assert finding.method, key


def test_its_sets_are_known_for_all_memory(atlas):
    assert atlas.l2.sets.frames.whole_memory
    assert (atlas.l2.locate([0, 100 << 20]).set >= 0).all()


UNTIMED = pytest.mark.xfail(strict=True, reason="bench must run on an H100 again, for micro_code's workloads")


def test_the_h100_lacks_only_the_microbenchmarks_for_traces():
    timed = timings(load("h100"))
    assert timed.keys() ^ WORKLOADS.keys() == {workload.name for workload in micro_code.WORKLOADS}
    for workload in workloads_named(["llm", "classic"]):
        assert timed[workload.name].digest == workload.digest(workload.case()), workload.name


@pytest.mark.parametrize("name", [pytest.param("h100", marks=UNTIMED), "h200"])
def test_every_workload_was_timed_as_it_is_today(name):
    timed = timings(load(name))
    assert timed.keys() == WORKLOADS.keys()
    for workload in workloads_named(["llm", "classic"]):
        assert timed[workload.name].digest == workload.digest(workload.case()), workload.name
