"""The caches that hold instructions.

One warp runs a loop over ever more straight-line code. The time of a block holds a level while the loop fits
a cache, and the last footprint on a level is that cache's size. Then one SM fetches an instruction, and every
other times it: those that share the nearest cache get it as fast as the first would.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.atlas import Atlas
from gematlas.atlas_data.finding import inferred
from gematlas.atlas_data.policy_steps import Ints
from gematlas.atlas_data.record import Array
from gematlas.engine.code_walks import block_ends, blocks, loop_cycles, steps_of
from gematlas.engine.devices.constant_walk import CODE_BLOCK, CODE_BYTES, INSTRUCTION_BYTES, Path, Turn
from gematlas.engine.harness import Bench
from gematlas.engine.inference import sharing
from gematlas.engine.inference.errors import InconclusiveError
from gematlas.engine.probes.probe import Evidence, Probe, Result, parameter

_NAMES = ("l1", "gcc")
"""The last two caches before L2."""
_APART = 25
"""Cycles that tell the second cache from the first, and from anything nearer still."""


@dataclass(frozen=True)
class Settings:
    steps: int = parameter(8, 4, 16, "Evenly spaced footprints in each doubling")
    laps: int = parameter(5, 3, 20, "Timed laps at each footprint")


def measure(bench: Bench, settings: Settings) -> dict[str, Array]:
    caches = bench.device.constant_caches
    caches.require(Path.CODE)
    footprints = _footprints(settings.steps)
    cycles = loop_cycles(caches, footprints, settings.laps)
    evidence = {
        "footprints": Array(footprints, ("footprint",), "B", "Bytes of code in the loop"),
        "laps": Array(
            cycles, ("footprint", "lap"), "cycles", "Mean time of a block of code, its call included"
        ),
    }
    bench.progress(0.8, "passing an instruction between SMs")
    if len(sizes := footprints[steps_of(cycles)]) >= len(_NAMES):
        count = min(2 * sizes[-2], CODE_BYTES // 2) // CODE_BLOCK
        flush, fetch = blocks(np.arange(count)), block_ends(count + count // 2)
        first, walks = sharing.first_readers(len(bench.sms)), []
        for one in first:
            for other in bench.sms:
                walks.append([Turn(flush, other), Turn(np.vstack([flush, fetch]), one), Turn(fetch, other)])
        passed = np.array(caches.walk(walks))[:, -1].reshape(len(first), -1)
        evidence["first_sms"] = Array(first, ("first sm",), "", "The SMs that fetched first")
        evidence["passed"] = Array(
            passed, ("first sm", "sm"), "cycles", "An instruction that another SM fetched"
        )
    return evidence


def _footprints(steps: int) -> Ints:
    doublings = CODE_BLOCK << np.arange((CODE_BYTES // CODE_BLOCK).bit_length())
    sizes = np.unique(doublings[:, None] * (steps + np.arange(steps)) // steps // CODE_BLOCK) * CODE_BLOCK
    return np.asarray(sizes[sizes <= CODE_BYTES])


def infer(evidence: Evidence, known: Atlas) -> Result:
    footprints, laps = evidence["footprints"], evidence["laps"]
    pace = np.median(laps, axis=1) / (CODE_BLOCK // INSTRUCTION_BYTES)
    maps = {
        "footprints": Array(footprints, ("footprint",), "B", "Footprint of code"),
        "instructions": Array(pace, ("footprint",), "cycles", "Time of an instruction, calls included"),
    }
    result = Result({}, maps)
    with result.attempt(*PROBE.finds, evidence="laps"):
        last = steps_of(laps)
        if len(last) < len(_NAMES):
            raise InconclusiveError(
                f"the curve has steps after {footprints[last].tolist()} B, too few to say which cache each is"
            )
        method = "The largest loops tried that hold each level of the curve."
        result.findings["icache.sizes"] = inferred(footprints[last], "B", method, "laps")
        for name, index in zip(_NAMES, last[-len(_NAMES) :], strict=True):
            method = f"The largest loop tried that holds the curve's {name.upper()} level."
            step = footprints[index + 1] - footprints[index]
            size = inferred(footprints[index], "B", method, "laps", uncertainty=step)
            result.findings[f"icache.{name}.bytes"] = result.findings[f"knee.instructions.{name}"] = size
        with result.attempt("icache.l1.shared_by", evidence="passed"):
            first, passed = evidence["first_sms"], evidence["passed"]
            finds = passed < passed[np.arange(len(first)), first, None] + _APART
            method = "The SMs that get an instruction which one has just fetched as fast as that one does."
            scope = sharing.sm_scope(first, finds, known)
            result.findings["icache.l1.shared_by"] = inferred(scope, "", method, "passed")
    return result


PROBE = Probe(
    name="icache",
    title="Instruction caches",
    summary="How much code each instruction cache holds, with the curve, and which SMs share the nearer one.",
    needs=("topology.sms",),
    finds=("icache.sizes", "icache.l1.bytes", "icache.gcc.bytes", "icache.l1.shared_by"),
    settings=Settings,
    measure=measure,
    infer=infer,
)
