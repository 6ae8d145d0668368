from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel

from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import HASH, changed, found, wired
from tests.support.awkward import MARKUP, awkward
from tests.support.gestures import (
    choose,
    click,
    complaint,
    enter,
    entries,
    open_atlas,
    open_file,
    open_page,
    read_csv,
    rows_of,
    type_into,
    wait_for_work,
)

MT4G = Path(__file__).parents[3] / "fixtures" / "mt4g"


def compared(page):
    return {row[0]: row[1:] for row in rows_of(page.findings.table)}


def browse(window, monkeypatch, name):
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(name), ""))
    click(window.pages["compare"].browse)
    wait_for_work(window)


@pytest.fixture
def page(window, monkeypatch):
    """Compares the window's atlas with a simulated one that has two more slices."""
    other = wired(name="Other", simulated=True)
    other = changed(other, "latency", findings={"l1.latency": found(31.2, "cycles", raw=39)})
    atlas_files.save(changed(other, "slices", findings={"l2.slices": found(10)}), "other.h5")
    page = open_page(window, "compare")
    browse(window, monkeypatch, "other.h5")
    return page


def test_what_differs_comes_first_is_highlighted_and_can_be_saved(window, page, save_as):
    assert "Test card" in window.windowTitle()
    assert "The second card is simulated" in page.warning.text()
    assert compared(page)["L1 hit latency"][3] == "within uncertainty"
    model = page.findings.table.model()
    highlighted = [
        r for r in range(model.rowCount()) if model.index(r, 2).data(Qt.ItemDataRole.BackgroundRole)
    ]
    assert highlighted == [0]

    choose(page.findings.verdict, "Differs")
    assert compared(page) == {"L2 slices": ["8", "10", "+25%", "differs", ""]}
    save_as(page.save.click, "differences.csv")
    (row,) = read_csv("differences.csv")
    assert (row["first_value"], row["second_value"], row["second_card"]) == ("8", "10", "Other (simulated)")


def test_a_view_of_two_atlases_shares_its_choices_and_the_selection(window, page):
    choose(page.view, "Latency matrix")
    QApplication.processEvents()
    left, right = page.pair.pages
    choose(left.lists["Access"], "Warm load")
    assert left.lists["Access"].currentText() == right.lists["Access"].currentText()
    assert left.figure.text.startswith("Test card")
    assert right.figure.text.startswith("Other (simulated)")
    assert not page.findings.isVisible()

    enter(window.address.field, "0x9100")
    first, second = (f"slice {HASH.slices(np.array([at]))[0]}, the slice of" for at in (0x9100, 0x1200))
    assert first != second and all(first in half.figure.text for half in page.pair.pages)
    right.set_values({"address": "0x1200"})
    assert window.address.field.text() == "0x1200"
    assert second in left.figure.text

    window.menus.close.trigger()
    assert not page.pair.isVisible()
    assert "No atlas is open" in page.warning.text()


def test_the_comparison_follows_a_switch_of_atlas(window, page):
    open_file(window, "other.h5")
    choose(page.other, "wired.h5")
    wait_for_work(window)
    assert compared(page)["L2 slices"][:2] == ["10", "8"]
    choose(window.atlases, "wired.h5")
    wait_for_work(window)
    assert "wired.h5" not in page.other.currentText()
    assert page.findings.comparison.second.title in page.other.currentText()


def test_an_atlas_against_mt4g(window, monkeypatch):
    open_file(window, MT4G / "h100.json")
    page = window.panes.left.page
    assert compared(page)["GCC size"][1] == "over 64 KiB"
    type_into(page.findings.search, "l1 latency")
    assert compared(page)["L1 hit latency"][:4] == ["31 ± 0.25 cycles (raw 39)", "38 cycles", "", "unlike"]
    page.findings.table.selectRow(list(compared(page)).index("L1 hit latency"))
    assert "timing overhead" in page.findings.details.toPlainText()

    Path("bad.json").write_text("{")
    browse(window, monkeypatch, "bad.json")
    assert "is not JSON" in complaint(window)
    assert "(MT4G)" in page.other.currentText()
    browse(window, monkeypatch, MT4G / "mi210.json")
    assert compared(page)["L1 hit latency"][1] == "124 cycles"
    assert sum("(MT4G)" in entry for entry in entries(page.other)) == 2


def test_markup_in_an_atlas_stays_text(window):
    open_atlas(window, awkward())
    findings = open_page(window, "findings")
    findings.tree.setCurrentItem(findings.tree.rows[f"@key{MARKUP}"])
    assert MARKUP in findings.evidence.method.toPlainText()
    open_file(window, "wired.h5")
    page = open_page(window, "compare")
    choose(page.other, "<script>")
    wait_for_work(window)
    assert compared(page)[f"@key{MARKUP}"][1] == f"+{MARKUP} {MARKUP}"
    for label in window.findChildren(QLabel):
        assert "<script>" not in label.text() or label.textFormat() is Qt.TextFormat.PlainText
