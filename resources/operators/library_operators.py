"""The operators that PyTorch runs with its own kernels, cuBLAS's or FlashAttention-2's.

Each function makes the inputs, and returns the call that is measured.
"""

import torch
from qwen import (
    CHOSEN,
    DENSE_WIDTH,
    EXPERT_WIDTH,
    EXPERTS,
    HEAD,
    HIDDEN,
    KV_HEADS,
    QUERY_HEADS,
    VOCABULARY,
    Run,
    normal,
    shuffled,
)
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel


def rms_norm() -> Run:
    tokens, weight = normal(2048, HIDDEN), normal(HIDDEN)
    return lambda: functional.rms_norm(tokens, (HIDDEN,), weight)


def layer_norm() -> Run:
    tokens, weight, bias = normal(1024, HIDDEN), normal(HIDDEN), normal(HIDDEN)
    return lambda: functional.layer_norm(tokens, (HIDDEN,), weight, bias)


def residual_add() -> Run:
    tokens, residual = normal(2048, HIDDEN), normal(2048, HIDDEN)
    return lambda: tokens + residual


def swiglu() -> Run:
    gate, up = normal(1536, 2 * EXPERT_WIDTH).chunk(2, dim=1)
    return lambda: functional.silu(gate) * up


def embedding() -> Run:
    table = torch.empty(VOCABULARY, HIDDEN, device="cuda", dtype=torch.bfloat16).normal_()
    ids = shuffled(VOCABULARY)[:2048].clone()
    return lambda: functional.embedding(ids, table)


def embedding_prefill() -> Run:
    table = torch.empty(VOCABULARY, HIDDEN, device="cuda", dtype=torch.bfloat16).normal_()
    ids = shuffled(VOCABULARY)[torch.randint(8192, (12_288,), device="cuda")]
    return lambda: functional.embedding(ids, table)


def prefix_gather() -> Run:
    cache = normal(4 * 12_288, 2 * KV_HEADS * HEAD)
    slots = shuffled(len(cache))[:12_288].repeat(2)
    return lambda: cache.index_select(0, slots)


def rope() -> Run:
    queries, cosines, sines = normal(128, QUERY_HEADS, HEAD), normal(128, 1, HEAD), normal(128, 1, HEAD)
    low, high = queries.chunk(2, dim=2)
    return lambda: queries * cosines + torch.cat((-high, low), dim=2) * sines


def vocabulary_softmax() -> Run:
    logits = normal(32, VOCABULARY, dtype=torch.float32)
    return lambda: logits.softmax(dim=1)


def vocabulary_log_softmax() -> Run:
    logits = normal(64, VOCABULARY, dtype=torch.float32)
    return lambda: logits.log_softmax(dim=1)


def vocabulary_top_k() -> Run:
    logits = normal(2, VOCABULARY)
    return lambda: logits.topk(50, sorted=False)


def vocabulary_argmax() -> Run:
    logits = normal(16, VOCABULARY)
    return lambda: logits.argmax(dim=1)


def moe_top_k() -> Run:
    scores = normal(512, EXPERTS, dtype=torch.float32)
    return lambda: scores.topk(CHOSEN, sorted=False)


def moe_sort() -> Run:
    experts = torch.randint(EXPERTS, (512 * CHOSEN,), device="cuda", dtype=torch.int32)
    return lambda: experts.sort(stable=True)


def moe_permute() -> Run:
    tokens, sources = normal(256, HIDDEN), shuffled(256 * CHOSEN) // CHOSEN
    return lambda: tokens[sources]


def moe_unpermute() -> Run:
    tokens, results = normal(128, HIDDEN), normal(128 * CHOSEN, HIDDEN)
    targets = shuffled(128 * CHOSEN) // CHOSEN
    return lambda: tokens.index_add_(0, targets, results)


def _linear(tokens: int, columns: int, dtype: torch.dtype = torch.bfloat16) -> Run:
    inputs, weight = normal(tokens, HIDDEN, dtype=dtype), normal(columns, HIDDEN, dtype=dtype)
    return lambda: functional.linear(inputs, weight)


def router_gemm() -> Run:
    return _linear(256, EXPERTS, torch.float32)


def qkv_projection() -> Run:
    return _linear(16, (QUERY_HEADS + 2 * KV_HEADS) * HEAD)


def ffn_gate() -> Run:
    return _linear(256, DENSE_WIDTH)


def _flash_attention(sequences: int, new_tokens: int, cached_tokens: int) -> Run:
    queries = normal(sequences, new_tokens, QUERY_HEADS, HEAD).transpose(1, 2)
    keys, values = (normal(sequences, cached_tokens, KV_HEADS, HEAD).transpose(1, 2) for _ in range(2))

    def run() -> torch.Tensor:
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return functional.scaled_dot_product_attention(
                queries, keys, values, is_causal=new_tokens > 1, enable_gqa=True
            )

    return run


def flash_prefill() -> Run:
    return _flash_attention(1, 384, 384)


def flash_decode() -> Run:
    return _flash_attention(2, 1, 2048)
