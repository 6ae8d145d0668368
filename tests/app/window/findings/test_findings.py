import numpy as np
import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.app.views.by_hand import evaluate
from tests.app.views.wired import wired
from tests.support.gestures import (
    answer_next_question,
    choose,
    complaint,
    open_atlas,
    open_file,
    open_page,
    read_csv,
    settle,
    type_into,
)


@pytest.fixture
def page(window):
    return open_page(window, "findings")


def select(page, key):
    """Clicks a finding, and returns the text about it."""
    item = page.tree.rows[key]
    page.tree.scrollToItem(item)
    QTest.mouseClick(
        page.tree.viewport(), Qt.MouseButton.LeftButton, pos=page.tree.visualItemRect(item).center()
    )
    return page.evidence.method.toPlainText()


def test_findings_are_grouped_under_plain_titles_with_their_meanings(page):
    item = page.tree.rows["l1.latency"]
    assert [item.parent().text(0), *map(item.text, range(3))] == [
        "Latency",
        "L1 hit latency",
        "31 cycles",
        "measured",
    ]
    assert page.tree.rows["dram.latency.far"].text(2) == "inconclusive"
    assert "GPC: Graphics processing cluster" in page.tree.rows["topology.gpcs"].toolTip(0)
    select(page, "l1.latency")
    page.tree.copy.trigger()
    assert QApplication.clipboard().text() == "Test card\nL1 hit latency\t31 cycles\tmeasured"
    page.tree.copy_key.trigger()
    assert QApplication.clipboard().text() == "l1.latency"


def test_the_list_filters_by_words_and_status(page):
    type_into(page.search, "FAR latency")
    assert page.tree.visible_keys == ["l2.latency.far", "dram.latency.far"]
    choose(page.status, "Inconclusive")
    assert page.tree.visible_keys == ["dram.latency.far"]
    assert page.count.text().startswith("1 of ")
    assert "Reason\ntoo few samples were valid" in select(page, "dram.latency.far")


def test_a_selection_outlasts_new_results_and_follows_the_atlas(window, page):
    select(page, "l1.latency")
    open_atlas(window, wired("latency"), "wired.h5")
    assert page.evidence.title.text() == "L1 hit latency"
    open_atlas(window, wired("topology"))
    assert page.evidence.title.text() == "No finding is selected"


def test_a_finding_shows_its_method_raw_data_and_sass(window, page):
    evidence = page.evidence
    assert "Held-out agreement\n100% of 800" in select(page, "l2.policy")
    text = select(page, "l1.latency")
    for fact in ("Method\nTimed.", "± 0.25 cycles", "With timing overhead\n39 cycles", "Repeats: 3"):
        assert fact in text
    evidence.tabs.setCurrentWidget(evidence.plot)
    assert (
        "6 values run from 38 cycles to 900 cycles, with a median of 39 cycles" in evidence.plot.figure.text
    )
    assert window.menus.figure.isEnabled()
    numbers = evidence.numbers.model()
    assert (numbers.headerData(1, Qt.Orientation.Vertical), numbers.index(1, 2).data()) == ("sm 1", "900")
    assert evidence.sass.kernel.currentText() == "timed"
    assert [mark.cursor.blockNumber() for mark in evidence.sass.listing.extraSelections()] == [1, 3]
    select(page, "card.sm_clock")
    assert "has no raw data. Reported by the driver." in evidence.plot.empty.text()
    assert not evidence.sass.listing.toPlainText()


def test_every_kind_of_stored_array_opens(window, page):
    open_file(window, "h100")
    card, evidence, kinds = window.library.atlas, page.evidence, {}
    for key, finding in card.findings.items():
        if "/evidence/" in finding.evidence:
            array = card.evidence(finding.evidence)
            kinds[min(array.data.ndim, 4), array.data.dtype.kind, "," in array.unit] = key, array
    evidence.tabs.setCurrentWidget(evidence.plot)
    for key, array in kinds.values():
        select(page, key)
        figure, is_text = settle(evidence.plot), array.data.dtype.kind == "U"
        assert array.description in (evidence.plot.empty.text() if is_text else figure.text)
        model = evidence.numbers.model()
        assert model.rowCount() * model.columnCount() == np.size(array.data)
        assert evidence.sass.listing.toPlainText() or key.startswith(("bench.", "simulation."))


def test_the_listed_findings_are_saved_unrounded(window, page, save_as):
    save = window.menus.table.trigger
    type_into(page.search, "reported L2 size")
    save_as(save, "some")
    rows = [(row["card"], row["value"], row["unit"]) for row in read_csv("some.csv")]
    assert rows == [("Test card", "52428800", "B")]

    type_into(page.search, "latency")
    asked = answer_next_question(QMessageBox.StandardButton.Cancel)
    save_as(save, "some")
    assert "some.csv exists" in asked[0]
    assert len(read_csv("some.csv")) == 1
    save_as(save, "absent/some.csv")
    assert "Cannot write" in complaint(window)
    open_page(window, "probe")
    save_as(save, "none.csv")
    assert "shows no table" in complaint(window)


def test_raw_numbers_are_saved_too(window, page, save_as):
    select(page, "l2.policy")
    numbers = page.evidence.numbers
    page.evidence.tabs.setCurrentWidget(numbers.parentWidget())
    numbers.setFocus()
    save_as(window.menus.table.trigger, "numbers.csv")
    rows, model = read_csv("numbers.csv"), numbers.model()
    assert len(rows) == model.rowCount() > 0
    last = [model.index(len(rows) - 1, column).data() for column in range(model.columnCount())]
    assert list(rows[-1].values())[2:] == last


def test_a_hash_shows_the_same_complete_equations_as_the_inspector(window):
    open_file(window, "h100")
    window.context.show_page("findings", values={"finding": "l2.slice_hash"})
    shown = window.pages["findings"].evidence.method.toPlainText()
    assert evaluate([line for line in shown.splitlines() if " = " in line], 0x21000000)["slice"] == 23
