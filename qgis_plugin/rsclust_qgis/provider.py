"""The Processing provider, with an algorithm for each command."""

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider

from . import program
from .algorithm import Algorithm
from .commands import read_commands
from .installer import Installer


class Provider(QgsProcessingProvider):
    def id(self):
        return "rsclust"

    def name(self):
        return "rsclust"

    def load(self):
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        label = "Your own rsclust program (usually left empty)"
        ProcessingConfig.addSetting(
            Setting(self.name(), program.SETTING, label, "", valuetype=Setting.FILE)
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self):
        ProcessingConfig.removeSetting(program.SETTING)

    def loadAlgorithms(self):
        self.addAlgorithm(Installer())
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
