"""The `coherence` probe: where copies land, and what each operation does to a line and to its copy.

Flooding one slice after another shows which slice holds a line's copy, and group elimination in that slice
gives the set. Random sequences then run over the two sets from both partitions, and the cache model's
coherence table is fitted to them cell by cell. The whole model is scored on fresh sequences in another pair
of sets.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, AnySm, as_table, parse
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Loop, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.policy.checks import COHERENCE_CHECKS
from gematlas.engine.probes.l2.policy.copies import flood_slices, pair_with_copies, traced_slices
from gematlas.engine.probes.l2.policy.copy_fit import copy_slices, leaves_no_copy, most_common_slice
from gematlas.engine.probes.l2.policy.outcomes import served
from gematlas.engine.probes.l2.policy.rule_fit import Rule, conclude, field_rule, fit, table_rule
from gematlas.engine.probes.l2.policy.rule_trials import (
    MIXED_WRITES,
    OUTCOMES,
    atlas_policy,
    by_outcome,
    random_table,
    run_sequences,
    split_scorers,
)
from gematlas.engine.probes.l2.policy.set_pair import SetPair
from gematlas.engine.probes.topology.partitions import require_two_partitions

_MIXES = {
    "loads": {},
    "stores": {Op.STORE: 0.15},
    "atomics": {Op.ATOMIC: 0.15},
    "discards": {Op.DISCARD: 0.1},
}
"""The share of each operation among the loads, for each group of sequences."""
_NON_FILLING_EFFECTS = (Effect.NONE, Effect.PROMOTES, Effect.DROPS)
_ALL_EFFECTS = (*_NON_FILLING_EFFECTS, Effect.FILLS, Effect.USES)
_AGREEMENT_KEYS = tuple(map(schema.L2_TWIN_AGREEMENT, OUTCOMES))
_MAIN_KEYS = (
    schema.L2_COPY_SLICES,
    schema.L2_COPY_SETS,
    schema.L2_COPY_WAYS,
    schema.L2_COPY_INDEPENDENT_ORDER,
    *_AGREEMENT_KEYS,
)
_MIN_COPIES_TOGETHER = 0.95
"""The share of copies that must be found in one slice, or in one set. Stray traffic evicts a few others."""
_INVALIDATION_REPEATS = 15


@dataclass(frozen=True)
class Settings:
    lines: int = parameter(3, 1, 16, "Lines of each slice whose copies are traced")
    fitting: int = parameter(8000, 2000, 100_000, "Accesses for the rules of each operation")
    accesses: int = parameter(30_000, 2000, 500_000, "Fresh mixed accesses on which the model is scored")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    require_two_partitions(context.atlas)
    if not context.device.supports(Op.DISCARD):
        raise UnsupportedError("the card has no discard instruction to empty a set with")
    flooded, far_reads = flood_slices(context, settings.lines)
    evidence = {
        "flooded": Array(
            flooded,
            ("flooded slice", "home slice", "line"),
            "cycles",
            "Latency of a far load after the flood",
        ),
        "far_reads": Array(
            far_reads, ("slice", "first or second", "line"), "cycles", "Two far loads of a resident line"
        ),
    }
    if leaves_no_copy(far_reads):
        return evidence
    copy_slice = most_common_slice(copy_slices(flooded, far_reads, context.atlas.map(schema.SLICE_PARTITION)))
    traced = traced_slices(copy_slice)

    context.progress(0.3, "finding the sets of copies")
    pair, other = (pair_with_copies(context, home, int(copy_slice[home])) for home in (traced[0], traced[-1]))
    ways = context.atlas.value(schema.L2_WAYS)
    context.progress(0.6, "running sequences from both partitions")
    evidence |= _measure_far_set(pair, ways)
    evidence |= {"calibration": pair.calibrate(), "other.calibration": other.calibrate()}
    for name, shares in _MIXES.items():
        table = random_table(context.rng, ways, settings.fitting, shares, crossing=True)
        evidence |= run_sequences(pair, name, table, f"Sequences from both partitions that exercise {name}")
    table = random_table(context.rng, ways, settings.accesses, MIXED_WRITES, crossing=True)
    description = "Loads, stores and atomics from both partitions, in another pair of sets"
    return evidence | run_sequences(other, "mixed", table, description)


def _measure_far_set(pair: SetPair, ways: int) -> dict[str, Array]:
    """Tests whether the far set evicts every line's copy, and times an atomic that invalidates a copy."""
    passes, touches = pair.flush
    flood = [Access(line, sm=AnySm.FAR, mirrored=True) for line in range(2 * ways) for _ in range(touches)]
    copies = [Access(line, sm=AnySm.FAR) for line in range(len(pair.sets[0].offsets))]
    evicting = as_table([copy, *flood * passes, copy] for copy in copies)
    invalidating = as_table([parse("A@far atomic:A atomic:A")] * _INVALIDATION_REPEATS)
    slices, offsets = zip(*((lines.slice, lines.offsets) for lines in pair.sets), strict=True)
    return {
        "slices": Array(np.array(slices), ("home or far",), "", "The slices of the two sets"),
        "offsets": Array(np.array(offsets), ("home or far", "line"), "B", "The lines of the two sets"),
        "copy_after_flood": Array(
            pair.run(evicting)[:, -1], ("line",), "cycles", "Latency of a copy after the far set's own lines"
        ),
        "invalidation": Array(
            pair.run(invalidating)[:, 1:],
            ("repeat", "with or without a copy"),
            "cycles",
            "Latency of a near atomic that hits",
        ),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    result = Result({})
    findings = result.findings
    if leaves_no_copy(evidence["far_reads"]):
        for key in _MAIN_KEYS:
            findings |= key.inconclusive("far loads leave no copy", "far_reads")
        findings |= schema.L2_COPY_WAYS.measured(0, "A far load is no faster the second time.", "far_reads")
        return result

    slices = copy_slices(evidence["flooded"], evidence["far_reads"], known.map(schema.SLICE_PARTITION))
    result.maps.update(schema.COPY_SLICE.of(most_common_slice(slices)))
    with result.attempt(schema.L2_COPY_SLICES, schema.L2_COPY_IN_MIRROR_FBP, evidence="flooded"):
        findings |= _infer_copy_slices(slices, known)
    with result.attempt(schema.L2_COPY_SETS, evidence="copy_after_flood"):
        findings |= _infer_copy_sets(evidence)
    delays = np.subtract(*evidence["invalidation"].astype(np.int64).T)
    method = "A near atomic was timed with and without a copy, in one slice. The extremes are left out."
    findings |= schema.L2_INVALIDATION_CYCLES.measured(
        round(np.sort(delays)[1:-1].mean(), 1), method, "invalidation", uncertainty=round(delays.std(), 1)
    )

    unknowns = _unknowns(known.value(schema.L2_WAYS))
    with result.attempt(*(rule.key for rule in unknowns), schema.L2_COPY_INDEPENDENT_ORDER, *_AGREEMENT_KEYS):
        policy = atlas_policy(known)
        fitting, fresh = split_scorers(evidence, _MIXES, policy)
        rules = fit(_earlier_rules(known), unknowns, fitting)
        for rule in unknowns:
            # Sequences touch one sector of a line, so only a far load that needs the others can miss them.
            if rule.key != schema.L2_FAR_ATOMIC_ONE_SECTOR or rules.copy_needs_whole_fill:
                findings |= conclude(rules, rule, fitting[rule.group], fresh[rule.group])
        result.maps.update(schema.COHERENCE_TABLE.of(np.array(rules.coherence, np.int8)))
        findings |= _infer_independence(findings)
        findings |= _score_model(evidence, policy, rules)
    return result


def _infer_copy_slices(slices: NDArray[np.int16], known: Atlas) -> dict[str, Finding]:
    together = ((slices == most_common_slice(slices)[:, None]) & (slices >= 0)).mean()
    if together < _MIN_COPIES_TOGETHER:
        raise InconclusiveError(f"only {together:.0%} of copies share a slice with their home slice's others")
    method = "Each slice was flooded in turn, and one flood evicted all copies of a home slice's lines."
    findings = schema.L2_COPY_SLICES.measured(1, method, "flooded", agreement=together)
    if not known.knows(schema.L2_MIRROR_FBPS):
        return findings | schema.L2_COPY_IN_MIRROR_FBP.inconclusive(f"it needs {schema.L2_MIRROR_FBPS}")
    fbp, mirror = known.map(schema.SLICE_FBP), np.array(known.value(schema.L2_MIRROR_FBPS))
    share = (fbp[slices] == mirror[fbp][:, None])[slices >= 0].mean()
    method = "The slice of each traced copy was compared with the mirror of its home FBP."
    return findings | schema.L2_COPY_IN_MIRROR_FBP.measured(100 * share, method, "flooded")


def _infer_copy_sets(evidence: Evidence) -> dict[str, Finding]:
    cycles = evidence["copy_after_flood"][None]
    loads = as_table([[Access(0, sm=AnySm.FAR)] * cycles.size])
    evicted = (served(loads, cycles, evidence["calibration"]) != Served.COPY).mean()
    if evicted < _MIN_COPIES_TOGETHER:
        raise InconclusiveError(
            f"a set's copies spread over several sets: one holds only {evicted:.0%} of them"
        )
    method = "The lines of one far set evict the copies of all lines of a set."
    return schema.L2_COPY_SETS.measured(1, method, "copy_after_flood", agreement=evicted)


def _unknowns(ways: int) -> list[Rule]:
    method = "Only this value fits random sequences from both partitions."
    unknowns = [
        table_rule(Case.NEAR_LOAD, "copy", _NON_FILLING_EFFECTS, "loads"),
        table_rule(Case.FAR_LOAD, "home", _ALL_EFFECTS, "loads"),
        table_rule(Case.FAR_LOAD, "copy", (Effect.FILLS, Effect.NONE), "loads"),
        table_rule(Case.COPY_LOAD, "home", (Effect.NONE, Effect.PROMOTES), "loads"),
        table_rule(Case.COPY_LOAD, "copy", _NON_FILLING_EFFECTS, "loads"),
        field_rule(schema.L2_COPY_WAYS, range(ways, 0, -1), "loads", method),
        field_rule(schema.L2_COPY_NEEDS_HOME, (False, True), "loads", method),
    ]
    for group, near, far, effects in (
        ("stores", Case.NEAR_STORE, Case.FAR_STORE, _ALL_EFFECTS),
        ("atomics", Case.NEAR_ATOMIC, Case.FAR_ATOMIC, _ALL_EFFECTS),
        ("discards", Case.NEAR_DISCARD, Case.FAR_DISCARD, (Effect.NONE, Effect.DROPS)),
    ):
        unknowns += [
            table_rule(near, "home", effects, group),
            # An SM of the home partition has no way to make a copy.
            table_rule(near, "copy", [effect for effect in effects if effect in _NON_FILLING_EFFECTS], group),
            table_rule(far, "home", effects, group),
            table_rule(far, "copy", effects, group),
        ]
    return [
        *unknowns,
        field_rule(schema.L2_COPY_NEEDS_WHOLE_FILL, (False, True), "stores", method),
        field_rule(schema.L2_FAR_ATOMIC_ONE_SECTOR, (False, True), "atomics", method),
    ]


def _earlier_rules(known: Atlas) -> Rules:
    """Returns the rules that other probes found, so that no earlier run of this probe influences the fit."""
    others = {name: record for name, record in known.records.items() if name != PROBE.name}
    return known_rules(replace(known, records=others))


def _infer_independence(findings: dict[str, Finding]) -> dict[str, Finding]:
    if_independent: dict[str, object] = {
        schema.L2_COHERENCE("near_load", "copy"): Effect.NONE.title,
        schema.L2_COHERENCE("copy_load", "home"): Effect.NONE.title,
        schema.L2_COPY_NEEDS_HOME: False,
    }
    if missing := [key for key in if_independent if not findings[key].conclusive]:
        return schema.L2_COPY_INDEPENDENT_ORDER.inconclusive(f"it needs {missing[0]}", "loads.cycles")
    independent = all(findings[key].value == value for key, value in if_independent.items())
    method = (
        "It is true if hits on a line and on its copy do not affect each other, and a copy outlives its line."
    )
    return schema.L2_COPY_INDEPENDENT_ORDER.inferred(independent, method, "loads.cycles")


def _score_model(evidence: Evidence, policy: Policy, rules: Rules) -> dict[str, Finding]:
    held_out = {**evidence, "calibration": evidence["other.calibration"]}
    method = "The sequences are fresh, and ran in another pair of sets than those of the fit."
    findings: dict[str, Finding] = {}
    for outcome, correct in by_outcome(held_out, "mixed", policy, rules).items():
        key = schema.L2_TWIN_AGREEMENT(outcome)
        if correct.size:
            share = correct.mean()
            findings |= key.measured(
                100 * share, method, "mixed.cycles", agreement=share, held_out=correct.size
            )
        else:
            findings |= key.inconclusive("no load had this outcome", "mixed.cycles")
    return findings


PROBE = Probe(
    name="coherence",
    title="Coherence",
    summary="Where copies land, what each operation does to a line and its copy, and the model's accuracy.",
    needs=(schema.L2_WAYS, schema.L2_SLICES, schema.L2_PARTITIONS),
    uses=(schema.L2_POLICY, schema.L2_SLICE_HASH),
    finds=_MAIN_KEYS,
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.8, twin=1.0),
    loops=(Loop.CACHES,),
    checks=COHERENCE_CHECKS,
)
