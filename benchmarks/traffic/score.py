"""Scores the traffic model on what collect.py gathered: `python score.py FOLDER CARD_ATLAS PART...`.

A part is `tuning`, `held-out`, `gemm-tuning` or `gemm-held-out`. It prints Markdown tables, and needs no GPU.
Each case is scored by its launch with the most DRAM reads. The counters come from another run of the
program than the trace, whose pages may lie elsewhere, so all pages are taken to be contiguous.
"""

import json
import sys
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from statistics import mean, median

from gematlas.atlas_data import load
from gematlas.atlas_data.traces import open_trace
from gematlas.engine.traffic.advice.changes import changes_of
from gematlas.engine.traffic.advice.search import advise
from gematlas.engine.traffic.model import count_traffic, explain_kernel
from gematlas.engine.traffic.options import Control, Options
from gematlas.engine.traffic.patterns.gemm import Gemm
from gematlas.engine.traffic.results import NSIGHT_COUNTERS

MIB = 1 << 20
FIELDS = ("dram_read_bytes", "l2_hit_rate", "l2_read_bytes", "far_bytes", "dram_write_bytes", "l1_hit_rate")
OCCUPANCY_LIMITS = [f"launch__occupancy_limit_{of}" for of in ("blocks", "registers", "shared_mem", "warps")]


def measured(counters, field):
    value = counters[NSIGHT_COUNTERS[field]]
    return value / 100 if field.endswith("_rate") else 32 * value


def errors(counts, counters):
    """In per cent of the measured bytes, or in points of a hit rate."""
    pairs = {field: (getattr(counts, field), measured(counters, field)) for field in FIELDS}
    return {
        field: 100 * (ours - theirs if field.endswith("_rate") else ours / max(theirs, 1) - 1)
        for field, (ours, theirs) in pairs.items()
    }


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def signed(error):
    return [f"{error[field]:+.1f}" for field in FIELDS]


def summarise(title, rows):
    for name, average in (("mean", mean), ("median", median)):
        sizes = (f"{average(abs(each[field]) for each in rows):.1f}" for field in FIELDS)
        row(f"{title}, {name} absolute error", "", "", *sizes)


def score_cases(folder, atlas, part):
    results = {control: [] for control in (None, *Control)}
    row("Case", "DRAM reads, MiB", "Compulsory, MiB", *FIELDS)
    with open_trace(folder / f"{part}.h5") as trace:
        for name, launches in json.loads((folder / f"{part}.json").read_text()).items():
            counters = max(launches, key=lambda launch: measured(launch, "dram_read_bytes"))
            kernel = replace(trace.kernels[counters["launch"]], pages=None)
            traffic = explain_kernel(atlas, kernel)
            results[None].append(errors(traffic, counters))
            for control in Control:
                results[control].append(
                    errors(count_traffic(atlas, kernel, Options(control=control)), counters)
                )
            sizes = measured(counters, "dram_read_bytes"), traffic.causes.compulsory_bytes
            row(name, *(f"{size / MIB:.1f}" for size in sizes), *signed(results[None][-1]))
    for control, rows in results.items():
        summarise(control or "the atlas", rows)


def gemm_of(run):
    shape = {name: run[name] for name in ("m", "n", "k", "group")}
    return Gemm(**shape, tile=tuple(run["tile"]), resident=int(min(run[name] for name in OCCUPANCY_LIMITS)))


def advised_group(atlas, pattern):
    traffic = explain_kernel(atlas, pattern.kernel(atlas.card))
    changes = [change for change in changes_of(atlas, pattern, traffic) if change.name == "group"]
    suggestions = advise(atlas, traffic, changes).suggestions
    return int(suggestions[0].variant.value) if suggestions else pattern.group


def score_gemms(folder, atlas, half):
    runs = [run for run in json.loads((folder / "gemm.json").read_text()) if run["half"] == half]
    results = []
    row("Pattern", "DRAM reads, MiB", "Time, µs", *FIELDS)
    for run in runs:
        results.append(errors(count_traffic(atlas, gemm_of(run).kernel(atlas.card)), run))
        reads, time = measured(run, "dram_read_bytes") / MIB, 1e6 * run["seconds"]
        row(gemm_of(run).text.partition(":order")[0], f"{reads:.0f}", f"{time:.0f}", *signed(results[-1]))
    summarise("the pattern", results)
    row(
        "Shape",
        "Advised group",
        "Fastest group",
        "Advised, behind the fastest",
        "Group 1, behind the fastest",
    )
    for pattern, own in groupby(runs, lambda run: gemm_of(run | {"group": 1})):
        times, group = {run["group"]: run["seconds"] for run in own}, advised_group(atlas, pattern)
        behind = (
            f"{times[g] / min(times.values()) - 1:.1%}" if g in times else "not timed" for g in (group, 1)
        )
        row(pattern.text.partition(":element")[0], group, min(times, key=times.get), *behind)


if __name__ == "__main__":
    folder, atlas = Path(sys.argv[1]), load(sys.argv[2])
    for part in sys.argv[3:]:
        if part.startswith("gemm-"):
            score_gemms(folder, atlas, part.removeprefix("gemm-"))
        else:
            score_cases(folder, atlas, part)
