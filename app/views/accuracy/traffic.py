"""The simulator's reads and hit rates against the counters, since right cycles can hide a wrong cache."""

import math
from collections.abc import Sequence
from functools import partial

from PySide6.QtCore import QPointF, QRectF

from gematlas.app.support.formatting import NO_VALUE
from gematlas.app.views.accuracy.plots import marked_name, scatter, subset_title
from gematlas.app.views.axes import BinaryAxis
from gematlas.app.views.explanation import DetailTable
from gematlas.app.views.figure import Figure
from gematlas.atlas_data.study.model import Measurement, Study
from gematlas.atlas_data.study.scores import mean_traffic_error, traffic_error
from gematlas.atlas_data.study.traffic import QUANTITIES, Quantity
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import format_bytes

_HEIGHT = 200
_TICK_ROOM = {"bottom": 60, "left": 22}


def plot_traffic(figure: Figure, study: Study, step: str, workloads: Sequence[Measurement]) -> None:
    for number, quantity in enumerate(QUANTITIES.values()):
        is_rate, places = quantity.unit == "%", {}
        for one in workloads:
            theirs, ours = (
                quantity.of(each) if each else None for each in (one.traffic, study.traffic(one, step))
            )
            if theirs is not None and ours is not None and (is_rate or min(theirs, ours) >= 1):
                places[one] = (
                    QPointF(theirs, ours) if is_rate else QPointF(math.log2(theirs), math.log2(ours))
                )
        ends = [end for place in places.values() for end in (place.x(), place.y())] or [20, 24]
        low, high = (-5, 105) if is_rate else (min(ends) - 0.5, max(ends) + 0.5)
        axes = {} if is_rate else {side: BinaryAxis(side, _size, room) for side, room in _TICK_ROOM.items()}
        row, column = (number, 0) if figure.narrow else divmod(number, 2)
        plot = figure.plot(
            "On the card" + ", %" * is_rate,
            "Simulated" + ", %" * is_rate,
            row=row,
            column=column,
            title=quantity.title,
            height=_HEIGHT,
            **axes,
        )
        home = QRectF(low, low, high - low, high - low)
        scatter(figure, plot, home, places, [], partial(_describe, study, step, quantity))


def traffic_conclusion(study: Study, step: str, subset: str) -> str:
    means = {each: mean_traffic_error(study, step, subset, each) for each in QUANTITIES.values()}
    parts = [f"{each.amount(mean[0])} for {each.title}" for each, mean in means.items() if mean]
    over = f"Against the counters of {subset_title(study, subset)}"
    return f"{over}, the mean absolute error is {', '.join(parts)}." if parts else ""


def traffic_table(study: Study, step: str, workloads: Sequence[Measurement]) -> DetailTable:
    rows, tips = [], []
    for one in sorted(workloads, key=lambda one: not one.held_out):
        errors = [(each, traffic_error(study, one, step, each)) for each in QUANTITIES.values()]
        rows.append(
            (marked_name(one), *(NO_VALUE if error is None else f"{round(error):+d}" for _, error in errors))
        )
        tips.append("\n".join(_comparison(study, step, each, one) for each in QUANTITIES.values()))
    caption = "The errors against the counters: DRAM and L2 reads in per cent, and the hit rates in points."
    return DetailTable("Traffic", ("Operator", "DRAM", "L2", "L1 hits", "L2 hits"), rows, caption, tips=tips)


def _size(power: int) -> str:
    return format_bytes(2.0**power) if 0 <= power < 64 else ""


def _describe(study: Study, step: str, quantity: Quantity, one: Measurement) -> str:
    return f"{one_line(one.name)}: {_comparison(study, step, quantity, one)}"


def _comparison(study: Study, step: str, quantity: Quantity, one: Measurement) -> str:
    card, simulated = (
        quantity.text(each) if each else "unknown" for each in (one.traffic, study.traffic(one, step))
    )
    return f"{quantity.title} {card} on the card, and {simulated} simulated"
