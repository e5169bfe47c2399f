"""Class names for GDAL, which keeps them in a `.aux.xml` sidecar."""

import re
from collections.abc import Mapping
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from rsclust.core.legend import Legend

# Attribute table columns: name, GDAL's field type and GDAL's usage.
_COLUMNS = (("Value", 0, 5), ("Count", 1, 1), ("Class", 2, 2))
_COLOUR_COLUMNS = (("Red", 0, 6), ("Green", 0, 7), ("Blue", 0, 8))


def _text(parent: Element, tag: str, value: object) -> None:
    SubElement(parent, tag).text = re.sub(r"[\x00-\x1f\ufffe\uffff]", " ", str(value))


def add_categories(band: Element, legend: Legend) -> None:
    names = {entry.code: entry.name for entry in legend.classes}
    categories = SubElement(band, "CategoryNames")
    for code in range(max(names, default=0) + 1):
        _text(categories, "Category", names.get(code, ""))


def sidecar_xml(existing: Path, legend: Legend, counts: Mapping[int, int]) -> bytes:
    """The sidecar with category names and an attribute table.

    GDAL may already have put a CRS that GeoTIFF cannot hold into `existing`; that is kept.
    """
    root = ElementTree.parse(existing).getroot() if existing.exists() else Element("PAMDataset")
    band = SubElement(root, "PAMRasterBand", band="1")
    add_categories(band, legend)
    table = SubElement(band, "GDALRasterAttributeTable", tableType="thematic")
    for index, column in enumerate(_COLUMNS + _COLOUR_COLUMNS):
        field = SubElement(table, "FieldDefn", index=str(index))
        for tag, value in zip(("Name", "Type", "Usage"), column, strict=True):
            _text(field, tag, value)
    for index, entry in enumerate(legend.classes):
        row = SubElement(table, "Row", index=str(index))
        for cell in (entry.code, counts.get(entry.code, 0), entry.name, *entry.rgb):
            _text(row, "F", cell)
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="utf-8", xml_declaration=False)


def read_class_names(band: Element) -> dict[int, str]:
    """Names by code from a band's categories or, failing those, its thematic attribute table."""
    names = dict(enumerate(category.text for category in band.iter("Category")))
    table = band.find("GDALRasterAttributeTable")
    if table is not None and not any(names.values()):
        fields = table.findall("FieldDefn")
        usages = [field.findtext("Usage") for field in fields]
        kinds = [field.findtext("Type") for field in fields]
        if "2" in kinds:
            name_column = usages.index("2") if "2" in usages else kinds.index("2")
            # Without a column of values, a row's position is its code.
            valued = [place for place, usage in enumerate(usages) if usage in ("3", "5")] or [
                place
                for place, field in enumerate(fields)
                if field.findtext("Name", "").casefold() == "value" and kinds[place] != "2"
            ]
            for position, row in enumerate(table.findall("Row")):
                cells = [cell.text for cell in row]
                code = cells[valued[0]] if valued else position
                names[int(float(code or 0))] = cells[name_column]
    return {code: name.strip() for code, name in names.items() if name and name.strip()}
