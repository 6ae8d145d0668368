"""Tracing a program from the window, on a stand-in for the card, and opening traces."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from gematlas.app.window.kernels import trace_page
from gematlas.app.window.kernels.recording import split_command
from gematlas.app.window.launch import make_window
from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.traces import bundled_traces
from tests.support import stand_in_card
from tests.support.gestures import (
    PATIENCE_MS,
    choose,
    click,
    complaint,
    open_file,
    open_page,
    rows_of,
    type_into,
    wait_for_work,
)

needs_tracer = pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return stand_in_card.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def page(h100):
    return open_page(h100, "trace")


@pytest.fixture
def trace(page, stand_in, tmp_path, monkeypatch):
    """Starts a program that lies in a folder of its own, and imports a module from beside it."""
    (folder := tmp_path / "my project").mkdir()
    stand_in_card.install(stand_in, folder, monkeypatch)

    def trace(program, prefix=""):
        (folder / "program.py").write_text(f"import os, sys, time\nfrom card import *\n{program}\n")
        click(page.record)
        type_into(page.dialog.folder.field, folder)
        type_into(page.dialog.command, f"{prefix}{shlex.quote(sys.executable)} -u program.py")
        click(page.dialog.run)

    return trace


def kernel_names(page):
    return [page.kernels.item(row).text().partition("\n")[0] for row in range(page.kernels.count())]


@pytest.mark.slow
@needs_tracer
def test_from_a_command_to_the_traffic_of_its_kernels(page, trace, h100):
    trace("print('batch', os.environ['BATCH'])\nlaunch('first', 2, 4)\nlaunch('second', 16, 8)", "BATCH=8 ")
    assert not page.dialog.run.isEnabled()
    wait_for_work(h100)

    assert "batch 8" in page.dialog.log.toPlainText(), page.dialog.log.toPlainText()
    assert not page.dialog.isVisible()
    assert kernel_names(page) == ["1. first", "2. second"]
    assert page.title.text() == "second", "the kernel with the most requests comes first"
    assert page.summary.view.lead.text().startswith("It reads 16 KiB from DRAM")
    assert "comes from Stand-in" in page.marks.text()
    assert "gematlas trace -o" in h100.log.toPlainText()
    page.kernels.setCurrentRow(0)
    wait_for_work(h100)
    assert page.summary.view.lead.text().startswith("It reads 1 KiB from DRAM")

    Path("my project/trace.h5").rename("moved.h5")
    open_page(h100, "overview")
    open_file(h100, "moved.h5")
    assert h100.panes.left.name == "trace" and page.traces.currentText() == "moved.h5"


@pytest.mark.slow
@needs_tracer
def test_cancelling_keeps_the_kernels_that_finished(page, trace, h100, qtbot):
    trace("launch('first')\ntime.sleep(600)")
    qtbot.waitUntil(lambda: "Traced first" in page.dialog.log.toPlainText(), timeout=PATIENCE_MS)
    click(page.dialog.progress.cancel)
    wait_for_work(h100)
    assert "The kernels that finished are in trace.h5" in page.dialog.progress.message.text()
    assert kernel_names(page) == ["1. first"] and "SIGTERM" in page.marks.text()


@pytest.mark.slow
@needs_tracer
def test_a_program_that_fails_at_once_shows_its_traceback(page, trace, h100):
    trace("import torch_of_another_environment")
    wait_for_work(h100)
    assert page.recording.failed and page.dialog.isVisible() and page.opened is None
    assert "ModuleNotFoundError" in page.dialog.log.toPlainText()


def test_it_opens_on_a_bundled_trace_and_names_its_source_lines(h100, monkeypatch):
    monkeypatch.setattr(trace_page, "bundled_traces", bundled_traces)
    monkeypatch.setattr(trace_page, "FIRST_TRACE", "strided-sum")
    page = open_page(h100, "trace")
    assert page.traces.currentText() == "strided-sum (bundled)"
    assert "comes from NVIDIA H200" in page.marks.text()
    page.tabs.setCurrentWidget(page.causes)
    choose(page.causes.grouping, "Source line")
    assert re.fullmatch(r"triton_kernels.py:\d+", rows_of(page.causes.table)[0][0])


def test_a_trace_on_the_command_line_opens_beside_a_bundled_atlas(qtbot):
    window = make_window([str(bundled_traces()["strided-sum"])])
    qtbot.addWidget(window)
    wait_for_work(window)
    assert window.panes.left.page.analysis.result.traffic.card == "NVIDIA H100 80GB HBM3"
    window.close()


CLOSE_WHILE_WORKING = """
from gematlas.app.cli import main
from gematlas.app.window.kernels.page import KernelPage
KernelPage._offer_probes = lambda page: page.analysis.result and page.window().close()
main()
"""


def test_closing_the_window_while_a_trace_is_open_ends_the_process_cleanly():
    command = [sys.executable, "-c", CLOSE_WHILE_WORKING, "open", str(bundled_traces()["embedding"])]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_MS / 1000)
    assert (done.returncode, "Traceback" in done.stderr) == (0, False), done.stderr


def test_a_file_that_is_no_trace_is_never_replaced_or_opened(page, h100):
    assert page.empty.text().startswith("No trace is open")
    click(page.record)
    type_into(page.dialog.command, "python train.py")
    type_into(page.dialog.output.field, "wired.h5")
    click(page.dialog.run)
    assert "is not a trace" in page.dialog.problem.text() and not page.recording.running
    page.open_trace(Path("wired.h5"))
    wait_for_work(h100)
    assert "is an atlas, not a trace" in complaint(h100)


def test_a_command_is_split_as_a_shell_would(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ana")
    variables, words = split_command("CUDA_VISIBLE_DEVICES=1 ~/venv/bin/python 'my run.py' lr=3 '|'x")
    assert variables == {"CUDA_VISIBLE_DEVICES": "1"}
    assert words == ["/home/ana/venv/bin/python", "my run.py", "lr=3", "|x"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "Type the command"),
        ("A=1", "Type the command"),
        ("python 'a", "quotation"),
        ("python a > b", "shell"),
    ],
)
def test_a_command_that_cannot_be_run_names_the_cause(text, cause):
    with pytest.raises(GemAtlasError, match=cause):
        split_command(text)
