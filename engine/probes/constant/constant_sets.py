"""Gets at the sets of an SM's constant caches: groups read in laps, and one set that starts empty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policy_steps import Ints
from gematlas.atlas_data.cache.slice_hash import xor_bits
from gematlas.engine.devices.constant_walk import BANK_BYTES, WORD, ConstantCaches, Path, alone, through
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.policy_runs import random_sequences
from gematlas.engine.measure.policy_search import CacheSet
from gematlas.engine.probes.constant import constant_geometry as geometry

OFFSET_BITS = BANK_BYTES.bit_length() - 1
FLIPPED = np.array([0, *(1 << np.arange(WORD.bit_length() - 1, OFFSET_BITS))])
"""No bit, and then each bit of a word's offset."""
REPEATS = 9

_WARM_UP_LAPS = 6
_LAPS = 4
_LINES_PER_WAY = 6
"""Lines of a set to work with. A policy needs two a way; the others are for sequences that users write."""
_VOTING_SEQUENCES = 12
_VOTING_LENGTH_PER_WAY = 8
_TESTED_SETS = 8


def supported(caches: ConstantCaches, path: Path) -> bool:
    try:
        caches.require(path)
    except UnsupportedError:
        return False
    return True


def path_to(cache: str, caches: ConstantCaches) -> Path:
    if cache == "const.l1":
        return Path.INDEXED
    return Path.IMMEDIATE if supported(caches, Path.IMMEDIATE) else Path.UNIFORM


def settled_laps(
    run: Callable[[Sequence[Ints]], list[NDArray[np.uint16]]], groups: Sequence[Ints]
) -> NDArray[np.uint16]:
    """Group × lap × member: cycles once the cache has settled. Short groups are padded with 0."""
    table = np.zeros((len(groups), _LAPS, max(map(len, groups))), np.uint16)
    walked = run([np.tile(group, _WARM_UP_LAPS + _LAPS) for group in groups])
    for row, group, cycles in zip(table, groups, walked, strict=True):
        row[:, : len(group)] = cycles.reshape(-1, len(group))[-_LAPS:]
    return table


@dataclass(frozen=True)
class Reader:
    """Reads constants by one path."""

    caches: ConstantCaches
    path: Path

    def run(self, sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        """Each sequence of offsets in a walk of its own."""
        return self.caches.walk([alone(through(self.path, offsets)) for offsets in sequences])

    def neighbours(self) -> NDArray[np.uint16]:
        """`FLIPPED` × repeat: cycles for that offset, just after a read of offset 0."""
        cycles = self.run([np.array([0, offset]) for offset in FLIPPED for _ in range(REPEATS)])
        return np.array(cycles)[:, 1].reshape(-1, REPEATS)

    def laps(self, groups: Sequence[Ints]) -> NDArray[np.uint16]:
        return settled_laps(self.run, groups)


@dataclass(frozen=True)
class SmCache:
    """A constant cache whose geometry is known."""

    reader: Reader
    threshold: float
    line_bytes: int
    ways: int
    masks: list[int]

    @staticmethod
    def from_atlas(context: ProbeContext, cache: str) -> "SmCache":
        caches = context.device.constant_caches
        shape = [context.atlas.value(f"{cache}.{key}") for key in ("line_bytes", "ways", "index_masks")]
        reader = Reader(caches, path_to(cache, caches))
        return SmCache(reader, geometry.line_and_threshold(FLIPPED, reader.neighbours())[1], *shape)

    @property
    def lines(self) -> Ints:
        """Set × member: the offset of every line of the bank."""
        offsets = np.arange(0, BANK_BYTES, self.line_bytes)
        order = np.argsort(xor_bits(offsets, self.masks), kind="stable")
        return offsets[order].reshape(1 << len(self.masks), -1)

    @property
    def policy_lines(self) -> Ints:
        return self.lines[:, : 2 * self.ways]

    def conflict_tests(self, rng: np.random.Generator, count: int) -> Ints:
        """Groups of one line more than the ways: in turn all of one set, and all but one."""
        # A small pool from all over the bank, since each address may need code of its own.
        pool = rng.permuted(rng.permutation(self.lines)[:_TESTED_SETS], axis=1)[:, : 3 * self.ways]
        sets = rng.integers(len(pool), size=count)
        groups = rng.permuted(pool[sets], axis=1)[:, : self.ways + 1]
        if len(pool) > 1:
            others = (sets + rng.integers(1, len(pool), count)) % len(pool)
            groups[1::2, 0] = pool[others, rng.integers(pool.shape[1], size=count)][1::2]
        return rng.permuted(groups, axis=1)

    def vote(self, rng: np.random.Generator) -> NDArray[np.uint16]:
        """Set × sequence × access: the same sequences in every set, each from the start of a launch.

        The kernel's parameters and the driver's constants take ways in a few sets, which then stand out.
        """
        length = _VOTING_LENGTH_PER_WAY * self.ways
        sequences = random_sequences(rng, self.ways, 2 * self.ways, _VOTING_SEQUENCES, length)
        offsets = self.policy_lines[:, sequences]
        return np.array(self.reader.run(list(offsets.reshape(-1, length)))).reshape(offsets.shape)

    def quiet_lines(self, votes: NDArray[Any]) -> Ints:
        """The lines of a set that behaves like most."""
        usual = np.flatnonzero(geometry.usual_sets(votes <= self.threshold))
        return np.asarray(self.lines[usual[-1], : _LINES_PER_WAY * self.ways])

    def as_set(self, lines: Ints) -> CacheSet:
        def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
            return self.reader.run([lines[sequence] for sequence in sequences])

        return CacheSet(run, self.threshold, self.ways, len(lines))


def sm_cache_set(context: ProbeContext, cache: str) -> CacheSet:
    found = context.kept(cache, lambda: SmCache.from_atlas(context, cache))
    return found.as_set(found.quiet_lines(found.vote(context.rng)))
