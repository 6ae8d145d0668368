"""Measures the time and memory of `gematlas probe`, for each probe and in total.

    taskset -c 0-3 python benchmarks/probes.py [--preset quick --preset default] [--device cuda:0]

Each preset runs twice as a new process: cold, with empty caches of compiled code, and then warm. The script
exits with 1 if a limit is exceeded. The card should be idle, since GPU memory is read for the whole card.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.util.units import GIB, KIB

TARGET_SECONDS = {"quick": (5, 5), "default": (20, 15)}
"""The cold and the warm time of a card, on four cores."""
TARGET_GPU_GIB, TARGET_HOST_GIB = (4, 4), (2, 2)
CACHES = ("XDG_CACHE_HOME", "NUMBA_CACHE_DIR", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")
SAMPLE_SECONDS = 0.05


@dataclass(frozen=True)
class Run:
    atlas: Atlas
    seconds: float
    processor_seconds: float
    gpu_gib: float
    host_gib: float

    def of(self, probe: str) -> float:
        return float(self.atlas.records[probe].conditions["seconds"])


def gpu_meter(device: str) -> Callable[[], int]:
    """Returns a function that gives the card's memory use above its present level. A twin uses none."""
    if not device.startswith("cuda"):
        return lambda: 0
    from gematlas.engine.devices.cuda.driver import nvml

    used = nvml(int(device.partition(":")[2] or 0)).used_memory
    if (before := used()) is None:
        raise typer.BadParameter("NVML does not tell this card's memory use.")
    return lambda: (used() or 0) - before


def resident(process: str) -> int:
    """Returns the host memory of a process and its descendants. Shared pages count once for each."""
    total = 0
    with suppress(OSError, IndexError):
        total += KIB * int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0])
        for listing in Path(f"/proc/{process}/task").glob("*/children"):
            total += sum(map(resident, listing.read_text().split()))
    return total


def run(preset: str, device: str, caches: Path, output: Path) -> Run:
    command = ["probe", "--preset", preset, "--device", device, "--output", str(output), "--events"]
    environment = os.environ | {name: str(caches / name) for name in CACHES}
    spent = sum(os.times()[2:4])
    gpu_use, gpu, host, start = gpu_meter(device), 0, 0, time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "gematlas.app", *command], env=environment, stdout=subprocess.DEVNULL
    ) as child:
        while child.returncode is None:
            gpu, host = max(gpu, gpu_use()), max(host, resident(str(child.pid)))
            with suppress(subprocess.TimeoutExpired):
                child.wait(SAMPLE_SECONDS)
    seconds = time.perf_counter() - start
    if child.returncode:
        raise typer.Exit(child.returncode)
    return Run(load(output), seconds, sum(os.times()[2:4]) - spent, gpu / GIB, host / GIB)


def report(preset: str, runs: list[Run]) -> bool:
    """Prints the table, and tells whether the preset met its targets."""

    def row(title: str, values: list[float], target: tuple[int, int] | None = None) -> bool:
        met = target is None or (values[0] <= target[0] and values[1] <= target[1])
        verdict = f"{target[0]:5} /{target[1]:3} {'met' if met else 'MISSED'}" if target else ""
        print(f"{title:28}{values[0]:8.2f}{values[1]:8.2f}{verdict}")
        return met

    probes, bound = list(runs[0].atlas.records), preset in TARGET_SECONDS and not runs[0].atlas.card.simulated
    print(f"\nPreset {preset} on {runs[0].atlas.card.title}\n{'':28}{'cold':>8}{'warm':>8}{'target':>8}")
    for probe in probes:
        row(f"{probe}, s", [one.of(probe) for one in runs])
    row("start, saving and end, s", [one.seconds - sum(map(one.of, probes)) for one in runs])
    row("inconclusive findings", [sum(not f.conclusive for f in one.atlas.findings.values()) for one in runs])
    row("processor time, s", [one.processor_seconds for one in runs])
    verdicts = [
        row("wall time, s", [one.seconds for one in runs], TARGET_SECONDS[preset] if bound else None),
        row("peak GPU memory, GiB", [one.gpu_gib for one in runs], TARGET_GPU_GIB if bound else None),
        row("peak host memory, GiB", [one.host_gib for one in runs], TARGET_HOST_GIB),
    ]
    return all(verdicts)


def main(
    preset: Annotated[list[str] | None, typer.Option(help="Default: quick and default.")] = None,
    device: str = "cuda:0",
    keep: Annotated[Path | None, typer.Option(help="A folder for the atlases.")] = None,
) -> None:
    met = True
    for name in preset or TARGET_SECONDS:
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder) / f"{name}-{state}.h5" for state in ("cold", "warm")]
            met &= report(name, [run(name, device, Path(folder), file) for file in files])
            for file in files if keep else ():
                shutil.copy(file, keep)
    raise typer.Exit(0 if met else 1)


if __name__ == "__main__":
    typer.run(main)
