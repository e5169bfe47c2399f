"""`assess`: published figures, class matching, hectares and cautions."""

from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
import shapely
from pytest import approx
from rasterio import Affine
from support.rasters import CRS, landscape, write
from support.vectors import (
    cells,
    describe_band,
    name_classes,
    read_csv,
    write_points,
    write_vector,
)

TRUTH = landscape().truth
NAMES = {1: "water", 2: "forest", 3: "crop", 4: "town"}
ROWS, COLUMNS = (axis.ravel() for axis in np.mgrid[3:72:6, 3:96:6])


def assess(cli, reference, *options, of="map.tif"):
    return cli.ok("assess", of, "--reference", reference, "--json", *options).json


def notes(statement):
    return " ".join(statement["notes"])


def named_points(names, **more):
    cover = [names[code] for code in TRUTH[ROWS, COLUMNS]]
    return write_points("points.csv", ROWS, COLUMNS, cover=cover, **more)


@pytest.fixture(autouse=True)
def _map(_in_own_folder):
    name_classes(write("map.tif", TRUTH, nodata=0), NAMES)


def test_olofsson_2014_from_two_rasters(cli):
    counts = [[66, 0, 5, 4], [0, 55, 8, 12], [1, 0, 153, 11], [2, 1, 9, 313]]
    sizes, codes = [200_000, 150_000, 3_200_000, 6_450_000], np.arange(1, 5, dtype="uint8")
    reference = np.zeros(sum(sizes), "uint8")
    for start, row in zip(np.cumsum([0, *sizes[:-1]]), counts, strict=True):
        reference[start + 401 * np.arange(sum(row))] = codes.repeat(row)
    write("big.tif", codes.repeat(sizes).reshape(2500, 4000), nodata=0)
    found = assess(cli, write("truth.tif", reference.reshape(2500, 4000)), of="big.tif")
    weighted = found["area_weighted"]
    assert found["matrix"] == counts
    assert found["overall_accuracy"] == approx(0.917188, abs=1e-6)
    assert weighted["area_ha"] == approx([21_158, 11_686, 285_770, 581_386], abs=0.5)
    assert weighted["area_ha_ci95"] == approx([6_158, 3_756, 15_510, 16_282], abs=0.5)
    assert weighted["overall_accuracy"] == approx(0.946512, abs=1e-6)
    assert weighted["overall_accuracy_ci95"] == approx(0.018484, abs=1e-6)
    assert weighted["producers_accuracy_ci95"] == approx([0.2133, 0.2544, 0.0343, 0.0184], abs=1e-4)


def test_a_class_on_one_side_only_keeps_the_matrix_square(cli):
    found = assess(cli, write("truth.tif", np.where(TRUTH == 4, 9, TRUTH)), "--csv", "m.csv")
    assert [entry["code"] for entry in found["classes"]] == [1, 2, 3, 4, 9]
    assert found["users_accuracy"] == [1, 1, 1, 0, None]
    assert found["producers_accuracy"] == [1, 1, 1, None, 0]
    corner = Path("m.csv").read_text("utf-8").splitlines()[0].lower()
    assert "map" in corner and "reference" in corner


def test_names_match_whatever_their_case_and_codes(cli):
    typed = {1: " Water", 2: "FOREST", 3: "crop ", 4: "Town"}
    found = assess(cli, named_points(typed, code=5 - TRUTH[ROWS, COLUMNS]))
    assert (found["overall_accuracy"], len(found["classes"])) == (1, 4)


def test_codes_and_names_may_be_mixed_in_one_field(cli):
    assert assess(cli, named_points(NAMES | {2: "2", 3: "3.0"}))["overall_accuracy"] == 1


def test_map_codes_that_share_a_name_all_match_it(cli):
    names = NAMES | {3: "forest"}
    name_classes("map.tif", names)
    assert assess(cli, named_points(names))["overall_accuracy"] == 1
    itself = assess(cli, "map.tif")
    assert (itself["overall_accuracy"], len(itself["classes"])) == (1, 4)


def test_a_code_with_two_names_is_said(cli):
    found = assess(cli, named_points(NAMES | {3: "urban", 4: "field"}, code=TRUTH[ROWS, COLUMNS]))
    assert "'crop'" in notes(found) and "'urban'" in notes(found)


def test_a_misspelt_class_is_said(cli):
    assert "forrest" in notes(assess(cli, named_points(NAMES | {2: "forrest"})))


@pytest.mark.parametrize("names", [dict(enumerate("abcd", 1)), {n: 10 * n for n in NAMES}])
def test_a_reference_that_shares_no_class_needs_matching(cli, names):
    cli.fails("assess", "map.tif", "--reference", named_points(names), saying="--match")
    for how in ("majority", "one-to-one"):
        found = assess(cli, "points.csv", "--match", how)
        assert found["overall_accuracy"] == 1 and "reference itself" in notes(found)


def test_attribute_table_names_follow_its_value_column(cli):
    fields = "".join(
        f'<FieldDefn index="{n}"><Name>{name}</Name><Type>{2 * n}</Type><Usage>0</Usage></FieldDefn>'
        for n, name in enumerate(["Value", "Cover"])
    )
    rows = "".join(f'<Row index="{c - 1}"><F>{c}</F><F>{n}</F></Row>' for c, n in NAMES.items())
    describe_band("map.tif", f"<GDALRasterAttributeTable>{fields}{rows}</GDALRasterAttributeTable>")
    assert assess(cli, named_points(NAMES))["overall_accuracy"] == 1


def test_zero_is_a_class_only_in_a_mask(cli):
    assert assess(cli, write("some.tif", TRUTH * (TRUTH > 2)))["samples"] == (TRUTH > 2).sum()
    mask = write("mask.tif", (TRUTH == 1).astype("uint8"))
    assert assess(cli, mask, of=mask)["matrix"] == [[(TRUTH > 1).sum(), 0], [0, (TRUTH == 1).sum()]]


def test_float_maps_hold_whole_numbers(cli):
    whole = write("whole.tif", np.where(TRUTH == 1, np.nan, TRUTH).astype("float32"))
    found = assess(cli, "map.tif", of=whole)
    assert found["overall_accuracy"] == 1
    assert found["dropped"] == {"pixels on nodata": (TRUTH == 1).sum()}
    cli.fails("assess", write("f.tif", TRUTH / 2), "--reference", "map.tif", saying="whole numbers")


def test_thin_strata_get_no_interval(cli):
    codes = TRUTH[ROWS, COLUMNS]
    kept = [*np.flatnonzero(codes < 3), np.flatnonzero(codes == 3)[0]]
    found = assess(cli, write_points("p.csv", ROWS[kept], COLUMNS[kept], code=codes[kept]))
    assert found["area_weighted"]["area_ha_ci95"] == [None] * 4
    assert found["area_weighted"]["unassessed_ha"] == approx(0.09 * (TRUTH == 4).sum())
    assert "no label in mapped class town" in notes(found)
    assert "one label in mapped class crop" in notes(found)


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.05, 0, 12, 0, -0.2, 62)),
        ("EPSG:3857", Affine(5000, 0, 1_400_000, 0, -30_000, 8_500_000)),
        ("EPSG:2264", Affine(100, 0, 2_000_000, 0, -100, 700_000)),
    ],
)
def test_hectares_are_on_the_ground(cli, crs, transform):
    halves = np.repeat([1, 2], 36 * 96).reshape(72, 96).astype("uint8")
    path = write("far.tif", halves, crs=crs, transform=transform)
    expected = []
    for top in (0, 36):
        ring = shapely.get_coordinates(cells(top, 0, 36, 96, transform)).T
        equal_area = np.array(rasterio.warp.transform(crs, "EPSG:6933", *ring)).T
        expected.append(shapely.Polygon(equal_area).area / 1e4)
    found = assess(cli, path, of=path)
    assert found["mapped_ha"] == approx(expected, rel=1e-3)
    assert found["area_weighted"]["area_ha"] == approx(expected, rel=1e-3)
    cli.ok("sample", path, "-n", 20, "-o", "s.csv")
    sample = read_csv("s.csv")
    sizes = dict(zip(sample["stratum"], map(int, sample["stratum_m2"]), strict=True))
    assert [sizes["1"] / 1e4, sizes["2"] / 1e4] == approx(expected, rel=1e-3)


def test_rows_sum_to_the_area_polygon(cli):
    area = write_vector("area.gpkg", [cells(-10, 0, 30, 40), cells(0, 20, 20, 30)], CRS)
    found = assess(cli, "map.tif", "--aoi", area)
    assert sum(found["mapped_ha"]) == approx(0.09 * 20 * 50)
    assert found["unmapped_ha"] == approx(0.09 * 10 * 40)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
def test_no_crs_means_no_hectares(cli):
    bare = write("bare.tif", TRUTH, crs=None, transform=None)
    found = assess(cli, bare, of=bare)
    assert found["overall_accuracy"] == 1 and "has a CRS" in notes(found)
    assert found["area_weighted"]["area_ha"] == [None] * 4 and found["mapped_ha"] == []
    small = write("small.tif", TRUTH[:50], crs=None, transform=None)
    cli.fails("assess", bare, "--reference", small, saying=["50 x 96", "72 x 96"])


def test_biased_figures_are_said(cli, land):
    points = named_points(NAMES)
    clusters = cli.map("kmeans", "scene.tif", "-k", 4, "--reference", points)
    assert clusters.report["accuracy"]["match"] == "majority"
    assert (
        "Warning: Map values were matched" in clusters.notes
        and "probability sample" in clusters.notes
    )
    trained = cli.map("kmeans", "scene.tif", "--training", points, "--reference", points)
    assert f"{len(ROWS)} of the reference's points were also used" in trained.notes
    assert "reference itself" not in trained.notes
    assert "trained on this reference" in notes(assess(cli, points, of=trained.path))
    patch = write_vector("patch.gpkg", [cells(0, 0, 12, 12)], cover=[NAMES[TRUTH[0, 0]]])
    said = notes(assess(cli, patch, "--training", points, of=trained.path))
    assert "4 of the reference's pixels" in said and "are no probability sample" in said
