"""The words in which the terminal and the window present the results of the traffic model."""

from typing import NamedTuple

from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.traffic.advice.search import MIN_SAVING, Advice, Suggestion
from gematlas.engine.traffic.results import Counts, Traffic

NEGLIGIBLE_SHARE = 0.02
"""Repeated reads below this share of all DRAM reads are within the model's error."""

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
        "Copies", "They would fit, but data read from several partitions is held in each."
    ),
    "conflict_bytes": CauseText("Conflict", "There was room in L2, but not in their set."),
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


def verdict(traffic: Traffic) -> str:
    """Says in a sentence or two how much the kernel reads from DRAM, and what mostly causes it."""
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
        "capacity_bytes": f"the data that it uses in between exceeds L2's {capacity}",
        "copy_bytes": "the partitions of L2 keep copies of each other's lines, which take up the room",
        "conflict_bytes": "its lines crowd into some of L2's sets",
    }
    where = f", above all in {worst.name}" if worst.index >= 0 else ""
    return (
        f"It reads {format_bytes(total)} from DRAM, of which {format_bytes(causes.compulsory_bytes)} "
        "is compulsory. "
        f"It reads data again{where}, mainly because {reasons[field]}."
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
            "Each change was run through the model alone, so the savings do not add up. A kernel that is "
            "bound by arithmetic gains less." + f" These did not help: {tried}." * bool(tried)
        )
    if tried:
        return f"Nothing helps. These changes were tried, and none saves {MIN_SAVING:.0%}: {tried}."
    return (
        "Nothing helps: no order, tile, padding or placement that the model can try would cut this traffic."
    )


def marks(counts: Counts) -> list[str]:
    """Returns the sentences that qualify a result, the gravest first."""
    return [
        *(f"Incomplete: {sentence}" for sentence in counts.missing),
        *["Hypothetical: this atlas describes a card that does not exist."] * counts.hypothetical,
        *["Simulated: this atlas comes from a twin, not from hardware."] * counts.simulated,
        *counts.notes,
    ]
