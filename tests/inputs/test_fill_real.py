"""The search for fill on real scenes, as they are and as users prepare them."""

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from support.collars import filled, left_out, shapes, stretched
from support.rasters import assert_same, read

# The files of one scene, or a pattern of scenes of one file each.
BAND_FILES = [
    "nc-landsat7/lsat*",
    "rstoolbox-landsat5/*B?.TIF",
    "cubes/cbers/*B1?_2018-05-25.tif",
    "cubes/landsat-new-york/*013032_20180710*/*_B[2-7].TIF",
]
SCENES = [
    "rstoolbox-sentinel2/sen2.tif",
    "*/leipzig_raster.tif",
    "*/indian_pines_corrected.tif",
    "landslide*/images/*.tif",
    "scenes/*/image.tif",
    "aerial/*/image.tif",
    "change/taizhou/[ab]*.tif",
    "fires/*/[ab]*.tif",
    "derived-formats/olinda.img",
    "awkward-rasterio/RGB.byte.tif",
]


def ground(paths):
    """Up to about eight bands of a scene's middle, clear of any collar of its own."""
    bands = []
    for path in paths:
        with rasterio.open(path) as dataset:
            bands += [*dataset.read(dataset.indexes[:: 1 + dataset.count // 8], masked=True)]
    pixels = np.ma.masked_invalid(np.ma.stack(bands))
    missing = np.ma.getmaskarray(pixels).any(axis=0) | (pixels.data == 0).all(axis=0)
    top, left = (max(side // 2 - 150, side // 4 * bool(missing.any())) for side in missing.shape)
    middle = np.s_[top : len(missing) - top, left : missing.shape[1] - left]
    typical = np.median(pixels.data[:, ~missing], axis=1).astype(pixels.dtype)
    return np.where(missing[middle], typical[:, None, None], pixels.data[:, *middle])


def preparations(pixels, heights):
    dark = np.percentile(pixels, 1, axis=(1, 2), keepdims=True, method="lower")
    heights = np.pad(heights, (0, 300), "reflect")[: pixels.shape[1], : pixels.shape[2]]
    heights = (heights - np.percentile(heights, 25)).clip(0)
    return {
        "as it is": pixels,
        "stretched": stretched(pixels),
        "dark object": np.maximum(pixels, dark) - dark,
        "terrain": np.float32([*pixels, heights, np.hypot(*np.gradient(heights))]),
    }


@pytest.mark.parametrize("pattern", BAND_FILES + SCENES)
def test_no_ground_is_lost_and_every_collar_is_left_out(real_data, pattern):
    paths = sorted(real_data.glob(pattern))
    assert paths
    heights = read(real_data / "rstoolbox-landsat5/srtm.tif")[0]
    for scene in [paths] if pattern in BAND_FILES else [[path] for path in paths]:
        for name, pixels in preparations(ground(scene), heights).items():
            assert not left_out(pixels).any(), (scene, name)
            for shape in ("frame", "side", "turned"):
                collar = shapes(*pixels.shape[1:])[shape]
                lost = left_out(filled(pixels, collar, 0))
                assert lost[collar].all(), (scene, name, shape)
                # Black ground that touches a black collar can hardly be told from it.
                assert (lost & ~collar).mean() < 0.003, (scene, name, shape)
                assert not pixels[:, lost & ~collar].any(), (scene, name, shape)


@pytest.mark.parametrize("pattern", ["aerial/*/image.tif", "landslide*/images/*.tif"])
def test_a_photo_loses_a_collar_that_the_terrain_beside_it_lacks(real_data, pattern):
    heights = read(real_data / "rstoolbox-landsat5/srtm.tif")[0]
    for path in real_data.glob(pattern):
        stack = preparations(ground([path]), heights)["terrain"]
        collar = shapes(*stack.shape[1:])["side"]
        lost = left_out(filled(stack, collar, 0, bands=slice(3)))
        assert lost[collar].all() and (lost & ~collar).mean() < 0.003, path


@pytest.fixture
def reported(real_data):
    return real_data / "failing-inputs"


@pytest.mark.parametrize("name", ["stretched", "dark-object"])
def test_the_water_of_a_stretched_scene_is_mapped(cli, real_data, reported, name):
    made = cli.map("kmeans", reported / f"real-zeros/{name}.tif", "-k", 4)
    with rasterio.open(real_data / "nc-landsat7/lsat7_2000_10.tif") as dataset:
        collar = dataset.read_masks(1) == 0
    assert not made.codes[collar].any() and (made.codes[~collar] == 0).sum() < 10
    assert "holes" not in made.notes and "JPEG" not in made.notes


@pytest.mark.parametrize("name", ["coast-elevation", "percent-layers"])
def test_real_zeros_without_a_collar_are_mapped(cli, reported, name):
    path = reported / f"real-zeros/{name}.tif"
    assert cli.map("kmeans", path, "-k", 4).codes.all()
    assert not left_out(read(path)).any()


def test_scan_line_gaps_are_no_change(cli, reported):
    folder = reported / "slc-off-stripes"
    made = cli.map("change", folder / "before.tif", folder / "after.tif")
    truth = read(folder / "truth.tif")[0]
    assert_same(made.codes == 0, truth == 0)
    # The window spreads the strongest patch by a pixel.
    assert not (made.codes > 1)[~ndimage.binary_dilation(truth > 1)].any()
    assert 0.09 * (made.codes > 1).sum() == pytest.approx(34, rel=0.05)
    assert "Warning: 134.28 ha (1,492 pixels)" in made.notes


def test_borders_of_no_one_value_are_named(cli, reported):
    def warnings(pattern, *options):
        return cli.map("kmeans", *sorted(reported.glob(pattern)), "-k", 2, "-q", *options).notes

    assert "border noise" in warnings("s1-border-noise/noisy_*", "--radar", "power")
    assert "border noise" not in warnings("s1-border-noise/zero_*", "--radar", "power")
    assert "JPEG" in warnings("jpeg-collar.tif")
