"""The modelled order of a kernel's requests.

Every SM holds its resident blocks, which issue requests at about the same pace. When a block ends, the next
one in the grid takes its place. As traces show, the first blocks fill one GPC after another, and clusters go
to the GPCs in turn. The blocks of a cluster start together. The random numbers are the same in every run.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.engine.caches.compiled import loop, step
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.workload import BATCH_REQUESTS, Batch

STEP_REQUESTS = 4
"""A block issues this many requests in one step: those of one warp's widest load."""
# These four were chosen on the tuning half of the study in docs/methods/traffic-model.md.
RAMP_STEPS = 256
"""The SMs start one after another within this time, or within a quarter of a block's if that is less."""
MAX_DELAY_STEPS = 32
"""A block starts after a random delay of up to this, or up to its own length if that is less."""
MAX_RESIDENT_IN_STEP = 2
"""With more resident blocks than this, the warp schedulers let some of them get ahead of others."""
PACE_SPREAD = 0.1
"""The relative standard deviation of their pace."""
_FRACTION_BITS = 16


@dataclass(frozen=True, eq=False)
class Schedule:
    """Arrays with an entry for each block that makes a request, in the order in which they start."""

    block: Numbers
    sm: NDArray[np.int16]
    start: Numbers
    """In steps."""
    requests: Numbers
    pace: Numbers
    """The steps that one request takes, as a binary fraction."""

    def issued_before(self, step: int, blocks: Numbers) -> Numbers:
        """Returns how many requests these entries have made before a step."""
        issued = -((self.start[blocks] - step << _FRACTION_BITS) // self.pace[blocks])
        return np.clip(issued, 0, self.requests[blocks])


def schedule_of(kernel: Kernel, hierarchy: Hierarchy) -> Schedule:
    counts, size = np.asarray(kernel.block_requests, np.int64), kernel.cluster
    longest = np.pad(counts, (0, -len(counts) % size)).reshape(-1, size).max(axis=1)
    random = np.random.default_rng(0)
    spread = PACE_SPREAD if kernel.resident > MAX_RESIDENT_IN_STEP else 0
    pace = (random.lognormal(0, spread, len(longest)) * 2**_FRACTION_BITS / STEP_REQUESTS).astype(np.int64)
    durations = _durations(longest, pace)
    delays = (random.random(len(longest)) * np.minimum(durations, MAX_DELAY_STEPS)).astype(np.int64)
    ramp = min(RAMP_STEPS, int(np.median(durations)) // 4)
    first_free = np.argsort(np.argsort(hierarchy.sm_gpc, kind="stable")) * ramp // hierarchy.sms
    sms, start = np.empty((len(longest), size), np.int16), np.empty_like(longest)
    places = _cluster_places(hierarchy, size, kernel.resident)
    for clusters, own in _queues(kernel, hierarchy, places, len(longest)):
        place, begins = _run_queue(durations[clusters] + delays[clusters], first_free[own[:, 0]])
        sms[clusters], start[clusters] = own[place], begins + delays[clusters]
    blocks = np.flatnonzero(counts)
    blocks = blocks[np.argsort(start[blocks // size], kind="stable")]
    owners = blocks // size
    return Schedule(blocks, sms.reshape(-1)[blocks], start[owners], counts[blocks], pace[owners])


def _durations(requests: Numbers, pace: Numbers) -> Numbers:
    return -(-requests * pace >> _FRACTION_BITS)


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
    return np.array(sorted(places, key=lambda place: place if size > 1 else place[:1]), np.int64)[:, 1:]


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


def _run_queue(durations: Numbers, first_free: Numbers) -> tuple[Numbers, Numbers]:
    """Returns each cluster's place and start. The first wave takes the places in their order."""
    place, start, wave = np.arange(len(durations)), np.empty_like(durations), len(first_free)
    start[:wave] = first_free[: len(durations)]
    if len(durations) > wave:
        heap = np.sort((first_free + durations[:wave]) * wave + place[:wave])
        _dispatch(durations[wave:], heap, place[wave:], start[wave:])
    return place, start


def modelled_batches(kernel: Kernel, schedule: Schedule) -> Iterator[Callable[[], Batch]]:
    running, started = np.empty(0, np.int64), 0
    for low, high in pairwise(_batch_borders(schedule)):
        starting = np.arange(started, started := int(np.searchsorted(schedule.start, high)))
        running = np.concatenate([running, starting])
        first, stop = (schedule.issued_before(border, running) for border in (low, high))
        yield partial(_read, kernel, schedule, running, first, stop)
        running = running[stop < schedule.requests[running]]


def _batch_borders(schedule: Schedule) -> list[int]:
    """Returns the steps that cut the launch into batches of about equal size."""
    if not len(schedule.block):
        return []
    ends = schedule.start + _durations(schedule.requests, schedule.pace)
    events, index = np.unique(np.concatenate([schedule.start, ends]), return_inverse=True)
    running = np.bincount(index, np.repeat([1, -1], len(ends))).cumsum()
    issued = np.concatenate([[0], (running[:-1] * np.diff(events)).cumsum() * STEP_REQUESTS])
    borders = np.interp(np.arange(0, issued[-1], BATCH_REQUESTS), issued, events).astype(np.int64)
    return [*np.unique(borders).tolist(), int(events[-1])]


def _read(kernel: Kernel, schedule: Schedule, running: Numbers, first: Numbers, stop: Numbers) -> Batch:
    requests, counts = kernel.source.read(schedule.block[running], first, stop), stop - first
    steps = np.empty(len(requests.line), np.int64)
    _write_steps(schedule.start[running], schedule.pace[running], first, stop, steps)
    batch = Batch(*requests[:4], np.repeat(schedule.sm[running], counts), steps)
    return batch if batch.sectors.all() else Batch._make(column[batch.sectors != 0] for column in batch)


@loop
def _write_steps(start: Numbers, pace: Numbers, first: Numbers, stop: Numbers, steps: Numbers) -> None:
    at = 0
    for block in range(len(start)):
        for request in range(first[block], stop[block]):
            steps[at] = start[block] + (request * pace[block] >> _FRACTION_BITS)
            at += 1
