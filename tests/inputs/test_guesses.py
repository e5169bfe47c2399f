"""What is guessed from names and values: where each guess must fire, and its look-alikes."""

import numpy as np
import pytest
from support import radar
from support.rasters import assert_same, landscape, read, write

OUT = "-o", "out.tif"
PLANES = landscape((24, 32), bands=6).pixels.astype("float32")
DAYS = "20230510", "20230512", "20230515"
_SPECKLE = np.random.default_rng(0).gamma(4, 1 / 4, (2, 48, 64))
POWERS = (np.where(np.arange(64) < 20, 0.07, 1) * [[[0.12]], [[0.025]]] * _SPECKLE).astype("f4")


def described(cli, *inputs):
    return cli.ok("info", *inputs, "--json").json


def dated(patterns, place):
    """Three planes, with the dated names on files or on bands."""
    names = [pattern.format(day) for pattern, day in zip(patterns.split(), DAYS, strict=True)]
    if place == "bands":
        return [write("stack.tif", PLANES[:3], names=names)]
    own = {"files": None, "files of b1": ["b1"]}[place]
    return [write(f"{name}.tif", PLANES[n], names=own) for n, name in enumerate(names)]


@pytest.mark.parametrize("place", ["files", "files of b1", "bands"])
@pytest.mark.parametrize(
    "patterns",
    [
        "{} {} {}",
        "ndvi_{} NDVI_{} ndvi_{}_v2",
        "1_ndvi_{} 2_ndvi_{} 3_ndvi_{}",
        "spring_{} summer_{} autumn_{}",
        "S2A_{}_R022_T33UVS_ndvi S2B_{}_R122_T33UWS_ndvi landsat8_{}_ndvi",
        "LC08_L2SP_190025_{}_02_T1_ndvi LC09_L2SP_191025_{}_02_T2_ndvi LE07_L1TP_190025_{}_RT_ndvi",
        "MOD13Q1_{}_evi MYD13Q1_{}_evi MOD13Q1_{}_evi",
        "{}_101010_103c_ndvi {}_094511_0f4e_ndvi {}_101112_24_2455_ndvi",
    ],
)
def test_dates_of_one_layer_are_a_series(cli, patterns, place):
    found = described(cli, *dated(patterns, place))
    assert found["dates"] == "2023-05-10, 2023-05-12, 2023-05-15"
    assert any("Dates were read from" in note for note in found["notes"])


@pytest.mark.parametrize("place", ["files", "files of b1", "bands"])
@pytest.mark.parametrize(
    "patterns",
    [
        "dem_{} ndvi_{} slope_{}",
        "site_{}_dem site_{}_ndvi site_{}_slope",
        "ndvi_{} ndvi_{} dem_{}",
        "ndvi_{} ndvi_{} ndvi_std_{}",
        "B04_{} B08_{} B11_{}",
        "band_3_{} band_4_{} band_5_{}",
        "no2_{} so2_{} o3_{}",
        "bio1_{} bio12_{} bio15_{}",
        "dem/{} ndvi/{} slope/{}",
    ],
)
def test_dated_layers_of_different_things_are_no_series(cli, patterns, place):
    found = described(cli, *dated(patterns, place))
    assert "dates" not in found and len(found["bands"]) == 3
    assert any("plain stack" in note for note in found["notes"])


def test_a_layers_gaps_are_never_filled_from_another_unless_dates_are_listed(cli):
    files, gap = dated("dem_{} ndvi_{} slope_{}", "files"), PLANES[1] > np.median(PLANES[1])
    write(files[1], np.where(gap, np.nan, PLANES[1]))
    assert_same(cli.map("kmeans", *files, "-k", 2).codes == 0, gap)
    assert "dates" not in described(cli, *files, "--band-names", "height,green,steep")
    cli.fails("kmeans", *files, "--period", "all", *OUT, saying=["different layers", "--dates"])
    assert cli.map("kmeans", *files, "-k", 2, "--dates", ",".join(DAYS)).codes.all()


def in_decibels(names, place):
    names, planes = names.split(), -PLANES / 200
    if place == "bands":
        return [write("stack.tif", planes[: len(names)], names=names)]
    return [write(f"{name}.tif", planes[n]) for n, name in enumerate(names)]


@pytest.mark.parametrize("place", ["files", "bands"])
@pytest.mark.parametrize(
    ("names", "count"),
    [
        ("VV VH", 2),
        ("lake_VV_clip lake_VH_clip", 2),
        ("VV_median VH_median", 2),
        ("VV VH VV_std", 2),
        ("VV_before VV_after", 2),
        ("VV_1 VH_1 VV_2 VH_2", 4),
        ("Sigma0_VV_mst_01Jun2020 Sigma0_VV_slv1_13Jun2020", 2),
    ],
)
def test_channels_are_backscatter(cli, names, count, place):
    found = described(cli, *in_decibels(names, place))
    assert sum(band["unit"] == "dB" for band in found["bands"]) == count
    assert any("Backscatter in dB" in note for note in found["notes"])


@pytest.mark.parametrize("place", ["files", "bands"])
@pytest.mark.parametrize(
    "names",
    [
        "VV_min VV_max VV_cv",
        "VV_mean VV_stdDev VH_mean VH_stdDev",
        "mean_VV median_VV",
        "VV_p10 VV_p50 VV_p90",
        "VV_asm VH_asm",
        "VV_lowest VV_spread",
        "coh_VV coh_VH",
    ],
)
def test_statistics_of_channels_are_plain_bands(cli, names, place):
    found = described(cli, *in_decibels(names, place))
    assert "backscatter" not in found
    assert not any("date" in band["name"] for band in found["bands"])


@pytest.mark.parametrize(
    ("file", "names", "pixels", "scale"),
    [
        ("a.tif", "VV VH", 10 * np.log10(POWERS), "dB"),
        ("a_amp.tif", "HH HV", POWERS**0.5, "amplitude"),
        ("a.tif", "Intensity_VV Intensity_VH", POWERS * 1e5, "power"),
        ("a.tif", "Gamma0_VV Gamma0_VH", POWERS, "power"),
    ],
)
def test_a_scale_that_names_or_signs_show_is_taken(cli, file, names, pixels, scale):
    assert described(cli, write(file, pixels, names=names.split()))["backscatter"] == scale


@pytest.mark.parametrize(
    ("names", "pixels"),
    [
        ("VV VH", POWERS),
        ("HH HV", POWERS**2),
        ("HH HV", POWERS**0.5),
        ("HH HV", (POWERS / 100) ** 0.5),
        ("Gamma0_HH Gamma0_HV", 14_000 * POWERS**0.5),
        ("Sigma0_VV_db Sigma0_VH_db", POWERS),
    ],
)
def test_power_and_amplitude_are_not_told_by_their_values(cli, names, pixels):
    cli.fails("kmeans", write("a.tif", pixels, names=names.split()), *OUT, saying="--radar")


@pytest.mark.parametrize("scene", ["polsar-flevoland", "polsar-sanfrancisco"])
def test_real_land_and_sea_are_read_in_decibels_and_otherwise_asked_for(cli, real_data, scene):
    t11, t12, t22, t33 = (
        np.fromfile(real_data / scene / f"T3/{name}.bin", "<f4").reshape(-1, 1024)
        for name in ("T11", "T12_real", "T22", "T33")
    )
    powers = np.array([(t11 + t22) / 2 + t12, t33 / 2]).clip(1e-9)
    for top, left in np.ndindex(3, 3):
        crop = powers[:, 250 * top :, 340 * left :][:, :100, :100]
        for pixels in (crop, crop**0.5):
            cli.fails("info", write("a.tif", pixels, names=["HH", "HV"]), saying="--radar")
        decibels = write("a.tif", 10 * np.log10(crop), names=["HH", "HV"])
        assert described(cli, decibels)["backscatter"] == "dB"


def test_a_models_scale_and_order_are_assumed_only_where_they_suit(cli):
    fitted = write("a.tif", POWERS, names=["VV", "VH"])
    made = cli.map("kmeans", fitted, "-k", 2, "--radar", "power")
    applied = cli.map("apply", made.model_path, write("b.tif", POWERS))
    assert_same(applied.codes, made.codes)
    assert "as in the fit" in applied.notes and "1 as VV, 2 as VH" in applied.notes
    cli.fails("apply", made.model_path, write("c.tif", POWERS[::-1]), *OUT, saying="--band-names")
    roots = write("d.tif", POWERS**0.5, names=["VV", "VH"])
    cli.fails("apply", made.model_path, roots, *OUT, saying="--radar")


def test_a_matrix_in_positive_decibels_is_refused(cli):
    elements = {name: plane * 1e6 for name, plane in radar.simulate().items()}
    assert described(cli, radar.write_polsarpro("linear", elements))["matrix"] == "T3"
    decibels = {name: 10 * np.log10(np.abs(plane)) for name, plane in elements.items()}
    cli.fails("info", radar.write_polsarpro("logs", decibels), saying="in dB")


@pytest.mark.parametrize(
    "names",
    [
        "B02 B03 B04 B08",
        "B3 B4 B8A",
        "B4 B8 B11 B12",
        "T33UVS_20200601T100031_B03_clip T33UVS_20200601T100031_B04_clip",
        "LC08_L2SP_190025_20200601_20200824_02_T1_SR_B4_clip elevation",
    ],
)
def test_codes_that_only_one_sensor_has_get_their_meanings(cli, names):
    inputs = in_decibels(names, "files" if "clip" in names else "bands")
    assert any("4 is red" in note for note in described(cli, *inputs)["notes"])


@pytest.mark.parametrize(
    "names", ["B2 B3 B4 B8", "B02 B03 B04 B05", "B01 B04 B08", "B4 B10 B12", "B4 B12 B40"]
)
def test_codes_that_several_sensors_have_get_no_meaning(cli, names):
    found = described(cli, *in_decibels(names, "bands"))
    assert not any(band["meaning"] for band in found["bands"])


def test_colour_tags_give_no_meaning_but_stop_a_model_of_another_order(cli):
    pixels = (PLANES[:3] / 20).astype("uint8")
    named = write("named.tif", pixels, names=["blue", "green", "red"], photometric="minisblack")
    made, photo = cli.map("kmeans", named, "-k", 3), write("photo.tif", pixels[::-1])
    assert not any(band["meaning"] for band in described(cli, photo)["bands"])
    cli.fails("apply", made.model_path, photo, *OUT, saying="--bands")
    assert_same(cli.map("apply", made.model_path, photo, "--bands", "3,2,1").codes, made.codes)
    bare = write("bare.tif", pixels, photometric="minisblack")
    assert "by position: 1 as blue" in cli.map("apply", made.model_path, bare).notes


def test_files_go_by_position_unless_their_names_are_in_another_order(cli):
    files = [write(f"{name}.tif", PLANES[n]) for n, name in enumerate(["dem", "ndvi"])]
    made = cli.map("kmeans", *files, "-k", 3)
    later = [write(f"{file.stem}_2024.tif", read(file)) for file in files]
    applied = cli.map("apply", made.model_path, *later)
    assert_same(applied.codes, made.codes)
    assert "dem_2024 as dem" in applied.notes
    cli.fails("apply", made.model_path, *later[::-1], *OUT, saying="--bands")
