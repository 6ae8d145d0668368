"""The frame of the window: panes, help, the report, the keyboard and the themes."""

import re
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QFileDialog,
    QHeaderView,
    QLabel,
    QLineEdit,
    QMessageBox,
    QStyle,
    QStyleOptionButton,
    QTabBar,
    QWidget,
)

from gematlas.app.support.plain_words import plain_message
from gematlas.app.window.shell.help import HelpDialog
from gematlas.app.window.shell.sections import ENTRIES
from gematlas.atlas_data.model import schema
from tests.app.views.wired import wired
from tests.support.awkward import awkward
from tests.support.gestures import (
    click,
    click_on,
    complaint,
    enter,
    open_atlas,
    open_file,
    open_page,
    rows_of,
    settle,
    type_into,
    wait_for_work,
)

CONTROLS = QAbstractButton, QComboBox, QLineEdit, QAbstractSpinBox, QAbstractItemView, QTabBar


def pick_page(pane, name):
    pane.page_list.setCurrentIndex(pane.page_list.findData(name))
    pane.page_list.activated.emit(pane.page_list.currentIndex())
    QApplication.processEvents()


def test_two_views_stand_side_by_side_with_one_selection(window):
    topology = open_page(window, "topology")
    click(window.panes.left.split)
    left, right = window.panes.shown
    slices = right.page
    assert slices.entry.name == "slices"
    enter(window.address.field, "0x9100")
    assert all("0x9100" in settle(view).text for view in (topology, slices))
    click_on(topology, "SM 2 ")
    assert window.library.selection["unit"] == "sm2"
    window.menus.clear.trigger()
    assert not window.library.selection

    pick_page(right, "topology")
    assert (left.page, right.page) == (slices, topology)
    assert slices.isVisible()
    assert topology.isVisible()
    click(left.close_button)
    assert [pane.page for pane in window.panes.shown] == [topology]
    assert not slices.isVisible()


def test_help_has_the_glossary_the_keys_and_about(window):
    click(window.sidebar.help)
    dialog = window.findChild(HelpDialog)
    type_into(dialog.search, "fbp")
    assert dialog.glossary.toPlainText().strip().startswith("FBP\nFrame buffer partition")
    assert "Ctrl+L\nType an address" in dialog.keys.toPlainText()
    window.menus.about.trigger()
    assert "GemAtlas" in window.findChild(QMessageBox).text()


def test_a_simulated_atlas_is_marked_on_every_page_and_a_real_one_on_none(window):
    assert not window.banner.isVisible()
    open_atlas(window, wired(simulated=True))
    for name in ("findings", "probe", "matrix"):
        open_page(window, name)
        assert window.banner.isVisible()
    assert window.banner.text().startswith("Simulated")
    assert "Twin: A software model" in window.banner.toolTip()


@pytest.mark.slow
def test_the_report_of_an_awkward_twin_is_saved(window, save_as):
    open_atlas(window, awkward())
    save_as(window.menus.report.trigger, "report")
    report = Path("report.html").read_text("utf-8")
    assert "data:image/" in report
    assert "SIMULATED" in report
    assert "<script>" not in report


def test_saving_the_report_leaves_the_window_usable_and_can_be_cancelled(window, child_script, monkeypatch):
    child_script("import time; time.sleep(600)")
    monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_: ("report.html", ""))
    window.menus.report.trigger()
    assert window.show_page("matrix").figure is not None
    assert not window.menus.report.isEnabled()
    (cancel,) = (button for button in window.statusBar().findChildren(QAbstractButton) if button.isVisible())
    click(cancel)
    wait_for_work(window)
    assert not Path("report.html").exists()

    child_script("raise SystemExit('The disk is full.')")
    window.menus.report.trigger()
    wait_for_work(window)
    assert "The disk is full." in complaint(window)


def is_part_of_a_control(widget):
    parent = widget.parentWidget()
    while parent is not None and not isinstance(parent, CONTROLS):
        parent = parent.parentWidget()
    return parent is not None or isinstance(widget, QHeaderView)


def test_tab_reaches_every_control_of_every_page(qtbot, window):
    window.activateWindow()
    qtbot.waitUntil(window.isActiveWindow)
    for name in ENTRIES:
        page = open_page(window, name)
        if name == "probe":
            click(page.expand)
        QApplication.processEvents()
        controls = {
            widget
            for widget in window.findChildren(QWidget)
            if isinstance(widget, CONTROLS) and widget.isVisible() and widget.isEnabled()
        }
        # The arrow keys, and not Tab, move within a group of radio buttons.
        controls = {
            w for w in controls if not (is_part_of_a_control(w) or getattr(w, "autoExclusive", bool)())
        }
        window.sidebar.sections.setFocus()
        for _ in range(3 * len(controls)):
            QTest.keyClick(window.focusWidget(), Qt.Key.Key_Tab)
            controls -= {window.focusWidget()}
        assert not controls, name


@pytest.mark.parametrize("theme", ["light", "dark"])
def test_an_unticked_box_stands_out_from_the_page(window, theme):
    window.choose_theme(theme)
    box = open_page(window, "check").compare
    option = QStyleOptionButton()
    option.initFrom(box)
    area = box.style().subElementRect(QStyle.SubElement.SE_CheckBoxIndicator, option, box)
    picture, middle = window.grab().toImage(), box.mapTo(window, area.center())
    shades = [
        QColor(picture.pixel(middle.x() - dx, middle.y())).lightness() for dx in range(area.width() // 2 + 1)
    ]
    assert max(shades) - min(shades) > 100


@pytest.mark.slow
def test_no_page_shows_a_key_or_a_backtick(window):
    open_file(window, "h100")
    for name in ENTRIES:
        page = open_page(window, name)
        texts = [widget.text() for kind in (QLabel, QAbstractButton) for widget in page.findChildren(kind)]
        texts += [box.itemText(i) for box in page.findChildren(QComboBox) for i in range(box.count())]
        for table in page.findChildren(QAbstractItemView):
            texts += (
                [text or "" for row in rows_of(table) for text in row] if hasattr(table, "showGrid") else []
            )
        text = "\n".join(map(str, texts))
        assert "`" not in text, name
        assert not [word for word in re.findall(r"\w+(?:\.\w+)+", text) if schema.find_key(word)], name


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("Run the `l1_index` probe for l2.ways.", "Run the “L1 sets” probe for L2 associativity."),
        ("Check that `nvidia-smi` runs.", "Check that “nvidia-smi” runs."),
        ("Cannot read out/l2.ways or l2.ways.h5.", "Cannot read out/l2.ways or l2.ways.h5."),
    ],
)
def test_messages_use_titles_and_leave_paths_alone(message, shown):
    assert plain_message(message) == shown
