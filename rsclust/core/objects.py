"""Notebooks: telling their objects apart without importing any package, and showing results."""

import sys
from collections.abc import Callable
from typing import Any, Self

# Pages are drawn in a layer above most results, so `api` says how.
renderers: list[Callable[[Any], str]] = []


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
    def of(cls, value: Any, role: str, position: int = 0) -> Self:
        """`position` counts from 1 in a list."""
        held = cls(f"the {role} {type(value).__name__}" + f" {position}" * bool(position))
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


def html_of(result: Any) -> str | None:
    return renderers[0](result) if renderers else None


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str | None:
        return html_of(self)
