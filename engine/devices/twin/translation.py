"""What address translation adds to the twin's latencies."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.compiled import loop
from gematlas.engine.devices.twin.blueprint import Ints, Tlb


@loop
def _overflows(regions: Ints, last_use: Ints, entries: int, missed: NDArray[np.bool_]) -> None:
    """Marks each return to a region after at least `entries` others. A first touch counts as warm."""
    held, horizon = 0, 0
    for at in range(len(regions)):
        if last_use[regions[at]] < horizon:
            missed[at] = last_use[regions[at]] >= 0
            held += 1
        last_use[regions[at]] = at
        while held > entries:
            held -= last_use[regions[horizon]] == horizon
            horizon += 1


def translation_cycles(tlbs: Sequence[Tlb], addresses: Ints) -> NDArray[np.float64]:
    """For one program's virtual addresses, in order. Each level is fully associative and LRU."""
    cycles = np.zeros(len(addresses))
    for tlb in tlbs:
        if len(addresses) > tlb.entries and np.ptp(addresses) >= tlb.entries * tlb.entry_bytes:
            missed = np.zeros(len(addresses), np.bool_)
            regions = np.unique(addresses // tlb.entry_bytes, return_inverse=True)[1]
            _overflows(regions, np.full(len(regions), -1), tlb.entries, missed)
            cycles += missed * tlb.miss_cycles
    return cycles
