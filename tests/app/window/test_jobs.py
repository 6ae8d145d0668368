"""The window's three jobs, each done from the first page on, with the mouse and the keyboard alone."""

import zipfile
from pathlib import Path

import numpy as np
from PySide6.QtWidgets import QApplication

from gematlas.app.window.state.job import State
from gematlas.atlas_data import load
from gematlas.atlas_data.accel_sim.hand_over import CONTENTS
from gematlas.engine.devices.twin import Twin
from gematlas.engine.run.runner import run_probes
from tests.app.views.by_hand import evaluate
from tests.app.views.wired import wired
from tests.support.gestures import (
    choose,
    click,
    click_cell,
    enter,
    open_atlas,
    open_file,
    open_page,
    rows_of,
    type_into,
    wait_for_work,
)
from tests.support.planted import planted


def test_probing_is_a_card_a_preset_and_run(window):
    probes = ("topology", "slices", "latency", "bandwidth", "footprint")
    run_probes(Twin(planted(gpc_sizes=(4, 4, 6, 4), fbps=3, slices=4)), probes, Path("small.h5"))
    open_file(window, "small.h5")
    page = open_page(window, "probe")
    choose(page.device, "Twin of small.h5")
    click(page.presets.cards["quick"].button)
    assert "about" in page.presets.cards["quick"].time.text() and not page.details.isVisible()
    type_into(page.output.field, "my card.h5")
    click(page.run)
    wait_for_work(window)
    assert window.job.state is State.DONE, page.progress.message.text()

    click(page.show_results)
    overview = window.panes.left.page
    assert window.banner.text().startswith("Simulated")
    assert overview.tiles["topology"].figure.text() == "18 SMs"
    assert overview.tiles["slices"].detail.text() == "2 partitions, 6 FBPs, 24 slices"
    QApplication.processEvents()
    row = [cells[0] for cells in rows_of(overview.caches)].index("L2")
    click_cell(overview.caches, row, overview.caches.cells.headings.index("Latency"))
    assert window.panes.left.page.tree.current_key == "l2.latency.near"
    assert load("my card.h5").knows("l2.latency.near")


def test_the_hash_is_checked_by_hand_and_copied_as_python(window):
    open_file(window, "h100")
    click(window.pages["overview"].tiles["hashes"].link)
    page = window.panes.left.page
    choose(window.address.kind, "Physical")
    click(page.details.copy_buttons["Python"])
    copied = {}
    exec(QApplication.clipboard().text(), copied)
    for address in (0x21000000, *np.random.default_rng(0).integers(1 << 36, size=3).tolist()):
        enter(window.address.field, hex(address))
        by_hand = evaluate(page.details.listing("Equations").toPlainText().splitlines(), address)["slice"]
        assert f"L2 slice {by_hand}, " in page.lead.text()
        assert copied["l2_slice"](address) == by_hand


def test_handing_over_writes_a_zip_that_holds_what_the_page_lists(window):
    open_atlas(window, wired("topology", "slices", simulated=True))
    page = open_page(window, "hand-over")
    assert "(simulated)" in page.lead.text()
    click(page.write)
    assert page.progress.cancel.isVisible()
    assert not page.write.isEnabled()
    wait_for_work(window)

    written = Path("card-accel-sim.zip").absolute()
    assert page.result.text().startswith(f"Wrote {written}"), page.command.message
    assert page.reveal.isVisible()
    with zipfile.ZipFile(written) as archive:
        assert {name.split("/")[1] for name in archive.namelist()} == set(CONTENTS)
        assert archive.read("card-accel-sim/atlas.h5") == Path("card.h5").read_bytes()
        assert b"simulated" in archive.read("card-accel-sim/gpgpusim.config")
