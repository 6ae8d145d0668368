"""The guide's worked example, a Triton GEMM of 35 million lines: `python one_gemm.py GROUP [time]`."""

import sys

import torch
import triton.testing
from triton_kernels import matmul

M, N, K, GROUP = 8192, 8192, 2048, int(sys.argv[1])
a = torch.randn(M, K, device="cuda", dtype=torch.bfloat16)
b = torch.randn(K, N, device="cuda", dtype=torch.bfloat16)
c = torch.empty(M, N, device="cuda", dtype=torch.bfloat16)


def multiply():
    matmul[(M // 128 * N // 128,)](a, b, c, M, N, K, GROUP, 128, 128, 64, num_warps=8, num_stages=4)


multiply()
torch.cuda.synchronize()
if sys.argv[2:] == ["time"]:
    print(f"{1000 * triton.testing.do_bench(multiply, return_mode='median'):.0f} µs")
