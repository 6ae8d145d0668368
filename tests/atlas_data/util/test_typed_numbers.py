from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gematlas.atlas_data.util.typed_numbers import (
    NumberError,
    parse_address,
    parse_addresses,
    parse_count,
    parse_counts,
    parse_real,
    parse_size,
)
from gematlas.atlas_data.util.units import GIB, KIB, MIB

NUMBERS = st.integers(0, 2000) | st.integers(0, (1 << 63) - 1)
FORMS = st.sampled_from(["{}", "{:_}", "{:,}", "{:#x}", "{:#X}", "{:#_x}", "{:#018x}", "{}ULL"])
SURROUNDINGS = st.sampled_from(["{}", " {}\t", "\ufeff{}\r\n", '"{}"', "“{}”", "\N{NO-BREAK SPACE}{}\u200b"])


@pytest.mark.parametrize(
    ("read", "text", "meant"),
    [
        (parse_address, "128B", 128),
        (parse_address, "4k", 4 * KIB),
        (parse_address, "1.5 MiB", 3 * MIB // 2),
        (parse_address, "1G + 2mib+0x80", GIB + 2 * MIB + 128),
        (parse_address, "0x7f12`34600b00", 0x7F12_3460_0B00),
        (parse_count, "1e5", 100_000),
        (parse_count, "1 048 576", MIB),
        (parse_count, "\N{MINUS SIGN}3", -3),
        (parse_count, "\N{FULLWIDTH DIGIT FOUR}.0", 4),
        (parse_real, "1,234.5", 1234.5),
        (parse_real, "2e-3", 0.002),
        (parse_counts, "torch.Size([4096, 64])", (4096, 64)),
        (parse_counts, "4096 × 64X2", (4096, 64, 2)),
        (parse_counts, "0x100x2", (256, 2)),
        (parse_counts, "(128,)", (128,)),
        (parse_counts, "16,384", (16, 384)),
    ],
)
def test_what_people_type_is_read(read, text, meant):
    assert read(text) == meant


@pytest.mark.parametrize(
    ("read", "text", "cure"),
    [
        (parse_address, "1F80", "with 0x"),
        (parse_address, "0100", "no decimal one with 0"),
        (parse_address, "1e80", "with 0x"),
        (parse_address, "1.39715E+14", "Write all of them"),
        (parse_address, "2 MB", "Write MiB"),
        (parse_address, "-128", "negative"),
        (parse_address, "0.1 KiB", "whole number of bytes"),
        (parse_address, "1,500 MiB", "1.5 or 1500"),
        (parse_address, "2²", "not a number"),
        (parse_count, "1.000", "1 or 1000"),
        (parse_count, "1,5", "not a comma"),
        (parse_count, "4k", "does not take"),
        (parse_size, "3 sectors", "no known unit"),
        (parse_counts, "16,384 x 128", "one number or several"),
        (parse_counts, "4,096", "thousands separators"),
    ],
)
def test_what_could_mean_two_things_is_refused_with_the_cure(read, text, cure):
    with pytest.raises(NumberError, match=cure):
        read(text)


def test_a_size_counts_in_the_unit_of_its_field():
    assert [parse_size(text, MIB) for text in ("64", "64 MiB", "1.5g", "2048KiB")] == [64, 64, 1536, 2]
    with pytest.raises(NumberError, match="whole number of MiB"):
        parse_size("512 KiB", MIB)


@given(NUMBERS, FORMS, SURROUNDINGS)
def test_a_number_reads_back_from_every_form(number, form, surroundings):
    text = surroundings.format(form.format(number))
    assert parse_count(text) == parse_size(text) == parse_address(text) == number


@given(st.integers(0, 1 << 20), st.sampled_from("KMG"), st.sampled_from(["", "i", "iB"]), st.data())
def test_a_size_reads_back_in_any_letter_case(number, prefix, ending, data):
    case = data.draw(st.sampled_from([str, str.lower, str.upper]))
    text = case(f"{number}{data.draw(st.sampled_from(['', ' ']))}{prefix}{ending}")
    assert parse_size(text) == number * {"K": KIB, "M": MIB, "G": GIB}[prefix]
    assert parse_addresses([*text.split(), "+", "1", "7"]) == [parse_size(text) + 1, 7]


@given(
    st.lists(NUMBERS, min_size=1, max_size=4),
    st.sampled_from(["{}", "{:,}", "{:#x}"]),
    st.sampled_from([", ", "; ", "\t", "\n", " ", ","]),
)
@example([1, 1000], "{:,}", " ")
def test_a_list_of_addresses_is_read_right_or_refused(numbers, form, gap):
    text = gap.join(map(form.format, numbers))
    try:
        assert parse_addresses([text]) == numbers
    except NumberError:
        assert form == "{:,}" or (form == "{}" and gap in " ,")


@given(
    st.lists(st.integers(1, 5000), min_size=1, max_size=5),
    st.sampled_from([", ", ",", " ", "x", " X ", "*", "×", ";"]),
    st.sampled_from(["{}", "({})", "[{}]", "torch.Size([{}])"]),
)
def test_a_shape_reads_back(extents, gap, brackets):
    assert parse_counts(brackets.format(gap.join(map(str, extents)))) == tuple(extents)


@given(st.text("0019xXaefkMiBul.,_'+-*()[] \t\u00a0\N{KELVIN SIGN}İ²", max_size=12) | st.text(max_size=6))
@example("9" * 5000)
@example("1e99")
def test_any_text_gives_a_number_or_a_refusal(text):
    kinds = {parse_count: int, parse_size: int, parse_address: int, parse_real: float, parse_counts: tuple}
    for read, kind in kinds.items():
        with suppress(NumberError):
            assert type(read(text)) is kind
    with suppress(NumberError):
        assert all(0 <= address < 1 << 63 for address in parse_addresses([text]))
