from dataclasses import replace

import pytest

from gematlas.atlas_data import Atlas
from gematlas.atlas_data.formats import format_named, write_files
from gematlas.atlas_data.formats.stale import stale_files
from gematlas.atlas_data.store import atlas_files
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas
from tests.support.random_hashes import drawn

FORMATS = ["accel-sim-1", "json", "csv", "cuda-header", "python"]


def exported(name, card='Card "A", 80 GB'):
    atlas = atlas_of() if name == "accel-sim-1" else drawn(1)
    return format_named(name).files(Atlas(replace(atlas.card, name=card), atlas.records))


@pytest.mark.parametrize("name", FORMATS)
def test_every_file_of_another_card_is_named_and_none_of_the_same_card(tmp_path, name):
    old, other = write_files(exported(name), tmp_path), "csv" if name == "json" else "json"
    (tmp_path / "prices.csv").write_text("card,price\nH100,1\n")
    (tmp_path / "mine.config").write_text("# My own\n")

    assert stale_files(exported(other, "Card B"), tmp_path) == sorted(old)
    assert stale_files(exported(other), tmp_path) == []


def test_export_names_the_tables_that_it_did_not_replace_and_removes_nothing(tmp_path):
    atlas_files.save(atlas_of(), tmp_path / "small.h5")
    old = write_files(exported("csv", "Test card"), tmp_path / "out")

    result = gematlas("export", tmp_path / "small.h5", "-f", "csv", "-o", tmp_path / "out", "--force")

    assert result.status == 0
    assert {path.name for path in old if path.name not in result.err} == {"findings.csv"}
    assert all(path.exists() for path in old)
