"""Chooses the workloads that a campaign simulates."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.study.timings import RECORD, timings
from gematlas.engine.devices.cuda.compiler import nvrtc_version
from gematlas.engine.simulator.study.subjects import WorkloadSubject
from gematlas.engine.workloads.case import WorkloadError
from gematlas.engine.workloads.catalogue import WORKLOADS, workloads_named
from gematlas.engine.workloads.workload import Workload


def chosen_workloads(names: Sequence[str], held_out: bool) -> list[Workload]:
    """Resolves names to workloads. The default is the scored ones, and held-out ones need `held_out`."""
    chosen = workloads_named(names or ["llm", "classic"])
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

    atlas: Atlas
    _found: dict[str, WorkloadSubject | str] = field(default_factory=dict)

    def subject(self, name: str) -> WorkloadSubject | str:
        """Returns the workload ready for simulating, or the reason why it cannot be simulated."""
        if name not in self._found:
            self._found[name] = self._make(name)
        return self._found[name]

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
