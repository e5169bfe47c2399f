"""Run by the QGIS desktop: a newcomer's three steps, by the buttons. It writes seen.json."""

import json
import os
import traceback
from pathlib import Path

import processing
import pyplugin_installer
from qgis.core import QgsProject, QgsRasterLayer, QgsVectorLayer
from qgis.gui import QgsProcessingAlgorithmDialogBase
from qgis.PyQt.QtCore import QEventLoop, QTimer
from qgis.PyQt.QtWidgets import QAction, QApplication, QProgressBar, QPushButton, QTextEdit
from qgis.utils import iface

seen = {}


def offers():
    buttons = [item.findChild(QPushButton) for item in iface.messageBar().items()]
    return [button for button in buttons if button and button.text() == "Set up rsclust"]


def run_dialog(case, open_it, **values):
    """Open a dialog, fill it in, click Run, wait, and close it."""
    about = seen[case] = {"progress": []}

    def use():
        shown = filter(lambda widget: widget.isVisible(), QApplication.topLevelWidgets())
        dialog = next(one for one in shown if isinstance(one, QgsProcessingAlgorithmDialogBase))
        dialog.setParameters(values)
        dialog.findChild(QProgressBar).valueChanged.connect(about["progress"].append)
        dialog.runButton().click()
        while not dialog.runButton().isEnabled():
            loop = QEventLoop()
            QTimer.singleShot(100, loop.quit)
            loop.exec()
        about["log"] = dialog.findChild(QTextEdit, "txtLog").toPlainText()
        dialog.close()

    QTimer.singleShot(0, lambda: guarded(use))
    open_it()


def steps():
    project = QgsProject.instance()
    pyplugin_installer.instance().installFromZipFile("plugin.zip")
    seen["offer"] = iface.messageBar().currentItem().text()

    run_dialog("setup", offers()[0].click)
    seen["offers left"] = len(offers())

    scene = project.addMapLayer(QgsRasterLayer(os.path.abspath("scene.tif"), "scene"))
    project.addMapLayer(QgsVectorLayer(os.path.abspath("training.geojson"), "training"))
    values = {"INPUT": [scene.id()], "TRAINING": "training"}
    run_dialog("map", lambda: processing.execAlgorithmDialog("rsclust:maxlik"), **values)
    (made,) = project.mapLayersByName("maxlik")
    seen["map"].update(path=made.source(), names=[one.label for one in made.renderer().classes()])

    values["PRETRAINED"] = True
    run_dialog("extra", lambda: processing.execAlgorithmDialog("rsclust:forest"), **values)

    actions = iface.mainWindow().findChildren(QAction)
    (in_menu,) = [one for one in actions if one.text() == "Install, update or remove rsclust"]
    run_dialog("removal", in_menu.trigger, REMOVE=True)
    end(0)


def guarded(work):
    """QGIS would show an exception in a window, and wait."""
    try:
        work()
    except Exception:
        os.write(2, f"{traceback.format_exc()}{seen}".encode())
        end(1)


def end(status):
    Path("seen.json").write_text(json.dumps(seen))
    os._exit(status)


QTimer.singleShot(0, lambda: guarded(steps))
