"""The data of a study: the card's cycles, the simulator's cycles, and the atlas that configured it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from enum import StrEnum
from functools import cached_property

from gematlas.atlas_data.model.atlas import STUDY, TRACED_STUDY, Atlas
from gematlas.atlas_data.study.traffic import Traffic

FULL_MODEL = "constant"
BASELINE = "baseline"
BANDWIDTH = "bandwidth"
"""The control that needs no simulator."""

STEPS = {
    BASELINE: "Baseline",
    "l1": "+ L1",
    "l2": "+ L2",
    FULL_MODEL: "+ constant",
    "stock": "Without the plug-in",
    "random-hash": "Random hash",
    BANDWIDTH: "Bytes over bandwidth",
}
CONTROLS = ("random-hash", BANDWIDTH)
APPROXIMATE = "~"
"""Follows the name of a workload whose trace departs from what the card ran."""
MAX_WORKLOADS = 4096
"""This bounds the time that a damaged or crafted atlas can take to score."""


@dataclass(frozen=True)
class Mode:
    """What the simulator runs in a study. An atlas has a record for each mode."""

    record: str
    title: str
    noun: str
    """What the study calls one of the things that it scores."""
    steps: tuple[str, ...]
    """The steps that it has by default."""
    subsets: tuple[str, ...]


PTX = Mode(
    STUDY, "PTX study", "workload", tuple(STEPS), ("held_out", "tuning", "all", "llm", "traces", "micro")
)
TRACED = Mode(
    TRACED_STUDY,
    "traced study",
    "operator",
    (BASELINE, FULL_MODEL, "stock", *CONTROLS),
    ("held_out", "tuning", "all", "tensor_cores", "large"),
)
MODES = (TRACED, PTX)
"""In the order in which they are shown."""


class Group(StrEnum):
    LLM = "llm"
    CLASSIC = "classic"
    MICRO = "micro"
    """The model is calibrated on these, so they are never part of a score."""
    TRACE = "trace"
    """A user's own trace, with the cycles that came with it."""


class Outcome(StrEnum):
    DONE = "done"
    WRONG = "wrong output"
    FAILED = "failed"
    TIMED_OUT = "timed out"
    REFUSED = "refused"
    """Only a traced study has this one: a kernel uses something that the simulator cannot express."""


@dataclass(frozen=True)
class Measurement:
    """One workload's result on the card."""

    name: str
    group: Group
    cycles: float | None
    """It is None if the workload was not timed, and the scores that it belongs to are then incomplete."""
    spread: float = 0.0
    """The standard deviation of the repeated runs, in cycles."""
    held_out: bool = False
    large: bool = False
    bytes: int = 0
    """The compulsory traffic, or 0 for a trace that came without it."""
    launches: int = 1
    tensor_cores: bool = False
    """Only a traced study has this field and the following ones."""
    summary: str = ""
    """An operator's library and what it computes."""
    other_card: str = ""
    """The card that ran it, if that is not the study's."""
    libraries: str = ""
    """Those that the traced program had imported, with their versions."""
    traffic: Traffic | None = None
    """What Nsight Compute counted."""
    approximations: str = ""
    """A line for each way in which the simulated trace departs from what the card ran."""

    def __post_init__(self) -> None:
        if self.cycles is not None and not _is_count(self.cycles):
            raise ValueError(f"{self.name} cannot have taken {self.cycles} cycles")
        if not (0 <= self.spread < math.inf and self.bytes >= 0 and self.launches >= 0):
            raise ValueError(f"{self.name} has a negative or endless spread, traffic or count of launches")

    @property
    def knows_bytes(self) -> bool:
        return self.bytes > 0 or self.group is not Group.TRACE


@dataclass(frozen=True)
class Run:
    """One workload's result in the simulator, under one step's config."""

    workload: str
    step: str
    outcome: Outcome
    cycles: float | None
    """The cycles are valid only if the outcome is `DONE`."""
    digest: str
    """A digest of everything that the cycles depend on."""
    seconds: float = 0.0
    note: str = ""
    """The reason why the run gave no cycles."""
    traffic: Traffic | None = None
    """Only a traced study has it."""

    def __post_init__(self) -> None:
        if self.step not in STEPS or self.step == BANDWIDTH:
            raise ValueError(f"{self.step} is not a step that is simulated")
        if self.outcome is Outcome.DONE and not _is_count(self.cycles or 0):
            raise ValueError(f"{self.workload} cannot have been simulated in {self.cycles} cycles")

    def inputs_unlike(self, other: "Run") -> str:
        """Names the inputs in which two runs differ. A digest has a part for each kind."""
        parts = zip(self.digest.rpartition("-")[::2], other.digest.rpartition("-")[::2], strict=True)
        names = ("code or data", "simulator, plug-in or configs")
        return "; ".join(name for name, (ours, theirs) in zip(names, parts, strict=True) if ours != theirs)


@dataclass(frozen=True)
class Bandwidth:
    """The simplest model of a card: a cost for each launch, and bytes at a fixed rate."""

    launch_cycles: float
    bytes_per_cycle: float

    def __post_init__(self) -> None:
        if not (_is_count(self.launch_cycles) and 1e-6 < self.bytes_per_cycle < math.inf):
            raise ValueError("a launch cost and a bandwidth must be positive")

    def cycles(self, workload: Measurement) -> float:
        return workload.launches * self.launch_cycles + workload.bytes / self.bytes_per_cycle


@dataclass(frozen=True, eq=False)
class Study:
    basis: Atlas
    """The atlas that the configs came from. A stored study keeps its card, findings and maps."""
    workloads: Sequence[Measurement]
    """Every workload that a score should cover, whether or not it was timed or simulated."""
    runs: Sequence[Run]
    simulator: str
    """The version that the simulator printed."""
    bandwidth: Bandwidth | None = None
    method: str = ""
    """How the card's cycles were measured."""
    made: str = field(default_factory=lambda: datetime.now(UTC).isoformat(timespec="seconds"))
    mode: Mode = PTX
    note: str = ""
    """The user's sentence on the simulator's build."""

    def __post_init__(self) -> None:
        names = {workload.name for workload in self.workloads}
        if len(names) > MAX_WORKLOADS:
            raise ValueError(f"it has more than {MAX_WORKLOADS} workloads")
        if len(names) < len(self.workloads):
            raise ValueError("two workloads have one name")
        if len(self._runs) < len(self.runs):
            raise ValueError("a workload has two runs of one step")
        if unlisted := self._attempted - names:
            raise ValueError(f"{min(unlisted)} was simulated, but is not among the workloads")

    @property
    def card(self) -> str:
        return f"{self.basis.card.title} ({self.basis.card.identity})"

    @property
    def build(self) -> str:
        return f"{self.simulator or 'unknown'}. {self.note}".strip()

    @property
    def libraries(self) -> str:
        """Says in a sentence which libraries were traced. The text is empty if that is not known."""
        sets = dict.fromkeys(one.libraries for one in self.workloads if one.libraries and self.attempted(one))
        return f"The operators were traced with {'; or with '.join(sets)}." if sets else ""

    @cached_property
    def steps(self) -> dict[str, str]:
        """The title of each step that the mode has by default, or that was simulated."""
        present = {*self.mode.steps, *(run.step for run in self.runs)}
        titles = STEPS if self.mode is PTX else {**STEPS, FULL_MODEL: "Whole export"}
        return {step: title for step, title in titles.items() if step in present}

    def run(self, workload: Measurement, step: str) -> Run | None:
        return self._runs.get((workload.name, step))

    def attempted(self, workload: Measurement) -> bool:
        """Tells whether a workload has been simulated.

        Until then it is hidden, so a held-out one stays unseen.
        """
        return workload.name in self._attempted

    def predicted(self, workload: Measurement, step: str) -> float | None:
        if step == BANDWIDTH:
            known = self.attempted(workload) and workload.knows_bytes
            return self.bandwidth.cycles(workload) if self.bandwidth and known else None
        run = self.run(workload, step)
        return run.cycles if run and run.outcome is Outcome.DONE else None

    def error(self, workload: Measurement, step: str) -> float | None:
        """Returns the error in per cent of the card's cycles. It is positive if the model is slower."""
        predicted = self.predicted(workload, step)
        return 100 * (predicted / workload.cycles - 1) if predicted and workload.cycles else None

    def traffic(self, workload: Measurement, step: str) -> Traffic | None:
        run = self.run(workload, step)
        return run.traffic if run and run.outcome is Outcome.DONE else None

    def lack(self, workload: Measurement, step: str) -> str:
        """Says why a workload has no error under this step. The text is empty if it has one."""
        if self.error(workload, step) is not None:
            return ""
        run = self.run(workload, step)
        if run and run.outcome is not Outcome.DONE:
            return run.outcome.value
        if workload.cycles is None:
            return "not timed on the card" if self.mode is PTX else "not counted on the card"
        if step == BANDWIDTH and self.attempted(workload):
            return "no bandwidth measured" if workload.knows_bytes else "bytes not known"
        return "not simulated"

    @cached_property
    def _runs(self) -> dict[tuple[str, str], Run]:
        return {(run.workload, run.step): run for run in self.runs}

    @cached_property
    def _attempted(self) -> set[str]:
        return {run.workload for run in self.runs}


def approximations_of(workloads: Sequence[Measurement]) -> dict[str, list[str]]:
    """Returns each sentence on an approximation, with the names of the workloads that it holds for."""
    found: dict[str, list[str]] = {}
    for one in workloads:
        for sentence in one.approximations.splitlines():
            found.setdefault(sentence, []).append(one.name)
    return found


def _is_count(cycles: float) -> bool:
    return 1 <= cycles < 2**63
