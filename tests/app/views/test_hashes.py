"""The equations that the views display give the slices and sets that they show."""

import re
from functools import cache

import numpy as np
import pytest

from gematlas.app.views.colours import HIGHLIGHT
from gematlas.app.views.marks import Frames
from gematlas.app.views.names import ViewError
from gematlas.app.views.slices.folded import Fold
from gematlas.app.views.theme import LIGHT
from gematlas.atlas_data import load
from gematlas.atlas_data.model.dram import locate_in_dram
from gematlas.atlas_data.model.hash_equations import physical_address_of, slice_equations
from gematlas.atlas_data.util.units import GIB, KIB, LINE, MIB
from tests.app.views.by_hand import evaluate
from tests.app.views.wired import LINE_SLICE, wired
from tests.support.planted_dram import with_dram

CARDS = ("h100", "h200")
bundled = cache(load)


def random_numbers(stop, count):
    return np.random.default_rng(7).integers(0, stop, count).tolist()


def equations(shown):
    return shown.panel("Equations").lines


def test_the_h100_sends_0x21000000_to_the_slice_that_its_equations_give(show):
    shown = show(bundled("h100"), "hashes", "address=0x21000000", "space=physical")
    assert evaluate(equations(shown), 0x21000000)["slice"] == 23
    assert re.search("The physical address 0x21000000 goes to L2 slice 23, set 294[.,]", shown.text)
    assert (
        "Offset 0x0 in the probed buffer is the physical address 0x21000000,"
        in show(bundled("h100"), "hashes").text
    )


@pytest.mark.parametrize("card", CARDS)
def test_the_displayed_equations_locate_random_offsets(show, card):
    atlas = bundled(card)
    offsets = random_numbers(atlas.l2.size, 2000)
    located, physical = atlas.l2.locate(offsets), physical_address_of(atlas, offsets).tolist()
    assert min(physical) >= 0
    for word, parts in (("l2-slice", ("partition", "fbp", "slice")), ("l2-set", ("set",))):
        lines = equations(show(atlas, "hashes", word))
        by_hand = [evaluate(lines, address) for address in physical]
        for part in parts:
            assert [values[part] for values in by_hand] == getattr(located, part).tolist()
    addresses, lines = random_numbers(1 << 47, 500), equations(show(atlas, "hashes", "l1"))
    by_hand = [(values["slice"], values["set"]) for values in (evaluate(lines, a) for a in addresses)]
    assert by_hand == list(zip(*atlas.l1.locate(addresses), strict=True))


@pytest.mark.parametrize("card", CARDS)
@pytest.mark.parametrize("word", ["l2-slice", "l2-set", "l1", "const.gcc"])
def test_every_step_shown_is_what_the_equations_give(show, card, word):
    for address in random_numbers(64 * KIB if word == "const.gcc" else 1 << 36, 2):
        shown = show(bundled(card), "hashes", word, f"address={address}", "space=physical")
        by_hand, steps = evaluate(equations(shown), address), shown.panel("Steps").rows[1:]
        own = steps[: next((row for row, cells in enumerate(steps) if cells[0] == "a"), None)]
        assert len(own) > 5
        assert {name: int(value) for name, _, value in own} == {name: by_hand[name] for name, _, _ in own}
        result = "slice" if word == "l2-slice" else "set"
        assert shown.words[shown.words.index(result.capitalize()) + 1] == str(by_hand[result])


def test_the_copied_python_agrees_with_the_displayed_equations(show):
    listing, functions = show(bundled("h200"), "hashes").panel("Equations"), {}
    exec(listing.formats["Python"](), functions)
    for address in random_numbers(1 << 37, 30):
        assert functions["l2_slice"](address) == evaluate(listing.lines, address)["slice"]


def test_all_views_show_the_same_equations_over_the_same_bits(show):
    atlas = bundled("h100")
    inspector = show(atlas, "hashes")
    for words in ((), ("equations",), ("measured",), ("folded",)):
        assert equations(show(atlas, "slices", *words)) == equations(inspector)
    assert equations(show(atlas, "sets")) == equations(show(atlas, "hashes", "l2-set"))
    in_equations = max(map(int, re.findall(r"\ba([0-9]+)", " ".join(equations(inspector)))))
    assert inspector.panel("Bit flips").rows[0][0] == f"a{in_equations}" == "a36"


def test_without_physical_addresses_the_equations_take_offsets(show):
    shown = show(wired(), "hashes", "address=0x609100")
    assert "The offset 0x609100 in the probed buffer goes to L2 slice" in shown.text
    offsets = random_numbers(14 * MIB, 50)
    assert [evaluate(equations(shown), at)["slice"] for at in offsets] == wired().l2.locate(
        offsets
    ).slice.tolist()


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        (["address=4GiB"], "Only offsets in the first 800 MiB"),
        (["address=0x1400000000", "space=physical"], "outside the known range, 0x0 to 0x13FFFFFFFF"),
        (["l2-slice", "address=0", "space=virtual"], "a virtual address does not give"),
    ],
)
def test_an_address_that_the_hash_does_not_cover_gets_no_slice(show, words, reason):
    shown = show(bundled("h100"), "hashes", *words)
    assert reason in shown.text
    assert shown.words[shown.words.index("Slice") + 1] == "?"


def test_an_unknown_kind_of_address_is_refused(show):
    with pytest.raises(ViewError, match="Write offset, physical or virtual"):
        show(wired(), "hashes", "space=linear")


def test_a_physical_address_is_marked_at_its_offset(show):
    shown = show(bundled("h100"), "slices", "hash", "address=0x21004080", "space=physical")
    outlines = [item for item in shown.figure.plots[0].items if isinstance(item, Frames)]
    assert outlines[-1].cells[0].topLeft().toTuple() == (1, 1)


def test_the_map_of_physical_memory_follows_the_equations(show):
    shown = show(bundled("h100"), "slices", "physical")
    index = evaluate(equations(shown), 0x9100)["slice"]
    assert shown.read_out(34.5, 2.5).startswith(f"Physical address 0x9100: slice {index} ")


@pytest.mark.parametrize("line", [0, 10])
def test_the_map_opens_on_the_partitions_and_the_slice_of_the_selected_line(show, line):
    shown = show(wired(), "slices", *[f"address={line * LINE}"] * bool(line))
    row = LINE_SLICE[3 * 128 : 4 * 128].tolist()
    colours = [shown.colour(column + 0.5, 3.5) for column in range(128)]
    marked = {index for index, colour in zip(row, colours, strict=True) if colour == LIGHT.ink}
    assert marked == {LINE_SLICE[line]}
    assert f"Slice {LINE_SLICE[line]}, Partition 0, Partition 1" in shown.text


def test_the_legend_names_unknown_lines_only_if_there_are_any(show):
    assert "not known" in show(wired(), "slices").text
    assert "not known" not in show(bundled("h100"), "slices").text


def test_one_slice_or_fbp_can_be_isolated(show):
    for unit, members in (("slice5", {5}), ("fbp1", {2, 3})):
        shown = show(wired(), "slices", "slice", f"unit={unit}")
        picture = [shown.colour(column + 0.5, 0.5) != LIGHT.paper for column in range(0, 64, 2)]
        assert picture == [index in members for index in LINE_SLICE[:64:2].tolist()]
        assert any(picture)
        assert f"holds {len(members) / 8:.2%} of the lines" in shown.text


def test_the_map_can_show_one_xor_of_the_hash(show):
    atlas = bundled("h100")
    shown = show(atlas, "slices", "xor-x1")
    for column in range(0, 128, 12):
        value = evaluate(equations(shown), 0x21000000 + 3 * 16 * KIB + column * LINE)["x1"]
        assert (shown.colour(column + 0.5, 3.5) == LIGHT.accent) == value
    assert f"x1 = {value}" in shown.read_out(column + 0.5, 3.5)


@pytest.mark.parametrize("card", CARDS)
def test_every_line_folds_onto_the_cell_that_has_its_slice(card):
    atlas = bundled(card)
    offsets, fold = random_numbers(atlas.l2.size, 100), Fold(slice_equations(atlas), atlas.l2.hash.period)
    rows, columns = np.transpose([*map(fold.cell_of, physical_address_of(atlas, offsets).tolist())])
    assert fold.slices(rows, columns).tolist() == atlas.l2.locate(offsets).slice.tolist()


def test_a_flip_in_the_set_index_also_says_that_the_slice_changes(show):
    shown = show(bundled("h100"), "hashes", "l2-set", "address=0x42000000", "space=physical", "flip=0x100")
    assert re.search(
        "Flipping a8 gives the physical address 0x42000100: L2 slice 49 → 46, set 59[.,]", shown.text
    )


def test_a_bit_that_only_counts_windows_is_not_called_unused(show):
    feeds = {row[0]: row[2] for row in show(bundled("h100"), "hashes", "l2-set").panel("Bit flips").rows}
    assert (feeds["a18"], feeds["a13"], feeds["a15"]) == ("c1 w", "c1", "nothing")


def test_a_flipped_bit_is_highlighted(show):
    shown = show(wired(), "hashes", "flip=0x400")
    cell = [spot for spot in shown._diagram.spots if spot.tip.startswith("a10 ")][-1].area
    assert shown.colour(cell.left() + 3, cell.center().y()) == HIGHLIGHT


def test_the_walk_goes_on_to_the_dram_bank_and_row(show):
    atlas, addresses = with_dram(), random_numbers(8 * GIB, 500)
    banks, rows = (part.tolist() for part in locate_in_dram(atlas, addresses))
    assert min(banks) >= 0
    lines = equations(show(atlas, "hashes", "dram-bank"))
    by_hand = [evaluate(lines, address) for address in addresses]
    assert [(values["bank"], values["row"]) for values in by_hand] == list(zip(banks, rows, strict=True))
    shown = show(atlas, "hashes", f"address={addresses[0]}", "space=physical")
    assert f"DRAM bank {banks[0]}, row {rows[0]}." in shown.text
