"""The `slices` probe: the slice, FBP and partition of every line of one page.

A line's atomic latencies from many SMs are a fingerprint of its slice, but some slices have nearly the same
fingerprint. So fingerprints only suggest a slice, and a contention test confirms it. Each slice is
represented by one line, its *anchor*, and a line that contends with no anchor found so far starts a new
slice. The slices of an FBP are far from the same SMs, and a far SM's loads show the pattern of the FBP that
holds its copies.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.topology import slice_groups
from gematlas.engine.probes.topology.contention import Contention
from gematlas.engine.probes.topology.partitions import has_copies, require_two_partitions
from gematlas.engine.probes.topology.slice_order import canonical_order
from gematlas.engine.probes.topology.sm_groups import Labels

_LINES = PAGE // LINE
_FINGERPRINT_SMS = 48
"""So many random SMs include every GPC, as a rule."""
_STEPS_PER_CYCLE = 4
"""Fingerprints are stored in quarters of a cycle, which is finer than their noise."""
_CANDIDATE_RADIUS = 2.5
"""Lines within this many nearest-neighbour distances of a fingerprint are tested against its slice."""
_MAX_ROUNDS = 1500
"""A quiet card takes a few rounds for each slice. The limit ends the search on a very noisy one."""
_MIN_AGREEMENT = 0.99
"""The share of lines that must be labelled, and of fresh tests that must agree. The rest is left to noise."""


@dataclass(frozen=True)
class Settings:
    repeats: int = parameter(16, 4, 256, "Timed atomics to each line from each SM")
    samples: int = parameter(8, 2, 32, "Lines of each slice timed from every SM")
    checks: int = parameter(2000, 100, 100_000, "Fresh pairs of lines on which the map is scored")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.progress(0.0, "taking latency fingerprints")
    sms = np.sort(context.rng.permutation(context.sms)[:_FINGERPRINT_SMS])
    fingerprints = context.device.latency_map(
        context.buffer, LINE * np.arange(_LINES), sms, Op.ATOMIC, settings.repeats
    ).T.copy()
    contention = Contention(context.device, context.buffer, context.rng)
    anchors, tests, cycles = _find_anchors(context, contention, fingerprints)
    evidence = {
        "fingerprint_sms": Array(sms, ("sm",), "", "The SMs that took the fingerprints"),
        "fingerprints": Array(
            np.rint(fingerprints * _STEPS_PER_CYCLE).astype(np.uint16),
            ("line", "sm"),
            f"1/{_STEPS_PER_CYCLE} cycles",
            "Mean time of a warm atomic on each line of the page",
        ),
        "self_pairs": Array(contention.self_pairs, ("pair",), "cycles", "Contention of a line with itself"),
        "random_pairs": Array(contention.random_pairs, ("pair",), "cycles", "Contention of two random lines"),
        "anchors": Array(anchors, ("anchor",), "lines", "One line of each slice"),
        "tests": Array(tests.astype(np.uint16), ("test", "member"), "lines", "A line and an anchor"),
        "contention": Array(cycles, ("test",), "cycles", "Time for all SMs' atomics on both lines of a test"),
    }
    try:
        labels = slice_groups.label_lines(_LINES, anchors, tests, cycles > contention.threshold)
    except InconclusiveError:
        return evidence  # `infer` reports the same failure, and the atlas keeps the timings that show why.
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
    checks = _check_pairs(context.rng, members, evidence["atomic_latency"].data.mean(axis=2), settings.checks)
    evidence["checks"] = Array(checks.astype(np.uint16), ("check", "member"), "lines", "Fresh pairs of lines")
    evidence["check_contention"] = Array(
        contention.cycles(LINE * checks), ("check",), "cycles", "Contention of the fresh pairs"
    )
    return evidence


def _find_anchors(
    context: ProbeContext, contention: Contention, fingerprints: NDArray[np.float32]
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int32]]:
    """Finds one line of each slice. Returns these anchors, the pairs that were tested, and their cycles."""
    nearest_neighbour = np.partition(cdist(fingerprints[:: _LINES // 32], fingerprints), 1)[:, 1]
    radius = _CANDIDATE_RADIUS * np.median(nearest_neighbour)
    pending = np.ones(_LINES, bool)
    anchors: list[int] = []
    tests, cycles = [], []

    def contend(lines: Any, others: Any) -> NDArray[np.bool_]:
        tests.append(np.stack(np.broadcast_arrays(lines, others), axis=1).astype(np.int64))
        cycles.append(contention.cycles(LINE * tests[-1]))
        return cycles[-1] > contention.threshold

    for _ in range(_MAX_ROUNDS):
        if not pending.any():
            break
        context.progress(0.1 + 0.75 * (1 - pending.mean()), f"{len(anchors)} slices so far")
        line = int(pending.argmax())
        pending[line] = False
        matches = np.flatnonzero(contend(line, anchors) if anchors else [])
        if not len(matches):
            anchors.append(line)
        others = np.flatnonzero(pending)
        similar = others[np.linalg.norm(fingerprints[others] - fingerprints[line], axis=1) < radius]
        if len(similar):
            pending[similar[contend(similar, anchors[matches[0] if len(matches) else -1])]] = False
    return np.array(anchors), np.concatenate(tests), np.concatenate(cycles)


def _check_pairs(
    rng: np.random.Generator, members: list[NDArray[np.intp]], latency: NDArray[Any], count: int
) -> NDArray[np.int64]:
    """Draws pairs of lines: half within one slice, and half across a slice and the one most similar to it."""
    most_similar = np.argmin(cdist(latency.T, latency.T) + np.diag(np.full(len(members), np.inf)), axis=1)
    first = rng.integers(len(members), size=count)
    slices = np.stack([first, np.where(np.arange(count) % 2, most_similar[first], first)], axis=1)
    sizes = np.array([len(lines) for lines in members])
    places = (np.cumsum(sizes) - sizes)[slices] + rng.integers(sizes[slices])
    return np.asarray(np.concatenate(members)[places], np.int64)


def infer(evidence: Evidence, known: Atlas) -> Result:
    threshold = slice_groups.contention_threshold(evidence["self_pairs"], evidence["random_pairs"])
    labels = slice_groups.label_lines(
        _LINES, evidence["anchors"], evidence["tests"], evidence["contention"] > threshold
    )
    first, second = labels[evidence["checks"]].T
    agreement = ((first == second) == (evidence["check_contention"] > threshold)).mean()
    if min(agreement, (labels >= 0).mean()) < _MIN_AGREEMENT:
        raise InconclusiveError(
            f"{(labels >= 0).mean():.1%} of lines have a slice, and {agreement:.1%} of fresh pairs agree"
        )

    samples = evidence["atomic_latency"].astype(np.float64)
    sms, count, sample_count = samples.shape
    sample_noise = float(np.median(samples.std(axis=2, ddof=1)))
    noise = sample_noise / np.sqrt(sample_count)
    atomic, load = np.median(samples, axis=2), np.median(evidence["load_latency"], axis=2)
    # Slices and FBPs do not depend on the partitions. Without those, the whole card is treated as one.
    partitioned = known.knows(schema.L2_PARTITIONS)
    sm_partition = known.map(schema.SM_PARTITION) if partitioned else np.zeros(sms, np.int16)
    partition = slice_groups.slice_partitions(atomic, sm_partition)
    method = "Lines whose atomics contend with each other form a slice."
    result = Result(
        schema.L2_SLICES.measured(count, method, "contention", agreement=agreement, held_out=len(first))
    )
    findings, maps = result.findings, result.maps

    fbp = np.full(count, -1, np.int16)
    with result.attempt(schema.L2_FBPS, schema.L2_FBP_SIZES, evidence="atomic_latency"):
        fbp = _number_fbps(atomic, sm_partition, partition, noise)
        method = "Slices whose latencies vary in the same way from SM to SM form an FBP."
        findings |= schema.L2_FBPS.inferred(fbp.max() + 1, method, "atomic_latency")
        findings |= schema.L2_FBP_SIZES.inferred(np.bincount(fbp), method, "atomic_latency")

    order = canonical_order(labels, partition, fbp, atomic.mean(axis=0), noise / np.sqrt(sms))
    classes = slice_groups.lookalike_classes(atomic[:, order], sample_noise)
    maps |= schema.LINE_SLICE.of(np.append(np.argsort(order), -1)[labels].astype(np.int16))
    maps |= schema.SLICE_PARTITION.of(partition[order] if partitioned else np.full_like(partition, -1))
    maps |= schema.SLICE_FBP.of(fbp[order]) | schema.SLICE_CLASS.of(classes)
    maps |= schema.SLICE_LATENCY.of(atomic[:, order].astype(np.float32))
    maps |= schema.LOAD_LATENCY.of(load[:, order].astype(np.float32))
    maps |= schema.FBP_MIRROR.of(np.full(fbp.max() + 1, -1, np.int16))
    method = "Their latencies are too close to another slice's, given noise and drift."
    lookalikes = (np.bincount(classes)[classes] > 1).sum()
    findings |= schema.L2_LOOKALIKE_SLICES.inferred(lookalikes, method, "contention")

    with result.attempt(schema.L2_PARTITION_MASK, schema.L2_MIRROR_FBPS):
        require_two_partitions(known)
        with result.attempt(schema.L2_PARTITION_MASK, evidence="fingerprints"):
            _add_partition_mask(result)
        with result.attempt(schema.L2_MIRROR_FBPS, evidence="load_latency"):
            _add_mirror_fbps(result, sm_partition)
    return result


def _number_fbps(atomic: NDArray[Any], sm_partition: Labels, partition: Labels, noise: float) -> Labels:
    """Returns each slice's FBP. FBPs are numbered by partition, then by distance from its first SM.

    Near SMs give the cleanest patterns. But a partition with few GPCs may by chance be equally far from two
    FBPs, which then form one oversized group. The SMs of the other partitions may tell those apart.
    """
    for use_far_sms in (False, True):
        fbp = np.full(len(partition), -1, np.int16)
        for number in range(sm_partition.max() + 1):
            latency = atomic[:, partition == number]
            near = latency[sm_partition == number]
            if near.shape[1] < 2:
                raise InconclusiveError("a partition has fewer than two slices to compare")
            group = slice_groups.fbp_groups(latency if use_far_sms else near, noise)
            distance = np.bincount(group, near[0] - near.mean(axis=0)) / np.bincount(group)
            fbp[partition == number] = fbp.max() + 1 + np.argsort(np.argsort(distance))[group]
        sizes = np.bincount(fbp)
        if sizes.max() < 2 * np.quantile(sizes, 0.5, method="lower"):
            return fbp
    raise InconclusiveError(f"{sizes.max()} slices have the same latency pattern, and may be several FBPs")


def _add_partition_mask(result: Result) -> None:
    partition, line_slice = result.maps[schema.SLICE_PARTITION].data, result.maps[schema.LINE_SLICE].data
    mask, agreement, held_out = slice_groups.fit_parity(np.append(partition, -1)[line_slice])
    if agreement < _MIN_AGREEMENT:
        raise InconclusiveError(f"the best XOR of address bits places only {agreement:.1%} of fresh lines")
    method = "It is fitted to half of a page's lines and scored on the other half."
    result.findings.update(
        schema.L2_PARTITION_MASK.inferred(
            mask, method, "fingerprints", agreement=agreement, held_out=held_out
        )
    )


def _add_mirror_fbps(result: Result, sm_partition: Labels) -> None:
    atomic, load, partition, fbp = (
        result.maps[key].data
        for key in (schema.SLICE_LATENCY, schema.LOAD_LATENCY, schema.SLICE_PARTITION, schema.SLICE_FBP)
    )
    if not has_copies(atomic, load):
        raise InconclusiveError("far loads leave no copy")
    if fbp.max() < 0:
        raise InconclusiveError("it needs the FBPs")
    mirror = slice_groups.mirror_fbps(load, sm_partition, partition, fbp)
    method = "A far SM's loads hit a copy, and so show the latency pattern of the FBP that holds it."
    result.findings.update(schema.L2_MIRROR_FBPS.inferred(mirror, method, "load_latency"))
    result.maps.update(schema.FBP_MIRROR.of(mirror))


PROBE = Probe(
    name="slices",
    title="Slice map",
    summary="The partition, FBP and slice of every line of a page, and each slice's latency from every SM.",
    needs=(),
    uses=(schema.L2_PARTITIONS,),
    finds=(schema.L2_SLICES, schema.L2_FBPS, schema.L2_PARTITION_MASK, schema.L2_MIRROR_FBPS),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"quick": {}},
    seconds=Seconds(card=0.8, twin=0.5),
    finds_layout=True,
)
