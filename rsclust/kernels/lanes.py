"""Sixteen float32 values as one numba value, for loops that must keep their sums in registers.

LLVM maps them onto whatever vector registers the processor has. Loading, storing and arithmetic
also serve float64 arrays.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from rsclust.kernels.jit import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INDEX = ir.IntType(32)


class Vector(types.Type):  # type: ignore[misc]
    def __init__(self, name: str, in_llvm: Any) -> None:
        super().__init__(name)
        self.in_llvm = in_llvm


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Vector) -> None:
        super().__init__(manager, kind, kind.in_llvm)


_LANES = Vector("lanes", _VECTOR)
_DOUBLES = Vector("double lanes", ir.VectorType(ir.DoubleType(), LANES))
ARRAY = types.Dummy("contiguous array")


def operation(signature: Any) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function of LLVM's builder and values. They leave the builder out.

    For an `ARRAY`, the function is given the address of its first item.
    """

    def decorate(generate: Callable[..., Any]) -> Any:
        def lowered(context: Any, builder: Any, called: Any, values: Any) -> Any:
            plain = list(values)
            for slot, kind in enumerate(called.args):
                if isinstance(kind, types.Array):
                    plain[slot] = context.make_array(kind)(context, builder, values[slot]).data
            return generate(builder, *plain)

        @functools.wraps(generate)
        def typed(typing: Any, *kinds: Any) -> Any:
            doubles = _DOUBLES in kinds or getattr(kinds and kinds[0], "dtype", 0) == types.float64
            result, *wanted = (
                _DOUBLES if doubles and kind is _LANES else kind
                for kind in (signature.return_type, *signature.args)
            )
            pairs = zip(wanted, kinds, strict=True)
            return result(*[given if own is ARRAY else own for own, given in pairs]), lowered

        return intrinsic(typed)

    return decorate


def address(builder: Any, array: Any, start: Any, vector: Any) -> Any:
    """Of the vector that begins at a flat position of an array."""
    return builder.bitcast(builder.gep(array, [start]), vector.as_pointer())


def repeated(builder: Any, value: Any, count: int) -> Any:
    blank = ir.Constant(ir.VectorType(value.type, count), None)
    return _shuffled(builder, builder.insert_element(blank, value, _INDEX(0)), [0] * count)


def _shuffled(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(order))(order))


def _least(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


def _greatest(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _call(builder: Any, name: str, *vectors: Any) -> Any:
    vector = vectors[0].type
    name = f"llvm.{name}.v{LANES}{vector.element.intrinsic_name}"
    kind = ir.FunctionType(vector, [vector] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), vectors)


def _plus_product(builder: Any, total: Any, a: Any, b: Any) -> Any:
    return _call(builder, "fmuladd", a, b, total)


# numba lets LLVM fuse any sum and product that has no flag, which would round them otherwise.
_UNFUSED = ("nsz",)
_pairwise = operation(_LANES(_LANES, _LANES))
plus = _pairwise(lambda builder, a, b: builder.fadd(a, b, flags=_UNFUSED))
times = _pairwise(lambda builder, a, b: builder.fmul(a, b, flags=_UNFUSED))
over = _pairwise(lambda builder, a, b: builder.fdiv(a, b))
minus_square = _pairwise(
    lambda builder, total, a: _plus_product(builder, total, builder.fneg(a), a)
)
minus = _pairwise(lambda builder, a, b: builder.fsub(a, b))
least = _pairwise(_least)
greatest = _pairwise(_greatest)
plus_square = _pairwise(lambda builder, total, step: _plus_product(builder, total, step, step))
plus_product = operation(_LANES(_LANES, _LANES, _LANES))(_plus_product)
spread = operation(_LANES(types.float32))(lambda builder, value: repeated(builder, value, LANES))


@operation(_LANES(_LANES))
def root(builder: Any, lanes: Any) -> Any:
    """The square roots, and 0 for what has none."""
    return _call(builder, "sqrt", _greatest(builder, lanes, ir.Constant(lanes.type, None)))


@operation(types.UniTuple(_LANES, 2)(*[_LANES] * 4))
def keep_lower(builder: Any, best: Any, best_mark: Any, value: Any, mark: Any) -> Any:
    """Each lane's lower value, and the mark that goes with it. A tie keeps the first."""
    marks = builder.select(builder.fcmp_ordered("<", value, best), mark, best_mark)
    return cgutils.pack_array(builder, [_least(builder, value, best), marks])


@operation(_LANES(ARRAY, types.int64))
def load(builder: Any, array: Any, start: Any) -> Any:
    """Sixteen values from a flat position of an array."""
    vector = ir.VectorType(array.type.pointee, LANES)
    return builder.load(address(builder, array, start, vector), align=4)


@operation(types.void(ARRAY, types.int64, _LANES))
def store(builder: Any, array: Any, start: Any, lanes: Any) -> None:
    builder.store(lanes, address(builder, array, start, lanes.type), align=4)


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
