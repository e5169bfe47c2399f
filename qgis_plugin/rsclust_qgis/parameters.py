"""The Processing parameters that stand for an option."""

from __future__ import annotations

import re
import textwrap

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterCrs,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFeatureSource,
    QgsProcessingParameterField,
    QgsProcessingParameterFile,
    QgsProcessingParameterFileDestination,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterDestination,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
    QgsProcessingParameterVectorDestination,
)

from .commands import Option

_Flag = QgsProcessingParameterDefinition.Flag
_Source = QgsProcessing.SourceType
_LABEL_WIDTH = 54
_LARGEST_IN_A_SPIN_BOX = 2**31 - 1


def parameters_of(option: Option) -> list:
    """The option's own parameter, then those that give it in another form: no QGIS widget takes
    both selected features and rasters, or both layers and folders."""
    main, others = _parameter(option), list(_other_forms(option))
    main.setHelp(option.help)
    for parameter in (main, *others):
        flags = parameter.flags()
        if others or not (option.required or option.kind == "flag"):
            flags |= _Flag.FlagOptional
        if not (option.basic and (parameter is main or parameter.name() == "INPUT_FOLDER")):
            flags |= _Flag.FlagAdvanced
        parameter.setFlags(flags)
    return [main, *others]


def _label(option: Option) -> str:
    """The help's first sentence, and the flag by which messages and the manual name the option.

    QGIS does not wrap a label, and a long one would push every row's buttons out of view.
    """
    text = re.split(r"\. |  \[default", option.help)[0].rstrip(".")
    text = f"{text} ({option.flag})" if option.flag else text
    return textwrap.fill(text, _LABEL_WIDTH, break_on_hyphens=False)


def _parameter(option: Option):
    named = option.key, _label(option)
    if option.kind == "input":
        return _input(option, named)
    if option.kind == "output":
        destination = _destination(option, named)
        destination.setCreateByDefault(option.basic)
        return destination
    if option.kind == "flag":
        return QgsProcessingParameterBoolean(*named, defaultValue=False)
    if option.kind == "crs":
        return QgsProcessingParameterCrs(*named)
    if option.kind == "field":
        return QgsProcessingParameterField(
            *named, parentLayerParameterName=option.field_of[0].rstrip("_").upper()
        )
    if option.kind == "choice":
        default = None if option.default is None else str(option.default)
        return QgsProcessingParameterEnum(
            *named, options=option.choices, defaultValue=default, usesStaticStrings=True
        )
    if option.kind in ("integer", "number"):
        return _number(option, named)
    return QgsProcessingParameterString(*named, defaultValue=option.default)


def _number(option: Option, named):
    types = QgsProcessingParameterNumber.Type
    kind = types.Integer if option.kind == "integer" else types.Double
    number = QgsProcessingParameterNumber(*named, type=kind, defaultValue=option.default)
    least, most = option.limits
    if least is not None:
        number.setMinimum(least)
    if most is not None and most <= _LARGEST_IN_A_SPIN_BOX:
        number.setMaximum(most)
    return number


def _input(option: Option, named):
    if "vector" in option.holds:
        kind = _Source.TypeVector if "table" in option.holds else _Source.TypeVectorPolygon
        return QgsProcessingParameterFeatureSource(*named, types=[kind])
    if "raster" not in option.holds:
        return QgsProcessingParameterFile(*named)
    if option.several:
        return QgsProcessingParameterMultipleLayers(*named, layerType=_Source.TypeRaster)
    return QgsProcessingParameterRasterLayer(*named)


def _destination(option: Option, named):
    if "vector" in option.holds:
        return QgsProcessingParameterVectorDestination(*named)
    if "raster" in option.holds:
        return QgsProcessingParameterRasterDestination(*named)
    if "folder" in option.holds:
        return QgsProcessingParameterFolderDestination(*named)
    files = "HTML files (*.html)" if "page" in option.holds else "CSV files (*.csv)"
    return QgsProcessingParameterFileDestination(*named, fileFilter=files)


def _other_forms(option: Option):
    key, holds, name = option.key, set(option.holds), option.flag or option.name.capitalize()
    if option.kind == "output" and {"vector", "raster"} <= holds:
        label = f"{name} as a raster; skip the other output"
        yield QgsProcessingParameterRasterDestination(f"{key}_RASTER", label, createByDefault=False)
    if option.kind != "input":
        return
    if {"vector", "raster"} <= holds:
        yield QgsProcessingParameterRasterLayer(f"{key}_RASTER", f"{name} as a raster")
    if option.repeats:
        yield QgsProcessingParameterMultipleLayers(
            f"{key}_MORE", f"Further layers for {name}", layerType=_Source.TypeVector
        )
    if "extent" in holds:
        yield QgsProcessingParameterExtent(f"{key}_EXTENT", f"{name} as an extent")
    if holds & {"product", "folder"}:
        what = "a product or tiles" if "product" in holds else "a batch"
        yield QgsProcessingParameterFile(
            f"{key}_FOLDER",
            f"{name} as the folder of {what}",
            behavior=QgsProcessingParameterFile.Behavior.Folder,
        )
    if "product" in holds:
        yield QgsProcessingParameterFile(f"{key}_FILE", f"{name} as an archive or a STAC file")
