"""Stores a study in an atlas, as a record that depends on no probe, so that no new run outdates it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.record import Record, Scalar
from gematlas.atlas_data.study.basis import basis_arrays, read_basis
from gematlas.atlas_data.study.findings import study_findings
from gematlas.atlas_data.study.model import (
    MAX_WORKLOADS,
    MODES,
    PTX,
    STEPS,
    Bandwidth,
    Group,
    Measurement,
    Mode,
    Outcome,
    Run,
    Study,
)
from gematlas.atlas_data.study.tables import score_maps, workload_maps
from gematlas.atlas_data.study.traffic import Traffic
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.version import installed_version

Columns = Mapping[str, tuple[type, str, str]]
"""Each field's type, unit and description."""

_WORKLOAD: Columns = {
    "name": (str, "", "The workloads and microbenchmarks."),
    "group": (str, "", "llm, classic, micro or trace."),
    "cycles": (float, "cycles", "Cycles on the card; NaN if it was not timed."),
    "spread": (float, "cycles", "The spread of the card's repeats."),
    "held_out": (bool, "", "Whether it was kept unseen while the model was made."),
    "large": (bool, "", "Whether it passes 30 MB or reuses data across partitions."),
    "bytes": (int, "B", "Its compulsory traffic; 0 for a trace that came without it."),
    "launches": (int, "", "Its kernel launches."),
}
_RUN: Columns = {
    "workload": (str, "", "The workload of each run of the simulator."),
    "step": (str, "", "The step whose config it ran under."),
    "outcome": (str, "", "done, wrong output, failed or timed out."),
    "cycles": (float, "cycles", "Simulated cycles. They count only if the outcome is done."),
    "digest": (str, "", "A digest of everything that the cycles depend on."),
    "seconds": (float, "s", "How long the simulator took."),
    "note": (str, "", "Why it is not done."),
}
_TRAFFIC: Columns = {
    "dram_read_bytes": (float, "B", "The bytes read from DRAM; NaN if unknown."),
    "l1_hit_sectors": (float, "", "The sectors of loads that hit in L1."),
    "l1_miss_sectors": (float, "", "The sectors of loads that missed or bypassed L1."),
    "l2_read_sectors": (float, "", "The sectors that SMs read from L2."),
}
_TRACED_WORKLOAD: Columns = {
    **_WORKLOAD,
    "name": (str, "", "The operators."),
    "cycles": (float, "cycles", "Nsight Compute's cycles, summed over its kernels; NaN without counters."),
    "large": (bool, "", "Whether its working set tests L2's capacity or copies."),
    "tensor_cores": (bool, "", "Whether it uses tensor cores."),
    "summary": (str, "", "Its library and what it computes."),
    "other_card": (str, "", "The card that ran it, if that is not the study's."),
    "libraries": (str, "", "The libraries that the traced program had imported, with their versions."),
    "approximations": (str, "", "A line for each way in which its trace departs from what the card ran."),
    **_TRAFFIC,
}
_TRACED_RUN: Columns = {
    **_RUN,
    "outcome": (str, "", "done, refused, failed or timed out."),
    **_TRAFFIC,
}
_KINDS = {str: "U", float: "f", bool: "b", int: "iu"}


def study_record(study: Study) -> Record:
    conditions: dict[str, Scalar] = {
        "card": study.basis.card.title,
        "card_identity": study.basis.card.identity,
        "simulator": study.simulator,
        "method": study.method,
        "started": study.made,
        "gematlas": installed_version(),
    }
    if study.note:
        conditions["note"] = study.note
    if study.bandwidth:
        conditions |= vars(study.bandwidth)
    workload_columns, run_columns = _columns(study.mode)
    evidence = {
        **_table("workload", workload_columns, study.workloads),
        **_table("run", run_columns, study.runs),
        **basis_arrays(study.basis),
    }
    maps = score_maps(study) | workload_maps(study)
    return Record(study.mode.record, study_findings(study), evidence, maps, conditions=conditions)


def modes_of(atlas: Atlas) -> list[Mode]:
    """Returns the modes of which the atlas has a study."""
    return [mode for mode in MODES if mode.record in atlas.records]


def read_study(atlas: Atlas, mode: Mode = PTX) -> Study | None:
    if mode.record not in atlas.records:
        return None
    arrays, conditions = atlas.records[mode.record].evidence, atlas.records[mode.record].conditions
    workload_columns, run_columns = _columns(mode)
    try:
        workloads = [
            Measurement(**{**row, "group": Group(row["group"])})
            for row in _rows("workload", workload_columns, arrays)
        ]
        runs = [
            Run(**{**row, "outcome": Outcome(row["outcome"])}) for row in _rows("run", run_columns, arrays)
        ]
        bandwidth = None
        if "launch_cycles" in conditions:
            bandwidth = Bandwidth(float(conditions["launch_cycles"]), float(conditions["bytes_per_cycle"]))
        simulator, method, made = (str(conditions[name]) for name in ("simulator", "method", "started"))
        note = str(conditions.get("note", ""))
        return Study(read_basis(arrays), workloads, runs, simulator, bandwidth, method, made, mode, note)
    except KeyError as error:
        raise AtlasError(f"The {mode.title} in this atlas is damaged: it lacks {error}.") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise AtlasError(f"The {mode.title} in this atlas is damaged: {error}.") from error


def _columns(mode: Mode) -> tuple[Columns, Columns]:
    return (_WORKLOAD, _RUN) if mode is PTX else (_TRACED_WORKLOAD, _TRACED_RUN)


def _table(axis: str, columns: Columns, rows: Sequence[Any]) -> dict[str, Array]:
    return {
        f"{axis}_{name}": Array(np.array([_cell(row, name) for row in rows], kind), (axis,), unit, meaning)
        for name, (kind, unit, meaning) in columns.items()
    }


def _cell(row: Measurement | Run, name: str) -> Any:
    return row.traffic and getattr(row.traffic, name) if name in _TRAFFIC else getattr(row, name)


def _rows(axis: str, columns: Columns, arrays: Mapping[str, Array]) -> Iterator[dict[str, Any]]:
    values = []
    for name, (kind, _, _) in columns.items():
        data = arrays[f"{axis}_{name}"].data
        if data.ndim != 1 or (data.size and data.dtype.kind not in _KINDS[kind]):
            raise TypeError(f"{axis}_{name} is not a list of type {kind.__name__}")
        if data.size > MAX_WORKLOADS * len(STEPS):
            raise ValueError(f"{axis}_{name} is longer than any study's")
        values.append(data.tolist())
    if len({len(column) for column in values}) > 1:
        raise ValueError(f"its {axis} arrays differ in length")
    for cells in zip(*values, strict=True):
        row = dict(zip(columns, cells, strict=True))
        counts = [row.pop(name, math.nan) for name in _TRAFFIC]
        row["traffic"] = None if any(map(math.isnan, counts)) else Traffic(*counts)
        yield {**row, "cycles": None if math.isnan(row["cycles"]) else row["cycles"]}
