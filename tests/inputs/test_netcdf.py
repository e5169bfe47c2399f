"""NetCDF files whose variables are the bands, written by SciPy."""

import gc
from pathlib import Path

import numpy as np
import pytest
import rasterio
from scipy.io import netcdf_file
from support.rasters import CRS, TRANSFORM, assert_same, placement, read, write

import rsclust

NAMES = ["blue", "green", "red", "nir"]
_RANDOM = np.random.default_rng(0)
TRUTH = _RANDOM.integers(3, size=(6, 5)).repeat(8, 0).repeat(8, 1)
_MEANS = np.array([[300, 900, 2000], [500, 700, 2200], [400, 1500, 900], [3000, 200, 1800]])
PIXELS = (_MEANS[:, TRUTH] + _RANDOM.normal(0, 30, (4, *TRUTH.shape))).astype("int16")
PIXELS[:, :3, :7] = -32767


def cube(path, variables, **attributes):
    """`attributes` holds further ones for some variables."""
    Path(path).parent.mkdir(exist_ok=True)
    with netcdf_file(path, "w") as file:
        file.Conventions = "CF-1.8"
        for name, size in {"y": 48, "x": 40, "time": 2, "row": 5, "column": 6}.items():
            file.createDimension(name, size)
        y, x = (file.createVariable(name, "d", (name,)) for name in "yx")
        y[:] = TRANSFORM.f + TRANSFORM.e * (np.arange(48) + 0.5)
        x[:] = TRANSFORM.c + TRANSFORM.a * (np.arange(40) + 0.5)
        y.standard_name, x.standard_name = "projection_y_coordinate", "projection_x_coordinate"
        file.createVariable("crs", "i", ()).crs_wkt = rasterio.CRS.from_user_input(CRS).to_wkt()
        for name, values in variables.items():
            axes = ("time", "y", "x")[-values.ndim :] if values.size > 30 else ("row", "column")
            variable = file.createVariable(name, "h", axes)
            variable[:] = values
            variable.grid_mapping, variable._FillValue = "crs", np.int16(-32767)
            for key, value in attributes.get(name, {}).items():
                setattr(variable, key, value)
    return path


def band_names(model):
    return [band.name for band in model.recipe.bands]


def test_variables_give_the_map_of_a_geotiff(cli):
    write("plain.tif", PIXELS, nodata=-32767)
    expected = cli.map("kmeans", "plain.tif", "-k", 3)
    path = cube("in/cube.nc", dict(zip(NAMES, PIXELS, strict=True)))
    found = cli.map("kmeans", path, "-k", 3, "--bands", ",".join(NAMES))
    assert_same(found.codes, expected.codes)
    assert placement(found.path) == placement(expected.path)
    cli.ok("apply", found.model_path, "in", "--out-dir", "out")
    assert_same(read(next(Path("out").rglob("cube*.tif")))[0], expected.codes)
    assert sorted(band_names(rsclust.fit(path, rsclust.KMeans(classes=3)))) == sorted(NAMES)


def test_what_is_no_measurement_is_left_out_and_named(cli):
    clouds = np.where(np.arange(48)[:, None] > 40, 9, 4) * np.ones(40)
    extra = {"SCL": clouds, "state": clouds, "lat": clouds, "angle": np.ones((5, 6))}
    variables = {"red": PIXELS[2], "nir": PIXELS[3], **extra}
    path = cube("cube.nc", variables, state={"flag_meanings": "clear cloud"})
    found = cli.map("kmeans", path, "-k", 3)
    assert sorted(band_names(rsclust.load_model(found.model_path))) == ["nir", "red"]
    assert all(name in found.notes for name in ("SCL", "state", "angle"))
    masked = cli.map("kmeans", path, "-k", 3, "--mask", 'NETCDF:"cube.nc":SCL', "--mask-keep", 4)
    assert_same(masked.codes > 0, (clouds == 4) & (PIXELS[0] != -32767))


def test_each_date_of_a_variable_is_a_band():
    path = cube("cube.nc", {"red": PIXELS[:2], "nir": PIXELS[2:]})
    model = rsclust.fit(path, rsclust.KMeans(classes=3))
    assert sorted(band_names(model)) == ["nir_1", "nir_2", "red_1", "red_2"]


def test_a_file_that_was_written_anew_is_read_anew():
    """GDAL serves a name from any handle that is still open, so none may wait for the collector."""
    gc.disable()
    try:
        for names in (["red", "nir", "lat"], ["blue", "green", "nir"]):
            path = cube("cube.nc", dict(zip(names, PIXELS, strict=False)))
            model = rsclust.fit(path, rsclust.KMeans(classes=3), rsclust.Reading(bands=names[:1]))
            assert band_names(model) == names[:1]
            for wrong in (rsclust.Reading(bands=["absent"]), rsclust.Reading(period="month")):
                with pytest.raises(rsclust.InputError):
                    rsclust.fit(path, rsclust.KMeans(classes=3), wrong)
    finally:
        gc.enable()


def test_a_format_that_rasterio_lacks_is_named(cli):
    Path("MOD09.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(2000))
    cli.fails("kmeans", "MOD09.hdf", "-o", "map.tif", saying="HDF4 format")


def test_a_real_cube(real_data):
    model = rsclust.fit(real_data / "failing-inputs/netcdf-variables/cube.nc", rsclust.KMeans())
    assert band_names(model) == ["B02", "B03", "B04", "B08"]
