"""Vector files as GDAL reads them, also inside zips, with checks for what it passes over."""

import codecs
import glob
import json
import os
import re
import struct
import tempfile
import warnings
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_UNZIPPED_BYTES, MIB
from rsclust.core.text_files import decoding_failures
from rsclust.formats.raster.gdal import cause_of, gdal_name
from rsclust.formats.vector import kml
from rsclust.formats.vector.tables import as_text

_BY_LINE = (".geojsonl", ".geojsons", ".ndjson", ".jsonl")
VECTOR_SUFFIXES = (
    ".gpkg", ".shp", ".geojson", ".json", ".fgb", ".gml", ".sqlite", ".zip", ".gdb", ".tab", ".mif",
    *kml.SUFFIXES, *_BY_LINE,
)  # fmt: skip
_SIDECARS = {
    ".shp": (".dbf", ".shx", ".prj", ".cpg"),
    ".tab": (".dat", ".map", ".id"),
    ".mif": (".mid",),
}
_DEEPEST_ZIP = 3
# A .dbf's language byte that names no code page: none, or that of whichever computer wrote it.
_NO_CODE_PAGE = (b"", b"\0", b"\x57")
# Only in these East Asian code pages may a few words be valid UTF-8 by chance.
_TWO_BYTE_PAGES = re.compile(r"(?i)932|936|949|950|gb|big5|jis|euc")


class Stored(NamedTuple):
    """A layer as pyogrio gives it, for writing it out again. `dtypes` are the fields' own, which
    differ from the columns' where cells are empty or hold dates."""

    wkb: np.ndarray
    geometry_type: str
    columns: dict[str, np.ndarray]
    dtypes: list[str]


class Dataset(NamedTuple):
    """`columns` are text, under the file's own titles."""

    columns: dict[str, list[str]]
    ids: list[int]
    crs: str | None
    geometries: np.ndarray
    notes: Sequence[str] = ()
    takes_encoding: bool = False
    stored: Stored | None = None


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
            layers = {}
            for file in files:
                _refuse_truncated(file, name)
                source = stack.enter_context(_pyogrio_name(file))
                titles = [title for title, kind in pyogrio.list_layers(source) if kind]
                if file.lower().endswith(kml.SUFFIXES) and len(files) == 1 and titles and not layer:
                    return _read_folders(source, titles, name)
                for title in titles:
                    # Folders of one zip may hold files of the same name.
                    unique = f"{Path(file).parent.name}/{title}" if title in layers else title
                    layers[unique] = source, title
            if not files:
                raise InputError(
                    f"{name} holds no vector file; unpack it, and give the file itself."
                )
            if layer not in layers and (layer or len(layers) != 1):
                raise InputError(
                    f"{name} has the layers {', '.join(layers) or 'none'}; "
                    f"choose one with geometries as {name}::LAYER."
                )
            source, title = layers[layer or next(iter(layers))]
            if source.lower().endswith(kml.SUFFIXES):
                return _read_folders(source, [title], name)
            if source.lower().endswith(".shp") and os.path.isfile(source):
                return _read_shapefile(source, title, name, encoding, shared)
            found = read_layer(source, title)
            _refuse_skipped(source, name, len(found.ids))
            return found
    except UnicodeError:
        raise InputError(f"{name} holds text that is not UTF-8; save it as UTF-8.") from None
    except (DataSourceError, DataLayerError, OSError) as error:
        cause = cause_of(error).replace(source, name)
        raise InputError(
            f"{name} cannot be read as a vector file ({cause}); check the path and that "
            "all its parts are there."
        ) from None


def read_layer(source: str | bytes, layer: str, encoding: str | None = None) -> Dataset:
    import pyogrio
    import shapely

    about, ids, shapes, values = pyogrio.raw.read(
        source,
        layer=layer,
        encoding=encoding,
        return_fids=True,
        datetime_as_string=True,
    )
    # Bytes that are yet to be decoded may look like spaces, so their text is left as it is.
    columns = {
        title: [v if encoding and isinstance(v, str) else as_text(v) for v in column.tolist()]
        for title, column in zip(about["fields"], values, strict=True)
    }
    geometries = shapely.from_wkb(shapes, on_invalid="ignore")
    raised = shapely.get_coordinate_dimension(geometries) > 2
    geometries[raised] = shapely.force_2d(geometries[raised])
    typed = dict(zip(about["fields"], values, strict=True))
    stored = Stored(shapes, about["geometry_type"], typed, list(about["dtypes"]))
    return Dataset(columns, ids.tolist(), about["crs"], geometries, stored=stored)


def _read_folders(source: str, titles: list[str], name: str) -> Dataset:
    folders = [read_layer(source, title) for title in titles]
    tables = [(title, len(f.ids), f.columns) for title, f in zip(titles, folders, strict=True)]
    columns, notes = kml.placemark_fields(tables, name)
    geometries = np.concatenate([folder.geometries for folder in folders])
    return Dataset(columns, list(range(1, len(geometries) + 1)), folders[0].crs, geometries, notes)


def _read_shapefile(source: str, layer: str, name: str, encoding: str, shared: bool) -> Dataset:
    """Without a .cpg GDAL assumes Latin-1, which garbles all else without a word."""
    parts = {Path(part).suffix.lower(): part for part in parts_of(source)}
    if ".dbf" not in parts:
        return read_layer(source, layer)
    cpg = _head(parts[".cpg"]).decode("ascii", "ignore").strip() if ".cpg" in parts else ""
    says_utf8 = bool(re.fullmatch(r"(?i)utf-?8|65001", cpg))
    declared = not says_utf8 if cpg else _head(parts[".dbf"])[29:30] not in _NO_CODE_PAGE
    found = read_layer(source, layer, "ISO-8859-1")

    def decoded(codec: str, tell: bool = False) -> Dataset:
        def text(raw: str) -> str:
            # A full field may end in half a character.
            decoder = codecs.getincrementaldecoder(codec)()
            return decoder.decode(raw.encode("latin-1"), final=len(raw) < 80)

        def typed(cells: np.ndarray) -> np.ndarray:
            if cells.dtype != object:
                return cells
            return np.array([text(c) if isinstance(c, str) else c for c in cells], object)

        columns = {
            as_text(text(title)): [as_text(text(cell)) for cell in cells]
            for title, cells in found.columns.items()
        }
        stored = found.stored and found.stored._replace(
            columns={text(title): typed(cells) for title, cells in found.stored.columns.items()}
        )
        note = f"The text of {name} was read as {codec}; its .cpg says {cpg}."
        notes = [note] if tell and cpg else []
        return found._replace(
            columns=columns, notes=notes, takes_encoding=codec == encoding, stored=stored
        )

    with decoding_failures(name, encoding):
        if all(text.isascii() for item in found.columns.items() for text in (item[0], *item[1])):
            codecs.lookup(encoding)
            return decoded("utf-8")._replace(takes_encoding=True)
        if not _TWO_BYTE_PAGES.search(cpg):
            with suppress(UnicodeError):
                return decoded("utf-8", tell=declared)
        if declared and (shared or encoding == "utf-8"):
            return read_layer(source, layer)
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
            raise InputError(
                f"{name} cannot be read, as its {suffix} file is truncated or damaged; copy it again."
            )


def _refuse_skipped(source: str, name: str, features: int) -> None:
    """GDAL passes over GeoJSON features that are cut short or whose type is misspelt."""
    listed = _features_listed(source) if os.path.isfile(source) else 0
    if features < listed:
        raise InputError(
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
                raise InputError(
                    f"{name} holds over {MAX_UNZIPPED_BYTES // MIB:,} MiB; unpack it first."
                )
            unpacked = [archive.extract(member, folder) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as a zip ({error}); copy or unpack it.") from None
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
    file and its sidecars are linked under a plain name.
    """
    from pyogrio.util import vsi_path

    name = gdal_name(path)
    is_url = re.search(r"://|\.zip!", path) and not os.path.exists(path)
    if is_url or (name.isprintable() and vsi_path(name) in (name, f"/vsizip/{name}")):
        yield name
        return
    stem, suffix = os.path.splitext(Path(path).absolute())
    with tempfile.TemporaryDirectory() as folder:
        link = os.path.join(folder, re.sub(r"\W", "_", os.path.basename(stem)))
        for part in glob.glob(f"{glob.escape(stem)}.*"):
            os.symlink(part, link + part.removeprefix(stem))
        yield link + suffix
