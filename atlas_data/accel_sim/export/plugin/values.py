"""Checks and formats the values of the plug-in's parameters."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section
from gematlas.atlas_data.cache.policies import PolicyError, policy_named
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.schema import CacheKeys, Key, MapKey
from gematlas.atlas_data.util.units import LINE, SECTOR


class MissingFindingError(Exception):
    """The atlas does not have what a part needs. The part is left out, for this reason."""


def require(facts: Facts, *keys: Key[Any]) -> None:
    for key in keys:
        if not facts.knows(key):
            raise MissingFindingError(facts.why_missing(key))


def require_map(facts: Facts, key: MapKey) -> None:
    if not facts.atlas.has_map(key):
        raise MissingFindingError(f"the `{key.probe}` probe has left no {key} map")


def require_usual_lines(facts: Facts, cache: CacheKeys) -> None:
    for key, fixed in ((cache.line_bytes, LINE), (cache.sector_bytes, SECTOR)):
        if key and facts.knows(key) and facts.count(key) != fixed:
            raise MissingFindingError(f"{facts.quote(key)}, and the simulator fixes it at {fixed} B")


def numbers(values: ArrayLike) -> str:
    return " ".join(str(int(value)) for value in np.ravel(values))


def masks(values: Iterable[int]) -> str:
    return " ".join(f"0x{mask:X}" for mask in values)


def cycles(values: ArrayLike) -> str:
    """Formats latencies.

    None is below 0, since the simulator cannot give back time that its own stages took.
    """
    return " ".join(f"{max(value, 0):.1f}".removesuffix(".0") for value in np.ravel(values))


def per_cycle(facts: Facts, gb_per_s: float) -> float:
    """Converts GB/s to bytes in an SM cycle."""
    return 1000 * gb_per_s / facts.number(schema.CARD_SM_CLOCK)


def set_count(section: Section, facts: Facts, name: str, key: Key[int]) -> None:
    section.set(name, facts.count(key), facts.cite(key))


def set_rule(section: Section, facts: Facts, name: str, key: Key[int], default: int) -> None:
    """Sets a parameter from a finding that is a flag or a count, or else to a default."""
    if facts.knows(key):
        section.set(name, int(facts.atlas.value(key)), facts.cite(key))
    else:
        section.set(name, default, facts.fallback(str(default), key))


def set_policy(section: Section, facts: Facts, name: str, cache: CacheKeys) -> None:
    key = cache.policy
    set_count(section, facts, f"{name}.ways", cache.ways)
    known = facts.knows(key)
    source = facts.cite(key) if known else facts.fallback("LRU", key)
    try:
        policy = policy_named(str(facts.atlas.value_or(key, "lru")), facts.count(cache.ways))
    except PolicyError as error:
        raise MissingFindingError(f"{facts.quote(key)}, which is not in the library of policies") from error
    section.set(f"{name}.policy", numbers(policy.code), source)
