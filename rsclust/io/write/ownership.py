"""Telling the files that rsclust wrote, which it may replace, from a user's own."""

import os
import re
from contextlib import closing, suppress
from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.io.raster.file import RASTER_SIDECARS, RasterFile
from rsclust.io.write.vector_marks import is_sealed

SOFTWARE = "rsclust"
# With the indexes that GIS programs add, which would not fit a new shapefile.
SHAPEFILE_PARTS = (".shp.xml", ".shx", ".dbf", ".prj", ".cpg", ".qix", ".sbn", ".sbx")
_VECTORS = (".gpkg", ".shp", ".fgb", ".geojson", ".kml")
_MARKS = {
    ".json": rb'\A\{\s*"format": ?"rsclust-',
    ".html": rb"<footer>Made with rsclust ",
    ".htm": rb"<footer>Made with rsclust ",
    # The mosaics of 0.1.0 have no tag.
    ".vrt": rb">rsclust<|<Description>class<|</(SRS|GeoTransform)><VRT",
}
_MATRIX = rb"(?s)\A(\xef\xbb\xbf)?map \(rows\) / .*\nunmapped hectares,[-+,.\de]*\n\Z"
# Anything after the last row of totals is the user's.
_TRANSITIONS = (
    rb"\A(\xef\xbb\xbf)?\w+ before \(rows\) / after .*,net,after\n(?>.*(,[-+.\de]+){6}\n)+\Z"
)
_ZONE_AREAS = (
    rb"(?s)\A(\xef\xbb\xbf)?zone,code,name,area_ha,share(,pixels)?\n"
    rb'.*,(\d+,([^,\n]*|"[^\n]*")|,unmapped)(,[-+.\de]*){2,3}\n\Z'
)
_END_BYTES = 1 << 16


def beside(path: Path, suffix: str) -> Path:
    """`map.tif.aux.xml` for `map.tif` and `.aux.xml`."""
    return path.with_name(path.name + suffix)


def with_sidecars(raster: Path) -> list[Path]:
    """GDAL trusts sidecars, so a new raster must not inherit the old one's."""
    return [*(beside(raster, suffix) for suffix in RASTER_SIDECARS), raster]


def owner_of(path: Path) -> Path:
    """The raster or shapefile that a sidecar goes with, or any other file itself."""
    name = re.sub(r"\.(aux\.xml|ovr|msk|vat\.dbf|vat\.cpg)$", "", path.name)
    part = next((part for part in SHAPEFILE_PARTS if path.name.endswith(part)), None)
    return path.with_name(name.removesuffix(part) + ".shp" if part and name == path.name else name)


def is_ours(path: Path) -> bool:
    """Whether a file bears rsclust's mark and holds no work of the user's. An empty one holds none."""
    from rsclust.io.vector.points import are_untouched_points

    suffix = path.suffix.lower()
    if not path.is_file() or not (size := path.stat().st_size):
        return path.is_file()
    if suffix in (".tif", ".tiff"):
        return is_our_raster(str(path))
    if suffix in _VECTORS and is_sealed(path):
        return True
    with suppress(OSError), open(path, "rb") as file:
        ends = file.read(_END_BYTES)
        file.seek(max(_END_BYTES, size - _END_BYTES))
        if re.search(_MARKS.get(suffix, _MATRIX), ends := ends + file.read()):
            return True
        if re.search(_TRANSITIONS, ends) or re.search(_ZONE_AREAS, ends):
            return True
    return suffix in (".gpkg", ".csv") and are_untouched_points(path)


def is_our_raster(path: str) -> bool:
    with suppress(InputError), closing(RasterFile(path)) as file, file.handle() as dataset:
        return dataset.tags().get("TIFFTAG_SOFTWARE") == SOFTWARE
    return False


def not_ours(path: Path) -> InputError:
    if not os.path.isfile(path):
        return InputError(f"{path} is not a regular file; give a file name to write to.")
    cause = "was filled in or was not" if path.suffix in (".csv", ".gpkg") else "was not"
    cause = "was edited or was not" if path.suffix in _VECTORS[1:] else cause
    return InputError(
        f"{path} already exists, and {cause} written here by rsclust, so even "
        "--overwrite leaves it; move it away or write elsewhere."
    )
