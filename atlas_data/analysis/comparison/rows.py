"""One quantity on two cards, and the verdict on the pair."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, NamedTuple

from gematlas.atlas_data.model.finding import Finding, Status

_RUN_TO_RUN_NOISE = 0.02
_RUN_TO_RUN_CYCLES = 1.0
"""Any timing may differ by this share or this many cycles, since its spread covers only its own run."""


class Verdict(StrEnum):
    DIFFERS = "differs"
    UNLIKE = "unlike"
    """The two values measure different things."""
    CLOSE = "within uncertainty"
    RENUMBERED = "renumbered"
    SAME = "same"
    UNKNOWN = "unknown"
    """One side, or both, has no value."""


class Judgement(NamedTuple):
    verdict: Verdict
    note: str = ""


@dataclass(frozen=True)
class Row:
    key: str
    first: Finding | None
    second: Finding | None
    verdict: Verdict
    note: str = ""
    lower_bound: bool = False
    """The second card's value is greater than the one given."""
    path: str = ""
    """Where the second value stands in an MT4G file."""

    @property
    def change(self) -> float | None:
        """The relative change from the first value to the second, for numbers that differ."""
        if self.verdict is not Verdict.DIFFERS or self.lower_bound or not (self.first and self.second):
            return None
        one, other = self.first.value, self.second.value
        countable = _is_number(one) and _is_number(other) and one and self.first.unit != "mask"
        return other / one - 1 if countable else None


class Side(NamedTuple):
    title: str
    source: str
    """`atlas` or `MT4G`."""
    simulated: bool
    hypothetical: bool = False


@dataclass(frozen=True)
class Comparison:
    first: Side
    second: Side
    rows: Sequence[Row]
    notes: Sequence[str]
    """Remarks that apply to all rows."""

    @property
    def counts(self) -> dict[Verdict, int]:
        counted = Counter(row.verdict for row in self.rows)
        return {verdict: counted[verdict] for verdict in Verdict}


def unknown(first: Finding | None, second: Finding | None) -> Judgement | None:
    """Returns the verdict and its reason if either side has no value."""
    notes = [
        f"Not in the {place}." if finding is None else f"Inconclusive in the {place}: {finding.reason}."
        for place, finding in (("first", first), ("second", second))
        if finding is None or not finding.conclusive
    ]
    return Judgement(Verdict.UNKNOWN, " ".join(notes)) if notes else None


def judge(first: Finding, second: Finding) -> Judgement:
    """Compares two conclusive findings by their values alone."""
    one, other = first.value, second.value
    if first.unit != second.unit:
        return Judgement(
            Verdict.UNLIKE, f"The units differ: {first.unit or 'none'}, {second.unit or 'none'}."
        )
    if _is_number(one) and _is_number(other):
        return _judge_numbers(first, second)
    if one == other:
        return Judgement(Verdict.SAME)
    if _are_names(one) and _are_names(other):
        extras = (("first", set(one) - set(other)), ("second", set(other) - set(one)))
        note = " ".join(f"Only the {place}: {', '.join(sorted(names))}." for place, names in extras if names)
        return Judgement(Verdict.DIFFERS if note else Verdict.SAME, note)
    return Judgement(Verdict.DIFFERS)


def _judge_numbers(first: Finding, second: Finding) -> Judgement:
    gap = abs(first.value - second.value)
    if not gap:
        return Judgement(Verdict.SAME)
    if Status.HYPOTHETICAL in (first.status, second.status):
        return Judgement(Verdict.DIFFERS)
    if gap <= (first.uncertainty or 0) + (second.uncertainty or 0):
        return Judgement(Verdict.CLOSE)
    if isinstance(first.value, int) and isinstance(second.value, int):
        return Judgement(Verdict.DIFFERS)
    if gap <= _RUN_TO_RUN_NOISE * max(abs(first.value), abs(second.value)):
        return Judgement(Verdict.CLOSE, f"Under {_RUN_TO_RUN_NOISE:.0%} apart, which is taken for noise.")
    if first.unit == "cycles" and gap <= _RUN_TO_RUN_CYCLES:
        return Judgement(Verdict.CLOSE, "Within a cycle, which is taken for noise.")
    no_uncertainty = first.uncertainty is None and second.uncertainty is None
    return Judgement(Verdict.DIFFERS, "Neither gives an uncertainty." * no_uncertainty)


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


def _are_names(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)
