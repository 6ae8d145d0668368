"""A walk is a list of timed accesses to constants and code. A card and a twin run it alike."""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.util.units import KIB

BANK_BYTES = 64 * KIB
"""The constant memory that CUDA gives a module."""
WORD = 4
CODE_BYTES = 384 * KIB
CODE_BLOCK = KIB
"""Code is laid out in blocks of straight-line arithmetic, each ending in a return."""
INSTRUCTION_BYTES = 16
MAX_TURN_ACCESSES = 16_000
"""A card keeps a turn in shared memory, four bytes to an access, and the smallest has 64 KiB."""
WARPS = 16


class Path(IntEnum):
    """How an access reaches memory. Offsets count from the start of the bank, or of the code."""

    CONTROL = 0
    """The timing window with no access in it."""
    IMMEDIATE = 1
    """A constant as an operand of an arithmetic instruction."""
    UNIFORM = 2
    """ULDC, or LDCU where that replaces it."""
    INDEXED = 3
    """LDC."""
    CODE = 4
    """A call of an instruction, which runs to the end of its block."""


Accesses = NDArray[np.int64]
"""Each row is an access, with its path and its offset."""


class Turn(NamedTuple):
    """Accesses by one warp, one at a time. A turn starts when the one before it has finished."""

    accesses: Accesses
    sm: int = 0
    warp: int = 0


Walk = Sequence[Turn]


class ConstantCaches(Protocol):
    def require(self, path: Path) -> None:
        """Raises UnsupportedError if the card has no such instruction."""

    def prepare(self, accesses: Accesses) -> None:
        """Announces accesses of several calls to come, so that their code is generated in one go."""

    def walk(self, walks: Sequence[Walk]) -> list[NDArray[np.uint16]]:
        """Returns the raw cycles of every access of each walk.

        A walk starts with none of the bank cached. Other lines may be, such as code that earlier walks ran.
        Within a turn, no constant is read but those asked for. One call cannot mix code
        with IMMEDIATE or UNIFORM accesses, which need instructions of their own.
        """


def accesses_by(path: Path, offsets: ArrayLike) -> Accesses:
    flat = np.ravel(np.asarray(offsets, np.int64))
    return np.stack([np.full_like(flat, path), flat], axis=1)


def one_warp(*parts: Accesses, sm: int = 0) -> Walk:
    """Returns a walk by one warp, in as few turns as it fits."""
    accesses = np.concatenate(parts)
    return [
        Turn(accesses[at : at + MAX_TURN_ACCESSES], sm) for at in range(0, len(accesses), MAX_TURN_ACCESSES)
    ]


def checked_accesses(caches: ConstantCaches, walks: Sequence[Walk], sms: int) -> Accesses:
    """Returns the accesses of all these walks, joined, after checking that they can run."""
    turns = [turn for walk in walks for turn in walk]
    for turn in turns:
        if not (0 <= turn.sm < sms and 0 <= turn.warp < WARPS and len(turn.accesses) <= MAX_TURN_ACCESSES):
            raise ValueError(f"no turn has {len(turn.accesses)} accesses by warp {turn.warp} of SM {turn.sm}")
    accesses = np.concatenate([turn.accesses for turn in turns])
    paths, offsets = accesses.T
    code = paths == Path.CODE
    if np.any(offsets < 0) or np.any(offsets >= np.where(code, CODE_BYTES, BANK_BYTES)):
        raise ValueError("an offset lies outside the bank or the code")
    if np.any(offsets % np.where(code, INSTRUCTION_BYTES, WORD)):
        raise ValueError("an offset is not that of a word of the bank or of an instruction")
    used = {Path(path) for path in np.flatnonzero(np.bincount(paths))}
    if code.any() and used & {Path.IMMEDIATE, Path.UNIFORM}:
        raise ValueError("one batch mixes code with accesses that need instructions of their own")
    for path in used:
        caches.require(path)
    return accesses
