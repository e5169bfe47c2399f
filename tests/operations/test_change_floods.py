"""`change --method flood`, and calibrated backscatter in `log-ratio`."""

import numpy as np
import pytest
from scipy import ndimage
from support import tiles
from support.floods import pooled_ious
from support.rasters import read, tiled, write

import rsclust
from rsclust.kernels.powers import add_logarithms

SIDE = 200
DRY, FLOODED, LASTING = 1, 2, 3
FLOOD = "--method", "flood"
pytestmark = pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning")


def ground(share, lake=0.0):
    """A square flood in one corner, and a lake along the far edge."""
    truth, side = np.full((SIDE, SIDE), DRY), round(SIDE * share**0.5)
    truth[:side, :side] = FLOODED
    truth[SIDE - round(SIDE * lake) :] = LASTING
    return truth


def decibels(truth, looks=4.4, blur=0, seed=0):
    """VV of fields that differ by 1.5 dB, and of water."""
    rng = np.random.default_rng(seed)
    land = np.kron(rng.normal(-9, 1.5, (10, 10)).clip(-12), np.ones((20, 20)))
    dates = np.array([np.where(wet, -21, land) for wet in (truth == LASTING, truth != DRY)])
    waves = rng.normal(size=(2, round(2 * looks), SIDE, SIDE))
    waves = ndimage.gaussian_filter(waves, (0, 0, blur, blur))
    return (dates + 10 * np.log10(np.square(waves / waves.std()).mean(axis=1))).astype("f4")


def stored(dates, kind):
    """The two arrays and their --radar. Where there is no calibration, the dates' gains differ."""
    gains = np.array([1, 1.4], "f4")[:, None, None]
    if kind == "calibrated":
        return *dates, "db"
    if kind == "numbers":
        return *(gains * 500 * 10 ** (dates / 20)).astype("uint16"), "amplitude"
    if kind == "unknown":
        return *(gains * 10 ** (dates / 10)), None
    greys = (dates + 32) * 5 if kind == "stretched" else 250 * 10 ** (dates / 20)
    return *(gains * greys).clip(1, 255).astype("uint8"), None


def mapped(before, after, radar, method="flood", **options):
    return rsclust.change(
        before, after, rsclust.Reading(radar=radar), rsclust.Change(method=method, **options)
    )


def iou(codes, truth, code):
    found, real = np.asarray(codes) == code, truth == code
    return (found & real).sum() / (found | real).sum()


KINDS = "calibrated", "numbers", "unknown", "stretched", "amplitude picture"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("share", "lake"), [(0.005, 0), (0.05, 0.2), (0.5, 0.1), (0.9, 0)])
def test_a_flood_of_any_size_is_told_from_lasting_water(kind, share, lake):
    truth = ground(share, lake)
    codes = mapped(*stored(decibels(truth), kind))
    assert iou(codes, truth, FLOODED) > 0.8
    assert iou(codes, truth, LASTING) > 0.9 if lake else (codes == LASTING).mean() < 0.01


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("looks", "blur"), [(1, 0), (4.4, 0), (4.4, 1), (30, 0)])
def test_speckle_and_a_gain_are_no_water_and_no_change(kind, looks, blur):
    pair = stored(decibels(ground(0), looks, blur), kind)
    codes = mapped(*pair)
    assert (codes == FLOODED).mean() < 0.005 and (codes == LASTING).mean() < 0.005
    assert (mapped(*pair, "log-ratio") > 1).mean() < 0.005


@pytest.mark.parametrize("looks", [1, 2, 4.4])
@pytest.mark.parametrize("kind", ["stretched", "amplitude picture"])
def test_the_log_ratio_tells_a_picture_of_decibels_and_still_finds_its_change(kind, looks):
    truth = ground(0.05)
    before, after, _ = stored(decibels(truth, looks), kind)
    for radar in (None, "amplitude"):
        codes = mapped(before, after, radar, "log-ratio")
        is_told = any("picture of decibels" in note for note in codes.notes)
        assert is_told == (kind == "stretched" and not radar)
        assert radar or iou(codes, truth, FLOODED) > 0.85


@pytest.mark.parametrize("kind", KINDS)
def test_a_lake_alone_is_lasting_water_and_no_flood(kind):
    truth = ground(0, lake=0.3)
    codes = mapped(*stored(decibels(truth), kind))
    assert iou(codes, truth, LASTING) > 0.95 and (codes == FLOODED).mean() < 0.005


def test_calibrated_backscatter_needs_no_dry_ground():
    for truth in (ground(1), ground(0, lake=1)):
        assert (mapped(*decibels(truth), "db") == truth).mean() > 0.999
    assert (mapped(*decibels(ground(1)), "db", "log-ratio") == 2).mean() > 0.97


@pytest.mark.parametrize("kind", ["calibrated", "numbers"])
def test_a_calmer_lake_a_harvest_and_a_brighter_field_are_no_flood(kind):
    truth, patch = ground(0, lake=0.3), ground(0.1) == FLOODED
    before, after = decibels(truth)
    calmer = before + 3 * (truth == LASTING), after - 2 * (truth == LASTING)
    harvest = before + 5 * patch, after
    before, after = decibels(ground(0))
    for dates in (calmer, harvest, (before, after + 9 * patch)):
        assert (mapped(*stored(np.array(dates), kind)) == FLOODED).mean() < 0.02


@pytest.mark.parametrize(("share", "step"), [(0.3, -2), (0.1, 9), (0.3, 9)])
def test_uncalibrated_land_of_which_a_part_changes_a_little_or_brightens_is_dry(share, step):
    dates = np.random.default_rng(0).normal(-9, 1, (2, SIDE, SIDE))
    dates[1] += step * (ground(share) == FLOODED)
    codes = mapped(*stored(dates, "numbers"))
    assert (codes == DRY).all() and any("none was found" in note for note in codes.notes)


def test_identical_and_even_pictures_have_no_flood():
    picture = stored(decibels(ground(0.2)), "stretched")[1]
    assert not (mapped(picture, picture, None) == FLOODED).any()
    even = np.full((SIDE, SIDE), 90, "uint8")
    assert (mapped(even, even, None) == DRY).all()


def test_each_channel_has_its_own_level_of_water(cli):
    truth = ground(0.2, 0.1)
    for name, date in zip("ab", decibels(truth), strict=True):
        write(f"{name}.tif", np.array([date, date - 7]), names=["VV", "VH"])
        write(f"{name}1.tif", date - 7)
        write(f"{name}3.tif", np.array([date] * 3))
    for bands in ("VV", "VH", "VV,VH"):
        made = cli.map("change", "a.tif", "b.tif", *FLOOD, "--bands", bands)
        assert (made.codes == truth).mean() > 0.99
    assert made.report["change"]["pixels"] == (made.codes == FLOODED).sum()
    unnamed = "change", "a1.tif", "b1.tif", *FLOOD, "--radar", "db"
    notes = cli.map(*unnamed).notes
    assert "taken for VV" in notes and "as dark as water" in notes
    assert (cli.map(*unnamed, "--water-below", -22).codes == truth).mean() > 0.99
    three = "change", "a3.tif", "b3.tif", *FLOOD, "--radar", "db", "-o", "three.tif"
    cli.fails(*three, saying="--band-names")


def test_the_threshold_is_the_least_darkening_of_a_flood(cli):
    paths = [write(f"{n}.tif", date, names=["VV"]) for n, date in enumerate(decibels(ground(0.5)))]
    made = cli.map("change", *paths, *FLOOD, "--threshold", 12, "--magnitude", "size.tif")
    assert ((made.codes == FLOODED) == (read("size.tif")[0] < -12)).all()
    assert 0.1 < (made.codes == FLOODED).mean() < 0.4


def test_blocks_and_tiles_do_not_change_the_map(cli):
    truth = ground(0.25, 0.1)
    for name, date in zip(("before", "after"), decibels(truth), strict=True):
        date[90:110, 90:110] = np.nan
        write(f"{name}.tif", date, **tiled(32))
        tiles.cut(date[None], 100, 100, name)
    options = *FLOOD, "--radar", "db"
    whole = cli.map("change", "before.tif", "after.tif", *options).codes
    assert ((whole == 0) == np.isnan(date)).all() and (whole == truth).mean() > 0.97
    small = cli.map("change", "before.tif", "after.tif", *options, "--block-size", 16)
    assert (small.codes == whole).all()
    cli.ok("change", "before", "after", *options, "--out-dir", "maps")
    assert (tiles.mosaic("maps") == whole).mean() > 0.9995


def test_the_log_ratio_keeps_a_calibrated_difference_unless_told_otherwise():
    before, after = decibels(ground(0), looks=30)
    darker = mapped(before, after - 6, "db", "log-ratio")
    assert (darker == 2).all() and any("--uncalibrated" in note for note in darker.notes)
    assert (mapped(before, after - 6, "db", "log-ratio", uncalibrated=True) == 1).mean() > 0.995
    assert (mapped(before, after - 12, "db", uncalibrated=True) == DRY).all()
    for rain in (-3, 1.5):
        assert (mapped(before, after + rain, "db", "log-ratio") == 1).mean() > 0.995


def test_options_that_would_do_nothing_are_refused(cli):
    def refused(kind, *options, saying):
        paths = map(write, ("a.tif", "b.tif"), stored(decibels(ground(0.1)), kind))
        cli.fails("change", *paths, *options, "-o", "out.tif", saying=saying)

    refused("stretched", *FLOOD, "--water-below", -15, saying="for calibrated backscatter")
    refused("calibrated", "--radar", "db", "--water-below", -15, saying="--method flood")
    refused("stretched", "--method", "irmad", "--uncalibrated", saying="log-ratio or flood")
    refused("calibrated", *FLOOD, saying="--radar db")


@pytest.mark.parametrize("kind", ["numbers", "unknown"])
def test_only_a_run_without_radar_is_told_to_add_it(kind):
    notes = mapped(*stored(decibels(ground(0.1)), kind)).notes
    (said,) = (note for note in notes if note.code == "water-by-contrast")
    assert ("add --radar" in said) == (kind == "unknown")


def test_a_scrap_of_backscatter_is_refused():
    with pytest.raises(rsclust.InputError, match="too few"):
        mapped(*decibels(ground(0))[:, :8, :8], "db")


def test_real_floods(real_data):
    found = pooled_ious(real_data / "floods")
    assert found["All"] >= 0.46
    assert found["Under 10% flooded"] >= 0.36 and found["Over a third"] >= 0.43


def test_two_real_dates_without_a_flood(cli, real_data):
    folder = real_data / "radar-real" / "opera-rtc"
    for name, day in (("a.tif", "20221114"), ("b.tif", "20221126")):
        channels = [read(next(folder.glob(f"*_{day}T*_{own}.tif")))[0] for own in ("VV", "VH")]
        write(name, np.array(channels), names=["VV_power", "VH_power"])
    assert (cli.map("change", "a.tif", "b.tif", *FLOOD).codes == FLOODED).mean() < 0.005


def test_the_kernels_logarithm_is_numpys():
    powers = 10 ** np.random.default_rng(0).uniform(-20, 15, (2, 50, 77)).astype("f4")
    powers[0, 0, :3] = np.nan, -1, 0
    sums = np.zeros(powers.shape[1:], "f4")
    add_logarithms(powers, np.array([[2, 0, 1e-30]] * 2, "f4"), sums)
    expected = np.log(2 * np.fmax(powers, 0).astype(float) + 1e-30).sum(axis=0)
    np.testing.assert_allclose(sums, expected, atol=3e-5)
