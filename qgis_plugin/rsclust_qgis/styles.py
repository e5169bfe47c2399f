"""Class names and colours for the layers that a run loads."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from qgis.core import (
    QgsCategorizedSymbolRenderer,
    QgsEditorWidgetSetup,
    QgsFillSymbol,
    QgsPalettedRasterRenderer,
    QgsProcessingLayerPostProcessorInterface,
    QgsRasterLayer,
    QgsRendererCategory,
    QgsValueMapFieldFormatter,
    QgsWkbTypes,
)
from qgis.PyQt.QtGui import QColor

# QGIS calls a styler after the run, and would find its Python half collected by then.
_kept = []


def _classes_of(map_path: str) -> list[tuple[int, QColor, str]]:
    """Code, colour and name from the map's attribute table, which QGIS 3.22 does not read."""
    try:
        root = ElementTree.parse(f"{map_path}.aux.xml")
        columns = [name.text for name in root.iterfind(".//FieldDefn/Name")]
        rows = [dict(zip(columns, (cell.text for cell in row))) for row in root.iterfind(".//Row")]
        return [
            (
                int(row["Value"]),
                QColor(*(int(row[c]) for c in ("Red", "Green", "Blue"))),
                row["Class"],
            )
            for row in rows
        ]
    except (OSError, ElementTree.ParseError, KeyError, TypeError, ValueError):
        return []  # Not a class map of rsclust's, so QGIS's own style stays.


def names_in(maps: list[str]) -> list[str]:
    """The names of the maps' classes that a person could see on the ground."""
    names = dict.fromkeys(name for path in maps for _, _, name in _classes_of(path))
    return [name for name in names if name and not re.fullmatch(r"unclassified|cluster \d+", name)]


class ClassPicker(QgsProcessingLayerPostProcessorInterface):
    """Gives the field that the user is to fill in a list of `names` to pick from."""

    def __init__(self, field: str, names: list[str]):
        super().__init__()
        self._field, self._names = field, names
        _kept.append(self)

    def postProcessLayer(self, layer, context, feedback):
        index = layer.fields().indexOf(self._field)
        if index >= 0 and self._names:
            choices = [{"": QgsValueMapFieldFormatter.NULL_VALUE}, *({n: n} for n in self._names)]
            layer.setEditorWidgetSetup(index, QgsEditorWidgetSetup("ValueMap", {"map": choices}))


class Styler(QgsProcessingLayerPostProcessorInterface):
    def __init__(self, maps: list[str]):
        super().__init__()
        self._classes = list({one[0]: one for path in maps for one in _classes_of(path)}.values())
        _kept.append(self)

    def postProcessLayer(self, layer, context, feedback):
        if isinstance(layer, QgsRasterLayer):
            classes = [QgsPalettedRasterRenderer.Class(*one) for one in self._classes]
            if classes:
                layer.setRenderer(QgsPalettedRasterRenderer(layer.dataProvider(), 1, classes))
        elif layer.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry:
            self._style_polygons(layer)
        layer.triggerRepaint()

    def _style_polygons(self, layer):
        if layer.loadDefaultStyle()[1]:  # Processing does not load the style stored in a file.
            return
        field = "maj_code" if "maj_code" in layer.fields().names() else "code"
        present = layer.uniqueValues(layer.fields().indexOf(field))
        categories = []
        for code, colour, name in self._classes:
            if code in present:
                fill = QgsFillSymbol.createSimple({"color": colour.name(), "outline_style": "no"})
                categories.append(QgsRendererCategory(code, fill, name))
        if categories:
            if len(present) > len(categories):
                outline = QgsFillSymbol.createSimple({"style": "no"})
                categories.append(QgsRendererCategory(None, outline, "other"))
            layer.setRenderer(QgsCategorizedSymbolRenderer(field, categories))
