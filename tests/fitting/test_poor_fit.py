"""A model that does not fit the imagery is refused or doubted, and one that does is left alone."""

import json
from pathlib import Path

import numpy as np
import pytest
import rasterio
import rasterio.warp
from support.fit_trials import Ground, as_released, verdict
from support.rasters import CRS, TRANSFORM, cut_at, read, write
from support.tiles import cut, records, report

import rsclust
from rsclust.model.file import model_id

WATER, FOREST, TOWN = 1, 2, 3
FAR_AWAY = cut_at(5000, 5000)
ALLOW = rsclust.Suitability(allow_poor_fit=True)
TRUTH = np.full((200, 200), FOREST, "uint8")
TRUTH[:50], TRUTH[150:, 150:] = WATER, TOWN


def scenery(truth=TRUTH, seed=0):
    """Tight water and forest, and a town that is rare and varied."""
    means = np.array([[0] * 4, [1300, 1250, 1200, 1150], [1300, 1500, 1300, 4000], [2600] * 4])
    noise = np.random.default_rng(seed).normal(size=(4, *truth.shape))
    pixels = np.moveaxis(means[truth], -1, 0) + noise * np.array([0, 15, 60, 350])[truth]
    return pixels.astype("float32")


def dry_season():
    """Most of the forest looks like the town, so no pixel is unfamiliar."""
    truth = TRUTH.copy()
    truth[50:, :150] = TOWN
    return scenery(truth, seed=1)


UNLIKE = scenery(np.full((60, 60), WATER)) - 1000


@pytest.fixture
def model(cli):
    labels = write("labels.tif", TRUTH, nodata=0)
    return cli.map("maxlik", write("scene.tif", scenery()), "--training", labels).model_path


@pytest.mark.parametrize("released", [False, True])
def test_a_gross_mismatch_is_refused_unless_allowed(cli, model, released):
    if released:
        rsclust.save_model(as_released(rsclust.load_model(model)), model := "old.json")
    other = write("other.tif", UNLIKE, transform=FAR_AWAY)
    cli.fails("apply", model, other, "-o", "out.tif", saying=["other.tif", "--allow-poor-fit"])
    mapped = cli.map("apply", model, other, "--allow-poor-fit", "--quiet")
    assert "Warning: Poor fit" in mapped.notes and mapped.report["model_fit"]["gross"]
    with pytest.raises(rsclust.InputError, match="--allow-poor-fit"):
        rsclust.predict(model, UNLIKE)
    with pytest.warns(rsclust.RsclustWarning, match="Poor fit"):
        assert (rsclust.predict(model, UNLIKE, ALLOW) == read(mapped.path)[0]).all()


@pytest.mark.parametrize("fitting", [False, True])
def test_in_a_batch_that_tile_fails_and_can_be_allowed_later(cli, model, fitting):
    cut(scenery(), 100, 100)
    start = ("kmeans", "-k", 3) if fitting else ("apply", model)
    line = (*start, "tiles", "--out-dir", "maps", "--resume")
    cli.ok(*line)
    write("tiles/other.tif", UNLIKE, transform=FAR_AWAY)
    write("tiles/sound.tif", scenery(seed=2), transform=cut_at(900, 900))
    result = cli(*line)
    assert result.status == 1 and "--allow-poor-fit" in result.stderr
    assert not Path("maps/other.tif").exists() and Path("maps/sound.tif").exists()
    assert "Poor fit: in other.tif," in cli.ok(*line, "--allow-poor-fit").stderr
    assert json.loads(cli.ok(*line, "--json").stdout)["written"] == 0


def test_the_option_is_refused_where_nothing_is_judged(cli, model):
    cli.fails("kmeans", "scene.tif", "-o", "out.tif", "--allow-poor-fit", saying="--allow-poor-fit")
    with pytest.raises(TypeError, match="Suitability"):
        rsclust.fit("scene.tif", rsclust.KMeans(), ALLOW)


def assert_town_took_over(document):
    town = document["class_shares"][TOWN - 1]
    assert (town["in_fit"], town["here"]) == pytest.approx((1 / 16, 10 / 16), abs=0.05)
    words = f"from a share of {town['in_fit']:.0%} in the fit to {town['here']:.0%}"
    assert sum(words in warning for warning in document["warnings"]) == 1


def test_a_class_that_takes_over_the_fitted_ground_is_a_warning(cli, model):
    result = cli.ok("apply", model, write("dry.tif", dry_season()), "-o", "out.tif")
    document = json.loads(Path("out.report.json").read_bytes())
    assert_town_took_over(document)
    assert document["model_fit"]["unfamiliar_share"] < 0.05
    assert "In the fit" in result.stdout and "In the fit" in Path("out.report.html").read_text(
        "utf-8"
    )
    for imagery in ("dry.tif", dry_season()):
        with pytest.warns(rsclust.RsclustWarning, match="from a share of"):
            rsclust.predict(model, imagery)
    apart = cli.map("apply", model, "dry.tif", "--threads", 2, "--block-size", 32)
    assert apart.report["model_fit"] == document["model_fit"]


@pytest.mark.parametrize("side", [100, 25])
def test_tiles_show_it_together_however_small(cli, model, side):
    cut(dry_season(), side, side)
    result = cli.ok("apply", model, "tiles", "--out-dir", "maps")
    assert_town_took_over(report())
    assert "In the fit" in result.stdout and "In the fit" in Path("maps/report.html").read_text(
        "utf-8"
    )


def test_the_fitted_ground_is_found_in_another_crs(cli, model):
    shifted = "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=400000 +datum=WGS84"
    (x,), (y,) = rasterio.warp.transform(CRS, shifted, [TRANSFORM.c], [TRANSFORM.f])
    transform = rasterio.Affine(TRANSFORM.a, 0, x, 0, TRANSFORM.e, y)
    dry = write("dry.tif", dry_season(), crs=shifted, transform=transform)
    assert_town_took_over(cli.map("apply", model, dry).report)


def test_crops_other_ground_and_a_like_date_earn_no_warning(cli, model):
    sound = [
        write("town.tif", scenery()[:, 150:, 150:], transform=cut_at(150, 150)),
        write("later.tif", scenery(seed=3)[:, 150:, 150:], transform=cut_at(150, 150)),
        write("masked.tif", np.where(TRUTH == TOWN, scenery(seed=3), np.nan)),
        write("elsewhere.tif", dry_season(), transform=FAR_AWAY),
        scenery()[:, 150:, 150:],
        scenery(np.where(np.indices(TRUTH.shape)[1] < 50, WATER, TOWN)),
    ]
    assert [verdict(rsclust.load_model(model), each) for each in sound] == ["passed"] * len(sound)


def test_a_slightly_brighter_date_is_doubted_only_if_places_change_class(cli):
    ramp = np.linspace(1000, 2000, 200, dtype="float32") * np.ones((2, 200, 1), "float32")
    for classes, doubted in ((2, False), (8, True)):
        fitted = cli.map("kmeans", write("first.tif", ramp), "-k", classes)
        later = cli.map("apply", fitted.model_path, write("later.tif", ramp + 80))
        assert later.report["model_fit"]["brightness_shift"] > 0.25
        assert ((later.codes == fitted.codes).mean() < 0.9) == doubted
        assert ("Poor fit" in later.notes) == doubted
    assert "0.28 standard deviations brighter" in later.notes and "outliers" not in later.notes


def test_a_like_scene_of_many_bands_passes():
    first, second = np.random.default_rng(0).normal(1000, 50, (2, 400, 16, 16)).astype("float32")
    first[:, :8] += 500
    second[:, :8] += 500
    model = rsclust.fit(write("first.tif", first), rsclust.KMeans(classes=2))
    assert verdict(model, write("second.tif", second, transform=FAR_AWAY)) == "passed"


def test_a_cover_between_the_classes_is_doubted_though_it_has_no_outliers(cli):
    pixels = scenery(np.where(TRUTH == WATER, WATER, FOREST))
    pixels[:, 150:] = pixels[:, 150:] * 1.6
    model = cli.map("kmeans", write("first.tif", pixels), "-k", 2).model_path
    other = write("other.tif", pixels[:, 100:140] * 1.3, transform=FAR_AWAY)
    mapped = cli.map("apply", model, other, "--allow-poor-fit")
    assert mapped.report["model_fit"]["unfamiliar_share"] < 0.05
    assert "past the edge of the values" in mapped.notes and "outliers" not in mapped.notes


def test_tiles_that_move_in_opposite_ways_still_give_a_reason(cli):
    truth = np.where(np.indices((60, 120))[1] < 60, FOREST, WATER)
    fitted = cli.map("kmeans", write("first.tif", scenery(truth)), "-k", 2)
    cut(scenery(truth[:, ::-1]), 60, 60)
    assert (
        "from a share of 0%" in cli.ok("apply", fitted.model_path, "tiles", "--out-dir", "m").stderr
    )


def test_a_trace_of_haze_on_a_uniform_scene_is_not_refused():
    lake = scenery(np.full((60, 60), WATER))
    assert verdict(rsclust.fit(lake, rsclust.KMeans(classes=3)), lake + 140) == "warned"


def test_a_tile_of_a_rare_cover_in_the_fit_is_not_flagged(cli):
    pixels = scenery(np.full((200, 200), FOREST))
    pixels[:, :20, :20] = np.random.default_rng(0).uniform(0, 9000, (4, 20, 20))
    cut(pixels, 20, 20)
    assert "Poor fit" not in cli.ok("kmeans", "tiles", "-k", 2, "--out-dir", "maps").stderr
    assert all(tile["model_fit"] for tile in records().values())


def test_the_survey_is_no_part_of_the_id_and_is_checked(cli, model):
    loaded = rsclust.load_model(model)
    assert model_id(as_released(loaded)) == model_id(loaded)
    document = json.loads(Path(model).read_bytes())
    document["model"]["provenance"]["survey"]["sites"][0]["codes"].pop()
    Path("bad.json").write_text(json.dumps(document))
    cli.fails("apply", "bad.json", "scene.tif", "-o", "out.tif", saying="damaged")


@pytest.mark.parametrize("method", ["tssfc", "maxlik", "kmeans 6"])
def test_a_model_of_brazil_is_refused_in_slovenia(real_data, method):
    fitted = Ground("rstoolbox-sentinel2", Path()).fit(method)
    slovenia = np.delete(read(real_data / "scenes/slovenia/one_date.tif"), 10, axis=0)
    assert verdict(fitted, slovenia) == verdict(as_released(fitted), slovenia) == "refused"


@pytest.mark.parametrize("method", ["kmeans 2", "kmeans 30", "tssfc"])
@pytest.mark.parametrize("name", ["rstoolbox-sentinel2", "potsdam"])
def test_real_crops_pass_and_spoilt_copies_do_not(real_data, name, method):
    ground = Ground(name, Path())
    fitted = ground.fit(method)
    for crop in ground.crops(fitted, 3):
        assert verdict(fitted, ground.written(*crop)) == verdict(fitted, crop[0]) == "passed"
    assert "passed" not in [verdict(fitted, ground.written(copy)) for copy in ground.spoilt()]


def test_other_dates_of_the_fitted_ground_are_not_refused(real_data):
    pair = real_data / "change/taizhou"
    fitted = rsclust.fit(pair / "before.tif", rsclust.KMeans(classes=4))
    assert verdict(fitted, pair / "after.tif") == "warned"
    series = read(real_data / "scenes/slovenia/image.tif")
    for first, second in [(3, 4), (24, 25), (45, 46), (53, 54), (59, 60)]:
        fitted = rsclust.fit(write("first.tif", series[first]), rsclust.KMeans(classes=4))
        assert verdict(fitted, write("second.tif", series[second])) != "refused"


@pytest.mark.parametrize("method", [("maxlik", "--context", 7), ("forest",), ("tssfc",)])
def test_class_shares_are_those_of_the_maps_where_neighbours_have_a_say(cli, method):
    def noisy(name, seed):
        """Under 1,024 pixels, so every one is a check point."""
        return write(name, np.random.default_rng(seed).normal(truth, 1, (2, 30, 30)).astype("f4"))

    truth = np.where(np.indices((30, 30))[1] < 8, 1, 2).astype("uint8")
    fitted = cli.map(*method, noisy("first.tif", 0), "--training", write("truth.tif", truth))
    later = cli.map("apply", fitted.model_path, noisy("later.tif", 1))
    for key, made in (("in_fit", fitted), ("here", later)):
        shares = [entry[key] for entry in later.report["class_shares"]]
        assert shares == pytest.approx([(made.codes == code).mean() for code in (1, 2)], abs=1e-4)

    loaded = rsclust.load_model(fitted.model_path)
    cli.ok(*method, "first.tif", "--training", "truth.tif", "--out-dir", "maps")
    assert rsclust.load_model("maps/model.json").provenance.survey == loaded.provenance.survey
    document = json.loads(Path(fitted.model_path).read_bytes())
    survey = document["model"]["provenance"]["survey"]
    del survey["with_neighbours"]  # As 0.2.0 wrote it.
    site, pixels = survey["sites"][0], read("first.tif").reshape(2, -1)
    alone = loaded.rule.label(loaded.recipe.project(pixels[:, site["positions"]].copy()))
    site["codes"] = np.array(loaded.cluster_codes)[alone].tolist()
    Path("old.json").write_text(json.dumps(document))
    again = cli.map("apply", "old.json", write("again.tif", read("first.tif") + 0.01))
    for entry in again.report["class_shares"]:
        assert entry["here"] == pytest.approx((again.codes == entry["code"]).mean(), abs=1e-4)
        assert entry["in_fit"] == pytest.approx(entry["here"], abs=0.02)
