"""A pattern's traffic, causes, sets, sweep and advice, through the widgets."""

import shlex
import threading

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

from gematlas.app.views.canvas import PrintSize, canvas_for
from gematlas.app.window.kernels import analysis
from gematlas.atlas_data.analysis import what_if
from gematlas.engine.traffic.patterns import PATTERNS
from tests.app.views.wired import wired
from tests.support.gestures import (
    choose,
    click,
    click_at,
    click_on,
    enter,
    open_atlas,
    read_csv,
    rows_of,
    settle,
    sheet_of,
    type_into,
    wait_for_work,
)

MIB = 1 << 20
FITS = "passes:size=1MiB:passes=3"


@pytest.fixture
def page(h100):
    return h100.show_page("pattern")


def explain(page, text):
    page.show_pattern(text)
    wait_for_work(page.window())
    return page.analysis.result.traffic


def open_tab(page, tab):
    page.tabs.setCurrentWidget(tab)
    wait_for_work(page.window())
    return tab


def test_typed_values_give_the_bytes_that_can_be_worked_out_on_paper(qtbot, page, save_as):
    choose(page.kind, "Repeated passes")
    type_into(page.fields["size"], "2 MiB")
    assert page.fields["size"].property("edited")
    enter(page.fields["passes"], "3")
    wait_for_work(page.window())

    assert not page.fields["size"].property("edited")
    assert page.summary.view.lead.text() == "It reads 2 MiB from DRAM, all of it for the first time."
    # The first drawing can come before the page has its width, and is laid out again after a short delay.
    qtbot.waitUntil(lambda: settle(page.summary.view).canvas.width > 900)
    assert {"6 MiB", "2 MiB", "Compulsory 100%", "Capacity 0 B"} <= set(sheet_of(page.summary.view).words)

    assert rows_of(open_tab(page, page.causes).table)[0][:4] == ["data", "", "2 MiB", "2 MiB"]
    save_as(page.window().menus.table.trigger, "causes")
    (row,) = read_csv("causes.csv")
    assert (row["requested_bytes"], row["compulsory_bytes"]) == (str(6 * MIB), str(2 * MIB))
    counters = rows_of(open_tab(page, page.counters).counters)
    assert ["DRAM reads", "2 MiB", "dram__sectors_read.sum", "65,536"] in counters

    click(page.copy)
    assert shlex.split(QApplication.clipboard().text()) == ["gematlas", "explain", "h100", page.subject.text]


def test_advice_is_applied_and_swept_and_gives_what_it_promised(page):
    before = explain(page, "passes:size=40MiB:passes=2")
    (card,) = (card for card in page.summary.cards if "alternating" in card.action.text())
    promised = page.analysis.advice.suggestions[page.summary.cards.index(card)].after.dram_read_bytes
    assert promised < 0.9 * before.dram_read_bytes

    settle(page.summary.view)
    click(card.sweep)
    wait_for_work(page.window())
    assert page.tabs.currentWidget() is page.sweep
    assert page.sweep.view.lead.text().startswith("Direction “alternating” gives the least DRAM traffic")
    settle(page.sweep.view)
    click_on(page.sweep.view, "Direction alternating")
    wait_for_work(page.window())
    assert page.fields["order"].currentText() == "alternating"
    assert page.analysis.result.traffic.dram_read_bytes == promised
    assert page.sweep.view.lead.text().startswith("No other value cuts")


def test_it_says_so_when_nothing_helps(page):
    explain(page, "passes:size=1MiB:passes=1")
    assert not page.summary.cards
    assert page.summary.note.text().startswith("Nothing helps")


def test_a_click_on_a_set_opens_its_evictions(page):
    traffic = explain(page, "passes:size=60MiB:passes=2")
    slice_, set_ = 17, 200
    click_at(open_tab(page, page.load).view, set_ + 0.5, slice_ + 0.5, plot=1)
    wait_for_work(page.window())

    timeline, history = page.timeline, page.analysis.history
    assert page.tabs.currentWidget() is timeline
    assert (history.slice, history.set) == (timeline.slice.value(), timeline.set.value())
    assert abs(history.slice - slice_) <= 1 and abs(history.set - set_) <= 1, "a set is two pixels wide"
    assert 128 * history.total == traffic.set_bytes[history.slice, history.set]
    lines = len(np.unique(history.addresses))
    assert f"gets {history.total} accesses to {lines} lines, and it has 16 ways" in timeline.view.lead.text()
    assert "because the set has lost that line" in timeline.view.area.result.text()


def test_scrolling_beyond_the_kept_accesses_replays_the_kernel(page, monkeypatch):
    monkeypatch.setattr("gematlas.app.window.kernels.figures.timeline.MAX_COLUMNS", 8)
    for module in ("analysis", "tabs.sets"):
        monkeypatch.setattr(f"gematlas.app.window.kernels.{module}.HISTORY_ACCESSES", 40)
    explain(page, "passes:size=64MiB:passes=2")
    view = open_tab(page, page.timeline).view
    total = page.analysis.history.total
    assert total > 40
    settle(view)
    view.area.scroll_bar.setValue(view.area.scroll_bar.maximum())
    wait_for_work(page.window())
    settle(view)
    assert any(spot.tip.startswith(f"Access {total:,} ") for spot in sheet_of(view).spots)


def test_a_bad_value_is_named_by_its_label_and_keeps_the_results(page):
    traffic = explain(page, FITS)
    enter(page.fields["size"], "1000")
    assert page.problem.text().startswith("Working set must be a multiple of 128 bytes")
    assert page.analysis.result.traffic is traffic and page.fields["size"].property("edited")
    type_into(page.fields["size"], "1MiB")
    enter(page.fields["stride"], "1GiB")
    wait_for_work(page.window())
    assert "has 79.18 GiB" in page.progress.progress.message.text() and not page.tabs.isVisible()


def test_work_leaves_the_window_usable_and_can_be_cancelled_and_run_again(page, monkeypatch, qtbot):
    real, threads = analysis.explain_kernel, []

    def endless(atlas, kernel, progress):
        threads.append(threading.current_thread())
        while True:
            progress(0.25)
            threading.Event().wait(0.005)

    monkeypatch.setattr(analysis, "explain_kernel", endless)
    page.show_pattern(FITS)
    qtbot.waitUntil(lambda: page.progress.progress.bar.value() == 25)
    assert not page.tabs.isVisible()
    click(page.progress.progress.cancel)
    qtbot.waitUntil(lambda: not threads[-1].is_alive())
    monkeypatch.setattr(analysis, "explain_kernel", real)
    click(page.progress.retry)
    wait_for_work(page.window())
    assert page.tabs.isVisible() and page.analysis.result.traffic.dram_read_bytes == MIB


def test_the_same_pattern_is_explained_again_on_a_hypothetical_card(page):
    assert explain(page, "passes:size=8MiB:passes=2").dram_read_bytes == 8 * MIB
    open_atlas(page.window(), what_if.edit(page.context.library.atlas, {"l2.ways": "2"}))
    assert page.analysis.result.traffic.dram_read_bytes > 12 * MIB
    assert "HYPOTHETICAL" in settle(page.summary.view).text


def test_an_atlas_without_slices_offers_to_probe_them(window):
    open_atlas(window, wired("topology"))
    page = window.show_page("pattern")
    wait_for_work(window)
    assert "cannot be explained" in page.progress.progress.message.text()
    click(page.measure)
    assert window.pages["probe"].details.probes.ticked == ["slices"]


def test_every_kind_has_a_field_for_each_parameter(page):
    for kind in PATTERNS.values():
        choose(page.kind, kind.title)
        assert list(page.fields) == list(kind.parameters())
    page.analysis.clear()


def test_each_figure_fits_one_column_and_says_that_it_is_modelled(page):
    explain(page, FITS)
    for tab in (page.summary, page.load, page.timeline, page.sweep):
        figure = open_tab(page, tab).view._draw_for_print(
            canvas_for(PrintSize(3.33), title=False, notes=False)
        )
        assert figure.marks[0].startswith("MODELLED") and "Click" not in figure.text
        assert figure.plots and figure.needed_height() > 0
