"""What a batch's tiles share must give each the CRS and header that it would get alone."""

from pathlib import Path

import pytest
import rasterio
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from support.rasters import landscape
from support.tiles import cut

from rsclust.core.grid import Grid
from rsclust.formats.crs import grid_of, placement
from rsclust.formats.raster.alike import open_local, remembering, write_header
from rsclust.formats.raster.gdal import gdal_environment

UTM = "EPSG:32633"
AT = Affine(10, 0, 500_000, 0, -10, 5_600_000)


def make(path, **profile):
    profile = {"height": 4, "width": 4, "count": 1, "dtype": "uint8", "sparse_ok": True} | profile
    with rasterio.open(path, "w", driver="GTiff", **{"crs": UTM, "transform": AT} | profile):
        return path


def own_meridian(degrees):
    return f"+proj=tmerc +lon_0={degrees} +datum=WGS84"


def test_each_tile_gets_its_own_place_and_sidecars():
    points = [GroundControlPoint(*at, *AT * at) for at in ((0, 0), (0, 4), (4, 0))]
    paths = [
        make("first.tif"),
        make("moved.tif", transform=AT * Affine.translation(4, 0)),
        make("zone.tif", crs="EPSG:32634"),
        *(make(f"own{n}.tif", crs=own_meridian(n)) for n in (7, 8)),
        *(make(f"big-endian{n}.tif", crs=own_meridian(n), endianness="big") for n in (7, 8)),
        *(make(f"bigtiff{n}.tif", crs=own_meridian(n), bigtiff="yes") for n in (7, 8)),
        make("points.tif", transform=None, gcps=points),
        make("world.tif", transform=None),
        make("overruled.tif"),
        make("esri.tif"),
        make("none.tif", crs=None),
    ]
    other = CRS.from_epsg(25833).to_wkt()
    Path("world.tfw").write_text("10\n0\n0\n-10\n5\n95\n")
    Path("overruled.tif.aux.xml").write_text(f"<PAMDataset><SRS>{other}</SRS></PAMDataset>")
    Path("esri.xml").write_text(
        "<metadata><refSysInfo><RefSystem><refSysID><identCode code='25833'>25833</identCode>"
        "</refSysID></RefSystem></refSysInfo></metadata>"
    )

    def seen(paths):
        for path in paths:
            with open_local(path) as dataset:
                yield grid_of(dataset), dataset.files

    with gdal_environment():
        alone = dict(zip(paths, seen(paths), strict=True))
        for order in (paths, paths[::-1], ["overruled.tif", "first.tif"]):
            with remembering():
                assert [*seen(order)] == [alone[path] for path in order]
        with remembering(), open_local("first.tif") as first, open_local("moved.tif") as moved:
            assert moved.crs is first.crs


@pytest.mark.parametrize(
    ("crs", "writes"), [(UTM, 7), ("+proj=eqearth +datum=WGS84", 10)], ids=["plain", "sidecar"]
)
def test_a_copied_header_is_the_one_that_gdal_would_write(crs, writes):
    places = [(10, 0, x, 0, -10, y) for x, y in ((5e5, 6e6), (5e5 + 0.1, -40), (7, 9), (0, 0))]
    places += [(20, 0, 7, 0, -20, 9), (10, 1, 7, 1, -10, 9)]
    jobs = [(Grid(4, 4, place, crs), "uint8") for place in places]
    jobs += [(Grid(4, 4, places[1], crs), "int16"), (Grid(4, 5, places[1], crs), "uint8")]
    jobs += [(Grid(4, 4, places[1], "EPSG:32634"), "uint8"), (Grid(4, 4, places[0], crs), "int16")]
    written = []

    def files(path):
        return [file.read_bytes() for file in sorted(Path().glob(f"{path}*"))]

    with gdal_environment(), remembering():
        for number, (grid, dtype) in enumerate(jobs):
            path, profile = Path(f"{number}.tif"), {"dtype": dtype, **placement(grid)}
            write_header(path, grid, dtype, lambda: written.append(make(path, **profile)))  # noqa: B023
            assert files(path) == files(make(f"alone-{number}.tif", **profile))
    assert len(written) == writes


def test_every_map_of_a_batch_lies_on_its_tile(cli):
    tiles = cut(landscape((60, 80)).pixels, 10, 10)
    cli.ok("kmeans", tiles, "-k", 4, "--out-dir", "maps", "--threads", 1)
    for path in tiles.iterdir():
        with rasterio.open(path) as tile, rasterio.open(Path("maps", path.name)) as made:
            assert grid_of(made) == grid_of(tile)
