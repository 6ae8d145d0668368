from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from gematlas.app.window.findings.levels import cache_levels, tlb_levels
from tests.support.gestures import click, click_cell, open_file, open_page, read_csv, rows_of


def levels_of(table):
    headings = table.cells.headings
    return {row[0]: dict(zip(headings, row, strict=True)) for row in rows_of(table)}


def test_it_gives_each_level_s_geometry_policy_and_speed(window, save_as):
    open_file(window, "h100")
    page, atlas = open_page(window, "overview"), window.library.atlas
    l2 = levels_of(page.caches)["L2"]
    assert [l2[name] for name in ("Size", "Line", "Slices", "Sets", "Ways")] == [
        "50 MiB",
        "128 B",
        "80",
        "320",
        "16",
    ]
    assert l2["Policy"] == atlas.value("l2.policy")
    assert l2["Latency"] == f"{atlas.value('l2.latency.near'):.4g} cycles"
    assert l2["Bandwidth"] == f"{atlas.value('l2.bandwidth.read'):.0f} GB/s"
    assert len(rows_of(page.tlbs)) == atlas.value("tlb.levels")
    assert "FBP: Frame buffer partition" in page.tiles["slices"].detail.toolTip()
    assert not page.measure.isVisible()
    save_as(window.menus.table.trigger, "levels.csv")
    assert {row["finding"]: row["value"] for row in read_csv("levels.csv")}["l2.bytes"] == str(50 << 20)


def test_every_link_opens_its_view_with_its_choices(window):
    open_file(window, "h100")
    atlas, page = window.library.atlas, open_page(window, "overview")
    for link in {link for level in cache_levels(atlas) + tlb_levels(atlas) for link in level.links}:
        page.caches.link_chosen.emit(link)
        view = window.panes.left.page
        assert view.entry.name == link.page
        assert view.figure is not None
        assert set(link.words) <= set(view.chosen.values()), link


def test_a_value_leads_to_its_evidence_by_mouse_and_by_keyboard(window):
    page = open_page(window, "overview")
    names, latency = list(levels_of(page.caches)), page.caches.cells.headings.index("Latency")
    click_cell(page.caches, names.index("L1"), latency)
    assert window.panes.left.page.evidence.title.text() == "L1 hit latency"
    open_page(window, "overview")
    QTest.keyClick(page.caches, Qt.Key.Key_Down)
    QTest.keyClick(page.caches, Qt.Key.Key_Return)
    assert window.panes.left.page.evidence.title.text() == "L2 near hit latency"
    open_page(window, "overview")
    click_cell(page.caches, names.index("L1"), page.caches.cells.headings.index("Views"))
    assert window.panes.left.page.chosen["Cache"] == "l1"


def test_gaps_are_shown_as_gaps_and_can_be_measured(window):
    page = open_page(window, "overview")
    rows = rows_of(page.caches)
    assert levels_of(page.caches)["L2"]["Bandwidth"] == "–"
    assert "inconclusive" in rows[[row[0] for row in rows].index("DRAM") + 1]
    click(page.measure)
    ticked = window.panes.left.page.details.probes.ticked
    assert {"bandwidth", "geometry", "tlb"} <= set(ticked)
    assert "latency" not in ticked

    window.menus.close.trigger()
    assert "No atlas is open" in open_page(window, "overview").subtitle.text()
    click(page.probe)
    assert window.panes.left.name == "probe"
