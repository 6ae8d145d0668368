"""Times an SM's instructions, into the `pipelines` record of its atlas.

One warp that runs a chain of dependent steps shows a latency. Sixteen warps with several chains each show
the interval at which a scheduler issues them. The machine code is checked first, because ptxas may remove or
rewrite a chain.
"""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import PIPELINES
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.model.schema import PIPELINE_INTERVAL, PIPELINE_LATENCY
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.version import installed_version
from gematlas.engine.devices.device import FaultError, LaunchError
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.guard import Guard
from gematlas.engine.measure.samples import robust_sigma
from gematlas.engine.workloads.case import Case, Expected, Values, launch
from gematlas.engine.workloads.stopwatch import Stopwatch
from gematlas.engine.workloads.workload import read_source

# These three are as in pipeline_timer.cu.
_STEPS, _ROUNDS, _SAMPLES = 16, 16, 8
_WARP, _SCHEDULERS, _WARPS_PER_SCHEDULER = 32, 4, 4
_FULL_BLOCK = _WARP * _SCHEDULERS * _WARPS_PER_SCHEDULER
_MAX_SPREAD = 0.2
_METHOD = (
    f"Median difference between loops of {2 * _STEPS} and {_STEPS} steps, by clock stamps in the kernel."
)
_FAMILIES = {"latency": PIPELINE_LATENCY, "interval": PIPELINE_INTERVAL}


@dataclass(frozen=True)
class Step:
    name: str
    opcode: str
    """The machine code must hold an instruction that starts so for each step."""
    since: int = 70
    """The first architecture that has the instruction."""
    kernels: tuple[str, ...] = ("latency", "interval")

    @property
    def of_warpgroup(self) -> bool:
        return self.name.startswith("wgmma")

    def exists_on(self, architecture: int) -> bool:
        return architecture == self.since if self.of_warpgroup else architecture >= self.since

    @property
    def source(self) -> str:
        struct = self.name.title().replace("_", "")
        file, chained = (
            ("pipeline_wgmma", f"Awaited{struct}") if self.of_warpgroup else ("pipeline_steps", struct)
        )
        kernels = {"latency": f"{chained}, 1", "interval": f"{struct}, {struct}::CHAINS"}
        return read_source(file) + "".join(f"TIMED({name}, {kernels[name]})\n" for name in self.kernels)

    def case(self) -> Case:
        threads = {"latency": _WARP * (_SCHEDULERS if self.of_warpgroup else 1), "interval": _FULL_BLOCK}
        cycles = {name: np.zeros((_SAMPLES, 2), np.uint32) for name in self.kernels}
        launches = [launch(name, 1, threads[name], name, "scratch", 0, 1) for name in self.kernels]
        buffers: dict[str, Values] = {**cycles, "scratch": np.zeros((_FULL_BLOCK, 2), np.uint64)}
        return Case(buffers, launches, {name: Expected(zeros) for name, zeros in cycles.items()}, 0, 0)


_LATENCY, _INTERVAL = ("latency",), ("interval",)
STEPS = [
    Step("alu", "SHF"),
    Step("imad", "IMAD"),
    Step("imad_wide", "IMAD.WIDE"),
    Step("mixed", "SHF", kernels=_LATENCY),
    Step("fp32", "FFMA"),
    Step("fp16", "HFMA2"),
    Step("bf16", "HFMA2", 80),
    Step("fp64", "DFMA"),
    Step("mufu", "MUFU"),
    Step("convert", "F2I"),
    Step("pack", "F2FP", 80),
    Step("int_to_float", "I2FP", 86),
    Step("guard", "ISETP", kernels=_LATENCY),
    Step("shuffle", "SHFL"),
    Step("vote", "VOTE"),
    Step("redux", "REDUX", 80),
    Step("uniform", "USHF", 75, _LATENCY),
    Step("ldc", "LDC"),
    Step("uldc", "ULDC", 75, _LATENCY),
    Step("lds_32", "LDS"),
    Step("lds_64", "LDS.64"),
    Step("lds_128", "LDS.128"),
    Step("lds_128_broadcast", "LDS.128"),
    Step("sts_128", "STS.128", kernels=_INTERVAL),
    Step("ldsm", "LDSM", 75),
    Step("atoms", "ATOMS"),
    Step("atoms_conflict", "ATOMS", kernels=_INTERVAL),
    Step("ldg_128", "LDG.E.128"),
    Step("branch", "BRA"),
    Step("jump", "BRA"),
    Step("reconverge", "BSYNC"),
    Step("special", "S2", kernels=_LATENCY),
    Step("barrier", "BAR"),
    Step("fence", "MEMBAR", kernels=_LATENCY),
    Step("store_fence", "MEMBAR", kernels=_LATENCY),
    Step("mma", "HMMA.16816", 80),
    *(Step(f"wgmma_{columns}", f"HGMMA.64x{columns}x16", 90) for columns in (16, 64, 128)),
]


def time_pipelines(stopwatch: Stopwatch, progress: Callable[[float, str], None]) -> Record:
    """Times every step that the card has. A step that fails is inconclusive, and the others are kept."""
    started, clock, guard = datetime.now(UTC), time.perf_counter(), Guard(stopwatch.device)
    major, minor = stopwatch.device.card.compute_capability
    steps = [step for step in STEPS if step.exists_on(10 * major + minor)]
    findings: dict[str, Finding] = {}
    evidence, seen, disturbed, fault = {}, guard.conditions(), "", ""
    progress(0.0, "compiling")
    with ThreadPoolExecutor() as pool:
        audits = [pool.submit(audit, stopwatch, step) for step in steps]
    for done, (step, audited) in enumerate(zip(steps, audits, strict=True)):
        progress(done / len(steps), step.name)
        try:
            if fault:
                raise InconclusiveError(fault)
            audited.result()
            _, loops = guard.run(partial(stopwatch.time, step.source, step.case(), 1, True))
        except FaultError as error:
            # The process can do no more with the card, but the steps so far still stand.
            fault = f"the card failed at the step {step.name}: {error}".rstrip(".")
            findings |= _unknown(step, fault)
        except (InconclusiveError, LaunchError) as error:
            findings |= _unknown(step, error.reason if isinstance(error, LaunchError) else str(error))
        else:
            seen = guard.conditions()
            disturbed = disturbed or str(seen["disturbed"])
            for kernel in step.kernels:
                name, warm = f"{step.name}.{kernel}", loops[kernel][1:].astype(np.int64)
                evidence[name] = Array(warm, ("sample", "loop"), "cycles", "The short loop and the long loop")
                findings |= _finding(step, kernel, warm, name)
    conditions = {
        **seen,
        "disturbed": disturbed,
        "gematlas": installed_version(),
        "started": started.isoformat(timespec="seconds"),
        "seconds": round(time.perf_counter() - clock, 3),
    }
    return Record(PIPELINES, findings, evidence, conditions=conditions)


def _unknown(step: Step, reason: str) -> dict[str, Finding]:
    return {_FAMILIES[kernel](step.name): inconclusive(reason) for kernel in step.kernels}


def audit(stopwatch: Stopwatch, step: Step) -> None:
    """Raises InconclusiveError unless the machine code has an instruction for every step of both loops."""
    for name, code in stopwatch.disassemble(step.source).items():
        # Turing writes LDS.64 as LDS.U.64.
        found = sum(instruction.opcode.replace(".U.", ".").startswith(step.opcode) for instruction in code)
        if name in step.kernels and found < 3 * _STEPS:
            raise InconclusiveError(
                f"the compiler made {found} {step.opcode} instructions of {3 * _STEPS} steps"
            )


def _finding(step: Step, kernel: str, loops: NDArray[np.int64], evidence: str) -> dict[str, Finding]:
    key, warps = _FAMILIES[kernel](step.name), _WARPS_PER_SCHEDULER if kernel == "interval" else 1
    cycles = (loops[:, 1] - loops[:, 0]) / (_STEPS * _ROUNDS * warps)
    median, spread = float(np.median(cycles)), robust_sigma(cycles)
    if not spread < _MAX_SPREAD * median < _MAX_SPREAD * key.domain.high:
        return key.inconclusive(f"a step took {median:.1f} cycles, with a spread of {spread:.1f}", evidence)
    return key.measured(round(median, 2), _METHOD, evidence, uncertainty=round(spread, 2))
