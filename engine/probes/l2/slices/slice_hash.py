"""The slice hash in closed form.

Every line of a few pages is labelled with its slice, and more pages follow until a closed form explains them
all: a long rotation shows only a stretch of itself in each. The form holds for the card. What a page's place
in memory adds to it is a key and a phase, which 64 timed lines fix. The test is a second allocation, on lines
that served neither to fit the form nor to fix their page.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding, inconclusive, inferred
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, parameter
from gematlas.engine.probes.l2.slices.hash_check import TARGET, measure_fresh, score_fresh
from gematlas.engine.probes.l2.slices.hash_factors import from_first_slice
from gematlas.engine.probes.l2.slices.hash_fit import fit_hash
from gematlas.engine.probes.l2.slices.hash_score import renaming, score
from gematlas.engine.probes.l2.slices.labelling import DOUBT, REPEATS, Labeller, Labels
from gematlas.engine.probes.l2.slices.page_bits import CONTIGUOUS, follow_run, with_page_bits
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fix_pages

_PAGE_LINES = np.arange(0, PAGE, LINE)
_FIRST_PAGES = 4
_MORE_DOUBT = 3 * DOUBT
_MOST_PAGES_FIXED = 0.99
_SAME_NUMBERING = 0.98
_UPPER_BITS = "l2.slice_hash.address_bits"


@dataclass(frozen=True)
class Settings:
    pages: int = parameter(64, 4, 256, "Most pages to label in full for the fit")
    shown: int = parameter(4, 1, 8, "Pages of the probed buffer to label in full for the views")
    repeats: int = parameter(REPEATS, 2, 256, "Timed atomics to each line from each SM")
    checks: int = parameter(100_000, 2000, 1_000_000, "Fresh lines on which the hash is scored")
    # The driver can leave a page in use above this allocation, and `set_index` needs its run to start low.
    span: int = parameter(
        256, 16, 16384, "MiB of the second allocation, over which those lines are spread", MIB
    )


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    evidence = _measure_once(context, settings, DOUBT)
    if "fresh_lines" not in evidence:
        return evidence
    with suppress(InconclusiveError):
        result = infer({name: array.data for name, array in evidence.items()}, context.atlas)
        if result.findings["l2.slice_hash"].conclusive:
            return evidence
    # A form that nearly holds points to wrong labels: measure again, and leave less to latency.
    return _measure_once(context, settings, _MORE_DOUBT)


def _measure_once(context: ProbeContext, settings: Settings, doubt: float) -> dict[str, Array]:
    probed = Labeller(
        context.device,
        context.atlas,
        context.buffer,
        settings.repeats,
        lambda: context.progress(0.0, "timing the buffer"),
        doubt,
    )
    anchors = probed.anchor_classes()
    shown = probed.slices(_lines_of(range(settings.shown)))
    note = "look-alikes in any order; -1 unknown"
    evidence = {
        "anchors": Array(
            anchors, ("page", "anchor"), "class", "The lines that fix the probed buffer's pages"
        ),
        "shown_slices": Array(shown, ("page", "line"), "slice", f"The probed buffer's first pages, {note}"),
    }
    labels, explained = _label_until_explained(context, settings, probed, shown, anchors)
    evidence["fitted_slices"] = Array(labels, ("page", "line"), "slice", f"The pages fitted to, {note}")
    if explained:
        evidence |= measure_fresh(context, settings.checks, settings.span * MIB, settings.repeats, doubt, 0.6)
    return evidence


def _label_until_explained(
    context: ProbeContext, settings: Settings, labeller: Labeller, labels: Labels, anchors: Labels
) -> tuple[Labels, bool]:
    """Doubles the pages until their hash also explains the probed buffer. True if they have a hash at all.

    It goes on from the `labels` of the probed buffer's first pages, unless that is too small.
    """
    if context.buffer.size < settings.pages * PAGE:
        buffer, labels = context.device.allocate(settings.pages * PAGE), labels[:0]
        labeller = Labeller(context.device, context.atlas, buffer, settings.repeats, doubt=labeller.doubt)
    labeller.progress = lambda: context.progress(0.2 + 0.4 * len(labels) / settings.pages, "labelling pages")
    wanted = _FIRST_PAGES
    while True:
        if len(labels) < wanted:
            labels = np.concatenate([labels, labeller.slices(_lines_of(range(len(labels), wanted)))])
        try:
            pages = fix_pages(_fitted(labels), context.atlas.map("slices", "slice_class"), anchors)
        except InconclusiveError:
            pages = None
        if len(labels) >= settings.pages or (pages and (pages.keys >= 0).mean() >= _MOST_PAGES_FIXED):
            return labels, pages is not None
        wanted = min(2 * len(labels), settings.pages)


def _fitted(labels: Labels) -> SliceHash:
    """A run asks for the fit to the same labels three times."""
    return _fit_once(labels.astype(np.int16).tobytes())


@lru_cache(1)
def _fit_once(labels: bytes) -> SliceHash:
    return fit_hash(np.frombuffer(labels, np.int16).reshape(-1, len(_PAGE_LINES)))


def _lines_of(pages: range) -> NDArray[np.int64]:
    return PAGE * np.array(pages, np.int64)[:, None] + _PAGE_LINES


def infer(evidence: Evidence, known: Atlas) -> Result:
    slice_class = known.map("slices", "slice_class")
    hash = _numbered_as_slices(_fitted(evidence["fitted_slices"]), known)
    fresh = score_fresh(hash, evidence, known)
    trust: dict[str, Any] = {"agreement": fresh.share, "held_out": fresh.total}
    if fresh.share < TARGET:
        reason = f"the best closed form places only {fresh.agreed} of {fresh.total} fresh lines"
        return Result({"l2.slice_hash": inconclusive(reason, "fresh_slices", **trust)})

    result = Result({})
    pages = fix_pages(hash, slice_class, evidence["anchors"])
    with result.attempt(_UPPER_BITS, evidence="anchors"):
        hash, result.findings[_UPPER_BITS] = _above_the_page(
            pages, fix_pages(hash, slice_class, evidence["fresh_anchors"])
        )
    pages = follow_run(replace(pages, hash=hash))[0]

    method = "Fitted to whole pages, and scored on another allocation. It holds for the card."
    found = {"l2.slice_hash": inferred(hash.formula(), "", method, "fresh_slices", **trust)}
    for name, value, unit, meaning in (
        ("period", hash.period, "windows", "After how many windows the rotation comes round."),
        ("window", hash.window, "B", "The block of addresses that advances the rotation by one."),
        (
            "masks",
            hash.masks,
            "mask",
            "The physical address bits that each of r, x and y XORs, in this order.",
        ),
        ("entries", hash.entries, "", "The numbers in the hash's tables."),
    ):
        if hash.period > 1 or name != "window":
            found[f"l2.slice_hash.{name}"] = inferred(value, unit, meaning, "fitted_slices")
    return Result(
        found | result.findings, hash.to_maps() | _buffer_maps(pages, evidence["shown_slices"], known)
    )


def _numbered_as_slices(hash: SliceHash, known: Atlas) -> SliceHash:
    """Gives look-alikes the numbers that they have in the page of the `slices` probe, wherever that lay."""
    slice_class, line_slice = known.map("slices", "slice_class"), known.map("slices", "line_slice")
    classes = np.append(slice_class, -1)[line_slice[anchor_lines() // LINE]]
    predicted = fix_pages(hash, slice_class, classes[None]).slices(_PAGE_LINES)
    if (predicted < 0).all():
        raise InconclusiveError(
            "latency alone does not leave one key and phase for the page of the slice map"
        )
    if score(line_slice, predicted, slice_class).share < _SAME_NUMBERING:
        raise InconclusiveError("the best closed form does not explain the page of the slice map")
    return from_first_slice(replace(hash, table=renaming(predicted, line_slice, slice_class)[hash.table]))


def _above_the_page(probed: PageMap, fresh: PageMap) -> tuple[SliceHash, Finding]:
    hash = with_page_bits(probed)
    steps = follow_run(replace(fresh, hash=hash))[1]
    if steps.share < CONTIGUOUS or hash.address_bits <= PAGE_BITS:
        raise InconclusiveError("no contiguous run of the second allocation confirms bits above the page")
    method = "How many address bits the masks cover: those above the page come from contiguous runs of pages."
    return hash, inferred(
        hash.address_bits, "bit", method, "fresh_anchors", agreement=steps.share, held_out=steps.total
    )


def _buffer_maps(pages: PageMap, shown: NDArray[np.int16], known: Atlas) -> dict[str, Array]:
    predicted = pages.slices(_lines_of(range(len(shown))))
    line_slice = renaming(shown, predicted, known.map("slices", "slice_class"))[shown].ravel()
    note = "of the probed buffer, for this allocation only; -1 unknown"
    return {
        "page_key": Array(
            pages.keys, ("page",), "mask", f"What is XORed into the offsets in each page {note}"
        ),
        "page_phase": Array(pages.phases, ("page",), "windows", f"w at the start of each page {note}"),
        "page_frame": Array(
            pages.frames, ("page",), "pages", f"Low bits of each physical page number {note}"
        ),
        "line_slice": Array(line_slice, ("line",), "slice", f"As measured on the first lines {note}"),
    }


PROBE = Probe(
    name="slice_hash",
    title="Slice hash",
    summary="The equations that send any address to its L2 slice, tested on a second allocation.",
    needs=("l2.slices",),
    finds=("l2.slice_hash",),
    settings=Settings,
    measure=measure,
    infer=infer,
)
