"""Arithmetic on bands. Python's parser reads a formula, and nothing in it is ever run as code."""

import ast
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.limits import MAX_FORMULA_DEPTH, MAX_FORMULA_LENGTH, MAX_PIXEL_MAGNITUDE
from rsclust.core.parts import require

_Operation = Callable[..., Any]
_Compute = Callable[[Sequence[np.ndarray]], Any]
_OPERATORS: dict[type, _Operation] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
# Each function, with the number of values that it takes.
_FUNCTIONS: dict[tuple[str, int], _Operation] = {
    ("abs", 1): np.abs,
    ("sqrt", 1): np.sqrt,
    ("ln", 1): np.log,
    ("log10", 1): np.log10,
    ("min", 2): np.minimum,
    ("max", 2): np.maximum,
    ("clip", 3): np.clip,
}
_ALLOWED = (
    "use bands, numbers, brackets, + - * / **, abs(x), sqrt(x), ln(x), log10(x), min(x, y), "
    "max(x, y) and clip(x, low, high), and put quotes round a band name that is not one word"
)


class Formula(NamedTuple):
    """`compute` takes a plane for each of the `bands`, which are in the order of first mention."""

    bands: tuple[str, ...]
    compute: _Compute


@functools.lru_cache(256)
def parse_formula(text: str) -> Formula:
    """Raises a ValueError that says what is wrong."""
    require(len(text) <= MAX_FORMULA_LENGTH, f"it has over {MAX_FORMULA_LENGTH} characters")
    # The parser would pass over a comment, and read escapes in quotes.
    if stray := re.search(r"[^\w\s.,()*/+-]", re.sub(r""""[^"\\]*"|'[^'\\]*'""", "", text)):
        raise ValueError(f"{stray[0]} is not allowed; {_ALLOWED}")
    try:
        tree = ast.parse(text, mode="eval")
    except (SyntaxError, MemoryError, RecursionError):
        raise ValueError(f"it cannot be read; {_ALLOWED}") from None
    bands: dict[str, int] = {}
    compute = _compiled(tree.body, bands, 1)
    require(bands, "it uses no band; write band 1 as b1")
    return Formula(tuple(bands), compute)


def _compiled(node: ast.expr, bands: dict[str, int], depth: int) -> _Compute:
    """Adds the bands that it meets to `bands`."""
    require(depth <= MAX_FORMULA_DEPTH, f"it is over {MAX_FORMULA_DEPTH} operations deep")
    match node:
        case ast.Name(id=name) | ast.Constant(value=str(name)):
            position = bands.setdefault(name, len(bands))
            return lambda planes: planes[position]
        case ast.Constant(value=int(value) | float(value)) if not isinstance(value, bool):
            require(value < MAX_PIXEL_MAGNITUDE, "a number in it is too large")
            number = np.float32(value)
            return lambda planes: number
        case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
            operation, operands = _OPERATORS[type(sign)], [left, right]
        case ast.UnaryOp(unary, operand) if type(unary) in _OPERATORS:
            operation, operands = _OPERATORS[type(unary)], [operand]
        case ast.Call(ast.Name(id=name), given, []) if (name.lower(), len(given)) in _FUNCTIONS:
            operation, operands = _FUNCTIONS[name.lower(), len(given)], given
        case _:
            raise ValueError(f"it is not plain arithmetic; {_ALLOWED}")
    parts = [_compiled(operand, bands, depth + 1) for operand in operands]
    return lambda planes: operation(*(part(planes) for part in parts))
