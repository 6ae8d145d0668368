"""Tensor maps, which describe an array to the Tensor Memory Accelerator (TMA), and the lines of a box.

NVIDIA does not document the layout. It was read off what cuTensorMapEncodeTiled writes, and
tests/fixtures/tensor_maps.json holds such maps with the arguments that made them.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gematlas.atlas_data.traces.kernel import Numbers
from gematlas.atlas_data.util.units import LINE, SECTOR

MAP_BYTES = 64
"""A map takes 128 bytes, of which only the first half says anything."""
MAX_RANK = 5
_ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2)
"""By the number of the element type. Later numbers are packed types of less than a byte."""
_MAX_BOX_BYTES = 256 << 10
"""A box must fit in shared memory."""


class BoxLines(NamedTuple):
    """An entry for each line that some boxes touch, box after box."""

    box: Numbers
    line: Numbers
    sectors: Numbers
    used: Numbers


@dataclass(frozen=True)
class TensorMap:
    """Each tuple has an entry for every dimension, the contiguous one first."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes. The first is the size of an element."""
    box: tuple[int, ...]
    steps: tuple[int, ...]
    """A box takes every so-manyth element along each dimension."""

    @classmethod
    def decode(cls, content: bytes) -> "TensorMap | None":
        """None unless this is a tiled map of whole-byte elements without interleaving."""
        words = np.frombuffer(content, np.uint32, MAP_BYTES // 4).tolist()
        im2col, rank, element, interleave = (
            words[2] & 1,
            (words[2] >> 4 & 7) + 1,
            words[2] >> 7 & 15,
            words[2] >> 11 & 3,
        )
        if im2col or interleave or rank > MAX_RANK or element >= len(_ELEMENT_BYTES):
            return None
        outer = ((words[3 + axis] | (words[7] >> 4 * axis & 15) << 32) * 16 for axis in range(rank - 1))
        found = cls(
            address=words[0] | words[1] << 32,
            shape=tuple(length + 1 for length in words[8 : 8 + rank]),
            strides=(_ELEMENT_BYTES[element], *outer),
            box=tuple(length + 1 for length in content[55 : 55 + rank]),
            steps=tuple((words[13] >> 3 * axis & 7) + 1 for axis in range(rank)),
        )
        row_bytes = found.box[0] * found.strides[0]
        return found if row_bytes % 16 == 0 and row_bytes * found._rows <= _MAX_BOX_BYTES else None

    @property
    def size(self) -> int:
        """Bytes from the first element to the end of the last."""
        return self.strides[0] + sum(
            (n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)
        )

    @property
    def _rows(self) -> int:
        return math.prod(
            -(-length // step) for length, step in zip(self.box[1:], self.steps[1:], strict=True)
        )

    @property
    def lines_per_box(self) -> int:
        """If its rows start on lines. Otherwise a box touches up to twice as many."""
        return self._rows * -(-self.box[0] * self.strides[0] // LINE)

    @property
    def box_counts(self) -> tuple[int, ...]:
        """How many boxes cover the tensor along each dimension."""
        return tuple(-(-length // box) for length, box in zip(self.shape, self.box, strict=True))

    def corners(self, boxes: Numbers) -> Numbers:
        """Box × dimension: the coordinates of these boxes of the covering, counted in the order of memory."""
        return np.asarray(np.stack(np.unravel_index(boxes, self.box_counts, "F"), axis=1) * self.box)

    def lines(self, corners: Numbers) -> BoxLines:
        """Takes box × dimension. What lies outside the tensor is not accessed."""
        rows = np.full((len(corners), 1), self.address, np.int64)
        inside = np.ones(rows.shape, bool)
        for axis in reversed(range(1, len(self.shape))):
            index = (corners[:, axis, None] + np.arange(0, self.box[axis], self.steps[axis]))[:, None]
            shape = len(corners), rows.shape[1] * index.shape[2]
            rows = (rows[:, :, None] + index * self.strides[axis]).reshape(shape)
            inside = (inside[:, :, None] & (index >= 0) & (index < self.shape[axis])).reshape(shape)
        first, end = (
            np.clip(corners[:, :1] + n, 0, self.shape[0]) * self.strides[0] for n in (0, self.box[0])
        )
        box = np.nonzero(inside := inside & (end > first))[0]
        starts, ends = (rows + first)[inside], (rows + end)[inside]
        spans = (ends - 1) // LINE - starts // LINE + 1
        line = starts // LINE
        if (spans > 1).any():
            box, starts, ends = (np.repeat(values, spans) for values in (box, starts, ends))
            line = starts // LINE + np.arange(len(box)) - np.repeat(spans.cumsum() - spans, spans)
        low, high = np.maximum(starts - line * LINE, 0), np.minimum(ends - line * LINE, LINE)
        return BoxLines(box, line, (1 << -(-high // SECTOR)) - (1 << low // SECTOR), high - low)


def stored_tensors(
    candidates: list[list[bytes]], allocations: list[range], loaded: set[int]
) -> list[TensorMap]:
    """The tensors that a launch has a map of and does not load. There are none if that is ambiguous.

    For a graph's node there are several candidates for the parameters. Its own name the tensors it loads.
    """
    answers = {
        tuple(tensor for tensor in maps_in(parameters, allocations) if tensor.address not in loaded)
        for parameters in candidates
        if len(candidates) == 1 or all(at.to_bytes(8, "little") in b"".join(parameters) for at in loaded)
    }
    return list(answers.pop()) if len(answers) == 1 else []


def maps_in(parameters: Iterable[bytes], allocations: Iterable[range]) -> list[TensorMap]:
    """The tensor maps among a launch's parameters: one for each tensor that lies inside an allocation."""
    found: dict[int, TensorMap] = {}
    allocations = list(allocations)
    for parameter in parameters:
        # Libraries pass only the half of a map that says anything, at any multiple of 16 B.
        for at in range(0, len(parameter) - MAP_BYTES + 1, 16):
            tensor = TensorMap.decode(parameter[at : at + MAP_BYTES])
            if tensor and any(
                tensor.address in a and tensor.address + tensor.size <= a.stop for a in allocations
            ):
                found.setdefault(tensor.address, tensor)
    return list(found.values())
