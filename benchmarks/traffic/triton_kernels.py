"""The Triton kernels of the traffic study."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["group"])
def matmul(a, b, c, m, n, k, group, TM: tl.constexpr, TN: tl.constexpr, TK: tl.constexpr):
    """`group` rows of tiles advance together. The sizes are multiples of the tile."""
    tile, tiles_in_group = tl.program_id(0), group * (n // TN)
    first_row = tile // tiles_in_group * group
    rows_in_group = tl.minimum(m // TM - first_row, group)
    rows = (first_row + tile % tiles_in_group % rows_in_group) * TM + tl.arange(0, TM)
    columns = tile % tiles_in_group // rows_in_group * TN + tl.arange(0, TN)
    a_tile = a + rows[:, None] * k + tl.arange(0, TK)[None, :]
    b_tile = b + tl.arange(0, TK)[:, None] * n + columns[None, :]
    total = tl.zeros((TM, TN), tl.float32)
    for _ in range(k // TK):
        total = tl.dot(tl.load(a_tile), tl.load(b_tile), total)
        a_tile += TK
        b_tile += TK * n
    tl.store(c + rows[:, None] * n + columns[None, :], total.to(c.dtype.element_ty))


@triton.jit
def repeated_sum(x, sums, pieces, stride):
    """Each block sums 32 lines that lie `stride` floats apart. Each pass starts at another piece."""
    block = tl.program_id(0)
    piece = (block + block // pieces * 41) % pieces
    lines = piece.to(tl.int64) * 32 + tl.arange(0, 32)
    tl.store(sums + block, tl.sum(tl.load(x + lines[:, None] * stride + tl.arange(0, 32)[None, :])))


@triton.jit
def paged_decode(q, keys, values, table, out, pages, kv_heads, heads, PAGE: tl.constexpr, DIM: tl.constexpr):
    """One block for each sequence and query head, so the heads of a group read the same pages."""
    sequence, head = tl.program_id(0), tl.program_id(1)
    at = (sequence * heads + head) * DIM + tl.arange(0, DIM)
    query = tl.load(q + at).to(tl.float32)
    within = (tl.arange(0, PAGE)[:, None] * kv_heads + head // (heads // kv_heads)) * DIM + tl.arange(0, DIM)
    top, weight, total = -1e30, 0.0, tl.zeros((DIM,), tl.float32)
    for page in range(pages):
        start = tl.load(table + sequence * pages + page).to(tl.int64) * PAGE * kv_heads * DIM
        scores = tl.sum(tl.load(keys + start + within) * query[None, :], 1)
        new_top = tl.maximum(top, tl.max(scores))
        shares, rescale = tl.exp(scores - new_top), tl.exp(top - new_top)
        total = total * rescale + tl.sum(shares[:, None] * tl.load(values + start + within), 0)
        top, weight = new_top, weight * rescale + tl.sum(shares)
    tl.store(out + at, (total / weight).to(out.dtype.element_ty))


@triton.jit
def stencil(x, y, width, height, BLOCK: tl.constexpr):
    """A seven-point stencil over planes of `height` rows. The first and last plane are only read."""
    at = width * height + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + at - 1) + tl.load(x + at + 1) + tl.load(x + at - width) + tl.load(x + at + width)
    total += tl.load(x + at - width * height) + tl.load(x + at + width * height)
    tl.store(y + at, total - 6 * tl.load(x + at))
