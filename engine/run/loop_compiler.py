"""A child process that puts one compiled loop into Numba's cache, and ends with its parent.

A thread would not do: Numba compiles in Python, and would hold up the probes.
"""

import os
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.cache.sequences import Access, as_table
from gematlas.engine.caches import cache_steps, compiled
from gematlas.engine.devices.twin import set_pair
from gematlas.engine.measure import policy_runs

POLICIES, CACHES = policy_runs.__name__, cache_steps.__name__
_FIRST_CALLS: dict[str, Callable[[Policy], object]] = {
    POLICIES: lambda policy: policy_runs.outcomes(policy, np.zeros((2, 2))),
    CACHES: lambda policy: set_pair.predict(policy, Rules(), as_table([[Access(0)] * 2])),
}


@contextmanager
def compiling(module: str) -> Iterator[None]:
    """If the child fails, the loop is simply compiled when it is called."""
    child = None
    with suppress(OSError):
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
        )
        compiled.under_way[module] = child.wait
    try:
        yield
    finally:
        if child is not None:
            compiled.under_way.pop(module, None)
            child.kill()
            child.communicate()


def _end_with_parent() -> None:
    os.read(0, 1)  # The pipe closes however the parent ends.
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    _FIRST_CALLS[sys.argv[1]](policy_named("lru", 2))
    os._exit(0)
