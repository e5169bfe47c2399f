"""With --overlap newest, a batch's mosaic, dates and totals are those of the newest clear pixels."""

import json
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.rasters import cut_at, read, write
from support.tiles import mosaic, records, report, rewritten, stamps

import rsclust

SIDE, SHIFT = 24, 6
MEANS = np.array([[0, 0], [1000, 1200], [2000, 3500], [4000, 2000]])
BATCH = ("apply", "fitted.model.json", "in", "--out-dir", "maps", "--resume")
NEWEST = (*BATCH, "--overlap", "newest")


def imagery(codes):
    noise = np.random.default_rng(0).normal(0, 20, (2, *codes.shape))
    return ((np.moveaxis(MEANS[codes], -1, 0) + noise) * (codes > 0)).astype("uint16")


class Archive:
    """Scenes of random classes under random clouds, and what NumPy says that they add up to."""

    def __init__(self, seed=0):
        self.rng, self.scenes = np.random.default_rng(seed), {}

    def arrive(self, day, name=None, cloud=0.4, corner=(0, 0)):
        """Names sort in no order of their dates."""
        name = name or f"{self.rng.choice([*'abcdef'])}_{day:%Y%m%d}.tif"
        codes = self.rng.integers(1, 4, (SIDE, SIDE)) * (self.rng.random((SIDE, SIDE)) >= cloud)
        write(f"in/{name}", imagery(codes), nodata=0, transform=cut_at(*corner))
        self.scenes[name] = day, codes, corner
        return name

    def expected(self):
        shown = np.zeros((2, SIDE + SHIFT, SIDE + SHIFT), int)
        for name in sorted(self.scenes, key=lambda name: (self.scenes[name][0], name)):
            day, codes, (top, left) = self.scenes[name]
            part = shown[:, top : top + SIDE, left : left + SIDE]
            part[0, codes > 0], part[1, codes > 0] = codes[codes > 0], int(f"{day:%Y%m%d}")
        corners = np.array([corner for *_, corner in self.scenes.values()])
        return shown[:, *map(slice, corners.min(axis=0), corners.max(axis=0) + SIDE)]

    def check(self, folder="maps"):
        codes, days = self.expected()
        np.testing.assert_array_equal(mosaic(folder)[0], codes)
        np.testing.assert_array_equal(read(f"{folder}/mosaic.date.vrt")[0], days)
        assert sizes(report(folder)) == np.bincount(codes.ravel(), minlength=4)[1:].tolist()


def sizes(document):
    return [entry["pixels"] for entry in document["classes"]]


@pytest.fixture
def archive(cli):
    truth = np.random.default_rng(9).integers(1, 4, (SIDE, SIDE)).astype("uint8")
    elsewhere = {"transform": cut_at(500, 500)}
    labels = write("labels.tif", truth, nodata=0, **elsewhere)
    scene = write("scene.tif", imagery(truth), **elsewhere)
    cli.map("maxlik", scene, "--training", labels, output="fitted.tif")
    return Archive()


@pytest.fixture
def season(archive):
    for month in (5, 7, 6):
        archive.arrive(date(2024, month, 1), f"x_2024-0{month}-01.tif")
    return archive


@pytest.mark.parametrize("seed", range(3))
def test_it_stays_right_as_scenes_arrive_in_any_order_are_replaced_fail_or_go(cli, archive, seed):
    archive, broken, gone = Archive(seed), set(), set()
    rng = archive.rng
    archive.arrive(date(2024, 1, 3), "first_20240103.tif")
    for event in ["none", "new", "new", *rng.permutation(
        ["new", "new", "new", "clouded", "replaced", "replaced by cloud", "broken", "gone", "mended"]
    )]:  # fmt: skip
        day = date(2024, 1, 1) + timedelta(30 * int(rng.integers(6)))
        corner = tuple(rng.integers(SHIFT + 1, size=2).tolist())
        name = rng.choice(sorted({*archive.scenes} - gone)[:-1] or ["none"])
        if event in ("new", "clouded") or name == "none":
            archive.arrive(day, cloud=1 if event == "clouded" else 0.4, corner=corner)
        elif event.startswith("replaced"):
            archive.arrive(archive.scenes[name][0], name, 1 if "cloud" in event else 0.2, corner)
        elif event == "broken":
            Path("in", name).write_text("<html>")
            broken.add((name, archive.scenes.pop(name)[0]))
        elif event == "gone":
            Path("in", name).unlink()
            gone.add(name)
        elif event == "mended" and broken:
            archive.arrive(*broken.pop()[::-1])
        broken = {pair for pair in broken if pair[0] not in archive.scenes}
        assert cli(*NEWEST).status == bool(broken), event
        archive.check()


def test_the_first_scene_alone_has_a_mosaic_and_the_report_names_the_layer(cli, archive):
    name = archive.arrive(date(2024, 6, 1))
    assert "mosaic.date.vrt" in cli.ok(*NEWEST).stdout
    archive.check()
    assert (report()["mosaics"], report()["date_layers"]) == (["mosaic.vrt"], ["mosaic.date.vrt"])
    assert records()[name]["date"] == "2024-06-01"
    with rasterio.open("maps/mosaic.date.vrt") as dates, rasterio.open("maps/mosaic.vrt") as codes:
        assert (dates.nodata, dates.crs, dates.transform) == (0, codes.crs, codes.transform)


def test_without_the_option_the_note_says_which_is_on_top(cli, season):
    notes = cli.ok(*BATCH).stderr
    assert "x_2024-05-01.tif of 2024-05-01 on top" in notes and "--overlap newest" in notes
    assert not Path("maps/mosaic.date.vrt").exists()


@pytest.mark.parametrize("reference", ["", "--reference truth.tif"])
def test_a_folder_keeps_its_order_until_told_otherwise_and_no_map_is_redone(cli, season, reference):
    Path("in", gone := "x_2024-06-01.tif").unlink()  # Two maps have the same neighbour either way.
    del season.scenes[gone]
    write("truth.tif", season.expected()[0].astype("uint8"), nodata=0)
    first = cli.ok(*BATCH, *reference.split(), "--json").json
    before, oldest = stamps(), mosaic()
    for line in (NEWEST, BATCH):
        cli.ok(*line, *reference.split())
        season.check()
        assert not reference or report()["accuracy"]["overall_accuracy"] == 1
    again = cli.ok(*BATCH, *reference.split(), "--overlap", "first", "--json").json
    assert (sizes(again), again["accuracy"]) == (sizes(first), first["accuracy"])
    assert (mosaic() == oldest).all() and not Path("maps/mosaic.date.vrt").exists()
    assert not rewritten(before)


def test_another_model_replaces_the_maps_in_the_same_order(cli, season):
    cli.ok("kmeans", "in", "-k", 2, "--out-dir", "maps")
    cli.ok(*BATCH[:-1], "--overwrite", "--overlap", "newest")
    season.check()


def test_commands_that_read_the_folder_see_the_newest_too(cli, season):
    cli.ok(*NEWEST)
    codes = season.expected()[0]
    assert sizes(cli.ok("info", "maps", "--json").json) == sizes(report())
    Path("same.csv").write_text("code,new_code,new_name\n1,1,a\n2,2,b\n3,3,c\n")
    assert (cli.map("recode", "maps", "--table", "same.csv").codes == codes).all()
    cli.ok("recode", "maps", "--table", "same.csv", "--out-dir", "final")
    season.check("final")


def test_dates_may_be_those_of_folders(cli, archive):
    for day in (date(2023, 12, 31), date(2024, 2, 1)):
        archive.arrive(day, f"{day:%Y/%m/%d}/scene.tif")
    rsclust.apply("fitted.model.json", "in", rsclust.Output(out_dir="maps", overlap="newest"))
    archive.check()


def test_a_scene_without_a_date_is_refused_by_name(cli, season):
    cli.ok(*NEWEST)
    season.arrive(None, "latest.tif")
    cli.fails(*NEWEST, saying=["latest.tif", "no date"])
    cli.ok(*BATCH, "--overlap", "first")
    Path("in/latest.tif").unlink()
    cli.fails(*NEWEST, saying=["latest.tif", "delete"])
    Path("maps/latest.tif").unlink()
    del season.scenes["latest.tif"]
    cli.ok(*NEWEST)
    season.check()


def test_a_folder_that_recorded_no_dates_takes_them_from_its_maps(cli, season):
    cli.ok(*BATCH)
    document = report()
    for tile in document["tiles"]:
        del tile["date"]
    Path("maps/report.json").write_text(json.dumps(document))
    Path("in/x_2024-07-01.tif").unlink()
    cli.ok(*NEWEST)
    season.check()


def test_it_is_refused_for_one_map_for_a_series_and_over_a_users_file(cli, season):
    cli.fails(*BATCH[:2], "scene.tif", "-o", "a.tif", "--overlap", "newest", saying="--out-dir")
    Path("maps").mkdir()
    cli.fails("kmeans", *NEWEST[2:], "--period", "month", saying="series")
    Path("maps/mosaic.date.vrt").write_text("mine")
    cli.fails(*NEWEST, saying="mosaic.date.vrt")


def test_a_new_date_lends_no_edge_to_the_others(cli, season):
    line = ("kmeans", *NEWEST[2:], "-k", 3, "--window", 3)
    cli.ok(*line)
    before = stamps()
    name = season.arrive(date(2024, 8, 1), corner=(SHIFT, SHIFT))
    cli.ok(*line)
    assert rewritten(before) == {name}


def test_scenes_that_no_one_mosaic_can_hold_are_a_warning(cli, season):
    codes = np.full((SIDE, SIDE), 2)
    write("in/y_20240901.tif", imagery(codes), transform=cut_at(0.25, 0.25))
    assert "different pixel grids" in cli.ok(*NEWEST, "--quiet").stderr
    assert sizes(report()) == [0, codes.size, 0]
    assert report()["date_layers"] == ["mosaic.date.vrt", "mosaic-2.date.vrt"]
    write("in/z_20240902.tif", imagery(codes), crs=None, transform=None)
    assert "no coordinates, z_20240902.tif" in cli.ok(*NEWEST, "--quiet").stderr
