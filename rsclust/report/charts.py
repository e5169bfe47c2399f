"""The geometry of charts, which a template draws as SVG."""

import math
from collections.abc import Sequence

from msgspec import Struct

from rsclust.core.diagnostics import Curve, Scatter
from rsclust.report.maps import ClassRecord

_TOP, _BOTTOM_MARGIN, _RIGHT_MARGIN = 22, 44, 24
_LETTER_WIDTH = 7
# A chart shows `few` labels along its x axis until it is wide enough for `many`.
_LEAST_WIDTHS = {"few": 330, "many": 660}
_MOST_DOTS = 16
_INK = "#1f5f8b"


class Line(Struct):
    name: str
    colour: str
    y: Sequence[float | None]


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


class Chart:
    """Axes and a grid to draw on, and the way from values to places in SVG units.

    `texts` are (style, x, y, text) and `paths` are (style, colour, path, name). Places across run
    from the y axis to `span`, which a page stretches to its own width.
    """

    def __init__(
        self,
        title: str,
        x: Sequence[float],
        y: Sequence[float],
        labels: tuple[str, str],
        size: tuple[int, int],
        names: Sequence[str] = (),
    ) -> None:
        self.title = title
        self.width, self.height = width, height = size
        y_ticks = nice_ticks(min(y), max(y))
        self.left = left = 30 + _LETTER_WIDTH * max(len(label) for _, label in y_ticks)
        self.span, self.bottom = span, bottom = (
            width - left - _RIGHT_MARGIN,
            height - _BOTTOM_MARGIN,
        )
        if names:
            x_ticks, start, end = list(zip(x, names, strict=True)), min(x) - 0.4, max(x) + 0.4
        else:
            x_ticks = nice_ticks(min(x), max(x), whole=all(value % 1 == 0 for value in x))
            start, end = x_ticks[0][0], x_ticks[-1][0]
        self._across = start, span / (end - start)
        self._up = bottom, y_ticks[0][0], (_TOP - bottom) / (y_ticks[-1][0] - y_ticks[0][0])

        self.texts: list[tuple[str, float | str, float, str]] = []
        for style, room in _LEAST_WIDTHS.items():
            fitting = self._fitting(x_ticks, (room - left - _RIGHT_MARGIN) / span)
            self.texts += [(style, self.share(value), bottom + 18, text) for value, text in fitting]
        self.texts += [("y", -7, self.up(value) + 4, label) for value, label in y_ticks]
        self.texts += [("x", "50%", height - 6, labels[0])]
        self.texts += [("upright", -(_TOP + bottom) / 2, 12 - left, labels[1])]
        grid = "".join(f"M0 {self.up(value)}H{span}" for value, _ in y_ticks)
        marks = "".join(f"M{self.across(value)} {bottom}v4" for value, _ in fitting)
        self.paths = [
            ("rule", "#e3e7eb", grid, ""),
            ("rule", "#8a949e", f"M0 {bottom}H{span}{marks}", ""),
        ]

    def _fitting(self, ticks: list[tuple[float, str]], scale: float) -> list[tuple[float, str]]:
        """Those whose labels neither touch nor leave the chart, when it is drawn at this scale."""
        half = _LETTER_WIDTH * (1 + max(len(label) for _, label in ticks)) / 2
        kept, free = [], -float(self.left)
        for tick in ticks:
            middle = self.across(tick[0]) * scale
            if free <= middle - half and middle + half <= self.span * scale + _RIGHT_MARGIN:
                kept.append(tick)
                free = middle + half
        return kept

    def across(self, value: float) -> float:
        return round((value - self._across[0]) * self._across[1], 1)

    def share(self, value: float) -> str:
        return f"{self.across(value) / self.span:.2%}"

    def up(self, value: float) -> float:
        return round(self._up[0] + (value - self._up[1]) * self._up[2], 1)

    def point(self, x: float, y: float) -> str:
        return f"{self.across(x)} {self.up(y)}"


def line_chart(
    title: str,
    x: Sequence[float],
    series: Sequence[Line],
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
    chart = Chart(title, x, values, labels, size, names)
    for entry, line in zip(series, lines, strict=True):
        points = [chart.point(*point) for point in line]
        marks = [("line", "M" + "L".join(points))] if len(points) > 1 else []
        if len(points) <= _MOST_DOTS:
            marks.append(("dots", "".join(f"M{point}h0" for point in points)))
        # An edge keeps pale class colours visible on white.
        chart.paths += [(f"{style} edge", "#55606b", path, "") for style, path in marks]
        chart.paths += [(style, entry.colour, path, entry.name) for style, path in marks]
    if chosen is not None:
        across = chart.across(chosen)
        chart.paths.append(("rule chosen", "#b4530a", f"M{across} {_TOP}V{chart.bottom}", ""))
        chart.texts.append(("x", chart.share(chosen), _TOP - 9, f"chosen: {chosen:g}"))
    return chart


def scatter_chart(scatter: Scatter, classes: Sequence[ClassRecord]) -> Chart:
    """Pixels in the colours of their classes. The scatter's clusters are map values."""
    x, y = scatter.points.tolist()
    for x0, y0, x1, y1 in scatter.lines:
        x, y = [*x, x0, x1], [*y, y0, y1]
    chart = Chart(scatter.title, x, y, (scatter.x_label, scatter.y_label), (560, 420))
    for entry in classes:
        points = scatter.points.T[scatter.clusters == entry.code].tolist()
        if dots := "".join(f"M{chart.point(*point)}h0" for point in points):
            chart.paths.append(("dots fine", entry.colour, dots, entry.name))
    drawn = "".join(f"M{chart.point(*line[:2])}L{chart.point(*line[2:])}" for line in scatter.lines)
    for a, b, radius in scatter.circles:
        wide, high = chart.across(a + radius) - chart.across(a), chart.up(b) - chart.up(b + radius)
        arcs = (f"a{wide:.1f} {high:.1f} 0 0 0 {side * wide:.1f} 0" for side in (2, -2))
        drawn += f"M{chart.point(a - radius, b)}{''.join(arcs)}"
    chart.paths.append(("rule", "#222b33", drawn, ""))
    return chart


def curve_chart(curve: Curve) -> Chart | None:
    series, labels = [Line(curve.y_label, _INK, curve.y)], (curve.x_label, curve.y_label)
    return line_chart(curve.title, curve.x, series, labels, chosen=curve.chosen)
