"""How the simulator's options relate to what its microbenchmarks show.

`python -m gematlas.engine.simulator.calibrate` fits calibration.json against a real build.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files
from typing import NamedTuple


class Clocks(NamedTuple):
    """The clocks in MHz, in the order of -gpgpu_clock_domains."""

    sm: int
    crossbar: int
    l2: int
    dram: int

    def terms(self, path: str) -> list[float]:
        """Returns how many SM cycles one cycle lasts, for each clock that a path waits on."""
        return [self.sm / getattr(self, domain) for domain in PATHS[path]]


PATHS = {
    "shared": ("sm",),
    "l1": ("sm",),
    "l2": ("sm", "crossbar", "l2"),
    "dram": ("sm", "l2", "dram"),
    "plugin.l2": ("sm",),
    "plugin.dram": ("sm", "dram"),
    "plugin.constant_hit": ("sm",),
    "plugin.constant_miss": ("sm",),
}


@dataclass(frozen=True)
class Calibration:
    """What the simulator adds to its options. The default adds nothing, which is where a fit starts."""

    cycles: dict[str, Sequence[float]] = field(default_factory=dict)
    """What the simulator adds to each path's own option, in cycles of each of the path's clocks."""
    efficiency: dict[str, float] = field(default_factory=dict)
    """The share of its peak that `l2` and `dram` sustain."""

    def overhead(self, path: str, clocks: Clocks) -> float:
        if path not in self.cycles:
            return 0.0
        return sum(count * term for count, term in zip(self.cycles[path], clocks.terms(path), strict=True))


@cache
def shipped_calibration() -> Calibration:
    stored = json.loads(files(__package__).joinpath("calibration.json").read_text("utf-8"))
    return Calibration(stored["cycles"], stored["efficiency"])
