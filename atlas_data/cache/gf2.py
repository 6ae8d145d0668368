"""Linear algebra over XOR, with whole numbers as vectors of bits."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def echelon(vectors: Iterable[int]) -> list[int]:
    """A basis of the span in which no vector holds another's highest bit, in rising order."""
    pivots: dict[int, int] = {}
    for vector in map(int, vectors):
        while pivot := pivots.get(vector.bit_length()):
            vector ^= pivot
        if vector:
            pivots[vector.bit_length()] = vector
    basis: list[int] = []
    for vector in sorted(pivots.values()):
        for lower in basis:
            vector = min(vector, vector ^ lower)
        basis.append(vector)
    return basis


def span(basis: Iterable[int]) -> NDArray[np.int64]:
    """Entry i is the XOR of the vectors that the bits of i choose."""
    sums = np.zeros(1, np.int64)
    for vector in basis:
        sums = np.concatenate([sums, sums ^ vector])
    return sums


def annihilator(vectors: Iterable[int], width: int) -> list[int]:
    """A basis of the masks under which all these vectors have even parity.

    Mask i is the only one to hold its own lowest bit.
    """
    tops = {vector.bit_length() - 1: vector for vector in echelon(vectors)}
    return [
        1 << bit | sum(1 << top for top, vector in tops.items() if vector >> bit & 1)
        for bit in range(width)
        if bit not in tops
    ]


def solve(equations: Iterable[tuple[int, int]], unknowns: int) -> list[int] | None:
    """Values for the unknowns, such that those that each equation chooses XOR to its value.

    Unknowns that the equations leave free are 0. None if the equations contradict each other.
    """
    pivots: dict[int, tuple[int, int]] = {}
    for chosen, value in equations:
        while chosen.bit_length() in pivots:
            other, other_value = pivots[chosen.bit_length()]
            chosen, value = chosen ^ other, value ^ other_value
        if chosen:
            pivots[chosen.bit_length()] = chosen, value
        elif value:
            return None
    values = [0] * unknowns
    for length, (chosen, value) in sorted(pivots.items()):
        for lower in range(length - 1):
            value ^= values[lower] * (chosen >> lower & 1)
        values[length - 1] = value
    return values


def walsh(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """The Walsh-Hadamard transform along the last axis, whose length is a power of two."""
    result = values.astype(np.float64, order="C")
    half = 1
    while half < result.shape[-1]:
        pairs = result.reshape(-1, 2, half)
        difference = pairs[:, 0] - pairs[:, 1]
        pairs[:, 0] += pairs[:, 1]
        pairs[:, 1] = difference
        half *= 2
    return result
