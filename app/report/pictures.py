"""The report's pictures. Qt is loaded only once it is known to start."""

import sys
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

from gematlas.app.support.qt_check import QtError, require_drawing
from gematlas.atlas_data import Atlas, GemAtlasError

SIZE = (1400, 900)
_PICTURES = {
    "topology": "Topology",
    "matrix": "Latency from each SM to each L2 slice",
    "slices": "L2 slice of each line",
    "curves:footprint": "Latency and bandwidth against footprint",
    "curves:tlb": "TLBs",
    "sets:l2": "L2 sets",
    "sets:l1": "L1 sets",
    "evictions:l2": "L2 replacement",
    "evictions:l1": "L1 replacement",
    "accuracy": "The simulator's accuracy",
}


@dataclass(frozen=True)
class Pictures:
    drawn: dict[str, bytes] = field(default_factory=dict)
    """Each PNG by its title."""
    left_out: list[str] = field(default_factory=list)
    """The titles of those for which the atlas has no results."""
    problem: str = ""
    """Why there can be none on this machine."""


def pictures(atlas: Atlas) -> Pictures:
    widgets = sys.modules.get("PySide6.QtWidgets")
    if widgets is None or widgets.QApplication.instance() is None:
        try:
            require_drawing()
        except QtError as error:
            return Pictures(problem=str(error))
    return drawn_pictures(atlas)


def drawn_pictures(atlas: Atlas) -> Pictures:
    """Where Qt can start."""
    from gematlas.app.views.render import render, start_drawing

    found = Pictures()
    try:
        start_drawing()
    except GemAtlasError as error:
        return Pictures(problem=str(error))
    with TemporaryDirectory(prefix="gematlas-") as folder:
        path = Path(folder) / "picture.png"
        for view, title in _PICTURES.items():
            try:
                render(atlas, view, path, SIZE)
            except GemAtlasError:
                found.left_out.append(title)
            else:
                found.drawn[title] = path.read_bytes()
    return found
