"""Compares findings whose values depend on an arbitrary numbering or basis, by what they describe."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.analysis.comparison.rows import Judgement, Verdict
from gematlas.atlas_data.cache.gf2 import echelon
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE, PAGE

Rule = Callable[[Atlas, Atlas, str], Judgement]

_SAMPLE_PAIRS = 24
"""Pairs of lines in one slice. So many rule out nearly every wrong page before a whole page is compared."""
_SAMPLE_PAGES = 12
"""Random pages on which two set indices are compared. They hold several lines of every set."""


def _alike(first: Atlas, second: Atlas, key: str, alike: bool, same: str, different: str = "") -> Judgement:
    if not alike:
        return Judgement(Verdict.DIFFERS, different)
    if first.value(key) == second.value(key):
        return Judgement(Verdict.SAME)
    return Judgement(Verdict.RENUMBERED, same)


def sizes(first: Atlas, second: Atlas, key: str) -> Judgement:
    alike = sorted(first.value(key)) == sorted(second.value(key))
    return _alike(first, second, key, alike, "The same sizes in another order.")


def _weights(first: Atlas, second: Atlas, key: str, sizes_key: str) -> list[list[int]]:
    """Returns each unit's size, or all ones if the cards' sizes differ, which has a row of its own."""
    found = [atlas.value_or(sizes_key, []) for atlas in (first, second)]
    if found[0] and sorted(found[0]) == sorted(found[1]):
        return found
    return [[1] * len(atlas.value(key)) for atlas in (first, second)]


def gpc_partitions(first: Atlas, second: Atlas, key: str) -> Judgement:
    def partitions(atlas: Atlas, weights: list[int]) -> list[list[int]]:
        members = list(zip(atlas.value(key), weights, strict=True))
        return sorted(sorted(size for own, size in members if own == side) for side in set(atlas.value(key)))

    weights = _weights(first, second, key, schema.GPC_SIZES)
    one, other = map(partitions, (first, second), weights)
    totals = [" | ".join(str(sum(side)) for side in own) for own in (one, other)]
    unit = "SMs" if max(weights[0]) > 1 else "GPCs"
    different = f"{unit} in each partition: {totals[0]} against {totals[1]}."
    return _alike(first, second, key, one == other, "Each partition has as many GPCs.", different)


def mirrors(first: Atlas, second: Atlas, key: str) -> Judgement:
    def pairs(atlas: Atlas, weights: list[int]) -> list[tuple[int, int, bool]]:
        mirror = atlas.value(key)
        return sorted(
            (weights[own], weights[other], mirror[other] == own) if other >= 0 else (weights[own], 0, False)
            for own, other in enumerate(mirror)
        )

    one, other = map(pairs, (first, second), _weights(first, second, key, schema.L2_FBP_SIZES))
    return _alike(
        first,
        second,
        key,
        one == other,
        "The FBPs pair up alike.",
        "The FBPs pair up differently." * (len(one) == len(other)),
    )


def same_span(one: Iterable[int], other: Iterable[int], bits: int = 63) -> bool:
    """Returns whether two lists of masks span the same space over GF(2), below this bit."""
    return echelon(int(mask) % (1 << bits) for mask in one) == echelon(
        int(mask) % (1 << bits) for mask in other
    )


def masks(first: Atlas, second: Atlas, key: str) -> Judgement:
    alike = same_span(first.value(key), second.value(key))
    return _alike(first, second, key, alike, "Another basis of the same index.")


def l1_index(first: Atlas, second: Atlas, key: str) -> Judgement:
    bits = min(first.value(schema.L1_INDEX_BITS), second.value(schema.L1_INDEX_BITS))
    slices = [atlas.map(schema.L1_SLICE_MASKS) for atlas in (first, second)]
    if not (
        same_span(first.l1.index.masks, second.l1.index.masks, bits) and same_span(slices[0], slices[1], bits)
    ):
        return Judgement(Verdict.DIFFERS)
    if list(first.l1.index.masks) == list(second.l1.index.masks):
        return Judgement(Verdict.SAME)
    return Judgement(
        Verdict.RENUMBERED, f"Addresses share slices and sets alike, in the {bits} bits both know."
    )


def slice_hash(first: Atlas, second: Atlas, key: str) -> Judgement:
    assert first.l2.hash is not None
    assert second.l2.hash is not None
    alike = _hashes_alike(first.l2.hash, second.l2.hash)
    if key == schema.L2_HASH_MASKS:
        alike = alike or first.value(key) == second.value(key)
    same = "Both hashes put the same lines of a page together."
    return _alike(first, second, key, alike, same, "The hashes put different lines of a page together.")


def _hashes_alike(one: SliceHash, other: SliceHash) -> bool:
    """Returns whether both hashes group the lines of some page alike, however they number the slices."""
    lines = np.arange(0, PAGE, LINE)
    labels = one.slices(lines)
    rng = np.random.default_rng(0)
    pairs = np.array([rng.choice(lines[labels == label], 2) for label in rng.choice(labels, _SAMPLE_PAIRS)])
    keys, phases = (grid.ravel() for grid in np.meshgrid(other.distinct_keys(), np.arange(other.period)))
    found = other.slices(
        np.broadcast_to(pairs, (len(keys), _SAMPLE_PAIRS, 2)), keys[:, None, None], phases[:, None, None]
    )
    if len(np.unique(one.table)) != len(np.unique(other.table)):
        return False
    fitting = np.flatnonzero((found[..., 0] == found[..., 1]).all(axis=1))
    return any(_same_groups(labels, other.slices(lines, keys[at], phases[at])) for at in fitting)


def set_index(first: Atlas, second: Atlas, key: str) -> Judgement:
    one, other = first.l2.sets, second.l2.sets
    assert one.index and one.frames and other.index and other.frames
    if one.index == other.index:
        return Judgement(Verdict.SAME)
    if not (one.frames.whole_memory and other.frames.whole_memory):
        return Judgement(
            Verdict.UNLIKE, "A fit to part of memory counts addresses from an origin of its own."
        )
    known = one.frames.known, other.frames.known
    common = np.arange(max(own.start for own in known), min(own.stop for own in known))
    frames = np.random.default_rng(0).choice(common, _SAMPLE_PAGES)
    offsets = np.arange(0, _SAMPLE_PAGES * PAGE, LINE)
    places = [
        own_frames.pages(frames).slices(offsets).astype(np.int64) << 16 | sets.predict(frames, offsets)
        for sets, own_frames in ((one, one.frames), (other, other.frames))
    ]
    if _same_groups(*places):
        return Judgement(Verdict.RENUMBERED, "Both put the same physical addresses in one set.")
    alike = "The formula is the same, but its terms are not: " * (first.value(key) == second.value(key))
    return Judgement(Verdict.DIFFERS, f"{alike}different addresses share a set.".capitalize())


def _same_groups(one: NDArray[Any], other: NDArray[Any]) -> bool:
    pairs = one.astype(np.int64) << 32 | other
    return len(np.unique(one)) == len(np.unique(other)) == len(np.unique(pairs))
