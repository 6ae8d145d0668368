"""Builds the blueprint of the card that an atlas describes.

What the atlas lacks gets a plain stand-in, so that the twin runs. Whatever is probed from a twin is marked
simulated, and its conditions name the stand-ins.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.known_rules import known_rules
from gematlas.atlas_data.util.errors import AtlasError
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.twin.blueprint import (
    AddressFunction,
    Blueprint,
    Ints,
    L2Blueprint,
    Latencies,
    Rates,
    scrambled,
)
from gematlas.engine.devices.twin.constants_from_atlas import constants_of
from gematlas.engine.devices.twin.dram import dram_of
from gematlas.engine.devices.twin.l1_from_atlas import l1_of, tlbs_of, with_l1_rules
from gematlas.engine.devices.twin.l2_copies import assumes_coherence, copy_places

_NEEDS = (schema.GPCS, schema.L2_PARTITIONS, schema.L2_SLICES, schema.L2_FBPS)
_STAND_IN_WAYS = 8
_WITH_STAND_INS = (
    schema.L2_LATENCY_NEAR,
    schema.L2_READ_BANDWIDTH,
    schema.L1_INDEX_BITS,
    schema.L1_UNIFIED_BYTES,
    schema.L1_POLICY,
    schema.L2_SLICE_HASH,
    schema.L2_WAYS,
    schema.L2_SETS,
    schema.L2_SET_INDEX,
    schema.L2_POLICY,
)
"""One finding for each part of the twin that gets a stand-in if the atlas lacks it."""


def blueprint_of(atlas: Atlas) -> Blueprint:
    if not atlas.knows(*_NEEDS):
        raise AtlasError("A twin needs an atlas in which the `topology` and `slices` probes concluded.")
    card, sms = atlas.card, np.arange(atlas.card.sms)
    return Blueprint(
        card=replace(card, identity=f"twin-{card.identity.removeprefix('twin-')}", simulated=True),
        sm_tpc=_ints(atlas, schema.SM_TPC) if atlas.knows(schema.TPCS) else sms // 2,
        sm_gpc=_ints(atlas, schema.SM_GPC),
        sm_partition=_ints(atlas, schema.SM_PARTITION),
        l1=l1_of(atlas),
        tlbs=tlbs_of(atlas),
        l2=_l2(atlas),
        latencies=_latencies(atlas),
        rates=_rates(atlas),
        assumed=_assumed(atlas),
        rules=with_l1_rules(known_rules(atlas), atlas),
        constants=constants_of(atlas),
        dram=dram_of(atlas),
        cache_control=card.compute_capability >= (8, 0),
    )


def _assumed(atlas: Atlas) -> tuple[str, ...]:
    lacking = [key for key in _WITH_STAND_INS if not atlas.knows(key)]
    return (*lacking, *["l2.coherence"] * assumes_coherence(atlas))


def _ints(atlas: Atlas, key: schema.MapKey) -> Ints:
    return atlas.map(key).astype(np.int64)


def _l2(atlas: Atlas) -> L2Blueprint:
    slice_fbp = _ints(atlas, schema.SLICE_FBP)
    ways = atlas.value_or(schema.L2_WAYS, _STAND_IN_WAYS)
    sets = atlas.value_or(schema.L2_SETS, max(1, atlas.card.l2_bytes // LINE // len(slice_fbp) // ways))
    return L2Blueprint(
        slice_partition=_ints(atlas, schema.SLICE_PARTITION),
        slice_fbp=slice_fbp,
        copy_slice=copy_places(atlas),
        sets=sets,
        policy=policy_named(atlas.value_or(schema.L2_POLICY, "lru"), ways),
        route=_route(atlas),
        set_index=_set_index(atlas, sets),
    )


def _set_index(atlas: Atlas, sets: int) -> AddressFunction:
    """Returns the set index. Without one, lines spread over the sets that the known XORs leave open."""
    index, xors = atlas.l2.sets.index, atlas.l2.sets.xors
    if index is not None:
        return index.sets
    if xors is None:
        return scrambled(sets)
    rest = scrambled(sets // xors.count)
    return lambda addresses: rest(addresses) * xors.count + xors.sets(addresses)


def _route(atlas: Atlas) -> AddressFunction:
    """Returns the slice hash. Without one, every page is given the slices of the page that was mapped."""
    if frames := atlas.l2.sets.frames:
        return frames.pages(np.arange(atlas.card.memory_bytes // PAGE)).slices
    if atlas.l2.hash is not None:
        return atlas.l2.hash.slices
    page = np.maximum(atlas.map(schema.LINE_SLICE), 0)
    return lambda addresses: page[addresses % PAGE // LINE]


def _latencies(atlas: Atlas) -> Latencies:
    atomic, load = (atlas.map(key).astype(np.float64) for key in (schema.SLICE_LATENCY, schema.LOAD_LATENCY))
    if atlas.knows(schema.TPCS):
        # What differs within a TPC is the measurement's noise, and the twin adds its own.
        tpc = atlas.map(schema.SM_TPC)
        together = (tpc[:, None] == tpc) / np.bincount(tpc)[tpc]
        atomic, load = together @ atomic, together @ load
    far = atlas.map(schema.SM_PARTITION)[:, None] != atlas.map(schema.SLICE_PARTITION)
    overhead = atlas.value_or(schema.TIMING_OVERHEAD, 10.0)
    near_hit = load[~far].mean() - overhead
    far_atomic = atomic[far].mean() - overhead if far.any() else near_hit
    far_hit = atlas.value_or(schema.L2_LATENCY_FAR, far_atomic)
    near_miss_extra = atlas.value_or(schema.DRAM_LATENCY_NEAR, 2 * near_hit) - near_hit
    return Latencies(
        overhead=overhead,
        shared=overhead + atlas.value_or(schema.SHARED_LATENCY, near_hit / 10),
        l1=overhead + atlas.value_or(schema.L1_LATENCY, near_hit / 8),
        atomic=atomic,
        load=load,
        far_load_extra=far_hit - far_atomic,
        near_miss_extra=near_miss_extra,
        far_miss_extra=atlas.value_or(schema.DRAM_LATENCY_FAR, far_hit + near_miss_extra) - far_hit,
        remote_shared=_remote_shared(atlas),
    )


def _remote_shared(atlas: Atlas) -> NDArray[np.float64] | None:
    if not atlas.knows(schema.SM_TO_SM_LATENCY):
        return None
    finding = atlas.findings[schema.SM_TO_SM_LATENCY]
    cycles = atlas.evidence(finding.evidence).data.astype(np.float64)
    return np.where(cycles > 0, cycles, finding.raw or finding.value)


def _rates(atlas: Atlas) -> Rates:
    card = atlas.card

    def per_cycle(key: schema.Key[float], stand_in: float) -> float:
        return float(1000 * atlas.value(key) / card.sm_clock_mhz) if atlas.knows(key) else stand_in

    curve = schema.SM_BANDWIDTH_CURVE
    pins = card.memory_bus_bits / 4 * card.memory_clock_mhz / card.sm_clock_mhz
    return Rates(
        shared_read=atlas.value_or(schema.SHARED_READ_BANDWIDTH, LINE),
        shared_write=atlas.value_or(schema.SHARED_WRITE_BANDWIDTH, LINE),
        l1_read=atlas.value_or(schema.L1_READ_BANDWIDTH, LINE),
        sm_read=per_cycle(schema.LINK_SM_BANDWIDTH, LINE / 2),
        sm_write=atlas.value_or(schema.L1_WRITE_BANDWIDTH, LINE / 4),
        l2_read=per_cycle(schema.L2_READ_BANDWIDTH, 2 * pins),
        l2_write=per_cycle(schema.L2_WRITE_BANDWIDTH, 2 * pins),
        dram_read=per_cycle(schema.DRAM_READ_BANDWIDTH, pins),
        dram_write=per_cycle(schema.DRAM_WRITE_BANDWIDTH, pins),
        gpc_read=per_cycle(schema.LINK_GPC_BANDWIDTH, np.inf),
        slice_read=per_cycle(schema.LINK_SLICE_BANDWIDTH, np.inf),
        partition_read=per_cycle(schema.LINK_PARTITION_BANDWIDTH, np.inf),
        l2_stream_bytes=atlas.value_or(schema.CARD_BANDWIDTH_KNEE("l2"), None),
        sm_dram_read=float(atlas.map(curve)[-1]) if atlas.has_map(curve) else None,
    )
