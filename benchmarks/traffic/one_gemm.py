"""Runs a Triton GEMM once. By default it is the guide's worked example: a language model's output layer.

`--shape 8192 8192 2048 --tile 128 128 64` makes 35 million requests, for timing the tracer.
"""

import argparse

import torch
import triton.testing
from triton_kernels import matmul

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--shape", type=int, nargs=3, default=(128, 151936, 2048), metavar=("M", "N", "K"))
parser.add_argument("--tile", type=int, nargs=3, default=(64, 128, 64), metavar=("M", "N", "K"))
parser.add_argument("--group", type=int, default=1)
parser.add_argument("--time", action="store_true", help="Print the median time, with L2 flushed.")
options = parser.parse_args()

(m, n, k), tile = options.shape, options.tile
a = torch.randn(m, k, device="cuda", dtype=torch.bfloat16)
b = torch.randn(k, n, device="cuda", dtype=torch.bfloat16)
c = torch.empty(m, n, device="cuda", dtype=torch.bfloat16)


def multiply():
    grid = (m // tile[0] * (n // tile[1]),)
    matmul[grid](a, b, c, m, n, k, options.group, *tile, num_warps=tile[0] // 16, num_stages=4)


multiply()
torch.cuda.synchronize()
if options.time:
    print(f"{1000 * triton.testing.do_bench(multiply, return_mode='median'):.0f} µs")
