"""Landsat and Sentinel-2 products: their forms, bands, scales and masks."""

import shutil
import tarfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy import ndimage
from support.product_checks import BANDS, OUT, TRUTH, assert_covers, four, in_rows
from support.products import (
    CLEAR,
    CLOUD,
    LOSSLESS,
    SHADOW,
    SNOW,
    file_of,
    grid_at,
    ground,
    landsat,
    packed,
    sentinel2,
)
from support.rasters import assert_same, placement, read, write
from support.vectors import cells

from rsclust.formats.raster.file import RasterFile

SIX = ["blue", "green", "red", "nir", "swir1", "swir2"]
COLLECTION_1 = "LC08_L1TP_192025_20150615_20170101_01"


def means(cli, *words):
    return {row["name"]: row["mean"] for row in cli.ok("info", *words, "--json").json["bands"]}


def true_means(names):
    return pytest.approx({name: BANDS[name].mean() / 1e4 for name in names}, abs=1e-3)


def kept_rows(cli, count, *words, step=1):
    return [int(row.all()) for row in four(cli, *words).codes[: count * step : step]]


def renamed(folder, old, new):
    for path in folder.iterdir():
        path.rename(path.with_name(path.name.replace(old, new)))


@pytest.mark.parametrize(("mission", "level"), [("LC09", 2), ("LC08", 1), ("LT05", 2), ("LE07", 1)])
def test_landsat_bands_are_reflectance_by_meaning(cli, mission, level):
    assert means(cli, landsat(BANDS, mission, level=level)) == true_means(SIX)


def test_every_form_of_a_landsat_product_gives_one_map(cli):
    folder = landsat(BANDS, qa=in_rows([CLOUD], CLEAR))
    first = four(cli, folder)
    assert_covers(first.codes, TRUTH * in_rows([0], 1))
    assert "Landsat 9 Level-2" in first.notes
    assert "2.75e-05" in cli.ok("info", folder).stdout
    forms = [[packed(folder, kind)] for kind in ("tar", "gztar", "zip")]
    for form in [*forms, [file_of(folder, "MTL.txt")], sorted(folder.iterdir()), ["."]]:
        assert_same(four(cli, *form).codes, first.codes)


def test_landsat_flags(cli):
    values = [5440, 5504, CLEAR, 21952, SHADOW, CLOUD, 21762, 54596, 1, SNOW]
    folder = landsat(BANDS, qa=in_rows(values, CLEAR))
    assert kept_rows(cli, 10, folder) == [1, 1, 1, 1, 0, 0, 0, 0, 0, 1]
    assert kept_rows(cli, 10, folder, "--keep", "shadow") == [1, 1, 1, 1, 1, 0, 0, 0, 0, 1]
    assert kept_rows(cli, 10, folder, "--keep", "all", "--mask-snow") == [1] * 8 + [0, 0]
    cli.fails("kmeans", landsat(BANDS, "LC08", qa=CLOUD), *OUT, saying="no valid pixel")


def test_saturation_counts_only_in_used_bands(cli):
    # Blue, red, the two thermal gains, a dropped pixel.
    folder = landsat(BANDS, "LE07", radsat=in_rows([1, 4, 32, 256, 512], 0))
    assert kept_rows(cli, 5, folder) == [0, 0, 1, 1, 0]
    assert kept_rows(cli, 5, folder, "--bands", "red,nir") == [1, 0, 1, 1, 0]
    assert kept_rows(cli, 5, folder, "--keep", "saturated") == [1, 1, 1, 1, 0]


@pytest.mark.parametrize(
    ("name", "layer", "kept", "masked"),
    [
        (f"{COLLECTION_1}_T1", "BQA", [2720, 3744], [1, 2724, 2800, 2976, 6816]),
        ("LC81920252015166LGN00", "BQA", [20480, 36864, 23552], [1, 53248, 28672]),
        (f"{COLLECTION_1}_RT", "pixel_qa", [322, 336], [1, 328, 480, 834]),
    ],
)
def test_older_quality_layers(cli, name, layer, kept, masked):
    folder = landsat(BANDS, "LC08", level=1, qa=in_rows(kept + masked, kept[0]))
    file_of(folder, "RADSAT.TIF").unlink()
    text = file_of(folder, "MTL.txt")
    text.write_text(text.read_text("utf-8").replace(folder.name, name))
    renamed(folder, folder.name, name)
    renamed(folder, "QA_PIXEL", layer)
    assert kept_rows(cli, len(kept + masked), folder) == [1] * len(kept) + [0] * len(masked)


def test_collection_1_surface_reflectance_has_its_own_scale(cli):
    for number, meaning in {3: "red", 4: "nir"}.items():
        write(f"old/LT05_L1TP_192025_20000615_20170101_01_RT_sr_band{number}.tif", BANDS[meaning])
    assert means(cli, "old") == true_means(["red", "nir"])


def test_cloud_buffer_matches_a_dilation_at_any_block_size(cli):
    cloudy = np.random.default_rng(0).random(TRUTH.shape) < 0.003
    folder = landsat(BANDS, qa=np.where(cloudy, CLOUD, CLEAR))
    found = four(cli, folder, "--cloud-buffer", 4, "--block-size", 16)
    assert_same(found.codes == 0, ndimage.binary_dilation(cloudy, np.ones((9, 9))))


def test_listed_files_are_the_ones_read(cli):
    folder = landsat(BANDS, qa=in_rows([CLOUD], CLEAR))
    red, nir, flags = (file_of(folder, f"{name}.TIF") for name in ("B4", "B5", "QA_PIXEL"))
    assert list(means(cli, nir, red)) == ["nir", "red"]
    assert list(means(cli, red, nir, flags)) == ["red", "nir"]
    assert kept_rows(cli, 2, red, nir) == [0, 1]
    clips = [write(p.with_stem(f"{p.stem}_clip"), read(p)[:, :24, :36]) for p in (red, nir)]
    assert four(cli, *clips, "--index", "ndvi").codes.shape == (24, 36)
    cli.fails("kmeans", *clips, shutil.copy(flags, "BQA.tif"), *OUT, saying="quality flags")


def test_listed_sentinel2_files_are_the_ones_read(cli):
    folder = sentinel2(BANDS).rename("renamed")
    listed = [file_of(folder, f"{code}_20m.jp2") for code in ("B04", "B8A")]
    assert means(cli, *listed) == true_means(["red", "nir08"])
    assert four(cli, *listed).codes.shape == (24, 36)
    assert list(means(cli, file_of(folder, "TCI_10m.jp2"))) == ["1", "2", "3"]
    copy = write("R10m/T33UVS_20230615T100029_B04_10m.tif", BANDS["red"])
    assert means(cli, copy) == true_means(["red"])


def test_band_numbers_are_the_products_own(cli):
    folder = landsat(BANDS)
    file_of(folder, "B1.TIF").unlink()
    assert list(means(cli, folder, "--bands", "4-5,B2")) == ["red", "nir", "blue"]
    cli.fails("kmeans", folder, "--bands", 1, *OUT, saying="B2, B3")
    assert list(means(cli, sentinel2(BANDS, level="1C"), "--bands", "8,11,12")) == SIX[3:]


def test_level_1_files_without_their_mtl_stay_counts(cli):
    folder = landsat(BANDS, level=1)
    scaled = four(cli, folder)
    file_of(folder, "MTL.txt").unlink()
    raw = four(cli, *folder.glob("*_B[2-5].TIF"))
    assert_covers(raw.codes)
    assert "raw counts" in raw.notes
    cli.fails("apply", scaled.model_path, folder, *OUT, saying="counts")


def test_bands_that_were_already_scaled_are_not_scaled_again(cli):
    folder = landsat(BANDS)
    for path in folder.glob("*SR_B*"):
        write(path, (read(path) * 2.75e-5 - 0.2).astype("float32"))
    assert means(cli, folder) == true_means(SIX)


def test_a_map_named_after_its_product_is_no_part_of_it(cli):
    folder = landsat(BANDS)
    for place in (folder, folder, Path(), Path()):
        made = cli.map("kmeans", ".", "-k", 4, "--overwrite", output=place / f"{folder}_map.tif")
        assert_covers(made.codes)
    cli.fails("kmeans", folder, "-o", file_of(folder, "B4.TIF"), "--overwrite", saying="input")


def test_sentinel2_twins_give_one_map(cli):
    old = four(cli, sentinel2(BANDS, "20210615", declared=0))
    assert_covers(old.codes)
    folder = sentinel2(BANDS)
    assert means(cli, folder) == true_means(set(BANDS) - {"coastal", "vapour"})
    for form in (folder, packed(folder, "zip"), folder / "MTD_MSIL2A.xml"):
        assert_same(four(cli, form).codes, old.codes)
    assert_same(cli.map("apply", old.model_path, folder).codes, old.codes)


def test_an_offset_that_was_already_removed(cli):
    folder = sentinel2(BANDS, added=0)
    assert "already removed" in four(cli, folder).notes
    assert means(cli, folder, "--bands", "nir") == true_means(["nir"])
    forced = means(cli, folder, "--bands", "nir", "--offset", -1000)
    assert {"nir": forced["nir"] + 0.1} == true_means(["nir"])


def test_loose_sentinel2_files_ask_for_the_offset_and_undated_ones_are_stacked(cli):
    for day in ("15", "25"):
        for code, meaning in {"B04": "red", "B08": "nir"}.items():
            write(f"backup_20240101/{day}/0/{code}.tif", BANDS[meaning] + 1000)
    first, second = sorted(Path().glob("*/*/0"))
    assert "--offset -1000" in four(cli, first).notes
    assert means(cli, first, "--offset", -1000) == true_means(["red", "nir"])
    assert len(means(cli, first, second)) == 4


def test_scene_classes_and_saturation(cli):
    folder = sentinel2(BANDS, scl=in_rows(range(12), 4, (24, 36)))
    red = file_of(folder, "B04_10m.jp2")
    values = read(red)
    values[0, 24], values[0, 26] = 65535, 0
    write(red, values, transform=grid_at(10), **LOSSLESS)
    assert kept_rows(cli, 14, folder, step=2) == [0, 0, 1, 0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0]
    assert kept_rows(cli, 14, folder, "--keep", "all", step=2) == [0, *[1] * 12, 0]


def test_level_1c_cloud_mask(cli):
    folder = sentinel2(BANDS, level="1C")
    assert "no cloud flags" in four(cli, folder).notes
    marks = np.array([in_rows(row, 0, (8, 12)) for row in np.eye(3, dtype=int)], "uint8")
    path = next(folder.glob("GRANULE/*")) / "QI_DATA" / "MSK_CLASSI_B00.jp2"
    write(path, marks, transform=grid_at(60), **LOSSLESS)
    assert kept_rows(cli, 4, folder, step=6) == [0, 0, 1, 1]
    assert kept_rows(cli, 4, folder, "--mask-snow", step=6) == [0, 0, 0, 1]
    assert "shadow" not in four(cli, folder).notes


def test_a_coarser_resolution_averages(cli):
    folder = sentinel2(BANDS, scl=in_rows([9], 4, (24, 36)))
    found = four(cli, folder, "--resolution", 60)
    assert placement(found.path)[2] == grid_at(60)
    assert_covers(found.codes, TRUTH[::6, ::6] * in_rows([0], 1, (8, 12)))
    nir = cli.ok("info", folder, "--resolution", 60, "--bands", "nir", "--json").json["bands"][0]
    expected = BANDS["nir"][6:].reshape(7, 6, 12, 6).mean(axis=(1, 3)) / 1e4
    assert (nir["low"], nir["high"]) == pytest.approx((expected.min(), expected.max()), rel=1e-4)
    cli.fails("kmeans", folder, "--resolution", 0.0001, *OUT, saying="--resolution")


def test_a_tar_cut_between_two_files(cli):
    path = packed(landsat(BANDS), "tar")
    with tarfile.open(path) as archive:
        last = archive.getmembers()[-1]
    path.write_bytes(path.read_bytes()[: last.offset])
    cli.fails("kmeans", path, *OUT, saying="truncated")


def test_an_archive_without_a_product(cli):
    folder = write("misc/a.tif", TRUTH).parent
    write("misc/b.tif", TRUTH)
    cli.fails("kmeans", packed(folder, "zip"), *OUT, saying="unpack")


def test_indices_follow_their_formulas(cli):
    blue, green, red, nir, swir1, swir2 = (BANDS[name] / 1e4 for name in SIX)
    expected = {
        "ndvi": (nir - red) / (nir + red),
        "ndwi": (green - nir) / (green + nir),
        "mndwi": (green - swir1) / (green + swir1),
        "nbr": (nir - swir2) / (nir + swir2),
        "ndbi": (swir1 - nir) / (swir1 + nir),
        "savi": 1.5 * (nir - red) / (nir + red + 0.5),
        "evi": 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1),
    }
    found = cli.map(
        "kmeans", landsat(BANDS), "-k", 1, "--index", ",".join(expected), "--scaling", "none"
    )
    wanted = [plane.clip(-1, 1).mean() for plane in expected.values()]
    np.testing.assert_allclose(found.centres[0, 6:], wanted, atol=2e-4)


def test_plain_files_need_band_names_for_an_index(cli, land):
    cli.fails("kmeans", "scene.tif", "--index", "ndvi", *OUT, saying="--band-names")
    named = ["scene.tif", "--band-names", "blue,green,red,nir"]
    assert four(cli, *named, "--index", "ndvi").centres.shape == (4, 5)
    cli.fails("kmeans", *named, "--index", "evi", *OUT, saying="reflectance")
    cli.fails("kmeans", *named, "--offset", -1000, *OUT, saying="Sentinel-2")
    cli.fails("kmeans", "scene.tif", "--cloud-buffer", 3, *OUT, saying="--cloud-buffer is for")


@pytest.mark.parametrize("ending", ["tar", "gztar", "zip", "B4.TIF", "QA_PIXEL.TIF", "MTL.txt"])
def test_truncated_landsat(cli, ending):
    folder = landsat(BANDS)
    path = file_of(folder, ending) if "." in ending else packed(folder, ending)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 5])
    cli.fails("kmeans", folder if "." in ending else path, *OUT, saying=path.name)


@pytest.mark.parametrize("ending", ["B04_10m.jp2", "B11_20m.jp2", "SCL_20m.jp2", "MSIL2A.xml"])
def test_truncated_sentinel2(cli, ending):
    folder = sentinel2(BANDS, scl=np.random.default_rng(0).integers(4, 8, (24, 36)))
    path = file_of(folder, ending)
    path.write_bytes(path.read_bytes()[:-60])
    for form in (folder, packed(folder, "zip")):
        cli.fails("kmeans", form, *OUT, saying=path.name)


def test_each_tile_is_decoded_once_and_only_where_needed(cli, monkeypatch):
    bands, _ = ground((240, 240))
    for code, step, side in (("B04", 1, 64), ("B11", 2, 40)):
        profile = {"transform": grid_at(10 * step), "blockxsize": side, "blockysize": side}
        write(f"tile/{code}.jp2", bands["red"][::step, ::step], **profile, **LOSSLESS)
    decoded, decode = Counter(), RasterFile._decode

    def counting(file, numbers, window):
        decoded.update((file.path, tile) for tile in window.tiles(*file.block_shape))
        return decode(file, numbers, window)

    monkeypatch.setattr(RasterFile, "_decode", counting)
    four(cli, "tile", "--block-size", 64)
    assert list(decoded.values()) == [1] * (16 + 9)
    decoded.clear()
    four(cli, "tile", "--aoi", ",".join(map(str, cells(10, 10, 24, 24, grid_at(10)).bounds)))
    assert list(decoded.values()) == [1, 1]


def test_real_collection_2_keeps_exactly_the_clear_pixels(cli, real_data):
    folder = real_data / "product-landsat8-c2l2"
    flags, saturated = (read(file_of(folder, f"QA_{n}.TIF"))[0] for n in ("PIXEL", "RADSAT"))
    bands = np.concatenate([read(file_of(folder, f"SR_B{n}.TIF")) for n in range(2, 8)])
    found = four(cli, folder)
    assert_same(found.codes > 0, (flags & 31 == 0) & (saturated == 0) & bands.all(axis=0))
    for form in ("txt", "xml", "json"):
        Path(form).mkdir()
        for ending in ("SR_B4.TIF", "ST_B10.TIF", f"MTL.{form}"):
            copy = shutil.copy(file_of(folder, ending), form)
        rows = cli.ok("info", copy, "--bands", "4,10", "--json").json["bands"]
        assert [(r["scale"], r["offset"]) for r in rows] == [(2.75e-5, -0.2), (0.00341802, 149)]


@pytest.mark.parametrize(
    ("pattern", "band"),
    [
        ("product-landsat-c1l1/LC08*", "B4.TIF"),
        ("product-landsat-c1l1/LE07*", "B3.TIF"),
        ("rstoolbox-landsat5", "B3.TIF"),
        ("product-sentinel2-l1c", "B04.jp2"),
    ],
)
def test_real_products(cli, real_data, pattern, band):
    (folder,) = real_data.glob(pattern)
    found = four(cli, folder)
    assert placement(found.path) == placement(file_of(folder, band))
    with rasterio.open(file_of(folder, band)) as red:
        valid = red.read(1, masked=True).filled(0) > 0
    for path in [*folder.rglob("*_B0[2-8].jp2"), *folder.rglob("*_B[18][12A].jp2")]:
        with rasterio.open(path) as other:
            valid &= other.read(1, out_shape=valid.shape) > 0
    assert ((found.codes > 0) == valid).mean() > 0.998
    assert 0.02 < means(cli, folder)["red"] < 0.15


def test_real_missions_agree_and_their_folder_is_two_dates(cli, real_data):
    parent = real_data / "product-landsat-c1l1"
    assert_same(four(cli, parent).codes, four(cli, *parent.iterdir()).codes)
    oli, etm = (means(cli, folder) for folder in sorted(parent.iterdir()))
    assert oli == pytest.approx(etm, abs=0.05)
    # Without reflectance factors, radiance and the sun's irradiance must come to much the same.
    copy = Path(shutil.copytree(next(parent.glob("LE07*")), "etm", copy_function=shutil.copyfile))
    text = file_of(copy, "MTL.txt")
    text.write_text(text.read_text("utf-8").replace("REFLECTANCE_", "UNUSED_"))
    assert means(cli, copy) == pytest.approx(etm, rel=0.05)
