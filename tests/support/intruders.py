"""A twin whose card another process uses at chosen times."""

import numpy as np

from gematlas.atlas_data.cache.operations import Op
from gematlas.engine.devices.device import FaultError, Stream
from gematlas.engine.devices.twin import Twin

INTRUSION = "another process ran on the card"


class SharedTwin(Twin):
    """While `busy`, the intruder empties L2, takes half of the time, and is seen at the next look."""

    busy = False
    faults = False
    reported = ()
    """Conditions that the driver would report."""
    _unseen = False

    def conditions(self):
        return super().conditions() | dict(self.reported)

    def disturbance(self):
        seen, self._unseen = self._unseen or self.busy, False
        return INTRUSION if seen else ""

    def latency_map(self, *arguments):
        self._intrude()
        return super().latency_map(*arguments)

    def run(self, buffer, programs, *, concurrent=False):
        if self._intrude():
            super().stream(buffer, [Stream(Op.LOAD, np.arange(self.card.sms), buffer.size, 1)])
        return super().run(buffer, programs, concurrent=concurrent)

    def stream(self, buffer, streams):
        slower = 2 if self._intrude() else 1
        return [
            done._replace(cycles=slower * done.cycles, nanoseconds=slower * done.nanoseconds)
            for done in super().stream(buffer, streams)
        ]

    def _intrude(self):
        if self.faults:
            raise FaultError("CUDA failed (an illegal memory access was encountered).")
        self._unseen |= self.busy
        return self.busy


class Burst(SharedTwin):
    """The intruder comes and goes within the next stream, so that nobody who looks finds it at work."""

    armed = 0

    def stream(self, buffer, streams):
        # A warm-up's streams come in fours.
        self.busy = self.armed > 0 and len(streams) > 4
        self.armed -= self.busy
        try:
            return super().stream(buffer, streams)
        finally:
            self.busy = False
