"""`gematlas trace` on a real card, with kernels whose accesses are known."""

import subprocess
import sys
from collections import Counter
from contextlib import ExitStack
from textwrap import dedent

import numpy as np
import pytest

from gematlas.atlas_data.cache.operations import Operator
from gematlas.atlas_data.traces import open_trace
from gematlas.atlas_data.traces.kernel import Access

pytestmark = pytest.mark.gpu

MIB = 1 << 20
CUPY = '''
import cupy as cp
module = cp.RawModule(options=("-lineinfo",), code=r"""
extern "C" __global__ void move(const float* x, float* y, int stride) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    y[i] = __ldcg(x + i * stride);
}
extern "C" __global__ void count(float* y) { atomicAdd(y + threadIdx.x, 1); }
extern "C" __global__ void spill(float* y, int n) {
    float own[64];
    for (int i = 0; i < n; i++) own[i % 64] = i;
    y[threadIdx.x] = own[(threadIdx.x + n) % 64];
}
extern "C" __global__ void fault(float* y) { y[1ll << 36] = 1; }
""")
x, y = cp.zeros(1 << 22, "f"), cp.zeros(1 << 20, "f")
def move(stride=1, blocks=64):
    module.get_function("move")((blocks,), (256,), (x, y, cp.int32(stride)))
'''
TORCH = """
import hashlib, torch
import torch.nn.functional as F
torch.manual_seed(0)
def noise(*shape):
    return torch.randn(shape).bfloat16().cuda()
def show(tensor):
    print(hashlib.sha256(tensor.cpu().float().numpy().tobytes()).hexdigest())
"""


@pytest.fixture
def trace(tmp_path):
    """Gives the traced process and its kernels. With `same`, the output must be that of a plain run."""
    with ExitStack() as stack:

        def trace(prelude, program, *options, same=False):
            if prelude is TORCH:
                pytest.importorskip("torch")
            script, output = tmp_path / "program.py", tmp_path / "trace.h5"
            script.write_text(prelude + dedent(program))
            tracer = [sys.executable, "-m", "gematlas.app", "trace", "-o", output, "--buffer", "1GiB"]
            done = subprocess.run(
                [*tracer, *options, "--", sys.executable, script], capture_output=True, text=True, timeout=150
            )
            print(done.stderr)
            if same:
                assert done.stdout == subprocess.check_output([sys.executable, script], text=True) != ""
                assert done.returncode == 0
            return done, stack.enter_context(open_trace(output)).kernels

        yield trace


def requests(kernel):
    blocks = np.arange(len(kernel.block_requests))
    return kernel.source.read(blocks, 0 * blocks, kernel.block_requests)


def bytes_by(kernel, *accesses):
    """How many bytes these kinds of access use of each allocation, by its variable's name."""
    found = requests(kernel)
    chosen = np.isin(np.array([item.access for item in kernel.instructions])[found.instruction], accesses)
    owner = (
        np.searchsorted([item.start for item in kernel.allocations], found.line[chosen] * 128, "right") - 1
    )
    totals = np.bincount(owner, found.used[chosen])
    by_name = Counter()
    for item, total in zip(kernel.allocations, totals, strict=False):
        by_name[item.name.split()[0]] += int(total)
    return dict(+by_name)


def test_lines_sectors_operators_and_source_lines_are_exact(trace):
    _, (dense, sparse) = trace(CUPY, "move()\nmove(16)\nprint(y.get().sum())", "--kernel", "move", same=True)
    assert bytes_by(dense, Access.LOAD) == {"x": 65536} and bytes_by(dense, Access.STORE) == {"y": 65536}
    assert (dense.grid, dense.threads, dense.missing) == ((64, 1, 1), 256, ())
    assert len(set(dense.block_sm.tolist())) > 8
    load = next(n for n, item in enumerate(sparse.instructions) if item.access is Access.LOAD)
    assert sparse.instructions[load].operator is Operator.LD_CG
    assert sparse.instructions[load].source.rpartition(":")[2].isdigit()
    found = requests(sparse)
    assert set(found.sectors[found.instruction == load].tolist()) == {0b0101}
    assert len(set(found.line[found.instruction == load].tolist())) == 8192


def test_atomics_and_local_memory_are_recorded(trace):
    program = """
        module.get_function("count")((2,), (64,), (y,))
        module.get_function("spill")((1,), (32,), (y, cp.int32(64)))
        print(y[:64].get())
    """
    _, (count, spill) = trace(CUPY, program, "--kernel", "count|spill", same=True)
    assert bytes_by(count, Access.ATOMIC) == {"y": 512}
    assert bytes_by(spill, Access.LOCAL_STORE) == {"local": 64 * 128}
    assert bytes_by(spill, Access.LOCAL_LOAD) == {"local": 128}


def test_streams_and_threads_keep_their_launches_apart(trace):
    program = """
        import threading
        def work(blocks):
            with cp.cuda.Stream(non_blocking=True):
                move(blocks=blocks)
        move(blocks=1)
        threads = [threading.Thread(target=work, args=(n,)) for n in (2, 3, 4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
    """
    _, kernels = trace(CUPY, program, "--kernel", "move")
    assert sorted(kernel.block_requests.sum() for kernel in kernels) == [16, 32, 48, 64]


def test_each_replay_of_a_graph_is_recorded(trace):
    program = """
        move(blocks=1)
        with cp.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            move(blocks=2), move(blocks=3)
            graph = stream.end_capture()
            graph.launch(), graph.launch(), graph.launch()
            stream.synchronize()
        print(y.get().sum())
    """
    _, kernels = trace(CUPY, program, "--kernel", "move", "--count", "6", same=True)
    assert [kernel.block_requests.sum() for kernel in kernels] == [16, 32, 48, 32, 48, 32]


def test_a_full_buffer_is_reported(trace):
    done, (kernel,) = trace(CUPY, "move(4, 4096)", "--kernel", "move", "--buffer", "1MiB")
    assert "--buffer 3MiB" in done.stderr and "was full" in kernel.missing[0]


def test_a_faulting_kernel_loses_only_itself(trace):
    program = 'move()\nmodule.get_function("fault")((1,), (1,), (y,))\ny.get()'
    done, kernels = trace(CUPY, program, "--kernel", "move|fault")
    assert done.returncode == 1 and [kernel.name for kernel in kernels] == ["move"]
    assert "launch of fault could not be recorded" in done.stderr


def test_a_cublas_gemm_loads_both_operands_and_writes_its_result_once(trace):
    program = "a, b, c = noise(2048, 1024), noise(1024, 4096), noise(2048, 4096)\nshow(torch.mm(a, b, out=c))"
    _, kernels = trace(TORCH, program, same=True)
    loads = bytes_by(kernels[-1], Access.LOAD, Access.ASYNC_COPY, Access.TMA_LOAD)
    assert loads["a"] % (4 * MIB) == 0 and loads["b"] % (8 * MIB) == 0
    assert bytes_by(kernels[-1], Access.STORE, Access.TMA_STORE)["c"] == 16 * MIB
    assert kernels[-1].missing == ()


@pytest.mark.parametrize("backend", ["FLASH_ATTENTION", "CUDNN_ATTENTION"])
def test_attention_reads_all_of_its_inputs_and_writes_its_output(trace, backend):
    program = f"""
        from torch.nn.attention import SDPBackend, sdpa_kernel
        q, k, v = noise(1, 32, 1024, 128), noise(1, 32, 1024, 128), noise(1, 32, 1024, 128)
        with sdpa_kernel(SDPBackend.{backend}):
            show(F.scaled_dot_product_attention(q, k, v))
    """
    _, kernels = trace(TORCH, program, same=True)
    kernel = max(kernels, key=lambda kernel: kernel.block_requests.sum())
    loads = bytes_by(kernel, Access.LOAD, Access.ASYNC_COPY, Access.TMA_LOAD)
    assert loads["q"] == 8 * MIB and loads["k"] == loads["v"] > 8 * MIB
    assert sum(bytes_by(kernel, Access.STORE, Access.TMA_STORE).values()) >= 8 * MIB


def test_a_compiled_function_in_a_cuda_graph_has_source_lines(trace):
    program = """
        x = noise(1024, 1024)
        function = torch.compile(lambda x: x.sin() + 1, mode="reduce-overhead")
        for _ in range(4):
            show(function(x))
    """
    _, kernels = trace(TORCH, program, "--kernel", "^triton", same=True)
    assert len(kernels) >= 4 and all(sum(bytes_by(k, Access.STORE).values()) == 2 * MIB for k in kernels)
    assert all(".py:" in item.source for item in kernels[-1].instructions)


def test_a_graph_of_library_kernels_and_a_backward_pass_are_traced(trace):
    program = """
        a, b, c = noise(1024, 1024), noise(1024, 1024), noise(1024, 1024)
        torch.mm(a, b, out=c)
        with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
            torch.mm(a, b, out=c)
        c.zero_(), graph.replay(), show(c)
        (a.requires_grad_() @ b).sum().backward()
        show(a.grad)
    """
    _, kernels = trace(TORCH, program, same=True)
    products = [kernel for kernel in kernels if kernel.name == kernels[0].name]
    assert len(products) >= 3
    assert bytes_by(products[1], Access.STORE, Access.TMA_STORE)["c"] == 2 * MIB
