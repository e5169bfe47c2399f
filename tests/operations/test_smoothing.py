"""The majority filter and the sieve, against plain twins and through `rsclust smooth`."""

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from support.rasters import assert_same, class_names, cut_at, placement, read, tiled, write

import rsclust
from rsclust.kernels.box import majority
from rsclust.kernels.sieve import clump, rounds_for, sieve
from rsclust.operations import sieve_small


def speckled(shape=(90, 130), classes=5, speckle=0.25, seed=0):
    """Patches of classes from 1 with stray pixels, and holes of 0."""
    rng = np.random.default_rng(seed)
    codes = ndimage.gaussian_filter(rng.random((classes, *shape)), (0, 3, 3)).argmax(axis=0) + 1
    codes = np.where(rng.random(shape) < speckle, rng.integers(1, classes + 1, shape), codes)
    codes[ndimage.binary_dilation(rng.random(shape) < 0.004, iterations=2)] = 0
    return codes.astype("uint8")


def plain_majority(codes, side, missing=0):
    classes = np.setdiff1d(codes, [missing])
    members, box = (codes == classes[:, None, None]).astype(float), np.ones((1, side, side))
    votes = ndimage.correlate(members, box, mode="constant") + members / 2
    return np.where(codes == missing, codes, classes[votes.argmax(axis=0)])


def neighbourhood(connectivity):
    return ndimage.generate_binary_structure(2, connectivity // 4)


def small_regions(codes, smallest, connectivity):
    """A mask of each region with fewer pixels than `smallest`."""
    for code in np.setdiff1d(codes, [0]):
        regions, _ = ndimage.label(codes == code, neighbourhood(connectivity))
        sizes = np.bincount(regions.ravel())
        yield from (regions == number for number in 1 + np.flatnonzero(sizes[1:] < smallest))


def plain_rounds(codes, smallest, connectivity):
    codes = np.pad(codes, 1)
    steps = np.argwhere(neighbourhood(connectivity)) - 1
    waiting = [np.argwhere(mask) for mask in small_regions(codes, smallest, connectivity)]
    settled = codes.copy()
    for pixels in waiting:
        settled[*pixels.T] = 0
    for _ in range(rounds_for(smallest)):
        borders = [settled[*(pixels[:, None] + steps).T].ravel() for pixels in waiting]
        for pixels, border in zip(waiting, borders, strict=True):
            if border.any():
                settled[*pixels.T] = np.bincount(border[border > 0]).argmax()
        waiting = [pixels for pixels in waiting if not settled[*pixels[0]]]
    return np.where(settled, settled, codes)[1:-1, 1:-1]


def plain_clump(codes, smallest, connectivity):
    structure = neighbourhood(connectivity)
    while True:
        regions, ranks = np.zeros(codes.shape, int), {}
        for code in np.setdiff1d(codes, [0]).tolist():
            found, count = ndimage.label(codes == code, structure)
            for mask in (found == number for number in range(1, count + 1)):
                regions[mask] = len(ranks) + 1
                ranks[len(ranks) + 1] = min(mask.sum(), smallest), -code, -mask.argmax()
        new = codes.copy()
        for number in sorted(ranks, key=ranks.get, reverse=True):
            if ranks[number][0] < smallest:
                around = regions[ndimage.binary_dilation(regions == number, structure)]
                new[regions == number] = new[regions == max(set(around) - {0}, key=ranks.get)][0]
        if (new == codes).all():
            return codes
        codes = new


def plain_sieve(codes, smallest, connectivity):
    codes = plain_rounds(codes, smallest, connectivity)
    codes = plain_clump(codes, min(smallest, sieve_small.SPECK), connectivity)
    return plain_clump(codes, smallest, connectivity)


def assert_finished(codes, smallest, connectivity=4):
    for left in small_regions(codes, smallest, connectivity):
        border = ndimage.binary_dilation(left, neighbourhood(connectivity)) & ~left
        assert not codes[border].any(), "only an island in nodata has no class to join"


@pytest.mark.parametrize("side", [3, 5, 11, 13, 25])
@pytest.mark.parametrize(("dtype", "step", "missing"), [("uint8", 1, 0), ("uint16", 999, 65535)])
def test_majority_kernel_equals_its_twin(side, dtype, step, missing):
    small = speckled((40, 67), seed=side)
    codes = np.where(small, small.astype(dtype) * step, missing).astype(dtype)
    padded = np.pad(codes, side // 2, constant_values=missing)
    found = majority(padded, np.arange(1, 6) * step, side, missing)
    assert_same(found, plain_majority(codes, side, missing))


@pytest.mark.parametrize("side", [11, 13, 101])
def test_a_full_window_does_not_overflow_the_counts(side):
    codes = np.ones((side, side), "uint8")
    codes[0] = codes[side // 2, side // 2] = 2
    assert majority(codes, np.array([1, 2]), side, 0).tolist() == [[1]]


@pytest.mark.parametrize(
    ("rows", "winner"),
    [
        ([[1, 1, 1], [3, 3, 3], [2, 2, 2]], 3),
        ([[2, 2, 2], [2, 3, 1], [1, 1, 1]], 1),
        ([[0, 0, 0], [0, 1, 2], [0, 0, 2]], 2),
        ([[1, 1, 1], [1, 0, 1], [1, 1, 1]], 0),
    ],
    ids=["centre wins a tie", "else the lowest", "nodata has no vote", "nodata stays"],
)
def test_majority_rules(rows, winner):
    assert majority(np.array(rows, "uint8"), np.array([1, 2, 3]), 3, 0).tolist() == [[winner]]


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("smallest", [1, 2, 9, 150])
@pytest.mark.parametrize(("step", "twin"), [(sieve, plain_rounds), (clump, plain_clump)])
def test_sieve_kernels_equal_their_twins(step, twin, smallest, connectivity):
    codes = speckled((50, 61), seed=smallest)
    found, doubt = step(np.pad(codes, 1), 0, smallest, connectivity)
    assert not doubt.any()
    assert_same(found[1:-1, 1:-1].astype("uint16"), twin(codes, smallest, connectivity))


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("step", [sieve, clump])
def test_a_window_is_right_wherever_it_is_not_in_doubt(step, connectivity):
    for seed in range(40):
        codes, smallest = speckled((120, 120), speckle=0.3 + seed / 100, seed=seed), 4 + seed
        whole = step(np.pad(codes, 1), 0, smallest, connectivity)[0][11:111, 11:111]
        found, doubt = step(codes[10:110, 10:110], 0, smallest, connectivity)
        assert 0 < doubt.mean() < 1
        assert_same(found[~doubt], whole[~doubt])


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("pattern", ["noise", "chequers", "one large region"])
def test_speckle_is_sieved_alike_in_any_cells_and_tiles(cli, monkeypatch, pattern, connectivity):
    codes = speckled((150, 210), classes=9, speckle=1)
    if pattern == "chequers":
        codes = (1 + np.indices(codes.shape).sum(axis=0) % 5).astype("uint8")
    elif pattern == "one large region":
        codes[:20, :20] = 3
    options = ["--sieve", 300, "--connectivity", connectivity]
    whole = cli.map("smooth", write("in.tif", codes, nodata=0), *options).codes
    assert_finished(whole, 300, connectivity)
    assert_same(whole == 0, codes == 0)
    change = rsclust.Smoothing(sieve=300, connectivity=connectivity)
    assert_same(np.asarray(rsclust.edit(codes, change)), whole)
    for top, left in np.ndindex(2, 3):
        part = codes[75 * top :, 70 * left :][:75, :70]
        write(f"tiles/{top}{left}.tif", part, nodata=0, transform=cut_at(75 * top, 70 * left))
    cli.ok("smooth", "tiles", *options, "--out-dir", "out")
    assert_same(read("out/mosaic.vrt")[0], whole)
    for name, side in {
        "_CELL": 48,
        "_OUTER_CELL": 32,
        "_RETRY_CELL": 16,
        "_first_margin": lambda _: 2,
    }.items():
        monkeypatch.setattr(sieve_small, name, side)
    running = ["--block-size", 37, "--threads", 3]
    assert_same(cli.map("smooth", "in.tif", *options, *running).codes, whole)


@pytest.mark.parametrize("smallest", [500, 1000])
def test_a_real_speckled_map_is_sieved_to_the_end(cli, real_data, smallest):
    path = real_data / "failing-inputs/speckled-map.tif"
    assert_finished(cli.map("smooth", path, "--sieve", smallest).codes, smallest)


@pytest.mark.parametrize(("side", "smallest"), [(3, 0), (21, 0), (0, 3), (0, 200), (5, 30)])
@pytest.mark.parametrize("layout", [{}, tiled(16)], ids=["striped", "tiled"])
def test_blocks_and_threads_leave_no_seams(cli, side, smallest, layout):
    expected = codes = speckled()
    write("in.tif", codes, nodata=0, **layout)
    options = []
    if side:
        expected, options = plain_majority(expected, side), ["--majority", side]
    if smallest:
        expected, options = plain_sieve(expected, smallest, 4), [*options, "--sieve", smallest]
    for block, threads in [(16, 1), (17, 3), (43, 2), (129, 2), (8192, 1)]:
        running = ["--block-size", block, "--threads", threads]
        assert_same(cli.map("smooth", "in.tif", *options, *running).codes, expected)


@pytest.mark.parametrize("length", [500, 600])
def test_a_thin_region_longer_than_any_halo_is_measured_whole(cli, length):
    codes = np.ones((9, 700), "uint8")
    codes[2, 50 : 50 + length], codes[6, 50 : 49 + length] = 2, 3
    write("in.tif", codes, nodata=0)
    found = cli.map("smooth", "in.tif", "--sieve", length, "--block-size", 16).codes
    assert_same(found, np.where(codes == 3, 1, codes))


@pytest.mark.parametrize("connectivity", [4, 8])
def test_no_small_region_is_left(cli, connectivity):
    codes = speckled(speckle=0.5)
    write("in.tif", codes, nodata=0)
    found = cli.map("smooth", "in.tif", "--sieve", 25, "--connectivity", connectivity).codes
    assert_finished(found, 25, connectivity)
    small = np.any(list(small_regions(codes, 25, connectivity)), axis=0)
    assert_same(found[~small], codes[~small])


def test_an_island_in_nodata_stays(cli):
    codes = np.zeros((20, 20), "uint8")
    codes[:10], codes[15, 15] = 1, 2
    write("in.tif", codes, nodata=0)
    assert_same(cli.map("smooth", "in.tif", "--sieve", 5).codes, codes)


def test_many_classes(cli):
    codes = speckled(classes=40)
    write("in.tif", codes, nodata=0)
    found = cli.map("smooth", "in.tif", "--majority", 5, "--block-size", 16).codes
    assert_same(found, plain_majority(codes, 5))


@pytest.mark.parametrize(
    ("dtype", "nodata"),
    [
        ("uint8", 255),
        ("int8", -1),
        ("int16", -9999),
        ("uint16", 65535),
        ("uint32", 2**32 - 1),
        ("float32", np.nan),
        ("float32", float(np.finfo("float32").min)),
        ("float64", -9999),
        ("uint8", None),
        ("int16", None),
        ("float32", None),
    ],
)
def test_a_foreign_map_keeps_its_type_nodata_and_place(cli, dtype, nodata):
    def foreign(codes):
        """Class 1 becomes 0, which must then count as a class."""
        values = codes.astype(dtype) - 1
        if nodata is not None:
            values[codes == 0] = nodata
        return values

    codes = speckled().clip(min=1 if nodata is None else 0)
    write("in.tif", foreign(codes), nodata=nodata)
    made = cli.map("smooth", "in.tif", "--majority", 3, "--sieve", 6)
    assert_same(made.codes, foreign(plain_sieve(plain_majority(codes, 3), 6, 4)))
    assert placement(made.path) == placement("in.tif")
    with rasterio.open(made.path) as dataset:
        np.testing.assert_equal((dataset.dtypes, dataset.nodata), ((dtype,), nodata))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_undeclared_nan_stays_nan(cli, dtype):
    codes = speckled()
    write("in.tif", np.where(codes, codes, np.nan).astype(dtype))
    made = cli.map("smooth", "in.tif", "--majority", 3)
    assert made.codes.dtype == dtype
    assert_same(made.codes, np.where(codes, plain_majority(codes, 3), np.nan))


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_pixels_under_a_mask_stay_missing(cli, dtype):
    codes = speckled()
    write("in.tif", codes.clip(min=1).astype(dtype))
    with rasterio.open("in.tif", "r+") as dataset:
        dataset.write_mask(codes > 0)
    with rasterio.open(cli.map("smooth", "in.tif", "--majority", 3).path) as dataset:
        assert_same(dataset.read(1, masked=True).filled(0), plain_majority(codes, 3))


def test_names_and_colours_are_kept(cli, land):
    ours = cli.map("kmeans", "scene.tif", "-k", 4).path
    smooth = cli.map("smooth", ours, "--majority", 1).path
    assert_same(read(smooth), read(ours))
    assert class_names(smooth) == class_names(ours) != {}
    with rasterio.open(ours) as before, rasterio.open(smooth) as after:
        assert after.colormap(1) == before.colormap(1)


@pytest.mark.parametrize(
    ("options", "saying"), [([], "nothing to do"), (["--majority", 4], "must be odd")]
)
def test_bad_options_are_refused(cli, options, saying):
    write("in.tif", speckled(), nodata=0)
    cli.fails("smooth", "in.tif", *options, "-o", "out.tif", saying=saying)
