"""What a user does to widgets."""

import os

from PySide6.QtCore import QPoint, QPointF, Qt, QTimer
from PySide6.QtGui import QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from gematlas.app.views.diagram import Diagram
from gematlas.app.window.simulator.export_page import ExportDialog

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


def open_tab(window, page):
    bar = window.tabs.tabBar()
    QTest.mouseClick(bar, Qt.MouseButton.LeftButton, pos=bar.tabRect(window.tabs.indexOf(page)).center())
    return page


def tick_only(panel, *names):
    click(panel.tick_none)
    for name in names:
        panel.probes.scrollToItem(panel.probes.rows[name])
        area = panel.probes.visualItemRect(panel.probes.rows[name])
        box = QPoint(area.left() + 10, area.center().y())
        QTest.mouseClick(panel.probes.viewport(), Qt.MouseButton.LeftButton, pos=box)
    assert panel.probes.ticked == list(names)


def open_export(window):
    window.export_action.trigger()
    return next(dialog for dialog in window.findChildren(ExportDialog) if dialog.isVisible())


def answer_next_question(button):
    """Gives a list that will hold the question's text."""
    asked = []

    def answer():
        box = QApplication.activeModalWidget()
        asked.append(box.text())
        box.button(button).click()

    QTimer.singleShot(0, answer)
    return asked


def table_rows(window):
    model = window.findings.table.model()
    cells = [[model.index(r, c).data() for c in range(model.columnCount())] for r in range(model.rowCount())]
    return {row[0]: row[1:] for row in cells}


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
