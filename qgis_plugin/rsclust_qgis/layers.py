"""QGIS's layers as paths that the program can open."""

from __future__ import annotations

import os
import re
import tempfile
from xml.etree import ElementTree

from osgeo import gdal
from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsMapLayer,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
)


class Layers:
    """`path_of` touches layers, which only the main thread may do. `write_copies` is for the task."""

    def __init__(self, context, feedback):
        self._context, self._feedback = context, feedback
        self._copies = []

    def paths_of(self, values) -> tuple[list[str], list[float]]:
        """A command's inputs, and the additional nodata values that QGIS holds for all of them.

        Those are passed on as an option, so that a product's band files are still known as such.
        """
        layers = [self._layer_of(value) for value in values]
        added = {tuple(band) for layer in layers for band in _added_nodata(layer)}
        shared = list(added.pop()) if len(added) == 1 else []
        return [self.path_of(value, shared) for value in values], shared

    def path_of(self, value, passed_nodata=()) -> str:
        layer = self._layer_of(value)
        if isinstance(layer, str):
            return layer
        if not isinstance(layer, QgsVectorLayer):
            return _raster_path(layer, passed_nodata)
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            return self._copy(layer, value)
        return _saved_path(layer) or self._copy(layer, layer)

    def _layer_of(self, value):
        """A layer, or text. The program knows more forms, and says what is wrong with the rest."""
        if isinstance(value, str) and self._is_for_the_program(value):
            return value
        if isinstance(value, QgsProcessingFeatureSourceDefinition):
            value = value.source.valueAsString(self._context.expressionContext())[0]
        if isinstance(value, QgsMapLayer):
            return value
        layer = QgsProcessingUtils.mapLayerFromString(str(value), self._context)
        return str(value) if layer is None else layer

    def _is_for_the_program(self, text: str) -> bool:
        """A file's name means the open layer of that file, if there is one, with its edits."""
        if not (os.path.exists(text) or re.match("[a-z0-9]+://", text)):
            return False
        project = self._context.project()
        return not (project and any(one.source() == text for one in project.mapLayers().values()))

    def _copy(self, layer, chosen) -> str:
        source = QgsProcessingUtils.variantToSource(chosen, self._context)
        if source.featureCount() == 0:
            raise QgsProcessingException(
                f"The layer {layer.name()} gives no features; check its selection and filter."
            )
        # Messages name this file, so it is named after the layer.
        name = re.sub(r"\W+", "_", layer.name())[:60] or "layer"
        path = _temporary(f"{name}.gpkg")
        self._copies.append(
            (source, layer.name(), layer.primaryKeyAttributes(), layer.providerType(), path)
        )
        return path

    def write_copies(self) -> None:
        while self._copies:
            self._write(*self._copies.pop())

    def _write(self, source, name, keys, provider, path) -> None:
        # QGIS shows a file's row numbers as a field, which the program would not see in that file.
        kept = [i for i in range(source.fields().count()) if provider != "ogr" or i not in keys]
        fields = QgsFields()
        for index in kept:
            fields.append(source.fields().at(index))
        options = QgsVectorFileWriter.SaveVectorOptions()
        options.driverName, options.layerName, options.fileEncoding = "GPKG", "features", "UTF-8"
        options.layerOptions = ["FID=rsclust_row"]  # A field named fid need not be unique.
        writer = QgsVectorFileWriter.create(
            path,
            fields,
            source.wkbType(),
            source.sourceCrs(),
            self._context.transformContext(),
            options,
        )
        if writer.hasError() != QgsVectorFileWriter.WriterError.NoError:
            raise QgsProcessingException(
                f"The layer {name} could not be copied: {writer.errorMessage()}"
            )
        # The program repairs invalid polygons, where QGIS would stop or leave them out.
        unchecked = QgsProcessingFeatureSource.Flag.FlagSkipGeometryValidityChecks
        for feature in source.getFeatures(QgsFeatureRequest(), unchecked):
            if self._feedback.isCanceled():
                break
            copy = QgsFeature(fields)
            copy.setGeometry(feature.geometry())
            copy.setAttributes([feature[index] for index in kept])
            if not writer.addFeature(copy):
                raise QgsProcessingException(
                    f"The layer {name} could not be copied: {writer.errorMessage()}"
                )
        del writer  # Closes the file.


def _temporary(name: str) -> str:
    return os.path.join(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()), name)


def _added_nodata(layer) -> list[list[float]]:
    """For each band, the additional nodata values in the layer's properties."""
    if not isinstance(layer, QgsRasterLayer):
        return [[]]
    bands = [layer.dataProvider().userNoDataValues(n + 1) for n in range(layer.bandCount())]
    if any(one.min() != one.max() for band in bands for one in band):
        raise QgsProcessingException(
            f"The layer {layer.name()} has a range of nodata values; export it as a GeoTIFF first."
        )
    return [[one.min() for one in band] for band in bands]


def _raster_path(layer, passed_nodata) -> str:
    """The layer's file, or a VRT of it with the CRS and nodata that are set in QGIS."""
    if layer.providerType() != "gdal":
        raise QgsProcessingException(
            f"The layer {layer.name()} is not a raster file; export it as a GeoTIFF first."
        )
    provider, changed = layer.dataProvider(), {}
    for number, added in enumerate(_added_nodata(layer), 1):
        declared = [provider.sourceNoDataValue(number)] * provider.sourceHasNoDataValue(number)
        wanted = declared * provider.useSourceNoDataValue(number)
        wanted += [value for value in added if value not in (*passed_nodata, *wanted)]
        if wanted != declared:
            changed[number] = wanted
    if not changed and layer.crs() == provider.crs():
        return layer.source()
    # Dates and bands are read from file names, so the name is kept.
    path = _temporary(os.path.splitext(os.path.basename(layer.source()))[0] + ".vrt")
    gdal.Translate(path, layer.source(), format="VRT", outputSRS=layer.crs().toWkt() or None)
    tree = ElementTree.parse(path)
    bands = tree.findall("VRTRasterBand")
    for number, wanted in changed.items():
        _set_nodata(bands[number - 1], wanted, layer.name())
    tree.write(path, "utf-8")
    return path


def _set_nodata(band, values, name: str) -> None:
    """A band has one nodata value, so its sources are made transparent at a second."""
    if len(values) > 2:
        raise QgsProcessingException(
            f"The layer {name} has over two nodata values in a band; export it as a GeoTIFF first."
        )
    for declared in band.findall("NoDataValue"):
        band.remove(declared)
    for value in values[-1:]:
        ElementTree.SubElement(band, "NoDataValue").text = repr(value)
    for value in values[:-1]:
        for source in band.findall("SimpleSource"):
            source.tag = "ComplexSource"
            ElementTree.SubElement(source, "NODATA").text = repr(value)


def _saved_path(layer) -> str | None:
    """FILE or FILE::LAYER, if that holds just what QGIS shows."""
    match = re.fullmatch(r"([^|]+)(?:\|layername=([^|]+))?", layer.source())
    provider = layer.dataProvider()
    if not (
        layer.providerType() == "ogr"
        and match
        and os.path.isfile(match[1])
        and not (layer.isModified() or layer.subsetString())
        and layer.fields().names() == provider.fields().names()
        and layer.crs() == provider.crs()
        and provider.encoding().upper() == "UTF-8"
    ):
        return None
    return f"{match[1]}::{match[2]}" if match[2] else match[1]
