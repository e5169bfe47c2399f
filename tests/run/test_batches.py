"""Batches on good input: tiles against the whole scene, names, sampling, labels and fit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from sklearn.metrics import confusion_matrix
from support import ROOT, products, radar
from support.rasters import assert_same, class_names, cut_at, landscape, placement, read, write
from support.systems import WINDOWS
from support.tiles import agreement, cut, mosaic, records, report, statuses
from support.vectors import cells, write_points, write_vector

SAMPLE_DATA = ROOT / "sample_data"
KMEANS = ("kmeans", "-k", 4, "--out-dir", "maps")


@pytest.fixture
def noisy():
    """Covers that overlap, with a hole across a tile corner, as `scene.tif` and as nine tiles."""
    made = landscape(noise=350)
    made.pixels[:, 27:33, 36:44] = 0
    write("scene.tif", made.pixels, nodata=0)
    cut(made.pixels, 30, 40, nodata=0)
    return made


@pytest.mark.parametrize(
    "options", ["", "--context 5", "--window 3", "--window 5 --context 3 --block-size 16", "--cog"]
)
def test_tiles_equal_the_whole_scene(cli, noisy, options):
    cli.ok(*KMEANS, "tiles", *options.split())
    whole = cli.map("apply", "maps/model.json", "scene.tif")
    assert_same(mosaic()[0], whole.codes)
    assert placement("maps/mosaic.vrt") == placement("scene.tif")
    assert class_names("maps/mosaic.vrt") == class_names("maps/r1c1.tif") == class_names(whole.path)
    for ours, theirs in zip(report()["classes"], whole.report["classes"], strict=True):
        assert ours["pixels"] == theirs["pixels"]
        assert ours["area_ha"] == pytest.approx(theirs["area_ha"])
    assert not any("overlap" in note for note in report()["notes"])


def test_layers_of_tiles_equal_those_of_the_whole_scene(cli, noisy):
    whole = cli.map("gmm", "scene.tif", "-k", 4, "--context", 3, "--confidence", "sure.tif")
    cli.ok("apply", whole.model_path, "tiles", "--out-dir", "maps", "--confidence", "sure.tif")
    assert_same(mosaic()[0], whole.codes)
    assert_same(read("maps/r1c1.sure.tif"), read("sure.tif")[:, 30:60, 40:80])


@pytest.mark.parametrize(
    "edit",
    [
        "smooth --majority 5",
        "smooth --majority 3 --sieve 30",
        "smooth --sieve 50ha",
        "recode --table table.csv",
    ],
)
def test_edited_tiles_equal_the_edited_whole(cli, noisy, edit):
    Path("table.csv").write_text("code,new_code\n1,1\n2,1\n3,7\n4,7\n")
    cli.ok(*KMEANS, "tiles")
    whole = cli.map(*edit.split(), cli.map("apply", "maps/model.json", "scene.tif").path)
    cli.ok(*edit.split(), "maps", "--out-dir", "edited")
    assert (whole.codes != mosaic()[0]).any()
    assert_same(mosaic("edited")[0], whole.codes)


def test_decomposed_tiles_equal_the_whole(cli):
    elements = radar.simulate()
    write("scene.tif", radar.stacked(elements), names=list(elements))
    cut(radar.stacked(elements), 25, 35, names=list(elements))
    options = ("decompose", "--method", "h-a-alpha", "--window", 5)
    cli.ok(*options, "tiles", "--out-dir", "maps")
    assert_same(mosaic(), read(cli.map(*options, "scene.tif").path))


def test_polsar_folders_are_scenes(cli):
    for name in ("radar/june/T3", "radar/july/T3"):
        radar.write_polsarpro(name, radar.simulate())
    cli.ok("wishart", "radar", "--method", "h-alpha", "--out-dir", "maps")
    assert statuses() == {"july/T3.tif": "done", "june/T3.tif": "done"}
    assert_same(
        read("maps/june/T3.tif")[0], cli.map("apply", "maps/model.json", "radar/june/T3").codes
    )


def test_products_are_scenes_in_folders_in_archives_and_loose(cli):
    bands, truth = products.ground()
    kept, packed, loose = (products.landsat(bands, date=f"2023061{day}") for day in (1, 2, 3))
    products.packed(packed, "tar")
    shutil.move(kept, "download")
    shutil.copytree(loose, "download", dirs_exist_ok=True)
    cli.ok(*KMEANS, "download")
    assert statuses() == {f"{folder.name}.tif": "done" for folder in (kept, packed, loose)}
    for name in statuses():
        assert agreement(read(f"maps/{name}")[0], truth) == 1


def test_band_files_are_one_scene_and_tiles_named_like_them_are_not(cli, land):
    for place in ("north", "south"):
        for number, band in enumerate(land.pixels, 1):
            write(f"in/{place}_B{number}.tif", band)
    for number in (1, 2):
        write(f"in/sheet_B{number}.tif", land.pixels, transform=cut_at(72 * number, 0))
    cli.ok(*KMEANS, "in")
    assert list(statuses()) == ["north.tif", "sheet_B1.tif", "sheet_B2.tif", "south.tif"]
    assert_same(read("maps/north.tif"), read("maps/sheet_B1.tif"))


def test_sidecars_are_not_scenes(cli, land):
    cut(land.pixels, 72, 48)
    for name in ("r0c0.tif.ovr", "r0c1.png", ".r0c0.tif", "._r0c1.tif"):
        write(f"tiles/{name}", land.truth[::2, ::2])
    for name in ("r0c0.tif.aux.xml", "r0c0.prj", "notes.txt", "Thumbs.db", "r0c2.tif.part"):
        Path("tiles", name).write_text("<PAMDataset/>")
    cli.ok(*KMEANS, "tiles")
    assert statuses() == {"r0c0.tif": "done", "r0c1.tif": "done"}


def test_a_list_file_and_awkward_names(cli, land):
    names = [
        "São Tomé/île 1.tif",
        "a/x.tif",
        "b/x.tif",
        "b/x.tiff",
        f"b/{'' if WINDOWS else '<i>'}&.tif",
    ]
    for number, name in enumerate(names):
        write(f"in/{name}", land.pixels[:, :, : 90 - number], transform=cut_at(72 * number, 0))
    lines = ["# tonight", "", *names, f'"{Path("in", names[1]).absolute()}"']
    Path("in/tonight.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
    cli.ok(*KMEANS, "in/tonight.txt")
    outputs = {Path(tile["input"]): name for name, tile in records().items()}
    assert len(outputs) == len(names) and "île 1.tif" in records()
    for name in names:
        assert placement(f"maps/{outputs[Path('in', name).absolute()]}") == placement(f"in/{name}")
    assert np.count_nonzero(mosaic()) == 72 * sum(range(86, 91))
    assert "<i>&" not in Path("maps/report.html").read_text(encoding="utf-8")


def test_outputs_are_never_taken_for_inputs(cli, land):
    cut(land.pixels, 36, 48)
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "tiles/first")
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "tiles/first", "--resume")
    cli.map("kmeans", "scene.tif", "-k", 4, output="tiles/stray.tif")
    cli.ok("kmeans", "tiles", "-k", 4, "--out-dir", "tiles/second")
    tiles = {f"r{row}c{column}.tif": "done" for row in (0, 1) for column in (0, 1)}
    assert statuses("tiles/first") == tiles
    assert statuses("tiles/second") == tiles | {"stray.tif": "skipped"}
    cli.fails("kmeans", "tiles", "--out-dir", "tiles", "--overwrite", saying="lies in --out-dir")


def test_the_sample_is_weighted_by_valid_area(cli):
    rng = np.random.default_rng(0)
    parts = [(1000, 300, 300), (3000, 300, 30), (9000, 100, 100)]
    for level, side, valid_rows in parts:
        pixels = rng.normal(level, 10, (2, side, side)).astype("uint16")
        pixels[:, valid_rows:] = 0
        write(f"tiles/{level}.tif", pixels, nodata=0)
    cli.ok("kmeans", "tiles", "-k", 1, "--sample-size", 20_000, "--out-dir", "maps")
    centre = json.loads(Path("maps/model.json").read_bytes())["model"]["rule"]["centres"][0]
    levels, sides, rows = np.transpose(parts)
    assert centre[0] == pytest.approx(np.average(levels, weights=sides * rows), rel=0.03)


def test_a_cover_of_one_percent_gets_its_class_among_many_tiles(cli):
    pixels, truth = landscape((16 * 20, 16 * 25))
    truth[32:64, 160:200] = 5
    pixels[:, truth == 5] = np.random.default_rng(0).normal(5000, 40, (4, 1280))
    cut(pixels, 16, 16)
    cli.ok("kmeans", "tiles", "-k", 5, "--out-dir", "maps")
    assert agreement(mosaic()[0], truth) == 1


def test_overlap_is_said(cli, land):
    for name, left in (("a", 0), ("b", 30), ("c", 70)):
        part = land.pixels[:, :, left : left + 40]
        write(f"tiles/{name}.tif", part, transform=cut_at(0, left))
    assert "2 tiles overlap others (a.tif, b.tif)" in cli.ok(*KMEANS, "tiles").stderr


def training_squares(truth):
    """A square in every other field; many cross the edges of tiles, and one lies elsewhere."""
    corners = [(top + 2, left + 2) for top in range(0, 72, 12) for left in range(0, 96, 24)]
    shapes = [cells(top, left, 8, 8) for top, left in [*corners, (500, 500)]]
    names = [f"cover {truth[corner]}" for corner in [*corners, corners[0]]]
    return write_vector("training.gpkg", shapes, cover=names)


@pytest.mark.parametrize("assessment", ["--holdout 0.3", "--reference points.csv"])
def test_training_and_accuracy_across_tiles_equal_the_whole_scenes(cli, noisy, assessment):
    rows, columns = np.random.default_rng(1).integers(0, [[72], [96]], (2, 300))
    names = [f"cover {code}" for code in noisy.truth[rows, columns]]
    write_points("points.csv", [*rows, 900], [*columns, 900], cover=[*names, names[0]])
    options = ("maxlik", "--training", training_squares(noisy.truth), *assessment.split())
    whole = cli.map(*options, "scene.tif")
    cli.ok(*options, "tiles", "--out-dir", "maps")
    assert_same(mosaic()[0], whole.codes)
    assert report()["training"] | {"name": "training.gpkg"} == whole.report["training"]
    for key in ("classes", "matrix", "kappa", "dropped"):
        assert report()["accuracy"][key] == whole.report["accuracy"][key]
    ours, theirs = (each["accuracy"]["area_weighted"] for each in (report(), whole.report))
    assert ours["area_ha"] == pytest.approx(theirs["area_ha"])
    assert Path("maps/confusion.csv").exists()


def test_the_pooled_matrix_survives_a_resume_and_matches_scikit_learn(cli, noisy):
    write("truth.tif", noisy.truth, nodata=0)
    options = ("maxlik", "tiles", "--training", "truth.tif", "--reference", "truth.tif")
    shutil.move("tiles/r0c0.tif", ".")
    cli.ok(*options, "--out-dir", "maps")
    shutil.move("r0c0.tif", "tiles")
    assert cli.ok(*options, "--out-dir", "maps", "--resume", "--json").json["written"] == 1
    codes = mosaic()[0]
    expected = confusion_matrix(codes[codes > 0], noisy.truth[codes > 0])
    assert report()["accuracy"]["matrix"] == expected.tolist()


@pytest.mark.parametrize("method", ["tssfc", "ssfcm", "isodata"])
def test_other_methods_learn_across_tiles(cli, land, method):
    cut(land.pixels, 30, 40)
    cli.ok(method, "tiles", "--training", training_squares(land.truth), "--out-dir", "maps")
    assert (mosaic()[0] == land.truth).mean() > 0.95


@pytest.mark.parametrize("classes", [6, 16])
def test_haze_is_flagged_and_tiles_of_one_cover_are_not(cli, classes):
    with rasterio.open(SAMPLE_DATA / "scene.tif") as dataset:
        pixels, truth = dataset.read(), read(SAMPLE_DATA / "truth.tif")[0]
        profile = {"names": dataset.descriptions, "scale": dataset.scales[0], "nodata": 0}
    model = cli.map("kmeans", write("scene.tif", pixels, **profile), "-k", classes).model_path
    for cover in range(1, 7):
        write(f"tiles/cover{cover}.tif", pixels * (truth == cover), **profile)
    haze = np.array([700, 550, 450, 300, 120, 60], "uint16")[:, None, None]
    write("tiles/hazy.tif", (pixels + haze) * (pixels > 0), **profile)
    notes = cli.ok("apply", model, "tiles", "--out-dir", "maps").stderr
    fits = {name: tile["model_fit"] for name, tile in records().items()}
    assert [name for name, fit in fits.items() if fit["poor"]] == ["hazy.tif"], fits
    assert "Poor fit: in hazy.tif," in notes


def test_a_rare_and_varied_cover_is_not_flagged(cli):
    """A town of 1.6% of the area holds most of the pixels that lie far from their cluster."""
    pixels = landscape((192, 192)).pixels
    pixels[:, :24, :24] = np.random.default_rng(0).normal(6000, 300, (4, 24, 24))
    cut(pixels, 24, 24)
    assert "Poor fit" not in cli.ok("kmeans", "tiles", "-k", 5, "--out-dir", "maps").stderr
