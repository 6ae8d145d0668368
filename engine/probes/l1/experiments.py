"""Experiments in L1, which every SM has to itself and which each program finds empty."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gematlas.atlas_data.cache.operations import Op
from gematlas.atlas_data.model.atlas import Atlas
from gematlas.atlas_data.model.l1 import XorIndex
from gematlas.atlas_data.util.units import KIB, LINE, PAGE
from gematlas.engine.devices.device import Buffer, UnsupportedError
from gematlas.engine.devices.program import Pace, Program
from gematlas.engine.measure.context import ProbeContext
from gematlas.engine.measure.errors import InconclusiveError
from gematlas.engine.measure.policy_search import CacheSet

Ints = NDArray[np.int64]

THRESHOLD_NEEDS = ("l1.latency", "l2.latency.near")
CARVE_OUT = 16 * KIB
"""Room for a program, and nearly the largest L1."""
_WIDEST_RANGE_BITS = 46
_NARROWEST_RANGE_BITS = 30
_RANDOM_PAGES = 40
_LINES_PER_WAY = 8
_MOST_LINES = 1 << 14
_MOST_SEARCHES = 4


def threshold(atlas: Atlas) -> float:
    """A load that takes longer, as timed, has missed L1."""
    return float(np.mean([atlas.value(key) for key in THRESHOLD_NEEDS]))


def loads(prepare: Ints, timed: Ints, carve_out: int = CARVE_OUT) -> Program:
    program = Program(np.concatenate([prepare, timed]).astype(np.int64), carve_out=carve_out)
    return program.over(Op.LOAD_L1, 0, Pace.SERIAL, 0, len(prepare)).over(
        Op.LOAD_L1, 0, Pace.TIMED, len(prepare)
    )


def run_spread(
    context: ProbeContext, buffer: Buffer, programs: Sequence[Program]
) -> list[NDArray[np.uint16]]:
    """Deals one-SM programs out to all SMs."""
    sms = context.device.card.sms
    dealt = [
        replace(program, steps=[step._replace(sm=number % sms) for step in program.steps])
        for number, program in enumerate(programs)
    ]
    return context.device.run(buffer, dealt, concurrent=True)


def scattered_pages(context: ProbeContext) -> tuple[Buffer, Ints]:
    """The widest virtual range to be had, with a page at each power of two, at its end, and at random."""
    for bits in range(_WIDEST_RANGE_BITS, _NARROWEST_RANGE_BITS, -1):
        pages = (1 << bits) // PAGE
        powers = 1 << np.arange(pages.bit_length() - 1)
        starts = PAGE * np.unique([0, *powers, pages - 1, *context.rng.integers(pages, size=_RANDOM_PAGES)])
        try:
            return context.device.alias(1 << bits, starts.tolist(), PAGE), starts
        except UnsupportedError:
            continue
    return context.buffer, np.arange(0, context.buffer.size, PAGE)


def conflict_tests(
    context: ProbeContext, buffer: Buffer, pages: Ints, index: XorIndex, ways: int, count: int
) -> tuple[Ints, NDArray[np.uint16]]:
    """Rows of a target and `ways` more addresses, each in another page, and the target's time after them.

    In even rows the index puts all in one set. In odd rows one lies elsewhere, in half of them by one bit.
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
    """Offsets in the context's buffer of lines with these indices. Lines of different rank differ."""
    return index.moved(context.buffer.address + index.period * ranks, places) - context.buffer.address


def balanced_basis(index: XorIndex, first: Sequence[int]) -> list[int]:
    """For `Device.lap`: offsets that make these changes of index, and then offsets that make none."""
    span = index.period
    same_set = [int(index.moved(np.array(span << bit), 0)) for bit in range((PAGE // span).bit_length() - 1)]
    return [*index.toggles[list(first)].tolist(), *same_set][: _MOST_LINES.bit_length() + 1]


def slices_first_basis(index: XorIndex) -> list[int]:
    """A lap that takes the slices, which are the index's top bits, in turn."""
    return balanced_basis(index, [1 << bit for bit in reversed(range(len(index.masks)))])


def capacity(
    context: ProbeContext, basis: Sequence[int], carve_out: int | None, guess: int = 0
) -> tuple[int, Ints]:
    """The most lines that a lap keeps in L1, by bisection; and rows of each count tried and its excess."""
    miss = threshold(context.atlas) - context.atlas.value("l1.latency")
    tried = []

    def fits(count: int) -> bool:
        tried.append((count, context.device.lap(context.buffer, basis, [count], carve_out)[0]))
        return bool(tried[-1][1] < miss)

    low, high = 0, min(1 << len(basis), _MOST_LINES)
    for count in (guess, guess + 1) if guess else ():
        low, high = (max(low, count), high) if fits(count) else (low, min(high, count))
    while high - low > 1:
        middle = min((low + high) // 2, 2 * low + 64)
        low, high = (middle, high) if fits(middle) else (low, middle)
    return low, np.array(tried, np.int64)


def exact_capacity(
    context: ProbeContext, basis: Sequence[int], carve_out: int | None, guess: int
) -> tuple[int, Ints]:
    """A rare lap misleads, so searches go on until two in a row agree."""
    held, tried = capacity(context, basis, carve_out, guess)
    for _ in range(_MOST_SEARCHES - 1):
        again, retried = capacity(context, basis, carve_out, held)
        if again == held:
            return held, np.concatenate([tried, retried])
        held, tried = again, retried
    raise InconclusiveError("searches for L1's capacity do not agree")


def l1_set(context: ProbeContext) -> CacheSet:
    """For the policy search: sequences take turns among random sets, and among all SMs."""
    index, ways = context.atlas.l1.index, context.atlas.value("l1.ways")

    def run(sequences: Sequence[Ints]) -> list[NDArray[np.uint16]]:
        places = context.rng.integers(len(index), size=len(sequences))
        tables = [lines_at(context, index, *pair) for pair in zip(places, sequences, strict=True)]
        return run_spread(context, context.buffer, [loads(table[:0], table) for table in tables])

    return CacheSet(run, threshold(context.atlas), ways, _LINES_PER_WAY * ways)
