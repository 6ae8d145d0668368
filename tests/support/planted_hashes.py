"""Slice hashes with known answers, written without the product's model of them."""

import functools

import numpy as np

from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import scrambled
from gematlas.engine.run.runner import run_probes
from tests.support.planted import planted, xor_bits
from tests.support.shared import shared

SMALL = {"checks": 4000, "span": 64, "shown": 1}


def _above_the_page(masks):
    rng = np.random.default_rng(len(masks))
    return [mask | int(rng.integers(1 << 13)) << 21 for mask in masks]


SEVEN = _above_the_page([0x30100, 0x10400, 0x30800, 0x151100, 0x1B2400, 0xC4800, 0xAB000])
SIX = _above_the_page([0x110100, 0x68400, 0x190800, 0xA1100, 0x152400, 0xCC800])


def plain_xor(addresses):
    return xor_bits(addresses, SEVEN[2:])


def h20_form(addresses):
    """Two of eight logical FBPs fold onto a pair of the six real ones, the next pair in each window."""
    logical = xor_bits(addresses, SEVEN)
    partition, fbp, place = logical >> 6, logical >> 3 & 7, logical & 7
    folded = fbp >= 6
    fbp = np.where(folded, (fbp ^ 6) + 2 * ((addresses >> 17) % 3), fbp)
    return 48 * partition + 8 * fbp + (place ^ 4 * folded)


def a800_form(addresses):
    logical = xor_bits(addresses, SEVEN[1:])
    partition, fbp, place = logical >> 5, logical >> 2 & 7, logical & 3
    return 20 * partition + 4 * np.where(fbp < 5, fbp, (fbp + 3 * (addresses >> 17)) % 5) + place


def rtx4090_form(addresses):
    logical = xor_bits(addresses, SIX)
    return np.where(logical < 36, logical, (logical + 28 * (addresses >> 15)) % 36)


def rings(period, rows):
    """The XOR bits count on from the window's number, and the remainder picks a slice of one ring."""

    def route(addresses):
        row, count = divmod(xor_bits(addresses, SEVEN), 128 // rows)
        return period * row + ((addresses >> 17) * (128 // rows) + count) % period

    return route


def even_period(addresses):
    return 6 * xor_bits(addresses, SEVEN[5:]) + ((addresses >> 17) + xor_bits(addresses, SEVEN[:3])) % 6


def shifted(addresses):
    """No sum of weights gives these starts."""
    starts = np.array([0, 5, 1, 1, 6, 2, 4, 0])[xor_bits(addresses, SEVEN[:3])]
    return 7 * xor_bits(addresses, SEVEN[5:]) + ((addresses >> 17) + starts) % 7


def constant_per_window(addresses):
    """A map in disguise: each window is the same, up to a constant that follows no rule."""
    return (xor_bits(addresses, SEVEN[:5]) ^ scrambled(32)(addresses >> 17 << 17)) % 24


def probed(blueprint, seed=0, **settings):
    return run_probes(Twin(blueprint, seed), ["slice_hash"], settings={"slice_hash": SMALL | settings})


def small_card():
    """A blueprint with scattered pages and look-alike slices, and its atlas."""
    return _small_blueprint(), _small_atlas()


@functools.cache
def _small_blueprint():
    return planted(route=rings(5, 4), fbps=5, slices=2, shuffled_pages=True)


@shared
def _small_atlas():
    return probed(_small_blueprint())


def same_grouping(found, truth):
    """Whether two labellings differ only in their names."""
    pairs = np.unique(np.stack([np.ravel(found), np.ravel(truth)]), axis=1)
    return pairs.min() >= 0 and len(set(pairs[0])) == len(set(pairs[1])) == pairs.shape[1]
