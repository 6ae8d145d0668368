"""LLM operators that update a paged KV cache."""

import numpy as np

from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import HEAD, KV_HEADS, QUERY_HEADS, ROW_HEADS, VECTOR

_PAGE = 16
_TOKEN = KV_HEADS * HEAD
"""The number of fp16 values in a token's keys, or in its values."""


def append_prompt(tokens: int, draws: Draws) -> Case:
    """Builds a case in which a prompt fills whole pages, which are a quarter of the cache."""
    qkv = draws.halves((tokens, ROW_HEADS, HEAD))
    pages = draws.order(4 * tokens // _PAGE)[: tokens // _PAGE]
    slots = np.arange(4 * tokens, dtype=np.int32).reshape(-1, _PAGE)[pages].ravel()
    new = qkv[:, QUERY_HEADS:].reshape(tokens, 2, _TOKEN)
    keys, values = cache = np.zeros((2, 4 * tokens, _TOKEN), np.float16)
    cache[:, slots] = new.swapaxes(0, 1)
    expected = {"keys": Expected(keys), "values": Expected(values)}
    inputs: dict[str, Values] = {"qkv": qkv, "slots": slots}
    run = launch("kv_append", tokens, _TOKEN // VECTOR, *inputs, *expected)
    return case_of(run, inputs, expected, read=new.nbytes + slots.nbytes, written=new.nbytes)


def append_transposed(sequences: int, draws: Draws) -> Case:
    """Builds a case in which each sequence adds a token to its own page. The traffic counts whole sectors."""
    qkv = draws.halves((sequences, ROW_HEADS, HEAD))
    pages, places = draws.order(2 * sequences)[:sequences], draws.below(sequences, _PAGE)
    new = qkv[:, QUERY_HEADS:].reshape(sequences, 2, _TOKEN)
    keys = np.zeros((2 * sequences, _TOKEN // VECTOR, _PAGE, VECTOR), np.float16)
    values = np.zeros((2 * sequences, _TOKEN, _PAGE), np.float16)
    keys[pages, :, places], values[pages, :, places] = new[:, 0].reshape(sequences, -1, VECTOR), new[:, 1]
    expected = {"keys": Expected(keys), "values": Expected(values)}
    inputs = {"qkv": qkv, "slots": pages * _PAGE + places}
    run = launch("kv_append_transposed", sequences, _TOKEN // VECTOR, *inputs, *expected)
    written = sequences * (_TOKEN // VECTOR + _TOKEN) * SECTOR
    return case_of(run, inputs, expected, read=new.nbytes + pages.nbytes, written=written)


def copy_pages(pages: int, draws: Draws) -> Case:
    cache, pairs = draws.words((2 * pages, _PAGE * _TOKEN // 2)), draws.order(2 * pages).reshape(pages, 2)
    after = cache.copy()
    after[pairs[:, 1]] = cache[pairs[:, 0]]
    inputs, size = {"cache": cache, "pairs": pairs}, cache.nbytes // 2
    run = launch("kv_copy_pages", pages, 256, *inputs)
    return case_of(run, inputs, {"cache": Expected(after)}, read=size + pairs.nbytes, written=size)
