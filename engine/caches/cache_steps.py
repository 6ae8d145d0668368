"""The compiled loops that run requests through L1 and L2.

L1 never waits for what L2 does, so a batch goes through the one and then through the other. A loop takes
the requests that `order` names. Threads can therefore share a batch, as long as they touch different sets.
"""

from collections.abc import MutableSequence, Sequence

from gematlas.atlas_data.cache.cache_rules import Served
from gematlas.engine.caches import l1_steps, l2_steps
from gematlas.engine.caches.compiled import loop
from gematlas.engine.caches.intrinsics import prefetch, unsigned
from gematlas.engine.caches.records import CacheSet, Lines, Request, Settings
from gematlas.engine.caches.set_steps import Tags

PREFETCH_DISTANCE = 8
"""How many requests ahead a set is prefetched. Requests themselves are prefetched twice as far ahead."""


@loop
def run_l1(
    settings: Sequence[Settings],
    sets: Sequence[CacheSet],
    tags: Sequence[Tags],
    lines: Sequence[Lines],
    occupancy: MutableSequence[int],
    requests: Sequence[Request],
    order: Sequence[int],
) -> None:
    cache, last = settings[0], len(order) - 1
    for at in range(len(order)):
        prefetch(requests, order[min(at + 2 * PREFETCH_DISTANCE, last)])
        coming = requests[order[min(at + PREFETCH_DISTANCE, last)]].l1_set
        prefetch(sets, coming)
        prefetch(tags, coming)
        prefetch(lines, coming)
        request = requests[order[at]]
        if request.l1_effect & l1_steps.CLEARS:
            l1_steps.clear_sm(cache, sets, tags, lines, occupancy, int(request.sm))
        elif request.l1_effect and request.sectors:
            l1_steps.access(cache, sets, tags, lines, occupancy, request)
            if not request.l2_sectors:
                request.served = Served.L1.value


@loop
def run_l2(
    settings: Sequence[Settings],
    coherence: Sequence[Sequence[int]],
    sets: Sequence[CacheSet],
    tags: Sequence[Tags],
    lines: Sequence[Lines],
    copy_sets: Sequence[Tags],
    requests: Sequence[Request],
    order: Sequence[int],
) -> None:
    cache, last = settings[0], len(order) - 1
    for at in range(len(order)):
        prefetch(requests, order[min(at + 2 * PREFETCH_DISTANCE, last)])
        coming = requests[unsigned(order[unsigned(min(at + PREFETCH_DISTANCE, last))])]
        first = coming.home_set + coming.far * (coming.copy_set - coming.home_set)
        prefetch(sets, first)
        prefetch(tags, first)
        prefetch(lines, first)
        request = requests[unsigned(order[at])]
        if request.l2_sectors and not l2_steps.serve_plain_hit(cache, coherence, sets, tags, lines, request):
            l2_steps.access(cache, coherence, sets, tags, lines, copy_sets, request)
