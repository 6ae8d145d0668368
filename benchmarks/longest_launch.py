"""The longest launch of each kernel while a card is probed.

    python benchmarks/longest_launch.py ATLAS [--highest] [--seconds 5]

ATLAS is of this card, and gives each probe what it builds on. `--highest` sets every parameter to its upper
limit, and a probe is cut off after `--seconds`. It exits with 1 if a launch takes over a second.
"""

from contextlib import suppress
from pathlib import Path
from typing import Any

import cupy
import typer
from time_limit import OutOfTime, time_limit

from gematlas.atlas_data import load
from gematlas.engine.devices.cuda.launcher import Kernel
from gematlas.engine.devices.opening import open_device
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.runner import run_probe


def time_launches() -> list[tuple[str, Any, Any]]:
    """From now on, each launch leaves its name in this list, with an event before it and one after."""
    launches, launch = [], Kernel.launch

    def timed(kernel: Kernel, *arguments: Any, **options: Any) -> None:
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        launch(kernel, *arguments, **options)
        after.record()
        launches.append((kernel._name, before, after))

    Kernel.launch = timed  # type: ignore[method-assign, assignment]
    return launches


def main(atlas: Path, highest: bool = False, seconds: float = 5) -> None:
    context, launches, longest = ProbeContext(open_device("cuda:0"), load(atlas)), time_launches(), 0.0
    context.warm_up()
    print(context.device.card.title)
    for probe in PROBES.values():
        note = "cut off"
        with suppress(OutOfTime), time_limit(seconds):
            settings = probe.configure({item.name: item.high for item in probe.parameters if highest})
            note = next(
                iter(run_probe(context, probe, settings, 0, lambda event: None).findings.values())
            ).reason
        cupy.cuda.runtime.deviceSynchronize()
        took, name = max(
            ((cupy.cuda.get_elapsed_time(*pair), name) for name, *pair in launches), default=(0, "")
        )
        print(
            f"{probe.name:13} {len(launches):7} launches, the longest {took:7.1f} ms  {name:20} {note}",
            flush=True,
        )
        longest = max(longest, took)
        launches.clear()
    raise typer.Exit(int(longest > 1000))


if __name__ == "__main__":
    typer.run(main)
