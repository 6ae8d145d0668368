"""Draws a view by its name."""

from importlib import import_module

from gematlas.app.views.canvas import Canvas
from gematlas.app.views.choices import Choices
from gematlas.app.views.figure import Figure
from gematlas.app.views.names import ViewEntry, ViewError
from gematlas.app.views.theme import Theme
from gematlas.atlas_data import Atlas


def draw(
    entry: ViewEntry, atlas: Atlas, choices: Choices, theme: Theme, canvas: Canvas | None = None
) -> Figure:
    """Raises a GemAtlasError if the atlas has nothing for this view."""
    view = import_module(f"{__package__}.{entry.name}")
    figure = Figure(atlas.card, theme, canvas or Canvas())
    try:
        view.draw(atlas, figure, choices)
    except Exception as error:
        figure.deleteLater()
        # A file can be valid HDF5 and still hold arrays that do not fit each other.
        if isinstance(error, LookupError | ValueError | TypeError):
            raise ViewError(
                f"The arrays of this atlas do not fit the {entry.name} view: {error!r}"
            ) from error
        raise
    return figure
