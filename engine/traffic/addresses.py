"""Turns an array of addresses into a workload."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces.kernel import Access, Instruction, Launch, joined_ranges
from gematlas.atlas_data.util.units import LINE, MIB, SECTOR, format_bytes
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.options import TrafficError
from gematlas.engine.traffic.workload import BATCH_REQUESTS, Batch, Workload

MAX_ACCESS_BYTES = 16 * MIB
MAX_ADDRESS = (1 << 62) - 1

_INSTRUCTIONS = (Instruction(0, "loads", Access.LOAD), Instruction(0, "stores", Access.STORE, Operator.ST_WB))
_NOT_MERGED = "Addresses carry no timing, so reads of one line by several SMs are never merged."
_DEALT_OUT = "No SMs were given, so the accesses go to the SMs in turn."


def address_workload(
    hierarchy: Hierarchy,
    name: str,
    addresses: ArrayLike,
    sms: ArrayLike | None,
    size: ArrayLike,
    stores: ArrayLike,
) -> Workload:
    given = _whole_numbers("addresses", addresses, 0, MAX_ADDRESS)
    sizes = _for_each("size", _whole_numbers("size", size, 1, MAX_ACCESS_BYTES), given)
    kinds = _for_each("stores", _whole_numbers("stores", stores, 0, 1, kinds="biu"), given)
    owners = (
        None if sms is None else _for_each("sms", _whole_numbers("sms", sms, 0, hierarchy.sms - 1), given)
    )
    flat = given.reshape(-1)

    def read(start: int, stop: int) -> Batch:
        own = np.arange(start, stop) % hierarchy.sms if owners is None else owners[start:stop]
        return _split_into_lines(flat[start:stop], sizes[start:stop], kinds[start:stop], own)

    def batches() -> Iterator[Callable[[], Batch]]:
        start = 0
        while start < len(flat):
            lines = _line_counts(flat[start : start + BATCH_REQUESTS], sizes[start : start + BATCH_REQUESTS])
            stop = start + max(int(np.searchsorted(lines.cumsum(), BATCH_REQUESTS, "right")), 1)
            yield partial(read, start, stop)
            start = stop

    parts = (slice(start, start + BATCH_REQUESTS) for start in range(0, len(flat), BATCH_REQUESTS))
    requests = sum(int(_line_counts(flat[part], sizes[part]).sum()) for part in parts)
    launch = Launch(
        name=name,
        grid=(1, 1, 1),
        threads=32,
        resident=hierarchy.atlas.card.blocks_per_sm,
        shared_bytes=0,
        instructions=_INSTRUCTIONS,
        allocations=(),
    )
    return Workload(
        launch, requests, batches(), (_NOT_MERGED, *[_DEALT_OUT] * (sms is None)), merges_reads=False
    )


def _whole_numbers(name: str, values: ArrayLike, low: int, high: int, kinds: str = "iu") -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise TrafficError(
            f"`{name}` must be an array of whole numbers in the host's memory: {error}"
        ) from error
    if array.size and array.dtype.kind not in kinds:
        raise TrafficError(f"`{name}` must be whole numbers of up to 64 bits, not {array.dtype}.")
    if array.size and not low <= int(array.min()) <= int(array.max()) <= high:
        wrong = int(array.min()) if int(array.min()) < low else int(array.max())
        limit = format_bytes(high) if name == "size" else f"{high:,}"
        raise TrafficError(f"`{name}` must be from {low} to {limit}, and {wrong:,} is not.")
    return array


def _for_each(name: str, values: NDArray[Any], addresses: NDArray[Any]) -> NDArray[Any]:
    try:
        return np.broadcast_to(values, addresses.shape).reshape(-1)
    except ValueError as error:
        raise TrafficError(
            f"`{name}` must be one value, or one for each address. Its shape is {values.shape}, and that of "
            f"the addresses is {addresses.shape}."
        ) from error


def _line_counts(addresses: NDArray[Any], sizes: NDArray[Any]) -> NDArray[np.int64]:
    return np.asarray(
        ((addresses.astype(np.int64, copy=False) & LINE - 1) + sizes.astype(np.int64) + LINE - 1) // LINE
    )


def _split_into_lines(
    addresses: NDArray[Any], sizes: NDArray[Any], stores: NDArray[Any], sms: NDArray[Any]
) -> Batch:
    starts, counts = addresses.astype(np.int64, copy=False), _line_counts(addresses, sizes)
    stops, lines = starts + sizes.astype(np.int64), starts // LINE
    if counts.max() > 1:
        lines = joined_ranges(lines, counts)
        starts, stops, stores, sms = (np.repeat(values, counts) for values in (starts, stops, stores, sms))
    low = np.maximum(starts - lines * LINE, 0).astype(np.uint8)
    high = np.minimum(stops - lines * LINE, LINE).astype(np.uint8)
    sectors = (np.uint8(2) << (high - 1) // SECTOR) - (np.uint8(1) << low // SECTOR)
    return Batch(
        lines, sectors, high - low, stores.astype(np.uint16), sms.astype(np.int16), np.zeros_like(lines)
    )
