"""Sixteen numbers that a kernel handles as one.

A cell is a few pixels wide, too few for the compiler to vectorise a loop over them by itself. These
are plain LLVM vectors, which it maps on to whatever the processor has. They exist only in kernels.
Lanes are double precision where they come from float64, and otherwise single.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import extending, types
from numba.core import cgutils
from numpy.typing import DTypeLike, NDArray

WIDTH = 16
CACHE_LINE_BYTES = 64

_intrinsic: Callable[[Any], Callable[..., Any]] = extending.intrinsic
_INDEX = ir.IntType(32)


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line. They are written now, so no sample waits for a page."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.full(size + CACHE_LINE_BYTES, 0, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE_BYTES :][:size].view(dtype).reshape(shape)


class _Lanes(types.Type):
    def __init__(self, source: Any) -> None:
        self.number = types.float64 if source == types.float64 else types.float32
        super().__init__(f"Lanes({self.number})")


@extending.register_model(_Lanes)
class _LanesModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: _Lanes) -> None:
        number = manager.lookup(lanes.number).get_value_type()
        vector = ir.VectorType(number, WIDTH)
        super().__init__(manager, lanes, vector)  # type: ignore[no-untyped-call]


@_intrinsic
def same(_typing: Any, number: Any) -> Any:
    """`number` in every lane."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        empty = ir.VectorType(args[0].type, WIDTH)(None)
        first = builder.insert_element(empty, args[0], _INDEX(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INDEX, WIDTH)(None))

    return _Lanes(number)(_Lanes(number).number), build


@_intrinsic
def load(_typing: Any, array: Any, start: Any) -> Any:
    """`array.flat[start : start + WIDTH]` of a contiguous array. The caller keeps within it."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        vector = builder.load(_vector_at(builder, data, args[1]), align=1)
        return _as_floats(builder, vector, array.dtype)

    return _Lanes(array.dtype)(array, types.intp), build


@_intrinsic
def store(_typing: Any, array: Any, start: Any, _lanes: Any) -> Any:
    """The reverse of `load`, for an array of floats."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        builder.store(args[2], _vector_at(builder, data, args[1]), align=1)
        return context.get_dummy_value()

    return types.none(array, types.intp, _Lanes(array.dtype)), build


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
                builder.store(builder.load(_vector_at(builder, flat.data, first), align=1), values)
            with partial:
                builder.store(empty, values)
                with cgutils.for_range(builder, first.type(WIDTH)) as lane:
                    index = builder.add(first, lane.index)
                    with builder.if_then(builder.icmp_unsigned("<", index, flat.nitems)):
                        value = builder.load(builder.gep(flat.data, [index]))
                        filled = builder.insert_element(builder.load(values), value, lane.index)
                        builder.store(filled, values)
        return _as_floats(builder, builder.load(values), array.dtype)

    return _Lanes(array.dtype)(array, types.intp), build


@_intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Asks for the cache line of `array.flat[index]`, without waiting for it."""

    def build(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        data = context.make_array(array)(context, builder, args[0]).data
        address = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _INDEX, _INDEX, _INDEX])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(hint, [address, _INDEX(0), _INDEX(2), _INDEX(1)])  # to read, in L2, as data
        return context.get_dummy_value()

    return types.none(array, types.intp), build


@_intrinsic
def only(_typing: Any, lanes: Any, _bits: Any) -> Any:
    """The lanes whose bit is set, the first being the lowest. The rest are zero, even if NaN."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        chosen = builder.bitcast(args[1], ir.VectorType(ir.IntType(1), WIDTH))
        return builder.select(chosen, args[0], args[0].type(None))

    return lanes(lanes, types.uint16), build


@_intrinsic
def total(_typing: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        vector = args[0]
        for half in (8, 4, 2, 1):
            partners = ir.VectorType(_INDEX, WIDTH)([lane ^ half for lane in range(WIDTH)])
            vector = builder.fadd(vector, builder.shuffle_vector(vector, vector, partners))
        return builder.extract_element(vector, _INDEX(0))

    return lanes.number(lanes), build


def _vector_at(builder: Any, data: Any, start: Any) -> Any:
    vector = ir.VectorType(data.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(data, [start]), vector.as_pointer())


def _as_floats(builder: Any, vector: Any, dtype: Any) -> Any:
    if isinstance(dtype, types.Float):
        return vector
    widen = builder.sext if dtype.signed else builder.zext
    whole = widen(vector, ir.VectorType(_INDEX, WIDTH))
    return builder.sitofp(whole, ir.VectorType(ir.FloatType(), WIDTH))


def _define(operators: tuple[Any, Any], instruction: str) -> None:
    def typer(_context: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) and a == b else None

    def build(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args, flags=["contract"])

    for each in operators:
        extending.type_callable(each)(typer)
        extending.lower_builtin(each, _Lanes, _Lanes)(build)


_define((operator.add, operator.iadd), "fadd")
_define((operator.sub, operator.isub), "fsub")
_define((operator.mul, operator.imul), "fmul")
