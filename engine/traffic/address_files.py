"""Reads an array of addresses from a NumPy file or a text file."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.address_stream import address_batches
from gematlas.atlas_data.util.text_files import TextStream
from gematlas.engine.traffic.options import TrafficError

_ARGUMENTS = {"address": "addresses", "sm": "sms", "size": "size", "store": "stores"}
"""The argument of `explain` that each field of a structured array gives."""


def read_accesses(path: Path) -> dict[str, NDArray[Any]]:
    """Returns arguments for `explain`. A NumPy file is mapped into memory, so it may be of any size."""
    try:
        with path.open("rb") as stream:
            start = stream.read(len(np.lib.format.MAGIC_PREFIX))
            if start.startswith(b"PK\x03\x04"):
                raise TrafficError(f"{path} is an archive. Save the addresses alone, with `numpy.save`.")
            if start != np.lib.format.MAGIC_PREFIX:
                stream.seek(0)
                batches = address_batches(TextStream(stream, str(path)))
                return {"addresses": np.concatenate([np.array(batch, np.int64) for batch in batches])}
    except OSError as error:
        raise TrafficError(f"Cannot read {path}: {error.strerror}.") from error
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
    except (OSError, ValueError, EOFError) as error:
        raise TrafficError(f"{path} is not a whole NumPy array of numbers: {error}") from error
    if array.dtype.names is None:
        if sum(extent > 1 for extent in array.shape) > 1:
            raise TrafficError(
                f"{path} has the shape {array.shape}, and may hold more than addresses. Save the addresses "
                "in one dimension, or name the columns as the fields `address`, `sm`, `size` and `store`."
            )
        return {"addresses": array}
    if "address" not in array.dtype.names or not set(array.dtype.names) <= _ARGUMENTS.keys():
        raise TrafficError(
            f"{path} has the fields {', '.join(array.dtype.names)}. It needs `address`, and may also have "
            "`sm`, `size` and `store`."
        )
    return {_ARGUMENTS[name]: array[name] for name in array.dtype.names}
