"""The questions of docs/guide/exploring.md, each answered by pointing and clicking."""

import json
import re

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gematlas.app.views.colours import ramp
from gematlas.app.views.marks import Frames
from gematlas.atlas_data import load
from gematlas.atlas_data.cache.policies import policy_named
from gematlas.atlas_data.cache.sequences import parse
from gematlas.atlas_data.model.hash_equations import physical_address_of
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.units import GIB, KIB, LINE
from gematlas.engine.run.replay import Replay
from tests.app.views.wired import ATOMIC, LINE_SLICE, SLICE_FBP, changed, wired
from tests.support.gestures import (
    PATIENCE_MS,
    choose,
    click,
    click_at,
    click_cell,
    click_on,
    enter,
    open_file,
    open_page,
    rows_of,
    settle,
    sheet_of,
    spot,
    turn_wheel,
)


@pytest.fixture(scope="module")
def card():
    return load("h100")


@pytest.fixture
def real(window):
    open_file(window, "h100")
    return window


def show_instead(window, atlas):
    atlas_files.save(atlas, "changed.h5")
    open_file(window, "changed.h5")


def colour_of(page, tip):
    figure = settle(page)
    corner = spot(page, tip).area.adjusted(3, 3, 0, 0).topLeft()
    pixel = figure.mapFromScene(figure.plots[0].vb.mapViewToScene(corner))
    return list(figure.grab().toImage().pixelColor(pixel).toTuple()[:3])


def outlined(page, plot=0):
    """The top left corner of each outlined cell, mark by mark."""
    marks = [item for item in page.figure.plots[plot].items if isinstance(item, Frames)]
    return [[(cell.x(), cell.y()) for cell in mark.cells] for mark in marks]


def test_how_is_this_card_wired(window):
    page = open_page(window, "topology")
    plain = colour_of(page, "slice 0 ")
    click_on(page, "SM 2 ")
    assert spot(page, "slice 7 ").tip.endswith(f"{ATOMIC[2, 7]:.1f} cycles from SM 2")
    assert (colour_of(page, "slice 0 "), colour_of(page, "slice 7 ")) == (
        ramp()[0].tolist(),
        ramp()[-1].tolist(),
    )
    click_on(page, "slice 5 ")
    assert spot(page, "SM 6 ").tip.endswith(f"{ATOMIC[6, 5]:.1f} cycles from slice 5")
    assert outlined(open_page(window, "matrix")) == [[(5, 0)]]
    click_on(open_page(window, "topology"), "slice 5 ")
    assert colour_of(page, "slice 0 ") == plain


def test_missing_units_are_visible(window):
    assert "dotted outline" not in open_page(window, "topology").figure.text
    show_instead(window, changed(wired(), "slices", slice_fbp=[0, 0, 0, 1, 2, 2, 3, 3]))
    vacant = [item.tip[:5] for item in sheet_of(window.pages["topology"]).spots if "fewer slices" in item.tip]
    assert vacant == ["FBP 1", "FBP 1", "FBP 2", "FBP 3"]


def test_where_does_this_address_live(real, card):
    offset = 0x1234_5680
    partition, fbp, slice_, set_ = (int(part[0]) for part in card.l2.locate([offset]))
    l1 = tuple(int(part[0]) for part in card.l1.locate([offset]))
    assert min(partition, fbp, slice_, set_, *l1) >= 0
    enter(real.address.field, "0x12345680")
    (physical,) = physical_address_of(card, [offset])
    answer = (
        f"L2 partition {partition}, FBP {fbp}, slice {slice_}, set {set_} (physical address 0x{physical:X})"
    )
    assert real.address.answer.text() == answer
    assert f"slice {slice_}, the slice of the selected" in open_page(real, "matrix").figure.text
    for name in ("topology", "slices"):
        assert answer in open_page(real, name).figure.text
    row, column = divmod(offset // LINE, 16 * KIB // LINE)
    assert outlined(real.pages["slices"])[-1] == [(column, row)]
    assert real.pages["slices"].figure.plots[0].viewRect().contains(column, row)
    assert f"0x12345680: set {set_} of L2 slice {slice_}" in open_page(real, "sets").figure.text

    page = open_page(real, "address")
    tables = [page.details.table(f"Same {cache} set") for cache in ("L2", "L1")]
    l2_lines, l1_lines = ([int(row[0], 16) for row in rows_of(table)] for table in tables)
    in_l2, in_l1 = card.l2.locate(l2_lines), card.l1.locate(l1_lines)
    assert len(set(l2_lines) - {offset}) > card.value("l2.ways")
    assert set(zip(in_l2.slice, in_l2.set, strict=True)) == {(slice_, set_)}
    assert set(zip(*in_l1, strict=True)) == {l1}
    click_cell(tables[0], 0, 0)
    settle(page)
    assert real.address.field.text() == f"0x{l2_lines[0]:X}"
    assert f"slice {slice_}, set {set_}" in real.address.answer.text()

    choose(real.address.kind, "Virtual")
    enter(real.address.field, "0x12345680")
    assert real.address.answer.text() == f"L1 slice {l1[0]}, set {l1[1]}"
    assert "a virtual address does not give" in page.figure.text


def test_a_line_clicked_in_the_measured_set_map_stays_measured(real, card):
    page, found = open_page(real, "sets"), card.l2.sets.map
    click_at(page, 40, 100)
    line = int(real.address.field.text(), 16)
    (measured,) = found.measured[found.offsets == line]
    assert f"0x{line:X}: set {measured} of L2 slice {found.slices.min()}, as measured" in page.figure.text
    assert f"set {measured} (" in real.address.answer.text()


def test_a_clicked_line_is_selected_and_a_bad_address_changes_nothing(window):
    click_at(open_page(window, "slices"), 34.5, 2.5)
    assert window.address.field.text() == "0x9100"
    assert window.address.answer.text() == "L2 partition 1, FBP 2, slice 4"
    enter(window.address.field, "0xZZ")
    assert "may follow 0x" in window.address.answer.text()
    assert window.library.selection == {"address": "0x9100"}
    enter(window.address.field, "1GiB")
    assert "not on this map" in window.pages["slices"].figure.text
    assert "Only offsets in the first 16 MiB" in open_page(window, "address").lead.text()


def test_what_does_the_hash_look_like(real, card):
    page = open_page(real, "slices")
    choose(page.lists["Row"], "32 KiB")
    settle(page)
    turn_wheel(page, -80)
    shown = page.figure.plots[0].viewRect()
    assert shown.width() * shown.height() * LINE == pytest.approx(card.l2.size)
    assert card.l2.size > GIB // 2
    for _ in range(40):
        turn_wheel(page, 1)
    shown = page.figure.plots[0].viewRect()
    assert 0.1 < shown.width() / shown.height() < 10, "rows and columns close in together"
    turn_wheel(page, 80)
    assert page.figure.plots[0].viewRect().size().toTuple() == pytest.approx((1, 1))

    enter(real.address.field, "0x345680")
    page = open_page(real, "hashes")
    for word, bit, part in (("L2 slice", 13, "slice"), ("L2 set", 7, "set")):
        choose(page.lists["Hash"], word)
        click_on(page, f"a{bit} ")
        before, after = getattr(card.l2.locate([0x345680, 0x345680 ^ 1 << bit]), part)
        assert f"{part} {before} → {after}" in page.figure.text
        click_on(page, f"a{bit} ")
        assert "→" not in page.figure.text


def test_a_flip_moves_just_the_xors_that_its_bit_feeds(window):
    page = open_page(window, "hashes")
    assert spot(page, "a10 ").tip == "a10 feeds r1. Flipped, it gives slice 2"
    click_on(page, "a10 ")
    assert {row[0]: row[2] for row in rows_of(page.details.table("Steps")) if "→" in row[2]} == {
        "r1": "0 → 1",
        "r": "0 → 2",
        "slice": "0 → 2",
        "fbp": f"0 → {SLICE_FBP[2]}",
    }
    assert page.lead.text().endswith("L2 slice 0 → 2.")


def test_lines_on_which_hash_and_measurement_differ_are_outlined(window):
    labels = LINE_SLICE.copy()
    labels[300] ^= 1
    labels[301] = -1
    show_instead(window, changed(wired(), "slice_hash", line_slice=labels))
    page = open_page(window, "slices")
    choose(page.lists["Show"], "Where the two differ")
    assert "differ on 1 of 16,383 lines" in page.figure.text
    assert outlined(page) == [[(300 % 128, 300 // 128)]]


@pytest.mark.slow
def test_why_was_this_line_evicted(qtbot, real):
    page = open_page(real, "evictions")
    choose(page.lists["Cache"], "L1")
    enter(page.bar.fields["Edit"], "A A B B B C D E A")
    assert "Not run" in sheet_of(page).words
    choose(page.lists["Model"], "lru (")
    choose(page.lists["Beside"], "lip")
    assert "The two first disagree on access 9" in page.figure.text
    assert "▼" in sheet_of(page).words
    QTest.keyClick(page.bar.numbers["Step"], Qt.Key.Key_Down)
    assert (
        "Access 8, E. lru: miss; it evicts A from way 0 (filled at access 1, last used at 2, 3 other"
        in page.figure.text
    )
    click_on(page, "Access 2:")
    assert page.bar.numbers["Step"].value() == 2

    choose(page.device, "Twin of h100")
    click(page.run)
    qtbot.waitUntil(lambda: page.run.text() == "Run on", timeout=PATIENCE_MS)
    assert not page.message.text()
    assert "Twin" in sheet_of(page).words
    assert "SIMULATED" in page.figure.text
    assert re.search(
        r"run on .*\(simulated\)\. Here lru predicts all 9 accesses, and lip is wrong on 1",
        page.figure.text,
    )
    assert re.search(r"Twin: hit in \d+ cycles", spot(page, "Access 2:").tip)
    assert "gematlas replay" in real.log.toPlainText()
    enter(page.bar.fields["Edit"], "A B")
    assert "Not run" in sheet_of(page).words


@pytest.mark.slow
def test_a_coherence_sequence_shows_both_partitions(real, card):
    page, sequence = open_page(real, "evictions"), "C@far C@far store:C C@far B' C"
    enter(page.bar.fields["Edit"], sequence)
    assert {"near way 0", "far way 0"} <= set(sheet_of(page).words)
    assert "Access 3, store:C. lru: no outcome; it drops the copy of C" in page.figure.text
    predicted = Replay(card, "l2", parse(sequence)).predict(policy_named("lru", card.value("l2.ways")))
    told = [re.search(r"lru: ([a-z ]+)", spot(page, f"Access {n}:").tip)[1] for n in range(1, 7)]
    assert told == [result.value or "no outcome" for result in predicted]
    assert told[1] == "copy hit"


def test_a_sequence_runs_on_the_twin_of_the_current_atlas_until_another_device_is_chosen(window):
    page = open_page(window, "evictions")
    open_file(window, "h200")
    assert page.device.currentData() == "twin:h200"
    choose(page.device, "Twin of wired")
    open_file(window, "h100")
    assert page.device.currentText().startswith("Twin of wired")


def test_a_bad_sequence_and_a_failed_run_say_why(qtbot, window, child_script):
    page = open_page(window, "evictions")
    enter(page.bar.fields["Edit"], "A (B")
    assert "this bracket is never closed" in page.empty.text()
    assert not page.run.isEnabled()
    enter(page.bar.fields["Edit"], "A B A")
    child_script("raise SystemExit('No set was found.')")
    click(page.run)
    qtbot.waitUntil(lambda: "No set was found." in page.message.text(), timeout=PATIENCE_MS)
    child_script("import time; time.sleep(600)")
    click(page.run)
    click(page.run)
    qtbot.waitUntil(lambda: page.message.text() == "Cancelled.", timeout=PATIENCE_MS)


def test_a_card_that_contradicts_the_model_is_shown_so(qtbot, window, child_script):
    rows = [{"access": line, "device": "miss", "cycles": 500} for line in "ABA"]
    answer = json.dumps({"cache": "l2", "device": "Big Card", "starts_empty": True, "accesses": rows})
    child_script(f"print({answer!r}); raise SystemExit(1)")
    page = open_page(window, "evictions")
    enter(page.bar.fields["Edit"], "A B A?")
    click(page.run)
    qtbot.waitUntil(lambda: "run on Big Card" in page.figure.text, timeout=PATIENCE_MS)
    assert "lru is wrong on 1 of 3 accesses, first on access 3" in page.figure.text
    show_instead(window, wired(name="Other card"))
    assert "Big Card" not in page.figure.text
