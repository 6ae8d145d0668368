"""Compiles what later probes will need while the first ones run."""

import os
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices.constant_walk import CODE_BLOCK, CODE_BYTES, Path
from gematlas.engine.devices.cuda import constant_code, kernels
from gematlas.engine.devices.cuda.head_start import FIRST_FILES
from gematlas.engine.probes.constant.constant_sets import FLIPPED
from gematlas.engine.run import loop_compiler

_MOST_THREADS = 6
"""Each takes about 60 MiB while it compiles."""
_LOOP_USERS = {
    loop_compiler.POLICIES: {"replacement", "l1_policy", "constants", "gcc"},
    loop_compiler.CACHES: {"replacement", "coherence"},
}


@contextmanager
def compiling_ahead(card: Card, probes: Collection[str]) -> Iterator[None]:
    """This only fills caches. What fails here fails again, and is reported, when a probe asks for it."""
    with ExitStack() as stack:
        if probes and not card.simulated:
            pool = ThreadPoolExecutor(min(_MOST_THREADS, os.cpu_count() or 1), "compiler")
            stack.callback(pool.shutdown, cancel_futures=True)
            major, minor = card.compute_capability
            for job in kernel_jobs(10 * major + minor, probes):
                pool.submit(job)
            for module, users in _LOOP_USERS.items():
                if users.intersection(probes):
                    stack.enter_context(loop_compiler.compiling(module))
        yield


def kernel_jobs(architecture: int, probes: Collection[str]) -> list[Callable[[], object]]:
    """In the order in which a run comes to them."""
    files = dict.fromkeys([*FIRST_FILES, *kernels.rules(architecture)])
    jobs: list[Callable[[], object]] = [partial(kernels.build_audited, file, architecture) for file in files]
    if "constants" in probes:
        targets = [(path, offset) for path in (Path.IMMEDIATE, Path.UNIFORM) for offset in FLIPPED.tolist()]
        jobs.append(partial(constant_code.generate, targets, 0, architecture))
    if {"icache", "gcc"}.intersection(probes):
        jobs.append(partial(constant_code.generate, [], CODE_BYTES // CODE_BLOCK, architecture))
    return jobs
