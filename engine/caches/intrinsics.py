"""What compiled loops need and Numba lacks, each with its meaning in plain Python."""

from collections.abc import Sequence
from functools import cache
from typing import Any

HOST_LINE = 64


def count_ones(mask: int) -> int:
    return int(mask).bit_count()


def prefetch(array: Sequence[Any], row: int) -> None:
    """In a compiled loop, starts to bring a row of an array into the processor's cache."""


def unsigned(index: int) -> int:
    """Promises that an index is not negative, which spares a compiled loop the code that wraps it round."""
    return index


@cache
def register_intrinsics() -> None:
    from llvmlite import ir
    from numba import types
    from numba.core.cgutils import for_range_slice, intp_t
    from numba.extending import intrinsic, overload

    def emit_count(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    def emit_prefetch(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array, word = context.make_array(signature.args[0])(context, builder, arguments[0]), ir.IntType(32)
        row_bytes = builder.extract_value(array.strides, 0)
        data = builder.bitcast(array.data, ir.IntType(8).as_pointer())
        row = builder.gep(data, [builder.mul(arguments[1], row_bytes)])
        kind = ir.FunctionType(ir.VoidType(), [row.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [row.type], kind)
        for_reading, keep_near, is_data = word(0), word(3), word(1)
        with for_range_slice(builder, intp_t(0), row_bytes, intp_t(HOST_LINE)) as (offset, _):
            builder.call(function, [builder.gep(row, [offset]), for_reading, keep_near, is_data])
        return context.get_dummy_value()

    ctpop = intrinsic(lambda _context, mask: (types.int64(types.int64), emit_count))
    fetch = intrinsic(lambda _context, array, row: (types.void(array, types.int64), emit_prefetch))
    overload(count_ones, inline="always")(lambda mask: lambda mask: ctpop(mask))
    overload(unsigned, inline="always")(lambda index: lambda index: types.uint64(index))
    overload(prefetch, inline="always")(lambda array, row: lambda array, row: fetch(array, row))
