"""Experiments in one set of the cache that a GPC's constants and instructions share.

The bank has too few lines to overflow a set, so instructions make up the rest. The caches inside the SM would
hide most accesses, so before each one they are flushed with lines of other sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.constant_walk import (
    BANK_BYTES,
    CODE_BLOCK,
    CODE_BYTES,
    Accesses,
    ConstantCaches,
    Path,
    accesses_by,
    one_warp,
)
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_runs import random_sequences
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.constant.bands import Band, widest_period
from gematlas.engine.probes.constant.code_walks import block_ends, blocks
from gematlas.engine.probes.constant.geometry import MIN_MISS_CYCLES, line_and_threshold
from gematlas.engine.probes.constant.sm_sets import FLIPPED, REPEATS, warm_passes

SM_CACHE_KEYS = (
    schema.CONST_L1.index_masks,
    schema.CONST_L1.ways,
    schema.CONST_L1.line_bytes,
    schema.ICACHE_L1_BYTES,
)
GCC_KEYS = (*SM_CACHE_KEYS, schema.GCC.line_bytes, schema.GCC.sets, schema.GCC.ways)

_BLOCKS = CODE_BYTES // CODE_BLOCK
_PASSES = 3
_WARM_UP_PASSES = 3
_FLUSHES_PER_CACHE = 2
_SWEEPS = 2
_SCORED_PER_WAY = 16


class SmCaches(NamedTuple):
    """The caches that have to be flushed: the L1 constant cache and the L1 instruction cache."""

    masks: list[int]
    ways: int
    line_bytes: int
    code_bytes: int

    @staticmethod
    def of(atlas: Atlas) -> "SmCaches":
        l1, code_bytes = schema.CONST_L1, atlas.value(schema.ICACHE_L1_BYTES)
        return SmCaches(
            atlas.value(l1.index_masks), atlas.value(l1.ways), atlas.value(l1.line_bytes), code_bytes
        )

    @property
    def lines(self) -> Ints:
        return np.arange(0, BANK_BYTES, self.line_bytes)

    def evicting(self, offset: int, among: Ints) -> Accesses:
        """Returns reads from `among` that evict this offset from L1. Each comes twice, as if in use."""
        congruent = among[xor_bits(among, self.masks) == xor_bits(offset, self.masks)][-2 * self.ways :]
        if len(congruent) < 2 * self.ways:
            raise InconclusiveError("L1 cannot be flushed without touching the set under test")
        return accesses_by(Path.INDEXED, np.repeat(congruent, 2))


def neighbours(caches: ConstantCaches, in_sm: SmCaches) -> NDArray[np.uint16]:
    """Times each `FLIPPED` offset several times, after offset 0 was read and evicted from L1."""
    before = accesses_by(Path.INDEXED, 0), in_sm.evicting(0, in_sm.lines)
    walks = [one_warp(*before, accesses_by(Path.INDEXED, offset)) for offset in np.repeat(FLIPPED, REPEATS)]
    return np.array(caches.walk(walks))[:, -1].reshape(-1, REPEATS)


def set_threshold(neighbour_cycles: NDArray[Any], code_hits: NDArray[Any]) -> float:
    """Returns a time between the slowest hit, an instruction's, and the fastest miss, a constant's."""
    line, threshold = line_and_threshold(FLIPPED, neighbour_cycles)
    hit, miss = np.median(code_hits), np.median(neighbour_cycles[line <= FLIPPED], axis=1).min()
    if miss - hit < 4 * MIN_MISS_CYCLES:
        raise InconclusiveError("an instruction that hits takes about as long as a constant that misses")
    return max(threshold, float(hit + miss) / 2)


def after_code(caches: ConstantCaches, line_bytes: int, codes: Sequence[Accesses]) -> NDArray[Any]:
    """Times passes over the bank with some code run between them. Returns code × pass × line."""
    bank = accesses_by(Path.INDEXED, np.arange(0, BANK_BYTES, line_bytes))
    walked = caches.walk([one_warp(*[code, bank] * (_WARM_UP_PASSES + _PASSES)) for code in codes])
    return np.array(
        [cycles.reshape(_WARM_UP_PASSES + _PASSES, -1)[-_PASSES:, -len(bank) :] for cycles in walked]
    )


def spaced(first: int, stride: int) -> Accesses:
    """Runs the ends of all blocks `stride` bytes apart."""
    return block_ends(np.arange(first, _BLOCKS, stride // CODE_BLOCK))


class _SweptSet(CacheSet):
    """Code outlives a launch, so the set cannot be emptied. Sweeps of all its lines bring it to one state."""

    @property
    def settle(self) -> int:
        return _SWEEPS * self.lines

    @property
    def length(self) -> int:
        return self.settle + _SCORED_PER_WAY * self.ways

    def sample(self, rng: np.random.Generator, count: int) -> tuple[NDArray[Any], NDArray[Any]]:
        sweeps = np.tile(np.arange(self.lines), (count, _SWEEPS))
        scored = random_sequences(rng, self.ways, self.lines, count, self.length - self.settle)
        sequences = np.hstack([sweeps, scored])
        return sequences.astype(np.min_scalar_type(self.lines)), np.array(self.run(list(sequences)))


@dataclass(frozen=True)
class GccSet:
    """The set that holds the end of block `block`, and the constant at `offset`."""

    caches: ConstantCaches
    in_sm: SmCaches
    way_bytes: int
    block: int
    offset: int
    reach: int
    """Bytes of the cache that running one instruction fills: its line, and those fetched ahead."""

    @staticmethod
    def from_band(caches: ConstantCaches, in_sm: SmCaches, line_bytes: int, band: Band) -> "GccSet":
        """`band` is what the end of block 0 evicts."""
        way_bytes = band.period * line_bytes
        # The kernel's own code lies just before block 0, so half a way on is furthest from its sets.
        block = max(way_bytes // CODE_BLOCK // 2 - 1, 0)
        offset = (band.first * line_bytes + block * CODE_BLOCK) % way_bytes
        return GccSet(caches, in_sm, way_bytes, block, offset, band.width * line_bytes)

    @property
    def constants(self) -> Accesses:
        return accesses_by(Path.INDEXED, np.arange(self.offset, BANK_BYTES, self.way_bytes))

    @property
    def instructions(self) -> Accesses:
        return spaced(self.block, self.way_bytes)

    @property
    def lines(self) -> int:
        return len(self.constants) + len(self.instructions)

    def run(self, sequences: Sequence[Accesses]) -> list[NDArray[np.uint16]]:
        """Returns the cycles of each access, with the SM's own caches flushed before it."""
        flush = self._flush(any(np.any(accesses[:, 0] == Path.INDEXED) for accesses in sequences))
        walks = []
        for accesses in sequences:
            flushes = np.broadcast_to(flush, (len(accesses), *flush.shape))
            walks.append(one_warp(np.concatenate([flushes, accesses[:, None]], axis=1).reshape(-1, 2)))
        return [cycles[len(flush) :: len(flush) + 1] for cycles in self.caches.walk(walks)]

    def hit_cycles(self) -> NDArray[np.uint16]:
        return self.run([self.instructions[np.zeros(1 + REPEATS, np.int64)]])[0][1:]

    def run_lines(self, sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        """The set's lines are numbered with the constants first."""
        lines = np.vstack([self.constants, self.instructions])
        return self.run([lines[numbers] for numbers in sequences])

    def passes(self, groups: Sequence[Ints]) -> NDArray[np.uint16]:
        return warm_passes(self.run_lines, groups)

    def random_groups(self, rng: np.random.Generator, ways: int, count: int) -> list[Ints]:
        """Returns groups that have, in turn, as many lines as there are ways and one more."""
        return [rng.permutation(self.lines)[: ways + number % 2] for number in range(count)]

    def as_set(self, ways: int, threshold: float) -> CacheSet:
        return _SweptSet(self.run_lines, threshold, ways, self.lines, starts_empty=False)

    def _flush(self, with_constants: bool) -> Accesses:
        period, numbers = self.way_bytes // CODE_BLOCK, np.arange(_BLOCKS)
        ahead = (self.block - numbers) % period
        clear = numbers[(ahead > -(-self.reach // CODE_BLOCK)) & (ahead < period - 1)]
        needed = _FLUSHES_PER_CACHE * self.in_sm.code_bytes // CODE_BLOCK
        if len(clear) < needed:
            raise InconclusiveError(
                "the instruction cache cannot be flushed without touching the set under test"
            )
        flush = [blocks(clear[:needed])]
        if with_constants:
            beyond = (self.in_sm.lines - self.offset) % self.way_bytes
            apart = self.in_sm.lines[np.minimum(beyond, self.way_bytes - beyond) >= self.reach]
            own = self.constants[:, 1]
            firsts = np.unique(xor_bits(own, self.in_sm.masks), return_index=True)[1]
            flush += [self.in_sm.evicting(offset, apart) for offset in own[firsts]]
        return np.concatenate(flush)


def locate(context: ProbeContext) -> tuple[GccSet, float]:
    """Finds a set of the GCC for the code as it is loaded now. Also returns the miss threshold."""
    caches, in_sm = context.device.constant_caches, SmCaches.of(context.atlas)
    line, sets = context.atlas.value(schema.GCC.line_bytes), context.atlas.value(schema.GCC.sets)
    near = neighbours(caches, in_sm)
    strided = after_code(caches, line, [spaced(0, sets * line)])
    band = widest_period(strided, line_and_threshold(FLIPPED, near)[1], np.array([sets]))
    target = GccSet.from_band(caches, in_sm, line, band)
    return target, set_threshold(near, target.hit_cycles())


def gcc_set(context: ProbeContext) -> CacheSet:
    target, threshold = locate(context)
    return target.as_set(context.atlas.value(schema.GCC.ways), threshold)
