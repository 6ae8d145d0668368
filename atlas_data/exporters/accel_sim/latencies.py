"""The latency options. The simulator adds them up along an access's path, so each is a level's own share.

Its queues and pipelines add cycles of their own, which nothing here takes off.
"""

from statistics import fmean
from typing import NamedTuple

from gematlas.atlas_data.exporters.accel_sim.facts import Facts
from gematlas.atlas_data.exporters.accel_sim.options import Source, assumed

_SHORTEST = 2
"""Below this the load unit's pipeline has no stage to put an access in."""
_UNCALIBRATED = assumed("not calibrated")


class _Level(NamedTuple):
    name: str
    key: str
    other_side: str
    """The same access to a line of the other partition. Half of all lines are there, where there are two."""
    usual_cycles: int


_SHARED = _Level("shared memory", "shared.latency", "", 30)
_L1 = _Level("L1", "l1.latency", "", 30)
# A line that is read again comes from the reader's own partition: from its home or from a copy.
_L2 = _Level("L2", "l2.latency.near", "l2.latency.copy", 200)
_DRAM = _Level("DRAM", "dram.latency.near", "dram.latency.far", 500)

Latency = tuple[int, Source, *tuple[Source, ...]]


def shared_latency(facts: Facts) -> Latency:
    return _share(facts, _load_to_use(facts, _SHARED))


def l1_latency(facts: Facts) -> Latency:
    return _share(facts, _load_to_use(facts, _L1))


def l2_latency(facts: Facts) -> Latency:
    return _share(facts, _L2, _L1)


def dram_latency(facts: Facts) -> Latency:
    return _share(facts, _DRAM, _L2)


def _load_to_use(facts: Facts, level: _Level) -> _Level:
    """A chain of loads gives what a dependent instruction waits, which is what the option means.

    The outer levels are differences of single accesses, in which the timing's own cost cancels.
    """
    chained = f"{level.key}.chained"
    return level._replace(key=chained) if facts.knows(chained) else level


def _share(facts: Facts, level: _Level, above: _Level | None = None) -> Latency:
    cycles, source = _total(facts, level)
    choices: list[Source] = []
    if len(_keys(facts, level)) > 1:
        choices.append(assumed("their mean"))
    if above is not None:
        before, _ = _total(facts, above)
        cycles -= before
        choices.append(assumed(f"less {before} cycles for a single {above.name} hit"))
    if cycles < _SHORTEST:
        cycles, source, choices = _SHORTEST, assumed("the least that runs"), [source, *choices]
    sources: tuple[Source, ...] = (*choices, _UNCALIBRATED)
    return (cycles, source, *sources)


def _total(facts: Facts, level: _Level) -> tuple[int, Source]:
    if not facts.knows(level.key):
        return level.usual_cycles, facts.lacking(f"{level.usual_cycles} cycles", level.key)
    keys = _keys(facts, level)
    return round(fmean(map(facts.number, keys))), facts.cite(*keys)


def _keys(facts: Facts, level: _Level) -> list[str]:
    return [key for key in (level.key, level.other_side) if facts.knows(level.key, key)]
