"""One view in the window: its lead sentence, its choices, its figure, and the notes and tables beside it."""

from collections.abc import Mapping
from itertools import pairwise

from PySide6.QtCore import QEvent, Qt, QTimer, Signal
from PySide6.QtGui import QResizeEvent, QShowEvent
from PySide6.QtWidgets import QComboBox, QSplitter, QVBoxLayout, QWidget

from gematlas.app.views.canvas import Canvas
from gematlas.app.views.choices import SHARED_KEYS, Choices
from gematlas.app.views.drawing import draw
from gematlas.app.views.explanation import DetailTable, Explanation, Lead
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import NothingToDrawError, ViewEntry
from gematlas.app.views.reading import capitalised, listed
from gematlas.app.views.theme import LIGHT, Theme, theme_of
from gematlas.app.window.shell.view_lookup import VIEW_NAME
from gematlas.app.window.state.library import Library
from gematlas.app.window.views.figure_area import FigureArea
from gematlas.app.window.views.save_dialog import SaveFigureDialog
from gematlas.app.window.widgets.choice_bar import ChoiceBar
from gematlas.app.window.widgets.details_pane import DetailsPane
from gematlas.app.window.widgets.plain import Label, tool_button
from gematlas.app.window.widgets.style import icon
from gematlas.atlas_data import GemAtlasError

_WIDE_PAGE = 900
"""From this width in pixels the details stand beside the figure. On a narrower page they go below it."""
_TALL_PAGE = 820
"""On a narrow page that is shorter than this, the details are folded away until the user asks for them."""
_SHARE_UNFOLDED = 0.5
_SHARES_BESIDE, _SHARES_BELOW = (0.2, 0.26, 0.33), (0.14, 0.3, 0.3)
"""The details' share of the page if they hold only notes, narrow tables, or wide tables or equations."""
_NARROW_TABLE_COLUMNS = 4
_SIZE_TOLERANCE = 24
"""A figure is scaled, and not laid out again, if its size changes by no more than this many pixels."""
_RESIZE_DELAY_MS = 60


class ViewPage(QWidget):
    """It draws only while it is visible."""

    pointed = Signal(str)
    drawn = Signal()
    saved = Signal(str)
    """A message that says which file was written."""
    probe_wanted = Signal(str)
    """The name of a probe that the user asks to run."""

    def __init__(self, entry: ViewEntry, library: Library) -> None:
        super().__init__()
        self.setObjectName(VIEW_NAME)
        self.entry = entry
        self.lead, self.warning = Label(), Label()
        self.bar, self.area, self.details = ChoiceBar(), FigureArea(), DetailsPane()
        self.empty = self.area.empty
        self.unfold = tool_button("Details", "up", "Show or hide the tables and notes of this view")
        self.unfold.setCheckable(True)
        self.values: dict[str, str] = {}
        """What was typed or clicked in this view alone."""
        self.chosen: dict[str, str] = {}
        """The outcome of each choice in the last drawing, by its label."""
        self._library = library
        self._wanted: dict[str, str] = {}
        self._stale = True
        self._shared: dict[str, str | None] = {}
        """The part of the selection that the last drawing read."""
        self._content = 0
        """What the details hold, as an index into the shares."""
        self._has_details = False
        self._splitter = QSplitter(childrenCollapsible=False)
        self._after_resize = QTimer(self, singleShot=True, interval=_RESIZE_DELAY_MS)
        self._lay_out()
        self.bar.picked.connect(self._on_pick)
        self.bar.typed.connect(self._on_typed)
        self.area.scrolled.connect(self.set_values)
        self.area.probe_wanted.connect(self.probe_wanted)
        self.area.resized.connect(self._after_resize.start)
        self._after_resize.timeout.connect(self._fit_figure)
        self.details.chosen.connect(self.set_values, Qt.ConnectionType.QueuedConnection)
        self.unfold.toggled.connect(self._divide)
        self.details.copied.connect(self.pointed)
        library.changed.connect(self.redraw)
        library.selected.connect(self._on_selection)

    def _lay_out(self) -> None:
        self.lead.setProperty("role", "lead")
        for label in (self.lead, self.warning):
            label.setContentsMargins(12, 0, 12, 8)
        self._splitter.addWidget(self.area)
        self._splitter.addWidget(self.details)
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(0, 8, 0, 0)
        self._column.setSpacing(0)
        for widget in (self.lead, self.warning, self.bar):
            self._column.addWidget(widget)
        self._column.addWidget(self._splitter, 1)
        self._column.addWidget(self.unfold, 0, Qt.AlignmentFlag.AlignLeft)

    @property
    def figure(self) -> Figure | None:
        return self.area.figure

    @property
    def lists(self) -> dict[str, QComboBox]:
        """The lists on offer, by their labels."""
        return self.bar.lists

    @property
    def can_save_figure(self) -> bool:
        return self.figure is not None

    def set_values(self, values: Mapping[str, str]) -> None:
        own = self.values | {key: text for key, text in values.items() if key not in SHARED_KEYS}
        self._stale, self.values = self._stale or own != self.values, own
        self._library.select({key: text for key, text in values.items() if key in SHARED_KEYS})
        self._catch_up()

    def pick(self, *words: str) -> None:
        """Makes choices that are written as `render` takes them."""
        choices = Choices.parse(words)
        for word in choices.words:
            self._wanted.pop(word, None)
            self._wanted[word] = word
        self._stale = True
        self.set_values(choices.values)

    def forget_picks(self) -> None:
        if self._wanted:
            self._wanted.clear()
            self.redraw()

    def save_figure(self) -> SaveFigureDialog | None:
        """Opens the dialog that saves the figure, if there is one."""
        if self.figure is None or self._library.current is None:
            return None
        dialog = SaveFigureDialog(
            self._draw_for_print, f"{self._library.current.path.stem}-{self.entry.name}", self
        )
        dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        dialog.saved.connect(self.saved)
        dialog.open()
        return dialog

    def redraw(self) -> None:
        self._stale = True
        self._catch_up()

    def showEvent(self, event: QShowEvent) -> None:
        self._catch_up()

    def resizeEvent(self, event: QResizeEvent) -> None:
        if event.size().width() != event.oldSize().width() or self.width() < _WIDE_PAGE:
            self._divide()

    def changeEvent(self, event: QEvent) -> None:
        recoloured = event.type() is QEvent.Type.PaletteChange
        if recoloured and self.figure is not None and self.figure.theme != theme_of(self.palette()):
            self.redraw()

    def _catch_up(self) -> None:
        if self._stale and self.isVisible():
            self._stale, content = False, self._content
            self._draw()
            # The details got another share of the page, so the figure is fitted before anyone sees it.
            if content != self._content:
                self._column.activate()
                self._fit_figure()

    def _choices(self) -> Choices:
        library = self._library
        others = {item.label: item.atlas for item in library.opened if item is not library.current}
        return Choices(self._wanted.values(), self.values | library.selection, others)

    def _new_figure(self, choices: Choices, theme: Theme, canvas: Canvas) -> Figure:
        if self._library.atlas is None:
            raise NothingToDrawError("No atlas is open. Open one, or probe a card.")
        return draw(self.entry, self._library.atlas, choices, theme, canvas)

    def _draw_for_print(self, canvas: Canvas) -> Figure:
        figure = self._new_figure(self._choices(), LIGHT, canvas)
        if self.figure is not None:
            figure.keep_zoom_of(self.figure)
        return figure

    def _draw(self) -> None:
        choices = self._choices()
        width = self.area.width() if self.figure is not None else self._expected_width()
        try:
            figure = self._new_figure(
                choices, theme_of(self.palette()), Canvas(width, self.area.figure_height())
            )
        except GemAtlasError as error:
            self.area.show_error(error)
            self._explain(Explanation(), "")
        else:
            figure.pointed.connect(self.pointed)
            # Queued, because a redraw deletes the figure whose click is still being handled.
            figure.clicked.connect(self.set_values, Qt.ConnectionType.QueuedConnection)
            self.area.show_figure(figure)
            self._explain(figure.explanation, figure.title)
        self._shared = {key: self._library.selection.get(key) for key in SHARED_KEYS if key in choices.keys}
        self.chosen = {choice.label: choice.picked for choice in choices.offered}
        self.bar.offer(choices.offered)
        self._order_tabs()
        self._after_resize.start()
        self.drawn.emit()

    def _explain(self, explanation: Explanation, title: str) -> None:
        leads = explanation.leads or [Lead(title)]
        self.lead.setText(" ".join(lead.text for lead in leads if not lead.warning))
        self.lead.setVisible(bool(self.lead.text()))
        self.warning.say(
            " ".join(explanation.marks + [lead.text for lead in leads if lead.warning]), warning=True
        )
        self.details.explain(explanation, theme_of(self.palette()))
        self._has_details = bool(explanation.panels or explanation.notes or explanation.hints)
        titles = [panel.title[0].lower() + panel.title[1:] for panel in explanation.panels]
        self.unfold.setText(capitalised(listed([*titles, "notes"])))
        # A view that is only a listing gets the whole page for it.
        self.area.setVisible(self.figure is None or bool(self.figure.plots))
        self._fold_details()
        tables = [panel for panel in explanation.panels if isinstance(panel, DetailTable)]
        is_wide = explanation.listings or any(len(table.columns) > _NARROW_TABLE_COLUMNS for table in tables)
        content = bool(explanation.panels) + bool(is_wide)
        if self.figure is not None and content != self._content:
            self._content = content
            self._divide()

    def _order_tabs(self) -> None:
        """New widgets come last in the order of the Tab key, so they are moved in front of the details."""
        order: list[QWidget] = [
            *self.bar.tab_order,
            *filter(None, [self.figure]),
            self.area.scroll_bar,
            self.area.run_probe,
        ]
        for earlier, later in pairwise([self.lead, *order]):
            QWidget.setTabOrder(earlier, later)

    @property
    def _is_small(self) -> bool:
        """Whether the details would leave the figure too little room."""
        return self.width() < _WIDE_PAGE and self.height() < _TALL_PAGE and not self.area.isHidden()

    def _fold_details(self) -> None:
        self.unfold.setVisible(self._has_details and self._is_small)
        self.unfold.setIcon(icon("down" if self.unfold.isChecked() else "up"))
        self.details.setVisible(self._has_details and (self.unfold.isChecked() or not self._is_small))

    def _divide(self) -> None:
        """Shares the page between the figure and the details."""
        self._fold_details()
        beside = self.width() >= _WIDE_PAGE
        self._splitter.setOrientation(Qt.Orientation.Horizontal if beside else Qt.Orientation.Vertical)
        total = self.width() if beside else self.height()
        share = (_SHARES_BESIDE if beside else _SHARES_BELOW)[self._content]
        details = round(total * (_SHARE_UNFOLDED if self._is_small and self._content else share))
        self._splitter.setSizes([total - details, details])

    def _expected_width(self) -> int:
        return round(self.width() * (1 - _SHARES_BESIDE[self._content] * (self.width() >= _WIDE_PAGE)))

    def _fit_figure(self) -> None:
        if (figure := self.figure) is not None and figure.plots:
            wider = self.area.width() - figure.canvas.width
            taller = self.area.figure_height() - (figure.canvas.height or 0)
            if max(abs(wider), abs(taller)) > _SIZE_TOLERANCE:
                self.redraw()

    def _on_selection(self) -> None:
        if any(self._library.selection.get(key) != text for key, text in self._shared.items()):
            self.redraw()

    def _on_pick(self, label: str, word: str) -> None:
        self._wanted.pop(label, None)
        self._wanted[label] = word
        self.redraw()

    def _on_typed(self, key: str, text: str) -> None:
        self.set_values({key: text})
