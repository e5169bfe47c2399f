"""Every command, with its arguments and its settings by help section. Front ends are made from it."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rsclust.settings.fields import Settings
from rsclust.settings.fitting import (
    Assessing,
    Decomposition,
    Features,
    Labels,
    Neighbourhood,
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
from rsclust.settings.methods import METHODS, Method, MethodList
from rsclust.settings.output import Comparing, Layers, Output
from rsclust.settings.reading import Area, MapReading, Normalizing, Reading, Suitability


class Command(NamedTuple):
    """`arguments` are as the usage line shows them; one that ends in dots takes several paths."""

    help: str
    arguments: Sequence[str]
    sections: Mapping[str, Sequence[type[Settings]]]

    @property
    def groups(self) -> list[type[Settings]]:
        """A command that lists only the `Neighbourhood` options is still given `Features`."""
        listed = (group for groups in self.sections.values() for group in groups)
        return [Features if group is Neighbourhood else group for group in listed]


def _help(text: str, *examples: str) -> str:
    heading = "Examples:" if len(examples) > 1 else "Example:"
    return "\n".join([text, "", "\b", heading, *(f"  rsclust {line}" for line in examples)])


def _classifying(method: type[Method]) -> Command:
    sections: dict[str, list[type[Settings]]] = {
        "Method": [method, Sampling],
        "Input": [Reading],
        "Features": [Neighbourhood if method.polarimetric else Features],
        "Labels": [Labels],
        "Output": [Output, Layers, Suitability],
    }
    return Command(method.__doc__ or "", ["INPUT..."], sections)


JOBS = {
    "Map from labels": ("forest", "tssfc", "maxlik", "cs3fcm", "ssfcm"),
    "Map without labels": (
        "kmeans",
        "fuzzy-kmeans",
        "isodata",
        "gmm",
        "mean-shift",
        "galsd",
        "npso",
    ),
    "Polarimetric radar": ("wishart", "decompose"),
    "Other dates": ("apply", "change"),
    "Edit and deliver": ("recode", "smooth", "polygonize", "zonal"),
    "Check": ("sample", "assess", "compare", "info"),
}
"""The commands by what they are for, as menus list them."""

COMMANDS = {name: _classifying(method) for name, method in METHODS.items()} | {
    "apply": Command(
        _help(
            "Label other imagery with a saved model.",
            "apply map.model.json june.tif -o june_map.tif",
            "apply maps/model.json june/ --out-dir maps_june/ --resume",
        ),
        ["MODEL", "INPUT..."],
        {
            "Input": [Reading, Normalizing],
            "Labels": [Reference],
            "Output": [Output, Layers, Suitability],
        },
    ),
    "decompose": Command(
        _help(
            "Write Pauli, H/A/alpha or Freeman bands of a PolSAR scene.",
            "decompose T3/ --method h-a-alpha -o halpha.tif",
        ),
        ["INPUT..."],
        {"Method": [Decomposition], "Input": [Reading], "Output": [Output]},
    ),
    "recode": Command(
        _help(
            "Merge, name and colour classes from a table.\n\n"
            "Every run writes a table to fill in, MAP.classes.csv. Rows with one new_name merge, and "
            'the\nnew_name "nodata" drops a class.',
            "recode map.tif --table map.classes.csv -o cover.tif",
        ),
        ["MAP..."],
        {
            "Recoding": [Recoding],
            "Input": [MapReading],
            "Output": [Output, Backdrop],
        },
    ),
    "smooth": Command(
        _help(
            "Clean a class raster with a majority filter and a sieve.",
            "smooth cover.tif --majority 3 --sieve 10 -o final.tif",
        ),
        ["MAP..."],
        {
            "Smoothing": [Smoothing],
            "Input": [MapReading],
            "Output": [Output, Backdrop],
        },
    ),
    "change": Command(
        _help(
            "Map what changed between two class maps or two images.\n\n"
            "With --out-dir, BEFORE and AFTER are folders whose tiles pair by name.",
            "change 2020.tif 2024.tif -o change.tif",
            "change maps_2020/ maps_2024/ --out-dir change/",
        ),
        ["BEFORE", "AFTER"],
        {"Method": [Change], "Input": [Reading], "Output": [Output]},
    ),
    "polygonize": Command(
        _help(
            "Write a polygon for each region of a class map.\n\n"
            "Several tiles, or a batch's folder, give one layer without seams.",
            "polygonize map.tif -o map.gpkg",
            "polygonize maps/ --classes water,forest --simplify 30 -o cover.shp",
        ),
        ["MAP..."],
        {"Polygons": [Polygonizing], "Input": [MapReading]},
    ),
    "sample": Command(
        _help(
            "Draw a stratified random sample of points to label.\n\n"
            "Fill in the field `reference` with class codes or names, then give the file to `assess`.",
            "sample map.tif -n 500 -o points.gpkg",
        ),
        ["MAP"],
        {"Sample": [SampleDesign], "Input": [MapReading]},
    ),
    "assess": Command(
        _help(
            "State the accuracy and class areas of any class raster.\n\n"
            "Rows of the confusion matrix are map classes, and columns are reference classes.",
            "assess map.tif --reference points.gpkg --csv confusion.csv",
        ),
        ["MAP"],
        {
            "Assessment": [Assessing, Backdrop, Area],
            "Input": [MapReading],
        },
    ),
    "zonal": Command(
        _help(
            "State the hectares of every class in every zone.\n\n"
            "Pixels on an outline count by the share that lies inside. Several maps, or a batch's "
            "folder,\nare read as one.",
            "zonal map.tif --zones districts.gpkg --zone-field name -o areas.csv",
            "zonal crops.tif --zones fields.shp -o fields_with_crop.gpkg",
        ),
        ["MAP..."],
        {"Zones": [Zonal], "Input": [MapReading]},
    ),
    "compare": Command(
        _help(
            "Run several methods on one scene, and rank them.\n\n"
            "They are ranked by accuracy on --reference or --holdout, and otherwise by compactness.",
            "compare scene.tif --methods kmeans,gmm,tssfc --training a.gpkg --reference b.csv",
        ),
        ["INPUT..."],
        {
            "Methods": [MethodList, Sampling],
            "Input": [Reading],
            "Features": [Features],
            "Labels": [Labels],
            "Output": [Comparing],
        },
    ),
    "info": Command(
        _help(
            "Say how a scene, product, map or model is understood.\n\n"
            "Band ranges and the valid share come from a sample.",
            "info scene.tif",
            "info map.model.json",
        ),
        ["PATH..."],
        {"Input": [Reading]},
    ),
}
