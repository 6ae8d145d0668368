"""Kernels of the kinds that the classic GPU benchmark suites hold."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtr

from gematlas.atlas_data.util.units import SECTOR
from gematlas.engine.workloads.case import Case, Expected, Values, case_of, launch, size_of
from gematlas.engine.workloads.draws import Draws

_PLANES_OF_A_THREAD = 4
_CENTRE, _EDGE = 0.4, 0.1
_ALPHA, _BETA = 1.5, 1.2
_RATE, _VOLATILITY = 0.02, 0.3
_BAND = 1024
_FEATURES = _CLUSTERS = 32


def stencil(side: int, planes: int, draws: Draws) -> Case:
    grid = draws.uniform((planes + 2, side, side))
    around = sum(np.roll(grid, step, axis) for step in (-1, 1) for axis in range(3))
    out = np.pad((_CENTRE * grid + _EDGE * around)[1:-1, 1:-1, 1:-1], 1)
    blocks = (side // 32, side // 8, planes // _PLANES_OF_A_THREAD)
    run = launch("stencil", blocks, (32, 8), "grid", "out", side, _PLANES_OF_A_THREAD, _CENTRE, _EDGE)
    return case_of(run, {"grid": grid}, {"out": Expected(out, 1e-5, 1e-6)}, written=out[1:-1, 1:-1].nbytes)


def gesummv(rows: int, columns: int, draws: Draws) -> Case:
    (a, b), x = draws.uniform((2, rows, columns)), draws.uniform(columns)
    run = launch("gesummv", rows // 64, 64, "a", "b", "x", "y", columns // 4, _ALPHA, _BETA)
    return case_of(run, {"a": a, "b": b, "x": x}, {"y": Expected((_ALPHA * a + _BETA * b) @ x, 1e-4, 1e-4)})


def transpose(side: int, draws: Draws) -> Case:
    matrix = draws.uniform((side, side))
    run = launch("transpose", (side // 32, side // 32), (32, 8), "matrix", "out", side)
    return case_of(run, {"matrix": matrix}, {"out": Expected(matrix.T.copy())})


def sgemm(side: int, depth: int, draws: Draws) -> Case:
    a, b = draws.uniform((2, depth, side))
    run = launch("sgemm", (side // 32, side // 32), 64, "a", "b", "c", side, depth)
    return case_of(run, {"a": a, "b": b}, {"c": Expected(a.T @ b, 1e-4, 1e-4)})


def black_scholes(count: int, draws: Draws) -> Case:
    options = np.stack([draws.uniform(count, *limits) for limits in ((5, 30), (5, 30), (0.25, 5))])
    spot, strike, years = options
    deviation, discounted = _VOLATILITY * np.sqrt(years), strike * np.exp(-_RATE * years)
    d = np.log(spot / discounted) / deviation + deviation / 2
    call = spot * ndtr(d) - discounted * ndtr(d - deviation)
    put = discounted * ndtr(deviation - d) - spot * ndtr(-d)
    run = launch("black_scholes", count // 128, 128, "options", "prices", _RATE, _VOLATILITY)
    return case_of(run, {"options": options}, {"prices": Expected(np.stack([call, put]), absolute=0.01)})


def _compressed_rows(rows: int, max_entries: int, draws: Draws) -> tuple[Values, Values]:
    """Draws where each row starts, and the row of each entry. A row has from 1 to `max_entries` entries."""
    lengths = 1 + draws.below(rows, max_entries)
    return np.cumsum([0, *lengths], dtype=np.int32), np.arange(rows, dtype=np.int32).repeat(lengths)


def spmv(rows: int, max_entries: int, draws: Draws) -> Case:
    """Builds a sparse matrix whose entries lie in a band, as a mesh's do."""
    starts, row = _compressed_rows(rows, max_entries, draws)
    columns = (row + draws.below(len(row), _BAND) - _BAND // 2) % rows
    columns = columns[np.lexsort((columns, row))]
    values, x = draws.uniform(len(row)), draws.uniform(rows)
    y = np.add.reduceat(values * x[columns], starts[:-1])
    inputs = {"starts": starts, "columns": columns, "values": values, "x": x}
    return case_of(launch("spmv", rows * 4 // 256, 256, *inputs, "y"), inputs, {"y": Expected(y, 1e-4, 1e-5)})


def bfs(nodes: int, max_entries: int, draws: Draws) -> Case:
    """Builds one level of a search in a random graph: the first with a tenth of the nodes or more."""
    starts, origin = _compressed_rows(nodes, max_entries, draws)
    neighbours = draws.below(len(origin), nodes)
    after, level = np.where(np.arange(nodes) == 0, 0, -1).astype(np.int32), -1
    while level < 0 or (after == level).mean() < 0.1:
        levels, level = after.copy(), level + 1
        edges = np.flatnonzero(levels[origin] == level)
        reached = neighbours[edges]
        after[reached[levels[reached] < 0]] = level + 1
    inputs = {"starts": starts, "neighbours": neighbours, "levels": levels}
    read = levels.nbytes + _sector_bytes(edges) + _sector_bytes(origin[edges])
    written = _sector_bytes(np.flatnonzero(after != levels))
    run = launch("bfs", nodes // 256, 256, *inputs, level)
    return case_of(run, inputs, {"levels": Expected(after)}, read=read, written=written)


def _sector_bytes(words: Values) -> int:
    return len(np.unique(words // (SECTOR // 4))) * SECTOR


def kmeans(count: int, draws: Draws) -> Case:
    """Builds a case of whole numbers, so that every distance is exact and the nearest centroid is certain."""
    points = draws.below((_FEATURES, count), 256).astype(np.float32)
    centroids = draws.below((_CLUSTERS, _FEATURES), 256).astype(np.float32)
    nearest = ((points - centroids[..., None]) ** 2).sum(axis=1).argmin(axis=0).astype(np.int32)
    run = launch("kmeans", count // 64, 64, "points", "nearest")
    case = case_of(run, {"points": points}, {"nearest": Expected(nearest)}, read=size_of(points, centroids))
    return replace(case, constants={"centroids": centroids})
