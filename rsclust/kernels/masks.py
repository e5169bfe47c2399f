"""A bit for each of 1,024 pixels as one numba value, which LLVM maps onto vector registers.

Masks are kept in contiguous uint64 arrays (masks, WORDS). No row number is checked.
"""

from typing import Any

from llvmlite import ir
from numba import types

from rsclust.kernels.jit import PIXELS, WORDS
from rsclust.kernels.lanes import ARRAY, Vector, address, operation, repeated

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, WORDS)
_MASK = Vector("mask", _VECTOR)


def _nth(builder: Any, array: Any, slot: Any, vector: Any) -> Any:
    """Where an array's `place`-th vector starts."""
    return address(builder, array, builder.mul(slot, _WORD(vector.count)), vector)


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


@operation(_MASK(ARRAY, types.int64))
def load(builder: Any, array: Any, row: Any) -> Any:
    return builder.load(_nth(builder, array, row, _VECTOR), align=8)


@operation(types.void(ARRAY, types.int64, _MASK))
def store(builder: Any, array: Any, row: Any, mask: Any) -> None:
    builder.store(mask, _nth(builder, array, row, _VECTOR), align=8)


@operation(types.void(ARRAY, types.int64, types.int64, ARRAY, types.int64))
def store_bits(builder: Any, numbers: Any, slot: Any, shift: Any, array: Any, half: Any) -> None:
    """Take the byte above `shift` of the `slot`-th 32 uint16 numbers. Each of its bits goes to one of
    eight masks in a row, the first of which has this half word."""
    values = builder.load(_nth(builder, numbers, slot, ir.VectorType(ir.IntType(16), 32)), align=2)
    values = builder.lshr(values, repeated(builder, builder.trunc(shift, ir.IntType(16)), 32))
    values = builder.trunc(values, ir.VectorType(ir.IntType(8), 32))
    halves = builder.bitcast(array, ir.IntType(32).as_pointer())
    for bit in reversed(range(8)):
        signs = builder.icmp_signed("<", values, ir.Constant(values.type, None))
        target = builder.gep(halves, [builder.add(half, _WORD(2 * WORDS * bit))])
        builder.store(builder.bitcast(signs, ir.IntType(32)), target)
        values = builder.add(values, values)


@operation(types.void(ARRAY, types.int64, types.uint32, types.float32))
def add_where(builder: Any, sums: Any, slot: Any, bits: Any, amount: Any) -> None:
    """Add to those whose bit is set among the `place`-th 32 values of a float32 array."""
    vector = ir.VectorType(ir.FloatType(), 32)
    target = _nth(builder, sums, slot, vector)
    chosen = builder.bitcast(bits, ir.VectorType(ir.IntType(1), 32))
    added = builder.select(chosen, repeated(builder, amount, 32), ir.Constant(vector, None))
    builder.store(builder.fadd(builder.load(target, align=4), added), target, align=4)
