"""What QGIS loads: the provider and, on the desktop, the way to set rsclust up."""

import html

import processing
from qgis.core import Qgis, QgsApplication, QgsProcessingException
from qgis.PyQt import sip
from qgis.PyQt.QtWidgets import QAction, QPushButton

from . import program
from .provider import Provider


class Plugin:
    def __init__(self, iface):
        self._iface = iface
        self.provider = self._action = self._offer = None

    def initProcessing(self):
        if self.provider is None:
            self.provider = Provider()
            QgsApplication.processingRegistry().addProvider(self.provider)

    def initGui(self):
        self.initProcessing()
        self._action = QAction(program.SET_UP, self._iface.mainWindow())
        self._action.triggered.connect(self._set_up)
        self._iface.addPluginToRasterMenu("rsclust", self._action)
        try:
            program.find()
        except QgsProcessingException as missing:
            self._offer = self._iface.messageBar().createMessage(html.escape(str(missing), False))
            button = QPushButton("Set up rsclust")
            button.clicked.connect(self._set_up)
            self._offer.layout().addWidget(button)
            self._iface.messageBar().pushWidget(self._offer, Qgis.MessageLevel.Info, 0)

    def _set_up(self):
        if processing.execAlgorithmDialog("rsclust:setup"):
            self._withdraw_offer()

    def _withdraw_offer(self):
        if self._offer is not None and not sip.isdeleted(self._offer):
            self._iface.messageBar().popWidget(self._offer)
        self._offer = None

    def unload(self):
        self._withdraw_offer()
        if self._action is not None:
            self._iface.removePluginRasterMenu("rsclust", self._action)
            self._action = None
        if self.provider is not None:
            QgsApplication.processingRegistry().removeProvider(self.provider)
            self.provider = None
