"""`gematlas render`: one view as a picture."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import say
from gematlas.app.support.qt_check import require_drawing
from gematlas.app.views.names import PICTURE_SUFFIXES, VIEWS, ViewError, view_named
from gematlas.atlas_data import load
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_counts

_VIEW_HELP = f"One of: {', '.join(VIEWS)}. A view's choices follow a colon, as in `slices:fbp`."
_SUFFIXES = " or ".join(PICTURE_SUFFIXES)


def render(
    source: AtlasArgument,
    view: Annotated[str, typer.Option("--view", metavar="VIEW", help=_VIEW_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help=f"The picture: {_SUFFIXES}.")
    ],
    size: Annotated[str, typer.Option("--size", metavar="WIDTHxHEIGHT", help="In pixels.")] = "1400x900",
    force: ForceOption = False,
) -> None:
    """Draw a view of an atlas into a picture. It needs no display."""
    try:
        view_named(view.partition(":")[0])
    except ViewError as error:
        raise typer.BadParameter(str(error), param_hint="--view") from error
    if output.suffix.lower() not in PICTURE_SUFFIXES:
        raise typer.BadParameter(f"{output} does not end in {_SUFFIXES}.", param_hint="--output")
    try:
        width, height = parse_counts(size)
    except (NumberError, ValueError) as error:
        raise typer.BadParameter(f"{size} is not a size such as 1400x900.", param_hint="--size") from error
    atlas = load(source)
    confirm_overwrite([output.expanduser()], force)
    require_drawing()
    from gematlas.app.views.render import render as draw

    draw(atlas, view, output.expanduser(), (width, height))
    say(f"Wrote {output}")
