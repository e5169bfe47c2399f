"""The raster writer stores tiles itself, so GDAL must read them and damage must be noticed."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.rasters import assert_same

from rsclust.core.errors import RsclustError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import Legend, MapClass
from rsclust.core.workers import Workers
from rsclust.formats.crs import placement
from rsclust.formats.raster import geotiff, tile_file
from rsclust.formats.raster.geotiff import OutputLayout, RasterWriter, halved

MAP = OutputLayout.of_map(Legend.of([MapClass(c, str(c), "#102030") for c in (1, 2, 3)]), {})
FLOATS = OutputLayout.of_floats(list("abcde"), {})


def values_for(layout, shape):
    rng, shape = np.random.default_rng(0), (len(layout.names), *shape)
    return rng.integers(0, 4, shape, "uint8") if layout.legend else rng.random(shape, "float32")


def save(folder, layout, values, cog=False, threads=1, meanwhile=lambda path, window: None):
    path, grid = folder / "out.tif", Grid(*values.shape[1:])
    with RasterWriter(path, path, grid, layout, cog, Workers(threads)) as writer:
        for tile in grid.window.tiles(300, 700):
            window = tile.overlap(grid.window)
            if meanwhile(path, window) != "skip":
                writer.write(window, values[window.within(grid.window)])
        writer.finish({})
    return path


@pytest.mark.parametrize("big", ["no", "yes"])
@pytest.mark.parametrize("shape", [(3, 5), (200, 300), (321, 777)])
@pytest.mark.parametrize("layout", [MAP, FLOATS, FLOATS._replace(compress=False)])
def test_gdal_reads_what_was_written(tmp_path, monkeypatch, layout, shape, big):
    monkeypatch.setattr(geotiff, "placement", lambda grid: placement(grid) | {"bigtiff": big})
    values = values_for(layout, shape)
    with rasterio.open(save(tmp_path, layout, values, threads=3)) as dataset:
        assert_same(dataset.read(), values)


def test_repeated_floats_are_compressed_in_earnest(tmp_path):
    values = (values_for(FLOATS, (256, 256)) * 8).round() / np.float32(7)
    assert save(tmp_path, FLOATS, values).stat().st_size < 0.25 * values.nbytes


@pytest.mark.parametrize("instalment", [150_000, 1 << 30])
def test_a_damaged_byte_is_noticed(tmp_path, monkeypatch, instalment):
    def damage(path, window):
        if (window.top, window.left) == (300, 0):
            with open(path, "r+b") as file:
                file.seek(20_000)
                byte = file.read(1)[0]
                file.seek(20_000)
                file.write(bytes([byte ^ 1]))

    monkeypatch.setattr(tile_file, "_CHECK_BYTES", instalment)
    values = values_for(MAP, (900, 900))
    save(tmp_path, MAP, values)
    with pytest.raises(RsclustError, match="did not read back"):
        save(tmp_path, MAP, values, meanwhile=damage)


def test_a_missing_window_is_noticed(tmp_path):
    def skip(path, window):
        return "skip" if window == Window(0, 0, 300, 700) else None

    with pytest.raises(RsclustError, match="did not read back"):
        save(tmp_path, MAP, values_for(MAP, (900, 900)), meanwhile=skip)


def test_a_header_that_gdal_cut_short_is_noticed(tmp_path, monkeypatch):
    def cut(path, *others):
        Path(path).write_bytes(Path(path).read_bytes()[:6])
        return tile_file.TileFile(path, *others)

    monkeypatch.setattr(geotiff, "TileFile", cut)
    with pytest.raises(RsclustError, match="did not read back"):
        save(tmp_path, MAP, values_for(MAP, (300, 300)))


@pytest.mark.parametrize("nodata", [None, 0, 2.0, -9999])
def test_halving_takes_a_commonest_class(nodata):
    codes = values_for(MAP, (61, 63))[0]
    for (row, column), found in np.ndenumerate(halved(codes, nodata)):
        square = codes[2 * row : 2 * row + 2, 2 * column : 2 * column + 2]
        votes = Counter(code for code in square.ravel().tolist() if code != nodata)
        assert votes[found] == max(votes.values()) if votes else found == nodata


def test_a_cog_holds_the_halved_maps_and_leaves_nothing_behind(tmp_path):
    codes = values_for(MAP, (601, 2051))
    path = save(tmp_path, MAP, codes, cog=True)
    for level in range(3):
        codes = halved(codes[0], 0)[None]
        with rasterio.open(path, overview_level=level) as overview:
            assert_same(overview.read(), codes)
    left = {file.name.removeprefix("out.tif") for file in tmp_path.iterdir()}
    assert left == {"", ".aux.xml", ".vat.dbf", ".vat.cpg"}
