"""`gematlas trace --instructions` and `trace-operators`, with stand-ins for the driver and Nsight Compute."""

import csv
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gematlas.atlas_data.traces import open_trace
from gematlas.engine.operators.catalogue import OPERATORS, SELECTIONS
from gematlas.engine.tracing.machine_code import machine_code
from tests.support import stand_in_card
from tests.support.cli import gematlas

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="tracing needs Linux")]

BASE = 0x7F00_0000_0000
OPERATOR_SCRIPTS = Path(__file__).parents[3] / "resources/operators"
PROFILER = """
import csv, sys
option = dict(zip(sys.argv, sys.argv[1:])).get
with open(option("--log-file"), "w") as log:
    log.write(open("profiler.txt").read())
    for name, counts in csv.reader(open("counts.csv")):
        row = {"Kernel Name": name, **dict.fromkeys(option("--metrics").split(","), "1")}
        row |= {"inst_executed": counts, "launch__grid_dim_x": "2", "gpc__cycles_elapsed.max": "4,321"}
        csv.writer(log, quoting=csv.QUOTE_ALL).writerows([row, [""] * len(row), row.values()])
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return stand_in_card.build(tmp_path_factory.mktemp("driver"))


@pytest.fixture(scope="module")
def length(stand_in):
    """The instructions of `first`, up to its exit."""
    code = machine_code((stand_in / "kernels.cubin").read_bytes(), "first").listing
    return [one.mnemonic for one in code].index("EXIT") + 1


@pytest.fixture(autouse=True)
def card(stand_in, length, tmp_path, monkeypatch):
    """Leaves program.py, whose four warps load upwards and store downwards, and an `ncu` that counts it."""
    monkeypatch.chdir(tmp_path)
    stand_in_card.install(stand_in, tmp_path, monkeypatch)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    Path("ncu").write_text(f"#!{sys.executable}{PROFILER}")
    Path("ncu").chmod(0o755)
    Path("profiler.txt").write_text("==PROF== Connected\n")
    count(length, "first")
    at = [
        one.mnemonic for one in machine_code((stand_in / "kernels.cubin").read_bytes(), "first").listing
    ].index
    events = [(at("LDG"), range(BASE, BASE + 128, 4)), (at("STG"), range(BASE + 124, BASE - 4, -4))]
    Path("program.py").write_text(
        f"from card import *\nlaunch_with_events('first', {[*events, (at('EXIT'), None)]})"
    )


def count(length, name, listed=None):
    """By default it lists the instructions up to the exit, and one on either side that never ran."""
    listed = listed or (-1, *range(length), length + 1)
    counts = [f"{0x7FF100 + 16 * at:#x}: {4 * (0 <= at < length)}" for at in listed]
    with Path("counts.csv").open("w") as file:
        csv.writer(file).writerow([name, f"{4 * length} ({'; '.join(counts)})"])


def trace(*options):
    return gematlas("trace", "-o", "t.h5", "--buffer", "1MiB", *options, "--", sys.executable, "program.py")


def test_events_and_counters_are_stored_and_the_totals_are_printed(length):
    result = trace("--instructions")
    assert result.status == 0 and "Next: gematlas simulate ATLAS t.h5" in result.err
    assert f"first: {4 * length} warp instructions recovered, and {4 * length} counted." in result.err
    with open_trace("t.h5") as found:
        recording = found.kernels[0].recording
        events = recording.events()
    assert recording.counters.cycles == 4321 and recording.executions[: length + 1].tolist() == [
        4
    ] * length + [0]
    assert events.warp_starts.tolist() == [0, 3, 6, 9, 12]
    assert (events.address[::3] - BASE).tolist() == [0, 128, 256, 384]
    assert events.layouts[events.layout[:2], 31].tolist() == [124, -124] and events.layout[2] == -1


@pytest.mark.parametrize(
    ("said", "name", "reason"),
    [
        (
            "==ERROR== ERR_NVGPUCTRPERM - no permission\n",
            "first",
            "keeps performance counters from this user",
        ),
        ("", "second", "no counters for 1 of 1 launches"),
    ],
)
def test_a_trace_is_kept_without_the_counters_that_it_cannot_have(length, said, name, reason):
    Path("profiler.txt").write_text(said)
    count(length, name)
    result = trace("--instructions")
    assert result.status == 0 and f"first: {4 * length} warp instructions recovered." in result.err
    with open_trace("t.h5") as found:
        assert reason in found.notes[0] and found.kernels[0].recording.counters is None


def test_a_list_of_counts_that_falls_short_of_its_total_is_not_used(length):
    count(length, "first", range(1, length))
    assert "no counters for 1 of 1 launches" in " ".join(trace("--instructions").err.split())


def test_an_operator_that_cannot_run_is_skipped_so_that_the_others_are_counted():
    shutil.copy(OPERATOR_SCRIPTS / "launch.py", ".")
    Path("torch.py").write_text("import sys, unittest.mock\nsys.modules['torch'] = unittest.mock.MagicMock()")
    Path("triton_operators.py").write_text("def swiglu(): return lambda: 1 / 0")
    Path("library_operators.py").write_text(
        "import os\ndef rope(): return lambda: print(os.environ.get('GEMATLAS_OPERATOR'))"
    )
    done = subprocess.run([sys.executable, "launch.py", "swiglu", "rope"], capture_output=True, text=True)
    assert (done.returncode, done.stdout.split()) == (0, ["None", "rope"])
    assert "swiglu is left out" in done.stderr and "ZeroDivisionError" in done.stderr


def test_no_counters_leaves_out_the_second_run():
    assert "Nsight Compute" not in trace("--instructions", "--no-counters").err
    assert "only with --instructions" in trace("--no-counters").err


def test_trace_operators_labels_launches_and_fails_for_an_operator_that_it_could_not_score():
    program = Path("program.py").read_text()
    Path("python").write_text(
        f"#!{sys.executable}\nimport os\nos.environ['GEMATLAS_OPERATOR'] = 'rope'\n{program}"
    )
    Path("python").chmod(0o755)
    result = gematlas("trace-operators", "rope", "swiglu", "-o", "t.h5", "--python", "./python")
    assert result.status == 1 and "no study can score these: swiglu." in " ".join(result.err.split())
    with open_trace("t.h5") as found:
        assert [kernel.recording.label for kernel in found.kernels] == ["rope"]


def test_every_operator_has_a_script_and_the_held_out_half_stays_as_it_was_drawn():
    scripts = "".join(path.read_text() for path in OPERATOR_SCRIPTS.glob("*.py"))
    assert all(f"def {name}() -> Run:" in scripts for name in OPERATORS)
    assert " ".join(SELECTIONS["held-out"]) == (
        "rms_norm swiglu embedding vocabulary_softmax vocabulary_argmax moe_permute moe_unpermute ffn_gate "
        "flash_prefill output_projection silu_mul_fp8 kv_append embedding_prefill log_sum_exp"
    )
