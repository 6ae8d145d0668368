"""The colours and the captions that all figures of a kernel share."""

from gematlas.app.support.traffic_text import CAUSES
from gematlas.app.views.figure import Figure
from gematlas.app.window.kernels.analysis import Explained
from gematlas.atlas_data.util.text import short_name
from gematlas.engine.traffic.patterns.pattern import Pattern

CAUSE_COLOURS = dict(zip(CAUSES, ("#7fb2d6", "#e69f00", "#b07aa1", "#c23b22"), strict=True))
"""Compulsory reads get the one cool colour. All four are legible in both themes."""


def caption(figure: Figure, result: Explained, subject: str) -> None:
    """Gives a saved figure its title and its warnings. In the window, the page shows these."""
    figure.heading(f"{subject} of {short_name(result.title)}")
    if figure.canvas.exported:
        figure.mark("MODELLED: predicted from the atlas, and not measured.")
        if isinstance(result.subject, Pattern):
            figure.note(f"The pattern is {result.subject.text}.")
        for sentence in result.traffic.missing:
            figure.mark(f"INCOMPLETE: {sentence}")
        if result.traffic.estimated:
            figure.mark("ESTIMATED: some addresses were worked out, and not recorded.")
