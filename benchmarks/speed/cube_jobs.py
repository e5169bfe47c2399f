"""A cube from a STAC search to a forest's map, planning large cubes, and one scene on Dask."""

import atexit
import datetime
import functools
import json
import os
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds
from scipy import ndimage
from shapely import box

from benchmarks.speed import scenes
from benchmarks.speed.bench import Bench
from benchmarks.speed.remote_jobs import served
from benchmarks.speed.supervised_jobs import training_labels
from benchmarks.speed.timing import Command

SIDE, POINTS, PAGE = 2000, 2000, 40
DAYS = [datetime.date(2023, 3, 3) + datetime.timedelta(10 * n) for n in range(24)]
BANDS = ("blue", "green", "red", "nir")
CORNERS = {"33UVS": (0, 0), "33UWS": (0, SIDE), "33UVR": (SIDE, 0), "33UWR": (SIDE, SIDE)}
_CLOUD_CELL, _VEGETATION, _CLOUD = 8, 4, 9


def _placed(top: int, left: int, metres: int = 10) -> dict[str, object]:
    origin = from_origin(500_000 + 10 * left, 5_600_000 - 10 * top, metres, metres)
    return {"crs": "EPSG:32633", "transform": origin}


def _write(path: Path, plane: np.ndarray, **profile: object) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with rasterio.open(
        path, "w", width=plane.shape[1], height=len(plane), count=1, dtype=plane.dtype, **profile
    ) as file:
        file.write(plane, 1)


def sentinel2_cube(work: Path) -> Path:
    """Four tiles as a COG a band and date, with labelled points. A third lies under cloud."""
    folder = work / "cube"
    if (labels := folder / "points.csv").exists():
        return folder
    rng = np.random.default_rng(0)
    shares, wrapped = scenes.cover_shares(rng), np.arange(2 * SIDE) % scenes.PERIOD
    cog = {"driver": "COG", "compress": "deflate", "predictor": 2, "level": 1, "overviews": "none"}
    for number, day in enumerate(DAYS):
        green = np.cos(2 * np.pi * (number / 36 - np.linspace(0.2, 0.5, len(shares))))
        spectra = scenes.COVERS[:, :4] * (1 + np.outer(green, [0, 0.1, -0.2, 0.4]))
        ground = np.tensordot(10_000 * spectra.T.astype("float32"), shares, 1)
        ground += 10_000 * scenes.SENSOR_NOISE * rng.standard_normal(ground.shape, "float32")
        pixels = (ground + 1000).clip(1).astype("uint16")[:, wrapped].take(wrapped, axis=2)
        sky = ndimage.gaussian_filter(rng.standard_normal((2 * SIDE // _CLOUD_CELL,) * 2), 8)
        level = np.quantile(sky, rng.uniform(0, 2 / 3))
        cloud = ndimage.zoom(sky, _CLOUD_CELL // 2, order=1) < level
        pixels += np.uint16(5000) * cloud.repeat(2, 0).repeat(2, 1)
        classes = np.where(cloud, _CLOUD, _VEGETATION).astype("uint8")
        for tile, (top, left) in CORNERS.items():
            home = folder / f"{tile}_{day:%Y%m%d}"
            for band, plane in zip(BANDS, pixels[:, top:, left:][:, :SIDE, :SIDE], strict=True):
                _write(home / f"{band}.tif", plane, nodata=0, **cog, **_placed(top, left))
            flags = classes[top // 2 :, left // 2 :][: SIDE // 2, : SIDE // 2]
            _write(home / "scl.tif", flags, nodata=0, **cog, **_placed(top, left, 20))
    rows, columns = rng.integers(0, 2 * SIDE, (2, POINTS))
    covers = shares.argmax(axis=0)[wrapped[rows], wrapped[columns]] + 1
    points = np.column_stack([500_005 + 10 * columns, 5_599_995 - 10 * rows, covers])
    np.savetxt(labels, points, "%d", ",", header="x,y,class", comments="")
    return folder


def _item(url: str, tile: str, day: datetime.date) -> dict[str, object]:
    top, left = CORNERS[tile]
    west, north = 500_000 + 10 * left, 5_600_000 - 10 * top
    bounds = transform_bounds(32633, 4326, west, north - 10 * SIDE, west + 10 * SIDE, north)
    assets = {}
    for band in (*BANDS, "scl"):
        metres, kind = (20, "uint8") if band == "scl" else (10, "uint16")
        scale = {} if band == "scl" else {"scale": 1e-4, "offset": -0.1}
        assets[band] = {
            "href": f"{url}/{tile}_{day:%Y%m%d}/{band}.tif",
            "type": "image/tiff; application=geotiff; profile=cloud-optimized",
            "roles": ["data"],
            "proj:shape": [10 * SIDE // metres] * 2,
            "proj:transform": [metres, 0, west, 0, -metres, north],
            "raster:bands": [{"nodata": 0, "data_type": kind, **scale}],
        }
    extensions = "projection/v1.1.0", "raster/v1.1.0"
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "stac_extensions": [
            f"https://stac-extensions.github.io/{e}/schema.json" for e in extensions
        ],
        "id": f"S2B_T{tile}_{day:%Y%m%d}T100029_L2A",
        "collection": "sentinel-2-c1-l2a",
        "bbox": bounds,
        "geometry": box(*bounds).__geo_interface__,
        "properties": {
            "datetime": f"{day}T10:00:29Z",
            "platform": "sentinel-2b",
            "proj:epsg": 32633,
        },
        "assets": assets,
        "links": [],
    }


def cube_job(bench: Bench) -> dict[str, Command]:
    """The search has three pages, and the server answers without delay."""
    folder = sentinel2_cube(bench.work)
    url = f"http://{served(folder, 0)}"
    items = [_item(url, tile, day) for day in DAYS for tile in CORNERS]
    for start in range(0, len(items), PAGE):
        more = [{"rel": "next", "href": f"{url}/page{start + PAGE}"}] * (start + PAGE < len(items))
        page = {"type": "FeatureCollection", "features": items[start : start + PAGE], "links": more}
        (folder / (f"page{start}" if start else "search")).write_text(json.dumps(page))
    arguments = [f"{url}/search", "--training", folder / "points.csv"]
    return {
        "rsclust forest": bench.product("forest", *arguments, "--period", "month"),
        "odc-stac, xarray and scikit-learn": bench.peer("cube", "odc-cube", *arguments),
    }


def many_files(work: Path, tiles: int) -> Path:
    """Tiny tiles of four bands on 25 dates. A tile's files are links to one."""
    if (folder := work / f"cube-{tiles}").exists():
        return folder
    unfinished = folder.with_suffix(".part")
    for tile in range(tiles):
        days = (DAYS[0] + datetime.timedelta(10 * n) for n in range(25))
        first, *rest = (unfinished / f"T{tile:04}_{band}_{d}.tif" for d in days for band in BANDS)
        corner = _placed(16 * (tile // 40), 16 * (tile % 40))
        _write(first, np.ones((16, 16), "uint16"), driver="GTiff", **corner)
        for path in rest:
            os.link(first, path)
    return unfinished.rename(folder)


def planning_job(bench: Bench) -> dict[str, Command]:
    return {
        f"rsclust info, {100 * tiles:,} files": [
            *bench.rsclust,
            "info",
            many_files(bench.work, tiles),
        ]
        for tiles in (100, 1000)
    }


@functools.cache
def scheduler(workers: int) -> str:
    """The cluster lasts as long as the benchmarks."""
    from distributed import LocalCluster

    cluster = LocalCluster(n_workers=workers, threads_per_worker=1, dashboard_address="127.0.0.1:0")
    atexit.register(cluster.close)
    return cluster.scheduler_address


def cluster_job(bench: Bench) -> dict[str, Command]:
    """CPU and memory are those of the run alone, without its workers."""
    local = bench.product("forest", bench.scene, "--training", training_labels(bench))
    return {
        "rsclust forest, two workers": [*local, "--scheduler", scheduler(2)],
        "rsclust forest, one worker": [*local, "--scheduler", scheduler(1)],
        "rsclust forest, no cluster": local,
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "cube": cube_job,
    "planning": planning_job,
    "cluster": cluster_job,
}
