"""What the model replays: a launch, and its requests in batches that follow one another in time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.kernel import Launch
from gematlas.engine.traffic.results import Numbers

BATCH_REQUESTS = 1 << 18
"""It keeps a batch within a processor's cache, and still dwarfs the cost of handing it to threads."""


class Batch(NamedTuple):
    """Arrays with an entry for each request. The first four are those of `Requests`."""

    line: Numbers
    sectors: NDArray[np.uint8]
    used: NDArray[np.uint8]
    instruction: NDArray[np.uint16]
    sm: NDArray[np.int16]
    step: Numbers
    """Requests are replayed in the order of their steps, and within a step in the order given here."""


@dataclass(frozen=True, eq=False)
class Workload:
    launch: Launch
    requests: int
    batches: Iterable[Callable[[], Batch]]
    """Functions that each read one batch. Several threads call them at once."""
    assumptions: tuple[str, ...]
    merges_reads: bool
    """Whether the steps say enough about time to tell which reads are in flight together."""
