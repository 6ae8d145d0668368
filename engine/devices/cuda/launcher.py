"""Loads audited kernels and launches them with one block on every SM."""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import cupy
import numpy as np

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices.cuda.compiler import Binary
from gematlas.engine.devices.cuda.kernels import build_audited, rules
from gematlas.engine.devices.cuda.sass import format_listing
from gematlas.engine.devices.device import FaultError, LaunchError, MemoryShortError
from gematlas.engine.devices.limits import shared_room

_FAULT, _CLAIMS = 1, 2
_FAULTS = {
    1: "Not every SM took part within a second. Is another process using the card?",
    2: "The SMs could not be given one block each. Is the card shared, or limited by MIG or MPS?",
}
_SHARED_SIZE_ATTRIBUTE, _CARVE_OUT_ATTRIBUTE = 8, 9
_DRIVER_CHOOSES = -1
_CUDA_ERRORS = (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.driver.CUDADriverError)
# The runtime and the driver give these the same numbers.
_OUT_OF_MEMORY, _UNAVAILABLE, _UNCORRECTABLE, _WATCHDOG = 2, 46, 214, 702
_REFUSED_LAUNCH = (1, 701)
"""An invalid value, and too many resources requested. The context stays usable after both."""
_ADVICE = {
    _UNAVAILABLE: "Another process has the card to itself, or its compute mode admits none.",
    _UNCORRECTABLE: "The card's memory has an error that ECC could not correct: see `nvidia-smi -q`.",
    _WATCHDOG: "The display's watchdog ended a launch. Is another process holding the card up?",
}
_OTHER_ADVICE = "Run the same command again. If it fails at the same place, please report it."


class Kernel:
    """A loaded kernel, whose listing goes into the atlas once it has run."""

    def __init__(self, launcher: "Launcher", module: Any, name: str, listing: str) -> None:
        self._launcher, self._name, self._listing = launcher, name, listing
        self._function = module.get_function(name)
        self._memory: tuple[int, int | None] | None = None

    def launch(
        self,
        blocks: int,
        threads: int,
        arguments: Sequence[Any],
        shared: int = 0,
        carve_out: int | None = None,
    ) -> None:
        """Queues one launch. `carve_out` is the SM's shared memory in bytes; None leaves it to the driver."""
        if carve_out is not None:
            # The driver's per-cent preference is only a hint. Asking for nearly all of the carve-out, and
            # preferring the least that will do, leaves it no choice.
            shared = shared_room(self._launcher.card, carve_out)
        if self._memory != (shared, carve_out):
            preference = _DRIVER_CHOOSES if carve_out is None else 0
            cupy.cuda.driver.funcSetAttribute(self._function.ptr, _SHARED_SIZE_ATTRIBUTE, shared)
            cupy.cuda.driver.funcSetAttribute(self._function.ptr, _CARVE_OUT_ATTRIBUTE, preference)
            self._memory = (shared, carve_out)
        self._launcher.ran[self._name] = self._listing
        self._function((blocks,), (threads,), tuple(arguments), shared_mem=shared)


class Launcher:
    def __init__(self, index: int, card: Card) -> None:
        self.index, self.card = index, card
        self.architecture = 10 * card.compute_capability[0] + card.compute_capability[1]
        self.ran: dict[str, str] = {}
        self._fixed: dict[str, Kernel] = {}
        self._depth = 0
        self.around_work: Callable[[], AbstractContextManager[None]] = nullcontext
        """Entered round each stretch of our own work on the card."""

    @contextmanager
    def active(self) -> Iterator[None]:
        """Makes the card current, and turns CUDA's failures into ours."""
        self._depth += 1
        try:
            with cupy.cuda.Device(self.index), self.around_work() if self._depth == 1 else nullcontext():
                yield
        except cupy.cuda.memory.OutOfMemoryError as error:
            raise MemoryShortError from error
        except _CUDA_ERRORS as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryShortError from error
            if error.status in _REFUSED_LAUNCH:
                raise LaunchError(f"CUDA refused a launch ({error}).") from error
            _hush_destructors()
            raise FaultError(f"CUDA failed ({error}). {_ADVICE.get(error.status, _OTHER_ADVICE)}") from error
        finally:
            self._depth -= 1

    def allocate(self, size: int) -> Any:
        """Allocates from the driver, because CuPy's pool would hand out parts of earlier allocations."""
        try:
            with self.active():
                return cupy.cuda.Memory(size)
        except MemoryShortError as error:
            with self.active():
                free = cupy.cuda.runtime.memGetInfo()[0]
            raise MemoryShortError(size, free) from error

    def load(self, binary: Binary, listings: Mapping[str, str] | None = None) -> dict[str, Kernel]:
        """Loads the kernels of an audited binary. `listings` replace disassembly too long to keep."""
        module = cupy.cuda.function.Module()
        module.load(binary.cubin)
        return {
            name: Kernel(self, module, name, (listings or {}).get(name) or format_listing(code))
            for name, code in binary.kernels.items()
        }

    def kernel(self, name: str) -> Kernel:
        """Returns one of the fixed kernels, which is built and loaded on first use."""
        if name not in self._fixed:
            file = next(file for file, kernels in rules(self.architecture).items() if name in kernels)
            self._fixed |= self.load(build_audited(file, self.architecture))
        return self._fixed[name]

    def fill(self, start: int, size: int) -> None:
        self.kernel("fill").launch(8 * self.card.sms, 256, (np.uint64(start), np.uint64(size // 4)))

    @contextmanager
    def controls(self, launches: int) -> Iterator[list[np.uint64]]:
        """Yields a control block (kernels/common.cu) for each launch, and then checks all for faults."""
        blocks = zeros((launches, _CLAIMS + self.card.sms), np.uint32)
        yield [address(blocks, row * blocks.shape[1]) for row in range(launches)]
        if fault := blocks.get()[:, _FAULT].max(initial=0):
            raise LaunchError(_FAULTS[fault])


@cache
def _hush_destructors() -> None:
    """Hides the tracebacks of CuPy's destructors, which all fail after a fault and would bury our message."""
    uncaught, unraisable = sys.excepthook, sys.unraisablehook

    def is_echo(error: BaseException | None, trace: Any, kinds: Any = _CUDA_ERRORS) -> bool:
        return isinstance(error, kinds) and (not trace or trace.tb_frame.f_code.co_filename.endswith(".pyx"))

    sys.excepthook = lambda *raised: None if is_echo(*raised[1:]) else uncaught(*raised)
    sys.unraisablehook = lambda lost: (
        None if is_echo(lost.exc_value, lost.exc_traceback) else unraisable(lost)
    )


def zeros(shape: int | tuple[int, ...], dtype: Any) -> Any:
    return cupy.zeros(shape, dtype)


def upload(values: Any, dtype: Any) -> Any:
    return cupy.asarray(np.ascontiguousarray(values, dtype))


def address(array: Any, index: int = 0) -> np.uint64:
    """Returns a pointer to an element, as a kernel argument."""
    return np.uint64(array.data.ptr + index * array.itemsize)
