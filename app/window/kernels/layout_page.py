"""The layout view, with its counting and its search for a padding off the UI thread."""

from functools import partial

from gematlas.app.views.canvas import Canvas
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.layout import Answer, Question, answer, draw_answer, read_plots, read_question
from gematlas.app.views.names import VIEWS, NothingToDrawError
from gematlas.app.views.theme import Theme
from gematlas.app.window.kernels.tabs.base import MARGIN, RetryRow
from gematlas.app.window.state.context import WindowContext
from gematlas.app.window.state.work import Progress, Task
from gematlas.app.window.views.view_page import ViewPage
from gematlas.app.window.widgets.layouts import NO_ATLAS
from gematlas.atlas_data import Atlas, GemAtlasError


def _answer(atlas: Atlas, question: Question, progress: Progress) -> Answer | GemAtlasError:
    """Returns a refusal as a result, because the view shows it with the probe that would help."""
    try:
        return answer(atlas, question, partial(progress, None, "Trying paddings…"))
    except GemAtlasError as error:
        return error


class LayoutPage(ViewPage):
    def __init__(self, context: WindowContext) -> None:
        super().__init__(VIEWS["layout"], context.library)
        self.counting = Task(self)
        self.progress = RetryRow(self.counting)
        self.progress.setContentsMargins(MARGIN, 4, MARGIN, 4)
        self._asked: tuple[Atlas, Question] | None = None
        self._answer: Answer | GemAtlasError | None = None
        # The fields come first, so that they stay in place while the answer below them changes.
        self._column.removeWidget(self.bar)
        self._column.insertWidget(0, self.bar)
        self._column.insertWidget(1, self.progress)
        self.counting.succeeded.connect(self._on_answer)
        self.progress.retried.connect(self._count)

    def _new_figure(self, choices: Choices, theme: Theme, canvas: Canvas) -> Figure:
        if (atlas := self._library.atlas) is None:
            raise NothingToDrawError(NO_ATLAS)
        question, plots = read_question(choices), read_plots(choices)
        if self._asked is None or self._asked[0] is not atlas or self._asked[1] != question:
            self._asked, self._answer = (atlas, question), None
            self._count()
        if not isinstance(self._answer, Answer):
            raise self._answer or NothingToDrawError("")
        figure = Figure(atlas.card, theme, canvas)
        draw_answer(figure, self._answer, plots)
        return figure

    def _count(self) -> None:
        if self._asked is not None:
            self.counting.start(partial(_answer, *self._asked), "Counting the lines in each slice and set…")

    def _on_answer(self, result: Answer | GemAtlasError) -> None:
        self._answer = result
        self.redraw()
