"""One command as a Processing algorithm: its dialog's values become a command line."""

from __future__ import annotations

import glob
import html
import os

from osgeo import ogr
from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsProcessing,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingOutputFile,
    QgsProcessingOutputHtml,
    QgsProcessingOutputLayerDefinition,
    QgsProcessingOutputVectorLayer,
    QgsProperty,
)

from . import program
from .commands import Command, Option
from .layers import Layers
from .parameters import parameters_of
from .styles import ClassPicker, Styler, names_in

# Any other record is a layer.
_FILE_RECORDS = {"REPORT": QgsProcessingOutputHtml, "MODEL": QgsProcessingOutputFile}


class Algorithm(QgsProcessingAlgorithm):
    def __init__(self, command: Command):
        super().__init__()
        self._command = command
        self._forms = {}

    def createInstance(self):
        return Algorithm(self._command)

    def name(self):
        return self._command.name

    def displayName(self):
        return f"{self._command.title}: {self.shortDescription().rstrip('.')}"

    def shortDescription(self):
        return self._command.help.splitlines()[0]

    def group(self):
        return self._command.job

    def groupId(self):
        return self.group().partition(" ")[2].lower().replace(" ", "_")

    def shortHelpString(self):
        paragraphs = [" ".join(part.split()) for part in self._command.help.split("\n\n")]
        paragraphs.append("An empty option takes the default that its tooltip gives.")
        try:
            program.find()
        except QgsProcessingException as missing:
            paragraphs.insert(0, str(missing))
        return "".join(f"<p>{html.escape(text)}</p>" for text in paragraphs)

    def initAlgorithm(self, config=None):
        for option in self._command.options:
            parameters = parameters_of(option)
            self._forms[option.key] = [parameter.name() for parameter in parameters]
            for parameter in parameters:
                self.addParameter(parameter)
        for key in self._command.records:
            kind = _FILE_RECORDS.get(key, QgsProcessingOutputVectorLayer)
            self.addOutput(kind(key, key.capitalize().replace("_", " ")))

    def checkParameterValues(self, parameters, context):
        """The program says better what is wrong, and opens products that QGIS cannot."""
        return True, ""

    def prepareAlgorithm(self, parameters, context, feedback):
        self._words = [program.find(), self.name(), "--progress"]
        for key in parameters:
            if self.parameterDefinition(key) is None or key != key.upper():
                feedback.pushWarning(
                    f"Warning: {self.name()} has no parameter {key}; it is not used."
                )
        self._layers = Layers(context, feedback)
        self._outputs, self._arguments = {}, {}
        for option in self._command.options:
            given = self._given_forms(option, parameters)
            for key in given if option.kind != "output" else ():
                if not option.flag:
                    self._add_argument(option, parameters[key], context)
                elif key.endswith("_EXTENT"):
                    self._add_extent(option, key, parameters, context)
                elif key.endswith("_MORE"):
                    paths = map(self._layers.path_of, _listed(parameters[key], context))
                    self._words += [f"{option.flag}={path}" for path in paths]
                else:
                    self._add_option(option, key, parameters, context)
        return True

    def processAlgorithm(self, parameters, context, feedback):
        self._layers.write_copies()
        if feedback.isCanceled():
            raise QgsProcessingException("Cancelled.")
        # Only this context's layers to load outlive a background task.
        for option in self._command.options:
            for key in self._given_forms(option, parameters) if option.kind == "output" else ():
                self._add_output(option, key, parameters, context)
        arguments = [path for paths in self._arguments.values() for path in paths]
        program.run([*self._words, "--", *arguments], feedback)
        records = dict(self._records())
        self._style_outputs(context)
        self._load_records(records, context)
        return {**self._outputs, **records}

    def _records(self):
        """The names and paths of the files that the run has left beside its map."""
        for key, ending in self._command.records.items():
            if "OUT_DIR" in self._outputs:
                path = os.path.join(self._outputs["OUT_DIR"], ending)
            else:
                path = f"{os.path.splitext(self._outputs['OUTPUT'])[0]}.{ending}"
            if key == "SUGGESTIONS":  # Beside files that were filled in, the new one has a number.
                asked = any(word.startswith("--suggest=") for word in self._words)
                found = glob.glob(glob.escape(os.path.splitext(path)[0]) + "*.gpkg") * asked
                path = max(found, key=os.path.getmtime, default="")
            if os.path.isfile(path):
                yield key, path

    def _load_records(self, records: dict[str, str], context) -> None:
        """Layers among them load with the map."""
        map_path = self._outputs.get("OUTPUT", "")
        if not context.willLoadLayerOnCompletion(map_path):
            return
        of_map = context.layerToLoadOnCompletionDetails(map_path)
        name, project = of_map.name, of_map.project
        for key in (key for key in records if key not in _FILE_RECORDS):
            if key == "SUSPECTS" and not _has_features(records[key]):
                continue
            title = f"{name} {key.lower().replace('_', ' ')}"
            context.addLayerToLoadOnCompletion(
                records[key], QgsProcessingContext.LayerDetails(title, project, key)
            )
            if key == "SUGGESTIONS":
                details = context.layerToLoadOnCompletionDetails(records[key])
                details.setPostProcessor(ClassPicker("class", names_in([map_path])))

    def _given_forms(self, option: Option, parameters) -> list[str]:
        """One form, and then any further layers."""
        given = [key for key in self._forms[option.key] if not _is_empty(parameters.get(key))]
        if len(rivals := [key for key in given if not key.endswith("_MORE")]) > 1:
            raise QgsProcessingException(f"{' and '.join(rivals)} are both set; keep one.")
        if not given and option.required:
            raise QgsProcessingException(f"{option.key} is not set ({option.help.rstrip('.')}).")
        return given

    def _add_argument(self, option: Option, value, context) -> None:
        values = _listed(value, context)
        # With two arguments, --nodata would hold for the other too.
        if sum(not other.flag and other.key != "MODEL" for other in self._command.options) > 1:
            self._arguments[option.key] = [self._layers.path_of(one) for one in values]
            return
        self._arguments[option.key], nodata = self._layers.paths_of(values)
        self._words += [f"--nodata={_text(nodata)}"] * bool(nodata)

    def _add_option(self, option: Option, key: str, parameters, context) -> None:
        value = _evaluated(parameters[key], context)
        if option.kind == "flag":
            self._words += [option.flag] * self.parameterAsBoolean(parameters, key, context)
            return
        if option.kind == "input":
            value = self._layers.path_of(value)
        elif option.kind == "crs":
            value = _crs_text(self.parameterAsCrs(parameters, key, context)) or value
        # The program refuses options that do not apply, so those left alone are not passed.
        if _text(value) != _text(option.default) or option.default is None:
            self._words.append(f"{option.flag}={_text(value)}")

    def _add_extent(self, option: Option, key: str, parameters, context) -> None:
        box = self.parameterAsExtent(parameters, key, context)
        corners = box.xMinimum(), box.yMinimum(), box.xMaximum(), box.yMaximum()
        self._words.append(f"{option.flag}={_text(corners)}")
        if _is_empty(parameters.get(f"{option.key}_CRS")):
            crs = _crs_text(self.parameterAsExtentCrs(parameters, key, context))
            self._words += [f"{option.flag}-crs={crs}"] * bool(crs)

    def _add_output(self, option: Option, key: str, parameters, context) -> None:
        value = parameters[key]
        sink = value.sink if isinstance(value, QgsProcessingOutputLayerDefinition) else value
        is_temporary = _evaluated(sink, context) == QgsProcessing.TEMPORARY_OUTPUT
        if option.key == "OUTPUT" and is_temporary and not _is_empty(parameters.get("OUT_DIR")):
            return  # The dialog offers a temporary output unasked.
        is_layer = {"raster", "vector"} & set(option.holds)
        resolve = self.parameterAsOutputLayer if is_layer else self.parameterAsFileOutput
        self._outputs[key] = resolve(parameters, key, context)
        self._words.append(f"{option.flag}={self._outputs[key]}")

    def _style_outputs(self, context) -> None:
        for key, path in self._outputs.items():
            if not context.willLoadLayerOnCompletion(path):
                continue
            details = context.layerToLoadOnCompletionDetails(path)
            if details.name == self.parameterDefinition(key).description():
                details.name = self.name() if key == "OUTPUT" else f"{self.name()} {key.lower()}"
            if self.name() == "sample":
                details.setPostProcessor(ClassPicker("reference", names_in(self._arguments["MAP"])))
                continue
            # Polygons take the colours of the maps that they come from.
            is_vector = self.parameterDefinition(key).type() == "vectorDestination"
            details.setPostProcessor(Styler(self._arguments["MAP"] if is_vector else [path]))


def _has_features(path: str) -> bool:
    source = ogr.Open(path)  # A layer is valid only while its source is held.
    return source.GetLayer(0).GetFeatureCount() > 0


def _is_empty(value) -> bool:
    if isinstance(value, QgsCoordinateReferenceSystem):
        return not value.isValid()
    if isinstance(value, (str, list, tuple)):
        return not value
    return value is None or (type(value) is type(NULL) and value == NULL)


def _evaluated(value, context):
    return value.value(context.expressionContext())[0] if isinstance(value, QgsProperty) else value


def _listed(value, context) -> list:
    values = value if isinstance(value, (list, tuple)) else [value]
    return [_evaluated(one, context) for one in values]


def _crs_text(crs) -> str:
    return crs.authid() if crs.authid().startswith("EPSG:") else crs.toWkt()


def _text(value) -> str:
    if isinstance(value, (list, tuple)):
        return ",".join(map(_text, value))
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)
