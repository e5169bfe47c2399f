"""`change` on single bands without a legend, which may be class maps or images."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter
from support.rasters import read, write

import rsclust

RANDOM, SHAPE = np.random.default_rng(0), (120, 120)
GROUND = gaussian_filter(RANDOM.normal(size=SHAPE), 3)
GROUND = GROUND / GROUND.std() + RANDOM.normal(0, 0.2, SHAPE)


def fields(count, side=4):
    codes = RANDOM.integers(1, count + 1, (SHAPE[0] // side, SHAPE[1] // side))
    return codes.repeat(side, 0).repeat(side, 1).astype("uint8")


def clusters(count):
    """Numbered from dark to bright, as k-means does."""
    limits = np.quantile(GROUND, np.sort(RANDOM.random(count - 1)))
    return (1 + np.searchsorted(limits, GROUND)).astype("uint8")


def picture(spread):
    return (120 + spread * GROUND).clip(1, 254).astype("uint8")


def dates(pixels):
    later = pixels.copy()
    later[20:50, 20:50] = pixels[70:100, 70:100]
    return write("a.tif", pixels), write("b.tif", later)


@pytest.mark.parametrize(
    "codes",
    [fields(2), fields(44), fields(20, 1), clusters(8), fields(30) * np.float32(10)],
    ids=["mask", "many", "speckled", "clusters", "floats"],
)
def test_bare_class_maps_give_transitions(cli, codes):
    assert "--method maps was chosen" in cli.map("change", *dates(codes)).notes


@pytest.mark.parametrize(
    "pixels",
    [
        picture(12),
        picture(60),
        picture(40)[:40, :40].repeat(3, 0).repeat(3, 1),
        np.where(np.arange(120) < 50, 0, picture(20)),
        GROUND.astype("float32"),
    ],
    ids=["dull", "stretched", "enlarged", "collar", "floats"],
)
def test_single_band_images_are_no_maps(cli, pixels):
    assert cli.map("change", *dates(pixels)).report["method"] != "maps"


@pytest.mark.parametrize(
    "values",
    [
        fields(58),
        fields(58, 1),
        fields(250),
        fields(58).astype("int32") * 10_000,
        clusters(58),
        clusters(58) + 100,
        picture(3),
    ],
    ids=["fields", "speckled", "hundreds", "long codes", "clusters", "shifted", "thermal"],
)
def test_what_may_be_either_is_asked_about(cli, values):
    files = dates(values)
    cli.fails("change", *files, "-o", "c.tif", saying="--method")
    with pytest.raises(rsclust.InputError, match="--method"):
        rsclust.change(*map(read, files))
    cli.fails("change", *files, "--out-dir", "out", saying="--method")
    assert cli.map("change", *files, "--method", "irmad").report["method"] == "irmad"
