"""A batch of `change` is one survey: one fit, tiles paired by ground, and a series as the baseline."""

import os
import shutil
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support import products, tiles
from support.change import named_map, two_dates
from support.floods import pooled_ious
from support.rasters import assert_same, cut_at, landscape, read, write

import rsclust

SHAPE = (96, 120)
GROUND = landscape(SHAPE, classes=6, bands=4, noise=150).pixels.astype(float)
NAMES = ["blue", "green", "red", "nir"]
CHANGED = np.zeros(SHAPE, bool)
CHANGED[30:60, 45:70] = True
BATCH = "change", "before", "after", "--out-dir", "maps"
DAYS = "2023-05-01", "2023-06-01", "2023-07-01"


def seen(seed, changed=False):
    shift = changed * CHANGED * np.array([500, -400, 600, -900])[:, None, None]
    return (GROUND + shift + np.random.default_rng(seed).normal(0, 30, GROUND.shape)).astype("u2")


BEFORE, AFTER = seen(0), seen(1, changed=True)


def halves(pixels, name, **profile):
    """`name` takes the tile's letter."""
    for letter, left in (("w", 0), ("e", 60)):
        write(
            name.format(letter), pixels[..., left : left + 60], transform=cut_at(0, left), **profile
        )


def whole(cli, before=BEFORE, after=AFTER, *options):
    return cli.map("change", write("b.tif", before), write("a.tif", after), *options).codes


def errors():
    return {name: tile["error"] for name, tile in tiles.records().items() if tile.get("error")}


def codes_of(name):
    return {message["code"] for message in tiles.records()[name].get("messages", [])}


@pytest.mark.parametrize("seed", range(4))
def test_any_two_tilings_give_the_whole_scenes_magnitude_and_threshold(cli, seed):
    rng = np.random.default_rng(seed)
    pair = [BEFORE, AFTER]
    if seed % 2:
        speckle = rng.gamma(8, 1 / 8, (2, *SHAPE)) * (GROUND[0] / 9000) ** 2
        pair = (speckle * [np.ones(SHAPE), np.where(CHANGED, 0.1, 1)]).astype("f4")
    options = ["--magnitude", "size.tif", *["--radar", "power"] * (seed % 2)]
    for folder, pixels in zip(("before", "after"), pair, strict=True):
        tiles.cut(pixels, *rng.integers(35, 85, 2).tolist(), folder)
    alone = cli.map("change", write("b.tif", pair[0]), write("a.tif", pair[1]), *options)
    said = cli.ok(*BATCH, *options).stdout
    assert said.count("Threshold") == 1
    threshold = tiles.report()["figures"]["threshold"]
    assert threshold == pytest.approx(alone.report["figures"]["threshold"], rel=0.05)
    assert (tiles.mosaic()[0] == alone.codes).mean() > 0.998
    # At a seam, a mean over half of the window would be far off.
    corner = read("maps/r0c0.size.tif")[0]
    expected = read("size.tif")[0][: len(corner), : corner.shape[1]]
    np.testing.assert_allclose(corner, expected, rtol=0.03, atol=0.1)


def test_tiles_pair_by_ground_whatever_their_names(cli):
    halves(BEFORE, "before/{}_before.tif"), halves(AFTER, "after/{}_after.tif")
    expected = whole(cli)
    assert [
        tile.output
        for tile in rsclust.change("before", "after", rsclust.Output(out_dir="maps")).tiles
    ] == ["e_after.tif", "w_after.tif"]
    assert (tiles.mosaic()[0] == expected).mean() > 0.998
    os.rename("before/w_before.tif", "before/e_after.tif")  # The name of the other ground.
    cli.ok(*BATCH, "--overwrite")
    assert (tiles.mosaic()[0] == expected).mean() > 0.998


def test_one_earlier_mosaic_is_cut_to_the_later_tiles(cli):
    write("before/all.tif", BEFORE), halves(AFTER, "after/{}.tif")
    cli.ok(*BATCH)
    assert (
        read("maps/e.tif").shape == (1, 96, 60) and (tiles.mosaic()[0] == whole(cli)).mean() > 0.998
    )


def test_a_footprint_that_drifts_a_little_draws_in_no_overlapping_neighbour(cli):
    for folder, pixels, drift in (("before", BEFORE, 0), ("after", AFTER, 2)):
        write(f"{folder}/w.tif", pixels[..., drift : 70 + drift], transform=cut_at(0, drift))
        write(f"{folder}/e.tif", pixels[..., 50:], transform=cut_at(0, 50))
    cli.ok(*BATCH)
    assert tiles.records()["w.tif"]["transform"] == list(cut_at(0, 0))[:6]


def test_class_maps_of_two_tilings_give_the_whole_maps_transitions(cli):
    before, after = two_dates(SHAPE)[:2]
    for folder, codes, width in (("before", before, 50), ("after", after, 60)):
        named_map(f"{folder}.tif", codes)
        for left in range(0, 120, width):
            named_map(
                f"{folder}/{left}.tif", codes[:, left : left + width], transform=cut_at(0, left)
            )
    cli.ok(*BATCH)
    assert_same(tiles.mosaic()[0], cli.map("change", "before.tif", "after.tif").codes)


def test_tiles_without_coordinates_pair_by_name_alone(cli):
    for folder, pixels in (("before", BEFORE), ("after", AFTER)):
        for letter, left in (("w", 0), ("e", 60)):
            write(
                f"{folder}/{letter}_{folder}.tif",
                pixels[..., left : left + 60],
                crs=None,
                transform=None,
            )
    os.rename("after/e_after.tif", "after/other.tif")
    assert cli(*BATCH).status == 1
    assert all("of its name" in errors()[name] for name in ("other.tif", "e_before.tif"))
    assert ((read("maps/w_after.tif")[0] == 2) == CHANGED[:, :60]).mean() > 0.98


def test_unpaired_ambiguous_and_damaged_tiles_are_named_and_the_rest_is_mapped(cli):
    tiles.cut(BEFORE, 96, 30, "before"), tiles.cut(AFTER, 96, 30, "later")
    os.mkdir("after")
    for column, name in enumerate("abc"):
        shutil.copy(f"later/r0c{column}.tif", f"after/{name}.tif")
    shutil.copy("before/r0c0.tif", "before/copy.tif")
    write("after/far.tif", AFTER, transform=cut_at(500, 0))
    Path("after/torn.tif").write_bytes(b"II*\0")
    assert cli(*BATCH).status == 1
    failed = errors()
    assert failed.keys() == {"a.tif", "far.tif", "r0c3.tif", "torn.tif"}
    assert "copy.tif" in failed["a.tif"] and "r0c0.tif" in failed["a.tif"]
    assert "no partner on its ground in before" in failed["far.tif"]
    assert "no partner on its ground in after" in failed["r0c3.tif"]
    assert "no partner" not in failed["torn.tif"]
    os.rename("after/a.tif", "after/r0c0.tif")
    cli(*BATCH, "--resume")
    assert tiles.statuses()["r0c0.tif"] == "done"


def test_dates_that_share_no_ground_are_refused(cli):
    write("before/a.tif", BEFORE), write("after/a.tif", AFTER, transform=cut_at(96, 0))
    cli.fails(*BATCH, saying="check their coordinates")


def test_a_script_can_tell_later_tiles_that_are_still_to_come(cli):
    def night():
        result = cli(*BATCH, "--resume", "--json")
        if "messages" not in result.json:
            return result.status, result.json["error"]["code"]
        return result.status, *sorted(t["error_code"] for t in result.json["tiles"] if "error" in t)

    halves(BEFORE, "before/{}.tif"), halves(AFTER, "coming/{}.tif"), os.mkdir("after")
    assert night() == (2, "no-later-tile")
    Path("after/first.tif").write_bytes(b"II*\0")
    assert night() == (2, "broken-file")
    os.replace("coming/w.tif", "after/first.tif")
    assert night() == (1, "no-later-tile")
    write("after/far.tif", AFTER, transform=cut_at(500, 0))
    assert night() == (1, "missing-input", "no-later-tile")
    os.replace("coming/e.tif", "after/e.tif"), os.remove("after/far.tif")
    assert night() == (0,)
    shutil.rmtree("before"), os.mkdir("before")
    assert night() == (2, "missing-input")


def test_resume_keeps_the_fit_so_that_new_tiles_shift_no_old_one(cli):
    write("before/a.tif", BEFORE), write("after/a.tif", AFTER)
    cli.ok(*BATCH, "--resume")
    figures, stamps = tiles.report()["figures"], tiles.stamps()
    for folder, pixels in (("before", BEFORE), ("after", AFTER)):
        write(f"{folder}/b.tif", pixels, transform=cut_at(500, 0))
        write(f"{folder}/c.tif", pixels // 2, transform=cut_at(1000, 0))
    cli.ok(*BATCH, "--resume")
    assert tiles.rewritten(stamps) == {"b.tif", "c.tif"} and tiles.report()["figures"] == figures
    assert_same(read("maps/b.tif"), read("maps/a.tif"))
    for option, value in (("--window", 7), ("--method", "log-ratio"), ("--bands", "2,1,3,4")):
        cli.fails(*BATCH, "--resume", option, value, saying=f"{option} was")
    cli.ok(*BATCH, "--overwrite")
    assert tiles.report()["figures"] != figures


def test_odd_tiles_neither_set_the_fit_nor_pass_in_silence(cli):
    for folder, pixels in (("before", BEFORE), ("after", AFTER)):
        tiles.cut(pixels, 48, 40, folder, names=NAMES, nodata=0)
        write(f"{folder}/odd.tif", pixels[:3], names=NAMES[:3], transform=cut_at(500, 0))
        late = pixels[:, :20, :20] * np.uint16(1 + (folder == "after"))
        write(f"{folder}/gain.tif", late, names=NAMES, transform=cut_at(900, 0))
    write("after/r1c2.tif", AFTER[:, :48, :40] * 0, names=NAMES, nodata=0, transform=cut_at(48, 80))
    result = cli(*BATCH, "--quiet")
    assert errors().keys() == {"odd.tif"} and "other bands" in errors()["odd.tif"]
    assert tiles.statuses()["r1c2.tif"] == "empty"
    assert [name for name, tile in tiles.records().items() if tile.get("warnings")] == ["gain.tif"]
    assert codes_of("gain.tif") == {"unlike-survey"} and "--fit-by pair" in result.stderr


@pytest.mark.parametrize("placed", [False, True])
@pytest.mark.parametrize("method", ["irmad", "index", "log-ratio", "flood"])
def test_pairs_fitted_one_by_one_get_the_maps_that_they_get_alone(cli, method, placed):
    options = ["--index", "nbr"] if method == "index" else ["--method", method]
    for number, name in enumerate("ab"):
        profile = {"transform": cut_at(500 * number, 0)}
        profile = profile if placed else {"crs": None, "transform": None}
        pair = [BEFORE, AFTER * np.array([1, 1, 1, 1 + 0.3 * number])[:, None, None]]
        if method in ("log-ratio", "flood"):
            pair = np.random.default_rng(number).gamma(8, 1 / 8, (2, *SHAPE))
            pair[1] *= np.where(CHANGED, 0.05, 1) * (1 + 2 * number)
        else:
            profile["names"] = ["blue", "green", "swir2", "nir"]
        for folder, pixels in zip(("before", "after"), pair, strict=True):
            write(f"{folder}/{name}.tif", pixels.astype("f4"), **profile)
    words = *BATCH, *options, *["--fit-by", "pair"] * placed, "--resume", "--json"
    assert [cli.ok(*words).json["written"] for _ in range(2)] == [2, 0]
    assert not tiles.report().get("figures")
    for name, tile in tiles.records().items():
        alone = cli.map("change", f"before/{name}", f"after/{name}", *options)
        assert_same(read(f"maps/{name}")[0], alone.codes)
        assert tile["figures"] == alone.report["figures"]
        assert ("fitted-by-tile" in codes_of(name)) != placed
    shared = *BATCH, *options, "--fit-by", "survey"
    cli.fails(*shared, "--resume", saying="--fit-by was")
    cli.ok(*shared, "--overwrite")
    assert tiles.report()["figures"]
    if method != "irmad":  # It takes a gain in half of the tiles for noise.
        assert "unlike-survey" in codes_of("a.tif") | codes_of("b.tif")


def test_a_clouded_pair_that_cannot_be_fitted_by_itself_does_not_fail(cli):
    for number, (name, side) in enumerate({"clear": 200, "scrap": 6, "cloud": 0}.items()):
        later, place = AFTER * 0, cut_at(500 * number, 0)
        later[:, :side, :side] = AFTER[:, :side, :side]
        write(f"before/{name}.tif", BEFORE, transform=place, nodata=0)
        write(f"after/{name}.tif", later, transform=place, nodata=0)
    cli.ok(*BATCH, "--fit-by", "pair")
    assert tiles.statuses() == {"clear.tif": "done", "cloud.tif": "empty", "scrap.tif": "done"}
    assert "too-few-pixels" in codes_of("scrap.tif") - codes_of("cloud.tif")


def test_fit_by_is_only_for_a_batch_of_images(cli):
    write("before/a.tif", BEFORE), write("after/a.tif", AFTER)
    alone = "change", "before/a.tif", "after/a.tif", "-o", "c.tif"
    cli.fails(*alone, "--fit-by", "pair", saying="is for a batch")
    for folder, codes in zip(("before", "after"), two_dates(SHAPE), strict=True):
        named_map(f"{folder}/a.tif", codes)
    cli.fails(*BATCH, "--fit-by", "pair", saying="is for images")


def test_real_floods_without_coordinates_are_mapped_as_well_in_a_batch(cli, real_data):
    floods = real_data / "floods"
    cli.ok("change", floods / "before", floods / "after", "--method", "flood", "--out-dir", "maps")
    assert pooled_ious(floods, lambda _, after: read(f"maps/{after.name}")[0] == 2)["All"] >= 0.46


@pytest.mark.parametrize("days", [("", ""), ("_20230501", "_20240501")], ids=["undated", "dated"])
def test_loose_band_files_are_one_scene(cli, days):
    for folder, pixels, day in zip(("before", "after"), (BEFORE, AFTER), days, strict=True):
        for name, band in zip(NAMES, pixels, strict=True):
            halves(band, f"{folder}/{{}}{day}_{name}.tif")
    cli.ok(*BATCH)
    assert len(tiles.records()) == 2 and (tiles.mosaic()[0] == whole(cli)).mean() > 0.998


def test_folders_of_loose_band_files_give_one_map(cli):
    for folder, pixels in (("before", BEFORE), ("after", AFTER)):
        for name, band in zip(NAMES, pixels, strict=True):
            write(f"{folder}/{name}.tif", band)
    assert (cli.map("change", "before", "after").codes == whole(cli)).mean() > 0.998


def test_folders_of_tiles_give_one_map_with_composite(cli):
    tiles.cut(BEFORE, 50, 50, "before"), halves(AFTER, "after/{}.tif")
    assert (cli.map(*BATCH[:3], "--composite").codes == whole(cli)).mean() > 0.998


def clouded_series():
    """Three dates, each with a gap of its own, and the median of their clear values."""
    dates = np.array([seen(seed) for seed in (2, 3, 4)])
    for number, pixels in enumerate(dates):
        pixels[:, 30 * number : 30 * number + 25] = 0
    return dates, np.nanmedian(np.where(dates, dates, np.nan), axis=0).astype("f4")


@pytest.mark.parametrize("names", [NAMES, None])
@pytest.mark.parametrize("options", [[], ["--period", "all"]])
def test_the_baseline_of_a_series_is_the_median_of_its_clear_values(cli, options, names):
    dates, median = clouded_series()
    for day, pixels in zip(DAYS, dates, strict=True):
        write(f"before/{day}.tif", pixels, names=names, nodata=0)
    later = write("2024-06-01.tif", AFTER, names=names)
    made = cli.map("change", "before", later, *options, "--magnitude", "found.tif")
    assert "median" in made.notes and not made.report["warnings"]
    whole(cli, median, AFTER, "--magnitude", "expected.tif")
    np.testing.assert_allclose(read("found.tif"), read("expected.tif"), rtol=0.02, atol=0.02)


def test_each_later_date_of_a_batch_is_compared_with_its_tiles_baseline(cli):
    dates, median = clouded_series()
    for day, pixels in zip(DAYS, dates, strict=True):
        halves(pixels, f"before/{{}}_{day}.tif", nodata=0)
    halves(seen(5), "after/{}_2024-05-01.tif"), halves(AFTER, "after/{}_2024-06-01.tif")
    cli.ok(*BATCH)
    may, june = (np.hstack([read(f"maps/{t}_2024-0{m}-01.tif")[0] for t in "we"]) for m in (5, 6))
    assert (may == 1).all() and (june == whole(cli, median)).mean() > 0.995
    cli.ok(*BATCH[:-1], "medians", "--period", "all")
    assert tiles.statuses("medians") == {"e.tif": "done", "w.tif": "done"}


def test_series_whose_names_tell_nothing_of_their_tiles_are_kept_apart(cli):
    for folder, year in (("before", 2023), ("after", 2024)):
        for month, left in product((5, 6), (0, 60)):
            pixels = seen(year + month, changed=folder == "after")[..., left : left + 60]
            name = f"{folder}/scene_{year}-0{month}-01_{100 * month + left}.tif"
            write(name, pixels, transform=cut_at(0, left), names=NAMES)
    cli.ok(*BATCH, "--period", "all")
    assert len(tiles.records()) == 2 and ((tiles.mosaic()[0] == 2) == CHANGED).mean() > 0.98


def test_a_baseline_that_holds_the_later_date_is_warned_of(cli):
    for seed, day in enumerate(DAYS):
        write(f"before/{day}.tif", seen(seed))
    later = write("2023-06-15.tif", AFTER)
    assert "give only earlier dates" in cli.map("change", "before", later, "--quiet").notes


def test_a_period_without_a_series_is_refused(cli):
    dates = write("b.tif", BEFORE), write("a.tif", AFTER)
    cli.fails("change", *dates, "--period", "all", "-o", "c.tif", saying="--period is for a series")


@pytest.mark.parametrize("batch", [False, True])
def test_products_make_a_baseline_without_their_clouds(cli, batch):
    bands, _ = products.ground()
    qa = np.full((48, 72), products.CLEAR)
    qa[5:15, 5:25] = products.CLOUD
    cloudy = {name: np.where(qa == products.CLOUD, 8000, band) for name, band in bands.items()}
    earlier = (
        products.landsat(cloudy, date="20220501", qa=qa),
        products.landsat(bands, date="20220601"),
    )
    for folder, own in (("before", earlier), ("after", [products.landsat(bands)])):
        os.mkdir(folder)
        for path in own:
            shutil.move(path, folder)
    if batch:
        cli.ok(*BATCH)
    codes = (
        read(*Path("maps").glob("*.tif")) if batch else cli.map("change", "before", "after").codes
    )
    assert (codes == 1).all()


@pytest.mark.parametrize("batch", [False, True])
def test_a_baseline_of_band_files_is_masked_by_each_dates_own_mask(cli, batch):
    dates, median = clouded_series()
    for folder, days, own in (("before", DAYS, dates), ("after", ["2024-06-01"], [AFTER])):
        for day, pixels in zip(days, own, strict=True):
            planes = *np.where(pixels, pixels, 9000), (pixels[0] == 0).astype("u1")
            for name, plane in zip([*NAMES, "cloud"], planes, strict=True):
                halves(plane, f"{folder}/{{}}_{day}_{name}.tif")
    options = "--mask-band", "cloud", "--mask-keep", 0
    if batch:
        cli.ok(*BATCH, *options)
    codes = tiles.mosaic()[0] if batch else cli.map(*BATCH[:3], *options).codes
    assert (codes == whole(cli, median)).mean() > 0.995


def test_a_stack_of_dates_is_the_baseline_of_a_single_date(cli):
    dates, median = clouded_series()
    names = [f"{name}_{day}" for day in DAYS for name in NAMES]
    stack = write("stack.tif", np.concatenate(dates), names=names, nodata=0)
    codes = cli.map(
        "change", stack, write("later.tif", AFTER, names=NAMES), "--period", "all"
    ).codes
    assert (codes == whole(cli, median)).mean() > 0.998


def test_an_area_may_leave_out_some_of_the_earlier_tiles(cli):
    tiles.cut(BEFORE, 96, 40, "before"), halves(AFTER, "after/{}.tif")
    (left, top), (right, bottom) = cut_at(0, 42) * (0, 0), cut_at(96, 78) * (0, 0)
    area = "--aoi", f"{left},{bottom},{right},{top}"
    cli.ok(*BATCH, *area)
    assert (tiles.mosaic()[0] == whole(cli, BEFORE, AFTER, *area)).mean() > 0.99


def test_the_newest_comparison_with_a_baseline_shows(cli):
    names = {"names": ["blue", "green", "swir2", "nir"]}
    for seed, day in enumerate(DAYS):
        halves(seen(seed), f"before/{{}}_{day}.tif", **names)
    halves(seen(5), "after/{}_2024-05-01.tif", **names)
    words = *BATCH, "--index", "nbr", "--overlap", "newest", "--resume"
    cli.ok(*words)
    assert (tiles.mosaic() == 1).all()
    halves(AFTER, "after/{}_2024-06-01.tif", **names)
    assert cli.ok(*words, "--json").json["written"] == 2
    assert ((tiles.mosaic()[0] == 2) == CHANGED).mean() > 0.97
    cli.fails(*BATCH, "--overlap", "newest", "--resume", saying="--index was")


@pytest.mark.parametrize("name", ["taizhou", "ottawa", "yellow-river"])
def test_real_pairs_in_two_tilings_give_the_uncut_map(cli, real_data, name):
    pair = [read(real_data / "change" / name / f"{date}.tif") for date in ("before", "after")]
    tiles.cut(pair[0], 130, 130, "before"), tiles.cut(pair[1], 80, 80, "after")
    cli.ok(*BATCH)
    assert (tiles.mosaic()[0] == whole(cli, *pair)).mean() > 0.99
