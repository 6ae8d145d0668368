"""What a user does to widgets."""

import csv
import os
import time
from pathlib import Path

from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QMessageBox

from gematlas.app.views.diagram import Diagram
from gematlas.app.window.shell.sections import ENTRIES, SECTION_OF, SECTIONS
from gematlas.app.window.state.work import Work
from gematlas.atlas_data.store import atlas_files

PATIENCE_MS = 180_000
"""A child may have to compile the twin first, on a busy machine."""


def click(widget):
    assert widget.isEnabled()
    assert widget.isVisible()
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton)


def type_into(edit, text):
    edit.selectAll()
    QTest.keyClick(edit, Qt.Key.Key_Delete)
    QTest.keyClicks(edit, str(text))


def entries(box):
    return [box.itemText(index) for index in range(box.count())]


def choose(box, text):
    """Steps through a drop-down list with the arrow keys."""
    wanted = next(index for index, entry in enumerate(entries(box)) if text in entry)
    steps = wanted - box.currentIndex()
    for _ in range(abs(steps)):
        QTest.keyClick(box, Qt.Key.Key_Down if steps > 0 else Qt.Key.Key_Up)
    assert box.currentIndex() == wanted


def wait_for_work(window):
    """Waits until no task, command or run of probes is going on."""
    deadline = time.monotonic() + PATIENCE_MS / 1000
    QApplication.processEvents()
    while window.job.running or any(work.running for work in window.findChildren(Work)):
        assert time.monotonic() < deadline
        time.sleep(0.005)
        QApplication.processEvents()


def open_page(window, name):
    """Clicks a page's section in the sidebar, and then its tab."""
    section, sidebar, tabs = SECTION_OF[name], window.sidebar.sections, window.panes.left.tabs
    entry = sidebar.visualItemRect(sidebar.item(SECTIONS.index(section)))
    QTest.mouseClick(sidebar.viewport(), Qt.MouseButton.LeftButton, pos=entry.center())
    QApplication.processEvents()
    tab = tabs.tabRect(section.pages.index(ENTRIES[name]))
    QTest.mouseClick(tabs, Qt.MouseButton.LeftButton, pos=tab.center())
    assert window.panes.left.name == name
    QApplication.processEvents()
    if not window.job.running:
        wait_for_work(window)
    return window.pages[name]


def open_file(window, source):
    window.open_file(source)
    wait_for_work(window)


def open_atlas(window, atlas, name="card.h5"):
    """Saves an atlas in the working folder, and opens that file."""
    atlas_files.save(atlas, name)
    open_file(window, name)


def read_csv(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as stream:
        return list(csv.DictReader(stream))


def click_cell(table, row, column):
    area = table.visualRect(table.model().index(row, column))
    QTest.mouseClick(table.viewport(), Qt.MouseButton.LeftButton, pos=area.center())


def rows_of(table):
    """Returns the text of every cell, row by row."""
    model = table.model()
    return [[model.index(r, c).data() for c in range(model.columnCount())] for r in range(model.rowCount())]


def complaint(window):
    """Closes the one message box that is open, and returns its text."""
    (box,) = (box for box in window.findChildren(QMessageBox) if box.isVisible())
    text = box.text()
    box.close()
    return text


def tick_only(page, *names):
    if not page.expand.isChecked():
        click(page.expand)
    QApplication.processEvents()
    panel = page.details
    click(panel.tick_none)
    for name in names:
        panel.probes.scrollToItem(panel.probes.rows[name])
        area = panel.probes.visualItemRect(panel.probes.rows[name])
        box = QPoint(area.left() + 10, area.center().y())
        QTest.mouseClick(panel.probes.viewport(), Qt.MouseButton.LeftButton, pos=box)
    assert panel.probes.ticked == list(names)


def answer_next_question(button):
    """Gives a list that will hold the question's text."""
    asked = []

    def answer():
        box = QApplication.activeModalWidget()
        asked.append(box.text())
        box.button(button).click()

    QTimer.singleShot(0, answer)
    return asked


def alive(process_id):
    try:
        os.kill(process_id, 0)
    except ProcessLookupError:
        return False
    return True


def enter(edit, text):
    edit.selectAll()
    QTest.keyClicks(edit, text)
    QTest.keyClick(edit, Qt.Key.Key_Return)


def settle(page):
    """Lets a new figure take its size, and its axes their widths."""
    for _ in range(2):
        QApplication.processEvents()
        page.grab()
    return page.figure


def click_at(page, x, y, plot=0):
    """At a point in the units of one of the page's plots."""
    figure = settle(page)
    pixel = figure.mapFromScene(figure.plots[plot].vb.mapViewToScene(QPointF(x, y)))
    QTest.mouseClick(figure.viewport(), Qt.MouseButton.LeftButton, pos=pixel)
    settle(page)


def sheet_of(page):
    return next(item for item in page.figure.plots[0].items if isinstance(item, Diagram))


def spot(page, tip):
    """The box of a diagram whose read-out starts so."""
    return next(spot for spot in sheet_of(page).spots if spot.tip.startswith(tip))


def click_on(page, tip):
    centre = spot(page, tip).area.center()
    click_at(page, centre.x(), centre.y())


def turn_wheel(page, notches):
    viewport, none = page.figure.viewport(), Qt.MouseButton.NoButton
    centre = QPointF(page.figure.mapFromScene(page.figure.plots[0].vb.sceneBoundingRect().center()))
    turn = QPoint(), QPoint(0, 120 * notches), none, Qt.KeyboardModifier.NoModifier
    QApplication.sendEvent(
        viewport,
        QWheelEvent(centre, viewport.mapToGlobal(centre), *turn, Qt.ScrollPhase.NoScrollPhase, False),
    )
