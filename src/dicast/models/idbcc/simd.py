"""A SIMD vector of eight doubles, for compiled loops that are too short for LLVM to vectorize.

Vectors add, multiply and divide elementwise. LLVM splits them to suit any processor, with the same
result on all. The functions exist only in compiled code, and check no index.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, overload, register_model

WIDTH = 8

Vector = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("SimdVector")


_SIMD = _VectorType()
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def padded(size: int) -> int:
    """The least multiple of the width that holds `size`."""
    return -(-size // WIDTH) * WIDTH


def _address(context: Any, builder: Any, kind: Any, array: Any, at: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    vector = ir.VectorType(context.get_data_type(kind.dtype), WIDTH)
    return builder.bitcast(builder.gep(data, [at]), vector.as_pointer())


def _load(_: Any, array: Any, at: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        loaded = builder.load(_address(context, builder, array, *values), align=4)
        return loaded if array.dtype == types.float64 else builder.fpext(loaded, _VECTOR)

    return _SIMD(array, types.intp), code


def _store(_: Any, array: Any, at: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=8)

    return (types.void(array, types.intp, _SIMD), code) if array.dtype == types.float64 else None


def _prefetch(_: Any, array: Any, at: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointer, whole = ir.IntType(8).as_pointer(), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [pointer, whole, whole, whole])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [pointer], kind)
        address = builder.bitcast(_address(context, builder, array, *values), pointer)
        builder.call(hint, [address, whole(0), whole(3), whole(1)])  # to read, at every level, data

    return types.void(array, types.intp), code


def _filled(_: Any, value: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), values[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))

    return _SIMD(types.float64), code


def _total_of(_: Any, vector: Any) -> Any:
    def code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        parts = [builder.extract_element(values[0], ir.IntType(32)(at)) for at in range(WIDTH)]
        while (half := len(parts) // 2) > 0:
            parts = [builder.fadd(parts[at], parts[at + half]) for at in range(half)]
        return parts[0]

    return types.float64(_SIMD), code


def _pairwise(build: Callable[..., Any]) -> Any:
    def typed(_: Any, first: Any, second: Any) -> Any:
        return _SIMD(_SIMD, _SIMD), lambda context, builder, signature, pair: build(builder, *pair)

    return intrinsic(typed)


def _define(operation: Callable[..., Any], instruction: str) -> None:
    function = _pairwise(getattr(ir.IRBuilder, instruction))
    overload(operation, strict=False)(
        lambda a, b: (lambda a, b: function(a, b)) if a == b == _SIMD else None
    )


load = intrinsic(_load)
"""From a contiguous array of singles or doubles, at a flat index."""
store = intrinsic(_store)
prefetch = intrinsic(_prefetch)
"""Start to bring an entry into the cache, without waiting for it."""
filled = intrinsic(_filled)
total_of = intrinsic(_total_of)
larger = _pairwise(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))

_define(operator.add, "fadd")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
