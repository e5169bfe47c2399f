"""QGIS's layers as paths that the program can open."""

from __future__ import annotations

import os
import re
import tempfile

from qgis.core import (
    QgsFeature,
    QgsFeatureRequest,
    QgsFields,
    QgsMapLayer,
    QgsProcessingException,
    QgsProcessingFeatureSource,
    QgsProcessingFeatureSourceDefinition,
    QgsProcessingUtils,
    QgsVectorFileWriter,
    QgsVectorLayer,
)


class Layers:
    """`path_of` touches layers, which only the main thread may do. `write_copies` is for the task."""

    def __init__(self, context, feedback):
        self._context, self._feedback = context, feedback
        self._copies = []

    def path_of(self, value) -> str:
        if isinstance(value, str) and self._is_for_the_program(value):
            return value
        is_part = isinstance(value, QgsProcessingFeatureSourceDefinition)
        layer = (
            value.source.valueAsString(self._context.expressionContext())[0] if is_part else value
        )
        if not isinstance(layer, QgsMapLayer):
            text = str(layer)
            layer = QgsProcessingUtils.mapLayerFromString(text, self._context)
            if layer is None:
                return text  # The program knows more forms, and says what is wrong with the rest.
        if not isinstance(layer, QgsVectorLayer):
            return self._raster_path(layer)
        return (not is_part and _saved_path(layer)) or self._copy(
            layer, value if is_part else layer
        )

    def _is_for_the_program(self, text: str) -> bool:
        """A file's name means the open layer of that file, if there is one, with its edits."""
        if not (os.path.exists(text) or re.match("[a-z0-9]+://", text)):
            return False
        project = self._context.project()
        return not (project and any(one.source() == text for one in project.mapLayers().values()))

    def _raster_path(self, layer) -> str:
        if layer.providerType() != "gdal":
            raise QgsProcessingException(
                f"The layer {layer.name()} is not a raster file; export it as a GeoTIFF first."
            )
        provider = layer.dataProvider()
        if any(provider.userNoDataValues(band + 1) for band in range(layer.bandCount())):
            self._feedback.pushWarning(
                f"Warning: rsclust does not see the additional no-data value that QGIS holds for "
                f"{layer.name()}; give it as --nodata."
            )
        if layer.crs() != provider.crs():
            self._feedback.pushWarning(
                f"Warning: rsclust reads {layer.name()} in the CRS of its file, not the one set in "
                "QGIS; use Assign Projection to store that."
            )
        return layer.source()

    def _copy(self, layer, chosen) -> str:
        source = QgsProcessingUtils.variantToSource(chosen, self._context)
        if source.featureCount() == 0:
            raise QgsProcessingException(
                f"The layer {layer.name()} gives no features; check its selection and filter."
            )
        # Messages name this file, so it is named after the layer.
        name = re.sub(r"\W+", "_", layer.name())[:60] or "layer"
        path = os.path.join(tempfile.mkdtemp(dir=QgsProcessingUtils.tempFolder()), f"{name}.gpkg")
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
