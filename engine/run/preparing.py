"""Compiles the kernels and host loops of later probes while the first probes run."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any

from gematlas.atlas_data.model.card import Card
from gematlas.engine.devices.cuda import kernels
from gematlas.engine.devices.cuda.head_start import FIRST_FILES
from gematlas.engine.measure.probe import Loop, Probe
from gematlas.engine.run import loop_compiler

MAX_THREADS = 6
"""Each thread takes about 60 MiB while it compiles."""
_LOOP_MODULES = {Loop.POLICIES: loop_compiler.POLICIES, Loop.CACHES: loop_compiler.CACHES}


@contextmanager
def compiling_ahead(card: Card, probes: Sequence[Probe[Any]]) -> Iterator[None]:
    """Fills the compile caches. A job that fails here is reported when a probe asks for it again."""
    with ExitStack() as stack:
        if probes and not card.simulated:
            pool = ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1), "compiler")
            stack.callback(pool.shutdown, cancel_futures=True)
            major, minor = card.compute_capability
            architecture = 10 * major + minor
            for file in dict.fromkeys([*FIRST_FILES, *kernels.rules(architecture)]):
                pool.submit(kernels.build_audited, file, architecture)
            for generate in dict.fromkeys(job for probe in probes for job in probe.kernels):
                pool.submit(generate, architecture)
            for loop in {loop for probe in probes for loop in probe.loops}:
                stack.enter_context(loop_compiler.compiling(_LOOP_MODULES[loop]))
        yield
