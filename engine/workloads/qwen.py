"""Qwen3-30B-A3B's dimensions, as kernels/workloads/vectors.cu has them too."""

import numpy as np

from gematlas.engine.workloads.case import Expected, Values

HIDDEN = 2048
HEAD = 128
QUERY_HEADS, KV_HEADS = 32, 4
ROTATED_HEADS = QUERY_HEADS + KV_HEADS
ROW_HEADS = ROTATED_HEADS + KV_HEADS
"""The number of heads in a token's row of queries, keys and values."""
EXPERTS, CHOSEN, WIDTH = 128, 8, 768
VOCABULARY = 151_936
ROPE_BASE = 1e6

VECTOR = 8
"""The number of fp16 values that a thread moves at a time."""
HIDDEN_THREADS = HIDDEN // VECTOR


def wide(values: Values) -> Values:
    return values.astype(np.float32)


def as_halves(values: Values, absolute: float = 1e-5) -> Expected:
    """Expects fp16 values, and allows the card to round to a neighbouring one."""
    return Expected(values.astype(np.float16), 2e-3, absolute)


def softmax(values: Values) -> Values:
    powers = np.exp(values - values.max(axis=-1, keepdims=True))
    return np.asarray(powers / powers.sum(axis=-1, keepdims=True))
