"""The notes, tables and equations of a view, as widgets that scroll, select and copy."""

import html
from functools import partial

from PySide6.QtCore import Qt, Signal
from PySide6.QtWidgets import (
    QApplication,
    QFrame,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QTabWidget,
    QTextBrowser,
    QVBoxLayout,
    QWidget,
)

from gematlas.app.views.explanation import DetailTable, Explanation, Listing
from gematlas.app.views.theme import Theme, font
from gematlas.app.window.widgets.detail_table import DetailTableView
from gematlas.app.window.widgets.plain import Label

_NOTES = "Notes"
_SELECTABLE = Qt.TextInteractionFlag.TextSelectableByMouse | Qt.TextInteractionFlag.TextSelectableByKeyboard


class _TablePanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.caption, self.view = Label(), DetailTableView()
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 6, 0, 0)
        column.addWidget(self.caption)
        column.addWidget(self.view, 1)

    def show_table(self, table: DetailTable) -> None:
        self.caption.say(table.caption)
        self.view.show_table(table)


def _text_view() -> QTextBrowser:
    view = QTextBrowser(openLinks=False)
    view.setTabChangesFocus(True)
    view.setTextInteractionFlags(_SELECTABLE)
    view.document().setDocumentMargin(8)
    return view


def _line_as_html(line: str, theme: Theme) -> str:
    """Greys a comment, and sets an equation's name in bold with the rest hanging below it."""
    if line.startswith("#"):
        return f'<p style="margin: 4px 0; color: {theme.faint_ink}">{html.escape(line)}</p>'
    name, equals, rest = map(html.escape, line.partition(" = "))
    return f'<p style="margin: 1px 0 1px 28px; text-indent: -28px"><b>{name}</b>{equals}{rest}</p>'


class _ListingPanel(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.view = _text_view()
        self.view.setFont(font(12, fixed=True))
        self._html = ""
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 6, 0, 0)
        column.addWidget(self.view)

    def show_listing(self, listing: Listing, theme: Theme) -> None:
        self.view.setAccessibleName(listing.title)
        if (text := "".join(_line_as_html(line, theme) for line in listing.lines)) != self._html:
            self._html = text
            self.view.setHtml(text)


class DetailsPane(QWidget):
    chosen = Signal(object)
    """The values of a table's row that was clicked."""
    copied = Signal(str)
    """A message that says what was put on the clipboard."""

    def __init__(self) -> None:
        super().__init__()
        self.tabs = QTabWidget(documentMode=True)
        self.notes = _text_view()
        self.notes.setFrameShape(QFrame.Shape.NoFrame)
        self.notes.setAccessibleName(_NOTES)
        self.copy_buttons: dict[str, QPushButton] = {}
        self._panels: dict[str, _TablePanel | _ListingPanel] = {}
        self._listing: Listing | None = None
        self._notes_html = ""
        self._copy_bar = QWidget()
        self._copy_row = QHBoxLayout(self._copy_bar)
        self._copy_row.setContentsMargins(0, 0, 0, 0)
        self._copy_row.addWidget(QLabel("Copy as"))
        self._copy_row.addStretch()
        self.tabs.addTab(self.notes, _NOTES)
        self.tabs.setTabBarAutoHide(True)
        column = QVBoxLayout(self)
        column.setContentsMargins(8, 0, 12, 8)
        column.addWidget(self.tabs, 1)
        column.addWidget(self._copy_bar)

    def table(self, title: str) -> DetailTableView:
        panel = self._panels[title]
        assert isinstance(panel, _TablePanel)
        return panel.view

    def listing(self, title: str) -> QTextBrowser:
        panel = self._panels[title]
        assert isinstance(panel, _ListingPanel)
        return panel.view

    def explain(self, explanation: Explanation, theme: Theme) -> None:
        """Shows a figure's explanation. Panels with the same title are kept, and so is the tab in front."""
        self._arrange_tabs(explanation.panels)
        # Qt would offer the focus to the hidden bar of a single tab, and the Tab key would be stuck there.
        self.tabs.setFocusPolicy(Qt.FocusPolicy.TabFocus if explanation.panels else Qt.FocusPolicy.NoFocus)
        for content in explanation.panels:
            panel = self._panels[content.title]
            if isinstance(content, DetailTable) and isinstance(panel, _TablePanel):
                panel.show_table(content)
            elif isinstance(content, Listing) and isinstance(panel, _ListingPanel):
                panel.show_listing(content, theme)
        self._offer_copies(next(iter(explanation.listings), None))
        paragraphs = [f"<p>{html.escape(note)}</p>" for note in explanation.notes]
        paragraphs += [
            f'<p style="color: {theme.faint_ink}">{html.escape(hint)}</p>' for hint in explanation.hints
        ]
        if (text := "".join(paragraphs)) != self._notes_html:
            self._notes_html = text
            self.notes.setHtml(text)

    def _arrange_tabs(self, contents: list[Listing | DetailTable]) -> None:
        titles = [content.title for content in contents]
        if titles == list(self._panels):
            return
        front = self.tabs.tabText(self.tabs.currentIndex()) if self._panels else ""
        for old in self._panels.values():
            self.tabs.removeTab(self.tabs.indexOf(old))
            old.deleteLater()
        self._panels = {}
        for index, content in enumerate(contents):
            panel = _TablePanel() if isinstance(content, DetailTable) else _ListingPanel()
            if isinstance(panel, _TablePanel):
                panel.view.chosen.connect(self.chosen)
            self._panels[content.title] = panel
            self.tabs.insertTab(index, panel, content.title)
        titles.append(_NOTES)
        self.tabs.setCurrentIndex(titles.index(front) if front in titles else 0)

    def _offer_copies(self, listing: Listing | None) -> None:
        self._listing = listing
        names = ["Text", *listing.formats] if listing else []
        for name in names:
            if name not in self.copy_buttons:
                button = self.copy_buttons[name] = QPushButton(name)
                button.setAccessibleName(f"Copy as {name}")
                button.clicked.connect(partial(self._copy, name))
                self._copy_row.insertWidget(len(self.copy_buttons), button)
        for name, button in self.copy_buttons.items():
            button.setVisible(name in names)
        self._copy_bar.setVisible(bool(names))

    def _copy(self, name: str, *_: object) -> None:
        if (listing := self._listing) is not None:
            text = listing.formats[name]() if name in listing.formats else "\n".join(listing.lines) + "\n"
            QApplication.clipboard().setText(text)
            self.copied.emit(f"Copied the {listing.title.lower()} as {name}.")
