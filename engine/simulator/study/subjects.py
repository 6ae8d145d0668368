"""The two kinds of thing that a campaign simulates: a workload in PTX mode, and a user's trace."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from gematlas.atlas_data.study.model import Group, Measurement
from gematlas.atlas_data.study.timings import Timing
from gematlas.engine.simulator.processes import StoppedError
from gematlas.engine.simulator.running import Log, RunError, Simulation
from gematlas.engine.simulator.study import host
from gematlas.engine.simulator.study.ptx import Program, compile_program
from gematlas.engine.workloads.case import Case, WrongOutputError
from gematlas.engine.workloads.catalogue import WORKLOADS
from gematlas.engine.workloads.workload import Workload


class WrongRunError(RunError):
    """The simulator gave cycles, but its output differs from NumPy's."""


@dataclass(frozen=True)
class WorkloadSubject:
    measurement: Measurement
    program: Program
    case_digest: str
    """The case itself is too large to keep or to send to a node, and is made again for each run."""

    @staticmethod
    def of(workload: Workload, case: Case, timing: Timing, architecture: int) -> "WorkloadSubject":
        program = compile_program(workload.source, architecture)
        return WorkloadSubject(measured(workload, timing, case), program, case.digest)

    @property
    def digest(self) -> str:
        return digest_of(self.case_digest, repr(self.program))

    def run(self, simulation: Simulation, host_program: Path) -> Log:
        case = WORKLOADS[self.measurement.name].case()
        if case.digest != self.case_digest:
            raise StoppedError("The workload is not the one that was planned: GemAtlas or NumPy differs.")
        log = host.run_case(simulation, host_program, self.program, case)
        try:
            case.check(host.read_outputs(case, simulation.export))
        except WrongOutputError as error:
            raise WrongRunError(f"In the simulator, {error}.", log.text) from error
        return log


@dataclass(frozen=True)
class TraceSubject:
    MARK: ClassVar = "trace-"
    """The prefix of every trace's digest."""

    measurement: Measurement
    listing: Path
    """The trace's kernelslist.g."""
    digest: str

    def run(self, simulation: Simulation, host_program: Path) -> Log:
        return simulation.run_traces(self.listing, simulation.export, self.measurement.launches)


Subject = WorkloadSubject | TraceSubject


def measured(workload: Workload, timing: Timing | None, case: Case | None = None) -> Measurement:
    """Describes a workload's timing for a study. Without `case`, its traffic is left unknown."""
    return Measurement(
        workload.name,
        Group(workload.group),
        timing.cycles if timing else None,
        timing.spread if timing else 0.0,
        workload.held_out,
        workload.large,
        case.moved_bytes if case else 0,
        len(case.launches) if case else 1,
    )


def digest_of(*parts: str | Path) -> str:
    """Returns one digest of texts and of the contents of files."""
    whole = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            with part.open("rb") as stream:
                whole.update(hashlib.file_digest(stream, "sha256").digest())
        else:
            whole.update(hashlib.sha256(part.encode()).digest())
    return whole.hexdigest()[:16]
