"""rsclust's commands in QGIS's Processing Toolbox. Nothing here imports rsclust itself."""


def classFactory(iface):
    from .provider import Plugin

    return Plugin()
