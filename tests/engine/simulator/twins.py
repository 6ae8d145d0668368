"""Twins to hold the plug-in against: their atlases, and what their caches do."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.cache.operations import Op, Operator
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.util.units import LINE, SECTOR
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.caches import Caches, CacheShape
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.run.runner import run_probes
from gematlas.engine.simulator.microbenchmarks import physical
from gematlas.engine.simulator.traces import GLOBAL_BASE
from tests.support import planted_constants, planted_policies, planted_sets
from tests.support.planted import a800_like, planted, random_geometry, rtx4090_like
from tests.support.shared import shared

_PROBES = ["latency", "bandwidth", "replacement", "coherence", "l1_capacity", "l1_policy", "l1_operators"]
_QUICK = {
    **planted_policies.QUICK,
    **planted_sets.QUICK,
    **planted_constants.QUICK,
    "l1_index": {"tests": 400},
    "l1_capacity": {"evictions": 200},
    "l1_policy": {"fresh": 3000},
    "l1_operators": {"repeats": 2},
}
_TWINS = {
    "planted": lambda: (planted(constants=planted_constants.planted_constants()), ["gcc"]),
    "divided": lambda: (planted_sets.divided(), ["set_index"]),
    "a800": lambda: (a800_like(), []),
    "rtx4090": lambda: (rtx4090_like(), []),
    "random": lambda: (random_geometry(3), []),
}
TWINS = tuple(_TWINS)


@shared
def twin_atlas(name):
    blueprint, further = _TWINS[name]()
    return run_probes(Twin(blueprint), [*_PROBES, *further], settings=_QUICK)


def altered(atlas, values, **card):
    """The same atlas with other values for some findings. None makes one inconclusive."""

    def changed(key, finding):
        if key not in values:
            return finding
        return inconclusive("altered") if values[key] is None else measured(values[key], "", "Altered.", "")

    records = {
        name: replace(record, findings={key: changed(key, found) for key, found in record.findings.items()})
        for name, record in atlas.records.items()
    }
    return Atlas(replace(atlas.card, **card), records)


def rivals(atlas, rng):
    """Lines that fight for one L2 set in each partition, and lines that fight for one L1 set."""
    twin = blueprint_of(atlas)
    l2, count = twin.l2, twin.l2.policy.ways * 3 // 4
    lines = GLOBAL_BASE + LINE * np.arange(3 * count * len(l2.slice_fbp) * l2.sets)
    slices, sets = l2.route(physical(atlas, lines)), l2.set_index(physical(atlas, lines))
    first = rng.integers(len(lines))
    homes = {slices[first], l2.copy_slice[slices[first]]} - {-1}
    in_l2 = [lines[(slices == home) & (sets == sets[first])][: 2 * count // len(homes)] for home in homes]
    in_l1 = lines[twin.l1.index(lines) == twin.l1.index(lines[:1])][: twin.l1.policy.ways + 2]
    return np.concatenate(in_l2), in_l1


def random_turn(rng, pools, length):
    """Operations and addresses: plain loads in the L1 set, and everything in the L2 sets."""
    in_l2, in_l1 = pools
    plain = rng.random(length) < 0.35
    ops = np.where(plain, Op.LOAD_L1, rng.choice(4, length, p=[0.6, 0.1, 0.12, 0.18]))
    lines = np.where(
        plain ^ (rng.random(length) < 0.05), rng.choice(in_l1, length), rng.choice(in_l2, length)
    )
    return ops, lines + SECTOR * rng.choice(4, length, p=[0.7, 0.15, 0.1, 0.05])


class Reference:
    """The twin's caches, fed the addresses that the plug-in sees. Its store is the plain one."""

    def __init__(self, atlas):
        self.atlas, self.twin = atlas, blueprint_of(atlas)
        l1, l2 = self.twin.l1, self.twin.l2
        shapes = [
            CacheShape(sets, part.policy.ways, part.policy)
            for part, sets in ((l1, l1.slices * l1.sets), (l2, len(l2.slice_fbp) * l2.sets))
        ]
        self.caches = Caches(atlas.card.sms, *shapes, l1.slices, self.twin.rules)
        self.launch()

    def launch(self):
        self.caches.start_launch(self.twin.l1.data_bytes(None) // LINE // self.twin.l1.slices)

    def served(self, ops, sms, addresses):
        l2, places = self.twin.l2, physical(self.atlas, addresses)
        slices, sets = l2.route(places).astype(int), l2.set_index(places)
        far = self.twin.sm_partition[sms] != l2.slice_partition[slices]
        copies = np.maximum(l2.copy_slice[slices] * l2.sets + sets, -1)
        ops = np.where(ops == Op.STORE, Operator.ST_WB, ops)
        return self.caches.access(
            ops, sms, places, self.twin.l1.index(addresses), slices * l2.sets + sets, copies, far
        )

    def two_sms_a_side(self):
        sides = self.twin.sm_partition
        return np.concatenate([np.flatnonzero(sides == side)[:2] for side in np.unique(sides)])
