"""Checks the set index for `verify`, with predicted conflicts and non-conflicts in a new allocation."""

from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.units import PAGE
from gematlas.engine.devices.device import UnsupportedError
from gematlas.engine.measure.check import Check, Subject, Verdict, predicted
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.sets.conflict_score import ConflictScore, score_conflicts
from gematlas.engine.probes.l2.sets.predictions import pages_to_fill_sets, time_predictions, with_buffer
from gematlas.engine.probes.l2.slices.mapping import buffer_pages

_MIN_AGREEMENT = 0.999
"""The share of each kind of test that must hold. This is the same as for the slice hash."""
_TRIALS = 2000
_PAGES = 1024
"""A run of this many pages shows its physical address, even if only part of memory is known."""


def check_sets(context: ProbeContext, trials: int = _TRIALS) -> ConflictScore:
    """Scores the set index in every slice. The allocation is placed by the timing of its slices alone."""
    sets = context.atlas.l2.sets
    if sets.index is None or sets.frames is None:
        raise InconclusiveError("the atlas has no set index")
    wanted = pages_to_fill_sets(context)
    fresh = with_buffer(context, context.allocate(max(_PAGES, 2 * wanted) * PAGE, 2 * wanted * PAGE))
    pages = buffer_pages(fresh)
    page_frames = sets.page_frames(pages)
    if (page_frames >= 0).sum() < wanted:
        raise UnsupportedError("a new allocation has no contiguous run where the set index is known")
    slices = range(context.atlas.value(schema.L2_SLICES))
    return score_conflicts(time_predictions(fresh, sets.frames, sets.index, page_frames, slices, trials))


def _score(subject: Subject) -> ConflictScore:
    return subject.context.kept("set index score", lambda: check_sets(subject.context))


def _conflicts(subject: Subject) -> Verdict:
    return predicted(*_score(subject).conflicts, _MIN_AGREEMENT, "full sets of a new allocation evict")


def _non_conflicts(subject: Subject) -> Verdict:
    return predicted(*_score(subject).non_conflicts, _MIN_AGREEMENT, "lines survive all other sets")


CHECKS = (
    Check(schema.L2_INDEX_CONFLICTS, (schema.L2_SET_INDEX,), _conflicts),
    Check(schema.L2_INDEX_NON_CONFLICTS, (schema.L2_SET_INDEX,), _non_conflicts),
)
