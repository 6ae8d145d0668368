"""Checks the bank function and the rows for `verify`, on fresh pairs of lines in a new allocation."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.dram import bank_function
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.dram.pair_timer import PairTimer
from gematlas.engine.probes.dram.predictions import (
    MIN_AGREEMENT,
    MIN_PAGES,
    PairTester,
    conflict_limits,
    score_banks,
    score_rows,
)
from gematlas.engine.probes.l2.sets.conflict_score import ConflictScore
from gematlas.engine.probes.l2.sets.predictions import with_buffer
from gematlas.engine.probes.l2.slices.hash_score import Agreement
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_TRIALS = 2000
_PAGES = 1024
"""A run of this many pages shows its physical address, even if only part of memory is known."""


class Scores(NamedTuple):
    banks: ConflictScore
    rows: Agreement
    """The worse of the two scores on neighbouring lines: in one row, and in two."""


def check_banks(context: ProbeContext) -> Scores:
    """Scores the atlas's banks and rows in every slice."""
    atlas, sets = context.atlas, context.atlas.l2.sets
    if (function := bank_function(atlas)) is None or sets.frames is None:
        raise InconclusiveError("the atlas has no bank function")
    fresh = with_buffer(context, context.allocate(_PAGES * PAGE, 2 * MIN_PAGES * PAGE))
    page_frames = sets.page_frames(buffer_pages(fresh))
    if ((page_frames >= function.frames.start) & (page_frames < function.frames.stop)).sum() < MIN_PAGES:
        raise UnsupportedError("a new allocation has no contiguous run where the bank function is known")
    tester = PairTester(PairTimer(fresh), sets.frames, function, page_frames)
    distant = tester.distant_pairs(_TRIALS)
    limits = conflict_limits(function, distant, atlas.value(schema.DRAM_ROW_CONFLICT))
    rows = score_rows(function, tester.neighbouring_pairs(), limits)
    return Scores(score_banks(function, distant, limits), min(rows, key=lambda tests: tests.share))


def _verdict(pick: Callable[[Scores], Agreement], what: str, subject: Subject) -> Verdict:
    scores = subject.context.kept("bank scores", lambda: check_banks(subject.context))
    return predicted(*pick(scores), MIN_AGREEMENT, what)


_NEEDS = (schema.DRAM_BANK_FUNCTION, schema.DRAM_ROW_CONFLICT)
CHECKS = (
    Check(
        schema.DRAM_BANK_CONFLICTS,
        _NEEDS,
        partial(_verdict, lambda scores: scores.banks.conflicts, "pairs in two rows of one bank are slow"),
    ),
    Check(
        schema.DRAM_BANK_NON_CONFLICTS,
        _NEEDS,
        partial(_verdict, lambda scores: scores.banks.non_conflicts, "pairs in two banks are fast"),
    ),
    Check(
        schema.DRAM_ROW_BYTES,
        (*_NEEDS, schema.DRAM_ROW_BYTES),
        partial(_verdict, lambda scores: scores.rows, "neighbouring lines of a bank lie in their rows"),
    ),
)
