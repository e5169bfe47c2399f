"""From a sample to a model, for any method."""

import importlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from rsclust.algorithms.problem import Fit, Problem, prefix
from rsclust.core.diagnostics import Diagnostics
from rsclust.core.errors import EmptySceneError, InputError
from rsclust.core.legend import Legend, MapClass
from rsclust.core.limits import MAX_MODEL_BYTES, SAMPLE_BYTES
from rsclust.core.methods import CentreClustering, Method
from rsclust.core.settings import Features, Reading, Sampling
from rsclust.core.text_files import read_text
from rsclust.core.version import __version__
from rsclust.core.workers import Workers
from rsclust.io.inputs import pick_bands
from rsclust.io.scene import Scene
from rsclust.kernels.centres import cluster_means
from rsclust.model.colours import class_colours
from rsclust.model.file import decode_model
from rsclust.model.model import Model, Provenance, Signatures
from rsclust.model.prototypes import Centres
from rsclust.model.recipe import Recipe
from rsclust.model.scaling import fit_projection, redundant_band_notes
from rsclust.model.suitability import require_same_units

# Even where a method fits on few pixels, scaling, colours and mean spectra rest on this many.
_FEWEST_DRAWN = 32_768


class FitOptions(NamedTuple):
    """Everything that decides a fit, besides the imagery."""

    method: Method
    reading: Reading = Reading()
    features: Features = Features()
    sampling: Sampling = Sampling()


class Fitted(NamedTuple):
    """A model with the evidence of its fit: the sample's spectra and their places in the legend."""

    model: Model
    diagnostics: Diagnostics
    scaling: str
    spectra: np.ndarray
    classes: np.ndarray


def load_model(path: str) -> Model:
    if not path.lower().endswith(".json"):
        raise InputError(f"{path} is not a model; give the MAP.model.json that lies beside a map.")
    return decode_model(read_text(path, MAX_MODEL_BYTES), path)


def start_model_path(method: Method) -> str | None:
    return method.start if isinstance(method, CentreClustering) else None


def make_recipe(scene: Scene, options: FitOptions) -> Recipe:
    return Recipe(scene.bands, scene.offered, options.reading.nodata)


def sample_sizes(recipe: Recipe, options: FitOptions) -> tuple[int, int]:
    """How many pixels to draw, and how many of them the method fits on."""
    asked, clusters = options.sampling.sample_size, getattr(options.method, "classes", None)
    if asked and isinstance(clusters, int) and asked < clusters:
        raise InputError(f"--sample-size {asked} is too small for {clusters} classes; raise it.")
    affordable = SAMPLE_BYTES // (4 * len(recipe.names))
    fitted = asked or min(options.method.default_sample_size, affordable)
    return max(fitted, min(_FEWEST_DRAWN, affordable)), fitted


def no_valid_pixels(name: str) -> EmptySceneError:
    return EmptySceneError(
        f"{name} has no valid pixel: each is nodata or masked in a band that is used; "
        "check --bands and --nodata."
    )


def fit_model(
    recipe: Recipe, measured: np.ndarray, options: FitOptions, workers: Workers
) -> Fitted:
    """Fit on a sample of measured values (planes, pixels)."""
    method, seed = options.method, options.sampling.seed
    projection, scaling = fit_projection(recipe, measured, options.features)
    recipe = msgspec.structs.replace(recipe, projection=projection)
    features = recipe.project(measured)
    problem = Problem(
        prefix(features, sample_sizes(recipe, options)[1]),
        np.random.default_rng(seed),
        workers,
        projection,
        _saved_centres(method, recipe, measured),
    )
    module = importlib.import_module(f"rsclust.algorithms.{method.command.replace('-', '_')}")
    fit: Fit = module.fit(problem, method)

    spectra = measured[: len(recipe.spectrum)]
    labels = fit.rule.label(features)
    means, _ = cluster_means(spectra, labels, fit.rule.shape[0])
    # Clusters run from dark to bright.
    codes = 1 + np.argsort(np.argsort(means.sum(axis=1), kind="stable"))
    legend = _cluster_legend(recipe, spectra, means, codes.tolist())
    magnitudes = np.abs(spectra[:, :_FEWEST_DRAWN]).mean(axis=1, dtype=np.float64)
    settings = {key: value for key, value in method.as_dict().items() if key != "start"}
    provenance = Provenance(method.command, settings, problem.features.shape[1], seed, __version__)
    model = Model(
        recipe, fit.rule, tuple(codes.tolist()), legend, Signatures(means, magnitudes), provenance
    )
    diagnostics = fit.diagnostics
    diagnostics.notes[:0] = redundant_band_notes(recipe.spectrum, spectra)
    return Fitted(model, diagnostics, scaling, spectra, model.cluster_classes[labels])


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


def _cluster_legend(
    recipe: Recipe, spectra: np.ndarray, means: np.ndarray, codes: Sequence[int]
) -> Legend:
    colours = class_colours(recipe.spectrum, spectra, means[np.argsort(codes)])
    classes = [
        MapClass(code, f"cluster {code}", colour)
        for code, colour in zip(sorted(codes), colours, strict=True)
    ]
    return Legend.of(classes, clusters=True)
