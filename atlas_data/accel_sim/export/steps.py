"""The models that a study compares, from documented sizes up to the whole export, and its controls.

All but `stock` have the export's core, launch cost, DRAM, mean latencies and bandwidths. They differ in what
they know of the caches.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.accel_sim.export import bench_costs, config
from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE, PARTS, params
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.study.model import Bandwidth
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.units import LINE, MIB, PAGE

_L1 = ("l1.unified_bytes", "l1.slices", "l1.sets", "l1.ways", "l1.policy")
_L2 = ("l2.sets", "l2.ways", "l2.policy")
_CONSTANT = ("const.l1.sets", "const.l1.ways", "const.l1.policy")
_OF_THE_CACHES = ("l1", "slice_hash", "l2_sets", "partitions", "constants")
_SHARED = tuple(part for part in PARTS if part not in _OF_THE_CACHES)


class _Step(NamedTuple):
    parts: Collection[str]
    """Of the plug-in."""
    withheld: tuple[str, ...] = ()
    """Findings in whose place the documented sizes stand."""


_STEPS = {
    "baseline": _Step(_SHARED, _L1 + _L2 + _CONSTANT),
    "l1": _Step((*_SHARED, "l1"), _L2 + _CONSTANT),
    "l2": _Step([part for part in PARTS if part != "constants"], _CONSTANT),
    "constant": _Step(PARTS),
    "stock": _Step(()),
    "random-hash": _Step(PARTS),
}
STEPS = tuple(_STEPS)


@dataclass(frozen=True)
class _Withholding(Facts):
    withheld: tuple[str, ...] = ()

    def knows(self, *keys: str) -> bool:
        return set(keys).isdisjoint(self.withheld) and super().knows(*keys)


def step_files(atlas: Atlas, step: str) -> dict[str, str]:
    """The two configs, and the plug-in's parameters if the step runs with it. `constant` is the export."""
    if step not in _STEPS:
        raise ExportError(f"There is no step {step!r}. There are {', '.join(STEPS)}.")
    facts = _Withholding(atlas, withheld=_STEPS[step].withheld)
    files = config.simulator_files(facts)
    cold = Section("The study")
    cold.assume("gpgpu_perf_sim_memcpy", 0, "workloads start with cold caches, as on the card")
    files["gpgpusim.config"] += "\n".join(["", *cold.lines(False), ""])
    plugin = params(facts, _STEPS[step].parts)
    if step == "random-hash" and "slice_hash" in plugin.parts:
        plugin.sections[plugin.sections.index(plugin.parts["slice_hash"])] = _random_hash(facts)
    if plugin.parts:
        files[PARAMS_FILE] = config.params_file(atlas, plugin.sections)
    return files


def _random_hash(facts: Facts) -> Section:
    # Only a bit generator's raw words are the same under every NumPy.
    order = np.argsort(np.random.PCG64(0).random_raw(PAGE // LINE), kind="stable")
    section, page = Section("Part slice_hash"), values.numbers(order % Channels.of(facts).slices)
    section.assume("slice_hash.page", page, "the control: a page's lines are dealt out evenly, at random")
    return section


def bandwidth_control(atlas: Atlas) -> Bandwidth | None:
    """Its cost for a launch is all that a short stream takes beyond its bytes, the first miss included."""
    facts = Facts(atlas)
    if facts.knows("dram.bandwidth.read"):
        gb_per_s = facts.number("dram.bandwidth.read")
    else:
        gb_per_s = 2 * facts.number("card.memory_clock") * facts.number("card.memory_bus") / 8000
    rate, launch = values.per_cycle(facts, gb_per_s), float(bench_costs.launch(facts)[0])
    if facts.knows(stream := bench_costs.key("read_1m")):
        launch = facts.number(stream) - MIB / rate
    return Bandwidth(launch, rate) if launch >= 1 else None
