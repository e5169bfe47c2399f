"""The default style of a GeoPackage's layer, in the table where QGIS looks for it."""

import re
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, tostring

from rsclust.core.legend import Legend

_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_TABLE = """
CREATE TABLE layer_styles (
    id INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, f_table_catalog TEXT(256),
    f_table_schema TEXT(256), f_table_name TEXT(256), f_geometry_column TEXT(256),
    styleName TEXT(30), styleQML TEXT, styleSLD TEXT, useAsDefault BOOLEAN, description TEXT,
    owner TEXT(30), ui TEXT(30), update_time DATETIME
);
INSERT INTO gpkg_contents (table_name, data_type, identifier, srs_id)
VALUES ('layer_styles', 'attributes', 'layer_styles', 0);
"""
_ROW = """
INSERT INTO layer_styles (
    f_table_catalog, f_table_schema, f_table_name, f_geometry_column, styleName, styleQML,
    styleSLD, useAsDefault
) SELECT '', '', table_name, column_name, 'classes', ?, '', 1 FROM gpkg_geometry_columns
"""


def _qml(field: str, legend: Legend) -> str:
    style = Element("qgis", version="3.22.0", styleCategories="Symbology")
    renderer = SubElement(style, "renderer-v2", type="categorizedSymbol", attr=field)
    categories, symbols = SubElement(renderer, "categories"), SubElement(renderer, "symbols")
    for entry in legend.classes:
        code, label = str(entry.code), _NOT_IN_XML.sub(" ", entry.name)
        SubElement(categories, "category", value=code, symbol=code, label=label, render="true")
        symbol = SubElement(symbols, "symbol", type="fill", name=code, alpha="1")
        fill = SubElement(symbol, "layer", {"class": "SimpleFill", "enabled": "1"})
        options = SubElement(fill, "Option", type="Map")
        # An outline in the fill's colour hides the hairlines that antialiasing leaves.
        colour = ",".join(map(str, (*entry.rgb, 255)))
        values = {"color": colour, "outline_color": colour, "outline_width": "0", "style": "solid"}
        for name, value in values.items():
            SubElement(options, "Option", type="QString", name=name, value=value)
    return tostring(style, encoding="unicode")


def add_style(path: Path, field: str, legend: Legend) -> None:
    """Colour the polygons of a new GeoPackage by the class codes in `field`."""
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(_TABLE)
        database.execute(_ROW, [_qml(field, legend)])
