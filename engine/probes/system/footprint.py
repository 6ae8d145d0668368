"""Latency and bandwidth against footprint, with the knees named.

SMs go round a footprint again and again. While it fits a cache the curve holds that cache's level, and the
last footprint on a level is its knee.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.devices.device import STREAM_BLOCK
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.knees import halfway, plateaus
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import estimate, rates

_SMALLEST = STREAM_BLOCK // 4
_LARGEST_PER_L2 = 3
_CARD_RANGE = 64
"""All SMs on a smaller share of the largest footprint would crowd a few slices."""
_LEVELS = {"l1": "L1", "l2": "L2", "far_l2": "far L2"}
_STREAM_REPEATS = 3
_SLOWEST = 0.99
"""Samples above this quantile are cut down to it: the mean must follow a mix of levels, but not a stall."""


@dataclass(frozen=True)
class Settings:
    steps: int = parameter(6, 2, 16, "Footprints in each doubling")
    samples: int = parameter(128, 16, 256, "Timed loads at each footprint")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    largest = min(_LARGEST_PER_L2 * context.device.card.l2_bytes, context.buffer.size)
    sizes = _SMALLEST * 2 ** np.arange(0, np.log2(largest / _SMALLEST), 1 / settings.steps)
    footprints = np.unique((sizes // _SMALLEST).astype(np.int64)) * _SMALLEST
    latencies = []
    for footprint in footprints:
        context.progress(0.8 * footprint / largest, "latency")
        latencies.append(
            context.device.run(context.buffer, [_lap(context.rng, footprint // LINE, settings.samples)])[0]
        )
    context.progress(0.8, "bandwidth")
    alone = [
        context.sustained(Op.LOAD_L1, context.sms[:1], footprint, exact=True) for footprint in footprints
    ]
    together = [
        context.sustained(Op.LOAD, context.sms, size) for size in footprints if size >= largest // _CARD_RANGE
    ]
    return {
        "overhead": context.overhead(),
        "footprints": Array(footprints, ("footprint",), "B", "Bytes that one SM goes round"),
        "latencies": Array(
            np.array(latencies), ("footprint", "sample"), "cycles", "One SM's loads through L1"
        ),
        "sm_streams": context.transfers(
            alone, _STREAM_REPEATS, "One SM's loads through L1, at each footprint"
        ),
        "card_footprints": Array(
            np.array([s.footprint for s in together]), ("stream",), "B", "Bytes that all SMs go round"
        ),
        "card_streams": context.transfers(together, _STREAM_REPEATS, "All SMs' loads past L1"),
    }


def _lap(rng: np.random.Generator, lines: int, samples: int) -> Program:
    """A warming lap, then laps in the same order, in which some loads are timed."""
    program = Program().sweep(Op.LOAD_L1, 0, Pace.BULK, 0, lines, LINE)
    laps = -(-samples // lines)
    done = 0
    for position in np.sort(rng.choice(laps * lines, samples, replace=False)):
        line = position % lines
        if line < done:
            program.sweep(Op.LOAD_L1, 0, Pace.BULK, done * LINE, lines - done, LINE)
            done = 0
        program.sweep(Op.LOAD_L1, 0, Pace.BULK, done * LINE, line - done, LINE)
        program.sweep(Op.LOAD_L1, 0, Pace.TIMED, line * LINE, 1, LINE)
        done = line + 1
    return program


def infer(evidence: Evidence, known: Atlas) -> Result:
    footprints, samples = evidence["footprints"], evidence["latencies"]
    cut = np.minimum(samples, np.quantile(samples, _SLOWEST, axis=1, keepdims=True, method="lower"))
    latency = cut.mean(axis=1) - estimate(evidence["overhead"]).mean
    sm_rate = np.median(rates(evidence["sm_streams"], "B/cycle"), axis=1)
    # All SMs together can only take footprints that divide among them, so theirs are coarser.
    card_footprints, first = np.unique(evidence["card_footprints"], return_index=True)
    card_rate = np.median(rates(evidence["card_streams"], "GB/s"), axis=1)[first]
    findings = {
        **_knees("latency", ("l1", "l2"), footprints, latency, "latencies"),
        **_knees("sm_bandwidth", ("l1", "l2"), footprints, sm_rate, "sm_streams"),
        **_knees("card_bandwidth", ("l2",), card_footprints, card_rate, "card_streams"),
    }
    axis = ("footprint",)
    maps = {
        "footprints": Array(footprints, axis, "B", "Footprint"),
        "latency": Array(latency, axis, "cycles", "Load latency, one SM"),
        "sm_bandwidth": Array(sm_rate, axis, "B/cycle", "Read bandwidth, one SM"),
        "card_footprints": Array(card_footprints, ("card_footprint",), "B", "Footprint"),
        "card_bandwidth": Array(card_rate, ("card_footprint",), "GB/s", "Read bandwidth, all SMs past L1"),
    }
    return Result(findings, maps)


def _knees(
    curve: str, caches: tuple[str, ...], footprints: NDArray[Any], values: NDArray[Any], evidence: str
) -> dict[str, Finding]:
    """The curve starts in the first of `caches` and ends in DRAM, so its levels are named in that order."""
    levels = plateaus(values)
    if len(levels) == len(caches) + 2:
        caches += ("far_l2",)  # the reader's partition is full, and the other still holds its own lines
    findings = {}
    for index, cache in enumerate(caches):
        finding = inconclusive(f"the curve shows no step out of {_LEVELS[cache]}", evidence)
        if index + 1 < len(levels) and levels[0].start <= 1:
            last = levels[index].stop - 1
            method = f"The largest footprint tried at which the curve holds its {_LEVELS[cache]} level."
            if cache == "far_l2":
                # This level is a mix of near and far hits, too noisy to show where it ends.
                last = halfway(values, levels[index], levels[index + 1])
                method = "The largest footprint tried at which the curve is nearer to far L2 than to DRAM."
            step = footprints[last + 1] - footprints[last]
            finding = inferred(footprints[last], "B", method, evidence, uncertainty=step)
        findings[f"knee.{curve}.{cache}"] = finding
    return findings


PROBE = Probe(
    name="footprint",
    title="Footprint curves",
    summary="Latency and bandwidth as the data outgrow each cache, with the knees named.",
    needs=(),
    finds=("knee.latency.l1", "knee.latency.l2", "knee.sm_bandwidth.l1", "knee.card_bandwidth.l2"),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.3, twin=1.5),
)
