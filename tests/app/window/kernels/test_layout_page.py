"""Does my tensor's layout collide?"""

from PySide6.QtWidgets import QApplication

from tests.app.views.wired import wired
from tests.support.gestures import choose, enter, open_atlas, open_page, read_csv, wait_for_work
from tests.support.layouts import hashed


def test_a_colliding_layout_gets_a_padding_that_fixes_it(window, save_as):
    open_atlas(window, hashed())
    page = open_page(window, "layout")
    for label, text in (("Shape", "32 x 16384"), ("Element bytes", "4"), ("Tile", "32, 32")):
        enter(page.bar.fields[label], text)
    assert page.progress.progress.cancel.isVisible()
    choose(page.lists["Read by"], "home partition")
    wait_for_work(window)
    text = page.figure.text
    assert (
        "collide in L2 slices at all 16 placements: the busiest gets 32 lines where an even spread gives 4"
        in text
    )
    assert "depends on where the tensor and the tile lie" in text
    assert len(page.figure.plots) == 6

    QApplication.processEvents()
    save_as(window.menus.table.trigger, "loads")
    slices = [row for row in read_csv("loads.csv") if row["level"] == "L2 slices"]
    assert sorted(int(row["lines"]) for row in slices[:8]) == [0] * 7 + [32]
    assert sum(int(row["lines"]) for row in slices[8:]) == 32

    padded = text.partition("Pad the strides to ")[2].partition(", which")[0]
    assert padded == slices[8]["strides"]
    enter(page.bar.fields["Strides"], padded)
    wait_for_work(window)
    assert "collide in L2 slices" not in page.figure.text


def test_a_bad_layout_or_a_bare_atlas_says_what_is_wrong(window):
    open_atlas(window, wired("topology"))
    page = open_page(window, "layout")
    assert "has no slice hash" in page.empty.text()
    enter(page.bar.fields["Strides"], "64")
    assert "as many strides as dimensions" in page.empty.text()
    QApplication.processEvents()
    assert page.bar.fields["Strides"].isVisible()
