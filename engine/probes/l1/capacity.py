"""L1's data capacity at every shared-memory carve-out, and what happens when it runs out before the tags do.

A pass that goes evenly over slices and sets has no miss up to the capacity, and one with a line more. Asking
for more and more shared memory shows the carve-outs as steps. A slice that is filled set by set must then
evict from some other set to take a line for an empty one, and the first miss of a rescan is the victim.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, declared_findings, parameter
from gematlas.engine.probes.l1 import experiments
from gematlas.engine.probes.l1.checks import CAPACITY_CHECK
from gematlas.engine.probes.l1.experiments import Ints

_DEFAULT = -1
_REQUEST_STEP = 4 * KIB
_VICTIM_CARVE_OUT = 32 * KIB
_VICTIM_KEYS = (schema.L1_VICTIMS_OTHER_SET, schema.L1_VICTIMS_OLDEST_WAY, schema.L1_VICTIMS_FAVOUR_EARLY)
_MIN_VICTIMS = 100
"""Fewer victims than this could be slow hits."""
_MIN_BIAS_SIGMAS = 5
"""An unbiased choice of victims shows a difference this large less than once in a million runs."""


@dataclass(frozen=True)
class Settings:
    evictions: int = parameter(4000, 200, 50_000, "Evictions from a full slice")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    index, ways, sets = (
        context.atlas.l1.index,
        context.atlas.value(schema.L1_WAYS),
        context.atlas.value(schema.L1_SETS),
    )
    basis = experiments.slices_first_basis(index)
    largest = context.device.card.shared_bytes_per_sm
    passes, held = [], 0
    for request in (_DEFAULT, *range(_REQUEST_STEP, largest + 1, _REQUEST_STEP)):
        context.progress(0.6 * request / largest, "capacities")
        held, tried = experiments.exact_capacity(
            context, basis, None if request == _DEFAULT else request, held
        )
        passes.append(np.column_stack([np.full(len(tried), request), tried]))
    about = "Shared memory asked for (-1 for none), lines in the pass, and its time over as many hits"
    evidence = {"laps": Array(np.concatenate(passes), ("pass", "quantity"), "B, lines, cycles", about)}

    context.progress(0.6, "evictions across sets")
    carve_out = min(_VICTIM_CARVE_OUT, largest)
    room = experiments.capacity(context, basis, carve_out)[0] // context.atlas.value(schema.L1_SLICES)
    if 0 < room <= (sets - 1) * ways:
        filling = experiments.lines_at(context, index, *np.divmod(np.arange(room), ways))
        extra = experiments.lines_at(context, index, np.array([sets - 1]), np.array([0]))
        program = experiments.loads(np.concatenate([filling, extra]), filling, carve_out)
        cycles = np.array(experiments.run_spread(context, context.buffer, [program] * settings.evictions))
        missed = cycles > experiments.threshold(context.atlas)
        victims = np.where(missed.any(axis=1), missed.argmax(axis=1), -1).astype(np.int16)
        evidence["filled"] = Array(np.array(room), (), "lines", "Lines that filled one slice, set by set")
        evidence["victims"] = Array(
            victims, ("trial",), "lines", "The line that one more load evicted from a full slice, or -1"
        )
    return evidence


def _capacities(passes: Ints, limit: float) -> dict[int, int]:
    found = {}
    for request in np.unique(passes[:, 0]):
        _, counts, excess = passes[passes[:, 0] == request].T
        held = int(counts[excess < limit].max(initial=0))
        if counts[excess >= limit].min(initial=1 << 30) != held + 1:
            raise InconclusiveError("passes do not turn from hits to misses at one size of the working set")
        found[int(request)] = held
    return found


def infer(evidence: Evidence, known: Atlas) -> Result:
    held = _capacities(evidence["laps"], experiments.max_excess(known))
    default = LINE * held.pop(_DEFAULT)
    requests, data = np.array(list(held)), LINE * np.array(list(held.values()))
    if (np.diff(data) > 0).any():
        raise InconclusiveError("L1 grew when more shared memory was asked for")
    if (data // LINE % known.value(schema.L1_SLICES)).any():
        raise InconclusiveError("a capacity does not divide evenly among the slices of L1")
    steps = np.append(np.diff(data) < 0, True)
    carve_outs, data = requests[steps], data[steps]
    tags = LINE * known.value(schema.L1_SLICES) * known.value(schema.L1_SETS) * known.value(schema.L1_WAYS)
    longest = "The longest pass without a miss"
    method = "The most shared memory at each step in capacity."
    findings = schema.L1_CARVE_OUTS.inferred(carve_outs, method, "laps")
    findings |= schema.L1_DATA_BYTES.measured(data, f"{longest}, at each carve-out.", "laps")
    method = f"{longest}, in a one-warp kernel with no shared memory."
    findings |= schema.L1_DEFAULT_BYTES.measured(default, method, "laps")
    findings |= schema.L1_TAG_BYTES.inferred(tags, "What all slices' sets and ways could address.", "laps")
    if len(totals := set(data + carve_outs)) == 1:
        method = f"Data capacity plus carve-out, the same at all {len(data)} carve-outs."
        findings |= schema.L1_UNIFIED_BYTES.inferred(totals.pop(), method, "laps")
    else:
        reason = "data and carve-out add up differently from step to step"
        findings |= schema.L1_UNIFIED_BYTES.inconclusive(reason, "laps")
    result = Result(findings)
    with result.attempt(*_VICTIM_KEYS):
        _describe_victims(result, evidence, known.value(schema.L1_WAYS))
    return result


def _describe_victims(result: Result, evidence: Evidence, ways: int) -> None:
    if "victims" not in evidence:
        raise InconclusiveError("a slice's tags run out before its data")
    victims = evidence["victims"][evidence["victims"] >= 0]
    if len(victims) < _MIN_VICTIMS:
        raise InconclusiveError("one line more than a slice holds evicted nothing")
    full_sets = int(evidence["filled"]) // ways
    counts = np.bincount(victims // ways, minlength=full_sets)
    quarter = max(full_sets // 4, 1)
    early, late = int(counts[:quarter].sum()), int(counts[full_sets - quarter : full_sets].sum())
    result.maps.update(schema.L1_VICTIM_SETS.of(counts))
    method = "Trials in which a line for an empty set of a full slice evicted one from another set."
    share = round(100 * len(victims) / len(evidence["victims"]), 1)
    result.add(schema.L1_VICTIMS_OTHER_SET.measured(share, method, "victims"))
    method = "Victims that were the oldest line of their set."
    result.add(
        schema.L1_VICTIMS_OLDEST_WAY.measured(round(100 * (victims % ways == 0).mean(), 1), method, "victims")
    )
    # The ratio of the two changes twofold from run to run, so only its direction is a finding.
    method = (
        f"Whether the quarter of the sets filled first gave more victims ({early}) than the quarter filled "
        f"last ({late}), by over {_MIN_BIAS_SIGMAS} standard deviations."
    )
    favoured = early - late > _MIN_BIAS_SIGMAS * (early + late) ** 0.5
    result.add(schema.L1_VICTIMS_FAVOUR_EARLY.inferred(favoured, method, "victims"))


PROBE = Probe(
    name="l1_capacity",
    title="L1 capacity",
    summary="L1's data capacity at every shared-memory carve-out, and its evictions across sets.",
    needs=(schema.L1_LATENCY, schema.L1_INDEX_BITS),
    finds=tuple(key for key in declared_findings("l1_capacity") if key != schema.L1_VICTIMS_EARLY_TO_LATE),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.6, twin=1.0),
    checks=(CAPACITY_CHECK,),
)
