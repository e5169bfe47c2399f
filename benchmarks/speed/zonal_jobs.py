"""The jobs of `zonal` and `correct`: zones that tile a smoothed map of seven classes."""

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


def corrections(mapped: Path, count: int) -> Path:
    """Every district shrunk a little, with a class. Every other one replaces only one class."""
    if not (path := mapped.with_name(f"corrections-{count}.gpkg")).exists():
        about, _, wkb, _ = pyogrio.raw.read(districts(mapped, count))
        cells = shapely.from_wkb(wkb)
        wkb = shapely.to_wkb(shapely.buffer(cells, -np.sqrt(shapely.area(cells)) / 10))
        classes, sources = np.random.default_rng(0).integers(1, 8, (2, count))
        fields = [classes, np.where(np.arange(count) % 2, sources.astype(str), "").astype(object)]
        pyogrio.raw.write(
            str(path), wkb, fields, ["class", "from"], crs=about["crs"], geometry_type="Polygon"
        )
    return path


def painting_job(bench: Bench, count: int) -> dict[str, Command]:
    """`recode` is the yardstick: it reads and writes the same map, and does little else."""
    mapped, table = smoothed_map(bench), bench.work / "reversed.csv"
    table.write_text("code,new_code\n" + "".join(f"{code},{8 - code}\n" for code in range(1, 8)))
    fixes, zones = corrections(mapped, count), districts(mapped, count)
    return {
        "rsclust recode": bench.product("recode", mapped, "--table", table),
        f"rsclust correct, {count:,} polygons": bench.product("correct", mapped, "--with", fixes),
        "rsclust correct, a map": bench.product(
            "correct", mapped, "--with", mapped.with_name("seven-classes.tif")
        ),
        f"rsclust zonal, {count:,} parcels": bench.product("zonal", mapped, "--zones", zones),
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "zonal": partial(zonal_job, count=2_000),
    "zonal-many": partial(zonal_job, count=20_000),
    "painting": partial(painting_job, count=2_000),
    "painting-many": partial(painting_job, count=20_000),
}
