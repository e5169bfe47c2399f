"""Whole jobs on one scene: fit or load a model, write the map, publish it with its records."""

import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from rsclust.core.errors import InputError
from rsclust.core.settings import Execution, Layers, Output, Reading
from rsclust.core.version import __version__
from rsclust.core.workers import Progress, no_progress
from rsclust.io.inputs import open_scene
from rsclust.io.publish import Publication, check_targets
from rsclust.io.scene import Scene
from rsclust.kernels.jit import load_compiler_in_background
from rsclust.model.file import encode_model, model_id
from rsclust.model.model import Model
from rsclust.model.suitability import require_same_units
from rsclust.pipeline import reporting
from rsclust.pipeline.blocks import Engine, start_engine
from rsclust.pipeline.fitting import (
    FitOptions,
    Fitted,
    fit_model,
    load_model,
    make_recipe,
    no_valid_pixels,
    sample_sizes,
    start_model_path,
)
from rsclust.pipeline.labelling import Rasters, write_map
from rsclust.pipeline.sampling import draw_sample
from rsclust.report.run import RunReport, as_json


class Delivery(NamedTuple):
    """Where a run's results go and how it runs. `command` is the line that repeats it."""

    output: Output
    layers: Layers = Layers()
    execution: Execution = Execution()
    progress: Progress = no_progress
    command: str = ""
    other_inputs: tuple[str, ...] = ()


class _Files(NamedTuple):
    rasters: Rasters
    model: Path
    report: Path

    @classmethod
    def of(cls, delivery: Delivery) -> "_Files":
        layers = (delivery.layers.membership, delivery.layers.confidence)
        path = output_path(delivery.output)
        rasters = Rasters(path, *(geotiff_path(layer) if layer else None for layer in layers))
        return cls(rasters, path.with_suffix(".model.json"), path.with_suffix(".report.json"))

    def targets(self) -> list[Path]:
        return [self.model, self.report, *self.rasters.targets()]


def geotiff_path(text: str) -> Path:
    if Path(text).suffix.lower() not in (".tif", ".tiff"):
        raise InputError(f"{text} would be a GeoTIFF; give it a name that ends in .tif.")
    return Path(text).expanduser()


def output_path(output: Output) -> Path:
    if output.output is None:
        raise InputError("There is nowhere to write; add -o MAP.tif.")
    return geotiff_path(output.output)


def classify(inputs: list[str], options: FitOptions, delivery: Delivery) -> RunReport:
    """Fit a method on a scene and write its map."""
    started, files = time.perf_counter(), _Files.of(delivery)
    with (
        start_engine(delivery.execution, delivery.progress) as engine,
        open_scene(inputs, options.reading) as scene,
    ):
        read = [*scene.files(), *delivery.other_inputs, start_model_path(options.method) or ""]
        check_targets(files.targets(), read, delivery.output.overwrite)
        with Publication(files.targets()) as publication:
            fitted = fit_scene(scene, options, engine)
            report = _deliver(scene, fitted.model, fitted, files, publication, delivery, engine)
            report.settings = {
                key: value for group in options for key, value in group.as_dict().items()
            }
            return _publish(report, files, publication, started)


def fit_scene(scene: Scene, options: FitOptions, engine: Engine) -> Fitted:
    load_compiler_in_background()
    recipe = make_recipe(scene, options)
    scene.keep_decoded(True)
    size = sample_sizes(recipe, options)[0]
    sample = draw_sample(scene, recipe, size, options.sampling.seed, engine)
    scene.keep_decoded(False)
    if not sample.measured.size:
        raise no_valid_pixels(scene.name)
    return fit_model(recipe, sample.measured, options, engine)


def apply(model_path: str, inputs: list[str], reading: Reading, delivery: Delivery) -> RunReport:
    """Write a scene's map with a saved model."""
    started, files, model = time.perf_counter(), _Files.of(delivery), load_model(model_path)
    if reading.nodata is None:
        reading = msgspec.structs.replace(reading, nodata=model.recipe.nodata)
    with (
        start_engine(delivery.execution, delivery.progress) as engine,
        open_scene(inputs, reading, model.recipe) as scene,
    ):
        # Relabelling under the model's own name leaves the model file as it is.
        targets = [
            path for path in files.targets() if not _same_file(path, files.model, model_path)
        ]
        read = [*scene.files(), *delivery.other_inputs, model_path]
        check_targets(targets, read, delivery.output.overwrite)
        with Publication(targets) as publication:
            report = _deliver(scene, model, None, files, publication, delivery, engine)
            report.settings = reading.as_dict()
            return _publish(report, files, publication, started)


def _same_file(target: Path, model_target: Path, model_path: str) -> bool:
    return target == model_target and target.exists() and target.samefile(model_path)


def _deliver(
    scene: Scene,
    model: Model,
    fitted: Fitted | None,
    files: _Files,
    publication: Publication,
    delivery: Delivery,
    engine: Engine,
) -> RunReport:
    mapped = write_map(scene, model, files.rasters, publication, engine)
    record = reporting.scene_record(scene, model, mapped)
    if not record.valid_pixels:
        raise no_valid_pixels(scene.name)
    if fitted is None:
        require_same_units(scene.name, model, mapped.spectra)
    classes = reporting.class_records(model.legend, mapped.tally.pixels, mapped.tally.hectares)
    evidence = fitted or mapped
    reporting.add_spectra(classes, evidence.spectra, evidence.classes)
    publication.write(files.model, encode_model(model))
    notes = [*scene.notes, *reporting.masking_notes(mapped.left_out)]
    return RunReport(
        version=__version__,
        command=delivery.command,
        method=model.provenance.method,
        model_id=model_id(model),
        map=str(files.rasters.map),
        settings={},
        scene=record,
        fit=reporting.fit_record(fitted) if fitted else None,
        classes=classes,
        notes=notes + (fitted.diagnostics.notes if fitted else []),
        seconds=0,
    )


def _publish(
    report: RunReport, files: _Files, publication: Publication, started: float
) -> RunReport:
    report.seconds = round(time.perf_counter() - started, 3)
    publication.write(files.report, as_json(report))
    publication.commit()
    return report
