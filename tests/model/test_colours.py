"""Default colours can be told apart, and still suggest the ground."""

import numpy as np
import pytest
import rasterio
from scipy.spatial.distance import pdist
from support.rasters import read, write
from support.vectors import name_classes, write_csv

from rsclust.core.colours import distinct_colours, steadily_coloured
from rsclust.core.legend import MapClass

# Ottosson's route through CIE XYZ, which the product does not take.
XYZ = [[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]]
CONES = [[0.81893, 0.36187, -0.12886], [0.03298, 0.92931, 0.03615], [0.04820, 0.26437, 0.63385]]
LAB = [[0.21045, 0.79362, -0.00407], [1.97800, -2.42859, 0.45059], [0.02590, 0.78277, -0.80868]]


def channels(colours):
    return np.array([list(bytes.fromhex(colour[1:])) for colour in colours]) / 255


def assert_apart(colours):
    rgb = channels(colours).T
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    oklab = np.array(LAB) @ np.cbrt(np.array(CONES) @ XYZ @ linear)
    assert pdist(oklab.T).min() > 0.99 * min(0.13, 0.26 / np.cbrt(len(colours)))


def legend_colours(made):
    return [entry["colour"] for entry in made.model["legend"]["classes"]]


@pytest.mark.parametrize("count", [2, 5, 8, 16, 40, 100, 101, 2000])
@pytest.mark.parametrize("spread", [0, 1])
def test_any_wishes_are_kept_apart(count, spread):
    wanted = 0.4 + spread * (np.random.default_rng(count).random((count, 3)) - 0.4)
    assert_apart(distinct_colours(wanted))


@pytest.mark.parametrize("count", [8, 40, 300])
@pytest.mark.parametrize("kind", ["forest", "type"])
def test_colours_by_name_are_kept_apart(count, kind):
    classes = [MapClass(code, f"{kind} {code}", "") for code in range(count)]
    assert_apart([entry.colour for entry in steadily_coloured(classes)])


@pytest.mark.parametrize("count", [5, 16, 40])
@pytest.mark.parametrize(
    ("method", "scene"),
    [
        ("kmeans", "leipzig-sentinel2/leipzig_raster.tif"),
        ("kmeans", "rstoolbox-sentinel2/sen2.tif"),
        ("kmeans", "scenes/potsdam/image.tif"),
        ("kmeans", "scenes/salinas-a/image.tif"),
        ("kmeans", "polsar-manitoba/C2_VVVH"),
        ("kmeans", "polsar-manitoba/T3"),
    ],
)
def test_real_scenes(cli, real_data, method, scene, count):
    made = cli.map(method, real_data / scene, "-k", count, "--sample-size", 5000)
    assert_apart(legend_colours(made))


def test_real_water_is_blue_and_forest_green(cli, real_data):
    made = cli.map("kmeans", scene := real_data / "rstoolbox-sentinel2/sen2.tif", "-k", 16)
    shown = channels(legend_colours(made))[made.codes - 1].argmax(axis=-1)
    infrared = read(scene)[7]
    assert (shown[infrared < np.quantile(infrared, 0.05)] == 2).mean() > 0.9
    assert (shown == 1).mean() > 0.6


@pytest.mark.parametrize(
    "names",
    [
        ["water", "dry river bed", "lake", "sea"],
        ["pine forest", "oak forest", "mixed forest", "woodland"],
        ["shrub", "bare soil", "cropland", "grass"],
    ],
)
def test_recoded_classes_of_one_kind_are_kept_apart(cli, land, names):
    clusters = cli.map("kmeans", "scene.tif", "-k", 4).path
    table = write_csv("names.csv", code=[1, 2, 3, 4], new_name=names)
    assert_apart(legend_colours(cli.map("recode", clusters, "--table", table)))


def test_default_colours_give_way_to_chosen_ones(cli, land):
    clusters = cli.map("kmeans", "scene.tif", "-k", 4)
    wishes = {"new_name": ["water", "a", "b"], "new_colour": ["", "#2f6fc4", "#2f6fc4"]}
    table = write_csv("names.csv", code=[1, 2, 3], **wishes)
    water, *others = legend_colours(cli.map("recode", clusters.path, "--table", table))
    assert others == ["#2f6fc4", "#2f6fc4", legend_colours(clusters)[3]]
    assert channels([water]).argmin() == 0
    assert np.abs(channels([water]) - channels(others)).max(axis=1).min() > 0.1


def test_a_change_map_tells_kinds_of_forest_apart(cli, land):
    names = {1: "pine forest", 2: "oak forest", 3: "mixed forest", 4: "water"}
    maps = [
        name_classes(write(f"{n}.tif", np.roll(land.truth, n), nodata=0), names) for n in (0, 5)
    ]
    with rasterio.open(cli.map("change", *maps).path) as changed:
        assert len({changed.colormap(1)[code] for code in range(1, 17)}) == 16
