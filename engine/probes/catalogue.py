"""Every probe, each after those that it needs."""

from collections.abc import Iterable
from typing import Any

from gematlas.engine.probes import (
    bandwidth,
    coherence,
    constants,
    copy_sets,
    footprint,
    gcc,
    geometry,
    icache,
    l1_capacity,
    l1_index,
    l1_operators,
    l1_policy,
    latency,
    links,
    replacement,
    set_index,
    sets,
    slice_hash,
    slices,
    tlb,
    topology,
)
from gematlas.engine.probes.probe import ParameterError, Probe

_IN_ORDER: list[Probe[Any]] = [
    topology.PROBE,
    slices.PROBE,
    latency.PROBE,
    bandwidth.PROBE,
    footprint.PROBE,
    slice_hash.PROBE,
    geometry.PROBE,
    sets.PROBE,
    links.PROBE,
    tlb.PROBE,
    l1_index.PROBE,
    l1_capacity.PROBE,
    l1_operators.PROBE,
    # Those that need compiled loops come late, so that a first run does not wait for the compiler.
    l1_policy.PROBE,
    constants.PROBE,
    icache.PROBE,
    gcc.PROBE,
    replacement.PROBE,
    coherence.PROBE,
    set_index.PROBE,
    copy_sets.PROBE,
]
PROBES = {probe.name: probe for probe in _IN_ORDER}


def probe_named(name: str) -> Probe[Any]:
    if (key := name.lower().replace("-", "_")) not in PROBES:
        raise ParameterError(f"There is no probe {name}. The probes are: {', '.join(PROBES)}.")
    return PROBES[key]


def providers(keys: Iterable[str]) -> set[str]:
    """The probes that give these findings."""
    wanted = set(keys)
    return {probe.name for probe in PROBES.values() if wanted & set(probe.finds)}
