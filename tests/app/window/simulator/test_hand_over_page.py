import zipfile
from pathlib import Path

import pytest
from PySide6.QtWidgets import QMessageBox

from gematlas.atlas_data.accel_sim.hand_over import CONTENTS
from tests.app.views.wired import wired
from tests.support.gestures import (
    answer_next_question,
    click,
    open_atlas,
    open_page,
    type_into,
    wait_for_work,
)

ECHO = "import sys; print(*sys.argv[1:])"


@pytest.mark.slow
def test_handing_over_writes_a_zip_that_holds_what_the_page_lists(window):
    open_atlas(window, wired("topology", "slices", simulated=True))
    page = open_page(window, "hand-over")
    assert "(simulated)" in page.lead.text()
    click(page.write)
    assert page.progress.cancel.isVisible()
    assert not page.write.isEnabled()
    wait_for_work(window)

    assert page.result.text().startswith(f"Wrote {Path('card-accel-sim.zip').absolute()}"), (
        page.command.message
    )
    assert page.reveal.isVisible()
    with zipfile.ZipFile("card-accel-sim.zip") as archive:
        assert {name.split("/")[1] for name in archive.namelist()} == set(CONTENTS)
        assert archive.read("card-accel-sim/atlas.h5") == Path("card.h5").read_bytes()
        assert b"simulated" in archive.read("card-accel-sim/gpgpusim.config")


def test_the_name_and_the_packing_follow_each_other_and_the_atlas(window):
    page = open_page(window, "hand-over")
    click(page.as_folder)
    assert page.target.field.text() == "wired-accel-sim"
    open_atlas(window, wired(), "other.h5")
    assert page.target.field.text() == "other-accel-sim"
    type_into(page.target.field, "for Ana.ZIP")
    assert page.as_zip.isChecked()
    open_atlas(window, wired(), "third.h5")
    assert page.target.field.text() == "for Ana.ZIP"


def test_nothing_is_replaced_without_asking(window, child_script):
    child_script(ECHO)
    Path("wired-accel-sim.zip").write_text("mine")
    page = open_page(window, "hand-over")
    answer_next_question(QMessageBox.StandardButton.Cancel)
    click(page.write)
    assert not page.command.running
    answer_next_question(QMessageBox.StandardButton.Yes)
    click(page.write)
    wait_for_work(window)
    assert page.result.text().endswith("wired-accel-sim.zip --force")
