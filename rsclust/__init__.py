"""Class maps and accuracy reports from satellite imagery.

>>> model = rsclust.fit("scene.tif", rsclust.KMeans(classes=12))
>>> codes = rsclust.predict(model, "scene.tif")
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rsclust.api import (
        apply,
        assess,
        change,
        classify,
        compare,
        decompose,
        edit,
        fit,
        info,
        load_model,
        polygonize,
        predict,
        sample,
        save_model,
        zonal,
    )
    from rsclust.core.errors import InputError, RsclustError, RsclustWarning
    from rsclust.core.version import __version__
    from rsclust.settings.fitting import (
        Assessing,
        Decomposition,
        Features,
        Labels,
        Reference,
        Sampling,
    )
    from rsclust.settings.maps import (
        Backdrop,
        Change,
        Polygonizing,
        Recoding,
        SampleDesign,
        Smoothing,
        Zonal,
    )
    from rsclust.settings.methods import (
        Cs3fcm,
        Forest,
        FuzzyKMeans,
        Galsd,
        Gmm,
        Isodata,
        KMeans,
        MaxLik,
        MeanShift,
        Npso,
        Ssfcm,
        Tssfc,
        WishartMethod,
    )
    from rsclust.settings.output import Comparing, Execution, Layers, Output
    from rsclust.settings.reading import Area, MapReading, Normalizing, Reading, Suitability

__all__ = [
    "Area",
    "Assessing",
    "Backdrop",
    "Change",
    "Comparing",
    "Cs3fcm",
    "Decomposition",
    "Execution",
    "Features",
    "Forest",
    "FuzzyKMeans",
    "Galsd",
    "Gmm",
    "InputError",
    "Isodata",
    "KMeans",
    "Labels",
    "Layers",
    "MapReading",
    "MaxLik",
    "MeanShift",
    "Normalizing",
    "Npso",
    "Output",
    "Polygonizing",
    "Reading",
    "Recoding",
    "Reference",
    "RsclustError",
    "RsclustWarning",
    "SampleDesign",
    "Sampling",
    "Smoothing",
    "Ssfcm",
    "Suitability",
    "Tssfc",
    "WishartMethod",
    "Zonal",
    "__version__",
    "apply",
    "assess",
    "change",
    "classify",
    "compare",
    "decompose",
    "edit",
    "fit",
    "info",
    "load_model",
    "polygonize",
    "predict",
    "sample",
    "save_model",
    "zonal",
]  # fmt: skip

_HOMES = (
    "core.version",
    "core.errors",
    "settings.methods",
    "settings.reading",
    "settings.fitting",
    "settings.maps",
    "settings.output",
    "api",
)


def __getattr__(name: str) -> object:
    """Names load on first use, so that the program is ready for Ctrl-C before it imports anything."""
    for home in _HOMES if name in __all__ else ():
        if hasattr(module := importlib.import_module(f"rsclust.{home}"), name):
            return globals().setdefault(name, getattr(module, name))
    raise AttributeError(f"module 'rsclust' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
