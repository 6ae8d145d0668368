"""Reads counters with Nsight Compute, where it is installed and the driver allows them."""

import csv
import shutil
import subprocess
import sys
from collections.abc import Sequence

from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.errors import InconclusiveError

OUR_FAILURE = "gematlas: "
"""Starts the message with which a profiled module gives up."""
_PATIENCE_SECONDS = 300


def find_profiler() -> str:
    if (profiler := shutil.which("ncu")) is None:
        raise UnsupportedError("Nsight Compute (ncu) is not on the PATH")
    return profiler


def profile(
    program: Sequence[str], options: Sequence[str], metrics: Sequence[str], launches: int
) -> list[list[int]]:
    """Each metric's value in each launch, at unchanged clocks. `program` is a module and its arguments."""
    command = [
        *(find_profiler(), "--clock-control", "none", "--csv", "--print-units", "base"),
        *(*options, "--metrics", ",".join(metrics), sys.executable, "-P", "-m", *program),
    ]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_PATIENCE_SECONDS
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise UnsupportedError(f"Nsight Compute did not run to its end: {error}") from error
    return _read_counts(done.stdout + "\n" + done.stderr, metrics, launches)


def _read_counts(output: str, metrics: Sequence[str], launches: int) -> list[list[int]]:
    lines = output.splitlines()
    if "ERR_NVGPUCTRPERM" in output:
        raise UnsupportedError("the driver keeps performance counters from this user (ERR_NVGPUCTRPERM)")
    if ours := [line.removeprefix(OUR_FAILURE) for line in lines if line.startswith(OUR_FAILURE)]:
        raise InconclusiveError(f"under Nsight Compute: {ours[0]}")
    counts: dict[str, list[int]] = {metric: [] for metric in metrics}
    for row in csv.DictReader(line for line in lines if line.startswith('"')):
        digits = (row.get("Metric Value") or "").replace(",", "")
        if row.get("Metric Name") in counts and digits.isdecimal():
            counts[row["Metric Name"]].append(int(digits))
    if any(len(values) != launches or not all(values) for values in counts.values()):
        errors = [line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")]
        raise UnsupportedError(
            f"Nsight Compute gave no counts: {errors[0] if errors else 'it did not say why'}"
        )
    return list(counts.values())
