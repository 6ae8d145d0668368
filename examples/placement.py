"""Keeps each SM's KV pages in its own L2 partition, and times paged attention with and without.

gematlas probe slice_hash -o card.h5
gematlas export card.h5 --format cuda-header -o include
python examples/placement.py card.h5 include/gematlas.cuh
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import cupy
import numpy as np
import typer
from numpy.typing import NDArray

from gematlas.atlas_data import Atlas, GemAtlasError, load
from gematlas.engine import map_buffer
from gematlas.engine.workloads import attention
from gematlas.engine.workloads.draws import Draws
from gematlas.engine.workloads.workload import read_source

Numbers = NDArray[np.integer[Any]]

MIB = 1 << 20
SEQUENCES = 32
MIB_PER_PAGE = SEQUENCES * attention.KV_HEADS * 2 * attention.KV_PAGE_BYTES // MIB
"""Of KV cache, for each 16 tokens of context."""
FLUSH_BYTES = 1024 * MIB
WARM_UP_LAUNCHES = 4
ARMS = ("plain", "steered", "near", "far")


def cuda_source(header: str) -> str:
    return header + read_source("attention") + Path(__file__).with_suffix(".cu").read_text("utf-8")


def page_tables(
    shape: tuple[int, ...], page_partitions: Numbers, sm_partitions: Numbers
) -> dict[str, Numbers]:
    """For each arm, the pool's page for each page of the cache. `shape` starts with sequence and KV head."""
    rng = np.random.default_rng(0)
    heads, count = shape[0] * shape[1], int(np.prod(shape))
    # Partition 0 takes the first KV heads, as many as it has SMs for.
    front = round(heads * np.mean(sm_partitions == 0)) * count // heads

    def from_partitions(first: int, second: int) -> Numbers:
        parts = []
        for partition, wanted in ((first, front), (second, count - front)):
            free = np.flatnonzero(page_partitions == partition)
            if len(free) < wanted:
                raise GemAtlasError(
                    f"Only {len(free)} pages lie wholly in partition {partition}, and {wanted} are needed. "
                    "Was the header exported from this atlas?"
                )
            parts.append(rng.permutation(free[:wanted]))
        return np.concatenate(parts)

    anywhere = rng.permutation(count)
    tables = (anywhere, anywhere, from_partitions(0, 1), from_partitions(1, 0))
    return {arm: table.reshape(shape).astype(np.int32) for arm, table in zip(ARMS, tables, strict=True)}


class Pool:
    """Memory for KV pages on the card, with the partition of each page and of each SM."""

    def __init__(self, atlas: Atlas, header: str, size: int) -> None:
        if (partitions := atlas.value("l2.partitions")) != 2:
            raise GemAtlasError(f"Placement needs an L2 of two partitions, and this card's has {partitions}.")
        pages, sms = size // attention.KV_PAGE_BYTES, atlas.value("topology.sms")
        # CuPy aligns to 512 bytes, and a page that straddled 4 KiB would straddle partitions.
        memory = cupy.zeros(size + attention.KV_PAGE_BYTES, cupy.uint8)
        self.pages = memory[-memory.data.ptr % attention.KV_PAGE_BYTES :][:size].view(cupy.float16)
        self.pages = self.pages.reshape(pages, -1)
        page_map = cupy.asarray(map_buffer(self.pages, atlas).page_map())

        self.kernel = cupy.RawModule(code=cuda_source(header), options=("--std=c++17",)).get_function
        of_pages, of_sms = cupy.empty(pages, cupy.int32), cupy.empty(sms, cupy.int32)
        sizes = np.int32(attention.KV_PAGE_BYTES), np.int32(pages)
        self.kernel("locate_pages")((pages // 256 + 1,), (256,), (page_map, *sizes, of_pages))
        self.kernel("locate_sms")((1,), (sms,), (of_sms,))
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


def measure(pool: Pool, mib: int, rounds: int) -> dict[tuple[str, str], NDArray[np.float64]]:
    """Times by round and arm, for each kernel and state of L2. Every timed output is checked."""
    batch = attention.Batch.drawn(SEQUENCES, mib // MIB_PER_PAGE * attention.PAGE_TOKENS, Draws("placement"))
    expected, contents = batch.expected(), cupy.asarray(batch.pages())
    placed = page_tables(contents.shape[:-1], pool.page_partitions, pool.sm_partitions)
    tables = {arm: cupy.asarray(table) for arm, table in placed.items()}
    queries, lengths, out = map(cupy.asarray, (batch.queries, batch.lengths, batch.queries))
    taken, zeros = cupy.zeros(1, cupy.uint64), cupy.zeros(FLUSH_BYTES, cupy.uint8)
    flush = partial(pool.kernel("flush"), (FLUSH_BYTES // 16 // 512,), (512,), (zeros,))

    def time(kernel: attention.Kernel, arm: str, warm: bool) -> float:
        # All arms share the pool, so none can owe anything to where its allocation lies.
        pool.pages[tables[arm]] = contents
        out.fill(0)
        name, extra = (kernel.name, ()) if arm == "plain" else (f"steered_{kernel.name}", (taken,))
        arguments = (queries, pool.pages, tables[arm], lengths, np.int32(contents.shape[2]), out, *extra)
        grid = (SEQUENCES * attention.KV_HEADS * kernel.blocks,)
        taken_time = microseconds(partial(pool.kernel(name), grid, (kernel.threads,), arguments), flush, warm)
        if not np.allclose(out.get(), expected.values, expected.relative, expected.absolute):
            raise GemAtlasError(f"The output of {name} with {arm} pages differs from NumPy's.")
        return taken_time

    rng, times = np.random.default_rng(0), {}
    for title, kernel in (("per head", attention.PER_HEAD), ("grouped", attention.GROUPED)):
        for state in ("cold", "warm"):
            samples = np.empty((rounds + 1, len(ARMS)))
            for row in samples:
                for arm in rng.permutation(len(ARMS)):
                    row[arm] = time(kernel, ARMS[arm], state == "warm")
            times[title, state] = samples[1:]  # The first round loads the kernels.
    return times


def summary(samples: NDArray[np.float64]) -> list[str]:
    """The plain arm's time and the others' speed-ups, round by round: median ± quartile deviation."""

    def spread(values: NDArray[np.float64], digits: int) -> str:
        low, median, high = np.percentile(values, [25, 50, 75])
        return f"{median:.{digits}f} ± {(high - low) / 2:.{digits}f}"

    plain, *others = samples.T
    return [spread(plain, 1), *(spread(plain / other, 3) for other in others)]


def main(
    atlas: Annotated[str, typer.Argument(help="An atlas of this very card.")],
    header: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="Its gematlas.cuh.")],
    mib: Annotated[
        list[int] | None, typer.Option(min=MIB_PER_PAGE, max=2048, help="A size of the KV cache; repeatable.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=3, help="Timed launches of each arm.")] = 21,
) -> None:
    """Times paged attention with its KV pages anywhere, near the SMs that read them, and far from them."""
    sizes = mib or [8, 16, 24, 32, 40, 48, 64, 128]
    row = "{:>7}  {:<8}  {:<4}  {:>13}  {:>13}  {:>13}  {:>13}".format
    try:
        card = load(atlas)
        pool = Pool(card, header.read_text("utf-8"), (2 * max(sizes) + 4) * MIB)
        print(f"{card.card.title}: speed-up over the plain kernel, in {rounds} interleaved rounds")
        print(row("KV, MiB", "kernel", "L2", "plain, µs", *ARMS[1:]))
        for size in sizes:
            for case, samples in measure(pool, size, rounds).items():
                print(row(size, *case, *summary(samples)))
    except GemAtlasError as error:
        raise SystemExit(str(error)) from error


if __name__ == "__main__":
    typer.run(main)
