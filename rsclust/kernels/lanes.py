"""Sixteen float32 values as one numba value, for loops that must keep their sums in registers.

LLVM maps them onto whatever vector registers the processor has.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from rsclust.kernels.vectors import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("lanes")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_LANES = _Lanes()


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.Constant(ir.VectorType(_INDEX, LANES), order))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _address(context: Any, builder: Any, kind: Any, array: Any, start: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [start]), _VECTOR.as_pointer())


def operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function of LLVM's builder and values. They leave the builder out."""

    def decorate(generate: Callable[..., Any]) -> Any:
        @functools.wraps(generate)
        def typed(typing: Any, *kinds: Any) -> Any:
            return signature, lambda _, builder, __, values: generate(builder, *values)

        return intrinsic(typed)

    return decorate


def _plus_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [a, b, total])


_pairwise = operation(_LANES(_LANES, _LANES))
minus = _pairwise(lambda builder, a, b: builder.fsub(a, b))
least = _pairwise(_least)
greatest = _pairwise(_greatest)
plus_square = _pairwise(lambda builder, total, step: _plus_product(builder, total, step, step))
plus_product = operation(_LANES(_LANES, _LANES, _LANES))(_plus_product)


@operation(types.UniTuple(_LANES, 2)(*[_LANES] * 4))
def keep_lower(builder: Any, best: Any, best_mark: Any, value: Any, mark: Any) -> Any:
    """Each lane's lower value, and the mark that goes with it. A tie keeps the first."""
    marks = builder.select(builder.fcmp_ordered("<", value, best), mark, best_mark)
    return cgutils.pack_array(builder, [_least(builder, value, best), marks])


@operation(_LANES(types.float32))
def spread(builder: Any, value: Any) -> Any:
    """One value in every lane."""
    first = builder.insert_element(ir.Constant(_VECTOR, None), value, _INDEX(0))
    return _shuffled(builder, first, [0] * LANES)


@intrinsic
def load(typing: Any, array: Any, start: Any) -> Any:
    """Sixteen values from a flat position of a contiguous float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, array, *values), align=4)

    return _LANES(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, start: Any, lanes: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, _LANES), generate


@operation(types.UniTuple(types.float32, 2)(_LANES, _LANES))
def two_lowest(builder: Any, low: Any, high: Any) -> Any:
    """The lowest two of all values, given each lane's lowest and second lowest."""
    for step in (8, 4, 2, 1):
        order = [lane ^ step for lane in range(LANES)]
        other_low, other_high = _shuffled(builder, low, order), _shuffled(builder, high, order)
        runners_up = _least(builder, high, other_high)
        high = _least(builder, runners_up, _greatest(builder, low, other_low))
        low = _least(builder, low, other_low)
    pair = [builder.extract_element(vector, _INDEX(0)) for vector in (low, high)]
    return cgutils.pack_array(builder, pair)


@operation(types.int64(_LANES, _LANES))
def at_most(builder: Any, lanes: Any, limits: Any) -> Any:
    """An integer with a bit set for each lane that is within its limit."""
    bits = builder.bitcast(builder.fcmp_ordered("<=", lanes, limits), ir.IntType(LANES))
    return builder.zext(bits, ir.IntType(64))


@operation(types.int64(types.int64))
def lowest_bit(builder: Any, bits: Any) -> Any:
    return builder.cttz(bits, ir.IntType(1)(0))
