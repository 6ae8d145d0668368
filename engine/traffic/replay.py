"""Runs a workload through L1 and L2, a batch at a time.

A batch passes through stages, and a stage splits it into groups that share no state: L1 by GPC, L2 by set,
and the classifier of misses by line. Threads run the groups of all stages at once, each stage on its own
batch, and read later batches meanwhile. The groups are fixed, so the result is the same with any number of
threads.
"""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

from gematlas.engine.traffic.banks import BankLoad
from gematlas.engine.traffic.causes import MissClassifier
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.merging import ReadMerger
from gematlas.engine.traffic.options import Progress
from gematlas.engine.traffic.routing import GROUPS, Routed, Router
from gematlas.engine.traffic.tally import Tally
from gematlas.engine.traffic.workload import Batch, Workload

MAX_THREADS = 8
"""Each holds a batch in memory, and more of them would mostly wait for the interpreter's lock."""

Stage = tuple[Callable[[Routed, int], None], int]
"""A function that runs one group of a batch, and the count of groups."""


class Replay:
    """Starts with empty caches. After `run`, its tally and its classifier hold the counts."""

    def __init__(self, hierarchy: Hierarchy, workload: Workload, *, causes: bool) -> None:
        launch = workload.launch
        self.hierarchy, self.workload = hierarchy, workload
        self.router = Router(hierarchy, launch, by_line=causes)
        self.l1_bytes = hierarchy.l1_bytes(launch.resident, launch.shared_bytes)
        self._l1 = hierarchy.empty_l1(self.l1_bytes) if self.router.fills_l1 else None
        self._merger = ReadMerger(hierarchy.gpcs) if workload.merges_reads else None
        self.l2, self.tally = hierarchy.empty_l2(GROUPS), Tally(hierarchy, launch)
        self.classifier = MissClassifier(hierarchy, launch) if causes else None
        self.banks = BankLoad(hierarchy, self.router.pages)
        self.requests = 0

    def run(
        self, threads: int | None, progress: Progress | None, watch: Callable[[Routed], None] | None = None
    ) -> None:
        """`watch` sees each batch, in order, once the caches have run it."""
        threads = min(max(threads or _processors(), 1), MAX_THREADS)
        stages: list[Stage] = [(self._run_gpc, self.hierarchy.gpcs), (self._run_sets, GROUPS)]
        stages += [(self._run_lines, GROUPS), (self._count_banks, 1)] if self.classifier else []
        pool = ThreadPoolExecutor(threads, "traffic")
        try:
            for batch in _pipelined(
                pool, threads, stages, self._routed(pool, threads, self.workload.batches)
            ):
                self.requests += len(batch.requests)
                if watch:
                    watch(batch)
                self.router.recycle(batch)
                if progress:
                    progress(self.requests / max(self.workload.requests, 1))
        finally:
            pool.shutdown(cancel_futures=True)

    def _routed(
        self, pool: ThreadPoolExecutor, ahead: int, batches: Iterable[Callable[[], Batch]]
    ) -> Iterator[Routed]:
        coming: deque[Future[Routed]] = deque()
        for read in batches:
            coming.append(pool.submit(self._route, read))
            if len(coming) >= ahead:
                yield coming.popleft().result()
        while coming:
            yield coming.popleft().result()

    def _route(self, read: Callable[[], Batch]) -> Routed:
        return self.router.route(read())

    def _run_gpc(self, batch: Routed, gpc: int) -> None:
        if self._l1 and batch.visits_l1:
            self._l1.run(batch.requests, batch.by_gpc.of(gpc), gpc)
        if self._merger:
            self._merger.run(batch.requests, batch.by_gpc.of(gpc), gpc)

    def _run_sets(self, batch: Routed, group: int) -> None:
        order = batch.by_set.of(group)
        self.l2.run(batch.requests, order, group)
        self.tally.run(batch.requests, order, group)

    def _run_lines(self, batch: Routed, group: int) -> None:
        if self.classifier and batch.by_line:
            self.classifier.run(batch.requests, batch.by_line.of(group), group)

    def _count_banks(self, batch: Routed, _: int) -> None:
        self.banks.add(batch.requests)


def _processors() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _pipelined(
    pool: ThreadPoolExecutor, threads: int, stages: list[Stage], batches: Iterable[Routed]
) -> Iterator[Routed]:
    """Yields each batch when it has passed the last stage."""
    in_stage: deque[Routed | None] = deque(maxlen=len(stages))
    for entering in chain(batches, [None] * (len(stages) - 1)):
        in_stage.appendleft(entering)
        tasks = [
            pool.submit(_run_groups, run, batch, range(first, groups, threads))
            for (run, groups), batch in zip(stages, in_stage, strict=False)
            if batch is not None
            for first in range(min(threads, groups))
        ]
        for task in tasks:
            task.result()
        if len(in_stage) == len(stages) and (leaving := in_stage[-1]) is not None:
            yield leaving


def _run_groups(run: Callable[[Routed, int], None], batch: Routed, groups: range) -> None:
    for group in groups:
        run(batch, group)
