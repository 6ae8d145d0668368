"""The two constant caches inside an SM: L0, behind immediate operands and ULDC, and L1, behind LDC.

Reading a word and then a neighbour gives the line. More and more consecutive lines give the capacity, and the
first count that does not fit overflows exactly one set, whose members are those without which the rest fit.
Each higher offset bit is then tried against every set, which gives the index. The policy is found in a set
that the kernel's own constants leave empty. Last, a line read by one path, warp or SM is timed by another.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.batch import Ints
from gematlas.engine.devices.constant_walk import BANK_BYTES, WARPS, Path, Turn, accesses_by, one_warp
from gematlas.engine.devices.cuda import constant_code
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.exact_policy import infer_exact_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import Evidence, Loop, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.measure.samples import corrected
from gematlas.engine.probes.constant import geometry, sharing
from gematlas.engine.probes.constant.checks import index_check
from gematlas.engine.probes.constant.sm_sets import (
    FLIPPED,
    OFFSET_BITS,
    REPEATS,
    Reader,
    SmCache,
    path_to,
    sm_cache_set,
    supported,
)

CACHES = (schema.CONST_L0, schema.CONST_L1)
_PATHS = (Path.IMMEDIATE, Path.UNIFORM, Path.INDEXED)
_LINE_COUNTS = (64, 256)
_HITS = 32
_SM_PASSES = 4
_HIT = "A hit, until its value, or the result of the instruction that takes it, can be stored."
_GROUP_AXES = ("group", "pass", "member")

Named = Iterator[tuple[str, Array]]


@dataclass(frozen=True)
class Settings:
    conflicts: int = parameter(1000, 20, 10_000, "Fresh conflict tests to score each index on")
    accesses: int = parameter(50_000, 1000, 200_000, "Fresh accesses to score each policy on")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    caches = context.device.constant_caches
    caches.require(Path.INDEXED)
    paths = [path for path in _PATHS if supported(caches, path)]
    caches.prepare(np.concatenate([accesses_by(path, FLIPPED) for path in paths]))
    evidence = dict(_time_paths(context, paths))
    for done, cache in enumerate(CACHES):
        context.progress(0.2 + 0.5 * done, cache.label)
        reader = Reader(caches, path_to(cache, caches))
        try:
            for name, array in _experiments(context, settings, cache.name, reader):
                evidence[f"{cache.name}.{name}"] = array
        except InconclusiveError:
            continue  # `infer` meets the same obstacle in the evidence so far, and reports it.
    return evidence


def _time_paths(context: ProbeContext, paths: list[Path]) -> Named:
    walk = context.device.constant_caches.walk
    yield "paths", Array(np.array([path.name.lower() for path in paths]), ("path",), "", "Ways to a constant")
    (control,) = walk([one_warp(accesses_by(Path.CONTROL, np.zeros(_HITS)))])
    yield "overhead", Array(control, ("repeat",), "cycles", "The timing window with no access in it")
    hits = np.array(walk([one_warp(accesses_by(path, np.zeros(1 + _HITS))) for path in paths]))[:, 1:]
    yield "hits", Array(hits, ("path", "repeat"), "cycles", "One word, read again and again")
    pairs = [
        one_warp(accesses_by(first, 0), accesses_by(second, 0)) for first, second in product(paths, paths)
    ]
    crossed = np.array(walk(pairs * REPEATS))[:, 1].reshape(REPEATS, len(paths), len(paths))
    yield (
        "crossed",
        Array(crossed, ("repeat", "first path", "path"), "cycles", "A word that another path read"),
    )


def _experiments(context: ProbeContext, settings: Settings, cache: str, reader: Reader) -> Named:
    yield "path", Array(np.array(reader.path.name.lower()), (), "", "How the cache was reached")
    neighbours = reader.neighbours()
    yield "neighbours", Array(neighbours, ("flipped bit", "repeat"), "cycles", "Offsets 0, 4, 8, 16… after 0")
    line, threshold = geometry.line_and_threshold(FLIPPED, neighbours)

    for most in _LINE_COUNTS:
        counts = range(1, min(most, BANK_BYTES // line) + 1)
        filled = reader.passes([line * np.arange(count) for count in counts])
        if geometry.overflows(filled, threshold).any():
            break
    yield "filled", Array(filled, _GROUP_AXES, "cycles", "Passes over 1, 2, 3… consecutive lines")
    too_many = line * np.arange(geometry.capacity(geometry.overflows(filled, threshold)) + 1)
    left_out = reader.passes([np.delete(too_many, number) for number in range(len(too_many))])
    yield (
        "left_out",
        Array(left_out, _GROUP_AXES, "cycles", "One line more than fits, less each line in turn"),
    )
    members = too_many[geometry.one_set(geometry.overflows(left_out, threshold))]

    overflowing = accesses_by(reader.path, np.tile(members, 2 * _SM_PASSES))
    sm_passes = np.array(reader.caches.walk([[Turn(overflowing, sm)] for sm in context.sms]))
    sm_passes = sm_passes.reshape(len(sm_passes), -1, len(members))[:, -_SM_PASSES:]
    yield (
        "sm_laps",
        Array(sm_passes, ("sm", "pass", "member"), "cycles", "Every SM's passes over a set that overflows"),
    )

    groups = _bit_tests(members ^ members[0], too_many[:-1])
    bit_passes = reader.passes(list(groups))
    yield "bit_groups", Array(groups, ("group", "member"), "B", "An offset of one bit, and a full set")
    yield (
        "bit_laps",
        Array(bit_passes, _GROUP_AXES, "cycles", "Passes over a full set and an offset of one bit"),
    )
    ways = len(members) - 1
    masks = _masks(groups[geometry.overflows(bit_passes, threshold)], line, (len(too_many) - 1) // ways)
    found = SmCache(reader, threshold, line, ways, masks)
    fresh = found.conflict_tests(context.rng, settings.conflicts)
    reader.caches.prepare(
        accesses_by(reader.path, np.concatenate([fresh.ravel(), found.policy_lines.ravel()]))
    )
    yield "fresh_groups", Array(fresh, ("group", "member"), "B", "Groups that played no part in the fit")
    yield (
        "fresh_laps",
        Array(reader.passes(list(fresh)), _GROUP_AXES, "cycles", "Passes over the held-out groups"),
    )

    by_set = found.run_in_every_set(context.rng)
    yield "votes", Array(by_set, ("set", "sequence", "access"), "cycles", "The same sequences in every set")
    lines = found.lines_of_empty_set(by_set)[: 2 * ways]
    for name, array in measure_policy(cache, found.as_set(lines), context.rng, settings.accesses).items():
        yield name.removeprefix(f"{cache}."), array
    yield from _test_sharing(context, reader, int(lines[0]))


def _bit_tests(congruent: Ints, shifts: Ints) -> Ints:
    """Pairs each single-bit offset with each full set, which a shift makes of the congruent lines."""
    full_sets = np.unique(np.sort(shifts[:, None] ^ congruent, axis=1), axis=0)
    bits = FLIPPED[np.gcd.reduce(np.append(shifts, congruent)) <= FLIPPED]
    return np.array([[bit, *lines[lines != bit][: len(lines) - 1]] for bit in bits for lines in full_sets])


def _masks(overflowing: Ints, line_bytes: int, sets: int) -> list[int]:
    if 3 * sets * (overflowing.shape[1] - 1) * line_bytes > BANK_BYTES:
        raise InconclusiveError("the bank has too few lines for each set to test an index on")
    return geometry.index_masks(overflowing ^ overflowing[:, :1], line_bytes, sets, OFFSET_BITS)


def _test_sharing(context: ProbeContext, reader: Reader, offset: int) -> Named:
    read = accesses_by(reader.path, offset)
    warps = [
        [Turn(read, 0, first), Turn(read, 0, second)] for first, second in product(range(WARPS), repeat=2)
    ]
    cycles = np.array(reader.caches.walk(warps))[:, 1].reshape(WARPS, WARPS)
    yield "warps", Array(cycles, ("first warp", "warp"), "cycles", "A word that a warp of the same SM read")
    cycles = np.array(reader.caches.walk([[Turn(read), Turn(read, sm)] for sm in context.sms]))[:, 1]
    yield "sms", Array(cycles, ("sm",), "cycles", "A word that SM 0 read")


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    paths = evidence["paths"].tolist()
    for path in _PATHS:
        name = path.name.lower()
        result.findings[schema.CONST_PATH_LATENCY(name)] = (
            corrected(evidence["hits"][paths.index(name)], evidence["overhead"], _HIT, "hits")
            if name in paths
            else inconclusive(f"the card's instructions have no {name} path to constants")
        )
    for cache in CACHES:
        try:
            _infer_cache(result, cache, evidence, known)
        except InconclusiveError as error:
            for key in PROBE.finds:
                if key.startswith(f"{cache.name}."):
                    result.findings.setdefault(key, inconclusive(str(error)))
    return result


def _infer_cache(result: Result, cache: schema.SmConstantKeys, evidence: Evidence, known: Atlas) -> None:
    own = {name.removeprefix(f"{cache.name}."): array for name, array in evidence.items()}

    def find(key: schema.Key[Any], value: Any, method: str, source: str, **trust: float) -> None:
        result.add(key.inferred(value, method, f"{cache.name}.{source}", **trust))

    line, threshold = geometry.line_and_threshold(FLIPPED, own["neighbours"])
    find(cache.line_bytes, line, "The nearest offset that a read does not fetch too.", "neighbours")
    result.findings[cache.latency] = result.findings[schema.CONST_PATH_LATENCY(str(own["path"]))]
    _infer_paths(result, cache, own)

    lines = geometry.capacity(geometry.overflows(own["filled"], threshold))
    find(cache.bytes, lines * line, "The most consecutive lines that stay cached.", "filled")
    ways = len(geometry.one_set(geometry.overflows(own["left_out"], threshold))) - 1
    find(cache.ways, ways, "One less than the lines that together overflow the cache first.", "left_out")
    find(cache.sets, lines // ways, "The capacity in lines, divided by the ways.", "left_out")
    missed = own["sm_laps"][own["sm_laps"] > threshold]
    method = "A line that has just been evicted, over all SMs."
    result.findings[cache.miss_latency] = corrected(missed, own["overhead"], method, f"{cache.name}.sm_laps")

    masks = _masks(own["bit_groups"][geometry.overflows(own["bit_laps"], threshold)], line, lines // ways)
    predicted = geometry.predict_overflows(own["fresh_groups"], masks, ways)
    right = predicted == geometry.overflows(own["fresh_laps"], threshold)
    if not right.all():
        raise InconclusiveError(
            f"an XOR index predicts only {right.sum()} of {len(right)} fresh conflict tests"
        )
    method = "Each bit of the set is the parity of the offset under one mask; scored on fresh conflict tests."
    find(cache.index_masks, masks, method, "fresh_laps", agreement=right.mean(), held_out=len(right))

    findings, maps = infer_exact_policy(evidence, cache.name)
    result.findings.update(findings)
    result.maps.update(maps)
    if findings[cache.policy].conclusive:
        taken = np.flatnonzero(~geometry.usual_sets(own["votes"] <= threshold))
        method = "Sets whose outcomes show that they start a launch with constants of the kernel in them."
        find(cache.occupied_sets, len(taken), method, "votes")

    per_sm = sharing.caches_per_sm(own["warps"] <= threshold)
    method = "Groups of an SM's warps that find each other's lines; consecutive warps go to them in turn."
    find(cache.per_sm, per_sm, method, "warps")
    scope = sharing.sm_scope(np.zeros(1, np.int64), own["sms"][None] <= threshold, known)
    scope = scope if per_sm == 1 else "sub-partition" if per_sm < WARPS else "warp"
    find(cache.shared_by, scope, "The warps and SMs that find a line that one of them has read.", "sms")


def _infer_paths(result: Result, cache: schema.SmConstantKeys, own: Evidence) -> None:
    paths = own["paths"].tolist()
    finds = np.median(own["crossed"], axis=0) < np.median(own["hits"], axis=1) + geometry.MIN_MISS_CYCLES
    row = paths.index(own["path"].item())
    method = "The paths that hit on a word which another of them has read."
    result.findings[cache.paths] = (
        measured(own["paths"][finds[row]], "", method, "crossed")
        if np.array_equal(finds[row], finds[:, row])
        else inconclusive("one path finds what another has read, but not the other way round", "crossed")
    )


def _generate_first_kernel(architecture: int) -> object:
    """Compiles the kernel that `measure` asks for first. The later ones depend on what it finds."""
    targets = [(path, offset) for path in (Path.IMMEDIATE, Path.UNIFORM) for offset in FLIPPED.tolist()]
    return constant_code.generate(targets, 0, architecture)


PROBE = Probe(
    name="constants",
    title="Constant caches of an SM",
    summary="Geometry, index, latency and policy of the L0 and L1 constant caches, and who shares them.",
    needs=(),
    uses=(schema.SMS,),
    finds=declared_findings("constants"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.6, twin=0.5),
    kernels=(_generate_first_kernel,),
    loops=(Loop.POLICIES,),
    checks=tuple(map(index_check, CACHES)),
    cache_sets={cache.name: partial(sm_cache_set, cache=cache) for cache in CACHES},
)
