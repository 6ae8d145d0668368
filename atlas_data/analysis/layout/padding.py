"""The search for a small padding that ends a tile's collisions."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gematlas.atlas_data.analysis.layout.analysis import Analysis, Level, analyse
from gematlas.atlas_data.analysis.layout.load import Load, Verdict
from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Tensor
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE

_MAX_LINES_OF_PADDING = 32
_MAX_ROWS_OF_PADDING = 8
_SCREENING_PLACEMENTS = 2
_FINALISTS = 5
_NEGLIGIBLE_LOSS = 0.02
"""A loss that is not worth more memory."""
_SECONDARY_WEIGHT = 0.1
_LINES_TO_COUNT = 1 << 22
"""Each stage of the search stops after this much work, which takes about a second."""
_SEARCH_SEED, _FRESH_SEED = 1, 2

Checkpoint = Callable[[], object]
"""It is called before each candidate is counted. To cancel the search, raise an exception from it."""


@dataclass(frozen=True)
class Padding:
    after: Analysis | None = None
    """The padded layout, at placements that the search did not use. It is None if no padding is advised."""
    reason: str = ""
    """Why some or all collisions remain."""


def find_padding(atlas: Atlas, before: Analysis, checkpoint: Checkpoint = lambda: None) -> Padding:
    """Pads one stride by whole lines, so that rows keep their alignment, and then a second if need be.

    A layout that does not collide may still overflow some sets. It gets a padding that halves that, if any.
    """
    if not before.colliding and _loss(before) <= _NEGLIGIBLE_LOSS:
        return Padding()
    if not before.tensor.nested:
        return Padding(reason="The dimensions overlap or interleave, so padding would change the data.")
    if not any(_paddings(before.tensor)):
        return Padding(reason="The tile has no gap between rows that padding could widen.")
    best = _pad_once(atlas, before, checkpoint)
    if best.colliding and best is not before:
        best = _pad_once(atlas, best, checkpoint)
    if best is not before:
        after = analyse(atlas, best.tensor, before.allocation, before.readers, seed=_FRESH_SEED)
        if (before.colliding and not after.colliding) or _loss(after) < _loss(before) / 2:
            return Padding(after, "No padding tried ends every collision." if after.colliding else "")
    return Padding(reason="No padding tried does much better.")


def _loss(analysis: Analysis) -> float:
    """Sums, over the levels, the share of lines that overflow and the idle share of a level that collides."""

    def lost(load: Load) -> float:
        idle = (load.verdict is Verdict.COLLIDES) * (1 - 1 / load.imbalance)
        return load.conflicts / load.lines + idle

    return sum(float(np.mean([lost(load) for load in own.loads])) for own in analysis.spreads.values())


def _cost(padded: Analysis, given: Analysis) -> float:
    """Adds the slices' imbalance and the padding's memory to the loss, at a tenth of its weight."""
    slices = padded.spreads.get(Level.L2_SLICES)
    uneven = float(np.mean([1 - 1 / load.imbalance for load in slices.loads])) if slices else 0
    return _loss(padded) + _SECONDARY_WEIGHT * (uneven + padded.tensor.span / given.tensor.span)


def _pad_once(atlas: Atlas, given: Analysis, checkpoint: Checkpoint) -> Analysis:
    """Screens paddings at few placements, and tries the best of them at many."""

    def tried(tensors: list[Tensor], placements: int) -> Iterator[Analysis]:
        for tensor in tensors[: max(_LINES_TO_COUNT // (given.lines * placements), 2)]:
            checkpoint()
            found = analyse(
                atlas,
                tensor,
                given.allocation,
                given.readers,
                levels=given.spreads,
                placements=placements,
                seed=_SEARCH_SEED,
            )
            # If the padded tensor outgrows what is known of a level, that does not count as a fix.
            if not found.unknown:
                yield found

    by_size = sorted(_paddings(given.tensor), key=lambda tensor: tensor.span)
    cost = partial(_cost, given=given)
    screened = sorted(tried(by_size, _SCREENING_PLACEMENTS), key=cost)
    finalists = [given, *tried([found.tensor for found in screened[:_FINALISTS]], 2 * given.placements)]
    return min([found for found in finalists if not found.colliding] or finalists, key=cost)


def _paddings(tensor: Tensor) -> Iterator[Tensor]:
    """Yields paddings of a few lines or a few rows. None is longer than the stride that it is added to."""
    unit = math.lcm(LINE, tensor.element_bytes)
    row = tensor.element_bytes
    for dimension in tensor.order:
        extent, step = tensor.tile[dimension], tensor.step(dimension)
        if step - row < LINE:
            row += (extent - 1) * step
        elif extent > 1:
            units = {
                *range(1, _MAX_LINES_OF_PADDING + 1),
                *(-(-row // unit) * rows for rows in range(1, _MAX_ROWS_OF_PADDING + 1)),
            }
            for count in units | {1 << bit for bit in range(step.bit_length())}:
                if count * unit <= step:
                    with suppress(LayoutError):
                        yield tensor.padded(dimension, count * unit // tensor.element_bytes)
