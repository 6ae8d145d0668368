"""The slice hash's address bits above the page, read off physically contiguous runs of pages.

Along such a run the page number counts up, and each step changes the key by an amount that depends only on
how far the carry goes. Nothing else relies on these bits: a page's key already holds them all.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash, xor_bits
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.hash_score import Agreement

Numbers = NDArray[np.int64]

_LEAST_RUN = 16
_CARRIES_SEEN = 2
"""A carry seen once may have run on into higher bits, so it tells nothing about its own."""
CONTIGUOUS = 0.99
"""Share of a run's steps that must change the key as the masks say."""


def with_page_bits(pages: PageMap) -> SliceHash:
    """The hash with its masks extended as far as the longest run shows them."""
    run = _longest_run(pages)
    changes = pages.keys[run][1:] ^ pages.keys[run][:-1]
    by_carry, steps = [0], np.arange(len(changes))
    # Of the steps left, every second one stops carrying at the next bit, and all of those look alike.
    # Only carries that a run of this length has wherever it starts count, so that all runs give one mask.
    while len(run) >= _LEAST_RUN and len(changes) >> len(by_carry) - 1 >= 2 * _CARRIES_SEEN:
        alike = [len(set(changes[steps[half::2]].tolist())) == 1 for half in (0, 1)]
        if sum(alike) != 1:
            break
        half = alike.index(True)
        by_carry.append(int(changes[steps[half]]))
        steps = steps[1 - half :: 2]
    if len(by_carry) == 1:
        raise InconclusiveError(f"no {_LEAST_RUN} pages in a row are physically contiguous")
    keys = np.bitwise_xor(by_carry[1:], by_carry[:-1])
    places = 1 << PAGE_BITS + np.arange(len(keys))

    def extended(masks: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(mask | int(xor_bits(keys, [mask]) @ places) for mask in masks)

    hash = pages.hash
    return replace(
        hash,
        row_masks=extended(hash.row_masks),
        term_masks=extended(hash.term_masks),
        shift_masks=extended(hash.shift_masks),
    )


def follow_run(pages: PageMap) -> tuple[PageMap, Agreement]:
    """Numbers the pages of the longest run, and tells on how many of its steps the masks hold."""
    masks, run = pages.hash.masks, _longest_run(pages)
    frames = np.full(len(pages.keys), -1, np.int64)
    reach = 1 << max(0, pages.hash.address_bits - PAGE_BITS)
    if len(run) < _LEAST_RUN or reach == 1:
        return replace(pages, frames=frames), Agreement(0, 0)
    numbers = np.arange(reach)[:, None] + np.arange(len(run))
    unexplained = xor_bits(numbers << PAGE_BITS, masks) ^ xor_bits(pages.keys[run], masks)
    within_reach = numbers[:, 1:] % reach > 0
    wrong = ((np.diff(unexplained) != 0) & within_reach).sum(axis=1)
    first = wrong.argmin()
    steps = int(within_reach[first].sum())
    agreement = Agreement(steps - int(wrong[first]), steps)
    if agreement.share >= CONTIGUOUS:
        frames[run] = numbers[first]
    return replace(pages, frames=frames), agreement


def _longest_run(pages: PageMap) -> Numbers:
    """The longest stretch of fixed pages in which each one's rotation goes on from the one before."""
    fixed = pages.keys >= 0
    follows = (np.diff(pages.phases) - PAGE // pages.hash.window) % pages.hash.period == 0
    breaks = np.flatnonzero(~(follows & fixed[1:] & fixed[:-1])) + 1
    return max(np.split(np.arange(len(fixed)), breaks), key=len)
