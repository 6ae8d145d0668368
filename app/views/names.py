"""The one list of views. It loads no Qt, so that the command line's help can name them."""

from dataclasses import dataclass

from gematlas.atlas_data.errors import GemAtlasError

PICTURE_SUFFIXES = (".png", ".svg")


class ViewError(GemAtlasError):
    """A view does not exist, or cannot be drawn or saved."""


@dataclass(frozen=True)
class ViewEntry:
    name: str
    title: str
    summary: str
    widget: str
    """`module:Class` in this package, imported on first use."""


VIEWS = {
    entry.name: entry
    for entry in (
        ViewEntry("topology", "Topology", "SMs, GPCs, partitions, slices and DRAM", "topology:TopologyView"),
        ViewEntry("slices", "Slices", "The L2 slice of every line, and the hash", "slices:SlicesView"),
        ViewEntry("matrix", "Latency matrix", "Latency from each SM to each slice", "matrix:MatrixView"),
        ViewEntry("curves", "Curves", "Latency and bandwidth against footprint", "curves:CurvesView"),
        ViewEntry("sets", "Sets", "The cache set of every line", "sets:SetsView"),
        ViewEntry("evictions", "Evictions", "One set's ways against time", "evictions:EvictionsView"),
    )
}


def view_named(name: str) -> ViewEntry:
    if name.lower() not in VIEWS:
        raise ViewError(f"There is no view {name}. The views are: {', '.join(VIEWS)}.")
    return VIEWS[name.lower()]
