"""Experiments in an SM's constant caches: passes over groups of lines, and a set that starts empty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.xors import xor_bits
from gematlas.atlas_data.model import schema
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.constant_walk import (
    BANK_BYTES,
    WORD,
    ConstantCaches,
    Path,
    accesses_by,
    one_warp,
)
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_runs import random_sequences
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.constant import geometry

OFFSET_BITS = BANK_BYTES.bit_length() - 1
FLIPPED = np.array([0, *(1 << np.arange(WORD.bit_length() - 1, OFFSET_BITS))])
"""Offset 0, and then each offset of a word that has a single bit set."""
REPEATS = 9

_WARM_UP_PASSES = 6
_PASSES = 4
_LINES_PER_WAY = 6
"""The policy search needs two lines for each way. The others are for sequences that users write."""
_COMPARED_SEQUENCES = 12
_COMPARED_LENGTH_PER_WAY = 8
_TESTED_SETS = 8


def supported(caches: ConstantCaches, path: Path) -> bool:
    try:
        caches.require(path)
    except UnsupportedError:
        return False
    return True


def path_to(cache: schema.SmConstantKeys, caches: ConstantCaches) -> Path:
    if cache is schema.CONST_L1:
        return Path.INDEXED
    return Path.IMMEDIATE if supported(caches, Path.IMMEDIATE) else Path.UNIFORM


def warm_passes(
    run: Callable[[Sequence[Ints]], list[NDArray[np.uint16]]], groups: Sequence[Ints]
) -> NDArray[np.uint16]:
    """Returns the cycles after warm-up passes, as group × pass × member. Short groups are padded with 0."""
    table = np.zeros((len(groups), _PASSES, max(map(len, groups))), np.uint16)
    walked = run([np.tile(group, _WARM_UP_PASSES + _PASSES) for group in groups])
    for row, group, cycles in zip(table, groups, walked, strict=True):
        row[:, : len(group)] = cycles.reshape(-1, len(group))[-_PASSES:]
    return table


@dataclass(frozen=True)
class Reader:
    """Reads constants by one path."""

    caches: ConstantCaches
    path: Path

    def run(self, sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        """Runs each sequence of offsets in a walk of its own."""
        return self.caches.walk([one_warp(accesses_by(self.path, offsets)) for offsets in sequences])

    def neighbours(self) -> NDArray[np.uint16]:
        """Times each `FLIPPED` offset several times, just after a read of offset 0."""
        cycles = self.run([np.array([0, offset]) for offset in FLIPPED for _ in range(REPEATS)])
        return np.array(cycles)[:, 1].reshape(-1, REPEATS)

    def passes(self, groups: Sequence[Ints]) -> NDArray[np.uint16]:
        return warm_passes(self.run, groups)


@dataclass(frozen=True)
class SmCache:
    """A constant cache whose geometry is known."""

    reader: Reader
    threshold: float
    line_bytes: int
    ways: int
    masks: list[int]

    @staticmethod
    def from_atlas(context: ProbeContext, cache: schema.SmConstantKeys) -> "SmCache":
        caches = context.device.constant_caches
        value = context.atlas.value
        shape = value(cache.line_bytes), value(cache.ways), value(cache.index_masks)
        reader = Reader(caches, path_to(cache, caches))
        return SmCache(reader, geometry.line_and_threshold(FLIPPED, reader.neighbours())[1], *shape)

    @property
    def lines(self) -> Ints:
        """The offset of every line of the bank, as set × member."""
        offsets = np.arange(0, BANK_BYTES, self.line_bytes)
        order = np.argsort(xor_bits(offsets, self.masks), kind="stable")
        return offsets[order].reshape(1 << len(self.masks), -1)

    @property
    def policy_lines(self) -> Ints:
        return self.lines[:, : 2 * self.ways]

    def conflict_tests(self, rng: np.random.Generator, count: int) -> Ints:
        """Returns groups of ways + 1 lines. Even groups lie in one set, and odd ones all but one line."""
        # A small pool from all over the bank, since each address may need code of its own.
        pool = rng.permuted(rng.permutation(self.lines)[:_TESTED_SETS], axis=1)[:, : 3 * self.ways]
        sets = rng.integers(len(pool), size=count)
        groups = rng.permuted(pool[sets], axis=1)[:, : self.ways + 1]
        if len(pool) > 1:
            others = (sets + rng.integers(1, len(pool), count)) % len(pool)
            groups[1::2, 0] = pool[others, rng.integers(pool.shape[1], size=count)][1::2]
        return rng.permuted(groups, axis=1)

    def run_in_every_set(self, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Runs the same sequences in every set, each in a new launch. Returns set × sequence × access.

        The kernel's parameters and the driver's constants take ways in a few sets, which then stand out.
        """
        length = _COMPARED_LENGTH_PER_WAY * self.ways
        sequences = random_sequences(rng, self.ways, 2 * self.ways, _COMPARED_SEQUENCES, length)
        offsets = self.policy_lines[:, sequences]
        return np.array(self.reader.run(list(offsets.reshape(-1, length)))).reshape(offsets.shape)

    def lines_of_empty_set(self, cycles: NDArray[Any]) -> Ints:
        """Returns the lines of a set that behaves like most, and so holds none of the kernel's constants."""
        usual = np.flatnonzero(geometry.usual_sets(cycles <= self.threshold))
        return np.asarray(self.lines[usual[-1], : _LINES_PER_WAY * self.ways])

    def as_set(self, lines: Ints) -> CacheSet:
        def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
            return self.reader.run([lines[sequence] for sequence in sequences])

        return CacheSet(run, self.threshold, self.ways, len(lines))


def sm_cache_set(context: ProbeContext, cache: schema.SmConstantKeys) -> CacheSet:
    found = context.kept(cache.name, lambda: SmCache.from_atlas(context, cache))
    return found.as_set(found.lines_of_empty_set(found.run_in_every_set(context.rng)))
