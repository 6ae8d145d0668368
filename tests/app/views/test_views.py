from dataclasses import replace

import numpy as np
import pytest
from PySide6.QtCore import QRectF

from gematlas.app.views.colours import fbp_colours, ramp, slice_colours
from gematlas.app.views.marks import NamedRules
from gematlas.app.views.names import VIEWS, NothingToDrawError, ViewError
from gematlas.app.views.sets.filling import Filling
from gematlas.app.views.theme import DARK, LIGHT
from gematlas.atlas_data import Atlas
from gematlas.atlas_data.model.finding import inconclusive
from gematlas.atlas_data.model.record import Record
from gematlas.atlas_data.util.units import KIB, LINE, MIB
from gematlas.engine.probes.catalogue import PROBES
from tests.app.views.wired import ATOMIC, LINE_SLICE, array, changed, found, wired
from tests.support.atlases import CARD

ROW_LINES = 16 * KIB // LINE


@pytest.mark.parametrize("view", sorted(VIEWS.keys() - {"accuracy"}))
def test_an_empty_view_names_a_probe_that_exists(show, view):
    with pytest.raises(NothingToDrawError, match="gematlas probe") as empty:
        show(Atlas(CARD), view)
    assert empty.value.probe in PROBES


def test_an_empty_view_gives_the_reason_of_an_inconclusive_probe(show):
    atlas = wired("topology").with_record(Record("slices", {"l2.slices": inconclusive("the card was busy")}))
    with pytest.raises(NothingToDrawError, match="the card was busy"):
        show(atlas, "slices")


def test_arrays_that_do_not_fit_each_other_give_an_error(show):
    with pytest.raises(ViewError, match="do not fit the matrix view"):
        show(changed(wired(), "slices", slice_latency=np.zeros((2, 3))), "matrix")


def test_the_topology_labels_its_edges_with_what_was_measured(show):
    shown = show(wired(), "topology")
    assert {"GPC 0", "GPC 1", "FBP 3", "Partition 1 crossbar", "DRAM"} <= set(shown.words)
    assert {"hit 31 cycles", "far L2 hit 431 cycles", "partition link 987 GB/s"} <= set(shown.words)
    # GPC 0, its two FBPs, then the other partition: over near paths alone, whose mean is 213.
    edges = [word for word in shown.words if word[0] in "+−"]
    assert edges == [f"{cycles}.0 cycles" for cycles in ("−12", "−13", "−11", "+12", "+11", "+13")]
    assert not any("far DRAM" in word for word in shown.words)
    assert "mirror FBPs" in shown.text


def test_the_topology_gives_each_link_its_own_rate_unless_that_is_only_a_bound(show):
    findings = {"link.gpc.bandwidth": found(1250.0, "GB/s"), "link.sm.bandwidth": inconclusive("a bound")}
    maps = {"gpc_read_rate": array([1200.0, 1300.0], "GB/s"), "sm_read_rate": array(np.ones(8), "GB/s")}
    shown = show(wired().with_record(Record("links", findings, maps=maps)), "topology")
    assert {"per GPC 1250 GB/s", "1200 GB/s", "1300 GB/s"} <= set(shown.words)
    assert shown.tip("SM 2 ") == "SM 2 (TPC 1, GPC 0, partition 0)"


def test_the_topology_pairs_no_sms_whose_tpcs_are_unknown(show):
    record = wired().records["topology"]
    maps = {name: labels for name, labels in record.maps.items() if name != "sm_tpc"}
    shown = show(wired().with_record(replace(record, maps=maps)), "topology")
    assert "Which SMs share a TPC is not known" in shown.text
    assert shown.spot("SM 2 ").area.height() == 2 * show(wired(), "topology").spot("SM 2 ").area.height() + 1
    assert shown.tip("SM 2 ") == "SM 2 (TPC ?, GPC 0, partition 0)"


def test_the_topology_shows_the_sms_before_the_slices_are_known(show):
    shown = show(wired("topology"), "topology")
    assert "L2 not measured" in shown.words
    assert shown.figure.explanation.missing_probe == "slices"
    assert shown.tip("SM 2 ") == "SM 2 (TPC 1, GPC 0, partition 0)"


def test_the_heatmap_paints_each_line_by_its_slice(show):
    shown = show(wired("topology", "slices"), "slices", "slice")
    first_row = LINE_SLICE[:ROW_LINES]
    pairs = {(int(first_row[column]), shown.colour(column + 0.5, 0.5)) for column in range(0, ROW_LINES, 2)}
    assert len(pairs) == len({index for index, _ in pairs}) == len({colour for _, colour in pairs}) == 8
    assert shown.read_out(34.5, 2.5) == "Offset 0x9100: slice 4 (FBP 2, partition 1), as measured"


def test_the_heatmap_keeps_a_colour_for_what_was_not_measured(show):
    for colouring in ("one-slice", "slice", "fbp", "partition", "latency"):
        shown = show(wired("topology", "slices"), "slices", colouring)
        assert shown.colour(5.5, 8.5) == LIGHT.unknown != shown.colour(5.5, 7.5)
    assert shown.read_out(5.5, 8.5) == "Offset 0x20280: not known"


def test_no_data_colour_comes_near_the_one_for_not_measured():
    fbp_partition, slice_fbp = np.arange(12) // 6, np.arange(96) // 8
    colours = np.vstack([slice_colours(slice_fbp, fbp_partition), fbp_colours(fbp_partition), ramp()])
    for theme in (LIGHT, DARK):
        assert np.abs(colours.astype(int) - int(theme.unknown[1:3], 16)).max(axis=1).min() > 25
    assert len(np.unique(colours[:96], axis=0)) == 96


def test_the_heatmap_colours_by_the_latency_from_the_chosen_sm(show):
    shown = show(wired("topology", "slices"), "slices", "latency", "sm3")
    assert f"{ATOMIC[3, 4]:.1f} cycles from SM 3" in shown.read_out(34.5, 2.5)


def test_the_hash_carries_the_heatmap_over_the_whole_buffer(show):
    shown = show(wired(), "slices")
    assert "r0 = a8 ^ a12 ^ k0" in shown.text
    assert "99.95% of 2,000 held-out lines" in shown.text
    row = 14 * MIB // (16 * KIB)
    shown.figure.plots[0].setRange(QRectF(0, row - 4, 16, 8), padding=0)
    assert (
        shown.read_out(0.5, row - 1.5)
        == "Offset 0xDF8000: slice 2 (FBP 1, partition 0), predicted by the hash"
    )
    assert shown.colour(0.2, row + 0.5) == LIGHT.unknown != shown.colour(0.2, row - 0.5)


def test_the_hash_can_be_read_in_full(show):
    assert "table = 0 1 2 3 4 5 6 7" in show(wired(), "slices", "equations").text


def test_the_matrix_groups_sms_by_their_wiring(show):
    shown = show(wired(), "matrix")
    expected = f"SM 0 (TPC 0, GPC 1, partition 1) to slice 5 (FBP 2, partition 1): {ATOMIC[0, 5]:.1f} cycles"
    assert shown.read_out(5.5, 4.5) == expected
    assert shown.colour(4.5, 4.5) == "#{:02x}{:02x}{:02x}".format(*ramp()[0])


def knees(plot):
    (names,) = (item for item in plot.items if isinstance(item, NamedRules))
    return {name: 2**at for name, at in names.named.items()}


def test_curves_name_their_knees(show):
    shown = show(wired(), "curves")
    assert [knees(plot) for plot in shown.figure.plots] == [
        {"L1 hits end: 64 KiB": 64 * KIB},
        {"Full L2 rate ends: 512 KiB": 512 * KIB},
    ]
    assert "“Near L2 hits end” is inconclusive, because the curve shows no step" in shown.text
    assert ("L1 hits end", "64 KiB") in shown.panel("Knees").rows
    assert shown.read_out(17, 50) == "Load latency at 128 KiB: 200 cycles"
    assert shown.read_out(20, 50, plot=1) == "Read bandwidth at 1 MiB: not measured"


def test_any_probes_curves_appear(show):
    maps = {
        "footprints": array([MIB, 2 * MIB, 4 * MIB], "B"),
        "walk": array([1, 1, 9], "cycles", "Page walk"),
    }
    atlas = wired().with_record(Record("reach", {"knee.walk.tlb": found(2 * MIB, "B")}, maps=maps))
    (plot,) = show(atlas, "curves", "reach").figure.plots
    assert knees(plot) == {"TLB: 2 MiB": 2 * MIB}
    assert len(show(atlas, "curves", "all").figure.plots) == 3


def test_l1_capacity_is_drawn_against_the_carve_out(show):
    findings = {
        "l1.carve_outs": found([8 * KIB, 32 * KIB], "B"),
        "l1.data_bytes": found([90 * KIB, 66 * KIB], "B"),
    }
    shown = show(wired().with_record(Record("l1_capacity", findings)), "curves", "l1_capacity")
    assert shown.read_out(30, 10) == "Shared-memory carve-out, KiB: 32. L1 data capacity: 66 KiB"


def test_the_set_map_shows_each_line_in_its_set(show):
    shown = show(wired(), "sets")
    offsets = LINE * np.flatnonzero(LINE_SLICE == 3)
    assert shown.read_out(8, 0) == f"Offset 0x{offsets[8]:X}: set 3 of L2 slice 3, as measured"
    assert (shown.colour(8, 3), shown.colour(8, 2)) == (LIGHT.accent, LIGHT.paper)
    assert shown.read_out(7, 0) == f"Offset 0x{offsets[7]:X}: not measured"
    assert shown.figure.explanation.missing_probe == "set_index"


def test_the_set_map_says_how_full_the_sets_get_before_one_overflows(show):
    # The lines go to sets 0 1 2 3 4 0 1 (unknown) 3 4 0, so the tenth that is known is a third one in set 0.
    shown = show(wired(), "sets")
    assert "fill 90% of L2 slice 3 (5 sets of 2 ways) before any set overflows" in shown.text
    assert shown.read_out(8.5, 1, plot=1).startswith("After 9 lines: fullest set 2, emptiest set 1,")


def test_the_filling_of_sets_agrees_with_counting():
    bins = np.random.default_rng(1).integers(0, 6, 60)
    filling = Filling.of(bins, 6, 8)
    counts = [np.bincount(bins[:end], minlength=6) for end in range(1, 61)]
    assert filling.fullest.tolist() == [each.max() for each in counts]
    assert filling.emptiest.tolist() == [each.min() for each in counts]


def test_a_stand_in_for_the_set_index_is_never_shown_as_measured(show):
    atlas = wired(simulated=True)
    atlas = atlas.with_record(replace(atlas.records["sets"], conditions={"assumed": "l2.set_index"}))
    shown = show(atlas, "sets")
    for text in (shown.text.splitlines()[0], shown.read_out(8, 0)):
        assert "ASSUMED" in text
        assert "measured" not in text


def test_the_set_map_covers_l1_and_the_constant_caches(show):
    l1 = show(wired(), "sets", "l1")
    assert (
        l1.read_out(34, 0)
        == "Virtual address 0x1100: set 3 of slice 0 of the L1, predicted by the index function"
    )
    assert "slice0 = a9 ^ a13" in l1.text
    assert "0x200: slice 1 " in show(wired(), "sets", "l1", "slice").read_out(4, 0)
    assert "0x180: set 2 of the constant L1" in show(wired(), "sets", "const.l1").read_out(6, 0)
    with pytest.raises(NothingToDrawError, match="no lap overflows L0"):
        show(wired(), "sets", "const.l0")
    with pytest.raises(NothingToDrawError, match="gematlas probe gcc"):
        show(wired(), "sets", "const.gcc")


def test_the_timeline_sets_a_counterexample_beside_both_policies(show):
    shown = show(wired(), "evictions", "against-fifo")
    assert (
        "Here lru predicts all 5 accesses, and fifo is wrong on 1 of 5 accesses, first on access 5"
        in shown.text
    )
    outcomes = "".join(word for word in shown.words if word in ("+", "−"))
    card, lru, fifo = outcomes[:10:2], outcomes[1:10:2], outcomes[11::2]
    assert (card, lru, fifo) == ("−−+−+", "−−+−+", "−−+−−")
    assert shown.tip("Access 4:") == (
        "Access 4: C. Card: miss. lru: miss; it evicts B from way 1 "
        "(filled at access 2, last used at 2, 1 other line since)."
    )


def test_the_timeline_moves_through_a_long_sequence(show):
    assert "392" not in show(wired(), "evictions").words
    assert "392" in show(wired(), "evictions", "step=390").words
    assert show(wired(), "evictions", "from=101").figure.scrolling.first == 100


def test_the_timeline_does_not_call_a_twin_a_card_or_a_guess_found(show):
    doubt = {"l2.policy": inconclusive("no policy fits")}
    shown = show(changed(wired(simulated=True), "replacement", findings=doubt), "evictions")
    assert "Twin" in shown.words
    assert "Card" not in shown.words
    assert "The L2 policy is inconclusive: no policy fits" in shown.text
    assert "found" not in shown.text
