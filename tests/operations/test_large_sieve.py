"""`smooth --sieve` at large sizes and by area, against a sieve that takes one region at a time."""

import pickle

import numpy as np
import pytest
from rasterio import Affine
from scipy import ndimage
from support.rasters import assert_same, cut_at, read, write
from test_smoothing import neighbourhood, plain_sieve, speckled

import rsclust
from rsclust.operations import sieve_large, sieve_small


def smallest_first(codes, smallest, connectivity, areas=1.0):
    codes, areas = np.pad(codes, 1), np.pad(np.broadcast_to(areas, codes.shape), 1)
    structure = neighbourhood(connectivity)
    steps, islands = np.argwhere(structure) - 1, np.zeros_like(codes)
    while True:
        found = []
        for code in np.setdiff1d(codes, [0]):
            regions, _ = ndimage.label(codes == code, structure)
            sizes = np.bincount(regions.ravel(), areas.ravel())[1:]
            found.append((sizes.min(), code, regions == 1 + sizes.argmin()))
        if not found or min(found)[0] >= smallest:
            return (codes + islands)[1:-1, 1:-1]
        _, code, region = min(found)
        border = codes[*(np.argwhere(region)[:, None] + steps).T].ravel()
        border = border[(border > 0) & (border != code)]
        codes[region] = np.bincount(border).argmax() if border.size else 0
        islands[region] = 0 if border.size else code


def plain_large_sieve(codes, smallest, connectivity=4):
    codes = plain_sieve(codes, sieve_small.SPECK, connectivity)
    return smallest_first(codes, smallest, connectivity)


@pytest.fixture
def small_cells(monkeypatch):
    monkeypatch.setattr(sieve_small, "_CELL", 40)
    monkeypatch.setattr(sieve_small, "_OUTER_CELL", 16)


def cut(codes, height, width, overlap=0):
    for top in range(0, len(codes), height):
        for left in range(0, codes.shape[1], width):
            part = codes[top:, left:][: height + overlap, : width + overlap]
            write(f"tiles/{top}-{left}.tif", part, nodata=0, transform=cut_at(top, left))


@pytest.mark.parametrize("seed", range(24))
def test_any_cells_give_what_one_region_at_a_time_does(cli, monkeypatch, seed):
    rng, connectivity = np.random.default_rng(seed), 4 + 4 * (seed % 2)
    shape = rng.permutation([1 if seed < 4 else rng.integers(2, 40), rng.integers(30, 60)])
    codes = speckled(shape, rng.integers(2, 9), rng.random() / 2, seed)
    smallest = int(501 * 2 ** rng.uniform(0, 1)) if seed % 3 else int(rng.integers(2, 100))
    # Without the first, small sieve, the graph meets single pixels and ties.
    monkeypatch.setattr(sieve_large, "SPECK", 1)
    monkeypatch.setattr("rsclust.operations.smooth.MOST_PIXELS", 0)
    monkeypatch.setattr(sieve_small, "_CELL", int(rng.integers(5, 30)))
    monkeypatch.setattr(sieve_small, "_OUTER_CELL", 1 + seed % 4)
    options = ["--sieve", smallest, "--connectivity", connectivity, "--threads", 1 + seed % 3]
    path = write("in.tif", codes, nodata=0)
    found = cli.map("smooth", path, *options, "--block-size", rng.integers(16, 60)).codes
    assert_same(found, smallest_first(codes, smallest, connectivity))


@pytest.mark.parametrize("overlap", [0, 5])
def test_a_map_its_array_and_its_tiles_are_sieved_alike(cli, small_cells, overlap):
    expected = plain_large_sieve(codes := speckled(speckle=0.1), 700)
    assert len(np.unique(expected)) > 2
    assert_same(cli.map("smooth", write("in.tif", codes, nodata=0), "--sieve", 700).codes, expected)
    assert_same(np.asarray(rsclust.edit(codes, rsclust.Smoothing(sieve=700))), expected)
    cut(codes, 31, 47, overlap)
    result = cli.ok("smooth", "tiles", "--sieve", "63ha", "--out-dir", "out")
    assert_same(read("out/mosaic.vrt")[0], expected)
    assert ("Some maps overlap" in result.stdout + result.stderr) == bool(overlap)


def test_a_worker_paints_from_what_pickles(cli, small_cells, monkeypatch):
    write("in.tif", speckled(), nodata=0)
    options = ["--majority", 3, "--sieve", 700]
    expected, codes = cli.map("smooth", "in.tif", *options).codes, sieve_large.LargeSieve.codes

    def elsewhere(sieve, *given):
        return codes(pickle.loads(pickle.dumps(sieve)), *given)

    monkeypatch.setattr(sieve_large.LargeSieve, "codes", elsewhere)
    assert_same(cli.map("smooth", "in.tif", *options).codes, expected)


def test_far_tiles_and_other_dates_keep_their_own_classes(cli):
    places = {"june": (0, 0), "may": (0, 0), "beside": (0, 50), "far": (90_000, 90_000)}
    maps = {name: speckled((40, 50), seed=seed) for seed, name in enumerate(places)}
    for name, codes in maps.items():
        write(f"tiles/{name}.tif", codes, nodata=0, transform=cut_at(*places[name]))
    cli.ok("smooth", "tiles", "--sieve", 501, "--out-dir", "out")
    for name, codes in maps.items():
        assert_same(read(f"out/{name}.tif")[0], plain_large_sieve(codes, 501))


def test_a_bad_tile_fails_alone(cli):
    write("tiles/good.tif", codes := speckled((40, 50)), nodata=0)
    write("tiles/bad.tif", codes + np.float32(0.5), transform=cut_at(0, 50))
    assert cli("smooth", "tiles", "--sieve", 501, "--out-dir", "out").status
    assert_same(read("out/good.tif")[0], plain_large_sieve(codes, 501))


def test_an_empty_tile_is_no_failure(cli):
    codes = speckled((40, 90))
    codes[:, 30:60] = 0
    cut(codes, 40, 30)
    cli.ok("smooth", "tiles", "--sieve", 501, "--out-dir", "out")
    assert_same(read("out/mosaic.vrt")[0], plain_large_sieve(codes, 501))


def test_resuming_follows_a_change_many_tiles_away(cli):
    codes = np.ones((3, 9000), "uint8")
    codes[0] = 2
    cut(codes, 3, 3000)
    line = "smooth", "tiles", "--sieve", 9000, "--out-dir", "out"
    cli.ok(*line)
    assert_same(read("out/mosaic.vrt")[0], codes)
    codes[0, -1] = 1
    write("tiles/0-6000.tif", codes[:, 6000:], nodata=0, transform=cut_at(0, 6000))
    cli.ok(*line, "--resume")
    assert (read("out/mosaic.vrt") == 1).all()


@pytest.mark.parametrize(
    ("size", "crs", "side", "pixels"),
    [
        ("0.1ha", "EPSG:32633", 0.6, 2778),
        ("900m2", "EPSG:32633", 0.6, 2500),
        ("0.9 M²", "EPSG:32633", 0.03, 1000),
        (".9ha", "EPSG:32633", 30, 10),
        ("100m2", "EPSG:2263", 1, 1077),  # A square foot is 0.0929 square metres.
    ],
)
def test_a_region_of_the_area_stays_and_one_a_pixel_short_goes(cli, size, crs, side, pixels):
    codes = np.ones((200, 100), "uint8")
    codes.flat[:pixels], codes.flat[1 - pixels :] = 2, 3
    write("in.tif", codes, nodata=0, crs=crs, transform=Affine(side, 0, 5e5, 0, -side, 2e5))
    assert_same(cli.map("smooth", "in.tif", "--sieve", size).codes, np.where(codes == 3, 1, codes))


@pytest.mark.parametrize(("width", "size"), [(4, "40000ha"), (80, "800000ha")])
def test_in_degrees_each_region_has_its_own_area(cli, small_cells, width, size):
    """A pixel covers 1,231 ha at the equator and about 620 ha at 60 degrees north."""
    codes = np.ones((1830, 100), "uint8")
    codes[5:15, 5 : 5 + width], codes[-15:-5, 5 : 5 + width] = 2, 3
    write("in.tif", codes, nodata=0, crs="EPSG:4326", transform=Affine(0.03, 0, 9, 0, -1 / 30, 61))
    assert_same(cli.map("smooth", "in.tif", "--sieve", size).codes, np.where(codes == 2, 1, codes))


def test_a_map_without_a_crs_is_refused_an_area(cli):
    write("in.tif", speckled(), nodata=0, crs=None)
    cli.fails("smooth", "in.tif", "--sieve", "1ha", "-o", "out.tif", saying=["no CRS", "pixels"])


@pytest.mark.parametrize("size", ["0", "-3", "2.5", "0ha", "0,1ha", "1km2", "5m", "nanha", ""])
def test_what_is_no_size_is_refused(cli, size):
    cli.fails(
        "smooth", "absent.tif", f"--sieve={size}", "-o", "out.tif", saying="--sieve cannot be"
    )
