"""LLM operators of softmax and top-k."""

import numpy as np

from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import QUERY_HEADS, VOCABULARY, as_halves, softmax, wide

_CONTEXT = 1024
_WARPS = 4
_BLOCKS, _THREADS = 32, 256
"""The blocks and threads for each sequence's logits."""


def score_softmax(sequences: int, draws: Draws) -> Case:
    scores = draws.halves((sequences * QUERY_HEADS, _CONTEXT), -4, 4)
    run = launch("score_softmax", len(scores) // _WARPS, 32 * _WARPS, "scores", "out")
    return case_of(run, {"scores": scores}, {"out": as_halves(softmax(wide(scores)), 1e-7)})


def vocabulary_argmax(sequences: int, draws: Draws) -> Case:
    logits = draws.order((sequences, VOCABULARY)).astype(np.float32) / 2**13
    inputs: dict[str, Values] = {
        "logits": logits,
        "bests": np.zeros((sequences, _BLOCKS), np.int64),
        "finished": np.zeros(sequences, np.uint32),
    }
    run = launch("vocabulary_argmax", (_BLOCKS, sequences), _THREADS, *inputs, "tokens")
    return case_of(run, inputs, {"tokens": Expected(logits.argmax(axis=1).astype(np.int32))})


def top_k_histogram(sequences: int, draws: Draws) -> Case:
    logits = draws.bell((sequences, VOCABULARY), 4.0).astype(np.float16)
    leading = logits.view(np.uint16) >> 8
    keys = leading ^ np.where(leading & 0x80, 0xFF, 0x80)
    counts = np.array([np.bincount(row, minlength=256) for row in keys], np.int32)
    run = launch("top_k_histogram", (_BLOCKS, sequences), _THREADS, "logits", "counts")
    return case_of(run, {"logits": logits}, {"counts": Expected(counts)})
