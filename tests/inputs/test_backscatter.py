"""Backscatter as power, amplitude or dB: loose files, products, dates, and beside optical bands."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rasterio
from msgspec.structs import replace
from scipy.ndimage import uniform_filter
from support.rasters import cut_at, read, write

import rsclust

WATER = np.zeros((64, 96), bool)
WATER[:, 30:60] = True
SCALES = {"power": lambda p: p, "amplitude": np.sqrt, "db": lambda p: 10 * np.log10(p)}
OPERA = "OPERA_L2_RTC-S1_T137-292325-IW1_{}T015919Z_20250222T234611Z_S1A_30_v1.0"
HYP3 = "S1A_IW_20200101T051234_DVP_RTC30_G_g{}uned_4F2A"


def powers(water=WATER, seed=0):
    means = np.where(water, [[[0.008]], [[0.002]]], [[[0.12]], [[0.025]]])
    return (means * np.random.default_rng(seed).gamma(4, 1 / 4, means.shape)).astype("float32")


def pair(name="pair.tif", scale="power", names=("VV", "VH"), pixels=None, **profile):
    pixels = powers() if pixels is None else pixels
    write(name, SCALES[scale](pixels), names=names, **profile)
    with rasterio.open(name, "r+") as file:
        file.units = [scale if names else ""] * file.count
    return Path(name)


def channel_files(stem, pixels, **profile):
    named = zip(("VV", "VH"), pixels, strict=True)
    return [write(f"{stem}_{channel}.tif", plane, **profile) for channel, plane in named]


def finds_water(codes, water=WATER):
    return ((codes == 1) == water)[codes > 0].mean() > 0.97


@pytest.mark.parametrize("method", ["kmeans", "wishart"])
def test_every_scale_gives_one_map_and_takes_the_others_models(cli, method):
    maps = {s: cli.map(method, pair(f"{n}.tif", s), "-k", 2) for n, s in enumerate(SCALES)}
    for number, (scale, made) in enumerate(maps.items()):
        assert f"backscatter in {scale} (" in made.notes.lower()
        assert finds_water(made.codes)
        assert np.array_equal(made.codes, maps["db"].codes)
        for other in maps.values():
            applied = cli.map("apply", other.model_path, f"{number}.tif")
            assert np.array_equal(applied.codes, made.codes)


@pytest.mark.parametrize(
    "line",
    [
        "fuzzy-kmeans -k 2",
        "isodata -k 2",
        "gmm -k 2",
        "mean-shift --starts 40 --sample-size 400",
        "galsd -k 2 --population 8 --generations 2 --sample-size 400",
        "npso -k 2 --particles 40 --max-iterations 8 --sample-size 1000",
        "kmeans --context 3 --pca 1",
        "maxlik",
        "tssfc",
        "tssfc --as-published --bands VV",
        "cs3fcm",
        "ssfcm",
        "wishart",
        "wishart -k 3 --membership shares.tif",
    ],
)
def test_every_method_finds_the_water(cli, line):
    chosen = np.random.default_rng(0).random(WATER.shape) < 0.05
    labels = write("labels.tif", ((2 - WATER) * chosen).astype("uint8"), nodata=0)
    assert finds_water(cli.map(*line.split(), pair(), "--training", labels).codes)


def test_wishart_takes_the_least_diagonal_distance_of_filtered_power(cli):
    made = cli.map("wishart", pair(scale="db"), "--filter", "boxcar", "-k", 4)
    filtered = uniform_filter(powers().astype(float), (1, 5, 5))
    centres = made.centres[:, :, None, None]
    expected = 1 + (np.log(centres) + filtered / centres).sum(axis=1).argmin(axis=0)
    assert (made.codes == expected)[2:-2, 2:-2].mean() > 0.999


def test_a_few_bright_buildings_do_not_take_a_wishart_class(cli):
    pixels = powers()
    pixels[:, 10:14, 5:12] *= 3000
    assert finds_water(cli.map("wishart", pair(pixels=pixels), "-k", 2).codes)


def test_bare_wishart_clusters_and_quad_pol_methods_are_refused(cli):
    made = cli.map("wishart", pair())
    assert (made.figures["method"], made.codes.max()) == ("cluster", 6)
    cli.fails("wishart", "pair.tif", "--method", "h-alpha", "-o", "x.tif", saying="backscatter")


def test_channels_match_by_meaning(cli):
    made = cli.map("kmeans", pair(), "-k", 3)
    swapped = pair("swapped.tif", "db", ["Sigma0_VH_db", "Sigma0_VV_db"], powers()[::-1])
    for inputs in ([swapped], channel_files("s1_power", powers())[::-1]):
        assert np.array_equal(cli.map("apply", made.model_path, *inputs).codes, made.codes)
    other = pair("other.tif", names=["HH", "HV"])
    cli.fails("apply", made.model_path, other, "-o", "x.tif", saying="lacks the model's band VV")


def test_an_unclear_scale_is_asked_for_and_a_wrong_one_refused(cli):
    counts = write("grd_VV.tif", (500 * np.sqrt(powers()[0])).astype("uint16"))
    cli.fails("kmeans", counts, "-o", "x.tif", saying="--radar")
    made = cli.map("kmeans", counts, "-k", 2, "--radar", "amplitude")
    assert finds_water(made.codes)
    assert np.array_equal(cli.map("apply", made.model_path, counts).codes, made.codes)
    cli.fails("kmeans", pair(scale="db"), "--radar", "power", "-o", "x.tif", saying="--radar db")


def test_a_model_of_plain_rasters_goes_on_reading_them_so(cli):
    plain = cli.map("kmeans", pair(), "-k", 3, "--band-names", "first,second")
    model = rsclust.load_model(plain.model_path)
    bands = tuple(replace(b, name=n) for b, n in zip(model.recipe.bands, ["VV", "VH"], strict=True))
    rsclust.save_model(replace(model, recipe=replace(model.recipe, bands=bands)), "old.json")
    applied = cli.map("apply", "old.json", "pair.tif")
    assert np.array_equal(applied.codes, plain.codes)
    assert "Backscatter" not in applied.notes


@pytest.mark.parametrize("method", ["kmeans", "wishart"])
def test_no_power_is_nodata_in_all_channels_and_floored_in_one(cli, method):
    pixels = powers()
    pixels[:, 20:23, 10:13], pixels[1, 30:40, 40:50] = -0.001, -0.001
    codes = cli.map(method, pair(pixels=pixels), "-k", 2).codes
    assert np.array_equal(codes == 0, pixels[0] < 0)
    assert finds_water(codes)


def test_python_takes_arrays_by_names_or_by_scale(cli):
    expected = cli.map("kmeans", pair(), "-k", 2).codes
    for pixels, reading in (
        (powers(), rsclust.Reading(band_names=["Sigma0_VV", "Sigma0_VH"])),
        (np.sqrt(powers()), rsclust.Reading(radar="amplitude")),
    ):
        model = rsclust.fit(pixels, rsclust.KMeans(classes=2), reading)
        assert np.array_equal(rsclust.predict(model, SCALES["db"](powers())), expected)


def test_a_batch_pairs_channel_files_and_leaves_no_seam(cli):
    channel_files("tiles/west_power", powers()[:, :, :48])
    channel_files("tiles/east", SCALES["db"](powers()[:, :, 48:]), transform=cut_at(0, 48))
    cli.ok("kmeans", "tiles", "-k", 2, "--out-dir", "out")
    joined = np.hstack([read(f"out/{name}.tif")[0] for name in ("west_power", "east")])
    assert finds_water(joined)
    assert np.array_equal(joined, cli.map("apply", "out/model.json", pair()).codes)
    mosaic = cli.map("kmeans", *Path("tiles").iterdir(), "-k", 2, "--composite")
    assert finds_water(mosaic.codes)


def test_earth_engines_angle_is_left_out(cli):
    angle = np.broadcast_to(np.linspace(30, 45, 64, dtype="float32")[:, None], (1, 64, 96))
    pixels = np.concatenate([SCALES["db"](powers()), angle])
    made = cli.map("wishart", write("ee.tif", pixels, names=["VV", "VH", "angle"]), "-k", 2)
    assert made.report["scene"]["bands"] == ["VV", "VH"]


def test_operas_mask_is_applied_and_is_no_band_or_tile(cli):
    stem, mask = "rtc/" + OPERA.format(20221114), np.zeros(WATER.shape, "uint8")
    mask[:4], mask[10, :9], mask[20, :9], mask[30, :9] = 255, 1, 2, 3
    files, layer = channel_files(stem, powers()), write(f"{stem}_mask.tif", mask)
    cli.ok("kmeans", "rtc", "-k", 2, "--out-dir", "out")
    (tile,) = Path("out").glob("*.tif")
    maps = [cli.map("kmeans", *given, "-k", 2).codes for given in (files, [*files, layer], ["rtc"])]
    for codes in [*maps, read(tile)[0]]:
        assert np.array_equal(codes == 0, mask > 0)
        assert finds_water(codes)


@pytest.mark.parametrize("scale", SCALES)
def test_a_hyp3_package_gives_only_its_channels(cli, scale):
    name = HYP3.format(scale[0])
    channel_files(f"folders/{name}/{name}", SCALES[scale](powers()))
    for layer in ("dem", "inc_map", "area", "ls_map", "rgb"):
        write(f"folders/{name}/{name}_{layer}.tif", powers(seed=1)[0])
    archive, folder = shutil.make_archive(f"zips/{name}", "zip", "folders"), Path("folders", name)
    for given in ([folder], [archive], folder.iterdir()):
        made = cli.map("kmeans", *given, "-k", 2)
        assert sorted(made.report["scene"]["bands"]) == ["VH", "VV"]
        assert f"in {scale} (by its name" in made.notes.lower()
    for parent in ("folders", "zips"):
        cli.ok("kmeans", parent, "-k", 2, "--out-dir", f"out_{parent}")
        (tile,) = Path(f"out_{parent}").rglob("*.tif")
        assert finds_water(read(tile)[0])


@pytest.mark.parametrize("method", ["kmeans", "wishart"])
def test_dates_are_stacked_in_their_order(cli, method):
    flood = np.roll(WATER, 30, axis=1) | WATER
    before = channel_files(OPERA.format(20221114), powers())
    after = channel_files(OPERA.format(20221126), powers(flood, 1))
    made = cli.map(method, *after, *before, "-k", 3)
    assert made.report["scene"]["bands"][:3] == ["VV (date 1)", "VH (date 1)", "VV (date 2)"]
    assert (made.codes == 3 - flood - WATER).mean() > 0.95
    assert made.model["signatures"]["means"][made.model["cluster_codes"].index(2)][0] > -12
    again = cli.map("apply", made.model_path, *before[::-1], *after)
    assert np.array_equal(again.codes, made.codes)
    cli.fails("apply", made.model_path, *before, "-o", "x.tif", saying="date 2")


def test_optical_bands_beside_backscatter_keep_their_own_features(cli):
    south = np.indices(WATER.shape)[0] >= 32
    optical = np.array([900 - 500 * south, 1500 + 2000 * south], "uint16")
    inputs = write("optical.tif", optical, names=["red", "nir"]), pair(names=None)
    made = cli.map("kmeans", *inputs, "-k", 4, "--index", "ndvi", "--radar", "power")
    for part in (south & WATER, south & ~WATER, ~south & WATER, ~south & ~WATER):
        usual = made.codes == np.median(made.codes[part])
        assert (usual == part).mean() > 0.98
    means = np.array(made.model["signatures"]["means"])
    assert sorted(means[:, 0]) == [400, 400, 900, 900]
    assert means[:, 2].max() == pytest.approx(10 * np.log10(0.12), abs=0.6)
    assert np.array_equal(cli.map("apply", made.model_path, *inputs).codes, made.codes)
    cli.fails("wishart", *inputs, "--radar", "power", "-o", "x.tif", saying="radar alone")


@pytest.mark.parametrize("method", ["kmeans", "wishart"])
def test_a_real_flood_is_mapped_alike_from_every_scale(cli, real_data, method):
    folder, maps = real_data / "scenes/spain-flood", []
    with rasterio.open(folder / "image.tif") as image:
        pixels, place = 10 ** (image.read() / 10), {"crs": image.crs, "transform": image.transform}
    for number, scale in enumerate(SCALES):
        path = pair(f"{number}.tif", scale, pixels=pixels, **place)
        maps.append(cli.map(method, path, "-k", 2))
        assert np.array_equal(maps[-1].codes, maps[0].codes)
    for made in maps:
        for number in range(3):
            applied = cli.map("apply", made.model_path, f"{number}.tif")
            assert np.array_equal(applied.codes, made.codes)
    printed = cli.ok("assess", maps[0].path, "--reference", folder / "labels.tif").stdout
    assert float(next(n for n in printed.splitlines() if n.startswith("Kappa")).split()[1]) >= 0.65


def test_real_opera_dates_form_one_scene(cli, real_data):
    files = sorted((real_data / "radar-real/opera-rtc").glob("*T137*"))
    described = json.loads(cli.ok("info", *files, "--json").stdout)
    assert described["backscatter"] == "power"
    assert len(cli.map("wishart", *files, "-k", 3).report["scene"]["bands"]) == 4
