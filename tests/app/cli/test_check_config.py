import json
import subprocess
import sys

import pytest

from tests.atlas_data.accel_sim.check.tiny import TINY
from tests.support.cli import gematlas

ADDED_LINE = TINY.count("\n") + 1


@pytest.fixture
def config(tmp_path):
    def write(added=""):
        (tmp_path / "gpgpusim.config").write_text(TINY + added)
        return tmp_path / "gpgpusim.config"

    return write


@pytest.mark.parametrize(
    ("added", "status", "told"),
    [
        ("", 0, "0 errors and 0 warnings"),
        ("-gpgpu_max_cycle 100", 0, f"gpgpusim.config:{ADDED_LINE}: warning (misleads): The run stops"),
        (
            "-gpgpu_smem_latency 1",
            1,
            f"gpgpusim.config:{ADDED_LINE}: error (crash): -gpgpu_smem_latency must",
        ),
    ],
)
def test_only_an_error_fails_the_command(config, added, status, told):
    outcome = gematlas("check-config", config(added))

    assert (outcome.status, told in outcome.out) == (status, True)


def test_json_has_each_problem_and_the_differences_from_an_atlas(config):
    path = config("-gpgpu_lrc_enabled 1")
    outcome = gematlas("check-config", path, "--format", "accel-sim-1", "--atlas", "h100", "--json")
    document = json.loads(outcome.out)

    assert (outcome.status, document["errors"], document["format"]) == (1, 1, "accel-sim-1")
    last = {"file": str(path), "line": ADDED_LINE, "rule": "other-dialect", "option": "gpgpu_lrc_enabled"}
    assert last.items() <= document["problems"][-1].items()
    assert any("L2 slices: 4 here, 80 on the card" in problem["message"] for problem in document["problems"])


def test_a_missing_file_and_a_wrong_format_are_explained(config, tmp_path):
    missing = gematlas("check-config", tmp_path / "gone")

    assert (missing.status, "Cannot read" in missing.err) == (1, True)
    assert gematlas("check-config", config(), "--format", "json").status == 2


def test_it_runs_without_qt(config):
    script = "import sys; sys.modules['PySide6'] = None; from gematlas.app.cli import main; main()"

    assert subprocess.run([sys.executable, "-c", script, "check-config", config()]).returncode == 0


def test_an_export_is_laid_over_a_base_but_never_replaces_it(config, tmp_path):
    export = ("export", "h100", "--base", config(), "--force", "--format")

    assert gematlas(*export, "accel-sim-2", "-o", tmp_path / "out").status == 0
    assert "# base: gpgpusim.config line" in (tmp_path / "out" / "gpgpusim.config").read_text()
    assert gematlas("check-config", tmp_path / "out").status == 0
    assert "is the base config" in gematlas(*export, "accel-sim-1", "-o", tmp_path).err
    assert gematlas(*export, "json", "-o", tmp_path / "json").status == 2
    assert (tmp_path / "gpgpusim.config").read_text() == TINY
