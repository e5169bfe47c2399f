"""The steps that make what a rule sees from a block of pixels."""

from pkgutil import resolve_name
from typing import Any

# Each is an `OptionalStep` of this package, as "module:Class". They are applied in this order.
_OPTIONAL_STEPS: tuple[str, ...] = ()


def optional_steps() -> list[Any]:
    """The classes. They are imported only when asked for, which keeps `--help` quick."""
    return [resolve_name(f"{__name__}.{name}") for name in _OPTIONAL_STEPS]
