from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.presets import PRESETS
from tests.support.gestures import click, open_page


def test_a_preset_sets_the_ticks_and_all_parameters(window):
    panel = open_page(window, "probe")
    panel.details.forms["tlb"].boxes["pages"].setValue(100)
    for name in ("full", "quick", "default"):
        click(panel.presets.cards[name].button)
        changed = {
            probe: form.changed_values for probe, form in panel.details.forms.items() if form.changed_values
        }
        assert set(panel.details.probes.ticked) == set(PRESETS[name].probes or PROBES)
        assert changed == PRESETS[name].settings
