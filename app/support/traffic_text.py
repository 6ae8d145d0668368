"""The words in which the terminal and the window present the results of the traffic model."""

from typing import NamedTuple

from gematlas.atlas_data.util.units import SECTOR, format_bytes
from gematlas.engine.traffic.advice.search import MAX_SLICE_IMBALANCE, MIN_SAVING, Advice, Suggestion
from gematlas.engine.traffic.results import NSIGHT_COUNTERS, Counts, Limit, Traffic

NEGLIGIBLE_SHARE = 0.02
"""Repeated reads below this share of all DRAM reads are within the model's error."""
NOTABLE_UNUSED_SHARE = 0.1
"""From this share of the DRAM reads on, the verdict mentions the unused bytes."""

COUNTER_HEADINGS = ("Traffic", "Predicted", "Nsight Compute's counter", "Its predicted value")
LIMIT_HEADINGS = ("Bandwidth limit", "Bytes", "Least time")
NO_LIMITS = "The atlas has no bandwidths. The `bandwidth` and `links` probes would give the least time."

QUANTITIES = {
    "load_bytes": "Loads",
    "store_bytes": "Stores and atomics",
    "l1_hit_rate": "L1 hit rate",
    "l1_fill_bytes": "Reads that leave L1",
    "l2_read_bytes": "L2 reads",
    "l2_write_bytes": "L2 writes",
    "l2_atomic_bytes": "L2 atomics",
    "l2_hit_rate": "L2 hit rate",
    "far_bytes": "Between L2 partitions",
    "dram_read_bytes": "DRAM reads",
    "dram_write_bytes": "DRAM writes",
    "dirty_bytes": "Left dirty in L2",
}
"""The title of each field of `Counts`, from the SMs down to DRAM."""


class CauseText(NamedTuple):
    title: str
    meaning: str


CAUSES = {
    "compulsory_bytes": CauseText("Compulsory", "The kernel reads them for the first time."),
    "capacity_bytes": CauseText("Capacity", "More data than L2 holds was used since their last use."),
    "copy_bytes": CauseText(
        "Copies", "They would fit, but each partition of L2 holds its own copy of shared data."
    ),
    "conflict_bytes": CauseText(
        "Conflict", "There was room in L2, but their set was full or the policy evicted them."
    ),
}
"""The fields of `Causes` that add up to the DRAM reads."""


def format_field(counts: Counts, field: str) -> str:
    value = getattr(counts, field)
    return f"{value:.1%}" if field.endswith("_rate") else format_bytes(value)


def format_seconds(seconds: float) -> str:
    for scale, unit in ((1.0, "s"), (1e-3, "ms"), (1e-6, "µs")):
        if seconds >= 0.9995 * scale:
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e9:.3g} ns"


def counter_cells(counts: Counts, field: str) -> tuple[str, str]:
    """Returns the name and the value of Nsight Compute's counter, which are empty if it has none."""
    if field not in NSIGHT_COUNTERS:
        return "", ""
    value = getattr(counts, field)
    return NSIGHT_COUNTERS[field], f"{100 * value:.1f}" if field.endswith("_rate") else f"{value // SECTOR:,}"


def limit_cells(limit: Limit) -> tuple[str, str, str]:
    return limit.part[0].upper() + limit.part[1:], format_bytes(limit.bytes), format_seconds(limit.seconds)


def least_time(counts: Counts) -> str:
    """Says how long the traffic takes and which part limits it. The atlas must have bandwidths."""
    part = counts.limits[0].part
    # Under an even load, the number of the busiest slice would point at a problem that is not there.
    if part.startswith("L2 slice") and counts.slice_imbalance <= MAX_SLICE_IMBALANCE:
        part = "L2's slices"
    return f"It takes at least {format_seconds(counts.limits[0].seconds)}, limited by {part}."


def slice_load(counts: Counts) -> str:
    times = f"{counts.slice_imbalance:.2f} times the mean load"
    if counts.slice_imbalance <= MAX_SLICE_IMBALANCE:
        return f"L2's slices are evenly loaded: the busiest has {times}."
    return f"L2 slice {counts.busiest_slice} is the busiest, with {times}."


def verdict(traffic: Traffic) -> str:
    """Says how much the kernel reads from DRAM, what mostly causes it, and whether much goes unused."""
    unused = traffic.causes.unused_bytes / max(traffic.dram_read_bytes, 1)
    waste = f" About {unused:.0%} of these bytes are never used." * (unused >= NOTABLE_UNUSED_SHARE)
    return _main_cause(traffic) + waste


def _main_cause(traffic: Traffic) -> str:
    total, causes = traffic.dram_read_bytes, traffic.causes
    if not total:
        return "It reads nothing from DRAM."
    if total - causes.compulsory_bytes <= NEGLIGIBLE_SHARE * total:
        nearly = "nearly " * (total > causes.compulsory_bytes)
        return f"It reads {format_bytes(total)} from DRAM, {nearly}all of it for the first time."
    field = max(list(CAUSES)[1:], key=lambda name: getattr(causes, name))
    worst = max(traffic.by_allocation, key=lambda share: getattr(share.causes, field))
    capacity = format_bytes(traffic.l2_capacity_bytes)
    reasons = {
        "capacity_bytes": f"it touches more than L2's {capacity} between two reads of the same data",
        "copy_bytes": "each partition of L2 holds its own copy of shared data, which leaves less room",
        "conflict_bytes": "L2 evicts lines although it has room, because of crowded sets or its policy",
    }
    what = worst.name if worst.index >= 0 else "data"
    return (
        f"It reads {format_bytes(total)} from DRAM, of which {format_bytes(causes.compulsory_bytes)} "
        "is compulsory. "
        f"It reads {what} again, mainly because {reasons[field]}."
    )


def bank_load(traffic: Traffic) -> str:
    """Says how evenly the DRAM reads spread over the banks, or nothing if that is not known."""
    if traffic.bank_imbalance is None:
        return ""
    return (
        f"The DRAM reads reach {(traffic.bank_bytes > 0).sum():,} of {traffic.bank_bytes.size:,} banks, "
        f"and the busiest has {traffic.bank_imbalance:.2f} times the mean load."
    )


def saving(suggestion: Suggestion) -> str:
    """Says what the model predicts for a suggestion."""
    before, after = suggestion.before, suggestion.after
    sentence = (
        f"DRAM traffic goes from {format_bytes(before.dram_bytes)} to {format_bytes(after.dram_bytes)} "
        f"({-suggestion.dram_saving:+.0%})"
    )
    if round(suggestion.dram_saving, 2) == 0:
        sentence = f"DRAM traffic stays at {format_bytes(before.dram_bytes)}"
    if before.least_seconds and after.least_seconds:
        sentence += (
            f", and the least time goes from {format_seconds(before.least_seconds)} to "
            f"{format_seconds(after.least_seconds)} ({-suggestion.time_saving:+.0%})"
        )
    return sentence + "."


def advice_summary(advice: Advice) -> str:
    """Says how to read the suggestions, or why there are none."""
    tried = ", ".join(title.lower() for title in advice.tried_in_vain)
    if advice.suggestions:
        return (
            "DRAM traffic counts reads, writes and the data left dirty in L2. Each change was run through "
            "the model alone, so the savings do not add up. A kernel that is bound by arithmetic gains less."
            + f" These did not help: {tried}."
            * bool(tried)
        )
    if tried:
        return f"Nothing helps. These changes were tried, and none saves {MIN_SAVING:.0%}: {tried}."
    return "Nothing helps that the model can try: none of its changes applies to this traffic."


def marks(counts: Counts) -> list[str]:
    """Returns the sentences that qualify a result, the gravest first."""
    return [
        *(f"Incomplete: {sentence}" for sentence in counts.missing),
        *["Hypothetical: this atlas describes a card that does not exist."] * counts.hypothetical,
        *["Simulated: this atlas comes from a twin, not from hardware."] * counts.simulated,
        *counts.notes,
    ]
