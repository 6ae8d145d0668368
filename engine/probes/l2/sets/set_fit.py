"""Fits the set-index function to lines whose physical addresses and sets are known.

An XOR that is part of the index has one value on all lines of a set, so these XORs are the null space of the
differences within sets. If they leave an odd number of sets apart, that digit is sought as a remainder.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames
from gematlas.atlas_data.cache.gf2 import annihilator, echelon, solve, span
from gematlas.atlas_data.cache.set_index import LocalAddress, Parity, SetIndex
from gematlas.atlas_data.util.units import LINE, PAGE

Numbers = NDArray[np.int64]

_LINE_BITS = LINE.bit_length() - 1
_EXACT = 0.995
"""Share of the sorted lines that a fit must explain. The rest may be mislabelled."""
_SPARE_EQUATIONS = 160
_DRAWS = 4
_GLANCED_SETS = 24
_MOST_LOCAL_ADDRESSES = 256
_MOST_SIMPLIFIERS = 12


class SortedLines(NamedTuple):
    addresses: Numbers
    slices: Numbers
    sets: NDArray[np.integer]
    """Numbered in any way within each slice."""

    @property
    def groups(self) -> Numbers:
        """One number for each set of each slice."""
        return np.unique(
            self.slices.astype(np.int64) * (int(self.sets.max()) + 1) + self.sets, return_inverse=True
        )[1]


class _Features:
    """Each line's local and physical address, side by side in one vector of bits."""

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
    """The function that tells most sets apart. It is the whole index if its `count` is `sets`.

    A wrong local address can do for some slices, by leaning on physical bits, so the fit with fewest wins.
    """

    def physical(index: SetIndex) -> list[int]:
        return [parity.physical for parity in index.bits + index.digit_bits]

    fits = []
    for local in islice(local_addresses(frames), _MOST_LOCAL_ADDRESSES):
        fits.append(fit_with(local, lines, sets))
        if fits[-1].count == sets and max(physical(fits[-1]), default=0) < PAGE:
            break
    return max(fits, key=lambda index: (index.count, -sum(map(int.bit_count, physical(index)))))


def xors_in_sight(frames: Frames, lines: SortedLines) -> int:
    """How many XORs tell a few of the sets apart: a quick sign of whether the addresses are right."""
    chosen, rng = lines.sets < _GLANCED_SETS, np.random.default_rng(0)
    few = SortedLines(lines.addresses[chosen], lines.slices[chosen], lines.sets[chosen])
    return max(
        len(_constant_masks(features, few.groups, rng, 1))
        - len(_constant_masks(features, few.slices, rng, 1))
        for local in islice(local_addresses(frames), _MOST_LOCAL_ADDRESSES)
        for features in [_Features(local, few.addresses)]
    )


def local_addresses(frames: Frames) -> Iterator[LocalAddress]:
    """The plain line number, then each way to read the slice hash as the remainder of a division.

    The hash adds its XOR terms with weights that are known only modulo the period, so which term is which
    bit of the dividend may be open.
    """
    hash = frames.hash
    yield LocalAddress(_LINE_BITS, 1)
    if hash.period == 1:
        return
    yield LocalAddress(hash.window_bits, hash.period)
    terms = [frames.extended(mask) for mask in hash.term_masks]

    def below(above: LocalAddress, weight: int, free: frozenset[int]) -> Iterator[LocalAddress]:
        """Adds a next lower bit, which has half the weight of the one above."""
        if not free:
            yield above
        for term in sorted(free):
            mask, inverted = terms[term]
            for complement, sign in enumerate((1, -1)):
                own = sign * hash.weights[term]
                if (2 * own - weight) % hash.period == 0:
                    flips = above.inverted << 1 | inverted ^ complement
                    longer = replace(above, masks=(mask, *above.masks), inverted=flips)
                    yield from below(longer, own, free - {term})

    if terms:
        yield from below(LocalAddress(hash.window_bits, hash.period), hash.step, frozenset(range(len(terms))))


def fit_with(local: LocalAddress, lines: SortedLines, sets: int) -> SetIndex:
    rng, features, groups = np.random.default_rng(0), _Features(local, lines.addresses), lines.groups
    within_slice = _constant_masks(features, lines.slices, rng)
    bits: list[int] = []
    for mask in _constant_masks(features, groups, rng):
        if len(echelon([*within_slice, *bits, mask])) > len(within_slice) + len(bits):
            bits.append(_simplest(mask, within_slice, features))
    # Of all bases, the one in which each XOR has a lowest bit of its own reads best.
    bits = annihilator(annihilator(bits, features.width), features.width)
    xors = SetIndex(local, tuple(map(features.parity, bits)))
    if sets % xors.count:
        return SetIndex(local, ())
    modulus = sets // xors.count
    if modulus == 1 or modulus % 2 == 0:
        return xors
    for hashed in range(modulus.bit_length()):
        for shift in range(features.width - features.split):
            fitted = _with_digit(replace(xors, modulus=modulus, shift=shift), hashed, features, groups, rng)
            if fitted and agreement(fitted.sets(lines.addresses), lines) >= _EXACT:
                return fitted
    return xors


def agreement(predicted: NDArray[np.integer], lines: SortedLines) -> float:
    """The share of lines explained, which both merging sets and splitting them lowers."""
    return min(share_constant(predicted, lines), share_constant(lines.sets, lines._replace(sets=predicted)))


def share_constant(values: NDArray[np.integer], lines: SortedLines) -> float:
    """The share of lines that have the value most common in their set."""
    return float(usual(values, lines).mean())


def usual(values: NDArray[np.integer], lines: SortedLines) -> NDArray[np.bool_]:
    """Whether each line has the value most common in its set."""
    groups, kinds = lines.groups, int(values.max()) + 1
    pairs, counts = np.unique(groups * kinds + values, return_counts=True)
    group, value = np.divmod(pairs[np.lexsort((-counts, pairs // kinds))], kinds)
    return np.asarray(values == value[np.searchsorted(group, groups)])


def _constant_masks(
    features: _Features, groups: Numbers, rng: np.random.Generator, draws: int = _DRAWS
) -> list[int]:
    """A basis of the XORs that have one value within each group, on all but a few lines."""
    order = np.lexsort((rng.random(len(groups)), groups))
    paired = groups[order[1:]] == groups[order[:-1]]
    left, right = order[1:][paired], order[:-1][paired]
    best: list[int] = []
    # One mislabelled line spoils a draw, so there are several.
    for _ in range(draws):
        draw = rng.permutation(len(left))[: features.width + _SPARE_EQUATIONS]
        differences = map(int.__xor__, features.vectors(left[draw]), features.vectors(right[draw]))
        masks = annihilator(differences, features.width)
        if len(masks) > len(best):
            values = map(features.values, masks)
            held = [np.mean(value[left] == value[right]) >= _EXACT for value in values]
            best = max(best, [mask for mask, holds in zip(masks, held, strict=True) if holds], key=len)
    return best


def _simplest(mask: int, idle: list[int], features: _Features) -> int:
    """The same XOR, up to `idle` ones that no slice can tell from nothing, with fewest physical bits."""
    physical = (1 << features.split) - 1
    for start in range(0, len(idle), _MOST_SIMPLIFIERS):
        some = idle[start : start + _MOST_SIMPLIFIERS]
        choice = int(np.bitwise_count(span(other & physical for other in some) ^ mask & physical).argmin())
        for place, other in enumerate(some):
            mask ^= other * (choice >> place & 1)
    return mask


def _with_digit(
    index: SetIndex, hashed: int, features: _Features, groups: Numbers, rng: np.random.Generator
) -> SetIndex | None:
    """Solves for the `hashed` low bits z of the dividend.

    They take fewer values than the modulus, so the remainders that a set's lines never show give away the
    set's digit. That gives z for every line, and z is linear.
    """
    modulus, values = index.modulus, np.arange(1 << hashed)
    upper = (features.local >> index.shift << hashed) % modulus
    seen = np.bincount(groups * modulus + upper, minlength=(groups.max() + 1) * modulus).reshape(-1, modulus)
    votes = seen[:, (np.arange(modulus)[:, None] - values) % modulus].sum(axis=2)
    if votes.max(axis=1).sum() < _EXACT * len(groups):
        return None
    low = (votes.argmax(axis=1)[groups] - upper) % modulus
    clear = (votes == votes.max(axis=1, keepdims=True)).sum(axis=1) == 1
    usable = np.flatnonzero(clear[groups] & (low < len(values)))
    for _ in range(_DRAWS):
        draw = rng.permutation(usable)[: features.width + _SPARE_EQUATIONS]
        # The constant goes on top, where `solve` prefers its unknowns, and the local address next.
        vectors = [1 << features.width | vector for vector in features.vectors(draw)]
        solved = solve(zip(vectors, low[draw].tolist(), strict=True), features.width + 1)
        if solved is not None:
            masks = [
                sum((value >> bit & 1) << place for place, value in enumerate(solved[:-1]))
                for bit in range(hashed)
            ]
            return replace(index, digit_bits=tuple(map(features.parity, masks)), digit_inverted=solved[-1])
    return None
