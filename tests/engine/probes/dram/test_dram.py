import json
import runpy
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data import AtlasError
from gematlas.atlas_data.analysis.what_if import edit
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.dram import bank_function, locate_in_dram
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.array import Array
from gematlas.atlas_data.util.units import GIB, KIB, LINE, PAGE
from gematlas.engine.devices.twin import Twin
from gematlas.engine.devices.twin.blueprint import Noise, scrambled
from gematlas.engine.devices.twin.from_atlas import blueprint_of
from gematlas.engine.measure.check import Outcome, Subject
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.probes.catalogue import PROBES
from gematlas.engine.probes.l2.sets.set_fit import SortedLines, agreement
from gematlas.engine.run.runner import infer, run_probe, run_probes
from gematlas.engine.run.verify import checks_named, run_checks
from tests.support.cli import gematlas
from tests.support.planted import xor_bits
from tests.support.planted_dram import SMALL, planted_dram, probe_dram, with_dram, without_dram
from tests.support.planted_sets import QUICK, divided

ADDRESSES = GIB + LINE * np.random.default_rng(0).integers(14 * GIB // LINE, size=20_000)
NEIGHBOURS = 5 * GIB + LINE * np.arange(20_000)


def same_groups(found, planted, addresses):
    """Tells whether two labellings group the lines of each slice alike."""
    found, planted = (np.unique(labels, return_inverse=True)[1] for labels in (found, planted))
    return agreement(found, SortedLines(addresses, divided().l2.route(addresses), planted)) == 1


def reason(atlas, key):
    assert not atlas.knows(key)
    return atlas.findings[key].reason


def verdicts(atlas, blueprint):
    subject = Subject(ProbeContext(Twin(blueprint), atlas), Path("card.h5"), "twin")
    return {name: verdict.outcome for name, verdict in run_checks(subject, checks_named(["dram"]), 0)}


@pytest.mark.parametrize(
    ("shape", "banks", "row_bytes"),
    [({}, 16, KIB), ({"xors": 5, "column_bits": 4}, 32, 2 * KIB), ({"xors": 3, "modulus": 3}, 24, KIB)],
)
def test_planted_banks_and_rows_come_back_for_all_memory(shape, banks, row_bytes):
    dram = planted_dram(**shape)
    atlas = probe_dram(dram) if shape else with_dram()

    assert (atlas.value("dram.banks"), atlas.value("dram.row_bytes")) == (banks, row_bytes)
    assert atlas.value("dram.row_conflict") == pytest.approx(80, abs=2)
    assert atlas.value("dram.bank_function.conflicts") == 100
    assert atlas.value("dram.bank_function.non_conflicts") == 100
    assert same_groups(locate_in_dram(atlas, ADDRESSES).bank, dram.bank(ADDRESSES), ADDRESSES)
    assert same_groups(locate_in_dram(atlas, NEIGHBOURS).row, dram.row(NEIGHBOURS), NEIGHBOURS)


def test_banks_follow_the_division_of_the_slice_hash_even_if_the_sets_do_not():
    dram, card = planted_dram(), divided(modulus=1, hashed=0)
    masks = [0x10420080, 0x2810200, 0x1042000]
    card = replace(card, dram=dram, l2=replace(card.l2, set_index=lambda lines: xor_bits(lines, masks)))

    atlas = run_probes(Twin(card), ["dram"], settings=QUICK | {"dram": SMALL})

    assert atlas.l2.sets.index.local.period == 1 and atlas.value("dram.row_bytes") == KIB
    assert same_groups(locate_in_dram(atlas, ADDRESSES).bank, dram.bank(ADDRESSES), ADDRESSES)


def test_noise_and_stray_delays_change_no_count():
    atlas = probe_dram(planted_dram(), noise=Noise(cycles=10, outliers=0.02))

    assert (atlas.value("dram.banks"), atlas.value("dram.row_bytes")) == (16, KIB)
    assert atlas.knows("dram.bank_function")


def test_banks_without_a_closed_form_are_counted_and_their_map_is_kept():
    dram = planted_dram(bank=scrambled(16))
    atlas = probe_dram(dram)

    assert atlas.value("dram.banks") == 16 and atlas.knows("dram.row_conflict")
    assert "tell none of the 16 banks apart" in reason(atlas, "dram.bank_function")
    assert not atlas.knows("dram.row_bytes") and bank_function(atlas) is None
    frames, lines, banks = (atlas.map("dram", name) for name in ("line_frame", "line", "line_bank"))
    addresses = (frames.astype(np.int64) * PAGE + lines * LINE % PAGE)[banks >= 0]
    assert len(addresses) > 0.99 * len(banks)
    assert same_groups(banks[banks >= 0], dram.bank(addresses), addresses)


def test_a_function_that_holds_only_in_the_fitted_slices_is_refused():
    dram, fitted = planted_dram(), with_dram().records["dram"].evidence["slice"].data
    route = blueprint_of(without_dram()).l2.route

    def bank(addresses):
        return np.where(np.isin(route(addresses), fitted), dram.bank(addresses), scrambled(16)(addresses))

    atlas = probe_dram(replace(dram, bank=bank))

    assert "the best closed form predicts only" in reason(atlas, "dram.bank_function")
    assert atlas.value("dram.banks") == 16


def test_rows_that_do_not_show_leave_the_bank_function():
    atlas = probe_dram(planted_dram(row=lambda addresses: addresses // LINE))

    assert "share a row" in reason(atlas, "dram.row_bytes")
    located = locate_in_dram(atlas, ADDRESSES)
    assert (located.bank >= 0).all() and (located.row == -1).all()


@pytest.mark.parametrize("cycles", [0, 6])
def test_conflicts_that_drown_in_noise_give_no_banks(cycles):
    atlas = probe_dram(planted_dram(conflict_cycles=cycles))

    for key in ("dram.banks", "dram.row_conflict", "dram.bank_function", "dram.row_bytes"):
        assert "no row conflict shows" in reason(atlas, key)
    assert atlas.knows("dram.refresh.period")


def test_too_few_lines_for_the_banks_give_no_count():
    atlas = probe_dram(planted_dram(xors=6), settings=SMALL | {"lines": 256})

    assert "dram.lines" in reason(atlas, "dram.banks")


def test_without_a_set_index_the_banks_are_still_counted():
    known = without_dram()
    records = {name: record for name, record in known.records.items() if name != "set_index"}
    atlas = probe_dram(planted_dram(), Atlas(known.card, records))

    assert atlas.value("dram.banks") == 16 and atlas.knows("dram.row_conflict", "dram.refresh.period")
    assert "l2.set_index" in reason(atlas, "dram.bank_function")


def test_a_card_without_discard_is_told_so():
    assert "no discard" in reason(probe_dram(planted_dram(), cache_control=False), "dram.banks")


def test_inference_gives_the_same_from_the_stored_evidence(tmp_path):
    atlas_files.save(with_dram(), tmp_path / "card.h5")
    atlas = atlas_files.load(tmp_path / "card.h5")

    assert infer(PROBES["dram"], atlas.records["dram"].evidence, atlas).findings == dict(
        atlas.records["dram"].findings
    )


def test_the_twin_of_an_atlas_gives_its_dram_back():
    atlas, probe = with_dram(), PROBES["dram"]
    context = ProbeContext(Twin(blueprint_of(atlas)), atlas)

    again = atlas.with_record(run_probe(context, probe, probe.configure(SMALL), 1, lambda event: None))

    assert bank_function(again) == bank_function(atlas)
    for key in ("dram.row_conflict", "dram.refresh.period", "dram.refresh.length"):
        assert again.value(key) == pytest.approx(atlas.value(key), rel=0.05)


def test_verify_passes_the_card_and_fails_other_banks_or_rows():
    atlas, dram = with_dram(), planted_dram()
    wider_rows = replace(dram, row=lambda addresses: dram.row(addresses) >> 1)

    assert set(verdicts(atlas, divided(dram=dram)).values()) == {Outcome.PASSED}
    assert verdicts(atlas, divided(dram=planted_dram(xors=5)))["dram.bank_function.conflicts"] == "failed"
    merged = replace(dram, bank=lambda addresses: dram.bank(addresses) >> 1)
    assert verdicts(atlas, divided(dram=merged))["dram.bank_function.non_conflicts"] == "failed"
    assert verdicts(atlas, divided(dram=wider_rows))["dram.row_bytes"] == "failed"


def test_locate_and_the_python_export_give_the_bank_and_row(tmp_path):
    atlas, addresses = with_dram(), ADDRESSES[:50].tolist()
    atlas_files.save(atlas, path := tmp_path / "card.h5")
    expected = [list(place) for place in zip(*locate_in_dram(atlas, addresses), strict=True)]

    places = json.loads(gematlas("locate", path, "--physical", *addresses, "--json").out)["locations"]
    gematlas("export", path, "--format", "python", "-o", tmp_path / "out")
    hashes = runpy.run_path(str(tmp_path / "out" / "hashes.py"))

    assert [[place["bank"], place["row"]] for place in places] == expected
    assert [[hashes["dram_bank"](address), hashes["dram_row"](address)] for address in addresses] == expected
    assert "DRAM bank   DRAM row" in gematlas("locate", path, "0x1F80").out


def test_an_address_outside_the_known_memory_has_no_bank():
    assert [part.tolist() for part in locate_in_dram(with_dram(), [-1, 64 * GIB])] == [[-1, -1]] * 2


def test_an_edited_slice_hash_drops_the_bank_function_and_edited_sets_keep_it():
    rehashed, resized = (edit(with_dram(), change) for change in ({"l2.slices": 16}, {"l2.sets": 80}))

    assert bank_function(rehashed) is None and rehashed.value("dram.banks") == 16
    assert bank_function(resized) == bank_function(with_dram())


def test_a_damaged_bank_function_is_reported():
    record = with_dram().records["dram"]
    masks = Array(record.maps["bank_masks"].data[1:], ("bit", "source"), "mask", "")
    damaged = with_dram().with_record(replace(record, maps={**record.maps, "bank_masks": masks}))

    with pytest.raises(AtlasError, match="bank function is damaged"):
        bank_function(damaged)


@pytest.mark.parametrize(("period", "length"), [(3900, 260), (1900, 260), (7800, 350)])
def test_a_planted_refresh_comes_back(period, length):
    dram = planted_dram(refresh_period_ns=period, refresh_ns=length)
    atlas = probe_dram(dram, noise=Noise(cycles=6, outliers=0.003))

    assert atlas.value("dram.refresh.period") == pytest.approx(period, rel=0.002)
    assert atlas.value("dram.refresh.length") == pytest.approx(length, rel=0.05)


@pytest.mark.parametrize(("outliers", "why"), [(0, "too few to show refresh"), (0.1, "predicts only")])
def test_delays_at_random_times_are_no_refresh(outliers, why):
    atlas = probe_dram(planted_dram(refresh_period_ns=0), noise=Noise(outliers=outliers))

    assert why in reason(atlas, "dram.refresh.period") and why in reason(atlas, "dram.refresh.length")
    assert atlas.value("dram.banks") == 16
