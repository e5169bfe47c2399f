"""Vector files of any size, written a batch of features at a time in the format of their extension."""

import os
import re
import shutil
import sqlite3
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, suppress
from itertools import chain
from pathlib import Path
from queue import Full, Queue
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.errors import InputError, RsclustError, write_failure
from rsclust.core.legend import Legend
from rsclust.formats.ownership import MADE_WITH, not_ours, sidecars_of
from rsclust.formats.publish import Publication, publishing
from rsclust.formats.vector.arrow import ArrowStream, Column, Packed, column_of
from rsclust.formats.vector.layer_style import add_style


class Features(NamedTuple):
    """WKB, packed or as an array of bytes, and a value for each in every field.

    None, NaN, NaT and masked values are null.
    """

    geometries: np.ndarray | Packed
    fields: Mapping[str, np.ndarray]


class _Format(NamedTuple):
    driver: str
    file_options: Mapping[str, str]
    layer_options: Mapping[str, str]
    in_degrees: bool = False


_DESCRIBED = {"DESCRIPTION": MADE_WITH}
_SHAPEFILE_NOTE = (
    f"<metadata><dataIdInfo><idCredit>{MADE_WITH}</idCredit></dataIdInfo></metadata>\n"
)
_ENDINGS = {".kml": rb"</kml>\s*\Z", ".geojson": rb"\n\}\s*\Z"}
VECTOR_FORMATS = {
    ".gpkg": _Format("GPKG", {"VERSION": "1.2"}, _DESCRIBED),
    ".shp": _Format(
        "ESRI Shapefile", {}, {"ENCODING": "UTF-8", "2GB_LIMIT": "YES", "RESIZE": "YES"}
    ),
    ".fgb": _Format("FlatGeobuf", {}, _DESCRIBED),
    ".geojson": _Format(
        "GeoJSON", {}, _DESCRIBED | {"RFC7946": "YES", "COORDINATE_PRECISION": "9"}, True
    ),
    ".kml": _Format("KML", {"DOCUMENT_ID": "rsclust-layer"}, {}, True),
}


def _format_of(target: Path) -> _Format:
    # GDAL would look for the parts of `a.SHP` under other names than it gives them.
    suffix = target.suffix if target.suffix.lower() == ".shp" else target.suffix.lower()
    if suffix not in VECTOR_FORMATS:
        raise InputError(
            f"{target} is no vector format that rsclust writes; end it in one of "
            f"{', '.join(VECTOR_FORMATS)}."
        )
    return VECTOR_FORMATS[suffix]


def publishing_vector(
    target: Path, inputs: Iterable[str], overwrite: bool
) -> AbstractContextManager[Publication]:
    """`publishing` for a vector file, which refuses to join the parts of another shapefile."""
    _format_of(target)
    parts = sidecars_of(target) if target.suffix == ".shp" else []
    if not os.path.lexists(target) and (strays := list(filter(os.path.lexists, parts))):
        raise not_ours(strays[0])
    return publishing([target], inputs, overwrite)


def layer_name(target: Path, otherwise: str) -> str:
    """A layer's name may not start with a sign, nor like a GeoPackage's own tables."""
    allowed = re.match(r"(?i)(?!gpkg|sqlite_|rtree_|layer_styles$)\w", target.stem)
    return target.stem if allowed and target.stem.isprintable() else otherwise


def write_vector(
    publication: Publication,
    target: Path,
    batches: Iterable[Features],
    crs: str | None,
    geometry_type: str,
    style: tuple[str, Legend] | None = None,
) -> None:
    """Stage one layer. There must be a batch, if only an empty one, and all have the same fields.

    A GeoPackage takes a `style`: the field that holds class codes, and their legend. GeoJSON and KML
    are reprojected to longitude and latitude.
    """
    from pyogrio.errors import DataLayerError, DataSourceError
    from pyogrio.util import vsi_path

    form, staged = _format_of(target), publication.staged(target)
    if form.in_degrees and crs is None:
        raise InputError(
            f"{target} must hold longitude and latitude, but the input has no CRS; write a .gpkg."
        )
    # pyogrio reads a path as a URL, and would write `a!b.gpkg` to `b.gpkg`.
    plain = vsi_path(str(staged)) == str(staged) and str(staged).isprintable()
    try:
        with tempfile.TemporaryDirectory(dir=staged.parent if plain else None) as folder:
            path, layer = Path(folder, "layer" + target.suffix.lower()), layer_name(target, "layer")
            _write_layer(
                path, form, iter(batches), layer=layer, crs=crs, geometry_type=geometry_type
            )
            if style and form.driver == "GPKG":
                add_style(path, *style)
            _require_ending(path)
            if path.suffix == ".shp":  # It has no room for a description.
                path.with_suffix(".shp.xml").write_text(_SHAPEFILE_NOTE)
            for part in list(Path(folder).iterdir()):
                name = target.stem + part.name.removeprefix("layer")
                shutil.move(part, staged if part == path else staged.with_name(name))
    except (OSError, sqlite3.Error, DataLayerError, DataSourceError) as error:
        cause = error if isinstance(error, OSError) else OSError(str(error)[-200:])
        raise write_failure(target, cause) from None


def _require_ending(path: Path) -> None:
    """On a full disk GDAL may cut a text format short and report nothing."""
    if ending := _ENDINGS.get(path.suffix):
        with open(path, "rb") as file:
            file.seek(max(0, path.stat().st_size - 64))
            if not re.search(ending, file.read()):
                raise OSError("it was cut short")


def _unused(name: str, fields: Iterable[str]) -> str:
    taken = {field.lower() for field in fields}
    while name in taken:
        name += "_"
    return name


def _columns(features: Features) -> list[Column]:
    return [column_of(features.geometries, binary=True), *map(column_of, features.fields.values())]


def _write_layer(path: Path, form: _Format, batches: Iterator[Features], **layer: Any) -> None:
    from pyogrio.raw import write_arrow

    names = list((first := next(batches)).fields)
    geometry, options = _unused("geom", names), dict(form.layer_options)
    if form.driver == "GPKG":
        options |= {"FID": _unused("fid", names), "GEOMETRY_NAME": geometry}
    columns = _columns(first)
    formats = dict(zip([geometry, *names], (column.format for column in columns), strict=True))

    def write(take: Callable[[], list[Column] | None]) -> None:
        write_arrow(
            stream := ArrowStream(formats, take), str(path), driver=form.driver,
            geometry_name=geometry, dataset_options=form.file_options, layer_options=options,
            **layer,
        )  # fmt: skip
        if not stream.exhausted:
            raise RsclustError("GDAL stopped before the last feature; nothing was written.")

    with warnings.catch_warnings(action="ignore"):
        _feed(write, chain([columns], map(_columns, batches)))


def _feed(
    write: Callable[[Callable[[], list[Column] | None]], None], batches: Iterable[list[Column]]
) -> None:
    """Write on another thread while this one makes the next batch."""
    waiting: Queue[list[Column] | None] = Queue(1)

    def hand_over(batch: list[Column] | None) -> None:
        while not writing.done():
            with suppress(Full):
                return waiting.put(batch, timeout=0.1)
        return writing.result()

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write, waiting.get)
        try:
            for batch in batches:
                if batch[0].length:
                    hand_over(batch)
        finally:
            with waiting.mutex:  # The end must fit at once, or a Ctrl-C could strand the writer.
                waiting.maxsize = 0
            waiting.put(None)
        writing.result()
