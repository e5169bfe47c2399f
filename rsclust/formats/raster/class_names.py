"""Where a map keeps its class names: in a tag of its own, GDAL's `.aux.xml` or ArcGIS's `.vat.dbf`."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from html import escape
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import msgspec

from rsclust.core.legend import Legend
from rsclust.formats.raster import arcgis_table
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import RasterFile

_FORMATS_WITH_NAMES = ("VRT", "HFA", "KEA", "PCIDSK")
MODEL_TAG = "RSCLUST_MODEL"
CLUSTERS_TAG = "RSCLUST_CLUSTERS"
SMOOTHED_TAG = "RSCLUST_SMOOTHED"
TRAINING_TAG = "RSCLUST_TRAINING"
NAMES_TAG = "RSCLUST_CLASSES"
# For arrays, which have no palette, and the maps that are saved from them.
COLOURS_TAG = "RSCLUST_COLOURS"
Names = dict[int, str]
Colours = dict[int, tuple[int, ...]]
# Attribute table columns: name, GDAL's field type and GDAL's usage.
_COLUMNS = (("Value", 0, 5), ("Count", 1, 1), ("Class", 2, 2))
_COLOUR_COLUMNS = (("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))


def names_tag(legend: Legend | None) -> dict[str, str]:
    """The tag that carries the names inside a raster, where no copy can leave them behind."""
    names = {entry.code: _clean(entry.name) for entry in legend.classes} if legend else {}
    return {NAMES_TAG: json.dumps(names)} if names else {}


def colours_tag(legend: Legend | None) -> dict[str, str]:
    return {COLOURS_TAG: json.dumps({c.code: c.colour for c in legend.classes})} if legend else {}


def _clean(text: str) -> str:
    return re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", text)


def _categories(legend: Legend) -> list[str]:
    names = {entry.code: _clean(entry.name) for entry in legend.classes}
    return [names.get(code, "") for code in range(max(names, default=0) + 1)]


def add_categories(band: Element, legend: Legend) -> None:
    categories = SubElement(band, "CategoryNames")
    for name in _categories(legend):
        SubElement(categories, "Category").text = name


def sidecars(
    raster: Path, legend: Legend, counts: Mapping[int, int], is_integer: bool
) -> dict[str, bytes]:
    """A map's sidecars, by their endings. ArcGIS has tables only for rasters of integers."""
    rows = [(c.code, counts.get(c.code, 0), _clean(c.name), *c.rgb) for c in legend.classes]
    files = arcgis_table.table_files(rows) if is_integer else {}
    stamp = arcgis_table.table_stamp(files[arcgis_table.TABLE]) if files else None
    return files | {".aux.xml": _gdal_sidecar(Path(f"{raster}.aux.xml"), legend, rows, stamp)}


def _gdal_sidecar(
    existing: Path, legend: Legend, rows: list[arcgis_table.Row], stamp: str | None
) -> bytes:
    """Category names and an attribute table.

    GDAL may already have put a CRS that GeoTIFF cannot hold into `existing`; that is kept. The rest
    is plain text, since building a tree would take a twentieth of a small tile's time.
    """
    kept = ElementTree.parse(existing).getroot() if existing.exists() else ()
    names = [escape(name, quote=False) for name in _categories(legend)]
    lines = ["<PAMDataset>", *(ElementTree.tostring(child, "unicode") for child in kept)]
    if stamp:
        lines.append(f'<Metadata domain="RSCLUST"><MDI key="VAT">{stamp}</MDI></Metadata>')
    lines += ['<PAMRasterBand band="1">', "<CategoryNames>"]
    lines += [f"  <Category>{name}</Category>" for name in names]
    lines += ["</CategoryNames>", '<GDALRasterAttributeTable tableType="thematic">']
    lines += [
        f'  <FieldDefn index="{index}"><Name>{name}</Name><Type>{kind}</Type>'
        f"<Usage>{usage}</Usage></FieldDefn>"
        for index, (name, kind, usage) in enumerate(_COLUMNS + _COLOUR_COLUMNS)
    ]
    for index, (code, pixels, _, *rgb) in enumerate(rows):
        row = "".join(f"<F>{cell}</F>" for cell in (code, pixels, names[code], *rgb))
        lines.append(f'  <Row index="{index}">{row}</Row>')
    lines += ["</GDALRasterAttributeTable>", "</PAMRasterBand>", "</PAMDataset>", ""]
    return "\n".join(lines).encode(errors="replace")


def band_names(file: RasterFile, number: int) -> list[Names]:
    """The names in a band's categories, and those in its thematic attribute table."""
    band = file.description.findall("VRTRasterBand")[number - 1]
    categories = dict(enumerate(category.text for category in band.iter("Category")))
    return [_given(categories), _given(_table_names(band))]


def map_names(file: Raster) -> tuple[Names, Colours]:
    """A one-band map's names and colours.

    A sidecar that differs from what rsclust wrote has been edited since, so it wins.
    """
    written, colours = None, Colours()
    with suppress(KeyError, msgspec.MsgspecError):
        written = _given(msgspec.json.decode(file.own_tags[NAMES_TAG], type=Names))
    with suppress(KeyError, ValueError, msgspec.MsgspecError):
        tagged = msgspec.json.decode(file.own_tags[COLOURS_TAG], type=dict[int, str])
        rgb = {code: tuple(bytes.fromhex(text[1:])) for code, text in tagged.items()}
        colours = {code: colour for code, colour in rgb.items() if len(colour) == 3}
    if not isinstance(file, RasterFile):
        return written or {}, colours
    categories, table = band_names(file, 1)
    listed, arcgis_colours = arcgis_table.read_table(file.path)
    if written is None:
        written = categories if file.own_tags else {}
    arcgis = {
        code: name
        for code, name in _given(listed).items()
        if name != arcgis_table.shortened(written.get(code, ""))
    }
    edited = (names for names in (categories, table, arcgis) if names.items() - written.items())
    colours = file.palettes[1] | arcgis_colours if 1 in file.palettes else arcgis_colours or colours
    return written | next(edited, {}), colours


def _given(names: Mapping[int, str | None]) -> Names:
    return {code: name.strip() for code, name in names.items() if name and name.strip()}


def _table_names(band: Element) -> dict[int, str | None]:
    fields = band.findall("GDALRasterAttributeTable/FieldDefn")
    usages = [field.findtext("Usage") for field in fields]
    kinds = [field.findtext("Type") for field in fields]
    if "2" not in kinds:
        return {}
    name_column = usages.index("2") if "2" in usages else kinds.index("2")
    # Without a column of values, a row's position is its code.
    valued = [n for n, usage in enumerate(usages) if usage in ("3", "5")] or [
        n
        for n, field in enumerate(fields)
        if field.findtext("Name", "").casefold() == "value" and kinds[n] != "2"
    ]
    rows = ([cell.text for cell in row] for row in band.findall("GDALRasterAttributeTable/Row"))
    return {
        int(float(cells[valued[0]] or 0)) if valued else position: cells[name_column]
        for position, cells in enumerate(rows)
    }


def holds_categories(file: RasterFile, number: int) -> bool:
    """Whether a band has class names or a palette that is more than a grey ramp."""
    colours = file.palettes.get(number)
    if colours == {} or any(len(set(colour[:3])) > 1 for colour in (colours or {}).values()):
        return True
    if file.count == 1:
        return bool(map_names(file)[0])
    may_be_named = file.driver in _FORMATS_WITH_NAMES or _sidecar_has_classes(file)
    return may_be_named and any(band_names(file, number))


def _sidecar_has_classes(file: RasterFile) -> bool:
    """Most sidecars hold only statistics, and asking GDAL for names would slow every tile."""
    for path in (name for name in file.files if name.endswith(".aux.xml")):
        with suppress(OSError):
            return bool(re.search(rb"<Category|AttributeTable", Path(path).read_bytes()))
        return True
    return False
