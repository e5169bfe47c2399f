"""What a fit has to say about itself, in a form that any report can show."""

from msgspec import Struct


class Curve(Struct, frozen=True):
    """A score against passes or class counts. `chosen` marks one x."""

    title: str
    x_label: str
    y_label: str
    x: list[float]
    y: list[float]
    chosen: float | None = None

    @classmethod
    def by_pass(cls, y_label: str, values: list[float], x_label: str = "pass") -> "Curve":
        passes: list[float] = list(range(1, len(values) + 1))
        return cls("Convergence", x_label, y_label, passes, [float(value) for value in values])


class Diagnostics(Struct, kw_only=True):
    """`converged` is None for a method that has no such test."""

    iterations: int = 0
    converged: bool | None = None
    figures: dict[str, object] = {}
    curves: list[Curve] = []
    notes: list[str] = []
