"""Coherence between the partitions: where copies land, and what each operation does to a line and its copy.

Flooding one slice after another shows which holds a line's copy, and group elimination in that slice gives
the set. Random sequences then run from both partitions over the two sets, and the twin's coherence table is
fitted to them cell by cell. The whole twin is scored on fresh mixed sequences in another pair of sets.
"""

from dataclasses import dataclass, replace

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Case, Effect, Rules, Served
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.cache.policies import Policy
from gematlas.atlas_data.cache.sequences import Access, Side, as_table, parse
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred, measured
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.array import Array
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.policy.copies import flood_slices, mirrored_set, traced_slices
from gematlas.engine.probes.l2.policy.copy_fit import commonest, copy_slices
from gematlas.engine.probes.l2.policy.l2_outcomes import served
from gematlas.engine.probes.l2.policy.l2_sequences import SetPair
from gematlas.engine.probes.l2.policy.rule_fit import (
    PLACES,
    Choice,
    cell,
    conclude,
    fit,
    random_table,
    setting,
)
from gematlas.engine.probes.l2.policy.rule_trials import (
    MIXED,
    OUTCOMES,
    atlas_policy,
    by_outcome,
    split_judges,
    trial,
)

_MIXES = {
    "loads": {},
    "stores": {Op.STORE: 0.15},
    "atomics": {Op.ATOMIC: 0.15},
    "discards": {Op.DISCARD: 0.1},
}
_KEEPS = (Effect.NONE, Effect.PROMOTES, Effect.DROPS)
_ANY = (*_KEEPS, Effect.FILLS, Effect.USES)
_TWIN_KEYS = tuple(f"l2.twin.{kind}" for kind in OUTCOMES)
_ONE_SECTOR = "l2.coherence.far_atomic.one_sector"
_ALL_BUT_NOISE = 0.95
_INVALIDATIONS = 15


@dataclass(frozen=True)
class Settings:
    lines: int = parameter(3, 1, 16, "Lines of each slice whose copies are traced")
    fitting: int = parameter(8000, 2000, 100_000, "Accesses for the rules of each operation")
    accesses: int = parameter(30_000, 2000, 500_000, "Fresh mixed accesses that the twin is scored on")


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    if context.atlas.value("l2.partitions") == 1:
        raise InconclusiveError("the card has one partition")
    if not context.device.supports(Op.DISCARD):
        raise UnsupportedError("the card has no discard instruction to empty a set with")
    after, known = flood_slices(context, settings.lines)
    evidence = {
        "flooded": Array(
            after, ("flooded slice", "home slice", "line"), "cycles", "A far read after the flood"
        ),
        "far_reads": Array(
            known, ("slice", "first or second", "line"), "cycles", "Far reads of a line at home"
        ),
    }
    copy_slice = commonest(copy_slices(after, known, context.atlas.map("slices", "slice_partition")))
    traced = traced_slices(copy_slice)

    context.progress(0.3, "finding the sets of copies")
    pair, other = (mirrored_set(context, home, int(copy_slice[home])) for home in (traced[0], traced[-1]))
    ways = context.atlas.value("l2.ways")
    context.progress(0.6, "running sequences from both partitions")
    evidence |= _where(pair, ways) | {"calibration": pair.calibrate(), "other.calibration": other.calibrate()}
    for name, shares in _MIXES.items():
        table = random_table(context.rng, ways, settings.fitting, shares, crossing=True)
        evidence |= trial(pair, name, table, f"Sequences from both partitions that show {name}")
    table = random_table(context.rng, ways, settings.accesses, MIXED, crossing=True)
    return evidence | trial(
        other, "mixed", table, "Loads, stores and atomics from both partitions, in other sets"
    )


def _where(pair: SetPair, ways: int) -> dict[str, Array]:
    """Whether the one far set evicts every line's copy, and what it costs an atomic to drop a copy."""
    passes, touches = pair.flush
    flood = [Access(line, sm=Side.FAR, mirrored=True) for line in range(2 * ways) for _ in range(touches)]
    copies = [Access(line, sm=Side.FAR) for line in range(len(pair.sets[0].offsets))]
    table = as_table([copy, *flood * passes, copy] for copy in copies)
    dropping = as_table([parse("A@far atomic:A atomic:A")] * _INVALIDATIONS)
    slices, offsets = zip(*((lines.slice, lines.offsets) for lines in pair.sets), strict=True)
    return {
        "slices": Array(np.array(slices), ("home or far",), "", "The slices of the two sets"),
        "offsets": Array(np.array(offsets), ("home or far", "line"), "B", "The lines of the two sets"),
        "copy_after_flood": Array(
            pair.run(table)[:, -1], ("line",), "cycles", "A copy after the far set's lines"
        ),
        "invalidation": Array(
            pair.run(dropping)[:, 1:],
            ("repeat", "with or without a copy"),
            "cycles",
            "A near atomic that hits",
        ),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    slices = copy_slices(evidence["flooded"], evidence["far_reads"], known.map("slices", "slice_partition"))
    about = "The slice that holds the copies of each slice's lines; -1 unknown"
    result = Result({}, {"copy_slice": Array(commonest(slices), ("slice",), "", about)})
    with result.attempt("l2.copy.slices", "l2.copy.in_mirror_fbp", evidence="flooded"):
        result.findings.update(_slice_findings(slices, known))
    with result.attempt("l2.copy.sets", evidence="copy_after_flood"):
        result.findings["l2.copy.sets"] = _set_finding(evidence)
    waits = np.subtract(*evidence["invalidation"].astype(np.int64).T)
    method = "How much longer a near atomic takes when the line has a copy, in one slice."
    usual = np.sort(waits)[1:-1].mean()
    result.findings["l2.coherence.invalidation"] = measured(
        round(usual, 1), "cycles", method, "invalidation", uncertainty=round(waits.std(), 1)
    )

    choices = _choices(known.value("l2.ways"))
    with result.attempt(*(choice.key for choice in choices), "l2.copy.independent_order", *_TWIN_KEYS):
        policy = atlas_policy(known)
        rules = _infer_rules(evidence, policy, _earlier_rules(known), choices, result)
        about = "Sums of 1: fills, 2: promotes, 4: drops. Cases: " + ", ".join(case.title for case in Case)
        result.maps["table"] = Array(np.array(rules.coherence, np.int8), ("case", "home or copy"), "", about)
        result.findings["l2.copy.independent_order"] = _independence(result.findings)
        fresh = {**evidence, "calibration": evidence["other.calibration"]}
        for kind, right in by_outcome(fresh, "mixed", policy, rules).items():
            method = f"Of the device's {kind.replace('_', ' ')} in fresh mixed sequences, those predicted."
            share = right.mean() if right.size else None
            result.findings[f"l2.twin.{kind}"] = (
                measured(100 * share, "%", method, "mixed.cycles", agreement=share, held_out=right.size)
                if share is not None
                else inconclusive("the sequences gave none", "mixed.cycles")
            )
    return result


def _slice_findings(slices: np.ndarray, known: Atlas) -> dict[str, Finding]:
    together = (slices == commonest(slices)[:, None]) & (slices >= 0)
    if together.mean() < _ALL_BUT_NOISE:
        raise InconclusiveError(
            f"only {together.mean():.0%} of copies are in one slice with their slice's others"
        )
    method = (
        "Slices over which one slice's copies spread, found by flooding each. The map copy_slice names them."
    )
    findings = {"l2.copy.slices": measured(1, "slices", method, "flooded", agreement=together.mean())}
    findings["l2.copy.in_mirror_fbp"] = inconclusive("it needs l2.mirror_fbps")
    if known.knows("l2.mirror_fbps"):
        fbp, mirror = known.map("slices", "slice_fbp"), np.array(known.value("l2.mirror_fbps"))
        share = (fbp[slices] == mirror[fbp][:, None])[slices >= 0].mean()
        method = "Of the copies traced, those in the mirror of their home FBP."
        findings["l2.copy.in_mirror_fbp"] = measured(100 * share, "%", method, "flooded")
    return findings


def _set_finding(evidence: Evidence) -> Finding:
    cycles = evidence["copy_after_flood"][None]
    reads = as_table([[Access(0, sm=Side.FAR)] * cycles.size])
    gone = (served(reads, cycles, evidence["calibration"]) != Served.COPY).mean()
    if gone < _ALL_BUT_NOISE:
        raise InconclusiveError(f"a set's copies spread over several sets: one holds only {gone:.0%} of them")
    method = "Sets over which one set's copies spread: the lines of one far set evict them all."
    return measured(1, "sets", method, "copy_after_flood", agreement=gone)


def _choices(ways: int) -> list[Choice]:
    competing = "The most ways of a set that copies hold at once."
    choices = [
        cell(Case.NEAR_LOAD, "copy", _KEEPS, "loads"),
        cell(Case.FAR_LOAD, "home", _ANY, "loads"),
        cell(Case.FAR_LOAD, "copy", (Effect.FILLS, Effect.NONE), "loads"),
        cell(Case.COPY_LOAD, "home", (Effect.NONE, Effect.PROMOTES), "loads"),
        cell(Case.COPY_LOAD, "copy", _KEEPS, "loads"),
        setting("l2.copy.ways", range(ways, 0, -1), "loads", competing, "ways"),
        setting("l2.copy.needs_home", (False, True), "loads", "A copy goes when its home line is evicted."),
    ]
    for group, near, far, options in (
        ("stores", Case.NEAR_STORE, Case.FAR_STORE, _ANY),
        ("atomics", Case.NEAR_ATOMIC, Case.FAR_ATOMIC, _ANY),
        ("discards", Case.NEAR_DISCARD, Case.FAR_DISCARD, (Effect.NONE, Effect.DROPS)),
    ):
        # An SM in the home partition has no way to make a copy.
        choices += [
            cell(near, "home", options, group),
            cell(near, "copy", [o for o in options if o in _KEEPS], group),
        ]
        choices += [cell(far, place, options, group) for place in PLACES]
    whole = "A far load misses unless the home line has every sector of a fill."
    sector = "A far atomic that misses fetches one sector, not a whole fill."
    return [
        *choices,
        setting("l2.copy.needs_whole_fill", (False, True), "stores", whole),
        setting(_ONE_SECTOR, (False, True), "atomics", sector),
    ]


def _earlier_rules(known: Atlas) -> Rules:
    """Leaves out what an earlier run of this probe found."""
    return known_rules(replace(known, records={n: r for n, r in known.records.items() if n != "coherence"}))


def _infer_rules(
    evidence: Evidence, policy: Policy, rules: Rules, choices: list[Choice], result: Result
) -> Rules:
    fitting, fresh = split_judges(evidence, _MIXES, policy)
    rules = fit(rules, choices, fitting)
    # Sequences touch one sector of a line, so only a far load that wants the others can miss them.
    for c in (c for c in choices if c.key != _ONE_SECTOR or rules.copy_needs_whole_fill):
        result.findings[c.key] = conclude(rules, c, fitting[c.group], fresh[c.group], f"{c.group}.cycles")
    return rules


def _independence(findings: dict[str, Finding]) -> Finding:
    apart = {
        "l2.coherence.near_load.copy": Effect.NONE.title,
        "l2.coherence.copy_load.home": Effect.NONE.title,
        "l2.copy.needs_home": False,
    }
    if doubts := [key for key in apart if not findings[key].conclusive]:
        return inconclusive(f"it needs {doubts[0]}", "loads.cycles")
    method = "Hits on a line and on its copy do not reorder each other's set, and a copy outlives its line."
    return inferred(
        all(findings[key].value == value for key, value in apart.items()), "", method, "loads.cycles"
    )


PROBE = Probe(
    name="coherence",
    title="Coherence",
    summary="Where copies land, what each operation does to line and copy, and how well the twin follows.",
    needs=("l2.policy", "l2.ways", "l2.slice_hash", "l2.slices", "l2.partitions"),
    finds=("l2.copy.slices", "l2.copy.sets", "l2.copy.ways", "l2.copy.independent_order", *_TWIN_KEYS),
    settings=Settings,
    measure=measure,
    infer=infer,
)
