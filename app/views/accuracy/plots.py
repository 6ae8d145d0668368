"""The plots of the accuracy view: cycles against cycles, each workload's error, and the steps."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from PySide6.QtCore import QLineF, QPointF, QRectF
from PySide6.QtGui import QColor, QPen

from gematlas.app.views.axes import BinaryAxis, DecadeAxis
from gematlas.app.views.figure import Figure
from gematlas.app.views.marks import Boxes, Dots, Labels, Lines, Rule, dashes
from gematlas.app.views.theme import Theme
from gematlas.atlas_data.study import scores as scoring
from gematlas.atlas_data.study.findings import shortfall
from gematlas.atlas_data.study.model import APPROXIMATE, BASELINE, CONTROLS, PTX, Group, Measurement, Study
from gematlas.atlas_data.study.scores import Score, score
from gematlas.atlas_data.util.text import one_line

GUIDE = 15
"""The error, in per cent, at which dashed lines run."""
_BAR = 0.64
_ROW, _AXIS_AND_TITLE = 14, 65
_DOT, _HOLE = 9, 5
_REACH = 12
"""How many pixels from a dot the read-out still names it."""
_LONGEST_NAME = 32


def workload_colour(theme: Theme, workload: Measurement) -> str:
    return theme.warning if workload.group is Group.CLASSIC or workload.tensor_cores else theme.accent


def subset_title(study: Study, subset: str) -> str:
    return "all " * (subset == "all") + scoring.subset_title(study, subset)


def marked_name(workload: Measurement) -> str:
    return one_line(workload.name)[:_LONGEST_NAME] + f" {APPROXIMATE}" * bool(workload.approximations)


def plot_cycles(figure: Figure, study: Study, step: str, workloads: Sequence[Measurement]) -> None:
    places = {
        one: QPointF(math.log10(one.cycles), math.log10(predicted))
        for one in sorted(workloads, key=lambda one: one.cycles or 0)
        if one.cycles and (predicted := study.predicted(one, step))
    }
    ends = [end for place in places.values() for end in (place.x(), place.y())] or [3, 5]
    low, high = min(ends) - 0.1, max(ends) + 0.1
    home = QRectF(low, low, high - low, high - low)
    axes = {side: DecadeAxis(side) for side in ("bottom", "left")}
    plot = figure.plot(
        "Cycles on the card",
        "Cycles predicted",
        row=0,
        column=0,
        title=f"Cycles of each {study.mode.noun}",
        height=260,
        **axes,
    )
    offsets = [math.log10(1 + error / 100) for error in (-GUIDE, GUIDE)]
    scatter(figure, plot, home, places, offsets, lambda one: _describe(study, one, step))


def scatter(
    figure: Figure,
    plot: Any,
    home: QRectF,
    places: Mapping[Measurement, QPointF],
    offsets: Sequence[float],
    describe: Callable[[Measurement], str],
) -> None:
    """Draws a dot for each workload, the diagonal, and a dashed line at each offset from it."""
    plot.showGrid(x=True, y=True, alpha=0.15)
    diagonal, theme = QLineF(home.topLeft(), home.bottomRight()), figure.theme
    guides = [diagonal.translated(0, offset) for offset in offsets]
    plot.addItem(Lines([diagonal], home, QPen(QColor(theme.faint_ink))))
    plot.addItem(Lines(guides, home, dashes(theme.rule)))
    for one, place in places.items():
        x, y = np.array([place.x()]), np.array([place.y()])
        plot.addItem(Dots(x, y, home, workload_colour(theme, one), _DOT))
        if not one.held_out:
            plot.addItem(Dots(x, y, home, theme.paper, _HOLE))
    plot.setLimits(minXRange=0.05, minYRange=0.05)
    figure.frame(plot, home, home)

    def nearest(x: float, y: float) -> str:
        pixel = plot.vb.mapViewToScene
        away = {one: QLineF(pixel(place), pixel(QPointF(x, y))).length() for one, place in places.items()}
        near = [one for one in away if away[one] < _REACH]
        return describe(min(near, key=away.__getitem__)) if near else ""

    figure.read_out(plot, nearest)


def plot_errors(figure: Figure, study: Study, step: str, workloads: Sequence[Measurement]) -> None:
    """Draws the held-out workloads first, and each half in the order of its errors."""
    rows = sorted(workloads, key=lambda one: (not one.held_out, -(study.error(one, step) or 0)))
    errors, before = ([study.error(one, each) for one in rows] for each in (step, BASELINE))
    reach = [-GUIDE, GUIDE, *filter(None, errors + before)]
    margin, theme = 0.05 * (max(reach) - min(reach)), figure.theme
    plot, home = _rows(
        figure,
        [marked_name(one) for one in rows],
        (min(reach) - margin, max(reach) + margin),
        lambda row: _describe(study, rows[row], step),
        x_label="Error of the predicted cycles, %",
        title=f"Error of each {study.mode.noun}",
        column=bool(figure.plots),
        rows=max(len(figure.plots), 1),
    )
    for at in (-GUIDE, GUIDE):
        plot.addItem(Rule(at, home, dashes(theme.rule)))
    for row, (one, error) in enumerate(zip(rows, errors, strict=True)):
        if error is None:
            plot.addItem(Labels({study.lack(one, step): QPointF(0, row)}, home, theme.warning))
        else:
            plot.addItem(Boxes([_bar(row, error)], home, workload_colour(theme, one), solid=one.held_out))
    if step != BASELINE:
        ticks = [_tick(error, row, _BAR) for row, error in enumerate(before) if error is not None]
        plot.addItem(Lines(ticks, home, QPen(QColor(theme.ink), 2)))
    plot.addItem(Rule(0, home, QPen(QColor(theme.faint_ink))))


def plot_steps(figure: Figure, study: Study, chosen: str, subset: str) -> None:
    scores = {step: score(study, step, subset) for step in study.steps}
    steps, theme = list(scores), figure.theme
    ends = [max([each.mape or 0, *(each.interval or ())]) * each.complete for each in scores.values()]
    plot, home = _rows(
        figure,
        [title + " (control)" * (step in CONTROLS) for step, title in study.steps.items()],
        (0, (1.5 if figure.narrow else 1.35) * (max(ends) or GUIDE)),
        lambda row: f"{study.steps[steps[row]]}: {_summary(scores[steps[row]])}",
        x_label="Mean absolute error, %",
        title=f"Error of each step, over {subset_title(study, subset)}",
        row=len(figure.plots),
    )
    for row, (step, scored) in enumerate(scores.items()):
        if not scored.complete:
            lacking = f"{len(scored.missing)} of {scored.count + len(scored.missing)} missing"
            plot.addItem(Labels({lacking: QPointF(0, row)}, home, theme.warning))
            continue
        plot.addItem(
            Boxes([_bar(row, scored.mape or 0)], home, theme.accent if step == chosen else theme.rule)
        )
        plot.addItem(Labels({f"{scored.mape:.1f}%": QPointF(ends[row], row)}, home, theme.ink))
        if scored.interval:
            low, high = scored.interval
            whisker = [QLineF(low, row, high, row), _tick(low, row, _BAR / 2), _tick(high, row, _BAR / 2)]
            plot.addItem(Lines(whisker, home, QPen(QColor(theme.ink))))


def _rows(
    figure: Figure, names: list[str], span: tuple[float, float], describe: Callable[[int], str], **place: Any
) -> tuple[Any, QRectF]:
    """Adds a plot with a named row at each whole y, from the top."""
    left = BinaryAxis("left", lambda row: names[row] if 0 <= row < len(names) else "", 10)
    plot = figure.plot(y_label="", left=left, height=_ROW * len(names) + _AXIS_AND_TITLE, **place)
    plot.invertY()
    home = QRectF(span[0], -0.6, span[1] - span[0], len(names) + 0.2)
    plot.setLimits(minXRange=home.width() / 100, minYRange=1)
    figure.frame(plot, home, home)
    figure.read_out(plot, lambda _, y: describe(round(y)) if 0 <= round(y) < len(names) else "")
    return plot, home


def _bar(row: int, length: float) -> QRectF:
    return QRectF(min(length, 0), row - _BAR / 2, abs(length), _BAR)


def _tick(at: float, row: int, height: float) -> QLineF:
    return QLineF(at, row - height / 2, at, row + height / 2)


def _describe(study: Study, one: Measurement, step: str) -> str:
    marks = {"held out": one.held_out, "large": one.large, "approximate": bool(one.approximations)}
    traits = ", ".join([one.summary or one.group, *(mark for mark, applies in marks.items() if applies)])
    spread = f" ± {one.spread:,.0f}" if study.mode is PTX else ""
    card = f"{one.cycles:,.0f}{spread} cycles on the card. " if one.cycles else ""
    if (error := study.error(one, step)) is None:
        run = study.run(one, step)
        result = study.lack(one, step) + (f" ({run.note})" if run and run.note else "")
    else:
        result = f"{study.predicted(one, step):,.0f} ({error:+.1f}%)"
    if step != BASELINE and (before := study.error(one, BASELINE)) is not None:
        result += f". {study.steps[BASELINE]}: {before:+.1f}%"
    return one_line(f"{one.name} ({traits}): {card}{study.steps[step]}: {result}")


def _summary(scored: Score) -> str:
    if not scored.complete:
        return shortfall(scored)
    text = f"{scored.mape:.1f}% over {scored.count}"
    if scored.interval:
        text += ", 95% interval {:.1f} to {:.1f}".format(*scored.interval)
    if scored.correlation is not None and scored.log_correlation is not None:
        text += f"; correlation {scored.correlation:.3f}, and {scored.log_correlation:.3f} of the logarithms"
    return text
