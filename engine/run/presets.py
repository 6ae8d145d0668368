"""Named choices of probes and parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gematlas.engine.measure.probe import ParameterError
from gematlas.engine.probes.l2.sets.set_index import ALL_MEMORY


@dataclass(frozen=True)
class Preset:
    summary: str
    probes: tuple[str, ...] = ()
    """None named means all."""
    settings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)


PRESETS = {
    "quick": Preset(
        "Topology, slices, latencies, bandwidths and cache sizes, in a few seconds.",
        ("topology", "slices", "latency", "bandwidth", "footprint"),
    ),
    "default": Preset("Every probe, in 4 GiB of the card's memory. L2 sets are known for that part of it."),
    "full": Preset(
        "Every probe, with L2 sets for all addresses. Takes 94% of the card's memory for a few seconds.",
        settings={"set_index": {"memory": ALL_MEMORY}},
    ),
}


def preset_named(name: str) -> Preset:
    if name.lower() not in PRESETS:
        raise ParameterError(f"There is no preset {name}. The presets are: {', '.join(PRESETS)}.")
    return PRESETS[name.lower()]
