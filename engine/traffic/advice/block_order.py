"""Other orders for the blocks of a traced kernel. The data that each block reads shows what it computes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from gematlas.atlas_data.traces.kernel import Kernel, Numbers, Requests, RequestSource
from gematlas.engine.traffic.advice.change import Change, Variant
from gematlas.engine.traffic.advice.sampling import first_loads
from gematlas.engine.traffic.patterns.pattern import Symptom
from gematlas.engine.traffic.results import Traffic
from gematlas.engine.traffic.tile_orders import GROUP_ADVICE, group_sizes, tile_order

_SAMPLED_REQUESTS = 2048
"""Every warp of a block has made its first loads by then, even with a deep pipeline."""
_NEVER = np.iinfo(np.int64).max


def order_changes(kernel: Kernel, traffic: Traffic) -> list[Change]:
    """Returns the group size if the blocks form a grid of tiles, and otherwise an order by their data."""
    shares = [share for share in traffic.by_allocation if share.index >= 0 and share.l2_read_bytes]
    if kernel.cluster > 1 or not shares or not kernel.block_requests.all():
        return []
    operands = sorted(shares, key=lambda share: -share.l2_read_bytes)[:2]
    worst = max(shares, key=lambda share: share.dram_read_bytes - share.causes.compulsory_bytes)
    *parts, part_of_worst = _parts_read(kernel, [share.index for share in (*operands, worst)])
    if len(parts) == 2 and _form_a_grid(*parts):
        return [_group_size(kernel, *parts)]
    action = (
        f"Order the blocks by the address that they read in {worst.name}, so that blocks that read the same "
        "data run together."
    )
    variants = (
        Variant("as traced", "", lambda: kernel),
        Variant("by address", action, partial(_reordered, kernel, np.argsort(part_of_worst, kind="stable"))),
    )
    return [
        Change("order", "Block order", variants, 0, Symptom.REPEATED_DRAM_READS | Symptom.REPEATED_L2_READS)
    ]


def _parts_read(kernel: Kernel, allocations: list[int]) -> list[Numbers]:
    """For each allocation, ranks the blocks by the lowest line of it that they load at their start."""
    lowest = np.full((len(allocations), len(kernel.block_requests)), _NEVER)
    for blocks, lines in first_loads(kernel, _SAMPLED_REQUESTS):
        for own, index in zip(lowest, allocations, strict=True):
            inside = kernel.allocations[index].holds(lines)
            np.minimum.at(own, blocks[inside], lines[inside])
    return [np.unique(own, return_inverse=True)[1] for own in lowest]


def _form_a_grid(first: Numbers, second: Numbers) -> bool:
    rows, columns = int(first.max()) + 1, int(second.max()) + 1
    return min(rows, columns) > 1 and rows * columns == len(first) == len(np.unique(first * columns + second))


def _group_size(kernel: Kernel, row: Numbers, column: Numbers) -> Change:
    # A block ends by storing its tile, whose address follows the row more closely than the column.
    stored = kernel.source.read(np.arange(len(row)), kernel.block_requests - 1, kernel.block_requests).line
    if abs(np.cov(column / column.std(), stored)[0, 1]) > abs(np.cov(row / row.std(), stored)[0, 1]):
        row, column = column, row
    rows, columns = int(row.max()) + 1, int(column.max()) + 1
    tiles = row * columns + column
    traced = max(int(np.argmax(column != column[0])), 1)
    is_grouped = np.array_equal(tiles, tile_order(rows, columns, group=traced))

    def grouped(group: int) -> Kernel:
        return _reordered(kernel, np.argsort(tiles)[tile_order(rows, columns, group=group)])

    sizes = sorted({*group_sizes(rows), *[traced] * is_grouped})
    variants = [Variant(str(size), GROUP_ADVICE.format(size), partial(grouped, size)) for size in sizes]
    if not is_grouped:
        variants.insert(0, Variant("as traced", "", lambda: kernel))
    current = sizes.index(traced) if is_grouped else 0
    return Change("group", "Group size", tuple(variants), current, Symptom.REPEATED_DRAM_READS)


@dataclass(frozen=True, eq=False)
class _Reordered:
    source: RequestSource
    order: Numbers

    def read(self, blocks: Numbers, starts: Numbers, stops: Numbers) -> Requests:
        return self.source.read(self.order[blocks], starts, stops)


def _reordered(kernel: Kernel, order: Numbers) -> Kernel:
    """Block i of the result does the work of block `order[i]`."""
    source = _Reordered(kernel.source, order)
    return replace(kernel, block_requests=kernel.block_requests[order], source=source, block_sm=None)
