"""The names and colours of PolSAR classes, and the advice where one mechanism fills the scene."""

import numpy as np
import pytest
import rasterio
from scipy.spatial.distance import pdist
from support.radar import TRUTH, polsar_source, simulate, write_polsarpro
from support.rasters import class_names

import rsclust
from rsclust.core.colours import mechanism_colours

ADVICE = "--method cluster -k 6"
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def cielab(colours):
    rgb = np.array(colours) / 255
    linear = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    xyz = linear @ XYZ.T / XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 4 / 29).T
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)]).T


def assert_plain_legend(path):
    names = {code: name for code, name in class_names(path).items() if code and name}
    with rasterio.open(path) as dataset:
        colours = [dataset.colormap(1)[code][:3] for code in names]
    assert pdist(cielab(colours)).min() > 20
    volumes = [name for _, name in sorted(names.items()) if name.startswith("volume")]
    assert len(volumes) > 3 and volumes == [f"volume {n + 1}" for n in range(len(volumes))]


@pytest.fixture
def farmland():
    """Volume scattering throughout, in fields of three brightnesses."""
    elements = simulate(truth=np.full(TRUTH.shape, 2), looks=1)
    gains = np.float32(3) ** TRUTH.astype("float32")
    return write_polsarpro("radar/T3", {name: plane * gains for name, plane in elements.items()})


@pytest.mark.parametrize("options", ["", "-k 6"])
def test_classes_of_one_mechanism_differ_plainly_and_count_up(cli, farmland, options):
    found = cli.map("wishart", farmland, *options.split())
    assert (ADVICE in found.notes) == (not options)
    assert_plain_legend(found.path)


def test_a_batch_and_python_do_the_same(cli, farmland):
    assert ADVICE in cli.ok("wishart", "radar", "--out-dir", "maps").stderr
    assert_plain_legend("maps/T3.tif")
    assert ADVICE in " ".join(rsclust.fit(farmland, rsclust.WishartMethod()).notes)


def test_a_mixed_scene_gets_no_advice(cli):
    assert ADVICE not in cli.map("wishart", polsar_source("T3")).notes


@pytest.mark.parametrize(("count", "least"), [(1, 60), (3, 20), (6, 20), (10, 15), (16, 10)])
def test_colours_keep_apart_and_lighten_with_power(count, least):
    powers = np.random.default_rng(0).random(3 * count)
    codes = mechanism_colours(np.repeat(range(3), count), powers)
    colours = np.array([list(bytes.fromhex(code[1:])) for code in codes])
    assert pdist(cielab(colours)).min() > least
    for own, power in zip(np.split(colours, 3), np.split(powers, 3), strict=True):
        assert (np.diff(cielab(own)[power.argsort(), 0]) > 0).all()


def test_flevoland(cli, real_data):
    found = cli.map("wishart", real_data / "polsar-flevoland" / "T3")
    assert ADVICE in found.notes


def test_real_farmland(cli, real_data):
    found = cli.map("wishart", real_data / "radar-real" / "cropradar" / "T3")
    assert ADVICE in found.notes


def test_san_francisco_gets_no_advice(cli, real_data):
    assert ADVICE not in cli.map("wishart", real_data / "polsar-sanfrancisco" / "T3").notes


@pytest.mark.parametrize("count", [5, 16, 40])
def test_real_classes_can_be_told_apart(cli, real_data, count):
    scene = real_data / "polsar-manitoba" / "T3"
    found = cli.map("wishart", scene, "-k", count, "--sample-size", 5000)
    colours = [list(bytes.fromhex(c["colour"][1:])) for c in found.model["legend"]["classes"]]
    assert pdist(cielab(colours)).min() > 8
