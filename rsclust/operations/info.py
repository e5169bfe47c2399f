"""`info`: how a scene, a class map or a model is understood, without classifying."""

from collections import Counter
from contextlib import suppress
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from rsclust.core.bands import Band, list_names, listed_number
from rsclust.core.block import count_reasons
from rsclust.core.errors import InputError, Level
from rsclust.core.grid import Grid
from rsclust.core.objects import is_array
from rsclust.core.polarimetry import matrix_of
from rsclust.core.urls import address
from rsclust.fitting.model import FitOptions, make_recipe
from rsclust.fitting.sampler import draw_sample
from rsclust.fitting.scaling import fit_projection, redundant_band_notes
from rsclust.formats.crs import crs_name
from rsclust.formats.raster.class_names import NAMES_TAG
from rsclust.formats.raster.gdal import gdal_environment
from rsclust.model.file import FORMAT_VERSION, load_model, model_id
from rsclust.model.model import Model
from rsclust.operations.cube_info import describe_cube
from rsclust.readers.arrays import class_tags
from rsclust.readers.find import paths_of
from rsclust.readers.source import InputPath, Inputs
from rsclust.readers.stac.items import StacItem
from rsclust.readers.tiles import Search
from rsclust.run.ledger import finished_rasters
from rsclust.run.maps import map_paths, possible_tiles
from rsclust.run.operation import Operation
from rsclust.run.runner import run_on_scene, sources_of
from rsclust.run.summary import class_records, masking_notes
from rsclust.run.tally import count_classes
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, is_class_map, load_map
from rsclust.scenes.cubes import cube_of
from rsclust.scenes.fill.planned import list_values
from rsclust.scenes.load import open_scene
from rsclust.scenes.masks import clipped
from rsclust.scenes.plan import Plan
from rsclust.scenes.request import Request, refuse_unused
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Features
from rsclust.settings.job import Job
from rsclust.settings.methods import usual_method
from rsclust.settings.reading import Area, MapReading, Reading

Description = dict[str, Any]
_SAMPLE_SIZE = 8192
_MOST_OPENED = 500


def info(inputs: Inputs, job: Job) -> Description:
    paths, reading = [] if is_array(inputs) else paths_of(inputs), job[Reading]
    name = address(paths[0]).upper() if len(paths) == 1 else ""
    is_json = name.endswith(".JSON") and not name.endswith("_MTL.JSON")
    if is_json and not StacItem.find([InputPath(paths[0])], batch=False):
        reading.refuse("does not apply to a model", *Reading.__struct_fields__)
        return describe_model(load_model(paths[0]))
    with gdal_environment():
        maps = _class_map(inputs)
    if not maps:
        return _describe_imagery(inputs, job)
    used = {*Area.__struct_fields__, *MapReading.__struct_fields__}
    reading.refuse("does not apply to a class map", *{*Reading.__struct_fields__} - used)
    own = MapReading(**{name: reading.as_dict()[name] for name in MapReading.__struct_fields__})
    return run_on_scene(_describe_map, lambda: load_map(maps, own), job)


def _describe_imagery(inputs: Inputs, job: Job) -> Description:
    """A cube of several tiles is also described as one scene, if it is small and makes one."""
    request, cube = Request(job[Reading]), Description()
    with gdal_environment(), suppress(InputError):  # Opening the scene says what is wrong.
        paths = [] if is_array(inputs) else paths_of(inputs)
        found = cube_of(Search(True, (), finished_rasters).everything(paths))
        if len(found.tiles) > 1 and max(map(len, found.tiles)) > 1:
            cube = describe_cube(found, request)
    if cube and sum(map(len, found.tiles)) > _MOST_OPENED:
        refuse_unused(
            job[Reading], [g.tile.source for own in found.tiles for g in own], batch=False
        )
        return cube
    try:
        find = partial(sources_of, Operation(job), inputs)
        scene = run_on_scene(_describe_scene, lambda: open_scene(find(), request), job)
    except InputError as error:
        if not cube:
            raise
        return cube | {"notes": [*cube["notes"]] or [error.note.at(Level.WARNING)]}
    return scene | {key: cube[key] for key in ("tile_count", "gaps", "tiles") if cube}


def _class_map(inputs: Inputs) -> list[str]:
    """Only names or colours tell a map from an image of one band."""
    if is_array(inputs):
        return map_paths(inputs) if NAMES_TAG in class_tags(inputs) else []
    paths = possible_tiles(inputs)
    return paths if any(map(is_class_map, paths[:3])) else []


def _describe_map(raster: ClassMap, job: Job, engine: Engine) -> Description:
    counted = count_classes(raster, scene := clipped(raster, job[Reading]), engine)
    records = class_records(raster.legend(counted.names), counted.pixels, counted.hectares)
    fields = ("code", "name", "colour", "pixels", "area_ha")
    return {
        "kind": "class map",
        **_grid_rows(scene),
        "nodata": raster.nodata,
        "model": raster.model,
        "notes": scene.all_notes(),
        "classes": [{field: getattr(record, field) for field in fields} for record in records],
    }


def _grid_rows(scene: Scene) -> Description:
    grid = scene.grid
    size = {"name": scene.name, "height": grid.height, "width": grid.width}
    return size | {"crs": crs_name(grid.crs), "placement": _placement(grid)}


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
        **({"steps": [str(step) for step in recipe.optional]} if recipe.optional else {}),
        **({"network": model.head.network} if model.head else {}),
        "scaling": "standard" if recipe.projection else "none",
        "sample_size": provenance.sample_size,
        "seed": provenance.seed,
        "settings": provenance.settings,
        **({"period": series.period} if (series := recipe.series) and series.period else {}),
        **({"recoded_from": f"{len(model.fitted_codes)} classes"} if model.recoded else {}),
        "bands": [_band_row(band) for band in recipe.bands],
        "classes": [
            {"code": entry.code, "name": entry.name, "colour": entry.colour}
            for entry in model.legend.classes
        ],
    }


def _describe_scene(scene: Scene, job: Job, engine: Engine) -> Description:
    method = usual_method(bool(matrix_of(scene.bands)))
    recipe = make_recipe(scene, FitOptions(method))
    measured, population, *_ = draw_sample(scene, recipe, _SAMPLE_SIZE, 0, engine)
    rows = [_band_row(band) for band in recipe.spectrum]
    notes, scaling = list(scene.notes), None
    if scene.plan.fill.values:
        blocks = engine.map_blocks("Counting", scene, lambda _, block: count_reasons(block.status))
        notes += masking_notes([(scene.grid, sum((own for _, own in blocks), Counter[str]()))])
    if measured.size:
        scaling = fit_projection(recipe, measured, Features(), method)[1]
        notes += redundant_band_notes(recipe.spectrum, measured)
        for row, values in zip(rows, measured, strict=False):
            figures = {"low": values.min(), "mean": values.mean(), "high": values.max()}
            row |= {key: float(f"{value:.5g}") for key, value in figures.items()}
    grid = scene.grid
    return {
        "kind": "scene",
        **_plan_rows(scene),
        **_grid_rows(scene),
        "data_type": str(scene.dtype),
        "valid_share": round(min(1.0, population / grid.window.size), 3),
        "scaling": scaling,
        "notes": notes,
        "bands": rows,
        **({"inputs": inputs} if len(inputs := _input_rows(scene.plan)) > 1 else {}),
    }


def _plan_rows(scene: Scene) -> Description:
    plan = scene.plan
    matrix, pair = next(plan.items).matrix, str(scene.bands[0].unit).removeprefix("power").strip()
    rows = {
        "product": "; ".join(plan.products),
        "matrix": matrix and matrix.kind + (f" ({pair})" if pair else ""),
        "backscatter": ", ".join(dict.fromkeys(band.radar for band in scene.bands if band.radar)),
        "dates": plan.series and ", ".join(map(str, plan.series.dates)),
        "fill": list_values(plan.fill.values),
    }
    return {key: text for key, text in rows.items() if text}


def _input_rows(plan: Plan) -> list[Description]:
    """The plan's table: what is read of each file or product, date by date."""
    pairs = [(each.day, item) for each in plan.dates for item in each.items]
    rows = []
    for day, item in [*pairs, *([(None, plan.undated)] if plan.undated else [])]:
        files = groupby(item.assets, lambda asset: asset.raster.name)
        for name, own in [(item.name, item.assets)] if item.title or item.matrix else files:
            bands = item.matrix.kind if item.matrix else list_names([a.band for a in own])
            rows.append({"date": day and str(day), "input": name, "bands": bands})
    return rows


def _band_row(band: Band) -> Description:
    return {
        "name": band.label,
        "number": listed_number(band),
        "code": band.alias,
        "meaning": band.meaning,
        "unit": band.unit,
        "scale": band.scale,
        "offset": band.offset,
    }


def _placement(grid: Grid) -> str:
    if grid.transform:
        a, b, x, d, e, y = grid.transform
        turned = ""
        if b or d:
            turned = ", rotated"
        elif e > 0:
            turned = ", south up"
        size = f"{np.hypot(a, d):.6g} x {np.hypot(b, e):.6g}"
        return f"cells of {size} CRS units from ({x:.10g}, {y:.10g}){turned}"
    if grid.control_points:
        return f"{len(grid.control_points)} control points"
    return "RPCs" if grid.rpcs else "none"
