"""The Python interface, of which the commands are thin callers.

Each function imports its work when called, so importing this is quick. docs/make_reference.py makes
the Python reference and `__init__.pyi` from the signatures and docstrings.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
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
    from geopandas import GeoDataFrame
    from xarray import DataArray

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

    names = [word.lower().rstrip(".") for word in command.arguments]
    groups = ", ".join(f"`{group.__name__}`" for group in command.groups)
    parameters = [
        *(Parameter(name, Parameter.POSITIONAL_ONLY, annotation="Inputs") for name in names),
        Parameter("settings", Parameter.VAR_POSITIONAL, annotation="Settings"),
    ]
    returned = command.function.__annotations__.get("return", object)
    function.__signature__ = Signature(parameters, return_annotation=returned)  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = command.name
    function.__doc__ = (
        f"{command.text}\n\nArgs:\n"
        f"    {', '.join(names)}: As `rsclust {command.name}` takes it, or an array.\n"
        f"    settings: Any of {groups} and `Execution`.\n\n"
        "Returns:\n    What the command reports or, if a raster has no `Output`, that raster."
    )
    return function


def _command_of(method: Method) -> str:
    if not isinstance(method, Method):
        raise TypeError(f"the method must be an object such as KMeans(classes=8), not {method!r}")
    return method.command


def fit(
    imagery: Inputs,
    method: Method,
    *settings: Settings,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> Model:
    """Fit a model to imagery, and write nothing.

    Args:
        imagery: A path, a list of paths, an array (bands, rows, columns) or an xarray object.
        method: The method with its own settings, such as `KMeans(classes=8)` or `Forest()`.
        settings: Any of `Reading`, `Features`, `Sampling`, `Labels`, `Abstaining` and `Execution`,
            and with a forest `NetworkWeights`.
        training: The training labels: a path, a GeoDataFrame, an array of codes, or a list of
            these. In an array, masked and negative values are unlabelled or, if there are none, 0
            is.

    Returns:
        The `Model`, for `predict` or `save_model`.
    """
    from rsclust.operations.classify import fit

    job = _job(
        _command_of(method), method, *settings, without=(Output, Layers, Suitability, Suggesting)
    )
    return _delivered(fit(imagery, training, job), job)


def predict(
    model: Model | FilePath, imagery: Inputs, *settings: Settings, memberships: bool = False
) -> RasterArray | DataArray:
    """Classify imagery with a model, in memory.

    Args:
        model: A `Model`, or the path of its file.
        imagery: A path, a list of paths, an array (bands, rows, columns) or an xarray object. It is
            refused if it is plainly unlike the imagery of the fit.
        settings: Any of `Reading`, `Normalizing`, `Abstaining`, `Suitability`, `NetworkWeights` and
            `Execution`.
        memberships: Return each class's membership in place of the map, as float32 (classes, rows,
            columns) in the legend's order, with NaN at missing pixels.

    Returns:
        The map as a `RasterArray`, with `model.legend.nodata` at missing pixels. An xarray object
            gives a DataArray, which is lazy if the object is chunked.
    """
    from rsclust.model.model import Model
    from rsclust.operations.apply import predict

    job = _job("apply", *settings, without=(Output, Layers, Reference))
    model = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(model, Model):
        raise TypeError(f"predict takes a model or its path first, not a {type(model).__name__}")
    return _delivered(predict(model, imagery, memberships, job), job, imagery)


def save_model(model: Model, path: FilePath, overwrite: bool = False) -> None:
    """Write a model file, which `load_model` and `rsclust apply` read.

    Args:
        model: The `Model`.
        path: The file to write. Its name must end in .json.
        overwrite: Replace an existing model file.

    Returns:
        None.
    """
    from rsclust.model.file import save_model

    save_model(model, with_home(path), overwrite)


def load_model(path: FilePath) -> Model:
    """Read a model file.

    Args:
        path: The file that `save_model` or a command wrote.

    Returns:
        The `Model`.
    """
    from rsclust.model.file import load_model

    return load_model(with_home(path))


def classify(
    inputs: Inputs,
    method: Method,
    *settings: Settings,
    training: RasterLike | Sequence[RasterLike] | None = None,
) -> RunReport | BatchReport | RasterArray | DataArray:
    """Fit a model and make its map, as a method's command does.

    Args:
        inputs: A path, a list of paths, an array (bands, rows, columns) or an xarray object.
        method: The method with its own settings, such as `KMeans(classes=8)` or `Forest()`.
        settings: Any of `Output`, `Layers`, `Reading`, `Features`, `Sampling`, `Labels`,
            `Abstaining`, `Suggesting` and `Execution`, with a forest `NetworkWeights`, and for a
            batch `Suitability`.
        training: The training labels, as in `fit`.

    Returns:
        With `Output`, the `RunReport` of the map or the `BatchReport` of the folder that was
            written. Without it, the map as a `RasterArray`, or as a DataArray for an xarray object.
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
    model_path: FilePath, inputs: Inputs, *settings: Settings
) -> RunReport | BatchReport | RasterArray | DataArray:
    """Make a map with a saved model, as `rsclust apply` does.

    Args:
        model_path: The model file. For a model in memory, use `predict`.
        inputs: A path, a list of paths, an array (bands, rows, columns) or an xarray object.
        settings: Any of `Output`, `Layers`, `Reading`, `Normalizing`, `Reference`, `Abstaining`,
            `Suitability`, `NetworkWeights` and `Execution`.

    Returns:
        With `Output`, the `RunReport` of the map or the `BatchReport` of the folder that was
            written. Without it, the map as a `RasterArray`, or as a DataArray for an xarray object.
    """
    if not isinstance(model_path, str | os.PathLike):
        raise TypeError("apply takes a model file; write one with save_model, or use predict")
    return run_command("apply", [model_path, inputs], settings)


def edit(
    maps: Inputs, change: Recoding | Smoothing, *settings: Settings
) -> EditReport | BatchReport | RasterArray | DataArray:
    """Recode or smooth a class map.

    Args:
        maps: A map's path, a list or folder of its tiles, an array of codes or a DataArray.
        change: `Recoding` to merge and name classes, or `Smoothing` to clean the map.
        settings: Any of `Output`, `Backdrop`, `MapReading` and `Execution`.

    Returns:
        With `Output`, the `EditReport` of the map or the `BatchReport` of the folder that was
            written. Without it, the new map as a `RasterArray`, or as a DataArray for a DataArray.
    """
    name = "recode" if isinstance(change, Recoding) else "smooth"
    return run_command(name, [maps], [change, *settings])


def correct(
    maps: Inputs, corrections: Correcting, *settings: Settings
) -> EditReport | BatchReport | RasterArray | DataArray:
    """Paint polygons, or another map, into a class map.

    Args:
        maps: A map's path, a list or folder of its tiles, an array of codes or a DataArray.
        corrections: What to paint, such as `Correcting(with_="fixes.gpkg")`.
        settings: Any of `Output`, `Backdrop`, `MapReading` and `Execution`.

    Returns:
        With `Output`, the `EditReport` of the map or the `BatchReport` of the folder that was
            written. Without it, the new map as a `RasterArray`, or as a DataArray for a DataArray.
    """
    return run_command("correct", [maps], [corrections, *settings])


def decompose(
    inputs: Inputs, *settings: Settings
) -> dict[str, Any] | BatchReport | RasterArray | DataArray:
    """Make the Pauli, H/A/alpha or Freeman bands of a PolSAR scene.

    Args:
        inputs: The scene's folder or files, or an array or xarray object that holds its matrix.
        settings: Any of `Decomposition`, `Output`, `Reading` and `Execution`.

    Returns:
        With `Output`, a dictionary of the `raster` that was written, its `method`, `bands`,
            `valid_pixels` and `notes`, or the `BatchReport` of a folder. Without it, the three
            bands as a `RasterArray`, or as a DataArray for an xarray object.
    """
    return run_command("decompose", [inputs], settings)


def change(
    before: Inputs, after: Inputs, *settings: Settings
) -> ChangeReport | BatchReport | RasterArray | DataArray:
    """Map what changed between two class maps or two images.

    Args:
        before: The earlier map or image: a path, a list of paths, an array or an xarray object. For
            a batch, it is a folder of tiles.
        after: The later one.
        settings: Any of `Change`, `Output`, `Reading` and `Execution`.

    Returns:
        With `Output`, the `ChangeReport` of the map or the `BatchReport` of the folder that was
            written. Without it, the map as a `RasterArray`, or as a DataArray if `before` is an
            xarray object.
    """
    return run_command("change", [before, after], settings)


def polygonize(maps: Inputs, *settings: Settings) -> GeoDataFrame | PolygonReport:
    """Make a polygon of each region of a class map.

    Args:
        maps: A map's path, a list or folder of its tiles, an array of codes or a DataArray.
        settings: Any of `Polygonizing`, `MapReading` and `Execution`.

    Returns:
        A GeoDataFrame of the polygons or, if `Polygonizing` names an output, the `PolygonReport` of
            that file.
    """
    return run_command("polygonize", [maps], settings)


def assess(
    class_map: Inputs,
    reference: RasterLike | Sequence[RasterLike] | None = None,
    *settings: Settings,
) -> Statement:
    """State how accurate a class map is, and estimate the areas of its classes.

    Args:
        class_map: A map's path, a list or folder of its tiles, an array of codes or a DataArray. A
            `RasterArray` is read as its file would be. In any other array, 0 is nodata.
        reference: The true classes: a path, a GeoDataFrame, an array of codes, or a list of these.
        settings: Any of `Assessing`, `Area`, `Backdrop`, `MapReading` and `Execution`.

    Returns:
        The `Statement`.
    """
    return run_command("assess", [class_map], settings, reference=reference)


def sample(
    class_map: Inputs, design: SampleDesign, *settings: Settings
) -> GeoDataFrame | dict[str, Any]:
    """Draw a stratified random sample of a map's pixels, to be labelled for `assess`.

    Args:
        class_map: A map's path, a list or folder of its tiles, an array of codes or a DataArray.
        design: The size of the sample, such as `SampleDesign(points=500)`.
        settings: Any of `MapReading` and `Execution`.

    Returns:
        A GeoDataFrame of the points. If the design names an output, a dictionary of the `sample`
            file, its `points`, `seed`, `strata` and `notes`.
    """
    return run_command("sample", [class_map], [design, *settings])


def zonal(maps: Inputs, zones: Zonal, *settings: Settings) -> ZonalReport | EditReport:
    """State the hectares of every class in every zone.

    Args:
        maps: A map's path, a list or folder of its tiles, an array of codes or a DataArray.
        zones: The zones, such as `Zonal(zones="districts.gpkg")`.
        settings: Any of `MapReading` and `Execution`.

    Returns:
        The `ZonalReport` or, if the output is a GeoTIFF, the `EditReport` of that map.
    """
    return run_command("zonal", [maps], [zones, *settings])


def compare(inputs: Inputs, methods: Sequence[Method], *settings: Settings) -> Comparison:
    """Run several methods on one scene, rank them, and write a page that shows their maps.

    Args:
        inputs: A path, a list of paths, an array (bands, rows, columns) or an xarray object.
        methods: The methods, such as `[KMeans(classes=8), Gmm(classes=8)]`.
        settings: Any of `Comparing`, `Reading`, `Features`, `Sampling`, `Labels` and `Execution`.

    Returns:
        The `Comparison`.
    """
    if not list(map(_command_of, methods)):
        raise OptionError("There is nothing to compare; list methods, such as kmeans,gmm.")
    return run_command("compare", [inputs], settings, methods=methods)


def info(paths: Inputs, *settings: Settings) -> dict[str, Any]:
    """Say how a scene, product, class map or model is understood.

    Args:
        paths: A path, a list of paths, an array or an xarray object.
        settings: Any of `Reading` and `Execution`.

    Returns:
        The dictionary that `rsclust info --json` prints. Its `kind` says what was found, such as
            "scene", "class map" or "model".
    """
    return run_command("info", [paths], settings)
