"""The models that a study compares, from documented sizes up to the whole export, and its controls.

All but `stock` have the export's core, launch cost, DRAM, mean latencies and bandwidths. They differ in what
they know of the caches.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gematlas.atlas_data.accel_sim.export import bench_costs, config
from gematlas.atlas_data.accel_sim.export.clocks import Channels
from gematlas.atlas_data.accel_sim.export.facts import Facts
from gematlas.atlas_data.accel_sim.export.options import Section
from gematlas.atlas_data.accel_sim.export.plugin import values
from gematlas.atlas_data.accel_sim.export.plugin.params import PARAMS_FILE, PARTS, params
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.study.model import Bandwidth
from gematlas.atlas_data.util.export_files import ExportError
from gematlas.atlas_data.util.units import LINE, MIB, PAGE

_L1 = (schema.L1_UNIFIED_BYTES, schema.L1_SLICES, schema.L1_SETS, schema.L1_WAYS, schema.L1_POLICY)
_L2 = (schema.L2_SETS, schema.L2_WAYS, schema.L2_POLICY)
_CONSTANT = (schema.CONST_L1.sets, schema.CONST_L1.ways, schema.CONST_L1.policy)
_CACHE_PARTS = ("l1", "slice_hash", "l2_sets", "partitions", "constants")
_COMMON_PARTS = tuple(part for part in PARTS if part not in _CACHE_PARTS)


class _Step(NamedTuple):
    parts: Collection[str]
    """The parts of the plug-in that are on."""
    withheld: tuple[schema.Key[Any], ...] = ()
    """The findings that are hidden, so that the documented sizes are used instead."""


_STEPS = {
    "baseline": _Step(_COMMON_PARTS, _L1 + _L2 + _CONSTANT),
    "l1": _Step((*_COMMON_PARTS, "l1"), _L2 + _CONSTANT),
    "l2": _Step([part for part in PARTS if part != "constants"], _CONSTANT),
    "constant": _Step(PARTS),
    "stock": _Step(()),
    "random-hash": _Step(PARTS),
}
STEPS = tuple(_STEPS)


@dataclass(frozen=True)
class _Withholding(Facts):
    withheld: tuple[schema.Key[Any], ...] = ()

    def knows(self, *keys: schema.Key[Any]) -> bool:
        return set(keys).isdisjoint(self.withheld) and super().knows(*keys)


def step_files(atlas: Atlas, step: str) -> dict[str, str]:
    """Returns a step's two configs, and the plug-in's parameters if it uses any.

    The step `constant` is the whole export.
    """
    if step not in _STEPS:
        raise ExportError(f"There is no step {step!r}. There are {', '.join(STEPS)}.")
    facts = _Withholding(atlas, withheld=_STEPS[step].withheld)
    files = config.simulator_files(facts)
    cold = Section("The study")
    cold.assume("gpgpu_perf_sim_memcpy", 0, "workloads start with cold caches, as on the card")
    files["gpgpusim.config"] += "\n".join(["", *cold.lines(), ""])
    plugin = params(facts, _STEPS[step].parts)
    if step == "random-hash" and "slice_hash" in plugin.parts:
        plugin.sections[plugin.sections.index(plugin.parts["slice_hash"])] = _random_hash(facts)
    if plugin.parts:
        files[PARAMS_FILE] = config.params_file(atlas, plugin.sections)
    return files


def counted_extra(atlas: Atlas) -> float | None:
    """Returns the cycles that Nsight Compute counts for a launch beyond `bench`, if that was measured."""
    keys = bench_costs.counted_launch_keys(Facts(atlas))
    return atlas.value(keys[0]) - atlas.value(keys[1]) if keys else None


def _random_hash(facts: Facts) -> Section:
    # Only a bit generator's raw words are the same under every NumPy.
    order = np.argsort(np.random.PCG64(0).random_raw(PAGE // LINE), kind="stable")
    section, page = Section("Part slice_hash"), values.numbers(order % Channels.of(facts).slices)
    section.assume("slice_hash.page", page, "the control: a page's lines are dealt out evenly, at random")
    return section


def bandwidth_control(atlas: Atlas, counted: bool = False) -> Bandwidth | None:
    """Builds the control that needs no simulator.

    Its launch cost is all that a short stream takes beyond its bytes, including the first miss.
    """
    facts = Facts(atlas)
    if facts.knows(schema.DRAM_READ_BANDWIDTH):
        gb_per_s = facts.number(schema.DRAM_READ_BANDWIDTH)
    else:
        gb_per_s = 2 * facts.number(schema.CARD_MEMORY_CLOCK) * facts.number(schema.CARD_MEMORY_BUS) / 8000
    rate, launch = values.per_cycle(facts, gb_per_s), float(bench_costs.launch(facts)[0])
    if facts.knows(stream := schema.WORKLOAD_CYCLES("read_1m")):
        launch = facts.number(stream) - MIB / rate
    if counted:
        launch += counted_extra(atlas) or 0
    return Bandwidth(launch, rate) if launch >= 1 else None
