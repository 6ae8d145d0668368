"""Latency and bandwidth against footprint, with the knees named.

SMs make pass after pass over a footprint. While it fits a cache, the curve holds that cache's level, and the
last footprint on a level is its knee.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB
from gematlas.engine.devices.device import STREAM_BLOCK
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import estimate, rates
from gematlas.engine.probes.system import knee_names
from gematlas.engine.probes.system.knee_names import Curve

_MIN_FOOTPRINT = STREAM_BLOCK // 4
"""This lies several doublings below the smallest L1, so that L1 has a plateau."""
_MAX_FOOTPRINT_PER_L2 = 3
"""This leaves more than a doubling for the DRAM plateau."""
_CARD_RANGE = 64
"""The curve of all SMs starts at the largest footprint divided by this. Less would overload a few slices."""
_MAX_L1_BYTES = MIB
"""No L1 comes near this size. A footprint that fits L1 needs a whole warm-up pass in its own launch."""
_STREAM_REPEATS = 3
_CLIP_QUANTILE = 0.99
"""Slower samples are clipped to this quantile, so that the mean follows a mix of levels but not a stall."""


@dataclass(frozen=True)
class Settings:
    steps: int = parameter(6, 2, 16, "Footprints in each doubling")
    samples: int = parameter(128, 16, 256, "Timed loads at each footprint")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    largest = min(_MAX_FOOTPRINT_PER_L2 * context.device.card.l2_bytes, context.buffer.size)
    sizes = _MIN_FOOTPRINT * 2 ** np.arange(0, np.log2(largest / _MIN_FOOTPRINT), 1 / settings.steps)
    footprints = np.unique((sizes // _MIN_FOOTPRINT).astype(np.int64)) * _MIN_FOOTPRINT
    latencies, warm_lines = [], 0
    for footprint in footprints:
        context.progress(0.8 * footprint / largest, "latency")
        program, read = _sampled_passes(context.rng, footprint // LINE, settings.samples, warm_lines)
        latencies += context.device.run(context.buffer, [program])
        # L2 keeps its contents between launches, so a large footprint's last pass warms up the next one.
        warm_lines = read if footprint > max(context.device.card.l2_bytes // 2, _MAX_L1_BYTES) else 0
    context.progress(0.8, "bandwidth")
    one_sm = [context.sustained(Op.LOAD_L1, context.sms[:1], size, exact=True) for size in footprints]
    all_sms = [
        context.sustained(Op.LOAD, context.sms, size) for size in footprints if size >= largest // _CARD_RANGE
    ]
    card_footprints = np.array([stream.footprint for stream in all_sms])
    return {
        "overhead": context.overhead(),
        "footprints": Array(footprints, ("footprint",), "B", "Bytes that one SM reads in each pass"),
        "latencies": Array(
            np.array(latencies), ("footprint", "sample"), "cycles", "One SM's loads through L1"
        ),
        "sm_streams": context.transfers(
            one_sm, _STREAM_REPEATS, "One SM's loads through L1, at each footprint"
        ),
        "card_footprints": Array(card_footprints, ("stream",), "B", "Bytes that all SMs read in each pass"),
        "card_streams": context.transfers(all_sms, _STREAM_REPEATS, "All SMs' loads past L1"),
    }


def _sampled_passes(
    rng: np.random.Generator, lines: int, samples: int, warm_lines: int
) -> tuple[Program, int]:
    """Builds a warm-up pass from line `warm_lines` on, and then passes in which some loads are timed.

    Also returns how many lines the last pass reads.
    """
    program = Program().sweep(Op.LOAD_L1, 0, Pace.BULK, warm_lines * LINE, lines - warm_lines, LINE)
    passes = -(-samples // lines)
    done = 0
    for position in np.sort(rng.choice(passes * lines, samples, replace=False)).tolist():
        line = position % lines
        if line < done:
            program.sweep(Op.LOAD_L1, 0, Pace.BULK, done * LINE, lines - done, LINE)
            done = 0
        program.sweep(Op.LOAD_L1, 0, Pace.BULK, done * LINE, line - done, LINE)
        program.sweep(Op.LOAD_L1, 0, Pace.TIMED, line * LINE, 1, LINE)
        done = line + 1
    return program, done


def infer(evidence: Evidence, known: Atlas) -> Result:
    footprints, samples = evidence["footprints"], evidence["latencies"]
    clipped = np.minimum(samples, np.quantile(samples, _CLIP_QUANTILE, axis=1, keepdims=True, method="lower"))
    latency = clipped.mean(axis=1) - estimate(evidence["overhead"]).mean
    sm_rate = np.median(rates(evidence["sm_streams"], "B/cycle"), axis=1)
    # All SMs together can only take footprints that divide among them, so theirs are coarser.
    card_footprints, first = np.unique(evidence["card_footprints"], return_index=True)
    card_rate = np.median(rates(evidence["card_streams"], "GB/s"), axis=1)[first]

    findings = knee_names.latency_knees(Curve(schema.LATENCY_KNEE, footprints, latency, "latencies"), known)
    sm_curve = Curve(schema.SM_BANDWIDTH_KNEE, footprints, sm_rate, "sm_streams")
    findings |= knee_names.sm_bandwidth_knees(sm_curve, findings)
    card_curve = Curve(schema.CARD_BANDWIDTH_KNEE, card_footprints, card_rate, "card_streams")
    findings |= knee_names.card_bandwidth_knees(card_curve, known)
    maps = {
        **schema.SM_FOOTPRINTS.of(footprints),
        **schema.LATENCY_CURVE.of(latency),
        **schema.SM_BANDWIDTH_CURVE.of(sm_rate),
        **schema.CARD_FOOTPRINTS.of(card_footprints),
        **schema.CARD_BANDWIDTH_CURVE.of(card_rate),
    }
    return Result(findings, maps)


PROBE = Probe(
    name="footprint",
    title="Footprint curves",
    summary="Latency and bandwidth as the data outgrow each cache, with the knees named.",
    needs=(),
    uses=(schema.L1_LATENCY, schema.L2_READ_BANDWIDTH),
    finds=(
        *map(schema.LATENCY_KNEE, ("l1", "l2")),
        *schema.SM_BANDWIDTH_KNEE.members(),
        *schema.CARD_BANDWIDTH_KNEE.members(),
    ),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.3, twin=3.0),
)
