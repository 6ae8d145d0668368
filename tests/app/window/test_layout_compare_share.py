"""Does my tensor's layout collide? How do these cards differ? How do I send this to a colleague?"""

import csv
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QFileDialog, QLabel, QMessageBox

from gematlas.atlas_data.store import atlas_files
from tests.app.views.wired import changed, found, wired
from tests.support.awkward import MARKUP, awkward
from tests.support.gestures import (
    answer_next_question,
    choose,
    click,
    enter,
    entries,
    open_export,
    open_tab,
    type_into,
)
from tests.support.layouts import hashed

MT4G = Path(__file__).parents[2] / "fixtures" / "mt4g"


@pytest.fixture
def saved(monkeypatch):
    """Triggers an action, and answers its file dialog."""

    def save(action, name):
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: (name, ""))
        action.trigger()

    return save


def opened(window, atlas, name="card.h5"):
    atlas_files.save(atlas, name)
    window.open_atlas(name)


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def compared(window):
    model = window.compare.findings.table.model()
    cells = [[model.index(r, c).data() for c in range(model.columnCount())] for r in range(model.rowCount())]
    return {row[0]: row[1:] for row in cells}


def complaint(window):
    (box,) = (box for box in window.findChildren(QMessageBox) if box.isVisible())
    text = box.text()
    box.close()
    return text


def browse(window, monkeypatch, name):
    monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_: (str(name), ""))
    click(window.compare.browse)


def test_a_colliding_layout_gets_a_padding_that_cures_it(window, saved):
    opened(window, hashed())
    page = open_tab(window, window.pages["layout"])
    for label, text in (("Shape", "32 x 16384"), ("Element bytes", "4"), ("Tile", "32, 32")):
        enter(page.bar.fields[label], text)
    text = page.figure.text
    assert (
        "collide in L2 slices at all 16 placements: the busiest gets 32 lines where an even spread gives 4"
        in text
    )
    assert "depends on where the allocation and the tile lie" in text
    assert len(page.figure.plots) == 6

    QApplication.processEvents()
    saved(window.table_action, "loads")
    slices = [row for row in read_csv("loads.csv") if row["level"] == "L2 slices"]
    assert sorted(int(row["lines"]) for row in slices[:8]) == [0] * 7 + [32]
    assert sum(int(row["lines"]) for row in slices[8:]) == 32

    padded = text.partition("Pad the strides to ")[2].partition(" (")[0]
    assert padded == slices[8]["strides"]
    enter(page.bar.fields["Strides"], padded)
    assert "do not collide in any cache" in page.figure.text


def test_a_bad_layout_or_a_bare_atlas_says_what_is_wrong(window):
    opened(window, wired("topology"))
    page = open_tab(window, window.pages["layout"])
    assert "Run the `slice_hash` probe" in page.empty.text()
    enter(page.bar.fields["Strides"], "64")
    assert "as many strides as dimensions" in page.empty.text()
    QApplication.processEvents()
    assert page.bar.fields["Strides"].isVisible()


def test_two_atlases_side_by_side(window, monkeypatch, saved):
    other = wired(name="Other", simulated=True)
    other = changed(other, "latency", findings={"l1.latency": found(31.2, "cycles", raw=39)})
    atlas_files.save(changed(other, "slices", findings={"l2.slices": found(10)}), "other.h5")
    page = open_tab(window, window.compare)
    browse(window, monkeypatch, "other.h5")
    assert "Test card" in window.windowTitle()
    assert "SIMULATED: the second" in page.warning.text()
    assert compared(window)["l1.latency"][3] == "within uncertainty"
    choose(page.findings.verdict, "Differs")
    assert compared(window) == {"l2.slices": ["8", "10", "+25%", "differs", ""]}

    saved(window.table_action, "differences.csv")
    (row,) = read_csv("differences.csv")
    assert (row["first_value"], row["second_value"], row["second_card"]) == ("8", "10", "Other (simulated)")

    choose(page.view, "Latency matrix")
    QApplication.processEvents()
    left, right = page.pair.pages
    choose(left.lists["Access"], "Warm load")
    assert left.figure.text.startswith("Test card: warm load")
    assert right.figure.text.startswith("Other (simulated): warm load")
    assert not page.findings.isVisible()

    window.close_action.trigger()
    assert page.pair is None
    assert "Open an atlas" in page.empty.text()


def test_an_atlas_against_mt4g(window, monkeypatch):
    window.open_atlas(MT4G / "h100.json")
    page = window.tabs.currentWidget()
    assert page is window.compare
    assert compared(window)["const.gcc.bytes"][1] == "over 64 KiB"
    type_into(page.findings.search, "l1.latency")
    assert compared(window)["l1.latency"][:4] == ["31 ± 0.25 cycles (raw 39)", "38 cycles", "", "unlike"]
    page.findings.table.selectRow(0)
    assert "timing overhead" in page.findings.details.toPlainText()

    Path("bad.json").write_text("{")
    browse(window, monkeypatch, "bad.json")
    assert "is not JSON" in complaint(window)
    assert "(MT4G)" in page.other.currentText()
    browse(window, monkeypatch, MT4G / "mi210.json")
    assert compared(window)["l1.latency"][1] == "124 cycles"
    assert sum("(MT4G)" in entry for entry in entries(page.other)) == 2


def test_the_findings_on_show_are_saved_unrounded(window, saved):
    saved(window.table_action, "none.csv")
    assert "shows no table" in complaint(window)
    page = open_tab(window, window.findings)
    assert window.table_action in page.table.actions()
    type_into(page.search, "card.l2_bytes")
    saved(window.table_action, "some")
    assert [(row["card"], row["value"], row["unit"]) for row in read_csv("some.csv")] == [
        ("Test card", "52428800", "B")
    ]

    type_into(page.search, "latency")
    asked = answer_next_question(QMessageBox.StandardButton.Cancel)
    saved(window.table_action, "some")
    assert "some.csv exists" in asked[0]
    assert len(read_csv("some.csv")) == 1
    saved(window.table_action, "absent/some.csv")
    assert "Cannot write" in complaint(window)


def test_raw_numbers_are_saved_too(window, saved):
    page = open_tab(window, window.findings)
    type_into(page.search, "l2.policy")
    page.table.selectRow(0)
    numbers = page.trust.numbers
    page.trust.setCurrentWidget(numbers.parentWidget())
    numbers.setFocus()
    saved(window.table_action, "numbers.csv")
    rows, model = read_csv("numbers.csv"), numbers.model()
    assert len(rows) == model.rowCount() > 0
    assert list(rows[-1].values())[2:] == [
        model.index(len(rows) - 1, c).data() for c in range(model.columnCount())
    ]


def test_a_report_of_an_awkward_twin(window, saved):
    opened(window, awkward())
    saved(window.report_action, "report")
    report = Path("report.html").read_text("utf-8")
    assert "data:image/png;base64," in report
    assert "SIMULATED" in report
    assert "<script>" not in report
    assert any("(html)" in entry for entry in entries(open_export(window).format))

    window.open_atlas("wired.h5")
    page = open_tab(window, window.compare)
    choose(page.other, "<script>")
    assert compared(window)[f"@key{MARKUP}"][1] == f"+{MARKUP} {MARKUP}"
    for label in window.findChildren(QLabel):
        assert "<script>" not in label.text() or label.textFormat() is Qt.TextFormat.PlainText
