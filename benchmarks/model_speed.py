"""How fast an atlas locates addresses and its twin answers accesses, on one core, at two sizes.

    python benchmarks/model_speed.py [--atlas h100] [--only locate]

It counts processor time, and exits with 1 if a rate is under its target or falls off at the larger size.
"""

import time
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import typer

from gematlas.atlas_data import Atlas, load
from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.util.units import GIB, KIB, MIB, SECTOR
from gematlas.engine.devices.opening import open_device
from gematlas.engine.devices.program import Pace, Program

LOCATE_TARGET, TWIN_TARGET = 20e6, 5e6
SIZES = {1_000_000: 5, 10_000_000: 2}
"""The number of runs for each size."""
LINEAR = 0.7
"""The least share of its rate that a case keeps at the larger size."""
PROGRAM_ACCESSES = 20_000
"""A twin has its card's limits, so a program's timings must fit in shared memory."""
STEP = 1000
"""Accesses by one SM before another takes over."""

L2_OPS = (Op.LOAD, Op.STORE, Op.ATOMIC, Op.DISCARD, Op.EVICT_FIRST, Op.EVICT_LAST)
ACCESSES: dict[str, tuple[tuple[Op, ...], int]] = {
    "L1 hits": ((Op.LOAD_L1,), 16 * KIB),
    "L1 misses, L2 hits": ((Op.LOAD_L1,), 8 * MIB),
    "L1 and L2 misses": ((Op.LOAD_L1,), 4 * GIB),
    "L2 hits": ((Op.LOAD,), 8 * MIB),
    **{f"{op.name.lower()}, missing": ((op,), 4 * GIB) for op in L2_OPS},
    "all operations, L2 full": ((Op.LOAD_L1, *L2_OPS), 64 * MIB),
}
"""The operations, and the bytes over which their addresses are drawn. All SMs take part."""

Work = Callable[[], object]
rng = np.random.default_rng(0)


def locating(atlas: Atlas, cache: str, count: int) -> Work:
    if cache == "l1":
        return partial(atlas.l1.locate, rng.integers(0, 1 << atlas.value("l1.index_bits"), count))
    offsets = rng.integers(0, atlas.l2.size, count)
    if (atlas.l2.locate(offsets[:1000]).set < 0).all():
        raise SystemExit(f"The atlas of {atlas.card.title} locates no set.")
    return partial(atlas.l2.locate, offsets)


def accessing(source: str, ops: tuple[Op, ...], footprint: int, count: int) -> Work:
    twin = open_device(f"twin:{source}")
    programs = [
        Program(SECTOR * rng.integers(0, footprint // SECTOR, PROGRAM_ACCESSES))
        for _ in range(count // PROGRAM_ACCESSES)
    ]
    for program in programs:
        for start in range(0, PROGRAM_ACCESSES, STEP):
            op, sm = ops[rng.integers(len(ops))], int(rng.integers(twin.card.sms))
            program.over(op, sm, Pace.TIMED, start, start + STEP)
    return partial(twin.run, twin.allocate(footprint), programs)


def cases(source: str) -> Iterator[tuple[str, float, Callable[[int], Work]]]:
    for cache in ("l2", "l1"):
        yield f"locate in {cache.upper()}", LOCATE_TARGET, partial(locating, load(source), cache)
    for name, (ops, footprint) in ACCESSES.items():
        yield f"twin: {name}", TWIN_TARGET, partial(accessing, source, ops, footprint)


def rate(work: Work, count: int) -> float:
    """Returns the rate of the fastest run. The first run also compiles, and fills the caches."""
    seconds = []
    for _ in range(SIZES[count]):
        start = time.process_time()
        work()
        seconds.append(time.process_time() - start)
    return count / min(seconds)


def main(atlas: list[str] = ["h100", "h200"], only: str = "") -> None:  # noqa: B006
    print(f"{'Millions a second':<42}" + "".join(f"{size:>12,}" for size in SIZES))
    short = False
    for source in atlas:
        for name, target, prepare in cases(source):
            if only.lower() in name.lower():
                small, large = (rate(prepare(size), size) for size in SIZES)
                met = min(small, large) >= target and large >= LINEAR * small
                short |= not met
                verdict = "" if met else "  short"
                print(f"{source:<6}{name:<36}{small / 1e6:>12.1f}{large / 1e6:>12.1f}{verdict}", flush=True)
    raise typer.Exit(1 if short else 0)


if __name__ == "__main__":
    typer.run(main)
