"""The kernels that the traffic model is held against: `python cases.py tuning|held-out|small`.

It is an ordinary PyTorch program. Its inputs are copied to the card, so that it launches nothing but each
case's own kernels and a marker before them. The held-out half was fixed before the model was written.
"""

import sys

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from triton_kernels import matmul, paged_decode, repeated_sum, stencil

MIB = 1 << 20
VOCABULARY = 151936
FLOAT = torch.float32
_NOISE = {}


def noise(*shape, dtype=torch.bfloat16):
    if dtype not in _NOISE:
        _NOISE[dtype] = torch.randn(4 * MIB + 1, dtype=FLOAT).to(dtype).cuda()
    tensor = torch.empty(shape, dtype=dtype, device="cuda")
    for part in tensor.view(-1).split(len(_NOISE[dtype])):
        part.copy_(_NOISE[dtype][: len(part)])
    return tensor


def indices(count, top):
    return torch.randint(top, (count,)).cuda()


def triton_gemm(m, n, k, group, tile=(128, 128, 64), stages=4):
    a, b, c = noise(m, k), noise(k, n), noise(m, n)
    matmul[(m // tile[0] * (n // tile[1]),)](a, b, c, m, n, k, group, *tile, num_warps=8, num_stages=stages)


def passes(mib, count, stride=128):
    pieces = mib * 256
    x, sums = noise(pieces * 32, stride // 4, dtype=FLOAT), noise(pieces * count, dtype=FLOAT)
    repeated_sum[(pieces * count,)](x, sums, pieces, stride // 4)


def decode(batch, tokens, heads=32, kv_heads=4):
    pages = tokens // 16
    keys, values = (noise(batch * pages, 16, kv_heads, 128) for _ in range(2))
    q, out, table = noise(batch, heads, 128), noise(batch, heads, 128), torch.randperm(batch * pages).cuda()
    paged_decode[(batch, heads)](q, keys, values, table, out, pages, kv_heads, heads, 16, 128)


def laplace(planes, height, width):
    x, y = (noise(planes, height, width, dtype=FLOAT) for _ in range(2))
    stencil[((planes - 2) * height * width // 1024,)](x, y, width, height, 1024)


def attention(backend, heads, tokens):
    q, k, v = (noise(1, heads, tokens, 128) for _ in range(3))
    with sdpa_kernel(backend):
        F.scaled_dot_product_attention(q, k, v, is_causal=True)


def embedding(tokens, rows, width=2048):
    F.embedding(indices(tokens, rows), noise(rows, width))


def embedding_bag(bags, rows, width):
    F.embedding_bag(indices(bags * 32, rows).view(bags, 32), noise(rows, width, dtype=FLOAT), mode="sum")


def index_add(count, rows, width):
    noise(rows, width, dtype=FLOAT).index_add_(0, indices(count, rows), noise(count, width, dtype=FLOAT))


FLASH, CUDNN, EFFICIENT = (
    SDPBackend.FLASH_ATTENTION,
    SDPBackend.CUDNN_ATTENTION,
    SDPBackend.EFFICIENT_ATTENTION,
)

TUNING = {
    "rms_norm": lambda: F.rms_norm(noise(8192, 2048), (2048,), noise(2048)),
    "silu": lambda: F.silu(noise(8192, 1536)),
    "row_sum": lambda: noise(8192, 2048).sum(-1),
    "gemv": lambda: torch.mv(noise(16384, 2048), noise(2048)),
    "transpose": lambda: noise(2048, 2048, dtype=FLOAT).t().contiguous(),
    "flash_2k": lambda: attention(FLASH, 16, 2048),
    "cudnn_attention_2k": lambda: attention(CUDNN, 32, 2048),
    "cublas_decode": lambda: F.linear(noise(32, 2048), noise(16384, 2048)),
    "softmax_vocabulary": lambda: noise(256, VOCABULARY, dtype=FLOAT).softmax(-1),
    "softmax_columns": lambda: noise(4096, 4096).softmax(0),
    "embedding_32m": lambda: embedding(32768, 8192),
    "embedding_64m": lambda: embedding(32768, 16384),
    "embedding_bag_48m": lambda: embedding_bag(8192, 98304, 128),
    "take_64m": lambda: torch.take(noise(16 * MIB, dtype=FLOAT), indices(2 * MIB, 16 * MIB)),
    "index_add_40m": lambda: index_add(32768, 20480, 512),
    "broadcast_add_24m": lambda: noise(4, 6 * MIB, dtype=FLOAT) + noise(6 * MIB, dtype=FLOAT),
    "passes_28m": lambda: passes(28, 4),
    "passes_40m": lambda: passes(40, 4),
    "passes_8m_stride_4k": lambda: passes(8, 4, 4096),
    "paged_decode_64x1k": lambda: decode(64, 1024),
    "stencil_8m_planes": lambda: laplace(8, 1024, 2048),
    "triton_gemm_group_1": lambda: triton_gemm(2048, 8192, 2048, 1),
    "triton_gemm_group_8": lambda: triton_gemm(4096, 4096, 4096, 8),
    "cublas_gemm": lambda: torch.mm(noise(4096, 4096), noise(4096, 4096)),
    "cublas_gemm_deep": lambda: torch.mm(noise(2048, 16384), noise(16384, 4096)),
}
HELD_OUT = {
    "layer_norm": lambda: F.layer_norm(noise(6144, 4096), (4096,), noise(4096), noise(4096)),
    "gelu": lambda: F.gelu(noise(6144, 3072)),
    "argmax": lambda: noise(128, VOCABULARY).argmax(-1),
    "cumsum": lambda: noise(4096, 2048, dtype=FLOAT).cumsum(-1),
    "permute_heads": lambda: noise(4, 2048, 32, 128).transpose(1, 2).contiguous(),
    "flash_3k": lambda: attention(FLASH, 12, 3072),
    "efficient_attention": lambda: attention(EFFICIENT, 16, 1536),
    "cudnn_attention_4k": lambda: attention(CUDNN, 16, 4096),
    "cublas_expert": lambda: torch.bmm(noise(16, 128, 2048), noise(16, 2048, 1536)),
    "log_softmax_vocabulary": lambda: noise(384, VOCABULARY).log_softmax(-1),
    "layer_norm_wide": lambda: F.layer_norm(noise(1024, 32768, dtype=FLOAT), (32768,)),
    "embedding_24m": lambda: embedding(40960, 6144),
    "embedding_48m": lambda: embedding(24576, 6144, 4096),
    "embedding_bag_96m": lambda: embedding_bag(8192, 98304, 256),
    "index_select_40m": lambda: noise(163840, 128).index_select(0, indices(MIB // 2, 163840)),
    "index_add_24m": lambda: index_add(65536, 24576, 256),
    "broadcast_multiply_16m": lambda: noise(6, 8 * MIB) * noise(8 * MIB),
    "passes_32m": lambda: passes(32, 3),
    "passes_56m": lambda: passes(56, 3),
    "passes_12m_stride_1k": lambda: passes(12, 5, 1024),
    "paged_decode_96x768": lambda: decode(96, 768),
    "stencil_6m_planes": lambda: laplace(10, 1024, 1536),
    "triton_gemm_group_2": lambda: triton_gemm(3072, 6144, 3072, 2),
    "triton_gemm_group_64": lambda: triton_gemm(8192, 2048, 2048, 64),
    "cublas_linear": lambda: F.linear(noise(8192, 2048), noise(6144, 2048)),
    "cublas_gemm_tall": lambda: torch.mm(noise(6144, 6144), noise(6144, 3072)),
}
SMALL = {
    "triton-gemm": lambda: triton_gemm(1024, 8192, 2048, 1),
    "embedding": lambda: embedding(16384, 8192),
    "strided-sum": lambda: passes(8, 3, 4096),
}
"""These are bundled with GemAtlas. They are not scored."""
CASES = {"tuning": TUNING, "held-out": HELD_OUT, "small": SMALL}

if __name__ == "__main__":
    # PyTorch cuts every tensor from this one allocation, whose pages are then contiguous.
    torch.empty(2560 * MIB, dtype=torch.uint8, device="cuda")
    for name in sys.argv[2:] or CASES[sys.argv[1]]:
        print("case", name, flush=True)
        torch.manual_seed(0)
        torch.cuda._sleep(1)
        CASES[sys.argv[1]][name]()
        torch.cuda.synchronize()
