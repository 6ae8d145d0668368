"""Tries the changes that could cure what a kernel's traffic shows, and ranks those that do."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.model import count_traffic
from gematlas.engine.traffic.options import DEFAULTS, Options, Progress, part_of
from gematlas.engine.traffic.patterns.pattern import PatternError, Symptom
from gematlas.engine.traffic.results import Counts, Traffic

MIN_SAVING = 0.05
"""Of DRAM traffic or of the least time. A smaller saving is within the model's error."""
MAX_SLICE_IMBALANCE = 1.2
"""Evenly spread data stays below this, unless it is only a few lines for each slice."""
MIN_BYTES_PER_REQUEST = 96
"""Requests that use less of their line, on average, point to a stride or a misalignment."""


@dataclass(frozen=True, eq=False)
class Suggestion:
    change: Change
    variant: Variant
    before: Counts
    after: Counts

    @property
    def dram_saving(self) -> float:
        """The share of all DRAM traffic that goes away. It is negative if there is more."""
        return 1 - self.after.dram_bytes / max(self.before.dram_bytes, 1)

    @property
    def time_saving(self) -> float:
        """The same for the least time that the bandwidths allow, or 0 if the atlas has none."""
        before, after = self.before.least_seconds, self.after.least_seconds
        return 1 - after / before if before and after else 0.0

    @property
    def score(self) -> float:
        return self.dram_saving + self.time_saving

    def to_json(self) -> dict[str, Any]:
        fields = ("dram_read_bytes", "dram_write_bytes", "l2_read_bytes", "far_bytes", "least_seconds")
        return {
            "change": self.change.name,
            "value": self.variant.value,
            "action": self.variant.action,
            "pattern": self.variant.pattern,
            "dram_saving": self.dram_saving,
            "time_saving": self.time_saving,
            **{name: getattr(self.after, name) for name in fields},
        }


@dataclass(frozen=True)
class Advice:
    suggestions: tuple[Suggestion, ...]
    """The best comes first. Each was run alone, so their savings do not add up."""
    tried_in_vain: tuple[str, ...]
    """The titles of the changes that were run and saved too little."""


def advise(
    atlas: Atlas,
    traffic: Traffic,
    changes: list[Change],
    options: Options = DEFAULTS,
    progress: Progress | None = None,
) -> Advice:
    """`changes` come from `changes_of`. Each suggestion is the best variant of one of them."""
    symptoms = symptoms_of(traffic)
    promising = [change for change in changes if change.cures & symptoms]
    suggestions, in_vain = [], []
    for index, change in enumerate(promising):
        best = _best_variant(atlas, traffic, change, options, part_of(progress, index, len(promising)))
        if best.score >= MIN_SAVING and max(best.dram_saving, best.time_saving) >= MIN_SAVING:
            suggestions.append(best)
        else:
            in_vain.append(change.title)
    return Advice(tuple(sorted(suggestions, key=lambda each: -each.score)), tuple(in_vain))


def symptoms_of(traffic: Traffic) -> Symptom:
    causes, least = traffic.causes, MIN_SAVING * traffic.dram_bytes
    requested = traffic.load_bytes + traffic.store_bytes
    link_limits = bool(traffic.limits) and "link" in traffic.limits[0].part
    present = {
        Symptom.REPEATED_DRAM_READS: traffic.dram_read_bytes - causes.compulsory_bytes > least,
        Symptom.REPEATED_L2_READS: traffic.l1_fill_bytes - causes.compulsory_bytes > least,
        Symptom.UNEVEN_LOAD: causes.conflict_bytes > least or traffic.slice_imbalance > MAX_SLICE_IMBALANCE,
        Symptom.PARTLY_USED_LINES: causes.unused_bytes > least
        or requested < MIN_BYTES_PER_REQUEST * traffic.requests,
        Symptom.FAR_TRAFFIC: causes.copy_bytes > least or link_limits,
    }
    return Symptom(sum(symptom.value for symptom, shown in present.items() if shown))


def _best_variant(
    atlas: Atlas, traffic: Traffic, change: Change, options: Options, progress: Progress | None
) -> Suggestion:
    tried = {change.current: Suggestion(change, change.variants[change.current], traffic, traffic)}

    def score(index: int) -> float:
        if index not in tried:
            variant, part = (
                change.variants[index],
                part_of(progress, len(tried) - 1, len(change.variants) - 1),
            )
            try:
                after = count_traffic(atlas, variant.kernel(), options, part)
            except PatternError:
                return -float("inf")
            tried[index] = Suggestion(change, variant, traffic, after)
        return tried[index].score

    indices = _uphill(change, score) if change.unimodal else range(len(change.variants))
    return tried[max([change.current, *indices], key=score)]


def _uphill(change: Change, score: Callable[[int], float]) -> Iterator[int]:
    """Walks away from the current variant in each direction, until the score has clearly passed its peak."""
    best = 0.0
    for direction in (range(change.current + 1, len(change.variants)), range(change.current - 1, -1, -1)):
        if best >= MIN_SAVING:
            return
        for index in direction:
            yield index
            if score(index) < best - MIN_SAVING:
                break
            best = max(best, score(index))
