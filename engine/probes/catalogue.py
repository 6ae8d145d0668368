"""The list of all probes. Each comes after the probes whose findings it needs or uses."""

from collections.abc import Iterable
from typing import Any

from gematlas.engine.measure.probe import ParameterError, Probe
from gematlas.engine.probes.constant import gcc, icache, sm_caches
from gematlas.engine.probes.dram import dram
from gematlas.engine.probes.l1 import capacity as l1_capacity
from gematlas.engine.probes.l1 import index as l1_index
from gematlas.engine.probes.l1 import operators as l1_operators
from gematlas.engine.probes.l1 import policy as l1_policy
from gematlas.engine.probes.l2.policy import coherence, copy_sets, replacement
from gematlas.engine.probes.l2.sets import geometry, set_index, sets
from gematlas.engine.probes.l2.slices import slice_hash
from gematlas.engine.probes.system import bandwidth, footprint, latency, links, tlb
from gematlas.engine.probes.topology import slices, topology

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
    # The probes that call compiled loops come late, so that a first run does not wait for the compiler.
    l1_policy.PROBE,
    sm_caches.PROBE,
    icache.PROBE,
    gcc.PROBE,
    replacement.PROBE,
    coherence.PROBE,
    set_index.PROBE,
    copy_sets.PROBE,
    dram.PROBE,
]
PROBES = {probe.name: probe for probe in _IN_ORDER}
SET_FINDERS = {cache: find for probe in PROBES.values() for cache, find in probe.cache_sets.items()}
"""How to get one set of each cache on a device, by the prefix of the cache's findings."""


def probe_named(name: str) -> Probe[Any]:
    if (key := name.lower().replace("-", "_")) not in PROBES:
        raise ParameterError(f"There is no probe {name}. The probes are: {', '.join(PROBES)}.")
    return PROBES[key]


def providers(keys: Iterable[str]) -> set[str]:
    """Returns the names of the probes that give these findings."""
    wanted = set(keys)
    return {probe.name for probe in PROBES.values() if wanted & set(probe.finds)}
