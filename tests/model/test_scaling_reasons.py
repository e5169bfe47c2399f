"""The scaling that `auto` chooses, the reason it gives, and notes that are said once."""

import numpy as np
import pytest
from support.rasters import landscape, write
from support.tiles import agreement, cut, report

import rsclust

LAND = landscape()
NOISE = np.random.default_rng(0).normal(size=(1, *LAND.truth.shape))
CODES = ["B2", "B3", "B4", "B5", "B10"]


def scaling(cli, pixels, names=None):
    made = cli.map("kmeans", write("s.tif", pixels.astype("float32"), names=names), "-k", 4)
    return made.report["fit"]["scaling"], made


@pytest.mark.parametrize("names", [None, CODES])
@pytest.mark.parametrize(("reflectance", "kelvin"), [(1, 100), (1e-4, 1), (1e-4, 100), (1, 1)])
def test_a_temperature_beside_reflectance(cli, names, reflectance, kelvin):
    pixels = np.vstack([LAND.pixels * reflectance, (295 + 8 * NOISE) * kelvin])
    said, made = scaling(cli, pixels, names)
    assert said.startswith("standard") and "is in other units than" in said
    asked = cli.map("kmeans", "s.tif", "-k", 4, "--scaling", "standard")
    assert agreement(made.codes, asked.codes) == 1


def test_a_thermal_band_is_known_by_name_in_a_batch_and_in_python(cli):
    pixels = np.vstack([LAND.pixels, 4400 + 300 * NOISE]).astype("uint16")
    names = ["SR_B2", "SR_B3", "SR_B4", "SR_B5", "ST_B10"]
    cli.ok("kmeans", cut(pixels, 36, 96, names=names), "-k", 4, "--out-dir", "maps")
    assert report()["fit"]["scaling"] == "standard (ST_B10 is in other units than SR_B2)"
    assert rsclust.fit("tiles/r0c0.tif", rsclust.KMeans(classes=4)).recipe.projection


def test_bright_even_infrared_and_dark_cirrus_are_no_other_units(cli):
    forest = np.vstack([LAND.pixels / 6, 3000 + 100 * NOISE])
    assert scaling(cli, forest)[0] == "none (nothing shows that the bands differ in units)"
    assert scaling(cli, np.vstack([LAND.pixels, 12 + NOISE]), CODES)[0].startswith("none")


def test_dates_of_one_index(cli):
    names = [f"NDVI_2020-0{month}" for month in range(1, 5)]
    said, _ = scaling(cli, LAND.pixels / 5000, names)
    assert said == "standard (so that every ndvi band has the same say)"
    said, _ = scaling(cli, LAND.pixels / 5000, [*names[:3], "red"])
    assert said == "standard (red measures something other than NDVI_2020-01)"


def test_thin_classes_and_repeated_bands_get_one_note_each(cli):
    land = landscape(classes=11, bands=200)
    land.pixels[-3:] = land.pixels[:3]
    labels = np.zeros_like(land.truth)
    labels[::12, ::12] = land.truth[::12, ::12]
    made = cli.map("maxlik", write("s.tif", land.pixels), "--training", write("t.tif", labels))
    assert made.notes.count("covariance") == made.notes.count("twice") == 1
    assert all(f" {code} has only {(labels == code).sum()}" in made.notes for code in range(1, 12))
