"""Experiments in L1. Every SM has its own L1, and each program finds it empty."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model import schema
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.l1 import XorIndex
from gematlas.atlas_data.util.units import KIB, LINE, PAGE
from gematlas.engine.devices.device import Buffer, UnsupportedError
from gematlas.engine.devices.program import Pace, Program, Step
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_search import CacheSet

Ints = NDArray[np.int64]

CARVE_OUT = 16 * KIB
"""This has room for a program, and leaves nearly the largest L1."""
MIN_AGREEMENT = 0.999
"""An index must predict this share of fresh conflict tests. One wrong bit would fail far more."""
_MAX_RANGE_BITS = 46
"""A process has 47 bits of virtual addresses, so no free range is larger than half of them."""
_MIN_RANGE_BITS = 30
"""A range of 1 GiB would show hardly more address bits than the probes' own buffer."""
_RANDOM_PAGES = 40
_LINES_PER_WAY = 8
_MAX_LINES = 1 << 14
"""This is 2 MiB, eight times the largest known L1."""
_MAX_SEARCHES = 4
"""This allows one stall to spoil a search, wherever it falls."""
_MAX_EXCESS_PER_PENALTY = 1 / 8
"""A pass without a miss takes exactly as long as the control. One miss adds much less than the miss penalty,
because the loop's own work overlaps it and the fastest pass is the one that misses to the nearest slice."""


def _miss_latency(atlas: Atlas) -> float:
    # Atlases of the first release have only the second key.
    return atlas.value(
        schema.L1_MISS_LATENCY if atlas.knows(schema.L1_MISS_LATENCY) else schema.L2_LATENCY_NEAR
    )


def threshold(atlas: Atlas) -> float:
    """Returns the time, overhead included, above which a load has missed L1."""
    return (atlas.value(schema.L1_LATENCY) + _miss_latency(atlas)) / 2


def max_excess(atlas: Atlas) -> float:
    """Returns the time by which a pass may exceed the control and still count as free of misses."""
    return _MAX_EXCESS_PER_PENALTY * (_miss_latency(atlas) - atlas.value(schema.L1_LATENCY))


def loads(prepare: Ints, timed: Ints, carve_out: int = CARVE_OUT) -> Program:
    program = Program(np.concatenate([prepare, timed]).astype(np.int64), carve_out=carve_out)
    program.over(Op.LOAD_L1, 0, Pace.SERIAL, 0, len(prepare))
    return program.over(Op.LOAD_L1, 0, Pace.TIMED, len(prepare))


def run_spread(
    context: ProbeContext, buffer: Buffer, programs: Sequence[Program]
) -> list[NDArray[np.uint16]]:
    """Spreads one-SM programs over all SMs, and runs them."""
    sms = context.device.card.sms
    moved = [
        Program(one.table, [Step(step.op, at % sms, *step[2:]) for step in one.steps], one.carve_out)
        for at, one in enumerate(programs)
    ]
    return context.device.run(buffer, moved, concurrent=True)


def scattered_pages(context: ProbeContext) -> tuple[Buffer, Ints]:
    """Maps a page at each power of two, at the end and at random in the widest virtual range available."""
    page = max(PAGE, context.device.page_bytes)
    for bits in range(_MAX_RANGE_BITS, _MIN_RANGE_BITS, -1):
        pages = (1 << bits) // page
        powers = 1 << np.arange(pages.bit_length() - 1)
        starts = page * np.unique([0, *powers, pages - 1, *context.rng.integers(pages, size=_RANDOM_PAGES)])
        try:
            buffer = context.device.alias(1 << bits, starts.tolist(), page)
        except UnsupportedError:
            continue
        return buffer, np.union1d(starts, PAGE << np.arange((page // PAGE).bit_length() - 1))
    return context.buffer, np.arange(0, context.buffer.size, PAGE)


def conflict_tests(
    context: ProbeContext, buffer: Buffer, pages: Ints, index: XorIndex, ways: int, count: int
) -> tuple[Ints, NDArray[np.uint16]]:
    """Loads rows of a target and `ways` lines of other pages. Returns them and the target's next latency.

    In even rows the index puts all lines in one set. In odd rows one line lies in another set, which in half
    of them differs by a single index bit.
    """
    rng = context.rng
    chosen = rng.permuted(np.tile(pages, (count, 1)), axis=1)[:, : ways + 1]
    # The pages may be one and the same memory, so the members of a row also differ within the page.
    ranks = rng.permuted(np.tile(np.arange(PAGE // index.period), (count, 1)), axis=1)[:, : ways + 1]
    addresses = buffer.address + chosen + index.period * ranks
    addresses += LINE * rng.integers(index.period // LINE, size=chosen.shape)
    wanted = np.repeat(index(addresses[:, :1]), ways + 1, axis=1)
    wanted[1::4, 1] ^= 1 << rng.integers(len(index.masks), size=len(wanted[1::4]))
    wanted[3::4, -1] ^= rng.integers(1, len(index), size=len(wanted[3::4]))
    addresses = index.moved(addresses, wanted)
    programs = [loads(row, row[:1]) for row in addresses - buffer.address]
    return addresses, np.concatenate(run_spread(context, buffer, programs))


def predicted_conflicts(index: XorIndex, addresses: Ints) -> NDArray[np.bool_]:
    places = index(addresses)
    return np.asarray((places == places[:, :1]).all(axis=1))


def lines_at(context: ProbeContext, index: XorIndex, places: Ints, ranks: Ints) -> Ints:
    """Returns offsets in the context's buffer of lines with these indices. Lines of different rank differ."""
    return index.moved(context.buffer.address + index.period * ranks, places) - context.buffer.address


def balanced_basis(index: XorIndex, first: Sequence[int]) -> list[int]:
    """Returns a working set's basis: offsets that make these changes of index, then some that make none."""
    span = index.period
    same_set = [int(index.moved(np.array(span << bit), 0)) for bit in range((PAGE // span).bit_length() - 1)]
    return [*index.toggles[list(first)].tolist(), *same_set][: _MAX_LINES.bit_length() + 1]


def slices_first_basis(index: XorIndex) -> list[int]:
    """Returns the basis of a pass that takes the slices, which are the index's top bits, in turn."""
    return balanced_basis(index, [1 << bit for bit in reversed(range(len(index.masks)))])


def capacity(
    context: ProbeContext, basis: Sequence[int], carve_out: int | None, guess: int = 0
) -> tuple[int, Ints]:
    """Finds by bisection how many lines stay in L1. Also returns each count tried, with its excess."""
    limit, tried = max_excess(context.atlas), []

    def fits(count: int) -> bool:
        tried.append((count, context.device.working_set_excess(context.buffer, basis, count, carve_out)))
        return bool(tried[-1][1] < limit)

    low, high = 0, min(1 << len(basis), _MAX_LINES)
    for count in (guess, guess + 1) if guess else ():
        low, high = (max(low, count), high) if fits(count) else (low, min(high, count))
    while high - low > 1:
        middle = min((low + high) // 2, 2 * low + 64)
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low, np.array(tried, np.int64)


def exact_capacity(
    context: ProbeContext, basis: Sequence[int], carve_out: int | None, guess: int
) -> tuple[int, Ints]:
    """Repeats the search until two in a row agree, since a stall can make one pass misleading."""
    held, tried = capacity(context, basis, carve_out, guess)
    for _ in range(_MAX_SEARCHES - 1):
        again, retried = capacity(context, basis, carve_out, held)
        if again == held:
            return held, np.concatenate([tried, retried])
        held, tried = again, retried
    raise InconclusiveError("searches for L1's capacity do not agree")


def l1_set(context: ProbeContext) -> CacheSet:
    """Returns a set for the policy search. Each sequence runs in a random set, and the SMs take turns."""
    index, ways = context.atlas.l1.index, context.atlas.value(schema.L1_WAYS)

    def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        places = context.rng.integers(len(index), size=len(sequences))
        tables = [lines_at(context, index, *pair) for pair in zip(places, sequences, strict=True)]
        return run_spread(context, context.buffer, [loads(table[:0], table) for table in tables])

    return CacheSet(run, threshold(context.atlas), ways, _LINES_PER_WAY * ways)
