"""LLM operators of GEMV and of quantisation."""

import numpy as np

from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import HIDDEN, HIDDEN_THREADS, VECTOR, as_halves, wide

_GROUP = 128
_ROWS_OF_A_WARP = 4


def _products(vectors: Values, weights: Values) -> dict[str, Expected]:
    return {"out": Expected(wide(vectors) @ wide(weights).T, 1e-4, 1e-3)}


def gemv(rows: int, tokens: int, draws: Draws) -> Case:
    inputs = {"weights": draws.halves((rows, HIDDEN)), "hidden": draws.halves((tokens, HIDDEN))}
    run = launch("gemv", (rows // 4, tokens), 128, *inputs, "out")
    return case_of(run, inputs, _products(inputs["hidden"], inputs["weights"]))


def tall_gemv(rows: int, draws: Draws) -> Case:
    inputs: dict[str, Values] = {"weights": draws.halves((rows, HIDDEN)), "hidden": draws.uniform(HIDDEN)}
    run = launch("tall_gemv", rows // _ROWS_OF_A_WARP // 4, 128, *inputs, "out", _ROWS_OF_A_WARP)
    return case_of(run, inputs, _products(inputs["hidden"], inputs["weights"]))


def _int4(rows: int, draws: Draws) -> tuple[dict[str, Values], Values]:
    """Draws packed 4-bit weights with their scales, and the values that they stand for."""
    words, scales = draws.words((rows, HIDDEN // 8)), draws.halves((rows, HIDDEN // _GROUP), 0.05, 0.15)
    nibbles = words[..., None] >> np.arange(0, 32, 4, dtype=np.uint32) & 15
    weights = (wide(nibbles).reshape(rows, -1, _GROUP) - 8) * scales[..., None]
    return {"weights": words, "scales": scales}, weights.reshape(rows, HIDDEN)


def gemv_int4(rows: int, draws: Draws) -> Case:
    inputs, weights = _int4(rows, draws)
    inputs["hidden"] = draws.halves(HIDDEN)
    run = launch("gemv_int4", rows * 32 // HIDDEN_THREADS, HIDDEN_THREADS, *inputs, "out")
    return case_of(run, inputs, _products(inputs["hidden"], weights))


def dequantise_int4(rows: int, draws: Draws) -> Case:
    inputs, weights = _int4(rows, draws)
    run = launch("dequantise_int4", rows, HIDDEN // VECTOR, *inputs, "out")
    return case_of(run, inputs, {"out": as_halves(weights)})


def quantise_int8(tokens: int, draws: Draws) -> Case:
    hidden = draws.bell((tokens, HIDDEN), 1.0).astype(np.float16)
    scales = abs(wide(hidden)).max(axis=1, keepdims=True) / 127
    expected = {
        "out": Expected(np.rint(hidden / scales).astype(np.int8), absolute=1),
        "scales": Expected(scales, 1e-5),
    }
    run = launch("quantise_int8", tokens, HIDDEN_THREADS, "hidden", *expected)
    return case_of(run, {"hidden": hidden}, expected)
