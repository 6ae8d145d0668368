"""Keeps each SM's KV pages in its own L2 partition, and times paged attention with and without.

gematlas probe slice_hash -o card.h5
gematlas export card.h5 --format cuda-header -o include
python examples/placement.py card.h5 include/gematlas.cuh
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import cupy
import numpy as np
import typer
from numpy.typing import NDArray

from gematlas.atlas_data import Atlas, GemAtlasError, load
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.util.text_files import read_text
from gematlas.engine import map_buffer
from gematlas.engine.workloads.attention import GROUPED, KV_PAGE_BYTES, PAGE_TOKENS, Batch
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.qwen import KV_HEADS
from gematlas.engine.workloads.workload import read_source

Numbers = NDArray[np.integer[Any]]

MIB = 1 << 20
FLUSH_BYTES = 1024 * MIB
WARM_UP_LAUNCHES = 4
TOKENS = [128, 256, 384, 512, 576, 640, 704, 768, 896, 1024, 2048, 4096]
ARMS = ("plain", "steered", "near", "far")


def cuda_source(header: str) -> str:
    return header + read_source("attention") + Path(__file__).with_suffix(".cu").read_text("utf-8")


def page_tables(
    shape: tuple[int, ...], page_partitions: Numbers, sm_partitions: Numbers
) -> dict[str, Numbers]:
    """Returns each arm's table from cache pages to pool pages. SM n reads the batch's KV head n."""
    rng, size, heads = np.random.default_rng(0), int(np.prod(shape)), shape[0] * shape[1]
    readers = np.repeat(sm_partitions[:heads], size // heads)

    def placed(wanted: Numbers) -> Numbers:
        table = np.empty(size, int)
        for partition in np.unique(wanted):
            free, needed = np.flatnonzero(page_partitions == partition), np.sum(wanted == partition)
            if len(free) < needed:
                raise GemAtlasError(
                    f"Only {len(free)} pages lie wholly in partition {partition}, and {needed} are needed. "
                    "Was the header exported from this atlas?"
                )
            table[wanted == partition] = rng.permutation(free[:needed])
        return table

    anywhere = rng.permutation(size)
    tables = (anywhere, anywhere, placed(readers), placed(1 - readers))
    return {arm: table.reshape(shape).astype(np.int32) for arm, table in zip(ARMS, tables, strict=True)}


class Pool:
    """Memory for KV pages on the card, with the partition of each page and of each SM."""

    def __init__(self, atlas: Atlas, header: str, pages: int) -> None:
        if (partitions := atlas.value(schema.L2_PARTITIONS)) != 2:
            raise GemAtlasError(f"Placement needs an L2 of two partitions, and this card's has {partitions}.")
        # CuPy aligns to 512 bytes, and a page that straddled 4 KiB would straddle partitions.
        memory = cupy.zeros((pages + 1) * KV_PAGE_BYTES, cupy.uint8)
        aligned = memory[-memory.data.ptr % KV_PAGE_BYTES :][: pages * KV_PAGE_BYTES]
        self.pages = aligned.view(cupy.float16).reshape(pages, -1)
        page_map = cupy.asarray(map_buffer(self.pages, atlas).page_map())

        self.kernel = cupy.RawModule(code=cuda_source(header), options=("--std=c++17",)).get_function
        of_pages, of_sms = cupy.empty(pages, cupy.int32), cupy.empty(atlas.card.sms, cupy.int32)
        sizes = np.int32(KV_PAGE_BYTES), np.int32(pages)
        self.kernel("locate_pages")((pages // 256 + 1,), (256,), (page_map, *sizes, of_pages))
        self.kernel("locate_sms")((1,), (len(of_sms),), (of_sms,))
        self.page_partitions, self.sm_partitions = of_pages.get(), of_sms.get()


def microseconds(run: Callable[[], None], flush: Callable[[], None], warm: bool) -> float:
    """The flush also keeps the card busy while Python queues the rest, so no gap is timed."""
    start, stop = cupy.cuda.Event(), cupy.cuda.Event()
    flush()
    for _ in range(WARM_UP_LAUNCHES if warm else 0):
        run()
    start.record()
    run()
    stop.record()
    stop.synchronize()
    return 1000 * float(cupy.cuda.get_elapsed_time(start, stop))


def measure(pool: Pool, batch: Batch, rounds: int) -> dict[str, NDArray[np.float64]]:
    """Times by round and arm, with L2 cold and warm. Every timed output is checked."""
    expected, contents = batch.expected(), cupy.asarray(batch.pages())
    placed = page_tables(contents.shape[:-1], pool.page_partitions, pool.sm_partitions)
    tables = {arm: cupy.asarray(table) for arm, table in placed.items()}
    queries, lengths, out = map(cupy.asarray, (batch.queries, batch.lengths, batch.queries))
    heads, sms = len(lengths) * KV_HEADS, len(pool.sm_partitions)
    claims, launches, zeros = cupy.zeros(sms, cupy.int32), count(1), cupy.zeros(FLUSH_BYTES, cupy.uint8)
    flush = partial(pool.kernel("flush"), (FLUSH_BYTES // 16 // 512,), (512,), (zeros,))
    plain, steered = pool.kernel(GROUPED.name), pool.kernel("steered_attention")

    def run(arm: str) -> None:
        arguments = (queries, pool.pages, tables[arm], lengths, np.int32(contents.shape[2]), out)
        if arm == "plain":
            plain((heads,), (GROUPED.threads,), arguments)
        else:
            steering = (np.int32(heads), claims, np.int32(next(launches)))
            steered((sms,), (GROUPED.threads,), arguments + steering)

    def time(arm: str, warm: bool) -> float:
        # All arms share the pool, so the place of the allocation favours none of them.
        pool.pages[tables[arm]] = contents
        out.fill(0)
        taken = microseconds(partial(run, arm), flush, warm)
        if not np.allclose(out.get(), expected.values, expected.relative, expected.absolute):
            raise GemAtlasError(f"The output of the {arm} arm differs from NumPy's.")
        return taken

    rng, times = np.random.default_rng(0), {}
    for state in ("cold", "warm"):
        samples = np.empty((rounds + 1, len(ARMS)))
        for row in samples:
            for arm in rng.permutation(len(ARMS)):
                row[arm] = time(ARMS[arm], state == "warm")
        times[state] = samples[1:]  # The first round loads the kernels.
    return times


def summary(samples: NDArray[np.float64]) -> list[str]:
    """Formats the plain arm's time and the others' speed-ups as median ± quartile deviation."""

    def spread(values: NDArray[np.float64], digits: int) -> str:
        low, median, high = np.percentile(values, [25, 50, 75])
        return f"{median:.{digits}f} ± {(high - low) / 2:.{digits}f}"

    plain, *others = samples.T
    return [spread(plain, 1), *(spread(plain / other, 3) for other in others)]


def main(
    source: Annotated[str, typer.Argument(metavar="ATLAS", help="An atlas of this very card.")],
    header: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Its gematlas.cuh.")],
    tokens: Annotated[
        list[int] | None, typer.Option(min=1, max=32768, help="A length of context; repeatable.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=3, help="Timed launches of each arm.")] = 15,
) -> None:
    """Times paged attention with its KV pages anywhere, near the SMs that read them, and far from them."""
    lengths = [length + -length % PAGE_TOKENS for length in tokens or TOKENS]
    row = "{:>6}  {:>7}  {:<4}  {:>13}  {:>13}  {:>13}  {:>13}".format
    try:
        atlas = load(source)
        sequences, pages = atlas.card.sms // KV_HEADS, 2 * atlas.card.sms * max(lengths) // PAGE_TOKENS
        # Half of the pool is in each partition, but more than half of the SMs may be.
        pool = Pool(atlas, read_text(header), 2 * pages + 4 * MIB // KV_PAGE_BYTES)
        print(f"{atlas.card.title}, {sequences} sequences: speed-up over plain, in {rounds} rounds")
        print(row("tokens", "KV, MiB", "L2", "plain, µs", *ARMS[1:]))
        for length in lengths:
            batch = Batch.drawn(sequences, length, Draws("placement"))
            for state, samples in measure(pool, batch, rounds).items():
                print(row(length, round(2 * batch.keys.nbytes / MIB), state, *summary(samples)))
    except GemAtlasError as error:
        raise SystemExit(str(error)) from error
    except (cupy.cuda.runtime.CUDARuntimeError, cupy.cuda.compiler.CompileException) as error:
        raise SystemExit(f"This needs an NVIDIA card, and the atlas's exported header.\n{error}") from error


if __name__ == "__main__":
    typer.run(main)
