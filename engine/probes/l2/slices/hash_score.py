"""Scores predicted slices against measured ones."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Labels = NDArray[np.int16]


class Agreement(NamedTuple):
    agreed: int
    total: int

    @property
    def share(self) -> float:
        return self.agreed / self.total if self.total else 0.0


def renaming(labels: Labels, others: Labels, slice_class: NDArray[np.integer]) -> Labels:
    """Returns the table that translates the slice numbers of `labels` into those of `others`.

    Latency identifies a slice in any allocation unless it has look-alikes, so only look-alikes may exchange
    numbers. The last entry is -1, so that unknown labels stay unknown.
    """
    count, both = len(slice_class), (labels >= 0) & (others >= 0)
    overlap = np.bincount(labels[both].astype(np.int64) * count + others[both], minlength=count * count)
    allowed = np.where(slice_class[:, None] == slice_class, overlap.reshape(count, count), -np.inf)
    return np.append(linear_sum_assignment(allowed, maximize=True)[1], -1).astype(np.int16)


def score(measured: Labels, predicted: Labels, slice_class: NDArray[np.integer]) -> Agreement:
    """Counts the lines on which the two agree. A line that either leaves unknown counts as wrong."""
    correct = (renaming(measured, predicted, slice_class)[measured] == predicted) & (predicted >= 0)
    return Agreement(int(correct.sum()), correct.size)
