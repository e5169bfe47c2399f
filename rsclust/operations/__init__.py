"""The list of commands, from which their options, help, config tables and dialogs are made.

The command NAME is the function `NAME(*arguments, job)` in the file of that name.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from inspect import cleandoc
from typing import Any, NamedTuple

from rsclust.features import optional_steps
from rsclust.settings import fitting, maps
from rsclust.settings.fields import Settings
from rsclust.settings.fitting import Features, Labels, Neighbourhood, NetworkWeights, Sampling
from rsclust.settings.methods import METHODS, MethodList
from rsclust.settings.output import Abstaining, Comparing, Layers, Output, Suggesting
from rsclust.settings.reading import Area, MapReading, Normalizing, Reading, Suitability

Sections = Mapping[str, Sequence[type[Settings]]]


class Command(NamedTuple):
    """`usage` has the name and the arguments, of which one that ends in dots takes several paths.

    The settings by help section are the file's `SECTIONS`, unless they are `listed` here, which
    spares the command's own `--help` from loading NumPy and GDAL.
    """

    usage: str
    text: str
    examples: Sequence[str] = ()
    listed: Sections | None = None

    @property
    def name(self) -> str:
        return self.usage.split()[0]

    @property
    def arguments(self) -> list[str]:
        return self.usage.split()[1:]

    @property
    def help(self) -> str:
        heading = f"\n\n\b\nExample{'s' * (len(self.examples) > 1)}:" * bool(self.examples)
        return self.text + heading + "".join(f"\n  rsclust {self.name} {e}" for e in self.examples)

    @property
    def sections(self) -> Sections:
        """The options of the optional feature steps follow `Features`."""
        listed = self.listed or import_module(f"{__name__}.{self.name}").SECTIONS
        return {
            title: [*own, *(step.options for step in optional_steps())] if Features in own else own
            for title, own in listed.items()
        }

    @property
    def groups(self) -> list[type[Settings]]:
        """A command that lists only the `Neighbourhood` options is still given `Features`."""
        listed = (group for groups in self.sections.values() for group in groups)
        return [Features if group is Neighbourhood else group for group in listed]

    @property
    def function(self) -> Callable[..., Any]:
        name = "classify" if self.name in METHODS else self.name
        return getattr(import_module(f"{__name__}.{name}"), name)


def _method(name: str) -> Command:
    method = METHODS[name]
    sections: Sections = {
        "Method": [method, Sampling, *[NetworkWeights] * (name == "forest")],
        "Input": [Reading],
        "Features": [Neighbourhood if method.polarimetric else Features],
        "Labels": [Labels, Suggesting],
        "Output": [Output, Layers, Abstaining, Suitability],
    }
    return Command(f"{name} INPUT...", cleandoc(method.summary), method.examples, sections)


_EDITING: Sections = {"Input": [MapReading], "Output": [Output, maps.Backdrop]}

JOBS = {
    "Map from labels": [*map(_method, ["forest", "tssfc", "maxlik", "cs3fcm", "ssfcm"])],
    "Map without labels": [
        *map(_method, ["kmeans", "fuzzy-kmeans", "isodata", "gmm", "mean-shift", "galsd", "npso"])
    ],
    "Polarimetric radar": [
        _method("wishart"),
        Command(
            "decompose INPUT...",
            "Write Pauli, H/A/alpha or Freeman bands of a PolSAR scene.",
            ["T3/ --method h-a-alpha -o halpha.tif"],
            {"Method": [fitting.Decomposition], "Input": [Reading], "Output": [Output]},
        ),
    ],
    "Other dates": [
        Command(
            "apply MODEL INPUT...",
            "Label other imagery with a saved model.",
            [
                "map.model.json june.tif -o june_map.tif",
                "maps/model.json june/ --out-dir maps_june/ --resume",
            ],
            {
                "Input": [Reading, Normalizing, NetworkWeights],
                "Labels": [fitting.Reference],
                "Output": [Output, Layers, Abstaining, Suitability],
            },
        ),
        Command(
            "change BEFORE AFTER",
            "Map what changed between two class maps or two images.\n\n"
            "With --out-dir, BEFORE and AFTER are folders whose tiles pair by ground.",
            ["2020.tif 2024.tif -o change.tif", "maps_2020/ maps_2024/ --out-dir change/"],
            {"Method": [maps.Change], "Input": [Reading], "Output": [Output]},
        ),
    ],
    "Edit and deliver": [
        Command(
            "recode MAP...",
            "Merge, name and colour classes from a table.\n\n"
            "Every run writes a table to fill in, MAP.classes.csv. Rows with one new_name merge, and "
            'the\nnew_name "nodata" drops a class.',
            ["map.tif --table map.classes.csv -o cover.tif"],
            {"Recoding": [maps.Recoding], **_EDITING},
        ),
        Command(
            "smooth MAP...",
            "Clean a class raster with a majority filter and a sieve.",
            ["cover.tif --majority 3 --sieve 10 -o final.tif"],
            {"Smoothing": [maps.Smoothing], **_EDITING},
        ),
        Command(
            "correct MAP...",
            "Paint polygons, or another map, into a class map.\n\n"
            "Classes are matched by name, so the same file corrects any later map. A polygon with "
            "a class\nin its field `from` replaces only that class.",
            ["map.tif --with fixes.gpkg -o final.tif", "map.tif --with split.tif -o final.tif"],
            {"Corrections": [maps.Correcting], **_EDITING},
        ),
        Command(
            "polygonize MAP...",
            "Write a polygon for each region of a class map.\n\n"
            "Several tiles, or a batch's folder, give one layer without seams.",
            ["map.tif -o map.gpkg", "maps/ --classes water,forest --simplify 30 -o cover.shp"],
            {"Polygons": [maps.Polygonizing], "Input": [MapReading]},
        ),
        Command(
            "zonal MAP...",
            "State the hectares of every class in every zone.\n\n"
            "Pixels on an outline count by the share that lies inside. Several maps, or a batch's "
            "folder,\nare read as one.",
            [
                "map.tif --zones districts.gpkg --zone-field name -o areas.csv",
                "crops.tif --zones fields.shp -o fields_with_crop.gpkg",
                "crops.tif --zones fields.shp -o parcels.tif",
            ],
            {"Zones": [maps.Zonal], "Input": [MapReading]},
        ),
    ],
    "Check": [
        Command(
            "sample MAP...",
            "Draw a stratified random sample of points to label.\n\n"
            "Fill in the field `reference` with class codes or names, then give the file to `assess`.",
            ["map.tif -n 500 -o points.gpkg"],
            {"Sample": [maps.SampleDesign], "Input": [MapReading]},
        ),
        Command(
            "assess MAP...",
            "State the accuracy and class areas of any class raster.\n\n"
            "Rows of the confusion matrix are map classes, and columns are reference classes.",
            ["map.tif --reference points.gpkg --csv confusion.csv"],
            {"Assessment": [fitting.Assessing, maps.Backdrop, Area], "Input": [MapReading]},
        ),
        Command(
            "compare INPUT...",
            "Run several methods on one scene, and rank them.\n\n"
            "They are ranked by accuracy on --reference or --holdout, and otherwise by compactness.",
            ["scene.tif --methods kmeans,gmm,tssfc --training a.gpkg --reference b.csv"],
            {
                "Methods": [MethodList, Sampling],
                "Input": [Reading],
                "Features": [Features],
                "Labels": [Labels],
                "Output": [Comparing],
            },
        ),
        Command(
            "info PATH...",
            "Say how a scene, product, map or model is understood.\n\n"
            "Band ranges and the valid share come from a sample.",
            ["scene.tif", "map.model.json"],
            {"Input": [Reading]},
        ),
    ],
}
"""The commands by what they are for, as menus list them."""

COMMANDS = {command.name: command for commands in JOBS.values() for command in commands}
