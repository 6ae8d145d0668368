"""Times the traffic model beside pycachesim: `python speed.py [THREADS...]`. It needs no GPU.

Each figure comes from a process of its own, so that its peak memory is its own too. pycachesim gets the same
lines in the same order, and runs them through one LRU cache of L2's size.
"""

import os
import resource
import subprocess
import sys
import time

import numpy as np

from gematlas.atlas_data import load
from gematlas.engine.traffic.hierarchy import Hierarchy
from gematlas.engine.traffic.model import count_traffic, explain_kernel
from gematlas.engine.traffic.options import Options
from gematlas.engine.traffic.patterns.gemm import Gemm
from gematlas.engine.traffic.schedule import modelled_batches, schedule_of

ATLAS = load("h100")


def gemm(size):
    """Size 1 has 17 million lines."""
    return Gemm(m=4096 * size, group=8).kernel(ATLAS.card)


def stopwatch():
    """On one thread this is processor time, which other work on the machine does not inflate."""
    return time.process_time() if sys.argv[3] == "1" else time.perf_counter()


def run_pycachesim(kernel):
    from cachesim import Cache, CacheSimulator, MainMemory

    memory, l2 = MainMemory(), Cache("L2", ATLAS.card.l2_bytes // 128 // 16, 16, 128, "LRU")
    memory.load_to(l2)
    memory.store_from(l2)
    simulator, seconds = CacheSimulator(l2, memory), 0.0
    for read in modelled_batches(kernel, schedule_of(kernel, Hierarchy(ATLAS))):
        batch = read()
        addresses = (batch.line[np.argsort(batch.step, kind="stable")] * 128).tolist()
        start = stopwatch()
        simulator.load(addresses, length=1)
        seconds += stopwatch() - start
    return seconds


def run_model(function, kernel, threads):
    function(ATLAS, Gemm(m=256, n=256, k=256).kernel(ATLAS.card))
    start = stopwatch()
    function(ATLAS, kernel, Options(threads=threads))
    return stopwatch() - start


def measure(model, size, threads):
    kernel, functions = gemm(size), {"counts": count_traffic, "causes": explain_kernel}
    seconds = run_model(functions[model], kernel, threads) if model in functions else run_pycachesim(kernel)
    lines, peak = kernel.block_requests.sum() / 1e6, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10
    print(
        f"{model}, {lines:.0f} million lines, {threads} threads: {lines / seconds:.1f} million/s, {peak} MiB"
    )


if __name__ == "__main__":
    if sys.argv[1:] and not sys.argv[1].isdigit():
        measure(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
    else:
        threads = sys.argv[1:] or [os.cpu_count()]
        runs = [(model, 1, 1) for model in ("pycachesim", "counts", "causes")]
        runs += [("causes", 1, count) for count in threads] + [("causes", 10, threads[-1])]
        for run in runs:
            subprocess.run([sys.executable, __file__, *map(str, run)], check=False)
