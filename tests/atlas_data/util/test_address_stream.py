import io

import pytest

from gematlas.atlas_data.util.address_stream import address_batches
from gematlas.atlas_data.util.text_files import TextStream
from gematlas.atlas_data.util.typed_numbers import NumberError


def addresses(text):
    batches = address_batches(TextStream(io.BytesIO(text.encode()), "The list"))
    return [address for batch in batches for address in batch]


@pytest.mark.parametrize(
    "text",
    [
        "\x1b[32m# The addresses of the first tile\x1b[0m\n0x1F80\n4096\n",
        "address\n8064\n4096\n",
        '\ufeff"Offsets";\r\n8064;\r\n4096;\r\n',
    ],
)
def test_colours_and_a_heading_add_no_address(text):
    assert addresses(text) == [0x1F80, 4096]


@pytest.mark.parametrize(("text", "line"), [("address,size\n8064,128\n", 1), ("8064\naddress\n", 2)])
def test_a_second_column_or_a_late_heading_is_refused(text, line):
    with pytest.raises(NumberError, match=f"The list, line {line}"):
        addresses(text)
