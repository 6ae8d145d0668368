"""Tests a slice hash on a new allocation, both for the probe and for `verify`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, LINE, PAGE
from gematlas.engine.measure.check import Check, Outcome, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.l2.slices.counters import check_counters
from gematlas.engine.probes.l2.slices.hash_score import Agreement, score
from gematlas.engine.probes.l2.slices.labelling import DRIFT_CYCLES, REPEATS, Labeller
from gematlas.engine.probes.l2.slices.mapping import known_hash
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages

MIN_AGREEMENT = 0.999
"""The share of fresh lines that a hash must predict. One wrong table entry in 500 fails this."""
_MAX_MEMORY_SHARE = 1 / 4
"""The new allocation leaves the rest of a small card's memory to the other probes."""
_MIN_PAGES = 64
"""If memory is short, the allocation may shrink to this size, which still shows many keys and phases."""


def check_hash(context: ProbeContext, lines: int = 20_000, span: int = GIB) -> Agreement:
    """Counts the fresh lines of a new allocation whose measured slice the atlas's hash predicts."""
    hash = known_hash(context.atlas)
    evidence = measure_fresh(context, lines, span)
    return score_fresh(hash, {name: array.data for name, array in evidence.items()}, context.atlas)


def measure_fresh(
    context: ProbeContext,
    lines: int,
    span: int,
    repeats: int = REPEATS,
    drift_cycles: float = DRIFT_CYCLES,
    progress: float = 0.0,
) -> dict[str, Array]:
    """Times each page's anchors, and labels other lines at random. Neither step uses a hash."""
    pages = max(1, min(span, int(_MAX_MEMORY_SHARE * context.device.card.memory_bytes)) // PAGE)
    buffer = context.allocate(pages * PAGE, min(pages, _MIN_PAGES) * PAGE)
    pages = buffer.size // PAGE
    labeller = Labeller(
        context.device,
        context.atlas,
        buffer,
        repeats,
        lambda: context.progress(progress, "checking a second allocation"),
        drift_cycles,
    )
    others = np.setdiff1d(np.arange(0, PAGE, LINE), anchor_lines())
    drawn = context.rng.choice(pages * len(others), min(lines, pages * len(others)), replace=False)
    page, other = np.divmod(np.sort(drawn), len(others))
    offsets = page * PAGE + others[other]
    return {
        "fresh_anchors": Array(
            labeller.anchor_classes(), ("page", "anchor"), "class", "The anchors of a second allocation"
        ),
        "fresh_lines": Array(
            (offsets // LINE).astype(np.uint32), ("line",), "lines", "Held-out lines of a second allocation"
        ),
        "fresh_slices": Array(
            labeller.slices(offsets),
            ("line",),
            "slice",
            "The slices of the held-out lines. Look-alikes may have exchanged numbers, and -1 is unknown",
        ),
    }


def score_fresh(hash: SliceHash, evidence: Mapping[str, NDArray[Any]], known: Atlas) -> Agreement:
    """Scores a hash on what `measure_fresh` measured."""
    slice_class = known.map(schema.SLICE_CLASS)
    pages = fit_pages(hash, slice_class, evidence["fresh_anchors"])
    predictions = pages.slices(LINE * evidence["fresh_lines"].astype(np.int64))
    return score(evidence["fresh_slices"], predictions, slice_class)


def _by_timing(subject: Subject) -> Verdict:
    return predicted(*check_hash(subject.context), MIN_AGREEMENT, "lines of a new allocation")


def _by_counters(subject: Subject) -> Verdict:
    found = check_counters(subject.path, subject.device_name)
    detail = (
        f"the counters see {found.confirmed} of {len(found.shares)} predicted slices as a single slice "
        f"(lowest max/sum {min(found.shares):.4f}; two together give {found.control:.4f})"
    )
    outcome = Outcome.PASSED if found.passed else Outcome.FAILED
    return Verdict(outcome, detail, found.confirmed / len(found.shares), len(found.shares))


CHECKS = (
    Check(schema.L2_SLICE_HASH, (schema.L2_SLICE_HASH,), _by_timing),
    Check(f"{schema.L2_SLICE_HASH}.counters", (schema.L2_SLICE_HASH,), _by_counters, guarded=False),
)
