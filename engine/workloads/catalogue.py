"""Every workload, by name."""

from collections.abc import Iterable
from difflib import get_close_matches

from gematlas.engine.workloads import micro_code, micro_core, micro_loads, micro_memory, scored
from gematlas.engine.workloads.case import WorkloadError
from gematlas.engine.workloads.workload import Group, Workload

WORKLOADS: dict[str, Workload] = {
    workload.name: workload
    for workload in (
        *scored.WORKLOADS,
        *micro_memory.WORKLOADS,
        *micro_core.WORKLOADS,
        *micro_loads.WORKLOADS,
        *micro_code.WORKLOADS,
    )
}

SELECTIONS = {
    **{group.value: [name for name, each in WORKLOADS.items() if each.group is group] for group in Group},
    "tuning": [
        name for name, each in WORKLOADS.items() if each.group is not Group.MICRO and not each.held_out
    ],
    "held-out": [name for name, each in WORKLOADS.items() if each.held_out],
}


def workloads_named(names: Iterable[str]) -> list[Workload]:
    """Resolves names of workloads or selections, in the catalogue's order. With no names, it returns all."""
    chosen: set[str] = set()
    for name in list(names) or WORKLOADS:
        if name not in WORKLOADS and name not in SELECTIONS:
            close = get_close_matches(name, [*WORKLOADS, *SELECTIONS], 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise WorkloadError(f"There is no workload {name!r}.{hint} `gematlas bench --list` names them.")
        chosen.update(SELECTIONS.get(name, [name]))
    return [workload for name, workload in WORKLOADS.items() if name in chosen]
