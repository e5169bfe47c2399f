"""A bit for each of 1,024 pixels as one numba value, which LLVM maps onto vector registers.

Masks are kept in contiguous uint64 arrays (masks, WORDS). No row number is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from rsclust.kernels.lanes import operation
from rsclust.kernels.vectors import PIXELS, WORDS

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)


class _Mask(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__("mask")


@register_model(_Mask)
class _MaskModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


_MASK = _Mask()


def _address(context: Any, builder: Any, kind: Any, array: Any, place: Any, vector: Any) -> Any:
    """Where an array's `place`-th vector starts."""
    data = context.make_array(kind)(context, builder, array).data
    start = builder.gep(data, [builder.mul(place, _WORD(vector.count))])
    return builder.bitcast(start, vector.as_pointer())


_pairwise = operation(_MASK(_MASK, _MASK))
both = _pairwise(lambda builder, a, b: builder.and_(a, b))
either = _pairwise(lambda builder, a, b: builder.or_(a, b))
just_one = _pairwise(lambda builder, a, b: builder.xor(a, b))
empty = operation(_MASK())(lambda builder: ir.Constant(_VECTOR, None))
full = operation(_MASK())(lambda builder: ir.Constant(_VECTOR, [-1] * WORDS))


@operation(types.int64(_MASK))
def occupied(builder: Any, mask: Any) -> Any:
    """1 if any bit is set, and else 0."""
    whole = ir.IntType(PIXELS)
    return builder.zext(builder.icmp_unsigned("!=", builder.bitcast(mask, whole), whole(0)), _WORD)


@intrinsic
def load(typing: Any, array: Any, row: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(
            _address(context, builder, array, values[0], values[1], _VECTOR), align=8
        )

    return _MASK(array, types.int64), generate


@intrinsic
def store(typing: Any, array: Any, row: Any, mask: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, array, values[0], values[1], _VECTOR)
        builder.store(values[2], address, align=8)

    return types.void(array, types.int64, _MASK), generate


def _spread(builder: Any, value: Any, count: int) -> Any:
    index = ir.IntType(32)
    first = builder.insert_element(
        ir.Constant(ir.VectorType(value.type, count), None), value, index(0)
    )
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, count), None))


@intrinsic
def lacking(typing: Any, numbers: Any, word: Any, bit: Any) -> Any:
    """One word of a mask: which of 64 uint16 numbers lack a bit."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.IntType(16), 64)
        address = _address(context, builder, numbers, values[0], values[1], vector)
        shift = builder.trunc(builder.sub(_WORD(15), values[2]), vector.element)
        signs = builder.shl(builder.load(address, align=2), _spread(builder, shift, 64))
        clear = builder.icmp_signed(">=", signs, ir.Constant(vector, None))
        return builder.bitcast(clear, _WORD)

    return types.uint64(numbers, types.int64, types.int64), generate


@intrinsic
def add_where(typing: Any, sums: Any, place: Any, bits: Any, amount: Any) -> Any:
    """Add to those whose bit is set among the `place`-th 32 values of a float32 array."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = ir.VectorType(ir.FloatType(), 32)
        address = _address(context, builder, sums, values[0], values[1], vector)
        chosen = builder.bitcast(values[2], ir.VectorType(ir.IntType(1), 32))
        added = builder.select(chosen, _spread(builder, values[3], 32), ir.Constant(vector, None))
        builder.store(builder.fadd(builder.load(address, align=4), added), address, align=4)

    return types.void(sums, types.int64, types.uint32, types.float32), generate
