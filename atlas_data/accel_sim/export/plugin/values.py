"""What the parts' parameters have in common."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Origin, Section, Source
from gematlas.atlas_data.cache.policies import PolicyError, policy_named
from gematlas.atlas_data.util.units import LINE, SECTOR


class LackingError(Exception):
    """The atlas does not have what a part needs. The part is left out, for this reason."""


def need(facts: Facts, *keys: str) -> None:
    for key in keys:
        if not facts.knows(key):
            raise LackingError(f"{key} is {'inconclusive' if key in facts.atlas.findings else 'not probed'}")


def need_map(facts: Facts, probe: str, name: str) -> None:
    if not facts.atlas.has_map(probe, name):
        raise LackingError(f"the `{probe}` probe has left no {name} map")


def need_usual_lines(facts: Facts, cache: str) -> None:
    for key, fixed in ((f"{cache}.line_bytes", LINE), (f"{cache}.sector_bytes", SECTOR)):
        if facts.knows(key) and facts.count(key) != fixed:
            raise LackingError(f"{facts.quote(key)}, and the simulator fixes it at {fixed} B")


def mapped(probe: str, name: str) -> Source:
    return Source(Origin.MEASURED, f"the {name} map of {probe}")


def numbers(values: ArrayLike) -> str:
    return " ".join(str(int(value)) for value in np.ravel(values))


def masks(values: Iterable[int]) -> str:
    return " ".join(f"0x{mask:X}" for mask in values)


def cycles(values: ArrayLike) -> str:
    """The simulator cannot give back time that its own stages have taken, so none is below 0."""
    return " ".join(f"{max(value, 0):.1f}".removesuffix(".0") for value in np.ravel(values))


def per_cycle(facts: Facts, gb_per_s: float) -> float:
    return 1000 * gb_per_s / facts.number("card.sm_clock")


def set_count(section: Section, facts: Facts, name: str, key: str) -> None:
    section.set(name, facts.count(key), facts.cite(key))


def set_rule(section: Section, facts: Facts, name: str, key: str, otherwise: int) -> None:
    if facts.knows(key):
        section.set(name, int(facts.atlas.value(key)), facts.cite(key))
    else:
        section.set(name, otherwise, facts.lacking(str(otherwise), key))


def set_policy(section: Section, facts: Facts, name: str, cache: str) -> None:
    key = f"{cache}.policy"
    set_count(section, facts, f"{name}.ways", f"{cache}.ways")
    known = facts.knows(key)
    source = facts.cite(key) if known else facts.lacking("LRU", key)
    try:
        policy = policy_named(str(facts.atlas.value_or(key, "lru")), facts.count(f"{cache}.ways"))
    except PolicyError as error:
        raise LackingError(f"{facts.quote(key)}, which is not in the library of policies") from error
    section.set(f"{name}.policy", numbers(policy.code), source)
