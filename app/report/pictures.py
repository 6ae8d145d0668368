"""The report's figures. Qt is loaded only once it is known to start."""

import sys
from dataclasses import dataclass, field
from typing import NamedTuple

from gematlas.app.support.qt_check import QtError, require_drawing
from gematlas.app.views.explanation import Explanation
from gematlas.atlas_data import Atlas, GemAtlasError

SIZE = (1200, 720)
_VIEWS = {
    "topology": "Topology",
    "matrix": "Latency from each SM to each L2 slice",
    "curves:footprint": "Latency and bandwidth against footprint",
    "curves:tlb": "TLBs",
    "hashes:l2-slice": "An address through the L2 slice hash",
    "slices": "L2 partitions, and the lines of one slice",
    "slices:folded": "L2 slice hash, folded by its period",
    "sets:l2": "L2 sets",
    "sets:l1": "L1 sets",
    "evictions:l2": "L2 replacement",
    "evictions:l1": "L1 replacement",
    "accuracy": "The simulator's accuracy",
}


class Picture(NamedTuple):
    png: bytes
    explanation: Explanation
    """The page sets this as text, so that it can be searched and copied."""


@dataclass(frozen=True)
class Pictures:
    drawn: dict[str, Picture] = field(default_factory=dict)
    """Each picture by its title."""
    left_out: list[str] = field(default_factory=list)
    """The titles of those for which the atlas has no results."""
    problem: str = ""
    """Why this machine cannot draw any."""


def pictures(atlas: Atlas) -> Pictures:
    widgets = sys.modules.get("PySide6.QtWidgets")
    if widgets is None or widgets.QApplication.instance() is None:
        try:
            require_drawing()
        except QtError as error:
            return Pictures(problem=str(error))
    return drawn_pictures(atlas)


def drawn_pictures(atlas: Atlas) -> Pictures:
    """Draws the pictures without checking that Qt can start."""
    from gematlas.app.views.figure_files import encode
    from gematlas.app.views.render import figure_of

    found = Pictures()
    for view, title in _VIEWS.items():
        try:
            with figure_of(atlas, view, SIZE, title=False, notes=False) as figure:
                found.drawn[title] = Picture(encode(figure, ".png", SIZE), figure.explanation)
        except GemAtlasError:
            found.left_out.append(title)
    return found
