"""The cache behind an SM's constant caches, which also holds instructions.

A constant that has been pushed out of L1 is still there, and so are its neighbours: that gives latency and
line. Instructions a stride apart evict one band of constants in every stride, up to the stride at which they
all share a set, and the band moves with them: that gives sets and index. In one set, constants and
instructions together stay cached up to the number of ways, whatever the mix.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, inferred
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.devices.constant_walk import BANK_BYTES, CODE_BLOCK, Path, Turn, alone, through
from gematlas.engine.devices.cuda.constant_code import generate_code_blocks
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.exact_policy import infer_exact_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import Evidence, Loop, Probe, Result, Seconds, parameter
from gematlas.engine.measure.samples import corrected
from gematlas.engine.probes.constant import bands, gcc_sets, sharing
from gematlas.engine.probes.constant.checks import GCC_WAYS_CHECK
from gematlas.engine.probes.constant.code_walks import blocks
from gematlas.engine.probes.constant.constant_geometry import line_and_threshold, overflows
from gematlas.engine.probes.constant.constant_sets import FLIPPED, REPEATS
from gematlas.engine.probes.constant.gcc_sets import INNER_KEYS, GccSet, Inner, after_code, spaced

_CACHE = "const.gcc"
_KEYS = ("line_bytes", "latency", "shared_by", "sets", "index_masks", "ways", "bytes", "policy")
_STRIDES = CODE_BLOCK << np.arange((BANK_BYTES // CODE_BLOCK).bit_length())
_CURVE_POINTS = 24
_BANK_LAPS = ("code", "lap", "line")
_LAPS = ("group", "lap", "member")


@dataclass(frozen=True)
class Settings:
    groups: int = parameter(100, 20, 2000, "Fresh groups of constants and instructions to score the ways on")
    accesses: int = parameter(12_800, 1000, 100_000, "Fresh accesses to score the policy on")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.device.constant_caches.require(Path.CODE)
    evidence: dict[str, Array] = {}
    try:
        for name, array in _take_apart(context, settings):
            evidence[name] = array
    except InconclusiveError as error:
        if not evidence:
            raise
        evidence["obstacle"] = Array(np.array(str(error)), (), "", "Why the probe went no further")
    return evidence


def _take_apart(context: ProbeContext, settings: Settings) -> Iterator[tuple[str, Array]]:
    caches, inner = context.device.constant_caches, Inner.of(context.atlas)
    neighbours = gcc_sets.neighbours(caches, inner)
    about = "Offsets 0, 4, 8, 16… after 0 was read and pushed out of L1"
    yield "neighbours", Array(neighbours, ("flipped bit", "repeat"), "cycles", about)
    (control,) = caches.walk([alone(through(Path.CONTROL, np.zeros(REPEATS)))])
    yield "overhead", Array(control, ("repeat",), "cycles", "The timing window with no access in it")
    line, threshold = line_and_threshold(FLIPPED, neighbours)

    first = sharing.first_readers(len(context.sms))
    read, evict = through(Path.INDEXED, 0), inner.evicting(0, inner.lines)
    walks = [[Turn(read, one), Turn(np.vstack([evict, read]), sm)] for one in first for sm in context.sms]
    passed = np.array(caches.walk(walks))[:, -1].reshape(len(first), -1)
    about = "A word that the first, middle or last SM read"
    yield "passed", Array(passed, ("first sm", "sm"), "cycles", about)
    own = np.array(caches.walk([[Turn(np.vstack([read, evict, read]), sm)] for sm in context.sms]))[:, -1]
    yield "hits", Array(own, ("sm",), "cycles", "A word that the same SM read and pushed out of L1")

    context.progress(0.2, "evicting constants with instructions")
    most = context.atlas.value("icache.gcc.bytes") // CODE_BLOCK
    counts = np.unique(np.linspace(1, most, _CURVE_POINTS, dtype=int))
    crowded = after_code(caches, line, [blocks(np.arange(count)) for count in counts]).mean(axis=2)
    yield "code_bytes", Array(counts * CODE_BLOCK, ("code",), "B", "Code run between laps of the bank")
    yield "crowded", Array(crowded, ("code", "lap"), "cycles", "Mean time of a line of the bank")
    strided = after_code(caches, line, [spaced(0, stride) for stride in _STRIDES])
    yield "strided", Array(strided, _BANK_LAPS, "cycles", "The bank, between instructions 1, 2, 4… KiB apart")
    band = bands.widest_period(strided, threshold, _STRIDES // line)
    phases = range(1, band.period * line // CODE_BLOCK)
    shifted = after_code(caches, line, [spaced(block, band.period * line) for block in phases])
    yield "shifted", Array(shifted, _BANK_LAPS, "cycles", "The same at one stride, from blocks 1, 2, 3… on")

    context.progress(0.4, "filling one set")
    target = GccSet.from_band(caches, inner, line, band)
    hits = target.hit_cycles()
    yield "code_hits", Array(hits, ("repeat",), "cycles", "One instruction, with the SM's caches flushed")
    constants, instructions = len(target.constants), len(target.instructions)
    yield "constants", Array(np.array(constants), (), "", "The set's first so many lines are constants")
    mixes = [np.r_[:c, constants : constants + k] for c in (0, constants) for k in range(1, instructions + 1)]
    mixed = target.laps(mixes)
    yield "mixes", Array(bands.padded(mixes), ("group", "member"), "", "Lines of one set, padded with -1")
    yield "mix_laps", Array(mixed, _LAPS, "cycles", "Laps of those groups")
    threshold = gcc_sets.set_threshold(neighbours, hits)
    ways = bands.ways(bands.padded(mixes), mixed, threshold)
    fresh = target.random_groups(context.rng, ways, settings.groups)
    yield "fresh_groups", Array(bands.padded(fresh), ("group", "member"), "", "Random lines of the set")
    yield "fresh_laps", Array(target.laps(fresh), _LAPS, "cycles", "Laps of those groups")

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
    def find(key: str, value: object, unit: str, method: str, source: str, **trust: float) -> None:
        result.findings[f"{_CACHE}.{key}"] = inferred(value, unit, method, source, **trust)

    def require(name: str) -> None:
        if name not in evidence:
            raise InconclusiveError(str(evidence["obstacle"]))

    neighbours, overhead = evidence["neighbours"], evidence["overhead"]
    line, threshold = line_and_threshold(FLIPPED, neighbours)
    find("line_bytes", line, "B", "The nearest offset that a read does not bring with it.", "neighbours")
    for key, cycles, method, source in (
        ("latency", evidence["hits"], "An LDC that misses L1 and hits here, over all SMs.", "hits"),
        ("miss_latency", neighbours[line <= FLIPPED], "An LDC by SM 0 that L2 has to serve.", "neighbours"),
    ):
        result.findings[f"{_CACHE}.{key}"] = corrected(cycles, overhead, method, source)
    with result.attempt(f"{_CACHE}.shared_by", evidence="passed"):
        finds = evidence["passed"] <= threshold
        scope = sharing.sm_scope(sharing.first_readers(finds.shape[1]), finds, known)
        find("shared_by", scope, "", "The SMs that find a constant which one of them has read.", "passed")
    footprints = BANK_BYTES + evidence["code_bytes"]
    result.maps["footprints"] = Array(footprints, ("footprint",), "B", "Bank and code")
    curve = np.median(evidence["crowded"], axis=1) - np.median(overhead)
    result.maps["constants"] = Array(curve, ("footprint",), "cycles", "Constant latency beside code")

    band = bands.widest_period(evidence["strided"], threshold, _STRIDES // line)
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
    size, loop = band.period * ways * line, known.findings["icache.gcc.bytes"]
    if not 2 / 3 < size / loop.value < 3 / 2:
        raise InconclusiveError(
            f"sets and ways make {format_bytes(size)}, but loops of code find {format_bytes(loop.value)}"
        )
    method = "The longest stride at which instructions evict one band of constants, in lines."
    find("sets", band.period, "", method, "strided")
    masks = line << np.arange(band.period.bit_length() - 1)
    method = "The line's number modulo the sets; scored on which sets instructions at other places evict."
    find("index_masks", masks, "mask", method, "shifted", agreement=moved.mean(), held_out=moved.size)
    method = "The most lines of one set that stay cached, constants and instructions in any mix."
    find("ways", ways, "", method, "mix_laps", agreement=right.mean(), held_out=len(right))
    find("bytes", size, "B", "Sets × ways × line, with constants evicted by instructions.", "mix_laps")
    method = "Lines beyond an instruction's own whose sets it fills."
    find("prefetch_bytes", (band.width - 1) * line, "B", method, "strided")

    require(f"{_CACHE}.fresh_cycles")
    findings, maps = infer_exact_policy(evidence, _CACHE)
    result.findings.update(findings)
    result.maps.update(maps)


PROBE = Probe(
    name="gcc",
    title="Constant cache of a GPC",
    summary="Geometry, index, latency and policy of the cache that holds a GPC's constants and instructions.",
    needs=("topology.sms", *INNER_KEYS, "icache.gcc.bytes"),
    finds=tuple(f"{_CACHE}.{key}" for key in _KEYS),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=1.6, twin=1.5),
    kernels=(generate_code_blocks,),
    loops=(Loop.POLICIES,),
    checks=(GCC_WAYS_CHECK,),
    cache_sets={_CACHE: gcc_sets.gcc_set},
)
