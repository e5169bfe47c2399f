"""rsclust's commands in QGIS's Processing Toolbox. Nothing here imports rsclust itself."""


def classFactory(iface):
    from .plugin import Plugin

    return Plugin(iface)
