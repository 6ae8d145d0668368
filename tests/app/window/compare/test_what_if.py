from pathlib import Path

import pytest

from gematlas.atlas_data import load
from tests.app.views.wired import wired
from tests.support.gestures import (
    PATIENCE_MS,
    click,
    open_atlas,
    open_file,
    open_page,
    rows_of,
    type_into,
    wait_for_work,
)


@pytest.fixture
def page(window):
    open_file(window, "h100")
    return open_page(window, "what-if")


def change(qtbot, page, key, text):
    with qtbot.waitSignal(
        page.previewing.changed, check_params_cb=lambda: page.previewing.running, timeout=PATIENCE_MS
    ):
        type_into(page.form.fields[key], text)
    wait_for_work(page.window())


@pytest.mark.slow
def test_an_edit_is_previewed_written_compared_and_marked(qtbot, window, page):
    assert not page.create_atlas.isEnabled()
    change(qtbot, page, "l2.ways", 8)
    rows = rows_of(page.table)
    assert rows[0] == ["L2 associativity", "16 ways", "8 ways"]
    assert ["L2 size", "50 MiB", "25 MiB"] in rows

    click(page.create_atlas)
    wait_for_work(window)
    written = load("h100-what-if.h5")
    assert written.card.hypothetical
    assert written.value("l2.ways") == 8
    assert "(hypothetical)" in window.windowTitle()
    assert window.banner.text().endswith("by setting L2 associativity to 8.")
    compare = window.panes.left.page
    assert ["L2 associativity", "16 ways", "8 ways", "-50%"] in [
        row[:4] for row in rows_of(compare.findings.table)
    ]
    assert "The second card is hypothetical" in compare.warning.text()
    overview = open_page(window, "overview")
    assert "(hypothetical)" in overview.title.text()
    assert not overview.measure.isVisible()
    assert "(hypothetical)" in open_page(window, "hand-over").lead.text()
    assert open_page(window, "what-if").form.fields["l2.ways"].text() == "8"
    assert not page.form.edits


@pytest.mark.parametrize(("key", "title"), [("l2.ways", "L2 associativity"), ("l1.index", "L1 set index")])
def test_an_impossible_value_is_refused_under_its_title(qtbot, page, key, title):
    change(qtbot, page, key, "0")
    assert page.message.text().startswith(f"{title}: ")
    assert not page.create_atlas.isEnabled()
    click(page.reset)
    assert not page.form.edits


def test_the_measured_atlas_is_never_replaced(qtbot, window):
    before = Path("wired.h5").read_bytes()
    page = open_page(window, "what-if")
    change(qtbot, page, "l1.latency", 20)
    type_into(page.output.field, "./wired.h5")
    click(page.create_atlas)
    assert "is being edited" in page.message.text()
    assert Path("wired.h5").read_bytes() == before


def test_an_atlas_without_caches_has_nothing_to_edit(window):
    open_atlas(window, wired("topology"))
    page = open_page(window, "what-if")
    assert "nothing to edit" in page.lead.text()
    assert not page.create_atlas.isVisible()
