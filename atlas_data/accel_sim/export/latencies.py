"""The latency options. The simulator adds them up along an access's path, with cycles of its own on top.

So each option is its level's latency, less that of the level above, less what the calibration found.
"""

from statistics import fmean
from typing import NamedTuple

from gematlas.atlas_data.accel_sim.export.clocks import clocks
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Source, assumed, calibrated
from gematlas.atlas_data.model import schema

_MIN_LATENCY = 2
"""Below this the load unit's pipeline has no stage to put an access in."""


def repeated_far_load(facts: Facts) -> schema.Key[float]:
    """Returns the latency of a far line that is read again, which is the far one if there are no copies."""
    no_copies = facts.atlas.value_or(schema.L2_COPY_WAYS, None) == 0
    return schema.L2_LATENCY_FAR if no_copies else schema.L2_LATENCY_COPY


class Level(NamedTuple):
    name: str
    path: str
    keys: tuple[schema.Key[float], ...]
    """One latency, or a near and a far one. Those are averaged, since half of all lines are far."""
    default_cycles: int
    pointer_chase: schema.Key[float] | None = None
    """The wait of a dependent instruction. It is preferred, because that is what the simulator models."""

    def total(self, facts: Facts) -> tuple[float, list[Source]]:
        """Returns how long an access to this level takes from start to end, with the sources."""
        first = self.keys[0]
        if self.pointer_chase and facts.knows(self.pointer_chase):
            return facts.number(self.pointer_chase), [facts.cite(self.pointer_chase)]
        if not facts.knows(first):
            return self.default_cycles, [facts.fallback(f"{self.default_cycles} cycles", first)]
        wanted = [repeated_far_load(facts) if key == schema.L2_LATENCY_COPY else key for key in self.keys]
        keys = [key for key in wanted if facts.knows(key)]
        return fmean(map(facts.number, keys)), [facts.cite(*keys), *[assumed("their mean")] * (len(keys) - 1)]


SHARED = Level("shared memory", "shared", (schema.SHARED_LATENCY,), 30, schema.SHARED_LATENCY_CHAINED)
L1 = Level("L1", "l1", (schema.L1_LATENCY,), 30, schema.L1_LATENCY_CHAINED)
# A line that is read again comes from the reader's own partition: from its home or from a copy.
L2 = Level("L2", "l2", (schema.L2_LATENCY_NEAR, schema.L2_LATENCY_COPY), 200)
DRAM = Level("DRAM", "dram", (schema.DRAM_LATENCY_NEAR, schema.DRAM_LATENCY_FAR), 500)

Latency = tuple[int, Source, *tuple[Source, ...]]


def shared_latency(facts: Facts) -> Latency:
    return _option_cycles(facts, SHARED)


def l1_latency(facts: Facts) -> Latency:
    return _option_cycles(facts, L1)


def l2_latency(facts: Facts) -> Latency:
    return _option_cycles(facts, L2, L1)


def dram_latency(facts: Facts) -> Latency:
    return _option_cycles(facts, DRAM, L2)


def _option_cycles(facts: Facts, level: Level, above: Level | None = None) -> Latency:
    """Takes the level above and the simulator's own cycles off a level's latency."""
    total, sources = level.total(facts)
    before = above.total(facts)[0] if above else 0
    own = facts.calibration.overhead(level.path, clocks(facts))
    taken = f"{before:.0f} cycles for an {above.name} hit and {own:.0f}" if above else f"{own:.0f} cycles"
    sources.append(calibrated(f"less {taken} that the simulator adds"))
    cycles = round(total - before - own)
    if cycles < _MIN_LATENCY:
        cycles, sources = _MIN_LATENCY, [assumed("the shortest latency that runs"), *sources]
    return (cycles, sources[0], *sources[1:])
