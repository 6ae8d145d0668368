import io
import json
import sys
import tracemalloc

import pytest

from gematlas.app.cli import main
from gematlas.atlas_data import load
from gematlas.atlas_data.store import atlas_files
from gematlas.atlas_data.util import address_stream, text_files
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


def test_an_offset_comes_with_its_physical_address_which_gives_the_same_place():
    by_offset = json.loads(gematlas("locate", "h100", "0x2000F80", "--json").out)
    (place,) = by_offset["locations"]
    physical = place.pop("physical")
    by_address = json.loads(gematlas("locate", "h100", "--physical", physical, "1TiB", "--json").out)

    assert (by_offset["addresses"], by_address["addresses"]) == ("offset", "physical")
    assert by_address["locations"][0] == place | {"address": physical}
    assert place["set"] == load("h100").l2.locate(0x2000F80).set >= 0
    assert [by_address["locations"][1][part] for part in ("partition", "fbp", "slice", "set")] == [-1] * 4


@pytest.mark.parametrize(
    ("options", "heading"),
    [([], "Offset"), (["--physical"], "Physical address"), (["--cache", "l1"], "Virtual address")],
)
def test_the_table_says_what_kind_of_address_it_has(options, heading):
    lines = gematlas("locate", "h100", "4096", *options).out.splitlines()
    assert lines[1].startswith(heading)
    assert heading.lower() in lines[-1]


def test_physical_addresses_are_refused_where_they_mean_nothing(file):
    assert gematlas("locate", "h100", "0", "--physical", "--cache", "l1").status == 2
    result = gematlas("locate", file, "0", "--physical")
    assert (result.status, result.out) == (1, "")
    assert "`set_index` probe" in result.err


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(address_stream, "_BATCH_BYTES", 1000)
    monkeypatch.setattr(text_files, "_SAMPLE_BYTES", 1000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("separator", ["\n", "\r\n", " ", ", ", " # größe\n"])
def test_no_address_is_lost_or_split_between_batches(file, monkeypatch, small_batches, encoding, separator):
    addresses = list(range(4096, 200_000, 331))
    words = [(str(n), hex(n), f"0x{n - 5:X} + 5")[n % 3] for n in addresses]
    pipe(monkeypatch, separator.join(words).encode(encoding))
    assert located(file, "-") == addresses


def test_a_bad_line_in_a_later_batch_is_named(file, monkeypatch, small_batches):
    pipe(monkeypatch, b"4096\n" * 700 + b"what\n")
    result = gematlas("locate", file, "-")
    assert result.status == 2
    assert "line 701" in result.err


@pytest.mark.slow
def test_memory_does_not_grow_with_the_input(file, monkeypatch, small_batches, tmp_path):
    def peak(count):
        pipe(monkeypatch, b"0x1F80\n" * count)
        tracemalloc.start()
        with (tmp_path / "out").open("w") as output, pytest.raises(SystemExit):
            monkeypatch.setattr(sys, "stdout", output)
            main(["locate", str(file), "-"])
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert (tmp_path / "out").read_text().count("0x1F80") == count
        return used

    assert peak(1000) * 1.2 > peak(40_000)
