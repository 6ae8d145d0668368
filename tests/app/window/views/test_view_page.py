"""What all views' pages offer: the keyboard, copying, scrolling, and saving a figure."""

import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gematlas.app.views.names import VIEWS
from tests.app.views.by_hand import evaluate
from tests.app.views.wired import changed, wired
from tests.support.gestures import (
    choose,
    click,
    click_cell,
    click_on,
    enter,
    entries,
    open_atlas,
    open_file,
    open_page,
    rows_of,
    settle,
    sheet_of,
    type_into,
)


def press(page, *keys):
    for key in keys:
        QTest.keyClick(page.figure, key)
        settle(page)


def test_the_hash_can_be_checked_by_hand_and_copied(window):
    open_file(window, "h100")
    page = open_page(window, "hashes")
    choose(window.address.kind, "Physical")
    enter(window.address.field, "0x21000000")
    assert re.match("The physical address 0x21000000 goes to L2 slice 23, set 294[.,]", page.lead.text())
    assert window.address.answer.text() == "L2 partition 0, FBP 2, slice 23, set 294"
    assert evaluate(page.details.listing("Equations").toPlainText().splitlines(), 0x21000000)["slice"] == 23
    assert ["j", "33792 ÷ 5 is 6758, remainder 2", "2"] in rows_of(page.details.table("Steps"))
    for language, text in (("Python", "def l2_slice("), ("C", "int l2_slice("), ("LaTeX", r"\begin{align*}")):
        click(page.details.copy_buttons[language])
        assert text in QApplication.clipboard().text()


def test_a_small_pane_folds_the_details_away_until_they_are_asked_for(window):
    page = open_page(window, "hashes")
    assert (page.details.isVisible(), page.unfold.isVisible()) == (True, False)
    window.resize(1366, 768)
    window.panes.toggle_pair()
    settle(page)
    assert (page.details.isVisible(), page.unfold.isVisible()) == (False, True)
    folded = page.area.height()
    click(page.unfold)
    settle(page)
    assert page.details.copy_buttons["Python"].isVisible()
    assert page.area.height() < folded


def test_a_table_copies_its_selected_cells(window):
    table = open_page(window, "hashes").details.table("Steps")
    table.selectRow(1)
    QTest.keySequence(table, QKeySequence.StandardKey.Copy)
    assert QApplication.clipboard().text() == "page\t0x0 >> 21\t0"


def test_the_keyboard_flips_a_bit_and_escape_clears_it(window):
    page = open_page(window, "hashes")
    press(page, Qt.Key.Key_Right, Qt.Key.Key_Right, Qt.Key.Key_Space)
    assert page.lead.text().startswith("Flipping a22 ")
    window.menus.clear.trigger()
    assert "Flipping" not in page.lead.text()


def test_another_address_clears_the_flipped_bits(window):
    page = open_page(window, "hashes")
    click_on(page, "a10 ")
    enter(window.address.field, "0x9100")
    assert page.lead.text() == "The offset 0x9100 in the probed buffer goes to L2 slice 4."


def test_the_keyboard_selects_a_unit_for_every_view(window):
    page = open_page(window, "topology")
    press(page, Qt.Key.Key_Down, Qt.Key.Key_Down, Qt.Key.Key_Return)
    assert "Cycles from SM 3" in page.figure.text
    page = open_page(window, "matrix")
    assert page.lists["Outline"].currentText() == "SM 3"
    choose(page.lists["Outline"], "slice 2")
    assert open_page(window, "slices").lists["Isolate"].currentText() == "slice 2"


def test_a_list_names_what_is_drawn_after_another_atlas_reorders_it(window):
    page = open_page(window, "evictions")
    choose(page.lists["Beside"], "fifo")
    ranking = {"l2.candidates": ["fifo", "lru"], "l2.agreement": [1.0, 0.9]}
    open_atlas(window, changed(wired(), "replacement", **ranking))
    assert entries(page.lists["Beside"]) == ["nothing", "fifo", "lru"]
    assert page.lists["Beside"].currentText() == "fifo"
    assert "fifo" in sheet_of(page).words


def test_the_timeline_scrolls_to_its_last_access_and_follows_the_step(window):
    page = open_page(window, "evictions")
    bar = page.area.scroll_bar
    assert bar.isVisible()
    QTest.keyClick(bar, Qt.Key.Key_End)
    click_on(page, "Access 400:")
    assert (page.bar.numbers["Step"].value(), bar.value()) == (400, bar.maximum())
    table = page.details.table("Accesses")
    assert len(rows_of(table)) == 400
    table.scrollToTop()
    click_cell(table, 1, 0)
    settle(page)
    assert (page.bar.numbers["Step"].value(), bar.value()) == (2, 0)


@pytest.mark.parametrize("name", [name for name, entry in VIEWS.items() if entry.tab and name != "accuracy"])
def test_a_view_leads_with_a_sentence_and_shows_no_key_or_backtick(window, name):
    page = window.show_page(name)
    settle(page)
    if not hasattr(page, "lead"):
        pytest.skip("This view is part of another page.")
    assert page.lead.text().endswith(".")
    texts = [page.lead.text(), page.details.notes.toPlainText(), page.area.result.text()]
    texts += [entry for box in page.lists.values() for entry in entries(box)]
    assert not [text for text in texts if "`" in text or any(key in text for key in wired().findings)]


def test_a_figure_is_previewed_and_saved_at_its_width(window, tmp_path):
    dialog = open_page(window, "slices").save_figure()
    plain = dialog.preview.pixmap().height()
    dialog.with_notes.setChecked(True)
    assert dialog.preview.pixmap().height() > plain
    enter(dialog.width_field, "1in")
    assert "from 2.5 to 13 in" in dialog.message.text()
    type_into(dialog.file, tmp_path / "map.jpg")
    enter(dialog.width_field, "3in")
    click(dialog.save)
    assert "ends in .pdf, .svg or .png" in dialog.message.text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["wired.h5"]
    type_into(dialog.file, tmp_path / "map.png")
    click(dialog.save)
    assert QImage(str(tmp_path / "map.png")).width() == 3 * 600


def test_the_list_of_sequences_says_when_an_edited_one_is_drawn(window):
    page = open_page(window, "evictions")
    stored = page.lists["Sequence"].currentText()
    enter(page.bar.fields["Edit"], "A B C A")
    assert page.lists["Sequence"].currentText() == "A typed sequence"
    choose(page.lists["Sequence"], stored)
    assert "A typed sequence" not in entries(page.lists["Sequence"])
    assert len(rows_of(page.details.table("Accesses"))) == 400
