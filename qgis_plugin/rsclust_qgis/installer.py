"""Setting up as a Processing algorithm, which gives it a dialog, progress, a log and Cancel."""

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingException,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterFile,
)
from qgis.PyQt.QtCore import QLockFile

from . import environment, program
from .processes import Failure

_EXTRAS = {
    "pretrained": "Add the pretrained network, for aerial imagery",
    "stac": "Add searches of STAC catalogues",
}
_REMOVE = "Remove rsclust instead"


class Installer(QgsProcessingAlgorithm):
    def createInstance(self):
        return Installer()

    def name(self):
        return "setup"

    def displayName(self):
        return program.SET_UP

    def group(self):
        return "Setup"

    def groupId(self):
        return "setup"

    def shortHelpString(self):
        return (
            "<p>Click Run to install or update rsclust. It goes into a folder of its own in your QGIS "
            "profile, and changes nothing else.</p><p>Its libraries are downloaded, so this needs a "
            "connection, a few minutes and about 1 GB of disk.</p>"
        )

    def initAlgorithm(self, config=None):
        for name, label in {**_EXTRAS, "remove": _REMOVE}.items():
            self.addParameter(QgsProcessingParameterBoolean(name.upper(), label, False))
        python = QgsProcessingParameterFile("PYTHON", "The Python to build on", optional=True)
        python.setFlags(python.flags() | QgsProcessingParameterDefinition.Flag.FlagAdvanced)
        self.addParameter(python)
        self.addOutput(QgsProcessingOutputString("PROGRAM", "The rsclust program"))

    def processAlgorithm(self, parameters, context, feedback):
        extras = [x for x in _EXTRAS if self.parameterAsBoolean(parameters, x.upper(), context)]
        python = self.parameterAsFile(parameters, "PYTHON", context)
        removes = self.parameterAsBoolean(parameters, "REMOVE", context)
        if removes and (extras or python):
            raise QgsProcessingException(f'"{_REMOVE}" takes no other choice; clear one of them.')
        lock = QLockFile(f"{program.home()}.lock")
        lock.setStaleLockTime(0)  # It holds for as long as its process lives.
        if not lock.tryLock(0) and lock.error() == QLockFile.LockError.LockFailedError:
            raise QgsProcessingException("rsclust is being set up already; wait for that to end.")
        try:
            return _remove(feedback) if removes else _install(extras, python, feedback)
        except Failure as failure:
            raise QgsProcessingException(str(failure)) from None
        except OSError as error:
            raise QgsProcessingException(
                f"{program.home()} could not be written ({error.strerror})."
            ) from None
        finally:
            lock.unlock()


def _remove(feedback) -> dict:
    removed = environment.remove(program.home())
    feedback.pushInfo("rsclust is removed." if removed else "The plugin has installed nothing.")
    return {}


def _install(extras: list, python: str, feedback) -> dict:
    installed = environment.install(program.home(), extras, python, feedback)
    feedback.setProgress(100)
    feedback.pushInfo("rsclust is ready. Its algorithms are in the Processing Toolbox.")
    if named := program.named():
        feedback.pushWarning(f"{named} is used until you clear it in {program.SETTINGS_PAGE}.")
    return {"PROGRAM": installed}
