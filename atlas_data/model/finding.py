"""One fact about a card, with its status and uncertainty."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

import numpy as np


class Status(StrEnum):
    MEASURED = "measured"
    INFERRED = "inferred"
    DRIVER = "driver"
    INCONCLUSIVE = "inconclusive"
    HYPOTHETICAL = "hypothetical"
    """Set by the user in a what-if atlas, or derived from such a value."""


@dataclass(frozen=True)
class Finding:
    """A value with its unit, status and evidence. An inconclusive one has a reason and no value."""

    value: Any
    """A number, a truth value, a string or a flat list of one of these."""
    unit: str
    status: Status
    method: str = ""
    """One sentence on how the value was obtained."""
    evidence: str = ""
    """The HDF5 path of the data behind it. A probe gives the array's name, and the atlas completes it."""
    uncertainty: float | None = None
    """One standard deviation of the samples, in `unit`."""
    agreement: float | None = None
    """The share of the `held_out` observations that the value predicts, from 0 to 1."""
    held_out: int | None = None
    raw: float | None = None
    """For a timing, its value before the timing overhead was subtracted."""
    reason: str = ""

    def __post_init__(self) -> None:
        if (self.value is None) != (self.status is Status.INCONCLUSIVE):
            raise ValueError("a finding has a value exactly when it is not inconclusive")
        if self.value is not None:
            value = np.asarray(self.value)
            if value.dtype.kind not in "biufU" or (value.dtype.kind == "f" and not np.isfinite(value).all()):
                raise ValueError(f"{self.value!r} is not a value that a finding can hold")
            object.__setattr__(self, "value", value.tolist())
        for name, kind in (("uncertainty", float), ("agreement", float), ("held_out", int), ("raw", float)):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, kind(getattr(self, name)))

    @property
    def conclusive(self) -> bool:
        return self.status is not Status.INCONCLUSIVE


def measured(value: Any, unit: str, method: str, evidence: str, **trust: Any) -> Finding:
    """Returns a finding that was read directly from the samples."""
    return Finding(value, unit, Status.MEASURED, method, evidence, **trust)


def inferred(value: Any, unit: str, method: str, evidence: str, **trust: Any) -> Finding:
    """Returns a finding that was concluded from the samples through a model."""
    return Finding(value, unit, Status.INFERRED, method, evidence, **trust)


def inconclusive(reason: str, evidence: str = "", **trust: Any) -> Finding:
    return Finding(None, "", Status.INCONCLUSIVE, evidence=evidence, reason=reason, **trust)
