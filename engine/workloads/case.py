"""Describes one run of a workload: its inputs, launches and expected outputs. It needs no GPU."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.util.errors import GemAtlasError

ALIGNMENT = 512
"""Each buffer in the arena is aligned to this, as PyTorch's allocator aligns tensors."""

Values = NDArray[Any]
Argument = str | np.int32 | np.uint32 | np.float32
"""A name stands for the address of that buffer."""


class WorkloadError(GemAtlasError):
    """A workload is unknown, or cannot be timed."""


class WrongOutputError(WorkloadError):
    """A run's output differs from NumPy's."""


@dataclass(frozen=True)
class Launch:
    kernel: str
    grid: tuple[int, int, int]
    block: tuple[int, int, int]
    arguments: tuple[Argument, ...]
    shared: int = 0
    """Dynamic shared memory, in bytes."""


def launch(
    kernel: str, grid: int | tuple[int, ...], block: int | tuple[int, ...], *arguments: Argument | int | float
) -> Launch:
    """Builds a launch. Python's integers are passed as `int`, and its floats as `float`."""
    typed = (
        np.int32(value)
        if isinstance(value, int)
        else np.float32(value)
        if isinstance(value, float)
        else value
        for value in arguments
    )
    return Launch(kernel, _three(grid), _three(block), tuple(typed))


def _three(size: int | tuple[int, ...]) -> tuple[int, int, int]:
    x, y, z = (*np.atleast_1d(size).tolist(), 1, 1)[:3]
    return x, y, z


@dataclass(frozen=True, eq=False)
class Expected:
    """An output passes where it is within `absolute` plus `relative` times the reference."""

    values: Values
    relative: float = 0.0
    absolute: float = 0.0


@dataclass(frozen=True, eq=False)
class Case:
    buffers: Mapping[str, Values]
    """The contents of all buffers before the run. They lie in one arena, which starts on a 2 MiB page."""
    launches: Sequence[Launch]
    """They run in one stream, and a workload's cycles are those of all its launches."""
    expected: Mapping[str, Expected]
    """The expected contents of each output buffer."""
    read_bytes: int
    """The compulsory traffic: the distinct bytes that the run must read."""
    written_bytes: int
    constants: Mapping[str, Values] = field(default_factory=dict)
    """The contents of `__constant__` arrays, by symbol."""

    @property
    def moved_bytes(self) -> int:
        return self.read_bytes + self.written_bytes

    @cached_property
    def offsets(self) -> dict[str, int]:
        starts = np.cumsum([0, *map(_padded, self.buffers.values())]).tolist()
        return dict(zip(self.buffers, starts, strict=False))

    @property
    def arena_bytes(self) -> int:
        return max(ALIGNMENT, sum(map(_padded, self.buffers.values())))

    def arena(self) -> NDArray[np.uint8]:
        """Returns the arena's bytes before the run."""
        image = np.zeros(self.arena_bytes, np.uint8)
        for name, values in self.buffers.items():
            self.view(image, name)[...] = values
        return image

    def view(self, arena: NDArray[np.uint8], name: str) -> Values:
        start, like = self.offsets[name], self.buffers[name]
        return arena[start : start + like.nbytes].view(like.dtype).reshape(like.shape)

    def outputs(self, arena: NDArray[np.uint8]) -> dict[str, Values]:
        return {name: self.view(arena, name) for name in self.expected}

    def check(self, outputs: Mapping[str, Values]) -> None:
        """Raises WrongOutputError unless every output agrees with NumPy's."""
        for name, expected in self.expected.items():
            if name not in outputs or outputs[name].size != expected.values.size:
                raise WrongOutputError(f"the output `{name}` is missing or has the wrong size")
            got, wanted = (values.ravel().astype(np.float64) for values in (outputs[name], expected.values))
            wrong = np.flatnonzero(~np.isclose(got, wanted, expected.relative, expected.absolute))
            if len(wrong):
                raise WrongOutputError(
                    f"{len(wrong)} of the {got.size} values of `{name}` differ from NumPy's: "
                    f"element {wrong[0]} is {got[wrong[0]]:.6g}, not {wanted[wrong[0]]:.6g}"
                )

    @cached_property
    def digest(self) -> str:
        """A digest of everything that decides the run, except the source."""
        digest = hashlib.sha256()
        for each in self.launches:
            arguments = [value if isinstance(value, str) else value.tobytes() for value in each.arguments]
            digest.update(repr((each.kernel, each.grid, each.block, each.shared, arguments)).encode())
        for name, values in (*self.buffers.items(), *self.constants.items()):
            digest.update(f"{name} {values.nbytes}".encode() + values.tobytes())
        return digest.hexdigest()


def _padded(values: Values) -> int:
    return values.nbytes + -values.nbytes % ALIGNMENT


def size_of(*arrays: Values) -> int:
    return sum(values.nbytes for values in arrays)


def case_of(
    run: Launch,
    inputs: Mapping[str, Values],
    expected: Mapping[str, Expected],
    *,
    read: int | None = None,
    written: int | None = None,
) -> Case:
    """Builds a case with one launch. An output starts as zeros unless it is an input too.

    By default, the traffic is the size of the whole buffers.
    """
    outputs = {name: np.zeros_like(each.values) for name, each in expected.items() if name not in inputs}
    read = size_of(*inputs.values()) if read is None else read
    written = size_of(*(each.values for each in expected.values())) if written is None else written
    return Case({**inputs, **outputs}, [run], expected, read, written)
