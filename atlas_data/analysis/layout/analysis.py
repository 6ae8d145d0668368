"""A tile's load on each cache, over several places that its allocation might have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import partial, reduce
from operator import or_
from typing import Any

import numpy as np

from gematlas.atlas_data.analysis.layout.load import Load, Verdict
from gematlas.atlas_data.analysis.layout.placing import Allocation, Pages, in_l1, in_l2
from gematlas.atlas_data.analysis.layout.tensor import MAX_LINES, LayoutError, Numbers, Tensor
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.copy_slices import copy_slices
from gematlas.atlas_data.util.units import LINE

_PLACEMENTS = 16
_MIN_PLACEMENTS = 2
_DEFAULT_ALLOCATION = Allocation()


class Level(StrEnum):
    L2_SLICES = "L2 slices"
    L2_SETS = "L2 sets"
    L1_SETS = "L1 sets"


class Readers(StrEnum):
    """Which SMs read the tile. It decides whether L2 holds copies of its lines."""

    ALL_SMS = "all-sms"
    """Every partition of L2 then holds every line."""
    HOME_PARTITION = "home-partition"
    """Each line is read only by SMs of the partition that is its home."""


_NEEDS: dict[Level, tuple[schema.Key[Any], ...]] = {
    Level.L2_SLICES: (schema.L2_SLICE_HASH,),
    Level.L2_SETS: (schema.L2_SLICE_HASH, schema.L2_WAYS, schema.L2_SET_INDEX),
    Level.L1_SETS: (schema.L1_INDEX_BITS, schema.L1_SETS, schema.L1_WAYS),
}


@dataclass(frozen=True)
class Spread:
    """One level's load at each placement."""

    loads: tuple[Load, ...]

    @property
    def worst(self) -> Load:
        severity = list(Verdict).index
        return max(self.loads, key=lambda load: (severity(load.verdict), load.imbalance, load.conflicts))

    @property
    def collisions(self) -> int:
        return sum(load.verdict is Verdict.COLLIDES for load in self.loads)

    @property
    def imbalances(self) -> tuple[float, float]:
        return min(load.imbalance for load in self.loads), max(load.imbalance for load in self.loads)


@dataclass(frozen=True)
class Analysis:
    tensor: Tensor
    allocation: Allocation
    readers: Readers
    spreads: Mapping[Level, Spread]
    unknown: Mapping[Level, str]
    """Why each other level could not be counted."""

    @property
    def colliding(self) -> list[Level]:
        return [level for level, spread in self.spreads.items() if spread.collisions]

    @property
    def lines(self) -> int:
        """How many lines the tile touches, at the worst placement of the first level."""
        load = next(iter(self.spreads.values())).worst
        return load.lines // load.replicas

    @property
    def placements(self) -> int:
        return max((len(spread.loads) for spread in self.spreads.values()), default=0)


def analyse(
    atlas: Atlas,
    tensor: Tensor,
    allocation: Allocation = _DEFAULT_ALLOCATION,
    readers: Readers = Readers.ALL_SMS,
    *,
    levels: Collection[Level] = tuple(Level),
    placements: int = _PLACEMENTS,
    seed: int = 0,
) -> Analysis:
    """Counts the load at several placements. Each is another tile of the tensor, in another allocation."""
    rng = np.random.default_rng(seed)
    unknown = {level: reason for level in levels if (reason := _lacks(atlas, level))}
    loads: dict[Level, list[Load]] = {level: [] for level in levels if level not in unknown}
    counters = (
        (partial(_l2_loads, pages=allocation.pages, readers=readers), {Level.L2_SLICES, Level.L2_SETS}),
        (partial(_l1_loads), {Level.L1_SETS}),
    )
    origin, offsets = 0, tensor.lines()
    for _ in range(min(placements, max(MAX_LINES // len(offsets), _MIN_PLACEMENTS))):
        earlier, origin = origin, allocation.random_start(rng) + tensor.random_origin(rng)
        offsets = tensor.lines(origin) if (origin - earlier) % LINE else offsets + (origin - earlier)
        for count, own in counters:
            wanted = own & loads.keys() - unknown.keys()
            try:
                found = count(atlas, offsets, rng) if wanted else {}
            except LayoutError as error:
                unknown |= dict.fromkeys(wanted, str(error))
            else:
                for level in wanted:
                    loads[level].append(found[level])
    spreads = {level: Spread(tuple(own)) for level, own in loads.items() if level not in unknown}
    return Analysis(tensor, allocation, readers, spreads, unknown)


def _lacks(atlas: Atlas, level: Level) -> str:
    for key in _NEEDS[level]:
        if key not in atlas.findings:
            return f"This atlas has no {key} yet. Run the `{key.probe}` probe."
        if not atlas.knows(key):
            return f"{key} is inconclusive: {atlas.findings[key].reason}."
    return ""


def _l2_loads(
    atlas: Atlas, offsets: Numbers, rng: np.random.Generator, pages: Pages, readers: Readers
) -> dict[Level, Load]:
    assert atlas.l2.hash is not None
    slices, sets = in_l2(atlas, offsets, pages, rng)
    count = len(atlas.map(schema.SLICE_FBP))
    by_slice = np.bincount(slices, minlength=count)
    loads = {Level.L2_SLICES: Load(by_slice, group_size=_group_size(atlas.l2.hash, offsets))}
    if sets is not None and atlas.l2.sets.index and atlas.knows(schema.L2_WAYS):
        per_slice = atlas.l2.sets.index.count
        homes = np.bincount(slices * per_slice + sets, minlength=count * per_slice).reshape(-1, per_slice)
        counts, copied = homes.copy(), readers is Readers.ALL_SMS and keeps_copies(atlas)
        if copied:
            np.add.at(counts, copy_slices(atlas)[0], homes)
        loads[Level.L2_SETS] = Load(counts, atlas.value(schema.L2_WAYS), replicas=1 + copied)
    return loads


def keeps_copies(atlas: Atlas) -> bool:
    """Returns whether far reads leave a copy, which is assumed if the atlas does not say."""
    far_load = schema.key_named("l2.coherence.far_load.copy")
    return atlas.value_or(schema.L2_PARTITIONS, 1) > 1 and "fills" in atlas.value_or(far_load, "fills")


def _l1_loads(atlas: Atlas, offsets: Numbers, rng: np.random.Generator) -> dict[Level, Load]:
    counts = np.bincount(in_l1(atlas, offsets, rng), minlength=len(atlas.l1.index))
    by_set = counts.reshape(-1, atlas.value(schema.L1_SETS))
    data_lines = atlas.value_or(schema.L1_CACHE.bytes, 0) // LINE
    return {Level.L1_SETS: Load(by_set, atlas.value(schema.L1_WAYS), data_lines=data_lines or None)}


def _group_size(hash: SliceHash, offsets: Numbers) -> float:
    """Returns how many lines agree with a typical line in all the bits that the hash reads."""
    ignored = (hash.window - 1) & ~reduce(or_, hash.masks, 0)
    blocks = np.sort(offsets & ~ignored, kind="stable")
    sizes = np.diff(np.flatnonzero(np.diff(blocks, prepend=-1, append=-1)))
    return float((sizes**2).sum() / len(offsets))
