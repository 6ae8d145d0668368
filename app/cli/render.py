"""`gematlas render`: one view as a figure."""

from pathlib import Path
from typing import Annotated

import typer

from gematlas.app.cli.options import AtlasArgument
from gematlas.app.cli.overwriting import ForceOption, confirm_overwrite
from gematlas.app.cli.terminal import say
from gematlas.app.support.qt_check import require_drawing
from gematlas.app.views.canvas import PrintSize, Size, figure_suffix, parse_length
from gematlas.app.views.names import VIEWS, ViewError, view_named
from gematlas.atlas_data import GemAtlasError, load
from gematlas.atlas_data.util.typed_numbers import NumberError, parse_counts

_DEFAULT_SIZE = "1400x900"
_VIEW_HELP = f"One of: {', '.join(VIEWS)}. A view's choices follow a colon, as in `slices:fbp`."
_WIDTH_HELP = "Lay the figure out for print at this width, such as 3.33in, 8.5cm or 240pt."
_HEIGHT_HELP = "With --width: the height. Without it, the content decides."
_TITLE_HELP = "Whether to draw the title. It is drawn by default, except with --width."
_NOTES_HELP = "Whether to draw the notes and equations. They are drawn by default, except with --width."


def render(
    source: AtlasArgument,
    view: Annotated[str, typer.Option("--view", metavar="VIEW", help=_VIEW_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The figure: .pdf, .svg or .png.")
    ],
    size: Annotated[str, typer.Option("--size", metavar="WIDTHxHEIGHT", help="In pixels.")] = _DEFAULT_SIZE,
    width: Annotated[str | None, typer.Option("--width", metavar="LENGTH", help=_WIDTH_HELP)] = None,
    height: Annotated[str | None, typer.Option("--height", metavar="LENGTH", help=_HEIGHT_HELP)] = None,
    title: Annotated[bool | None, typer.Option("--title/--no-title", help=_TITLE_HELP)] = None,
    notes: Annotated[bool | None, typer.Option("--notes/--no-notes", help=_NOTES_HELP)] = None,
    force: ForceOption = False,
) -> None:
    """Draw a view of an atlas as a PDF, SVG or PNG figure. It needs no display."""
    try:
        view_named(view.partition(":")[0])
    except ViewError as error:
        raise typer.BadParameter(str(error), param_hint="--view") from error
    try:
        figure_suffix(output)
    except ViewError as error:
        raise typer.BadParameter(str(error), param_hint="--output") from error
    wanted = _pixel_size(size, height) if width is None else _print_size(width, height, size)
    title, notes = (width is None if asked is None else asked for asked in (title, notes))
    atlas = load(source)
    confirm_overwrite([output.expanduser()], force)
    require_drawing()
    from gematlas.app.views.render import render as draw

    draw(atlas, view, output.expanduser(), wanted, title=title, notes=notes)
    say(f"Wrote {output}")


def _pixel_size(size: str, height: str | None) -> Size:
    if height is not None:
        raise typer.BadParameter("A height needs --width too.", param_hint="--height")
    try:
        across, down = parse_counts(size)
    except (NumberError, ValueError) as error:
        raise typer.BadParameter(f"{size} is not a size such as 1400x900.", param_hint="--size") from error
    return across, down


def _print_size(width: str, height: str | None, size: str) -> Size:
    if size != _DEFAULT_SIZE:
        raise typer.BadParameter("Give either --size or --width, not both.", param_hint="--size")
    try:
        return PrintSize(parse_length(width), None if height is None else parse_length(height))
    except GemAtlasError as error:
        raise typer.BadParameter(str(error), param_hint="--width" + " or --height" * bool(height)) from error
