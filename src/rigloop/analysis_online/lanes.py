"""Sixteen single-precision numbers that a kernel handles as one.

A cell is a few pixels wide, too few for the compiler to vectorise a loop over them by itself. These
are plain LLVM vectors, which it maps on to whatever the processor has. They exist only in kernels.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

WIDTH = 16

_intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")


@extending.register_model(_LanesType)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


@_intrinsic
def same(_typing: Any, number: Any) -> Any:
    """`number` in every lane."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return _LANES(types.float32), build


@_intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """`array[start : start + WIDTH]` of a flat array. The caller keeps within its ends."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        return _as_singles(builder, _read(builder, builder.gep(data, [args[1]])), array.dtype)

    return _LANES(array, types.intp), build


@_intrinsic
def load_padded(_typing: Any, array: Any, start: Any) -> Any:
    """As `load`, with zeros for whatever lies past either end."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        flat, first = context.make_array(array)(context, builder, args[0]), args[1]
        empty = ir.VectorType(flat.data.type.pointee, WIDTH)(None)
        values = cgutils.alloca_once(builder, empty.type)
        starts = builder.sub(flat.nitems, first.type(WIDTH - 1))
        starts = builder.select(cgutils.is_neg_int(builder, starts), first.type(0), starts)
        inside = builder.icmp_unsigned("<", first, starts)
        with builder.if_else(inside, likely=True) as (whole, partial):
            with whole:
                builder.store(_read(builder, builder.gep(flat.data, [first])), values)
            with partial:
                builder.store(empty, values)
                with cgutils.for_range(builder, first.type(WIDTH)) as lane:
                    index = builder.add(first, lane.index)
                    with builder.if_then(builder.icmp_unsigned("<", index, flat.nitems)):
                        value = builder.load(builder.gep(flat.data, [index]))
                        filled = builder.insert_element(builder.load(values), value, lane.index)
                        builder.store(filled, values)
        return _as_singles(builder, builder.load(values), array.dtype)

    return _LANES(array, types.intp), build


@_intrinsic
def total(_typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = args[0]
        for half in (8, 4, 2, 1):
            partners = ir.VectorType(_INDEX, WIDTH)([lane ^ half for lane in range(WIDTH)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, _INDEX(0))

    return types.float32(_LANES), build


def _read(builder: Any, pointer: Any) -> Any:
    vector = ir.VectorType(pointer.type.pointee, WIDTH)
    return builder.load(builder.bitcast(pointer, vector.as_pointer()), align=1)


def _as_singles(builder: Any, vector: Any, dtype: Any) -> Any:
    if dtype == types.float32:
        return vector
    widen = builder.sext if dtype.signed else builder.zext
    return builder.sitofp(widen(vector, ir.VectorType(_INDEX, WIDTH)), _VECTOR)


def _define(operators: tuple[Any, Any], instruction: str) -> None:
    def typer(_context: Any) -> Any:
        return lambda a, b: _LANES if a == b == _LANES else None

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    for each in operators:
        extending.type_callable(each)(typer)
        extending.lower_builtin(each, _LanesType, _LanesType)(build)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
