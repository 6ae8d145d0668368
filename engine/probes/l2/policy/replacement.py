"""L2 replacement: the policy, eviction hints, the persisting set-aside and dirty lines.

Random loads over congruent lines narrow the library of policies to one. Then a line that is marked in each
way faces ever more new lines, until it falls. Last, hints and writes are mixed into random sequences, and the
twin's rules for them are fitted to most of these and scored on the rest.
"""

from dataclasses import dataclass, replace

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, Side, Table, as_table
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred, measured
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.narrowing import infer_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.policy.l2_outcomes import served
from gematlas.engine.probes.l2.policy.l2_sequences import SetPair, home_set, l2_set
from gematlas.engine.probes.l2.policy.rule_fit import (
    both,
    cell,
    conclude,
    fit,
    random_table,
    setting,
    together,
)
from gematlas.engine.probes.l2.policy.rule_trials import predicting_policy, split_judges, trial

_MARKS = (Op.LOAD, Op.EVICT_FIRST, Op.EVICT_LAST, Op.ATOMIC, Op.STORE)
_MIXES = {
    "evict_first": {Op.EVICT_FIRST: 0.1},
    "evict_last": {Op.EVICT_LAST: 0.1},
    "dirty": {Op.ATOMIC: 0.05, Op.STORE: 0.05},
}
_RULE_KEYS = ("l2.evict_first.obeyed", "l2.evict_last.ways", "l2.dirty.reprieve")
_SET_ASIDE_KEYS = ("l2.set_aside.bytes", "l2.set_aside.ways")
_SET_ASIDE_STEPS = 5
_REPEATS = 3
_CROWDED_REPEATS = 24


@dataclass(frozen=True)
class Settings:
    accesses: int = parameter(51_200, 1000, 500_000, "Fresh accesses that the policy is scored on")
    mixed: int = parameter(8000, 2000, 100_000, "Accesses for the rule of each hint, and of dirty lines")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.progress(0.0, "finding congruent lines")
    target = l2_set(context)
    context.progress(0.4, "narrowing the policies")
    evidence = measure_policy("l2", target, context.rng, settings.accesses)
    if not context.device.supports(Op.DISCARD):
        return evidence

    context.progress(0.7, "marking lines")
    pair, ways = home_set(context), target.ways
    evidence["calibration"] = pair.calibrate([Side.NEAR])
    survival = pair.run(np.repeat(_survival_table(ways), _REPEATS, axis=1))[:, -1]
    evidence["survival"] = Array(
        survival.reshape(len(_MARKS), -1, _REPEATS),
        ("mark", "new lines", "repeat"),
        "cycles",
        f"A line brought into a full set by each of {[op.name for op in _MARKS]}, after 0, 1, 2... new lines",
    )
    for name, shares in _MIXES.items():
        table = random_table(context.rng, ways, settings.mixed, shares)
        evidence |= trial(pair, name, table, f"Loads mixed with {', '.join(op.name for op in shares)}")
    evidence |= trial(pair, "crowded", _crowded_table(context.rng, ways), "Sets with 1, 2, 3... dirty lines")
    if context.device.card.persisting_l2_bytes:
        context.progress(0.9, "setting L2 aside")
        evidence |= _set_aside(context, pair, ways)
    return evidence


def _survival_table(ways: int) -> Table:
    """`B..Q mark:A R S ... A?`, for each mark and each number of new lines. Padding comes first."""
    sequences = [
        [Access(0, Op.CONTROL)] * (2 * ways - 1 - new)
        + [*map(Access, range(1, ways + 1)), Access(0, mark), *map(Access, range(ways + 1, ways + 1 + new))]
        + [Access(0)]
        for mark in _MARKS
        for new in range(2 * ways)
    ]
    return as_table(sequences)


def _crowded_table(rng: np.random.Generator, ways: int) -> Table:
    """`store:A..D E..Q A?` for each number of stores, and then some random loads."""
    sequences = []
    for dirty in [*range(1, ways + 1)] * _CROWDED_REPEATS:
        filling = [Access(line, Op.STORE if line < dirty else Op.LOAD) for line in range(ways + 1)]
        sequences.append([*filling, Access(0), *map(Access, rng.integers(0, 2 * ways, 4).tolist())])
    return as_table(sequences).astype(np.int16)


def _set_aside(context: ProbeContext, pair: SetPair, ways: int) -> dict[str, Array]:
    """A set's worth of `evict_last` lines, twice as many plain ones, and then a look for the first."""
    marked, plain = [Access(line, Op.EVICT_LAST) for line in range(ways)], map(Access, range(ways, 3 * ways))
    table = as_table([[*marked, *plain, *reversed(marked)]] * _REPEATS)
    table[1, :, -ways:] = Op.LOAD
    granted, cycles = [], []
    for size in np.linspace(0, context.device.card.persisting_l2_bytes, _SET_ASIDE_STEPS + 1):
        with context.device.set_aside(int(size)) as reserved:
            granted.append(reserved)
            cycles.append(pair.run(table)[:, -ways:])
    about = "Lines loaded with evict_last, after twice the ways in plain lines"
    return {
        "set_aside.granted": Array(np.array(granted), ("size",), "B", "What the driver set aside"),
        "set_aside.cycles": Array(np.array(cycles), ("size", "repeat", "line"), "cycles", about),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result(*infer_policy(evidence, "l2"))
    if "calibration" not in evidence:
        lacking = inconclusive("the card can neither empty a set nor take eviction hints")
        return Result(result.findings | dict.fromkeys(_RULE_KEYS + _SET_ASIDE_KEYS, lacking), result.maps)

    for mark, cycles in zip(_MARKS, evidence["survival"], strict=True):
        key = f"l2.outlives.{mark.name.lower()}"
        with result.attempt(key, evidence="survival"):
            result.findings[key] = _outlived(mark, _hits(cycles, evidence).mean(axis=1) > 0.5)
    with result.attempt(*_SET_ASIDE_KEYS):
        result.findings.update(_infer_set_aside(evidence))
    with result.attempt(*_RULE_KEYS):
        if not result.findings["l2.policy"].conclusive:
            raise InconclusiveError("it needs the policy")
        policy = predicting_policy(result.findings["l2.policy"].value, int(evidence["l2.ways"]))
        result.findings.update(_infer_rules(evidence, policy, _geometry_rules(known)))
    return result


def _geometry_rules(known: Atlas) -> Rules:
    """Leaves out what an earlier run of this probe or a later one found."""
    rules = known_rules(known)
    return replace(
        Rules(), **{n: getattr(rules, n) for n in ("l2_line_bytes", "l2_sector_bytes", "l2_fill_bytes")}
    )


def _hits(cycles: Table, evidence: Evidence) -> Table:
    loads = as_table([[Access(0)]]).reshape(-1, *[1] * cycles.ndim) * np.ones(cycles.shape, np.int32)
    return np.asarray(served(loads, cycles, evidence["calibration"]) != Served.DRAM)


def _outlived(mark: Op, alive: Table) -> Finding:
    if not alive[0] or (np.diff(alive.astype(int)) > 0).any():
        raise InconclusiveError("the line does not fall to one fixed number of new lines")
    if alive.all():
        raise InconclusiveError(f"the line outlived all {len(alive) - 1} new lines that were tried")
    method = f"New lines that a line outlives after {mark.name.lower()} brings it into a full set."
    return measured(int(alive.sum()) - 1, "lines", method, "survival")


def _infer_set_aside(evidence: Evidence) -> dict[str, Finding]:
    if "set_aside.cycles" not in evidence:
        raise InconclusiveError("the card cannot set L2 aside")
    kept = np.median(_hits(evidence["set_aside.cycles"], evidence).sum(axis=2), axis=1).astype(int)
    method = (
        "For each of l2.set_aside.bytes, the evict_last lines of one set that outlive a flood of plain ones."
    )
    return {
        "l2.set_aside.bytes": measured(
            evidence["set_aside.granted"],
            "B",
            "The set-asides tried, as the driver granted them.",
            "set_aside.granted",
        ),
        "l2.set_aside.ways": inferred(kept, "ways", method, "set_aside.cycles"),
    }


def _infer_rules(evidence: Evidence, policy: Policy, rules: Rules) -> dict[str, Finding]:
    first, last, reprieve = _RULE_KEYS
    sheltered = "Ways of a set in which such lines outlive all others, under the driver's default set-aside."
    passed_over = "A miss passes over dirty lines, and any look-up in a full set cleans the next victim."
    crowded = "With more dirty lines than this in a set, each look-up cleans the oldest."
    wanted = [
        setting(first, (True, False), "evict_first", "A line loaded with this hint is the next victim."),
        setting(last, range(policy.ways + 1), "evict_last", sheltered, "ways"),
        setting(reprieve, (False, True), "dirty", passed_over),
    ]
    limit = setting("l2.dirty.ways", range(policy.ways - 1, 0, -1), "dirty", crowded, "ways")
    # What writes do to the home line is the coherence probe's to report, but it has to be right here too.
    effects = (Effect.USES, Effect.FILLS, Effect.PROMOTES, Effect.NONE)
    writes = [cell(case, "home", effects, "dirty") for case in (Case.NEAR_STORE, Case.NEAR_ATOMIC)]
    fitting, fresh = split_judges(evidence, [*_MIXES, "crowded"], policy)
    for judges in (fitting, fresh):
        judges["dirty"] = both(judges["dirty"], judges["crowded"])
    rules = fit(rules, [*wanted, together(wanted[-1], limit), limit, *writes], fitting)
    if not rules.dirty_reprieve:
        rules = replace(rules, dirty_ways=None)
    if rules.dirty_ways is not None:
        wanted.append(limit)
    return {c.key: conclude(rules, c, fitting[c.group], fresh[c.group], f"{c.group}.cycles") for c in wanted}


PROBE = Probe(
    name="replacement",
    title="L2 replacement",
    summary="The replacement policy, eviction hints, the persisting set-aside and dirty lines.",
    needs=("l2.ways", "l2.slice_hash", "l2.slices"),
    finds=("l2.policy", *_RULE_KEYS, *_SET_ASIDE_KEYS),
    settings=Settings,
    measure=measure,
    infer=infer,
)
