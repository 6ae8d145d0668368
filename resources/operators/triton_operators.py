"""The operators that serving engines have kernels of their own for, written here in Triton.

Each function without `triton.jit` makes the inputs, and returns the call that is measured.
"""

import torch
import triton
import triton.language as tl
from qwen import EXPERT_WIDTH, HEAD, HIDDEN, KV_HEADS, QUERY_HEADS, VOCABULARY, Run, normal, shuffled

_PAGE_TOKENS = 16
_FP8_MAX = 448.0


@triton.jit
def matmul_kernel(
    inputs: tl.tensor,
    weights: tl.tensor,
    outputs: tl.tensor,
    ROWS: tl.constexpr,
    COLUMNS: tl.constexpr,
    DEPTH: tl.constexpr,
    TILE_COLUMNS: tl.constexpr,
) -> None:
    """Each group of `ROWS` rows has a weight matrix of its own. A block makes 64 rows of a tile."""
    group, steps = tl.program_id(2), tl.arange(0, 64)
    rows = group * ROWS + tl.program_id(0) * 64 + tl.arange(0, 64)
    columns = tl.program_id(1) * TILE_COLUMNS + tl.arange(0, TILE_COLUMNS)
    left = inputs + rows[:, None] * DEPTH + steps[None, :]
    right = weights + (group * COLUMNS + columns[None, :]) * DEPTH + steps[:, None]
    total = tl.zeros((64, TILE_COLUMNS), tl.float32)
    for start in range(0, DEPTH, 64):
        total = tl.dot(tl.load(left + start), tl.load(right + start), total)
    tl.store(outputs + rows[:, None] * COLUMNS + columns[None, :], total.to(tl.bfloat16))


def _matmul(groups: int, rows: int, columns: int, depth: int, tile_columns: int) -> Run:
    tensors = normal(groups, rows, depth), normal(groups, columns, depth), normal(groups, rows, columns)
    kernel = matmul_kernel[rows // 64, columns // tile_columns, groups]
    return lambda: kernel(*tensors, rows, columns, depth, tile_columns, num_warps=4, num_stages=4)


def output_projection() -> Run:
    return _matmul(1, 64, HIDDEN, QUERY_HEADS * HEAD, 64)


def grouped_gemm() -> Run:
    return _matmul(5, 128, 2 * EXPERT_WIDTH, HIDDEN, 128)


@triton.jit
def add_rms_norm_kernel(
    tokens: tl.tensor, residual: tl.tensor, weight: tl.tensor, WIDTH: tl.constexpr
) -> None:
    columns = tl.arange(0, WIDTH)
    at = tl.program_id(0) * WIDTH + columns
    total = tl.load(tokens + at).to(tl.float32) + tl.load(residual + at)
    tl.store(residual + at, total.to(tl.bfloat16))
    scale = tl.rsqrt(tl.sum(total * total) / WIDTH + 1e-6)
    tl.store(tokens + at, (total * scale * tl.load(weight + columns)).to(tl.bfloat16))


def add_rms_norm() -> Run:
    tokens, residual, weight = normal(3328, HIDDEN), normal(3328, HIDDEN), normal(HIDDEN)
    return lambda: add_rms_norm_kernel[(len(tokens),)](tokens, residual, weight, HIDDEN)


@triton.jit
def paged_attention_kernel(
    queries: tl.tensor,
    keys: tl.tensor,
    values: tl.tensor,
    table: tl.tensor,
    outputs: tl.tensor,
    pages: tl.tensor,
    HEADS: tl.constexpr,
    KV_HEADS: tl.constexpr,
    PAGE: tl.constexpr,
    DIM: tl.constexpr,
) -> None:
    """A block has one sequence and query head, so the heads of a group read the same pages."""
    sequence, head = tl.program_id(0), tl.program_id(1)
    at = (sequence * HEADS + head) * DIM + tl.arange(0, DIM)
    query = tl.load(queries + at).to(tl.float32) * DIM**-0.5
    rows = tl.arange(0, PAGE) * KV_HEADS + head // (HEADS // KV_HEADS)
    within = rows[:, None] * DIM + tl.arange(0, DIM)[None, :]
    top, weight, total = -1e30, 0.0, tl.zeros((DIM,), tl.float32)
    for page in range(pages):
        start = tl.load(table + sequence * pages + page) * (PAGE * KV_HEADS * DIM)
        scores = tl.sum(tl.load(keys + start + within) * query[None, :], 1)
        new_top = tl.maximum(top, tl.max(scores))
        shares, rescale = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * rescale + tl.sum(shares[:, None] * tl.load(values + start + within), 0)
        top, weight = new_top, weight * rescale + tl.sum(shares)
    tl.store(outputs + at, (total / weight).to(tl.bfloat16))


def paged_attention() -> Run:
    sequences, pages = 4, 512 // _PAGE_TOKENS
    keys, values = (normal(4 * sequences * pages, _PAGE_TOKENS, KV_HEADS, HEAD) for _ in range(2))
    queries, outputs = (normal(sequences, QUERY_HEADS, HEAD) for _ in range(2))
    table, kernel = shuffled(len(keys)), paged_attention_kernel[sequences, QUERY_HEADS]
    return lambda: kernel(
        queries, keys, values, table, outputs, pages, QUERY_HEADS, KV_HEADS, _PAGE_TOKENS, HEAD
    )


@triton.jit
def silu_mul_fp8_kernel(
    inputs: tl.tensor,
    outputs: tl.tensor,
    scales: tl.tensor,
    WIDTH: tl.constexpr,
    PADDED: tl.constexpr,
    LARGEST: tl.constexpr,
) -> None:
    token, columns = tl.program_id(0), tl.arange(0, PADDED)
    gate = tl.load(inputs + token * 2 * WIDTH + columns, columns < WIDTH, 0).to(tl.float32)
    up = tl.load(inputs + (token * 2 + 1) * WIDTH + columns, columns < WIDTH, 0)
    product = gate * tl.sigmoid(gate) * up
    scale = tl.maximum(tl.max(tl.abs(product)), 1e-10) / LARGEST
    tl.store(outputs + token * WIDTH + columns, (product / scale).to(tl.float8e4nv), columns < WIDTH)
    tl.store(scales + token, scale)


def silu_mul_fp8() -> Run:
    inputs, scales = normal(2048, 2 * EXPERT_WIDTH), normal(2048, dtype=torch.float32)
    outputs = torch.empty(len(inputs), EXPERT_WIDTH, device="cuda", dtype=torch.float8_e4m3fn)
    kernel, padded = silu_mul_fp8_kernel[(len(inputs),)], triton.next_power_of_2(EXPERT_WIDTH)
    return lambda: kernel(inputs, outputs, scales, EXPERT_WIDTH, padded, _FP8_MAX)


@triton.jit
def kv_append_kernel(
    keys: tl.tensor,
    values: tl.tensor,
    key_cache: tl.tensor,
    value_cache: tl.tensor,
    slots: tl.tensor,
    WIDTH: tl.constexpr,
) -> None:
    token, columns = tl.program_id(0), tl.arange(0, WIDTH)
    source, target = token * WIDTH + columns, tl.load(slots + token) * WIDTH + columns
    tl.store(key_cache + target, tl.load(keys + source))
    tl.store(value_cache + target, tl.load(values + source))


def kv_append() -> Run:
    tokens, width = 2048, KV_HEADS * HEAD
    tensors = [normal(rows, width) for rows in (tokens, tokens, 16 * tokens, 16 * tokens)]
    slots = shuffled(16 * tokens)
    return lambda: kv_append_kernel[(tokens,)](*tensors, slots, width)


@triton.jit
def log_sum_exp_kernel(
    logits: tl.tensor, results: tl.tensor, WIDTH: tl.constexpr, TILE: tl.constexpr
) -> None:
    """A block finds its row's largest logit, and then reads the row again."""
    row, columns = logits + tl.program_id(0) * WIDTH, tl.arange(0, TILE)
    tops, sums = tl.full((TILE,), -1e30, tl.float32), tl.zeros((TILE,), tl.float32)
    for start in range(0, WIDTH, TILE):
        tile = tl.load(row + start + columns, start + columns < WIDTH, -1e30)
        tops = tl.maximum(tops, tile.to(tl.float32))
    top = tl.max(tops)
    for start in range(0, WIDTH, TILE):
        tile = tl.load(row + start + columns, start + columns < WIDTH, -1e30)
        sums += tl.exp(tile.to(tl.float32) - top)
    tl.store(results + tl.program_id(0), top + tl.log(tl.sum(sums)))


def log_sum_exp() -> Run:
    logits, results = normal(160, VOCABULARY), normal(160, dtype=torch.float32)
    return lambda: log_sum_exp_kernel[(len(logits),)](logits, results, VOCABULARY, 8192, num_warps=8)
