"""A check tests the findings of an atlas on fresh data from a device."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from gematlas.engine.measure.context import ProbeContext


class Outcome(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    SKIPPED = "skipped"


@dataclass(frozen=True)
class Verdict:
    outcome: Outcome
    detail: str
    agreement: float | None = None
    """The share of `tested` predictions that held, from 0 to 1."""
    tested: int | None = None


def predicted(right: int, tested: int, target: float, what: str) -> Verdict:
    """Passes if the share of right predictions reaches the target. `what` names them, in the plural."""
    right, tested = int(right), int(tested)
    passed = tested > 0 and right >= target * tested
    detail = f"{right:,} of {tested:,} {what} as predicted; {100 * target:g}% needed"
    return Verdict(Outcome.PASSED if passed else Outcome.FAILED, detail, right / max(tested, 1), tested)


@dataclass(frozen=True)
class Subject:
    """The atlas under test is `context.atlas`."""

    context: ProbeContext
    path: Path
    device_name: str
    """The value of `--device`, for a check that opens the device in a process of its own."""


@dataclass(frozen=True)
class Check:
    name: str
    """This is usually the key of the finding that it tests."""
    needs: tuple[str, ...]
    """It is skipped unless these findings are conclusive."""
    run: Callable[[Subject], Verdict]
    """UnsupportedError skips the check. InconclusiveError fails it, since the atlas misled it."""
    guarded: bool = True
    """False if it counts and times nothing, so that other processes on the card do not matter."""
