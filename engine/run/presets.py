"""Named choices of probes and parameters. Each probe declares its own part in them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from gematlas.engine.measure.probe import ParameterError
from gematlas.engine.probes import catalogue

START_SECONDS = 2.5
"""The time that a run takes besides its probes, to start Python, open the device and save the atlas."""


def expected_seconds(names: Iterable[str], simulated: bool) -> float:
    """Estimates how long a run of exactly these probes takes, once their code is compiled."""
    times = [catalogue.probe_named(name).seconds for name in names]
    return START_SECONDS + sum(time.twin if simulated else time.card for time in times)


@dataclass(frozen=True)
class Preset:
    summary: str
    probes: tuple[str, ...] = ()
    """If this is empty, the preset runs every probe."""
    settings: Mapping[str, Mapping[str, int]] = field(default_factory=dict)
    title: str = ""

    def expected_seconds(self, simulated: bool) -> float:
        return expected_seconds(self.probes or catalogue.PROBES, simulated)


def _preset(name: str, summary: str, *, every_probe: bool) -> Preset:
    declared = {key: probe.presets[name] for key, probe in catalogue.PROBES.items() if name in probe.presets}
    settings = {key: values for key, values in declared.items() if values}
    return Preset(summary, () if every_probe else tuple(declared), settings, name.title())


PRESETS = {
    "quick": _preset("quick", "Topology, slices, latencies, bandwidths and cache sizes.", every_probe=False),
    "default": _preset(
        "default",
        "Every probe, in 4 GiB of the card's memory. L2 sets are known for that part of it.",
        every_probe=True,
    ),
    "full": _preset(
        "full",
        "Every probe, with L2 sets for all addresses. Takes 94% of the card's memory for a few seconds.",
        every_probe=True,
    ),
}


def preset_named(name: str) -> Preset:
    if name.lower() not in PRESETS:
        raise ParameterError(f"There is no preset {name}. The presets are: {', '.join(PRESETS)}.")
    return PRESETS[name.lower()]
