"""The area that shows pages: one pane, or two side by side."""

from typing import TYPE_CHECKING

from PySide6.QtCore import Qt, Signal
from PySide6.QtGui import QStandardItemModel
from PySide6.QtWidgets import (
    QApplication,
    QComboBox,
    QFrame,
    QHBoxLayout,
    QSplitter,
    QTabBar,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.window.shell.sections import ENTRIES, SECTION_OF, SECTIONS, Pages, Section
from gematlas.app.window.shell.view_lookup import views_in
from gematlas.app.window.widgets.plain import tool_button

if TYPE_CHECKING:
    from gematlas.app.window.views.view_page import ViewPage

HEADER_HEIGHT = 40
FIRST_COMPANIONS = ("slices", "topology")
"""What the second pane shows until the user chooses: the first of these that the other pane does not."""


def _page_list() -> QComboBox:
    """Returns a drop-down list of all pages, under the titles of their sections."""
    box = QComboBox(maxVisibleItems=len(SECTIONS) + len(ENTRIES))
    box.setAccessibleName("Page")
    model = box.model()
    assert isinstance(model, QStandardItemModel)
    for section in SECTIONS:
        box.addItem(section.title.upper())
        model.item(box.count() - 1).setEnabled(False)
        for entry in section.pages:
            box.addItem(entry.title, entry.name)
    return box


class Pane(QWidget):
    """One page under a header. The header has its section's tabs or, beside another pane, a list of pages."""

    chosen = Signal(str)
    """Carries the name of the page that the user chose in the header."""

    def __init__(self) -> None:
        super().__init__()
        self.name = ""
        self.page: QWidget | None = None
        self.tabs = QTabBar(drawBase=False, expanding=False)
        self.tabs.setAccessibleName("Pages of this section")
        self.page_list = _page_list()
        self.reset = tool_button("Reset zoom", "reset-zoom", "Show the whole figure (Ctrl+0)")
        self.save = tool_button("Save figure…", "save", "Save this figure as PDF, SVG or PNG (Ctrl+S)")
        self.split = tool_button("Side by side", "split", "Open a second page beside this one (Ctrl+\\)")
        self.close_button = tool_button("", "close", "Close this pane")
        self._section: Section | None = None

        header = QFrame()
        header.setObjectName("header")
        header.setFixedHeight(HEADER_HEIGHT)
        row = QHBoxLayout(header)
        row.setContentsMargins(8, 0, 8, 0)
        row.setSpacing(2)
        row.addWidget(self.tabs, alignment=Qt.AlignmentFlag.AlignBottom)
        row.addWidget(self.page_list)
        row.addStretch()
        for button in (self.reset, self.save, self.split, self.close_button):
            row.addWidget(button)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 0, 0, 0)
        self._column.setSpacing(0)
        self._column.addWidget(header, alignment=Qt.AlignmentFlag.AlignTop)

        self.tabs.currentChanged.connect(self._on_tab)
        self.page_list.activated.connect(self._on_list)
        self.reset.clicked.connect(self.reset_zoom)
        self.save.clicked.connect(self.save_figure)

    @property
    def views(self) -> list["ViewPage"]:
        """The views that are visible in this pane."""
        return [view for view in views_in(self) if view.isVisibleTo(self)]

    @property
    def drawn_view(self) -> "ViewPage | None":
        """The view whose figure Save figure takes: the one that has the keyboard, or else the first."""
        drawn = [view for view in self.views if view.can_save_figure]
        return next(iter(sorted(drawn, key=lambda view: not _has_focus(view))), None)

    def take_page(self) -> None:
        """Removes the page, which stays alive and hidden."""
        if self.page is not None:
            self.page.hide()
            self._column.removeWidget(self.page)
        self.name, self.page = "", None

    def put_page(self, name: str, page: QWidget) -> None:
        self.take_page()
        self.name, self.page = name, page
        self._column.addWidget(page, 1)
        page.show()
        self._show_tabs(SECTION_OF[name])
        self.page_list.setCurrentIndex(self.page_list.findData(name))
        self.update_buttons()

    def set_paired(self, paired: bool) -> None:
        for widget in (self.tabs, self.split):
            widget.setVisible(not paired)
        for control in (self.page_list, self.close_button):
            control.setVisible(paired)

    def update_buttons(self) -> None:
        for button in (self.reset, self.save):
            button.setVisible(self.drawn_view is not None)

    def reset_zoom(self) -> None:
        for view in self.views:
            if view.figure is not None:
                view.figure.reset_zoom()

    def save_figure(self) -> None:
        if view := self.drawn_view:
            view.save_figure()

    def _show_tabs(self, section: Section) -> None:
        self.tabs.blockSignals(True)
        if section is not self._section:
            self._section = section
            while self.tabs.count():
                self.tabs.removeTab(0)
            for entry in section.pages:
                index = self.tabs.addTab(entry.title)
                self.tabs.setTabData(index, entry.name)
                self.tabs.setTabToolTip(index, entry.summary)
        self.tabs.setCurrentIndex(section.pages.index(ENTRIES[self.name]))
        self.tabs.blockSignals(False)

    def _on_tab(self, index: int) -> None:
        self.chosen.emit(self.tabs.tabData(index))

    def _on_list(self) -> None:
        self.chosen.emit(self.page_list.currentData())


def _has_focus(widget: QWidget) -> bool:
    focus = QApplication.focusWidget()
    return focus is not None and widget.isAncestorOf(focus)


class Panes(QSplitter):
    """Each page exists once. Choosing the page that the other pane shows swaps the two."""

    changed = Signal()

    def __init__(self, pages: Pages) -> None:
        super().__init__(childrenCollapsible=False, handleWidth=1)
        self._pages = pages
        self._last_in_section: dict[str, str] = {}
        self._last_companion = ""
        self.left, self.right = Pane(), Pane()
        for pane in (self.left, self.right):
            self.addWidget(pane)
            pane.set_paired(False)
            pane.chosen.connect(self._on_chosen)
            pane.split.clicked.connect(self.toggle_pair)
        self.right.hide()
        self.right.close_button.clicked.connect(self.toggle_pair)
        self.left.close_button.clicked.connect(self._close_left)

    @property
    def paired(self) -> bool:
        return not self.right.isHidden()

    @property
    def shown(self) -> list[Pane]:
        return [self.left, self.right] if self.paired else [self.left]

    @property
    def active(self) -> Pane:
        """The pane that the menus act on: the right one if it has the keyboard, or else the left."""
        return self.right if self.paired and _has_focus(self.right) else self.left

    def show_page(self, name: str) -> QWidget:
        """Shows a page in the left pane, unless a pane shows it already."""
        if name not in (pane.name for pane in self.shown):
            self._place(name, self.left)
        return self._pages[name]

    def show_section(self, section: Section) -> None:
        """Shows, in the left pane, the page of this section that was there last."""
        last = self._last_in_section.get(section.title, section.pages[0].name)
        # Leave the right pane as it is if the section has another page to show.
        names = [last, *(entry.name for entry in section.pages)]
        self._place(next((name for name in names if name != self.right.name), last), self.left)

    def step(self, count: int) -> None:
        """Goes to the next or the previous page."""
        names, pane = list(ENTRIES), self.active
        names = [
            name for name in names if name not in (other.name for other in self.shown if other is not pane)
        ]
        self._place(names[(names.index(pane.name) + count) % len(names)], pane)

    def toggle_pair(self) -> None:
        paired = not self.paired
        self.right.setVisible(paired)
        for pane in (self.left, self.right):
            pane.set_paired(paired)
        if paired:
            self.setSizes([self.width()] * 2)
            companions = (self._last_companion, *FIRST_COMPANIONS)
            self._place(next(name for name in companions if name not in ("", self.left.name)), self.right)
        else:
            self._last_companion = self.right.name
            self.right.take_page()
            self.changed.emit()

    def _close_left(self) -> None:
        self._place(self.right.name, self.left)
        self.toggle_pair()

    def _on_chosen(self, name: str) -> None:
        self._place(name, self.right if self.sender() is self.right else self.left)

    def _place(self, name: str, pane: Pane) -> None:
        if name != pane.name:
            other, displaced = self.left if pane is self.right else self.right, pane.name
            swap = other.name == name
            if swap:
                other.take_page()
            pane.put_page(name, self._pages[name])
            if swap:
                other.put_page(displaced, self._pages[displaced])
            self._last_in_section[SECTION_OF[self.left.name].title] = self.left.name
        self.changed.emit()
