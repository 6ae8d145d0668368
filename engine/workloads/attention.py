"""Paged attention in decoding, with Qwen3-30B-A3B's 32 query heads and 4 KV heads."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from gematlas.engine.workloads.case import Case, Expected, Values, launch, size_of
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import HEAD, KV_HEADS, QUERY_HEADS

GROUP, HEAD_DIM, PAGE_TOKENS = QUERY_HEADS // KV_HEADS, HEAD, 16
KV_PAGE_BYTES = PAGE_TOKENS * HEAD_DIM * 2


@dataclass(frozen=True)
class Kernel:
    name: str
    blocks: int
    """The number of blocks for each KV head of each sequence."""
    threads: int


PER_HEAD = Kernel("paged_attention", GROUP, 128)
GROUPED = Kernel("paged_attention_grouped", 1, 256)


@dataclass(frozen=True, eq=False)
class Batch:
    queries: NDArray[np.float32]
    """They are indexed by sequence, KV head, query head and dimension."""
    keys: NDArray[np.float16]
    """They are indexed by sequence, KV head, token and dimension, and fill whole pages."""
    values: NDArray[np.float16]
    lengths: NDArray[np.int32]

    @classmethod
    def drawn(cls, sequences: int, tokens: int, draws: Draws) -> "Batch":
        """Draws a random batch in which each sequence ends somewhere in the last page of `tokens`."""
        shape = (sequences, KV_HEADS, tokens, HEAD_DIM)
        queries = draws.uniform((sequences, KV_HEADS, GROUP, HEAD_DIM), -4, 4)
        lengths = tokens - draws.below(sequences, PAGE_TOKENS)
        return cls(queries, draws.halves(shape), draws.halves(shape), lengths)

    def pages(self) -> NDArray[np.float16]:
        """Lays out the pages as the kernels read them: by sequence, KV head, page, and key or value."""
        shape = (*self.keys.shape[:2], -1, PAGE_TOKENS * HEAD_DIM)
        keys = self.keys.reshape(-1, PAGE_TOKENS, HEAD_DIM // 8, 8).swapaxes(1, 2)
        return np.stack([keys.reshape(shape), self.values.reshape(shape)], axis=3)

    def expected(self) -> Expected:
        out = np.empty_like(self.queries)
        for sequence, length in enumerate(self.lengths):
            keys, values = (
                each[sequence, :, :length].astype(np.float32) for each in (self.keys, self.values)
            )
            scores = self.queries[sequence] @ keys.swapaxes(1, 2) / HEAD_DIM**0.5
            weights = np.exp(scores - scores.max(axis=2, keepdims=True))
            out[sequence] = weights @ values / weights.sum(axis=2, keepdims=True)
        return Expected(out, 1e-3, 1e-4)


def paged_attention(kernel: Kernel, sequences: int, tokens: int, draws: Draws) -> Case:
    """Builds a case whose pages lie in the pool in random order, as they do in a server that has run for
    long.
    """
    batch = Batch.drawn(sequences, tokens, draws)
    pages = batch.pages()
    tables = draws.order(pages[..., 0].size)
    pool = np.empty((len(tables), pages.shape[-1]), np.float16)
    pool[tables] = pages.reshape(pool.shape)
    inputs: dict[str, Values] = {
        "queries": batch.queries,
        "pool": pool,
        "tables": tables,
        "lengths": batch.lengths,
    }
    blocks = sequences * KV_HEADS * kernel.blocks
    return Case(
        {**inputs, "out": np.zeros_like(batch.queries)},
        [launch(kernel.name, blocks, kernel.threads, *inputs, tokens // PAGE_TOKENS, "out")],
        {"out": batch.expected()},
        size_of(*inputs.values()),
        batch.queries.nbytes,
    )
