"""The plugin, and its provider with an algorithm for each command."""

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsApplication, QgsProcessingProvider

from . import program
from .algorithm import Algorithm
from .commands import read_commands


class Provider(QgsProcessingProvider):
    def id(self):
        return "rsclust"

    def name(self):
        return "rsclust"

    def load(self):
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        label = "The rsclust program (if it is not on PATH)"
        ProcessingConfig.addSetting(
            Setting(self.name(), program.SETTING, label, "", valuetype=Setting.FILE)
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self):
        ProcessingConfig.removeSetting(program.SETTING)

    def loadAlgorithms(self):
        for command in read_commands():
            self.addAlgorithm(Algorithm(command))

    def supportedOutputRasterLayerExtensions(self):
        return ["tif", "tiff"]

    def supportedOutputRasterLayerFormatAndExtensions(self):
        """Replaces the method above from QGIS 4 on."""
        return [("GTiff", ending) for ending in self.supportedOutputRasterLayerExtensions()]

    def supportedOutputVectorLayerExtensions(self):
        return ["gpkg", "csv", "shp", "fgb", "geojson", "kml"]

    def defaultVectorFileExtension(self, hasGeometry=True):
        return "gpkg"

    def supportsNonFileBasedOutput(self):
        return False


class Plugin:
    provider = None

    def initProcessing(self):
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self):
        self.initProcessing()

    def unload(self):
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
