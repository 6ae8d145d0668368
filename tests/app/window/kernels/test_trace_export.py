"""Exporting a trace for Accel-Sim from the Kernels section."""

from dataclasses import replace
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
    open_file(h100, str(save(Path("plain.h5"), replace(copy_kernel(), recording=None))))
    export = open_page(h100, "trace").export
    assert not export.button.isEnabled()
    assert export.reason.isVisible() and "no instructions" in export.reason.text()


def test_all_kernels_or_the_chosen_one_are_exported(h100):
    dialog = dialog_for(h100, copy_kernel("first"), copy_kernel("second", "NANOSLEEP 0x10"))
    assert entries(dialog.kernels) == ["All 2 launches", "2. second"]
    click(dialog.write)
    wait_for_work(h100)
    assert len(Path("mine-accel-sim/kernelslist.g").read_text().split()) == 2
    assert "Wrote 2 kernels" in dialog.outcome.text() and "1 is approximate" in dialog.outcome.text()
    assert "Its sleeps take no time." in dialog.notes.toPlainText()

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


def test_the_dialog_that_traces_can_ask_for_instructions(h100, monkeypatch):
    page, started = open_page(h100, "trace"), []
    monkeypatch.setattr(page.recording, "start", started.append)
    click(page.record)
    type_into(page.dialog.command, "python train.py")
    page.dialog.instructions.setChecked(True)
    click(page.dialog.run)
    assert started[0].arguments[-4:] == ["--instructions", "--", "python", "train.py"]
