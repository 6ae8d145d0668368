"""Stores a study in an atlas, as a record that depends on no probe, so that no new run outdates it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gematlas.atlas_data.model.atlas import STUDY, Atlas
from gematlas.atlas_data.model.record import Record, Scalar
from gematlas.atlas_data.study.basis import basis_arrays, read_basis
from gematlas.atlas_data.study.findings import study_findings
from gematlas.atlas_data.study.model import (
    MAX_WORKLOADS,
    STEPS,
    Bandwidth,
    Group,
    Measurement,
    Outcome,
    Run,
    Study,
)
from gematlas.atlas_data.study.tables import score_maps, workload_maps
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
    if study.bandwidth:
        conditions |= vars(study.bandwidth)
    evidence = {
        **_table("workload", _WORKLOAD, study.workloads),
        **_table("run", _RUN, study.runs),
        **basis_arrays(study.basis),
    }
    maps = score_maps(study) | workload_maps(study)
    return Record(STUDY, study_findings(study), evidence, maps, conditions=conditions)


def read_study(atlas: Atlas) -> Study | None:
    if STUDY not in atlas.records:
        return None
    arrays, conditions = atlas.records[STUDY].evidence, atlas.records[STUDY].conditions
    try:
        workloads = [
            Measurement(**{**row, "group": Group(row["group"])})
            for row in _rows("workload", _WORKLOAD, arrays)
        ]
        runs = [Run(**{**row, "outcome": Outcome(row["outcome"])}) for row in _rows("run", _RUN, arrays)]
        bandwidth = None
        if "launch_cycles" in conditions:
            bandwidth = Bandwidth(float(conditions["launch_cycles"]), float(conditions["bytes_per_cycle"]))
        simulator, method, made = (str(conditions[name]) for name in ("simulator", "method", "started"))
        return Study(read_basis(arrays), workloads, runs, simulator, bandwidth, method, made)
    except KeyError as error:
        raise AtlasError(f"The study in this atlas is damaged: it lacks {error}.") from error
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise AtlasError(f"The study in this atlas is damaged: {error}.") from error


def _table(axis: str, columns: Columns, rows: Sequence[Any]) -> dict[str, Array]:
    return {
        f"{axis}_{name}": Array(np.array([getattr(row, name) for row in rows], kind), (axis,), unit, meaning)
        for name, (kind, unit, meaning) in columns.items()
    }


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
        yield {**row, "cycles": None if math.isnan(row["cycles"]) else row["cycles"]}
