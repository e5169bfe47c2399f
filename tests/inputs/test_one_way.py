"""The same imagery gives the same scene, whichever way it comes in."""

import pickle
import re
from datetime import date, timedelta

import numpy as np
import pytest
import rasterio
import xarray
from scipy.io import netcdf_file
from support import products, radar, stac
from support.product_checks import BANDS, four, in_rows
from support.rasters import CRS, TRANSFORM, assert_same, cut_at, landscape, placement, read, write

import rsclust
from rsclust import KMeans, Reading, RsclustWarning
from rsclust.formats.raster.file import RasterFile
from rsclust.readers.find import find_sources
from rsclust.scenes.load import load, open_scene
from rsclust.scenes.planning import plan_scene
from rsclust.scenes.request import Request, describe

DAYS = [date(2023, 4, 5) + timedelta(24 * n) for n in range(4)]
LAND = landscape((32, 48), bands=8, field=8)
WHOLE = LAND.pixels.astype("int16").reshape(4, 2, 32, 48)
CUBE = WHOLE.copy()
CUBE[1, :, :9], CUBE[2, :, 5:20, 30:], CUBE[:, :, 30:, :4] = -9999, -9999, -9999
Y = TRANSFORM.f + TRANSFORM.e * (np.arange(32) + 0.5)
X = TRANSFORM.c + TRANSFORM.a * (np.arange(48) + 0.5)
OPERA = "OPERA_L2_RTC-S1_T137-292325-IW1_{}T015919Z_{}T234611Z_S1A_30_v1.0"


def labelled(pixels, names, days=None, **attributes):
    coordinates = ({"time": np.array(days, "M8[ns]")} if days else {}) | {"band": list(names)}
    return xarray.DataArray(pixels, coordinates | {"y": Y, "x": X}, attrs={"crs": CRS} | attributes)


def as_files(cube, names=("red", "nir"), days=DAYS, **profile):
    return [
        write(f"files/{name}_{day:%Y%m%d}.tif", plane, **profile)
        for day, planes in zip(days, cube, strict=True)
        for name, plane in zip(names, planes, strict=True)
    ]


def as_netcdf(cube):
    with netcdf_file("cube.nc", "w") as file:
        for name, values in {
            "time": [(day - DAYS[0]).days for day in DAYS],
            "y": Y,
            "x": X,
        }.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "d", (name,))[:] = values
        file.variables["time"].units = f"days since {DAYS[0]}"
        for axis in "yx":
            file.variables[axis].standard_name = f"projection_{axis}_coordinate"
        file.createVariable("crs", "i", ()).crs_wkt = rasterio.CRS.from_string(CRS).to_wkt()
        for name, planes in zip(("red", "nir"), cube.swapaxes(0, 1), strict=True):
            variable = file.createVariable(name, "h", ("time", "y", "x"))
            variable[:] = planes
            variable.grid_mapping, variable._FillValue = "crs", np.int16(-9999)
            variable.scale_factor = np.float64(1e-4)
    return "cube.nc"


def as_stac(files):
    clear = write("fmask.tif", np.zeros(LAND.truth.shape, "uint8"))
    items = []
    for day, red, nir in zip(DAYS, files[::2], files[1::2], strict=True):
        assets = {
            k: {"href": stac.href(p)} for k, p in {"B04": red, "B05": nir, "Fmask": clear}.items()
        }
        items.append(stac.item(f"HLS.L30.T33UVS.{day:%Y%j}", assets, red, date=day))
    return stac.save("items.json", *items)


def mapped(inputs, **options):
    """The codes, and the notes without the input's name."""
    result = rsclust.classify(inputs, KMeans(classes=4), Reading(**options))
    notes = result.encoding["notes"] if hasattr(result, "encoding") else result.notes
    return np.asarray(result), [str(note) for note in notes]


def pixels_of(inputs, **options):
    with open_scene(find_sources(inputs), Request(Reading(**options))) as scene:
        block = scene.read(scene.grid.window)
    return np.where(block.valid, block.pixels, np.nan)


@pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning")
@pytest.mark.parametrize("period", [None, "month"])
def test_files_a_stack_netcdf_stac_and_xarray_give_one_map(period):
    files = as_files(CUBE, nodata=-9999, scale=1e-4)
    names = [f"{name}_{day}" for name in ("red", "nir") for day in DAYS]
    array = labelled(CUBE, ["red", "nir"], DAYS, nodata=-9999, scale_factor=1e-4)
    forms = [
        write("stack.tif", CUBE.swapaxes(0, 1), names=names, nodata=-9999, scale=1e-4),
        as_netcdf(CUBE),
        as_stac(files),
        array,
        array.chunk({"x": 20}),
    ]
    of_the_format = re.compile("Dates were read from|HLS")
    codes, notes = mapped(files, bands="red,nir", period=period)
    notes = [note for note in notes if not of_the_format.match(note)]
    assert (codes == 0).sum() == 8 and any("Gaps were filled" in note for note in notes)
    for form in forms:
        own_codes, own_notes = mapped(form, bands="red,nir", period=period)
        assert_same(own_codes, codes)
        assert [note for note in own_notes if not of_the_format.match(note)] == notes


def test_earth_engines_angle_is_left_out_of_an_array_too():
    planes = np.array([*(-25 + WHOLE[0] / 200), np.add.outer(Y, X) % 17 + 30], "float32")
    names = ["VV", "VH", "angle"]
    codes, notes = mapped(labelled(planes, names))
    assert_same(codes, mapped(write("ee.tif", planes, names=names))[0])
    assert any("no backscatter: angle" in note for note in notes)


@pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning")
def test_a_hole_of_zero_on_every_date_is_nodata_in_an_array_too():
    cube = WHOLE[:, :1].copy()
    cube[:, :, 10:16, 20:26] = 0
    codes = mapped(labelled(cube, ["ndvi"], DAYS))[0]
    assert_same(codes, mapped(as_files(cube, ["ndvi"]))[0])
    assert (codes == 0).sum() == 36


def test_an_empty_band_of_a_series_is_left_out_of_an_array_too():
    cube = np.concatenate([WHOLE, np.full_like(WHOLE[:, :1], -9999)], axis=1)
    names = ["nir", "red", "swir1"]
    codes, notes = mapped(labelled(cube, names, DAYS, nodata=-9999))
    assert_same(codes, mapped(as_files(cube, names, nodata=-9999))[0])
    assert codes.all() and any("empty" in note and "swir1" in note for note in notes)


@pytest.mark.parametrize("form", ["%Y%m%d", "%Y_%m_%d", "%Y-%m-%d", "%d%b%Y"])
def test_two_radar_dates_are_sorted_however_they_are_written(form):
    powers = WHOLE[:2, 0] / np.float32(1e4)
    files = [write(f"VV_{day:{form}}.tif", p) for day, p in zip(DAYS, powers, strict=False)]
    assert_same(pixels_of(files[::-1], radar="power"), powers)


def test_nodata_in_an_undated_band_beside_a_series_is_nodata():
    heights = WHOLE[0, 0].copy()
    heights[3:7, 4:9] = -1
    files = [*as_files(WHOLE), write("dem.tif", heights, nodata=-1)]
    assert_same(np.isnan(pixels_of(files)[0]), heights == -1)


def test_one_clouded_pixel_takes_its_averaged_cell():
    qa = np.full(BANDS["red"].shape, products.CLEAR)
    qa[4, 7] = products.CLOUD
    missing = np.isnan(pixels_of(products.landsat(BANDS, qa=qa), resolution=90)[0])
    assert np.argwhere(missing).tolist() == [[1, 2]]


def test_a_series_covers_the_ground_of_every_date(cli):
    parts = [np.s_[:20], np.s_[0:], np.s_[10:], np.s_[28:]]
    files = [
        write(f"{day}.tif", planes[:, :, part], transform=cut_at(0, part.start or 0))
        for day, planes, part in zip(DAYS, WHOLE, parts, strict=True)
    ]
    gapped = np.full_like(WHOLE, -9999)
    for planes, whole, part in zip(gapped, WHOLE, parts, strict=True):
        planes[:, :, part] = whole[:, :, part]
    twins = [write(f"padded/{f}", p, nodata=-9999) for f, p in zip(files, gapped, strict=True)]
    found, twin = four(cli, *files), four(cli, *twins)
    assert placement(found.path) == placement(twin.path) and found.codes.all()
    assert_same(found.codes, twin.codes)


def test_two_landsat_paths_are_mapped_whole(cli, real_data):
    scenes = sorted((real_data / "cubes/landsat-new-york").glob("LC08_L1TP_01?032_*"))
    report = cli.map("kmeans", *scenes, "--period", "season", "-k", 4).report
    assert sum(entry["area_ha"] for entry in report["classes"]) > 6.0e6


def test_a_pass_across_midnight_is_one_date(cli):
    def item(number, time, left):
        safe = products.sentinel2(BANDS, tile=f"56JM{number}", left=left)
        return stac.sentinel2_item(safe, datetime=time) | {"id": f"S2B_{number}"}

    first = item("A", "2023-06-14T23:59:50Z", 0)
    stac.save("pass.json", first, item("B", "2023-06-15T00:00:05Z", 72))
    described = cli.ok("info", "pass.json", "--json").json
    assert (described["width"], len(described["bands"])) == (144, 10)
    assert {row["date"] for row in described["inputs"]} == {"2023-06-15"}
    stac.save("days.json", item("C", "2023-06-14T00:05:00Z", 0), first)
    assert len(cli.ok("info", "days.json", "--json").json["bands"]) == 20


def test_a_burst_that_was_processed_twice_is_one_date():
    powers = WHOLE[:2] / np.float32(1e4)
    files = [
        write(f"{OPERA.format('20230405', processed)}_{channel}.tif", plane)
        for processed, planes in zip(("20240101", "20230406"), powers, strict=True)
        for channel, plane in zip(("VV", "VH"), planes, strict=True)
    ]
    assert_same(pixels_of(files), powers[0])


def stackstac_median(shift):
    """As `.median("time")` leaves it where it drops the attributes."""
    corners = {"y": Y + 15 + 10 + shift, "x": X - 15 + 10 + shift, "epsg": 32633}
    return xarray.DataArray(WHOLE[0], {"band": ["red", "nir"]} | corners, ("band", "y", "x"))


def test_stackstacs_corners_are_known_without_its_attributes():
    rsclust.classify(stackstac_median(0), KMeans(classes=4), rsclust.Output(output="map.tif"))
    assert placement("map.tif")[2][2::3][:2] == (500_010, 5_600_010)
    with pytest.warns(RsclustWarning, match="half a pixel"):
        rsclust.classify(stackstac_median(7), KMeans(classes=4))


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("20221005_110000_00_2474_3B_AnalyticMS_toar", "20221005_110000_00_2474_3B_udm2"),
        ("20221005_110000_2474_3B_AnalyticMS_clip_toar", "20221005_110000_2474_3B_udm2_clip"),
        ("composite", "composite_udm2"),
        (
            "2022-10-05_strip_59_composite_file_format",
            "2022-10-05_strip_59_composite_udm2_file_format",
        ),
    ],
)
def test_planets_masks_hide_cloud_and_suspect_pixels(image, mask):
    write(f"{image}.tif", LAND.pixels[:4])
    flags = np.zeros((8, *LAND.truth.shape), "uint8")
    flags[5, 0], flags[7, 1], flags[7, 2], flags[7, 3], flags[7, 4] = 1, 4, 64, 32, 2
    write(f"{mask}.tif", flags)
    for bands, rows in {None: [0, 1, 2], "red,nir": [0, 2]}.items():
        hidden = np.isnan(pixels_of(f"{image}.tif", bands=bands)[0, :, 0])
        assert np.flatnonzero(hidden).tolist() == rows


def test_a_composite_without_planets_mask_is_a_plain_raster():
    assert_same(pixels_of(write("composite.tif", LAND.pixels[:3])), LAND.pixels[:3].astype(float))


INPUTS = {
    "series": lambda: as_files(np.where(CUBE < 0, 0, CUBE)),
    "product": lambda: products.landsat(BANDS),
    "backscatter": lambda: write("s1.tif", -25 + WHOLE[0] / 200, names=["VV", "VH"]),
    "matrix": lambda: radar.write_polsarpro("C2", radar.simulate("C2")),
    "netcdf": lambda: as_netcdf(CUBE),
    "array": lambda: labelled(CUBE, ["red", "nir"], DAYS).chunk({"x": 20}),
}


@pytest.mark.parametrize("kind", INPUTS)
def test_planning_reads_no_pixels_and_a_loaded_plan_surveys_none(monkeypatch, kind):
    items = describe(find_sources(INPUTS[kind]()), Request())

    def without_reading(function, *arguments):
        with monkeypatch.context() as patch:
            for raster in {RasterFile, *(type(a.file) for i in items for a in i.assets)}:
                patch.setattr(raster, "read", None, raising=False)
            return function(*arguments)

    with load(without_reading(plan_scene, items, Request())) as first:
        block, sent = first.read(first.grid.window), pickle.loads(pickle.dumps(first.plan))
    with without_reading(load, sent) as again:
        assert (again.bands, again.notes) == (first.bands, first.notes)
        for found, expected in zip(again.read(again.grid.window), block, strict=True):
            assert_same(found, expected)


@pytest.mark.parametrize(
    ("fitted", "undone"),
    [
        ("--mask-snow", "--keep snow"),
        ("--keep cloud", "--keep none"),
        ("--cloud-buffer 2", "--cloud-buffer 0"),
        ("--resolution 60", "--resolution 30"),
    ],
)
def test_a_model_remembers_its_masks_and_resolution(cli, fitted, undone):
    scene = products.landsat(BANDS, qa=in_rows([products.CLOUD, products.SNOW], products.CLEAR))
    made = four(cli, scene, *fitted.split())
    applied = cli.map("apply", made.model_path, scene)
    assert_same(applied.codes, made.codes)
    assert f"As in the fit: {fitted}." in applied.notes
    cli.ok("apply", made.model_path, scene, "--out-dir", "maps")
    assert_same(read(f"maps/{scene}.tif")[0], made.codes)
    usual = four(cli, scene).codes == 0
    assert not np.array_equal(made.codes == 0, usual)
    assert_same(cli.map("apply", made.model_path, scene, *undone.split()).codes == 0, usual)


def test_a_models_offset_holds_for_products_that_state_what_its_own_did(cli):
    undeclared = products.sentinel2(BANDS, declared=0, added=1000)
    made = four(cli, undeclared, "--offset", -1000)
    applied = cli.map("apply", made.model_path, undeclared)
    assert_same(applied.codes, made.codes)
    assert "--offset -1000 was applied, as in the fit" in applied.notes
    other = products.sentinel2(BANDS, date="20230715", declared=-500)
    assert_same(cli.map("apply", made.model_path, other).codes, made.codes)


def test_an_array_is_resampled_as_the_models_scene_was():
    model = rsclust.fit(write("a.tif", WHOLE[0]), KMeans(classes=4), Reading(resolution=60))
    expected, array = rsclust.predict(model, "a.tif"), labelled(WHOLE[0], [1, 2])
    for form in (array, array.chunk({"x": 20})):
        assert_same(np.asarray(rsclust.predict(model, form)), np.asarray(expected))
    assert expected.shape == (16, 24)
