"""A child process that puts one compiled loop into Numba's cache, and ends with its parent.

A thread would not do, because Numba compiles in Python and would hold up the probes.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import numpy as np

from gematlas.atlas_data.cache.cache_rules import Rules
from gematlas.atlas_data.cache.policies import Policy, policy_named
from gematlas.atlas_data.cache.sequences import Access, as_table
from gematlas.atlas_data.util import lifeline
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
    """Compiles a module's loop during the block. If the child fails, the loop is compiled on first use."""
    variables = {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1", lifeline.VARIABLE: "1"}
    child = None
    with suppress(OSError):
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, module],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | variables,
        )
        compiled.under_way[module] = child.wait
    try:
        yield
    finally:
        if child is not None:
            compiled.under_way.pop(module, None)
            child.kill()
            child.communicate()


if __name__ == "__main__":
    lifeline.hold_lifeline()
    _FIRST_CALLS[sys.argv[1]](policy_named("lru", 2))
    os._exit(0)
