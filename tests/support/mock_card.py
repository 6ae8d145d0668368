"""A stopwatch without a card: it gives NumPy's outputs, and stamps that hold planted cycles."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data import load
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.from_atlas import blueprint_of

GRAPH_LAUNCH, STREAM_LAUNCH = 1900, 4400


def planted_cycles(case, launch=STREAM_LAUNCH):
    return (launch - 300) * len(case.launches) + case.moved_bytes // 1000


def stamps_around(cycles, mhz, launch=GRAPH_LAUNCH, sms=8):
    """For runs of these cycles, at a clock for all or for each. Every SM counts from its own start."""
    steps = np.stack(np.broadcast_arrays(500_000, launch, launch + np.asarray(cycles)), axis=1)
    clock, nanoseconds = np.cumsum(steps), np.cumsum(1000 * steps / np.reshape(mhz, (-1, 1)))
    both = np.stack([clock, nanoseconds], axis=1).astype(np.int64).reshape(-1, 3, 1, 2)
    return both + np.arange(sms)[:, None] * [10**9, 0]


class MockStopwatch:
    def __init__(self):
        atlas = load("h100")
        self.device = Twin(blueprint_of(atlas))
        self.device.card = replace(atlas.card, identity="mock", name="Mock card")
        self.mhz = atlas.card.sm_clock_mhz
        self.graph_launch, self.stream_launch = GRAPH_LAUNCH, STREAM_LAUNCH
        self.spoils = None
        """An output that comes back wrong."""

    def prepare(self, source):
        assert "__global__" in source

    def time(self, source, case, runs, in_graph):
        outputs = {name: expected.values + (name == self.spoils) for name, expected in case.expected.items()}
        launch = self.graph_launch if in_graph else self.stream_launch
        cycles = planted_cycles(case, launch) + np.resize([-10, 0, 10], runs)
        return stamps_around(cycles, self.mhz, launch), outputs
