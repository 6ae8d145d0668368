"""The order in which a trace recorded its requests."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise

import numpy as np

from gematlas.atlas_data.traces.kernel import Kernel
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.results import Numbers
from gematlas.engine.traffic.workload import BATCH_REQUESTS, Batch

_WINDOW_TICKS = 32
"""Batches are cut between windows of this many ticks. A tick is a few thousand requests."""


def traced_batches(kernel: Kernel, hierarchy: Hierarchy) -> Iterator[Callable[[], Batch]]:
    """Reads the whole kernel once to find out when each part of a block ran."""
    if kernel.block_sm is None:
        raise TrafficError("Only a trace has a traced order. A pattern is replayed in the modelled order.")
    if kernel.block_sm.max(initial=0) >= hierarchy.sms:
        raise TrafficError(
            f"The traced order needs SM {kernel.block_sm.max()}, and this atlas has only {hierarchy.sms} SMs."
        )
    runs = np.concatenate([np.empty((4, 0), np.int64), *_runs(kernel)], axis=1)
    windows, blocks, starts, stops = runs[:, np.argsort(runs[0], kind="stable")]
    before = np.cumsum(stops - starts) - (stops - starts)
    # A window stays in one batch, unless it is so large that memory would grow with it.
    batch = before[np.searchsorted(windows, windows)] // BATCH_REQUESTS + before // (16 * BATCH_REQUESTS)
    for low, high in pairwise([*np.flatnonzero(np.diff(batch, prepend=-1)).tolist(), len(batch)]):
        yield partial(_read, kernel, kernel.block_sm, blocks[low:high], starts[low:high], stops[low:high])


def _runs(kernel: Kernel) -> Iterator[Numbers]:
    """Yields the window, block, start and stop of each run of one block's requests within one window."""
    stops = np.cumsum(kernel.block_requests)
    starts = stops - kernel.block_requests
    for low in range(0, int(kernel.block_requests.sum()), BATCH_REQUESTS):
        high = low + BATCH_REQUESTS
        blocks = np.arange(np.searchsorted(stops, low, "right"), np.searchsorted(starts, high))
        first, stop = (np.clip(at - starts[blocks], 0, kernel.block_requests[blocks]) for at in (low, high))
        windows = kernel.source.read(blocks, first, stop).tick.astype(np.int64) // _WINDOW_TICKS
        owners = np.repeat(blocks, stop - first)
        heads = np.flatnonzero(np.diff(owners, prepend=-1) | np.diff(windows, prepend=0))
        places = low + heads - starts[owners[heads]]
        yield np.stack([windows[heads], owners[heads], places, places + np.diff(heads, append=len(owners))])


def _read(kernel: Kernel, block_sm: Numbers, blocks: Numbers, starts: Numbers, stops: Numbers) -> Batch:
    requests = kernel.source.read(blocks, starts, stops)
    sms = np.repeat(block_sm[blocks].astype(np.int16), stops - starts)
    return Batch(*requests[:4], sms, requests.tick.astype(np.int64))
