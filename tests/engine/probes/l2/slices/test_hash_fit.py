"""The fit on bare labels: timing classes measured on real cards, and planted ones with errors."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gematlas.atlas_data import load
from gematlas.atlas_data.cache.gf2 import span
from gematlas.atlas_data.cache.slice_hash import SliceHash
from gematlas.atlas_data.util.units import LINE, PAGE
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.probes.l2.slices.hash_factors import factored, from_first_slice
from gematlas.engine.probes.l2.slices.hash_fit import fit_hash
from gematlas.engine.probes.l2.slices.hash_score import score
from gematlas.engine.probes.l2.slices.page_fit import (
    ANCHORS,
    anchor_lines,
    fit_pages,
    follow_run,
    with_page_bits,
)
from tests.support import planted_hashes as forms

CAPTURES = np.load(Path(__file__).parents[4] / "fixtures" / "slice_classes.npz")
OWN_CLASS = np.arange(96)


def labels_of(route, frames):
    return route(PAGE * np.asarray(frames)[:, None] + np.arange(0, PAGE, LINE)).astype(np.int16)


def fixed(hash, labels):
    return fit_pages(hash, OWN_CLASS, labels[:, anchor_lines() // LINE])


@pytest.mark.parametrize(
    ("card", "formula", "entries", "partition_mask"),
    [
        ("h100", "(8*w + x0 + 2*x1 + 4*x2) mod 5", 80, 0xB3000),
        ("h200", "(64*w + x0 + 2*x1 + 4*x2 + 8*x3 + 16*x4 + 32*x5) mod 47", 94, 0xAB000),
    ],
)
def test_real_cards_have_a_table_entry_for_each_slice_and_no_more(card, formula, entries, partition_mask):
    hash = fit_hash(CAPTURES[f"{card}_pages"].astype(np.int16))
    assert hash.formula() == f"slice = table[r][{formula}]"
    assert hash.entries == entries
    assert partition_mask in span(hash.row_masks)

    pages = fit_pages(hash, OWN_CLASS, CAPTURES[f"{card}_anchors"].astype(np.int16))
    assert (pages.slices(LINE * CAPTURES[f"{card}_fresh_lines"]) == CAPTURES[f"{card}_fresh"]).all()

    wider = with_page_bits(replace(pages, keys=pages.keys[:64], phases=pages.phases[:64]))
    later, steps = follow_run(replace(pages, hash=wider, keys=pages.keys[64:], phases=pages.phases[64:]))
    assert (wider.address_bits, steps.share, later.frames[0]) == (25, 1.0, 8)


def test_part_of_a_long_rotation_is_not_taken_for_the_whole():
    with pytest.raises(InconclusiveError, match="of 2 pages"):
        fit_hash(CAPTURES["h200_pages"][:2].astype(np.int16))


@pytest.mark.parametrize("route", [forms.h20_form, forms.rtx4090_form, forms.rings(13, 4)])
def test_wrong_and_missing_labels_do_not_reach_the_hash(route):
    rng = np.random.default_rng(0)
    labels = labels_of(route, rng.choice(8000, 12))
    noisy = np.where(rng.random(labels.shape) < 0.03, rng.integers(36, size=labels.shape), labels)
    noisy = np.where(rng.random(labels.shape) < 0.03, -1, noisy).astype(np.int16)
    pages = fixed(fit_hash(noisy[:6]), noisy[6:])
    assert (pages.slices(np.arange(0, 6 * PAGE, LINE)) == labels[6:].ravel()).all()


def test_no_labels_give_no_hash():
    with pytest.raises(InconclusiveError):
        fit_hash(np.full((4, PAGE // LINE), -1, np.int16))


def test_a_page_that_follows_another_hash_stays_unknown():
    hash = fit_hash(labels_of(forms.h20_form, [3, 40]))
    pages = fixed(hash, np.concatenate([labels_of(forms.h20_form, [9]), labels_of(forms.a800_form, [9])]))
    assert (pages.keys >= 0).tolist() == [True, False]
    assert pages.slices(PAGE) == -1


def test_a_page_stays_unknown_when_look_alikes_leave_two_answers():
    labels = labels_of(forms.plain_xor, [5])
    pages = fit_pages(fit_hash(labels), OWN_CLASS // 2, labels[:, anchor_lines() // LINE] // 2)
    assert pages.keys.tolist() == [-1]


def test_anchors_are_few_and_stay_inside():
    assert len(set(anchor_lines())) == ANCHORS == 64
    assert anchor_lines(130, 390).tolist() == [128, 256, 384]


def test_only_look_alikes_may_change_names_in_a_score():
    measured, classes = np.array([0, 1, 2, 3, -1], np.int16), np.array([0, 0, 1, 2])
    assert score(measured, np.array([1, 0, 3, 2, -1], np.int16), classes) == (2, 5)


@settings(max_examples=60, deadline=None)
@given(st.integers(1, 12), st.integers(0, 2), st.integers(0, 2), st.integers(0, 2), st.integers(0, 1 << 30))
def test_factoring_keeps_the_function_up_to_a_key(period, rows, terms, shifts, seed):
    rng = np.random.default_rng(seed)
    masks = [LINE << bit for bit in range(rows + terms + shifts)]
    table = rng.integers(40, size=(1 << rows, period)).astype(np.int16)
    weights, starts = tuple(rng.integers(period, size=terms).tolist()), rng.integers(period, size=1 << shifts)
    row_masks, term_masks, shift_masks = (
        tuple(part.tolist()) for part in np.split(np.array(masks), [rows, rows + terms])
    )
    planted = SliceHash(row_masks, table, 17, 1, term_masks, weights, shift_masks, starts)
    addresses = span(masks)[:, None] + (np.arange(period) << 17)
    whole = planted.slices(addresses)

    found = factored(masks, whole, 17)
    assert any((found.slices(addresses, key) == whole).all() for key in span(masks))
    assert found.entries <= whole.size


def test_a_cards_hash_has_one_form_wherever_the_pages_lay():
    atlas, forms = load("h100"), set()
    frames, slice_class = atlas.l2.sets.frames, atlas.map("slices", "slice_class")
    for first in (264, 379, 1003):
        pages = frames.pages(first + np.arange(400))
        hash = from_first_slice(fit_hash(pages.slices(np.arange(0, 4 * PAGE, LINE)).reshape(4, -1)))
        anchors = PAGE * np.arange(400)[:, None] + anchor_lines()
        fixed = fit_pages(hash, slice_class, slice_class[pages.slices(anchors)])
        assert np.array_equal(fixed.slices(anchors), pages.slices(anchors))
        hash = with_page_bits(fixed)
        forms.add((hash.formula(), hash.masks, hash.table.tobytes()))
    assert len(forms) == 1
