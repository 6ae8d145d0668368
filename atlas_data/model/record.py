"""The results of one run of one probe."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.array import Array

Scalar = int | float | str | bool


@dataclass(frozen=True, eq=False)
class Record:
    probe: str
    findings: Mapping[str, Finding]
    evidence: Mapping[str, Array] = field(default_factory=dict)
    """The raw samples, and the inputs that produced them."""
    maps: Mapping[str, Array] = field(default_factory=dict)
    """Arrays inferred from the evidence: labels, curves and fitted functions."""
    parameters: Mapping[str, Scalar] = field(default_factory=dict)
    conditions: Mapping[str, Scalar] = field(default_factory=dict)
    """The seed, time, driver, compiler, clocks and allocation of the run."""
    sass: Mapping[str, str] = field(default_factory=dict)
    """The disassembly of each kernel that ran."""
    inputs: Mapping[str, str] = field(default_factory=dict)
    """The `run` of each record whose results this one built on."""
    run: str = field(default_factory=lambda: secrets.token_hex(8))
