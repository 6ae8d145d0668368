"""L1's data capacity at every shared-memory carve-out, and what happens when it runs out before the tags do.

A lap that goes evenly over slices and sets has no miss up to the capacity, and one with a line more. Asking
for ever more shared memory shows the carve-outs as steps. A slice filled to the brim, set by set, must then
evict from some other set to take a line for an empty one, and the first miss of a rescan is the victim.
"""

from dataclasses import dataclass

import numpy as np

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, inferred, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import KIB, LINE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l1 import experiments as trials
from gematlas.engine.probes.l1.checks import CAPACITY_CHECK
from gematlas.engine.probes.l1.experiments import Ints

_DEFAULT = -1
_REQUEST_STEP = 4 * KIB
_VICTIM_CARVE_OUT = 32 * KIB
_VICTIM_KEYS = ("l1.victims.other_set", "l1.victims.oldest_way", "l1.victims.favour_early")
_FEWEST_VICTIMS = 100
_SURE_DEVIATIONS = 5


@dataclass(frozen=True)
class Settings:
    evictions: int = parameter(4000, 200, 50_000, "Evictions from a full slice")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    index, ways, sets = context.atlas.l1.index, context.atlas.value("l1.ways"), context.atlas.value("l1.sets")
    basis = trials.slices_first_basis(index)
    largest = context.device.card.shared_bytes_per_sm
    laps, held = [], 0
    for request in (_DEFAULT, *range(_REQUEST_STEP, largest + 1, _REQUEST_STEP)):
        context.progress(0.6 * request / largest, "capacities")
        held, tried = trials.exact_capacity(context, basis, None if request == _DEFAULT else request, held)
        laps.append(np.column_stack([np.full(len(tried), request), tried]))
    about = "Shared memory asked for (-1 for none), lines in the lap, and its time over as many hits"
    evidence = {"laps": Array(np.concatenate(laps), ("lap", "quantity"), "B, lines, cycles", about)}

    context.progress(0.6, "evictions across sets")
    carve_out = min(_VICTIM_CARVE_OUT, largest)
    room = trials.capacity(context, basis, carve_out)[0] // context.atlas.value("l1.slices")
    if 0 < room <= (sets - 1) * ways:
        filling = trials.lines_at(context, index, *np.divmod(np.arange(room), ways))
        extra = trials.lines_at(context, index, np.array([sets - 1]), np.array([0]))
        program = trials.loads(np.concatenate([filling, extra]), filling, carve_out)
        cycles = np.array(trials.run_spread(context, context.buffer, [program] * settings.evictions))
        missed = cycles > trials.threshold(context.atlas)
        victims = np.where(missed.any(axis=1), missed.argmax(axis=1), -1).astype(np.int16)
        evidence["filled"] = Array(np.array(room), (), "lines", "Lines that filled one slice, set by set")
        evidence["victims"] = Array(
            victims, ("trial",), "lines", "Which of them one more line evicted; -1 none"
        )
    return evidence


def _capacities(laps: Ints, miss: float) -> dict[int, int]:
    found = {}
    for request in np.unique(laps[:, 0]):
        _, counts, excess = laps[laps[:, 0] == request].T
        held = int(counts[excess < miss].max(initial=0))
        if counts[excess >= miss].min(initial=1 << 30) != held + 1:
            raise InconclusiveError("laps do not turn from hits to misses at one length")
        found[int(request)] = held
    return found


def infer(evidence: Evidence, known: Atlas) -> Result:
    held = _capacities(evidence["laps"], trials.threshold(known) - known.value("l1.latency"))
    default = LINE * held.pop(_DEFAULT)
    requests, data = np.array(list(held)), LINE * np.array(list(held.values()))
    if (np.diff(data) > 0).any():
        raise InconclusiveError("L1 grew when more shared memory was asked for")
    steps = np.append(np.diff(data) < 0, True)
    carve_outs, data = requests[steps], data[steps]
    tags = LINE * known.value("l1.slices") * known.value("l1.sets") * known.value("l1.ways")
    lap = "The longest lap without a miss"
    result = Result(
        {
            "l1.carve_outs": inferred(
                carve_outs, "B", "The most shared memory at each step in capacity.", "laps"
            ),
            "l1.data_bytes": measured(data, "B", f"{lap}, at each carve-out.", "laps"),
            "l1.default_bytes": measured(
                default, "B", f"{lap}, in a one-warp kernel with no shared memory.", "laps"
            ),
            "l1.tag_bytes": inferred(tags, "B", "What all slices' sets and ways could address.", "laps"),
            "l1.unified_bytes": inconclusive(
                "data and carve-out add up differently from step to step", "laps"
            ),
        }
    )
    if len(totals := set(data + carve_outs)) == 1:
        method = f"Data capacity plus carve-out, the same at all {len(data)} carve-outs."
        result.findings["l1.unified_bytes"] = inferred(totals.pop(), "B", method, "laps")
    with result.attempt(*_VICTIM_KEYS):
        _describe_victims(result, evidence, known.value("l1.ways"))
    return result


def _describe_victims(result: Result, evidence: Evidence, ways: int) -> None:
    if "victims" not in evidence:
        raise InconclusiveError("a slice's tags run out before its data")
    victims = evidence["victims"][evidence["victims"] >= 0]
    if len(victims) < _FEWEST_VICTIMS:
        raise InconclusiveError("one line more than a slice holds evicted nothing")
    full_sets = int(evidence["filled"]) // ways
    counts = np.bincount(victims // ways, minlength=full_sets)
    quarter = max(full_sets // 4, 1)
    early, late = int(counts[:quarter].sum()), int(counts[full_sets - quarter : full_sets].sum())
    result.maps["victim_sets"] = Array(
        counts, ("set, in the order filled",), "evictions", "Victims in each set"
    )
    method = "Trials in which a line for an empty set of a full slice evicted one from another set."
    share = round(100 * len(victims) / len(evidence["victims"]), 1)
    result.findings["l1.victims.other_set"] = measured(share, "%", method, "victims")
    method = "Victims that were the oldest line of their set."
    result.findings["l1.victims.oldest_way"] = measured(
        round(100 * (victims % ways == 0).mean(), 1), "%", method, "victims"
    )
    # The ratio of the two changes twofold from run to run, so only its direction is a finding.
    method = (
        f"Whether the quarter of the sets filled first gave more victims ({early}) than the quarter filled "
        f"last ({late}), by over {_SURE_DEVIATIONS} standard deviations."
    )
    favoured = early - late > _SURE_DEVIATIONS * (early + late) ** 0.5
    result.findings["l1.victims.favour_early"] = inferred(favoured, "", method, "victims")


PROBE = Probe(
    name="l1_capacity",
    title="L1 capacity",
    summary="L1's data capacity at every shared-memory carve-out, and its evictions across sets.",
    needs=(*trials.THRESHOLD_NEEDS, "l1.index_bits"),
    finds=("l1.carve_outs", "l1.data_bytes", "l1.default_bytes", "l1.unified_bytes"),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.6, twin=1.0),
    checks=(CAPACITY_CHECK,),
)
