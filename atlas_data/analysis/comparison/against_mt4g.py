"""Compares an atlas with an MT4G result. The two tools often use one word for different quantities."""

from dataclasses import replace
from typing import NamedTuple

from gematlas.atlas_data.analysis.comparison.atlases import clock_notes, side_of
from gematlas.atlas_data.analysis.comparison.rows import (
    Comparison,
    Judgement,
    Row,
    Side,
    Verdict,
    judge,
    unknown,
)
from gematlas.atlas_data.formats.mt4g import Mt4g
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, Status, inconclusive, inferred


class _Pair(NamedTuple):
    """A finding of the atlas, and the path of its counterpart in an MT4G file."""

    key: str
    """It is a key of the schema, or one that `_derived` adds."""
    path: str
    unlike: str = ""
    """Why the two values are not the same quantity."""
    remark: str = ""
    """Why two cards of one model may differ in it."""
    other_vendor: str = ""
    """Why they are not the same quantity if MT4G's card is not NVIDIA's."""


_RAW = "MT4G's includes its own timing overhead, which the atlas takes off."
_KERNELS = "Each tool streams with a kernel of its own, so the difference may be the tools'."
_WHOLE_L2 = "MT4G streams over all of L2; the atlas over a part that stays cached."
_UNITS_OF_COMPUTE = "A compute unit is not an SM."
_PAIRS = (
    _Pair(
        schema.CARD_COMPUTE_CAPABILITY, "general.computeCapability", other_vendor="Vendors number their own."
    ),
    _Pair(schema.CARD_SM_CLOCK, "general.clockRate"),
    _Pair("card.sms", "compute.multiProcessorCount", other_vendor=_UNITS_OF_COMPUTE),
    _Pair("card.threads_per_sm", "compute.maxThreadsPerMultiProcessor", other_vendor=_UNITS_OF_COMPUTE),
    _Pair("card.blocks_per_sm", "compute.maxBlocksPerMultiProcessor", other_vendor=_UNITS_OF_COMPUTE),
    _Pair("card.registers_per_sm", "compute.regsPerMultiProcessor", other_vendor=_UNITS_OF_COMPUTE),
    _Pair(
        schema.CARD_MEMORY_BYTES,
        "memory.main.totalGlobalMem",
        remark="Drivers may keep different amounts back.",
    ),
    _Pair(schema.CARD_MEMORY_BUS, "memory.main.memoryBusWidth"),
    _Pair(schema.CARD_MEMORY_CLOCK, "memory.main.memoryClockRate"),
    _Pair(
        schema.CARD_SHARED_BYTES,
        "memory.shared.sharedMemPerMultiProcessor",
        other_vendor="That vendor's driver may give the sum over all compute units.",
    ),
    _Pair(schema.SHARED_LATENCY, "memory.shared.latency", _RAW),
    _Pair(schema.L1_LATENCY, "memory.l1.latency", _RAW),
    _Pair(schema.L1_LINE_BYTES, "memory.l1.lineSize"),
    _Pair(schema.L1_SECTOR_BYTES, "memory.l1.fetchGranularity"),
    _Pair(
        "l1.largest_data_bytes",
        "memory.l1.size",
        "MT4G's is at whatever carve-out its kernel got; the atlas's at the smallest.",
    ),
    _Pair(schema.CARD_L2_BYTES, "memory.l2.size"),
    _Pair(
        "card.persisting_l2_bytes", "memory.l2.persistingL2CacheMaxSize", remark="Drivers may differ in this."
    ),
    _Pair("l2.partition_bytes", "memory.l2.segmentSize"),
    _Pair(schema.L2_LINE_BYTES, "memory.l2.lineSize"),
    _Pair(
        schema.L2_FILL_BYTES,
        "memory.l2.fetchGranularity",
        "MT4G's is the stride at which loads stop getting slower; the atlas's what one L2 miss makes hit.",
    ),
    _Pair(
        schema.L2_LATENCY_NEAR,
        "memory.l2.latency",
        f"MT4G times one SM on 1 KiB; the atlas all SMs on near lines of all slices. {_RAW}",
    ),
    _Pair(schema.L2_READ_BANDWIDTH, "memory.l2.readBandwidth", _WHOLE_L2),
    _Pair(schema.L2_WRITE_BANDWIDTH, "memory.l2.writeBandwidth", _WHOLE_L2),
    _Pair(
        schema.DRAM_LATENCY_NEAR,
        "memory.main.latency",
        f"MT4G chases through 1 GiB, near and far, with TLB misses; the atlas times near misses. {_RAW}",
    ),
    _Pair(schema.DRAM_READ_BANDWIDTH, "memory.main.readBandwidth", remark=_KERNELS),
    _Pair(schema.DRAM_WRITE_BANDWIDTH, "memory.main.writeBandwidth", remark=_KERNELS),
    _Pair(schema.CONST_L1.bytes, "memory.constant.l1.size"),
    _Pair(schema.CONST_L1.line_bytes, "memory.constant.l1.fetchGranularity"),
    _Pair(schema.CONST_L1.per_sm, "memory.constant.l1.amountPerMultiprocessor"),
    _Pair(schema.CONST_L1.latency, "memory.constant.l1.latency", _RAW),
    _Pair(schema.GCC.bytes, "memory.constant.l1.5.size"),
    _Pair(schema.GCC.line_bytes, "memory.constant.l1.5.fetchGranularity"),
    _Pair(schema.GCC.latency, "memory.constant.l1.5.latency", _RAW),
)
_STEPS = {"memory.constant.l1.size": "memory.constant.l1.fetchGranularity"}
"""MT4G searches for such a size in steps of another result, and that step is its uncertainty."""


def compare_with_mt4g(atlas: Atlas, other: Mt4g) -> Comparison:
    own = {**_derived(atlas), **atlas.findings}
    same_model = atlas.card.name == other.name
    rows = [
        _row(pair if same_model else pair._replace(remark=""), own.get(pair.key), other) for pair in _PAIRS
    ]
    paired = {pair.path for pair in _PAIRS}
    rows += [
        Row(path, None, finding, Verdict.UNKNOWN, "Only MT4G reports this.", path in other.lower_bounds, path)
        for path, finding in other.findings.items()
        if path not in paired
    ]
    unpaired = len(atlas.findings.keys() - {pair.key for pair in _PAIRS})
    notes = [f"{unpaired} findings of the atlas have no counterpart in MT4G, and are left out."] * bool(
        unpaired
    )
    if unread := [pair.path for pair in _PAIRS if _has_unknown_form(pair.path, other)]:
        notes.append(f"The MT4G file has these in a form that GemAtlas cannot read: {', '.join(unread)}.")
    notes.append("MT4G's bandwidths are converted from GiB/s to GB/s.")
    clock = other.findings.get("general.clockRate")
    if clock and clock.unit == "MHz":
        notes += clock_notes(atlas.card.sm_clock_mhz, clock.value)
    return Comparison(side_of(atlas), Side(f"{other.name} (MT4G)", "MT4G", False), rows, notes)


def _derived(atlas: Atlas) -> dict[str, Finding]:
    """Returns the quantities that an atlas holds in another form than MT4G does."""
    card = atlas.card
    counts = ("sms", "threads_per_sm", "blocks_per_sm", "registers_per_sm")
    found = {f"card.{name}": Finding(getattr(card, name), "", Status.DRIVER) for name in counts}
    found["card.persisting_l2_bytes"] = Finding(card.persisting_l2_bytes, "B", Status.DRIVER)
    if partitions := atlas.value_or(schema.L2_PARTITIONS, None):
        found["l2.partition_bytes"] = inferred(
            card.l2_bytes // partitions, "B", "L2 over its partitions.", ""
        )
    if sizes := atlas.value_or(schema.L1_DATA_BYTES, None):
        found["l1.largest_data_bytes"] = replace(atlas.findings[schema.L1_DATA_BYTES], value=max(sizes))
    return found


def _has_unknown_form(path: str, other: Mt4g) -> bool:
    """Tells whether the file has something else at, below or above the place of a quantity."""
    if path in other.findings:
        return path in other.unreadable
    return any(
        found.startswith(f"{path}.") or (path.startswith(f"{found}.") and other.findings[found].conclusive)
        for found in other.findings
    ) or any(path.startswith(f"{found}.") for found in other.unreadable)


def _row(pair: _Pair, own: Finding | None, other: Mt4g) -> Row:
    theirs, bound = other.findings.get(pair.path), pair.path in other.lower_bounds
    if _has_unknown_form(pair.path, other):
        theirs = inconclusive("its form is not one that GemAtlas knows")
    step = other.findings.get(_STEPS.get(pair.path, ""))
    if theirs and theirs.conclusive and step and step.unit == "B":
        theirs = replace(theirs, uncertainty=step.value)
    if (judgement := unknown(own, theirs)) is None:
        assert own is not None
        assert theirs is not None
        judgement = _judge(pair, own, theirs, pair.unlike or pair.other_vendor * (not other.nvidia), bound)
    return Row(pair.key, own, theirs, *judgement, bound, pair.path)


def _judge(pair: _Pair, own: Finding, theirs: Finding, unlike: str, bound: bool) -> Judgement:
    if unlike:
        return Judgement(Verdict.UNLIKE, unlike)
    if isinstance(own.value, int | float) != isinstance(theirs.value, int | float):
        return Judgement(Verdict.UNLIKE, "Only one of them is a number.")
    if bound:
        return Judgement(Verdict.CLOSE if own.value > theirs.value else Verdict.DIFFERS, theirs.method)
    judgement = judge(own, theirs)
    if judgement.verdict is Verdict.DIFFERS and pair.remark:
        return judgement._replace(note=pair.remark)
    return judgement
