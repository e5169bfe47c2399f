"""From a sample to a model, for any method."""

import functools
import importlib
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

import msgspec
import numpy as np

from rsclust.algorithms.problem import Doubts, Filter, Fit, Problem, Training, prefix
from rsclust.core.diagnostics import Diagnostics, Scatter
from rsclust.core.errors import EmptySceneError, InputError
from rsclust.core.legend import Legend, MapClass
from rsclust.core.limits import SAMPLE_BYTES
from rsclust.core.methods import CentreClustering, Galsd, Method, Tssfc
from rsclust.core.polarimetry import matrix_of
from rsclust.core.settings import Features, Labels, Reading, Sampling, words_of
from rsclust.core.version import __version__
from rsclust.core.workers import Workers
from rsclust.io.arrays import open_array
from rsclust.io.edges import EdgePixels, edge_threshold
from rsclust.io.inputs import open_scene, pick_bands
from rsclust.io.labels import open_labels
from rsclust.io.scene import Scene
from rsclust.kernels.centres import cluster_means
from rsclust.kernels.jit import load_compiler_in_background
from rsclust.model.context import Context
from rsclust.model.indices import indices_for
from rsclust.model.model import Model, Provenance
from rsclust.model.prototypes import Centres
from rsclust.model.recipe import Recipe
from rsclust.model.scaling import fit_projection, redundant_band_notes
from rsclust.model.speckle import SpeckleFilter
from rsclust.model.suitability import require_same_units, signatures_of
from rsclust.pipeline.blocks import Engine
from rsclust.pipeline.model_files import load_model
from rsclust.pipeline.naming import Naming, by_brightness, by_votes, training_legend
from rsclust.pipeline.places import Places
from rsclust.pipeline.sampling import draw_sample
from rsclust.pipeline.training import TrainingSet, gather_training, withhold

# Even where a method fits on few pixels, scaling, colours and mean spectra rest on this many.
_FEWEST_DRAWN = 32_768


class FitOptions(NamedTuple):
    """Everything that decides a fit, besides the imagery."""

    method: Method
    reading: Reading = Reading()
    features: Features = Features()
    sampling: Sampling = Sampling()
    labels: Labels = Labels()

    def as_dict(self) -> dict[str, object]:
        return {key: value for group in self for key, value in group.as_dict().items()}


class Fitted(NamedTuple):
    """A model with the evidence of its fit: the sample's spectra and their places in the legend."""

    model: Model
    diagnostics: Diagnostics
    scaling: str
    spectra: np.ndarray
    classes: np.ndarray
    training: TrainingSet | None
    scatter: Scatter | None
    doubts: Doubts | None
    label_classes: np.ndarray
    class_names: list[str]


def start_model_path(method: Method) -> str | None:
    return method.start if isinstance(method, CentreClustering) else None


def make_recipe(scene: Scene, options: FitOptions) -> Recipe:
    method, radar = options.method, matrix_of(scene.bands) is not None
    if method.polarimetric:
        require_polsar(scene, method.command)
    speckle = SpeckleFilter.of(options.features) if radar else None
    logarithmic = radar and not method.polarimetric
    window = 1 if radar else options.features.window or 1
    grey = isinstance(method, Tssfc) and method.uses_grey(len(scene.bands)) and not radar
    window = options.features.window or 3 if grey else window
    bands, threshold = scene.bands, None
    if isinstance(scene, EdgePixels):
        bands, threshold = scene.parts[0].bands, scene.threshold
    indices = (
        indices_for(words_of(options.features.index), bands, scene.name)
        if threshold is None
        else ()
    )
    return Recipe(
        bands,
        scene.offered,
        options.reading.nodata,
        speckle,
        logarithmic,
        window,
        grey,
        threshold,
        indices,
    )


def _open(
    inputs: Sequence[str] | np.ndarray, reading: Reading, recipe: Recipe | None = None
) -> Scene:
    if isinstance(inputs, np.ndarray):
        return open_array(inputs, reading, recipe)
    return open_scene(inputs, reading, recipe)


def open_to_fit(inputs: Sequence[str] | np.ndarray, options: FitOptions) -> Scene:
    scene, method = _open(inputs, options.reading), options.method
    if isinstance(method, Galsd) and method.edges:
        if matrix_of(scene.bands):
            raise InputError(f"--edges is for pictures, and {scene.name} is a PolSAR matrix.")
        threshold = (
            edge_threshold(scene) if method.edge_threshold is None else method.edge_threshold
        )
        return EdgePixels(scene, threshold)
    return scene


def open_for(recipe: Recipe, inputs: Sequence[str] | np.ndarray, reading: Reading) -> Scene:
    """The scene with the recipe's bands, read as it was for the fit unless the user says otherwise."""
    if reading.nodata is None:
        reading = msgspec.structs.replace(reading, nodata=recipe.nodata)
    scene = _open(inputs, reading, recipe)
    return scene if recipe.edge_threshold is None else EdgePixels(scene, recipe.edge_threshold)


def require_polsar(scene: Scene, command: str) -> None:
    if not matrix_of(scene.bands):
        raise InputError(
            f"{command} needs a PolSAR matrix, which {scene.name} is not; give a T3, C3, C2 or S2 "
            "folder, or name a multiband raster's matrix with --matrix."
        )


def sample_sizes(recipe: Recipe, options: FitOptions) -> tuple[int, int]:
    """How many pixels to draw, and how many of them the method fits on."""
    asked, clusters = options.sampling.sample_size, getattr(options.method, "classes", None)
    if asked and isinstance(clusters, int) and asked < clusters:
        raise InputError(f"--sample-size {asked} is too small for {clusters} classes; raise it.")
    if asked and asked > (largest := options.method.largest_sample_size):
        raise InputError(
            f"{options.method.command} fits on at most {largest:,} pixels; lower --sample-size."
        )
    affordable = SAMPLE_BYTES // (4 * len(recipe.names))
    fitted = asked or min(options.method.default_sample_size, affordable)
    return max(fitted, min(_FEWEST_DRAWN, affordable)), fitted


def no_valid_pixels(name: str) -> EmptySceneError:
    return EmptySceneError(
        f"{name} has no valid pixel: each is nodata or masked in a band that is used; "
        "check --bands, --nodata and the masks."
    )


def fit_model(
    recipe: Recipe,
    measured: np.ndarray,
    places: Places,
    labelled: TrainingSet | None,
    options: FitOptions,
    workers: Workers,
) -> Fitted:
    """Fit on a sample of measured values (planes, pixels), taken at `places`, and any training pixels."""
    method, seed = options.method, options.sampling.seed
    projection, scaling = fit_projection(recipe, measured, options.features, method)
    recipe = msgspec.structs.replace(recipe, projection=projection)
    features, bands = recipe.project(measured), recipe.spectrum
    spectra = measured[: len(bands)]
    notes = recipe.speckle.notes if recipe.speckle else redundant_band_notes(bands, spectra)
    training = None
    if labelled and options.labels.holdout and labelled.measured.size:
        labelled = withhold(labelled, options.labels.holdout, seed)
    if labelled:
        if len(labelled.classes) == 1:
            notes.append(
                f"{labelled.name} has only one class, so the map has no other; label the rest too."
            )
        training, trained_classes, all_classes = _prepare(labelled, recipe, spectra)
        notes += [
            f"Class {entry.name} has no training pixel on valid data, so the map has none of it."
            for entry in all_classes
            if entry not in trained_classes
        ]
    neighbour_gap = functools.cache(lambda: places.neighbour_gap(recipe, workers))

    def around_labels(chosen: np.ndarray, halo: int, function: Filter) -> np.ndarray:
        assert labelled
        return labelled.places.around(chosen, recipe, halo, function, workers)

    problem = Problem(
        prefix(features, sample_sizes(recipe, options)[1]),
        np.random.default_rng(seed),
        workers,
        projection,
        _saved_centres(method, recipe, measured),
        training,
        recipe.speckle.window if recipe.speckle else 1,
        around_labels,
        neighbour_gap,
    )
    module = importlib.import_module(f"rsclust.algorithms.{method.command.replace('-', '_')}")
    fit: Fit = module.fit(problem, method)

    labels = fit.rule.label(features)
    means, _ = cluster_means(spectra, labels, fit.rule.shape[0])
    if training:
        winners = by_votes(fit, training, features, labels) if fit.classes is None else fit.classes
        naming = Naming(tuple(trained_classes[p].code for p in winners), Legend.of(all_classes))
    elif fit.named:
        naming = Naming(tuple(entry.code for entry in fit.named), Legend.of(fit.named, True))
    else:
        naming = by_brightness(bands, spectra, means)
    provenance = Provenance(
        method.command, method.recorded(), problem.features.shape[1], seed, __version__
    )
    context = fit.context
    if (window := options.features.context) is not None:
        context = Context.of(window, neighbour_gap()) if window > 1 else None
    model = Model(recipe, fit.rule, *naming, signatures_of(spectra, means), provenance, context)
    fit.diagnostics.notes[:0] = notes
    return Fitted(
        model,
        fit.diagnostics,
        scaling,
        spectra,
        model.cluster_classes[labels],
        labelled,
        fit.scatter,
        fit.doubts,
        training.classes if training else np.empty(0, int),
        training.names if training else [],
    )


def _prepare(
    labelled: TrainingSet, recipe: Recipe, spectra: np.ndarray
) -> tuple[Training, list[MapClass], list[MapClass]]:
    """The pixels as a method sees them, the classes that have some, and all of the user's classes."""
    if not labelled.measured.size:
        raise InputError(
            f"Every label of {labelled.name} falls on nodata; give labels on valid pixels."
        )
    places = np.searchsorted(list(labelled.classes), labelled.pixels.keys)
    means, counts = cluster_means(labelled.measured[: len(spectra)], places, len(labelled.classes))
    means[counts == 0] = means[counts > 0].mean(axis=0)
    entries = training_legend(list(labelled.classes.values()), recipe.spectrum, spectra, means)
    present = sorted(np.flatnonzero(counts), key=lambda place: entries[place].code)
    renumbered = np.zeros(len(entries), np.int64)
    renumbered[present] = np.arange(len(present))
    training = Training(
        recipe.project(labelled.measured),
        renumbered[places],
        labelled.pixels.weights,
        labelled.pixels.groups,
        [entries[place].name for place in present],
    )
    return training, [entries[place] for place in present], entries


def fit_scene(scene: Scene, options: FitOptions, engine: Engine) -> Fitted:
    load_compiler_in_background()
    recipe, seed = make_recipe(scene, options), options.sampling.seed
    size = sample_sizes(recipe, options)[0]
    scene.keep_decoded(True)
    labelled = training_of(scene, recipe, options, engine)
    sample = draw_sample(scene, recipe, size, seed, engine)
    if not sample.measured.size and isinstance(scene, EdgePixels):
        raise EmptySceneError(
            f"{scene.name} has no edge above {scene.threshold:g}; lower --edge-threshold."
        )
    if not sample.measured.size:
        raise no_valid_pixels(scene.name)
    fitted = fit_model(
        recipe, sample.measured, Places.in_one(scene, sample.positions), labelled, options, engine
    )
    scene.keep_decoded(False)
    return fitted


def training_of(
    scene: Scene, recipe: Recipe, options: FitOptions, engine: Engine
) -> TrainingSet | None:
    method, settings = options.method, options.labels
    if settings.training is None:
        if method.needs_training:
            raise InputError(f"{method.command} learns from labels; add --training LABELS.")
        return None
    with closing(open_labels(settings.training, scene, settings, "training")) as labels:
        seed = options.sampling.seed
        grouped = method.uses_groups or settings.holdout is not None
        return gather_training(labels, scene, recipe, grouped, seed, engine)


def _saved_centres(method: Method, recipe: Recipe, measured: np.ndarray) -> np.ndarray | None:
    """The centres of the `--start` model as features of this run."""
    path = start_model_path(method)
    if path is None:
        return None
    saved = load_model(path)
    if not isinstance(saved.rule, Centres):
        raise InputError(f"{path} holds no centres; give --start a k-means or ISODATA model.")
    if len(saved.recipe.names) != len(recipe.names):
        raise InputError(
            f"{path} was fitted on {len(saved.recipe.names)} features and this run has "
            f"{len(recipe.names)}; use the same --bands and feature options."
        )
    order = pick_bands(recipe.bands, Reading(bands=f"1-{len(recipe.bands)}"), saved.recipe, path)
    require_same_units(
        "The imagery", saved, measured[order + list(range(len(order), len(recipe.spectrum)))]
    )
    centres = saved.recipe.unproject(saved.rule.centres).T.astype(np.float32)
    centres[order] = centres[: len(order)].copy()
    return recipe.project(np.ascontiguousarray(centres)).T.astype(np.float64)
