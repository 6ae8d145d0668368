import io
import json

import pytest

from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util.units import MIB
from tests.support.atlases import atlas_of
from tests.support.cli import gematlas
from tests.support.planted_hashes import small_card


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("locate") / "card.h5"
    atlas_files.save(small_card()[1], path)
    return path


def located(file, *words):
    return [
        place["address"] for place in json.loads(gematlas("locate", file, *words, "--json").out)["locations"]
    ]


def pipe(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))


def test_an_address_that_the_shell_cut_up_is_one_address(file):
    assert located(file, "2", "MiB", "+", "0X80", "4096,", "1k") == [2 * MIB + 128, 4096, 1024]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_addresses_come_from_standard_input(file, monkeypatch, encoding):
    pipe(monkeypatch, '# offsets\r\n0X80\t2 MiB  # two\r\n,\r\n"4,096";\r\n'.encode(encoding))
    assert located(file, "-") == [128, 2 * MIB, 4096]


@pytest.mark.parametrize(
    ("content", "cause"), [(b"0\n\n1F80\n", "line 3: '1F80'"), (b"\n", "No address"), (b"#REF!", "line 1")]
)
def test_bad_standard_input_is_refused_by_line(file, monkeypatch, content, cause):
    pipe(monkeypatch, content)
    result = gematlas("locate", file, "-")
    assert (result.status, result.out) == (2, "")
    assert cause in result.err


@pytest.mark.parametrize(
    "text", ["", "1F80", "0x", "1.5", "2MB", "1,200", "4+", "٣", "0x" + "f" * 16, "9" * 5000]
)
def test_what_is_no_address_is_wrong_usage(file, text):
    result = gematlas("locate", file, text)
    assert (result.status, result.out) == (2, "")


def test_the_table_gives_each_place_and_says_for_what_it_holds(file):
    result = gematlas("locate", file, "2MiB+128", "1GiB")
    partition, fbp, slice, _ = small_card()[1].l2.locate(2 * MIB + 128)
    rows = [line.split() for line in result.out.splitlines()]
    assert result.status == 0
    assert ["0x200080", str(partition), str(fbp), str(slice), "?"] in rows
    assert ["0x40000000", "?", "?", "?", "?"] in rows
    assert "(simulated)" in result.out
    assert "16 MiB buffer that was probed" in result.out


def test_json_is_for_scripts(file):
    (place,) = json.loads(gematlas("locate", file, "0x1F80", "--json").out)["locations"]
    assert place == {"address": 0x1F80, **small_card()[1].l2.locate(0x1F80)._asdict()}


@pytest.mark.parametrize("cache", ["l1", "L2"])
def test_an_atlas_that_lacks_the_cache_is_an_error(tmp_path, cache):
    atlas_files.save(atlas_of(), tmp_path / "empty.h5")
    result = gematlas("locate", tmp_path / "empty.h5", "0", "--cache", cache)
    assert (result.status, result.out) == (1, "")
    assert "This atlas" in result.err
