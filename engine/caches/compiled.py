"""Compiles the plain functions that the twin and inference share with the atlas.

Numba takes long to load, so nothing here touches it before a loop is first called.
"""

import inspect
import threading
import zlib
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar, cast

from gematlas.atlas_data.cache import policy_steps
from gematlas.engine.caches.prefetch import teach_numba

F = TypeVar("F", bound=Callable[..., Any])

_sources: set[str] = set()
_unregistered: list[Callable[..., Any]] = []
_registering = threading.Lock()
under_way: dict[str, Callable[[], object]] = {}
"""By module: waits for another process that is putting its loop into the cache."""


def step(function: F) -> F:
    """Lets compiled loops call a function, which must allocate no array."""
    _unregistered.append(function)
    _sources.add(inspect.getfile(function))
    return function


def loop(function: F) -> F:
    """Compiles a function that calls steps, and keeps the machine code on disk."""
    return cast(F, _Loop(step(function)))


class _Loop:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.py_func = function
        self._edition = _edition(function)

    def __call__(self, *arguments: Any) -> Any:
        with _registering:
            compiled = self._compiled
        return compiled(*arguments)

    @cached_property
    def _compiled(self) -> Any:
        import numba
        from numba.extending import register_jitable

        teach_numba()
        while _unregistered:
            # Counting references to every row that a step is handed would cost more than the step.
            register_jitable(_nrt=False, forceinline=True, error_model="numpy")(_unregistered.pop())
        function = self.py_func

        def compiled(*arguments: Any) -> Any:
            return function(*arguments)

        # Numba files its cache by name, and would not notice a change in any source file but this one.
        compiled.__qualname__ = f"{function.__name__}_{self._edition:08x}"
        if wait := under_way.get(function.__module__):
            wait()
        return numba.njit(cache=True, nogil=True)(compiled)


def _edition(function: Callable[..., Any]) -> int:
    """A checksum of the function's module and of the modules with steps that it uses."""
    used = {inspect.getmodule(value) for value in (function, policy_steps, *function.__globals__.values())}
    modules = [module for module in used if module and getattr(module, "__file__", "") in _sources]
    return zlib.crc32("".join(sorted(map(inspect.getsource, modules))).encode())


for _function in policy_steps.STEPS:
    step(_function)
