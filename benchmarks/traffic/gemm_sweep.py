"""Runs a Triton GEMM over shapes and groups: once each for a profiler, or with `time` to print its times."""

import json
import random
import statistics
import sys

import torch
from cases import noise
from triton_kernels import matmul

GROUPS = (1, 2, 4, 8, 16, 32, 64)
ROUNDS = 15
SHAPES = {
    "tuning": [
        (4096, 4096, 4096, (128, 128, 64), 4),
        (8192, 8192, 2048, (128, 128, 64), 4),
        (2048, 4096, 16384, (128, 128, 64), 4),
        (4096, 8192, 4096, (128, 128, 64), 3),
        (8192, 4096, 8192, (128, 256, 64), 3),
    ],
    "held-out": [
        (6144, 6144, 3072, (128, 128, 64), 4),
        (2048, 16384, 2048, (128, 128, 64), 4),
        (8192, 8192, 8192, (128, 128, 64), 4),
        (3072, 3072, 24576, (128, 128, 64), 4),
        (8192, 6144, 2048, (128, 128, 64), 3),
        (4096, 12288, 4096, (128, 256, 64), 3),
    ],
}
"""m, n, k, the tile, and the stages of the pipeline, which decide how many blocks an SM holds."""


def run(m, n, k, tile, stages, timed):
    a, b, c, flush = noise(m, k), noise(k, n), noise(m, n), noise(128 << 20)
    times = {group: [] for group in GROUPS if group <= m // tile[0]}
    grid = (m // tile[0] * (n // tile[1]),)
    for _ in range(ROUNDS if timed else 1):
        for group in random.sample(list(times), len(times)) if timed else times:
            start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
            flush.zero_()
            start.record()
            for _ in range(4 if timed else 1):
                matmul[grid](a, b, c, m, n, k, group, *tile, num_warps=8, num_stages=stages)
            end.record()
            times[group].append((start, end))
    torch.cuda.synchronize()
    for group, events in times.items():
        seconds = statistics.median(start.elapsed_time(end) for start, end in events) / 4000
        yield {"m": m, "n": n, "k": k, "tile": tile, "stages": stages, "group": group, "seconds": seconds}


if __name__ == "__main__":
    timed = sys.argv[1:] == ["time"]
    print(
        json.dumps([{"half": half, **row} for half in SHAPES for s in SHAPES[half] for row in run(*s, timed)])
    )
