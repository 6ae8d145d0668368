"""The twin of a bundled atlas gives that atlas's capacities and counts back."""

import pytest

from gematlas.atlas_data import load
from gematlas.engine.devices.opening import open_device
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe

SETTINGS = {"tlb": {}, "constants": {"conflicts": 60, "accesses": 2000}, "footprint": {}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "probe"), [("h100", "tlb"), ("h200", "tlb"), ("h100", "constants"), ("h200", "footprint")]
)
def test_a_probe_of_the_twin_finds_what_the_card_gave(name, probe):
    atlas = load(name)
    context = ProbeContext(open_device(f"twin:{name}"), atlas)
    record = run_probe(
        context, PROBES[probe], PROBES[probe].configure(SETTINGS[probe]), 0, lambda event: None
    )
    stored = atlas.records[probe].findings
    assert record.findings.keys() == stored.keys()
    for key, finding in stored.items():
        found, expected = record.findings[key], finding.value
        if finding.unit == "cycles":
            expected = pytest.approx(expected, rel=0.05)
        elif key.startswith("knee.latency"):
            # The sets overflow a little sooner or later on other pages, which moves a knee by one point.
            expected = pytest.approx(expected, abs=max(finding.uncertainty, found.uncertainty))
        assert found.value == expected, key
