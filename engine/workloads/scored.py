"""The workloads that a study scores, with their sizes."""

from functools import partial

from gematlas.engine.workloads import attention, classic, kv_cache, routing, sampling, tokenwise, weights
from gematlas.engine.workloads.qwen import EXPERTS, HEAD, KV_HEADS, WIDTH
from gematlas.engine.workloads.workload import Group, Reach, Workload

_LLM = {
    ("normalisation", "normalisation"): [
        ("rms_norm", "RMSNorm of 256 tokens", partial(tokenwise.rms_norm, 256)),
        (
            "add_rms_norm",
            "Residual sum and RMSNorm of 128 tokens, in place",
            partial(tokenwise.add_rms_norm, 128),
        ),
        ("qk_norm", "RMSNorm of each query and key head of 64 tokens", partial(tokenwise.qk_norm, 64)),
    ],
    ("activation", "elementwise"): [
        ("silu_mul", "SwiGLU of 64 tokens in their 8 experts", partial(tokenwise.silu_mul, 64)),
    ],
    ("rope", "elementwise"): [
        ("rope_table", "RoPE of 96 tokens, with angles from a table", partial(tokenwise.rope, 96, False)),
        ("rope_computed", "RoPE of 64 tokens, computing the angles", partial(tokenwise.rope, 64, True)),
    ],
    ("embedding", "elementwise"): [
        ("embedding", "Looks up 384 tokens, of which the common repeat", partial(tokenwise.embedding, 384)),
    ],
    ("softmax", "sampling"): [
        (
            "score_softmax",
            "Softmax of 8 sequences' scores over 1,024 tokens",
            partial(sampling.score_softmax, 8),
        ),
        ("vocabulary_argmax", "Greedy sampling for 2 sequences", partial(sampling.vocabulary_argmax, 2)),
        (
            "top_k_histogram",
            "First pass of a radix top-k for 4 sequences",
            partial(sampling.top_k_histogram, 4),
        ),
    ],
    ("gemv", "gemv"): [
        ("key_gemv", "Key projection of a token", partial(weights.gemv, KV_HEADS * HEAD, 1)),
        (
            "router_gemv",
            "Router logits of 8 tokens, which share the weights",
            partial(weights.gemv, EXPERTS, 8),
        ),
        ("head_gemv", "A token's logits from 7,424 rows of the LM head", partial(weights.tall_gemv, 7424)),
    ],
    ("gemv", "quantisation"): [
        (
            "gate_gemv_int4",
            "An expert's gate projection with 4-bit weights",
            partial(weights.gemv_int4, WIDTH),
        ),
    ],
    ("attention", "attention"): [
        (
            "paged_attention",
            "Decoding for 4 sequences of 128 tokens, a block for each query head",
            partial(attention.paged_attention, attention.PER_HEAD, 4, 128),
        ),
        (
            "grouped_attention",
            "Paged decoding for 6 sequences of 128 tokens, a block for each KV head",
            partial(attention.paged_attention, attention.GROUPED, 6, 128),
        ),
    ],
    ("kv-cache", "kv_cache"): [
        ("kv_append", "Stores a prompt of 384 tokens in pages", partial(kv_cache.append_prompt, 384)),
        (
            "kv_append_transposed",
            "Stores a token of 64 sequences in transposed pages, in parts of sectors",
            partial(kv_cache.append_transposed, 64),
        ),
        ("kv_copy_pages", "Copies 928 pages", partial(kv_cache.copy_pages, 928)),
    ],
    ("quantisation", "quantisation"): [
        ("quantise_int8", "Scales each of 256 tokens to 8 bits", partial(weights.quantise_int8, 256)),
        (
            "dequantise_int4",
            "Widens an expert's 4-bit gate projection",
            partial(weights.dequantise_int4, WIDTH),
        ),
    ],
    ("routing", "routing"): [
        ("moe_top_k", "Picks and weighs 8 experts for 1,024 tokens", partial(routing.top_k, 1024)),
        ("moe_permute", "Sorts 48 tokens' copies by expert", partial(routing.permute, 48)),
        ("moe_combine", "Sums the experts' results for 64 tokens", partial(routing.combine, 64)),
    ],
}

_CLASSIC = {
    ("dense", "classic_dense"): [
        ("stencil", "Seven points over 64 by 64 by 48", partial(classic.stencil, 64, 48)),
        (
            "gesummv",
            "Two matrices of 1,024 by 256, a thread for each row",
            partial(classic.gesummv, 1024, 256),
        ),
        ("transpose", "512 by 512, through shared memory", partial(classic.transpose, 512)),
        ("sgemm", "256 by 256 by 64, in tiles", partial(classic.sgemm, 256, 64)),
        ("black_scholes", "Prices 65,536 options", partial(classic.black_scholes, 65536)),
    ],
    ("sparse", "classic_sparse"): [
        ("spmv", "16,384 compressed rows with 1 to 19 entries", partial(classic.spmv, 16384, 19)),
        ("bfs", "A level of a search in 65,536 nodes", partial(classic.bfs, 65536, 9)),
    ],
    ("constant", "classic_constant"): [
        ("kmeans", "Assigns 4,096 points to 32 centroids in constant memory", partial(classic.kmeans, 4096)),
    ],
}

_LARGE = {
    "head_gemv": Reach.STREAMING,
    "kv_copy_pages": Reach.STREAMING,
    "paged_attention": Reach.REUSING,
    "router_gemv": Reach.REUSING,
}

_HELD_OUT = {
    "bfs",
    "embedding",
    "grouped_attention",
    "head_gemv",
    "kmeans",
    "kv_append",
    "kv_append_transposed",
    "moe_combine",
    "quantise_int8",
    "rms_norm",
    "rope_table",
    "router_gemv",
    "score_softmax",
    "sgemm",
    "transpose",
    "vocabulary_argmax",
}
"""One of each pair of similar workloads, drawn before any was timed or simulated. The set never changes."""

WORKLOADS = [
    Workload(name, group, family, summary, file, recipe, _LARGE.get(name, Reach.SMALL), name in _HELD_OUT)
    for group, families in ((Group.LLM, _LLM), (Group.CLASSIC, _CLASSIC))
    for (family, file), members in families.items()
    for name, summary, recipe in members
]
