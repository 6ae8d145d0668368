"""The `slice_hash` probe: the slice hash in closed form. The package's docstring outlines the method.

Every line of a few pages is labelled with its slice. A long rotation shows only a part of itself in each
page, so more pages follow until one closed form explains them all. The form is then scored on a second
allocation, on lines that served neither to fit it nor to find their page's key and phase.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.page_map import PAGE_BITS, PageMap
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import Finding
from gematlas.atlas_data.model.hash_maps import slice_hash_maps
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import LINE, MIB, PAGE, format_bytes
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.probe import Evidence, Probe, Result, Seconds, parameter
from gematlas.engine.probes.l2.slices.checks import CHECKS, MIN_AGREEMENT, measure_fresh, score_fresh
from gematlas.engine.probes.l2.slices.hash_factors import from_first_slice
from gematlas.engine.probes.l2.slices.hash_fit import fit_hash
from gematlas.engine.probes.l2.slices.hash_score import Agreement, renaming, score
from gematlas.engine.probes.l2.slices.labelling import DRIFT_CYCLES, REPEATS, Labeller, Labels
from gematlas.engine.probes.l2.slices.page_fit import (
    MIN_STEP_AGREEMENT,
    anchor_lines,
    fit_pages,
    follow_run,
    with_page_bits,
)

_PAGE_LINES = np.arange(0, PAGE, LINE)
_FIRST_PAGES = 4
"""Four pages show a short period several times over."""
_MAX_SHORT_PERIOD = 16
"""A longer period may not recur within a page, so labelling then starts with twice as many pages."""
_RETRY_DRIFT_CYCLES = 3 * DRIFT_CYCLES
_MIN_KNOWN_PAGES = 0.99
"""Labelling stops once the fit gives this share of the buffer's pages a key and a phase."""
_MIN_SLICE_MAP_AGREEMENT = 0.98
"""The hash must explain this much of the `slices` probe's page, where 1% of lines may be unlabelled."""


@dataclass(frozen=True)
class Settings:
    pages: int = parameter(64, 4, 256, "Most pages to label in full for the fit")
    shown: int = parameter(4, 1, 8, "Pages of the probed buffer to label in full for the views")
    repeats: int = parameter(REPEATS, 2, 256, "Timed atomics to each line from each SM")
    checks: int = parameter(50_000, 2000, 1_000_000, "Fresh lines on which the hash is scored")
    # The driver can leave a page in use above this allocation, and `set_index` needs its run to start low.
    span: int = parameter(
        256, 16, 16384, "MiB of the second allocation, over which those lines are spread", MIB
    )


def measure(context: ProbeContext, settings: Settings) -> dict[str, Array]:
    evidence = _measure_once(context, settings, DRIFT_CYCLES)
    if "fresh_lines" not in evidence:
        if (page := context.device.page_bytes) < PAGE:
            raise InconclusiveError(
                f"the driver's pages have {format_bytes(page)}, and the fit needs {format_bytes(PAGE)} of "
                "physically contiguous memory at a time"
            )
        return evidence
    with suppress(InconclusiveError):
        if _scored_hash(_data(evidence), context.atlas)[1].share >= MIN_AGREEMENT:
            return evidence
    # A hash that nearly holds points to wrong labels. Measure again, and let contention decide more lines.
    return _measure_once(context, settings, _RETRY_DRIFT_CYCLES)


def _data(evidence: dict[str, Array]) -> Evidence:
    return {name: array.data for name, array in evidence.items()}


def _measure_once(context: ProbeContext, settings: Settings, drift_cycles: float) -> dict[str, Array]:
    labeller = Labeller(
        context.device,
        context.atlas,
        context.buffer,
        settings.repeats,
        lambda: context.progress(0.0, "timing the buffer"),
        drift_cycles,
    )
    anchors = labeller.anchor_classes()
    shown = labeller.slices(_lines_of(range(settings.shown)))
    labels, fitted = _label_until_explained(context, settings, labeller, shown, anchors)
    note = "Look-alikes may have exchanged numbers, and -1 is unknown"
    evidence = {
        "anchors": Array(anchors, ("page", "anchor"), "class", "The anchors of the probed buffer"),
        "shown_slices": Array(shown, ("page", "line"), "slice", f"The probed buffer's first pages. {note}"),
        "fitted_slices": Array(labels, ("page", "line"), "slice", f"The pages of the fit. {note}"),
    }
    if fitted:
        span = settings.span * MIB
        evidence |= measure_fresh(context, settings.checks, span, settings.repeats, drift_cycles, 0.6)
    return evidence


def _label_until_explained(
    context: ProbeContext, settings: Settings, labeller: Labeller, labels: Labels, anchors: Labels
) -> tuple[Labels, bool]:
    """Doubles the labelled pages until their hash also explains the anchors of the whole buffer.

    It continues from the `labels` of the buffer's first pages, unless the buffer is too small. Returns all
    labels, and whether any hash fits them.
    """
    if context.buffer.size < settings.pages * PAGE:
        buffer, labels = context.device.allocate(settings.pages * PAGE), labels[:0]
        labeller = Labeller(
            context.device, context.atlas, buffer, settings.repeats, drift_cycles=labeller.drift_cycles
        )
    labeller.progress = lambda: context.progress(0.2 + 0.4 * len(labels) / settings.pages, "labelling pages")
    # The period is as a rule the odd factor of the slice count.
    slices = context.atlas.value(schema.L2_SLICES)
    long_period = slices // (slices & -slices) > _MAX_SHORT_PERIOD
    wanted = min(2 * _FIRST_PAGES if long_period else _FIRST_PAGES, settings.pages)
    while True:
        if len(labels) < wanted:
            labels = np.concatenate([labels, labeller.slices(_lines_of(range(len(labels), wanted)))])
        try:
            pages = fit_pages(_fit(labels), context.atlas.map(schema.SLICE_CLASS), anchors)
        except InconclusiveError:
            pages = None
        if len(labels) >= settings.pages or (pages and (pages.keys >= 0).mean() >= _MIN_KNOWN_PAGES):
            return labels, pages is not None
        wanted = min(2 * len(labels), settings.pages)


def _fit(labels: Labels) -> SliceHash:
    """Fits the hash. A run asks for the same fit three times, so the last one is cached."""
    return _cached_fit(labels.astype(np.int16).tobytes())


@lru_cache(1)
def _cached_fit(labels: bytes) -> SliceHash:
    return fit_hash(np.frombuffer(labels, np.int16).reshape(-1, len(_PAGE_LINES)))


def _lines_of(pages: range) -> NDArray[np.int64]:
    return PAGE * np.array(pages, np.int64)[:, None] + _PAGE_LINES


def infer(evidence: Evidence, known: Atlas) -> Result:
    hash, fresh = _scored_hash(evidence, known)
    trust: dict[str, Any] = {"agreement": fresh.share, "held_out": fresh.total}
    if fresh.share < MIN_AGREEMENT:
        reason = f"the best closed form places only {fresh.agreed} of {fresh.total} fresh lines"
        return Result(schema.L2_SLICE_HASH.inconclusive(reason, "fresh_slices", **trust))

    slice_class, above_page = known.map(schema.SLICE_CLASS), Result({})
    pages = fit_pages(hash, slice_class, evidence["anchors"])
    with above_page.attempt(schema.L2_HASH_ADDRESS_BITS, evidence="anchors"):
        hash, address_bits = _extend_above_page(
            pages, fit_pages(hash, slice_class, evidence["fresh_anchors"])
        )
        above_page.findings.update(address_bits)
    pages = follow_run(replace(pages, hash=hash))[0]

    method = "It is fitted to fully labelled pages and scored on another allocation."
    findings = schema.L2_SLICE_HASH.inferred(hash.formula(), method, "fresh_slices", **trust)
    source = "It is part of the fitted slice hash.", "fitted_slices"
    findings |= schema.L2_HASH_PERIOD.inferred(hash.period, *source)
    if hash.period > 1:
        findings |= schema.L2_HASH_WINDOW.inferred(hash.window, *source)
    findings |= schema.L2_HASH_MASKS.inferred(hash.masks, *source)
    findings |= schema.L2_HASH_ENTRIES.inferred(hash.entries, *source)

    shown = evidence["shown_slices"]
    renumbered = renaming(shown, pages.slices(_lines_of(range(len(shown)))), slice_class)[shown]
    maps = (
        slice_hash_maps(hash) | schema.HASH_PAGE_KEY.of(pages.keys) | schema.HASH_PAGE_PHASE.of(pages.phases)
    )
    maps |= schema.HASH_PAGE_FRAME.of(pages.frames) | schema.HASH_LINE_SLICE.of(renumbered.ravel())
    return Result(findings | above_page.findings, maps)


def _scored_hash(evidence: Evidence, known: Atlas) -> tuple[SliceHash, Agreement]:
    hash = _with_slice_map_numbers(_fit(evidence["fitted_slices"]), known)
    return hash, score_fresh(hash, evidence, known)


def _with_slice_map_numbers(hash: SliceHash, known: Atlas) -> SliceHash:
    """Gives look-alike slices the numbers that they have in the page of the `slices` probe."""
    slice_class, line_slice = known.map(schema.SLICE_CLASS), known.map(schema.LINE_SLICE)
    classes = np.append(slice_class, -1)[line_slice[anchor_lines() // LINE]]
    predicted = fit_pages(hash, slice_class, classes[None]).slices(_PAGE_LINES)
    if (predicted < 0).all():
        raise InconclusiveError("latency alone does not give the slice map's page one key and phase")
    if score(line_slice, predicted, slice_class).share < _MIN_SLICE_MAP_AGREEMENT:
        raise InconclusiveError("the best closed form does not explain the slice map's page")
    return from_first_slice(replace(hash, table=renaming(predicted, line_slice, slice_class)[hash.table]))


def _extend_above_page(probed: PageMap, fresh: PageMap) -> tuple[SliceHash, dict[str, Finding]]:
    """Reads the masks' upper bits from the probed buffer, and confirms them on the second allocation."""
    hash = with_page_bits(probed)
    steps = follow_run(replace(fresh, hash=hash))[1]
    if steps.share < MIN_STEP_AGREEMENT or hash.address_bits <= PAGE_BITS:
        raise InconclusiveError("no contiguous run of the second allocation confirms bits above the page")
    method = "The bits above the page are read from physically contiguous runs of pages."
    return hash, schema.L2_HASH_ADDRESS_BITS.inferred(
        hash.address_bits, method, "fresh_anchors", agreement=steps.share, held_out=steps.total
    )


PROBE = Probe(
    name="slice_hash",
    title="Slice hash",
    summary="The equations that send any address to its L2 slice, tested on a second allocation.",
    needs=(schema.L2_SLICES,),
    finds=(schema.L2_SLICE_HASH,),
    settings=Settings,
    measure=measure,
    infer=infer,
    presets={"full": {"checks": 100_000}},
    seconds=Seconds(card=3.0, twin=2.0),
    checks=CHECKS,
    finds_layout=True,
    finds_placement=True,
)
