"""Several products at once: mosaics, dates, composites, and models across missions."""

import numpy as np
import pytest
import rasterio
from rasterio.vrt import WarpedVRT
from support.product_checks import BANDS, OUT, TRUTH, assert_covers, four, in_rows
from support.products import (
    CLEAR,
    CLOUD,
    SENTINEL2,
    grid_at,
    ground,
    landsat,
    sentinel2,
)
from support.rasters import assert_same, cut_at, write
from support.vectors import cells, write_vector


def test_a_county_on_two_tiles_and_two_dates(cli):
    def tile(date, name, left, **options):
        part = {meaning: plane[:, left : left + 42] for meaning, plane in BANDS.items()}
        return sentinel2(part, date, name, left=left, **options)

    cloudy = in_rows([9] * 6, 4, (24, 21))
    june = [tile("20230615", "33UVS", 0, scl=cloudy), tile("20230615", "33UWS", 30, declared=0)]
    july = [tile("20230715", "33UVS", 0), tile("20230715", "33UWS", 30)]
    write_vector("county.gpkg", [cells(6, 6, 36, 60, grid_at(10))], name=["county"])
    clear = TRUTH.copy()
    clear[:12, :30] = 0
    stack = four(cli, *july, *june, "--aoi", "county.gpkg", "--index", "ndvi")
    assert_covers(stack.codes, clear[6:42, 6:66])
    assert [band["date"] for band in stack.model["recipe"]["bands"]] == [1] * 10 + [2] * 10
    assert len(stack.model["recipe"]["indices"]) == 2
    again = cli.map("apply", stack.model_path, *june, *july, "--aoi", "county.gpkg")
    assert_same(again.codes, stack.codes)
    assert_covers(four(cli, *june, *july, "--composite").codes)
    cli.fails("apply", stack.model_path, *june, *OUT, saying="2 stacked dates")
    assert_same(four(cli, ".", "--aoi", "county.gpkg", "--index", "ndvi").codes, stack.codes)


def test_tiles_in_two_utm_zones(cli):
    west = landsat({meaning: plane[:, :36] for meaning, plane in BANDS.items()})
    write("truth.tif", TRUTH, nodata=0)
    with rasterio.open("truth.tif") as truth, WarpedVRT(truth, crs="EPSG:32634") as warped:
        covers, place = warped.read(1), {"crs": warped.crs, "transform": warped.transform}
    spectra = {
        m: np.array([plane[(c or 1) == TRUTH].mean() for c in range(5)])
        for m, plane in BANDS.items()
    }
    east = landsat(
        {m: spectra[m][covers] for m in BANDS}, "LC08", qa=np.where(covers, CLEAR, 1), **place
    )
    found = four(cli, west, east)
    with rasterio.open(found.path) as mosaic:
        top, left = mosaic.index(*cells(0, 0, 1, 1).centroid.coords[0])
    assert_covers(
        found.codes[top + 6 : top + 48 : 12, left + 6 : left + 72 : 12], TRUTH[6::12, 6::12]
    )


def test_a_composite_shows_the_first_clear_date(cli):
    later, other_truth = ground(seed=1)
    june = landsat(BANDS, qa=in_rows([CLOUD] * 12, CLEAR))
    july = landsat(later, "LE07", "20230715")
    assert (other_truth != TRUTH).any()
    model = four(cli, landsat(BANDS, date="20230101")).model_path
    first, second, both = (
        cli.map("apply", model, *inputs, "--composite", "--allow-poor-fit").codes
        for inputs in ([june], [july], [july, june])
    )
    assert_same(both, np.where(first, first, second))


def test_dates_with_other_extents_are_aligned_or_refused(cli):
    shifted = {meaning: plane[6:, 12:] for meaning, plane in BANDS.items()}
    june = landsat(BANDS)
    found = four(cli, june, landsat(shifted, "LE07", "20230715", transform=cut_at(6, 12)))
    assert "aligned" in found.notes
    assert_covers(found.codes, np.pad(TRUTH[6:, 12:], ((6, 0), (12, 0))))
    beside = landsat(BANDS, date="20230815", transform=cut_at(0, 66))
    cli.fails("kmeans", june, beside, *OUT, saying=["overlaps", "--composite"])


@pytest.mark.parametrize("extra", [[], ["elevation.tif"]])
def test_a_model_follows_meanings_across_missions(cli, extra):
    write("elevation.tif", 100 * TRUTH[::2, ::2].astype("float32"), transform=grid_at(60))
    fitted = four(cli, landsat(BANDS), *extra, "--index", "ndvi")
    assert len(np.unique(fitted.codes)) == 4
    applied = cli.map("apply", fitted.model_path, landsat(BANDS, "LT05", "19990615"), *extra)
    assert_same(applied.codes, fitted.codes)


def test_a_model_says_why_it_does_not_apply(cli):
    folder, tile = landsat(BANDS), sentinel2(BANDS)
    fitted = four(cli, folder)
    assert_same(cli.map("apply", fitted.model_path, tile).codes, fitted.codes)
    cli.fails("apply", four(cli, tile).model_path, folder, *OUT, saying="rededge1")
    level1 = landsat(BANDS, level=1)
    cli.fails("apply", fitted.model_path, level1, *OUT, saying="top-of-atmosphere")
    cli.fails("kmeans", folder, level1, *OUT, saying="one level")


def test_a_landsat_model_reads_sentinel2_codes_as_sentinel2(cli):
    fitted = four(cli, landsat(BANDS))
    codes = {code.replace("B0", "B"): name for code, name in SENTINEL2.items() if code != "B8A"}
    planes = np.array([BANDS[name] for name in codes.values()])
    write("export.tif", planes, names=list(codes), scale=1e-4)
    assert_same(cli.map("apply", fitted.model_path, "export.tif").codes, fitted.codes)
    write("other.tif", planes, names=[f"B{number:02}" for number in range(4, 15)])
    cli.fails("kmeans", "other.tif", "--index", "ndvi", *OUT, saying="--band-names")
