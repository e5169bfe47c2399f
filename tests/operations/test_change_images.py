"""`change` on two images, against simulations with known change and against real pairs."""

from pathlib import Path

import numpy as np
import pytest
from scipy import linalg, ndimage
from sklearn.metrics import cohen_kappa_score
from support import products, tiles
from support.radar import polsar_source
from support.rasters import cut_at, landscape, read, tiled, write

import rsclust
from rsclust.algorithms.change import fit_irmad

SHAPE = (200, 200)
GROUND = landscape(SHAPE, classes=6, bands=4, noise=150).pixels.astype(float)
NAMES = ["blue", "green", "red", "nir"]


def square(share):
    side, where = int(SHAPE[0] * share**0.5), np.zeros(SHAPE, bool)
    where[20 : 20 + side, 30 : 30 + side] = True
    return where


def optical(share=0.1, bands=4):
    """Two draws of noise, a gain and an offset."""
    noise = np.random.default_rng(0).normal(0, 30, (2, *GROUND.shape))
    later = GROUND + square(share) * np.array([500, -400, 600, -900])[:, None, None]
    pair = GROUND + noise[0], 1.3 * (later + noise[1]) + 250
    return [date[:bands].astype("uint16") for date in pair]


def radar(factor=1.0, looks=4, blur=0):
    """Power, in which the later date is `factor` times the earlier."""
    waves = np.random.default_rng(0).normal(size=(2, 2 * looks, *SHAPE))
    waves = ndimage.gaussian_filter(waves, (0, 0, blur, blur))
    before, after = np.square(waves / waves.std()).mean(axis=1) * (GROUND[0] / 9000) ** 2
    return before.astype("f4"), (after * factor).astype("f4")


def files(pair, **profile):
    return write("before.tif", pair[0], **profile), write("after.tif", pair[1], **profile)


def kappa(codes, truth):
    return cohen_kappa_score(np.asarray(codes).ravel() > 1, truth.ravel())


@pytest.mark.parametrize("bands", [1, 2, 4])
@pytest.mark.parametrize("share", [0, 0.005, 0.4])
def test_irmad_finds_rare_and_common_change_and_none_in_noise(share, bands):
    codes = rsclust.change(*optical(share, bands))
    assert kappa(codes, square(share)) > 0.9 if share else (codes > 1).mean() < 0.001


@pytest.mark.parametrize(("looks", "blur"), [(1, 0), (4, 0), (4, 1), (30, 0)])
@pytest.mark.parametrize("share", [0, 0.005, 0.4])
def test_the_log_ratio_finds_rare_and_common_change_and_none_in_speckle(share, looks, blur):
    codes = rsclust.change(*radar(np.where(square(share), 0.1, 1.4), looks, blur))
    assert any("like radar speckle" in note for note in codes.notes)
    assert kappa(codes, square(share)) > 0.75 if share else (codes > 1).mean() < 0.001


@pytest.mark.parametrize("share", [0.01, 0.05, 0.2])
@pytest.mark.parametrize("decibels", [8, 16])
def test_the_mapped_area_is_about_right_where_unchanged_ground_drifts(share, decibels):
    rng = np.random.default_rng(1)
    fields = ndimage.gaussian_filter(rng.normal(size=(2, *SHAPE)), (0, 5, 5))
    patches, drift = fields / fields.std()
    truth = patches > np.quantile(patches, 1 - share)
    codes = rsclust.change(*radar(10 ** ((0.4 * drift**3 / 3 - decibels * truth) / 10)))
    assert (codes > 1).sum() == pytest.approx(truth.sum(), rel=0.1, abs=0.003 * truth.size)


@pytest.mark.parametrize("times", [2, 2.5, 4, 8])
@pytest.mark.parametrize("side", [20, 45, 70])
def test_strong_change_does_not_hide_a_weaker_kind(times, side):
    strength = square(0.05).astype(float)
    strength[110 : 110 + side, 100 : 100 + side] = times
    noise = np.random.default_rng(0).normal(0, 30, (2, *GROUND.shape))
    later = GROUND + strength * np.array([200, 150, 250, 300])[:, None, None]
    codes = rsclust.change((GROUND + noise[0]).astype("f4"), (later + noise[1]).astype("f4"))
    assert kappa(codes, strength > 0) > 0.92


def test_a_small_cloud_does_not_hide_weaker_change():
    before, after = optical()
    after[:, -12:, -12:] = 30_000
    assert (rsclust.change(before, after)[square(0.1)] == 2).mean() > 0.95


def test_a_flood_that_covers_most_of_the_scene_is_still_the_change():
    assert kappa(rsclust.change(*radar(np.where(square(0.65), 0.1, 1))), square(0.65)) > 0.95


def test_identical_dates_and_constant_or_repeated_bands_show_only_real_change():
    before, after = (np.stack([d[0], d[0], d[1], d[1] * 0 + 7]) for d in optical())
    assert kappa(rsclust.change(before, after), square(0.1)) > 0.95
    assert (rsclust.change(before, before) == 1).all()
    assert (rsclust.change(*radar()[:1] * 2, rsclust.Reading(radar="power")) == 1).all()


def test_the_variates_are_those_of_the_generalised_eigenproblem():
    sample = np.concatenate(optical(0)).reshape(8, -1).astype(float)
    fit, cov = fit_irmad(sample, np.zeros(8)), np.cov(sample)
    explained = cov[:4, 4:] @ np.linalg.solve(cov[4:, 4:], cov[4:, :4])
    expected = np.sqrt(linalg.eigvalsh(explained, cov[:4, :4]))[::-1]
    np.testing.assert_allclose(1 - fit.correlations, 1 - expected, rtol=0.1)
    np.testing.assert_allclose(np.cov(fit.weights @ sample), np.eye(4), atol=0.1)


@pytest.mark.parametrize("scale", ["power", "amplitude", "db"])
def test_radar_tells_darker_from_brighter_and_writes_decibels(cli, scale):
    factor = np.where(square(0.1), 0.1, 1) * np.where(square(0.1)[::-1], 10, 1)
    power = np.array(radar(factor))
    stored = {"power": power, "amplitude": power**0.5, "db": 10 * np.log10(power)}[scale]
    made = cli.map("change", *files(stored), "--radar", scale, "--magnitude", "size.tif")
    assert (made.codes == np.select([factor < 1, factor > 1], [2, 3], 1)).mean() > 0.99
    weights = np.outer(*[[1.0, 2, 3, 2, 1]] * 2)
    sums = [
        ndimage.convolve(plane, weights, mode="constant")
        for plane in (10 * np.log10(power[1] / power[0]), np.ones(SHAPE))
    ]
    expected = sums[0] / sums[1] - made.report["figures"]["unchanged_level_db"]
    np.testing.assert_allclose(read("size.tif")[0], expected, atol=0.002)


def test_a_given_threshold_and_window_are_used(cli):
    options = "--threshold", 2.5, "--window", 1, "--magnitude", "size.tif"
    made = cli.map("change", *files(optical(0)), *options)
    assert ((made.codes == 2) == (read("size.tif")[0] > 2.5)).all()
    assert np.square(read("size.tif")).mean() == pytest.approx(4, rel=0.1)  # A chi-square.


@pytest.mark.parametrize("pair", [optical(), radar()], ids=["optical", "radar"])
def test_gaps_are_nodata_and_their_values_reach_no_neighbour(cli, pair):
    gap, maps = square(0.05)[::-1, ::-1], []
    for nodata, size in ((60_000, 512), (np.nan, 16)):
        after = np.where(gap, nodata, pair[1]).astype("f4")
        paths = files([pair[0], after.astype("f4")], nodata=60_000, **tiled(32))
        options = "--magnitude", f"{size}.tif", "--block-size", size
        maps.append(cli.map("change", *paths, *options).codes)
    assert ((maps[0] == 0) == gap).all() and (maps[0] == maps[1]).all()
    assert (maps[0][ndimage.binary_dilation(gap, iterations=3)] <= 1).all()
    np.testing.assert_array_equal(read("512.tif"), read("16.tif"))
    assert (np.isnan(read("16.tif")[0]) == gap).all()


def test_products_of_two_sensors_pair_by_meaning_and_cloud_is_nodata(cli):
    bands, _ = products.ground()
    qa = np.full((48, 72), products.CLEAR)
    qa[5:15, 5:25] = products.CLOUD
    cloudy = {name: np.where(qa == products.CLOUD, 8000, band) for name, band in bands.items()}
    dates = products.landsat(bands, "LT05", "20100615"), products.landsat(cloudy, qa=qa)
    assert (cli.map("change", *dates).codes == (qa == products.CLEAR)).all()


def test_bands_pair_by_name_and_grids_by_coordinates(cli):
    before, after = optical()
    write("before.tif", before, names=NAMES)
    write("after.tif", after[[3, 2, 0], 10:], names=["nir", "red", "blue"], transform=cut_at(10, 0))
    made = cli.map("change", "before.tif", "after.tif")
    assert "only before.tif has it: band green" in made.notes and "another extent" in made.notes
    assert not made.codes[:10].any() and kappa(made.codes[10:], square(0.1)[10:]) > 0.95


@pytest.mark.parametrize("options", [[], ["--radar", "amplitude"], ["--method", "log-ratio"]])
def test_zeros_in_a_radar_picture_are_dark(cli, options):
    before, after = ((date**0.5 * 300).clip(0, 255).astype("uint8") for date in radar())
    after[:40] = 0
    codes = cli.map("change", *files([before, after], crs=None), *options).codes
    assert codes.all() and (codes[:40] == 2).all()
    declared = cli.map("change", *files([before, after], crs=None), *options, "--nodata", 0)
    assert not declared.codes[:40].any()


def test_a_polsar_matrix_is_compared_by_its_powers(cli):
    made = cli.map("change", polsar_source("before"), polsar_source("after"))
    assert made.report["method"] == "log-ratio" and made.codes.max() == 1


def test_a_batch_gives_about_the_whole_scenes_map_and_resumes(cli):
    for name, date in zip(("before", "after"), optical(), strict=True):
        tiles.cut(date, 200, 100, name)
    words = "change", "before", "after", "--out-dir", "maps", "--resume", "--json"
    assert [cli.ok(*words).json["written"] for _ in range(2)] == [2, 0]
    assert tiles.report()["method"] == "irmad"
    assert (read(Path("maps/mosaic.vrt"))[0] == rsclust.change(*optical())).mean() > 0.999
    cli.fails(*words, "--threshold", 9, saying="--threshold was not given")


def test_doubtful_pairs_are_warned_of(cli):
    def notes(pair, *options):
        return cli.map("change", *files(pair), "--quiet", *options).notes

    assert "dB darker" in notes(radar(0.2))
    assert "--window 11" in notes(radar(looks=1, blur=2))
    assert "speckle" in notes(radar(), "--radar", "power", "--method", "irmad")
    assert "hardly resemble" in notes(np.random.default_rng(0).normal(size=(2, 3, *SHAPE)))
    assert not notes(optical())


def test_pairs_that_cannot_be_compared_are_refused(cli):
    def refused(before, after, *options, saying, names=(None, None)):
        dates = write("a.tif", before, names=names[0]), write("b.tif", after, names=names[1])
        cli.fails("change", *dates, *options, "-o", "out.tif", saying=saying)

    (before, after), power = optical(), radar()
    refused(before, after[:3], saying="cannot be paired")
    refused(*power, names=(["VV_power"], ["HH_power"]), saying="cannot be paired")
    refused(power[0], after, names=(["VV_power"], None), saying="one kind")
    refused(np.stack(power), after[:2], names=(["VV_power", "red"], None), saying="radar and other")
    refused(
        *[np.stack(power)] * 2, names=[["VV_power_1", "VV_power_2"]] * 2, saying="several dates"
    )
    refused(before, after, "--method", "log-ratio", names=(NAMES, NAMES), saying="is for radar")
    refused(*np.log(power), "--method", "log-ratio", saying="--radar db")
    refused(before[:, :8, :8], after[:, :8, :8], saying="too few")
    halves = np.where(square(0.2), np.nan, before), np.where(square(0.2), after, np.nan)
    refused(*halves, saying="clear on both dates")
    refused(before, after, "--window", 4, saying="odd")


@pytest.mark.parametrize(
    ("name", "least"), [("taizhou", 0.94), ("ottawa", 0.925), ("yellow-river", 0.815)]
)
def test_the_defaults_on_real_pairs(cli, real_data, name, least):
    folder = real_data / "change" / name
    codes = cli.map("change", folder / "before.tif", folder / "after.tif").codes
    labels = read(folder / "labels.tif")[0]
    assert codes.all() and kappa(codes[labels > 0], labels[labels > 0] == 2) >= least
    assert (codes[labels > 0] > 1).sum() == pytest.approx((labels == 2).sum(), rel=0.1)
