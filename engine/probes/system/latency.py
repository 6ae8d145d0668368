"""Latency of shared memory, L1, L2 and DRAM, near and far.

After L2 is flushed, every SM reads fresh lines twice: first from DRAM, and then from the home slice or from
the copy that a far read leaves. Lines that an SM of another partition has just read give far hits without a
copy. Pointer chases check the overhead correction, because their slope does not depend on the clock reads.
The latencies inside the SM need no knowledge of L2, and are measured whatever the slice probes found.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import (
    Evidence,
    Probe,
    Result,
    Seconds,
    declared_findings,
    optional_part,
    parameter,
)
from gematlas.engine.measure.samples import corrected, estimate
from gematlas.engine.probes.topology.slice_groups import nearest_class

_CHASE_LENGTHS = np.array([256, 512, 1024, 2048])
_FINGERPRINT_REPEATS = 4
_IN_SM = {
    "shared": (Op.SHARED, schema.SHARED_LATENCY, schema.SHARED_LATENCY_CHAINED),
    "l1": (Op.LOAD_L1, schema.L1_LATENCY, schema.L1_LATENCY_CHAINED),
}
_L1_MISS_LINES = 512
_NEAREST_SHARE = 1 / 4
"""With up to four partitions, at least this share of an SM's L2 hits are near."""
_LAYOUT = (schema.L2_PARTITIONS, schema.L2_SLICES)
_NEAR, _COPY, _FAR = schema.L2_LATENCY_NEAR, schema.L2_LATENCY_COPY, schema.L2_LATENCY_FAR
_MIN_GAP_SIGMAS = 1.0
"""Two levels count as different if their means lie this many standard deviations of the samples apart.
With thousands of samples that is far beyond chance, and it grows with the noise of the card."""


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(256, 16, 4096, "Timed hits in shared memory and L1")
    lines: int = parameter(48, 8, 128, "Lines that each SM times at each level")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    evidence = {"overhead": context.overhead()}
    evidence["chain_lengths"] = Array(_CHASE_LENGTHS, ("chase",), "loads", "Length of each pointer chase")
    for name, (op, _, _) in _IN_SM.items():
        evidence[f"{name}_hits"] = Array(
            context.sample(op, settings.repeats), ("repeat",), "cycles", "One hit"
        )
        chases = np.array([context.device.pointer_chase(op, int(length)) for length in _CHASE_LENGTHS])
        evidence[f"{name}_chains"] = Array(chases, ("chase",), "cycles", "A pointer chase through hits")
    program = Program(LINE * context.rng.choice(PAGE // LINE, _L1_MISS_LINES, replace=False))
    program.over(Op.LOAD, 0, Pace.SERIAL).over(Op.LOAD, 0, Pace.TIMED)
    (misses,) = context.device.run(context.buffer, [program])
    evidence["l1_misses"] = Array(
        misses, ("line",), "cycles", "SM 0's loads past L1, of lines that are in L2"
    )
    if context.atlas.knows(*_LAYOUT):
        with optional_part(evidence):
            evidence |= _time_l2_and_dram(context, settings.lines)
    return evidence


def _time_l2_and_dram(context: ProbeContext, lines: int) -> dict[str, Array]:
    context.progress(0.2, "finding the lines' partitions")
    sm_partition = context.atlas.map(schema.SM_PARTITION)
    shape = (len(context.sms), 2, lines)
    pages = context.cold_offset + PAGE * np.arange(LINE * np.prod(shape) // PAGE + 1)
    pool = (pages[:, None] + np.arange(LINE, PAGE, LINE)).ravel()
    offsets = context.rng.choice(pool, shape, replace=False)
    fingerprints = context.device.latency_map(
        context.buffer, offsets.ravel(), context.sms, Op.ATOMIC, _FINGERPRINT_REPEATS
    )
    slices = nearest_class(fingerprints, context.atlas.map(schema.SLICE_LATENCY))
    home = context.atlas.map(schema.SLICE_PARTITION)[slices].reshape(shape)

    context.progress(0.6, "timing L2 and DRAM")
    programs = []
    for sm, (own, preloaded) in enumerate(offsets):
        remote_sm = int(np.argmax(sm_partition != sm_partition[sm]))
        program = Program().then(Op.LOAD, remote_sm, Pace.SERIAL, preloaded)
        program.then(Op.LOAD, sm, Pace.SERIAL, pages)  # This keeps TLB misses out of the timed loads.
        programs.append(program.then(Op.LOAD, sm, Pace.TIMED, np.concatenate([own, own, preloaded])))
    context.flush_l2()
    cycles = np.reshape(context.device.run(context.buffer, programs), (len(programs), 3, -1))
    axes, by_kind = ("sm", "line"), ("sm", "own or preloaded", "line")
    return {
        "far": Array(home != sm_partition[:, None, None], by_kind, "", "Whether the line's home is far"),
        "home": Array(home.astype(np.int8), by_kind, "", "The partition of the line's home"),
        "cold_reads": Array(cycles[:, 0], axes, "cycles", "First read of the SM's own lines after a flush"),
        "warm_reads": Array(cycles[:, 1], axes, "cycles", "Second read of the same lines"),
        "handed_reads": Array(cycles[:, 2], axes, "cycles", "First read of lines that a remote SM has read"),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    overhead = estimate(evidence["overhead"])
    method = "The timing window around one shared-memory load, less what a second, dependent load adds."
    findings = schema.TIMING_OVERHEAD.measured(
        round(overhead.mean, 1), method, "overhead", uncertainty=overhead.spread
    )
    for name, (_, single, chased) in _IN_SM.items():
        method = "One timed hit, less the overhead."
        findings[single] = corrected(evidence[f"{name}_hits"], evidence["overhead"], method, f"{name}_hits")
        slope = np.polyfit(evidence["chain_lengths"], evidence[f"{name}_chains"], 1)[0]
        method = "The time that each further hit adds to a pointer chase."
        findings |= chased.measured(round(slope, 1), method, f"{name}_chains")
    if "l1_misses" in evidence:
        nearest = np.sort(evidence["l1_misses"])[: int(_NEAREST_SHARE * len(evidence["l1_misses"]))]
        method = "The fastest quarter of SM 0's L2 hits on random lines, less the overhead."
        findings[schema.L1_MISS_LATENCY] = corrected(nearest, evidence["overhead"], method, "l1_misses")
    result = Result(findings)
    with result.attempt(_NEAR, _COPY, _FAR, schema.DRAM_LATENCY_NEAR, schema.DRAM_LATENCY_FAR):
        if lacking := [key for key in _LAYOUT if not known.knows(key)]:
            raise InconclusiveError(f"it needs {lacking[0]}, which is inconclusive")
        if "far" not in evidence:
            raise InconclusiveError(str(evidence["obstacle"]))
        findings |= _l2_and_dram(evidence, known)
    return result


def _l2_and_dram(evidence: Evidence, known: Atlas) -> dict[str, Finding]:
    partitions, findings = known.value(schema.L2_PARTITIONS), {}
    for key, reads, far, what in (
        (_NEAR, "warm_reads", False, "A hit in the reader's partition, at the line's home"),
        (_COPY, "warm_reads", True, "A hit on the copy of a far line"),
        (_FAR, "handed_reads", True, "A hit in another partition, without a copy"),
        (schema.DRAM_LATENCY_NEAR, "cold_reads", False, "A miss in the reader's partition"),
        (schema.DRAM_LATENCY_FAR, "cold_reads", True, "A miss in another partition"),
    ):
        kind = int(reads == "handed_reads")
        chosen, routes = evidence["far"][:, kind] == far, None
        if partitions > 2:
            # The other partitions can lie at different distances, and none of those is an outlier.
            routes = (partitions * known.map(schema.SM_PARTITION)[:, None] + evidence["home"][:, kind])[
                chosen
            ]
        method = f"{what}: the mean over all SMs and random lines, less the overhead."
        findings[str(key)] = corrected(evidence[reads][chosen], evidence["overhead"], method, reads, routes)
        if far and partitions == 1:
            findings[key] = inconclusive("the card has one partition")

    def faster(key: str, than: str) -> bool:
        return _clearly_faster(findings[key], findings[than])

    def reject(reason: str, *keys: str) -> None:
        findings.update({key: inconclusive(reason, findings[key].evidence) for key in keys})

    if findings[_FAR].conclusive and findings[_COPY].conclusive and not faster(_COPY, _FAR):
        if faster(_NEAR, _FAR):
            reject("a second read of a far line is no faster than the first, so it leaves no copy", _COPY)
        else:
            reject("far lines came no slower than near ones", _COPY, _FAR)
    for hit, miss in ((_NEAR, schema.DRAM_LATENCY_NEAR), (_FAR, schema.DRAM_LATENCY_FAR)):
        if findings[hit].conclusive and findings[miss].conclusive and not faster(hit, miss):
            reject("flushed lines came no slower than hits", hit, miss)
    return findings


def _clearly_faster(first: Finding, second: Finding) -> bool:
    if not (first.conclusive and second.conclusive):
        return False
    spread = min(first.uncertainty or 0, second.uncertainty or 0)
    return bool(second.value - first.value > max(_MIN_GAP_SIGMAS * spread, 1))


PROBE = Probe(
    name="latency",
    title="Latency",
    summary="Shared memory, L1, and near and far L2 and DRAM, with the timing overhead taken off.",
    needs=(),
    uses=_LAYOUT,
    finds=declared_findings("latency"),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.1, twin=0.7),
)
