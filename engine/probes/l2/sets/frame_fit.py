"""Where a long contiguous run of pages lies in physical memory.

A page's key is an XOR of the bits of its frame. Counting up from a wrong start puts the carries in the wrong
places, and then no XOR gives the keys. So the start can be found bit by bit, from the lowest.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.gf2 import annihilator, solve
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.page_fit import evenly

Numbers = NDArray[np.int64]

_SHORTEST_RUN = 32
_BEAM = 160
_RESERVED_PAGES = 512
"""With a share of all, an ample bound on what the driver leaves out of the size that it reports."""
_PAGES_PER_OCTAVE = 48
_FEWEST_CHECKS = 12
"""Pages beyond those that it takes to solve for the keys."""


def sample_pages(count: int, block: int) -> Numbers:
    """`block` pages in the middle of `count`, both ends, and enough to show each octave's carries.

    They are the same in every run, since they decide for which frames the fit holds.
    """
    middle = count // 2
    chosen = [middle - block // 2 + np.arange(block), np.array([0, count - 1])]
    for octave in range(count.bit_length() - 1):
        distances = np.arange(1 << octave, min(2 << octave, middle))
        around = np.concatenate([middle - distances, middle + distances])
        chosen.append(around[evenly(len(around), _PAGES_PER_OCTAVE)])
    return np.unique(np.concatenate(chosen))


def placements(
    numbers: Numbers, pages: PageMap, allocated: int, memory: int
) -> Iterator[tuple[Frames, Numbers]]:
    """Each way to place the run through the middle of an allocation, lowest first, with all pages' frames.

    `pages` are the sampled pages with these `numbers`, of `allocated` in all; the card has `memory` pages.
    Pages outside the run get the frame -1.
    """
    away = numbers - allocated // 2
    inside = _in_step(away, pages)
    while inside.sum() >= _SHORTEST_RUN:
        starts = _middles(away[inside], pages.keys[inside], (2 * memory).bit_length())
        every = np.arange(allocated) - allocated // 2
        run = (every >= away[inside].min()) & (every <= away[inside].max())
        placed = False
        for middle in starts:
            if fit := _frames(middle + away, pages, inside, memory):
                placed = True
                yield fit, np.where(run, middle + every, -1)
        if placed:
            return
        inside &= np.abs(away) <= np.abs(away[inside]).max() // 2
    raise InconclusiveError(f"no {_SHORTEST_RUN} pages in a row are physically contiguous")


def _in_step(away: Numbers, pages: PageMap) -> NDArray[np.bool_]:
    """The fixed pages around the middle whose rotation goes on from it."""
    fixed = np.flatnonzero(pages.keys >= 0)
    inside = np.zeros(len(away), bool)
    if len(fixed):
        lag = (pages.phases[fixed] - away[fixed] * (PAGE // pages.hash.window)) % pages.hash.period
        stretch = np.cumsum(np.diff(lag, prepend=lag[0]) != 0)
        inside[fixed] = stretch == stretch[np.abs(away[fixed]).argmin()]
    return inside


def _middles(away: Numbers, keys: Numbers, width: int) -> list[int]:
    """The frames that the middle page can have."""
    middles = [0]
    for bits in range(1, width + 1):
        near = np.abs(away) < 4 << bits
        tried = sorted([*middles, *(middle | 1 << bits - 1 for middle in middles)])
        # A bit that the run carries into at most once explains any keys.
        free = np.ptp(away) < 1 << bits - 1
        fitting = (low for low in tried if free or _linear(low + away[near], keys[near], bits))
        middles = list(islice(fitting, _BEAM))
    return middles


def _linear(frames: Numbers, keys: Numbers, bits: int) -> bool:
    """Whether the keys are XORs of these low bits, plus a constant for each value of the bits above."""
    blocks = (frames >> bits) - (frames >> bits).min(initial=0)
    chosen = frames % (1 << bits) | 1 << bits + blocks
    equations = zip(chosen.tolist(), keys.tolist(), strict=True)
    return solve(equations, bits + int(blocks.max(initial=0)) + 1) is not None


def _frames(frames: Numbers, pages: PageMap, inside: NDArray[np.bool_], memory: int) -> Frames | None:
    run, hash = frames[inside], pages.hash
    width = int(run.max()).bit_length()
    top = memory + memory // 32 + _RESERVED_PAGES
    if run.min() < 0 or run.max() >= top or len(run) < width + _FEWEST_CHECKS:
        return None
    solved = solve(zip((run << 1 | 1).tolist(), pages.keys[inside].tolist(), strict=True), width + 1)
    if solved is None:
        return None
    phase = int(pages.phases[inside][0] - run[0] * (PAGE // hash.window)) % hash.period
    known = decided(range(min(1 << width, top)), run, lambda frames: frames)
    # Only a run through most of memory leaves no doubt about where it starts.
    whole_memory = run.max() - run.min() > memory // 2 and len(known) >= memory
    return Frames(hash, np.array(solved[1:], np.int64), solved[0], phase, known, bool(whole_memory))


def decided(frames: range, seen: Numbers, bits: Callable[[Numbers], Numbers]) -> range:
    """The stretch of `frames` round those `seen` on which any XOR of their `bits` follows from the seen ones.

    A bit that never changed, or changed only together with another, decides nothing beyond the seen values.
    """
    origin, numbers = bits(seen[:1]), np.arange(frames.start, frames.stop)
    changes = bits(numbers) ^ origin
    unseen = annihilator(bits(seen) ^ origin, int(changes.max(initial=0)).bit_length())
    undecided, middle = numbers[xor_bits(changes, unseen) != 0], seen[len(seen) // 2]
    return range(
        int(undecided[undecided < middle].max(initial=frames.start - 1)) + 1,
        int(undecided[undecided >= middle].min(initial=frames.stop)),
    )
