"""A raster and all that is said of it are the same in a file, in a folder and in memory."""

import json
import re
from pathlib import Path

import msgspec
import numpy as np
import pytest
import rasterio
from support.driver import HOLE, USES, Driver, few_labels, imagery, labels
from support.rasters import TRANSFORM, assert_same, class_names, cut_at, read, write

from rsclust import api
from rsclust.cli.command import Call
from rsclust.operations import COMMANDS
from rsclust.settings.fitting import Reference
from rsclust.settings.job import Caller
from rsclust.settings.methods import METHODS
from rsclust.settings.output import Layers, Output
from rsclust.settings.reading import Reading

WRITERS = [name for name, command in COMMANDS.items() if Output in command.groups]
# Reaches 10 pixels past the right edge, and leaves out 4 columns on the left and the last 6 rows.
AOI = ",".join(map(str, [*TRANSFORM * (4, 66), *TRANSFORM * (106, 0)]))
LAYERS = ["shares.tif", "lead.tif"]
PATHS = re.compile(
    r"[\w/-]*\b(\d+_\d+|out|map|input|labels|table)\.(tif|csv)|\bmaps(/mosaic\.vrt)?"
)

pytestmark = pytest.mark.filterwarnings("ignore::rsclust.core.errors.RsclustWarning")


def takes(name, group):
    return any(issubclass(own, group) for own in COMMANDS[name].groups)


def awkward(driver):
    """Give the input a collar, and return the options that leave no part of a report empty."""
    with rasterio.open(driver.input, "r+") as dataset:
        dataset.write(np.where(HOLE | (np.arange(96) < 8), 0, dataset.read()))
        dataset.nodata = None if takes(driver.name, Reading) else 0
    options = ["--aoi", AOI] if takes(driver.name, Reading) else []
    if takes(driver.name, Reference):
        options += ["--reference", labels()]
    return options


def words_of(driver, source=None):
    return driver.words(source=source)[:-2]


def said(report):
    """Areas, accuracy and notes. Paths differ by design."""
    shown = {key: report.get(key) for key in ("classes", "unmapped_ha", "accuracy", "notes")}
    shown["classes"] = [
        {key: entry[key] for key in ("code", "name", "colour", "pixels", "share", "area_ha")}
        for entry in shown["classes"] or []
    ]
    text = PATHS.sub(
        "PATH", re.sub(r" \(\d of 4 tiles.*?\)", "", msgspec.json.encode(shown).decode())
    )
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))


def own_tags(tags):
    return {key: value for key, value in tags.items() if key.startswith("RSCLUST")}


def header(path):
    with rasterio.open(path) as dataset:
        place = dataset.crs, dataset.transform, repr(dataset.nodata)
        return own_tags(dataset.tags()), place, class_names(path)


def cut_in_four(source, folder):
    with rasterio.open(source) as whole:
        for top, left in [(0, 0), (0, 50), (41, 0), (41, 50)]:
            part = whole.read()[:, top : top + 41, left : left + 50]
            path = f"{folder}/{top}_{left}.tif"
            names = whole.descriptions if all(whole.descriptions) else None
            palette = whole.colormap(1) if whole.count == 1 else None
            write(
                path,
                part,
                transform=cut_at(top, left),
                nodata=whole.nodata,
                names=names,
                palette=palette,
            )
            with rasterio.open(path, "r+") as tile:
                tile.update_tags(**whole.tags())
            if (sidecar := Path(f"{source}.aux.xml")).exists():
                Path(f"{path}.aux.xml").write_bytes(sidecar.read_bytes())


def in_memory(cli, monkeypatch, words):
    """What the command's Python function returns for the same settings, less `Output`."""
    results = []

    def call(self, result):
        results.append(result)

    def job(command, *given, **details):
        kept = [group for group in given if not isinstance(group, Output | Caller)]
        return make_job(command, *kept, **details)

    make_job = api._job
    with monkeypatch.context() as patch:
        patch.setattr(api, "_job", job)
        patch.setattr(Call, "show", call)
        cli.ok(*words)
    return results[0]


CASES = [(name, False) for name in WRITERS] + [
    (name, True) for name in METHODS if not METHODS[name].needs_training
]


@pytest.mark.parametrize(("name", "trained"), CASES)
def test_file_folder_and_memory_agree(cli, monkeypatch, name, trained):
    driver = Driver(cli, name)
    words = [*words_of(driver), *awkward(driver)]
    words += ["--training", few_labels()] if trained else []
    layers = LAYERS if takes(name, Layers) else []
    words += ["--membership", layers[0], "--confidence", layers[1]] if layers else []

    memory = in_memory(cli, monkeypatch, words)
    assert not [path for path in layers if Path(path).exists()]
    file = said(cli.ok(*words, "-o", "out.tif", "--json").json)
    folder = said(cli.ok(*words, "--out-dir", "maps", "--json").json)

    pixels, (tags, (_, transform, _), _) = read("out.tif"), header("out.tif")
    assert_same(read("maps/input.tif"), pixels)
    assert header("maps/input.tif") == header("out.tif")
    assert_same(np.asarray(memory).reshape(pixels.shape), pixels)
    assert own_tags(memory.tags) == tags
    assert tuple(memory.grid.transform) == transform[:6]
    assert list(memory.layers) == layers
    for layer in layers:
        (in_folder,) = Path("maps").rglob(f"*{Path(layer).stem}*.tif")
        assert_same(read(in_folder), read(layer))
        assert_same(np.asarray(memory.layers[layer]), read(layer))
        assert header(in_folder) == header(layer)
        assert own_tags(memory.layers[layer].tags) == header(layer)[0]
    assert folder == file
    assert said(msgspec.to_builtins({k: getattr(memory, k) for k in file}, enc_hook=str)) == file

    if takes(name, Reference):
        assert file["unmapped_ha"] >= 0.09 * 66 * 10
        assert file["notes"] or name == "wishart"  # A matrix of zeros is plain nodata.
        assert tags and 0 < file["accuracy"]["overall_accuracy"] <= 1
    assert bool(file["classes"]) == (USES[name].writes == "map")


@pytest.mark.parametrize("name", [name for name in WRITERS if name not in METHODS])
def test_four_tiles_agree_with_the_whole(cli, name):
    driver = Driver(cli, name)
    if name == "apply":  # So that each tile needs its neighbours.
        model = cli.map("kmeans", driver.input, "-k", 5, "--window", 3, "--context", 5).model_path
        driver.extras["model"] = model
    elif driver.use.writes == "map":  # A real map has speckle and tags.
        driver.input = cli.map("kmeans", imagery("scene"), "-k", 3, output="map.tif").path
    options = awkward(driver)
    cut_in_four(driver.input, "tiles")
    if name == "change":
        moved = write("moved.tif", np.roll(read("scene.tif"), 5), nodata=9)
        driver.extras["earlier"] = cli.map("apply", "map.model.json", moved).path
        cut_in_four(driver.extras["earlier"], "earlier")

    file = said(cli.ok(*words_of(driver), *options, "-o", "out.tif", "--json").json)
    driver.extras["earlier"] = "earlier"
    folder = said(cli.ok(*words_of(driver, "tiles"), *options, "--out-dir", "maps", "--json").json)
    assert_same(read("maps/mosaic.vrt"), read("out.tif"))
    assert header("maps/mosaic.vrt") == header("out.tif")
    assert [header(tile)[0] for tile in Path("maps").glob("*.tif")] == [header("out.tif")[0]] * 4
    assert folder == file
