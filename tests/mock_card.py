"""A stopwatch without a card: it gives NumPy's outputs, and stamps that hold planted cycles."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data import load
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.from_atlas import blueprint_of

EMPTY_GAP = 2500


def planted_cycles(case):
    return 2000 * len(case.launches) + case.moved_bytes // 1000


def stamps_around(cycles, mhz, sms=8):
    """For runs of these cycles, at a clock for all or for each. Every SM counts from its own start."""
    steps = np.stack(np.broadcast_arrays(500_000, EMPTY_GAP, EMPTY_GAP + np.asarray(cycles)), axis=1)
    clock, nanoseconds = np.cumsum(steps), np.cumsum(1000 * steps / np.reshape(mhz, (-1, 1)))
    both = np.stack([clock, nanoseconds], axis=1).astype(np.int64).reshape(-1, 3, 1, 2)
    return both + np.arange(sms)[:, None] * [10**9, 0]


class MockStopwatch:
    def __init__(self):
        atlas = load("h100")
        self.device = Twin(blueprint_of(atlas))
        self.device.card = replace(atlas.card, identity="mock", name="Mock card")
        self.mhz = atlas.card.sm_clock_mhz
        self.spoils = None
        """An output that comes back wrong."""

    def prepare(self, source):
        assert "__global__" in source

    def time(self, source, case, runs):
        outputs = {name: expected.values + (name == self.spoils) for name, expected in case.expected.items()}
        return stamps_around(planted_cycles(case) + np.resize([-10, 0, 10], runs), self.mhz), outputs
