"""Summing the records of one scene or ten thousand."""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from rsclust.accuracy.statement import MapClasses
from rsclust.core.block import Status
from rsclust.core.errors import UNCODED, InputError, Level, Note, as_note, reminder, warning
from rsclust.core.grid import Grid
from rsclust.core.legend import Legend
from rsclust.core.wording import some_of
from rsclust.fitting.poor_fit import class_shares, poor_fit_notes
from rsclust.report.batch import Sizes, Summary, TileRecord
from rsclust.report.maps import ClassRecord
from rsclust.run.operation import Operation
from rsclust.scenes.cell_area import CellAreas
from rsclust.upgrade.folders import kind_of_uncoded


def summarise(
    operation: Operation,
    legend: Legend | None,
    tiles: Sequence[TileRecord],
    name: str,
    fresh: Collection[str] | None = None,
) -> Summary:
    """Of the tiles, only those that are `fresh` from this run, by default all, give warnings."""
    left_out = sum((Counter(tile.left_out) for tile in tiles), Counter[str]())
    summary = Summary(left_out=dict(sorted(left_out.items())))
    summary.left_out_ha = dict(sum((Counter(tile.left_out_ha) for tile in tiles), Counter[str]()))
    summary.notes = [
        *_tile_notes(tiles, fresh),
        *masking_notes([(t.grid, t.left_out) for t in tiles]),
        *operation.notes,
        *operation.notes_on(tiles),
    ]
    if legend:
        area_ha = next((tile.area_ha for tile in tiles if tile.area_ha is not None), None)
        classes = _map_classes(name, legend, [tile.shown or tile for tile in tiles], area_ha)
        summary.classes = class_records(legend, classes.pixels, classes.hectares)
        summary.class_shares = class_shares(legend, tiles)
        summary.notes += poor_fit_notes(legend, tiles, fresh)
        summary.unmapped_ha = classes.unmapped_ha
        summary.notes += classes.edge_notes
        if operation.assessment.wanted and classes.pixels.any():
            parts = [tile.compared for tile in tiles if tile.compared]
            try:
                summary.accuracy = operation.assessment.statement(parts, classes)
            except InputError as error:
                summary.error = error.note
    operation.describe(summary)
    return summary


def _map_classes(
    name: str, legend: Legend, parts: Sequence[Sizes], area_ha: float | None
) -> MapClasses:
    """Hectares need every tile to have them."""
    size = max([*legend.codes, *(code for part in parts for code in part.pixels)]) + 1
    pixels, hectares = np.zeros(size, np.int64), np.zeros(size)
    for part in parts:
        pixels[list(part.pixels)] += np.fromiter(part.pixels.values(), np.int64)
        hectares[list(part.hectares or {})] += list((part.hectares or {}).values())
    known = hectares if all(part.hectares is not None for part in parts if part.pixels) else None
    names = {c.code: None if c.name == str(c.code) else c.name for c in legend.classes}
    return MapClasses(name, names, legend.nodata or 0, legend.clusters, pixels, known, area_ha)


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


def _tile_notes(tiles: Sequence[TileRecord], fresh: Collection[str] | None) -> list[Note]:
    """The tiles' notes, merged by code. A tile's second note of a code joins the others' second."""
    alike: dict[tuple[str, bool, int], list[tuple[TileRecord, Note]]] = {}
    for tile in tiles:
        seen = Counter[str]()
        for note in map(as_note, tile.notes):
            if fresh is not None and tile.output not in fresh and note in tile.warnings:
                note = reminder(note)
            kind = kind_of_uncoded(note, tile) if note.code == UNCODED else note.code
            seen[kind] += 1
            alike.setdefault((kind, note.level > Level.NOTE, seen[kind]), []).append((tile, note))
    return [_merged(own, len(tiles)) for own in alike.values()]


def _merged(said: Sequence[tuple[TileRecord, Note]], total: int) -> Note:
    """One tile's words stand for all only if the others differ in nothing but the scene's name."""
    quoted, note = max(said, key=lambda pair: pair[1].level)
    share, names = f"{len(said):,} of {total:,} tiles", some_of([t.output for t, _ in said], 3)
    if len({own.replace(tile.name or tile.input, "") for tile, own in said}) > 1:
        share = f"so for {quoted.output}; report.json has the like for each of {share}"
    return note.reworded(f"{note} ({share}: {names})") if total > 1 else note


def masking_notes(scenes: Sequence[tuple[Grid, dict[str, int]]]) -> list[Note]:
    """`scenes` are grids, with how many of their pixels were left out for each reason."""
    left_out = sum((Counter(reasons) for _, reasons in scenes), Counter[str]())
    notes: list[Note] = []
    if count := left_out[hole := Status.HOLE.reason]:
        areas = [CellAreas(grid).typical * own[hole] for grid, own in scenes if hole in own]
        size = f"{sum(areas):,.2f} ha ({count:,} pixels)" if all(areas) else f"{count:,} pixels"
        doubt = (
            f"{size} hold undeclared fill that forms holes or stripes, and were taken as "
            "nodata; if they are ground, add --no-fill-search."
        )
        notes.append(warning(doubt, "fill-holes"))
    if count := left_out[Status.FILL.reason]:
        said = (
            f"{count:,} pixels hold a fill value that is not declared, and were taken as nodata; "
            "--no-fill-search keeps them."
        )
        notes.append(Note(said, "fill-found"))
    if count := left_out[Status.ALL_ZERO.reason]:
        said = (
            f"{count:,} pixels are 0 in every band and were taken as nodata; "
            "--no-fill-search keeps them."
        )
        notes.append(Note(said, "fill-found"))
    if count := left_out[Status.NOT_FINITE.reason]:
        said = f"{count:,} pixels hold NaN, infinity or a fill value and were left out."
        notes.append(Note(said, "not-finite"))
    return notes
