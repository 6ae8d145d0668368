"""The `sets` probe: the set of every line of a few L2 slices, and from that the number of sets.

Each set gets a minimal eviction set, and group tests then show which of them evicts each line. Fresh conflict
tests check the result, and fail if two sets were merged or one was split.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.sets.conflict_score import score_conflicts
from gematlas.engine.probes.l2.sets.conflicts import conflict_evidence, time_conflicts
from gematlas.engine.probes.l2.sets.sorting import LINES_PER_CAPACITY, sort_with, whole_lines
from gematlas.engine.probes.l2.sets.tester import SliceTester
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_MAX_UNSORTED_SETS = 0.1
"""Unsorted lines may amount to a tenth of one set. A set that was missed would leave ten times as many."""
_MIN_AGREEMENT = 0.9
"""The share of conflict tests that must hold. Under random replacement, a full set spares a line at times."""
_DRAWN_PER_CAPACITY = 2
"""Lines drawn from the whole buffer, enough to overflow any set that its start does not reach."""
_MIN_DRAWN = 512
"""In a slice with few ways, twice the capacity would by chance leave some sets short of lines."""
_TRIALS_PER_SET = 2
_MIN_TRIALS = 64
"""A slice with few sets still gets enough tests that one error does not fail it."""


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(2, 1, 8, "Slices to sort")
    span: int = parameter(256, 1, 1024, "MiB of the buffer to sort, or more if the sets need it", MIB)


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    atlas, rng = context.atlas, context.rng
    chosen = np.sort(rng.permutation(atlas.value(schema.L2_SLICES))[: settings.slices])
    lines: list[Lines] = []
    labels, drawn_labels, conflicts = [], [], []
    for slice_ in chosen:
        context.progress(len(lines) / len(chosen), f"sorting the lines of slice {slice_}")
        tester = SliceTester.of(context, slice_)
        in_span = int(np.searchsorted(tester.lines, settings.span * MIB))
        lines.append(whole_lines(atlas, tester.lines[: max(in_span, LINES_PER_CAPACITY * tester.capacity)]))
        drawn = rng.permutation(whole_lines(atlas, tester.lines))[
            : max(_DRAWN_PER_CAPACITY * tester.capacity, _MIN_DRAWN)
        ]
        sets, drawn_sets = sort_with(tester, lines[-1], drawn)
        labels.append(sets)
        drawn_labels.append(drawn_sets)
        trials = max(_TRIALS_PER_SET * int(sets.max() + 1), _MIN_TRIALS)
        conflicts.append(time_conflicts(tester, lines[-1], sets, trials))
    slices = np.repeat(chosen, [len(some) for some in lines])
    evidence = {
        "line": Array(
            (np.concatenate(lines) // LINE).astype(np.int32), ("line",), f"{LINE} B", "Offset in the buffer"
        ),
        "line_slice": Array(slices.astype(np.int16), ("line",), "slice", "The slice of each line"),
        "evicted_by": Array(
            np.concatenate(labels), ("line",), "", "The eviction set that evicts each line, or -1"
        ),
        "drawn_evicted_by": Array(
            np.array(drawn_labels), ("slice", "draw"), "", "The same for lines drawn from the whole buffer"
        ),
        "conflicts": conflict_evidence(np.concatenate(conflicts, axis=1)),
    }
    if atlas.l2.hash is not None:
        pages = buffer_pages(context)
        evidence["page_key"] = Array(pages.keys, ("page",), "mask", "The slice hash's key on each page")
        evidence["page_phase"] = Array(
            pages.phases, ("page",), "windows", "The slice hash's phase on each page"
        )
    return evidence


def infer(evidence: Evidence, known: Atlas) -> Result:
    score = score_conflicts(evidence["conflicts"])
    if score.worse < _MIN_AGREEMENT:
        raise InconclusiveError(f"the measured sets predict only {score}")
    slices, sets = evidence["line_slice"], evidence["evicted_by"].copy()
    for slice_ in np.unique(slices):
        sets[slices == slice_] = _number_by_first_line(sets[slices == slice_])
    maps = schema.SETS_LINE.of(evidence["line"]) | schema.SETS_LINE_SLICE.of(slices)
    maps |= schema.SETS_LINE_SET.of(sets)
    if "page_key" in evidence:
        maps |= schema.SETS_PAGE_KEY.of(evidence["page_key"])
        maps |= schema.SETS_PAGE_PHASE.of(evidence["page_phase"])

    result = Result({}, maps)
    with result.attempt(schema.L2_SETS, evidence="evicted_by"):
        count = _count_sets(evidence, known)
        method = "Lines that evict each other form a set. Every sorted slice has this many."
        result.findings.update(schema.L2_SETS.measured(count, method, "evicted_by", **score.trust))
        size = count * known.value(schema.L2_SLICES) * known.value(schema.L2_WAYS)
        size *= known.value(schema.L2_LINE_BYTES)
        result.findings.update(schema.L2_BYTES.inferred(size, "Each factor was measured.", "evicted_by"))
    return result


def _number_by_first_line(labels: NDArray[np.int16]) -> NDArray[np.int16]:
    present, first = np.unique(labels[labels >= 0], return_index=True)
    numbers = np.full(labels.max() + 2, -1, np.int16)
    numbers[present[np.argsort(first)]] = np.arange(len(present))
    return numbers[labels]


def _count_sets(evidence: Evidence, known: Atlas) -> int:
    if known.value(schema.L2_LINE_BYTES) < LINE:
        raise InconclusiveError(f"steps of {LINE} B may reach only some of the sets of such short lines")
    slices, drawn = evidence["line_slice"], evidence["drawn_evicted_by"]
    by_slice = [
        np.append(evidence["evicted_by"][slices == slice_], own)
        for slice_, own in zip(np.unique(slices), drawn, strict=True)
    ]
    counts, sets = {len(np.unique(own[own >= 0])) for own in by_slice}, np.concatenate(by_slice)
    if len(counts) > 1:
        raise InconclusiveError(f"the sorted slices have different numbers of sets: {sorted(counts)}")
    count, unsorted = counts.pop(), int((sets < 0).sum())
    if unsorted > _MAX_UNSORTED_SETS * len(sets) / len(by_slice) / count:
        raise InconclusiveError(f"{unsorted} of {len(sets)} lines fit none of the {count} sets found")
    return count


PROBE = Probe(
    name="sets",
    title="L2 set map",
    summary="The set of every line of a few slices, and the sets per slice.",
    needs=(schema.L2_SLICES, schema.L2_WAYS, schema.L2_LINE_BYTES),
    uses=(schema.L2_SLICE_HASH,),
    finds=(schema.L2_SETS,),
    settings=Settings,
    measure=measure,
    infer=infer,
    seconds=Seconds(card=0.6, twin=1.2),
    finds_placement=True,
)
