"""From a sample and its training pixels to a model, for any method."""

from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np
from msgspec.structs import asdict, replace

from rsclust.accuracy.matching import vote
from rsclust.algorithms.problem import FitInput, FitResult, Suspects, Training, prefix
from rsclust.core.bands import Band, list_names, match_bands
from rsclust.core.colours import class_colours
from rsclust.core.diagnostics import Scatter
from rsclust.core.errors import (
    LabelError,
    ModelError,
    Note,
    OptionError,
    ResumeError,
    UnsuitableError,
    warning,
)
from rsclust.core.legend import Legend, MapClass, coded_classes
from rsclust.core.limits import SAMPLE_BYTES
from rsclust.core.polarimetry import matrix_dates
from rsclust.core.version import __version__
from rsclust.core.wording import first_few
from rsclust.core.workers import Workers
from rsclust.features import optional_steps
from rsclust.features.indices import indices_for
from rsclust.features.recipe import Recipe
from rsclust.features.scattering import SpeckleFilter
from rsclust.features.step import EdgePixels
from rsclust.fitting.check_points import signatures_of
from rsclust.fitting.head import fit_head, is_aerial, pixel_metres
from rsclust.fitting.legend import GivenLegend, in_legend, legend_of
from rsclust.fitting.opening import require_polsar
from rsclust.fitting.poor_fit import require_same_units
from rsclust.fitting.samples import Samples
from rsclust.fitting.scaling import fit_projection, redundant_band_notes
from rsclust.fitting.training import TrainingSet, withhold
from rsclust.formats.vector.digests import content_digest
from rsclust.formats.vector.layer import holds_features
from rsclust.kernels.centres import cluster_means
from rsclust.model.file import load_model
from rsclust.model.forest import MultiscaleForest
from rsclust.model.model import Model, Provenance
from rsclust.model.rule import Context, Nearest
from rsclust.report.run import FitRecord
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Role, Settings, fields_of, flag_of, paths_of
from rsclust.settings.fitting import Features, Labels, NetworkWeights, Sampling
from rsclust.settings.job import Job
from rsclust.settings.methods import Method
from rsclust.settings.reading import Reading

# Even where a method fits on few pixels, scaling, colours and mean spectra rest on this many.
_FEWEST_DRAWN = 32_768
_OF_LABELS = ("class_field", "labels_crs", "encoding", "where")
# A method's function is `fit` in the module of its command's name, unless it shares a module.
_FITS = {
    "cs3fcm": "published:fit_cs3fcm",
    "fuzzy-kmeans": "kmeans:fit_fuzzy",
    "gmm": "mixture:fit_gmm",
    "maxlik": "mixture:fit_maxlik",
    "mean-shift": "peaks:fit_mean_shift",
    "npso": "peaks:fit_npso",
    "ssfcm": "published:fit_ssfcm",
}


class FitOptions(NamedTuple):
    """Everything that decides a fit, besides the imagery."""

    method: Method
    reading: Reading = Reading()
    features: Features = Features()
    sampling: Sampling = Sampling()
    labels: Labels = Labels()
    steps: tuple[Settings, ...] = ()
    weights: str | None = None

    @classmethod
    def of(cls, job: Job) -> "FitOptions":
        method, labels = job[Method], job[Labels]
        if labels.holdout and not labels.training:
            raise OptionError("--holdout withholds training labels; add --training.")
        if not labels.training:
            labels.refuse("is for --training", "checked_field", "legend")
        elif not any(map(holds_features, paths_of(labels.training))):
            labels.refuse("is for points or polygons, not raster labels", "checked_field")
        elif not method.sets_labels_aside:
            reason = f"does nothing, as this run of {method.command} sets no label aside"
            labels.refuse(reason, "checked_field")
        GivenLegend.of(labels)  # A bad one is refused before any imagery is read.
        if not method.uses_sample:
            reason = f"does nothing, as this run of {method.command} learns from its labels alone"
            job[Sampling].refuse(reason, "sample_size")
        steps = tuple(job[kind.options] for kind in optional_steps())
        if not getattr(method, "pretrained", False):
            job[NetworkWeights].refuse("needs --pretrained", "weights")
        groups = job[Reading], job[Features], job[Sampling], labels
        return cls(method, *groups, steps, job[NetworkWeights].weights)

    def decisive(self) -> dict[str, object]:
        """The settings that a model cannot be kept without, with files by their contents."""
        found: dict[str, object] = {"command": self.method.command}
        for group in (*self[:-2], *self.steps):
            whole = not isinstance(group, Reading | Labels)
            values, files = group.as_dict(), group.files(Role.INPUT)
            for name, _, _, about in fields_of(type(group)):
                if whole or Role.FIT in about.role or (self.labels.training and name in _OF_LABELS):
                    found[name] = " ".join(map(content_digest, files.get(name, ()))) or values[name]
        return found

    def require_same(self, model: Model, recorded: dict[str, object], path: Path) -> None:
        """Refuse to go on with a model that was fitted otherwise. Without a record, it tells some."""
        provenance, context = model.provenance, model.context.window if model.context else 1
        window = (model.recipe.speckle or model.recipe).window
        told: dict[str, object] = {
            "window": self.features.window and window,
            "context": self.features.context and context,
            "pretrained": False,
        }
        if recorded:  # A record from before the option lacks it.
            told["checked_field"] = told["where"] = None
            told |= {k: v for group in self.steps for k, v in type(group)().as_dict().items()}
        known = told | recorded | provenance.settings
        known |= {"command": provenance.method, "seed": provenance.seed}
        # The legend may be this very model, so it is judged by its classes and not as a file.
        if (legend := GivenLegend.of(self.labels)) and not legend.holds_in(model.legend):
            raise ResumeError(
                f"--resume keeps {path}, but --legend differs from its classes; leave that out, or "
                "--overwrite to fit again."
            )
        for name, value in self.decisive().items():
            if known.get(name, value) != value:
                was, now = ("not given" if v is None else v for v in (known[name], value))
                of_file = name in ("training", "start")
                difference = "differs" if of_file else f"was {was} and is now {now}"
                subject = "the command" if name == "command" else flag_of(name)
                raise ResumeError(
                    f"--resume keeps {path}, but {subject} {difference}; repeat that model's "
                    "options, use `rsclust apply` with it, or --overwrite to fit again."
                )


class FittedModel(NamedTuple):
    """A model with the evidence of its fit: the sample's spectra and their classes, and where it
    was `sampled`."""

    model: Model
    record: FitRecord
    spectra: np.ndarray
    classes: np.ndarray
    training: TrainingSet | None
    scatter: Scatter | None
    suspects: Suspects | None
    taught: Training | None
    sampled: Samples | None = None


def _require_suitable(scene: Scene, options: FitOptions) -> None:
    method, others = options.method, [band for band in scene.bands if not band.radar]
    if method.polarimetric and others and not matrix_dates(scene.bands):
        if len(others) < len(scene.bands):
            raise UnsuitableError(
                f"{method.command} is for radar alone, and {scene.name} also has "
                f"{list_names(others)}; choose the channels with --bands, or use another method."
            )
        require_polsar(scene, method.command)
    method.refuse_unused(bool(options.labels.training))


def make_recipe(scene: Scene, options: FitOptions) -> Recipe:
    method, features, matrix = options.method, options.features, bool(matrix_dates(scene.bands))
    radar = matrix or any(band.radar for band in scene.bands)
    _require_suitable(scene, options)
    speckle = SpeckleFilter.of(features, backscatter=not matrix) if radar else None
    grey, edges = method.takes_grey(len(scene.bands)), isinstance(scene, EdgePixels)
    if radar:
        method.refuse("is for optical imagery", *["features"] * grey)
        grey = False
    else:
        reason = f"is for PolSAR data or backscatter, which {scene.name} is not"
        features.refuse(reason, "filter", "enl")
    if edges or method.polarimetric:
        reason = f"does not apply to {'--edges' if edges else method.command}"
        features.refuse(reason, "scaling", "index", "pca", *["window"] * edges)
        for step in options.steps:
            step.refuse(reason, *step.__struct_fields__)
    if grey:
        features.refuse("does not apply to grey windows", "pca")
    usual_window, plan = 3 if grey else 1, scene.plan
    bands = scene.parts[0].bands if edges else scene.bands
    empty = () if plan.is_blank else tuple(plan.request.empty_bands or plan.fill.empty_bands)
    asked = zip(optional_steps(), options.steps, strict=False)
    return Recipe(
        bands=bands,
        empty_bands=empty,
        band_count=len(bands) if scene.timeline else plan.band_count,
        options=plan.kept_options,
        nodata=options.reading.stored_nodata,
        no_fill_search=options.reading.no_fill_search,
        speckle=speckle,
        logarithmic=matrix and not method.polarimetric,
        window=1 if radar else features.window or usual_window,
        grey=grey,
        edge_threshold=scene.threshold if isinstance(scene, EdgePixels) else None,
        indices=indices_for(features.index or (), bands, scene.name),
        looks=options.reading.looks,
        phase_correction=options.reading.phase_correction or None,
        series=scene.timeline,
        optional=tuple(kind.of(own, scene) for kind, own in asked if own != kind.options()),
    )


def sample_sizes(recipe: Recipe, options: FitOptions) -> tuple[int, int]:
    """How many pixels to draw, and how many of them the method fits on."""
    asked, clusters = options.sampling.sample_size, getattr(options.method, "classes", None)
    if asked and isinstance(clusters, int) and asked < clusters:
        raise OptionError(f"--sample-size {asked} is too small for {clusters} classes; raise it.")
    if asked and asked > (largest := options.method.largest_sample_size):
        raise OptionError(
            f"{options.method.command} fits on at most {largest:,} pixels; lower --sample-size."
        )
    affordable = SAMPLE_BYTES // (4 * len(recipe.names))
    fitted = asked or min(options.method.default_sample_size, affordable)
    return max(fitted, min(_FEWEST_DRAWN, affordable)), fitted


def fit_model(
    recipe: Recipe,
    samples: Samples,
    labelled: TrainingSet | None,
    options: FitOptions,
    workers: Workers,
) -> FittedModel:
    method, seed, measured = options.method, options.sampling.seed, samples.measured
    projection, scaling = fit_projection(recipe, measured, options.features, method)
    recipe = replace(recipe, projection=projection)
    features, bands = recipe.project(measured), recipe.spectrum
    spectra = measured[: len(bands)]
    notes = recipe.speckle.notes if recipe.speckle else redundant_band_notes(bands, spectra)
    training, at_labels = None, Samples(measured[:, :0])
    given = GivenLegend.of(options.labels)
    labelled = labelled and in_legend(labelled, given, notes)
    if labelled and options.labels.holdout and labelled.measured.size:
        labelled = withhold(labelled, options.labels.holdout, seed)
    if labelled:
        training, trained, legend = _prepare_training(labelled, recipe, spectra, notes, given)
        located = labelled.scenes, labelled.pixels.positions, labelled.grids, samples.open
        at_labels = Samples(labelled.measured, labelled.pixels.weights.sum(), *located)
    rotated = projection and projection.components is not None
    start = method.files(Role.INPUT).get("start", [None])[0]
    problem = FitInput(
        features=prefix(features, sample_sizes(recipe, options)[1]),
        rng=np.random.default_rng(seed),
        workers=workers,
        projection=projection,
        start=None if start is None else _saved_centres(start, recipe, measured),
        training=training,
        looks=recipe.speckle.window if recipe.speckle else 1,
        dates=matrix_dates(recipe.bands),
        around_labels=partial(at_labels.around, recipe, workers),
        label_squares=at_labels.squares,
        neighbour_steps=cache(partial(samples.neighbour_steps, recipe, workers)),
        band_names=recipe.names,
        optical_bands=0 if rotated or recipe.speckle else len(recipe.bands),
        population=samples.population,
    )
    function = _FITS.get(method.command, f"{method.command}:fit")
    fit: FitResult = resolve_name(f"rsclust.algorithms.{function}")(problem, method)

    labels = fit.rule.label(features)
    means, sizes = cluster_means(spectra, labels, fit.rule.shape[0])
    if training:
        winners = _by_votes(fit, training, features, labels) if fit.classes is None else fit.classes
        codes = tuple(trained[winner] for winner in winners)
    elif fit.named:
        codes, legend = tuple(entry.code for entry in fit.named), Legend.of(fit.named, True)
    else:
        codes, legend = _by_brightness(bands, spectra, means, sizes)
    fitted_on = fit.pixels or problem.features.shape[1]
    provenance = Provenance(method.command, method.recorded(), fitted_on, seed, __version__)
    context = fit.context
    if (window := options.features.context) is not None:
        context = Context.of(window, problem.neighbour_gap()) if window > 1 else None
        if context and fit.context:
            context = replace(context, line_contrast=fit.context.line_contrast)
    head, signatures = None, signatures_of(spectra, means)
    if fit.held_out:
        head, choice = fit_head(recipe, spectra, at_labels, fit.held_out, options.weights, workers)
        fit.diagnostics.notes.append(choice)
    elif isinstance(fit.rule, MultiscaleForest) and is_aerial(pixel_metres(samples)):
        said = "On imagery this fine, --pretrained often gains several points."
        fit.diagnostics.notes.append(Note(said, "pretrained"))
    model = Model(recipe, fit.rule, codes, legend, signatures, provenance, context, head=head)
    fit.diagnostics.notes[:0] = notes
    classes = model.cluster_classes[labels]
    record = FitRecord(**asdict(fit.diagnostics), sample_size=fitted_on, scaling=scaling)
    return FittedModel(
        model, record, spectra, classes, labelled, fit.scatter, fit.suspects, training
    )


def _saved_centres(path: str, recipe: Recipe, measured: np.ndarray) -> np.ndarray:
    """The centres of the `--start` model as features of this run."""
    saved = load_model(path)
    if not isinstance(saved.rule, Nearest):
        raise UnsuitableError(f"{path} holds no centres; give --start a model that has them.")
    theirs, count = saved.recipe, len(recipe.bands)
    if _features_of(theirs) != _features_of(recipe):
        raise ModelError(
            f"{path} was fitted on {first_few(theirs.names, 16)} and this run has "
            f"{first_few(recipe.names, 16)}; use the same --bands and feature options."
        )
    positional = all(band.name.isdigit() for band in theirs.bands)
    matched = None if positional else match_bands(theirs.bands, recipe.bands, "The imagery")
    order = matched or list(range(count))
    spectra = measured[[*order, *range(count, len(recipe.spectrum))]]
    require_same_units("The imagery", saved, spectra)
    # With the bands named by their positions in this run, equal planes have equal names.
    before = np.argsort(theirs.names_from(list(map(str, order))), kind="stable")
    now = np.argsort(recipe.names_from(list(map(str, range(count)))), kind="stable")
    centres = saved.rule.centres
    planes = (theirs.projection.undo(centres) if theirs.projection else centres).T
    return recipe.project(planes[before[now.argsort()]].astype("f4", "C")).T.astype(np.float64)


def _features_of(recipe: Recipe) -> tuple[object, ...]:
    return (
        len(recipe.names),
        recipe.window,
        recipe.logarithmic,
        sum(bool(band.radar) for band in recipe.bands),
        [(index.name, index.formula) for index in recipe.indices],
        [type(step) for step in recipe.optional],
    )


def _by_brightness(
    bands: Sequence[Band], spectra: np.ndarray, means: np.ndarray, sizes: np.ndarray
) -> tuple[tuple[int, ...], Legend]:
    """The codes of clusters, from 1 and dark to bright, and their legend."""
    order = np.argsort(means.sum(axis=1), kind="stable")
    colours = class_colours(bands, spectra, means[order], sizes=sizes[order])
    classes = [MapClass(code, f"cluster {code}", colour) for code, colour in enumerate(colours, 1)]
    return tuple((1 + order.argsort()).tolist()), Legend.of(classes, clusters=True)


def _prepare_training(
    labelled: TrainingSet,
    recipe: Recipe,
    spectra: np.ndarray,
    notes: list[Note],
    listed: GivenLegend | None,
) -> tuple[Training, list[int], Legend]:
    """Training pixels as a method sees them, the codes of their classes, and the legend of all
    the user's classes."""
    if not labelled.measured.size:
        raise LabelError(
            f"Every label of {labelled.name} falls on nodata; give labels on valid pixels."
        )
    if len(labelled.classes) == 1:
        doubt = f"{labelled.name} has only one class, so the map has no other; label the rest."
        notes.append(warning(doubt, "one-class"))
    pixels, given = labelled.pixels, list(labelled.classes.values())
    numbers = np.searchsorted(list(labelled.classes), pixels.keys)
    means, counts = cluster_means(labelled.measured[: len(spectra)], numbers, len(given))
    means[counts == 0] = means[counts > 0].mean(axis=0)
    codes, names = zip(*((c, name or str(c)) for c, name in coded_classes(given)), strict=True)
    on_nodata = any(own.dropped.get(f"{own.unit} on nodata") for own in labelled.losses.values())
    lack = "on valid data" if on_nodata else "of its own in the imagery"
    notes += [
        warning(
            f"Class {names[n]} has no training pixel {lack}, so the map has none.",
            "class-not-mapped",
        )
        for n in np.flatnonzero(counts == 0)
    ]
    present = sorted(np.flatnonzero(counts), key=codes.__getitem__)
    renumbered = np.zeros(len(given), np.int64)
    renumbered[present] = np.arange(len(present))
    columns = renumbered[numbers], pixels.weights, pixels.groups, labelled.checked
    training = Training(recipe.project(labelled.measured), *columns, [names[n] for n in present])
    legend = legend_of(given, listed, partial(class_colours, recipe.spectrum, spectra, means))
    return training, [codes[n] for n in present], legend


def _by_votes(
    fit: FitResult, training: Training, features: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """Each cluster's training class, given a sample's features and their clusters."""
    clusters, classes = fit.rule.shape[0], len(training.names)
    cells = fit.rule.label(training.features).astype(np.int64) * classes + training.classes
    votes = np.bincount(cells, training.weights, clusters * classes).reshape(clusters, classes)
    winners, inherited = vote(votes, cluster_means(features, labels, clusters)[0])
    fit.diagnostics.figures |= {"clusters": clusters, "clusters_without_votes": inherited}
    if inherited:
        said = (
            f"{inherited} of {clusters} clusters held no training pixel and took the class of the "
            "nearest one that did."
        )
        fit.diagnostics.notes.append(Note(said, "clusters-unlabelled"))
    if losers := [name for n, name in enumerate(training.names) if n not in winners]:
        doubt = (
            f"No cluster voted for {', '.join(losers)}, so the map has none; raise -k or "
            "use a supervised method."
        )
        fit.diagnostics.notes.append(warning(doubt, "class-not-mapped"))
    return winners
