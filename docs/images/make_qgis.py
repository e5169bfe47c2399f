"""Draw qgis.png. make_pictures.py has QGIS run this, in a new profile."""

import os
import shutil

import processing
from qgis.core import QgsApplication, QgsProcessingUtils, QgsProject, QgsVectorLayer
from qgis.PyQt.QtCore import QEventLoop, Qt, QTimer
from qgis.PyQt.QtGui import QImage, QPainter
from qgis.PyQt.QtWidgets import QDockWidget, QSplitter, QToolBar, QTreeView
from qgis.utils import iface, loadPlugin, startPlugin


def draw():
    loadPlugin("rsclust_qgis")
    startPlugin("rsclust_qgis")
    registry, window = QgsApplication.processingRegistry(), iface.mainWindow()
    for provider in registry.providers():
        if provider.id() != "rsclust":
            registry.removeProvider(provider)

    # QGIS may write statistics beside a raster.
    scene = iface.addRasterLayer(
        shutil.copy("sample_data/scene.tif", QgsProcessingUtils.tempFolder()), "scene"
    )
    labels = QgsVectorLayer("sample_data/training.geojson", "training")
    QgsProject.instance().addMapLayer(labels)
    values = {"INPUT": [scene.id()], "TRAINING": labels.id(), "CLASS_FIELD": "class"}
    processing.runAndLoadResults("rsclust:forest", {**values, "OUTPUT": "TEMPORARY_OUTPUT"})
    QgsProject.instance().layerTreeRoot().children()[0].setExpanded(True)

    window.statusBar().hide()
    for panel in window.findChildren(QDockWidget) + window.findChildren(QToolBar):
        panel.setVisible(panel.objectName() in ("Layers", "ProcessingToolbox"))
    docks = [window.findChild(QDockWidget, name) for name in ("Layers", "ProcessingToolbox")]
    window.resize(1000, 560)
    window.resizeDocks(docks, [190, 330], Qt.Orientation.Horizontal)
    tree = docks[1].findChild(QTreeView)
    provider = tree.model().index(tree.model().rowCount() - 1, 0)
    for index in (provider, tree.model().index(0, 0, provider), tree.model().index(1, 0, provider)):
        tree.expand(index)
    dialog = processing.createAlgorithmDialog("rsclust:forest", values)
    dialog.resize(600, 560)
    dialog.show()
    dialog.findChild(QSplitter).setSizes([1, 0])
    iface.messageBar().clearWidgets()
    QTimer.singleShot(500, iface.zoomFull)
    QTimer.singleShot(3000, (loop := QEventLoop()).quit)
    loop.exec()

    page = QImage(dialog.width() + 10 + window.width(), window.height(), QImage.Format.Format_RGB32)
    page.fill(Qt.GlobalColor.white)
    with QPainter(page) as painter:
        painter.drawPixmap(0, 0, dialog.grab())
        painter.drawPixmap(dialog.width() + 10, 0, window.grab())
    page.save("docs/images/qgis.png")
    os._exit(0)


QTimer.singleShot(0, draw)
