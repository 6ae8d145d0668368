"""`gematlas simulate` on a stand-in for the simulator, through the real host program."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from gematlas.atlas_data.model.atlas import STUDY
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.study.model import Outcome
from gematlas.atlas_data.study.stored import read_study
from gematlas.engine.simulator.study import slurm
from gematlas.engine.workloads.catalogue import SELECTIONS
from tests.support.atlases import atlas_of
from tests.support.campaigns import CYCLES, script, with_bench
from tests.support.cli import gematlas

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the simulator needs Linux")

HELD_OUT = SELECTIONS["held-out"][0]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_campaign_stores_its_study_and_never_repeats_a_run(lab):
    first = lab.simulate("copy_4k", "empty")
    assert first.status == 0
    assert "copy_4k/stock" in first.out and "1,256 cycles, +25.6%" in first.out
    study = read_study(atlas_files.load(lab.atlas))
    assert study.simulator == "GPGPU-Sim Simulator Version 0.1 [build fake]"
    assert study.bandwidth.launch_cycles == 1032
    assert {one.name: one.bytes for one in study.workloads if study.attempted(one)} == {
        "copy_4k": 8192,
        "empty": 0,
    }
    assert HELD_OUT in {one.name for one in study.workloads}

    atlas_files.save(with_bench(atlas_of(), CYCLES), lab.atlas)
    assert "0 to run, 1 saved earlier" in lab.simulate("copy_4k").out
    assert lab.simulate("copy_256k").status == 0
    assert lab.runs == {"copy_4k/stock": 1256, "copy_256k/stock": 17384}
    assert len(lab.processes) == 3


def test_steps_with_equal_inputs_run_once_and_each_is_reported(lab):
    """This atlas knows nothing of L1, so that step is the baseline."""
    events = [
        json.loads(line) for line in lab.simulate("empty", "--events", step="l1,baseline").out.splitlines()
    ]

    assert len(lab.processes) == 1
    assert [each["probe"] for each in events if each["kind"] == "finished"] == ["empty/baseline", "empty/l1"]
    assert (events[-2]["fraction"], events[-1]["kind"]) == (1, "done")
    assert lab.runs == {"empty/baseline": 1032, "empty/l1": 1032}


def test_a_study_of_other_configs_is_replaced_only_by_force(lab):
    lab.simulate("copy_4k", "empty")
    studied = atlas_files.load(lab.atlas)
    atlas_files.save(
        with_bench(studied, CYCLES | {"empty": 500}).with_record(studied.records[STUDY]), lab.atlas
    )

    refused = lab.simulate("copy_4k")
    assert (refused.status, len(lab.runs)) == (1, 2) and "--force" in refused.err
    assert lab.simulate("copy_4k", "--force").status == 0
    assert (list(lab.runs), len(lab.processes)) == (["copy_4k/stock"], 3)


@pytest.mark.parametrize(
    ("fault", "outcome", "said"),
    [("wrong", Outcome.WRONG, "differ from NumPy's"), ("crash", Outcome.FAILED, "Assertion failed")],
)
def test_a_bad_run_gives_no_cycles_and_is_repeated_on_request(lab, monkeypatch, fault, outcome, said):
    monkeypatch.setenv("FAKE_SIMULATOR", fault)
    failed = lab.simulate("copy_4k", "empty")
    assert failed.status == 1 and said in failed.err
    assert "build fake" in Path(failed.err.partition("Its log is ")[2].strip()).read_text()
    assert lab.runs == {"copy_4k/stock": outcome, "empty/stock": 1032}

    monkeypatch.delenv("FAKE_SIMULATOR")
    assert (lab.simulate("copy_4k").status, len(lab.processes)) == (1, 2)
    assert (lab.simulate("copy_4k", "empty", "--retry").status, len(lab.processes)) == (0, 3)


def test_a_run_that_timed_out_is_repeated_with_more_time(lab, monkeypatch):
    monkeypatch.setenv("FAKE_SIMULATOR", "hang")
    assert "did not end within 1 s" in lab.simulate("copy_4k", "--time-limit", 1).err
    monkeypatch.delenv("FAKE_SIMULATOR")

    assert lab.simulate("copy_4k", "--time-limit", 1).status == 1
    assert lab.simulate("copy_4k", "--time-limit", 60).status == 0


def test_a_damaged_result_is_made_again(lab):
    lab.simulate("empty")
    atlas_files.save(with_bench(atlas_of(), CYCLES), lab.atlas)
    (saved,) = lab.results.glob("*.json")
    saved.write_text(saved.read_text()[:40])

    assert (lab.simulate("empty").status, len(lab.processes)) == (0, 2)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_campaign_leaves_no_process_and_resumes(lab, ending):
    arguments = [*lab.command, "copy_256k", "copy_4k", "--step", "stock", "-j", "1"]
    (scratch := lab.folder / "scratch").mkdir()
    variables = os.environ | {"FAKE_SIMULATOR": "hang", "TMPDIR": str(scratch)}
    with subprocess.Popen([sys.executable, "-m", "gematlas.app", *arguments], env=variables) as campaign:
        wait_for(lambda: len(lab.processes) == 2 or campaign.poll())
        campaign.send_signal(ending)
    hung = Path("/proc", lab.processes[1], "cwd")
    wait_for(lambda: not hung.exists() and not any(scratch.iterdir()))

    assert "1 to run, 1 saved earlier" in lab.simulate("copy_256k", "copy_4k").out
    assert len(lab.runs) == 2


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        ([HELD_OUT], 2, "held out"),
        (["copy_4kk"], 2, "Did you mean copy_4k"),
        (["empty", "--step", "l3"], 2, "no step 'l3'"),
        ([], 1, "not timed on the card. Run `gematlas bench`"),
        (["empty", "copy_1m"], 1, "copy_1m: not timed"),
        (["copy_4k"], 1, "copy_4k: timed with other code or data"),
        (["empty", "--accel-sim", "/no/such/simulator"], 1, "does not exist"),
        (["empty", "--results", "/dev/null/results"], 1, "Cannot keep results"),
    ],
)
def test_what_cannot_be_simulated_is_explained(lab, arguments, status, said):
    atlas_files.save(with_bench(atlas_of(), CYCLES, stale=["copy_4k"]), lab.atlas)
    refused = lab.simulate(*arguments)

    assert (refused.status, lab.processes) == (status, [])
    assert said in " ".join(refused.err.replace("│", "").split())


def test_what_is_not_timed_and_another_compiler_are_warned_of(lab):
    atlas_files.save(with_bench(atlas_of(), CYCLES, nvrtc="11.2"), lab.atlas)
    done = lab.simulate("micro")
    assert done.status == 0 and "read_1m" in done.out and "NVRTC 11.2" in done.out
    assert len(lab.runs) == len(CYCLES)


def test_own_traces_need_no_bench_and_stay_in_the_study(lab):
    (traces := lab.folder / "gemm/traces").mkdir(parents=True)
    (traces / "kernelslist.g").write_text("MemcpyHtoD,0x7f00,4096\nkernel-1.traceg\nkernel-2.traceg\n")
    (traces / "kernel-1.traceg").write_text("700")
    (traces / "kernel-2.traceg").write_text("500")
    (table := lab.folder / "traces.csv").write_text("name,trace,cycles\ngemm,gemm,1000\n")
    assert (
        "+20.0%" in gematlas("simulate", "h200", *lab.command[2:], "--traces", table, "--step", "stock").out
    )

    lab.simulate("--traces", table)
    lab.simulate("empty")
    assert lab.runs == {"gemm/stock": 1200, "empty/stock": 1032}
    (traces / "kernel-2.traceg").write_text("600")
    lab.simulate("--traces", table, "--force")
    assert lab.runs == {"gemm/stock": 1300, "empty/stock": 1032}


@pytest.fixture
def cluster(lab, monkeypatch):
    """Slurm's commands, which run the first task of an array and lose the others."""
    commands = {
        "sbatch": "export SLURM_JOB_ID=7 SLURM_ARRAY_JOB_ID=7 SLURM_ARRAY_TASK_ID=0 SLURM_JOB_NODELIST=node\n"
        f'text=$(cat "$1"); (bash -c "$text"; touch {lab.folder}/ended) >/dev/null 2>&1 &\n'
        "echo Submitted batch job 7",
        "srun": 'while [ "${2:-}" != -u ]; do shift; done; exec "$@"',
        "squeue": f"[ -f {lab.folder}/ended ] || echo 7_0",
        "scancel": f'echo "$@" > {lab.folder}/cancelled',
    }
    for name, text in commands.items():
        script(lab.folder / "bin" / name, text)
    monkeypatch.setenv("PATH", f"{lab.folder}/bin:{os.environ['PATH']}")
    monkeypatch.setattr(slurm, "_QUEUE_SECONDS", 0)
    monkeypatch.setattr(slurm, "_RESULT_DELAY_SECONDS", 0)
    return lab.folder


def test_a_job_that_slurm_loses_fails_alone_and_is_not_saved(lab, cluster):
    assert "job 7_1 ended without a result" in lab.simulate("copy_4k", "empty", "--slurm").err
    assert lab.runs == {"copy_4k/stock": 1256, "empty/stock": Outcome.FAILED}
    assert "--name=gematlas-" in (cluster / "cancelled").read_text()
    assert "1 to run, 1 saved earlier" in lab.simulate("copy_4k", "empty").out


def test_slurms_refusal_is_passed_on(lab, cluster):
    script(cluster / "bin/sbatch", "echo invalid partition specified >&2; exit 1")
    assert "Slurm refused the jobs: invalid partition" in lab.simulate("empty", "--slurm").err
