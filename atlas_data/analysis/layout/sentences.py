"""Says in words what the analysis of a layout found, and what a padding changes."""

from collections.abc import Iterator

from gematlas.atlas_data.analysis.layout.analysis import Analysis, Level, Spread
from gematlas.atlas_data.analysis.layout.padding import Padding
from gematlas.atlas_data.analysis.layout.tensor import listed
from gematlas.atlas_data.util.units import LINE, format_bytes


def diagnosis(found: Analysis) -> str:
    """Names every problem. It calls a layout free of collisions only if each line has a place."""
    size = f"{found.lines:,} lines ({format_bytes(found.lines * LINE)})"
    problems = list(_problems(found)) or [f"They fit, and do not collide in {_levels(found)}."]
    return " ".join([f"With strides {listed(found.tensor.strides)}, the tile has {size}.", *problems])


def padding_advice(given: Analysis, padding: Padding) -> str:
    if (padded := padding.after) is None:
        if padding.reason:
            return padding.reason
        if any(spread.worst.too_large for spread in given.spreads.values()):
            return "No padding makes a tile fit a cache that is too small for it."
        whole = given.tensor.tile == given.tensor.shape
        return "A part may still collide: give the tile that a kernel reads at one time." * whole
    extra = padded.tensor.span - given.tensor.span
    cost = f"{format_bytes(extra)} ({100 * extra / given.tensor.span:.2g}%) more memory"
    advice = f"Pad the strides to {listed(padded.tensor.strides)}, which takes {cost}."
    if remaining := list(_problems(padded)):
        return " ".join([advice, "That helps, but not fully.", *remaining])
    return f"{advice} The lines then fit and do not collide, at {padded.placements} new placements."


def _levels(found: Analysis) -> str:
    return " or ".join(found.spreads) if found.unknown else "any cache"


def _problems(found: Analysis) -> Iterator[str]:
    for level, spread in found.spreads.items():
        if any(load.too_large for load in spread.loads):
            yield _too_large(level, spread)
        if spread.collisions:
            yield _collision(level, spread)
        if not spread.worst.too_large and any(load.conflicts for load in spread.loads):
            yield _overflow(level, spread)


def _too_large(level: Level, spread: Spread) -> str:
    load, cache = spread.worst, level[:2]
    assert load.capacity is not None
    capacity = format_bytes(load.capacity * LINE)
    if load.replicas == 1:
        return f"The tile does not fit in {cache}, which holds {capacity}."
    share = format_bytes(load.capacity * LINE / load.replicas)
    return (
        f"The tile does not fit in {cache}: each partition keeps its own copy of data that all SMs read, "
        f"so {capacity} holds only {share} of it."
    )


def _how_often(count: int, spread: Spread) -> str:
    return f"{'all' if count == len(spread.loads) else f'{count} of'} {len(spread.loads)} placements"


def _collision(level: Level, spread: Spread) -> str:
    load = spread.worst
    return (
        f"Its lines collide in {level} at {_how_often(spread.collisions, spread)}: the busiest gets "
        f"{load.busiest:,} lines where an even spread gives {load.even:,}."
    )


def _overflow(level: Level, spread: Spread) -> str:
    counts = [load.conflicts for load in spread.loads if load.conflicts]
    counted = "lines and copies" if spread.worst.replicas > 1 else "lines"
    how_often = _how_often(len(counts), spread)
    return f"Up to {max(counts):,} {counted} overflow their {level[:2]} set, at {how_often}."
