"""Checksums for the text that HDF5 leaves unprotected.

HDF5 keeps the value of a text attribute in a heap without a checksum. So each group or dataset with such
attributes also gets the attribute `text_crc32`, which holds the CRC-32 of each one's name and of its value.
That attribute lies in the object's header, which HDF5 does protect. Files without it are read unchecked.
"""

import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

TEXT_CHECKSUMS = "text_crc32"
DATA_CHECKSUM = "data_crc32"
"""Protects a single value that is too long for the header, since HDF5 cannot compress or chunk one."""


def text_checksums(attributes: Mapping[str, Any]) -> NDArray[np.uint32]:
    """Returns one row for each text attribute, with the checksums of its name and of its value."""
    rows = [(_crc(name), _crc(value)) for name, value in attributes.items() if isinstance(value, str)]
    return np.array(rows, np.uint32).reshape(-1, 2)


def check_texts(attributes: Mapping[str, Any], checksums: Any, path: str) -> None:
    """Raises ValueError if a text attribute has changed. One that was added later is not checked."""
    expected = dict(checksums)
    for name, value in attributes.items():
        if isinstance(value, str) and expected.get(_crc(name), crc := _crc(value)) != crc:
            raise ValueError(
                f"the attribute {name} of {path} does not match its checksum. If you changed it on purpose, "
                f"delete the attribute {TEXT_CHECKSUMS} beside it"
            )


def _crc(text: str) -> int:
    return zlib.crc32(text.encode())
