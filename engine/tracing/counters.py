"""Runs a traced program again under Nsight Compute, for each launch's cycles and instruction counts."""

import csv
import os
import re
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES, Counters
from gematlas.atlas_data.traces.kernel import Numbers
from gematlas.atlas_data.traces.writing import TraceWriter
from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.nsight import find_profiler
from gematlas.engine.tracing.collector import Collector, Recorded, Selection, is_nccl

_LOADS = [f"l1tex__t_sectors_pipe_lsu_mem_{space}_op_ld_lookup" for space in ("global", "local")]
_SUMS = {
    "cycles": (1.0, ["gpc__cycles_elapsed.max"]),
    "clock_mhz": (1e-6, ["gpc__cycles_elapsed.avg.per_second"]),
    "dram_read_bytes": (SECTOR, ["dram__sectors_read.sum"]),
    "dram_write_bytes": (SECTOR, ["dram__sectors_write.sum"]),
    "l1_hit_sectors": (1.0, [f"{loads}_hit.sum" for loads in _LOADS]),
    "l1_miss_sectors": (1.0, [f"{loads}_miss.sum" for loads in _LOADS]),
    "l2_read_sectors": (1.0, ["lts__t_sectors_srcunit_tex_op_read.sum"]),
    "warp_instructions": (1.0, ["smsp__inst_executed.sum"]),
}
"""Each field of `Counters` is a factor times a sum of metrics."""
_EXECUTIONS = "inst_executed"
_INSTANCE = re.compile(r"(0x[0-9a-f]+): ([\d,]+)")
"""An instruction's address and count, as in `30 (0x7f00: 10; 0x7f10: 20)`."""
_GRID = [f"launch__grid_dim_{axis}" for axis in "xyz"]

Row = Mapping[str, str]


def add_counters(
    command: Sequence[str],
    status: int,
    selection: Selection,
    collector: Collector,
    writer: TraceWriter,
    announce: Callable[[], None],
) -> list[str]:
    """Adds the counters to the trace, and returns a sentence if some launches have none."""
    try:
        if status:
            raise UnsupportedError("the program failed, so it was not run again")
        if any(map(is_nccl, collector.wanted_names)):
            raise UnsupportedError("Nsight Compute can deadlock a program that uses NCCL")
        profiler = [find_profiler(), *_filter(selection, collector)]
        announce()
        rows = _profile(profiler, command)
    except UnsupportedError as error:
        return [f"There are no counters: {error}."]
    lacking = 0
    for launch in collector.recorded:
        try:
            writer.add_counters(launch.kernel, *_counts(rows[launch.place], launch))
        except (LookupError, ValueError):
            lacking += 1
    if not lacking:
        return []
    return [
        f"There are no counters for {lacking:,} of {len(collector.recorded):,} launches: under Nsight "
        "Compute, the program launched other kernels, or they could not be counted."
    ]


def _filter(selection: Selection, collector: Collector) -> list[str]:
    """The options with which Nsight Compute numbers launches as the trace does."""
    launches = max(launch.place for launch in collector.recorded) + 1
    options = ["--launch-skip", str(selection.skip), "--launch-count", str(launches)]
    if selection.labelled:
        options += ["--profile-from-start", "off"]
    if not all(collector.wanted_names.values()):
        names = "|".join(re.escape(name) for name, wanted in collector.wanted_names.items() if wanted)
        options += ["--kernel-name-base", "mangled", "--kernel-name", f"regex:^({names})$"]
    return options


def _profile(profiler: Sequence[str], command: Sequence[str]) -> list[Row]:
    metrics = [_EXECUTIONS, *_GRID, *(metric for _, metrics in _SUMS.values() for metric in metrics)]
    options = ["--cache-control", "all", "--clock-control", "none", "--metrics", ",".join(metrics)]
    options += ["--csv", "--page", "raw", "--print-units", "base", "--print-metric-instances", "details"]
    with TemporaryDirectory(prefix="gematlas-") as folder:
        log = Path(folder, "counters.csv")
        try:
            # The program has shown its output once already. The profiler prints numbers by locale.
            subprocess.run(
                [*profiler, *options, "--print-kernel-base", "mangled", "--log-file", log, *command],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"LC_ALL": "C"},
            )
            text = log.read_text("utf-8", "replace")
        except OSError as error:
            raise UnsupportedError(f"Nsight Compute did not run ({error.strerror})") from error
        except KeyboardInterrupt as error:
            raise UnsupportedError("the run under Nsight Compute was interrupted") from error
    if "ERR_NVGPUCTRPERM" in text:
        raise UnsupportedError("the driver keeps performance counters from this user (ERR_NVGPUCTRPERM)")
    csv.field_size_limit(sys.maxsize)
    lines = text.splitlines()
    # The first row has the units.
    if rows := list(csv.DictReader(line for line in lines if line.startswith('"')))[1:]:
        return [*rows]
    errors = [line.removeprefix("==ERROR==").strip(" .") for line in lines if line.startswith("==ERROR==")]
    raise UnsupportedError(f"Nsight Compute said: {errors[0]}" if errors else "Nsight Compute saw no launch")


def _counts(row: Row, launch: Recorded) -> tuple[Counters, Numbers]:
    """Raises LookupError or ValueError if the row is not that of this launch, or lacks a count."""

    def value(metric: str) -> float:
        return float(row[metric].partition("(")[0].replace(",", ""))

    if (row["Kernel Name"], tuple(map(value, _GRID))) != (launch.name, launch.grid):
        raise LookupError(launch.name)
    listed = {int(pc, 16): int(count.replace(",", "")) for pc, count in _INSTANCE.findall(row[_EXECUTIONS])}
    counts = {pc: count for pc, count in listed.items() if count}
    if sum(counts.values()) != value(_EXECUTIONS):
        raise ValueError("the list of instructions is not complete")
    # A kernel's first instruction always runs. The list may also hold functions that it never called.
    executions, start = np.zeros(launch.instructions, np.int64), min(counts)
    for pc, count in counts.items():
        executions[(pc - start) // INSTRUCTION_BYTES] = count
    sums = {name: factor * sum(map(value, metrics)) for name, (factor, metrics) in _SUMS.items()}
    return Counters(**sums), executions
