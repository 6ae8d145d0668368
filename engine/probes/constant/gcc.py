"""The cache behind an SM's constant caches, which also holds instructions.

A constant that has been evicted from L1 is still there, and so are its neighbours: that gives latency and
line. Instructions a stride apart evict one band of constants in every stride, up to the stride at which they
all share a set, and the band moves with them: that gives sets and index. In one set, constants and
instructions together stay cached up to the number of ways, whatever the mix.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.constant_walk import BANK_BYTES, CODE_BLOCK, Path, Turn, accesses_by, one_warp
from gematlas.engine.devices.cuda.constant_code import generate_code_blocks
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.exact_policy import infer_exact_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import (
    Evidence,
    Loop,
    Probe,
    Result,
    Seconds,
    declared_findings,
    optional_part,
    parameter,
)
from gematlas.engine.measure.samples import corrected
from gematlas.engine.probes.constant import bands, gcc_sets, sharing
from gematlas.engine.probes.constant.checks import GCC_WAYS_CHECK
from gematlas.engine.probes.constant.code_walks import blocks
from gematlas.engine.probes.constant.gcc_sets import SM_CACHE_KEYS, GccSet, SmCaches, after_code, spaced
from gematlas.engine.probes.constant.geometry import line_and_threshold, overflows
from gematlas.engine.probes.constant.sm_sets import FLIPPED, REPEATS

_CACHE = schema.GCC.name
_STRIDES = CODE_BLOCK << np.arange((BANK_BYTES // CODE_BLOCK).bit_length())
_CURVE_POINTS = 24
_MAX_SIZE_RATIO = 3 / 2
"""Sets and ways must agree this well with the loops of `icache`. A wrong count is off by a factor of two."""
_BANK_AXES = ("code", "pass", "line")
_GROUP_AXES = ("group", "pass", "member")


@dataclass(frozen=True)
class Settings:
    groups: int = parameter(100, 20, 2000, "Fresh groups of constants and instructions to score the ways on")
    accesses: int = parameter(6400, 1000, 100_000, "Fresh accesses to score the policy on")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.device.constant_caches.require(Path.CODE)
    evidence: dict[str, Array] = {}
    with optional_part(evidence):
        for name, array in _experiments(context, settings):
            evidence[name] = array
    return evidence


def _experiments(context: ProbeContext, settings: Settings) -> Iterator[tuple[str, Array]]:
    caches, in_sm = context.device.constant_caches, SmCaches.of(context.atlas)
    neighbours = gcc_sets.neighbours(caches, in_sm)
    about = "Offsets 0, 4, 8, 16… after 0 was read and evicted from L1"
    yield "neighbours", Array(neighbours, ("flipped bit", "repeat"), "cycles", about)
    (control,) = caches.walk([one_warp(accesses_by(Path.CONTROL, np.zeros(REPEATS)))])
    yield "overhead", Array(control, ("repeat",), "cycles", "The timing window with no access in it")
    line, threshold = line_and_threshold(FLIPPED, neighbours)

    first = sharing.first_readers(len(context.sms))
    read, evict = accesses_by(Path.INDEXED, 0), in_sm.evicting(0, in_sm.lines)
    walks = [[Turn(read, one), Turn(np.vstack([evict, read]), sm)] for one in first for sm in context.sms]
    passed = np.array(caches.walk(walks))[:, -1].reshape(len(first), -1)
    about = "A word that the first, middle or last SM read"
    yield "passed", Array(passed, ("first sm", "sm"), "cycles", about)
    own = np.array(caches.walk([[Turn(np.vstack([read, evict, read]), sm)] for sm in context.sms]))[:, -1]
    yield "hits", Array(own, ("sm",), "cycles", "A word that the same SM read and evicted from L1")

    context.progress(0.2, "evicting constants with instructions")
    most = context.atlas.value(schema.ICACHE_GCC_BYTES) // CODE_BLOCK
    counts = np.unique(np.linspace(1, most, _CURVE_POINTS, dtype=int))
    curve = after_code(caches, line, [blocks(np.arange(count)) for count in counts]).mean(axis=2)
    yield "code_bytes", Array(counts * CODE_BLOCK, ("code",), "B", "Code run between passes over the bank")
    yield "crowded", Array(curve, ("code", "pass"), "cycles", "Mean time of a line of the bank")
    strided = after_code(caches, line, [spaced(0, stride) for stride in _STRIDES])
    yield "strided", Array(strided, _BANK_AXES, "cycles", "The bank, between instructions 1, 2, 4… KiB apart")
    band = bands.widest_period(strided, threshold, _STRIDES // line)
    phases = range(1, band.period * line // CODE_BLOCK)
    shifted = after_code(caches, line, [spaced(block, band.period * line) for block in phases])
    yield "shifted", Array(shifted, _BANK_AXES, "cycles", "The same at one stride, from blocks 1, 2, 3… on")

    context.progress(0.4, "filling one set")
    target = GccSet.from_band(caches, in_sm, line, band)
    hits = target.hit_cycles()
    yield "code_hits", Array(hits, ("repeat",), "cycles", "One instruction, with the SM's caches flushed")
    constants, instructions = len(target.constants), len(target.instructions)
    yield "constants", Array(np.array(constants), (), "", "The set's first so many lines are constants")
    mixes = [np.r_[:c, constants : constants + k] for c in (0, constants) for k in range(1, instructions + 1)]
    mixed = target.passes(mixes)
    yield "mixes", Array(bands.padded(mixes), ("group", "member"), "", "Lines of one set, padded with -1")
    yield "mix_laps", Array(mixed, _GROUP_AXES, "cycles", "Passes over groups of lines of one set")
    threshold = gcc_sets.set_threshold(neighbours, hits)
    ways = bands.ways(bands.padded(mixes), mixed, threshold)
    fresh = target.random_groups(context.rng, ways, settings.groups)
    yield "fresh_groups", Array(bands.padded(fresh), ("group", "member"), "", "Random lines of the set")
    yield "fresh_laps", Array(target.passes(fresh), _GROUP_AXES, "cycles", "Passes over the held-out groups")

    context.progress(0.6, "the policy")
    yield from measure_policy(_CACHE, target.as_set(ways, threshold), context.rng, settings.accesses).items()


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    try:
        _infer(result, evidence, known)
    except InconclusiveError as error:
        for key in PROBE.finds:
            result.findings.setdefault(key, inconclusive(str(error)))
    return result


def _infer(result: Result, evidence: Evidence, known: Atlas) -> None:
    def find(key: schema.Key[Any], value: Any, method: str, source: str, **trust: float) -> None:
        result.add(key.inferred(value, method, source, **trust))

    def require(name: str) -> None:
        if name not in evidence:
            raise InconclusiveError(str(evidence["obstacle"]))

    require("overhead")
    neighbours, overhead = evidence["neighbours"], evidence["overhead"]
    line, threshold = line_and_threshold(FLIPPED, neighbours)
    find(schema.GCC.line_bytes, line, "The nearest offset that a read does not fetch too.", "neighbours")
    require("crowded")
    for key, cycles, method, source in (
        (schema.GCC.latency, evidence["hits"], "An LDC that misses L1 and hits here, over all SMs.", "hits"),
        (
            schema.GCC.miss_latency,
            neighbours[line <= FLIPPED],
            "An LDC by SM 0 that L2 has to serve.",
            "neighbours",
        ),
    ):
        result.findings[key] = corrected(cycles, overhead, method, source)
    with result.attempt(schema.GCC.shared_by, evidence="passed"):
        finds = evidence["passed"] <= threshold
        scope = sharing.sm_scope(sharing.first_readers(finds.shape[1]), finds, known)
        find(
            schema.GCC.shared_by, scope, "The SMs that find a constant which one of them has read.", "passed"
        )
    footprints = BANK_BYTES + evidence["code_bytes"]
    result.maps.update(schema.GCC_FOOTPRINTS.of(footprints))
    curve = np.median(evidence["crowded"], axis=1) - np.median(overhead)
    result.maps.update(schema.GCC_CURVE.of(curve))

    require("strided")
    band = bands.widest_period(evidence["strided"], threshold, _STRIDES // line)
    require("shifted")
    moved = bands.follows(band, evidence["shifted"], threshold, CODE_BLOCK // line)
    if not moved.all():
        raise InconclusiveError("the constants that instructions evict do not move with the instructions")
    require("mix_laps")
    threshold = gcc_sets.set_threshold(neighbours, evidence["code_hits"])
    ways = bands.ways(evidence["mixes"], evidence["mix_laps"], threshold)
    groups = evidence["fresh_groups"]
    right = overflows(evidence["fresh_laps"], threshold) == ((groups >= 0).sum(axis=1) > ways)
    if not right.all():
        raise InconclusiveError(
            f"{ways} ways predict only {right.sum()} of {len(right)} fresh groups of lines"
        )
    size, loop = band.period * ways * line, known.findings[schema.ICACHE_GCC_BYTES]
    if not 1 / _MAX_SIZE_RATIO < size / loop.value < _MAX_SIZE_RATIO:
        raise InconclusiveError(
            f"sets and ways make {format_bytes(size)}, but loops of code find {format_bytes(loop.value)}"
        )
    method = "The longest stride at which instructions evict one band of constants, in lines."
    find(schema.GCC.sets, band.period, method, "strided")
    masks = line << np.arange(band.period.bit_length() - 1)
    method = "The line's number modulo the sets; scored on which sets instructions at other places evict."
    find(schema.GCC.index_masks, masks, method, "shifted", agreement=moved.mean(), held_out=moved.size)
    method = "The most lines of one set that stay cached, constants and instructions in any mix."
    find(schema.GCC.ways, ways, method, "mix_laps", agreement=right.mean(), held_out=len(right))
    find(schema.GCC.bytes, size, "Sets × ways × line, with constants evicted by instructions.", "mix_laps")
    method = "Lines beyond an instruction's own whose sets it fills."
    find(schema.GCC_PREFETCH_BYTES, (band.width - 1) * line, method, "strided")

    require(f"{_CACHE}.fresh_cycles")
    findings, maps = infer_exact_policy(evidence, _CACHE)
    result.findings.update(findings)
    result.maps.update(maps)


PROBE = Probe(
    name="gcc",
    title="Constant cache of a GPC",
    summary="Geometry, index, latency and policy of the cache that holds a GPC's constants and instructions.",
    needs=(*SM_CACHE_KEYS, schema.ICACHE_GCC_BYTES),
    uses=(schema.SMS,),
    finds=declared_findings("gcc"),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"full": {"accesses": 12_800}},
    seconds=Seconds(card=1.4, twin=3.0),
    kernels=(generate_code_blocks,),
    loops=(Loop.POLICIES,),
    checks=(GCC_WAYS_CHECK,),
    cache_sets={_CACHE: gcc_sets.gcc_set},
)
