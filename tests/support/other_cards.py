"""Twins of cards that differ from Hopper: full-size ones like real products, and small hostile ones.

Sizes follow the products' data sheets. Their hashes and latencies are invented.
"""

from dataclasses import replace

import numpy as np

from gematlas.atlas_data.util.units import KIB, MIB
from gematlas.engine.devices.twin.blueprint import Noise, Tlb, scrambled
from tests.support.planted import parity, planted, planted_l1, random_masks, xor_bits
from tests.support.planted_constants import planted_constants


def _product(*, l1_shape, unified_kib, carve_outs_kib, capability, reserved_kib=1, **shape):
    """Plants a card with a product's L1 and shared memory, and with constant caches and a TLB."""
    carve_outs = tuple(KIB * size for size in carve_outs_kib)
    l1 = replace(
        planted_l1(np.random.default_rng(0), *l1_shape),
        unified_bytes=unified_kib * KIB,
        carve_outs=carve_outs,
        default_carve_out=carve_outs[0],
    )
    blueprint = planted(l1=l1, ways=16, constants=planted_constants(), tlbs=(Tlb(32, 16 * MIB, 25),), **shape)
    card = replace(
        blueprint.card,
        compute_capability=capability,
        shared_bytes_per_block=max(carve_outs) - reserved_kib * KIB,
        persisting_l2_bytes=blueprint.card.persisting_l2_bytes * blueprint.cache_control,
    )
    return replace(blueprint, card=card)


def t4():
    """Has 4 MiB of L2 in one partition, little shared memory, and neither `discard` nor eviction hints."""
    return _product(
        gpc_sizes=(8,) * 5,
        partitions=1,
        fbps=4,
        slices=8,
        sets=64,
        cache_control=False,
        l1_shape=(4, 32, 4),
        unified_kib=96,
        carve_outs_kib=(32, 64),
        reserved_kib=0,
        capability=(7, 5),
    )


def a100():
    """Has 40 MiB of L2 in two partitions. Its set index is an XOR of address bits."""
    masks = random_masks(np.random.default_rng(0), [7, 9, 16, 17, 18, 19, 20, 21], 22, 34)
    return _product(
        gpc_sizes=(16, 16, 16, 16, 16, 14, 14),
        fbps=5,
        slices=8,
        sets=256,
        set_index=lambda addresses: xor_bits(addresses, masks),
        l1_shape=(4, 64, 6),
        unified_kib=192,
        carve_outs_kib=(8, 16, 32, 64, 100, 132, 164),
        capability=(8, 0),
    )


def rtx4090():
    """Has 72 MiB of L2 in one partition. A slice's addresses hardly fit in its shared memory."""
    return _product(
        gpc_sizes=(12,) * 9 + (10, 10),
        partitions=1,
        fbps=6,
        slices=6,
        sets=1024,
        window_bits=15,
        l1_shape=(4, 64, 4),
        unified_kib=128,
        carve_outs_kib=(8, 16, 32, 64, 100),
        capability=(8, 9),
    )


def b200():
    """Has 126 MiB of L2 in four partitions on two dies."""
    return _product(
        gpc_sizes=(18, 18, 18, 18, 18, 18, 20, 20),
        partitions=4,
        die_crossing=200,
        fbps=3,
        slices=8,
        sets=672,
        l1_shape=(4, 128, 4),
        unified_kib=256,
        carve_outs_kib=(8, 16, 32, 64, 100, 132, 164, 196, 228),
        capability=(10, 0),
    )


def _small(**changes):
    return planted(**{"gpc_sizes": (4,) * 8, "fbps": 2, "slices": 3, "sets": 16} | changes)


def _route_without_closed_form(addresses):
    return 6 * parity(addresses, 0x4B3000) + scrambled(6)(addresses >> 7 << 9)


HOSTILE = {
    "no copies": lambda: _small(copies=False),
    "hash outside the family": lambda: _small(route=_route_without_closed_form),
    "two dies": lambda: _small(partitions=4, die_crossing=200),
    "three partitions": lambda: _small(partitions=3, gpc_sizes=(4,) * 9),
    "short crossing": lambda: _small(crossing=40),
    "short crossing, no copies": lambda: _small(crossing=40, copies=False),
    "noisy": lambda: _small(noise=Noise(cycles=12, outliers=2e-3, share=0.04)),
}
FULL_SIZE = {"t4": t4, "a100": a100, "rtx4090": rtx4090, "b200": b200}
