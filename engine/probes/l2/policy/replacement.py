"""The `replacement` probe: L2's policy, eviction hints, the persisting set-aside and dirty lines.

Random loads over congruent lines narrow the library of policies down to one. Then each kind of access brings
a line into a full set, and more and more new lines follow until it is evicted. Last, hints and writes are
mixed into random sequences. The cache model's rules are fitted to most of these sequences and scored on the
rest.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, AnySm, Table, as_table
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.array import Array
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_fit import infer_policy
from gematlas.engine.measure.policy_search import measure_policy
from gematlas.engine.measure.probe import Evidence, Loop, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.policy.checks import REPLACEMENT_CHECKS
from gematlas.engine.probes.l2.policy.outcomes import served
from gematlas.engine.probes.l2.policy.rule_fit import (
    conclude,
    field_rule,
    fit,
    joint_rule,
    joint_scorer,
    table_rule,
)
from gematlas.engine.probes.l2.policy.rule_trials import (
    MIXED_WRITES,
    deterministic_policy,
    random_table,
    run_sequences,
    split_scorers,
)
from gematlas.engine.probes.l2.policy.set_pair import SetPair, home_set, l2_set

_INSERTING_OPS = (Op.LOAD, Op.EVICT_FIRST, Op.EVICT_LAST, Op.ATOMIC, Op.STORE)
_MIXES = {"evict_first": {Op.EVICT_FIRST: 0.1}, "evict_last": {Op.EVICT_LAST: 0.1}, "dirty": MIXED_WRITES}
"""The share of each operation among the loads, for each group of sequences."""
_DIRTY_SWEEP = "crowded"
"""The stored name of the sequences that fill a set with 1, 2, 3... dirty lines."""
_RULE_KEYS = (schema.L2_EVICT_FIRST_OBEYED, schema.L2_EVICT_LAST_WAYS, schema.L2_CLEAN_FIRST)
_SET_ASIDE_KEYS = (schema.L2_SET_ASIDE_BYTES, schema.L2_SET_ASIDE_WAYS)
_SET_ASIDE_STEPS = 5
_REPEATS = 3
"""The majority of three runs outvotes one that stray traffic spoilt."""
_DIRTY_SWEEP_REPEATS = 24
"""Only a few loads of each sequence depend on the limit on dirty lines, so the sign test needs many."""


@dataclass(frozen=True)
class Settings:
    accesses: int = parameter(51_200, 1000, 500_000, "Fresh accesses on which the policy is scored")
    mixed: int = parameter(8000, 2000, 100_000, "Accesses for the rule of each hint, and of dirty lines")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    context.progress(0.0, "finding congruent lines")
    target = l2_set(context)
    context.progress(0.4, "narrowing down the policies")
    evidence = measure_policy("l2", target, context.rng, settings.accesses)
    if not context.device.supports(Op.DISCARD):
        return evidence

    context.progress(0.7, "testing hints and dirty lines")
    pair, ways = home_set(context), target.ways
    evidence["calibration"] = pair.calibrate([AnySm.NEAR])
    survival = pair.run(np.repeat(_survival_table(ways), _REPEATS, axis=1))[:, -1]
    names = ", ".join(op.name for op in _INSERTING_OPS)
    evidence["survival"] = Array(
        survival.reshape(len(_INSERTING_OPS), -1, _REPEATS),
        ("mark", "new lines", "repeat"),
        "cycles",
        f"Latency of a line that each of {names} brought into a full set, after 0, 1, 2... new lines",
    )
    for name, shares in _MIXES.items():
        table = random_table(context.rng, ways, settings.mixed, shares)
        evidence |= run_sequences(
            pair, name, table, f"Loads mixed with {', '.join(op.name for op in shares)}"
        )
    table = _dirty_sweep_table(context.rng, ways)
    evidence |= run_sequences(pair, _DIRTY_SWEEP, table, "Sets with 1, 2, 3... dirty lines")
    if context.device.card.persisting_l2_bytes:
        context.progress(0.9, "testing the persisting set-aside")
        evidence |= _measure_set_aside(context, pair, ways)
    return evidence


def _survival_table(ways: int) -> Table:
    """Returns `B..Q op:A R S ... A?` for each operation and each number of new lines, padded in front."""
    sequences = [
        [Access(0, Op.CONTROL)] * (2 * ways - 1 - new)
        + [*map(Access, range(1, ways + 1)), Access(0, op), *map(Access, range(ways + 1, ways + 1 + new))]
        + [Access(0)]
        for op in _INSERTING_OPS
        for new in range(2 * ways)
    ]
    return as_table(sequences)


def _dirty_sweep_table(rng: np.random.Generator, ways: int) -> Table:
    """Returns `store:A..D E..Q A?` for each number of stores, followed by four random loads."""
    sequences = []
    for dirty in [*range(1, ways + 1)] * _DIRTY_SWEEP_REPEATS:
        filling = [Access(line, Op.STORE if line < dirty else Op.LOAD) for line in range(ways + 1)]
        sequences.append([*filling, Access(0), *map(Access, rng.integers(0, 2 * ways, 4).tolist())])
    return as_table(sequences).astype(np.int16)


def _measure_set_aside(context: ProbeContext, pair: SetPair, ways: int) -> dict[str, Array]:
    """Fills a set with `evict_last` lines, loads twice as many plain ones, and times the first again."""
    marked = [Access(line, Op.EVICT_LAST) for line in range(ways)]
    plain, reloads = map(Access, range(ways, 3 * ways)), map(Access, reversed(range(ways)))
    table = as_table([[*marked, *plain, *reloads]] * _REPEATS)
    granted, cycles = [], []
    for size in np.linspace(0, context.device.card.persisting_l2_bytes, _SET_ASIDE_STEPS + 1):
        with context.device.set_aside(int(size)) as reserved:
            granted.append(reserved)
            cycles.append(pair.run(table)[:, -ways:])
    description = "Latency of lines loaded with evict_last, after twice as many plain lines as there are ways"
    return {
        "set_aside.granted": Array(np.array(granted), ("size",), "B", "What the driver set aside"),
        "set_aside.cycles": Array(np.array(cycles), ("size", "repeat", "line"), "cycles", description),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result(*infer_policy(evidence, "l2"))
    findings = result.findings
    if "calibration" not in evidence:
        for key in (*_RULE_KEYS, *_SET_ASIDE_KEYS):
            findings |= key.inconclusive("the card has neither a discard instruction nor eviction hints")
        return result

    for op, cycles in zip(_INSERTING_OPS, evidence["survival"], strict=True):
        outlives = schema.L2_OUTLIVES(op.name.lower())
        with result.attempt(outlives, evidence="survival"):
            method = f"The line was brought into a full set by {op.name.lower()}, and new lines followed."
            findings |= outlives.measured(_lines_survived(_hits(cycles, evidence)), method, "survival")
    with result.attempt(*_SET_ASIDE_KEYS):
        findings |= _infer_set_aside(evidence)
    with result.attempt(*_RULE_KEYS):
        if not findings[schema.L2_POLICY].conclusive:
            raise InconclusiveError("it needs the policy")
        policy = deterministic_policy(findings[schema.L2_POLICY].value, int(evidence[schema.L2_WAYS]))
        findings |= _infer_rules(evidence, policy, _geometry_rules(known))
    return result


def _geometry_rules(known: Atlas) -> Rules:
    """Returns the measured sizes alone, so that no earlier run of this probe influences the fit."""
    rules = known_rules(known)
    return Rules(
        l2_line_bytes=rules.l2_line_bytes,
        l2_sector_bytes=rules.l2_sector_bytes,
        l2_fill_bytes=rules.l2_fill_bytes,
    )


def _hits(cycles: NDArray[np.uint16], evidence: Evidence) -> NDArray[np.bool_]:
    """Tells which of these latencies of near loads are hits."""
    loads = as_table([[Access(0)]]).reshape(-1, *[1] * cycles.ndim) * np.ones(cycles.shape, np.int32)
    return np.asarray(served(loads, cycles, evidence["calibration"]) != Served.DRAM)


def _lines_survived(hits: NDArray[np.bool_]) -> int:
    """Returns the most new lines after which a line still hits. `hits` is new lines × repeat."""
    resident = hits.mean(axis=1) > 0.5
    if not resident[0] or (np.diff(resident.astype(int)) > 0).any():
        raise InconclusiveError("the line is not evicted after one fixed number of new lines")
    if resident.all():
        raise InconclusiveError(f"the line outlived all {len(resident) - 1} new lines that were tried")
    return int(resident.sum()) - 1


def _infer_set_aside(evidence: Evidence) -> dict[str, Finding]:
    if "set_aside.cycles" not in evidence:
        raise InconclusiveError("the card cannot set L2 aside")
    kept = np.median(_hits(evidence["set_aside.cycles"], evidence).sum(axis=2), axis=1).astype(int)
    method = "These are the sizes that the driver granted."
    findings = schema.L2_SET_ASIDE_BYTES.measured(evidence["set_aside.granted"], method, "set_aside.granted")
    method = "At each size, this many evict_last lines of one set survive a flood of plain lines."
    return findings | schema.L2_SET_ASIDE_WAYS.inferred(kept, method, "set_aside.cycles")


def _infer_rules(evidence: Evidence, policy: Policy, rules: Rules) -> dict[str, Finding]:
    method = "Only this value fits random sequences of loads and {}."
    hints, writes = method.format("this hint"), method.format("writes")
    clean_first = field_rule(schema.L2_CLEAN_FIRST, (False, True), "dirty", writes)
    reported = [
        field_rule(schema.L2_EVICT_FIRST_OBEYED, (True, False), "evict_first", hints),
        field_rule(schema.L2_EVICT_LAST_WAYS, range(policy.ways + 1), "evict_last", hints),
        clean_first,
    ]
    dirty_limit = field_rule(schema.L2_DIRTY_WAYS, range(policy.ways - 1, 0, -1), "dirty", writes)
    # The coherence probe reports what writes do to the home line, but this fit has to get that right too.
    effects = (Effect.USES, Effect.FILLS, Effect.PROMOTES, Effect.NONE)
    home_effects = [
        table_rule(case, "home", effects, "dirty") for case in (Case.NEAR_STORE, Case.NEAR_ATOMIC)
    ]
    fitting, fresh = split_scorers(evidence, [*_MIXES, _DIRTY_SWEEP], policy)
    for scorers in (fitting, fresh):
        scorers["dirty"] = joint_scorer(scorers["dirty"], scorers[_DIRTY_SWEEP])
    rules = fit(rules, [*reported, joint_rule(clean_first, dirty_limit), dirty_limit, *home_effects], fitting)
    if not rules.dirty_reprieve:
        rules = replace(rules, dirty_ways=None)
    if rules.dirty_ways is not None:
        reported.append(dirty_limit)
    findings: dict[str, Finding] = {}
    for rule in reported:
        findings |= conclude(rules, rule, fitting[rule.group], fresh[rule.group])
    return findings


PROBE = Probe(
    name="replacement",
    title="L2 replacement",
    summary="The replacement policy, eviction hints, the persisting set-aside and dirty lines.",
    needs=(schema.L2_WAYS, schema.L2_SLICES),
    uses=(schema.L2_SLICE_HASH,),
    finds=(schema.L2_POLICY, *_RULE_KEYS, *_SET_ASIDE_KEYS),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.8, twin=1.0),
    loops=tuple(Loop),
    checks=REPLACEMENT_CHECKS,
    cache_sets={"l2": l2_set},
)
