"""`change` on two class maps, against NumPy and GDAL's warper."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio import Affine
from rasterio.warp import reproject, transform
from support.change import NAMES, named_map, two_dates
from support.driver import imagery
from support.rasters import CRS, TRANSFORM, class_names, cut_at, read, write

import rsclust

BEFORE, AFTER = two_dates((90, 120))
CHANGE = "change", "a.tif", "b.tif", "-o", "change.tif"


def crosstab(before, after, cell=0.09):
    return np.array([[np.sum((before == i) & (after == j)) for j in NAMES] for i in NAMES]) * cell


def hectares(cli, *options):
    return np.array(cli.ok(*CHANGE, "--json", *options).json["transitions"]["hectares"])


@pytest.fixture
def maps(cli):
    return named_map("a.tif", BEFORE), named_map("b.tif", AFTER)


def test_the_map_the_json_the_csv_and_the_page_agree_with_numpy(cli, maps):
    result, expected = cli.ok(*CHANGE, "--json"), crosstab(BEFORE, AFTER)
    found = result.json["transitions"]
    assert found["classes"] == [{"code": code, "name": name} for code, name in NAMES.items()]
    assert found["hectares"] == pytest.approx(expected)
    assert found["net_ha"] == pytest.approx(expected.sum(axis=0) - expected.sum(axis=1))
    assert found["loss_ha"] == pytest.approx(expected.sum(axis=1) - np.diag(expected))
    assert result.json["change"]["area_ha"] == pytest.approx(expected.sum() - np.trace(expected))
    names, codes = class_names("change.tif"), read("change.tif")[0]
    cleared = next(code for code, name in names.items() if name == "forest to cropland")
    assert np.array_equal(codes == cleared, (BEFORE == 1) & (AFTER == 2))
    rows = list(csv.reader(Path("change.transitions.csv").read_text("utf-8").splitlines()))
    assert np.array([row[1:4] for row in rows[1:]], float) == pytest.approx(expected)
    assert f"{expected[0, 1]:,.2f}" in Path("change.report.html").read_text("utf-8")
    assert "--method maps was chosen" in result.stderr


def test_unchanged_classes_are_pale_and_changes_strong_and_distinct(cli, maps):
    classes = cli.ok(*CHANGE, "--json").json["classes"]
    colours = np.array([list(bytes.fromhex(entry["colour"][1:])) for entry in classes])
    stable = np.array([entry["name"].startswith("stable") for entry in classes])
    assert colours[stable].min() > 180 > colours[~stable].min(axis=1).max()
    gaps = np.linalg.norm(colours[~stable, None] - colours[~stable], axis=2)
    assert np.sort(gaps)[:, 1].min() > 40


def test_classes_pair_by_name_whatever_their_codes(cli, maps):
    other = np.array([0, 700, 5, 1], "uint16")[AFTER]
    named_map("b.tif", other, {700: " Forest ", 5: "CROPLAND", 1: "water"})
    assert hectares(cli) == pytest.approx(crosstab(BEFORE, AFTER))


def test_a_class_of_one_date_is_a_gain_with_a_warning(cli, maps):
    named_map("b.tif", AFTER, NAMES | {2: "burnt"})
    result = cli.ok(*CHANGE, "--json")
    assert result.json["transitions"]["classes"][-1] == {"code": 4, "name": "burnt"}
    assert result.json["transitions"]["gain_ha"][-1] == pytest.approx(
        0.09 * np.sum((AFTER == 2) & (BEFORE > 0))
    )
    assert "Warning: Only the later date has the class burnt" in result.stderr


@pytest.mark.parametrize("bare", [["b.tif"], ["a.tif", "b.tif"]])
def test_maps_without_names_pair_by_code_with_a_warning(cli, maps, bare):
    for name in bare:
        write(name, read(name), nodata=0)
        Path(f"{name}.aux.xml").unlink(missing_ok=True)
    assert hectares(cli) == pytest.approx(crosstab(BEFORE, AFTER))
    assert "Warning: Code 1, 2, 3 has no name" in cli.ok(*CHANGE, "--overwrite", "-q").stderr


def test_a_code_that_no_legend_lists_is_a_class(cli, maps):
    edited = AFTER.copy()
    edited[-1, -5:] = 9
    named_map("b.tif", edited)
    result = cli.ok(*CHANGE, "--json", "--block-size", 32)
    assert result.json["transitions"]["gain_ha"][-1] == pytest.approx(5 * 0.09)
    assert "Code 9 has no name" in result.stderr
    named_map("b.tif", 0 * AFTER)
    cli.fails(*CHANGE, "--overwrite", saying="b.tif has no class")


def test_our_own_maps_are_read_once_and_a_code_painted_into_one_is_a_class(cli, maps, monkeypatch):
    for name in "ab":
        cli.ok("smooth", f"{name}.tif", "--majority", 3, "-o", f"{name}2.tif")
    change = "change", "a2.tif", "b2.tif", "-o", "change.tif", "--overwrite", "--json"
    with monkeypatch.context() as patch:
        patch.delattr("rsclust.operations.change.survey_maps")
        found = rsclust.change("a2.tif", "b2.tif", rsclust.Output(output="change.tif")).transitions
    assert found.hectares == pytest.approx(crosstab(read("a2.tif"), read("b2.tif")))
    with rasterio.open("b2.tif", "r+") as file:
        file.write(np.full((1, 5), 9, "uint8"), 1, window=((89, 90), (0, 5)))
    result = cli.ok(*change)
    assert result.json["transitions"]["gain_ha"][-1] == pytest.approx(5 * 0.09)


def test_recode_says_when_a_map_stops_being_one_of_change(cli, maps):
    cli.ok(*CHANGE)
    for codes, mixed in ((2, 3), False), ((1, 2), True):
        Path("t.csv").write_text("code,new_name\n" + "".join(f"{c},one\n" for c in codes))
        result = cli.ok("recode", "change.tif", "--table", "t.csv", "-o", "r.tif", "--overwrite")
        assert ("plain class map" in result.stderr) == mixed


def test_dates_in_the_wrong_order_get_a_warning(cli):
    dates = named_map("2020-06-01.tif", BEFORE), named_map("2024-06-01.tif", AFTER)
    assert "reversed" not in cli.ok("change", *dates, "-o", "a.tif").stderr
    assert "reversed" in cli.ok("change", *dates[::-1], "-o", "b.tif", "-q").stderr


def test_nodata_on_either_date_is_reported_and_is_no_change(cli, maps):
    result = cli.ok(*CHANGE, "--json")
    alone = [int(np.sum((a > 0) & (b == 0))) for a, b in ((BEFORE, AFTER), (AFTER, BEFORE))]
    assert list(result.json["left_out"].values()) == alone[::-1]
    assert f"{alone[0] * 0.09:.2f} ha have a class only before" in result.stderr
    assert np.array_equal(read("change.tif")[0] == 0, (BEFORE == 0) | (AFTER == 0))


def test_another_extent_is_compared_where_both_lie(cli, maps):
    named_map("b.tif", AFTER, transform=cut_at(7, -11))
    assert hectares(cli) == pytest.approx(crosstab(BEFORE[7:, :-11], AFTER[:-7, 11:]))


@pytest.mark.parametrize("finer", ["a.tif", "b.tif"])
def test_the_finer_grid_is_kept(cli, maps, finer):
    fine = [codes.repeat(3, 0).repeat(3, 1) for codes in (BEFORE, AFTER)]
    side = int(finer == "b.tif")
    fine[side] = np.roll(fine[side], 1, axis=1)
    named_map(finer, fine[side], transform=TRANSFORM * Affine.scale(1 / 3))
    assert hectares(cli, "--block-size", 50) == pytest.approx(crosstab(*fine, cell=0.01))


def test_another_crs_agrees_with_gdals_warper(cli, maps):
    (x,), (y,) = transform(CRS, "EPSG:32632", [TRANSFORM.c], [TRANSFORM.f])
    grid = {"crs": "EPSG:32632", "transform": Affine(30, 0, x, 0, -30, y)}
    with rasterio.open(named_map("b.tif", AFTER, **grid)) as source:
        warped = np.zeros_like(BEFORE)
        reproject(
            rasterio.band(source, 1), warped, dst_transform=TRANSFORM, dst_crs=CRS, tolerance=0
        )
    assert hectares(cli) == pytest.approx(crosstab(BEFORE, warped), abs=0.5)
    assert "nearest neighbour" in cli.ok(*CHANGE, "--overwrite").stderr


def test_hectares_in_degrees_are_those_on_the_ground(cli):
    grid = {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 10, 0, -0.001, 60.045)}
    named_map("a.tif", BEFORE, **grid), named_map("b.tif", AFTER, **grid)
    # At 60 degrees, one of latitude is 111,412 m and one of longitude 55,800 m.
    cell = 111.412 * 55.8 / 1e4
    assert hectares(cli) == pytest.approx(crosstab(BEFORE, AFTER, cell), rel=0.002)


def test_raw_clusters_need_one_model(cli):
    first = cli.map("kmeans", imagery("scene"), "-k", 3, output="a.tif")
    cli.map("kmeans", "scene.tif", "-k", 4, output="b.tif")
    cli.fails(*CHANGE, saying=["raw clusters", "recode"])
    Path("t.csv").write_text("code,new_name\n1,water\n")
    for name in "ab":
        cli.ok("recode", f"{name}.tif", "--table", "t.csv", "-o", f"{name}2.tif")
    cli.fails("change", "a2.tif", "b2.tif", "-o", "change.tif", saying="raw clusters")
    cli.ok("apply", first.model_path, "scene.tif", "-o", "b.tif", "--overwrite")
    result = cli.ok(*CHANGE, "--json")
    assert result.json["change"]["pixels"] == 0 and "Warning" not in result.stderr


def test_what_cannot_be_compared_is_refused(cli, maps):
    cli.fails("change", "a.tif", imagery("scene"), "-o", "c.tif", saying="a.tif is a class map")
    cli.fails("change", "a.tif", "gone.tif", "-o", "c.tif", saying="gone.tif does not exist")
    cli.fails(*CHANGE, "--method", "irmad", saying="is for images")
    cli.fails(*CHANGE[:-1], "a.tif", "--overwrite", saying="a.tif")
    named_map("b.tif", AFTER, {1: "Wald", 2: "Acker", 3: "See"})
    cli.fails(*CHANGE, saying="same names")
    named_map("b.tif", AFTER, transform=cut_at(0, 500))
    cli.fails(*CHANGE, saying="share no ground")
    named_map("b.tif", np.arange(BEFORE.size, dtype="uint16").reshape(BEFORE.shape))
    cli.fails(*CHANGE, saying="more than 44 classes")


def test_a_table_that_the_user_added_to_is_kept(cli, maps):
    cli.ok(*CHANGE)
    cli.ok(*CHANGE, "--overwrite")
    with open("change.transitions.csv", "a") as table:
        table.write("checked by me\n")
    cli.ok(*CHANGE, "--overwrite")
    assert "checked by me" in Path("change.transitions.edited.csv").read_text(encoding="utf-8")


def test_paired_tiles_share_their_codes_and_resume(cli, maps):
    def cut(folder, codes, left):
        part = codes[:, left : left + 40]
        named_map(
            f"{folder}/{left}.tif",
            part,
            {c: NAMES[c] for c in np.unique(part) if c},
            transform=cut_at(0, left),
        )

    before, after = (np.where((np.arange(120) < 40) & (c == 1), 2, c) for c in (BEFORE, AFTER))
    named_map("a.tif", before), named_map("b.tif", after)
    for left in (0, 40, 80):
        cut("a", before, left)
    cut("b", after, 0), cut("b", after, 40)
    batch = "change", "a", "b", "--out-dir", "out", "--resume", "--json"
    result = cli(*batch)
    assert result.status == 1 and "80.tif has no partner on its ground in b" in result.stderr
    cut("b", after, 80)
    report = cli.ok(*batch).json
    assert report["written"] == 1
    assert report["transitions"]["hectares"] == pytest.approx(hectares(cli))
    assert np.array_equal(read("out/mosaic.vrt"), read("change.tif"))
    assert Path("out/transitions.csv").read_text("utf-8") == Path(
        "change.transitions.csv"
    ).read_text("utf-8")
    cut("a", after, 40)
    assert cli.ok(*batch).json["written"] == 1
    assert (
        json.loads(Path("out/report.json").read_text("utf-8"))["transitions"]
        != report["transitions"]
    )


def test_python_takes_paths_and_arrays(cli, maps):
    report = rsclust.change(*maps, rsclust.Output(output="change.tif"))
    assert report.transitions.hectares == pytest.approx(crosstab(BEFORE, AFTER))
    with pytest.warns(rsclust.RsclustWarning, match="no name"):
        assert np.array_equal(rsclust.change(BEFORE, AFTER), read("change.tif")[0])
