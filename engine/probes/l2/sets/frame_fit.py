"""Finds where a long contiguous run of pages lies in physical memory.

A page's key is a linear function, over GF(2), of its physical page number, the *frame*. Counting up from a
wrong first frame puts the carries in the wrong places, and then no linear function gives the keys. So the
frame can be found bit by bit, starting from the lowest.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.gf2 import null_space, solve
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.page_fit import evenly

Numbers = NDArray[np.int64]

_MIN_RUN_PAGES = 32
"""A shorter run has too few carries to show where it starts."""
_MAX_CANDIDATES = 160
"""Candidate frames kept at each bit. Bits that a run never carries into double the candidates."""
_MAX_RESERVED_PAGES = 512
"""This plus 1/32 of memory is an ample bound on what the driver leaves out of the size that it reports."""
_PAGES_PER_OCTAVE = 48
"""Pages sampled for each doubling of the distance from the middle."""
_MIN_SPARE_PAGES = 12
"""Pages beyond those needed to solve for the keys, so that a wrong start is contradicted."""


def sample_pages(count: int, block: int) -> Numbers:
    """Picks `block` pages in the middle of `count`, both ends, and enough others to show every carry.

    The choice is the same in every run, because it decides for which frames the fit holds.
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
    """Yields each possible placement of the run through an allocation's middle, the lowest first.

    `pages` are the sampled pages, `numbers` their places among the `allocated` pages, and `memory` is the
    card's size in pages. A placement comes with the frame of every page, which is -1 outside the run.
    """
    from_middle = numbers - allocated // 2
    inside = _contiguous_with_middle(from_middle, pages)
    while inside.sum() >= _MIN_RUN_PAGES:
        starts = _middle_frames(from_middle[inside], pages.keys[inside], (2 * memory).bit_length())
        every = np.arange(allocated) - allocated // 2
        run = (every >= from_middle[inside].min()) & (every <= from_middle[inside].max())
        placed = False
        for middle in starts:
            if fit := _solve_frames(middle + from_middle, pages, inside, memory):
                placed = True
                yield fit, np.where(run, middle + every, -1)
        if placed:
            return
        inside &= np.abs(from_middle) <= np.abs(from_middle[inside]).max() // 2
    raise InconclusiveError(f"no {_MIN_RUN_PAGES} pages in a row are physically contiguous")


def _contiguous_with_middle(from_middle: Numbers, pages: PageMap) -> NDArray[np.bool_]:
    """Marks the known pages whose phases continue from the middle page without a break."""
    fixed = np.flatnonzero(pages.keys >= 0)
    inside = np.zeros(len(from_middle), bool)
    if len(fixed):
        lag = (pages.phases[fixed] - from_middle[fixed] * (PAGE // pages.hash.window)) % pages.hash.period
        stretch = np.cumsum(np.diff(lag, prepend=lag[0]) != 0)
        inside[fixed] = stretch == stretch[np.abs(from_middle[fixed]).argmin()]
    return inside


def _middle_frames(from_middle: Numbers, keys: Numbers, width: int) -> list[int]:
    """Returns the frames that the middle page can have."""
    middles = [0]
    for bits in range(1, width + 1):
        near = np.abs(from_middle) < 4 << bits
        tried = sorted([*middles, *(middle | 1 << bits - 1 for middle in middles)])
        # If the run carries into this bit at most once, either value of it fits.
        free = np.ptp(from_middle) < 1 << bits - 1
        fitting = (
            low for low in tried if free or _keys_are_linear(low + from_middle[near], keys[near], bits)
        )
        middles = list(islice(fitting, _MAX_CANDIDATES))
    return middles


def _keys_are_linear(frames: Numbers, keys: Numbers, bits: int) -> bool:
    """Tells whether the keys are linear in these low bits, apart from a constant for the bits above."""
    blocks = (frames >> bits) - (frames >> bits).min(initial=0)
    chosen = frames % (1 << bits) | 1 << bits + blocks
    equations = zip(chosen.tolist(), keys.tolist(), strict=True)
    return solve(equations, bits + int(blocks.max(initial=0)) + 1) is not None


def _solve_frames(frames: Numbers, pages: PageMap, inside: NDArray[np.bool_], memory: int) -> Frames | None:
    """Solves for the key of each frame bit. Returns None if these frames are impossible."""
    run, hash = frames[inside], pages.hash
    width = int(run.max()).bit_length()
    frame_limit = memory + memory // 32 + _MAX_RESERVED_PAGES
    if run.min() < 0 or run.max() >= frame_limit or len(run) < width + _MIN_SPARE_PAGES:
        return None
    solved = solve(zip((run << 1 | 1).tolist(), pages.keys[inside].tolist(), strict=True), width + 1)
    if solved is None:
        return None
    phase = int(pages.phases[inside][0] - run[0] * (PAGE // hash.window)) % hash.period
    known = decided(range(min(1 << width, frame_limit)), run, lambda frames: frames)
    # Only a run through most of memory leaves no doubt about where it starts.
    whole_memory = run.max() - run.min() > memory // 2 and len(known) >= memory
    return Frames(hash, np.array(solved[1:], np.int64), solved[0], phase, known, bool(whole_memory))


def decided(frames: range, seen: Numbers, bits: Callable[[Numbers], Numbers]) -> range:
    """Returns the range of `frames` around `seen` on which the seen frames determine any XOR of `bits`.

    A bit that never changed, or changed only together with another, determines nothing beyond the seen
    values.
    """
    origin, numbers = bits(seen[:1]), np.arange(frames.start, frames.stop)
    changes = bits(numbers) ^ origin
    unseen = null_space(bits(seen) ^ origin, int(changes.max(initial=0)).bit_length())
    undecided, middle = numbers[xor_bits(changes, unseen) != 0], seen[len(seen) // 2]
    return range(
        int(undecided[undecided < middle].max(initial=frames.start - 1)) + 1,
        int(undecided[undecided >= middle].min(initial=frames.stop)),
    )
