"""The processor's prefetch instruction, which Numba lacks."""

from functools import cache
from typing import Any

from numpy.typing import NDArray


def prefetch(array: NDArray[Any], byte: int) -> None:
    """In a compiled loop, starts to bring this byte of an array into the processor's cache."""


@cache
def teach_numba() -> None:
    from llvmlite import ir
    from numba import types
    from numba.extending import intrinsic, overload

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
        address = builder.gep(builder.bitcast(data, ir.IntType(8).as_pointer()), [arguments[1]])
        word = ir.IntType(32)
        for_reading, keep_near, is_data = word(0), word(3), word(1)
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(function, [address, for_reading, keep_near, is_data])
        return context.get_dummy_value()

    instruction = intrinsic(lambda _context, array, byte: (types.void(array, types.int64), emit))
    options = {"_nrt": False, "forceinline": True}
    overload(prefetch, jit_options=options)(lambda array, byte: lambda array, byte: instruction(array, byte))
