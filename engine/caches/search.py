"""Searches that compiled loops can call."""

from gematlas.atlas_data.traces.kernel import Numbers
from gematlas.engine.caches.compiled import step


@step
def last_not_above(ascending: Numbers, value: int) -> int:
    """Returns the index of the last entry that is at most this value, or -1."""
    low, high = 0, len(ascending)
    while low < high:
        middle = (low + high) >> 1
        if ascending[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return low - 1
