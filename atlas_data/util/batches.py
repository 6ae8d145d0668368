"""Splits long arrays into batches whose temporaries fit the processor's cache."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

BATCH = 1 << 15


def batches(count: int) -> Iterator[slice]:
    return (slice(start, start + BATCH) for start in range(0, count, BATCH))


def labelled(label: Callable[[NDArray[Any]], NDArray[Any]], addresses: NDArray[Any]) -> NDArray[np.int16]:
    """Returns `label(addresses)` batch by batch. `label` must treat each address independently."""
    flat, labels = addresses.ravel(), np.empty(addresses.size, np.int16)
    for batch in batches(len(flat)):
        labels[batch] = label(flat[batch])
    return labels.reshape(addresses.shape)
