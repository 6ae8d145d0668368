"""Reads counters with Nsight Compute, where it is installed and the driver allows them."""

import csv
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence

from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.errors import InconclusiveError

OUR_FAILURE = "gematlas: "
"""A profiled module starts its error message with this, so that it can be found in the profiler's output."""
_TIMEOUT_SECONDS = 300
_COUNT = re.compile(
    r"(?P<whole>[0-9]+|[0-9]{1,3}(?P<gap>[^0-9A-Za-z]{1,3})(?:[0-9]{2,3}(?P=gap))*[0-9]{3})(?:[.,]00?)?"
)
"""A whole number in any locale: `1234567`, `1,234,567`, `1.234.567,00`, `1 234 567` or `12,34,567`."""


def find_profiler() -> str:
    if (profiler := shutil.which("ncu")) is None:
        raise UnsupportedError("Nsight Compute (ncu) is not on the PATH")
    return profiler


def profile(
    program: Sequence[str], options: Sequence[str], metrics: Sequence[str], launches: int
) -> list[list[int]]:
    """Returns each metric's count in each launch, at unchanged clocks.

    `program` is a Python module and its arguments. Every metric must be a whole number.
    """
    command = [
        *(find_profiler(), "--clock-control", "none", "--csv", "--print-units", "base"),
        *(*options, "--metrics", ",".join(metrics), sys.executable, "-P", "-m", *program),
    ]
    # The profiler prints numbers by locale. On Windows it ignores this variable, so any locale is read too.
    variables = os.environ | {"LC_ALL": "C"}
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=variables, timeout=_TIMEOUT_SECONDS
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
        if (metric := row.get("Metric Name")) in counts:
            value = row.get("Metric Value") or ""
            if not (count := _COUNT.fullmatch(value)):
                raise UnsupportedError(f"Nsight Compute gave no counts: {metric} is {value!r}")
            counts[metric].append(int(re.sub("[^0-9]", "", count["whole"])))
    if any(len(values) != launches or not all(values) for values in counts.values()):
        errors = [line.removeprefix("==ERROR==").strip() for line in lines if line.startswith("==ERROR==")]
        raise UnsupportedError(
            f"Nsight Compute gave no counts: {errors[0] if errors else 'it did not say why'}"
        )
    return list(counts.values())
