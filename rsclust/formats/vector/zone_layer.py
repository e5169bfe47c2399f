"""Zones written out as they were read, with further fields."""

import json
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import shapely

from rsclust.core.errors import Caution, InputError
from rsclust.formats.publish import Publication
from rsclust.formats.vector.layer import VectorLayer
from rsclust.formats.vector.writer import FeatureBatch, write_vector

_SHAPEFILE_LETTERS = 10


def write_zones(
    publication: Publication, target: Path, layer: VectorLayer, added: Mapping[str, np.ndarray]
) -> list[str]:
    """Stage the layer with the `added` fields, and give notes on it."""
    assert layer.geometries is not None
    if target.suffix.lower() == ".fgb" and not layer.located.all():
        raise InputError(f"{target} cannot hold the zones that have no outline; write a .gpkg.")
    notes: list[str] = []
    if stored := layer.stored:
        wkb, fields = stored.wkb, {}
        for (title, cells), dtype in zip(stored.columns.items(), stored.dtypes, strict=True):
            fields[title] = _typed(cells, dtype)
            if dtype == "int64" and cells.dtype.kind == "f" and (np.abs(cells) > 2**53).any():
                notes.append(
                    Caution(
                        f"The field {title} has gaps, so its numbers of over 15 digits were rounded."
                    )
                )
    else:
        wkb = shapely.to_wkb(layer.geometries)
        fields = {layer.titles[key]: cells.astype(object) for key, cells in layer.fields.items()}
    titles = _distinct(fields)
    notes += (
        f"The field {old} is written as {new}, since another differs from it only in case."
        for old, new in zip(fields, titles, strict=True)
        if old != new
    )
    fields = dict(zip(titles, fields.values(), strict=True))
    suffix = _free_suffix(added, fields)
    renamed = {_with_suffix(name, suffix): values for name, values in added.items()}
    if suffix:
        notes.append(
            f"{layer.name} has such fields already, so the new ones are {', '.join(renamed)}."
        )
    if target.suffix == ".shp" and (
        long := [t for t in fields if len(t.encode()) > _SHAPEFILE_LETTERS]
    ):
        notes.append(f"A shapefile cuts long field names, such as {long[0]}; a .gpkg keeps them.")
    features = FeatureBatch(wkb, fields | renamed)
    write_vector(publication, target, [features], layer.crs, _geometry_type(layer))
    return notes


def _distinct(titles: Iterable[str]) -> list[str]:
    found: dict[str, str] = {}
    for title in titles:
        while title.casefold() in found:
            title += "_"
        found[title.casefold()] = title
    return list(found.values())


def _with_suffix(name: str, suffix: str) -> str:
    return name[: _SHAPEFILE_LETTERS - len(suffix)] + suffix


def _free_suffix(names: Iterable[str], titles: Iterable[str]) -> str:
    """One ending for all new names, so that those of one run belong together."""
    taken, suffix = {title.casefold()[:_SHAPEFILE_LETTERS] for title in titles}, ""
    while any(_with_suffix(name, suffix) in taken for name in names):
        suffix = f"_{int(suffix[1:] or 1) + 1}"
    return suffix


def _typed(cells: np.ndarray, dtype: str) -> np.ndarray:
    """pyogrio gives whole numbers and booleans with gaps as floats, and dates as text."""
    if dtype.startswith("datetime64") and cells.dtype == object:
        times = [datetime.fromisoformat(cell) if cell else None for cell in cells]
        plain = [t.astimezone(UTC).replace(tzinfo=None) if t and t.tzinfo else t for t in times]
        zoned = any(time and time.tzinfo for time in times)
        return np.array(plain, dtype).view(np.dtype(dtype, metadata={"zone": "UTC" * zoned}))
    if dtype.startswith(("int", "bool")) and cells.dtype.kind == "f":
        return np.ma.array(np.nan_to_num(cells).astype(dtype), mask=np.isnan(cells))
    return np.array(list(map(_plain, cells)), object) if cells.dtype == object else cells


def _plain(cell: object) -> object:
    """Few formats hold lists or bytes, so they become text."""
    if isinstance(cell, np.ndarray):
        return json.dumps(cell.tolist(), ensure_ascii=False)
    return cell.hex() if isinstance(cell, bytes) else cell


def _geometry_type(layer: VectorLayer) -> str:
    """A shapefile says Polygon also where it holds multipolygons."""
    assert layer.geometries is not None
    shapes = layer.geometries[layer.located]
    if np.ptp(shapely.get_type_id(shapes)):
        return "Unknown"
    raised = layer.stored and layer.stored.geometry_type.endswith(" Z")
    return f"{shapes[0].geom_type}{' Z' if raised else ''}"
