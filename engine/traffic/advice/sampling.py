"""Reads the start of every block, which is enough to tell what data the block works on."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from gematlas.atlas_data.traces.kernel import Access, Kernel, Numbers
from gematlas.engine.traffic.workload import BATCH_REQUESTS

_GLOBAL_READS = (Access.LOAD, Access.ASYNC_COPY, Access.TMA_LOAD, Access.ATOMIC)


def first_loads(kernel: Kernel, limit: int) -> Iterator[tuple[Numbers, Numbers]]:
    """Yields, in batches, the block and the line of each read among a block's first `limit` requests."""
    counts = np.minimum(kernel.block_requests, limit)
    is_read = np.array([each.access in _GLOBAL_READS for each in kernel.instructions], bool)
    borders = np.flatnonzero(np.diff(np.cumsum(counts) // BATCH_REQUESTS, prepend=-1))
    for low, high in pairwise([*borders.tolist(), len(counts)]):
        blocks = np.arange(low, high)
        requests = kernel.source.read(blocks, np.zeros_like(blocks), counts[low:high])
        reads = is_read[requests.instruction] & (requests.sectors != 0)
        yield np.repeat(blocks, counts[low:high])[reads], requests.line[reads]
