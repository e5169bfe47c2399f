"""Every method's command, and `apply`: fit or load a model, and map scenes with it."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from rsclust.core.block import Block, physical_values
from rsclust.core.errors import Caution, InputError, Reminder
from rsclust.core.heap import release_freed_memory
from rsclust.core.workers import Workers
from rsclust.fitting.check_points import Revisit
from rsclust.fitting.evidence import (
    add_spectra,
    fit_record,
    series_record,
    training_record,
    write_suspects,
)
from rsclust.fitting.model import FitOptions, FittedModel
from rsclust.fitting.opening import open_for, open_to_fit, reading_state
from rsclust.fitting.poor_fit import Judge, in_other_units, magnitudes_of, poor_fit_notes
from rsclust.fitting.sampler import draw_sample
from rsclust.fitting.scenes import fit_scenes
from rsclust.fitting.training import label_use
from rsclust.formats.crs import crs_name
from rsclust.formats.publish import Publication
from rsclust.formats.raster.class_names import MODEL_TAG, TRAINING_TAG
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.formats.raster.geotiff import Layout
from rsclust.formats.vector.digests import fingerprint, labels_digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.model.file import load_model, model_id
from rsclust.model.model import Model
from rsclust.operations.labelling import JUDGED_PIXELS, Labelling
from rsclust.operations.normalizing import Normalizer
from rsclust.readers.arrays import RasterLike, held_labels
from rsclust.readers.source import Inputs, Source
from rsclust.report.batch import LabelUse, Summary, TileRecord
from rsclust.report.records import SceneRecord
from rsclust.report.run import RunReport
from rsclust.report.starter_table import starter_table
from rsclust.report.statement import in_other_words
from rsclust.run.assessment import Assessment
from rsclust.run.ledger import FitState, FolderState
from rsclust.run.operation import Operation, Outcome
from rsclust.run.records import MODEL, SUSPECTS, Records
from rsclust.run.runner import one_scene, run
from rsclust.scenes.blocks import engine_for
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Labels, Reference
from rsclust.settings.job import Job
from rsclust.settings.methods import METHODS
from rsclust.settings.output import Layers, Output
from rsclust.settings.reading import Normalizing, Reading, Suitability
from rsclust.upgrade.models import request_of


def classify(inputs: Inputs, job: Job) -> Any:
    if not job[Output].out_dir:
        job[Suitability].refuse(
            "is for `apply` and batches, since one scene fits its own model", "allow_poor_fit"
        )
    return run(Classify(job), inputs, job)


def fit(imagery: Inputs, training: RasterLike | Sequence[RasterLike] | None, job: Job) -> Model:
    job[Labels].refuse("needs a map, which classify makes", "reference", "holdout")
    with ExitStack() as stack:
        if training is not None:
            job[Labels].refuse("is given twice", "training")
            job.change(Labels, training=held_labels(training, "training"))
        operation, engine = Classify(job), stack.enter_context(engine_for(job))
        scenes = stack.enter_context(one_scene(imagery, job, engine))
        operation.map_first = False
        operation.prepare(scenes)
        scene = stack.enter_context(scenes[0].open(operation.open))
    assert operation.model
    operation.model.notes.extend([*scene.notes, *operation.notes])
    return operation.model


class Classify(Operation):
    """Without a `model`, one is fitted as the job says."""

    has_model = True

    def __init__(self, job: Job, model: Model | None = None, path: str | None = None) -> None:
        super().__init__()
        self.model, self.model_path = model, path
        self._started, self._command, self._settings = (
            time.perf_counter(),
            job.command,
            job.recorded(),
        )
        self._reading, self._fitting = job[Reading], None if model else FitOptions.of(job)
        self.name = self._fitting.method.command if self._fitting else "apply"
        layers = job[Layers].membership, job[Layers].confidence
        self.layers, self._with_layers = [*filter(None, layers)], (bool(layers[0]), bool(layers[1]))
        self.options = reading_state(self._reading, layers)
        self._normalizer: Normalizer | None = None
        if model and (reference := job[Normalizing].normalize_to):
            with gdal_environment():
                self._normalizer = Normalizer(reference, model, self._reading)
            self.options = fingerprint(self._normalizer.files, self.options)
        self.assessment = Assessment(job[Reference])
        self._fitted: FittedModel | None = None
        self._use: LabelUse | None = None
        self._allow_poor_fit = job[Suitability].allow_poor_fit
        self._judge: Judge | None = None
        self.map_first = not job[Output].out_dir  # A batch saves its model before its maps.
        self._own_points: Revisit | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fitted": None}  # A cluster's workers need no sample.

    def open(self, sources: Sequence[Source]) -> Scene:
        if self._normalizer:
            return self._normalizer.open(sources)
        if self.model:
            return open_for(self.model.recipe, request_of(self.model, self._reading), sources)
        assert self._fitting
        return open_to_fit(self._fitting.method, self._reading, sources)

    def resume(self, records: Records, memo: FolderState) -> None:
        if not (path := records.path(MODEL)).exists():
            return
        kept = load_model(str(path))
        if self.model and model_id(self.model) != model_id(kept):
            raise InputError(
                f"{path.parent} was made by another model; choose another folder, or --overwrite it."
            )
        known = memo.fits.get(model_id(kept), FitState())
        if self._fitting:
            self._fitting.require_same(kept, known.settings, path)
        self.model, self.model_path, self._use = kept, str(path), known.labels
        self.notes += map(Reminder, known.warnings)
        if self.assessment.holdout and not known.labels:
            doubt = (
                "The folder does not record which labels were withheld, so the accuracy covers only "
                "the tiles of its first run; --overwrite assesses them all."
            )
            self.notes.append(Caution(doubt))

    def prepare(self, scenes: ScenePool) -> None:
        load_linker_in_background()
        if self.model is None:
            assert self._fitting
            self._fitted = fitted = fit_scenes(scenes, self._fitting, self.map_first)
            release_freed_memory()  # Or the map's blocks would come on top of the fit's arrays.
            self.model = fitted.model
            if self.map_first and self.model.halo > self.model.recipe.halo:
                self._own_points = Revisit.of_fit(self.model)
            self._training = training_record(fitted)
            if fitted.training:
                self._use = label_use(fitted.training, labels_digest(self._fitting.labels.training))
                self.notes += fitted.training.notes
            self.notes += fitted.diagnostics.notes
        if not self._fitted or len(scenes) > 1:
            self._judge = Judge(self.model, self._allow_poor_fit)
        self.assessment.learn(self._use)
        self.name, self.identity = self.model.provenance.method, model_id(self.model)
        self.halo = self.reach = self.model.halo
        tags = {MODEL_TAG: self.identity} | ({TRAINING_TAG: self._use.digest} if self._use else {})
        self.layout = Layout.of_map(self.model.legend, tags)

    def accepts_halo(self, neighbour: Scene, edge: Block) -> bool:
        """A tile in other units fails, and must not spoil the edges of those around it."""
        assert self.model
        recipe, usual = self.model.recipe, self.model.signatures.magnitudes

        def fits(pixels: np.ndarray) -> bool:
            return in_other_units(magnitudes_of(pixels, recipe), usual, recipe) is None

        # An edge alone may just be dark.
        return fits(physical_values(edge, neighbour.bands)[:, edge.valid]) or fits(
            draw_sample(neighbour, recipe, JUDGED_PIXELS, 0, Workers()).measured
        )

    def begin(self, scene: Scene, own: Scene, detailed: bool) -> Labelling:
        assert self.model
        return Labelling(
            scene,
            self.model,
            self.layout,
            self._with_layers,
            self._judge,
            detailed,
            self._own_points,
        )

    def in_doubt(self, scene: Scene) -> bool:
        assert self._judge
        return self._judge.in_doubt(scene)

    def verdict(self, record: TileRecord) -> list[str]:
        assert self.model
        return poor_fit_notes(self.model.legend, [record], None)

    def stage_records(self, records: Records, publication: Publication, memo: FolderState) -> None:
        assert self.model
        self.model = self._own_points.remembered() if self._own_points else self.model
        records.write_model(publication, self.model)
        if self._fitted and self._fitting:
            doubts = [str(note) for note in self.notes if isinstance(note, Caution)]
            memo.fits[self.identity] = FitState(self._fitting.decisive(), self._use, doubts)
            if self._training and self._fitted.suspects:
                release_freed_memory()  # Writing points loads a second GDAL.
                self._training.suspects = write_suspects(
                    self._fitted, records.path(SUSPECTS), publication
                )

    def stage_table(
        self, records: Records, publication: Publication, summary: Summary, pooled: bool
    ) -> list[str]:
        assert self.model
        # A batch that is resumed has no sample, and must give the table of one that was not.
        means = self.model.class_means() if pooled else [entry.mean for entry in summary.classes]
        table = starter_table(self.model, summary.classes, means)
        return records.write_table(publication, table, self.identity)

    def describe(self, summary: Summary) -> None:
        if fitted := self._fitted:
            summary.fit, summary.training = fit_record(fitted), self._training
            add_spectra(summary, fitted.spectra, fitted.classes)
        if summary.accuracy and (word := getattr(METHODS.get(self.name), "accuracy_word", None)):
            summary.accuracy.notes.append(in_other_words(summary.accuracy, word))

    def report(self, outcome: Outcome) -> RunReport:
        name, scene, work, summary, records, publication = outcome
        assert self.model and isinstance(work, Labelling)
        self.spread, self.pictures = work.spread(), work.pictures()
        if not self._fitted:
            add_spectra(summary, *self.spread)
        elif scatter := self._fitted.scatter:
            codes = np.array(self.model.cluster_codes)[scatter.clusters]
            self.pictures = self.pictures._replace(scatter=scatter._replace(clusters=codes))
        described = SceneRecord(
            name=scene.name,
            height=scene.grid.height,
            width=scene.grid.width,
            crs=crs_name(scene.grid.crs),
            bands=[band.label for band in self.model.recipe.spectrum],
            valid_pixels=scene.grid.window.size - sum(summary.left_out.values()),
            left_out=summary.left_out,
            series=series_record(self.model.recipe),
        )
        report = RunReport(
            command=self._command,
            method=self.name,
            model_id=self.identity,
            map=name,
            settings=self._settings,
            scene=described,
            model_fit=work.model_fit,
            seconds=round(time.perf_counter() - self._started, 3),
        ).take(summary)
        records.write_report(publication, report, report.html(self.pictures))
        return report
