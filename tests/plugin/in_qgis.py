"""Run by QGIS's own Python: uses the plugin as the desktop does, and writes what it saw to seen.json.

QGIS is slow to start, so one process tries everything that needs a project or a dialog.
"""

import json
import os
import sys
from pathlib import Path

from qgis import core
from qgis.PyQt.QtCore import QEventLoop, QLockFile

application = core.QgsApplication([], True)
application.initQgis()
sys.path += [os.path.join(application.pkgDataPath(), "python", "plugins"), sys.argv[1]]

import rsclust_qgis  # noqa: E402
from processing.core.ProcessingConfig import ProcessingConfig  # noqa: E402
from qgis import gui  # noqa: E402

plugin = rsclust_qgis.classFactory(None)
plugin.initProcessing()
project = core.QgsProject.instance()
seen = {}


class Log(core.QgsProcessingFeedback):
    def __init__(self, cancel_at):
        super().__init__()
        self.lines, self._cancel_at = [], cancel_at
        self.progressChanged.connect(lambda percent: self.lines.append(f"{percent:.0f}%"))

    def pushInfo(self, text):
        self.lines.append(text)

    pushCommandInfo = pushConsoleInfo = pushWarning = pushInfo

    def reportError(self, text, fatalError=False):
        self.lines.append(text)

    def setProgressText(self, text):
        if text == self._cancel_at:
            self.cancel()


def legend_of(layer):
    if isinstance(layer, core.QgsRasterLayer):
        return [[one.value, one.label, one.color.name()] for one in layer.renderer().classes()]
    categories = layer.renderer().categories()
    return [[int(one.value()), one.label(), one.symbol().color().name()] for one in categories]


def class_lists_of(layer):
    setups = {field.name(): field.editorWidgetSetup().config() for field in layer.fields()}
    return {
        name: [text for entry in setup["map"] for text in entry]
        for name, setup in setups.items()
        if "map" in setup
    }


def run(case, command, cancel_at=None, **parameters):
    context, log = core.QgsProcessingContext(), Log(cancel_at)
    context.setProject(project)
    algorithm = application.processingRegistry().createAlgorithmById(f"rsclust:{command}")
    seen[case] = {"log": log.lines}
    # The desktop runs an algorithm as a task, on another thread and with another context.
    task, loop = core.QgsProcessingAlgRunnerTask(algorithm, parameters, context, log), QEventLoop()
    task.executed.connect(lambda ok, results: (seen[case].update(results, ok=ok), loop.quit()))
    if task.isCanceled():
        seen[case]["ok"] = False
    else:
        application.taskManager().addTask(task)
        loop.exec()
    for path, details in context.layersToLoadOnCompletion().items():
        layer = core.QgsProcessingUtils.mapLayerFromString(path, context)
        if details.postProcessor():
            details.postProcessor().postProcessLayer(layer, context, log)
        if isinstance(layer, core.QgsRasterLayer) or command in ("polygonize", "zonal"):
            seen[case].update(legend=legend_of(layer), name=details.name)
        else:
            seen[case].setdefault("lists", {})[details.name] = class_lists_of(layer)
    return seen[case]


def dialog_values(algorithm, **chosen):
    """The values that the widgets give when the user changes nothing else."""
    context, values = core.QgsProcessingContext(), {}
    for parameter in algorithm.parameterDefinitions():
        wrapper = gui.QgsGui.processingGuiRegistry().createParameterWidgetWrapper(
            parameter, gui.QgsProcessingGui.WidgetType.Standard
        )
        widget = wrapper.createWrappedWidget(context)
        if parameter.name() in chosen:
            wrapper.setParameterValue(chosen[parameter.name()], context)
        values[parameter.name()] = wrapper.parameterValue()
        widget.deleteLater()
    return values


def loaded():
    return core.QgsProcessingOutputLayerDefinition("TEMPORARY_OUTPUT", project)


def added(layer):
    return project.addMapLayer(layer)


def script(name, line):
    (path := Path(name).absolute()).parent.mkdir(parents=True)
    path.write_text(f"#!/bin/sh\n{line}\n")
    path.chmod(0o755)
    return str(path)


def points_used(case, reference):
    run(case, "assess", MAP=class_map, REFERENCE=reference, CLASS_FIELD="class", CSV=f"{case}.csv")


seen["parameters"] = {
    one.name(): [parameter.name() for parameter in one.parameterDefinitions()]
    for one in plugin.provider.algorithms()
}
scene = added(core.QgsRasterLayer("scene.tif", "scene"))
fields = added(core.QgsVectorLayer("two.gpkg|layername=fields", "my fields"))
points = added(core.QgsVectorLayer("two.gpkg|layername=points", "points"))

values = dialog_values(plugin.provider.algorithm("maxlik"))
values.update(INPUT=[scene.id()], TRAINING=fields.id(), OUTPUT=loaded())
class_map = run("dialog", "maxlik", **values)["OUTPUT"]
run("polygons", "polygonize", MAP=[class_map], OUTPUT=loaded())
run("zones", "zonal", MAP=[class_map], ZONES=fields, ZONE_FIELD="class", OUTPUT=loaded())
run("parcels", "zonal", MAP=[class_map], ZONES=fields, OUTPUT_RASTER=loaded())
run("corrected", "correct", MAP=[class_map], WITH=fields, CLASS_FIELD="class", OUTPUT=loaded())

seen["basic"] = {
    one.name(): [p.name() for p in one.parameterDefinitions() if not p.flags() & p.FlagAdvanced]
    for one in plugin.provider.algorithms()
}
listed = sorted(plugin.provider.algorithms(), key=lambda one: (one.group(), one.displayName()))
for one in listed:
    seen.setdefault("toolbox", {}).setdefault(one.groupId(), []).append(one.name())
run("sample", "sample", MAP=[class_map], POINTS=40, OUTPUT=loaded())
values = {"INPUT": [scene.id()], "TRAINING": fields.id(), "SUGGEST": 6, "OVERWRITE": True}
values["OUTPUT"] = core.QgsProcessingOutputLayerDefinition(os.path.abspath("round.tif"), project)
suggested = added(core.QgsVectorLayer(run("first", "forest", **values)["SUGGESTIONS"], "next"))
with core.edit(suggested):
    suggested.changeAttributeValue(1, suggested.fields().indexOf("class"), "reeds")
second = run("second", "forest", TRAINING_MORE=[suggested.id()], **values)
added(core.QgsVectorLayer(second["CLASS_TABLE"], "classes"))
run("chained", "recode", MAP=[second["OUTPUT"]], TABLE=second["CLASS_TABLE"], OUTPUT="chained.tif")
run("doubted", "tssfc", INPUT=[scene.id()], TRAINING="wrong.gpkg", OUTPUT=loaded())

points.selectByExpression("\"class\" = 'water'")
points_used("selected", core.QgsProcessingFeatureSourceDefinition(points.id(), True))
points.setSubsetString("class = 'forest'")
points_used("filtered", points)
points.setSubsetString("")
points_used("memory", added(points.materialize(core.QgsFeatureRequest().setLimit(7))))
points.startEditing()
new = core.QgsVectorLayerUtils.createFeature(points, points.getFeature(1).geometry(), {1: "forest"})
points.deleteFeatures([feature.id() for feature in points.getFeatures()][2:])
points.deleteFeature(1)
points.addFeature(new)
points_used("edited", points.id())
points.removeSelection()
points_used("unselected", core.QgsProcessingFeatureSourceDefinition(points.id(), True))


def as_set(path, crs=None, nodata=None, use_declared=True):
    layer = added(core.QgsRasterLayer(path, path))
    layer.setCrs(core.QgsCoordinateReferenceSystem(crs) if crs else layer.crs())
    for number in range(1, layer.bandCount() + 1):
        layer.dataProvider().setUseSourceNoDataValue(number, use_declared)
        ranges = [] if nodata is None else [core.QgsRasterRange(nodata, nodata)]
        layer.dataProvider().setUserNoDataValue(number, ranges)
    return layer


for case, layers in {
    "crs": [as_set("holes.tif", crs="EPSG:32634")],
    "nodata": [as_set("holes.tif", nodata=2222)],
    "nodata_of_one": [as_set("holes.tif", nodata=2222), as_set("whole.tif")],
    "nodata_off": [as_set("holes.tif", use_declared=False)],
}.items():
    run(case, "kmeans", INPUT=layers, CLASSES=3, OUTPUT=f"{case}.tif")

area = scene.extent()
area.scale(0.5)
run(
    "folder",
    "kmeans",
    INPUT_FOLDER="tiles",
    AOI_EXTENT=core.QgsReferencedRectangle(area, scene.crs()),
    OUTPUT="TEMPORARY_OUTPUT",
    OUT_DIR="maps",
)
run("refused", "kmeans", INPUT=scene, CLASSES=0, K=3, OUTPUT="refused.tif")
run("cancelled", "galsd", "Evolving", INPUT=scene, GENERATIONS=100_000, OUTPUT="cancelled.tif")

program = os.path.abspath("bin/rsclust")
os.environ.update(PATH="", HOME=os.getcwd())
run("missing", "info", PATH=scene)
older = script(".local/bin/rsclust", "echo rsclust, version 0.1.0")
run("older", "info", PATH=scene)
script("miniforge3/envs/maps/bin/rsclust", f'exec "{program}" "$@"')
run("conda", "info", PATH=scene)
ProcessingConfig.setSettingValue("RSCLUST_PROGRAM", older)
run("older named", "info", PATH=scene)
run("no wheel", "setup")
run("undecided", "setup", REMOVE=True, PRETRAINED=True)
lock = QLockFile(os.path.join(application.qgisSettingsDirPath(), "rsclust.lock"))
lock.lock()
run("twice", "setup")
ProcessingConfig.setSettingValue("RSCLUST_PROGRAM", program)
os.environ.update(PYTHONHOME="nowhere", PROJ_DATA="nowhere", PROJ_LIB="nowhere")
run("named", "info", PATH=scene)

echo = script("echo/rsclust", f'[ "$1" = --version ] && exec "{program}" "$1"; echo "$@"')
ProcessingConfig.setSettingValue("RSCLUST_PROGRAM", echo)
cases = {f"untouched {one.name()}": (one, {}) for one in listed if one.name() != "setup"}
cases["burn"] = plugin.provider.algorithm("change"), {"INDEX": "nbr"}
cases["flood"] = plugin.provider.algorithm("change"), {"METHOD": "flood"}
cases["newest"] = plugin.provider.algorithm("apply"), {"OVERLAP": "newest"}
for case, (algorithm, chosen) in cases.items():
    values = dialog_values(algorithm, **chosen)
    paths = {"INPUT", "MAP", "BEFORE", "AFTER", "PATH", "MODEL", "TABLE", "TRAINING"}
    paths |= {"ZONES", "WITH"}
    values.update(dict.fromkeys(paths & set(values), "scene.tif"), OUTPUT="TEMPORARY_OUTPUT")
    run(case, algorithm.name(), **values)

plugin.unload()
Path("seen.json").write_text(json.dumps(seen))
os._exit(0)  # QGIS can crash while Python takes it apart.
