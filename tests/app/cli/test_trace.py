"""`gematlas trace` on real child processes, with a stand-in for the Sanitizer library and the driver."""

import sys
from pathlib import Path

import numpy as np
import pytest

from gematlas.atlas_data.traces import open_trace
from tests.support import stand_in_card
from tests.support.cli import gematlas

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")]

FIRST_LINE = 0x7F00_0000_0000 // 128


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return stand_in_card.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture
def trace(stand_in, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stand_in_card.install(stand_in, tmp_path, monkeypatch)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    def trace(program, *options):
        Path("program.py").write_text(f"from card import *\n{program}\n")
        return gematlas(
            "trace", "-o", "t.h5", "--buffer", "1MiB", *options, "--", sys.executable, "program.py"
        )

    return trace


def names():
    with open_trace("t.h5") as found:
        return [kernel.name for kernel in found.kernels]


def test_a_programs_launches_come_back_by_block_and_its_status_is_kept(trace, capfd):
    result = trace(
        "import sys\nlaunch('first', 3, 5)\nlaunch('_Z5scaleILi3EEvPf')\n"
        "open('seen', 'w').write(str(['numpy' in sys.modules, variable('live_buffers').value]))\n"
        "sys.exit(7)"
    )
    assert result.status == 7 and "failed with status 7" in result.err and result.out == ""
    assert Path("seen").read_text() == "[False, 0]"
    with open_trace("t.h5") as found:
        first, second = found.kernels
        assert (found.card, second.name) == ("Stand-in", "scale<3>(float*)")
        assert (first.grid, first.threads, first.resident, first.missing) == ((3, 1, 1), 64, 32, ())
        assert first.block_requests.tolist() == [5, 5, 5] and first.block_sm.tolist() == [0, 1, 2]
        requests = first.source.read(np.array([2, 0]), np.array([1, 0]), np.array([4, 2]))
        assert (requests.line - FIRST_LINE).tolist() == [11, 12, 13, 0, 1]
        assert [item.name for item in first.allocations] == ["allocation at 0x7f0000000000"]


def test_launches_are_picked_by_name_and_count(trace):
    program = "for n in range(1, 6):\n    launch('first', n)\n    launch('second')"
    assert trace(program, "--kernel", "^f", "--skip", "1", "--count", "2").status == 0
    with open_trace("t.h5") as found:
        assert [(kernel.name, kernel.grid[0]) for kernel in found.kernels] == [("first", 2), ("first", 3)]


def test_the_nodes_of_a_graph_are_told_apart(trace):
    trace(
        "with graph() as node:\n    node('first', 2, 3)\n    node('other')\n    node('second', 1, 9)",
        "--kernel",
        "s",
    )
    with open_trace("t.h5") as found:
        assert [kernel.block_requests.tolist() for kernel in found.kernels] == [[3, 3], [9]]


def test_a_full_buffer_marks_the_kernel_incomplete_and_names_the_size_that_it_needs(trace):
    result = trace("launch('first', 100, 700)")
    assert "65,536 of 70,000 records" in result.err and "--buffer 2MiB" in result.err
    with open_trace("t.h5") as found:
        assert found.kernels[0].block_requests.sum() == 65536 and "was full" in found.kernels[0].missing[0]


def test_a_crash_keeps_the_finished_kernels_and_names_the_lost_one(trace):
    result = trace("import os\nlaunch('first')\nlaunch('second', meanwhile=lambda: os.kill(os.getpid(), 9))")
    assert result.status == 137 and names() == ["first"]
    with open_trace("t.h5") as found:
        assert "launch of second could not be recorded" in found.notes[0] and "SIGKILL" in found.notes[1]


@pytest.mark.parametrize(
    "trouble", ["variable('kernel_fault').value = 1", "variable('free_memory').value = 0"]
)
def test_a_launch_that_cannot_be_recorded_is_named_and_the_program_runs_on(trace, trouble):
    clear = "variable('free_memory', ctypes.c_size_t).value = 0\n" * ("free" in trouble)
    result = trace(f"launch('first')\n{clear}{trouble}\nlaunch('second')\nopen('done', 'w')")
    assert result.status == 0 and Path("done").exists() and names() == ["first"]
    assert "The tracer met a problem" in result.err and "launch of second could not" in result.err


def test_child_processes_are_traced_and_the_environments_sitecustomize_still_runs(trace):
    Path("sitecustomize.py").write_text("open('customised', 'w')")
    Path("child.py").write_text("import card\ncard.launch('second')")
    trace("import subprocess, sys\nlaunch('first')\nsubprocess.run([sys.executable, 'child.py'])")
    assert names() == ["first", "second"] and Path("customised").exists()


@pytest.mark.parametrize(
    ("program", "options", "reason"),
    [
        ("", (), "launched no CUDA kernel"),
        ("launch('first')", ("--kernel", "gemm"), "No launch matched --kernel. The program has: first."),
        ("launch('first')", ("--skip", "1"), "--skip 1 passed over all 1"),
    ],
)
def test_an_empty_trace_says_why_and_replaces_nothing(trace, program, options, reason):
    Path("t.h5").write_text("earlier")
    result = trace(program, "--force", *options)
    assert result.status == 1 and reason in result.err and Path("t.h5").read_text() == "earlier"
    assert not list(Path().glob(".gematlas*"))


def test_an_unsupported_driver_or_program_is_named(trace, monkeypatch):
    assert (
        "kept the tracer out" in gematlas("trace", "-o", "t.h5", "--", sys.executable, "-I", "-c", "pass").err
    )
    assert "python train.py" in gematlas("trace", "-o", "t.h5", "--", "train.py").err
    assert "not a regular expression" in trace("", "--kernel", "(").err
    monkeypatch.setenv("STAND_IN_OLD_DRIVER", "1")
    assert "NOT_COMPATIBLE. It needs a driver" in trace("").err
