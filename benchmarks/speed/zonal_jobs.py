"""The jobs of `zonal`: zones that tile a smoothed map of seven classes."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyogrio
import rasterio
import shapely

from benchmarks.speed import scenes
from benchmarks.speed.bench import Bench, peer_module
from benchmarks.speed.timing import Command, time_once


def smoothed_map(bench: Bench) -> Path:
    folder = scenes.derived_folder(bench.work, bench.scene)
    raw, path = folder / "seven-classes.tif", folder / "seven-classes-smoothed.tif"
    if not path.exists():
        time_once([*bench.rsclust, "kmeans", bench.scene, "-k", 7, "-o", raw, "--overwrite"])
        time_once([*bench.rsclust, "smooth", raw, "--majority", 5, "--sieve", 10, "-o", path])
    return path


def districts(mapped: Path, count: int) -> Path:
    """Voronoi cells of random points, as GeoJSON, which exactextract reads with no further library."""
    if not (path := mapped.with_name(f"zones-{count}.geojson")).exists():
        with rasterio.open(mapped) as raster:
            bounds, crs = raster.bounds, raster.crs.to_wkt()
        seeds = np.random.default_rng(0).uniform(bounds[:2], bounds[2:], (count, 2))
        frame = shapely.box(*bounds)
        cells = shapely.voronoi_polygons(shapely.multipoints(seeds), extend_to=frame)
        wkb = shapely.to_wkb(shapely.intersection(shapely.get_parts(cells), frame))
        names = np.array([f"zone {number}" for number in range(count)], object)
        pyogrio.raw.write(str(path), wkb, [names], ["name"], crs=crs, geometry_type="Polygon")
    return path


def zonal_job(bench: Bench, count: int) -> dict[str, Command]:
    zones = districts(mapped := smoothed_map(bench), count)
    ours = ["zonal", mapped, "--zones", zones, "-o", bench.output("zones.csv"), "--overwrite", "-q"]
    peer = [*peer_module("zonal"), mapped, zones, "-o", bench.work / "peer-zones.csv", "--strategy"]
    return {
        f"rsclust zonal, {count:,} zones": [*bench.rsclust, *ours],
        "exactextract, by feature": [*peer, "feature-sequential"],
        "exactextract, by raster": [*peer, "raster-sequential"],
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "zonal": partial(zonal_job, count=2_000),
    "zonal-many": partial(zonal_job, count=20_000),
}
