"""Every map command gives the same result for a file, its tiles, a batch's folder and an array."""

from pathlib import Path

import numpy as np
import pyogrio
import pytest
import shapely
from support.change import NAMES, named_map, two_dates
from support.rasters import CRS, TRANSFORM, class_names, cut_at, placement, read, write
from support.vectors import write_csv

import rsclust
from rsclust import Output

BEFORE, AFTER = two_dates((90, 120))
CORNERS = [(top, left) for top in (0, 45) for left in (0, 60)]
KEEP = rsclust.Smoothing(majority=1)


def forms(name, codes):
    """The file comes first."""
    file = named_map(f"{name}.tif", codes)
    tiles = [
        named_map(f"{name}/{r}_{c}.tif", codes[r : r + 45, c : c + 60], transform=cut_at(r, c))
        for r, c in CORNERS
    ]
    rsclust.edit(name, KEEP, Output(out_dir=f"{name}_batch"))
    found = [file, tiles, name, f"{name}_batch", rsclust.edit(file, KEEP)]
    rioxarray = pytest.importorskip("rioxarray")
    return [
        *found,
        rioxarray.open_rasterio(rsclust.edit(file, KEEP, Output(output=f"{name}2.tif")).map),
    ]


def written(path):
    return read(path).tolist(), class_names(path), placement(path)


def assess(given, later, out):
    found = rsclust.assess(given, "after.tif")
    return found.samples, found.overall_accuracy


def sample(given, later, out):
    rsclust.sample(given, rsclust.SampleDesign(points=40, output=f"{out}.csv"))
    return Path(f"{out}.csv").read_text("utf-8")


def smooth(given, later, out):
    rsclust.edit(given, rsclust.Smoothing(majority=3, sieve=8), Output(output=f"{out}.tif"))
    return written(f"{out}.tif")


def recode(given, later, out):
    table = write_csv(f"{out}.csv", code=list(NAMES), new_name=["land", "land", "water"])
    rsclust.edit(given, rsclust.Recoding(table=table), Output(output=f"{out}.tif"))
    return written(f"{out}.tif")


def polygonize(given, later, out):
    rsclust.polygonize(given, rsclust.Polygonizing(output=f"{out}.gpkg"))
    _, _, shapes, fields = pyogrio.raw.read(f"{out}.gpkg", layer=out)
    return shapes.tolist(), [field.tolist() for field in fields]


def zonal(given, later, out):
    zone = shapely.box(*TRANSFORM * (20.5, 70), *TRANSFORM * (100, 10.2))
    shapes = np.array([zone.wkb], object)
    pyogrio.raw.write(f"{out}.gpkg", shapes, [], [], geometry_type="Polygon", crs=CRS)
    return rsclust.zonal(given, rsclust.Zonal(zones=f"{out}.gpkg")).rows


def info(given, later, out):
    return rsclust.info(given) | {"name": None}


def change(given, later, out):
    report = rsclust.change(given, later, Output(output=f"{out}.tif"))
    return written(f"{out}.tif"), report.transitions


@pytest.mark.parametrize(
    "command", [assess, sample, smooth, recode, polygonize, zonal, info, change]
)
def test_every_form_of_a_map_gives_the_same_result(cli, command):
    pairs = zip(forms("before", BEFORE), forms("after", AFTER), strict=True)
    of_file, *others = (command(*pair, f"out{n}") for n, pair in enumerate(pairs))
    assert of_file and [other == of_file for other in others] == [True] * 5


def test_the_command_line_takes_tiles_and_folders(cli):
    file, tiles, _, batch, *_ = forms("before", BEFORE)
    forms("after", AFTER)
    for command, *options in (
        ("assess", "--reference", "after.tif"),
        ("sample", "-n", 30, "-o", "points.csv", "--overwrite"),
        ("smooth", "--sieve", 5, "-o", "smooth.tif", "--overwrite"),
        ("info",),
    ):
        results = [cli.ok(command, *m, *options, "--json").json for m in ([file], tiles, [batch])]
        classes = [result.get("strata") or result["classes"] for result in results]
        assert classes[0] == classes[1] == classes[2]
    cli.ok("change", batch, "after", "-o", "change.tif")
    assert np.array_equal(read("change.tif")[0], rsclust.change(file, "after.tif"))


def test_a_gap_between_tiles_that_declare_no_nodata_is_no_class(cli):
    codes = BEFORE % 3
    for top, left in CORNERS[:3]:
        part = codes[top : top + 45, left : left + 60]
        write(f"tiles/{top}_{left}.tif", part, transform=cut_at(top, left))
    made = rsclust.edit("tiles", KEEP)
    assert (made[45:, 60:] == made.legend.nodata).all() and made.legend.codes == [0, 1, 2]
    assert np.array_equal(made[:45], codes[:45])


def test_fill_in_one_of_several_label_rasters_is_told(cli):
    named_map("map.tif", BEFORE), named_map("clean.tif", AFTER)
    write("filled.tif", np.where(BEFORE == 1, -9999, BEFORE.astype("int16")))
    notes = rsclust.assess("map.tif", ["clean.tif", "filled.tif"]).notes
    assert any("filled.tif, -9999 can be no class code" in note for note in notes)
