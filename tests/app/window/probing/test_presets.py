import pytest

from gematlas.app.window.probing.selection import rough_duration
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.presets import PRESETS
from tests.support.gestures import click, open_page


def chosen(page):
    return [name for name, card in page.presets.cards.items() if card.button.isChecked()]


def test_probing_needs_only_a_preset_and_run(window):
    page = open_page(window, "probe")
    assert chosen(page) == ["default"]
    assert page.run.isEnabled()
    assert not page.details.isVisible()
    expected = rough_duration(PRESETS["quick"].expected_seconds(simulated=True))
    assert page.presets.cards["quick"].time.text().endswith(f"about {expected}")


def test_a_preset_sets_the_ticks_and_all_parameters(window):
    page = open_page(window, "probe")
    page.details.forms["tlb"].boxes["pages"].setValue(100)
    assert not chosen(page)
    for name in ("full", "quick", "default"):
        click(page.presets.cards[name].button)
        assert chosen(page) == [name]
        assert set(page.details.probes.ticked) == set(PRESETS[name].probes or PROBES)
        assert page.details.settings == PRESETS[name].settings


@pytest.mark.parametrize(("seconds", "text"), [(0.4, "5 s"), (21, "25 s"), (89, "90 s"), (125, "3 min")])
def test_expected_times_are_rounded_up(seconds, text):
    assert rough_duration(seconds) == text
