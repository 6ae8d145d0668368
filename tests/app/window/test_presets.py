from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.presets import PRESETS
from tests.support.gestures import click


def test_a_preset_sets_the_ticks_and_all_parameters(window):
    panel = window.run_panel
    panel.forms["tlb"].boxes["pages"].setValue(100)
    for name in ("full", "quick", "default"):
        click(panel.presets[name])
        changed = {probe: form.changed_values for probe, form in panel.forms.items() if form.changed_values}
        assert set(panel.probes.ticked) == set(PRESETS[name].probes or PROBES)
        assert changed == PRESETS[name].settings
