"""Holds a slice hash against measured slices."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Labels = NDArray[np.int16]


class Agreement(NamedTuple):
    agreed: int
    total: int

    @property
    def share(self) -> float:
        return self.agreed / self.total if self.total else 0.0


def renaming(labels: Labels, others: Labels, slice_class: NDArray[np.integer]) -> Labels:
    """The number in `others` for each slice number in `labels`, and -1 last, for -1.

    Latency names a slice in any allocation, unless it has look-alikes: only those may change places.
    """
    from scipy.optimize import linear_sum_assignment  # Slow to load, and every start loads the probes.

    count, both = len(slice_class), (labels >= 0) & (others >= 0)
    together = np.bincount(labels[both].astype(np.int64) * count + others[both], minlength=count * count)
    allowed = np.where(slice_class[:, None] == slice_class, together.reshape(count, count), -np.inf)
    return np.append(linear_sum_assignment(allowed, maximize=True)[1], -1).astype(np.int16)


def score(measured: Labels, predicted: Labels, slice_class: NDArray[np.integer]) -> Agreement:
    """A line that either side leaves unknown counts as wrong."""
    right = (renaming(measured, predicted, slice_class)[measured] == predicted) & (predicted >= 0)
    return Agreement(int(right.sum()), right.size)
