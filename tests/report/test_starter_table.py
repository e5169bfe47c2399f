"""The figures of MAP.classes.csv, and that they do not get in the way of `recode`."""

from pathlib import Path

import numpy as np
import pytest
from support.rasters import class_names, landscape, write
from support.vectors import read_csv, write_csv

LAND = landscape()
BANDS = ["blue", "green", "red", "nir"]


def assert_recodes(cli):
    table = read_csv("m.classes.csv")
    write_csv("filled.csv", **table | {"new_name": ["a", "a", "b", "b"]})
    made = cli.map("recode", "m.tif", "--table", "filled.csv")
    assert class_names(made.path) == {1: "a", 3: "b"}
    return list(table)


@pytest.mark.parametrize("batch", [False, True])
def test_figures_equal_numpys(cli, batch):
    codes = cli.map(
        "kmeans", write("s.tif", LAND.pixels, names=BANDS), "-k", 4, output="m.tif"
    ).codes
    if batch:
        cli.ok("kmeans", "s.tif", "-k", 4, "--out-dir", "maps")
    table = read_csv("maps/classes.csv" if batch else "m.classes.csv")
    assert list(table)[:6] == ["code", "name", "colour", "new_code", "new_name", "new_colour"]
    means = np.array([LAND.pixels[:, codes == code].mean(axis=1) for code in (1, 2, 3, 4)]).T
    expected = {f"mean {name}": mean for name, mean in zip(BANDS, means, strict=True)}
    expected["ndvi"] = (means[3] - means[2]) / (means[3] + means[2])
    expected["hectares"] = np.bincount(codes.ravel())[1:] * 0.09
    for key, values in expected.items():
        assert list(map(float, table[key])) == pytest.approx(values, rel=2e-3, abs=1e-3)
    assert_recodes(cli)


def test_band_names_stay_text_and_apart(cli):
    names = ["=1+1", "code", "new_name", "b (1)", "b (2)", "B;1", "2020-01", 'é,"\n']
    write("s.tif", landscape(bands=len(names)).pixels, names=names, crs=None, transform=None)
    cli.map("kmeans", "s.tif", "-k", 4, output="m.tif")
    Path("m.classes.csv").write_text(Path("m.classes.csv").read_text("utf-8-sig"), "utf-8")
    headings = assert_recodes(cli)
    assert headings[7] == "pixels"
    assert [heading[:5] for heading in headings[8:]] == ["mean "] * len(names)


def test_hundreds_of_bands_are_thinned(cli):
    cli.map("kmeans", write("s.tif", landscape(bands=300).pixels), "-k", 4, output="m.tif")
    assert sum(heading.startswith("mean") for heading in assert_recodes(cli)) == 24


def test_a_series_shows_ndvi_by_date_and_whole_dates(cli):
    days = [f"2020-{month:02}-{day}" for month in range(1, 13) for day in (10, 15, 20)]
    files = [write(f"s_{day}.tif", LAND.pixels + n, names=BANDS) for n, day in enumerate(days)]
    cli.map("kmeans", *files, "-k", 4, output="m.tif")
    headings = assert_recodes(cli)
    assert (headings[8], headings[31]) == (f"ndvi {days[0]}", f"ndvi {days[-1]}")
    assert [heading.split()[1] for heading in headings[32:]] == BANDS * 6


def test_only_an_untouched_table_is_replaced(cli, land):
    words, table = ("kmeans", "scene.tif", "--overwrite", "-k"), Path("m.classes.csv")
    for count in (3, 4):
        cli.map(*words, count, output="m.tif")
        assert len(read_csv(table)["code"]) == count
    written = table.read_bytes()
    for edited in (written.replace(b"cluster 2", b"cluster 7"), written + b"9,x\n", written[:-3]):
        table.write_bytes(edited)
        assert "kept" in cli.map(*words, 4, output="m.tif").notes
        assert table.read_bytes() == edited
