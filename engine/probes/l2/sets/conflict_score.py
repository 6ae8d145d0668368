"""Scores the predicted conflicts and non-conflicts that `conflicts` has timed."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.probes.l2.slices.hash_score import Agreement


class ConflictScore(NamedTuple):
    conflicts: Agreement
    non_conflicts: Agreement

    @property
    def worse(self) -> float:
        return min(self.conflicts.share, self.non_conflicts.share)

    @property
    def trust(self) -> dict[str, float]:
        """Returns the agreement and the number of tests of both kinds together, for a finding."""
        total = self.conflicts.total + self.non_conflicts.total
        return {"agreement": (self.conflicts.agreed + self.non_conflicts.agreed) / total, "held_out": total}

    def __str__(self) -> str:
        conflicts, non_conflicts = self.conflicts.share, self.non_conflicts.share
        return f"{conflicts:.1%} of fresh conflicts and {non_conflicts:.1%} of non-conflicts"


def score_conflicts(past_threshold: NDArray[np.int16]) -> ConflictScore:
    """Scores two rows of targets: those that should have been evicted, and those that should not."""
    evicted, stayed = past_threshold[0] > 0, past_threshold[1] <= 0
    return ConflictScore(
        Agreement(int(evicted.sum()), evicted.size), Agreement(int(stayed.sum()), stayed.size)
    )
