from pathlib import Path

from PySide6.QtWidgets import QMessageBox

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
