"""Made-up studies, for tests only."""

import numpy as np

from gematlas.atlas_data.study.model import Bandwidth, Group, Measurement, Outcome, Run, Study

ERRORS = {"baseline": 0.45, "l1": 0.42, "l2": 0.14, "constant": 0.12, "stock": 0.25, "random-hash": 0.15}


def made_up_study(atlas, count=28):
    rng = np.random.default_rng(1)
    workloads, runs = [], []
    for index in range(count):
        size = int(2 ** rng.uniform(20, 22 if index > 3 else 25))
        cycles = float(round((3000 + size / 1200) * rng.uniform(1, 1.8)))
        group = Group.CLASSIC if index % 7 in (2, 5) else Group.LLM
        name = f"{('norm', 'paged_attention', 'stencil', 'moe_gather')[index % 4]}_{index}"
        workloads.append(Measurement(name, group, cycles, cycles / 80, index % 2 == 1, index < 4, size))
        shared = rng.normal()
        for step, error in ERRORS.items():
            simulated = round(cycles * np.exp(error * (shared + 0.3 * rng.normal())))
            runs.append(Run(name, step, Outcome.DONE, simulated, f"{index:02x}{step}", 20.0))
    workloads.append(Measurement("empty", Group.MICRO, 3000.0, 10.0))
    return Study(atlas, workloads, runs, "GPGPU-Sim 4.2.0", Bandwidth(3000, 1200), "Made up.")
