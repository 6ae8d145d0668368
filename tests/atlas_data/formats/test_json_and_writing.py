import json
import os
from dataclasses import replace

import pytest

from gematlas.atlas_data import GemAtlasError
from gematlas.atlas_data.formats import FORMATS, ExportError, existing_files, write_files
from gematlas.atlas_data.model.finding import inconclusive, measured
from gematlas.atlas_data.model.record import Record
from tests.support.atlases import atlas_of

FILES = {"first.txt": "new × 1", "second.txt": "new 2"}


def documents(atlas):
    files = FORMATS["json"].files(atlas)
    return [json.loads(files[name], parse_constant=pytest.fail) for name in ("atlas.json", "maps.json")]


def test_json_holds_findings_runs_and_maps():
    spread = measured(3, "", "", "", uncertainty=float("nan"))
    found, maps = documents(atlas_of({"l2.slices": 80, "l2.policy": inconclusive("none fits"), "a": spread}))

    assert found["card"]["sms"] == 132
    slices, policy = found["findings"]["l2.slices"], found["findings"]["l2.policy"]
    assert (slices["value"], slices["status"]) == (80, "measured")
    assert slices["evidence"] == "/probes/example/evidence/samples"
    assert (policy["value"], policy["status"], policy["reason"]) == (None, "inconclusive", "none fits")
    assert found["findings"]["a"]["uncertainty"] is None
    assert found["probes"]["example"] == {
        "current": True,
        "parameters": {"repeats": 3},
        "conditions": {"seed": 7},
    }
    curve = maps["maps"]["example"]["curve"]
    assert (curve["data"], curve["axes"], curve["unit"]) == ([1.5, None], ["footprint"], "cycles")


@pytest.mark.parametrize("simulated", [False, True])
def test_json_marks_a_twin_in_both_files_and_on_each_finding(simulated):
    found, maps = documents(atlas_of({"l2.slices": 80}, simulated=simulated))

    assert {part["simulated"] for part in (found, maps, *found["findings"].values())} == {simulated}


def test_json_holds_no_results_that_built_on_a_replaced_run():
    atlas = atlas_of({"l2.slices": 80})
    outdated = replace(atlas.records["example"], inputs={"base": "an earlier run"})

    found, maps = documents(atlas.with_record(Record("base", {})).with_record(outdated))

    assert found["findings"]["l2.slices"]["value"] is None
    assert found["probes"]["example"]["current"] is False
    assert "example" not in maps["maps"]


def test_the_folder_is_made(tmp_path):
    written = write_files(FILES, tmp_path / "a" / "b")

    assert {path.name: path.read_text("utf-8") for path in written} == FILES


def test_one_existing_file_stops_all_writing_unless_replacing_is_asked_for(tmp_path):
    (tmp_path / "second.txt").write_text("mine")
    assert existing_files(FILES, tmp_path) == [tmp_path / "second.txt"]

    with pytest.raises(ExportError, match=r"second\.txt exists"):
        write_files(FILES, tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"second.txt": "mine"}

    write_files(FILES, tmp_path, overwrite=True)
    assert (tmp_path / "second.txt").read_text() == "new 2"


def test_a_link_is_written_through(tmp_path):
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "kept.txt").write_text("old")
    (tmp_path / "second.txt").symlink_to("shared/kept.txt")

    write_files(FILES, tmp_path, overwrite=True)

    assert (tmp_path / "second.txt").is_symlink()
    assert {path.name: path.read_text() for path in (tmp_path / "shared").iterdir()} == {"kept.txt": "new 2"}


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("second.txt", "form a loop"),
        ("first.txt", "one file"),
        (".", "a folder"),
        ("pipe", "not a plain file"),
    ],
)
def test_a_link_that_cannot_be_written_through_stops_all_writing(tmp_path, target, cause):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "second.txt").symlink_to(target)

    with pytest.raises(GemAtlasError, match=cause):
        write_files(FILES, tmp_path, overwrite=True)

    assert sorted(path.name for path in tmp_path.iterdir()) == ["pipe", "second.txt"]


@pytest.mark.parametrize(
    ("folder", "message"), [("file", "is a file"), ("file/below", "Cannot make the folder")]
)
def test_a_folder_that_cannot_be_made_is_explained(tmp_path, folder, message):
    (tmp_path / "file").touch()
    with pytest.raises(ExportError, match=message):
        write_files(FILES, tmp_path / folder)
