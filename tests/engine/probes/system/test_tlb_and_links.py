from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data.util.units import MIB
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Tlb
from gematlas.engine.run.runner import run_probes
from tests.support.planted import planted


def tlb_atlas(*tlbs):
    return run_probes(Twin(planted(tlbs=tlbs)), ["tlb"], settings={"tlb": {"pages": 1024}})


@pytest.mark.parametrize(
    "tlbs",
    [
        (Tlb(16, 16 * MIB, 10), Tlb(256, 32 * MIB, 90)),
        (Tlb(32, 2 * MIB, 25),),
        (Tlb(8, 4 * MIB, 12), Tlb(64, 8 * MIB, 60), Tlb(256, 64 * MIB, 300)),
    ],
)
def test_planted_tlbs_come_back(tlbs):
    atlas = tlb_atlas(*tlbs)
    assert atlas.value("tlb.levels") == len(tlbs)
    for number, tlb in enumerate(tlbs, 1):
        found = [atlas.value(f"tlb.l{number}.{name}") for name in ("entries", "entry_bytes", "miss_cycles")]
        assert found == [tlb.entries, tlb.entry_bytes, pytest.approx(tlb.miss_cycles, abs=1.5)]


def test_a_level_that_only_the_widest_stride_reaches_has_a_cost_but_no_size():
    atlas = tlb_atlas(Tlb(512, 64 * MIB, 100))
    assert atlas.value("tlb.l1.miss_cycles") == pytest.approx(100, abs=2)
    assert "32 GiB" in atlas.findings["tlb.l1.entries"].reason


def test_no_step_is_no_level():
    assert "shows a step" in tlb_atlas().findings["tlb.levels"].reason


def test_planted_links_come_back():
    blueprint = planted(sets=512)
    rates = replace(blueprint.rates, gpc_read=150, slice_read=40, partition_read=70)
    remote = np.full((blueprint.card.sms,) * 2, 200.0)
    blueprint = replace(blueprint, rates=rates, latencies=replace(blueprint.latencies, remote_shared=remote))
    atlas = run_probes(Twin(blueprint), ["links"])
    for name in ("sm", "gpc", "slice", "partition"):
        expected = getattr(rates, f"{name}_read") * blueprint.card.sm_clock_mhz / 1000
        assert atlas.value(f"link.{name}.bandwidth") == pytest.approx(expected, rel=0.03), name
    assert atlas.value("link.sm_to_sm.latency") == 200 - blueprint.latencies.overhead


def test_links_that_were_not_saturated_or_do_not_exist_give_no_number():
    findings = run_probes(Twin(planted()), ["links"]).findings
    assert "at least" in findings["link.slice.bandwidth"].reason
    assert "at least" in findings["link.partition.bandwidth"].reason
    assert "no distributed shared memory" in findings["link.sm_to_sm.latency"].reason
