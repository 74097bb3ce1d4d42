"""Asking the processor for memory before it is needed.

The trees of a few hundred searches outgrow the processor's caches, and each step reads a node that
the last one named. Waiting for each in turn would take most of the time.
"""

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy.typing import NDArray

_LINE = 64  # A cache line has this many bytes.
_BYTES = ir.IntType(8).as_pointer()
_FOR_READING, _KEEP_CLOSE, _DATA = (ir.IntType(32)(flag) for flag in (0, 3, 1))


def _prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start loading `array[index]`. It changes nothing, and any index is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        offset = context.cast(builder, arguments[1], index, types.intp)
        address = builder.bitcast(builder.gep(data, [offset]), _BYTES)
        kind = ir.FunctionType(ir.VoidType(), [address.type, *[_DATA.type] * 3])
        function = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        for start in range(0, context.get_abi_sizeof(context.get_data_type(array.dtype)), _LINE):
            line = builder.gep(address, [context.get_constant(types.intp, start)])
            builder.call(function, [line, _FOR_READING, _KEEP_CLOSE, _DATA])
        return context.get_dummy_value()

    return types.void(array, index), generate


prefetch: Callable[[NDArray[Any], int], None] = cast(Any, intrinsic(_prefetch))
