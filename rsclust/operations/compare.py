"""`compare`: several methods on one scene, ranked."""

import math
import tempfile
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from msgspec import Struct

from rsclust.accuracy.separability import Validity, validity
from rsclust.core.errors import Note, OptionError
from rsclust.fitting.model import FitOptions, make_recipe
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.classify import Classify
from rsclust.readers.source import Inputs
from rsclust.report import html
from rsclust.report.html import Section
from rsclust.report.maps import legend_of
from rsclust.report.results import Report, notes_of
from rsclust.report.run import RunReport
from rsclust.report.text import Rows, counted, decimal, field_used, percent, table
from rsclust.report.viewer import Pictures, map_picture
from rsclust.run.operation import Files
from rsclust.run.runner import run, run_on_scene, sources_of
from rsclust.scenes.blocks import Engine
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Labels
from rsclust.settings.job import Job
from rsclust.settings.methods import Method, MethodList
from rsclust.settings.output import Comparing, Output

_PICTURE_PIXELS = 640 * 640


class Ranked(Struct, kw_only=True):
    """One method's result in a `Comparison`.

    Attributes:
        method: The method's name.
        classes: How many classes its map has.
        overall_accuracy, average_accuracy, kappa: As in `Statement`, or None without a reference.
        match: How its map values were paired with the reference classes.
        validity: Measures of how compact its clusters are, such as the `silhouette`.
        seconds: How long it took.
        map: The path of its map, if that was kept.
    """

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
    """The ranking that `compare` made.

    Attributes:
        methods: A `Ranked` for each method, from best to worst.
        ranked_by: "overall accuracy", or "silhouette" if there is nothing to assess on.
        samples: How many pixels the maps were assessed on.
        scene, page: The scene's name, and the path of the page that shows the maps.
        training_field, reference_field: The fields that held the classes.
        command: The command that repeats the run.
    """

    scene: str
    command: str
    page: str
    ranked_by: str
    samples: int | None
    reference_field: str | None = None
    training_field: str | None = None
    methods: list[Ranked]
    notes: list[Note]

    def text(self) -> str:
        heading = f"{self.scene}: ranked by {self.ranked_by}; the maps are in {self.page}"
        return "\n".join([heading, *self._label_lines(), "", table(self._rows(), left=2)])

    def html(self) -> str:
        return html.table_page(f"Methods by {self.ranked_by}", self._rows(), self.notes)

    def html_with_maps(self, runs: Sequence[tuple[RunReport, Pictures]]) -> str:
        """`runs` are in the order of the ranking."""
        first = runs[0][1]
        height, width = first.codes.shape
        step = math.ceil(math.sqrt(height * width / _PICTURE_PIXELS))
        style = "wide" if width > 2.5 * height else ""
        figures = [(style, first.layers[0].picture(), first.layers[0].colours)]
        for rank, (entry, (report, pictures)) in enumerate(zip(self.methods, runs, strict=True), 1):
            colours = [found.colour for found in report.classes]
            source = map_picture(pictures.codes[::step, ::step], legend_of(report.classes), colours)
            score = "" if entry.overall_accuracy is None else f", {percent(entry.overall_accuracy)}"
            figures.append((f"{style} crisp", source, f"{rank}. {entry.method}{score}"))
        named = [report.classes for report, _ in runs if report.training]
        labels = [("text", f"{line}.") for line in self._label_lines()]
        sections: list[Section] = [
            ("Ranking", [*labels, html.table(self._rows())]),
            ("Maps", [("pictures", figures), ("key", named[0] if named else None)]),
            html.cautions(self.notes),
        ]
        details = [html.remarks(self.notes), ("Repeat this run", [("command", self.command)])]
        best = self.methods[0]
        answer = [
            f"Of {counted(len(runs), 'method')}, {best.method} ranks first by {self.ranked_by}."
        ]
        if best.overall_accuracy is not None and self.samples:
            right = percent(best.overall_accuracy)
            answer.append(f"It agrees with {right} of the {self.samples:,} reference samples.")
        title = Path(self.scene).name
        return html.page(title, "Comparison of methods", [], sections, answer, details)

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


def compare(inputs: Inputs, job: Job, methods: Sequence[Method] = ()) -> Comparison:
    settings, methods = job[Comparing], methods or job[MethodList].made()
    page = Path(settings.output or Path(settings.out_dir or ".", "compare.html"))
    if page.suffix.lower() not in (".html", ".htm"):
        raise OptionError(
            f"{page} would be a web page; end it in .html, and keep maps with --out-dir."
        )
    job.change(Comparing, output=str(page))
    first = Classify(_job_for(methods[0], methods, job))
    return run_on_scene(
        partial(_compare, inputs, methods), lambda: first.open(sources_of(first, inputs)), job
    )


def _compare(inputs: Inputs, methods: Sequence[Method], scene: Scene, job: Job, _: Engine) -> Files:
    for method in methods:  # One that does not suit the scene is refused before any has run.
        make_recipe(scene, FitOptions.of(_job_for(method, methods, job)))
    scene.close()
    load_linker_in_background().join()
    settings, commands, results = job[Comparing], [method.command for method in methods], []
    with tempfile.TemporaryDirectory() as scratch:
        for number, method in enumerate(methods):
            repeats = commands[:number].count(method.command)
            name = f"{method.command}-{repeats + 1}" if repeats else method.command
            target = str(Path(settings.out_dir or scratch, f"{name}.tif"))
            own = _job_for(method, methods, job).adding(
                Output(output=target, overwrite=settings.overwrite)
            )
            report = run(operation := Classify(own), inputs)
            entry = _entry(name, report, operation, target if settings.out_dir else None)
            results.append((entry, report, operation.pictures))
    notes = _pooled_notes({entry.method: notes_of(report) for entry, report, _ in results})
    results.sort(key=lambda result: _rank(result[0]))
    if not (accuracy := results[0][1].accuracy):
        said = "Without a reference, scores show only how compact the clusters are."
        notes.append(Note(said, "no-reference"))
    comparison = Comparison(
        scene=scene.name,
        command=job.command,
        page=str(settings.output),
        ranked_by="overall accuracy" if accuracy else "silhouette",
        samples=accuracy.samples if accuracy else None,
        reference_field=accuracy.reference_field if accuracy else None,
        training_field=next((r.training.field for _, r, _ in results if r.training), None),
        methods=[entry for entry, _, _ in results],
        notes=notes,
    )
    yield Path(comparison.page), comparison.html_with_maps([result[1:] for result in results])
    return comparison


def _pooled_notes(by_method: Mapping[str, list[Note]]) -> list[Note]:
    """What all methods say is said once, and the rest under its method's name."""
    shared = set.intersection(*map(set, by_method.values()))
    notes = (
        note if note in shared else note.reworded(f"{name}: {note}")
        for name, own in by_method.items()
        for note in own
    )
    return list(dict.fromkeys(notes))


def _job_for(method: Method, methods: Sequence[Method], job: Job) -> Job:
    """--checked-field goes to the methods that can use it, and is refused only if none can."""
    own = job.adding(method)
    if not method.sets_labels_aside and any(other.sets_labels_aside for other in methods):
        own.change(Labels, checked_field=None)
    return own


def _entry(name: str, report: RunReport, operation: Classify, path: str | None) -> Ranked:
    entry = Ranked(method=name, classes=len(report.classes), seconds=report.seconds, map=path)
    if accuracy := report.accuracy:
        entry.overall_accuracy = accuracy.overall_accuracy
        entry.average_accuracy = accuracy.average_accuracy
        entry.kappa, entry.match = accuracy.kappa, accuracy.match
    else:
        # One space for all methods, whatever each clustered in.
        spectra, classes = operation.spread
        centred = spectra - spectra.mean(axis=1, keepdims=True)
        standard = centred / (spectra.std(axis=1, keepdims=True) + 1e-30)
        entry.validity = validity(standard.astype(np.float32), classes)
    return entry


def _rank(entry: Ranked) -> tuple[float, float]:
    """The best score first and, among equals, the quickest."""
    score = entry.overall_accuracy
    if score is None:
        score = entry.validity.silhouette if entry.validity else -np.inf
    return -score, entry.seconds
