"""xarray objects and GeoDataFrames give what their files give on the command line."""

import json
import pickle
import re
import subprocess
import sys
from datetime import date
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import shapely
import xarray
from affine import Affine
from support.rasters import TRANSFORM, assert_same, cut_at, landscape, read, write

import rsclust

NAMES = ["blue", "green", "red", "nir"]
LAND = landscape(noise=250)
opened = rioxarray.open_rasterio


def run(cli, line):
    cli.ok(*line.split())


def fields():
    """A square in each field of the landscape."""
    corners = [(row, column) for row in range(0, 72, 12) for column in range(0, 96, 12)]
    boxes = [
        shapely.box(*TRANSFORM * (c + 2, r + 9), *TRANSFORM * (c + 9, r + 2)) for r, c in corners
    ]
    covers = [f"cover <{LAND.truth[corner]}>" for corner in corners]
    with rasterio.open("scene.tif") as scene:
        return geopandas.GeoDataFrame({"class": covers}, geometry=boxes, crs=scene.crs)


@pytest.fixture
def mapped(cli):
    """The command's map of scene.tif, which has names, a scale and a hole."""
    pixels = LAND.pixels.copy()
    pixels[1, 20:30, 40:50] = 9
    write("scene.tif", pixels, names=NAMES, nodata=9, scale=1e-4)
    fields().to_file("fields.gpkg")
    run(cli, "maxlik scene.tif --training fields.gpkg --context 5 --index ndvi -o map.tif")
    return read("map.tif")[0]


def like_stackstac(data):
    data = data.where(data != 9).drop_vars("spatial_ref") * 1e-4
    data.attrs = {"spec": "", "crs": str(opened("scene.tif").rio.crs), "transform": TRANSFORM}
    data = data.assign_coords(band=NAMES, x=data.x - 15, y=data.y + 15)
    return data.expand_dims(time=[np.datetime64("2020-06-01T10:00", "ns")]).chunk(40)


def like_odc(data):
    about = {"nodata": 9, "scale_factor": 1e-4}
    bands = {name: (("y", "x"), data.values[n], about) for n, name in enumerate(NAMES)}
    return xarray.Dataset(bands, data.drop_vars("band").coords)


FORMS = {
    "plain": lambda data: data,
    "bands last": lambda data: data.transpose("x", "y", "band"),
    "ascending": lambda data: data.sortby("y"),
    "chunked": lambda data: data.chunk({"band": 1, "y": 25, "x": 47}).sortby("y"),
    "masked": lambda data: opened("scene.tif", masked=True),
    "scaled": lambda data: opened("scene.tif", mask_and_scale=True),
    "variables": lambda data: opened("scene.tif", band_as_variable=True),
    "odc": like_odc,
    "stackstac": like_stackstac,
}


@pytest.mark.filterwarnings("error::rsclust.RsclustWarning", "ignore:.*holds floats")
@pytest.mark.parametrize("form", FORMS)
def test_objects_give_the_commands_map(mapped, form):
    data = FORMS[form](opened("scene.tif"))
    features = rsclust.Features(context=5, index=["ndvi"])
    model = rsclust.fit(data, rsclust.MaxLik(), features, training=fields())
    for each in model, Path("map.model.json"):
        result = rsclust.predict(each, data)
        assert bool(result.chunks) == (form in ("chunked", "stackstac"))
        assert form == "stackstac" or result.y.equals(data.y)
        result = result.sortby("y", ascending=False)
        assert_same(result.values, mapped)
        assert result.rio.transform(recalc=True) == TRANSFORM
        assert (result.rio.crs, result.rio.nodata) == (fields().crs, 0)


def test_a_slice_is_placed_and_named_by_its_coordinates(mapped):
    part = opened("scene.tif").sel(band=[4, 3, 2, 1])[:, 12:60, 24:]
    result = rsclust.predict("map.model.json", part)
    assert result.rio.transform() == cut_at(12, 24)
    assert_same(result.values[2:-2, 2:], mapped[14:58, 26:])
    coarse = rsclust.predict("map.model.json", part[:, ::2, ::2])
    assert coarse.rio.transform() == cut_at(11.5, 23.5) * Affine.scale(2)


@pytest.mark.parametrize(
    "profile",
    [
        {"transform": TRANSFORM * Affine.rotation(20)},
        {"transform": TRANSFORM * Affine.scale(1, -1)},
        {"transform": Affine(1 / 3e3, 0, 11.1, 0, -1 / 3e3, 47.7), "crs": "EPSG:4326"},
        {"transform": None, "crs": None},
    ],
)
def test_any_grid_is_kept(cli, profile):
    write("scene.tif", LAND.pixels, **profile)
    run(cli, "kmeans scene.tif -k 4 --sample-size 500 -o map.tif")
    settings = rsclust.KMeans(classes=4), rsclust.Sampling(sample_size=500)
    rsclust.classify(opened("scene.tif"), *settings).rio.to_raster("saved.tif")
    with rasterio.open("map.tif") as ours, rasterio.open("saved.tif") as saved:
        assert_same(saved.read(), ours.read())
        assert saved.crs == ours.crs
        assert saved.transform.almost_equals(ours.transform, 1e-9)


def test_a_map_keeps_its_classes_in_every_tool(mapped, cli):
    result, frame = rsclust.predict("map.model.json", opened("scene.tif")), fields()
    expected = rsclust.assess("map.tif", "fields.gpkg")
    result.rio.to_raster("saved.tif")
    assert rsclust.info("saved.tif")["classes"] == rsclust.info("map.tif")["classes"]
    for each in result, "saved.tif", opened("map.tif", masked=True, chunks=30):
        found = rsclust.assess(each, frame.to_crs(4326)[::-1])
        assert (found.matrix, found.classes) == (expected.matrix, expected.classes)
    assert rsclust.assess(result, opened("map.tif").sortby("y")).overall_accuracy == 1
    run(cli, "smooth map.tif --majority 5 -o smooth.tif")
    smooth = rsclust.edit(result, rsclust.Smoothing(majority=5))
    assert_same(smooth.values, read("smooth.tif")[0])
    assert_same(rsclust.change(result, smooth).values, rsclust.change("map.tif", "smooth.tif"))
    for each, name in (result, "a.csv"), ("map.tif", "b.csv"):
        rsclust.sample(each, rsclust.SampleDesign(points=40, output=Path(name)))
    assert len({Path(name).read_text("utf-8") for name in ("a.csv", "b.csv")}) == 1


def test_maps_are_delivered_from_objects(mapped):
    result, frame = rsclust.predict("map.model.json", opened("scene.tif", chunks=50)), fields()
    tables = []
    for n, (each, zones) in enumerate([(result, frame), ("map.tif", "fields.gpkg")]):
        tables.append(rsclust.zonal(each, rsclust.Zonal(zones=zones, zone_field="class")).rows)
        rsclust.zonal(each, rsclust.Zonal(zones=zones, output=f"zones{n}.gpkg"))
        rsclust.polygonize(each, rsclust.Polygonizing(aoi=zones, output=f"shapes{n}.gpkg"))
    assert tables[0] == tables[1]
    for stem in "zones", "shapes":
        assert geopandas.read_file(f"{stem}0.gpkg").equals(geopandas.read_file(f"{stem}1.gpkg"))


def test_results_display_without_leaking(mapped):
    labels, method = rsclust.Labels(training=fields(), reference="fields.gpkg"), rsclust.MaxLik()
    model = rsclust.load_model("map.model.json")
    results = [
        model,
        rsclust.predict(model, "scene.tif"),
        rsclust.assess("map.tif", fields()),
        rsclust.classify("scene.tif", method, labels, rsclust.Output(output="a.tif")),
        rsclust.classify("scene.tif", method, labels, rsclust.Output(out_dir="maps")),
        rsclust.edit("map.tif", rsclust.Smoothing(majority=3), rsclust.Output(output="b.tif")),
        rsclust.change("map.tif", "a.tif", rsclust.Output(output="c.tif")),
        rsclust.zonal("map.tif", rsclust.Zonal(zones=fields())),
        rsclust.polygonize("map.tif", rsclust.Polygonizing(output="d.gpkg")),
    ]
    for result in results:
        style, body = result._repr_html_().split("</style>")
        assert "<table" in body and "cover &lt;1&gt;" in body
        assert "cover <" not in body and "<script" not in body
        selectors = ",".join(re.findall(r"([^{}]+){", style.removeprefix("<style>"))).split(",")
        assert all(selector.strip().startswith(".rsclust-result") for selector in selectors)
    assert "<svg" in model._repr_html_() and "<img" in results[1]._repr_html_()
    ranking = rsclust.compare("scene.tif", [method], labels, rsclust.Comparing(output="e.html"))
    assert ">maxlik</td>" in ranking._repr_html_()


def test_settings_hold_frames_and_data_arrays(mapped, cli):
    frame, data = fields(), opened("scene.tif", chunks=30)
    frame[9:30].to_file("area.gpkg")
    write("mask.tif", (LAND.truth != 2).astype("uint8"))
    run(cli, "apply map.model.json scene.tif --aoi area.gpkg --mask mask.tif -o part.tif")
    reading = rsclust.Reading(aoi=frame[9:30], mask=opened("mask.tif"))
    part = rsclust.predict("map.model.json", data, reading)
    assert not rasterio.env.hasenv()  # The mask outlives the call, and must hold none open.
    assert_same(part.values, read("part.tif")[0])
    assert part.rio.transform() == opened("part.tif").rio.transform()

    labels = rsclust.Labels(
        training=frame[::2].assign(fid="x"), reference=frame[1::2].dissolve("class")
    )
    for output in {"output": "own.tif"}, {"out_dir": "maps"}, {"out_dir": "maps", "resume": True}:
        report = rsclust.classify("scene.tif", rsclust.MaxLik(), labels, rsclust.Output(**output))
        assert report.accuracy.samples > 1000
    saved = json.loads(Path("own.report.json").read_text("utf-8"))
    assert saved["settings"]["training"] == saved["training"]["name"] == "the training GeoDataFrame"
    others = labels.changed(training=frame[1::2]), rsclust.Output(out_dir="maps", resume=True)
    with pytest.raises(rsclust.InputError, match="training"):
        rsclust.classify("scene.tif", rsclust.MaxLik(), *others)


def test_images_change_as_their_files_do(land):
    later = land.pixels + np.random.default_rng(0).integers(0, 30, land.pixels.shape, "uint16")
    later[:, :20, :20] = later[:, 30:50, 30:50]
    write("later.tif", later)
    found = rsclust.change(opened("scene.tif"), opened("later.tif", chunks=40))
    assert_same(found.values, rsclust.change("scene.tif", "later.tif"))


@pytest.mark.parametrize("period", [None, "month"])
def test_a_time_dimension_is_a_series(cli, period):
    days = [date(2020, 5, 3), date(2020, 5, 20), date(2020, 6, 9), date(2020, 7, 1)]
    for n, day in enumerate(days):
        pixels = landscape(noise=250, seed=n).pixels
        pixels[:, 15 * n : 15 * n + 20] = 9
        write(f"{day}.tif", pixels, names=NAMES, nodata=9)
    files = " ".join(f"{day}.tif" for day in days)
    run(cli, f"kmeans {files} -k 5 --context 3 -o map.tif" + " --period month" * bool(period))
    data = xarray.concat([opened(f"{day}.tif") for day in days], "time")
    data = data.assign_coords(time=np.array(days, "datetime64[ns]")).isel(time=[2, 0, 3, 1])
    settings = rsclust.Features(context=3), rsclust.Reading(period=period)
    for each in data.transpose("band", ...), data.chunk({"time": 1, "x": 50}):
        model = rsclust.fit(each, rsclust.KMeans(classes=5), *settings)
        assert_same(rsclust.predict(model, each).values, read("map.tif")[0])


@pytest.fixture
def large():
    """Too large to be surveyed whole, with the sizes of the chunks that have been computed."""
    pixels, computed = np.tile(LAND.pixels, (1, 16, 12)), []
    data = xarray.DataArray(pixels, dims=("band", "y", "x")).chunk({"y": 192, "x": 192})
    watched = data.data.map_blocks(lambda chunk: computed.append(chunk.size) or chunk, meta=pixels)
    return data.copy(data=watched), pixels, computed


def test_chunks_are_computed_once_and_on_demand(large):
    data, pixels, computed = large
    model = rsclust.fit(data, rsclust.KMeans(classes=4), rsclust.Features(context=5))
    assert sum(computed) <= pixels.size and max(computed) == 4 * 192 * 192
    computed.clear()
    result = rsclust.predict(model, data)
    assert sum(computed) < pixels.size / 2
    computed.clear()
    assert_same(result.values, rsclust.predict(model, pixels))
    assert sum(computed) == pixels.size
    shares = rsclust.predict(
        model, xarray.DataArray(pixels, dims=data.dims).chunk(500), memberships=True
    )
    sent = pickle.loads(pickle.dumps(shares[:, 490:510, :9]))
    assert_same(sent.values, rsclust.predict(model, pixels, memberships=True)[:, 490:510, :9])


def test_huge_chunks_are_mapped_in_parts(large, monkeypatch):
    monkeypatch.setattr("rsclust.readers.array_raster.CHUNK_BYTES", 1 << 21)
    data, pixels, _ = large
    model = rsclust.fit(pixels, rsclust.KMeans(classes=4), rsclust.Features(context=5))
    result = rsclust.predict(model, data.chunk(-1))
    assert result.chunks[0] == (512, 512, 128)
    assert_same(result.values, rsclust.predict(model, pixels))


def test_a_lazy_map_is_judged(large):
    data, pixels, _ = large
    model = rsclust.fit(pixels, rsclust.KMeans(classes=4))
    with pytest.raises(rsclust.InputError, match=r"units|poor fit"):
        rsclust.predict(model, data / 1e4)
    # The first look takes the edges and the middle, which are sound here.
    rows = xarray.DataArray(np.arange(1152), dims="y")
    sound = (rows < 48) | (rows >= 1104) | (abs(rows - 576) <= 24)
    result = rsclust.predict(model, data.where(sound, data[::-1] + 3000))
    for _ in range(2):
        with pytest.raises(rsclust.InputError, match=r"units|poor fit"):
            result.compute()


def test_wrong_objects_get_a_sentence(mapped):
    data, frame, kmeans = opened("scene.tif"), fields(), rsclust.KMeans(classes=3)
    wrong = {
        "rename its rows": data.rename(x="a", y="b").drop_vars(["a", "b"]),
        "unevenly spaced": data.isel(x=[0, 1, 2, 9]),
        "one dimension of bands": data.expand_dims(run=2),
        "no dates along time": data.expand_dims(time=3),
        "quality flags": like_odc(data).rename(nir="SCL"),
        "not a GeoDataFrame": frame,
        "join arrays": [data, data],
    }
    for words, each in wrong.items():
        with pytest.raises((rsclust.InputError, TypeError), match=words):
            rsclust.fit(each, kmeans)
    table = frame.drop(columns="geometry")
    for words, labels in {"not a DataFrame": table, "no geom": frame[:0], "4 bands": data}.items():
        with pytest.raises((rsclust.InputError, TypeError), match=words):
            rsclust.fit(data, rsclust.MaxLik(), training=labels)
    with pytest.raises(rsclust.InputError, match="takes a GeoDataFrame"):
        rsclust.Reading(aoi=table)
    with pytest.raises(TypeError, match="must be a raster"):
        rsclust.assess(frame, frame)


def test_settings_take_a_notebooks_lists():
    times = xarray.DataArray(np.array(["2020-06-01T10", "2020-07-01"], "datetime64[ns]"))
    reading = rsclust.Reading(
        dates=times, bands=xarray.DataArray(["red", "nir"]), aoi=Path("a.shp")
    )
    assert reading == rsclust.Reading(dates="2020-06-01,2020-07-01", bands="red,nir", aoi="a.shp")


def test_neither_package_is_imported(land):
    script = (
        "import sys, rsclust; rsclust.classify('scene.tif', rsclust.KMeans(classes=3));"
        "assert not {'xarray', 'geopandas', 'pandas', 'dask'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
