"""Hashes drawn at random come back from good labels. Bad ones give no hash rather than a wrong one."""

from collections import Counter
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.gf2 import span
from gematlas.atlas_data.cache.set_index import Parity
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.devices.twin.blueprint import Noise
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l1.index_fit import fit_masks
from gematlas.engine.probes.l2.sets.set_fit import SortedLines, fit_set_index
from gematlas.engine.probes.l2.slices.checks import MIN_AGREEMENT
from gematlas.engine.probes.l2.slices.hash_fit import fit_hash
from gematlas.engine.probes.l2.slices.page_fit import anchor_lines, fit_pages
from tests.support.planted import planted, random_masks, xor_bits
from tests.support.planted_hashes import probed, same_grouping

RNGS = st.integers(0, 1 << 30).map(np.random.default_rng)
PERIODS = st.sampled_from([1, 3, 5, 7, 11, 13])
IN_PAGE = np.arange(0, PAGE, LINE)
bundled = cache(load)


def random_route(rng, period, rows=2, terms=3):
    """As on the cards: XORs choose a ring of slices, and a hashed chunk's remainder one slice of it."""
    window = int(rng.integers(15, 18))
    masks = random_masks(rng, rng.permutation(range(8, 15))[: rows + terms].tolist(), 8, 34)

    def route(addresses):
        chunk = (addresses >> window << terms) + xor_bits(addresses, masks[rows:])
        return period * xor_bits(addresses, masks[:rows]) + chunk % period

    return route


def spoilt(rng, labels, share):
    """This share is drawn anew."""
    return np.where(
        rng.random(labels.shape) < share, rng.integers(labels.max() + 1, size=labels.shape), labels
    )


def fitted_and_true_slices(rng, period, pages, wrong):
    """On four pages that the fit has not seen."""
    labels = random_route(rng, period)(PAGE * rng.choice(8000, (pages + 4, 1)) + IN_PAGE).astype(np.int16)
    hash = fit_hash(spoilt(rng, labels[4:], wrong).astype(np.int16))
    fresh = fit_pages(hash, np.arange(4 * period), labels[:4, anchor_lines() // LINE])
    return fresh.slices(np.arange(0, 4 * PAGE, LINE)), labels[:4].ravel()


@settings(max_examples=8)
@given(RNGS, PERIODS, st.sampled_from([0, 0.01, 0.03]))
def test_a_slice_hash_comes_back(rng, period, wrong):
    assert np.array_equal(*fitted_and_true_slices(rng, period, 6, wrong))


def test_a_hash_from_few_or_bad_pages_is_right_or_fails_the_probes_test_by_far():
    outcomes = Counter()

    @settings(max_examples=8)
    @given(RNGS, st.sampled_from([5, 13, 23]), st.integers(1, 2), st.sampled_from([0, 0.03, 0.06, 0.3]))
    def fit(rng, period, pages, wrong):
        try:
            found, truth = fitted_and_true_slices(rng, period, pages, wrong)
        except InconclusiveError:
            outcomes["inconclusive"] += 1
            return
        outcomes["right"] += np.array_equal(found, truth)
        assert np.array_equal(found, truth) or (found != truth).mean() > 5 * (1 - MIN_AGREEMENT)

    fit()
    assert outcomes["right"] and outcomes["inconclusive"]


@pytest.mark.parametrize(
    ("noise", "repeats", "concludes"),
    [(Noise(12), 16, True), (Noise(3, 0.01), 2, True), (Noise(3, 0.3), 2, False)],
)
def test_the_probe_on_a_noisy_card_finds_the_hash_or_says_why_not(noise, repeats, concludes):
    rng = np.random.default_rng(repeats)
    blueprint = planted(route=random_route(rng, 5), fbps=5, slices=2, lookalikes=0)
    blueprint = replace(blueprint, noise=noise, first_frame=0)
    atlas = probed(blueprint, pages=4, repeats=repeats, checks=2000, span=16)
    assert atlas.knows("l2.slice_hash") == concludes
    if concludes:
        addresses = LINE * rng.integers(atlas.l2.size // LINE, size=5000)
        assert same_grouping(atlas.l2.locate(addresses).slice, blueprint.l2.route(addresses))


@given(RNGS, st.integers(4, 10), st.integers(22, 47))
@settings(max_examples=8)
def test_an_l1_index_comes_back(rng, bits, reach):
    masks = random_masks(rng, range(7, 7 + bits), 7, reach)
    addresses = np.array([0, *(1 << np.arange(21, reach))])[:, None] + IN_PAGE
    found, covered = fit_masks(addresses[xor_bits(addresses, masks) == 0], PAGE)
    assert (set(span(found).tolist()), covered) == (set(span(masks).tolist()), reach)


def fitted_and_true_sets(rng, card, lines, wrong):
    """The card's own division of the address under random XORs, scored on fresh lines of one slice."""
    l2 = bundled(card).l2
    masks = random_masks(rng, range(5), 5, 13)
    parities = [Parity(mask, 0) for mask in masks]
    planted_index = replace(l2.sets.index, bits=tuple(parities[:3]), digit_bits=tuple(parities[3:]))
    pages = l2.sets.frames.pages(np.arange(2048))
    addresses = LINE * rng.integers(pages.size // LINE, size=lines * bundled(card).value("l2.slices") // 4)
    slices = pages.slices(addresses).astype(np.int64)
    seen, fresh = addresses[slices < 4], addresses[slices == 4]
    sets = spoilt(rng, planted_index.sets(seen), wrong)
    found = fit_set_index(l2.sets.frames, SortedLines(seen, slices[slices < 4], sets), planted_index.count)
    return found.sets(fresh), planted_index.sets(fresh)


@settings(max_examples=4)
@given(RNGS, st.sampled_from(["h100", "h200"]))
def test_a_set_index_comes_back(rng, card):
    assert same_grouping(*fitted_and_true_sets(rng, card, 8000, 0))


@pytest.mark.parametrize(
    ("lines", "wrong", "min_sets"),
    [(8000, 0.002, 40), (8000, 0.05, 1), (8000, 1, 1), (300, 0, 1), (1000, 0.01, 1)],
)
def test_few_or_bad_lines_give_part_of_a_set_index_but_never_split_a_set(lines, wrong, min_sets):
    found, truth = fitted_and_true_sets(np.random.default_rng(lines), "h100", lines, wrong)
    assert len(set(zip(truth.tolist(), found.tolist(), strict=True))) == len(set(truth.tolist()))
    assert len(set(found.tolist())) >= min_sets
