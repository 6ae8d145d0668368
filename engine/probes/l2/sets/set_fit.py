"""Fits the set-index function to lines whose physical addresses and sets are known.

The function takes a slice-local address: the quotient of the division whose remainder picks the slice. An XOR
that is part of the index has the same value on all lines of a set, so these XORs are the null space of the
address differences within sets. If they leave an odd factor of the sets unexplained, that factor is fitted as
a remainder, the *digit*.
"""

from collections.abc import Iterator
from dataclasses import replace
from heapq import nlargest
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.gf2 import echelon, null_space, solve, span
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.util.units import LINE, PAGE

Numbers = NDArray[np.int64]

_LINE_BITS = LINE.bit_length() - 1
_MIN_AGREEMENT = 0.995
"""The share of the sorted lines that a fit must explain. The rest may be mislabelled."""
_SPARE_EQUATIONS = 160
"""This many extra equations rule out chance, and are few enough to avoid wrong labels."""
_DRAWS = 4
"""One mislabelled line spoils a draw of equations, so up to this many draws are tried."""
_SCREENING_PAIRS = 128
"""Twice as many differences as an address has bits reach their full rank, almost surely."""
_MAX_FITTED_ADDRESSES = 16
"""Only the local addresses that do best in the screening get a full fit. An H100 has four in all."""
_MAX_LOCAL_ADDRESSES = 256
"""This bounds the search for hashes whose terms can be ordered in very many ways."""
_MAX_BASIS_SEARCHED = 12
"""All XORs of this many masks are tried at once, which makes 4,096."""


class SortedLines(NamedTuple):
    addresses: Numbers
    slices: Numbers
    sets: NDArray[np.integer]
    """The sets may be numbered differently in each slice."""

    @property
    def groups(self) -> Numbers:
        """Numbers the pairs of slice and set."""
        return np.unique(
            self.slices.astype(np.int64) * (int(self.sets.max()) + 1) + self.sets, return_inverse=True
        )[1]


class _Features:
    """Holds each line's slice-local and physical address side by side in one vector of bits."""

    def __init__(self, local: LocalAddress, addresses: Numbers) -> None:
        self.addresses, self.local, self.physical = addresses, local.of(addresses), addresses >> _LINE_BITS
        self.split = int(self.physical.max()).bit_length()
        self.width = self.split + int(self.local.max()).bit_length()

    def vectors(self, lines: Numbers) -> list[int]:
        pairs = zip(self.local[lines].tolist(), self.physical[lines].tolist(), strict=True)
        return [local << self.split | physical for local, physical in pairs]

    def parity(self, mask: int) -> Parity:
        return Parity(mask >> self.split, mask % (1 << self.split) << _LINE_BITS)

    def values(self, mask: int) -> NDArray[np.uint8]:
        return self.parity(mask).of(self.local, self.addresses)


def fit_set_index(frames: Frames, lines: SortedLines, sets: int) -> SetIndex:
    """Returns the function that tells the most sets apart. It is complete if its `count` is `sets`.

    A wrong local address can fit a few slices with the help of physical address bits. Among equals, the fit
    with the fewest physical bits therefore wins.
    """

    def physical(index: SetIndex) -> list[int]:
        return [parity.physical for parity in index.bits + index.digit_bits]

    fits, scores = [], _screen(frames, lines)
    best = nlargest(_MAX_FITTED_ADDRESSES, scores, scores.__getitem__)
    for local in (local for local in scores if local in best):
        fits.append(fit_with_local(local, lines, sets))
        if fits[-1].count == sets and max(physical(fits[-1]), default=0) < PAGE:
            break
    return max(fits, key=lambda index: (index.count, -sum(map(int.bit_count, physical(index)))))


def screening_score(frames: Frames, lines: SortedLines) -> int:
    """Counts the XORs that tell sets apart under the best local address, as a quick test of a placement."""
    return max(_screen(frames, lines).values())


def _screen(frames: Frames, lines: SortedLines) -> dict[LocalAddress, int]:
    """Counts for each local address the XORs that are constant within sets but not within slices.

    That count is the rank of the address differences within slices, less their rank within sets.
    """
    rng = np.random.default_rng(0)
    physical_bits = (int(lines.addresses.max()) >> _LINE_BITS).bit_length()
    candidates = list(islice(local_addresses(frames), _MAX_LOCAL_ADDRESSES))
    ranks = []
    for groups in (lines.slices, lines.groups):
        pairs = _pairs_within(groups, rng)
        addresses = lines.addresses[pairs[:, rng.permutation(pairs.shape[1])[:_SCREENING_PAIRS]]]
        vectors = np.array([local.of(addresses) for local in candidates]) << physical_bits
        vectors |= addresses >> _LINE_BITS
        ranks.append(_ranks(vectors[:, 0] ^ vectors[:, 1]))
    return dict(zip(candidates, (ranks[0] - ranks[1]).tolist(), strict=True))


def _ranks(vectors: Numbers) -> Numbers:
    """Returns the rank over GF(2) of each row of bit vectors, by Gaussian elimination on all rows at once."""
    rest, ranks = vectors.astype(np.uint64), np.zeros(len(vectors), np.int64)
    while (pivots := rest.max(axis=1, keepdims=True, initial=0)).any():
        ranks += pivots[:, 0] > 0
        np.minimum(rest, rest ^ pivots, out=rest)
    return ranks


def _pairs_within(groups: Numbers, rng: np.random.Generator) -> Numbers:
    """Pairs the lines of each group at random, and returns two rows of indices."""
    order = np.lexsort((rng.random(len(groups)), groups))
    paired = groups[order[1:]] == groups[order[:-1]]
    return np.stack([order[1:][paired], order[:-1][paired]])


def local_addresses(frames: Frames) -> Iterator[LocalAddress]:
    """Yields the plain line number, then each way to read the slice hash as the remainder of a division.

    The weights of the hash's XOR terms are known only modulo the period, so several orders of the terms in
    the dividend may fit.
    """
    hash = frames.hash
    yield LocalAddress(_LINE_BITS, 1)
    if hash.period == 1:
        return
    yield LocalAddress(hash.window_bits, hash.period)
    terms = [frames.extended(mask) for mask in hash.term_masks]

    def extend(above: LocalAddress, weight: int, free: frozenset[int]) -> Iterator[LocalAddress]:
        """Appends the next lower bit of the dividend, which has half the weight of the bit above."""
        if not free:
            yield above
        for term in sorted(free):
            mask, inverted = terms[term]
            for complement, sign in enumerate((1, -1)):
                own = sign * hash.weights[term]
                if (2 * own - weight) % hash.period == 0:
                    flips = above.inverted << 1 | inverted ^ complement
                    longer = replace(above, masks=(mask, *above.masks), inverted=flips)
                    yield from extend(longer, own, free - {term})

    if terms:
        yield from extend(
            LocalAddress(hash.window_bits, hash.period), hash.step, frozenset(range(len(terms)))
        )


def fit_with_local(local: LocalAddress, lines: SortedLines, sets: int) -> SetIndex:
    """Fits the XORs and then the digit, for one choice of the local address."""
    rng, features, groups = np.random.default_rng(0), _Features(local, lines.addresses), lines.groups
    within_slice = _constant_masks(features, lines.slices, rng)
    bits: list[int] = []
    for mask in _constant_masks(features, groups, rng):
        if len(echelon([*within_slice, *bits, mask])) > len(within_slice) + len(bits):
            bits.append(_simplest(mask, within_slice, features))
    # The basis in which each XOR has its own lowest bit is the easiest to read.
    bits = null_space(null_space(bits, features.width), features.width)
    xors = SetIndex(local, tuple(map(features.parity, bits)))
    if sets % xors.count:
        return SetIndex(local, ())
    modulus = sets // xors.count
    if modulus == 1 or modulus % 2 == 0:
        return xors
    for hashed in range(modulus.bit_length()):
        for shift in range(features.width - features.split):
            fitted = _with_digit(replace(xors, modulus=modulus, shift=shift), hashed, features, groups, rng)
            if fitted and agreement(fitted.sets(lines.addresses), lines) >= _MIN_AGREEMENT:
                return fitted
    return xors


def agreement(predicted: NDArray[np.integer], lines: SortedLines) -> float:
    """Returns the share of lines explained. Merging sets lowers it, and so does splitting them."""
    return min(share_constant(predicted, lines), share_constant(lines.sets, lines._replace(sets=predicted)))


def share_constant(values: NDArray[np.integer], lines: SortedLines) -> float:
    """Returns the share of lines that have the most common value of their set."""
    return float(matches_majority(values, lines).mean())


def matches_majority(values: NDArray[np.integer], lines: SortedLines) -> NDArray[np.bool_]:
    """Tells for each line whether it has the most common value of its set."""
    groups, value_count = lines.groups, int(values.max()) + 1
    pairs, counts = np.unique(groups * value_count + values, return_counts=True)
    group, value = np.divmod(pairs[np.lexsort((-counts, pairs // value_count))], value_count)
    return np.asarray(values == value[np.searchsorted(group, groups)])


def _constant_masks(features: _Features, groups: Numbers, rng: np.random.Generator) -> list[int]:
    """Returns a basis of the XORs that are constant within each group, on all but a few lines."""
    left, right = _pairs_within(groups, rng)
    best: list[int] = []
    for _ in range(_DRAWS):
        draw = rng.permutation(len(left))[: features.width + _SPARE_EQUATIONS]
        differences = map(int.__xor__, features.vectors(left[draw]), features.vectors(right[draw]))
        masks = null_space(differences, features.width)
        if len(masks) > len(best):
            values = map(features.values, masks)
            held = [np.mean(value[left] == value[right]) >= _MIN_AGREEMENT for value in values]
            best = max(best, [mask for mask, holds in zip(masks, held, strict=True) if holds], key=len)
    return best


def _simplest(mask: int, constant_in_slice: list[int], features: _Features) -> int:
    """Adds XORs that are constant within a slice to `mask`, so that it has the fewest physical bits."""
    physical = (1 << features.split) - 1
    for start in range(0, len(constant_in_slice), _MAX_BASIS_SEARCHED):
        some = constant_in_slice[start : start + _MAX_BASIS_SEARCHED]
        choice = int(np.bitwise_count(span(other & physical for other in some) ^ mask & physical).argmin())
        for place, other in enumerate(some):
            mask ^= other * (choice >> place & 1)
    return mask


def _with_digit(
    index: SetIndex, hashed: int, features: _Features, groups: Numbers, rng: np.random.Generator
) -> SetIndex | None:
    """Solves for z, the `hashed` low bits of the digit's dividend.

    z takes fewer values than the modulus, so the remainders that a set's lines never show reveal the set's
    digit. That gives z for every line, and z is linear in the address.
    """
    modulus, values = index.modulus, np.arange(1 << hashed)
    upper = (features.local >> index.shift << hashed) % modulus
    seen = np.bincount(groups * modulus + upper, minlength=(groups.max() + 1) * modulus).reshape(-1, modulus)
    votes = seen[:, (np.arange(modulus)[:, None] - values) % modulus].sum(axis=2)
    if votes.max(axis=1).sum() < _MIN_AGREEMENT * len(groups):
        return None
    low = (votes.argmax(axis=1)[groups] - upper) % modulus
    clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    usable = np.flatnonzero(clear[groups] & (low < len(values)))
    for _ in range(_DRAWS):
        draw = rng.permutation(usable)[: features.width + _SPARE_EQUATIONS]
        # `solve` prefers its highest unknowns, so the constant goes on top and the local address next.
        vectors = [1 << features.width | vector for vector in features.vectors(draw)]
        solved = solve(zip(vectors, low[draw].tolist(), strict=True), features.width + 1)
        if solved is not None:
            masks = [
                sum((value >> bit & 1) << place for place, value in enumerate(solved[:-1]))
                for bit in range(hashed)
            ]
            return replace(index, digit_bits=tuple(map(features.parity, masks)), digit_inverted=solved[-1])
    return None
