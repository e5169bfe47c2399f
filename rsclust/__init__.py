"""Class maps and accuracy reports from satellite imagery.

>>> model = rsclust.fit("scene.tif", rsclust.KMeans(classes=12))
>>> codes = rsclust.predict(model, "scene.tif")
"""

from rsclust.api import (
    apply,
    assess,
    classify,
    compare,
    decompose,
    edit,
    fit,
    info,
    load_model,
    predict,
    sample,
    save_model,
)
from rsclust.core.errors import InputError, RsclustError, RsclustWarning
from rsclust.core.version import __version__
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
from rsclust.settings.shared import (
    Area,
    Assessing,
    Comparing,
    Decomposition,
    Execution,
    Features,
    Labels,
    Layers,
    MapReading,
    Output,
    Reading,
    Recoding,
    Reference,
    SampleDesign,
    Sampling,
    Smoothing,
    Suitability,
)

__all__ = [
    "Area", "Assessing", "Comparing", "Cs3fcm", "Decomposition", "Execution", "Features",
    "Forest",
    "FuzzyKMeans", "Galsd", "Gmm", "InputError", "Isodata", "KMeans", "Labels", "Layers",
    "MapReading", "MaxLik",
    "MeanShift", "Npso", "Output", "Reading", "Recoding", "Reference", "RsclustError",
    "RsclustWarning", "SampleDesign", "Sampling", "Smoothing", "Ssfcm", "Suitability", "Tssfc",
    "WishartMethod",
    "__version__", "apply", "assess", "classify", "compare", "decompose", "edit", "fit", "info",
    "load_model", "predict", "sample", "save_model",
]  # fmt: skip
