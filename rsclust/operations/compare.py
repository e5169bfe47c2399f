"""`compare`: several methods on one scene, ranked."""

import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from rsclust.accuracy.separability import validity
from rsclust.core.errors import InputError
from rsclust.fitting.model import FitOptions, make_recipe
from rsclust.kernels.jit import load_linker_in_background
from rsclust.operations.classify import Classify
from rsclust.readers.source import Inputs
from rsclust.report.comparison import Comparison, Ranked
from rsclust.report.results import notes_of
from rsclust.report.run import RunReport
from rsclust.run.operation import Files
from rsclust.run.runner import run, run_on_scene, sources_of
from rsclust.scenes.blocks import Engine
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Labels
from rsclust.settings.job import Job
from rsclust.settings.methods import Method, MethodList
from rsclust.settings.output import Comparing, Output


def compare(inputs: Inputs, job: Job, methods: Sequence[Method] = ()) -> Comparison:
    settings, methods = job[Comparing], methods or job[MethodList].made()
    page = Path(settings.output or Path(settings.out_dir or ".", "compare.html"))
    if page.suffix.lower() not in (".html", ".htm"):
        raise InputError(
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
    said = {entry.method: notes_of(report) for entry, report, _ in results}
    notes = [
        note if all(note in others for others in said.values()) else type(note)(f"{name}: {note}")
        for name, own_notes in said.items()
        for note in own_notes
    ]
    results.sort(key=lambda result: _rank(result[0]))
    if not (accuracy := results[0][1].accuracy):
        notes.append("Without a reference, scores show only how compact the clusters are.")
    comparison = Comparison(
        scene=scene.name,
        command=job.command,
        page=str(settings.output),
        ranked_by="overall accuracy" if accuracy else "silhouette",
        samples=accuracy.samples if accuracy else None,
        reference_field=accuracy.reference_field if accuracy else None,
        training_field=next((r.training.field for _, r, _ in results if r.training), None),
        methods=[entry for entry, _, _ in results],
        notes=list(dict.fromkeys(notes)),
    )
    yield Path(comparison.page), comparison.html_with_maps([result[1:] for result in results])
    return comparison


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
