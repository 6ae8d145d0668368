"""Checks the JSON descriptions of an untrusted trace file. Whatever is wrong shows as ValueError."""

import json
import math
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.store.hdf5.limits import at_most
from gematlas.atlas_data.store.hdf5.nodes import Node
from gematlas.atlas_data.traces import format as limits
from gematlas.atlas_data.traces.kernel import Access, Allocation, EvictionPriority, Instruction, Launch, Pages
from gematlas.atlas_data.util.text import one_line
from gematlas.atlas_data.util.units import LINE, MIB, PAGE

T = TypeVar("T")

_MAX_ADDRESS = limits.MAX_LINE * LINE
_MAX_THREADS, _MAX_RESIDENT, _MAX_CLUSTER = 1024, 64, 32
_MAX_PHYSICAL_PAGE = (1 << 42) // PAGE


class Description:
    """A JSON object whose fields are checked as they are taken. Text comes out fit for one line."""

    def __init__(self, fields: Any) -> None:
        self._fields: dict[str, Any] = _of_type(fields, dict, "a description")

    @classmethod
    def of(cls, group: Node) -> "Description":
        data = group["description"].data()
        if data is None or data.dtype != np.uint8:
            raise ValueError(f"{group.path}/description is not text")
        at_most(data.size, limits.MAX_DESCRIPTION_BYTES, f"{group.path}/description", "bytes")
        return cls(json.loads(data.tobytes()))

    def get(self, name: str, kind: type[T]) -> T:
        return _of_type(self._fields.get(name), kind, name)

    def has(self, name: str) -> bool:
        return self._fields.get(name) is not None

    def text(self, name: str) -> str:
        return one_line(self.get(name, str))

    def texts(self, name: str) -> tuple[str, ...]:
        return tuple(one_line(_of_type(item, str, name)) for item in self.get(name, list))

    def number(self, name: str, low: int, high: int) -> int:
        return _within(self._fields.get(name), low, high, name)

    def numbers(self, name: str, low: int, high: int) -> list[int]:
        return [_within(item, low, high, name) for item in self.get(name, list)]

    def amount(self, name: str) -> float:
        value = self._fields.get(name)
        if type(value) not in (int, float) or not 0 <= value < 2**63:  # type: ignore[operator]
            raise ValueError(f"{name} is missing or not a count")
        return float(self._fields[name])

    def objects(self, name: str, limit: int) -> list["Description"]:
        at_most(len(self.get(name, list)), limit, "a kernel", name)
        return [Description(item) for item in self.get(name, list)]


def _of_type(value: Any, kind: type[T], name: str) -> T:
    if type(value) is not kind:
        raise ValueError(f"{name} is missing or of the wrong type")
    return value


def _within(value: Any, low: int, high: int, name: str) -> int:
    if not low <= _of_type(value, int, name) <= high:
        raise ValueError(f"{name} is {value:,}, outside {low:,} to {high:,}")
    return int(value)


def launch_of(kernel: Description) -> Launch:
    x, y, z = kernel.numbers("grid", 1, limits.MAX_BLOCKS)
    at_most(math.prod((x, y, z)), limits.MAX_BLOCKS, "a kernel", "blocks")
    allocations = tuple(map(_allocation, kernel.objects("allocations", limits.MAX_ALLOCATIONS)))
    if any(low.start + low.size > high.start for low, high in pairwise(allocations)):
        raise ValueError("its allocations overlap or are out of order")
    return Launch(
        name=kernel.text("name"),
        grid=(x, y, z),
        threads=kernel.number("threads", 1, _MAX_THREADS),
        resident=kernel.number("resident", 1, _MAX_RESIDENT),
        shared_bytes=kernel.number("shared_bytes", 0, MIB),
        instructions=tuple(map(_instruction, kernel.objects("instructions", limits.MAX_INSTRUCTIONS))),
        allocations=allocations,
        cluster=kernel.number("cluster", 1, _MAX_CLUSTER),
        pages=_pages(Description(kernel.get("pages", dict))) if kernel.has("pages") else None,
        notes=kernel.texts("notes"),
        missing=kernel.texts("missing"),
    )


def _instruction(item: Description) -> Instruction:
    return Instruction(
        item.number("pc", 0, 1 << 32),
        item.text("text"),
        Access(item.get("access", int)),
        Operator(item.number("operator", Operator.LD_CA, Operator.ST_WT)),
        EvictionPriority(item.get("priority", int)),
        item.text("source"),
        item.get("estimated", bool),
    )


def _allocation(item: Description) -> Allocation:
    start = item.number("start", 0, _MAX_ADDRESS - 1)
    size = item.number("size", 1, _MAX_ADDRESS - start)
    return Allocation(item.text("name"), start, size, item.number("pitch", 0, _MAX_ADDRESS))


def _pages(item: Description) -> Pages:
    virtual = np.array(item.numbers("virtual", 0, _MAX_ADDRESS // PAGE), np.int64)
    physical = np.array(item.numbers("physical", 0, _MAX_PHYSICAL_PAGE), np.int64)
    if len(virtual) != len(physical) or (np.diff(virtual) <= 0).any():
        raise ValueError("its pages are out of order, or not all have a place")
    return Pages(item.text("card_identity"), virtual, physical)
