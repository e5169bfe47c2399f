"""Labels, --aoi and --mask: formats, grids, class fields, training and --holdout."""

from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
import shapely
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from support.rasters import CRS, TRANSFORM, assert_same, class_names, cut_at, landscape, read, write
from support.vectors import cells, centres, moved, write_csv, write_points, write_vector

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

TRUTH = landscape().truth
TOPS, LEFTS = (axis.ravel() for axis in np.mgrid[0:72:12, 0:96:12])
CODES = TRUTH[TOPS, LEFTS]
COVERS = np.array(["", "water", "forest", "crop", "town"])[CODES].tolist()


def fields(transform=TRANSFORM):
    """A polygon of 7 x 9 pixels in each field of the landscape."""
    return [cells(t + 2, x + 1, 7, 9, transform) for t, x in zip(TOPS, LEFTS, strict=True)]


def assess(cli, reference, *options, of=None):
    of = of or write("truth.tif", TRUTH, nodata=0)
    return cli.ok("assess", of, "--reference", reference, "--json", *options).json


def assert_exact(statement, each):
    assert statement["matrix"] == np.diag(each * np.bincount(CODES)[1:]).tolist()


@pytest.mark.parametrize(
    ("name", "crs"), [("a.gpkg", CRS), ("a.shp", "EPSG:3035"), ("a.geojson", "EPSG:4326")]
)
def test_polygons_in_any_format_and_crs(cli, name, crs):
    write_vector(name, moved(fields(), crs), crs, id=np.arange(48), code=CODES.astype(int))
    assert_exact(assess(cli, name, "--block-size", 16), 63)


def test_points_count_once_and_drops_are_counted_by_reason(cli):
    rows, columns = [*TOPS, 0, -5, 1, 70], [*LEFTS, 0, 0, 1, 90]
    lon, lat = rasterio.warp.transform(CRS, "EPSG:4326", *centres(rows, columns))
    write_csv("p.csv", Lat=lat, Lon=lon, Class=[*CODES, CODES[0], 1, "", 1])
    holed = TRUTH.copy()
    holed[70, 90] = 0
    found = assess(cli, "p.csv", of=write("holed.tif", holed, nodata=0))
    assert (found["samples"], found["overall_accuracy"]) == (49, 1)
    assert found["dropped"] == {
        f"points {why}": 1 for why in ("without a class", "outside the scene", "on nodata")
    }


def test_overlaps_and_slivers_are_counted(cli):
    shapes = [cells(0, 0, 4, 4), cells(2, 2, 4, 4), cells(20, 20, 0.3, 0.3), cells(-9, 0, 2, 2)]
    found = assess(cli, write_vector("a.gpkg", shapes, code=[1, 2, 1, 1]))
    assert found["samples"] == 24 and sorted(found["dropped"].values()) == [1, 1, 4]


@pytest.mark.parametrize("side", [16, 64])
def test_a_polygon_inside_another_wins(cli, side):
    shapes = [cells(14, 14, 2, 2), cells(0, 0, 30, 30), cells(10, 10, 10, 10)]
    twice = [cells(40, 40, 3, 3)] * 2
    path = write_vector("a.gpkg", shapes + twice, code=[2, 3, 1, 1, 2])
    found = assess(cli, path, "--block-size", side)
    assert np.sum(found["matrix"], axis=0).tolist() == [96, 4, 800, 0]
    assert found["dropped"]["pixels in polygons of two classes"] == 9


@pytest.mark.parametrize("nodata", [None, 9])
def test_it_is_said_when_a_rasters_zero_is_unlabelled(cli, nodata):
    found = assess(cli, write("a.tif", TRUTH * (TRUTH > 1), nodata=nodata))
    assert ("0 in it means unlabelled" in str(found["notes"])) == (nodata is None)
    assert found["samples"] == (TRUTH.size if nodata else (TRUTH > 1).sum())


def test_label_rasters_on_other_grids(cli):
    finer = write(
        "fine.tif", TRUTH.repeat(3, 0).repeat(3, 1), transform=TRANSFORM * Affine.scale(1 / 3)
    )
    coarser = write("coarse.tif", TRUTH[::12, ::12], transform=TRANSFORM * Affine.scale(12))
    flipped = write("up.tif", TRUTH[::-1], transform=cut_at(72, 0) * Affine.scale(1, -1))
    for path in (finer, coarser, flipped):
        assert_exact(assess(cli, path), 144)
    part = assess(cli, write("part.tif", TRUTH[5:30, 7:50], transform=cut_at(5, 7)))
    assert (part["samples"], part["overall_accuracy"]) == (25 * 43, 1)
    degrees = {"crs": "EPSG:4326", "transform": Affine(5e-5, 0, 14.99, 0, -5e-5, 50.56)}
    warped = np.zeros((800, 1200), "uint8")
    target = {f"dst_{key}": value for key, value in degrees.items()}
    rasterio.warp.reproject(TRUTH, warped, src_transform=TRANSFORM, src_crs=CRS, **target)
    assert_exact(assess(cli, write("degrees.tif", warped, **degrees)), 144)
    world = Affine(1, 0, -180, 0, -1, 80)
    path = write(
        "w.tif", np.full((140, 360), 2, "uint8"), crs="EPSG:4326", transform=world, nodata=0
    )
    assert assess(cli, path)["samples"] == TRUTH.size


def test_labels_crs_places_points_and_bare_rasters(cli):
    x, y = centres(TOPS, LEFTS)
    write_csv("p.csv", easting=x, northing=y + 1e7, code=CODES)
    write("bare.tif", TRUTH, crs=None, transform=Affine.translation(0, 1e7) * TRANSFORM)
    assert_exact(assess(cli, "p.csv", "--labels-crs", 32733), 1)
    assert_exact(assess(cli, "bare.tif", "--labels-crs", 32733), 144)


@pytest.mark.parametrize("role", ["--training", "--reference"])
def test_labels_that_miss_show_both_extents(cli, land, role):
    far = cut_at(0, 10_000)
    for path in (
        write("far.tif", TRUTH, transform=far),
        write_vector("far.gpkg", [cells(0, 0, 9, 9, far)], code=[1]),
        write_vector("far.geojson", [cells(0, 0, 9, 9, far)], "EPSG:4326", code=[1]),
        write_csv("far.csv", x=[800_000], y=[5_600_000], code=[1]),
    ):
        saying = [str(path), "x 800000 to", "x 500000 to 502880"]
        cli.fails("kmeans", "scene.tif", "-k", 4, role, path, "-o", "m.tif", saying=saying)


def test_class_field_is_found_or_asked_for(cli, land):
    write_points("p.csv", TOPS, LEFTS, plot=range(48), kind=CODES, visit=np.arange(48) % 2)
    words = "kmeans", "scene.tif", "-o", "m.tif", "--training", "p.csv"
    cli.fails(*words, saying=["kind, visit", "--class-field"])
    cli.fails(*words, "--class-field", "plot", saying=["ID", "kind"])
    cli.fails(*words, "--class-field", "kynd", saying=["kynd", "kind"])
    assert_exact(assess(cli, "p.csv", "--class-field", "Kind"), 1)


def test_fields_that_differ_by_a_year_are_told_apart(cli):
    years = {"class (2019)": CODES.astype(int), "class (2020)": 5 - CODES.astype(int)}
    path = write_vector("a.gpkg", fields(), **years)
    assert_exact(assess(cli, path, "--class-field", "class (2019)"), 63)


def test_a_field_that_only_happens_to_follow_the_classes_gives_no_codes(cli, land):
    wet = CODES == 1
    cover, year = np.where(wet, "wet", "dry"), np.where(wet, 2019, 2020)
    write_points("p.csv", TOPS, LEFTS, cover=cover, year=year)
    made = cli.map("kmeans", "scene.tif", "--training", "p.csv")
    assert class_names(made.path) == {1: "dry", 2: "wet"}


@pytest.mark.parametrize(
    "layout", ["{x};{y};{c}", "{x}\t{y}\t{c}", ",,{x},{y},{c}", '"{x}", "{y}", "{c}",']
)
def test_csv_layouts(cli, layout):
    rows = [("X", "Y", "Class"), *zip(*centres(TOPS, LEFTS), CODES, strict=True)]
    text = "\r\n".join(layout.format(x=x, y=y, c=c) for x, y, c in rows)
    text = text.replace(".", ",") if ";" in layout else text
    Path("p.csv").write_bytes(f"\ufeffRelevé\r\n\r\n{text}\r\n\r\n".encode())
    assert_exact(assess(cli, "p.csv"), 1)
    Path("p.csv").write_bytes(f"Relevé\r\n{text}".encode("cp1252"))
    cli.fails("assess", "truth.tif", "--reference", "p.csv", saying="--encoding")
    assert_exact(assess(cli, "p.csv", "--encoding", "cp1252"), 1)


def test_training_keeps_codes_and_names_and_points_assess_it(cli, land):
    codes = np.array([0, 0, 10, 20, 311])
    write_vector("a.gpkg", fields(), code=codes[CODES], name=COVERS)
    write_points("p.csv", TOPS, LEFTS, seen=COVERS)
    made = cli.map("kmeans", "scene.tif", "--training", "a.gpkg", "--reference", "p.csv")
    assert_same(made.codes, codes[TRUTH])
    assert class_names(made.path) == {0: "water", 10: "forest", 20: "crop", 311: "town"}
    assert_exact(made.report["accuracy"], 1)
    assert "also used" not in made.notes and made.figures["clusters"] >= 8


def test_a_mask_trains_two_classes_and_one_class_is_said(cli, land):
    mask = (TRUTH == 1).astype("uint8")
    assert_same(cli.map("kmeans", "scene.tif", "--training", write("a.tif", mask)).codes, mask)
    lone = cli.map("kmeans", "scene.tif", "--training", write("b.tif", mask, nodata=0))
    assert "only one class" in lone.notes


def test_thinned_wall_to_wall_training_keeps_class_sizes(cli):
    """One cluster holds a large and a small class, so votes must be weighted to find the large."""
    rows, columns = np.indices((1100, 1200))
    labels = np.select([columns < 200, rows % 5 == 0], [3, 1], 2).astype("uint8")
    labels[:3, :3] = 4
    write("big.tif", np.where(columns < 200, 10, 200).astype("uint8"))
    words = "kmeans", "big.tif", "-k", 2, "--training", write("labels.tif", labels)
    made = cli.map(*words)
    assert_same(made.codes, np.where(columns < 200, 3, 2))
    assert [*made.report["training"]["pixels"].values()] == np.bincount(labels.flat)[1:].tolist()
    held = cli.map(*words, "--holdout", 0.5).report
    assert held["accuracy"]["overall_accuracy"] == pytest.approx(5 / 6, abs=0.01)
    assert held["training"]["pixels"]["4"] == 9


@pytest.mark.parametrize("kind", ["polygons", "patches"])
def test_holdout_withholds_whole_polygons(cli, land, kind):
    path = write_vector("a.gpkg", fields(), code=CODES.astype(int))
    if kind == "patches":
        rows, columns = np.indices(TRUTH.shape) % 12
        path = write("a.tif", TRUTH * ((rows < 7) & (columns < 9)))
    made = cli.map("kmeans", "scene.tif", "--training", path, "--holdout", 0.25)
    assert made.report["accuracy"]["matrix"] == np.diag([3 * 63] * 4).tolist()
    assert [*made.report["training"]["pixels"].values()] == [9 * 63] * 4


def test_holdout_never_takes_the_last_of_a_class(cli, land):
    labels = np.zeros_like(TRUTH)
    labels[np.arange(72) % 10 < 4, :4] = 1
    labels[0, 0], labels[20, 0] = 2, 3
    path = write("a.tif", labels)
    made = cli.map("kmeans", "scene.tif", "--training", path, "--holdout", 0.9)
    assert all(made.report["training"]["pixels"].values())
    assert "withheld nothing of 2, 3" in made.notes


def test_holdout_keeps_repeated_points_together(cli, land):
    write_points("p.csv", TOPS.repeat(5), LEFTS.repeat(5), code=CODES.repeat(5))
    made = cli.map("kmeans", "scene.tif", "--training", "p.csv", "--holdout", 0.3)
    assert made.report["accuracy"]["matrix"] == np.diag([4 * 5] * 4).tolist()


TURNED = TRANSFORM * Affine.rotation(30)
SOUTH_UP = TRANSFORM * Affine.scale(1, -1)
GCPS = [GroundControlPoint(r, c, *TURNED * (c, r)) for r in (0, 72) for c in (0, 96)]
ONE, NORTH, EAST = np.eye(20)[[0, 2, 1]]
RPCS = RPC(
    height_off=0, height_scale=100, lat_off=50, lat_scale=0.036, long_off=15, long_scale=0.048,
    line_off=35.5, line_scale=36, line_num_coeff=[*-NORTH], line_den_coeff=[*ONE],
    samp_off=47.5, samp_scale=48, samp_num_coeff=[*EAST], samp_den_coeff=[*ONE],
)  # fmt: skip
GRIDS = {
    "rotated": (TURNED, CRS, {"transform": TURNED}),
    "south-up": (SOUTH_UP, CRS, {"transform": SOUTH_UP}),
    "control points": (TURNED, CRS, {"transform": None, "gcps": GCPS}),
    "RPC": (
        Affine(0.001, 0, 14.952, 0, -0.001, 50.036),
        "EPSG:4326",
        {"transform": None, "crs": None, "rpcs": RPCS},
    ),
}


@pytest.mark.parametrize("grid", GRIDS)
def test_aoi_and_labels_hit_the_right_pixels_on_any_grid(cli, land, grid):
    transform, crs, profile = GRIDS[grid]
    write("odd.tif", land.pixels, **profile)
    write_vector("a.gpkg", fields(transform), crs, code=CODES.astype(int))
    write_vector("area.gpkg", [cells(12, 24, 48, 60, transform)], crs)
    made = cli.map("kmeans", "odd.tif", "--training", "a.gpkg", "--aoi", "area.gpkg")
    assert_same(made.codes, TRUTH[12:60, 24:84])
    raster = write("r.tif", TRUTH, crs=crs, transform=transform)
    for reference, samples in (("a.gpkg", 20 * 63), (raster, 48 * 60)):
        found = assess(cli, reference, of=made.path)
        assert (found["samples"], found["overall_accuracy"]) == (samples, 1)


def test_aoi_boxes_and_polygons_with_holes(cli, land):
    def clip(area):
        return cli.map("kmeans", "scene.tif", "-k", 4, "--aoi", area)

    outer = cells(10, 20, 40, 50)
    assert_same(clip(",".join(map(str, outer.bounds))).codes, TRUTH[10:50, 20:70])
    degrees = clip(",".join(map(str, moved(outer, "EPSG:4326").bounds)))
    assert "longitude" in degrees.notes and (degrees.codes > 0).sum() == 2000
    expected = TRUTH.copy()
    expected[20:25, 30:35] = 0
    ring = write_vector("ring.gpkg", [shapely.difference(outer, cells(20, 30, 5, 5))])
    assert_same(clip(ring).codes, expected[10:50, 20:70])
    words = "kmeans", "scene.tif", "-k", 4, "-o", "x.tif", "--aoi"
    cli.fails(*words, "1000,2000,3000,4000", saying=["x 1000 to 3000", "x 500000 to 502880"])
    cli.fails(*words, "3,2,1,4", saying="xmin")


def test_masked_pixels_are_neither_fitted_nor_mapped(cli, land):
    mask = np.select([TRUTH == 4, TRUTH == 3], [0, np.nan], 0.5).astype("float32")[::12, ::12]
    write("mask.tif", mask, transform=TRANSFORM * Affine.scale(12))
    made = cli.map("kmeans", "scene.tif", "-k", 2, "--mask", "mask.tif")
    assert_same(made.codes, TRUTH * (TRUTH < 3))
    words = "kmeans", "scene.tif", "-k", 2, "--overwrite", "--mask"
    cli.fails(*words, "mask.tif", "-o", "mask.tif", saying="input")
    cli.fails(*words, write("none.tif", 0 * TRUTH), "-o", "x.tif", saying="no valid pixel")


def test_real_polygons_equal_their_rasterised_twin(cli, real_data):
    folder = real_data / "rstoolbox-landsat5"
    polygons, raster = folder / "training_polygons.gpkg", folder / "labels.tif"
    made = cli.map("kmeans", *sorted(folder.glob("*_B[1-57].TIF")), "--training", polygons)
    first, second = (assess(cli, path, of=made.path) for path in (polygons, raster))
    assert first["matrix"] == second["matrix"] and first["overall_accuracy"] > 0.9
    assert first["samples"] == np.count_nonzero(read(raster))


def test_real_points(cli, real_data):
    folder = real_data / "nc-landsat7"
    training = "--training", folder / "landsat96_polygons.shp"
    reference = "--reference", folder / "landsat96_points.shp"
    made = cli.map("kmeans", *sorted(folder.glob("lsat7_2000_[1-5]0.tif")), *training, *reference)
    found = made.report["accuracy"]
    assert found["samples"] + sum(found["dropped"].values()) == 1000
    assert len(found["classes"]) == 7 and found["kappa"] > 0.2
    folder = real_data / "leipzig-sentinel2"
    points = "--reference", folder / "leipzig_points.gpkg"
    found = cli.map("kmeans", folder / "leipzig_raster.tif", "-k", 8, *points).report["accuracy"]
    assert [entry["name"] for entry in found["classes"]][:4] == [
        "forest",
        "pasture",
        "urban",
        "water",
    ]
    assert np.sum(found["matrix"], axis=0)[:4].tolist() == [28, 20, 36, 13]
