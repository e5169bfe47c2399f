"""`sample`: a stratified random sample of a map's pixels, to label."""

from pathlib import Path
from typing import Any

import numpy as np

from rsclust.accuracy.stratified import CHANGE_WEIGHT, allocate, sample_size
from rsclust.core.block import Block
from rsclust.core.counting import ranks_in_class
from rsclust.core.errors import Note, OptionError
from rsclust.core.grid import Window
from rsclust.fitting.sampler import position_keys
from rsclust.formats.crs import to_ground
from rsclust.formats.vector.class_fields import PIXELS, REFERENCE, SQUARE_METRES, STRATUM
from rsclust.formats.vector.frames import geo_frame, noted
from rsclust.formats.vector.writer import point_batch, point_layer
from rsclust.readers.source import Inputs
from rsclust.report.text import csv_text
from rsclust.run.operation import Files
from rsclust.run.runner import run_on_map
from rsclust.run.tally import count_classes
from rsclust.scenes.blocks import Engine, slabs
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.masks import clipped
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import SampleDesign


def sample(class_map: Inputs, job: Job) -> Any:
    target = job[SampleDesign].output
    if target is not None and Path(target).suffix.lower() not in (".gpkg", ".csv"):
        raise OptionError(f"{target} is neither a GeoPackage nor a CSV; end it in .gpkg or .csv.")
    return run_on_map(_sample, class_map, job)


def _sample(raster: ClassMap, job: Job, engine: Engine) -> Files:
    settings = job[SampleDesign]
    scene = clipped(raster, settings)
    classes = count_classes(raster, scene, engine)
    codes = np.array([code for code in classes.names if classes.pixels[code]])
    pixels = classes.pixels[codes]
    hectares = None if classes.hectares is None else classes.hectares[codes]
    areas = pixels if hectares is None else hectares
    changed = ~np.isin(codes, list(classes.unchanged or codes))
    points, notes = _allocate(settings, pixels, areas, codes, changed)
    positions, strata = _lowest_keys(raster, scene, codes, pixels, points, settings.seed, engine)
    rows, columns = np.divmod(positions, scene.grid.width)
    x, y = to_ground(scene.grid, rows + 0.5, columns + 0.5)
    fields = {"id": np.arange(1, len(x) + 1), REFERENCE: np.full(len(x), None)}
    fields |= {STRATUM: codes[strata], PIXELS: pixels[strata]}
    if hectares is not None:
        fields[SQUARE_METRES] = np.rint(hectares[strata] * 1e4).astype(np.int64)
    notes = [*scene.all_notes(), *notes]
    if settings.output is None:
        return noted(geo_frame([point_batch(x, y, fields)], scene.grid.crs), notes)
    if (target := Path(settings.output)).suffix.lower() == ".csv":
        table = {"id": fields.pop("id"), "x": x, "y": y, **fields}
        cells = zip(*(column.tolist() for column in table.values()), strict=True)
        yield target, csv_text([list(table), *cells])
    else:
        yield target, point_layer(x, y, scene.grid.crs, fields)
    sizes = zip(codes.tolist(), pixels.tolist(), points.tolist(), strict=True)
    return {
        "sample": str(target),
        "points": len(positions),
        "seed": settings.seed,
        "notes": notes,
        "strata": [
            {"code": code, "name": classes.names[code], "pixels": size, "points": count}
            for code, size, count in sizes
        ],
    }


def _allocate(
    settings: SampleDesign,
    pixels: np.ndarray,
    areas: np.ndarray,
    codes: np.ndarray,
    changed: np.ndarray,
) -> tuple[np.ndarray, list[Note]]:
    """`changed` marks the strata of a change map that show change."""
    total = settings.points
    if total is None:
        needed = sample_size(areas, settings.expected_accuracy, settings.target_se or 0)
        total = max(needed, int(np.minimum(pixels, settings.floor or 2).sum()))
    equal = settings.allocation == "equal"
    weights = np.ones(len(areas)) if equal else areas * np.where(changed, CHANGE_WEIGHT, 1)
    points, floor = allocate(total, pixels, weights, settings.floor)
    due = total // len(codes) if equal else floor
    notes = [
        Note(
            f"Class {code} has only {size:,} of the {due:,} pixels that its share needs; all are taken.",
            "short-sample",
        )
        for code, size, rare in zip(codes, pixels, changed, strict=True)
        if size < due and not rare
    ]
    if points.sum() < total:
        said = f"The map has only {points.sum():,} pixels, short of the {total:,} points asked."
        notes.append(Note(said, "short-sample"))
    if changed.any() and not changed.all():
        said = (
            f"Mapped change is {areas[changed].sum() / areas.sum():.1%} of the ground and got "
            f"{points[changed].sum():,} of the points. Label the others too, since they find the "
            'change that the map missed; write "A to B", "change" or "no change".'
        )
        notes.append(Note(said, "change-sample"))
    return points, notes


def _lowest_keys(
    raster: ClassMap,
    scene: Scene,
    codes: np.ndarray,
    pixels: np.ndarray,
    points: np.ndarray,
    seed: int,
    engine: Engine,
) -> tuple[np.ndarray, np.ndarray]:
    """In each class the pixels whose positions hash lowest, all shuffled, and their strata."""
    # Keys are uniform, so this margin holds enough of them bar a chance far below one in 10^12.
    shares = np.minimum((points + 10 * np.sqrt(points) + 40) / pixels, 1 - 2.0**-53)
    cutoffs = np.zeros(np.iinfo(raster.dtype).max + 1, np.uint64)
    cutoffs[codes] = (shares * 2.0**64).astype(np.uint64)

    def candidates(window: Window, block: Block) -> np.ndarray:
        values, found = raster.codes(block), []
        for slab in slabs(window, 8, 0):
            rows, columns = np.ogrid[slab.top : slab.bottom, slab.left : slab.right]
            positions, own = rows * scene.grid.width + columns, values[slab.within(window)]
            low = position_keys(positions, seed) < cutoffs.take(own)
            found.append([positions[low], own[low]])
        return np.hstack(found)

    positions, found = np.hstack(
        [part for _, part in engine.map_blocks("Drawing", scene, candidates)]
    )
    order = np.lexsort((position_keys(positions, seed), found))
    strata = np.searchsorted(codes, found[order])
    wanted = np.flatnonzero(ranks_in_class(strata) < points[strata])
    chosen = np.random.default_rng(seed).permutation(wanted)
    return positions[order][chosen], strata[chosen]
