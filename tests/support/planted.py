"""Blueprints with known answers, for probes to find again."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.util.units import GIB, KIB, LINE
from gematlas.engine.devices.twin.blueprint import (
    Blueprint,
    L1Blueprint,
    L2Blueprint,
    Latencies,
    Noise,
    Rates,
    scrambled,
)

OVERHEAD = 8


def parity(addresses, mask):
    return (np.bitwise_count(addresses & mask) & 1).astype(np.int64)


def xor_bits(addresses, masks):
    return sum(parity(addresses, mask) << bit for bit, mask in enumerate(masks))


def random_masks(rng, pivots, low, high):
    """Independent masks: each has one pivot bit of its own, and random bits from `low` up to `high`."""
    others = ((1 << high) - (1 << low)) & ~sum(1 << bit for bit in pivots)
    return [1 << bit | int(rng.integers(1 << high)) & others for bit in pivots]


def folded_route(rng, partition_mask, partitions, slices_per_partition, window_bits):
    """XOR bits number a window's granules, and the granule count modulo the slices picks one."""
    masks = random_masks(rng, [bit for bit in (8, 10, 11, 13, 14, 15) if bit < window_bits], 12, 34)

    def route(addresses):
        place = (
            ((addresses >> window_bits) << len(masks)) + xor_bits(addresses, masks)
        ) % slices_per_partition
        return place + (partitions - 1) * slices_per_partition * parity(addresses, partition_mask)

    return route


def planted_l1(rng, slices=4, sets=16, ways=4, policy="lru"):
    bits = (slices * sets).bit_length() - 1
    masks = random_masks(rng, range(7, 7 + bits), 7 + bits, 40)
    tags = slices * sets * ways * LINE
    return L1Blueprint(
        slices=slices,
        sets=sets,
        policy=policy_named(policy, ways),
        index=lambda addresses: xor_bits(addresses, masks),
        unified_bytes=tags + 7 * KIB,
        carve_outs=(8 * KIB, 16 * KIB, *(size * KIB for size in (32, 64, 100) if size * KIB <= tags)),
        default_carve_out=16 * KIB if tags > 64 * KIB else 8 * KIB,
    )


def planted_latencies(rng, sm_tpc, sm_gpc, sm_partition, slice_fbp, slice_partition, copy_slice, lookalikes):
    """A wire from each GPC to each FBP, plus each TPC's and each slice's own way to its end."""
    wires = rng.uniform(0, 40, (sm_gpc.max() + 1, slice_fbp.max() + 1))
    first_of_fbp = np.searchsorted(slice_fbp, slice_fbp)
    own_way = 7.0 * (np.arange(len(slice_fbp)) - first_of_fbp)
    for first in np.unique(first_of_fbp)[:lookalikes]:
        own_way[first + 1] = own_way[first]
    tpc_rank = np.array(
        [len(set(sm_tpc[(sm_gpc == gpc) & (sm_tpc < tpc)])) for tpc, gpc in zip(sm_tpc, sm_gpc, strict=True)]
    )
    near = 240 + wires[sm_gpc][:, slice_fbp] + 1.5 * tpc_rank[:, None] + own_way
    far = sm_partition[:, None] != slice_partition
    return Latencies(
        overhead=OVERHEAD,
        shared=OVERHEAD + 22,
        l1=OVERHEAD + 30,
        atomic=near + 8 + 190 * far,
        load=np.where(far, near[:, copy_slice] + 10, near),
        far_load_extra=15,
        near_miss_extra=280,
        far_miss_extra=295,
    )


def planted(
    *,
    seed=0,
    gpc_sizes=(4, 4, 6, 4),
    partitions=2,
    fbps=3,
    slices=4,
    sets=32,
    ways=8,
    policy="lru",
    partition_mask=0x4B3000,
    window_bits=17,
    lookalikes=2,
    route=None,
    set_index=None,
    l1=None,
    **changes,
):
    """A small card. `fbps` is per partition, `slices` per FBP; `changes` replace the blueprint's fields."""
    rng = np.random.default_rng(seed)
    tpc_gpc = rng.permutation(np.repeat(np.arange(len(gpc_sizes)), np.array(gpc_sizes) // 2))
    sm_tpc = np.repeat(np.arange(len(tpc_gpc)), 2)
    sm_gpc = tpc_gpc[sm_tpc]
    sm_partition = sm_gpc % partitions
    count = partitions * fbps * slices
    slice_fbp = np.arange(count) // slices
    slice_partition = slice_fbp // fbps
    copy_slice = (np.arange(count) + count // 2) % count if partitions == 2 else np.full(count, -1)
    l1 = l1 or planted_l1(rng)
    l2 = L2Blueprint(
        slice_partition=slice_partition,
        slice_fbp=slice_fbp,
        copy_slice=copy_slice,
        sets=sets,
        policy=policy_named(policy, ways) if isinstance(policy, str) else policy,
        route=route or folded_route(rng, partition_mask, partitions, fbps * slices, window_bits),
        set_index=set_index or scrambled(sets),
    )
    l2_bytes = count * sets * ways * LINE
    card = Card(
        name="Planted card",
        identity=f"planted-{seed}",
        simulated=True,
        compute_capability=(8, 0),
        sms=len(sm_gpc),
        l2_bytes=l2_bytes,
        memory_bytes=16 * GIB,
        memory_bus_bits=64 * partitions * fbps,
        sm_clock_mhz=1400,
        memory_clock_mhz=1200,
        shared_bytes_per_sm=max(l1.carve_outs),
        shared_bytes_per_block=max(l1.carve_outs) - KIB,
        registers_per_sm=65536,
        threads_per_sm=2048,
        blocks_per_sm=32,
        persisting_l2_bytes=l2_bytes // 2,
    )
    l2_rate = 30.0 * card.sms
    blueprint = Blueprint(
        card=card,
        sm_tpc=sm_tpc,
        sm_gpc=sm_gpc,
        sm_partition=sm_partition,
        l1=l1,
        l2=l2,
        latencies=planted_latencies(
            rng, sm_tpc, sm_gpc, sm_partition, slice_fbp, slice_partition, copy_slice, lookalikes
        ),
        rates=Rates(128, 120, 110, 60, 32, l2_rate, l2_rate / 2, l2_rate / 3, l2_rate / 4),
        noise=Noise(outliers=1e-4),
        first_frame=int(rng.integers(1, 500)),
    )
    return replace(blueprint, **changes)


def a800_like(**changes):
    shape = {"gpc_sizes": (16, 16, 16, 16, 16, 14, 14), "fbps": 5, "slices": 4, "partition_mask": 0x155000}
    return planted(**shape | changes)


def rtx4090_like(**changes):
    shape = {"gpc_sizes": (12,) * 9 + (10, 10), "partitions": 1, "fbps": 6, "slices": 6, "window_bits": 15}
    return planted(**shape | changes)


def random_geometry(seed, **changes):
    rng = np.random.default_rng([seed, 1])
    shape = {
        "seed": seed,
        "gpc_sizes": tuple(2 * rng.integers(2, 6, rng.integers(6, 9))),
        "partitions": int(rng.integers(1, 3)),
        "fbps": int(rng.integers(2, 7)),
        "slices": int(rng.integers(2, 9)),
        "partition_mask": int(rng.integers(1 << 9)) << 13 | 1 << 12,
        "shuffled_pages": True,
    }
    return planted(**shape | changes)
