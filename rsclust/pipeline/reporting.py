"""Gathering what a run found into its report."""

from collections import Counter
from collections.abc import Sequence

import msgspec
import numpy as np

from rsclust.core.block import Status
from rsclust.core.legend import Legend
from rsclust.io.georeference import crs_name
from rsclust.io.scene import Scene
from rsclust.kernels.centres import cluster_means, residuals
from rsclust.model.model import Model
from rsclust.pipeline.fitting import Fitted
from rsclust.pipeline.labelling import Mapped
from rsclust.report.run import ClassRecord, FitRecord, SceneRecord


def scene_record(scene: Scene, model: Model, mapped: Mapped) -> SceneRecord:
    return SceneRecord(
        name=scene.name,
        height=scene.grid.height,
        width=scene.grid.width,
        crs=crs_name(scene.grid.crs),
        bands=[band.label for band in model.recipe.spectrum],
        valid_pixels=scene.grid.window.size - mapped.left_out.total(),
        left_out=dict(sorted(mapped.left_out.items())),
    )


def fit_record(fitted: Fitted) -> FitRecord:
    return FitRecord(
        **msgspec.structs.asdict(fitted.diagnostics),
        sample_size=fitted.model.provenance.sample_size,
        scaling=fitted.scaling,
    )


def class_records(
    legend: Legend, pixels: np.ndarray, hectares: np.ndarray | None
) -> list[ClassRecord]:
    """Sizes of the legend's classes, from arrays that are indexed by code."""
    total = int(pixels[legend.codes].sum())
    return [
        ClassRecord(
            code=entry.code,
            name=entry.name,
            colour=entry.colour,
            pixels=int(pixels[entry.code]),
            share=int(pixels[entry.code]) / total if total else None,
            area_ha=None if hectares is None else float(f"{hectares[entry.code]:.10g}"),
        )
        for entry in legend.classes
    ]


def add_spectra(records: Sequence[ClassRecord], spectra: np.ndarray, classes: np.ndarray) -> None:
    means, counts = cluster_means(spectra, classes, len(records))
    scatters = residuals(spectra, classes, means)[1]
    for record, mean, scatter, count in zip(records, means, scatters, counts, strict=True):
        if count:
            record.mean = [float(f"{value:.7g}") for value in mean]
            record.deviation = [float(f"{value:.5g}") for value in np.sqrt(scatter / count)]


def masking_notes(left_out: Counter[str]) -> list[str]:
    notes = []
    if count := left_out[Status.ALL_ZERO.reason]:
        notes.append(
            f"{count:,} pixels are 0 in every band and were taken as nodata; "
            "--nodata none keeps them."
        )
    if count := left_out[Status.NOT_FINITE.reason]:
        notes.append(f"{count:,} pixels hold NaN, infinity or a fill value and were left out.")
    return notes
