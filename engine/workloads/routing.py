"""LLM operators that route tokens to experts and back."""

import numpy as np

from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import CHOSEN, EXPERTS, HIDDEN, HIDDEN_THREADS, as_halves, softmax, wide


def top_k(tokens: int, draws: Draws) -> Case:
    logits = (
        draws.order((tokens, EXPERTS)).astype(np.float32) + draws.uniform((tokens, EXPERTS), 0, 0.5)
    ) / 8
    experts = np.argsort(-logits)[:, :CHOSEN].astype(np.int32)
    weights = softmax(np.take_along_axis(logits, experts, axis=1))
    expected = {"experts": Expected(experts), "weights": Expected(weights, 1e-4)}
    run = launch("moe_top_k", tokens * CHOSEN // 128, 128, "logits", *expected)
    return case_of(run, {"logits": logits}, expected)


def _by_expert(tokens: int, draws: Draws) -> Values:
    """Sorts the tokens' choices, which are numbered token by token, by the expert that was chosen."""
    return np.argsort(draws.order((tokens, EXPERTS))[:, :CHOSEN].ravel(), kind="stable").astype(np.int32)


def permute(tokens: int, draws: Draws) -> Case:
    hidden, order = draws.halves((tokens, HIDDEN)), _by_expert(tokens, draws) // CHOSEN
    run = launch("moe_permute", len(order), HIDDEN_THREADS, "hidden", "tokens", "out")
    return case_of(run, {"hidden": hidden, "tokens": order}, {"out": Expected(hidden[order])})


def combine(tokens: int, draws: Draws) -> Case:
    results, weights = draws.halves((tokens * CHOSEN, HIDDEN)), draws.uniform((tokens, CHOSEN), 0, 0.25)
    rows = np.argsort(_by_expert(tokens, draws)).astype(np.int32).reshape(tokens, CHOSEN)
    out = (wide(results[rows]) * weights[..., None]).sum(axis=1)
    inputs: dict[str, Values] = {"results": results, "rows": rows, "weights": weights}
    run = launch("moe_combine", (2, tokens), HIDDEN_THREADS // 2, *inputs, "out")
    return case_of(run, inputs, {"out": as_halves(out)})
