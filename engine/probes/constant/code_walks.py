"""Accesses that fill caches by running code."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.constant_walk import (
    CODE_BLOCK,
    CODE_BYTES,
    INSTRUCTION_BYTES,
    Accesses,
    ConstantCaches,
    Path,
    accesses_by,
    one_warp,
)
from gematlas.engine.measure.knees import plateaus

_WARM_UP_PASSES = 3


def blocks(numbers: ArrayLike) -> Accesses:
    """Runs each of these blocks from its start."""
    return accesses_by(Path.CODE, CODE_BLOCK * np.asarray(numbers))


def block_ends(numbers: ArrayLike) -> Accesses:
    """Runs only the last instruction of each."""
    return accesses_by(Path.CODE, CODE_BLOCK * (np.asarray(numbers) + 1) - INSTRUCTION_BYTES)


def straight(size: int) -> Accesses:
    """Runs this many bytes of consecutive code, far from the first block."""
    start = CODE_BYTES - CODE_BLOCK - size
    block_starts = np.arange(start - start % CODE_BLOCK, start + size, CODE_BLOCK)
    return accesses_by(Path.CODE, np.maximum(block_starts, start))


def loop_cycles(caches: ConstantCaches, footprints: Ints, passes: int) -> NDArray[np.float32]:
    """Returns, as footprint × pass, the mean time of a block in a warm loop of each size."""
    loops = [[blocks(np.arange(size // CODE_BLOCK))] * (_WARM_UP_PASSES + passes) for size in footprints]
    walked = caches.walk([one_warp(*loop) for loop in loops])
    return np.array(
        [cycles.reshape(_WARM_UP_PASSES + passes, -1)[-passes:].mean(axis=1) for cycles in walked], "f4"
    )


def steps_of(cycles: NDArray[Any]) -> list[int]:
    """Returns the last footprint of each plateau of `loop_cycles` that another one follows."""
    return [level.stop - 1 for level in plateaus(np.median(cycles, axis=1))[:-1]]
