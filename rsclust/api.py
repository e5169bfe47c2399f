"""The Python interface, of which the commands are thin callers.

Functions take any number of settings objects, in any order; their fields are the command line's
options. Imagery is a path, a list of paths, an array (bands, rows, columns) or an xarray object.
Without `Output`, a function that makes a raster returns it as an array or DataArray.
Expected failures raise `RsclustError`. Each
function imports its work when called, so importing this is quick.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from rsclust.core.display import renderers
from rsclust.core.errors import Caution, InputError, RsclustWarning
from rsclust.settings.commands import COMMANDS
from rsclust.settings.fields import Settings
from rsclust.settings.job import Caller, Job
from rsclust.settings.maps import Polygonizing, Recoding, SampleDesign, Smoothing, Zonal
from rsclust.settings.methods import Method, MethodList
from rsclust.settings.output import Layers, Output
from rsclust.settings.reading import Normalizing, Reading, Suitability

if TYPE_CHECKING:
    from rsclust.accuracy.statement import Statement
    from rsclust.model.model import Model
    from rsclust.readers.arrays import RasterArray, RasterLike
    from rsclust.readers.source import FilePath, Inputs
    from rsclust.report.batch import BatchReport
    from rsclust.report.change import ChangeReport
    from rsclust.report.comparison import Comparison
    from rsclust.report.polygons import PolygonReport
    from rsclust.report.run import EditReport, RunReport
    from rsclust.report.zonal import ZonalReport

Given = Settings | Caller
Result = TypeVar("Result")


def _html(result: object) -> str:
    from rsclust.report.notebook import fragment

    return fragment(result)


renderers.append(_html)


def _job(command: str, *given: Given, without: Sequence[type[Settings]] = ()) -> Job:
    return _staged(Job(given, [g for g in COMMANDS[command].groups if g not in without]))


def _staged(job: Job) -> Job:
    from rsclust.run.objects import stage_rasters

    stage_rasters(job)
    return job


def _like(given: object, result: Any) -> Any:
    """A raster in memory becomes a DataArray where an xarray object was given."""
    from rsclust.run.objects import like

    return like(given, result)


def _command_of(method: Method) -> str:
    if not isinstance(method, Method):
        raise TypeError(f"the method must be an object such as KMeans(classes=8), not {method!r}")
    return method.command


def _warned(job: Job, result: Result) -> Result:
    """What a command prints even under --quiet is a warning here."""
    from rsclust.report.results import failures_of, notes_of

    if job.caller is None:
        doubts = [str(note) for note in notes_of(result) if isinstance(note, Caution)]
        for message in [*doubts, *failures_of(result)]:
            warnings.warn(message, RsclustWarning, stacklevel=3)
    return result


def fit(
    imagery: Inputs,
    method: Method,
    *settings: Given,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> Model:
    """Fit a model, and write nothing. Takes Reading, Features, Sampling and Labels.

    In a `training` array, masked and negative values are unlabelled or, if there are none, 0 is.
    """
    from rsclust.operations import classify

    job = _job(_command_of(method), method, *settings, without=(Output, Layers, Suitability))
    return _warned(job, classify.fit(imagery, training, job))


def predict(
    model: Model | FilePath, imagery: Inputs, *settings: Given, memberships: bool = False
) -> Any:
    """The class map as an array, with `model.legend.nodata` at missing pixels.

    An xarray object gives a DataArray, which is lazy if the object is chunked.
    Takes Reading, Normalizing, and Suitability, without which imagery unlike the fit is refused.
    With `memberships`, float32 (classes, rows, columns) in the legend's order, NaN where missing.
    """
    from rsclust.model.model import Model
    from rsclust.operations import classify

    job = _staged(Job(settings, [Reading, Normalizing, Suitability]))
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Model):
        raise TypeError(f"predict takes a model or its path first, not a {type(model).__name__}")
    return _like(imagery, _warned(job, classify.predict(model, imagery, memberships, job)))


def save_model(model: Model, path: FilePath, overwrite: bool = False) -> None:
    """Write a model file, which `load_model` and `rsclust apply` read."""
    from rsclust.model import file as model_file

    model_file.save_model(model, os.path.expanduser(path), overwrite)


def load_model(path: FilePath) -> Model:
    from rsclust.model import file as model_file

    return model_file.load_model(os.path.expanduser(path))


def classify(
    inputs: Inputs, method: Method, *settings: Given
) -> RunReport | BatchReport | RasterArray:
    """Fit, and write the map or batch with its records, as a method's command does.

    Takes Output, Layers, Reading, Features, Sampling, Labels and, for a batch, Suitability.
    """
    from rsclust.operations import classify

    job = _job(_command_of(method), method, *settings)
    return _like(inputs, _warned(job, classify.classify(inputs, job)))


def apply(
    model_path: FilePath, inputs: Inputs, *settings: Given
) -> RunReport | BatchReport | RasterArray:
    """Write a map or batch with a saved model.

    Takes Output, Layers, Reading, Normalizing, Reference and Suitability.
    """
    from rsclust.operations import classify

    if not isinstance(model_path, str | os.PathLike):
        raise TypeError("apply takes a model file; write one with save_model, or use predict")
    job = _job("apply", *settings)
    return _like(inputs, _warned(job, classify.apply(os.path.expanduser(model_path), inputs, job)))


def edit(
    maps: Inputs, change: Recoding | Smoothing, *settings: Given
) -> EditReport | BatchReport | RasterArray:
    """Recode or smooth class maps. Takes Output, Backdrop and MapReading."""
    from rsclust.operations import recode, smooth

    recoding = isinstance(change, Recoding)
    job = _job("recode" if recoding else "smooth", change, *settings)
    operation = (recode.Recode if recoding else smooth.Smooth)(job)
    return _like(maps, _warned(job, operation.run(maps, job)))


def decompose(inputs: Inputs, *settings: Given) -> dict[str, Any] | BatchReport | RasterArray:
    """Write a PolSAR decomposition. Takes Output, Decomposition and Reading."""
    from rsclust.operations.decompose import decompose

    job = _job("decompose", *settings)
    return _warned(job, decompose(inputs, job))


def change(
    before: Inputs, after: Inputs, *settings: Given
) -> ChangeReport | BatchReport | RasterArray:
    """Map the change between two class maps or two images. Takes Change, Output and Reading."""
    from rsclust.operations.change import change

    job = _job("change", *settings)
    return _like(before, _warned(job, change(before, after, job)))


def polygonize(maps: Inputs, polygons: Polygonizing, *settings: Given) -> PolygonReport:
    """Write the regions of a map, or of its tiles, as polygons, and count them. Takes MapReading."""
    from rsclust.operations.polygonize import polygonize

    job = _job("polygonize", polygons, *settings)
    return _warned(job, polygonize(maps, job))


def assess(
    class_map: RasterLike,
    reference: RasterLike | Sequence[RasterLike] | None = None,
    *settings: Given,
) -> Statement:
    """A map's accuracy statement. Takes Assessing, Area, Backdrop and MapReading. An array from
    `predict` is read as its map file would be; in any other map array, 0 is nodata."""
    from rsclust.operations.assess import assess

    job = _job("assess", *settings)
    return _warned(job, assess(class_map, reference, job))


def sample(class_map: RasterLike, design: SampleDesign, *settings: Given) -> dict[str, Any]:
    """Write a stratified random sample of a map's pixels, and describe it. Takes MapReading."""
    from rsclust.operations.sample import sample

    job = _job("sample", design, *settings)
    return _warned(job, sample(class_map, job))


def zonal(maps: Inputs, zones: Zonal, *settings: Given) -> ZonalReport:
    """The hectares of every class in every zone. Takes MapReading. Without an output, the report
    holds the table as `rows`."""
    from rsclust.operations.zonal import zonal

    job = _job("zonal", zones, *settings)
    return _warned(job, zonal(maps, job))


def compare(inputs: Inputs, methods: Sequence[Method], *settings: Given) -> Comparison:
    """Rank methods on one scene. Takes Comparing, Reading, Features, Sampling and Labels."""
    from rsclust.operations.compare import compare

    if not list(map(_command_of, methods)):
        raise InputError("There is nothing to compare; list methods, such as kmeans,gmm.")
    job = _job("compare", *settings, without=[MethodList])
    return _warned(job, compare(inputs, methods, job))


def info(paths: Inputs, *settings: Given) -> dict[str, Any]:
    """How a scene, class map or model is understood. Takes Reading."""
    from rsclust.operations.info import info

    job = _job("info", *settings)
    return _warned(job, info(paths, job))
