"""Tests a slice hash on an allocation that it has never seen."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, LINE, PAGE
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.l2.slices.hash_score import Agreement, score
from gematlas.engine.probes.l2.slices.labelling import DOUBT, REPEATS, Labeller
from gematlas.engine.probes.l2.slices.mapping import known_hash
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fix_pages

TARGET = 0.999
"""Share of fresh lines that a hash must place."""
_SHARE_OF_MEMORY = 4
_FEWEST_PAGES = 64


def check_hash(context: ProbeContext, lines: int = 20_000, span: int = GIB) -> Agreement:
    """On how many fresh lines of a new allocation the atlas's hash names the measured slice."""
    hash = known_hash(context.atlas)
    evidence = measure_fresh(context, lines, span)
    return score_fresh(hash, {name: array.data for name, array in evidence.items()}, context.atlas)


def measure_fresh(
    context: ProbeContext,
    lines: int,
    span: int,
    repeats: int = REPEATS,
    doubt: float = DOUBT,
    done: float = 0.0,
) -> dict[str, Array]:
    """Times each page's anchors and, apart from those, random lines. No hash has a say in either."""
    pages = max(1, min(span, context.device.card.memory_bytes // _SHARE_OF_MEMORY) // PAGE)
    buffer = context.allocate(pages * PAGE, min(pages, _FEWEST_PAGES) * PAGE)
    pages = buffer.size // PAGE
    labeller = Labeller(
        context.device,
        context.atlas,
        buffer,
        repeats,
        lambda: context.progress(done, "checking a second allocation"),
        doubt,
    )
    others = np.setdiff1d(np.arange(0, PAGE, LINE), anchor_lines())
    drawn = context.rng.choice(pages * len(others), min(lines, pages * len(others)), replace=False)
    page, other = np.divmod(np.sort(drawn), len(others))
    offsets = page * PAGE + others[other]
    return {
        "fresh_anchors": Array(
            labeller.anchor_classes(), ("page", "anchor"), "class", "The lines that fix a second allocation"
        ),
        "fresh_lines": Array((offsets // LINE).astype(np.uint32), ("line",), "lines", "Other lines of it"),
        "fresh_slices": Array(
            labeller.slices(offsets), ("line",), "slice", "Theirs, look-alikes in any order; -1 unknown"
        ),
    }


def score_fresh(hash: SliceHash, evidence: Mapping[str, NDArray[Any]], known: Atlas) -> Agreement:
    slice_class = known.map("slices", "slice_class")
    pages = fix_pages(hash, slice_class, evidence["fresh_anchors"])
    predicted = pages.slices(LINE * evidence["fresh_lines"].astype(np.int64))
    return score(evidence["fresh_slices"], predicted, slice_class)
