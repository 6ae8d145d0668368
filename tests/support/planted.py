"""Blueprints with known answers, for probes to find again."""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.model.card import Card
from gematlas.atlas_data.util.units import GIB, KIB, LINE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import (
    Blueprint,
    L1Blueprint,
    L2Blueprint,
    Latencies,
    Noise,
    Rates,
    scrambled,
)
from gematlas.engine.run.runner import run_probes
from tests.support.shared import shared

OVERHEAD = 8
SECOND_PARTITION_MASK = 0x1A4200
"""With four partitions, the parity under this mask picks the pair of partitions, which may be a die."""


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

    def partition_of(addresses):
        if partitions == 3:
            return (addresses >> 12) % 3
        return xor_bits(addresses, [partition_mask, SECOND_PARTITION_MASK][: partitions // 2])

    def route(addresses):
        place = (
            ((addresses >> window_bits) << len(masks)) + xor_bits(addresses, masks)
        ) % slices_per_partition
        return place + slices_per_partition * partition_of(addresses)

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


def planted_latencies(rng, sm_tpc, sm_gpc, sm_partition, l2, lookalikes, crossings):
    """Sums a wire from each GPC to each FBP, a stub for each TPC and slice, and any crossing."""
    slice_fbp, slice_partition = l2.slice_fbp, l2.slice_partition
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
    atomic = near + 8 + crossings[sm_partition][:, slice_partition]
    copies = l2.copy_table[sm_partition]
    far_load = np.where(copies < 0, atomic + 15, np.take_along_axis(near, copies, axis=1) + 10)
    return Latencies(
        overhead=OVERHEAD,
        shared=OVERHEAD + 22,
        l1=OVERHEAD + 30,
        atomic=atomic,
        load=np.where(far, far_load, near),
        far_load_extra=15,
        near_miss_extra=280,
        far_miss_extra=295,
    )


def planted_copy_slices(partitions, slices):
    """A copy goes to the slice at the same place in the reader's partition."""
    numbers, each = np.arange(slices), slices // partitions
    if partitions <= 2:
        return (numbers + each) % slices if partitions == 2 else np.full(slices, -1)
    readers = np.arange(partitions)[:, None]
    # A write from the home partition reaches the copy in the next partition.
    holders = np.where(readers == numbers // each, (readers + 1) % partitions, readers)
    return holders * each + numbers % each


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
    copies=True,
    crossing=190,
    die_crossing=0,
    route=None,
    set_index=None,
    l1=None,
    **changes,
):
    """Returns a small card. `fbps` is per partition, `slices` is per FBP, and `changes` replace fields.

    A far access takes `crossing` cycles more, and leaves a copy if `copies` is true. With a `die_crossing`,
    the partitions lie on two dies, and an access to the other die takes that many cycles more again.
    """
    rng = np.random.default_rng(seed)
    tpc_gpc = rng.permutation(np.repeat(np.arange(len(gpc_sizes)), np.array(gpc_sizes) // 2))
    sm_tpc = np.repeat(np.arange(len(tpc_gpc)), 2)
    sm_gpc = tpc_gpc[sm_tpc]
    sm_partition = sm_gpc % partitions
    count = partitions * fbps * slices
    slice_fbp = np.arange(count) // slices
    slice_partition = slice_fbp // fbps
    copy_slice = planted_copy_slices(partitions, count) if copies else np.full(count, -1)
    dies = 2 * np.arange(partitions) // partitions
    crossings = crossing * (1 - np.eye(partitions)) + die_crossing * (dies[:, None] != dies)
    l1 = l1 or planted_l1(rng, ways=16)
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
        compute_capability=(8, 0) if changes.get("cache_control", True) else (7, 5),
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
        latencies=planted_latencies(rng, sm_tpc, sm_gpc, sm_partition, l2, lookalikes, crossings),
        rates=Rates(128, 120, 110, 60, 32, l2_rate, l2_rate / 2, l2_rate / 3, l2_rate / 4),
        noise=Noise(outliers=1e-4),
        first_frame=int(rng.integers(1, 500)),
    )
    return replace(blueprint, **changes)


@shared
def small_atlas(*probes):
    """Returns these probes of the default planted card."""
    return run_probes(Twin(planted()), probes)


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
