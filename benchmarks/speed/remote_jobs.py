"""The scene as one COG a band, on the tests' loopback server with a delay on every request."""

import atexit
import functools
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import rasterio
import rasterio.shutil
from rasterio.warp import transform_bounds

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.timing import Command

DELAY_SECONDS = 0.05


def band_cogs(work: Path, scene: Path) -> list[Path]:
    """Made once, with overviews, in tiles of 512."""
    folder = scenes.derived_folder(work, scene) / "cogs"
    folder.mkdir(exist_ok=True)
    with rasterio.open(scene) as file:
        paths = [folder / f"B{number}.tif" for number in file.indexes]
    for number, path in enumerate(paths, 1):
        if not path.exists():
            options = {"compress": "deflate", "predictor": 2, "num_threads": "all_cpus"}
            part = path.with_suffix(".part")
            rasterio.shutil.copy(f"vrt://{scene}?bands={number}", part, driver="COG", **options)
            part.rename(path)
    return paths


@functools.cache
def served(folder: Path, delay: float = DELAY_SECONDS) -> str:
    """The server lasts as long as the benchmarks."""
    from tests.support.server import serving

    atexit.register((stack := ExitStack()).close)
    return stack.enter_context(serving(folder, delay=delay))


def write_item(path: Path, scene: Path, urls: list[str]) -> Path:
    import pystac
    from pystac.extensions.projection import ProjectionExtension
    from pystac.extensions.raster import RasterBand, RasterExtension
    from shapely import box

    with rasterio.open(scene) as file:
        bounds = transform_bounds(file.crs, "EPSG:4326", *file.bounds)
        outline = box(*bounds).__geo_interface__
        item = pystac.Item("scene", outline, list(bounds), datetime(2023, 6, 15, tzinfo=UTC), {})
        grid = {"shape": list(file.shape), "transform": list(file.transform)[:6]}
        ProjectionExtension.ext(item, add_if_missing=True).apply(epsg=file.crs.to_epsg(), **grid)
        band = RasterBand.create(nodata=file.nodata, data_type=file.dtypes[0])
    for url in urls:
        asset = pystac.Asset(url, media_type=pystac.MediaType.COG, roles=["data"])
        item.add_asset(Path(url).stem, asset)
        RasterExtension.ext(asset, add_if_missing=True).apply([band])
    item.save_object(include_self_link=False, dest_href=str(path))
    return path


def remote_job(bench: Bench) -> dict[str, Command]:
    files = band_cogs(bench.work, bench.scene)
    urls = [f"http://{served(files[0].parent)}/{file.name}" for file in files]
    item = write_item(files[0].with_name("item.json"), bench.scene, urls)
    with rasterio.open(bench.scene) as file:
        left, bottom, right, top = file.bounds
    x, y, reach = (left + right) / 2, (bottom + top) / 2, (right - left) / 20
    area = f"{x - reach},{y - reach},{x + reach},{y + reach}"
    return {
        "rsclust kmeans": bench.product("kmeans", *urls, "-k", CLASSES),
        "odc-stac": bench.peer("remote", "odc-stac", item, "-k", CLASSES),
        "rsclust kmeans, from disk": bench.product("kmeans", *files, "-k", CLASSES),
        "rsclust kmeans, 1% of the area": bench.product(
            "kmeans", *urls, "-k", CLASSES, "--aoi", area
        ),
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {"remote": remote_job}
