"""What a campaign simulates: a workload in PTX mode, a trace of Accel-Sim's tracer, or one of ours."""

import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, NamedTuple

from gematlas.atlas_data.study.model import Group, Measurement
from gematlas.atlas_data.study.timings import Timing
from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.simulator.processes import StoppedError
from gematlas.engine.simulator.running import Log, RunError, Simulation, TimeLimitError
from gematlas.engine.simulator.study import host
from gematlas.engine.simulator.study.digests import digest_of
from gematlas.engine.simulator.study.exported import Exported
from gematlas.engine.simulator.study.ptx import Program, compile_program
from gematlas.engine.simulator.study.statistics import simulated_traffic
from gematlas.engine.workloads.case import Case, WrongOutputError
from gematlas.engine.workloads.catalogue import WORKLOADS
from gematlas.engine.workloads.workload import Workload

_BYTES_PER_INSTRUCTION = 6
"""The simulator takes about as long for one warp instruction as for streaming this many bytes."""


class WrongRunError(RunError):
    """The simulator gave cycles, but its output differs from NumPy's."""


class RefusedRunError(RunError):
    """A kernel could not be exported, so the simulator was not started."""


class Simulated(NamedTuple):
    log: Log
    traffic: Traffic | None = None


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

    @property
    def work(self) -> int:
        """A guess at how long it takes to simulate, as a number of streamed bytes."""
        return self.measurement.bytes

    def run(self, simulation: Simulation, host_program: Path) -> Simulated:
        case = WORKLOADS[self.measurement.name].case()
        if case.digest != self.case_digest:
            raise StoppedError("The workload is not the one that was planned: GemAtlas or NumPy differs.")
        log = host.run_case(simulation, host_program, self.program, case)
        try:
            case.check(host.read_outputs(case, simulation.export))
        except WrongOutputError as error:
            raise WrongRunError(f"In the simulator, {error}.", log.text) from error
        return Simulated(log)


@dataclass(frozen=True)
class TraceSubject:
    MARK: ClassVar = "trace-"
    """The prefix of every trace's digest."""

    measurement: Measurement
    listing: Path
    """The trace's kernelslist.g."""
    digest: str

    @property
    def work(self) -> int:
        return self.measurement.bytes

    def run(self, simulation: Simulation, host_program: Path) -> Simulated:
        return Simulated(simulation.run_traces(self.listing, simulation.export, self.measurement.launches))


@dataclass(frozen=True)
class RecordedSubject:
    measurement: Measurement
    kernels: tuple[Exported, ...]
    digest: str
    refusal: str = ""

    @property
    def work(self) -> int:
        return sum(
            one.instructions * _BYTES_PER_INSTRUCTION + one.sectors.total * SECTOR for one in self.kernels
        )

    def run(self, simulation: Simulation, host_program: Path) -> Simulated:
        """Starts a simulator for each kernel, since Nsight Compute flushes the caches before each."""
        if self.refusal:
            raise RefusedRunError(self.refusal, "")
        deadline, texts, traffics = time.monotonic() + simulation.seconds, [], []
        for kernel in self.kernels:
            limited = replace(simulation, seconds=deadline - time.monotonic())
            try:
                log = limited.run_traces(kernel.listing, simulation.export)
            except TimeLimitError as error:
                raise TimeLimitError.after(simulation.seconds, error.log) from None
            texts.append(log.text)
            traffics.append(simulated_traffic(log, kernel.sectors))
        known = list(filter(None, traffics))
        return Simulated(Log("".join(texts)), Traffic.total(known) if len(known) == len(texts) else None)


Subject = WorkloadSubject | TraceSubject | RecordedSubject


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
