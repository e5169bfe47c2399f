"""`correct` and the map of parcels, beside NumPy and GEOS."""

from pathlib import Path

import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
from support.change import NAMES, named_map, two_dates
from support.driver import imagery
from support.rasters import CRS, class_names, cut_at, read, write
from support.vectors import cells, centres, moved, read_csv, write_vector

import rsclust

CODES = two_dates((60, 90), changed=0.3)[1]
X, Y = centres(*np.indices(CODES.shape))
PIXELS = shapely.box(X - 15, Y - 15, X + 15, Y + 15)


def blobs(seed, count=12):
    """Overlapping polygons with holes and long outlines, of which none holds another."""
    rng = np.random.default_rng(seed)
    middles = shapely.points(*centres(*rng.uniform(-3, [63, 93], (count, 2)).T))
    return [middle.buffer(500, 40) - middle.buffer(rng.uniform(60, 300)) for middle in middles]


def fixes(shapes, classes, sources=None, path="fixes.gpkg", crs=CRS):
    Path(path).unlink(missing_ok=True)
    fields = {"class": classes} | ({"from": sources} if sources else {})
    return write_vector(path, shapes, crs, **fields)


def tiles():
    for left in (0, 45):
        named_map(f"tiles/{left}.tif", CODES[:, left : left + 45], transform=cut_at(0, left))
    return "tiles"


@pytest.mark.parametrize("seed", range(3))
def test_polygons_are_painted_as_numpy_paints_them(cli, seed):
    shapes, rng, expected = blobs(seed), np.random.default_rng(seed), CODES.copy()
    words = {"forest": 1, "Cropland": 2, "water": 3, "nodata": 0}
    classes, sources = rng.choice([*words], 12).tolist(), rng.choice([*words, "", ""], 12).tolist()
    for shape, to, source in zip(shapes, classes, sources, strict=True):
        over = words[source] == CODES if source else CODES > 0
        expected[shapely.contains_xy(shape, X, Y) & over] = words[to]
    given = "--with", fixes(shapes, classes, sources)
    for size in (16, 512):
        done = cli.map("correct", named_map("in.tif", CODES), *given, "--block-size", size)
        np.testing.assert_array_equal(done.codes, expected)
    assert f"changed {(expected != CODES).sum():,} pixels" in done.notes
    batch = cli.ok("correct", tiles(), *given, "--out-dir", "out")
    assert f"changed {(expected != CODES).sum():,} pixels" in batch.stderr
    np.testing.assert_array_equal(read("out/mosaic.vrt")[0], expected)


def test_the_same_file_suits_a_map_with_other_codes_and_an_inner_polygon_wins(cli):
    shapes = moved(np.array([cells(20, 20, 5, 5), cells(10, 10, 30, 30)]), "EPSG:4326")
    given = fixes(shapes, ["quarry", "water"], crs="EPSG:4326")
    later = named_map("later.tif", CODES, {1: "water", 2: "forest", 3: "cropland"})
    done, expected = cli.map("correct", later, "--with", given), CODES.copy()
    expected[10:40, 10:40], expected[20:25, 20:25] = 1, 4
    np.testing.assert_array_equal(done.codes, expected)
    assert class_names(done.path)[4] == "quarry"
    frame = rsclust.Correcting(with_=geopandas.read_file(given))
    np.testing.assert_array_equal(rsclust.correct(later, frame), expected)


def test_resume_notices_new_corrections(cli):
    words = "correct", tiles(), "--with", "fixes.gpkg", "--out-dir", "out", "--resume", "--json"
    fixes([cells(10, 10, 9, 9)], ["water"])
    assert [cli.ok(*words).json["written"] for _ in range(2)] == [2, 0]
    fixes([cells(10, 10, 9, 60)], ["water"])
    cli.ok(*words)
    assert (read("out/mosaic.vrt")[0, 10:19, 10:70] == 3).all()


def test_a_patch_is_matched_by_name(cli):
    part = np.random.default_rng(0).integers(0, 3, (20, 30), "uint8")
    patch = named_map("patch.tif", part, {1: "Water", 2: "reeds"}, transform=cut_at(2, 30))
    expected = CODES.copy()
    expected[2:22, 30:60] = np.where(part, part + 2, CODES[2:22, 30:60])
    done = cli.map("correct", named_map("in.tif", CODES), "--with", patch)
    np.testing.assert_array_equal(done.codes, expected)
    cli.ok("correct", tiles(), "--with", patch, "--out-dir", "out")
    np.testing.assert_array_equal(read("out/mosaic.vrt")[0], expected)
    np.testing.assert_array_equal(cli.map("correct", "in.tif", "--with", "out").codes, expected)


def test_a_cluster_that_was_split_again_gives_new_classes(cli):
    first = cli.map("kmeans", scene := imagery("scene"), "-k", 3)
    split = cli.map("kmeans", scene, "-k", 2, "--mask", first.path, "--mask-keep", 2)
    done = cli.map("correct", first.path, "--with", split.path)
    np.testing.assert_array_equal(done.codes, np.where(split.codes, split.codes + 3, first.codes))
    assert "Warning" not in done.notes


def test_doubtful_corrections_are_told_and_bad_ones_refused(cli):
    start, box = ("correct", named_map("in.tif", CODES), "--with"), [cells(0, 0, 20, 50)]
    assert "much like 'forest'" in cli.map(*start, fixes(box, ["forrest"])).notes
    assert "to fill it" in cli.map(*start, fixes(box, ["forest"])).notes
    assert "no class 'road'" in cli.map(*start, fixes(box, ["water"], ["road"])).notes
    assert "was left out" in cli.map(*start, fixes(box * 2, ["water", ""])).notes
    far = fixes([shapely.box(1, 1, 2, 2)], ["water"], crs="EPSG:4326")
    assert "changed no pixel" in cli.map(*start, far).notes
    assert (
        "changed no pixel" in cli.ok("correct", tiles(), "--with", far, "--out-dir", "out").stderr
    )
    with pytest.warns(rsclust.RsclustWarning, match="changed no pixel"):
        rsclust.correct("in.tif", rsclust.Correcting(with_=far))
    cli.fails(*start, fixes([box[0].centroid], ["water"]), "-o", "a.tif", saying="no area")
    cli.fails(*start, fixes(box, [0]), "-o", "a.tif", saying="0 is nodata")
    cli.fails(*start, write("bare.tif", CODES), "-o", "a.tif", saying="declares no nodata")
    cli.fails(*start, "in.tif", "--class-field", "a", "-o", "a.tif", saying="--class-field")


def covers(shape):
    return shapely.area(shapely.intersection(PIXELS, shape))


def test_parcels_have_their_majority_and_are_a_map_for_other_commands(cli):
    shapes, expected = blobs(5), np.zeros_like(CODES)
    for shape in shapes:
        sizes = np.bincount(CODES.ravel(), covers(shape).ravel())
        expected[shapely.contains_xy(shape, X, Y)] = 1 + sizes[1:].argmax()
    zones = "--zones", write_vector("zones.gpkg", shapes, id=range(12))
    for source in (named_map("in.tif", CODES), tiles()):
        done = cli.map("zonal", source, *zones, "--block-size", 32)
        np.testing.assert_array_equal(done.codes, expected)
    assert NAMES.items() <= class_names(done.path).items()
    cli.ok("assess", done.path, "--reference", "in.tif")
    cli.ok("zonal", done.path, *zones)
    cli.fails("zonal", "in.tif", *zones, "--confidence", "in.tif", "-o", "a.tif", saying="--conf")


def test_runner_up_and_mean_confidence(cli):
    shapes, sure = blobs(6, 5), np.random.default_rng(0).random(CODES.shape, "float32")
    sure[30:33] = np.nan
    write("layer.tif", sure, nodata=np.nan)
    for left in (0, 45):
        write(f"tiles/{left}.sure.tif", sure[:, left : left + 45], transform=cut_at(0, left))
    zones = "--zones", write_vector("zones.gpkg", shapes, id=range(5)), "--confidence"
    cli.ok("zonal", named_map("in.tif", CODES), *zones, "layer.tif", "-o", "out.gpkg")
    found, known = geopandas.read_file("out.gpkg"), (CODES > 0) & ~np.isnan(sure)
    for shape, row in zip(shapes, found.itertuples(), strict=True):
        sizes = np.bincount(CODES.ravel(), (cover := covers(shape)).ravel())[1:]
        second = sizes.argsort()[-2]
        assert (row.runner_up, row.run_code) == (NAMES[second + 1], second + 1)
        assert row.run_share == pytest.approx(sizes[second] / shape.area)
        mean = np.average(sure[known], weights=cover[known])
        assert row.mean_conf == pytest.approx(mean, abs=1e-6)
    cli.ok("zonal", f"{tiles()}/0.tif", "tiles/45.tif", *zones, "sure.tif", "-o", "out.csv")
    table = read_csv("out.csv")
    means = found.mean_conf[list(map(int, table["zone"]))].tolist()
    assert list(map(float, table["mean_conf"])) == pytest.approx(means)
    report = rsclust.zonal("in.tif", rsclust.Zonal(zones="zones.gpkg", confidence="layer.tif"))
    pd.testing.assert_frame_equal(
        pd.DataFrame(report).astype({"zone": int}), pd.read_csv("out.csv")
    )
    cli.fails("zonal", "in.tif", *zones, "in.tif", saying="is a class map")
    cli.fails("zonal", "in.tif", *zones, imagery("scene"), saying="4 bands")
    cli.fails("zonal", "in.tif", *zones, write("a.tif", sure * np.nan), saying="no value")
