"""The time that address translation adds to the twin's accesses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.caches.compiled import loop
from gematlas.engine.devices.twin.blueprint import Ints, Tlb


@loop
def _find_misses(regions: Ints, last_use: Ints, ways: int, missed: NDArray[np.bool_]) -> None:
    """Marks each return to a region after at least `ways` others. A first touch counts as a hit."""
    held, oldest = 0, 0
    for at in range(len(regions)):
        if last_use[regions[at]] < oldest:
            missed[at] = last_use[regions[at]] >= 0
            held += 1
        last_use[regions[at]] = at
        while held > ways:
            held -= last_use[regions[oldest]] == oldest
            oldest += 1


def translation_cycles(tlbs: Sequence[Tlb], addresses: Ints) -> NDArray[np.float64]:
    """Returns the miss penalties of one program's virtual addresses. Every set of a TLB is LRU."""
    cycles, (low, high) = np.zeros(len(addresses)), (int(addresses.min()), int(addresses.max()))
    for tlb in tlbs:
        ways = tlb.entries // tlb.sets
        if len(addresses) <= ways or high - low < tlb.entries * tlb.entry_bytes:
            continue
        regions = addresses // tlb.entry_bytes - low // tlb.entry_bytes
        for number in range(tlb.sets):
            in_set = slice(None) if tlb.sets == 1 else regions % tlb.sets == number
            own, count = regions[in_set], (high - low) // tlb.entry_bytes + 2
            if count > len(own):
                own, count = np.unique(own, return_inverse=True)[1], len(own)
            missed = np.zeros(len(own), np.bool_)
            _find_misses(own, np.full(count, -1), ways, missed)
            cycles[in_set] += tlb.miss_cycles * missed
    return cycles
