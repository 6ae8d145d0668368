"""The parts of NVIDIA's Sanitizer API that tracing uses, through ctypes. The names are its headers'."""

from __future__ import annotations

import ctypes
from ctypes import Structure, c_char_p, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from typing import Any

# Callbacks, as (domain, id).
LAUNCH_KERNEL = [(1, 307), (1, 442), (1, 477), (1, 478)]
"""cuLaunchKernel and cuLaunchCooperativeKernel, with their per-thread-stream forms."""
LAUNCH_KERNEL_EX = [(1, 652), (1, 653)]
CONTEXT_DESTROYING = (3, 4)
MODULE_LOADED, MODULE_UNLOADING = (3, 9), (3, 10)
MEMORY_ALLOCATED = [(3, 11), (3, 13), (3, 15)]
MEMORY_FREED = [(3, 12), (3, 14), (3, 17)]
LAUNCH_BEGIN, LAUNCH_END = (5, 1), (5, 3)
GRAPH_CREATING, NODE_BEGIN, GRAPH_BEGIN, GRAPH_END = (10, 1), (10, 4), (10, 6), (10, 7)

API_ENTER = 0
KERNEL_NODE = 0

PATCH_POINTS = {
    3: b"on_global",
    5: b"on_local",
    14: b"on_async_copy",
    20: b"on_prefetch",
    30: b"on_bulk_load",
    35: b"on_bulk_store",
    37: b"on_bulk_reduction",
    43: b"on_tensor_load",
    45: b"on_proxy_fence",
}
"""The function of kernels/trace_patch.cu for each kind of instruction."""
EVENT_POINTS = {
    # Shared memory, mbarriers, and the shared memory of other blocks.
    **dict.fromkeys((4, 13, 17), b"on_shared"),
    19: b"on_matrix",
    # Exits, barriers, shuffles, calls, returns, the groups of asynchronous copies, and wgmma with its waits.
    **dict.fromkeys((2, 6, 7, 8, 9, 10, 15, 16, 23, 24, 25), b"on_event"),
}
"""The further ones from which a warp's instructions are recovered."""

Callback = ctypes.CFUNCTYPE(None, c_void_p, c_uint32, c_uint32, c_void_p)


class SanitizerError(Exception):
    """A call of the Sanitizer API or of the driver failed."""


class ApiCall(Structure):
    _fields_ = (("site", c_int), ("name", c_char_p), ("arguments", c_void_p))


class LaunchKernelArguments(Structure):
    _fields_ = (
        ("function", c_void_p),
        ("shape_and_shared_bytes", c_uint32 * 7),
        ("stream", c_void_p),
        ("parameters", c_void_p),
        ("extra", c_void_p),
    )


class LaunchKernelExArguments(Structure):
    _fields_ = (("config", c_void_p), ("function", c_void_p), ("parameters", c_void_p), ("extra", c_void_p))


class Context(Structure):
    _fields_ = (("context", c_void_p),)


class Module(Structure):
    _fields_ = (("context", c_void_p), ("module", c_void_p), ("size", c_size_t), ("cubin", c_void_p))


class Memory(Structure):
    _fields_ = (("address", c_uint64), ("size", c_uint64))


class Launch(Structure):
    _fields_ = (
        ("context", c_void_p),
        ("stream", c_void_p),
        ("stream_handle", c_void_p),
        ("module", c_void_p),
        ("function", c_void_p),
        ("name", c_char_p),
        ("grid", c_uint32 * 3),
        ("block", c_uint32 * 3),
        ("cluster", c_uint32 * 3),
        ("grid_id", c_uint64),
        ("handle", c_void_p),
        ("device", c_int),
        ("api_context", c_void_p),
        ("api_stream", c_void_p),
        ("api_stream_handle", c_void_p),
        ("split_part", c_uint32),
    )


class Graph(Structure):
    _fields_ = (("graph", c_void_p), ("executable", c_void_p), ("is_device_launch", c_uint32))


class GraphLaunch(Structure):
    _fields_ = (
        ("context", c_void_p),
        ("stream", c_void_p),
        ("stream_handle", c_void_p),
        ("executable", c_void_p),
        ("is_upload", c_uint32),
    )


class NodeLaunch(Structure):
    _fields_ = (
        ("executable", c_void_p),
        ("launch_id", c_uint32),
        ("node", c_void_p),
        ("type", c_int),
        ("launch", Launch),
    )


class Sanitizer:
    def __init__(self, path: str) -> None:
        self._library = ctypes.CDLL(path)

    def call(self, function: str, *arguments: Any) -> None:
        """Calls `sanitizerFUNCTION`, and raises if it fails."""
        result = getattr(self._library, f"sanitizer{function}")(*arguments)
        if result:
            text = c_char_p()
            self._library.sanitizerGetResultString(result, ctypes.byref(text))
            raise SanitizerError(f"sanitizer{function} failed with {(text.value or b'').decode() or result}")

    def allocate(self, function: str, context: int, size: int) -> int:
        address = c_void_p()
        self.call(function, c_void_p(context), ctypes.byref(address), c_size_t(size))
        return address.value or 0
