"""How to drive every command, for the tests of what all of them promise."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from rsclust.cli.main import rsclust
from support.change import named_map
from support.radar import polsar_source
from support.rasters import (
    cut_at,
    landscape,
    read,
    write,
)
from support.runners import ClassMap
from support.vectors import cells, features_of, write_csv, write_vector

# Noisy enough that many pixels lie near a boundary between classes.
LAND = landscape(noise=250)
HOLE = np.zeros(LAND.truth.shape, bool)
HOLE[:9, :30] = HOLE[40:43, 50:55] = True
COVERS = {1: "water", 2: "forest", 3: "cropland", 4: "town"}
WHOLE = np.s_[0:, 0:]


def imagery(name, part=WHOLE, **profile):
    pixels = np.where(HOLE, 9, LAND.pixels)[:, *part]
    corner = cut_at(part[0].start, part[1].start)
    return write(f"{name}.tif", pixels, nodata=9, transform=corner, **profile)


def class_map(name, **profile):
    return write(f"{name}.tif", np.where(HOLE, 0, LAND.truth), nodata=0, **profile)


def named_class_map(name, **profile):
    return named_map(f"{name}.tif", np.where(HOLE, 0, LAND.truth), COVERS, **profile)


def labels():
    return class_map("labels")


def few_labels():
    chosen = np.random.default_rng(0).random(HOLE.shape) < 0.05
    return write("few_labels.tif", LAND.truth * chosen, nodata=0)


def zone_file(path, west="west"):
    shapes = [cells(-3.2, 0.5, 50, 30.3), cells(10.7, 20.1, 40, 45.5)]
    return write_vector(path, shapes, name=[west, "east"], owner=["Ann", "Bo"])


class Use(NamedTuple):
    """How to drive a command.

    `line` is its arguments without -o: {input} is what `source` writes, and other fields name
    files of EXTRAS. `writes` is "map", "raster", the suffix of another kind of file, or None.
    """

    line: str
    writes: str | None = "map"
    source: object = imagery


EXTRAS = {
    "labels": lambda cli: labels(),
    "earlier": lambda cli: named_map("earlier.tif", np.roll(LAND.truth, 5), COVERS),
    "few_labels": lambda cli: few_labels(),
    "table": lambda cli: write_csv("table.csv", code=[1, 2, 3], new_name=["wet", "dry", "dry"]),
    "zones": lambda cli: zone_file("zones.gpkg"),
    "fixes": lambda cli: write_vector(
        "fixes.gpkg", [cells(5.2, 3.1, 40, 50)], **{"class": [1], "other": [3]}
    ),
    "model": lambda cli: cli.map("kmeans", imagery("fitted"), "-k", 5).model_path,
}
CLUSTERING = Use("{input} -k 5 --sample-size 3000")
TRAINED = Use("{input} --training {few_labels} --sample-size 1000")
USES = {
    "kmeans": CLUSTERING,
    "fuzzy-kmeans": CLUSTERING,
    "isodata": CLUSTERING,
    "galsd": Use("{input} -k 4 --population 8 --generations 2 --sample-size 400"),
    "npso": Use("{input} -k 5 --particles 40 --max-iterations 8 --sample-size 1000"),
    "mean-shift": Use("{input} --starts 40 --sample-size 400"),
    "gmm": CLUSTERING,
    "maxlik": TRAINED,
    "forest": Use("{input} --training {few_labels}"),
    "tssfc": TRAINED,
    "cs3fcm": TRAINED,
    "ssfcm": TRAINED,
    "wishart": Use("{input} --sample-size 3000", source=polsar_source),
    "decompose": Use("{input}", "raster", polsar_source),
    "apply": Use("{model} {input}"),
    "assess": Use("{input} --reference {labels}", None, class_map),
    "sample": Use("{input} -n 60", ".csv", class_map),
    "polygonize": Use("{input}", ".gpkg", class_map),
    "recode": Use("{input} --table {table}", source=class_map),
    "smooth": Use("{input} --majority 3 --sieve 200", source=class_map),
    "correct": Use("{input} --with {fixes}", source=class_map),
    "change": Use("{earlier} {input}", source=named_class_map),
    "zonal": Use("{input} --zones {zones}", ".csv", class_map),
    "compare": Use("{input} --methods kmeans,gmm -k 4 --sample-size 3000", ".html"),
    "info": Use("{input}", writes=None),
}


def commands(*kinds):
    """Parametrise over the commands that write one of these kinds, or over all."""
    names = [n for n in rsclust.commands if not kinds or n not in USES or USES[n].writes in kinds]
    return pytest.mark.parametrize("name", names)


class Driver:
    def __init__(self, cli, name):
        assert name in USES, f"say in USES how to drive {name}"
        self.cli, self.name, self.use = cli, name, USES[name]
        self.input = self.use.source("input")
        fields = set(re.findall(r"{(\w+)}", self.use.line)) - {"input"}
        self.extras = {field: EXTRAS[field](cli) for field in fields}

    def output(self, stem):
        return Path(stem + (".tif" if self.use.writes in ("map", "raster") else self.use.writes))

    def words(self, stem="out", source=None):
        line = self.use.line.format(input=source or self.input, **self.extras)
        return [self.name, *line.split(), *(["-o", self.output(stem)] if self.use.writes else [])]

    def run(self, *options, stem="out", source=None):
        return self.cli.ok(*self.words(stem, source), *options)

    def outcome(self, stem, *options, source=None):
        """What must be repeatable: the output's values and the model, or else what is printed."""
        result = self.run(*options, stem=stem, source=source)
        if self.use.writes is None:
            return result.stdout
        path = self.output(stem)
        if path.suffix == ".gpkg":
            return features_of(path)
        model = ClassMap(path).model_path
        values = read(path).tobytes() if path.suffix == ".tif" else path.read_bytes()
        if path.suffix == ".html":  # A page also holds times and the command.
            values = re.findall(rb'src="data:[^"]+', values)
        return values, model.exists() and model.read_bytes()


def flags(name):
    command = rsclust.commands[name]
    parameters = command.get_params(command.context_class(command, **rsclust.context_settings))
    return {flag for parameter in parameters for flag in parameter.opts}
