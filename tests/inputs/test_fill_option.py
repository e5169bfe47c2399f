"""--no-fill-search."""

import numpy as np
import pytest
from support import products
from support.collars import FRAME, HOLES, LAND, SHAPES, cut_up, filled, unmapped
from support.rasters import assert_same, landscape, read, write

from rsclust import Reading

OFF = "--no-fill-search"
COLLARED = filled(LAND.pixels, FRAME, 0)


def test_declared_and_given_nodata_still_hold_and_the_model_remembers(cli):
    pixels = filled(filled(COLLARED, HOLES, 7), SHAPES["corner"], 8)
    scene, lost = write("in.tif", pixels, nodata=7), HOLES | SHAPES["corner"]
    made = cli.map("kmeans", scene, "-k", 4, "--nodata", 8, OFF)
    assert_same(made.codes == 0, lost)
    assert_same(cli.map("apply", made.model_path, scene).codes == 0, lost)
    assert cli.map("apply", made.model_path, scene, "--nodata", "none").codes.all()


def test_it_works_on_arrays():
    assert not unmapped(COLLARED, Reading(no_fill_search=True)).any()


def test_resume_notices_it(cli):
    model = cli.map("kmeans", write("in.tif", COLLARED), "-k", 4).model_path
    batch = "apply", model, cut_up(COLLARED), "--out-dir", "maps", "--resume", "--allow-poor-fit"
    cli.ok(*batch)
    assert_same(read("maps/mosaic.vrt")[0] == 0, FRAME)
    cli.ok(*batch, OFF)
    assert read("maps/mosaic.vrt").all()


def test_change_keeps_the_collar(cli):
    dates = write("a.tif", COLLARED), write("b.tif", filled(landscape(seed=1).pixels, FRAME, 0))
    assert (cli.map("change", *dates).codes == 0).sum() == FRAME.sum()
    assert cli.map("change", *dates, OFF).codes.all()


@pytest.mark.parametrize(
    "words",
    [
        "smooth m.tif --majority 3 -o out.tif",
        "sample m.tif -n 50 -o out.csv",
        "polygonize m.tif -o out.gpkg",
        "assess m.tif --reference clean.tif",
        "change m.tif clean.tif -o out.tif",
    ],
)
def test_255_stays_a_class_of_a_map(cli, words):
    palette = {code: (60 * code, 9, 9) for code in range(5)}
    write("m.tif", np.where(FRAME, 255, LAND.truth), palette=palette)
    write("clean.tif", LAND.truth, nodata=0, palette=palette)
    again = ["--overwrite"] * ("-o" in words.split())
    assert "255 lies around the edge" in "".join(cli.ok(*words.split())[1:])
    assert "255 lies around the edge" not in "".join(cli.ok(*words.split(), OFF, *again)[1:])


def test_it_is_refused_where_nothing_is_searched(cli):
    bands = dict(zip(products.MEANINGS, landscape((48, 72), bands=12).pixels, strict=True))
    scene, codes = write("in.tif", COLLARED), write("m.tif", LAND.truth)
    model = cli.map("kmeans", scene, "-k", 4, "--nodata", "none").model_path
    for words in (
        ["kmeans", products.sentinel2(bands)],
        ["kmeans", scene, "--nodata", "none"],
        ["apply", model, scene],
        ["smooth", codes, "--majority", 3, "--nodata", "none"],
    ):
        cli.fails(*words, OFF, "-o", "out.tif", saying=OFF)
