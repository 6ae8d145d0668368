"""Prints one kernel's traffic for people."""

from collections.abc import Sequence

from gematlas.app.cli.terminal import print_table, say
from gematlas.app.support.traffic_text import (
    CAUSES,
    COUNTER_HEADINGS,
    LIMIT_HEADINGS,
    NEGLIGIBLE_SHARE,
    NO_LIMITS,
    QUANTITIES,
    advice_summary,
    bank_load,
    counter_cells,
    format_field,
    format_seconds,
    least_time,
    limit_cells,
    marks,
    saving,
    slice_load,
    verdict,
)
from gematlas.atlas_data.traces.kernel import Instruction
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.search import Advice
from gematlas.engine.traffic.results import Counts, Share, Traffic

_MAX_NAME = 200
"""The demangled name of a library's kernel can run to thousands of characters."""
SWEPT_FIELDS = ("dram_read_bytes", "dram_write_bytes", "l2_read_bytes", "far_bytes", "l2_hit_rate")
_MAX_LIMITS = 4
_SHOWN_IF_NOT_ZERO = ("l2_atomic_bytes", "dirty_bytes")


def print_traffic(traffic: Traffic, instructions: Sequence[Instruction], rows: int) -> None:
    """Each table of allocations, lines or instructions has at most `rows` rows."""
    name = one_line(traffic.name)
    say(f"{name[:_MAX_NAME]}{'...' * (len(name) > _MAX_NAME)} on {traffic.card}", "bold")
    say(verdict(traffic))
    for sentence in marks(traffic):
        say(one_line(sentence), "yellow")
    _print_levels(traffic)
    _print_causes(traffic)
    if any(share.index >= 0 for share in traffic.by_allocation):
        _print_shares("Allocation", [(share.name, share) for share in traffic.by_allocation], rows)
    if traffic.by_source_line:
        _print_shares("Source line", [(share.name, share) for share in traffic.by_source_line], rows)
    elif instructions and traffic.by_instruction:
        has_code = any(each.pc for each in instructions)
        named = [
            (f"0x{instructions[share.index].pc:04x} " * has_code + share.name, share)
            for share in traffic.by_instruction
        ]
        _print_shares("Instruction", named, rows)
    _print_limits(traffic)
    say("")
    for sentence in (
        "These figures come from a model, which starts with empty caches.",
        *traffic.assumptions,
    ):
        say(sentence, "dim")


def print_advice(advice: Advice) -> None:
    say("")
    say("Advice", "bold")
    for rank, suggestion in enumerate(advice.suggestions, 1):
        say(f"{rank}. {one_line(suggestion.variant.action)}")
        say(f"   {saving(suggestion)}")
    say(advice_summary(advice), "dim" if advice.suggestions else "")


def print_sweep(change: Change, points: Sequence[tuple[Variant, Counts]]) -> None:
    say("")
    print_table(
        (change.title, *(QUANTITIES[field] for field in SWEPT_FIELDS), "Least time"),
        [
            (
                variant.value + " (now)" * (variant is change.variants[change.current]),
                *(format_field(counts, field) for field in SWEPT_FIELDS),
                format_seconds(counts.least_seconds) if counts.least_seconds else "-",
            )
            for variant, counts in points
        ],
    )


def _print_levels(traffic: Traffic) -> None:
    say("")
    print_table(
        COUNTER_HEADINGS,
        [
            (title, format_field(traffic, field), *counter_cells(traffic, field))
            for field, title in QUANTITIES.items()
            if getattr(traffic, field) or field not in _SHOWN_IF_NOT_ZERO
        ],
    )


def _print_causes(traffic: Traffic) -> None:
    total, causes = traffic.dram_read_bytes, traffic.causes
    if not total:
        return
    say("")
    print_table(
        ("Cause of DRAM reads", "Bytes", "Share", "Meaning"),
        [
            (
                text.title,
                format_bytes(getattr(causes, field)),
                f"{getattr(causes, field) / total:.0%}",
                text.meaning,
            )
            for field, text in CAUSES.items()
        ],
    )
    if causes.unused_bytes > NEGLIGIBLE_SHARE * total:
        say(
            f"About {format_bytes(causes.unused_bytes)} of these bytes "
            f"({causes.unused_bytes / total:.0%}) "
            "were fetched along with their neighbours, and never used."
        )


def _print_shares(heading: str, shares: list[tuple[str, Share]], rows: int) -> None:
    def cells(name: str, share: Share) -> list[str]:
        sizes = [share.l2_read_bytes, share.l2_write_bytes, share.dram_read_bytes]
        sizes += [getattr(share.causes, field) for field in (*CAUSES, "unused_bytes")]
        return [
            name + " (estimated)" * share.estimated,
            *(format_bytes(size) if size else "-" for size in sizes),
        ]

    say("")
    print_table(
        (heading, "L2 reads", "L2 writes", "DRAM reads", *(text.title for text in CAUSES.values()), "Unused"),
        [cells(*named) for named in shares[:rows]],
    )
    if rest := shares[rows:]:
        dram = format_bytes(sum(share.dram_read_bytes for _, share in rest))
        say(f"The rest ({len(rest)}) read {dram} from DRAM. --rows shows more of them.", "dim")


def _print_limits(traffic: Traffic) -> None:
    if not traffic.requests:
        return
    say("")
    if traffic.limits:
        shown = [
            limit for rank, limit in enumerate(traffic.limits) if rank < _MAX_LIMITS or limit.part == "DRAM"
        ]
        print_table(LIMIT_HEADINGS, [limit_cells(limit) for limit in shown])
    say(least_time(traffic) if traffic.limits else NO_LIMITS)
    say(slice_load(traffic))
    if sentence := bank_load(traffic):
        say(sentence)
