"""The wheel, built from the source archive as an installer would, and run away from the checkout."""

import json
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.sdist import SdistBuilder
from hatchling.builders.wheel import WheelBuilder

from gematlas.atlas_data.store.atlas_files import bundled_names

ROOT = Path(__file__).parents[1]
FOLDERS = ("app", "engine", "kernels", "atlas_data", "resources")


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    work = tmp_path_factory.mktemp("packaging")
    with tarfile.open(next(SdistBuilder(str(ROOT)).build(directory=str(work)))) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)
        archive.extractall(work / "source")
    (source,) = (work / "source").iterdir()
    wheel = next(WheelBuilder(str(source)).build(directory=str(work), versions=["standard"]))
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(work / "site")
    return work / "site"


def files_below(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    return {path.relative_to(folder) for path in paths}


def test_the_wheel_holds_every_file_of_the_package_and_nothing_else(unpacked):
    sources = {folder / path for folder in FOLDERS for path in files_below(ROOT / folder)}
    (metadata,) = unpacked.glob("gematlas-*.dist-info")

    assert {path.suffix for path in sources} >= {".py", ".cu", ".typed"}
    assert files_below(unpacked / "gematlas") == sources
    assert set(unpacked.iterdir()) == {metadata, unpacked / "gematlas"}
    assert "gematlas = gematlas.app.cli:main" in (metadata / "entry_points.txt").read_text()


def test_the_wheel_runs_outside_the_checkout(unpacked, tmp_path):
    program = "import gematlas.app.cli as cli; print(cli.__file__); cli.main(['devices', '--json'])"
    environment = {**os.environ, "PYTHONPATH": str(unpacked)}

    run = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert run.returncode == 0, run.stderr
    module, _, listing = run.stdout.partition("\n")
    assert Path(module).is_relative_to(unpacked)
    twins = [item["device"] for item in json.loads(listing)["devices"] if item["simulated"]]
    assert twins == [f"twin:{name}" for name in bundled_names()]
