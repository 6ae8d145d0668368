"""Compiles plain functions with Numba, and keeps the machine code on disk.

Numba takes long to import, so nothing here touches it before a loop is first called.
"""

import inspect
import threading
import zlib
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gematlas.atlas_data.cache import cache_rules, operations
from gematlas.atlas_data.cache.replacement import (
    dispatch,
    mru_bits,
    random_victim,
    recency,
    rrip,
    segmented,
    stack,
    state,
    tree_plru,
)
from gematlas.engine.caches.intrinsics import register_intrinsics

F = TypeVar("F", bound=Callable[..., Any])

_POLICY_MODULES = (state, stack, recency, segmented, tree_plru, mru_bits, rrip, random_victim, dispatch)
_unregistered: list[Callable[..., Any]] = [
    function
    for module in _POLICY_MODULES
    for _, function in inspect.getmembers(module, inspect.isfunction)
    if function.__module__ == module.__name__
]
_registering = threading.Lock()
under_way: dict[str, Callable[[], object]] = {}
"""For a module whose loops another process is compiling, a function that waits for that process."""


def step(function: F) -> F:
    """Lets compiled loops call a function, which must allocate no array."""
    _unregistered.append(function)
    return function


class Loop:
    """A function that is compiled at its first call. It takes arrays where the function names records."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function

    def __call__(self, *arguments: Any) -> Any:
        with _registering:
            compiled = self._compiled
        return compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        import numba
        from numba.extending import register_jitable

        register_intrinsics()
        # Counting references to every row that a step is given would cost more than the step itself.
        options = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
        while _unregistered:
            register_jitable(forceinline=True, **options)(_unregistered.pop())
        # Numba files its cache by name, and notices a change only in the file of the loop itself.
        self.py_func.__qualname__ += f"_{_checksum_of_steps():08x}"
        if wait := under_way.get(self.py_func.__module__):
            wait()
        return numba.njit(cache=True, nogil=True, **options)(self.py_func)


def loop(function: Callable[..., Any]) -> Loop:
    """Marks a function that Python calls, and that runs compiled without the interpreter's lock."""
    return Loop(function)


def _checksum_of_steps() -> int:
    """Returns a checksum of the source files whose steps and constants the loops of other files use."""
    modules = (*_POLICY_MODULES, cache_rules, operations)
    files = [*map(Path, map(inspect.getfile, modules)), *sorted(Path(__file__).parent.glob("*.py"))]
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
