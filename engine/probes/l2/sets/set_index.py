"""The `set_index` probe: L2's set index in closed form.

The index hashes the whole physical address, which the driver does not reveal. But a large allocation is
usually contiguous, and the slice hash's keys on a sample of its pages show where it starts. Lines from all
over it are sorted into the sets of a few slices, and the function is fitted to them. It holds for the address
bits that varied among those lines. It is scored on predicted conflicts and non-conflicts, in all other slices
and on other pages.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from heapq import nlargest
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.frames import Frames, physical_addresses
from gematlas.atlas_data.cache.page_map import PageMap
from gematlas.atlas_data.cache.set_index import SetIndex
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.model.hash_maps import frame_maps, set_index_maps
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB, PAGE, format_bytes
from gematlas.engine.devices.device import Buffer
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.sets.checks import CHECKS
from gematlas.engine.probes.l2.sets.conflict_score import score_conflicts
from gematlas.engine.probes.l2.sets.conflicts import conflict_evidence
from gematlas.engine.probes.l2.sets.eviction_sets import strategy, use_strategy
from gematlas.engine.probes.l2.sets.frame_fit import decided, placements, sample_pages
from gematlas.engine.probes.l2.sets.predictions import (
    lines_of_pages,
    pages_to_fill_sets,
    time_predictions,
    with_buffer,
)
from gematlas.engine.probes.l2.sets.set_fit import (
    SortedLines,
    agreement,
    fit_set_index,
    matches_majority,
    screening_score,
    share_constant,
)
from gematlas.engine.probes.l2.sets.sorting import label_sample, whole_lines
from gematlas.engine.probes.l2.sets.tester import SliceTester, calibrated
from gematlas.engine.probes.l2.slices.labelling import Labeller
from gematlas.engine.probes.l2.slices.mapping import known_hash
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages

Numbers = NDArray[np.int64]

ALL_MEMORY = 1 << 20
"""A value for the `memory` setting that exceeds the memory of any card."""
_MIN_AGREEMENT = 0.99
"""The share of each kind of test that must hold. More than one wrong set in 100 fails this."""
_RETEST_BELOW = 0.999
"""One badly timed slice can bring the score below this, so the tests are then run once more."""
_MAX_MEMORY_SHARE = 0.94
"""The driver and the CUDA context need the rest."""
_MIN_PAGE_AGREEMENT = 0.9
"""A page confirms the function if this share of its sorted lines agree. Few lines are sorted in each."""
_FRAME_BITS = 24
"""Frame numbers fit in this many bits on a card of up to 32 TiB."""
_FIRST_PLACEMENTS = 6
"""On an idle card the allocation lies low in memory, so this many low placements are tried first."""
_FITTED_PLACEMENTS = 3
"""Only the placements that do best in a quick screening get a full fit."""
_DENSE_PER_CAPACITY = 3
"""The dense lines only serve to find the sets: two capacities fill the slice, and a third disturbs it."""
_LINES_PER_SET = 20
_MIN_LINES = 1500
"""A slice with few sets still needs this many lines, to cover all address bits."""


@dataclass(frozen=True)
class Settings:
    memory: int = parameter(
        3200, 256, ALL_MEMORY, "MiB to take, up to 94% of the card's; less if less is free", MIB
    )
    slices: int = parameter(6, 2, 16, "Slices to sort for the fit, or half of all if that is fewer")
    trials: int = parameter(5000, 100, 100_000, "Fresh tests of conflicts, and as many of non-conflicts")


@dataclass(frozen=True, eq=False)
class Fit:
    frames: Frames
    index: SetIndex
    page_frames: Numbers
    """The frame of every page of the allocation, or -1 outside its contiguous run."""
    held_out: SortedLines


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    known_strategy = strategy(SliceTester.of(context, 0))
    large = with_buffer(context, _allocate_large(context, settings.memory * MIB))
    use_strategy(context, known_strategy)
    use_strategy(large, known_strategy)
    context.progress(0.0, "finding the physical address")
    allocated = large.buffer.size // PAGE
    numbers = sample_pages(allocated, pages_to_fill_sets(context))
    anchors = Labeller(context.device, context.atlas, large.buffer).classes(
        PAGE * numbers[:, None] + anchor_lines()
    )
    evidence = {
        "allocated": Array(np.array([allocated]), ("quantity",), "pages", "The size of the allocation"),
        "page": Array(numbers, ("page",), "pages", "The pages sampled from the allocation"),
        "anchors": Array(
            anchors, ("page", "anchor"), "class", "The timing class of each page's anchor lines"
        ),
    }
    # This raises if there is no contiguous run, before any time is spent on sorting.
    _, page_frames = next(_placements(_arrays(evidence), context.atlas))
    inside = page_frames[numbers] >= 0
    order = varied_slices(context)
    count = max(2, min(settings.slices, len(order) // 2))
    evidence |= _sort_samples(
        large, numbers[inside], _page_map(anchors[inside], context.atlas), order[:count]
    )

    fit = _fit(_arrays(evidence), context.atlas)
    if fit.index.count == context.atlas.value(schema.L2_SETS):
        fresh_frames = fit.page_frames.copy()
        if (fresh_frames >= 0).sum() >= len(numbers) + pages_to_fill_sets(context):
            fresh_frames[numbers] = -1
        tested = order[count:] or order
        test = partial(time_predictions, large, fit.frames, fit.index, fresh_frames, tested, settings.trials)
        timed = test()
        if score_conflicts(timed).worse < _RETEST_BELOW:
            # A wrong function fails the new tests too.
            timed = test()
        evidence["conflicts"] = conflict_evidence(timed)
    return evidence


def _allocate_large(context: ProbeContext, size: int) -> Buffer:
    """Makes the large allocation. The context's buffer becomes its start, so that no memory is wasted."""
    buffer_size, min_size = context.buffer.size, 2 * pages_to_fill_sets(context) * PAGE
    size = min(size, int(_MAX_MEMORY_SHARE * context.device.card.memory_bytes))
    context.release()
    run = context.allocate(max(size, min_size), min_size)
    context.buffer = replace(run, size=min(buffer_size, run.size))
    return run


def varied_slices(context: ProbeContext) -> list[int]:
    """Orders the slices so that the first ones lie at different positions of the hash's rings."""
    table = context.rng.permuted(known_hash(context.atlas).table, axis=0)
    return list(dict.fromkeys(context.rng.permutation(table, axis=1).ravel().tolist()))


def _sort_samples(
    large: ProbeContext, numbers: Numbers, pages: PageMap, slices: list[int]
) -> dict[str, Array]:
    """Finds the sets on the pages nearest to the middle, and then labels lines drawn from all pages."""
    offsets = lines_of_pages(numbers)
    predicted_slices = pages.slices(np.arange(len(offsets)) * LINE)
    wanted = max(_MIN_LINES, _LINES_PER_SET * large.atlas.value(schema.L2_SETS))
    rows = []
    for done, slice_ in enumerate(slices):
        large.progress(0.1 + 0.5 * done / len(slices), f"sorting lines of slice {slice_}")
        own = offsets[predicted_slices == slice_]
        tester = calibrated(large, slice_, own[np.argsort(np.abs(own - large.buffer.size // 2))])
        dense = whole_lines(large.atlas, np.sort(tester.lines[: _DENSE_PER_CAPACITY * tester.capacity]))
        drawn = np.sort(large.rng.permutation(whole_lines(large.atlas, own))[:wanted])
        sets = label_sample(tester, dense, drawn)
        rows.append(np.stack([drawn // LINE, np.full(len(drawn), slice_), sets]))
    lines, line_slice, evicted_by = np.concatenate(rows, axis=1)
    return {
        "line": Array(lines, ("line",), f"{LINE} B", "Offset in the allocation"),
        "line_slice": Array(
            line_slice.astype(np.int16), ("line",), "slice", "The slice of each line. The last is held out"
        ),
        "evicted_by": Array(
            evicted_by.astype(np.int16), ("line",), "", "The eviction set that evicts each line, or -1"
        ),
    }


def _arrays(evidence: dict[str, Array]) -> Evidence:
    return {name: array.data for name, array in evidence.items()}


def _page_map(anchors: NDArray[np.int16], known: Atlas) -> PageMap:
    return fit_pages(known_hash(known), known.map(schema.SLICE_CLASS), anchors)


def _placements(evidence: Evidence, known: Atlas) -> Iterator[tuple[Frames, Numbers]]:
    pages, memory = _page_map(evidence["anchors"], known), known.card.memory_bytes // PAGE
    return placements(evidence["page"], pages, int(evidence["allocated"][0]), memory)


def _fit(evidence: Evidence, known: Atlas) -> Fit:
    """Returns the best function over all placements that the allocation may have."""
    slices, sets = evidence["line_slice"].astype(np.int64), evidence["evicted_by"]
    count = known.value(schema.L2_SETS)
    held_out = slices == slices[-1]
    if not all((sets[part] >= 0).mean() > 0.5 for part in (held_out, ~held_out)):
        raise InconclusiveError("most lines from across the card's memory could not be sorted into sets")

    def lines(page_frames: Numbers, part: NDArray[np.bool_]) -> SortedLines:
        addresses = physical_addresses(page_frames, evidence["line"] * LINE)
        chosen = part & (sets >= 0) & (addresses >= 0)
        return SortedLines(addresses[chosen], slices[chosen], sets[chosen].astype(np.int64))

    def best_placements() -> Iterator[tuple[Frames, Numbers]]:
        """Yields the placements that pass the screening best, the lowest few first."""
        places = _placements(evidence, known)
        for batch in (islice(places, _FIRST_PLACEMENTS), places):
            yield from nlargest(
                _FITTED_PLACEMENTS, batch, lambda at: screening_score(at[0], lines(at[1], ~held_out))
            )

    fits = []
    for frames, page_frames in best_placements():
        fitted = lines(page_frames, ~held_out)
        index = fit_set_index(frames, fitted, count)
        within = restrict_frames(frames, index, fitted, known.card.memory_bytes)
        fits.append(Fit(within, index, page_frames, lines(page_frames, held_out)))
        if index.count == count:
            break
    return max(fits, key=lambda fit: fit.index.count)


def restrict_frames(frames: Frames, index: SetIndex, fitted: SortedLines, memory: int) -> Frames:
    """Keeps only the frames whose sets follow from the pages that confirm the function."""
    pages, page_of_line = np.unique(fitted.addresses // PAGE, return_inverse=True)
    correct = np.bincount(page_of_line, matches_majority(index.sets(fitted.addresses), fitted)) / np.bincount(
        page_of_line
    )
    confirmed, known = pages[correct >= min(_MIN_PAGE_AGREEMENT, correct.max())], frames.known

    def bits(offset: int, numbers: Numbers) -> Numbers:
        return index.local.of(numbers * PAGE + offset) << _FRAME_BITS | numbers

    for offset in (0, PAGE - LINE):
        known = decided(known, confirmed, partial(bits, offset))
    return replace(frames, known=known, whole_memory=frames.whole_memory and len(known) >= memory // PAGE)


def infer(evidence: Evidence, known: Atlas) -> Result:
    fit, sets = _fit(evidence, known), known.value(schema.L2_SETS)
    maps = set_index_maps(fit.index) | frame_maps(fit.frames)
    if fit.index.count < sets or "conflicts" not in evidence:
        return _partial_result(fit, sets, maps)
    score = score_conflicts(evidence["conflicts"])
    if score.worse < _MIN_AGREEMENT:
        reason = f"the best closed form predicts only {score}"
        return Result(schema.L2_SET_INDEX.inconclusive(reason, "conflicts"))
    method = f"It is fitted to a few slices and scored by conflicts in the others. {_coverage(fit.frames)}"
    findings = schema.L2_SET_INDEX.inferred(fit.index.formula(), method, "conflicts", **score.trust)
    method = "The tests ran in slices and on pages that the fit did not use."
    for key, tests in (
        (schema.L2_INDEX_CONFLICTS, score.conflicts),
        (schema.L2_INDEX_NON_CONFLICTS, score.non_conflicts),
    ):
        percent = round(100 * tests.share, 3)
        findings |= key.measured(percent, method, "conflicts", agreement=tests.share, held_out=tests.total)
    method = "The slice hash's keys and phases continue without a break over these pages."
    findings |= schema.L2_INDEX_SPAN.inferred(int((fit.page_frames >= 0).sum()) * PAGE, method, "anchors")
    return Result(findings | _score_on_set_map(fit, known), maps)


def _coverage(frames: Frames) -> str:
    if frames.whole_memory:
        return "It holds for all of memory."
    return (
        f"It holds for {format_bytes(len(frames.known) * PAGE)} of memory: higher address bits were not "
        "seen, and sets elsewhere are unknown."
    )


def _score_on_set_map(fit: Fit, known: Atlas) -> dict[str, Finding]:
    """Compares the function with the map of the `sets` probe, if that buffer's physical address is known."""
    if not known.has_map(schema.SETS_PAGE_KEY):
        return {}
    pages = PageMap(fit.frames.hash, known.map(schema.SETS_PAGE_KEY), known.map(schema.SETS_PAGE_PHASE))
    lines, slices, sets = (
        known.map(key).astype(np.int64)
        for key in (schema.SETS_LINE, schema.SETS_LINE_SLICE, schema.SETS_LINE_SET)
    )
    addresses = physical_addresses(fit.frames.identify(pages), lines * LINE)
    placed = (addresses >= 0) & (sets >= 0)
    if not placed.any():
        reason = "the set map's pages fit several physical addresses, or none"
        return schema.L2_INDEX_SET_MAP.inconclusive(reason)
    measured = SortedLines(addresses[placed], slices[placed], sets[placed])
    share = agreement(fit.index.sets(measured.addresses), measured)
    method = "The `sets` probe sorted these lines by timing, without the function."
    return schema.L2_INDEX_SET_MAP.measured(
        round(100 * share, 3), method, "evicted_by", agreement=share, held_out=int(placed.sum())
    )


def _partial_result(fit: Fit, sets: int, maps: dict[str, Array]) -> Result:
    """Reports the XORs that hold on the held-out slice, when the whole function was not found."""
    share = share_constant(fit.index.sets(fit.held_out.addresses), fit.held_out)
    holds = fit.index.count > 1 and share >= _MIN_AGREEMENT
    how_many = f"only {fit.index.count}" if holds else "none"
    reason = f"XORs and a remainder of a slice-local address tell {how_many} of the {sets} sets apart"
    findings = schema.L2_SET_INDEX.inconclusive(reason, "evicted_by")
    if not holds:
        return Result(findings)
    method = "Each XOR has one value on all lines of a set, in a slice that it was not fitted to."
    findings |= schema.L2_INDEX_XORS.inferred(
        fit.index.equations()[1:], method, "evicted_by", agreement=share, held_out=len(fit.held_out.sets)
    )
    return Result(findings, maps)


PROBE = Probe(
    name="set_index",
    title="L2 set index",
    summary="The equations that send a physical address to its set, tested by conflicts in other slices.",
    needs=(schema.L2_SLICES, schema.L2_SLICE_HASH, schema.L2_LINE_BYTES, schema.L2_SETS),
    finds=(schema.L2_SET_INDEX,),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"full": {"memory": ALL_MEMORY, "trials": 10_000}},
    seconds=Seconds(card=3.0, twin=3.5),
    checks=CHECKS,
    finds_placement=True,
)
