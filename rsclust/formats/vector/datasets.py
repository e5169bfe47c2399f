"""Vector files as GDAL reads them, also inside zips, with checks for what it passes over."""

import codecs
import glob
import io
import json
import os
import re
import shutil
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.errors import (
    BrokenFileError,
    LimitError,
    Note,
    UnclearError,
    UnsuitableError,
    read_failure,
)
from rsclust.core.limits import MAX_UNZIPPED_BYTES, MIB
from rsclust.core.system import WINDOWS
from rsclust.core.text_files import decoding_failures
from rsclust.formats.raster.gdal import cause_of, gdal_name
from rsclust.formats.vector.tables import as_text

_KML = (".kml", ".kmz")
_BY_LINE = (".geojsonl", ".geojsons", ".ndjson", ".jsonl")
VECTOR_SUFFIXES = (
    ".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".sqlite", ".zip", ".gdb", ".tab", ".mif",
    *_KML, *_BY_LINE,
)  # fmt: skip
_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
}
_KML_DISPLAY = {
    "timestamp", "begin", "end", "altitudeMode", "tessellate", "extrude", "visibility", "drawOrder",
    "icon", "snippet",
}  # fmt: skip
_UNTITLED = re.compile(r"(?i)untitled( (polygon|placemark|path))?")
_DEEPEST_ZIP = 3
# A .dbf's language byte that names no code page: none, or that of whichever computer wrote it.
_NO_CODE_PAGE = (b"", b"\0", b"\x57")
# Only in these East Asian code pages may a few words be valid UTF-8 by chance.
_TWO_BYTE_PAGES = re.compile(r"(?i)932|936|949|950|gb|big5|jis|euc")
# GeoPackage's usual names, fid and geom, may be those of a user's columns.
_OWN_COLUMNS = {"FID": "rsclust_fid", "GEOMETRY_NAME": "rsclust_geometry", "SPATIAL_INDEX": "NO"}


class Dataset(NamedTuple):
    """A layer as pyogrio gives it, with `columns` under the file's own titles.

    `dtypes` are the fields' own, which differ from the columns' where cells are empty or hold
    dates. A layer that was joined from several has none.
    """

    columns: dict[str, np.ndarray]
    ids: list[int]
    crs: str | None
    wkb: np.ndarray
    geometry_type: str = ""
    dtypes: list[str] | None = None
    notes: Sequence[Note] = ()
    takes_encoding: bool = False

    def texts(self) -> dict[str, list[str]]:
        return {title: list(map(as_text, cells.tolist())) for title, cells in self.columns.items()}

    def geometries(self) -> np.ndarray:
        import shapely

        shapes: np.ndarray = shapely.from_wkb(self.wkb, on_invalid="ignore")
        raised = shapely.get_coordinate_dimension(shapes) > 2
        shapes[raised] = shapely.force_2d(shapes[raised])
        return shapes


def parts_of(path: str) -> list[str]:
    """The file and those of its sidecars that exist."""
    stem, suffix = os.path.splitext(path)
    sidecars = _SIDECARS.get(suffix.lower(), ())
    files = [stem + spelt for part in sidecars for spelt in (part, part.upper())]
    return [path, *filter(os.path.exists, files)]


def read_dataset(path: str, name: str, layer: str | None, encoding: str, shared: bool) -> Dataset:
    """`name` is for messages. A `shared` encoding yields to the one that a shapefile declares."""
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    source = path
    try:
        with ExitStack() as stack, warnings.catch_warnings(action="ignore"):
            files = [path]
            if path.lower().endswith(".zip") and os.path.isfile(path):
                files = _unzipped(path, stack.enter_context(tempfile.TemporaryDirectory()), name)
            if not files:
                raise UnsuitableError(
                    f"{name} holds no vector file; unpack it, and give the file itself."
                )
            layers = {}
            for file in files:
                _refuse_truncated(file, name)
                source = stack.enter_context(_pyogrio_name(file))
                titles = [title for title, kind in pyogrio.list_layers(source) if kind]
                if file.lower().endswith(_KML) and len(files) == 1 and titles and not layer:
                    return _read_folders(source, titles, name)
                for title in titles:
                    # Folders of one zip may hold files of the same name.
                    unique = f"{Path(file).parent.name}/{title}" if title in layers else title
                    layers[unique] = source, title
            source, title = layers[_chosen_layer(layers, layer, name)]
            if source.lower().endswith(_KML):
                return _read_folders(source, [title], name)
            if source.lower().endswith(".shp") and os.path.isfile(source):
                return _read_shapefile(source, title, name, encoding, shared)
            found = _read_layer(source, title)
            _refuse_skipped(source, name, len(found.ids))
            return found
    except UnicodeError:
        raise BrokenFileError(f"{name} holds text that is not UTF-8; save it as UTF-8.") from None
    except (DataSourceError, DataLayerError, OSError) as error:
        cause = cause_of(error).replace(source, name)
        raise read_failure(
            path,
            f"{name} cannot be read as a vector file ({cause}); check the path and that "
            "all its parts are there.",
        ) from None


def _chosen_layer(layers: Collection[str], layer: str | None, name: str) -> str:
    if layer not in layers and (layer or len(layers) != 1):
        raise UnclearError(
            f"{name} has the layers {', '.join(layers) or 'none'}; "
            f"choose one with geometries as {name}::LAYER."
        )
    return layer or next(iter(layers))


def _read_layer(source: str | bytes, layer: str, encoding: str | None = None) -> Dataset:
    import pyogrio

    about, ids, wkb, values = pyogrio.raw.read(
        source, layer=layer, encoding=encoding, return_fids=True, datetime_as_string=True
    )
    columns = dict(zip(about["fields"], values, strict=True))
    kind, dtypes = about["geometry_type"], list(about["dtypes"])
    return Dataset(columns, ids.tolist(), about["crs"], wkb, kind, dtypes)


def _read_folders(source: str, titles: list[str], name: str) -> Dataset:
    """KML placemarks, with the fields that may hold a class: name, folder and extended data."""
    folders = [_read_layer(source, title) for title in titles]
    tables = [(len(folder.ids), folder.texts()) for folder in folders]
    columns = {
        title: [cell for count, fields in tables for cell in fields.get(title, [""] * count)]
        for title in dict.fromkeys(title for _, fields in tables for title in fields)
        if title not in _KML_DISPLAY
    }
    # GDAL numbers folders of the same name.
    plain = [re.sub(r" \(#\d+\)$", "", title) for title in titles]
    homes = [title for title, folder in zip(plain, folders, strict=True) for _ in folder.ids]
    if len(set(homes)) > 1:
        columns.setdefault("folder", homes)
    names = ["" if _UNTITLED.fullmatch(cell) else cell for cell in columns.get("Name", [])]
    stems = [re.sub(r"(?<=[^\W\d_])[\s_#-]*\(?\d+\)?$", "", cell) for cell in names]
    notes = []
    if len(set(stems)) < len(set(names)) == len(names):
        if len(set(stems)) > 1:
            names = stems
            said = f"The placemarks of {name} were read without the numbers after their names."
            notes = [Note(said, "names-shortened")]
        elif "folder" in columns:
            names = []
    columns["Name"] = names
    kept = {title: np.array(cells, object) for title, cells in columns.items() if any(cells)}
    wkb = np.concatenate([folder.wkb for folder in folders])
    return Dataset(kept, list(range(1, len(wkb) + 1)), folders[0].crs, wkb, notes=notes)


def _read_shapefile(source: str, layer: str, name: str, encoding: str, shared: bool) -> Dataset:
    """Without a .cpg GDAL assumes Latin-1, which garbles all else without a word."""
    parts = {Path(part).suffix.lower(): part for part in parts_of(source)}
    if ".dbf" not in parts:
        return _read_layer(source, layer)
    cpg = _head(parts[".cpg"]).decode("ascii", "ignore").strip() if ".cpg" in parts else ""
    says_utf8 = bool(re.fullmatch(r"(?i)utf-?8|65001", cpg))
    declared = not says_utf8 if cpg else _head(parts[".dbf"])[29:30] not in _NO_CODE_PAGE
    found = _read_layer(source, layer, "ISO-8859-1")

    def decoded(codec: str, tell: bool = False) -> Dataset:
        def text(raw: Any) -> Any:
            if not isinstance(raw, str):
                return raw
            # A full field may end in half a character.
            decoder = codecs.getincrementaldecoder(codec)()
            return decoder.decode(raw.encode("latin-1"), final=len(raw) < 80)

        columns = {
            text(title): np.array([*map(text, cells)], object) if cells.dtype == object else cells
            for title, cells in found.columns.items()
        }
        note = f"The text of {name} was read as {codec}; its .cpg says {cpg}."
        notes = [Note(note, "text-encoding")] if tell and cpg else []
        return found._replace(columns=columns, notes=notes, takes_encoding=codec == encoding)

    worded = (cell for cells in found.columns.values() if cells.dtype == object for cell in cells)
    with decoding_failures(name, encoding):
        if all(str(text).isascii() for text in (*found.columns, *worded)):
            codecs.lookup(encoding)
            return found._replace(takes_encoding=True)
        if not _TWO_BYTE_PAGES.search(cpg):
            with suppress(UnicodeError):
                return decoded("utf-8", tell=declared)
        if declared and (shared or encoding == "utf-8"):
            return _read_layer(source, layer)
        return decoded(encoding, tell=True)


def _head(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read(32)


def _refuse_truncated(path: str, name: str) -> None:
    """GDAL gives the features of a shapefile that was cut short no geometry, or leaves them out."""
    if not (path.lower().endswith(".shp") and os.path.isfile(path)):
        return
    for part in parts_of(path):
        suffix, head, size = Path(part).suffix.lower(), _head(part).ljust(32, b"\xff"), 0
        if suffix == ".dbf":
            records, header, record = struct.unpack_from("<IHH", head, 4)
            size = header + records * record
        elif suffix in (".shp", ".shx"):
            size = 2 * struct.unpack_from(">I", head, 24)[0]
        if os.path.getsize(part) < size:
            raise BrokenFileError(
                f"{name} cannot be read, as its {suffix} file is truncated or damaged; copy it again."
            )


def _refuse_skipped(source: str, name: str, features: int) -> None:
    """GDAL passes over GeoJSON features that are cut short or whose type is misspelt."""
    listed = _features_listed(source) if os.path.isfile(source) else 0
    if features < listed:
        raise BrokenFileError(
            f"Only {features} of the {listed} features of {name} can be read, so it is truncated "
            "or damaged; export it again."
        )


def _features_listed(path: str) -> int:
    def count(members: dict[str, object]) -> int:
        return len(found) if isinstance(found := members.get("features"), list) else 0

    if path.lower().endswith(_BY_LINE):
        with open(path, "rb") as file:
            return sum(line.startswith((b"{", b"\x1e")) for line in file)
    if path.lower().endswith((".geojson", ".json")):
        with suppress(ValueError, TypeError, RecursionError):  # GDAL forgives more than json.
            return int(json.loads(Path(path).read_bytes(), object_hook=count, strict=False))
    return 0


def _unzipped(path: str, folder: str, name: str, depth: int = 1) -> list[str]:
    """The vector files at any depth of a zip, unpacked into `folder`."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not re.search(r"(^|/)\._", m.filename)]
            endings = VECTOR_SUFFIXES + sum(_SIDECARS.values(), (".xsd",))
            members = [
                m for m in members if m.filename.lower().endswith(endings) or ".gdb/" in m.filename
            ]
            if sum(member.file_size for member in members) > MAX_UNZIPPED_BYTES:
                raise LimitError(
                    f"{name} holds over {MAX_UNZIPPED_BYTES // MIB:,} MiB; unpack it first."
                )
            unpacked = [archive.extract(member, folder) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise BrokenFileError(
            f"{name} cannot be read as a zip ({error}); copy or unpack it."
        ) from None
    files = []
    for file in sorted({re.sub(r"(?<=\.gdb)[/\\][^/\\]*$", "", file) for file in unpacked}):
        if file.lower().endswith(".zip"):
            files += _unzipped(file, f"{file}.d", name, depth + 1) if depth < _DEEPEST_ZIP else []
        elif file.lower().endswith(VECTOR_SUFFIXES):
            files.append(file)
    # Beside other vector files, a .json is their metadata.
    return [file for file in files if not file.lower().endswith(".json")] or files


@contextmanager
def _pyogrio_name(path: str) -> Iterator[str]:
    """A name under which pyogrio opens this very file.

    It reads every path as a URL, so `a!b.shp` becomes `b.shp` and `a;b.shp` becomes `a`. Such a
    file and its sidecars are linked under a plain name. Windows lets few users make links, but there
    pyogrio leaves a path with a drive letter alone, and any other file is copied.
    """
    from pyogrio.util import vsi_path

    name = gdal_name(path)
    is_url = re.search(r"://|\.zip!", path) and not os.path.exists(path)
    for own in [name, os.path.abspath(path)] if WINDOWS and os.path.exists(path) else [name]:
        if is_url or (own.isprintable() and vsi_path(own) in (own, f"/vsizip/{own}")):
            yield own
            return
    stem, suffix = os.path.splitext(Path(path).absolute())
    with tempfile.TemporaryDirectory() as folder:
        link = os.path.join(folder, re.sub(r"\W", "_", os.path.basename(stem)))
        for part in glob.glob(f"{glob.escape(stem)}.*"):
            copy = shutil.copytree if os.path.isdir(part) else shutil.copyfile
            (copy if WINDOWS else os.symlink)(part, link + part.removeprefix(stem))
        yield link + suffix


def read_frame(frame: Any, name: str) -> Dataset:
    """A GeoDataFrame as the file that it would be saved as.

    Features go by its index where that is whole numbers, and otherwise by position.
    """
    import pyogrio
    from pyogrio.errors import DataLayerError, DataSourceError

    frame = frame.to_frame("geometry") if frame.ndim == 1 else frame
    if not hasattr(frame, "geometry") or frame.empty:
        raise UnsuitableError(f"There are no geometries in {name}; give it polygons or points.")
    if any(frame.index.names):  # `dissolve` leaves the class there.
        frame = frame.reset_index(drop=not frame.columns.intersection(frame.index.names).empty)
    spare = [c for c in frame.select_dtypes("geometry") if c != frame.geometry.name]
    try:
        with warnings.catch_warnings(action="ignore"):
            saved, kept = io.BytesIO(), frame.drop(columns=spare)
            pyogrio.write_dataframe(kept, saved, "frame", "GPKG", layer_options=_OWN_COLUMNS)
            found = _read_layer(saved.getvalue(), "frame")
    except (DataLayerError, DataSourceError, ValueError, NotImplementedError) as error:
        raise UnsuitableError(
            f"The columns of {name} cannot be read ({error}); keep only those that are needed."
        ) from None
    numbered = frame.index.dtype.kind in "iu" and frame.index.is_unique
    return found._replace(ids=frame.index.tolist() if numbered else list(range(len(frame))))
