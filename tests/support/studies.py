"""A study of made-up cycles, whose scores can be worked out by hand."""

from dataclasses import replace

from gematlas.atlas_data.study.model import TRACED, Bandwidth, Group, Measurement, Outcome, Run, Study
from gematlas.atlas_data.study.stored import study_record
from gematlas.atlas_data.study.traffic import Traffic

WORKLOADS = [
    Measurement("norm", Group.LLM, 1000, 10, held_out=True, bytes=50_000),
    Measurement("rope", Group.LLM, 2000, 20, held_out=True, bytes=250_000),
    Measurement("spmv", Group.CLASSIC, 4000, 40, held_out=True, large=True, bytes=100_000, launches=2),
    Measurement("gemv", Group.LLM, 8000, 80, bytes=350_000),
    Measurement("empty", Group.MICRO, 500, 5),
]
CYCLES = {
    "baseline": [1500, 3000, 2000, 4000, 500],
    "l1": [1400, 2800, 2400, 4800, 500],
    "l2": [1200, 1600, 3200, 7200, 500],
    "constant": [1100, 1600, 5200, 8000, 1000],
    "stock": [1300, 2600, 2800, 5600, 500],
    "random-hash": [1250, 2500, 3000, 6000, 500],
}
"""The full model is off by +10, −20 and +30% on the held-out half."""


def study_of(atlas, **spoilt):
    """`norm=Outcome.FAILED` spoils its run of the full model, and `norm=None` drops all its runs."""
    runs = [
        Run(workload.name, step, Outcome.DONE, cycles, f"{workload.name}-{step}", 1.5)
        for step, row in CYCLES.items()
        for workload, cycles in zip(WORKLOADS, row, strict=True)
        if spoilt.get(workload.name, True)
    ]
    runs = [
        replace(run, outcome=spoilt[run.workload], note="it broke")
        if run.workload in spoilt and run.step == "constant"
        else run
        for run in runs
    ]
    return Study(
        atlas, WORKLOADS, runs, "Sim 4.2", Bandwidth(500, 100), "Timed.", "2026-01-02T03:04:05+00:00"
    )


def with_study(atlas, of=None, **spoilt):
    return atlas.with_record(study_record(study_of(of or atlas, **spoilt)))


COUNTED = Traffic(dram_read_bytes=32_000, l1_hit_sectors=500, l1_miss_sectors=1500, l2_read_sectors=2000)
SIMULATED = Traffic(dram_read_bytes=40_000, l1_hit_sectors=700, l1_miss_sectors=1300, l2_read_sectors=1600)
"""DRAM reads are off by +25%, L2 reads by −20%, and the hit rates by +10 and −28.125 points."""


def traced_study_of(atlas, **spoilt):
    """The cycles of `study_of`, but for `gemv`, which is 10% too slow. `spmv` is approximate."""
    study = study_of(atlas, **spoilt)
    operators = [
        replace(one, group=Group.LLM, spread=0, summary="PyTorch: A sum", traffic=COUNTED)
        for one in WORKLOADS[:4]
    ]
    operators[2] = replace(operators[2], tensor_cores=True, approximations="No clusters.\nNo multicast.")
    runs = [
        replace(run, traffic=SIMULATED, cycles=8800 if run.cycles == 8000 else run.cycles)
        for run in study.runs
        if run.step in TRACED.steps and run.workload != "empty"
    ]
    return replace(study, workloads=operators, runs=runs, mode=TRACED, note="It was built with -O3.")


def with_traced_study(atlas, of=None, **spoilt):
    return atlas.with_record(study_record(traced_study_of(of or atlas, **spoilt)))
