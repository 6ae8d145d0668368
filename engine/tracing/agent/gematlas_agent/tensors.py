"""Names the program's device arrays, so that traffic is reported by tensor and not by memory pool."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import suppress
from inspect import CO_OPTIMIZED
from itertools import islice
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

_MAX_ITEMS = 64
"""Of a list, tuple or dictionary that is searched for arrays. A longer one is data, not a set of operands."""
_OUR_REFERENCES = 3
"""To a frame's copy of its variables: the frame's, our variable's and that of the call that counts them."""
_LIBRARY_FOLDERS = {"site-packages", "dist-packages", "gematlas_agent"}


class Extent(NamedTuple):
    name: str
    start: int
    size: int
    pitch: int
    """Bytes from one row to the next, or 0."""


def extents() -> list[Extent]:
    """The arrays in the variables of the calling thread, best names first, then PyTorch's nameless ones."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame:
        frames.append(frame)
        frame = frame.f_back
    frames.sort(key=lambda frame: bool(_LIBRARY_FOLDERS.intersection(Path(frame.f_code.co_filename).parts)))
    found = []
    for frame in frames:
        for variable, value in _variables(frame):
            # These are the program's own objects. Whatever they raise must not reach the program.
            with suppress(Exception):
                found += [extent for name, item in _items(variable, value) for extent in _extent(name, item)]
    with suppress(Exception):
        found += _torch_blocks()
    return found


def _variables(frame: FrameType) -> list[tuple[str, Any]]:
    """Before Python 3.13, a function's frame keeps a copy of its variables once they are read.

    The next launch would free the copy's old values inside the driver's callback, where destroying a CUDA
    event deadlocks. So the copy is emptied, unless the program holds it through `locals()`.
    """
    copy, code = frame.f_locals, frame.f_code
    variables = list(copy.items())
    if type(copy) is dict and code.co_flags & CO_OPTIMIZED and sys.getrefcount(copy) <= _OUR_REFERENCES:
        for name in (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            copy.pop(name, None)
    return variables


def _items(variable: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield variable, value
    torch = sys.modules.get("torch")
    if type(value) in (list, tuple):
        yield from ((f"{variable}[{index}]", item) for index, item in enumerate(value[:_MAX_ITEMS]))
    elif type(value) is dict:
        yield from ((key, item) for key, item in islice(value.items(), _MAX_ITEMS) if type(key) is str)
    elif torch and issubclass(type(value), torch.nn.Module):
        yield from ((f"{variable}.{name}", item) for name, item in value.named_parameters())


def _extent(name: str, value: Any) -> Iterator[Extent]:
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and type(value) in (torch.Tensor, torch.nn.Parameter) and value.is_cuda:
        start, element = value.data_ptr(), value.element_size()
        strides = [stride * element for stride in value.stride()]
    elif cupy and type(value) is cupy.ndarray:
        start, element, strides = value.data.ptr, value.itemsize, list(value.strides)
    else:
        return
    shape = list(value.shape)
    if start and all(shape) and all(stride >= 0 for stride in strides):
        steps = [(strides[axis], length) for axis, length in enumerate(shape) if length > 1 and strides[axis]]
        size = element + sum(stride * (length - 1) for stride, length in steps)
        kind = f"{'×'.join(map(str, shape))} {str(value.dtype).rpartition('.')[2]}".strip()
        yield Extent(f"{name} ({kind})", start, size, sorted(steps)[1][0] if len(steps) > 1 else 0)


def _torch_blocks() -> Iterator[Extent]:
    torch = sys.modules.get("torch")
    for segment in torch.cuda.memory_snapshot() if torch and torch.cuda.is_initialized() else []:
        start = segment["address"]
        for block in segment["blocks"]:
            if block["state"] != "inactive":
                yield Extent("", start, block["requested_size"], 0)
            start += block["size"]
