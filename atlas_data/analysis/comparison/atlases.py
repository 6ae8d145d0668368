"""One atlas against another."""

from fnmatch import fnmatchcase

from gematlas.atlas_data.analysis.comparison import numbering
from gematlas.atlas_data.analysis.comparison.rows import (
    Comparison,
    Judgement,
    Row,
    Side,
    Verdict,
    judge,
    unknown,
)
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inferred
from gematlas.atlas_data.study.timings import RECORD as BENCH
from gematlas.atlas_data.util.errors import AtlasError

_L1_INDEX = "l1.index"
_NUMBERED: dict[str, numbering.Rule] = {
    "topology.gpc_sizes": numbering.sizes,
    "l2.fbp_sizes": numbering.sizes,
    "topology.gpc_partitions": numbering.gpc_partitions,
    "l2.mirror_fbps": numbering.mirrors,
    "l2.slice_hash": numbering.slice_hash,
    "l2.slice_hash.masks": numbering.slice_hash,
    "l2.set_index": numbering.set_index,
    _L1_INDEX: numbering.l1_index,
    "*.index_masks": numbering.masks,
}
_OF_THE_RUN = (
    "timing.overhead",
    "l1.index_bits",
    "l2.lookalike_slices",
    "l2.slice_hash.address_bits",
    "l2.slice_hash.entries",
    "l2.set_index.*",
    "l2.twin.*",
    "*.whole_sequences",
    "*.policy.alike",
    "simulation.*",
)
"""Findings that tell how far a probe reached, or how well a fit or a simulator scored."""
_OF_ONE_SLICE = ("l2.coherence.invalidation",)
_TAKEN_AT = {"l2.set_aside.ways": "l2.set_aside.bytes", "l1.data_bytes": "l1.carve_outs"}
"""Lists with one value for each of another finding's."""


def compare_atlases(first: Atlas, second: Atlas) -> Comparison:
    found = _findings(first), _findings(second)
    rows = []
    for key in {**found[0], **found[1]}:
        one, other = found[0].get(key), found[1].get(key)
        judgement = unknown(one, other) or _judge(first, second, key, found[0][key], found[1][key])
        rows.append(Row(key, one, other, *judgement))
    notes = []
    if first.card.identity == second.card.identity:
        notes.append("Both atlases are of one and the same card.")
    notes += clock_notes(first.card.sm_clock_mhz, second.card.sm_clock_mhz)
    return Comparison(side_of(first), side_of(second), rows, notes)


def side_of(atlas: Atlas) -> Side:
    return Side(atlas.card.title, "atlas", atlas.card.simulated)


def clock_notes(one: float, other: float) -> list[str]:
    return [f"The SM clocks differ, {one:g} against {other:g} MHz: equal cycles are not equal times."] * (
        one != other
    )


def _findings(atlas: Atlas) -> dict[str, Finding]:
    """With a finding for the L1 index, which an atlas keeps only as maps."""
    findings = {}
    for key, finding in atlas.findings.items():
        if key == "l1.index_bits" and finding.conclusive and atlas.has_map("l1_index", "set_masks"):
            findings[_L1_INDEX] = inferred(atlas.l1.index.masks, "mask", "The XORs of set and slice.", "")
        findings[key] = finding
    return findings


def _judge(first: Atlas, second: Atlas, key: str, one: Finding, other: Finding) -> Judgement:
    for pattern, rule in _NUMBERED.items():
        if fnmatchcase(key, pattern):
            try:
                return rule(first, second, key)
            except (AtlasError, AssertionError, LookupError, TypeError, ValueError) as error:
                return Judgement(Verdict.UNKNOWN, f"The values or maps behind it do not fit: {error!r}")
    if _workload_digest(first, key) != _workload_digest(second, key):
        return Judgement(Verdict.UNLIKE, "The workload's code or data differed.")
    judgement = judge(one, other)
    if key in _TAKEN_AT and first.value_or(_TAKEN_AT[key], None) != second.value_or(_TAKEN_AT[key], None):
        return Judgement(Verdict.UNLIKE, f"They were taken at different {_TAKEN_AT[key]}.")
    if judgement.verdict is not Verdict.DIFFERS:
        return judgement
    if any(fnmatchcase(key, pattern) for pattern in _OF_THE_RUN):
        return Judgement(Verdict.UNLIKE, "It describes the measurement, not the card.")
    if key in _OF_ONE_SLICE:
        return Judgement(Verdict.UNLIKE, "Each run times it in a slice of its own choice, and slices differ.")
    if (one.raw is None) != (other.raw is None):
        return Judgement(Verdict.UNLIKE, "Only one has the timing overhead taken off.")
    return judgement._replace(note=f"{judgement.note} {_parameter_note(first, second, key)}".strip())


def _workload_digest(atlas: Atlas, key: str) -> object:
    record, _, rest = key.partition(".")
    if record != BENCH or BENCH not in atlas.records:
        return None
    return atlas.records[BENCH].parameters.get(rest.partition(".")[0])


def _parameter_note(first: Atlas, second: Atlas, key: str) -> str:
    for probe, record in first.records.items():
        if key in record.findings and probe in second.records and probe != BENCH:
            theirs = second.records[probe].parameters
            changed = [name for name, value in record.parameters.items() if theirs.get(name, value) != value]
            if changed:
                return f"The `{probe}` probe ran with different {', '.join(changed)}."
    return ""
