"""Compares two atlases, finding by finding."""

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
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import BENCH, Atlas
from gematlas.atlas_data.model.finding import Finding, Status
from gematlas.atlas_data.util.errors import AtlasError

_L1_INDEX = f"{schema.L1_CACHE.name}.index"
"""The name of the row for L1's index, which an atlas stores as maps and not as a finding."""
_NUMBERING_RULES: dict[str, numbering.Rule] = {
    schema.GPC_SIZES: numbering.sizes,
    schema.L2_FBP_SIZES: numbering.sizes,
    schema.GPC_PARTITIONS: numbering.gpc_partitions,
    schema.L2_MIRROR_FBPS: numbering.mirrors,
    schema.L2_SLICE_HASH: numbering.slice_hash,
    schema.L2_HASH_MASKS: numbering.slice_hash,
    schema.L2_SET_INDEX: numbering.set_index,
    _L1_INDEX: numbering.l1_index,
    **{keys.index_masks: numbering.masks for keys in (schema.CONST_L0, schema.CONST_L1, schema.GCC)},
}
_ABOUT_THE_MEASUREMENT = {
    schema.TIMING_OVERHEAD,
    schema.L1_INDEX_BITS,
    schema.L2_LOOKALIKE_SLICES,
    schema.L2_HASH_ADDRESS_BITS,
    schema.L2_HASH_ENTRIES,
    schema.L2_INDEX_CONFLICTS,
    schema.L2_INDEX_NON_CONFLICTS,
    schema.L2_INDEX_SPAN,
    schema.L2_INDEX_SET_MAP,
    schema.L2_INDEX_XORS,
    *schema.L2_TWIN_AGREEMENT.members(),
    *(key for keys in schema.CACHES.values() for key in (keys.search.whole_sequences, keys.search.alike)),
}
"""Findings that say how far a probe reached or how well a fit scored. A simulator's scores count too."""
_MEASURED_AT: dict[str, schema.Key[list[int]]] = {
    schema.L2_SET_ASIDE_WAYS: schema.L2_SET_ASIDE_BYTES,
    schema.L1_DATA_BYTES: schema.L1_CARVE_OUTS,
}
"""Lists that have one value for each value of another finding."""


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
    return Side(atlas.card.title, "atlas", atlas.card.simulated, atlas.card.hypothetical)


def clock_notes(one: float, other: float) -> list[str]:
    return [f"The SM clocks differ, {one:g} against {other:g} MHz: equal cycles are not equal times."] * (
        one != other
    )


def _findings(atlas: Atlas) -> dict[str, Finding]:
    """Returns the atlas's findings, with one more for the L1 index."""
    findings = {}
    for key, finding in atlas.findings.items():
        if key == schema.L1_INDEX_BITS and finding.conclusive and atlas.has_map(schema.L1_SET_MASKS):
            findings[_L1_INDEX] = Finding(
                atlas.l1.index.masks, "mask", finding.status, "The XORs of set and slice."
            )
        findings[key] = finding
    return findings


def _judge(first: Atlas, second: Atlas, key: str, one: Finding, other: Finding) -> Judgement:
    if rule := _NUMBERING_RULES.get(key):
        try:
            return rule(first, second, key)
        except (AtlasError, AssertionError, LookupError, TypeError, ValueError) as error:
            return Judgement(Verdict.UNKNOWN, f"The values or maps behind it do not fit: {error!r}")
    if Status.HYPOTHETICAL in (one.status, other.status) and key not in _ABOUT_THE_MEASUREMENT:
        return judge(one, other)
    if _workload_digest(first, key) != _workload_digest(second, key):
        return Judgement(Verdict.UNLIKE, "The workload's code or data differed.")
    judgement = judge(one, other)
    if key in _MEASURED_AT and first.value_or(_MEASURED_AT[key], None) != second.value_or(
        _MEASURED_AT[key], None
    ):
        return Judgement(Verdict.UNLIKE, f"They were taken at different {_MEASURED_AT[key]}.")
    if judgement.verdict is not Verdict.DIFFERS:
        return judgement
    if key in _ABOUT_THE_MEASUREMENT or schema.group_of(key) is schema.Group.SIMULATION:
        return Judgement(Verdict.UNLIKE, "It describes the measurement, not the card.")
    if key == schema.L2_INVALIDATION_CYCLES:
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
