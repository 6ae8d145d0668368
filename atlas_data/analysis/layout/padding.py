"""The search for a small padding that ends a tile's collisions."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from gematlas.atlas_data.analysis.layout.analysis import Analysis, Level, analyse
from gematlas.atlas_data.analysis.layout.load import Load, Verdict
from gematlas.atlas_data.analysis.layout.tensor import LayoutError, Tensor
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE

_MOST_STEPS = 32
_MOST_ROWS = 8
_SCREENING_PLACEMENTS = 2
_FINALISTS = 5
_NEGLIGIBLE = 0.02
"""A loss that is not worth more memory."""
_LESSER_WEIGHT = 0.1
_LINES_TO_COUNT = 1 << 22
"""Each stage of the search stops after this much work, which takes about a second."""
_SEARCH_SEED, _FRESH_SEED = 1, 2


@dataclass(frozen=True)
class Cure:
    after: Analysis | None = None
    """The padded layout, at placements that the search did not use; None if no padding is called for."""
    reason: str = ""
    """Why some or all collisions remain."""


def find_cure(atlas: Atlas, before: Analysis) -> Cure:
    """Pads one stride by whole lines, so that rows keep their alignment, and then a second if need be.

    A layout that does not collide may still overflow some sets. It gets a padding that halves that, if any.
    """
    if not before.colliding and _loss(before) <= _NEGLIGIBLE:
        return Cure()
    if not before.tensor.nested:
        return Cure(reason="The dimensions overlap or interleave, so padding would change the data.")
    if not any(_paddings(before.tensor)):
        return Cure(reason="The tile has no gap between rows that padding could widen.")
    best = _pad_once(atlas, before)
    if best.colliding and best is not before:
        best = _pad_once(atlas, best)
    if best is not before:
        after = analyse(atlas, best.tensor, before.allocation, seed=_FRESH_SEED)
        if (before.colliding and not after.colliding) or _loss(after) < _loss(before) / 2:
            return Cure(after, "No padding tried ends every collision." if after.colliding else "")
    return Cure(reason="No padding tried does much better.")


def _loss(analysis: Analysis) -> float:
    """The share of lines that find no way, and of a colliding level that stands idle, over all levels."""

    def lost(load: Load) -> float:
        idle = (load.verdict is Verdict.COLLIDES) * (1 - 1 / load.imbalance)
        return load.conflicts / load.lines + idle

    return sum(float(np.mean([lost(load) for load in own.loads])) for own in analysis.spreads.values())


def _cost(padded: Analysis, given: Analysis) -> float:
    """The loss and, a tenth as heavily, the slices' unevenness and the memory that the padding takes."""
    slices = padded.spreads.get(Level.L2_SLICES)
    uneven = float(np.mean([1 - 1 / load.imbalance for load in slices.loads])) if slices else 0
    return _loss(padded) + _LESSER_WEIGHT * (uneven + padded.tensor.span / given.tensor.span)


def _pad_once(atlas: Atlas, given: Analysis) -> Analysis:
    """Screens paddings at few placements, and tries the best of them at many."""
    lines = next(iter(given.spreads.values())).worst.lines

    def tried(tensors: list[Tensor], placements: int) -> Iterator[Analysis]:
        for tensor in tensors[: max(_LINES_TO_COUNT // (lines * placements), 2)]:
            found = analyse(
                atlas,
                tensor,
                given.allocation,
                levels=given.spreads,
                placements=placements,
                seed=_SEARCH_SEED,
            )
            # A level that the padded tensor outgrows is unknown, not cured.
            if not found.unknown:
                yield found

    by_size = sorted(_paddings(given.tensor), key=lambda tensor: tensor.span)
    cost = partial(_cost, given=given)
    screened = sorted(tried(by_size, _SCREENING_PLACEMENTS), key=cost)
    finalists = [given, *tried([found.tensor for found in screened[:_FINALISTS]], 2 * given.placements)]
    return min([found for found in finalists if not found.colliding] or finalists, key=cost)


def _paddings(tensor: Tensor) -> Iterator[Tensor]:
    """A few lines, which scatter the rows, or a few rows, which may interleave them; up to the stride."""
    unit = math.lcm(LINE, tensor.element_bytes)
    row = tensor.element_bytes
    for dimension in tensor.order:
        extent, step = tensor.tile[dimension], tensor.step(dimension)
        if step - row < LINE:
            row += (extent - 1) * step
        elif extent > 1:
            units = {
                *range(1, _MOST_STEPS + 1),
                *(-(-row // unit) * rows for rows in range(1, _MOST_ROWS + 1)),
            }
            for count in units | {1 << bit for bit in range(step.bit_length())}:
                if count * unit <= step:
                    with suppress(LayoutError):
                        yield tensor.padded(dimension, count * unit // tensor.element_bytes)
