"""Twins whose set index is a known function of a slice-local address."""

import numpy as np

from gematlas.engine.probes.l2.sets.set_index import ALL_MEMORY
from tests.support.planted import parity, planted, random_masks, xor_bits

QUICK = {
    "slice_hash": {"checks": 2000, "span": 16},
    "geometry": {"slices": 1, "repeats": 8},
    "sets": {"span": 1},
    "set_index": {"slices": 4, "trials": 200, "memory": ALL_MEMORY},
}


def divided(*, seed=0, period=5, xors=3, modulus=5, hashed=2, ways=4, scramble=None, **changes):
    """Two rings of `period` slices. A hashed chunk number's remainder picks the slice, its quotient the set.

    `scramble` replaces the remainder digit with a function of the address.
    """
    rng = np.random.default_rng([seed, 2])
    ring_mask, *chunk_masks = random_masks(rng, [12, 8, 10, 11], 14, 34)
    set_masks = random_masks(rng, range(xors + hashed), xors + hashed, 24)

    def chunk(addresses):
        return (addresses >> 14 << len(chunk_masks)) + xor_bits(addresses, chunk_masks)

    def route(addresses):
        return chunk(addresses) % period + period * parity(addresses, ring_mask)

    def set_index(addresses):
        local = chunk(addresses) // period << 3 | xor_bits(addresses, [1 << 7, 1 << 9, 1 << 13])
        low = xor_bits(local, set_masks[:xors])
        dividend = (local >> xors + hashed << hashed) + xor_bits(local, set_masks[xors:])
        return (scramble(addresses) if scramble else dividend % modulus) << xors | low

    shape = {"fbps": period, "slices": 1, "lookalikes": 0, "sets": modulus << xors, "ways": ways}
    return planted(seed=seed, route=route, set_index=set_index, **shape | changes)
