"""TLB levels: entries, entry size, reach and miss cost.

One chunk of memory is mapped again and again over a vast virtual range, so that every load hits L2 however
far it goes. One SM goes round ever more pages at several strides, and what a load takes beyond the same
line's warm time is translation.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, inferred
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import MIB, PAGE, format_bytes
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.system.tlb_fit import levels

_CHUNK = 64 * MIB
_STRIDES = PAGE << np.arange(6)
_STEPS_PER_DOUBLING = 8
_TIMED = 512
_WARM_REPEATS = 128
_SLOWEST = 0.99


@dataclass(frozen=True)
class Settings:
    pages: int = parameter(11_000, 64, 16_384, "Pages in the longest lap")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    span = settings.pages * _CHUNK
    buffer = context.device.alias(span, range(0, span, _CHUNK), _CHUNK)
    octaves = np.arange(int(np.log2(settings.pages) * _STEPS_PER_DOUBLING) + 1) / _STEPS_PER_DOUBLING
    counts = np.unique(np.rint(2**octaves).astype(np.int64))
    lines = np.repeat(np.arange(0, _CHUNK, PAGE), _WARM_REPEATS)
    warm_lap = Program(lines).over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.TIMED)
    warm = _mean(context.device.run(buffer, [warm_lap])[0].reshape(-1, _WARM_REPEATS))
    excess = np.empty((len(_STRIDES), len(counts)), np.float32)
    for row, stride in enumerate(_STRIDES):
        context.progress(row / len(_STRIDES), f"a stride of {format_bytes(stride)}")
        programs = [
            Program(stride * (np.arange(max(_TIMED // count, 1) * count) % count)) for count in counts
        ]
        for program in programs:
            program.over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.TIMED)
        for column, cycles in enumerate(context.device.run(buffer, programs)):
            excess[row, column] = _mean(cycles - warm[programs[column].table % _CHUNK // PAGE])
    return {
        "strides": Array(_STRIDES, ("stride",), "B", "From one page of a lap to the next"),
        "counts": Array(counts, ("count",), "pages", "Pages in a lap"),
        "warm": Array(warm, ("line",), "cycles", "The chunk's lines, each loaded again and again"),
        "excess": Array(
            excess, ("stride", "count"), "cycles", "Mean time of a load beyond its line's warm time"
        ),
    }


def _mean(cycles: NDArray[Any]) -> NDArray[np.float64]:
    return np.asarray(np.minimum(cycles, np.quantile(cycles, _SLOWEST, axis=-1, keepdims=True)).mean(axis=-1))


def infer(evidence: Evidence, known: Atlas) -> Result:
    strides, counts, excess = evidence["strides"], evidence["counts"], evidence["excess"]
    found = levels(strides, counts, excess)
    method = f"Steps in the time of a load, in laps of up to {counts[-1]} pages."
    result = Result({"tlb.levels": inferred(len(found), "", method, "excess")})
    if not found:
        result.findings["tlb.levels"] = inconclusive(
            f"no lap of up to {counts[-1]} pages shows a step", "excess"
        )
    for number, level in enumerate(found, 1):
        key = f"tlb.l{number}"
        method = "The height of the step, at a stride at which each page takes an entry."
        result.findings[f"{key}.miss_cycles"] = inferred(
            round(level.miss_cycles, 1), "cycles", method, "excess"
        )
        doubt = f"smaller strides do not get to its step at {format_bytes(level.entries * level.entry_bytes)}"
        result.findings[f"{key}.reach"] = inconclusive(doubt, "excess")
        if level.reach:
            result.findings[f"{key}.reach"] = inferred(
                level.reach, "B", "The range at which the step comes, at two strides.", "excess"
            )
        with result.attempt(f"{key}.entries", f"{key}.entry_bytes", evidence="excess"):
            if not level.bounded:
                raise InconclusiveError(doubt)
            gap = counts[np.searchsorted(counts, level.entries) + 1] - level.entries - 1
            method = "The longest lap before the step; the next one tried is longer by the uncertainty."
            result.findings[f"{key}.entries"] = inferred(
                level.entries, "", method, "excess", uncertainty=gap or None
            )
            method = "The smallest stride that shows the step at its full height."
            result.findings[f"{key}.entry_bytes"] = inferred(level.entry_bytes, "B", method, "excess")
    row = int(np.searchsorted(strides, found[0].entry_bytes if found else strides[-1]))
    title = f"Translation time, at a stride of {format_bytes(strides[row])}"
    result.maps["tlb_footprints"] = Array(counts * strides[row], ("tlb_footprint",), "B", "Virtual range")
    result.maps["tlb_latency"] = Array(excess[row], ("tlb_footprint",), "cycles", title)
    for number, level in enumerate(found, 1):
        if level.reach and level.reach < counts[-1] * strides[row] and strides[row] <= level.entry_bytes:
            result.findings[f"knee.tlb_latency.l{number}"] = result.findings[f"tlb.l{number}.reach"]
    return result


PROBE = Probe(
    name="tlb",
    title="TLBs",
    summary="Each TLB level's entries, entry size, reach and miss cost.",
    needs=(),
    finds=("tlb.levels",),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=1.8, twin=0.4),
    repeat_check="tlb",
)
