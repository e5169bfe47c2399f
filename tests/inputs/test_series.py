"""Series with gaps, against NumPy's interpolation and medians."""

import re
import warnings
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest
from scipy.io import netcdf_file
from support.product_checks import BANDS, OUT, assert_covers, four, in_rows
from support.products import CLEAR, CLOUD, landsat
from support.radar import polsar_source
from support.rasters import assert_same, cut_at, read, tiled, write
from support.server import serving
from support.stac import landsat_item, save

import rsclust
from rsclust.core.dates import date_in
from rsclust.core.grid import Window
from rsclust.formats.raster.file import RasterFile
from rsclust.readers.find import find_sources
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request

OFFSETS = np.array([0, 9, 20, 41, 50, 58, 110, 125])
DAYS = [date(2022, 11, 5) + timedelta(int(n)) for n in OFFSETS]  # None is in January.
LISTED = ",".join(map(str, DAYS))
_RANDOM = np.random.default_rng(0)
TRUTH = _RANDOM.integers(3, size=(4, 6)).repeat(8, 0).repeat(8, 1)
_CURVES = 2000 + 1500 * np.sin(OFFSETS[:, None, None] / 60 + np.arange(6).reshape(2, 3) * 2)
WHOLE = (_CURVES[..., TRUTH] + _RANDOM.normal(0, 30, (8, 2, 32, 48))).astype("float32")
GAPS = (_RANDOM.random((8, 16, 8)) < 0.25).repeat(2, 1).repeat(6, 2)
GAPS[:, 0, :3] = True
GAPS[0, 0, 0] = False
CUBE = np.where(GAPS[:, None], np.float32("nan"), WHOLE)


def dated_files(cube=CUBE, days=DAYS, folder="in", **profile):
    pairs = zip(days, cube, strict=True)
    return [write(f"{folder}/{d:%Y%m%d}.tif", p, names=["red", "nir"], **profile) for d, p in pairs]


def stack(path="stack.tif", cube=CUBE, days=DAYS, **profile):
    names = days and [f"{band}_{day}" for day in days for band in ("red", "nir")]
    return write(path, cube, names=names, **profile)


def features(inputs, **options):
    with open_scene(find_sources(inputs), Request(rsclust.Reading(**options))) as scene:
        block = scene.read(scene.grid.window)
    return np.where(block.valid, block.pixels, np.nan)


def interpolated(cube, days, fewest=2):
    def along(values):
        clear = ~np.isnan(values)
        enough = clear.sum() >= fewest
        return np.interp(days, days[clear], values[clear]) if enough else values * np.nan

    return np.apply_along_axis(along, 0, cube).reshape(-1, *cube.shape[2:])


def band_files():
    return [
        write(f"bands/x_{band}_{day:%Y%j}.tif", np.nan_to_num(CUBE[d, b], nan=-9999))
        for d, day in enumerate(DAYS)
        for b, band in enumerate(["B3", "B4"])
    ]


def netcdf():
    with netcdf_file("cube.nc", "w") as file:
        for name, values in {"time": 24 * OFFSETS, "y": -np.arange(32), "x": np.arange(48)}.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "d", (name,))[:] = values
            file.variables[name].axis = name[0].upper()
        file.variables["time"].units = "hours since 2022-11-05 10:00:00"
        file.createVariable("ndvi", "f", ("time", "y", "x"))[:] = CUBE[:, 0]
    return "cube.nc"


@pytest.mark.parametrize(
    ("inputs", "options"),
    [
        (lambda: dated_files()[::-1], {}),
        (lambda: band_files()[::-1], {}),
        (lambda: stack(**tiled(16)), {}),
        (lambda: stack(days=None), {"dates": LISTED}),
        (lambda: stack(days=None), {"dates": np.repeat(DAYS, 2)}),
        (lambda: [write(f"{n}.tif", CUBE[n]) for n in range(8)][::-1], {"dates": DAYS[::-1]}),
        (lambda: CUBE.reshape(16, 32, 48), {"dates": DAYS}),
    ],
)
def test_gaps_are_linear_in_time_in_any_layout(inputs, options):
    np.testing.assert_allclose(features(inputs(), **options), interpolated(CUBE, OFFSETS), 1e-5)


def test_a_netcdf_time_axis_and_whole_numbers():
    np.testing.assert_allclose(features(netcdf()), interpolated(CUBE[:, :1], OFFSETS), 1e-5)
    files = dated_files(np.nan_to_num(CUBE.round()).astype("uint16"))
    np.testing.assert_allclose(features(files), interpolated(CUBE.round(), OFFSETS), atol=0.501)


@pytest.mark.parametrize(
    ("period", "groups", "middles"),
    [
        ("month", [[0, 1, 2], [3, 4], [5], [6], [7]], [15, 45.5, 76.5, 106, 135.5]),
        ("season", [[0, 1, 2], [3, 4, 5, 6], [7]], [45.5, 136, 227]),
        ("30", [[0, 1, 2], [3, 4, 5], [], [6], [7]], [0, 1, 2, 3, 4]),
        ("all", [range(8)], [0]),
    ],
)
def test_periods_are_medians_of_clear_dates(period, groups, middles):
    with warnings.catch_warnings(action="ignore"):
        medians = np.array([np.nanmedian(CUBE[list(group)], axis=0) for group in groups])
    expected = interpolated(medians, np.array(middles), 2 if len(groups) > 1 else 1)
    np.testing.assert_allclose(features(dated_files(), period=period), expected, 1e-5)


@pytest.mark.parametrize(
    ("name", "day"),
    [
        ("LC08_L2SP_190025_20200601_20230824_02_T1_ndvi.tif", "2020-06-01"),
        ("LC81900252020153LGN00.tif", "2020-06-01"),
        ("MOD13Q1.A2020153.h18v04.061.2020340132355.tif", "2020-06-01"),
        ("T33UVS_20200601T100031_B04.jp2", "2020-06-01"),
        ("Sigma0_VV_01Jun2020", "2020-06-01"),
        ("ndvi_2020-6-1.tif", "2020-06-01"),
        ("ndvi 1 Jun 2020.tif", "2020-06-01"),
        ("01-Jun-2020.tif", "2020-06-01"),
        ("ndvi_202006011030.tif", "2020-06-01"),
        ("tile_2003045_2020-06-01.tif", "2020-06-01"),
        ("tile_2020150_20200601.tif", "2020-06-01"),
        ("doy2020153_made20240101.tif", "None"),
        ("20102020.tif", "None"),
        ("B8Jun2020", "None"),
        ("01-06-2020.tif", "None"),
        ("tile_20201301.tif", "None"),
        ("export20240101_20200601.tif", "None"),
    ],
)
def test_dates_in_names(name, day):
    assert str(date_in(name)) == day


def test_the_run_tells_what_was_filled_and_left_out(cli):
    cube = CUBE.copy()
    cube[3, :, 1:] = np.nan
    write("dem.tif", TRUTH.astype("float32") + 5)
    files = [*dated_files(cube), "dem.tif"]
    found = cli.map("kmeans", *files, "-k", 3, "--index", "ndvi", "--block-size", 16)
    gaps = np.delete(GAPS, 3, 0)
    mapped = (~gaps).sum(axis=0) >= 2
    assert_same(found.codes > 0, mapped)
    assert f": {gaps[:, mapped].mean():.1%} of the mapped" in found.notes
    assert re.search(f"no clear ground.*{DAYS[3]}", found.notes)
    assert "file names" in found.notes
    assert len(found.report["scene"]["series"]["places"]["ndvi"]) == 7
    assert "Classes through time" in found.path.with_suffix(".report.html").read_text("utf-8")
    assert_same(cli.map("apply", found.model_path, *files[::-1]).codes, found.codes)
    assert_same(cli.map("apply", found.model_path, stack(cube=cube), "dem.tif").codes, found.codes)
    assert str(DAYS[0]) in cli.ok("info", *files).stdout


def test_a_stack_without_gaps_gives_the_plain_map(cli):
    write("stack.tif", WHOLE, names=[f"{band}_{day}" for day in DAYS for band in ("red", "nir")])
    plain = cli.map("kmeans", "stack.tif", "-k", 7, "--dates", "none")
    assert_same(cli.map("kmeans", "stack.tif", "-k", 7).centres, plain.centres)
    assert_same(cli.map("apply", plain.model_path, "stack.tif").codes, plain.codes)


def test_zero_on_every_date_of_one_band_is_nodata():
    cube = WHOLE[:, 0].copy()
    cube[:, 9, 9] = cube[3, 5, 5] = 0
    missing = np.isnan(features(write("ndvi.tif", cube), dates=DAYS)[0])
    assert np.argwhere(missing).tolist() == [[9, 9]]


def test_only_periods_carry_to_another_year(cli):
    later = dated_files(days=[day + timedelta(368) for day in DAYS], folder="later")
    monthly = cli.map("kmeans", *dated_files(), "-k", 3, "--period", "month")
    applied = cli.map("apply", monthly.model_path, *later)
    assert_same(applied.codes, monthly.codes)
    assert "2022-11-01 to 2023-03-31, moved by +1 year" in applied.notes
    lacking = cli.map("apply", monthly.model_path, *later[:5], *later[6:], "--allow-poor-fit")
    assert re.search("Warning: Periods without a date.*2023-01", lacking.notes)
    cli.fails("apply", monthly.model_path, *later[:3], *OUT, saying="same seasons")
    cli.fails("apply", monthly.model_path, *later, "--period", 9, *OUT, saying="--period")
    both = cli.map("apply", monthly.model_path, *dated_files(), *later)
    assert re.search("Warning: Left out.*another year", both.notes)
    dated = cli.map("kmeans", stack(), "-k", 3)
    assert re.search("Warning:.*--period", cli.map("apply", dated.model_path, *later).notes)
    cli.fails("apply", dated.model_path, *later[1:], *OUT, saying="--period")


def test_tiles_share_their_features(cli):
    cube = CUBE.copy()
    cube[2, ..., :24] = cube[4, ..., 24:] = cube[6] = np.nan
    for left in (0, 24):
        stack(f"tiles/{left}.tif", cube[..., left : left + 24], transform=cut_at(0, left))
    cli.ok("kmeans", "tiles", "-k", 3, "--out-dir", "out")
    model = next(Path("out").glob("*model.json"))
    assert rsclust.load_model(model).recipe.series.left_out == (6,)
    assert_same(read("out/mosaic.vrt")[0], cli.map("apply", model, stack(cube=cube)).codes)


def test_dates_are_asked_for_and_checked(cli):
    cube = CUBE.copy()
    cube[:4, :, 4:], cube[4:, :, :2] = WHOLE[:4, :, 4:], np.nan
    cube[0, :, 8:] = np.nan
    path = stack(cube=cube, days=None)
    assert re.search("Warning:.*--dates", cli.map("kmeans", path, "-k", 3).notes)
    cube[1, :, :8] = np.nan
    cli.fails("kmeans", stack("none.tif", cube, None), *OUT, saying="--dates")
    cli.fails("kmeans", path, "--period", "month", *OUT, saying="--dates")
    cli.fails("kmeans", path, "--dates", LISTED[11:], *OUT, saying="7 dates")
    cli.fails("kmeans", path, "--dates", "01/06/2020", *OUT, saying="2020-06-01")
    cli.fails("kmeans", *band_files()[1:], "--period", "all", *OUT, saying="same bands")
    square = [write(f"{n}.tif", CUBE[n]) for n in (0, 1)]
    cli.fails("kmeans", *square, "--dates", LISTED[:21], *OUT, saying="either")
    Path("dates.txt").write_text(
        '# Passes\r\n"' + LISTED.replace(",", 'T10:00:00.5Z"\r\n'), "utf-8-sig"
    )
    options = "--dates", "dates.txt", "--band-names", "red,nir", "--bands", "nir"
    found = cli.map("kmeans", path, "-k", 3, *options)
    assert found.report["scene"]["bands"][0] == f"nir {DAYS[0]}"
    assert_same(cli.map("apply", found.model_path, path, *options[2:4]).codes, found.codes)


@pytest.mark.parametrize("option", [["--dates", LISTED], ["--period", "month"]])
def test_the_options_are_refused_where_there_is_no_series(cli, option):
    model = cli.map("kmeans", path := stack(cube=WHOLE, days=None), "-k", 3).model_path
    cli.fails("apply", model, path, *option, *OUT, saying=option[0])
    cli.fails("kmeans", polsar_source("polsar"), *option, *OUT, saying=option[0])
    cli.fails("kmeans", *dated_files(), "--composite", *option, *OUT, saying=option[0])


def test_cloud_flags_of_products_are_gaps(cli):
    products = []
    for n in range(3):
        qa = in_rows([CLEAR] * 12 * n + [CLOUD] * 12, CLEAR)
        bands = {name: np.where(qa == CLOUD, 9000, plane) for name, plane in BANDS.items()}
        products.append(landsat(bands, date=f"20230{6 + n}15", qa=qa))
    assert (four(cli, *products, "--dates", "none").codes[:36] == 0).all()
    cli.fails("kmeans", *products, "--dates", LISTED, *OUT, saying="its own")
    for options in [], ["--period", "all"]:
        found = four(cli, *products, *options)
        assert_covers(found.codes)
        assert_same(cli.map("apply", found.model_path, *products[::-1]).codes, found.codes)
    cli.fails("kmeans", products[0], "--period", "month", "--out-dir", "out", saying="is one")
    with serving(".") as host:
        items = [landsat_item(product, host) for product in products]
        for month, item in enumerate(items, 6):
            item["properties"]["datetime"] = f"2023-0{month}-15T10:00:00Z"
        remote = four(cli, f"http://{host}/{save('items.json', *items)}")
    assert "A series of 3 dates" in remote.notes
    assert_covers(remote.codes)


@pytest.mark.parametrize("left", [16, 32])
def test_tiles_of_one_date_are_not_its_bands(cli, left):
    for day, image in zip(DAYS, WHOLE, strict=True):
        write(f"in/west_{day}.tif", image[..., :32])
        write(f"in/east_{day}.tif", image[..., left:], transform=cut_at(0, left))
    assert_same(
        four(cli, *Path("in").iterdir()).codes, four(cli, *dated_files(WHOLE, DAYS, "all")).codes
    )


def test_files_that_do_not_join_the_series_are_named(cli):
    def notes(*files):
        return cli.map("kmeans", *files, "-k", 3).notes

    files = dated_files(WHOLE)
    unread = write("01.04.2023.tif", WHOLE[0], names=["red", "nir"])
    assert re.search("Warning: Without a date.*01.04.2023.tif", notes(*files, unread))
    assert re.search("Note: Without a date.*dem.tif", notes(*files, write("dem.tif", WHOLE[0, 0])))
    dem = write("dem_2003045.tif", WHOLE[0, 0] + 1)
    assert re.search("plain stack.*2003-02-14", notes(*files, dem))
    ndvi = [write(f"ndvi_{day}.tif", image[1]) for day, image in zip(DAYS, WHOLE, strict=True)]
    assert re.search("plain stack.*different layers", notes(*ndvi, dem))


def test_a_batch_of_dates_points_to_the_series(cli):
    dated_files(WHOLE[:3], DAYS[:3])
    assert "3 dates, each mapped alone" in cli.ok("kmeans", "in", "-k", 3, "--out-dir", "a").stderr
    assert "A cube of 1 tile" in cli.ok("kmeans", "in", "--period", "all", "--out-dir", "b").stderr


def test_a_series_is_normalized_and_compared_by_its_median(cli):
    monthly = cli.map("kmeans", stack(), "-k", 3, "--period", "month")
    later = stack("later.tif", CUBE * 1.4 + 300, [day + timedelta(365) for day in DAYS])
    matched = cli.map("apply", monthly.model_path, later, "--normalize-to", "stack.tif")
    assert_same(matched.codes, monthly.codes)
    assert "Gaps were filled" in matched.notes
    cli.fails("change", "stack.tif", later, *OUT, saying="--period all")
    result = cli.ok("change", "stack.tif", later, "--period", "all", "-o", "c.tif", "--json")
    assert result.json["change"]["share"] < 0.01


def test_backscatter_is_filled_as_power(cli):
    files = [
        write(f"S1_{day}_{channel}.tif", CUBE[d, b] / 200 - 25)
        for d, day in enumerate(DAYS)
        for b, channel in enumerate(["VH", "VV"])
    ]
    power = 10 ** ((CUBE / 200 - 25) / 10)
    np.testing.assert_allclose(features(files), interpolated(power, OFFSETS), 1e-4)
    told = features(files[::-1], dates=np.repeat(DAYS, 2)[::-1])
    np.testing.assert_allclose(told, interpolated(power, OFFSETS), 1e-4)
    found = cli.map("wishart", *files, "-k", 3, "--period", "month")
    assert_same(cli.map("apply", found.model_path, *files).codes, found.codes)


def test_slovenia_gives_the_features_of_its_filled_twin(real_data):
    gaps, twin = (real_data / f"scenes/slovenia/image{end}.tif" for end in ("_gaps", ""))
    kept = ~np.isnan(read(gaps)).all(axis=(1, 2))
    np.testing.assert_allclose(features(gaps), read(twin)[kept], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"period": "month"}])
def test_some_rows_of_a_series_are_those_of_its_window(options):
    inputs = [*dated_files(), write("height.tif", np.where(GAPS[3], np.nan, WHOLE[0, 0]))]
    with open_scene(find_sources(inputs), Request(rsclust.Reading(**options))) as scene:
        window, rows = Window(1, 2, 30, 40), np.array([0, 1, 12, 29])
        whole, some = scene.read(window), scene.read_rows(window, rows)
    assert_same(some.status, whole.status[rows])
    assert_same(some.pixels[:, some.valid], whole.pixels[:, rows][:, some.valid])


@pytest.mark.parametrize(("compress", "stay_open"), [("deflate", True), ("lzw", False)])
def test_large_dates_are_closed_only_if_they_hold_tiles(monkeypatch, compress, stay_open):
    monkeypatch.setattr("rsclust.scenes.series.scene.SERIES_BLOCK_BYTES", 10_000)
    monkeypatch.setattr("rsclust.formats.raster.direct_tiles._LEAST_VALUES", 0)
    monkeypatch.setattr("rsclust.formats.raster.direct_tiles._LEAST_TILE_BYTES", 0)
    inputs = dated_files(**tiled(16) | {"compress": compress})
    with open_scene(find_sources(inputs), Request(rsclust.Reading())) as scene:
        scene.read(Window(0, 0, 16, 16))
        opened, original = [], RasterFile._open
        monkeypatch.setattr(RasterFile, "_open", lambda file: opened.append(file) or original(file))
        scene.read(Window(0, 16, 16, 16))
        assert len(opened) == (0 if stay_open else len(DAYS))
