"""The geometry of line charts, which a template draws as SVG."""

import math
from collections.abc import Sequence

from msgspec import Struct

from rsclust.core.diagnostics import Curve

_TOP, _BOTTOM_MARGIN, _RIGHT_MARGIN = 22, 44, 24
_LETTER_WIDTH = 7
_MOST_DOTS = 16
_INK = "#1f5f8b"


class Series(Struct):
    name: str
    colour: str
    y: Sequence[float | None]


class Chart(Struct, kw_only=True):
    """In SVG units. `texts` are (style, x, y, text) and `paths` are (style, colour, path, name)."""

    title: str
    width: int
    height: int
    texts: list[tuple[str, float, float, str]]
    paths: list[tuple[str, str, str, str]]


def nice_ticks(low: float, high: float, whole: bool = False) -> list[tuple[float, str]]:
    """Round values that span low to high, with labels that tell them apart."""
    if high - low <= 1e-12 * max(abs(low), abs(high), 1e-200):
        margin = 1 if whole else abs(low) / 10 or 1
        low, high = low - margin, high + margin
    rough = max((high - low) / 6, 1 if whole else 0)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough * 0.999)
    first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
    values = [count * step for count in range(first, last + 1)]
    finest = math.floor(math.log10(step) + 1e-9)
    coarsest = math.floor(math.log10(max(map(abs, values))) + 1e-9)
    plain = -5 < coarsest < 9
    style = f",.{max(0, -finest)}f" if plain else f".{coarsest - finest}e"
    return [(value, format(value, style) if value else "0") for value in values]


def _known(x: Sequence[float], y: Sequence[float | None]) -> list[tuple[float, float]]:
    return [(a, b) for a, b in zip(x, y, strict=True) if b is not None and math.isfinite(b)]


def line_chart(
    title: str,
    x: Sequence[float],
    series: Sequence[Series],
    labels: tuple[str, str],
    *,
    names: Sequence[str] = (),
    chosen: float | None = None,
    size: tuple[int, int] = (440, 260),
) -> Chart | None:
    """None where there is nothing to draw. `names` take the place of numbers along the x axis."""
    lines = [_known(x, entry.y) for entry in series]
    values = [y for line in lines for _, y in line]
    if not values:
        return None
    width, height = size
    y_ticks = nice_ticks(min(values), max(values))
    left = 30 + _LETTER_WIDTH * max(len(label) for _, label in y_ticks)
    right, bottom = width - _RIGHT_MARGIN, height - _BOTTOM_MARGIN
    if names:
        needed = len(names) * _LETTER_WIDTH * (2 + max(map(len, names)))
        x_ticks = list(zip(x, names, strict=True))[:: math.ceil(needed / (right - left))]
        start, end = min(x) - 0.4, max(x) + 0.4
    else:
        x_ticks = nice_ticks(min(x), max(x), whole=all(value % 1 == 0 for value in x))
        start, end = x_ticks[0][0], x_ticks[-1][0]

    def across(value: float) -> float:
        return round(left + (right - left) * (value - start) / (end - start), 1)

    def up(value: float) -> float:
        low, high = y_ticks[0][0], y_ticks[-1][0]
        return round(bottom - (bottom - _TOP) * (value - low) / (high - low), 1)

    texts = [("x", across(value), bottom + 18.0, label) for value, label in x_ticks]
    texts += [("y", left - 7, up(value) + 4, label) for value, label in y_ticks]
    texts += [("x", (left + right) / 2, height - 6, labels[0])]
    texts += [("upright", -(_TOP + bottom) / 2, 12, labels[1])]
    grid = "".join(f"M{left} {up(value)}H{right}" for value, _ in y_ticks)
    axis = f"M{left} {bottom}H{right}" + "".join(f"M{across(at)} {bottom}v4" for at, _ in x_ticks)
    paths = [("rule", "#e3e7eb", grid, ""), ("rule", "#8a949e", axis, "")]
    for entry, line in zip(series, lines, strict=True):
        points = [f"{across(a)} {up(b)}" for a, b in line]
        marks = [("line", "M" + "L".join(points))] if len(points) > 1 else []
        if len(points) <= _MOST_DOTS:
            marks.append(("dots", "".join(f"M{point}h0" for point in points)))
        # An edge keeps pale class colours visible on white.
        paths += [(f"{style} edge", "#55606b", path, "") for style, path in marks]
        paths += [(style, entry.colour, path, entry.name) for style, path in marks]
    if chosen is not None:
        paths.append(("rule chosen", "#b4530a", f"M{across(chosen)} {_TOP}V{bottom}", ""))
        texts.append(("x", across(chosen), _TOP - 9, f"chosen: {chosen:g}"))
    return Chart(title=title, width=width, height=height, texts=texts, paths=paths)


def curve_chart(curve: Curve) -> Chart | None:
    series, labels = [Series(curve.y_label, _INK, curve.y)], (curve.x_label, curve.y_label)
    return line_chart(curve.title, curve.x, series, labels, chosen=curve.chosen)
