"""TLB levels: entries, entry size, reach and miss penalty.

One chunk of memory is mapped again and again over a large virtual range, so that every load hits L2 however
far it goes. One SM makes passes over more and more pages, at several strides. The time that a load takes
beyond the same line's warm latency is translation time.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import MIB, format_bytes
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.system.tlb_fit import Level, levels

_CHUNK = 64 * MIB
"""This is also the widest stride, which must be wider than an entry. The largest known ones cover 32 MiB."""
_STEPS_PER_DOUBLING = 8
_MIN_TIMED_LOADS = 512
"""A short pass is repeated up to this many loads, so that noise moves its mean by well under a cycle."""
_WARM_REPEATS = 128
_LINES_PER_WARM_PROGRAM = 32
_CLIP_QUANTILE = 0.99
"""Slower samples are clipped to this quantile, so that the mean follows the misses but not a stall."""


@dataclass(frozen=True)
class Settings:
    pages: int = parameter(11_000, 64, 16_384, "Pages in the longest pass")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    span, page = settings.pages * _CHUNK, context.device.page_bytes
    buffer = context.device.alias(span, range(0, span, _CHUNK), _CHUNK)
    strides = page << np.arange((_CHUNK // page).bit_length())
    octaves = np.arange(int(np.log2(settings.pages) * _STEPS_PER_DOUBLING) + 1) / _STEPS_PER_DOUBLING
    counts = np.unique(np.rint(2**octaves).astype(np.int64))
    lines = np.arange(0, _CHUNK, page)
    programs = [
        Program(np.repeat(some, _WARM_REPEATS)).over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.TIMED)
        for some in np.array_split(lines, -(-len(lines) // _LINES_PER_WARM_PROGRAM))
    ]
    warm = _mean(np.concatenate(context.device.run(buffer, programs)).reshape(-1, _WARM_REPEATS))
    excess = np.empty((len(strides), len(counts)), np.float32)
    for row, stride in enumerate(strides):
        context.progress(row / len(strides), f"a stride of {format_bytes(stride)}")
        programs = [
            Program(stride * (np.arange(max(_MIN_TIMED_LOADS // count, 1) * count) % count))
            for count in counts
        ]
        for program in programs:
            program.over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.TIMED)
        for column, cycles in enumerate(context.device.run(buffer, programs)):
            excess[row, column] = _mean(cycles - warm[programs[column].table % _CHUNK // page])
    about = "Mean time of a load beyond its line's warm latency"
    return {
        "strides": Array(strides, ("stride",), "B", "From one page of a pass to the next"),
        "counts": Array(counts, ("count",), "pages", "Pages in a pass"),
        "warm": Array(warm, ("line",), "cycles", "The chunk's lines, each loaded again and again"),
        "excess": Array(excess, ("stride", "count"), "cycles", about),
    }


def _mean(cycles: NDArray[Any]) -> NDArray[np.float64]:
    limit = np.quantile(cycles, _CLIP_QUANTILE, axis=-1, keepdims=True)
    return np.asarray(np.minimum(cycles, limit).mean(axis=-1))


def infer(evidence: Evidence, known: Atlas) -> Result:
    strides, counts, excess = evidence["strides"], evidence["counts"], evidence["excess"]
    found = levels(strides, counts, excess)
    method = f"Steps in the time of a load, in passes over up to {counts[-1]} pages."
    findings = schema.TLB_LEVELS.inferred(len(found), method, "excess")
    if not found:
        findings = schema.TLB_LEVELS.inconclusive(
            f"no pass over up to {counts[-1]} pages shows a step", "excess"
        )
    row = int(np.searchsorted(strides, found[0].entry_bytes if found else strides[-1]))
    for number, level in enumerate(found, 1):
        findings |= _describe(number, level, counts)
        if level.reach and level.reach < counts[-1] * strides[row] and strides[row] <= level.entry_bytes:
            findings[schema.TLB_KNEE(f"l{number}")] = findings[schema.TLB_REACH(number)]
    title = f"Translation time, at a stride of {format_bytes(strides[row])}"
    return Result(
        findings, schema.TLB_FOOTPRINTS.of(counts * strides[row]) | schema.TLB_CURVE.of(excess[row], title)
    )


def _describe(number: int, level: Level, counts: NDArray[Any]) -> dict[str, Finding]:
    reach, entries, entry_bytes = (
        schema.TLB_REACH(number),
        schema.TLB_ENTRIES(number),
        schema.TLB_ENTRY_BYTES(number),
    )
    method = "The height of the step, at a stride at which each page takes an entry."
    findings = schema.TLB_MISS_CYCLES(number).inferred(round(level.miss_cycles, 1), method, "excess")
    reason = f"smaller strides do not get to its step at {format_bytes(level.entries * level.entry_bytes)}"
    for key in (reach, entries, entry_bytes):
        findings |= key.inconclusive(reason, "excess")
    if level.reach:
        findings |= reach.inferred(
            level.reach, "The range at which the step comes, at two strides.", "excess"
        )
    if level.bounded:
        gap = counts[np.searchsorted(counts, level.entries) + 1] - level.entries - 1
        method = "The longest pass before the step. The next one tried is longer by the uncertainty."
        findings |= entries.inferred(level.entries, method, "excess", uncertainty=gap or None)
        method = "The smallest stride that shows the step at its full height."
        findings |= entry_bytes.inferred(level.entry_bytes, method, "excess")
    return findings


PROBE = Probe(
    name="tlb",
    title="TLBs",
    summary="Each TLB level's entries, entry size, reach and miss penalty.",
    needs=(),
    finds=declared_findings("tlb"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=1.8, twin=0.4),
    repeat_check="tlb",
)
