"""Compiles the plain functions that the twin and inference share with the atlas."""

import inspect
import zlib
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.extending import register_jitable

from gematlas.atlas_data import policy_steps

F = TypeVar("F", bound=Callable[..., Any])

_sources: set[str] = set()


def step(function: F) -> F:
    """Lets compiled loops call a function, which must allocate no array."""
    # Counting references to every row that a step is handed would cost more than the step.
    register_jitable(_nrt=False, error_model="numpy")(function)
    _sources.add(inspect.getfile(function))
    return function


def loop(function: F) -> F:
    """Compiles a function that calls steps, and keeps the machine code on disk."""
    step(function)

    def compiled(*arguments: Any) -> Any:
        return function(*arguments)

    # Numba files its cache by name, and would not notice a change in any source file but this one.
    compiled.__qualname__ = f"{function.__name__}_{_edition(function):08x}"
    return cast(F, numba.njit(cache=True, nogil=True)(compiled))


def _edition(function: Callable[..., Any]) -> int:
    """A checksum of the function's module and of the modules with steps that it uses."""
    used = {inspect.getmodule(value) for value in (function, policy_steps, *function.__globals__.values())}
    modules = [module for module in used if module and getattr(module, "__file__", "") in _sources]
    return zlib.crc32("".join(sorted(map(inspect.getsource, modules))).encode())


for _function in policy_steps.STEPS:
    step(_function)
