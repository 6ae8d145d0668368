"""Divides the address space among a program's arrays, and notes which of them a kernel touches."""

from collections.abc import Iterable

import numpy as np

from gematlas.atlas_data.traces.kernel import Allocation, Numbers
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.tracing.agent.gematlas_agent.tensors import Extent
from gematlas.engine.tracing.records import LOCAL_MEMORY


def without_overlap(tensors: Iterable[Extent], allocations: Iterable[range]) -> list[Allocation]:
    """Gives each byte to the largest named array over it, or else to a nameless one, or to its allocation."""
    tensors = list(tensors)
    claims = [
        *sorted((tensor for tensor in tensors if tensor.name), key=lambda tensor: -tensor.size),
        *(tensor._replace(name=f"tensor at {tensor.start:#x}") for tensor in tensors if not tensor.name),
        *(Extent(f"allocation at {span.start:#x}", span.start, len(span), 0) for span in allocations),
        Extent("local memory", LOCAL_MEMORY.start, len(LOCAL_MEMORY), 0),
    ]
    # Whole lines, so that no line has two owners.
    spans = (
        np.array([(claim.start // LINE, -(-(claim.start + claim.size) // LINE)) for claim in claims]) * LINE
    )
    borders = np.unique(spans)
    owners = np.full(len(borders), -1)
    for claim, (first, end) in reversed(list(enumerate(np.searchsorted(borders, spans).tolist()))):
        owners[first:end] = claim
    changes = np.flatnonzero(np.diff(owners, prepend=-1))
    starts, ends = borders[changes[:-1]].tolist(), borders[changes[1:]].tolist()
    return [
        Allocation(claims[owner].name, start, end - start, claims[owner].pitch)
        for owner, start, end in zip(owners[changes[:-1]].tolist(), starts, ends, strict=True)
        if owner >= 0
    ]


class TouchedAllocations:
    def __init__(self, candidates: list[Allocation]) -> None:
        self._candidates = candidates
        self._spans = np.array([(item.start, item.start + item.size) for item in candidates]) // LINE
        self._touched = np.zeros(len(candidates), bool)

    def add(self, lines: Numbers) -> None:
        """Several threads may call this at once."""
        first, end = np.searchsorted(np.sort(lines), self._spans).T
        self._touched[end > first] = True

    def result(self) -> tuple[Allocation, ...]:
        return tuple(self._candidates[index] for index in np.flatnonzero(self._touched))
