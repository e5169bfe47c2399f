"""Several methods on one scene, ranked: the record, its text and its page."""

import math
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from rsclust.accuracy.separability import Validity
from rsclust.report import html
from rsclust.report.html import Section
from rsclust.report.map_page import map_picture
from rsclust.report.records import Pictures
from rsclust.report.results import Report
from rsclust.report.run import RunReport
from rsclust.report.text import Rows, decimal, field_used, percent, table

_PICTURE_PIXELS = 640 * 640


class Ranked(Struct, kw_only=True):
    """One method's result. `match` says how its map values met the reference."""

    method: str
    classes: int
    seconds: float
    overall_accuracy: float | None = None
    average_accuracy: float | None = None
    kappa: float | None = None
    match: str | None = None
    validity: Validity | None = None
    map: str | None = None


class Comparison(Report, kw_only=True):
    """`methods` run from best to worst."""

    scene: str
    command: str
    page: str
    ranked_by: str
    samples: int | None
    reference_field: str | None = None
    training_field: str | None = None
    methods: list[Ranked]
    notes: list[str]

    def text(self) -> str:
        heading = f"{self.scene}: ranked by {self.ranked_by}; the maps are in {self.page}"
        return "\n".join([heading, *self._label_lines(), "", table(self._rows(), left=2)])

    def html(self) -> str:
        return html.table_page(f"Methods by {self.ranked_by}", self._rows(), self.notes)

    def html_with_maps(self, runs: Sequence[tuple[RunReport, Pictures]]) -> str:
        """`runs` are in the order of the ranking."""
        first = runs[0][1]
        assert first.imagery is not None
        height, width = first.codes.shape
        step = math.ceil(math.sqrt(height * width / _PICTURE_PIXELS))
        style = "wide" if width > 2.5 * height else ""
        figures = [(style, html.data_uri(first.imagery, "jpeg"), first.imagery_title)]
        for rank, (entry, (report, pictures)) in enumerate(zip(self.methods, runs, strict=True), 1):
            colours = [found.colour for found in report.classes]
            source = map_picture(pictures.codes[::step, ::step], report.classes, colours)
            score = "" if entry.overall_accuracy is None else f", {percent(entry.overall_accuracy)}"
            figures.append((f"{style} crisp", source, f"{rank}. {entry.method}{score}"))
        named = [report.classes for report, _ in runs if report.training]
        labels = [("text", f"{line}.") for line in self._label_lines()]
        sections: list[Section] = [
            ("Ranking", [*labels, html.table(self._rows()), ("notes", self.notes)]),
            ("Maps", [("pictures", figures), ("key", named[0] if named else None)]),
            ("Repeat this run", [("command", self.command)]),
        ]
        headline = [
            ["Methods", str(len(runs))],
            [f"Best by {self.ranked_by}", self.methods[0].method],
        ]
        headline += [["Samples", f"{self.samples:,}"]] if self.samples else []
        return html.page(Path(self.scene).name, "Comparison of methods", headline, sections)

    def _rows(self) -> Rows:
        heads = ["Overall", "Average", "Kappa"]
        if self.methods[0].overall_accuracy is None:
            heads = ["Silhouette", "Calinski-Harabasz", "Davies-Bouldin"]
        rows = [["Rank", "Method", "Classes", *heads, "Seconds"]]
        for rank, entry in enumerate(self.methods, 1):
            figures = str(entry.classes), *_scores(entry), f"{entry.seconds:.2f}"
            rows.append([str(rank), entry.method, *figures])
        return rows

    def _label_lines(self) -> list[str]:
        lines = []
        if self.training_field:
            lines.append(f"Trained on labels{field_used(self.training_field)}")
        if self.samples:
            field = field_used(self.reference_field)
            lines.append(f"Assessed on {self.samples:,} samples{field}")
        return lines


def _scores(entry: Ranked) -> list[str]:
    if entry.kappa is not None:
        shares = percent(entry.overall_accuracy), percent(entry.average_accuracy)
        return [*shares, decimal(entry.kappa)]
    if found := entry.validity:
        ratio = f"{found.calinski_harabasz:,.0f}"
        return [decimal(found.silhouette), ratio, decimal(found.davies_bouldin)]
    return ["-"] * 3
