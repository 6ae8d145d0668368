"""The set index of L2 in closed form.

The index hashes the whole physical address, which the driver does not tell. But one large allocation is
contiguous as a rule, and the slice hash's keys on a sample of its pages show where it starts. Lines from all
over it are sorted into the sets of a few slices, and the function is fitted to them. It holds as far as the
address bits that changed among them reach. The test is of predicted conflicts and non-conflicts, in all other
slices and on other pages.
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
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred, measured
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB, PAGE, format_bytes
from gematlas.engine.devices.device import Buffer
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.sets.conflict_score import score_conflicts
from gematlas.engine.probes.l2.sets.conflicts import CONFLICTS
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
    share_constant,
    usual,
    xors_in_sight,
)
from gematlas.engine.probes.l2.sets.sorting import LINES_PER_CAPACITY, sort_with, whole_lines
from gematlas.engine.probes.l2.sets.tester import calibrated
from gematlas.engine.probes.l2.slices.labelling import Labeller
from gematlas.engine.probes.l2.slices.mapping import known_hash
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fix_pages

Numbers = NDArray[np.int64]

ALL_MEMORY = 1 << 20
"""As the `memory` setting: more than any card has."""
_KEY = "l2.set_index"
_ENOUGH = 0.99
_BEYOND_FLUKE = 0.999
_MOST_OF_MEMORY = 0.94
_PAGE_CONFIRMED = 0.9
_FRAME_BITS = 24
_PLACEMENTS = 3
_LOW_PLACES = 6
_LINES_PER_SET = 20
_FEWEST_LINES = 1500


@dataclass(frozen=True)
class Settings:
    memory: int = parameter(
        3200, 256, ALL_MEMORY, "MiB to take, up to 94% of the card's; less if less is free", MIB
    )
    slices: int = parameter(6, 2, 16, "Slices to sort for the fit, or half of all if that is fewer")
    trials: int = parameter(10_000, 100, 100_000, "Fresh tests of conflicts, and as many of non-conflicts")


@dataclass(frozen=True, eq=False)
class Fit:
    frames: Frames
    index: SetIndex
    page_frames: Numbers
    """Of every page of the allocation; -1 outside its contiguous run."""
    held_out: SortedLines


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    wide = with_buffer(context, _long_run(context, settings.memory * MIB))
    context.progress(0.0, "finding the physical address")
    allocated = wide.buffer.size // PAGE
    numbers = sample_pages(allocated, pages_to_fill_sets(context))
    anchors = Labeller(context.device, context.atlas, wide.buffer).classes(
        PAGE * numbers[:, None] + anchor_lines()
    )
    evidence = {
        "allocated": Array(np.array([allocated]), ("quantity",), "pages", "The size of the allocation"),
        "page": Array(numbers, ("page",), "pages", "The pages sampled from it"),
        "anchors": Array(
            anchors, ("page", "anchor"), "class", "The timing class of each page's anchor lines"
        ),
    }
    # Without a contiguous run there is no need to sort anything.
    _, page_frames = next(_placements(_arrays(evidence), context.atlas))
    inside = page_frames[numbers] >= 0
    order = _varied_slices(context)
    count = max(2, min(settings.slices, len(order) // 2))
    evidence |= _sort_samples(wide, numbers[inside], _fixed(anchors[inside], context.atlas), order[:count])

    fit = _fit(_arrays(evidence), context.atlas)
    if fit.index.count == context.atlas.value("l2.sets"):
        unseen = fit.page_frames.copy()
        if (unseen >= 0).sum() >= len(numbers) + pages_to_fill_sets(context):
            unseen[numbers] = -1
        tested = order[count:] or order
        test = partial(time_predictions, wide, fit.frames, fit.index, unseen, tested, settings.trials)
        timed = test()
        if score_conflicts(timed).worse < _BEYOND_FLUKE:
            # One badly timed slice is enough for that. A wrong function fails the new tests too.
            timed = test()
        evidence["conflicts"] = Array(timed, ("claim", "trial"), "cycles", CONFLICTS)
    return evidence


def _long_run(context: ProbeContext, size: int) -> Buffer:
    """Replaces the context's buffer, which becomes its start, so that the two share their memory."""
    usual_size, least = context.buffer.size, 2 * pages_to_fill_sets(context) * PAGE
    size = min(size, int(_MOST_OF_MEMORY * context.device.card.memory_bytes))
    context.release()
    run = context.allocate(max(size, least), least)
    context.buffer = replace(run, size=min(usual_size, run.size))
    return run


def _varied_slices(context: ProbeContext) -> list[int]:
    """All slices, starting with one from each place in the hash's rings: each has another remainder."""
    table = context.rng.permuted(known_hash(context.atlas).table, axis=0)
    return list(dict.fromkeys(context.rng.permutation(table, axis=1).ravel().tolist()))


def _sort_samples(
    wide: ProbeContext, numbers: Numbers, pages: PageMap, slices: list[int]
) -> dict[str, Array]:
    """Finds the sets on the pages nearest to the middle, then labels lines drawn from all."""
    offsets = lines_of_pages(numbers)
    line_slices = pages.slices(np.arange(len(offsets)) * LINE)
    wanted = max(_FEWEST_LINES, _LINES_PER_SET * wide.atlas.value("l2.sets"))
    rows = []
    for done, slice_ in enumerate(slices):
        wide.progress(0.1 + 0.5 * done / len(slices), f"sorting lines of slice {slice_}")
        own = offsets[line_slices == slice_]
        tester = calibrated(wide, slice_, own[np.argsort(np.abs(own - wide.buffer.size // 2))])
        dense = whole_lines(wide.atlas, np.sort(tester.lines[: LINES_PER_CAPACITY * tester.capacity]))
        drawn = np.sort(wide.rng.permutation(whole_lines(wide.atlas, own))[:wanted])
        _, sets = sort_with(tester, dense, drawn)
        rows.append(np.stack([drawn // LINE, np.full(len(drawn), slice_), sets]))
    lines, line_slice, evicted_by = np.concatenate(rows, axis=1)
    return {
        "line": Array(lines, ("line",), f"{LINE} B", "Offset in the allocation"),
        "line_slice": Array(line_slice.astype(np.int16), ("line",), "slice", "The last slice is held out"),
        "evicted_by": Array(
            evicted_by.astype(np.int16), ("line",), "", "The eviction set that evicts it, or -1"
        ),
    }


def _arrays(evidence: dict[str, Array]) -> Evidence:
    return {name: array.data for name, array in evidence.items()}


def _fixed(anchors: NDArray[np.int16], known: Atlas) -> PageMap:
    return fix_pages(known_hash(known), known.map("slices", "slice_class"), anchors)


def _placements(evidence: Evidence, known: Atlas) -> Iterator[tuple[Frames, Numbers]]:
    pages, memory = _fixed(evidence["anchors"], known), known.card.memory_bytes // PAGE
    return placements(evidence["page"], pages, int(evidence["allocated"][0]), memory)


def _fit(evidence: Evidence, known: Atlas) -> Fit:
    """The best function over the places that the allocation may have."""
    slices, sets, count = (
        evidence["line_slice"].astype(np.int64),
        evidence["evicted_by"],
        known.value("l2.sets"),
    )
    last = slices == slices[-1]
    if not all((sets[part] >= 0).mean() > 0.5 for part in (last, ~last)):
        raise InconclusiveError("most lines from across the card's memory could not be sorted into sets")

    def lines(page_frames: Numbers, part: NDArray[np.bool_]) -> SortedLines:
        addresses = physical_addresses(page_frames, evidence["line"] * LINE)
        chosen = part & (sets >= 0) & (addresses >= 0)
        return SortedLines(addresses[chosen], slices[chosen], sets[chosen].astype(np.int64))

    def likeliest() -> Iterator[tuple[Frames, Numbers]]:
        """On an idle card the run lies low, so the lowest places come first."""
        places = _placements(evidence, known)
        for batch in (islice(places, _LOW_PLACES), places):
            yield from nlargest(_PLACEMENTS, batch, lambda at: xors_in_sight(at[0], lines(at[1], ~last)))

    fits = []
    for frames, page_frames in likeliest():
        fitted = lines(page_frames, ~last)
        index = fit_set_index(frames, fitted, count)
        within = _within_reach(frames, index, fitted, known.card.memory_bytes)
        fits.append(Fit(within, index, page_frames, lines(page_frames, last)))
        if index.count == count:
            break
    return max(fits, key=lambda fit: fit.index.count)


def _within_reach(frames: Frames, index: SetIndex, fitted: SortedLines, memory: int) -> Frames:
    """Keeps the frames whose sets follow from those of the pages that the function explains."""
    pages, page_of_line = np.unique(fitted.addresses // PAGE, return_inverse=True)
    right = np.bincount(page_of_line, usual(index.sets(fitted.addresses), fitted)) / np.bincount(page_of_line)
    confirmed, known = pages[right >= min(_PAGE_CONFIRMED, right.max())], frames.known

    def bits(offset: int, numbers: Numbers) -> Numbers:
        return index.local.of(numbers * PAGE + offset) << _FRAME_BITS | numbers

    for offset in (0, PAGE - LINE):
        known = decided(known, confirmed, partial(bits, offset))
    return replace(frames, known=known, whole_memory=frames.whole_memory and len(known) >= memory // PAGE)


def infer(evidence: Evidence, known: Atlas) -> Result:
    fit, sets = _fit(evidence, known), known.value("l2.sets")
    maps = fit.index.to_maps() | fit.frames.to_maps()
    if fit.index.count < sets or "conflicts" not in evidence:
        return _part_only(fit, sets, maps)
    score = score_conflicts(evidence["conflicts"])
    if score.worse < _ENOUGH:
        return Result({_KEY: inconclusive(f"the best closed form predicts only {score}", "conflicts")})
    method = f"Fitted to a few slices, and scored by conflicts in the others. {_reach(fit.frames)}"
    findings = {_KEY: inferred(fit.index.formula(), "", method, "conflicts", **score.trust)}
    for name, tests, meaning in (
        ("conflicts", score.conflicts, "A full set of predicted conflicts evicts the target."),
        ("non_conflicts", score.non_conflicts, "One fewer, and a line of every other predicted set, do not."),
    ):
        trust = {"agreement": tests.share, "held_out": tests.total}
        findings[f"{_KEY}.{name}"] = measured(round(100 * tests.share, 3), "%", meaning, "conflicts", **trust)
    run = fit.page_frames[fit.page_frames >= 0]
    method = "The contiguous physical memory over which the function was fitted and tested."
    findings[f"{_KEY}.span"] = inferred(len(run) * PAGE, "B", method, "anchors")
    return Result(findings | _on_set_map(fit, known), maps)


def _reach(frames: Frames) -> str:
    if frames.whole_memory:
        return "It holds for all of memory."
    return (
        f"It holds for {format_bytes(len(frames.known) * PAGE)} of memory: higher address bits were not "
        "seen, and sets elsewhere are unknown."
    )


def _on_set_map(fit: Fit, known: Atlas) -> dict[str, Finding]:
    """The function against the `sets` probe's map, if that buffer's physical address shows."""
    if not known.has_map("sets", "line_set"):
        return {}
    pages = PageMap(fit.frames.hash, known.map("sets", "page_key"), known.map("sets", "page_phase"))
    addresses = physical_addresses(
        fit.frames.identify(pages), known.map("sets", "line").astype(np.int64) * LINE
    )
    slices, sets = (known.map("sets", name).astype(np.int64) for name in ("line_slice", "line_set"))
    placed, key = (addresses >= 0) & (sets >= 0), f"{_KEY}.set_map"
    if not placed.any():
        return {key: inconclusive("the set map's pages fit several physical addresses, or none")}
    share = agreement(
        fit.index.sets(addresses[placed]), SortedLines(addresses[placed], slices[placed], sets[placed])
    )
    method = "Lines of the `sets` probe's map, from another allocation, that this fit puts in their sets."
    return {
        key: measured(
            round(100 * share, 3), "%", method, "evicted_by", agreement=share, held_out=int(placed.sum())
        )
    }


def _part_only(fit: Fit, sets: int, maps: dict[str, Array]) -> Result:
    share = share_constant(fit.index.sets(fit.held_out.addresses), fit.held_out)
    holds = fit.index.count > 1 and share >= _ENOUGH
    told = f"only {fit.index.count}" if holds else "none"
    reason = f"XORs and a remainder of a slice-local address tell {told} of the {sets} sets apart"
    findings = {_KEY: inconclusive(reason, "evicted_by")}
    if not holds:
        return Result(findings)
    method = "XORs that have one value on all lines of a set, scored on a slice that they were not fitted to."
    trust = {"agreement": share, "held_out": len(fit.held_out.sets)}
    findings[f"{_KEY}.xors"] = inferred(fit.index.equations()[1:], "", method, "evicted_by", **trust)
    return Result(findings, maps)


PROBE = Probe(
    name="set_index",
    title="L2 set index",
    summary="The equations that send a physical address to its set, tested by conflicts in other slices.",
    needs=("l2.slices", "l2.slice_hash", "l2.line_bytes", "l2.sets"),
    finds=(_KEY,),
    settings=Settings,
    measure=measure,
    infer=infer,
)
