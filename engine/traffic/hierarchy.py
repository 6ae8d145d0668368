"""The caches of an atlas, as the traffic model sees them. The twin is built from the same blueprint."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.util.units import LINE
from gematlas.engine.caches.levels import CacheShape, L1Caches, L2Cache
from gematlas.engine.devices.twin.blueprint import Blueprint, L2Blueprint, scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.devices.twin.l2_copies import assumes_coherence
from gematlas.engine.traffic.options import Control, TrafficError
from gematlas.engine.traffic.results import Numbers

_CONTROL_NOTES = {
    Control.RANDOM_HASH: "This is a control: a random hash replaces the atlas's slice hash and set index.",
    Control.PLAIN_CACHE: "This is a control: one plain LRU cache with a random hash replaces the atlas's L2.",
}


class Hierarchy:
    """Says where each line lives, and makes empty caches of the atlas's shape."""

    def __init__(self, atlas: Atlas, control: Control | None = None) -> None:
        for key in (schema.GPCS, schema.L2_PARTITIONS, schema.L2_SLICES, schema.L2_FBPS):
            if not atlas.knows(key):
                raise TrafficError(
                    f"Traffic cannot be explained without the finding {key}. Run the `{key.probe}` probe."
                )
        blueprint = _as_control(blueprint_of(atlas), control)
        if {blueprint.rules.l1_line_bytes, blueprint.rules.l2_line_bytes} != {LINE}:
            raise TrafficError(
                f"The traffic model needs lines of {LINE} B in L1 and L2, and this atlas has others."
            )
        self.atlas, self.l1, self.l2, self.rules = atlas, blueprint.l1, blueprint.l2, blueprint.rules
        self.sm_tpc, self.sm_gpc, self.sm_partition = (
            blueprint.sm_tpc,
            blueprint.sm_gpc,
            blueprint.sm_partition,
        )
        self.sms, self.gpcs = len(self.sm_gpc), int(self.sm_gpc.max()) + 1
        self.slices = len(self.l2.slice_partition)
        self.assumptions = (*_stand_ins(atlas, blueprint), *([_CONTROL_NOTES[control]] if control else []))

    @property
    def partition_lines(self) -> Numbers:
        """How many lines each partition of L2 holds."""
        return np.bincount(self.l2.slice_partition) * self.l2.sets * self.l2.policy.ways

    def l1_bytes(self, resident: int, shared_bytes: int) -> int:
        """Returns the room that is left for L1 beside the shared memory of an SM's resident blocks."""
        card = self.atlas.card
        reserved = max(card.shared_bytes_per_sm - card.shared_bytes_per_block, 0)
        tag_bytes = self.l1.slices * self.l1.sets * self.l1.policy.ways * LINE
        return min(max(self.l1.data_bytes(resident * (shared_bytes + reserved)), 0), tag_bytes)

    def empty_l1(self, data_bytes: int) -> L1Caches:
        """Each GPC is a group that one thread runs."""
        shape = CacheShape(self.l1.slices * self.l1.sets, self.l1.policy.ways, self.l1.policy)
        caches = L1Caches(self.sms, shape, self.l1.slices, self.rules, _seeds(self.gpcs))
        caches.set_capacity(data_bytes // LINE // self.l1.slices)
        return caches

    def empty_l2(self, groups: int) -> L2Cache:
        shape = CacheShape(self.slices * self.l2.sets, self.l2.policy.ways, self.l2.policy)
        return L2Cache(shape, self.rules, _seeds(groups))


def _seeds(count: int) -> list[int]:
    return [int(seed) for seed in np.random.default_rng(0).integers(1, 1 << 30, count)]


def _as_control(blueprint: Blueprint, control: Control | None) -> Blueprint:
    if control is None:
        return blueprint
    l2 = _randomly_hashed(blueprint.l2)
    if control is Control.RANDOM_HASH:
        return replace(blueprint, l2=l2)
    nowhere, rules = np.zeros_like(l2.slice_partition), blueprint.rules
    return replace(
        blueprint,
        l2=replace(
            l2, slice_partition=nowhere, copy_slice=nowhere - 1, policy=policy_named("lru", l2.policy.ways)
        ),
        sm_partition=np.zeros_like(blueprint.sm_partition),
        rules=replace(
            rules, coherence=Rules().coherence, dirty_reprieve=False, evict_first=False, evict_last_ways=0
        ),
    )


def _randomly_hashed(l2: L2Blueprint) -> L2Blueprint:
    place = scrambled(len(l2.slice_partition) * l2.sets)
    return replace(
        l2,
        route=lambda addresses: place(addresses) // l2.sets,
        set_index=lambda addresses: place(addresses) % l2.sets,
        copy_set_index=None,
    )


def _stand_ins(atlas: Atlas, blueprint: Blueprint) -> Iterator[str]:
    """Yields a sentence for each part of the hierarchy that the atlas has not measured."""
    l1, l2 = blueprint.l1, blueprint.l2
    stand_ins = [
        (schema.L2_SLICE_HASH, "every page is taken to spread over the slices as the one mapped page does"),
        (schema.L2_WAYS, f"L2 is taken to have {l2.policy.ways} ways"),
        (schema.L2_SET_INDEX, "lines are taken to spread at random over the sets of a slice"),
        (schema.L2_POLICY, "L2 is taken to be LRU"),
        (schema.L1_INDEX_BITS, f"L1 is taken to have {l1.sets} sets of {l1.policy.ways} ways"),
        (schema.L1_UNIFIED_BYTES, "L1's size is estimated from that of shared memory"),
        (schema.L1_POLICY, "L1 is taken to be LRU"),
        (schema.LINK_SM_BANDWIDTH, "the least time ignores how few SMs do the reading"),
    ]
    for key, stand_in in stand_ins:
        if not atlas.knows(key):
            yield f"The atlas lacks {key}, which the `{key.probe}` probe finds, so {stand_in}."
    if assumes_coherence(atlas):
        yield (
            "The atlas lacks results of the `coherence` probe, so a far read is taken to leave a copy, which "
            "is kept coherent by default rules."
        )
    if not atlas.has_map(schema.L1_OPERATOR_EFFECTS):
        yield "The atlas lacks the results of the `l1_operators` probe, so only loads are taken to use L1."
