"""Runs jobs on this machine's cores."""

import os
import threading
from collections.abc import Generator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from gematlas.atlas_data.util.units import GIB
from gematlas.engine.simulator.study.jobs import Change, Job, Result

RUN_BYTES = 4 * GIB
"""The memory that is set aside for one simulator."""
_POLL_SECONDS = 0.2


def run_locally(jobs: Sequence[Job], max_running: int | None) -> Generator[list[Change], None, None]:
    """Yields what has changed, several times a second. Closing it stops the simulators."""
    max_running, waiting, stop = max_running or _default_workers(), list(jobs), threading.Event()
    running: dict[Future[Result], Job] = {}
    with ThreadPoolExecutor(max_running) as pool:
        try:
            while waiting or running:
                while waiting and len(running) < max_running:
                    job = waiting.pop(0)
                    running[pool.submit(job.run, stop)] = job
                    yield [(job, None)]
                ended = wait(running, _POLL_SECONDS, FIRST_COMPLETED).done
                yield [(running.pop(future), future.result()) for future in ended]
        finally:
            stop.set()


def _default_workers() -> int:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return max(1, min(len(os.sched_getaffinity(0)), memory // RUN_BYTES))
