import pytest

from gematlas.app.support.formatting import format_share, format_trust, format_value
from gematlas.atlas_data.model.finding import inconclusive, measured


@pytest.mark.parametrize(
    ("value", "unit", "text"),
    [
        (80, "", "80"),
        (123_456_789, "lines", "123456789 lines"),
        (249 * 1024, "B", "249 KiB"),
        ([8192, 50 << 20], "B", "8 KiB, 50 MiB"),
        (0xB3000, "mask", "0xB3000"),
        ([0x30100, 0x10400], "mask", "0x30100, 0x10400"),
        ([18, 16], "SMs", "18, 16 SMs"),
        ([], "SMs", "none"),
        (31.0, "cycles", "31 cycles"),
        (254.678, "cycles", "254.7 cycles"),
        (33_456.7, "GB/s", "33457 GB/s"),
        (True, "", "yes"),
        ("tree-\x1b[2JPLRU\n", "", "tree- [2JPLRU "),
    ],
)
def test_values(value, unit, text):
    assert format_value(measured(value, unit, "", "")) == text


def test_an_inconclusive_finding_shows_no_number():
    assert format_value(inconclusive("too noisy")) == "–"


@pytest.mark.parametrize(
    ("unit", "trust", "text"),
    [
        ("cycles", {}, ""),
        ("cycles", {"uncertainty": 0.4321}, "± 0.43 cycles"),
        ("B", {"uncertainty": 128}, "± 128 B"),
        ("", {"agreement": 1.0, "held_out": 50_000}, "100% of 50,000 held out"),
        ("", {"uncertainty": 0, "agreement": 0.978}, "± 0, 97.8% held out"),
    ],
)
def test_trust(unit, trust, text):
    assert format_trust(measured(1, unit, "", "", **trust)) == text


def test_one_error_in_a_million_is_not_rounded_away():
    assert format_share(0.999999) == "99.99%"
