"""The latency options. The simulator adds them up along an access's path, with cycles of its own on top.

So each option is its level's latency, less that of the level above, less what the calibration found.
"""

from statistics import fmean
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export.clocks import clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, assumed, calibrated

_SHORTEST = 2
"""Below this the load unit's pipeline has no stage to put an access in."""


class Level(NamedTuple):
    name: str
    path: str
    keys: tuple[str, ...]
    """A second key is the same access to a line of the other partition, where half of all lines are."""
    usual_cycles: int

    def total(self, facts: Facts) -> tuple[float, list[Source]]:
        """How long an access to this level takes from start to end."""
        first = self.keys[0]
        # A chain of loads gives what a dependent instruction waits, which is what the simulator models.
        if facts.knows(chained := f"{first}.chained"):
            return facts.number(chained), [facts.cite(chained)]
        if not facts.knows(first):
            return self.usual_cycles, [facts.lacking(f"{self.usual_cycles} cycles", first)]
        keys = [key for key in self.keys if facts.knows(key)]
        return fmean(map(facts.number, keys)), [facts.cite(*keys), *[assumed("their mean")] * (len(keys) - 1)]


SHARED = Level("shared memory", "shared", ("shared.latency",), 30)
L1 = Level("L1", "l1", ("l1.latency",), 30)
# A line that is read again comes from the reader's own partition: from its home or from a copy.
L2 = Level("L2", "l2", ("l2.latency.near", "l2.latency.copy"), 200)
DRAM = Level("DRAM", "dram", ("dram.latency.near", "dram.latency.far"), 500)

Latency = tuple[int, Source, *tuple[Source, ...]]


def shared_latency(facts: Facts) -> Latency:
    return _share(facts, SHARED)


def l1_latency(facts: Facts) -> Latency:
    return _share(facts, L1)


def l2_latency(facts: Facts) -> Latency:
    return _share(facts, L2, L1)


def dram_latency(facts: Facts) -> Latency:
    return _share(facts, DRAM, L2)


def _share(facts: Facts, level: Level, above: Level | None = None) -> Latency:
    total, sources = level.total(facts)
    before = above.total(facts)[0] if above else 0
    own = facts.calibration.overhead(level.path, clocks(facts))
    taken = f"{before:.0f} cycles for an {above.name} hit and {own:.0f}" if above else f"{own:.0f} cycles"
    sources.append(calibrated(f"less {taken} that the simulator adds"))
    cycles = round(total - before - own)
    if cycles < _SHORTEST:
        cycles, sources = _SHORTEST, [assumed("the least that runs"), *sources]
    return (cycles, sources[0], *sources[1:])
