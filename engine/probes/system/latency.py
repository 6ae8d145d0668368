"""Latency of shared memory, L1, L2 and DRAM, near and far.

After L2 is flushed, every SM reads fresh lines twice: first from DRAM, then from the home slice or from the
copy that a far read leaves. Lines that an SM across has just read give far hits with no copy. Chains of
dependent hits check the overhead correction: their slope owes nothing to the clock reads.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import corrected, estimate
from gematlas.engine.probes.topology.slice_groups import nearest_class

_CHAIN_LENGTHS = np.array([256, 512, 1024, 2048])
_FINGERPRINT_REPEATS = 4
_IN_SM = {"shared": Op.SHARED, "l1": Op.LOAD_L1}
_CLEARLY_SLOWER = 1.15


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(256, 16, 4096, "Timed hits in shared memory and L1")
    lines: int = parameter(48, 8, 128, "Lines that each SM times at each level")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    evidence = {"overhead": context.overhead()}
    evidence["chain_lengths"] = Array(_CHAIN_LENGTHS, ("chain",), "loads", "Length of each chain")
    for name, op in _IN_SM.items():
        evidence[f"{name}_hits"] = Array(
            context.sample(op, settings.repeats), ("repeat",), "cycles", "One hit"
        )
        chains = np.array([context.device.chain(op, int(length)) for length in _CHAIN_LENGTHS])
        evidence[f"{name}_chains"] = Array(chains, ("chain",), "cycles", "Hits that each wait for the last")

    context.progress(0.2, "finding the lines' partitions")
    sm_side = context.atlas.map("topology", "sm_partition")
    shape = (len(context.sms), 2, settings.lines)
    pages = context.cold_offset + PAGE * np.arange(LINE * np.prod(shape) // PAGE + 1)
    pool = (pages[:, None] + np.arange(LINE, PAGE, LINE)).ravel()
    offsets = context.rng.choice(pool, shape, replace=False)
    prints = context.device.latency_map(
        context.buffer, offsets.ravel(), context.sms, Op.ATOMIC, _FINGERPRINT_REPEATS
    )
    home = context.atlas.map("slices", "slice_partition")[
        nearest_class(prints, context.atlas.map("slices", "slice_latency"))
    ]

    context.progress(0.6, "timing L2 and DRAM")
    programs = []
    for sm, (own, handed) in enumerate(offsets):
        across = int(np.argmax(sm_side != sm_side[sm]))
        program = Program().then(Op.LOAD, across, Pace.SERIAL, handed)
        program.then(Op.LOAD, sm, Pace.SERIAL, pages)  # so that no TLB miss is timed
        programs.append(program.then(Op.LOAD, sm, Pace.TIMED, np.concatenate([own, own, handed])))
    context.flush_l2()
    cycles = np.reshape(context.device.run(context.buffer, programs), (len(programs), 3, -1))
    axes = ("sm", "line")
    return evidence | {
        "far": Array(
            home.reshape(shape) != sm_side[:, None, None],
            ("sm", "own or handed", "line"),
            "",
            "Whether the line's home is in the other partition",
        ),
        "cold_reads": Array(cycles[:, 0], axes, "cycles", "First read of the SM's own lines after a flush"),
        "warm_reads": Array(cycles[:, 1], axes, "cycles", "Second read of them"),
        "handed_reads": Array(cycles[:, 2], axes, "cycles", "First read of lines that an SM across has read"),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    overhead = estimate(evidence["overhead"])
    method = "The timing window around one shared-memory load, less what a second, dependent load adds."
    findings = {
        "timing.overhead": measured(
            round(overhead.mean, 1), "cycles", method, "overhead", uncertainty=overhead.spread
        )
    }
    for name in _IN_SM:
        method = "One timed hit, less the overhead."
        findings[f"{name}.latency"] = corrected(
            evidence[f"{name}_hits"], evidence["overhead"], method, f"{name}_hits"
        )
        slope = np.polyfit(evidence["chain_lengths"], evidence[f"{name}_chains"], 1)[0]
        method = "Time added by each further hit in a chain, in which a load gives the next one's address."
        findings[f"{name}.latency.chained"] = measured(round(slope, 1), "cycles", method, f"{name}_chains")

    own_far, handed_far = evidence["far"][:, 0], evidence["far"][:, 1]
    for key, reads, chosen, what in (
        ("l2.latency.near", "warm_reads", ~own_far, "A hit in the reader's partition, at the line's home"),
        ("l2.latency.copy", "warm_reads", own_far, "A hit on the copy of a far line"),
        ("l2.latency.far", "handed_reads", handed_far, "A hit in the other partition, with no copy"),
        ("dram.latency.near", "cold_reads", ~own_far, "A miss in the reader's partition"),
        ("dram.latency.far", "cold_reads", own_far, "A miss in the other partition"),
    ):
        method = f"{what}: the mean over all SMs and random lines, less the overhead."
        findings[key] = corrected(evidence[reads][chosen], evidence["overhead"], method, reads)
        if not chosen.any() and known.value("l2.partitions") == 1:
            findings[key] = inconclusive("the card has one partition")
    for slow, fast, fault in (
        ("dram.latency.near", "l2.latency.near", "flushed lines came no slower than hits"),
        ("dram.latency.far", "l2.latency.far", "flushed lines came no slower than hits"),
        ("l2.latency.far", "l2.latency.copy", "far lines came no slower than their copies"),
    ):
        both = findings[slow].conclusive and findings[fast].conclusive
        if both and findings[slow].value < _CLEARLY_SLOWER * findings[fast].value:
            findings[slow] = findings[fast] = inconclusive(fault, findings[slow].evidence)
    return Result(findings)


PROBE = Probe(
    name="latency",
    title="Latency",
    summary="Shared memory, L1, and near and far L2 and DRAM, with the timing overhead taken off.",
    needs=("l2.partitions", "l2.slices"),
    finds=(
        "timing.overhead",
        "shared.latency",
        "l1.latency",
        "l2.latency.near",
        "l2.latency.copy",
        "l2.latency.far",
        "dram.latency.near",
        "dram.latency.far",
    ),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.1, twin=0.7),
)
