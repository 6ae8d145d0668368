"""Runs code as a way to fill caches."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.policy_steps import Ints
from gematlas.engine.devices.constant_walk import (
    CODE_BLOCK,
    CODE_BYTES,
    INSTRUCTION_BYTES,
    Accesses,
    ConstantCaches,
    Path,
    alone,
    through,
)
from gematlas.engine.measure.knees import plateaus

_WARM_UP_LAPS = 3


def blocks(numbers: ArrayLike) -> Accesses:
    """Runs each of these blocks from its start."""
    return through(Path.CODE, CODE_BLOCK * np.asarray(numbers))


def block_ends(numbers: ArrayLike) -> Accesses:
    """Runs only the last instruction of each."""
    return through(Path.CODE, CODE_BLOCK * (np.asarray(numbers) + 1) - INSTRUCTION_BYTES)


def straight(size: int) -> Accesses:
    """Runs this many bytes of consecutive code, far from the first block."""
    start = CODE_BYTES - CODE_BLOCK - size
    block_starts = np.arange(start - start % CODE_BLOCK, start + size, CODE_BLOCK)
    return through(Path.CODE, np.maximum(block_starts, start))


def loop_cycles(caches: ConstantCaches, footprints: Ints, laps: int) -> NDArray[np.float32]:
    """Footprint × lap: the mean time of a block in a warm loop over so many bytes."""
    loops = [[blocks(np.arange(size // CODE_BLOCK))] * (_WARM_UP_LAPS + laps) for size in footprints]
    walked = caches.walk([alone(*loop) for loop in loops])
    return np.array(
        [cycles.reshape(_WARM_UP_LAPS + laps, -1)[-laps:].mean(axis=1) for cycles in walked], "f4"
    )


def steps_of(cycles: NDArray[Any]) -> list[int]:
    """The last footprint of each level of `loop_cycles` that another level follows."""
    return [level.stop - 1 for level in plateaus(np.median(cycles, axis=1))[:-1]]
