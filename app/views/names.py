"""The one list of views. It loads no Qt, so that the command line's help can name them."""

from dataclasses import dataclass

from gematlas.atlas_data.util.errors import GemAtlasError

PICTURE_SUFFIXES = (".png", ".svg")


class ViewError(GemAtlasError):
    """A view does not exist, or cannot be drawn or saved."""


class NothingToDrawError(ViewError):
    """The atlas lacks what a view shows. The message says which probe to run."""


@dataclass(frozen=True)
class ViewEntry:
    name: str
    """Also the module of this package whose `draw(atlas, figure, choices)` makes the picture."""
    title: str
    summary: str
    tab: bool = True
    """False for a view that the window shows inside another page."""


VIEWS = {
    entry.name: entry
    for entry in (
        ViewEntry("topology", "Topology", "SMs, GPCs, partitions, slices and DRAM"),
        ViewEntry("address", "Address", "Where an address lives, and the lines that conflict with it"),
        ViewEntry("slices", "Slices", "The L2 slice of every line, and the hash"),
        ViewEntry("hashes", "Hashes", "Each hash as a bit matrix, with bits to flip"),
        ViewEntry("matrix", "Matrix", "Latency from each SM to each slice"),
        ViewEntry("curves", "Curves", "Latency and bandwidth against footprint"),
        ViewEntry("sets", "Sets", "The cache set of every line"),
        ViewEntry("evictions", "Evictions", "One set's ways against time"),
        ViewEntry("layout", "Layout", "Whether a tensor's layout collides, and a padding that cures it"),
        ViewEntry("accuracy", "Accuracy", "The simulator's cycles against the card's"),
        ViewEntry("evidence", "Raw data", "The raw data behind a finding", tab=False),
    )
}


def view_named(name: str) -> ViewEntry:
    if name.lower() not in VIEWS:
        raise ViewError(f"There is no view {name}. The views are: {', '.join(VIEWS)}.")
    return VIEWS[name.lower()]
