"""Turns a launch's records of TMA tensor copies into ordinary requests.

A tensor load's record has its map and coordinates, so its lines are exact. A tensor store raises no callback,
so it is estimated: each tensor that the launch's parameters map, and that no load names, is taken to be
written once. Its boxes are dealt out evenly over the proxy fences, one of which precedes every store.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.traces.instructions.model import INSTRUCTION_BYTES
from gematlas.atlas_data.traces.kernel import Access, Numbers, joined_ranges
from gematlas.atlas_data.util.units import format_bytes
from gematlas.engine.tracing.machine_code import TENSOR_STORES, MachineCode
from gematlas.engine.tracing.records import PROXY_FENCE, TENSOR_LOAD, Field, Records
from gematlas.engine.tracing.tensor_maps import MAP_BYTES, MAX_RANK, TensorMap

_MAP_WORDS = MAP_BYTES // 4
_TILED_MODE = 0
_PART_REQUESTS = 1 << 20
"""One record can stand for hundreds of requests, so records are expanded in parts of about this many."""


class Part(NamedTuple):
    size: int
    """About how many requests `expand` gives."""
    expand: Callable[[], Records]
    """Any thread may call it."""


class _Boxes(NamedTuple):
    """Copies of one tensor."""

    tensor: TensorMap
    access: Access
    records: Numbers
    """The record that each box takes the place of, ascending."""
    corners: Numbers


class TensorCopies:
    def __init__(
        self, code: MachineCode, targets: Callable[[set[int]], list[TensorMap]], fences: int
    ) -> None:
        """`targets` takes the addresses of the tensors that are loaded, and returns those that are stored."""
        self._store_pcs, self._targets, self._fences = code.find(TENSOR_STORES), targets, fences
        self._loaded: set[int] = set()
        self._stored: list[TensorMap] | None = None
        self._fences_seen = self._skipped_loads = 0

    def parts(self, records: Records, payloads: NDArray[np.uint32]) -> Iterator[Part]:
        """Takes a launch's next records, with a row of `payloads` for each tensor load among them."""
        kinds = Field.KIND.of(records)
        if kinds.max() < TENSOR_LOAD:
            yield Part(len(records), lambda: records)
            return
        copies = [*self._loads(np.flatnonzero(kinds == TENSOR_LOAD), payloads)]
        copies += self._stores(np.flatnonzero(kinds == PROXY_FENCE))
        sizes = (kinds < TENSOR_LOAD).astype(np.int64)
        for boxes in copies:
            np.add.at(sizes, boxes.records, boxes.tensor.lines_per_box)
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // _PART_REQUESTS, prepend=-1)).tolist()
        for start, stop in pairwise([*cuts, len(records)]):
            yield Part(int(sizes[start:stop].sum()), partial(self._expand, records, copies, start, stop))

    def _loads(self, records: Numbers, payloads: NDArray[np.uint32]) -> Iterator[_Boxes]:
        maps = np.ascontiguousarray(payloads[:, :_MAP_WORDS]).view(f"V{MAP_BYTES}").ravel()
        corners = payloads[:, _MAP_WORDS : _MAP_WORDS + MAX_RANK].astype(np.int32).astype(np.int64)
        tiled = payloads[:, _MAP_WORDS + MAX_RANK] == _TILED_MODE
        distinct, which = np.unique(maps, return_inverse=True)
        self._skipped_loads += len(records)
        for number, content in enumerate(distinct):
            if tensor := TensorMap.decode(bytes(content)):
                chosen = (which == number) & tiled
                self._skipped_loads -= int(chosen.sum())
                self._loaded.add(tensor.address)
                yield _Boxes(tensor, Access.TMA_LOAD, records[chosen], corners[chosen])

    def _stores(self, fences: Numbers) -> Iterator[_Boxes]:
        if self._stored is None and self._store_pcs and len(fences):
            self._stored = self._targets(self._loaded)
        for tensor in self._stored or ():
            numbers = self._fences_seen + np.arange(len(fences) + 1)
            borders = numbers * math.prod(tensor.box_counts) // self._fences
            boxes = joined_ranges(borders[:-1], np.diff(borders))
            yield _Boxes(tensor, Access.TMA_STORE, np.repeat(fences, np.diff(borders)), tensor.corners(boxes))
        self._fences_seen += len(fences)

    def _expand(self, records: Records, copies: list[_Boxes], start: int, stop: int) -> Records:
        plain = start + np.flatnonzero(Field.KIND.of(records[start:stop]) < TENSOR_LOAD)
        places, parts = [plain], [records[plain]]
        for boxes in copies:
            chosen = slice(*np.searchsorted(boxes.records, (start, stop)))
            lines, heads = boxes.tensor.lines(boxes.corners[chosen]), records[boxes.records[chosen]]
            Field.KIND.set(heads, boxes.access)
            if boxes.access is Access.TMA_STORE:
                Field.INSTRUCTION.set(heads, self._store_pcs[0] // INSTRUCTION_BYTES)
            places.append(boxes.records[chosen][lines.box])
            parts.append(heads.take(lines.box, axis=0))
            Field.LINE.set(parts[-1], lines.line)
            Field.SECTORS.set(parts[-1], lines.sectors)
            Field.USED_LESS_ONE.set(parts[-1], lines.used - 1)
        return np.concatenate(parts).take(np.argsort(np.concatenate(places), kind="stable"), axis=0)

    def is_estimated(self, pc: int) -> bool:
        return pc in self._store_pcs

    def notes(self) -> Iterator[str]:
        if self._stored:
            size = format_bytes(sum(math.prod(tensor.shape) * tensor.strides[0] for tensor in self._stored))
            yield (
                f"Its TMA stores ({size}) are estimated, because they raise no callback: each tensor that it "
                "has a map of and never loads is taken to be written once."
            )

    def missing(self) -> Iterator[str]:
        if self._store_pcs and not self._stored:
            yield "Its code has TMA stores. They raise no callback, and their targets were not found."
        if any(tensor.address in self._loaded for tensor in self._stored or ()):
            yield "A tensor that its TMA stores were taken to write is also loaded, so they may be wrong."
        if self._skipped_loads:
            yield f"{self._skipped_loads:,} TMA loads are absent: only plain tiled loads are decoded."
