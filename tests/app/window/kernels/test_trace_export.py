"""Exporting a trace for Accel-Sim from the Kernels section."""

from pathlib import Path

from PySide6.QtWidgets import QMessageBox

from tests.support.gestures import (
    answer_next_question,
    choose,
    click,
    entries,
    open_file,
    open_page,
    type_into,
    wait_for_work,
)
from tests.support.made_up_sass import copy_kernel, save


def dialog_for(window, *kernels):
    open_file(window, str(save(Path("mine.h5"), *kernels)))
    page = open_page(window, "trace")
    page.kernels.setCurrentRow(len(kernels) - 1)
    click(page.export.button)
    return page.export.dialog


def test_a_trace_without_instructions_says_why_it_cannot_be_exported(h100):
    export = open_page(h100, "trace").export
    wait_for_work(h100)
    assert not export.button.isEnabled()
    assert export.reason.isVisible() and "no instructions" in export.reason.text()


def test_all_kernels_or_the_chosen_one_are_exported(h100):
    dialog = dialog_for(h100, copy_kernel("first"), copy_kernel("second", "VIADD R4, R4, 0x1"))
    assert entries(dialog.kernels) == ["All 2 launches", "2. second"]
    click(dialog.write)
    wait_for_work(h100)
    assert len(Path("mine-accel-sim/kernelslist.g").read_text().split()) == 2
    assert "Wrote 2 kernels" in dialog.outcome.text() and "VIADD" in dialog.notes.toPlainText()

    choose(dialog.kernels, "second")
    asked = answer_next_question(QMessageBox.StandardButton.Yes)
    click(dialog.write)
    wait_for_work(h100)
    assert "already holds" in asked[0]
    assert len(Path("mine-accel-sim/kernelslist.g").read_text().split()) == 1
    assert "second" in dialog.notes.toPlainText() and "first`" not in dialog.notes.toPlainText()


def test_a_refusal_is_shown_and_nothing_is_written(h100):
    dialog = dialog_for(h100, copy_kernel(middle="UTCHMMA R4"))
    type_into(dialog.folder.field, "out")
    click(dialog.write)
    wait_for_work(h100)
    assert dialog.task.failed and "UTCHMMA" in dialog.task.message
    assert dialog.write.isEnabled() and not Path("out").exists()
