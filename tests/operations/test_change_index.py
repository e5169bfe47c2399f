"""`change --index`, against simulated burns, SciPy's morphology and real fires."""

from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from support import products, tiles
from support.change import named_map
from support.rasters import landscape, read, tiled, write

import rsclust
from rsclust.model.index_change import grown_regions, growth_halo

SHAPE = (160, 160)
GROUND = landscape(SHAPE, classes=6, bands=3, noise=150).pixels.astype(float)
NAMES = ["red", "nir", "swir2"]
NBR = "--index", "nbr"


def square(share):
    side, where = round(SHAPE[0] * share**0.5), np.zeros(SHAPE, bool)
    where[5 : 5 + side, 5 : 5 + side] = True
    return where


def nbr(pixels):
    nir, swir2 = pixels[1:].astype(float)
    return (nir - swir2) / (nir + swir2)


def burnt(dnbr, noise=30, gain=1.0):
    """Two dates, of which the later has an NBR that is lower by `dnbr`."""
    later, index = GROUND.copy(), nbr(GROUND) - dnbr
    later[1:] = GROUND[1:].mean(axis=0) * np.array([1 + index, 1 - index])
    draws = np.random.default_rng(0).normal(0, noise, (2, *GROUND.shape))
    return [date.astype("f4") for date in (GROUND + draws[0], gain * (later + draws[1]))]


def files(pair, names=NAMES, **profile):
    return [write(f"{name}.tif", pair[n], names=names, **profile) for n, name in enumerate("ab")]


def patchy():
    field = ndimage.gaussian_filter(np.random.default_rng(1).normal(size=SHAPE), 5)
    return (0.1 * (field / field.std()) ** 3).clip(-0.3, 0.7)


def iou(found, truth):
    return (found & truth).sum() / (found | truth).sum()


@pytest.mark.parametrize("share", [0.003, 0.3, 0.9])
@pytest.mark.parametrize("dnbr", [0.15, 0.5])
def test_small_and_large_fires_are_found_despite_the_season(cli, share, dnbr):
    codes = cli.map("change", *files(burnt(0.02 + dnbr * square(share))), *NBR).codes
    assert iou(codes == 2, square(share)) > 0.98 and codes.max() == 2


def test_a_shift_of_all_the_ground_is_a_fire_if_large_and_is_warned_of_either_way(cli):
    large, slight, none = (cli.map("change", *files(burnt(d)), *NBR) for d in (0.4, 0.15, 0.05))
    assert (large.codes == 2).all() and "which was mapped" in large.report["warnings"][0]
    assert (slight.codes == 1).all() and "fell by 0.15" in slight.report["warnings"][0]
    assert (none.codes == 1).all() and not none.report["warnings"]


def test_a_speck_that_stayed_as_it_was_does_not_turn_the_season_into_a_fire(cli):
    codes = cli.map("change", *files(burnt(0.15 * ~square(0.01))), *NBR).codes
    assert not (codes == 2).any()


def test_the_flank_of_a_season_is_not_taken_for_unchanged_ground(cli):
    made = cli.map("change", *files(burnt(0.07, 200)), *NBR)
    assert made.report["figures"]["unchanged_level"] == pytest.approx(-0.07, abs=0.01)


def test_ground_that_varies_widely_is_warned_of(cli):
    assert "weak change is lost" in cli.map("change", *files(burnt(0, 900)), *NBR).notes


@pytest.mark.parametrize("index", ["nbr", "ratio=nir/swir2", "gap=nir-red"])
@pytest.mark.parametrize(("noise", "gain"), [(0, 1), (0, 1.3), (30, 0.8), (300, 1)])
def test_noise_and_a_gain_are_no_change(cli, index, noise, gain):
    assert (cli.map("change", *files(burnt(0, noise, gain)), "--index", index).codes == 1).all()


def test_a_formula_is_in_its_own_units_and_an_offset_is_no_change(cli):
    heights = GROUND[0] / 100 + np.random.default_rng(0).normal(0, 0.2, (2, *SHAPE))
    felled, built = square(0.1), square(0.05)[::-1, ::-1]
    heights[1] += 30 - 3 * felled + 3 * built
    made = cli.map("change", *files(heights.astype("f4"), None), "--index", "height=b1")
    assert iou(made.codes == 2, felled) > 0.95 and iou(made.codes == 3, built) > 0.95
    assert made.report["figures"]["unchanged_level"] == pytest.approx(30, abs=0.05)
    assert "rose by 30" in made.notes and made.report["grades"] is None


def test_where_a_formula_has_no_value_is_nodata_and_not_change(cli):
    pair = burnt(0)
    pair[1][0][square(0.2)] = -50
    made = cli.map("change", *files(pair), "--index", "log=ln(red)", "--magnitude", "size.tif")
    assert (made.codes == ~square(0.2)).all() and "no value on about 20.2%" in made.notes
    assert (np.isnan(read("size.tif")[0]) == square(0.2)).all()


def test_weak_change_is_mapped_only_beside_sure_change(cli):
    dnbr = np.zeros(SHAPE)
    dnbr[20:50, 20:50] = dnbr[100:130, 100:130] = 0.08
    dnbr[30:40, 30:40], dnbr[80, 80] = 0.3, 0.9
    codes = cli.map("change", *files(burnt(dnbr, 5)), *NBR).codes
    assert (codes[21:49, 21:49] == 2).all() and (codes[60:] == 1).all()
    lower = cli.map("change", "a.tif", "b.tif", *NBR, "--threshold", 0.06, "--window", 1).codes
    assert (lower[100:130, 100:130] == 2).all()


@pytest.mark.parametrize("seed", range(5))
def test_regions_grow_as_scipy_grows_them(seed):
    rng, box = np.random.default_rng(seed), np.ones((3, 3))
    field = ndimage.gaussian_filter(rng.normal(size=SHAPE), 1 + seed)
    field, valid = field / field.std(), rng.random(SHAPE) > 0.01
    grown, closed, halo = [], [], growth_halo(3)
    own = field + rng.normal(0, 0.1, SHAPE)
    field, own, valid = (np.pad(plane, halo) for plane in (field, own, valid))
    for sign in (-1 * valid, 1 * valid):
        seeds = ndimage.binary_erosion(sign * field > 0.5, box, 2)
        weak = (sign * field > 0.25) & (sign * own > 0.25)
        grown.append(ndimage.binary_dilation(seeds, box, 16, weak) & weak)
        closed.append(ndimage.binary_closing(grown[-1], box, 2))
    expected = np.where(closed[0] & closed[1], grown[0] + 2 * grown[1], closed[0] + 2 * closed[1])
    assert expected.any()
    assert (grown_regions(field, own, valid, 0.5, 3) == expected[halo:-halo, halo:-halo]).all()


def test_severity_is_that_of_each_pixels_dnbr_within_the_decrease(cli):
    before, after = burnt(patchy())
    made = cli.map("change", *files([before, after]), *NBR, "--magnitude", "size.tif")
    dnbr = nbr(before) - nbr(after)
    expected = np.histogram(dnbr[made.codes == 2], [-2, 0.1, 0.27, 0.44, 0.66, 2])[0]
    classes, decrease = made.report["grades"]["classes"], made.report["classes"][1]
    assert expected.all() and [entry["pixels"] for entry in classes] == expected.tolist()
    assert sum(entry["area_ha"] for entry in classes) == pytest.approx(decrease["area_ha"])
    mean = ndimage.convolve(-dnbr, np.outer([1, 2, 1], [1, 2, 1]) / 16)
    mean -= made.report["figures"]["unchanged_level"]
    np.testing.assert_allclose(read("size.tif")[0, 1:-1, 1:-1], mean[1:-1, 1:-1], atol=1e-5)
    assert "moderate-high" in cli.ok("change", "a.tif", "b.tif", *NBR, "-o", "c.tif").stdout
    assert "moderate-high" in Path("c.report.html").read_text(encoding="utf-8")


def test_blocks_threads_and_tiles_change_neither_the_map_nor_the_severity(cli):
    pair = burnt(patchy())
    pair[1][:, 70:90, 30:60] = np.nan
    whole = cli.map("change", *files(pair, **tiled(16)), *NBR)
    assert {*np.unique(whole.codes)} == {0, 1, 2, 3}
    cut = cli.map("change", "a.tif", "b.tif", *NBR, "--block-size", 16, "--threads", 2)
    assert (cut.codes == whole.codes).all() and cut.report["grades"] == whole.report["grades"]
    for name, date in zip(("before", "after"), pair, strict=True):
        tiles.cut(date, 80, 80, name, names=NAMES)
    # Means at the rims of tiles would give the fit a slightly different sample.
    whole = cli.map("change", "a.tif", "b.tif", *NBR, "--window", 1)
    words = "change", "before", "after", "--out-dir", "maps", "--resume", "--window", 1
    for _ in range(2):
        assert "moderate-high" in cli.ok(*words, *NBR).stdout
        assert (tiles.mosaic()[0] == whole.codes).all()
        assert tiles.report()["grades"] == whole.report["grades"]
    cli.fails(*words, "--index", "ndvi", saying="--index")


def test_only_the_bands_of_the_index_are_read_from_products_of_two_sensors(cli):
    bands, _ = products.ground()
    scar = np.zeros((48, 72), bool)
    scar[10:30, 20:50] = True
    later = bands | {"nir": np.where(scar, bands["nir"] / 3, bands["nir"])}
    dates = products.landsat(bands, "LT05", "20100615"), products.landsat(later)
    blue = products.file_of(Path(dates[1]), "_B2.TIF")
    blue.write_bytes(blue.read_bytes()[:-2000])
    assert iou(cli.map("change", *dates, *NBR).codes == 2, scar) > 0.8
    cli.fails("change", *dates, "-o", "all.tif", saying="B2")


def test_python_takes_the_same_option():
    settings = rsclust.Change(index="ratio=b2/b3")
    assert iou(rsclust.change(*burnt(0.3 * square(0.2)), settings) == 2, square(0.2)) > 0.9


def test_what_cannot_give_one_index_is_refused(cli):
    def refused(dates, *options, saying):
        cli.fails("change", *dates, *options, "-o", "out.tif", saying=saying)

    dates = files(burnt(0))
    refused(dates, "--index", "nbr,ndvi", saying="one index")
    refused(dates, "--method", "index", saying="--index")
    refused(dates, *NBR, "--method", "irmad", saying="--index")
    refused(dates, "--index", "ndwi", saying="needs green")
    refused([dates[0], write("c.tif", GROUND.astype("f4"))], *NBR, saying="c.tif")
    refused(files([date[:, :8, :8] for date in burnt(0)]), *NBR, saying="too few")
    power = [date[:2] / 1e4 for date in burnt(0)]
    refused(files(power, ["VV", "VH"]), "--index", "ratio=VV/VH", saying="backscatter")
    maps = [named_map(f"{name}.tif", square(0.1) + np.uint8(1)) for name in "mn"]
    refused(maps, "--index", "code=b1", saying="class map")


def test_the_defaults_on_real_fires(cli, real_data):
    scores = []
    for fire in sorted((real_data / "fires").iterdir()):
        codes = cli.map("change", fire / "before.tif", fire / "after.tif", *NBR).codes
        scores.append(iou(codes == 2, read(fire / "labels.tif")[0] == 2))
    assert np.mean(scores) >= 0.65
