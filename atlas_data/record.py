"""What one run of one probe leaves in an atlas."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.finding import Finding

Scalar = int | float | str | bool


@dataclass(frozen=True, eq=False)
class Array:
    """An array that says what it is, so that any HDF5 reader makes sense of it."""

    data: NDArray[Any]
    axes: tuple[str, ...]
    unit: str
    description: str

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", np.asarray(self.data))
        if self.data.ndim != len(self.axes):
            raise ValueError(f"axes {self.axes} do not fit an array of shape {self.data.shape}")


@dataclass(frozen=True, eq=False)
class Record:
    probe: str
    findings: Mapping[str, Finding]
    evidence: Mapping[str, Array] = field(default_factory=dict)
    """What the device gave, and what it was asked."""
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Arrays inferred from the evidence: labels, curves and fitted functions."""
    parameters: Mapping[str, Scalar] = field(default_factory=dict)
    conditions: Mapping[str, Scalar] = field(default_factory=dict)
    """Seed, time, driver, compiler, clocks and allocation of the run."""
    sass: Mapping[str, str] = field(default_factory=dict)
    """Disassembly of each kernel that ran."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The `run` of each record whose results this one built on."""
    run: str = field(default_factory=lambda: secrets.token_hex(8))
