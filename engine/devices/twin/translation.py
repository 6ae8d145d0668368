"""What address translation adds to the twin's latencies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.caches.compiled import loop
from gematlas.engine.devices.twin.blueprint import Ints, Tlb


@loop
def _add_misses(
    regions: Ints, last_use: Ints, entries: int, cost: float, cycles: NDArray[np.float64]
) -> None:
    """Charges each return to a region after at least `entries` others. A first touch counts as warm."""
    held, horizon = 0, 0
    for at in range(len(regions)):
        if last_use[regions[at]] < horizon:
            cycles[at] += cost * (last_use[regions[at]] >= 0)
            held += 1
        last_use[regions[at]] = at
        while held > entries:
            held -= last_use[regions[horizon]] == horizon
            horizon += 1


def translation_cycles(tlbs: Sequence[Tlb], start: int, offsets: Ints) -> NDArray[np.float64]:
    """For one program's offsets from a virtual address, in order. Each level is fully associative and LRU."""
    cycles, (low, high) = np.zeros(len(offsets)), (int(offsets.min()), int(offsets.max()))
    for tlb in tlbs:
        if len(offsets) > tlb.entries and high - low >= tlb.entries * tlb.entry_bytes:
            regions = (offsets + ((start + low) % tlb.entry_bytes - low)) // tlb.entry_bytes
            count = (high - low) // tlb.entry_bytes + 2
            if count > len(offsets):
                regions, count = np.unique(regions, return_inverse=True)[1], len(offsets)
            _add_misses(regions, np.full(count, -1), tlb.entries, float(tlb.miss_cycles), cycles)
    return cycles
