"""A tile's load on each cache, over several places that its allocation might have."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum
from functools import reduce
from operator import or_

import numpy as np

from gematlas.atlas_data.analysis.layout.load import Load, Verdict
from gematlas.atlas_data.analysis.layout.placing import Allocation, Pages, in_l1, in_l2
from gematlas.atlas_data.analysis.layout.tensor import MOST_LINES, LayoutError, Numbers, Tensor
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE

_PLACEMENTS = 16
_FEWEST_PLACEMENTS = 2
_USUAL = Allocation()


class Level(StrEnum):
    L2_SLICES = "L2 slices"
    L2_SETS = "L2 sets"
    L1_SETS = "L1 sets"


_NEEDS = {
    Level.L2_SLICES: {"l2.slice_hash": "slice_hash"},
    Level.L2_SETS: {"l2.slice_hash": "slice_hash", "l2.ways": "geometry", "l2.set_index": "set_index"},
    Level.L1_SETS: dict.fromkeys(("l1.index_bits", "l1.sets", "l1.ways"), "l1_index"),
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
    spreads: Mapping[Level, Spread]
    unknown: Mapping[Level, str]
    """Why each other level could not be counted."""

    @property
    def colliding(self) -> list[Level]:
        return [level for level, spread in self.spreads.items() if spread.collisions]

    @property
    def placements(self) -> int:
        return max((len(spread.loads) for spread in self.spreads.values()), default=0)


def analyse(
    atlas: Atlas,
    tensor: Tensor,
    allocation: Allocation = _USUAL,
    *,
    levels: Collection[Level] = tuple(Level),
    placements: int = _PLACEMENTS,
    seed: int = 0,
) -> Analysis:
    """Each placement is another tile of the tensor, in another allocation."""
    rng = np.random.default_rng(seed)
    unknown = {level: reason for level in levels if (reason := _lacks(atlas, level))}
    loads: dict[Level, list[Load]] = {level: [] for level in levels if level not in unknown}
    origin, offsets = 0, tensor.lines()
    for _ in range(min(placements, max(MOST_LINES // len(offsets), _FEWEST_PLACEMENTS))):
        earlier, origin = origin, allocation.random_start(rng) + tensor.random_origin(rng)
        offsets = tensor.lines(origin) if (origin - earlier) % LINE else offsets + (origin - earlier)
        for count, own in ((_l2_loads, {Level.L2_SLICES, Level.L2_SETS}), (_l1_loads, {Level.L1_SETS})):
            wanted = own & loads.keys() - unknown.keys()
            try:
                found = count(atlas, offsets, allocation.pages, rng) if wanted else {}
            except LayoutError as error:
                unknown |= dict.fromkeys(wanted, str(error))
            else:
                for level in wanted:
                    loads[level].append(found[level])
    spreads = {level: Spread(tuple(own)) for level, own in loads.items() if level not in unknown}
    return Analysis(tensor, allocation, spreads, unknown)


def _lacks(atlas: Atlas, level: Level) -> str:
    for key, probe in _NEEDS[level].items():
        if key not in atlas.findings:
            return f"This atlas has no {key} yet. Run the `{probe}` probe."
        if not atlas.knows(key):
            return f"{key} is inconclusive: {atlas.findings[key].reason}."
    return ""


def _l2_loads(atlas: Atlas, offsets: Numbers, pages: Pages, rng: np.random.Generator) -> dict[Level, Load]:
    assert atlas.l2.hash is not None
    slices, sets = in_l2(atlas, offsets, pages, rng)
    count = len(atlas.map("slices", "slice_fbp"))
    loads = {
        Level.L2_SLICES: Load(np.bincount(slices, minlength=count), clump=_clump(atlas.l2.hash, offsets))
    }
    if sets is not None and atlas.l2.sets.index and atlas.knows("l2.ways"):
        per_slice = atlas.l2.sets.index.count
        counts = np.bincount(slices * per_slice + sets, minlength=count * per_slice)
        loads[Level.L2_SETS] = Load(counts.reshape(-1, per_slice), atlas.value("l2.ways"))
    return loads


def _l1_loads(atlas: Atlas, offsets: Numbers, pages: Pages, rng: np.random.Generator) -> dict[Level, Load]:
    counts = np.bincount(in_l1(atlas, offsets, rng), minlength=len(atlas.l1.index))
    return {Level.L1_SETS: Load(counts.reshape(-1, atlas.value("l1.sets")), atlas.value("l1.ways"))}


def _clump(hash: SliceHash, offsets: Numbers) -> float:
    """How many lines a typical line shares all the bits with that the hash looks at."""
    ignored = (hash.window - 1) & ~reduce(or_, hash.masks, 0)
    blocks = np.sort(offsets & ~ignored, kind="stable")
    sizes = np.diff(np.flatnonzero(np.diff(blocks, prepend=-1, append=-1)))
    return float((sizes**2).sum() / len(offsets))
