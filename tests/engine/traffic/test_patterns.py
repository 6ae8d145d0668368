"""Patterns make the accesses that their kernels would, and bad ones are refused."""

import numpy as np
import pytest

from gematlas.engine.traffic.patterns import PATTERNS, PatternError, parse_pattern
from gematlas.engine.traffic.tile_orders import TILE_ORDERS, tile_order


def requests_of(kernel, blocks=None):
    blocks = np.arange(len(kernel.block_requests)) if blocks is None else np.array(blocks)
    return kernel.source.read(blocks, 0 * blocks, kernel.block_requests[blocks])


def bytes_used(kernel):
    requests = requests_of(kernel)
    return {each.name: int(requests.used[each.holds(requests.line)].sum()) for each in kernel.allocations}


def test_a_gemm_block_reads_its_rows_and_columns_and_writes_its_tile(h100):
    """Nothing here is a multiple of the tile or of a line. Block 5 has the last row's first tile."""
    kernel = parse_pattern("gemm:m=50:n=70:k=45:tile=16,48,32:element=4:group=2:pad=12").kernel(h100.card)
    a, b, c = kernel.allocations

    def tile(array, rows, columns):
        starts = [array.start + row * array.pitch + 4 * column for row in rows for column in columns]
        return [start // 32 for start in starts]

    rows, columns = range(48, 50), range(48)
    expected = [tile(a, rows, range(45)), tile(b, range(45), columns), tile(c, rows, columns)]
    requests = requests_of(kernel, [5])
    for instruction, sectors in enumerate(expected):
        own = (requests.instruction == instruction) & (requests.sectors != 0)
        pairs = zip(requests.line[own].tolist(), requests.sectors[own].tolist(), strict=True)
        assert {4 * line + at for line, mask in pairs for at in range(4) if mask >> at & 1} == set(sectors)
        assert requests.used[own].sum() == 4 * len(sectors)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gemm:m=300:n=200:k=100:b=nk", {"A": 2 * 60000, "B": 3 * 40000, "C": 120000}),
        ("transpose:rows=70:columns=45", {"input": 12600, "output": 12600}),
        ("gather:rows=99:row=100:count=77", {"table": 7700, "indices": 616, "output": 7700}),
        ("gather:rows=99:row=100:count=77:order=sorted", {"table": 7700, "indices": 616, "output": 7700}),
        ("passes:size=5KiB:passes=3:stride=1000:order=alternating", {"data": 15360}),
        *(
            (
                f"attention:batch=3:tokens=64:heads=8:kv_heads=2:group=2:layout={layout}",
                {"keys": 196608, "values": 196608, "queries": 6144, "output": 6144},
            )
            for layout in ("nhd", "hnd")
        ),
    ],
)
def test_each_array_is_used_as_often_as_the_algorithm_says(h100, text, expected):
    kernel = parse_pattern(text).kernel(h100.card)
    assert bytes_used(kernel) == expected
    count, whole = int(kernel.block_requests[0]), requests_of(kernel, [1])
    borders = np.array([0, 1, count // 3, count // 3, count - 2, count])
    pieces = kernel.source.read(np.ones(5, int), borders[:-1], borders[1:])
    assert [column.tolist() for column in pieces] == [column.tolist() for column in whole]


def test_sequences_share_only_the_pages_of_their_prefix(h100):
    kernel = parse_pattern("attention:batch=4:tokens=64:prefix=32:heads=1:kv_heads=1").kernel(h100.card)
    lines, (keys,) = requests_of(kernel).line, [each for each in kernel.allocations if each.name == "keys"]
    assert len(set(lines[keys.holds(lines)])) == (32 + 4 * 32) * 2


@pytest.mark.parametrize("order", TILE_ORDERS)
def test_every_order_visits_each_tile_once(order):
    assert sorted(tile_order(7, 11, order, 3)) == list(range(77))


def test_the_orders_are_what_their_names_say():
    assert tile_order(3, 2, "grouped", 2).tolist() == [0, 2, 1, 3, 4, 5]
    assert tile_order(2, 3, "snake").tolist() == [0, 1, 2, 5, 4, 3]
    assert tile_order(2, 4, "morton").tolist() == [0, 1, 4, 5, 2, 3, 6, 7]
    assert set(np.abs(np.diff(np.divmod(tile_order(16, 16, "hilbert"), 16))).sum(axis=0)) == {1}


@pytest.mark.parametrize("name", PATTERNS)
def test_a_patterns_text_reads_back(name):
    assert parse_pattern(PATTERNS[name]().text) == parse_pattern(name) == PATTERNS[name]()


def test_a_pattern_may_be_typed_loosely():
    assert parse_pattern(" “GEMM: M = 4,096 : tile=64×128x32:” ") == parse_pattern(
        "gemm:m=4096:tile=64,128,32"
    )


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("matmul:m=1", "There are gemm"),
        ("gemm:4096", "NAME=VALUE"),
        ("gemm:m=1:m=2", "twice"),
        ("gemm:groups=8", "It has m, n, k"),
        ("gemm:m=0", "`m` must be from 1"),
        ("gemm:m=big", "`m`"),
        ("gemm:tile=128,128", "takes 3 numbers"),
        ("gemm:order=spiral", "one of grouped"),
        ("gemm:m=1e9:n=1e9", "blocks"),
        ("gemm:k=1e9", "Its arrays take"),
        ("gemm:m=65536:n=65536:k=65536", "the limit is"),
        ("attention:heads=6", "multiple of"),
        ("passes:size=1000", "multiple of 128"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_reason(h100, text, reason):
    with pytest.raises(PatternError, match=reason):
        parse_pattern(text).kernel(h100.card)
