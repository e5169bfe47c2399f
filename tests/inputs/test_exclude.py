"""--exclude leaves out the pixels whose centres its polygons hold."""

import geopandas
import numpy as np
import pytest
import shapely
from support.driver import LAND
from support.rasters import CRS, cut_at, read, write
from support.vectors import cells, centres, moved, write_vector

import rsclust

pytestmark = pytest.mark.usefixtures("land")
SHAPES = [cells(5.2, 20.3, 30, 40).difference(cells(10, 30, 5, 5)), cells(30.1, -9, 12, 40)]
LEFT_OUT = shapely.contains_xy(shapely.union_all(SHAPES), *centres(*np.indices(LAND.truth.shape)))
FIT = ("kmeans", "scene.tif", "-k", 4)


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_it_equals_a_mask_of_the_same_ground(cli, crs):
    path = write_vector("out.gpkg", moved(SHAPES, crs), crs)
    found = cli.map(*FIT, "--exclude", path, "--block-size", 16)
    masked = cli.map(*FIT, "--mask", write("mask.tif", (~LEFT_OUT).astype("uint8")))
    assert np.array_equal(found.codes == 0, LEFT_OUT)
    assert np.array_equal(found.codes, masked.codes)


def test_beside_an_area_and_from_python():
    frame = geopandas.GeoDataFrame(geometry=SHAPES, crs=CRS)
    reading = rsclust.Reading(exclude=frame, aoi=cells(0, 0, 40, 50).bounds)
    codes = rsclust.classify("scene.tif", rsclust.KMeans(classes=4), reading)
    assert np.array_equal(codes == 0, LEFT_OUT[:40, :50])


def test_a_batch_maps_again_when_the_polygons_change(cli):
    write("tiles/west.tif", LAND.pixels[:, :, :34])
    write("tiles/east.tif", LAND.pixels[:, :, 34:], transform=cut_at(0, 34))
    path = write_vector("out.geojson", SHAPES[1:])
    words = "kmeans", "tiles", "--exclude", path, "--out-dir", "maps", "--resume", "--json"
    assert "No polygon of --exclude touches" in str(cli.ok(*words).json["notes"])
    assert cli.ok(*words).json["written"] == 0
    write_vector(path, SHAPES)
    assert cli.ok(*words).json["written"] == 2
    assert np.array_equal(read("maps/mosaic.vrt")[0] == 0, LEFT_OUT)


def test_what_is_no_polygon_is_refused_or_named(cli):
    words, lines = (*FIT, "-o", "out.tif", "--exclude"), [SHAPES[1].exterior]
    cli.fails(*words, "scene.tif", saying="give a raster to --mask")
    cli.fails(*words, "absent.gpkg", saying="absent.gpkg")
    cli.fails(*words, write_vector("a.gpkg", lines), saying="holds no polygon")
    assert "cover no ground" in cli.ok(*words, write_vector("b.gpkg", lines + SHAPES)).stderr
