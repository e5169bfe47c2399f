"""`--mask-band`, and quality layers that are never taken for measurements."""

import numpy as np
import pytest
from support import products
from support.cubes import BANDS, CLEAR, CLOUD, season
from support.rasters import assert_same, read, write
from support.tiles import agreement, mosaic

MASK = "--mask-band", "cloud", "--mask-keep", CLEAR
FLAGS = "CLOUD CMASK cloud_mask pixel_reliability SummaryQA QA60 MSK_CLDPRB dataMask CLM SCL Fmask"
LOOK_ALIKES = "cloud_free_ndvi aqua masked_nir water_quality_index sclerophyll"


@pytest.fixture
def year():
    return season()


def stacks(year):
    flags = np.where(year.clouds, CLOUD, CLEAR).astype("uint16")[:, None]
    dates = zip(year.days, np.concatenate([flags, year.pixels], axis=1), strict=True)
    return [write(f"stacks/{day}.tif", pixels, names=["CLOUD", *BANDS]) for day, pixels in dates]


def test_each_date_is_masked_by_its_file_and_the_model_remembers(cli, year):
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    year.cut(mask="CLOUD")
    masked = cli.map("kmeans", "cube", "-k", 4, *MASK)
    assert_same(masked.codes, whole.codes)
    said = cli.ok("apply", masked.model_path, "cube", "--out-dir", "maps").stderr
    assert "As in the fit: --mask-band cloud --mask-keep 0" in said
    assert_same(mosaic()[0], whole.codes)
    cli.fails("apply", masked.model_path, "whole", "-o", "x.tif", saying="the model's mask")
    assert_same(
        cli.map("apply", masked.model_path, "whole", "--mask-band", "none").codes, whole.codes
    )


@pytest.mark.parametrize("dates", [1, 2, 8])
def test_each_date_is_masked_by_its_band(cli, year, dates):
    whole = cli.map("kmeans", *year.whole()[:dates], "-k", 4)
    assert_same(cli.map("kmeans", *stacks(year)[:dates], "-k", 4, *MASK).codes, whole.codes)


def test_a_mask_of_fractions_keeps_only_the_values_given(cli, year):
    image = write("image.tif", year.pixels[0])
    mask = write("cloud.tif", year.clouds[0] * np.float32(0.7))
    assert_same(cli.map("kmeans", image, mask, "-k", 4, *MASK).codes == 0, year.clouds[0])


def test_the_mask_grows_by_the_cloud_buffer(cli, year):
    from scipy.ndimage import maximum_filter

    found = cli.map("kmeans", stacks(year)[0], "-k", 4, *MASK, "--cloud-buffer", 2)
    assert_same(found.codes == 0, maximum_filter(year.clouds[0], 5))


def test_a_products_own_layer_is_read_by_the_values_given(cli):
    classes = np.kron([[4, 5, 6]], np.ones((24, 12), "uint8"))
    safe = products.sentinel2(products.ground()[0], scl=classes)
    found = cli.map("kmeans", safe, "-k", 3, "--mask-band", "SCL", "--mask-keep", "4,5")
    assert found.codes[:, :48].all() and not found.codes[:, 48:].any()


@pytest.mark.parametrize("name", FLAGS.split())
def test_a_series_with_flags_is_refused_with_the_remedy(cli, year, name):
    year.cut(mask=name, side=(48, 72), only=lambda tile, n: n < 3)
    for output in (["-o", "map.tif"], ["--out-dir", "maps"]):
        cli.fails("kmeans", "cube", *output, saying="--mask-band")
    found = cli.map("kmeans", "cube", "-k", 4, "--mask-band", name, "--mask-keep", CLEAR)
    assert [band["name"] for band in found.model["recipe"]["series"]["bands"]] == [*BANDS]


@pytest.mark.parametrize("name", LOOK_ALIKES.split())
def test_measurements_with_such_words_in_their_names_are_used(cli, year, name):
    year.cut(mask=name, side=(48, 72), only=lambda tile, n: n < 3)
    assert len(cli.map("kmeans", "cube", "-k", 4).model["recipe"]["series"]["bands"]) == 3


def test_flags_in_one_image_are_left_out_unless_they_are_asked_for(cli, year):
    found = cli.map("kmeans", (image := stacks(year)[0]), "-k", 4, "--quiet")
    assert "Left out as quality flags, and not applied: CLOUD" in found.notes
    assert_same(found.codes, cli.map("kmeans", image, "-k", 4, "--bands", "2,3").codes)
    assert len(cli.map("kmeans", image, "--bands", "1-3").model["recipe"]["bands"]) == 3


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("--mask-band CLOUD", "needs --mask-keep"),
        ("--mask-band haze --mask-keep 0", "no band 'haze'"),
        ("--mask-band CLOUD --mask-keep 0 --bands CLOUD,EVI", "leave it out of --bands"),
    ],
)
def test_a_mask_that_cannot_be_used_is_refused(cli, year, line, saying):
    cli.fails("kmeans", *stacks(year), *line.split(), "-o", "map.tif", saying=saying)


def test_a_modis_cube_with_its_cloud_band(cli, real_data):
    folder = real_data / "failing-inputs/cloud-band-in-series"
    found = cli.map(
        "kmeans", folder / "cube", "-k", 3, "--mask-band", "CLOUD", "--mask-keep", "0,1"
    )
    assert_same(found.codes, cli.map("kmeans", folder / "masked", "-k", 3).codes)
    assert agreement(found.codes, read(folder / "truth.tif")[0]) > 0.98


def test_a_cbers_cube_with_its_cloud_mask(cli, real_data):
    words = "kmeans", real_data / "cubes/cbers", "-k", 3
    cli.fails(*words, "-o", "map.tif", saying="--mask-band CMASK")
    found = cli.map(*words, "--mask-band", "CMASK", "--mask-keep", 0)
    assert len(found.model["recipe"]["bands"]) == 4 * 14


@pytest.mark.parametrize("name", ["{band}/{tile}_{day}.tif", "{tile}/{band}/{day}.tif"])
def test_bands_may_be_named_by_their_folders(cli, year, name):
    year.cut(name=name, mask="CLOUD")
    cli.fails("kmeans", "cube", "-o", "map.tif", saying="--mask-band CLOUD")
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    assert_same(cli.map("kmeans", "cube", "-k", 4, *MASK).codes, whole.codes)
    cli.ok("apply", whole.model_path, "cube", *MASK, "--out-dir", "maps")
    assert_same(mosaic()[0], whole.codes)


@pytest.mark.parametrize("names", [["Quality assurance information"], None])
def test_a_mask_may_be_named_by_its_file(cli, year, names):
    for day, pixels, clouds in zip(year.days, year.pixels, year.clouds, strict=True):
        stem = f"cube/{day:%Y%m%d}_LEVEL2_{('SEN2A', 'SEN2B', 'LND08')[day.month % 3]}"
        write(f"{stem}_BOA.tif", pixels, names=BANDS)
        write(f"{stem}_QAI.tif", clouds * np.int16(4), names=names)
    cli.fails("kmeans", "cube", "-o", "map.tif", saying="--mask-band")
    found = cli.map("kmeans", "cube", "-k", 4, "--mask-band", "QAI", "--mask-keep", 0)
    assert_same(found.codes, cli.map("kmeans", *year.whole(), "-k", 4).codes)


@pytest.mark.parametrize("mask", ["SCL", "CLOUD"])
def test_a_batch_of_single_dates_warns_of_masks_that_it_does_not_apply(cli, year, mask):
    for path in year.cut(name="{tile}_{day}_{band}.tif", mask=mask, only=lambda tile, n: n < 2):
        path.rename(str(path).replace("NDVI", "B08").replace("EVI", "B04"))
    words = "kmeans", "cube", "-k", 4, "--quiet", "--out-dir"
    assert f"--mask-band {mask}" in cli.ok(*words, "cloudy").stderr
    assert "not applied" not in cli.ok(*words, "maps", "--mask-band", mask, "--mask-keep", 0).stderr


def test_a_model_without_a_mask_warns_of_the_cubes(cli, year):
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    year.cut(mask="CLOUD")
    words = "apply", whole.model_path, "cube", "--allow-poor-fit"
    assert "--mask-band CLOUD" in cli.map(*words).notes
    assert "not applied" not in cli.map(*words, "--mask-band", "none").notes


def test_a_netcdf_variable_is_the_mask_in_either_case(cli, year):
    xarray = pytest.importorskip("xarray")
    layers = {"EVI": year.pixels[0, 0], "NDVI": year.pixels[0, 1], "SCL": year.clouds[0]}
    variables = {name: (("y", "x"), plane.astype("int16")) for name, plane in layers.items()}
    xarray.Dataset(variables).to_netcdf("scene.nc")
    found = cli.map("kmeans", "scene.nc", "-k", 4, "--mask-band", "scl", "--mask-keep", 0)
    assert np.count_nonzero(found.codes == 0) == year.clouds[0].sum()


def test_a_mask_may_have_its_date_from_its_folder_alone(cli, year):
    for path in year.cut(name="{day}/{day}_{band}.tif", mask="CLOUD", side=(48, 72)):
        if "CLOUD" in path.name:
            path.rename(path.with_name("cloud.tif"))
    cli.fails("kmeans", "cube", "-o", "map.tif", saying="--mask-band cloud")
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    assert_same(cli.map("kmeans", "cube", "-k", 4, *MASK).codes, whole.codes)


def test_a_stack_of_dates_for_each_band_is_named_by_its_file(cli, year):
    layers = {"EVI": year.pixels[:, 0], "NDVI": year.pixels[:, 1], "CLOUD": year.clouds}
    files = [
        write(f"farm_{name}.tif", pixels.astype("uint16"), names=[*map(str, year.days)])
        for name, pixels in layers.items()
    ]
    cli.fails("kmeans", *files, "-o", "map.tif", saying="--mask-band CLOUD")
    whole = cli.map("kmeans", *year.whole(), "-k", 4)
    assert_same(cli.map("kmeans", *files, "-k", 4, *MASK).codes, whole.codes)
