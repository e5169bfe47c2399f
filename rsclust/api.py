"""The Python interface, of which the commands are thin callers.

Functions take any number of settings objects, in any order; their fields are the command line's
options. Imagery is a path, a list of paths, an array (bands, rows, columns) or an xarray object.
A class map is a path, a list of tiles, a folder of tiles or of a batch, or an array.
Without `Output`, a function that makes a raster returns it as an array or DataArray.
Expected failures raise `RsclustError`. Each
function imports its work when called, so importing this is quick.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from rsclust.core.errors import OptionError, RsclustWarning, is_warning
from rsclust.core.objects import is_array, is_xarray, renderers
from rsclust.core.paths import with_home
from rsclust.operations import COMMANDS, Command
from rsclust.settings.fields import Settings
from rsclust.settings.fitting import Labels, Reference
from rsclust.settings.job import Caller, Job
from rsclust.settings.maps import Correcting, Recoding, SampleDesign, Smoothing, Zonal
from rsclust.settings.methods import Method
from rsclust.settings.output import Layers, Output, Suggesting
from rsclust.settings.reading import Suitability

if TYPE_CHECKING:
    from rsclust.accuracy.statement import Statement
    from rsclust.model.model import Model
    from rsclust.operations.compare import Comparison
    from rsclust.operations.polygonize import PolygonReport
    from rsclust.operations.zonal import ZonalReport
    from rsclust.readers.arrays import RasterArray, RasterLike
    from rsclust.readers.source import FilePath, Inputs
    from rsclust.report.batch import BatchReport
    from rsclust.report.change import ChangeReport
    from rsclust.report.results import EditReport
    from rsclust.report.run import RunReport

Given = Settings | Caller


def _html(result: object) -> str:
    from rsclust.report.notebook import fragment

    return fragment(result)


renderers.append(_html)


def _job(command: str, *given: Given, without: Sequence[type[Settings]] = ()) -> Job:
    from rsclust.readers.arrays import hold_rasters

    hold_rasters(job := Job(given, [g for g in COMMANDS[command].groups if g not in without]))
    return job


def run_command(name: str, arguments: Sequence[Any], settings: Sequence[Given], **more: Any) -> Any:
    """What every command and most functions come to."""
    job = _job(name, *settings)
    result = COMMANDS[name].function(*arguments, job, **more)
    return _delivered(result, job, arguments[name == "apply"], stacklevel=4)


def _delivered(result: Any, job: Job, imagery: Any = None, stacklevel: int = 3) -> Any:
    """What a command prints even under --quiet is a warning here. A raster in memory becomes a
    DataArray where an xarray object was given."""
    from rsclust.report.results import failures_of, notes_of

    if job.caller is None:
        for message in [*filter(is_warning, notes_of(result)), *failures_of(result)]:
            warnings.warn(message, RsclustWarning, stacklevel=stacklevel)
    if not (is_xarray(imagery) and hasattr(result, "grid")):
        return result
    from rsclust.readers.array_raster import axes_for
    from rsclust.run.data_arrays import from_result

    return from_result(result, axes_for(imagery))


def function_for(command: Command) -> Callable[..., Any]:
    """The function of a command that has none here. It takes the arguments, then the settings."""

    def function(*given: Any) -> Any:
        count = len(command.arguments)
        return run_command(command.name, given[:count], given[count:])

    function.__name__, function.__doc__ = command.name, command.text
    return function


def _command_of(method: Method) -> str:
    if not isinstance(method, Method):
        raise TypeError(f"the method must be an object such as KMeans(classes=8), not {method!r}")
    return method.command


def fit(
    imagery: Inputs,
    method: Method,
    *settings: Given,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> Model:
    """Fit a model, and write nothing. Takes Reading, Features, Sampling, Labels and Abstaining.

    In a `training` array, masked and negative values are unlabelled or, if there are none, 0 is.
    """
    from rsclust.operations.classify import fit

    job = _job(
        _command_of(method), method, *settings, without=(Output, Layers, Suitability, Suggesting)
    )
    return _delivered(fit(imagery, training, job), job)


def predict(
    model: Model | FilePath, imagery: Inputs, *settings: Given, memberships: bool = False
) -> Any:
    """The class map as an array, with `model.legend.nodata` at missing pixels.

    An xarray object gives a DataArray, which is lazy if the object is chunked.
    Takes Reading, Normalizing, Abstaining, and Suitability, without which imagery unlike the fit is
    refused.
    With `memberships`, float32 (classes, rows, columns) in the legend's order, NaN where missing.
    """
    from rsclust.model.model import Model
    from rsclust.operations.apply import predict

    job = _job("apply", *settings, without=(Output, Layers, Reference))
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Model):
        raise TypeError(f"predict takes a model or its path first, not a {type(model).__name__}")
    return _delivered(predict(model, imagery, memberships, job), job, imagery)


def save_model(model: Model, path: FilePath, overwrite: bool = False) -> None:
    """Write a model file, which `load_model` and `rsclust apply` read."""
    from rsclust.model.file import save_model

    save_model(model, with_home(path), overwrite)


def load_model(path: FilePath) -> Model:
    from rsclust.model.file import load_model

    return load_model(with_home(path))


def classify(
    inputs: Inputs,
    method: Method,
    *settings: Given,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> RunReport | BatchReport | RasterArray:
    """Fit, and write the map or batch with its records, as a method's command does.

    Takes Output, Layers, Reading, Features, Sampling, Labels, Abstaining, Suggesting and, for a
    batch, Suitability. `training` is as in `fit`.
    """
    given = settings if training is None else _with_training(settings, training)
    return run_command(_command_of(method), [inputs], [method, *given])


def _with_training(
    settings: Sequence[Given], training: RasterLike | Sequence[RasterLike]
) -> list[Given]:
    from rsclust.readers.arrays import held_labels

    labels = next((group for group in settings if isinstance(group, Labels)), Labels())
    labels.refuse("is given twice", "training")
    files = training if isinstance(training, list | tuple) else [training]
    if any(map(is_array, files)) and any(getattr(group, "out_dir", None) for group in settings):
        raise OptionError("A batch needs the training array as a file; save it as a GeoTIFF.")
    others = [group for group in settings if group is not labels]
    return [*others, labels.changed(training=held_labels(training, "training"))]


def apply(
    model_path: FilePath, inputs: Inputs, *settings: Given
) -> RunReport | BatchReport | RasterArray:
    """Write a map or batch with a saved model.

    Takes Output, Layers, Reading, Normalizing, Reference, Abstaining and Suitability.
    """
    if not isinstance(model_path, str | os.PathLike):
        raise TypeError("apply takes a model file; write one with save_model, or use predict")
    return run_command("apply", [model_path, inputs], settings)


def edit(
    maps: Inputs, change: Recoding | Smoothing, *settings: Given
) -> EditReport | BatchReport | RasterArray:
    """Recode or smooth class maps. Takes Output, Backdrop and MapReading."""
    name = "recode" if isinstance(change, Recoding) else "smooth"
    return run_command(name, [maps], [change, *settings])


def correct(
    maps: Inputs, corrections: Correcting, *settings: Given
) -> EditReport | BatchReport | RasterArray:
    """Paint polygons or another map into class maps. Takes Output, Backdrop and MapReading."""
    return run_command("correct", [maps], [corrections, *settings])


def decompose(inputs: Inputs, *settings: Given) -> dict[str, Any] | BatchReport | RasterArray:
    """Write a PolSAR decomposition. Takes Output, Decomposition and Reading."""
    return run_command("decompose", [inputs], settings)


def change(
    before: Inputs, after: Inputs, *settings: Given
) -> ChangeReport | BatchReport | RasterArray:
    """Map the change between two class maps or two images. Takes Change, Output and Reading."""
    return run_command("change", [before, after], settings)


def polygonize(maps: Inputs, *settings: Given) -> PolygonReport | Any:
    """The regions of a map, or of its tiles, as a GeoDataFrame of polygons. Takes Polygonizing and
    MapReading. With an output, they are written there and counted."""
    return run_command("polygonize", [maps], settings)


def assess(
    class_map: Inputs,
    reference: RasterLike | Sequence[RasterLike] | None = None,
    *settings: Given,
) -> Statement:
    """A map's accuracy statement. Takes Assessing, Area, Backdrop and MapReading. An array from
    `predict` is read as its map file would be; in any other map array, 0 is nodata."""
    return run_command("assess", [class_map], settings, reference=reference)


def sample(class_map: Inputs, design: SampleDesign, *settings: Given) -> dict[str, Any] | Any:
    """A stratified random sample of a map's pixels, as a GeoDataFrame. Takes MapReading. With an
    output, it is written there and described."""
    return run_command("sample", [class_map], [design, *settings])


def zonal(maps: Inputs, zones: Zonal, *settings: Given) -> ZonalReport | EditReport:
    """The hectares of every class in every zone. Takes MapReading. Without an output, the report
    holds the table as `rows`, and `DataFrame(report)` is that table."""
    return run_command("zonal", [maps], [zones, *settings])


def compare(inputs: Inputs, methods: Sequence[Method], *settings: Given) -> Comparison:
    """Rank methods on one scene. Takes Comparing, Reading, Features, Sampling and Labels."""
    if not list(map(_command_of, methods)):
        raise OptionError("There is nothing to compare; list methods, such as kmeans,gmm.")
    return run_command("compare", [inputs], settings, methods=methods)


def info(paths: Inputs, *settings: Given) -> dict[str, Any]:
    """How a scene, class map or model is understood. Takes Reading."""
    return run_command("info", [paths], settings)
