"""Saying how a scene or a model is understood, without classifying."""

from typing import Any

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.grid import Grid
from rsclust.core.settings import Execution, Features, Reading
from rsclust.io.georeference import crs_name
from rsclust.io.inputs import open_scene
from rsclust.model.file import FORMAT_VERSION, model_id
from rsclust.model.model import Model
from rsclust.model.recipe import Recipe
from rsclust.model.scaling import fit_projection, redundant_band_notes
from rsclust.pipeline.blocks import start_engine
from rsclust.pipeline.fitting import load_model
from rsclust.pipeline.sampling import draw_sample

Description = dict[str, Any]
_SAMPLE_SIZE = 8192


def describe(paths: list[str], reading: Reading) -> Description:
    if len(paths) == 1 and paths[0].lower().endswith(".json") and "_MTL" not in paths[0]:
        return describe_model(load_model(paths[0]))
    return describe_scene(paths, reading)


def describe_model(model: Model) -> Description:
    recipe, provenance = model.recipe, model.provenance
    return {
        "kind": "model",
        "id": model_id(model),
        "format_version": FORMAT_VERSION,
        "method": provenance.method,
        "rule": model.rule.__struct_config__.tag,
        "clusters": model.rule.shape[0],
        "features": recipe.feature_count,
        "scaling": "standard" if recipe.projection else "none",
        "sample_size": provenance.sample_size,
        "seed": provenance.seed,
        "settings": provenance.settings,
        "bands": [_band_row(band) for band in recipe.bands],
        "classes": [
            {"code": entry.code, "name": entry.name, "colour": entry.colour}
            for entry in model.legend.classes
        ],
    }


def describe_scene(paths: list[str], reading: Reading) -> Description:
    with start_engine(Execution()) as engine, open_scene(paths, reading) as scene:
        recipe = Recipe(scene.bands, scene.offered)
        measured, population = draw_sample(scene, recipe, _SAMPLE_SIZE, 0, engine)
    rows = [_band_row(band) for band in recipe.spectrum]
    notes, scaling = list(scene.notes), None
    if measured.size:
        scaling = fit_projection(recipe, measured, Features())[1]
        notes += redundant_band_notes(recipe.spectrum, measured)
        for row, values in zip(rows, measured, strict=False):
            figures = {"low": values.min(), "mean": values.mean(), "high": values.max()}
            row |= {key: float(f"{value:.5g}") for key, value in figures.items()}
    grid = scene.grid
    return {
        "kind": "scene",
        "name": scene.name,
        "height": grid.height,
        "width": grid.width,
        "data_type": str(scene.dtype),
        "crs": crs_name(grid.crs),
        "placement": _placement(grid),
        "valid_share": round(min(1.0, population / grid.window.size), 3),
        "scaling": scaling,
        "notes": notes,
        "bands": rows,
    }


def _band_row(band: Band) -> Description:
    return {
        "name": band.label,
        "number": band.number,
        "meaning": band.meaning,
        "scale": band.scale,
        "offset": band.offset,
    }


def _placement(grid: Grid) -> str:
    if grid.transform:
        a, b, x, d, e, y = grid.transform
        turned = ", rotated" if b or d else ", south up" if e > 0 else ""
        size = f"{np.hypot(a, d):.6g} x {np.hypot(b, e):.6g}"
        return f"cells of {size} CRS units from ({x:.10g}, {y:.10g}){turned}"
    if grid.control_points:
        return f"{len(grid.control_points)} control points"
    return "RPCs" if grid.rpcs else "none"
