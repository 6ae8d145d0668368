import json

import pytest

from gematlas.atlas_data import store
from gematlas.atlas_data.typed_numbers import parse_address
from gematlas.atlas_data.units import GIB, MIB
from tests.atlases import atlas_of
from tests.cli import gematlas
from tests.planted_hashes import small_card


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("locate") / "card.h5"
    store.save(small_card()[1], path)
    return path


@pytest.mark.parametrize(
    ("text", "address"),
    [
        ("4096", 4096),
        ("0X1f80", 0x1F80),
        ("0x7f12_3460_0b00", 0x7F12_3460_0B00),
        ("1,048,576", MIB),
        ("1_000", 1000),
        ("128B", 128),
        ("4k", 4096),
        ("1.5 MiB", 3 * MIB // 2),
        ("1G + 2MiB+0x80", GIB + 2 * MIB + 128),
    ],
)
def test_addresses_are_read_as_people_write_them(text, address):
    assert parse_address(text) == address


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
    store.save(atlas_of(), tmp_path / "empty.h5")
    result = gematlas("locate", tmp_path / "empty.h5", "0", "--cache", cache)
    assert (result.status, result.out) == (1, "")
    assert "This atlas" in result.err
