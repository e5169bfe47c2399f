"""Telling a notebook's objects apart, without importing their packages."""

import sys
from typing import Any, Self


def _is_from(value: object, package: str, *kinds: str) -> bool:
    """Whoever holds such an object has imported its package."""
    module = sys.modules.get(package)
    return isinstance(value, tuple(getattr(module, k) for k in kinds if hasattr(module, k)))


def is_xarray(value: object) -> bool:
    return _is_from(value, "xarray", "DataArray", "Dataset")


def is_frame(value: object) -> bool:
    return _is_from(value, "geopandas", "GeoDataFrame", "GeoSeries")


def is_array(value: object) -> bool:
    return _is_from(value, "numpy", "ndarray") or is_xarray(value)


class InMemory(str):
    """An object that a setting holds in place of a path. As text, it is its name in messages."""

    value: Any

    @classmethod
    def of(cls, value: Any, role: str, place: int = 0) -> Self:
        """`place` counts from 1 in a list."""
        held = cls(f"the {role} {type(value).__name__}" + f" {place}" * bool(place))
        # Settings are frozen, and what was read of a frame is cached.
        held.value = value.copy(deep=is_frame(value))
        return held

    def __str__(self) -> str:
        return self

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other

    __hash__ = str.__hash__


def held_frame(path: object) -> Any:
    """The GeoDataFrame that stands for this path, or None."""
    return path.value if isinstance(path, InMemory) and is_frame(path.value) else None
