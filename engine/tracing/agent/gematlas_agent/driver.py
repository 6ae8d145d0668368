"""What the agent asks of the CUDA driver: the card, a launch's parameters, a graph's kernels, and sharing."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator
from contextlib import suppress
from ctypes import Structure, byref, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any, NamedTuple

from .sanitizer import KERNEL_NODE, SanitizerError

_ATTRIBUTES = {
    "major": 75,
    "minor": 76,
    "threads_per_sm": 39,
    "shared_bytes_per_sm": 81,
    "registers_per_sm": 82,
    "blocks_per_sm": 106,
    "reserved_shared_bytes": 111,
}
_CHILD_GRAPH_NODE = 4
_BUFFER_POINTER, _BUFFER_SIZE = 1, 2
"""The keys of a launch's `extra` list."""


class _KernelNode(Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape_and_shared_bytes", c_uint32 * 7),
        ("parameters", c_void_p),
        ("extra", c_void_p),
        ("kernel", c_void_p),
        ("context", c_void_p),
    )


class _IpcHandle(Structure):
    _fields_ = (("bytes", ctypes.c_ubyte * 64),)


class Function(NamedTuple):
    handle: int
    name: str
    context: int
    device: int
    module: int


@functools.cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def _query(kind: Any, function: str, *arguments: Any) -> Any:
    """Calls a function whose first argument receives its result."""
    result = kind()
    _call(function, byref(result), *arguments)
    return result


def _call(function: str, *arguments: Any) -> None:
    status = getattr(_library(), function)(*arguments)
    if status:
        raise SanitizerError(f"{function} failed with CUDA error {status}")


@functools.cache
def card(device: int) -> dict[str, Any]:
    name = ctypes.create_string_buffer(256)
    _call("cuDeviceGetName", name, len(name), device)
    return {
        "name": name.value.decode(),
        "uuid": bytes(_query(ctypes.c_ubyte * 16, "cuDeviceGetUuid_v2", device)).hex(),
        **{key: _query(c_int, "cuDeviceGetAttribute", n, device).value for key, n in _ATTRIBUTES.items()},
    }


def parameters(function: int, pointers: int | None, extra: int | None) -> list[bytes]:
    """The bytes of a launch's parameters, which are given one by one or packed in one buffer."""
    if extra:
        words = ctypes.cast(extra, ctypes.POINTER(c_uint64))
        entries: dict[int, int] = {}
        while words[2 * len(entries)]:
            entries[words[2 * len(entries)]] = words[2 * len(entries) + 1]
        if entries:
            size = c_size_t.from_address(entries[_BUFFER_SIZE]).value
            return [ctypes.string_at(entries[_BUFFER_POINTER], size)]
    found: list[bytes] = []
    offset, length = c_size_t(), c_size_t()
    # Drivers before 550 lack this function. It fails past the last parameter.
    describe = getattr(_library(), "cuFuncGetParamInfo", None)
    while pointers and describe:
        if describe(c_void_p(function), c_size_t(len(found)), byref(offset), byref(length)):
            break
        found.append(
            ctypes.string_at(ctypes.cast(pointers, ctypes.POINTER(c_uint64))[len(found)], length.value)
        )
    return found


def graph_kernels(graph: int) -> Iterator[tuple[Function, list[bytes]]]:
    """Yields each kernel node's function and parameters."""
    count = c_size_t()
    _call("cuGraphGetNodes", c_void_p(graph), None, byref(count))
    nodes = (c_void_p * count.value)()
    if nodes:
        _call("cuGraphGetNodes", c_void_p(graph), nodes, byref(count))
    for node in nodes:
        kind, child, kernel = c_int(), c_void_p(), _KernelNode()
        _call("cuGraphNodeGetType", c_void_p(node), byref(kind))
        if kind.value == _CHILD_GRAPH_NODE:
            _call("cuGraphChildGraphNodeGetGraph", c_void_p(node), byref(child))
            yield from graph_kernels(child.value or 0)
        elif kind.value == KERNEL_NODE:
            _call("cuGraphKernelNodeGetParams_v2", c_void_p(node), byref(kernel))
            found = function_of(kernel.function or kernel.kernel, kernel.context)
            yield found, parameters(found.handle, kernel.parameters, kernel.extra)


def function_of(handle: int, context: int | None = None) -> Function:
    """Takes a CUfunction or a CUkernel, as the launch calls do."""
    with suppress(SanitizerError):
        handle = _query(c_void_p, "cuKernelGetFunction", c_void_p(handle)).value
    return Function(
        handle,
        _query(c_char_p, "cuFuncGetName", c_void_p(handle)).value.decode(),
        context or _query(c_void_p, "cuCtxGetCurrent").value,
        _query(c_int, "cuCtxGetDevice").value,
        _query(c_void_p, "cuFuncGetModule", c_void_p(handle)).value,
    )


def share(address: int) -> str | None:
    """A handle with which another process can open this allocation; None if it is of a kind that has none."""
    try:
        return bytes(_query(_IpcHandle, "cuIpcGetMemHandle", c_uint64(address))).hex()
    except SanitizerError:
        return None
