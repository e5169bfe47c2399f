"""The attribute table that ArcGIS reads, judged by GDAL's own dBASE driver."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
from support.rasters import cut_at, landscape, read, write
from support.vectors import write_csv

import rsclust

LAND = landscape(classes=3)
NAMES = {1: "вода & <лёд>", 2: "常緑広葉樹林 " * 12 + "🌲", 3: "Forêt"}
COLOURS = {1: "#0000ff", 2: "#000100", 3: "#c86432"}


def table_of(raster):
    meta, _, _, values = pyogrio.raw.read(f"{raster}.vat.dbf", read_geometry=False)
    return {name: column.tolist() for name, column in zip(meta["fields"], values, strict=True)}


def legend(names=NAMES):
    columns = {"new_name": list(names.values()), "new_colour": list(COLOURS.values())}
    return "--table", write_csv("names.csv", code=list(names), **columns)


def named_map(cli, *options, names=NAMES):
    source = write("codes.tif", LAND.truth, nodata=0)
    cli.ok("recode", source, *legend(names), "-o", "map.tif", *options)
    return "map.tif"


def classes_of(path, field):
    return {entry["code"]: entry[field] for entry in rsclust.info(path)["classes"]}


@pytest.mark.parametrize("options", [[], ["--cog"]])
def test_a_map_has_a_table_of_codes_counts_names_and_colours(cli, options):
    assert table_of(named_map(cli, *options)) == {
        "Value": [1, 2, 3],
        "Count": np.bincount(LAND.truth.ravel())[1:].tolist(),
        "Class_name": list(NAMES.values()),
        "Red": [0, 0, 200],
        "Green": [0, 1, 100],
        "Blue": [255, 0, 50],
    }


def test_each_tile_has_its_own_counts_and_other_layers_have_no_table(cli):
    write("tiles/a.tif", LAND.pixels[:, :, :40])
    write("tiles/b.tif", LAND.pixels[:, :, 40:], transform=cut_at(0, 40))
    cli.ok("kmeans", "tiles", "-k", 3, "--out-dir", "maps", "--confidence", "sure")
    for tile in ("maps/a.tif", "maps/b.tif"):
        assert table_of(tile)["Count"] == np.bincount(read(tile).ravel(), minlength=4)[1:].tolist()
    assert len(list(Path("maps").rglob("*.dbf"))) == 2


def test_a_name_too_long_for_the_table_is_cut_only_there(cli):
    names = NAMES | {2: "лес" * 100}
    made = named_map(cli, names=names)
    assert table_of(made)["Class_name"][1] == names[2][:125] + "..."
    Path(f"{made}.aux.xml").unlink()
    assert classes_of(made, "name") == names


def test_an_untouched_table_does_not_overrule_a_new_palette(cli):
    with rasterio.open(made := named_map(cli), "r+") as dataset:
        dataset.write_colormap(1, dataset.colormap(1) | {1: (1, 2, 3, 255)})
    assert classes_of(made, "colour") == COLOURS | {1: "#010203"}


def test_an_edited_table_renames_a_class_and_is_kept_by_the_next_run(cli):
    table = Path(f"{named_map(cli)}.vat.dbf")
    named_map(cli, "--overwrite")
    assert not list(Path().glob("map.edited*"))
    table.write_bytes(table.read_bytes().replace("Forêt".encode(), b"Meadow"))
    assert classes_of("map.tif", "name") == NAMES | {3: "Meadow"}
    named_map(cli, "--overwrite")
    assert table_of("map.edited.tif")["Class_name"][2] == "Meadow"
    assert table_of("map.tif")["Class_name"][2] == "Forêt"


def test_reading_our_own_map_does_not_import_the_vector_library(cli):
    program = f"import sys, rsclust; rsclust.info({named_map(cli)!r}); print(*sys.modules)"
    assert (
        "pyogrio" not in subprocess.check_output([sys.executable, "-c", program]).decode().split()
    )
