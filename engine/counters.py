"""Cross-checks the slice hash with Nsight Compute's counters, where the driver allows them.

The profiler counts atomics in each slice, and reports the largest count and the sum. If all lines that the
hash gives to one slice do lie in one, the two are equal. Run as a module, this is the profiled program.
"""

import csv
import shutil
import subprocess
import sys
from dataclasses import dataclass
from os import PathLike

import numpy as np

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.errors import GemAtlasError
from gematlas.atlas_data.operations import Op
from gematlas.atlas_data.store import load, resolve
from gematlas.atlas_data.units import LINE
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.devices.opening import open_device
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.harness import Bench
from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.mapping import bench_map, known_hash

_COUNTER = "lts__t_sectors_srcunit_tex_op_atom"
_LINES = 2048
_PASSES = 256
"""The atomics with which a launch claims its SMs fall in other slices: these drown them."""
_SINGLE = 0.998
_CONTROL_SPREAD = 0.02
_PATIENCE_SECONDS = 300
_OUR_FAILURE = "gematlas: "


@dataclass(frozen=True)
class CounterCheck:
    shares: dict[int, float]
    """For each slice tried, the share of the atomics on its predicted lines that the busiest slice served."""
    control: float
    """The same for the lines of two slices together, where it must be a half."""

    @property
    def single(self) -> int:
        return sum(share >= _SINGLE for share in self.shares.values())

    @property
    def passed(self) -> bool:
        return self.single == len(self.shares) and abs(self.control - 0.5) <= _CONTROL_SPREAD


def check_counters(source: str | PathLike[str], device: str) -> CounterCheck:
    """Tries every slice. Raises UnsupportedError where counters cannot be read."""
    if device.strip().lower().startswith("twin"):
        raise UnsupportedError("a twin has no hardware counters")
    if (profiler := shutil.which("ncu")) is None:
        raise UnsupportedError("Nsight Compute (ncu) is not on the PATH")
    atlas = load(source)
    known_hash(atlas)
    command = [
        *(profiler, "--clock-control", "none", "--cache-control", "none", "--csv", "--print-units", "base"),
        *("--kernel-name", "program", "--metrics", f"{_COUNTER}.max,{_COUNTER}.sum"),
        *(sys.executable, "-P", "-m", __name__, str(resolve(source)), device),
    ]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnsupportedError(f"Nsight Compute did not run to its end: {error}") from error
    *shares, control = _read_shares(done.stdout + "\n" + done.stderr, atlas.value("l2.slices") + 1)
    return CounterCheck(dict(enumerate(shares)), control)


def _read_shares(output: str, launches: int) -> list[float]:
    lines = output.splitlines()
    if "ERR_NVGPUCTRPERM" in output:
        raise UnsupportedError("the driver keeps performance counters from this user (ERR_NVGPUCTRPERM)")
    if ours := [line.removeprefix(_OUR_FAILURE) for line in lines if line.startswith(_OUR_FAILURE)]:
        raise InconclusiveError(f"under Nsight Compute: {ours[0]}")
    counts: dict[str, list[float]] = {f"{_COUNTER}.max": [], f"{_COUNTER}.sum": []}
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        digits = (row.get("Metric Value") or "").replace(",", "")
        if row.get("Metric Name") in counts and digits.isdecimal():
            counts[row["Metric Name"]].append(int(digits))
    busiest, total = counts.values()
    if len(busiest) != launches or len(total) != launches or not all(total):
        errors = [line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")]
        raise UnsupportedError(
            f"Nsight Compute gave no counts: {errors[0] if errors else 'it did not say why'}"
        )
    return [most / every for most, every in zip(busiest, total, strict=True)]


def hammering(bench: Bench) -> list[Program]:
    """Atomics on predicted lines from all over the buffer: for each slice, and last for two together."""
    pages, atlas = bench_map(bench), bench.atlas
    slices, offsets = range(atlas.value("l2.slices")), np.arange(0, pages.size, LINE)
    predicted = pages.slices(offsets)
    if not np.isin(slices, predicted).all():
        raise InconclusiveError("the hash gives no line to one of the slices")
    lines = [bench.rng.choice(offsets[predicted == slice], _LINES) for slice in slices]
    programs = []
    for slice, table in zip([*slices, slices[0]], [*lines, np.concatenate(lines[:2])], strict=True):
        programs.append(Program(table))
        for _ in range(_PASSES):
            programs[-1].over(Op.ATOMIC, _home_sm(atlas, slice), Pace.BULK)
    return programs


def _home_sm(atlas: Atlas, slice: int) -> int:
    return int(atlas.map("slices", "slice_latency")[:, slice].argmin())


def _profiled(source: str, device: str) -> None:
    try:
        bench = Bench(open_device(device), load(source))
        bench.warm_up()
        for program in hammering(bench):
            bench.device.run(bench.buffer, [program])
    except (GemAtlasError, InconclusiveError) as error:
        sys.exit(f"{_OUR_FAILURE}{error}")


if __name__ == "__main__":
    _profiled(*sys.argv[1:])
