"""The partition, FBP and slice of every line of a page.

A line's atomic latencies from many SMs are a fingerprint of its slice, but some slices look alike. So
fingerprints only propose, and contention decides: two lines share a slice when atomics on both take as long
as on one. A line that contends with no anchor found so far becomes the anchor of a new slice. The slices of
an FBP are far from the same SMs, and a far SM's loads show the pattern of the FBP that holds its copies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inferred, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.topology import slice_groups
from gematlas.engine.probes.topology.contention import Contention
from gematlas.engine.probes.topology.slice_order import canonical_order
from gematlas.engine.probes.topology.sm_groups import Labels

_LINES = PAGE // LINE
_FINGERPRINT_SMS = 48
_STEPS_PER_CYCLE = 4
_NEIGHBOURHOOD = 2.5
"""In distances between a line and its nearest neighbour."""
_MOST_ROUNDS = 1500
_ENOUGH = 0.99


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(16, 4, 256, "Timed atomics to each line from each SM")
    samples: int = parameter(8, 2, 32, "Lines of each slice timed from every SM")
    checks: int = parameter(2000, 100, 100_000, "Fresh pairs on which the map is scored")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.progress(0.0, "taking fingerprints")
    sms = np.sort(context.rng.permutation(context.sms)[:_FINGERPRINT_SMS])
    prints = context.device.latency_map(
        context.buffer, LINE * np.arange(_LINES), sms, Op.ATOMIC, settings.repeats
    )
    contention = Contention(context.device, context.buffer, context.rng)
    anchors, tests, cycles = _find_anchors(context, contention, prints.T)
    evidence = {
        "fingerprint_sms": Array(sms, ("sm",), "", "The SMs of `fingerprints`"),
        "fingerprints": Array(
            np.rint(prints.T * _STEPS_PER_CYCLE).astype(np.uint16),
            ("line", "sm"),
            f"1/{_STEPS_PER_CYCLE} cycles",
            "Mean time of a warm atomic on each line of the page",
        ),
        "self_pairs": Array(contention.self_pairs, ("pair",), "cycles", "Contention of a line with itself"),
        "random_pairs": Array(contention.random_pairs, ("pair",), "cycles", "Contention of two random lines"),
        "anchors": Array(anchors, ("anchor",), "lines", "One line of each slice"),
        "tests": Array(tests.astype(np.uint16), ("test", "member"), "lines", "A line, and an anchor"),
        "contention": Array(cycles, ("test",), "cycles", "Time for all SMs to hammer both with atomics"),
    }
    labels = slice_groups.label_lines(_LINES, anchors, tests, cycles > contention.threshold)
    members = [np.flatnonzero(labels == number) for number in range(len(anchors))]

    context.progress(0.85, "timing each slice from every SM")
    sampled = LINE * np.concatenate([context.rng.choice(lines, settings.samples) for lines in members])
    for name, op in (("atomic_latency", Op.ATOMIC), ("load_latency", Op.LOAD)):
        latency = context.device.latency_map(context.buffer, sampled, context.sms, op, 2 * settings.repeats)
        evidence[name] = Array(
            latency.reshape(len(context.sms), len(anchors), -1),
            ("sm", "anchor", "sample"),
            "cycles",
            f"Mean time of a warm {op.name.lower()} on lines of each anchor's slice",
        )

    context.progress(0.95, "checking fresh pairs")
    checks = _hard_pairs(context.rng, members, evidence["atomic_latency"].data.mean(axis=2), settings.checks)
    evidence["checks"] = Array(checks.astype(np.uint16), ("check", "member"), "lines", "Fresh pairs of lines")
    evidence["check_contention"] = Array(
        contention.cycles(LINE * checks), ("check",), "cycles", "Their contention"
    )
    return evidence


def _find_anchors(
    context: ProbeContext, contention: Contention, prints: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    radius = _NEIGHBOURHOOD * np.median(np.partition(cdist(prints[:: _LINES // 32], prints), 1)[:, 1])
    pending = np.ones(_LINES, bool)
    anchors: list[int] = []
    tests, cycles = [], []

    def contend(lines: Any, others: Any) -> NDArray[np.bool_]:
        tests.append(np.stack(np.broadcast_arrays(lines, others), axis=1).astype(np.int64))
        cycles.append(contention.cycles(LINE * tests[-1]))
        return cycles[-1] > contention.threshold

    for _ in range(_MOST_ROUNDS):
        if not pending.any():
            break
        context.progress(0.1 + 0.75 * (1 - pending.mean()), f"{len(anchors)} slices so far")
        line = int(pending.argmax())
        pending[line] = False
        matches = np.flatnonzero(contend(line, anchors) if anchors else [])
        if not len(matches):
            anchors.append(line)
        others = np.flatnonzero(pending)
        alike = others[np.linalg.norm(prints[others] - prints[line], axis=1) < radius]
        if len(alike):
            pending[alike[contend(alike, anchors[matches[0] if len(matches) else -1])]] = False
    return np.array(anchors), np.concatenate(tests), np.concatenate(cycles)


def _hard_pairs(
    rng: np.random.Generator, members: list[NDArray[np.intp]], latency: NDArray[Any], count: int
) -> NDArray[np.int64]:
    """Half within a slice, and half across a slice and the one most like it."""
    rival = np.argmin(cdist(latency.T, latency.T) + np.diag(np.full(len(members), np.inf)), axis=1)
    first = rng.integers(len(members), size=count)
    second = np.where(np.arange(count) % 2, rival[first], first)
    return np.array(
        [(rng.choice(members[a]), rng.choice(members[b])) for a, b in zip(first, second, strict=True)]
    )


def infer(evidence: Evidence, known: Atlas) -> Result:
    threshold = slice_groups.contention_threshold(evidence["self_pairs"], evidence["random_pairs"])
    labels = slice_groups.label_lines(
        _LINES, evidence["anchors"], evidence["tests"], evidence["contention"] > threshold
    )
    first, second = labels[evidence["checks"]].T
    agreement = ((first == second) == (evidence["check_contention"] > threshold)).mean()
    if min(agreement, (labels >= 0).mean()) < _ENOUGH:
        raise InconclusiveError(
            f"{(labels >= 0).mean():.1%} of lines found a slice, and {agreement:.1%} of fresh pairs agree"
        )

    samples = evidence["atomic_latency"].astype(np.float64)
    sm_partition = known.map("topology", "sm_partition")
    atomic, load = np.median(samples, axis=2), np.median(evidence["load_latency"], axis=2)
    side = slice_groups.slice_partitions(atomic, sm_partition)
    method = "Groups of lines whose atomics contend, and which contend with no other group."
    count = measured(len(side), "", method, "contention", agreement=agreement, held_out=len(first))
    result = Result({"l2.slices": count})

    fbp = np.full(len(side), -1, np.int16)
    with result.attempt("l2.fbps", "l2.fbp_sizes", evidence="atomic_latency"):
        noise = float(np.median(samples.std(axis=2, ddof=1))) / np.sqrt(samples.shape[2])
        fbp = _number_fbps(atomic, sm_partition, side, noise)
        method = "Groups of slices whose latencies vary alike from SM to SM."
        result.findings["l2.fbps"] = inferred(fbp.max() + 1, "", method, "atomic_latency")
        result.findings["l2.fbp_sizes"] = inferred(np.bincount(fbp), "slices", method, "atomic_latency")

    order = canonical_order(labels, side, fbp, atomic.mean(axis=0))
    line_slice = np.append(np.argsort(order), -1)[labels].astype(np.int16)
    atomic, load, side, fbp = atomic[:, order], load[:, order], side[order], fbp[order]
    alike = slice_groups.lookalike_classes(atomic)
    result.maps.update(
        line_slice=Array(
            line_slice, ("line",), "", "Slice of each line of the buffer's first page; -1 unknown"
        ),
        slice_partition=Array(side, ("slice",), "", "Partition of each slice"),
        slice_fbp=Array(fbp, ("slice",), "", "FBP of each slice; -1 unknown"),
        slice_class=Array(alike, ("slice",), "", "Slices of one class look alike in latency"),
        slice_latency=Array(atomic.astype(np.float32), ("sm", "slice"), "cycles", "A warm atomic, as timed"),
        load_latency=Array(load.astype(np.float32), ("sm", "slice"), "cycles", "A warm load, as timed"),
    )
    method = "Slices that only contention tells from another."
    result.findings["l2.lookalike_slices"] = inferred(
        (np.bincount(alike)[alike] > 1).sum(), "", method, "contention"
    )
    _relate_partitions(result, sm_partition)
    return result


def _number_fbps(atomic: NDArray[Any], sm_partition: Labels, side: Labels, noise: float) -> Labels:
    """By partition, then by distance from its first SM."""
    fbp = np.full(len(side), -1, np.int16)
    for partition in range(side.max() + 1):
        near = atomic[sm_partition == partition][:, side == partition]
        group = slice_groups.fbp_groups(near, noise)
        distance = np.bincount(group, near[0] - near.mean(axis=0)) / np.bincount(group)
        fbp[side == partition] = fbp.max() + 1 + np.argsort(np.argsort(distance))[group]
    return fbp


def _relate_partitions(result: Result, sm_partition: Labels) -> None:
    line_slice, side, fbp, load = (
        result.maps[name].data for name in ("line_slice", "slice_partition", "slice_fbp", "load_latency")
    )
    mirror = np.full(fbp.max() + 1, -1, np.int16)
    with result.attempt("l2.partition_mask", "l2.mirror_fbps"):
        if not side.any():
            raise InconclusiveError("the card has one partition")
        with result.attempt("l2.partition_mask", evidence="fingerprints"):
            mask, agreement, held_out = slice_groups.fit_parity(np.append(side, -1)[line_slice])
            if agreement < _ENOUGH:
                raise InconclusiveError(
                    f"the best XOR of address bits places only {agreement:.1%} of fresh lines"
                )
            method = "The address bits, below the page size, whose XOR gives a line's partition."
            result.findings["l2.partition_mask"] = inferred(
                mask, "mask", method, "fingerprints", agreement=agreement, held_out=held_out
            )
        with result.attempt("l2.mirror_fbps", evidence="load_latency"):
            if fbp.max() < 0:
                raise InconclusiveError("it needs the FBPs")
            mirror = slice_groups.mirror_fbps(load, sm_partition, side, fbp)
            method = "For each FBP, the one across whose latency pattern its lines' copies show."
            result.findings["l2.mirror_fbps"] = inferred(mirror, "", method, "load_latency")
    result.maps["fbp_mirror"] = Array(mirror, ("fbp",), "", "The FBP that holds each one's copies; -1 none")


PROBE = Probe(
    name="slices",
    title="Slice map",
    summary="The partition, FBP and slice of every line of a page, and each slice's latency from every SM.",
    needs=("l2.partitions",),
    finds=("l2.slices", "l2.fbps", "l2.partition_mask", "l2.mirror_fbps"),
    settings=Settings,
    measure=measure,
    infer=infer,
)
