"""Constant and instruction caches with known answers."""

from dataclasses import replace

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.util.units import KIB
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.constant_blueprint import ConstantBlueprint, Level, Queue
from gematlas.engine.run.runner import run_probes
from tests.support.planted import planted

QUICK = {
    "topology": {"lines": 64},
    "constants": {"conflicts": 60, "accesses": 2000},
    "gcc": {"groups": 20, "accesses": 1000},
}


def level(line_bytes, sets, ways, policy, miss_cycles, **rest):
    return Level(line_bytes, sets, policy_named(policy, ways), miss_cycles, **rest)


def planted_constants(**changes):
    """Unlike any card in every figure."""
    plan = ConstantBlueprint(
        l0=level(32, 4, 2, "lru", 50, per_sm=2, kernel_constants=(0,)),
        l1=level(128, 4, 4, "tree-plru", 60, masks=(0x4480, 0x8900), kernel_constants=(0,)),
        gcc=level(512, 32, 6, "fifo", 180, shared_by="GPC"),
        instructions=level(128, 16, 4, "lru", 70, shared_by="TPC"),
        instruction_queue=Queue(lines=11, miss_cycles=9, per_sm=2),
        overhead=4,
        immediate_cycles=3,
        uniform_cycles=11,
        indexed_cycles=21,
        code_offset=5 * KIB + 512,
    )
    return replace(plan, **changes)


def twin_with(constants, seed=0):
    return Twin(planted(constants=constants), seed)


def probed(constants, *probes) -> Atlas:
    return run_probes(twin_with(constants), probes, settings=QUICK)
