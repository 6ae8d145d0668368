import subprocess
import sys
from pathlib import Path

import pytest

from gematlas.atlas_data.store import atlas_files
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    atlas_files.save(atlas_of(), "a.h5")
    Path("loop").symlink_to("loop")


@pytest.mark.parametrize(
    "line",
    [
        "show {}",
        "compare a.h5 {}",
        "export a.h5 -f json -o {} --force",
        "probe -d twin:a.h5 -o {}",
        "export a.h5 -f accel-sim-1 -o out --base {}",
        "render a.h5 --view topology -o {}",
        "check-config {}",
        "build-plugin {} --accel-sim .",
        "simulate a.h5 --accel-sim {}",
        "copy-study a.h5 {}",
        "bench {}",
        "trace -o {} -- python",
    ],
)
@pytest.mark.parametrize(
    ("path", "cause"),
    [("~nosuchuser/x", "no home folder is known for ~nosuchuser"), ("loop", "a loop"), ("loop/x", "a loop")],
)
def test_a_path_that_leads_nowhere_is_explained(line, path, cause):
    result = gematlas(*line.format(path).split())
    assert result.status == 1
    assert cause in result.err
    assert sorted(item.name for item in Path().iterdir()) == ["a.h5", "loop"]


def test_a_file_whose_name_starts_with_a_tilde_is_read():
    Path("a.h5").rename("~copy.h5")
    assert gematlas("show", "~copy.h5").status == 0


def test_probing_into_a_folder_suggests_a_file_in_it():
    Path("out").mkdir()
    result = gematlas("probe", "-d", "twin:a.h5", "-o", "out")
    assert result.status == 1
    assert "it is a folder. Name a file, such as out/card.h5" in result.err


@pytest.mark.parametrize(
    ("line", "probe"), [("replay a.h5 A --cache l1", "l1_policy"), ("locate a.h5 0 --cache l1", "l1_index")]
)
def test_a_missing_finding_names_the_probe_that_gives_it(line, probe):
    result = gematlas(*line.split())
    assert result.status == 1
    assert f"`{probe}`" in result.err


@pytest.mark.parametrize(
    "sequence", ["A " * 4001, "A " * 500_000, "A" * 90_000, "((A*99)*99)*99", "A..Z9999"], ids=len
)
def test_an_overlong_sequence_is_refused_before_the_atlas_is_read(sequence):
    result = gematlas("replay", "missing.h5", sequence)
    assert result.status == 2
    assert "at most 4000" in " ".join(result.err.replace("│", "").split())


@pytest.mark.slow
@pytest.mark.parametrize("module", ["typer", "numpy", "h5py", "gematlas.app.support.comparing"])
def test_ctrl_c_during_an_import_prints_nothing(module):
    program = f"""
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
class Finder:
    def find_spec(name, *rest):
        name == {module!r} and signal.raise_signal(signal.SIGINT)
sys.meta_path.insert(0, Finder)
runpy.run_module("gematlas.app", run_name="__main__")
"""
    command = [sys.executable, "-c", program, "compare", "a.h5", "a.h5"]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (130, "", "")
