"""Follows the driver's callbacks: patches the kernels that are wanted, and sends off what they record.

A traced launch, or a graph with traced nodes, is a *batch*. The thread that launches it waits until its
records have been taken, and other threads wait to begin theirs, so only one buffer exists at a time.
"""

from __future__ import annotations

import atexit
import ctypes
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from ctypes import byref, c_uint64, c_void_p
from multiprocessing.connection import Client
from typing import Any

from . import driver, tensors
from . import sanitizer as api
from .buffers import MAX_LAUNCHES, RecordBuffer, Staging
from .link import Link
from .sanitizer import Sanitizer, SanitizerError

_LIBRARIES = ("torch", "triton", "cupy", "numba", "jax")
LABEL_VARIABLE = "GEMATLAS_OPERATOR"
"""The study's program keeps the name of the operator that it is launching in this environment variable."""


class _ThreadState(threading.local):
    def __init__(self) -> None:
        self.arguments: tuple[int | None, int | None] = (None, None)
        """The `kernelParams` and `extra` of the launch call that is under way."""
        self.graph: tuple[int, int] | None = None
        """The context and stream of the graph launch that is under way."""
        self.buffer: RecordBuffer | None = None
        self.launches: list[dict[str, Any]] = []


class Recorder:
    def __init__(self, library: str, address: str, buffer_bytes: int, events: bool, labelled: bool) -> None:
        self._sanitizer, self._address, self._buffer_bytes = Sanitizer(library), address, buffer_bytes
        self._events, self._labelled = events, labelled
        self._subscriber, self._callback = c_void_p(), api.Callback(self._on_callback)
        self._thread, self._lock = _ThreadState(), threading.RLock()
        self._links: dict[int, Link] = {}
        self._wanted: dict[str, bool] = {}
        self._cubins: dict[int, bytes] = {}
        self._patched: set[int] = set()
        self._sent: set[int] = set()
        self._staging: dict[int, Staging] = {}
        self._node_parameters: dict[str, list[list[bytes]]] = {}
        """By function, those of its nodes in all graphs. The driver does not say which node it launches."""
        self._allocations: dict[int, tuple[int, int]] = {}
        """By address: the size, and a number that tells it from an earlier one at the same address."""
        self._allocated = 0
        self._handlers: dict[tuple[int, int], tuple[Any, Callable[[Any], None]]] = {
            **dict.fromkeys(api.LAUNCH_KERNEL, (api.ApiCall, self._on_launch_call)),
            **dict.fromkeys(api.LAUNCH_KERNEL_EX, (api.ApiCall, self._on_launch_call)),
            **dict.fromkeys(api.MEMORY_ALLOCATED, (api.Memory, self._on_allocated)),
            **dict.fromkeys(api.MEMORY_FREED, (api.Memory, self._on_freed)),
            api.CONTEXT_DESTROYING: (api.Context, self._on_context_destroying),
            api.MODULE_LOADED: (api.Module, self._on_module_loaded),
            api.MODULE_UNLOADING: (api.Module, self._on_module_unloading),
            api.LAUNCH_BEGIN: (api.Launch, self._on_launch_begin),
            api.LAUNCH_END: (api.Launch, self._on_launch_end),
            api.GRAPH_CREATING: (api.Graph, self._on_graph_creating),
            api.GRAPH_BEGIN: (api.GraphLaunch, self._on_graph_begin),
            api.NODE_BEGIN: (api.NodeLaunch, self._on_node_begin),
            api.GRAPH_END: (api.GraphLaunch, self._on_graph_end),
        }

    def subscribe(self) -> None:
        self._sanitizer.call("Subscribe", byref(self._subscriber), self._callback, None)
        for domain, callback in self._handlers:
            self._sanitizer.call("EnableCallback", 1, self._subscriber, domain, callback)
        atexit.register(self._stop)  # This also keeps the recorder alive until then.

    def _stop(self) -> None:
        """The driver would go on calling back as the process ends, when Python can no longer answer."""
        self._sanitizer.call("EnableAllDomains", 0, self._subscriber)

    def _on_callback(self, _: int, domain: int, callback: int, data: int) -> None:
        if (domain, callback) not in self._handlers:
            return  # Enabling one callback can enable others.
        layout, handler = self._handlers[domain, callback]
        try:
            handler(layout.from_address(data))
        except Exception as error:  # The program must run on, whatever becomes of its trace.
            with suppress(OSError, EOFError), self._lock:
                self._link.send("problem", text=str(error) or type(error).__name__)

    @property
    def _link(self) -> Link:
        """A forked process makes a connection of its own."""
        if os.getpid() not in self._links:
            self._links[os.getpid()] = Link(Client(self._address))
        return self._links[os.getpid()]

    def _on_allocated(self, memory: api.Memory) -> None:
        self._allocated += 1
        self._allocations[memory.address] = (memory.size, self._allocated)

    def _on_freed(self, memory: api.Memory) -> None:
        self._allocations.pop(memory.address, None)

    def _on_context_destroying(self, context: api.Context) -> None:
        self._staging.pop(context.context, None)

    def _on_module_loaded(self, module: api.Module) -> None:
        self._cubins[module.module] = ctypes.string_at(module.cubin, module.size)

    def _on_module_unloading(self, module: api.Module) -> None:
        self._cubins.pop(module.module, None)
        self._patched.discard(module.module)
        self._sent.discard(module.module)

    def _on_launch_call(self, call: api.ApiCall) -> None:
        layout: Any = api.LaunchKernelExArguments if b"KernelEx" in call.name else api.LaunchKernelArguments
        arguments = layout.from_address(call.arguments)
        extra = None if b"Cooperative" in call.name else arguments.extra
        self._thread.arguments = (arguments.parameters, extra) if call.site == api.API_ENTER else (None, None)
        if call.site == api.API_ENTER:
            # Once the launch has begun, patching would deadlock on any stream but the default one.
            with self._lock:
                self._patch_if_wanted(driver.function_of(arguments.function))

    def _on_launch_begin(self, launch: api.Launch) -> None:
        self._begin(launch, launch.context, launch.stream_handle, None)

    def _on_launch_end(self, launch: api.Launch) -> None:
        if not self._thread.graph:
            self._finish()

    def _on_graph_creating(self, graph: api.Graph) -> None:
        """Patches the kernels now: instantiation fixes how many registers and how much stack each gets."""
        with self._lock:
            if graph.is_device_launch:
                self._link.send("problem", text="graphs that are launched from the device are not traced")
            for function, parameters in driver.graph_kernels(graph.graph):
                if self._patch_if_wanted(function):
                    known = self._node_parameters.setdefault(function.name, [])
                    known += [parameters] * (parameters not in known)

    def _on_graph_begin(self, graph: api.GraphLaunch) -> None:
        self._thread.graph = None if graph.is_upload else (graph.context, graph.stream_handle)

    def _on_node_begin(self, node: api.NodeLaunch) -> None:
        if node.type == api.KERNEL_NODE and self._thread.graph:
            self._begin(
                node.launch, *self._thread.graph, self._node_parameters.get(node.launch.name.decode(), [])
            )

    def _on_graph_end(self, graph: api.GraphLaunch) -> None:
        self._thread.graph = None
        self._finish()

    def _is_wanted(self, name: str) -> bool:
        if self._labelled and not os.environ.get(LABEL_VARIABLE):
            return False
        if name not in self._wanted:
            self._wanted[name] = self._link.ask("matches", name=name)
        return self._wanted[name]

    def _patch_if_wanted(self, function: driver.Function) -> bool:
        if wanted := self._is_wanted(function.name):
            self._patch(function.context, function.device, function.module)
        return wanted

    def _patch(self, context: int, device: int, module: int) -> None:
        if context not in self._staging:
            patch = bytes.fromhex(self._link.ask("patch", card=driver.card(device)))
            self._sanitizer.call("AddPatches", patch, c_void_p(context))
            self._staging[context] = Staging(self._sanitizer, context)
        if module not in self._patched:
            for point, function in (api.PATCH_POINTS | (api.EVENT_POINTS if self._events else {})).items():
                self._sanitizer.call("PatchInstructions", point, c_void_p(module), function)
            self._sanitizer.call("PatchModule", c_void_p(module))
            self._patched.add(module)

    def _begin(
        self, launch: api.Launch, context: int, stream: int, parameters: list[list[bytes]] | None
    ) -> None:
        """`parameters` are those that a graph's node may have. It is None for a plain launch."""
        with self._lock:
            try:
                name, room = launch.name.decode(), len(self._thread.launches) < MAX_LAUNCHES
                if self._is_wanted(name):
                    number = self._link.ask("launch", name=name, grid=list(launch.grid), room=room)
                    if number is not None:
                        self._add_launch(launch, number, context, stream, parameters)
            finally:
                if launch.module in self._patched:
                    buffer = self._thread.buffer
                    log = buffer.latest_log.get(launch.function) if buffer else None
                    handles = map(c_void_p, (launch.handle, launch.function, launch.stream_handle, log))
                    self._sanitizer.call("SetLaunchCallbackData", *handles)

    def _add_launch(
        self, launch: api.Launch, number: int, context: int, stream: int, parameters: list[list[bytes]] | None
    ) -> None:
        thread, first_pc, size = self._thread, c_uint64(), c_uint64()
        self._patch(launch.context, launch.device, launch.module)
        self._sanitizer.call(
            "GetFunctionPcAndSize", c_void_p(launch.module), launch.name, byref(first_pc), byref(size)
        )
        if launch.module not in self._sent:
            self._link.send("cubin", module=launch.module)
            self._link.connection.send_bytes(self._cubins.get(launch.module, b""))
            self._sent.add(launch.module)
        if parameters is None:
            parameters = [driver.parameters(launch.function, *thread.arguments)]
        description = {
            "number": number,
            "name": launch.name.decode(),
            "label": os.environ[LABEL_VARIABLE] if self._labelled else "",
            "module": launch.module,
            "card": driver.card(launch.device),
            **{shape: list(getattr(launch, shape)) for shape in ("grid", "block", "cluster")},
            "parameters": [[value.hex() for value in candidate] for candidate in parameters],
        }
        if thread.buffer is None:
            staging = self._staging[launch.context]
            thread.buffer = RecordBuffer(self._sanitizer, context, stream, staging, self._buffer_bytes)
            self._lock.acquire()
        thread.buffer.add_log(
            len(thread.launches), launch.function, first_pc.value, launch.grid_id, self._events
        )
        thread.launches.append(description)

    def _finish(self) -> None:
        buffer, launches = self._thread.buffer, self._thread.launches
        if buffer is None:
            return
        self._thread.buffer, self._thread.launches = None, []
        try:
            try:
                self._send(buffer, launches)
            finally:
                with suppress(SanitizerError):  # After a kernel's fault, nothing can be freed.
                    buffer.free()
            # `gematlas trace` may time the pages now, while this thread leaves the card alone.
            address = self._link.ask("idle")
            while address is not None:
                address = self._link.ask("shared", handle=driver.share(address))
        finally:
            self._lock.release()

    def _send(self, buffer: RecordBuffer, launches: list[dict[str, Any]]) -> None:
        records = buffer.finish()
        for index, launch in enumerate(launches):
            log = buffer.header.logs[index]
            launch.update({key: getattr(log, key) for key in ("overflowed", "shared_bytes", "proxy_fences")})
        self._link.send(
            "batch",
            launches=launches,
            records=records,
            wanted_records=buffer.header.count,
            tensors=tensors.extents(),
            libraries={name: str(getattr(sys.modules.get(name), "__version__", "")) for name in _LIBRARIES},
            allocations=[(start, *rest) for start, rest in list(self._allocations.items())],
        )
        try:
            for piece in buffer.pieces(records):
                self._link.connection.send_bytes(piece)
        finally:
            self._link.connection.send_bytes(b"")
