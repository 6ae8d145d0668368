"""Sets that have a replacement policy and nothing else: no sectors, no stores and no copies."""

from collections.abc import MutableSequence, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.replacement.dispatch import EMPTY, load
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.records import Lines, Settings, empty_lines, new_settings, repeated
from gematlas.engine.caches.set_steps import Tags, next_random


@loop
def _load_all(
    settings: Sequence[Settings],
    tags: Sequence[Tags],
    states: Sequence[Lines],
    sets: Sequence[int],
    lines: Sequence[int],
    hits: MutableSequence[bool],
) -> None:
    cache = settings[0]
    for at in range(len(lines)):
        if lines[at] >= 0:
            hits[at] = load(cache, states[sets[at]], tags[sets[at]], lines[at], next_random(cache))


class PlainSets:
    """Sets that start empty, and keep their lines from one call of `load` to the next."""

    def __init__(self, policy: Policy, sets: int) -> None:
        self._settings = new_settings(policy)
        self._tags = np.full((sets, policy.ways), EMPTY, np.int64)
        self._states = repeated(empty_lines(policy.ways), sets)

    def load(self, sets: ArrayLike, lines: ArrayLike, seed: int = 1) -> NDArray[np.bool_]:
        """Loads each line from its set, and returns whether it hit. A negative line is skipped.

        The seed of a random policy must be above 0.
        """
        sets, lines = (np.array(values, np.int64) for values in (sets, lines))
        if sets.shape != lines.shape or (sets.size and not 0 <= sets.min() <= sets.max() < len(self._tags)):
            raise ValueError("every line needs a set that exists")
        hits = np.zeros(len(lines), np.bool_)
        self._settings["rng"] = seed
        _load_all(self._settings, self._tags, self._states, sets, lines, hits)
        return hits

    def drop_below(self, line: int) -> None:
        """Empties the ways that hold lines with lower numbers."""
        self._tags[self._tags < line] = EMPTY
