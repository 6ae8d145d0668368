"""The modelled order of a kernel's requests.

Every SM holds its resident blocks, and all of them issue requests at the same pace. When a block ends, the
next one in the grid takes its place. The blocks of a cluster start together, on SMs of one GPC.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from gematlas.atlas_data.traces.kernel import Kernel, joined_ranges
from gematlas.engine.caches.compiled import loop, step
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.workload import BATCH_REQUESTS, Batch

STEP_REQUESTS = 4
"""A block issues this many requests in one step: those of one warp's widest load."""


@dataclass(frozen=True, eq=False)
class Schedule:
    """Arrays with an entry for each block that makes a request, in the order in which they start."""

    block: Numbers
    sm: Numbers
    start: Numbers
    """In steps."""
    requests: Numbers


def schedule_of(kernel: Kernel, hierarchy: Hierarchy) -> Schedule:
    counts, size = np.asarray(kernel.block_requests, np.int64), kernel.cluster
    places = _cluster_places(hierarchy, size, kernel.resident)
    durations = -(-np.pad(counts, (0, -len(counts) % size)).reshape(-1, size).max(axis=1) // STEP_REQUESTS)
    sms, start = np.empty((len(durations), size), np.int16), np.empty_like(durations)
    for clusters, own in _queues(kernel, hierarchy, places, len(durations)):
        place, begins = np.empty((2, len(clusters)), np.int64)
        _dispatch(durations[clusters], np.arange(len(own)), place, begins)
        sms[clusters], start[clusters] = own[place], begins
    blocks = np.flatnonzero(counts)
    blocks = blocks[np.argsort(start[blocks // size], kind="stable")]
    return Schedule(blocks, sms.reshape(-1)[blocks].astype(np.int64), start[blocks // size], counts[blocks])


def _queues(
    kernel: Kernel, hierarchy: Hierarchy, places: Numbers, clusters: int
) -> list[tuple[Numbers, Numbers]]:
    """Returns the clusters that wait in each queue, and the places that serve it."""
    if kernel.block_partition is None:
        return [(np.arange(clusters), places)]
    partitions = hierarchy.sm_partition[places[:, 0]]
    served = np.unique(partitions)
    queue = np.minimum(np.searchsorted(served, kernel.block_partition), len(served) - 1)
    return [(np.flatnonzero(queue == at), places[partitions == each]) for at, each in enumerate(served)]


def _cluster_places(hierarchy: Hierarchy, size: int, resident: int) -> Numbers:
    """Returns the SMs of each place that a cluster can take, as place × block, in the order of use."""
    in_gpcs = [np.flatnonzero(hierarchy.sm_gpc == gpc) for gpc in range(hierarchy.gpcs)]
    resident = min(max(resident, 1), hierarchy.atlas.card.blocks_per_sm)
    places = []
    for sms in in_gpcs:
        slots = np.tile(sms, resident)
        places += [
            (first // len(sms), *slots[first : first + size])
            for first in range(0, len(slots) - size + 1, size)
        ]
    if not places:
        raise TrafficError(f"No GPC of {hierarchy.atlas.card.title} has room for a cluster of {size} blocks.")
    return np.array(sorted(places), np.int64)[:, 1:]


@step
def _sift_down(heap: Numbers, key: int) -> None:
    """Replaces the least key of a binary heap."""
    at = 0
    while 2 * at + 1 < len(heap):
        child = 2 * at + 1
        if child + 1 < len(heap) and heap[child + 1] < heap[child]:
            child += 1
        if key <= heap[child]:
            break
        heap[at], at = heap[child], child
    heap[at] = key


@loop
def _dispatch(durations: Numbers, heap: Numbers, place: Numbers, start: Numbers) -> None:
    """Gives each cluster the place that is free first. A key of the heap is time × places + place."""
    for cluster in range(len(durations)):
        start[cluster], place[cluster] = divmod(heap[0], len(heap))
        _sift_down(heap, heap[0] + durations[cluster] * len(heap))


def modelled_batches(kernel: Kernel, schedule: Schedule) -> Iterator[Callable[[], Batch]]:
    running, started = np.empty(0, np.int64), 0
    for low, high in pairwise(_batch_borders(schedule)):
        starting = np.arange(started, started := int(np.searchsorted(schedule.start, high)))
        running = np.concatenate([running, starting])
        first, stop = (
            np.clip((border - schedule.start[running]) * STEP_REQUESTS, 0, schedule.requests[running])
            for border in (low, high)
        )
        yield partial(_read, kernel, schedule, running, first, stop)
        running = running[stop < schedule.requests[running]]


def _batch_borders(schedule: Schedule) -> list[int]:
    """Returns the steps that cut the launch into batches of about equal size."""
    if not len(schedule.block):
        return []
    ends = schedule.start - -schedule.requests // STEP_REQUESTS
    events, index = np.unique(np.concatenate([schedule.start, ends]), return_inverse=True)
    running = np.bincount(index, np.repeat([1, -1], len(ends))).cumsum()
    issued = np.concatenate([[0], (running[:-1] * np.diff(events)).cumsum() * STEP_REQUESTS])
    borders = np.interp(np.arange(0, issued[-1], BATCH_REQUESTS), issued, events).astype(np.int64)
    return [*np.unique(borders).tolist(), int(events[-1])]


def _read(kernel: Kernel, schedule: Schedule, running: Numbers, first: Numbers, stop: Numbers) -> Batch:
    requests, counts = kernel.source.read(schedule.block[running], first, stop), stop - first
    steps = joined_ranges(schedule.start[running] * STEP_REQUESTS + first, counts) // STEP_REQUESTS
    batch = Batch(*requests[:4], np.repeat(schedule.sm[running].astype(np.int16), counts), steps)
    return batch if batch.sectors.all() else Batch._make(column[batch.sectors != 0] for column in batch)
