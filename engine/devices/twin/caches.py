"""The twin's caches: which lines they hold. Timing and address hashing are the device's business."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Rules, Served
from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.cache.policies import Policy, PolicyError
from gematlas.atlas_data.cache.policy_steps import EMPTY, Ints
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.caches import cache_steps as steps

__all__ = ["CacheShape", "Caches", "Rules", "Served"]

_PLAIN = Rules()
_IN_L2 = np.array([*range(min(Operator)), *(operator.in_l2 for operator in Operator)])
_STARTS = np.array([0, 0, 0, 0, 0, -1, 0])
_MOST_WAYS, _MOST_SECTORS = 62, 8
"""Ways are the bits of a word, and sectors those of a byte."""


@dataclass(frozen=True)
class CacheShape:
    sets: int
    """Counted over the whole cache."""
    ways: int
    policy: Policy

    def __post_init__(self) -> None:
        if self.policy.ways != self.ways:
            raise ValueError(f"a policy for {self.policy.ways} ways cannot run a set of {self.ways}")


class Caches:
    """One L1 for each SM, and the L2 that they share."""

    compiled = True
    """A few accesses are over sooner in plain Python than the compiler has started."""

    def __init__(
        self, sms: int, l1: CacheShape, l2: CacheShape, l1_slices: int, rules: Rules = _PLAIN, seed: int = 0
    ) -> None:
        if l1.sets % l1_slices:
            raise ValueError(f"{l1.sets} sets do not divide into {l1_slices} slices")
        self._rules, self._l2_ways, self._used_l1 = rules, l2.ways, False
        self._ends = np.array([len(_IN_L2), sms, np.iinfo(np.int64).max, l1.sets, l2.sets, l2.sets, 2])
        dice = np.random.default_rng(seed).integers(1, 1 << 30, 2)

        self._l1 = _setup(l1, rules.l1_line_bytes, rules.l1_sector_bytes, rules.l1_fill_bytes, dice[0])
        self._l1_effects = np.zeros(len(_IN_L2), np.int64)
        for op, effect in rules.l1_effects:
            self._l1_effects[op] = effect
        self._l1[steps.SETS_PER_SM] = l1.sets
        self._l1[steps.SETS_PER_SLICE] = l1.sets // l1_slices
        self._l1[steps.LINES_PER_SLICE] = l1.sets // l1_slices * l1.ways
        self._l1_tags, self._l1_states = _empty_sets(sms * l1.sets, l1.policy)
        self._l1_tags[:, steps.SLICE] = np.arange(sms * l1_slices).repeat(l1.sets // l1_slices)
        self._empty_l1 = _empty_sets(l1.sets, l1.policy)
        self._l1_held = np.zeros(sms * l1_slices, np.int64)

        self._l2 = _setup(l2, rules.l2_line_bytes, rules.l2_sector_bytes, rules.l2_fill_bytes, dice[1])
        self._l2[steps.COPY_WAYS] = rules.copy_ways or l2.ways
        self._l2[steps.COPY_NEEDS_HOME] = rules.copy_needs_home
        self._l2[steps.COPY_NEEDS_FILL] = rules.copy_needs_whole_fill
        one_sector = rules.far_atomic_one_sector
        self._l2[steps.FAR_ATOMIC_BYTES] = rules.l2_sector_bytes if one_sector else rules.l2_fill_bytes
        self._l2[steps.OBEYS_FIRST] = rules.evict_first
        self._l2[steps.LAST_WAYS] = rules.evict_last_ways
        self._l2[steps.DIRTY_REPRIEVE] = rules.dirty_reprieve
        self._l2[steps.DIRTY_WAYS] = rules.dirty_ways or l2.ways
        self._l2[steps.COHERENCE :] = np.ravel(rules.coherence)
        self._l2_tags, self._l2_states = _empty_sets(l2.sets, l2.policy, 1 + rules.copy_needs_home)

    def start_launch(self, l1_lines_per_slice: int) -> None:
        """Empties every L1 and sets how many lines of data each of its slices has room for."""
        self._l1[steps.LINES_PER_SLICE] = max(l1_lines_per_slice, 0)
        if self._used_l1:
            tags, states = self._empty_l1
            used = self._l1_held.reshape(len(self._l1_tags) // len(tags), -1).any(axis=1)
            self._l1_tags.reshape(-1, *tags.shape)[used, :, : steps.SLICE] = tags[:, : steps.SLICE]
            self._l1_states.reshape(-1, *states.shape)[used] = states
            self._l1_held[:] = 0
            self._used_l1 = False

    def set_aside(self, fraction: float | None) -> None:
        """Reserves this share of each L2 set for `evict_last` lines; None restores the driver's default."""
        default = self._rules.evict_last_ways
        # A card that heeds the hint at all keeps one way for it, even with nothing set aside.
        ways = default if fraction is None else max(min(default, 1), round(fraction * self._l2_ways))
        self._l2[steps.LAST_WAYS] = ways

    def access(
        self,
        ops: ArrayLike,
        sms: ArrayLike,
        addresses: ArrayLike,
        l1_sets: ArrayLike,
        home_sets: ArrayLike,
        copy_sets: ArrayLike,
        far: ArrayLike,
    ) -> NDArray[np.uint8]:
        """Where each access was `Served`. Addresses are physical. Without partitions, copy sets are -1."""
        accesses = np.empty((steps.ROWS, np.size(addresses)), np.int64)
        for row, values in enumerate((ops, sms, addresses, l1_sets, home_sets, copy_sets, far)):
            accesses[row] = values
        served = np.empty(accesses.shape[1], np.uint8)
        if served.size:
            # The compiled loop checks no index.
            given, codes = accesses[: steps.L1_EFFECT], accesses[steps.OP]
            if (given.min(axis=1) < _STARTS).any() or (given.max(axis=1) >= self._ends).any():
                raise ValueError("an access names an operation, SM, address or set that does not exist")
            accesses[steps.L1_EFFECT], accesses[steps.OP] = self._l1_effects.take(codes), _IN_L2.take(codes)
            self._used_l1 = self._used_l1 or bool((accesses[steps.L1_EFFECT] & steps.FILLS).any())
            if not self._used_l1:
                accesses[steps.L1_EFFECT] = 0
            (steps.run if self.compiled else steps.run.py_func)(  # type: ignore[attr-defined]
                self._l1,
                self._l1_tags,
                self._l1_states,
                self._l1_held,
                self._l2,
                self._l2_tags,
                self._l2_states,
                accesses,
                served,
            )
        return served

    def l2_tags(self) -> Ints:
        """Set × way: the number of the line held, or EMPTY."""
        return self._l2_tags[:, : self._l2_ways].copy()


def _setup(shape: CacheShape, line_bytes: int, sector_bytes: int, fill_bytes: int, dice: int) -> Ints:
    if shape.ways > _MOST_WAYS or line_bytes > _MOST_SECTORS * SECTOR:
        raise PolicyError(f"A twin's sets hold at most {_MOST_WAYS} lines of {_MOST_SECTORS} sectors.")
    setup = np.zeros(steps.COHERENCE + 2 * len(Case), np.int64)
    setup[: steps.WAYS], setup[steps.WAYS] = shape.policy.code, shape.ways
    setup[steps.LINE_SHIFT] = int(line_bytes).bit_length() - 1
    setup[steps.SECTOR_BYTES], setup[steps.FILL_BYTES], setup[steps.DICE] = sector_bytes, fill_bytes, dice
    return setup


def _empty_sets(sets: int, policy: Policy, words_per_way: int = 1) -> tuple[Ints, NDArray[np.uint8]]:
    """The tags and the states."""
    words = [EMPTY] * (words_per_way * policy.ways) + [0] * -steps.HELD
    state = np.zeros((steps.FIELDS, policy.ways), np.uint8)
    state[: steps.SECTORS] = policy.empty_state()
    return np.tile(np.array(words, np.int64), (sets, 1)), np.tile(state, (sets, 1, 1))
