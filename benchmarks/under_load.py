"""Probes a card beside another process, and judges every finding against an atlas of the idle card.

    python benchmarks/under_load.py IDLE_ATLAS [--unguarded] [--seconds 40]

Each load gets a share of the time, and each starts further on in the list of probes. `late` starts a
steady load in the middle of a probe, and `blip` 5 ms of one. It exits with 1 if a finding is wrong, or if a
probe counts as disturbed beside a process that does nothing. `--unguarded` shows what the guard is for.
"""

import os
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import typer
from other_process import OtherProcess
from time_limit import OutOfTime, time_limit

from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.analysis.comparison.atlases import compare_atlases
from gematlas.atlas_data.analysis.comparison.rows import Verdict
from gematlas.atlas_data.model.conditions import disturbance
from gematlas.atlas_data.model.record import Record
from gematlas.engine.devices.opening import open_device
from gematlas.engine.measure import guard
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.run.events import Event
from gematlas.engine.run.runner import run_probe

CASES = ("memory", "compute", "frames", "late", "bursts", "blip", "idle", "copies")
_MID_PROBE = {"blip": "blip", "late": "memory"}
_LONGEST_PROBE_SECONDS = 1.5


def probe_beside(other: OtherProcess, context: ProbeContext, name: str, case: str) -> Record:
    pending = [_MID_PROBE[case]] if case in _MID_PROBE else []
    if pending:
        other.switch("idle")
        context.device.disturbance()

    def report(event: Event) -> None:
        if pending:
            other.switch(pending.pop())

    with time_limit(2 * _LONGEST_PROBE_SECONDS):
        return run_probe(context, PROBES[name], PROBES[name].settings(), 1, report)


def wrong_findings(idle: Atlas, record: Record) -> list[str]:
    rows = compare_atlases(idle, idle.with_record(record)).rows
    return [
        f"{row.key} is {row.second.value}, and {row.first.value} when idle"
        for row in rows
        if row.key in record.findings and row.verdict is Verdict.DIFFERS and row.first and row.second
    ]


def main(idle_atlas: Path, unguarded: bool = False, seconds: float = 40, device: str = "cuda:0") -> None:
    os.environ[guard.OVERRIDE] = str(int(unguarded))
    guard.MAX_FAILED_WAITS = 2  # these loads never end, so waiting would only use up the time
    end, idle, failed = time.perf_counter() + seconds, load(idle_atlas), False
    took = {name: float(idle.records[name].conditions["seconds"]) for name in PROBES if name in idle.records}
    names = cycle(name for name in took if took[name] <= _LONGEST_PROBE_SECONDS)
    with OtherProcess() as other:
        context = ProbeContext(open_device(device), idle)
        context.warm_up()
        print(f"{idle.card.title}\nLoad     Seconds  Probes  Repeated  Disturbed  Right  Inconclusive  Wrong")
        for done, case in enumerate(CASES):
            other.switch("idle" if case in _MID_PROBE else case)
            if case == "idle":
                time.sleep(1)  # NVML's samples trail the load before
            context.guard, start = guard.Guard(context.device), time.perf_counter()
            count, notes = Counter[str](), []
            share = (end - start) / (len(CASES) - done)
            while (spent := time.perf_counter() - start) < share - 0.5 or not count:
                name = next(names)
                try:
                    record = probe_beside(other, context, name, case)
                except OutOfTime:
                    print(f"{case}: {name} was cut off", flush=True)
                    break
                wrong = wrong_findings(idle, record)
                known = sum(finding.conclusive for finding in record.findings.values())
                count.update(
                    probes=1,
                    repeated=int(record.conditions.get("attempts", 0)) > 1,
                    disturbed=bool(disturbance(record)),
                    right=known - len(wrong),
                    inconclusive=len(record.findings) - known,
                )
                notes += wrong
                if count["probes"] == len(PROBES):
                    break
            print(
                f"{case:8} {spent:7.1f} {count['probes']:7} {count['repeated']:9} {count['disturbed']:10}"
                f" {count['right']:6} {count['inconclusive']:13} {len(notes):6}",
                *(f"    {note}" for note in notes),
                sep="\n",
                flush=True,
            )
            failed |= bool(notes) or (case == "idle" and count["repeated"] + count["disturbed"] > 0)
    raise typer.Exit(int(failed))


if __name__ == "__main__":
    typer.run(main)
