"""Lists of names, cut to fit a message."""

from collections.abc import Iterable, Sequence


def first_few(items: Iterable[object], most: int = 6) -> str:
    """As "a, b, ...", where the number left out does not matter."""
    words = [str(item) for item in items]
    return ", ".join(words if len(words) <= most else [*words[:most], "..."])


def some_of(names: Sequence[str], most: int = 6) -> str:
    """As "a, b and 3 more"."""
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
