"""Every method's command: fit a model, or take a saved one, and map scenes with it."""

import time
from collections.abc import Sequence
from functools import partial
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from rsclust.accuracy.separability import least_separable
from rsclust.core.bands import display_bands
from rsclust.core.block import Block, physical_values, trim
from rsclust.core.errors import Level, Note, ResumeError, is_warning, reminder, warning
from rsclust.core.grid import Window
from rsclust.core.heap import release_freed_memory
from rsclust.core.legend import coded_classes
from rsclust.core.tallies import pooled_losses
from rsclust.core.wording import some_of
from rsclust.core.workers import Workers
from rsclust.features.network import network_in
from rsclust.features.recipe import Recipe
from rsclust.fitting.model import FitOptions, FittedModel
from rsclust.fitting.normalizing import Normalizer
from rsclust.fitting.opening import open_for, open_to_fit, reading_state
from rsclust.fitting.poor_fit import Judge, in_other_units, magnitudes_of
from rsclust.fitting.sampler import draw_sample
from rsclust.fitting.scenes import fit_scenes
from rsclust.fitting.suggestions import Suggestions, suggest
from rsclust.fitting.training import label_use
from rsclust.formats.crs import crs_name, reproject, to_ground
from rsclust.formats.raster.class_names import CLUSTERS_TAG, MODEL_TAG, TRAINING_TAG
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import fingerprint, labels_digest
from rsclust.formats.vector.writer import point_layer
from rsclust.kernels.centres import cluster_means, residuals
from rsclust.kernels.jit import load_linker_in_background
from rsclust.kernels.packing import paste_layers
from rsclust.model.doubt import with_min_confidence
from rsclust.model.file import encode_model, load_model, model_id
from rsclust.model.model import Model
from rsclust.operations.marks import with_marks
from rsclust.operations.overruled import watched_labels, watching
from rsclust.readers.arrays import RasterLike, held_labels
from rsclust.readers.source import Inputs
from rsclust.readers.tiles import Tile
from rsclust.report.batch import LabelUse, Summary, TileRecord
from rsclust.report.run import (
    RunReport,
    SceneRecord,
    SeriesRecord,
    Suspect,
    TrainingRecord,
)
from rsclust.report.starter_table import starter_table
from rsclust.report.statement import in_other_words
from rsclust.report.text import counted
from rsclust.report.viewer import Pictures
from rsclust.run.ledger import FitState, FolderState
from rsclust.run.operation import Counts, Files, Operation, Prepared, Work, Written
from rsclust.run.pictures import IMAGERY_PIXELS, Thumbnail
from rsclust.run.records import MODEL, SUGGESTED, SUSPECTS, Records, report_files
from rsclust.run.runner import one_scene, run
from rsclust.scenes.blocks import slabs
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Labels, NetworkWeights
from rsclust.settings.job import Job
from rsclust.settings.methods import METHODS
from rsclust.settings.output import Abstaining, Layers, Output, Suggesting
from rsclust.settings.reading import Normalizing, Reading, Suitability
from rsclust.upgrade.models import request_of

# Few pixels tell how well a scene fits; its own report wants more, and a picture.
_JUDGED_PIXELS, _DESCRIBED_PIXELS = 2048, 32_768
_MOST_LISTED = 20


def classify(inputs: Inputs, job: Job) -> Any:
    if not job[Output].out_dir:
        job[Suitability].refuse(
            "is for `apply` and batches, since one scene fits its own model", "allow_poor_fit"
        )
    if not job[Labels].training:
        job[Suggesting].refuse("adds to the labels of --training", "suggest")
    if Output not in job.given:
        job[Suggesting].refuse("writes beside a map's file, which needs Output", "suggest")
    return run(Classify(job), inputs)


def fit(imagery: Inputs, training: RasterLike | Sequence[RasterLike] | None, job: Job) -> Model:
    job[Labels].refuse("needs a map, which classify makes", "reference", "holdout")
    if training is not None:
        job[Labels].refuse("is given twice", "training")
        job.change(Labels, training=held_labels(training, "training"))
    with one_scene(operation := Classify(job), imagery) as pool:
        operation.prepare(pool)
        with pool[0].open(operation.open) as scene:
            operation.model.notes.extend([*scene.notes, *operation.notes])
    return operation.model


class Classify(Operation):
    """Without a `model`, one is fitted as the job says."""

    has_model = True
    model: Model

    def __init__(self, job: Job, model: Model | None = None, path: str | None = None) -> None:
        super().__init__(job)
        self._started, reading = time.perf_counter(), job[Reading]
        self._layers = job[Layers].membership, job[Layers].confidence
        self.layers = [*filter(None, self._layers)]
        self._options = reading_state(reading, self._layers)
        self._fitted: FittedModel | None = None
        self._use: LabelUse | None = None
        self._suggested: Suggestions | None = None
        self._fitting, self._normalizer = None if model else FitOptions.of(job), None
        if self._fitting:
            self.name = self._fitting.method.command
            self.open = partial(open_to_fit, self._fitting.method, reading)
        elif model:
            if reference := job[Normalizing].normalize_to:
                request = request_of(model, reading)
                with gdal_environment():
                    self._normalizer = Normalizer(reference, model.recipe, request)
                self._options = fingerprint(self._normalizer.files, self._options)
            self.name = "apply"
            self._adopt(model, path)

    def _adopt(self, model: Model, path: str | None) -> None:
        self.model = with_min_confidence(model, self.job[Abstaining].min_confidence)
        self.model_path = path
        self.open = partial(open_for, model.recipe, request_of(model, self.job[Reading]))
        self.open = self._normalizer.open if self._normalizer else self.open

    @property
    def request(self) -> Request:
        return super().request if self._fitting else request_of(self.model, self.job[Reading])

    def resume(self, records: Records, state: FolderState) -> None:
        if not (path := records.path(MODEL)).exists():
            return
        known = state.fits.get(identity := model_id(kept := load_model(str(path))), FitState())
        if self._fitting:
            self._fitting.require_same(kept, known.settings, path)
            _require_same_confidence(kept, self.job[Abstaining].min_confidence, path)
            if self.job[Suggesting].suggest:
                said = "--resume keeps the model, so no new places are suggested; --overwrite fits"
                level = Level.NOTE if records.path(SUGGESTED).exists() else Level.WARNING
                self.notes.append(Note(f"{said} again.", "few-suggestions", level))
        elif model_id(self.model) != identity:
            raise ResumeError(
                f"{path.parent} was made by another model; choose another folder, or --overwrite it."
            )
        self._adopt(kept, str(path))
        self._fitting, self._use = None, known.labels
        self.notes += map(reminder, known.warnings)
        if self.assessment.holdout and not known.labels:
            doubt = (
                "The folder does not record which labels were withheld, so the accuracy covers only "
                "the tiles of its first run; --overwrite assesses them all."
            )
            self.notes.append(warning(doubt, "accuracy-incomplete"))

    def unused_dates(self, tiles: Sequence[Tile]) -> list[Note]:
        if self._fitting or self.name == "apply" or not (series := self.model.recipe.series):
            return []
        days = next((cube.days for source, _ in tiles if (cube := source.in_cube)), ())
        if not (unused := [str(day) for day in days if not series.has_step_for(day)]):
            return []
        doubt = f"The folder's model has no step for {some_of(unused)}, so the maps do not use that"
        return [warning(f"{doubt}; --overwrite fits on all dates.", "dates-unused")]

    def prepare(self, pool: ScenePool) -> Prepared:
        load_linker_in_background()
        if self._fitting:
            self._fitted = fitted = fit_scenes(pool, self._fitting)
            if count := self.job[Suggesting].suggest:
                self._suggested = suggest(fitted, count, self._fitting.weights, pool.engine)
            release_freed_memory()  # Or the map's blocks would come on top of the fit's arrays.
            self._adopt(fitted.model, None)
            self._training = _training_record(fitted)
            if fitted.training:
                self._use = label_use(fitted.training, labels_digest(self._fitting.labels.training))
                self.notes += fitted.training.notes
            self.notes += fitted.record.notes
        model, self.judge = self.model, Judge(self.model, self.job[Suitability].allow_poor_fit)
        self.assessment.learn(self._use)
        self.name, self._identity = model.provenance.method, model_id(model)
        tags = {MODEL_TAG: self._identity} | ({TRAINING_TAG: self._use.digest} if self._use else {})
        layout = OutputLayout.of_map(model.legend, tags)
        judge = self.judge if not self._fitted or len(pool) > 1 else None
        weights = self.job[NetworkWeights].weights
        if model.head:
            network_in(
                weights, model.head.checksum
            )  # Or every tile of a batch would fail by itself.
        elif not model.provenance.settings.get("pretrained"):
            self.job[NetworkWeights].refuse("is for a model fitted with --pretrained", "weights")
        begin = partial(_labelling, model, layout, self._layers, judge, weights)
        begin = partial(watching, begin, watched_labels(self._fitted, model))
        near = {"halo": model.halo, "reach": model.reach, "accepts": partial(_in_same_units, model)}
        return self.prepared(begin, layout, self._identity, self._options, **near)

    def models(self, records: Records, state: FolderState) -> Files:
        yield MODEL, encode_model(self.model)
        if self._fitted and self._fitting:
            doubts = [note.message for note in self.notes if is_warning(note)]
            state.fits[self._identity] = FitState(self._fitting.decisive(), self._use, doubts)
            if self._training:
                self._training.suspects = yield from _suspects_of(self._fitted)
        if self._suggested:
            yield from self._suggestions(self._suggested, records)

    def _suggestions(self, found: Suggestions, records: Records) -> Files:
        count, asked = len(found.x), self.job[Suggesting].suggest or 0
        if count < asked:
            doubt = f"Only {count:,} of the {asked:,} places to suggest were found"
            self.notes.append(
                warning(
                    f"{doubt}, since each needs 5 x 5 valid, unlabelled pixels.", "few-suggestions"
                )
            )
        if count:
            said = (
                f"{records.place_for_suggestions()} has {counted(count, 'place')} to label next; "
                "fill in its field class, and add it as a further --training."
            )
            self.notes.append(Note(said, "suggestions"))
            fields = {"class": np.full(count, None), "note": found.reasons}
            yield SUGGESTED, point_layer(found.x, found.y, found.crs, fields)

    def describe(self, summary: Summary) -> None:
        if fitted := self._fitted:
            summary.fit, summary.training = fitted.record, self._training
            _add_spectra(summary, fitted.spectra, fitted.classes)
        if summary.accuracy and (word := getattr(METHODS.get(self.name), "accuracy_word", None)):
            summary.accuracy.notes.append(in_other_words(summary.accuracy, word))

    def starter_table(self, summary: Summary, pooled: bool) -> bytes:
        # A batch that is resumed has no sample, and must give the table of one that was not.
        means = self.model.class_means() if pooled else [entry.mean for entry in summary.classes]
        return starter_table(self.model, summary.classes, means)

    def drawn(self, pictures: Pictures) -> Pictures:
        return with_marks(pictures, self._fitted, self._suggested)

    def report(self, written: Written) -> Files:
        scene, _, counts, record, summary, _ = written
        recipe, self.spread = self.model.recipe, counts["described"].pixels()
        imagery = counts["imagery"].imagery(recipe.spectrum, counts["map"].step)
        self.pictures = self.drawn(counts["map"].pictures(imagery))
        if not self._fitted:
            _add_spectra(summary, *self.spread)
        elif scatter := self._fitted.scatter:
            codes = np.array(self.model.cluster_codes)[scatter.clusters]
            self.pictures = self.pictures._replace(scatter=scatter._replace(clusters=codes))
        described = SceneRecord(
            name=scene.name,
            height=scene.grid.height,
            width=scene.grid.width,
            crs=crs_name(scene.grid.crs),
            bands=[band.label for band in recipe.spectrum],
            valid_pixels=scene.grid.window.size - sum(summary.left_out.values()),
            left_out=summary.left_out,
            series=_series_record(recipe),
        )
        report = RunReport(
            command=self.job.command,
            method=self.name,
            model_id=self._identity,
            map=record.output,
            settings=self.job.recorded(),
            scene=described,
            model_fit=record.model_fit,
            seconds=round(time.perf_counter() - self._started, 3),
        )
        return report_files(report.take(summary), self.pictures)


def _require_same_confidence(kept: Model, least: float | None, path: Path) -> None:
    if (was := kept.doubt.min_confidence if kept.doubt else 0) != (least or 0):
        raise ResumeError(
            f"--resume keeps {path}, but --min-confidence was {was or 'not given'} and is now "
            f"{least or 'not given'}; repeat that model's options, or --overwrite to fit again."
        )


def _in_same_units(model: Model, neighbour: Scene, edge: Block) -> bool:
    """A tile in other units fails, and must not spoil the edges of those around it."""
    recipe, usual = model.recipe, model.signatures.magnitudes

    def fits(pixels: np.ndarray) -> bool:
        return in_other_units(magnitudes_of(pixels, recipe), usual, recipe) is None

    # An edge alone may just be dark.
    return fits(physical_values(edge, neighbour.bands)[:, edge.valid]) or fits(
        draw_sample(neighbour, recipe, _JUDGED_PIXELS, 0, Workers()).measured
    )


def _labelling(
    model: Model,
    layout: OutputLayout,
    layers: tuple[str | None, str | None],
    judge: Judge | None,
    weights: str | None,
    scene: Scene,
    own: Scene,
    detailed: bool,
) -> Work:
    """`layers` says whether memberships, and whether confidence, follow the map. A scene has a `judge`
    unless the model was fitted on it alone."""
    legend, spectrum, halo, soft = model.legend, model.recipe.spectrum, model.halo, any(layers)
    revisit = judge.points.on(scene.grid) if judge else None
    scores = model.head.on(scene, model.recipe, weights) if model.head else None
    names, every = [entry.name for entry in legend.classes], range(len(spectrum))
    depths = len(names) * bool(layers[0]), int(bool(layers[1]))
    copies: dict[str, tuple[int, Sequence[int]]] = {"judged": (_JUDGED_PIXELS, every)}
    if detailed:
        copies["described"] = _DESCRIBED_PIXELS, every
        copies["imagery"] = IMAGERY_PIXELS, display_bands(spectrum)

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        codes = np.full(window.shape, legend.nodata, legend.dtype)
        shares, margins = (np.empty((depth, *window.shape), np.float32) for depth in depths)
        small = {name: Thumbnail(scene.grid, *c, legend, window) for name, c in copies.items()}
        points = []
        for slab in slabs(window, model.floats_per_pixel(soft), halo):
            part = block.cut(slab.grown(halo), window.grown(halo))
            if trim(part.status, halo).min() > 0:
                shares[slab.within(window)] = margins[slab.within(window)] = np.nan
                continue
            first = slab.top - halo, slab.left - halo
            found = model.classify(part, scene.bands, soft, first, scores)
            codes[slab.within(window)] = judged = found.codes
            if soft and found.memberships is not None:
                corner = slab.top - window.top, slab.left - window.left
                memberships = np.ascontiguousarray(found.memberships, np.float32)
                paste_layers(memberships, found.codes != legend.nodata, *corner, shares, margins)
            if model.drops:  # Dropped ground also tells how well the imagery fits.
                judged = np.where(found.measured.valid, legend.codes[0], judged)
            for name, copy in small.items():
                copy.add(slab, judged if name == "judged" else found.codes, found.measured.pixels)
            if revisit:
                points += revisit.found_in(slab, found.measured, found.likeliest)
            del found  # Or the next slab's planes would come on top of these.
        return [codes, *compress([shares, margins], layers)], {**small, "points": points}

    def finish(counts: Counts, record: TileRecord) -> None:
        if judge and revisit and (spectra := counts["judged"].pixels()[0]).size:
            record.model_fit = judge.model_fit(scene, spectra, revisit.pairs(counts["points"]))

    tags = {key: text for key, text in layout.tags.items() if key != CLUSTERS_TAG}
    floats = [OutputLayout.of_floats(bands, tags) for bands in (names, ["confidence"])]
    # Memberships count twice, as they are slow to write and so the queue of blocks stays full.
    pixel_bytes = max(1, 8 * depths[0] + 4 * depths[1])
    return Work([layout, *compress(floats, layers)], compute, pixel_bytes, finish)


def _add_spectra(summary: Summary, spectra: np.ndarray, classes: np.ndarray) -> None:
    """From pixels (bands, pixels) and the positions of their classes in the legend."""
    means, counts = cluster_means(spectra, classes, len(summary.classes))
    scatters = residuals(spectra, classes, means)[1]
    for record, mean, scatter, count in zip(summary.classes, means, scatters, counts, strict=True):
        if count:
            record.mean = [float(f"{value:.7g}") for value in mean]
            record.deviation = [float(f"{value:.5g}") for value in np.sqrt(scatter / count)]
    summary.separability = least_separable(spectra, classes, [c.code for c in summary.classes])


def _training_record(fitted: FittedModel) -> TrainingRecord | None:
    if (labelled := fitted.training) is None:
        return None
    sizes = np.bincount(labelled.pixels.keys, labelled.pixels.weights, max(labelled.classes) + 1)
    names = (name or str(code) for code, name in coded_classes(list(labelled.classes.values())))
    return TrainingRecord(
        name=labelled.name,
        field=labelled.field,
        pixels={name: round(sizes[key]) for name, key in zip(names, labelled.classes, strict=True)},
        dropped=dict(pooled_losses(list(labelled.losses.values()))),
        withheld_pixels=sum(len(part.keys) for part in labelled.withheld.values()),
        distrusted_pixels=int(fitted.suspects.distrusted.sum()) if fitted.suspects else None,
    )


def _series_record(recipe: Recipe) -> SeriesRecord | None:
    if (timeline := recipe.series) is None:
        return None
    positions: dict[str, list[int]] = {}
    for n, band in enumerate(recipe.spectrum):
        if band.when:
            positions.setdefault(band.name, []).append(n)
    days = [(day - timeline.step_days[0]).days for day in timeline.step_days]
    return SeriesRecord(timeline.step_names, days, positions)


def _suspects_of(fitted: FittedModel) -> Files:
    """Yields a point on every distrusted pixel, and returns the groups with the largest share of them."""
    if fitted.suspects is None or fitted.training is None or fitted.taught is None:
        return []
    labelled, given = fitted.training, fitted.taught.classes
    names = np.array(fitted.taught.names, object)
    distrusted, favoured = fitted.suspects
    x, y = np.zeros((2, len(distrusted)))
    crs = next(iter(labelled.grids.values())).crs
    for number, grid in labelled.grids.items():
        own = labelled.scenes == number
        rows, columns = np.divmod(labelled.pixels.positions[own], grid.width)
        x[own], y[own] = reproject(*to_ground(grid, rows + 0.5, columns + 0.5), grid.crs, crs)
    groups = labelled.pixels.groups
    positions, features = labelled.origins()
    files = np.array([file.name for file in labelled.files], object)[positions]
    several = len(labelled.files) > 1
    fields = {"feature": features, "label": names[given], "suggested": names[favoured]}
    doubted = {name: values[distrusted] for name, values in fields.items()}
    doubted |= {"file": files[distrusted]} if several else {}
    release_freed_memory()  # Writing points loads a second GDAL.
    yield SUSPECTS, point_layer(x[distrusted], y[distrusted], crs, doubted)

    sizes, counts = np.bincount(groups), np.bincount(groups, distrusted)
    # The added pixel ranks a large polygon above a lone point that is equally wrong.
    worst = np.argsort(-counts / (sizes + 1), kind="stable")[:_MOST_LISTED]
    suspects = []
    for group in worst[counts[worst] > 0]:
        members = np.flatnonzero((groups == group) & distrusted)
        label, suggested = (names[np.bincount(v[members]).argmax()] for v in (given, favoured))
        first = members[0]
        location_and_size = float(x[first]), float(y[first]), int(sizes[group]), len(members)
        file = files[first] if several else None
        suspects.append(Suspect(int(features[first]), label, suggested, *location_and_size, file))
    return suspects
