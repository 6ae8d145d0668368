"""What each library operator is, and which half of the study it belongs to."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

from gematlas.atlas_data.util.errors import GemAtlasError


@dataclass(frozen=True)
class Operator:
    name: str
    library: str
    summary: str
    tensor_cores: bool = False
    large: bool = False
    """Whether it uses data again and touches over 25 MiB, so that L2's capacity and its copies matter."""
    held_out: bool = False


_LISTED = (
    Operator("rms_norm", "PyTorch", "RMSNorm of 2,048 tokens"),
    Operator("layer_norm", "PyTorch", "LayerNorm of 1,024 tokens"),
    Operator("residual_add", "PyTorch", "The residual sum of 2,048 tokens"),
    Operator("swiglu", "PyTorch", "SiLU and product for 1,536 routed tokens"),
    Operator("embedding", "PyTorch", "2,048 rows of the embedding table"),
    Operator("rope", "PyTorch", "Rotary embedding of the queries of 128 tokens"),
    Operator("vocabulary_softmax", "PyTorch", "Softmax of 32 rows of fp32 logits", large=True),
    Operator("vocabulary_top_k", "PyTorch", "The 50 largest logits of 2 rows"),
    Operator("vocabulary_argmax", "PyTorch", "The largest logit of 16 rows"),
    Operator("moe_top_k", "PyTorch", "8 of 128 experts for 512 tokens"),
    Operator("moe_sort", "PyTorch", "The routed copies of 512 tokens, sorted by expert"),
    Operator("moe_permute", "PyTorch", "8 copies of 256 tokens, gathered by expert"),
    Operator("moe_unpermute", "PyTorch", "8 results for each of 128 tokens, added atomically"),
    Operator("router_gemm", "cuBLAS", "The router's fp32 logits for 256 tokens"),
    Operator("qkv_projection", "cuBLAS", "Queries, keys and values of 16 tokens", tensor_cores=True),
    Operator("ffn_gate", "cuBLAS", "256 tokens times 6,144 columns", tensor_cores=True, large=True),
    Operator("flash_prefill", "FlashAttention", "Causal attention over 384 tokens", tensor_cores=True),
    Operator("flash_decode", "FlashAttention", "2 sequences of 2,048 cached tokens", tensor_cores=True),
    Operator("output_projection", "Triton", "Attention's output for 64 tokens", tensor_cores=True),
    Operator("grouped_gemm", "Triton", "5 experts with 128 tokens each", tensor_cores=True, large=True),
    Operator("add_rms_norm", "Triton", "Residual sum and RMSNorm of 3,328 tokens, in place", large=True),
    Operator("paged_attention", "Triton", "4 sequences of 512 tokens in pages of 16"),
    Operator("silu_mul_fp8", "Triton", "SiLU, product and fp8 scaling for 2,048 routed tokens"),
    Operator("kv_append", "Triton", "Keys and values of 2,048 tokens, scattered into pages"),
)
_BEYOND_L2 = (
    Operator("vocabulary_log_softmax", "PyTorch", "Log-softmax of 64 rows of fp32 logits", large=True),
    Operator("embedding_prefill", "PyTorch", "The embeddings of 12,288 tokens, which repeat", large=True),
    Operator("prefix_gather", "PyTorch", "12,288 cached tokens, copied for 2 sequences", large=True),
    Operator("log_sum_exp", "Triton", "Two passes over 160 rows of logits", large=True),
)
"""Between two reads of a line, these touch about as much as L2 holds. Their halves are drawn apart."""


def _with_halves(operators: Sequence[Operator]) -> dict[str, Operator]:
    """Pairs similar operators, and holds out the one of each pair whose name has the lower SHA-256."""
    ordered = sorted(operators, key=lambda one: (one.large, one.tensor_cores, one.library, one.name))
    held_out = {
        min(pair, key=lambda one: hashlib.sha256(one.name.encode()).digest())
        for pair in zip(ordered[::2], ordered[1::2], strict=True)
    }
    return {one.name: replace(one, held_out=one in held_out) for one in operators}


OPERATORS = _with_halves(_LISTED) | _with_halves(_BEYOND_L2)
SELECTIONS = {
    "tuning": [name for name, one in OPERATORS.items() if not one.held_out],
    "held-out": [name for name, one in OPERATORS.items() if one.held_out],
}


def operators_named(names: Iterable[str]) -> list[Operator]:
    """Resolves names of operators or halves, in the catalogue's order. With no names, it returns all."""
    chosen: set[str] = set()
    for name in list(names) or OPERATORS:
        if name not in OPERATORS and name not in SELECTIONS:
            close = get_close_matches(name, [*OPERATORS, *SELECTIONS], 1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise GemAtlasError(
                f"There is no operator {name!r}.{hint} `gematlas trace-operators --list` names them."
            )
        chosen.update(SELECTIONS.get(name, [name]))
    return [one for name, one in OPERATORS.items() if name in chosen]
