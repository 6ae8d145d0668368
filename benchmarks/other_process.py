"""Another process on the card, to probe beside: `python benchmarks/other_process.py memory`.

Each line on standard input switches to the load that it names, and is answered once that load runs. The
process ends with its standard input, so it cannot outlive the script that started it.
"""

import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from typing import Any, Self

LOADS = {
    "idle": "holds a context and 1 GiB, and launches nothing",
    "memory": "streams through 1 GiB without a pause",
    "compute": "multiplies on all SMs without a pause, and touches no memory",
    "copies": "copies from the host without a pause, and launches nothing",
    "bursts": "streams for 20 ms of every 500",
    "frames": "streams through 64 MiB 60 times a second, as a desktop does",
    "blip": "streams for 5 ms, once",
    "leave N": "holds all free memory but N MiB",
}

_SOURCE = """
extern "C" __global__ void stream(uint4* data, unsigned count) {
  for (unsigned i = blockIdx.x * blockDim.x + threadIdx.x; i < count; i += gridDim.x * blockDim.x)
    data[i].x++;
}
extern "C" __global__ void multiply(float* out, unsigned rounds) {
  float a = threadIdx.x, b = blockIdx.x;
  for (unsigned i = 0; i < rounds; i++) a = a * 0.999f + b, b = b * 0.998f + a;
  if (a == 0.123f) *out = b;
}
"""
_MIB = 1 << 20


class OtherProcess:
    """Starts this file as a child, which is idle until it is told otherwise."""

    def __enter__(self) -> Self:
        pipe = subprocess.PIPE
        self._child = subprocess.Popen([sys.executable, __file__], stdin=pipe, stdout=pipe, text=True)
        return self

    def switch(self, load: str) -> None:
        assert self._child.stdin and self._child.stdout
        print(load, file=self._child.stdin, flush=True)
        if self._child.stdout.readline().strip() != load:
            raise RuntimeError(f"the other process could not start the load {load!r}")

    def __exit__(self, *exception: object) -> None:
        self._child.kill()
        self._child.communicate()


class _Loads:
    def __init__(self) -> None:
        import cupy

        self._cupy, self._module = cupy, cupy.RawModule(code=_SOURCE)
        self._data = cupy.cuda.Memory(1024 * _MIB)
        self._host = cupy.cuda.alloc_pinned_memory(128 * _MIB)
        self._held: Any = None
        self._stream(_MIB)

    def start(self, load: str) -> tuple[Callable[[], None], float | None]:
        """Returns one piece of the load's work, and the seconds between pieces, or None if it runs once."""
        self._held = None
        if load.startswith("leave "):
            free = self._cupy.cuda.runtime.memGetInfo()[0]
            self._held = self._cupy.cuda.Memory(free - int(load.split()[1]) * _MIB)
            load = "idle"
        return {
            "idle": (lambda: None, None),
            "memory": (lambda: self._stream_for(0.02), 0.0),
            "compute": (self._multiply, 0.0),
            "copies": (self._copy, 0.0),
            "bursts": (lambda: self._stream_for(0.02), 0.48),
            "frames": (lambda: self._stream(64 * _MIB), 1 / 60),
            "blip": (lambda: self._stream_for(0.005), None),
        }[load]

    def _stream(self, size: int, launches: int = 1) -> None:
        arguments = (self._cupy.uint64(self._data.ptr), self._cupy.uint32(size // 16))
        for _ in range(launches):
            self._module.get_function("stream")((2048,), (256,), arguments)
        self._cupy.cuda.runtime.deviceSynchronize()

    def _stream_for(self, seconds: float) -> None:
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            self._stream(self._data.size, 4)

    def _multiply(self) -> None:
        arguments = (self._cupy.uint64(self._data.ptr), self._cupy.uint32(200_000))
        self._module.get_function("multiply")((2048,), (256,), arguments)
        self._cupy.cuda.runtime.deviceSynchronize()

    def _copy(self) -> None:
        runtime = self._cupy.cuda.runtime
        runtime.memcpy(self._data.ptr, self._host.ptr, 128 * _MIB, runtime.memcpyHostToDevice)


def main(load: str) -> None:
    orders: queue.Queue[str] = queue.Queue()

    def read_orders() -> None:
        for line in sys.stdin:
            orders.put(line.strip() or "idle")
        orders.put("")

    loads = _Loads()
    threading.Thread(target=read_orders, daemon=True).start()
    load = load or orders.get()
    while load:
        work, pause = loads.start(load)
        work()
        print(load, flush=True)
        while True:
            try:
                load = orders.get(timeout=pause)
                break
            except queue.Empty:
                work()


if __name__ == "__main__":
    wanted = " ".join(sys.argv[1:])
    if wanted and wanted not in LOADS and not wanted.removeprefix("leave ").isdecimal():
        sys.exit("\n".join(["The loads are:", *(f"  {name:8} {does}" for name, does in LOADS.items())]))
    main(wanted)
