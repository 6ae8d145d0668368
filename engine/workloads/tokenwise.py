"""LLM operators that take each token on its own: normalisation, activation, RoPE and embedding."""

import numpy as np

from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch, size_of
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import (
    CHOSEN,
    HEAD,
    HIDDEN,
    HIDDEN_THREADS,
    KV_HEADS,
    QUERY_HEADS,
    ROPE_BASE,
    ROTATED_HEADS,
    ROW_HEADS,
    VECTOR,
    WIDTH,
    as_halves,
    wide,
)

_EPSILON = 1e-6
_POSITIONS = 2048
_TABLE_ROWS = 2048
"""Only the commonest tokens, which come first in the vocabulary, are kept. The whole table takes 622 MB."""


def _normalised(values: Values, weight: Values) -> Values:
    return np.asarray(values / np.sqrt((values**2).mean(axis=-1, keepdims=True) + _EPSILON) * weight)


def rms_norm(tokens: int, draws: Draws) -> Case:
    inputs = {"hidden": draws.halves((tokens, HIDDEN)), "weight": draws.halves(HIDDEN, 0.5, 1.5)}
    out = _normalised(wide(inputs["hidden"]), inputs["weight"])
    return case_of(
        launch("rms_norm", tokens, HIDDEN_THREADS, *inputs, "out"), inputs, {"out": as_halves(out)}
    )


def add_rms_norm(tokens: int, draws: Draws) -> Case:
    hidden, residual = draws.halves((2, tokens, HIDDEN))
    inputs = {"hidden": hidden, "residual": residual, "weight": draws.halves(HIDDEN, 0.5, 1.5)}
    total = wide(hidden) + residual
    expected = {"hidden": as_halves(_normalised(total, inputs["weight"])), "residual": as_halves(total)}
    return case_of(launch("add_rms_norm", tokens, HIDDEN_THREADS, *inputs), inputs, expected)


def qk_norm(tokens: int, draws: Draws) -> Case:
    qkv, weights = draws.halves((tokens, ROW_HEADS, HEAD)), draws.halves((2, HEAD), 0.5, 1.5)
    out = wide(qkv)
    out[:, :ROTATED_HEADS] = _normalised(out[:, :ROTATED_HEADS], weights.repeat([QUERY_HEADS, KV_HEADS], 0))
    run = launch("qk_norm", (3, tokens), ROTATED_HEADS * HEAD // VECTOR // 3, "qkv", "weights")
    size, inputs = qkv[:, :ROTATED_HEADS].nbytes, {"qkv": qkv, "weights": weights}
    return case_of(run, inputs, {"qkv": as_halves(out)}, read=size + weights.nbytes, written=size)


def silu_mul(tokens: int, draws: Draws) -> Case:
    rows = draws.halves((tokens * CHOSEN, 2, WIDTH), -4, 4)
    gate, up = wide(rows).swapaxes(0, 1)
    run = launch("silu_mul", len(rows), WIDTH // VECTOR, "rows", "out")
    return case_of(run, {"rows": rows}, {"out": as_halves(gate / (1 + np.exp(-gate)) * up)})


def embedding(tokens: int, draws: Draws) -> Case:
    """Builds a lookup whose tokens roughly follow Zipf's law, so that the commonest repeat."""
    table = draws.halves((_TABLE_ROWS, HIDDEN))
    chosen = draws.below(tokens, 2 << draws.below(tokens, _TABLE_ROWS.bit_length() - 1))
    run = launch("embedding", tokens, HIDDEN_THREADS, "tokens", "table", "out")
    read = size_of(chosen, table[np.unique(chosen)])
    return case_of(run, {"tokens": chosen, "table": table}, {"out": Expected(table[chosen])}, read=read)


def rope(tokens: int, computed: bool, draws: Draws) -> Case:
    """Builds a case in which each token is the newest of its own sequence."""
    qkv, positions = draws.halves((tokens, ROW_HEADS, HEAD)), draws.order(_POSITIONS)[:tokens]
    angles = np.outer(np.arange(_POSITIONS), ROPE_BASE ** (-np.arange(0, HEAD, 2) / HEAD))
    # In whole 1,024ths, so that the last bit of a platform's sine cannot change the case.
    table = (np.round(np.hstack([np.cos(angles), np.sin(angles)]) * 1024) / 1024).astype(np.float16)
    out = wide(qkv)
    cosine, sine = np.split(wide(table[positions, None]), 2, axis=-1)
    a, b = np.split(out[:, :ROTATED_HEADS], 2, axis=-1)
    out[:, :ROTATED_HEADS] = np.concatenate([a * cosine - b * sine, b * cosine + a * sine], axis=-1)
    inputs: dict[str, Values] = {"qkv": qkv, "positions": positions}
    size = qkv[:, :ROTATED_HEADS].nbytes
    threads, read = ROTATED_HEADS * HEAD // VECTOR // 2, size + positions.nbytes
    if computed:
        run = launch("rope_computed", tokens, threads, *inputs, float(np.log2(ROPE_BASE)))
    else:
        inputs["table"], read = table, read + table[positions].nbytes
        run = launch("rope_table", tokens, threads, *inputs)
    return case_of(run, inputs, {"qkv": as_halves(out, 3e-3)}, read=read, written=size)
