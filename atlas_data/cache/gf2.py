"""Linear algebra over GF(2), with integers as vectors of bits."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray


def echelon(vectors: Iterable[int]) -> list[int]:
    """Returns the reduced echelon basis of the span: no vector has another's highest bit set.

    The vectors are in ascending order.
    """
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
    """Returns all combinations of the vectors. Entry i is the XOR of those that the bits of i select."""
    sums = np.zeros(1, np.int64)
    for vector in basis:
        sums = np.concatenate([sums, sums ^ vector])
    return sums


def null_space(vectors: Iterable[int], width: int) -> list[int]:
    """Returns a basis of the masks under which all these vectors have even parity.

    Mask i is the only one in which its own lowest bit is set.
    """
    tops = {vector.bit_length() - 1: vector for vector in echelon(vectors)}
    return [
        1 << bit | sum(1 << top for top, vector in tops.items() if vector >> bit & 1)
        for bit in range(width)
        if bit not in tops
    ]


def solve(equations: Iterable[tuple[int, int]], unknowns: int) -> list[int] | None:
    """Solves a linear system. Each equation is a mask of unknowns and the value that their XOR must have.

    Free unknowns are 0. Returns None if the equations contradict each other.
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
    """Returns the Walsh-Hadamard transform along the last axis, whose length is a power of two."""
    result = values.astype(np.float64, order="C")
    half = 1
    while half < result.shape[-1]:
        pairs = result.reshape(-1, 2, half)
        difference = pairs[:, 0] - pairs[:, 1]
        pairs[:, 0] += pairs[:, 1]
        pairs[:, 1] = difference
        half *= 2
    return result
