from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.util.units import KIB, MIB
from gematlas.engine.probes.catalogue import PROBES

ATLAS = load("h100")
EVIDENCE = {name: array.data for name, array in ATLAS.records["footprint"].evidence.items()}
FOOTPRINTS = EVIDENCE["footprints"]


def knees(atlas=ATLAS, **changes):
    return {
        key.removeprefix("knee."): found
        for key, found in PROBES["footprint"].infer(EVIDENCE | changes, atlas).findings.items()
    }


def halved_beyond(size):
    return EVIDENCE["sm_streams"] * np.where(size < FOOTPRINTS[:, None, None], [1, 2, 2], 1)


@pytest.mark.parametrize(
    ("size", "named"), [(230 * KIB, ["l1"]), (23 * MIB, ["l2"]), (2 * MIB, [])], ids=["L1", "L2", "neither"]
)
def test_the_only_step_of_a_bandwidth_curve_is_named_by_the_cache_that_ends_there(size, named):
    found = knees(sm_streams=halved_beyond(size))
    values = {level: found[f"sm_bandwidth.{level}"].value for level in ("l1", "l2")}
    assert values == {"l1": None, "l2": None} | dict.fromkeys(named, FOOTPRINTS[size >= FOOTPRINTS][-1])


def test_a_step_inside_l2_is_not_taken_for_its_end():
    """A TLB with a short reach makes such a step."""
    inside = (FOOTPRINTS > 4 * MIB) & (FOOTPRINTS < 24 * MIB)
    found = knees(latencies=EVIDENCE["latencies"] + 80 * inside[:, None])
    assert not found["latency.l2"].conclusive
    assert found["latency.l1"].value == ATLAS.value("knee.latency.l1")


def test_a_curve_that_starts_beyond_l1_has_no_l1_knee():
    found = knees(latencies=np.maximum(EVIDENCE["latencies"], 295))
    assert not found["latency.l1"].conclusive
    assert found["latency.l2"].value > 20 * MIB


def test_without_the_levels_no_knee_is_named():
    found = knees(Atlas(ATLAS.card, {"footprint": replace(ATLAS.records["footprint"], inputs={})}))
    assert all("can be named without" in finding.reason for finding in found.values())
