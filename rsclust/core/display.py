"""Results that a notebook shows as tables and pictures."""

from collections.abc import Callable
from typing import Any

# Pages are drawn in a layer above most results, so `api` says how.
renderers: list[Callable[[Any], str]] = []


def html_of(result: Any) -> str | None:
    return renderers[0](result) if renderers else None


class Displayed:
    __slots__ = ()

    def _repr_html_(self) -> str | None:
        return html_of(self)
