"""The list of views. It does not load Qt, so the command line's help can use it."""

from dataclasses import dataclass

from gematlas.atlas_data.util.errors import GemAtlasError

GROUPS = CHIP, MAPPING, REPLACEMENT, KERNELS, SIMULATOR = (
    "Chip",
    "Address mapping",
    "Replacement",
    "Kernels",
    "Simulator",
)


class ViewError(GemAtlasError):
    """A view does not exist, or cannot be drawn or saved."""


class NothingToDrawError(ViewError):
    """The atlas lacks what a view shows. If a probe can supply it, the message names that probe."""

    def __init__(self, reason: str, probe: str = "") -> None:
        super().__init__(f"{reason} To measure it, run: gematlas probe {probe}" if probe else reason)
        self.reason, self.probe = reason, probe


@dataclass(frozen=True)
class ViewEntry:
    name: str
    """The name for `render`, and the module of this package that has `draw(atlas, figure, choices)`."""
    title: str
    summary: str
    tab: bool = True
    """False for a view that the window shows inside another page."""
    group: str = CHIP


VIEWS = {
    entry.name: entry
    for entry in (
        ViewEntry("topology", "Topology", "How SMs, GPCs, partitions, L2 slices and DRAM are connected"),
        ViewEntry("matrix", "Latency matrix", "Latency from each SM to each L2 slice"),
        ViewEntry("curves", "Latency curves", "Latency and bandwidth against footprint"),
        ViewEntry("hashes", "Hash inspector", "An address, step by step through the hash", group=MAPPING),
        ViewEntry("slices", "Slice map", "The L2 slice of every line", group=MAPPING),
        ViewEntry("sets", "Set map", "How consecutive lines fill a cache's sets", group=MAPPING),
        ViewEntry("address", "Address", "The lines that share a set with an address", group=MAPPING),
        ViewEntry("evictions", "Evictions", "The ways of one set, access by access", group=REPLACEMENT),
        ViewEntry("layout", "Layout", "Whether a tensor's layout collides, and how to pad it", group=KERNELS),
        ViewEntry("accuracy", "Accuracy", "The simulator's cycles against the card's", group=SIMULATOR),
        ViewEntry("evidence", "Raw data", "The raw data behind a finding", tab=False),
    )
}


def view_named(name: str) -> ViewEntry:
    if name.lower() not in VIEWS:
        raise ViewError(f"There is no view {name}. The views are: {', '.join(VIEWS)}.")
    return VIEWS[name.lower()]
