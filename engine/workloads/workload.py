"""A workload is a CUDA source and a function that builds its case."""

import hashlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from importlib import resources

from gematlas.engine.workloads.case import Case
from gematlas.engine.workloads.draws import Draws

TIMING_FILE = "timing"
"""The kernels that run around a workload on the card."""


class Group(StrEnum):
    LLM = "llm"
    CLASSIC = "classic"
    MICRO = "micro"
    """The only workloads that a model may be calibrated on. They are never scored."""


class Reach(StrEnum):
    SMALL = "small"
    STREAMING = "streaming"
    """The workload moves more than 30 MB."""
    REUSING = "reusing"
    """SMs of every partition read the same data, and those reads are most of the traffic."""


@dataclass(frozen=True)
class Workload:
    name: str
    group: Group
    family: str
    summary: str
    file: str
    """Its kernels are in kernels/workloads/`file`.cu."""
    recipe: Callable[[Draws], Case]
    reach: Reach = Reach.SMALL
    held_out: bool = False

    @property
    def large(self) -> bool:
        return self.reach is not Reach.SMALL

    @property
    def use(self) -> str:
        """Says whether a study may calibrate on this workload, tune with it or only score it."""
        return "calibration" if self.group is Group.MICRO else "held-out" if self.held_out else "tuning"

    @property
    def source(self) -> str:
        """The whole source. It includes no header, and its kernels are `extern "C"`."""
        return read_source(self.file)

    def case(self) -> Case:
        """Builds the case. It is the same every time, but is not cached because some are large."""
        return self.recipe(Draws(self.name))

    def digest(self, case: Case) -> str:
        """Returns a digest of the code and the case. Cycles are comparable only under the same digest."""
        code = " ".join(re.sub(r"//.*", "", self.source).split())
        return hashlib.sha256(f"{case.digest} {code}".encode()).hexdigest()[:16]


def read_source(name: str) -> str:
    """Reads a file of kernels/workloads/, with its includes expanded."""
    text = (resources.files("gematlas.kernels") / "workloads" / f"{name}.cu").read_text("utf-8")
    return re.sub(r'^#include "(\w+)\.cu"$', lambda match: read_source(match[1]), text, flags=re.MULTILINE)
