"""The base of a model's parts, and the check of the arrays in them."""

import numpy as np
from msgspec import Struct


class Part(
    Struct, frozen=True, dict=True, eq=False, forbid_unknown_fields=True, omit_defaults=True
):
    """Frozen data. `dict` gives cached properties a home, and arrays rule out `==`.

    Defaults are left out of files, so a field added later does not change an older model's id.
    """


def require(condition: object, message: str) -> None:
    """Raise the ValueError that the model reader reports together with its place in the file."""
    if not condition:
        raise ValueError(message)


def require_shape(name: str, array: np.ndarray, *shape: int | None) -> None:
    """Require a finite, non-empty array of this shape, where None stands for any length."""
    fits = array.ndim == len(shape) and all(
        length in (None, actual) for length, actual in zip(shape, array.shape, strict=True)
    )
    require(fits and array.size, f"{name} has the wrong shape {array.shape}")
    require((np.abs(array) < 1e38).all(), f"{name} holds a number that is out of range")
