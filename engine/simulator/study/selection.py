"""Chooses the workloads that a campaign simulates."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, TypeVar

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.schema import WORKLOAD_CYCLES
from gematlas.atlas_data.study.model import PTX, Group, Measurement, Mode
from gematlas.atlas_data.study.timings import RECORD, timings
from gematlas.engine.devices.cuda.compiler import nvrtc_version
from gematlas.engine.operators.catalogue import Operator
from gematlas.engine.simulator.study.subjects import WorkloadSubject, measured
from gematlas.engine.workloads.case import WorkloadError
from gematlas.engine.workloads.catalogue import WORKLOADS, workloads_named
from gematlas.engine.workloads.workload import Workload

Scored = TypeVar("Scored", Workload, Operator)


def chosen_workloads(names: Sequence[str], held_out: bool) -> list[Workload]:
    """Resolves names to workloads. The default is the scored ones, and held-out ones need `held_out`."""
    return without_held_out(workloads_named(names or ["llm", "classic"]), names, held_out)


def without_held_out(chosen: list[Scored], names: Sequence[str], held_out: bool) -> list[Scored]:
    """Leaves out the held-out half, unless it is asked for. Naming one of its members is then an error."""
    if held_out or "held-out" in names:
        return chosen
    if named := [workload.name for workload in chosen if workload.held_out and workload.name in names]:
        raise WorkloadError(
            f"{named[0]} is held out: a model that is improved after seeing it is no longer tested by it. "
            "If the model is final, add --held-out."
        )
    return [workload for workload in chosen if not workload.held_out]


@dataclass
class Timed:
    """The workloads whose cycles on the card an atlas holds."""

    mode: ClassVar[Mode] = PTX

    atlas: Atlas
    _found: dict[str, WorkloadSubject | str] = field(default_factory=dict)

    def subject(self, name: str) -> WorkloadSubject | str:
        """Returns the workload ready for simulating, or the reason why it cannot be simulated."""
        if name not in self._found:
            self._found[name] = self._make(name)
        return self._found[name]

    @property
    def method(self) -> str:
        timed = next(iter(timings(self.atlas)), None)
        return self.atlas.findings[WORKLOAD_CYCLES(timed)].method if timed else ""

    def scored(self, simulated: Collection[str]) -> list[Measurement]:
        cycles = timings(self.atlas)
        return [
            measured(workload, cycles.get(name))
            for name, workload in WORKLOADS.items()
            if name in simulated or Group(workload.group) is not Group.MICRO
        ]

    def compiler_warning(self) -> str:
        """Returns a warning if this NVRTC is not the one that `bench` used, since its code may differ."""
        theirs, ours = self.atlas.records[RECORD].conditions.get("nvrtc"), nvrtc_version()
        if theirs in (None, ours):
            return ""
        return (
            f"The card ran NVRTC {theirs}'s code, and this is {ours}. Install {theirs} to simulate that code."
        )

    def _make(self, name: str) -> WorkloadSubject | str:
        timing = timings(self.atlas).get(name)
        if timing is None or name not in WORKLOADS:
            return "not timed on the card"
        workload, (major, minor) = WORKLOADS[name], self.atlas.card.compute_capability
        case = workload.case()
        if workload.digest(case) != timing.digest:
            return "timed with other code or data than this GemAtlas has"
        return WorkloadSubject.of(workload, case, timing, 10 * major + minor)
