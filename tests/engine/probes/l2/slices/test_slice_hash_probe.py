from dataclasses import replace

import numpy as np
import pytest

from gematlas.atlas_data import load
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.units import KIB, LINE, PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Noise, scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.l2.slices import slice_hash
from gematlas.engine.probes.l2.slices.checks import check_hash
from gematlas.engine.run.runner import infer, run_probes
from tests.support import planted_hashes as forms
from tests.support.planted import planted, random_geometry
from tests.support.planted_hashes import SMALL, probed, same_grouping, small_card, xor_bits


class Watched(Twin):
    """Remembers its allocations."""

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.buffers = []

    def allocate(self, size):
        self.buffers.append(super().allocate(size))
        return self.buffers[-1]


def true_slices(twin, offsets):
    frames = twin.buffers[0].owner
    return twin.blueprint.l2.route(frames[offsets // PAGE] * PAGE + offsets % PAGE)


@pytest.mark.parametrize(
    ("route", "shape", "period", "window", "entries"),
    [
        (forms.plain_xor, (2, 4, 4), 1, None, 32),
        (forms.h20_form, (2, 6, 8), 3, 128 * KIB, 384),
        (forms.a800_form, (2, 5, 4), 5, 128 * KIB, 320),
        (forms.rtx4090_form, (1, 6, 6), 9, 32 * KIB, 576),
        (forms.rings(5, 16), (2, 5, 8), 5, 128 * KIB, 80),
        (forms.rings(47, 2), (2, 1, 47), 47, 128 * KIB, 94),
        (forms.even_period, (2, 2, 6), 3, None, 28),  # the factor of two becomes an XOR bit
        (forms.shifted, (2, 2, 7), 7, 128 * KIB, 36),
    ],
    ids=["xor", "h20", "a800", "rtx4090", "period 5", "period 47", "even period", "shifts"],
)
def test_a_planted_hash_comes_back_from_scattered_pages(route, shape, period, window, entries):
    partitions, fbps, slices = shape
    twin = Watched(planted(route=route, partitions=partitions, fbps=fbps, slices=slices, shuffled_pages=True))
    atlas = run_probes(twin, ["slice_hash"], settings={"slice_hash": SMALL})

    assert atlas.value("l2.lookalike_slices") > 0
    assert atlas.value("l2.slice_hash.period") == period
    assert atlas.value("l2.slice_hash.entries") <= entries
    assert window is None or atlas.value("l2.slice_hash.window") == window
    assert atlas.findings["l2.slice_hash"].held_out == SMALL["checks"]
    assert not atlas.knows("l2.slice_hash.address_bits")
    offsets = np.arange(0, atlas.l2.size, 3 * LINE)
    assert same_grouping(atlas.l2.locate(offsets).slice, true_slices(twin, offsets))


@pytest.mark.parametrize("seed", [1, 2, 7])
def test_the_hash_of_a_random_geometry_comes_back(seed):
    twin = Watched(random_geometry(seed))
    atlas = run_probes(twin, ["slice_hash"], settings={"slice_hash": SMALL})
    offsets = np.arange(0, atlas.l2.size, 5 * LINE)
    assert same_grouping(atlas.l2.locate(offsets).slice, true_slices(twin, offsets))


@pytest.mark.parametrize("route", [scrambled(24), forms.constant_per_window], ids=["random", "per window"])
def test_a_hash_without_a_closed_form_is_inconclusive(route):
    atlas = probed(planted(route=route), pages=8)
    assert "no XOR masks" in atlas.findings["l2.slice_hash"].reason
    assert atlas.l2.hash is None
    assert atlas.l2.locate([0, PAGE]).slice.tolist() == [atlas.map("slices", "line_slice")[0], -1]


def test_a_form_that_holds_only_where_it_was_fitted_is_inconclusive():
    def route(addresses):
        """Far up in memory, two look-alikes change places: latency alone would never notice."""
        slices = forms.rings(3, 8)(addresses)
        return slices ^ ((slices < 2) & (addresses >= 32 * PAGE))

    atlas = probed(planted(route=route, first_frame=0), pages=8)
    finding = atlas.findings["l2.slice_hash"]
    assert not finding.conclusive
    assert 0.9 < finding.agreement < 0.99


def test_contiguous_pages_give_the_masks_above_the_page():
    blueprint = planted(route=forms.rings(3, 8), sets=512, first_frame=77)
    blueprint = replace(blueprint, noise=Noise(cycles=1.0))
    atlas = probed(blueprint, span=256)
    bits, hash = atlas.value("l2.slice_hash.address_bits"), atlas.l2.hash
    assert bits >= 25
    addresses = np.random.default_rng(0).integers(1 << bits, size=5000)
    assert same_grouping(xor_bits(addresses, hash.masks), xor_bits(addresses, forms.SEVEN))
    assert (atlas.l2.pages.frames == 77 % (1 << bits - 21) + np.arange(96)).all()


def test_a_later_process_keeps_the_numbering_of_the_slice_map(tmp_path):
    blueprint, file = small_card()[0], tmp_path / "card.h5"
    first, later = Watched(blueprint, 1), Watched(blueprint, 2)
    run_probes(first, ["slices"], file)
    run_probes(later, ["slice_hash"], file, settings={"slice_hash": SMALL})
    atlas, page = load(file), np.arange(0, PAGE, LINE)

    located = atlas.l2.locate(page).slice
    assert (located != atlas.map("slices", "line_slice")).any()
    assert same_grouping(
        np.r_[atlas.map("slices", "line_slice"), located],
        np.r_[true_slices(first, page), true_slices(later, page)],
    )
    assert (atlas.map("slice_hash", "line_slice") == located).mean() > 0.999


def test_stored_evidence_gives_the_same_result(tmp_path):
    atlas_files.save(small_card()[1], tmp_path / "card.h5")
    atlas = load(tmp_path / "card.h5")
    record = atlas.records["slice_hash"]
    again = infer(slice_hash.PROBE, record.evidence, atlas)
    assert again.findings == record.findings
    assert all((array.data == record.maps[name].data).all() for name, array in again.maps.items())
    assert atlas.l2.hash.equations() == small_card()[1].l2.hash.equations()


def test_the_twin_of_an_atlas_has_its_hash():
    atlas = small_card()[1]
    twin = Twin(blueprint_of(atlas))
    assert check_hash(ProbeContext(twin, atlas), 4000, 16 * PAGE).share >= 0.999
    again = run_probes(twin, ["slice_hash"], settings={"slice_hash": SMALL})
    assert again.value("l2.slice_hash") == atlas.value("l2.slice_hash")


@pytest.mark.parametrize(
    ("apart", "common", "own"), [(1.8, 2.0, 0.7), (3.0, 0.0, 2.0)], ids=["drift", "retry"]
)
def test_latencies_that_moved_since_the_slice_map_do_not_merge_close_slices(tmp_path, apart, common, own):
    blueprint = planted(route=forms.rings(3, 8), lookalikes=0, noise=Noise(cycles=0.5))
    atomic = blueprint.latencies.atomic.copy()
    atomic[:, 1::4] = atomic[:, 0::4] + apart
    moved = atomic + common + own * (np.arange(24) == 0)
    before, after = (
        replace(blueprint, latencies=replace(blueprint.latencies, atomic=a)) for a in (atomic, moved)
    )
    run_probes(Twin(before), ["slices"], tmp_path / "card.h5")
    twin = Watched(after)
    atlas = run_probes(twin, ["slice_hash"], tmp_path / "card.h5", settings={"slice_hash": SMALL})

    assert atlas.value("l2.lookalike_slices") == 0
    assert atlas.findings["l2.slice_hash"].agreement == 1
    assert (atlas.l2.locate(np.arange(0, PAGE, LINE)).slice == atlas.map("slices", "line_slice")).all()
    assert len(twin.buffers) == (3 if common else 5)


def test_a_large_buffer_serves_the_fit_as_well_as_the_views():
    twin = Watched(planted(route=forms.rings(3, 8)))
    atlas = run_probes(twin, ["slice_hash"], settings={"slice_hash": SMALL | {"pages": 8}})

    evidence = atlas.records["slice_hash"].evidence
    assert atlas.findings["l2.slice_hash"].agreement == 1 and len(twin.buffers) == 2
    assert np.array_equal(evidence["fitted_slices"].data[:1], evidence["shown_slices"].data)
