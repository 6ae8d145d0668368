"""The set of every line of a few L2 slices, and so the number of sets.

Each set gets a minimal eviction set, and group tests then tell which of them evicts each line. The sorting is
put to fresh conflict tests, which fail if it has merged two sets or split one.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inferred, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.elimination import Lines
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.sets.conflict_score import score_conflicts
from gematlas.engine.probes.l2.sets.conflicts import CONFLICTS, time_conflicts
from gematlas.engine.probes.l2.sets.sorting import LINES_PER_CAPACITY, sort_with, whole_lines
from gematlas.engine.probes.l2.sets.tester import SliceTester
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_STRAY_SHARE_OF_A_SET = 0.1
_MOST_TESTS = 0.9
"""Under random replacement, even a full set spares a line now and then."""
_DRAWN_PER_CAPACITY = 2
_TRIALS_PER_SET = 2
_FEWEST_TRIALS = 64


@dataclass(frozen=True)
class Settings:
    slices: int = parameter(2, 1, 8, "Slices to sort")
    span: int = parameter(
        256, 1, 1024, "MiB of the buffer to sort, or as many more as fill each set well", MIB
    )


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    chosen = np.sort(context.rng.permutation(context.atlas.value("l2.slices"))[: settings.slices])
    lines: list[Lines] = []
    labels, further, conflicts = [], [], []
    for slice_ in chosen:
        context.progress(len(lines) / len(chosen), f"sorting the lines of slice {slice_}")
        tester = SliceTester.of(context, slice_)
        count = max(
            int(np.searchsorted(tester.lines, settings.span * MIB)), LINES_PER_CAPACITY * tester.capacity
        )
        lines.append(whole_lines(context.atlas, tester.lines[:count]))
        drawn = context.rng.permutation(whole_lines(context.atlas, tester.lines))[
            : _DRAWN_PER_CAPACITY * tester.capacity
        ]
        sets, drawn_sets = sort_with(tester, lines[-1], drawn)
        labels.append(sets)
        further.append(drawn_sets)
        conflicts.append(
            time_conflicts(
                tester, lines[-1], sets, max(_TRIALS_PER_SET * int(sets.max() + 1), _FEWEST_TRIALS)
            )
        )
    pages, slices = buffer_pages(context), np.repeat(chosen, [len(some) for some in lines])
    return {
        "line": Array(
            (np.concatenate(lines) // LINE).astype(np.int32), ("line",), f"{LINE} B", "Offset in the buffer"
        ),
        "line_slice": Array(slices.astype(np.int16), ("line",), "slice", "The slice of each line"),
        "evicted_by": Array(
            np.concatenate(labels), ("line",), "", "The eviction set that evicts it; -1 for none"
        ),
        "drawn_evicted_by": Array(
            np.array(further), ("slice", "draw"), "", "The same for lines drawn from the whole buffer"
        ),
        "conflicts": Array(np.concatenate(conflicts, axis=1), ("claim", "trial"), "cycles", CONFLICTS),
        "page_key": Array(pages.keys, ("page",), "mask", "The slice hash's key on each page of the buffer"),
        "page_phase": Array(pages.phases, ("page",), "windows", "The slice hash's phase on each page"),
    }


def infer(evidence: Evidence, known: Atlas) -> Result:
    slices, sets = evidence["line_slice"], evidence["evicted_by"].copy()
    for slice_ in np.unique(slices):
        sets[slices == slice_] = _by_first_line(sets[slices == slice_])
    note = "for this allocation only"
    maps = {
        "line": Array(evidence["line"], ("line",), f"{LINE} B", f"Offset in the buffer, {note}"),
        "line_slice": Array(slices, ("line",), "slice", f"The slice of each line, {note}"),
        "line_set": Array(sets, ("line",), "set", "Its set, numbered by their first lines; -1 unknown"),
        "page_key": Array(evidence["page_key"], ("page",), "mask", f"The slice hash's key, {note}"),
        "page_phase": Array(evidence["page_phase"], ("page",), "windows", f"The slice hash's phase, {note}"),
    }
    # A map that fails its own tests is no map.
    score = score_conflicts(evidence["conflicts"])
    if score.worse < _MOST_TESTS:
        raise InconclusiveError(f"the sorting predicts only {score}")
    result = Result({}, maps)
    with result.attempt("l2.sets", evidence="evicted_by"):
        method = "The classes of lines of one slice that evict each other, alike in all slices sorted."
        result.findings["l2.sets"] = measured(
            _count(evidence, known), "sets", method, "evicted_by", **score.trust
        )
        result.findings["l2.bytes"] = _capacity(result.findings["l2.sets"].value, known)
    return result


def _by_first_line(labels: NDArray[np.int16]) -> NDArray[np.int16]:
    names, first = np.unique(labels[labels >= 0], return_index=True)
    numbers = np.full(labels.max() + 2, -1, np.int16)
    numbers[names[np.argsort(first)]] = np.arange(len(names))
    return numbers[labels]


def _count(evidence: Evidence, known: Atlas) -> int:
    if known.value("l2.line_bytes") < LINE:
        raise InconclusiveError(f"steps of {LINE} B may reach only some of the sets of such short lines")
    slices, drawn = evidence["line_slice"], evidence["drawn_evicted_by"]
    by_slice = [
        np.append(evidence["evicted_by"][slices == slice_], own)
        for slice_, own in zip(np.unique(slices), drawn, strict=True)
    ]
    counts, sets = {len(np.unique(own[own >= 0])) for own in by_slice}, np.concatenate(by_slice)
    if len(counts) > 1:
        raise InconclusiveError(f"the slices sorted differ in their sets: {sorted(counts)}")
    count, left = counts.pop(), int((sets < 0).sum())
    # A set that was missed leaves its lines over.
    if left > _STRAY_SHARE_OF_A_SET * len(sets) / len(by_slice) / count:
        raise InconclusiveError(f"{left} of {len(sets)} lines fit none of the {count} sets found")
    return count


def _capacity(sets: int, known: Atlas) -> Finding:
    size = known.value("l2.slices") * sets * known.value("l2.ways") * known.value("l2.line_bytes")
    return inferred(size, "B", "Slices × sets × ways × line size.", "evicted_by")


PROBE = Probe(
    name="sets",
    title="L2 set map",
    summary="The set of every line of a few slices, and the sets per slice.",
    needs=("l2.slices", "l2.slice_hash", "l2.ways", "l2.line_bytes"),
    finds=("l2.sets",),
    settings=Settings,
    measure=measure,
    infer=infer,
)
