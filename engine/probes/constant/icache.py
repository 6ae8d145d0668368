"""The caches that hold instructions.

One warp runs a loop over more and more straight-line code. The time of a block stays level while the loop
fits a cache, and the last footprint on a level is that cache's size. Prefetching hides the nearest cache from
that curve, so a single instruction is timed after more and more other code has run. Last, one warp fetches
an instruction and other warps and SMs time it. Those that share a cache get it as fast as the first would.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inferred
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.constant_walk import (
    CODE_BLOCK,
    CODE_BYTES,
    INSTRUCTION_BYTES,
    WARPS,
    Path,
    Turn,
    one_warp,
)
from gematlas.engine.devices.cuda.constant_code import generate_code_blocks
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.constant import sharing
from gematlas.engine.probes.constant.checks import CODE_SIZES_CHECK
from gematlas.engine.probes.constant.code_walks import block_ends, blocks, loop_cycles, steps_of, straight

_LEVELS = {"l1": schema.ICACHE_L1_BYTES, "gcc": schema.ICACHE_GCC_BYTES}
"""The last two caches before L2."""
_MIN_L0_MISS_CYCLES = 5
"""The fastest of several calls repeats to a cycle or two, so a larger delay is a miss."""
_MIN_L1_MISS_CYCLES = 25
"""A fetch from the GCC, which lies outside the TPC, is slower by well over this."""
_MIN_SLOW_POINTS = 4
"""The instruction must stay slow for this many sizes of code, or the step could be noise."""
_REPEATS = 5
"""A call is now and then a few cycles late, but never early, so the fastest repeat counts."""


@dataclass(frozen=True)
class Settings:
    steps: int = parameter(8, 4, 16, "Evenly spaced footprints in each doubling")
    laps: int = parameter(5, 3, 20, "Timed passes at each footprint")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    caches = context.device.constant_caches
    caches.require(Path.CODE)
    footprints = _footprints(settings.steps)
    cycles = loop_cycles(caches, footprints, settings.laps)
    evidence = {
        "footprints": Array(footprints, ("footprint",), "B", "Bytes of code in the loop"),
        "laps": Array(cycles, ("footprint", "pass"), "cycles", "Mean time of a block of code with its call"),
    }
    context.progress(0.8, "timing single instructions")
    if len(sizes := footprints[steps_of(cycles)]) >= len(_LEVELS):
        evidence |= _single_instructions(context, int(sizes[-2]))
    return evidence


def _footprints(steps: int) -> Ints:
    doublings = CODE_BLOCK << np.arange((CODE_BYTES // CODE_BLOCK).bit_length())
    sizes = np.unique(doublings[:, None] * (steps + np.arange(steps)) // steps // CODE_BLOCK) * CODE_BLOCK
    return np.asarray(sizes[sizes <= CODE_BYTES])


def _single_instructions(context: ProbeContext, l1_bytes: int) -> dict[str, Array]:
    walk = context.device.constant_caches.walk
    count = min(2 * l1_bytes, CODE_BYTES // 2) // CODE_BLOCK
    flush, fetch = blocks(np.arange(count)), block_ends(count + count // 2)

    def passed(first: tuple[int, int], second: tuple[int, int]) -> list[Turn]:
        return [Turn(flush, *second), Turn(np.vstack([flush, fetch]), *first), Turn(fetch, *second)]

    between = np.arange(0, l1_bytes // 2 + 1, LINE)
    walks = [
        one_warp(flush, fetch, straight(size), fetch) for size in between.tolist() for _ in range(_REPEATS)
    ]
    again = np.array([cycles[-1] for cycles in walk(walks)]).reshape(-1, _REPEATS)
    first = sharing.first_readers(len(context.sms))
    sms = np.array(walk([passed((one, 0), (other, 0)) for one, other in product(first, context.sms)]))
    pairs = [passed((0, one), (0, other)) for one, other in product(range(WARPS), repeat=2)]
    warps = np.array(walk(pairs * _REPEATS))
    return {
        "between": Array(between, ("code",), "B", "Code run between two fetches of one instruction"),
        "again": Array(again, ("code", "repeat"), "cycles", "The second fetch"),
        "sms": Array(
            sms[:, -1].reshape(len(first), -1),
            ("first sm", "sm"),
            "cycles",
            "An instruction that the first, middle or last SM fetched",
        ),
        "warps": Array(
            warps[:, -1].reshape(-1, WARPS, WARPS),
            ("repeat", "first warp", "warp"),
            "cycles",
            "An instruction that a warp of the same SM fetched",
        ),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    footprints, passes = evidence["footprints"], evidence["laps"]
    per_instruction = np.median(passes, axis=1) / (CODE_BLOCK // INSTRUCTION_BYTES)
    maps = schema.ICACHE_FOOTPRINTS.of(footprints) | schema.ICACHE_CURVE.of(per_instruction)
    result = Result({}, maps)
    with result.attempt(*PROBE.finds, evidence="laps"):
        last = steps_of(passes)
        if len(last) < len(_LEVELS):
            raise InconclusiveError(
                f"the curve has steps after {footprints[last].tolist()} B, too few to say which cache each is"
            )
        method = "The largest loops tried that hold each level of the curve."
        result.add(schema.ICACHE_SIZES.inferred(footprints[last], method, "laps"))
        for name, index in zip(_LEVELS, last[-len(_LEVELS) :], strict=True):
            method = f"The largest loop tried that holds the curve's {name.upper()} level."
            step = footprints[index + 1] - footprints[index]
            size = inferred(footprints[index], "B", method, "laps", uncertainty=step)
            result.findings[_LEVELS[name]] = result.findings[schema.INSTRUCTION_KNEE(name)] = size
        _infer_l0(result, evidence)
        with result.attempt(schema.ICACHE_L1_SHARED_BY, evidence="sms"):
            finds = evidence["sms"] < np.median(evidence["again"][-1]) + _MIN_L1_MISS_CYCLES
            scope = sharing.sm_scope(sharing.first_readers(finds.shape[1]), finds, known)
            method = (
                "The SMs that get an instruction which one has just fetched about as fast as that one does."
            )
            result.add(schema.ICACHE_L1_SHARED_BY.inferred(scope, method, "sms"))
    return result


def _infer_l0(result: Result, evidence: Evidence) -> None:
    again = evidence["again"].min(axis=1)
    threshold = again.min() + _MIN_L0_MISS_CYCLES
    with result.attempt(
        schema.ICACHE_L0_USABLE_BYTES, schema.ICACHE_L0_MISS_CYCLES, schema.ICACHE_L0_PER_SM, evidence="again"
    ):
        evicted = int(np.flatnonzero(again <= threshold)[-1]) + 1
        if evicted > len(again) - _MIN_SLOW_POINTS or np.median(again[:evicted]) > threshold:
            raise InconclusiveError("no amount of code up to half of L1 makes an instruction stay slower")
        method = (
            "The most code that can run without evicting an instruction. The cache is larger: the calling "
            "loop and lines fetched ahead take room too."
        )
        usable = inferred(evidence["between"][evicted - 1], "B", method, "again", uncertainty=LINE)
        result.findings[schema.ICACHE_L0_USABLE_BYTES] = usable
        method = "How much longer the evicted instruction takes."
        result.add(
            schema.ICACHE_L0_MISS_CYCLES.measured(np.median(again[evicted:]) - again.min(), method, "again")
        )
        with result.attempt(schema.ICACHE_L0_PER_SM, evidence="warps"):
            method = "Groups of an SM's warps that get each other's instructions without that delay."
            per_sm = sharing.caches_per_sm(evidence["warps"].min(axis=0) <= threshold)
            result.add(schema.ICACHE_L0_PER_SM.inferred(per_sm, method, "warps"))


PROBE = Probe(
    name="icache",
    title="Instruction caches",
    summary="How much code each instruction cache holds, with the curve, and which warps and SMs share it.",
    needs=(),
    uses=(schema.SMS,),
    finds=declared_findings("icache"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.3, twin=0.3),
    kernels=(generate_code_blocks,),
    checks=(CODE_SIZES_CHECK,),
)
