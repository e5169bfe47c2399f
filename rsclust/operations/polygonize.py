"""`polygonize`: one polygon for each 4-connected region of a class map."""

from collections.abc import Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import Struct

from rsclust.core.errors import Note, OptionError, warning
from rsclust.core.grid import Grid, Window
from rsclust.core.heap import release_freed_memory
from rsclust.core.legend import Legend, class_key
from rsclust.core.wording import first_few
from rsclust.formats.crs import parse_crs, to_ground
from rsclust.formats.vector.frames import geo_frame, noted
from rsclust.formats.vector.writer import FeatureBatch, split_wkb, vector_format, write_vector
from rsclust.kernels.jit import load_linker_in_background
from rsclust.kernels.outlines import OUTSIDE, Outlines, Tracer, polygons_wkb
from rsclust.readers.source import Inputs
from rsclust.report import html
from rsclust.report.results import Report
from rsclust.report.text import counted, hectares, table
from rsclust.run.maps import codes_in
from rsclust.run.operation import Files
from rsclust.run.runner import run_on_map
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.masks import clipped
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.maps import Polygonizing

_STRIP_PIXELS = 1 << 17
_CELL_SIDE = 256
_MOST_TOLERANCE_PIXELS = 1000


class ClassPolygons(Struct):
    code: int
    name: str
    polygons: int
    area_ha: float | None


class PolygonReport(Report, kw_only=True):
    """What `polygonize` wrote.

    Attributes:
        output: The path of the file.
        polygons: How many polygons it holds.
        classes: The `code`, `name`, `polygons` and `area_ha` of each class.
    """

    output: str
    polygons: int
    classes: list[ClassPolygons]
    notes: list[Note]

    def text(self) -> str:
        classes = table(self._table(), left=2)
        return f"{self.output}: {counted(self.polygons, 'polygon')}\n\n{classes}"

    def html(self) -> str:
        return html.table_page(self.output, self._table(), self.notes)

    def _table(self) -> list[tuple[object, ...]]:
        rows = [(c.code, c.name, f"{c.polygons:,}", hectares(c.area_ha)) for c in self.classes]
        return [("Code", "Class", "Polygons", "Hectares"), *rows]


def polygonize(maps: Inputs, job: Job) -> Any:
    if (output := job[Polygonizing].output) is not None:
        vector_format(Path(output))
    load_linker_in_background()
    return run_on_map(_polygonize, maps, job)


def _polygonize(tiles: ClassMap, job: Job, engine: Engine) -> Files:
    settings, frame = job[Polygonizing], None
    scene = clipped(tiles, settings)
    tolerance = settings.simplify and _tolerance_in_pixels(settings.simplify, scene)
    # Reading is quick beside tracing, and refuses what is no class map before much is written.
    legend = _chosen(tiles.legend(*codes_in(scene, engine)), settings.classes, scene.name)
    release_freed_memory()
    areas, size = CellAreas(scene.grid), legend.codes[-1] + 1
    counts, sizes = np.zeros(size, int), np.zeros(size)

    def tallied(batch: FeatureBatch) -> FeatureBatch:
        codes, own_sizes = batch.fields["code"], batch.fields["area_ha"]
        counts[:] += np.bincount(codes, minlength=size)
        sizes[:] += np.bincount(codes, own_sizes, size)
        return batch

    with closing(_traced(tiles, scene, legend, areas, tolerance, engine)) as strips:
        batches = map(tallied, strips)
        style, crs = ("code", legend), scene.grid.crs
        if settings.output is None:
            frame = geo_frame(batches, crs)
        else:
            target = Path(settings.output)
            yield target, lambda path, _: write_vector(path, target, batches, crs, "Polygon", style)
    notes = scene.all_notes()
    if not areas.known:
        said = f"The ground size of the pixels of {scene.name} is unknown; area_ha is empty."
        notes.append(Note(said, "area-unknown"))
    if not counts.any():
        result = settings.output or "the frame"
        doubt = f"No pixel of {scene.name} is of those classes; {result} is empty."
        notes.append(warning(doubt, "empty-result"))
    if settings.simplify:
        said = "area_ha is that of a region's pixels, not of its simplified outline."
        notes.append(Note(said, "area-of-pixels"))
    if frame is not None:
        return noted(frame, notes)
    found, known = counts.tolist(), sizes.tolist() if areas.known else [None] * size
    classes = [ClassPolygons(c.code, c.name, found[c.code], known[c.code]) for c in legend.classes]
    return PolygonReport(output=str(target), polygons=sum(found), classes=classes, notes=notes)


def _chosen(legend: Legend, wanted: Sequence[str] | None, name: str) -> Legend:
    if wanted is None:
        return legend
    codes = set()
    for word in wanted:
        found = [entry for entry in legend.classes if str(entry.code) == word]
        found = found or [e for e in legend.classes if class_key(e.name) == class_key(word)]
        if not found:
            known = (
                e.name if e.name == str(e.code) else f"{e.code} {e.name}" for e in legend.classes
            )
            raise OptionError(
                f"{name} has no class {word!r}; give --classes codes or names among "
                f"{first_few(known, 12)}."
            )
        codes |= {entry.code for entry in found}
    return Legend(tuple(entry for entry in legend.classes if entry.code in codes), legend.nodata)


def _signed_pixel_area(grid: Grid) -> float:
    """In the CRS's units. It is negative where the map is shown as it lies, as north-up ones are."""
    x, y = to_ground(grid, np.array([0.0, 0, 1]), np.array([0.0, 1, 0]))
    return float((x[1] - x[0]) * (y[2] - y[0]) - (x[2] - x[0]) * (y[1] - y[0]))


def _tolerance_in_pixels(tolerance: float, scene: Scene) -> float:
    side = abs(_signed_pixel_area(scene.grid)) ** 0.5
    # A pixel's step is a triangle of half a pixel, so a lower tolerance would leave every one.
    if not 0.5**0.5 < tolerance / side <= _MOST_TOLERANCE_PIXELS:
        geographic = scene.grid.crs and parse_crs(scene.grid.crs).is_geographic
        raise OptionError(
            f"--simplify {tolerance:g} does not suit {scene.name}, whose pixels are {side:.6g} "
            f"{'degrees' if geographic else 'map units'} wide; give one to a few times that."
        )
    # Many triangles are of exactly one pixel, and rounding errors must not decide on them.
    return round(tolerance / side, 6)


def _traced(
    tiles: ClassMap,
    scene: Scene,
    legend: Legend,
    areas: CellAreas,
    tolerance: float | None,
    engine: Engine,
) -> Generator[FeatureBatch, None, None]:
    """The polygons of a legend's classes, a strip at a time. `tolerance` is in pixels."""
    kept, names = np.full(OUTSIDE + 1, OUTSIDE, np.uint16), np.empty(legend.codes[-1] + 1, object)
    kept[legend.codes], names[legend.codes] = legend.codes, [c.name for c in legend.classes]
    mirrored, (height, width) = _signed_pixel_area(scene.grid) > 0, scene.grid.window.shape

    def batch(found: Outlines) -> FeatureBatch:
        x, y = np.empty((2, len(found.corners)))
        for start in range(0, len(x), _STRIP_PIXELS):
            part = slice(start, start + _STRIP_PIXELS)
            x[part], y[part] = to_ground(scene.grid, *found.corners[part].T.astype(float))
        sizes = found.sizes * ((areas.nominal or 1) if areas.known else np.nan)
        fields = {"code": found.codes, "name": names[found.codes], "area_ha": sizes}
        polygons = split_wkb(*polygons_wkb(x, y, found.rings, found.regions, mirrored))
        return FeatureBatch(polygons, fields)

    # The strips follow from the grid alone, so that areas agree to the last digit.
    rows, tracer = max(1, _STRIP_PIXELS // width), Tracer(width)
    tall = _CELL_SIDE if tolerance else rows
    parts = [Window(top, 0, min(tall, height - top), width) for top in range(0, height, tall)]
    vertices = last_row = None
    with closing(scene.ahead(scene.read, parts, parts[0].size)) as blocks:
        for part, block in engine.track("Tracing", zip(parts, blocks, strict=True), len(parts)):
            codes = kept.take(tiles.codes(block))
            if tolerance:
                vertices = _simplified(codes, legend, tolerance, engine)
                if last_row is not None:
                    vertices[:1] |= last_row
                vertices, last_row = vertices[:-1], vertices[-1:]
            for strip in (tile.overlap(part) for tile in part.tiles(rows, width)):
                own = strip.within(part)[1]
                chosen = None if vertices is None else vertices[own]
                yield batch(tracer.add(codes[own], areas.varying(strip), chosen))
    yield batch(tracer.finish(last_row))


def _simplified(codes: np.ndarray, legend: Legend, tolerance: float, engine: Engine) -> np.ndarray:
    """Which points between the pixels, (rows + 1, columns + 1), are vertices of simplified borders.

    Each cell is simplified alone. Its borders stay inside it and keep their points on its edge, so
    they meet those of the next cell and cannot cross them.
    """
    from rsclust.formats.vector.polygons import simplified_vertices

    # Ground without a class gets polygons here too, or its borders would be the cell's edge.
    numbers = np.full(OUTSIDE + 1, len(legend.codes), np.uint16)
    numbers[legend.codes] = range(len(legend.codes))

    def in_cell(left: int) -> np.ndarray:
        cell = numbers.take(codes[:, left : left + _CELL_SIDE])
        closed = np.pad(cell, ((0, 1), (0, 0)), constant_values=OUTSIDE)
        found = Tracer(cell.shape[1]).add(closed)
        rows, columns = found.corners.T.astype(float, order="C")
        content = polygons_wkb(rows, columns + left, found.rings, found.regions, False)
        return simplified_vertices(split_wkb(*content), tolerance).astype(int)

    vertices = np.zeros((len(codes) + 1, codes.shape[1] + 1), bool)
    for rows, columns in engine.map(in_cell, range(0, codes.shape[1], _CELL_SIDE)):
        vertices[rows, columns] = True
    return vertices
