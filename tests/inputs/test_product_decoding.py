"""Decoding less of a product: tiles that its mask hides, and its own coarser files."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from support.product_checks import BANDS
from support.products import CLEAR, CLOUD, LOSSLESS, file_of, grid_at, ground, landsat, sentinel2
from support.rasters import assert_same, read, tiled, write
from support.stac import save, sentinel2_item

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.grid import Grid, Window
from rsclust.formats.raster.file import RasterFile
from rsclust.formats.raster.tile_cache import TileReader
from rsclust.scenes import rasters
from rsclust.scenes.resample import on_grid
from rsclust.scenes.scene import Scene, SkipsMaskedTiles

SHAPE = (96, 144)
WIDE = ground(SHAPE)[0]


@pytest.fixture
def decoded(monkeypatch):
    """Counts the decodings of each 16-pixel tile, by band, and requires that none is left waiting."""
    counts, waiting = Counter(), []
    decode, clear = RasterFile._decode, TileReader.clear

    def counting(file, numbers, window):
        counts.update((Path(file.path).stem.split("_")[-1], t) for t in window.tiles(16, 16))
        return decode(file, numbers, window)

    def clearing(reader):
        waiting.extend(key for key, tile in reader._tiles.items() if tile.kept is not None)
        clear(reader)

    monkeypatch.setattr(rasters, "_LEAST_SKIPPED_SIDE", 16)
    monkeypatch.setattr(RasterFile, "_decode", counting)
    monkeypatch.setattr(TileReader, "clear", clearing)
    return counts, waiting


def cloud_bank(step):
    """It hides whole tiles and parts of tiles, and has a hole of one pixel."""
    cloud = np.zeros((SHAPE[0] // step, SHAPE[1] // step), bool)
    cloud[: 70 // step, : 100 // step] = True
    cloud[31 // step, 64 // step] = False
    return cloud


def tiled_sentinel2():
    folder = Path("S2B_33UVS_20230615_0_L2A")
    for code, meaning, step in (("B04", "red", 1), ("B08", "nir", 1), ("B11", "swir1", 2)):
        plane = WIDE[meaning][::step, ::step].copy()
        plane[:4] = 0  # Fill that the mask takes for cloud, and for ground.
        write(folder / f"{code}.tif", plane, transform=grid_at(10 * step), **tiled(16))
    scl = np.where(cloud_bank(2), 9, 4).astype("uint8")
    write(folder / "SCL.tif", scl, transform=grid_at(20), **tiled(16))
    return folder


def outcome(cli, *words):
    made = cli.map("kmeans", *words, "-k", 4)
    return made.codes, made.report["scene"]["left_out"], made.model


@pytest.mark.parametrize(
    "options",
    ["", "--block-size 22 --window 3", "--resolution 20", "--resolution 30", "--cloud-buffer 40"],
)
def test_skipping_hidden_tiles_changes_nothing(cli, monkeypatch, decoded, options):
    (counts, _), words = decoded, [tiled_sentinel2(), *options.split()]
    codes, *rest = outcome(cli, *words)
    hidden = {(code, Window(16, 16, 16, 16)) for code in ("B04", "B08", "B11")}
    assert hidden.isdisjoint(counts)
    monkeypatch.setattr(SkipsMaskedTiles, "read_needed", Scene.read_needed)
    whole_codes, *whole_rest = outcome(cli, *words)
    assert hidden <= counts.keys()
    assert_same(codes, whole_codes)
    assert rest == whole_rest


def test_a_partly_hidden_tile_is_decoded_once_and_then_dropped(cli, decoded):
    counts, waiting = decoded
    folder = landsat(WIDE, qa=np.where(cloud_bank(1), CLOUD, CLEAR), **tiled(16))
    cli.map("kmeans", folder, "-k", 4, "--block-size", 22)
    red = [count for (code, _), count in counts.items() if code == "B4"]
    assert red == [1] * (6 * 9 - 4 * 6 + 1)
    assert not waiting


@pytest.mark.parametrize("manner", [None, "earth-search", "cdse"])
def test_a_coarser_map_reads_the_products_own_coarser_files(cli, manner):
    folder = sentinel2(BANDS)
    copy = file_of(folder, "B04_20m.jp2")
    write(copy, np.full_like(read(copy), 6000), transform=grid_at(20), **LOSSLESS)
    given = save("item.json", sentinel2_item(folder, manner)) if manner else folder
    for resolution, own in ((10, False), (20, True), (30, False), (40, True)):
        found = cli.ok("info", given, "--resolution", resolution, "--bands", "red,nir", "--json")
        assert (found.json["bands"][0]["mean"] == pytest.approx(0.5)) == own
        assert ("its own 20 m files were read for red." in str(found.json)) == own


class Numbered(SkipsMaskedTiles):
    """Pixels that hold their own position, and 0 in tiles of 7 x 7 that are not needed."""

    def read_sparing(self, window, needed):
        pixels = 1 + np.arange(self.grid.window.size).reshape(1, *self.grid.window.shape)
        for part in (tile.overlap(window) for tile in window.tiles(7, 7)):
            pixels[part.within(self.grid.window)] *= not needed or needed(part)
        return Block(pixels[window.within(self.grid.window)], np.zeros(window.shape, np.uint8))


@pytest.mark.parametrize(("metres", "left"), [(10, 3), (7, 0), (12, 0), (30, 1), (25, 0)])
def test_a_needed_pixel_keeps_its_value_on_any_grid(metres, left):
    source = Numbered("", Grid(60, 60, grid_at(10)[:6]), [Band("")], np.dtype(int), (7, 7))
    scene = on_grid(source, Grid(15, 15, grid_at(metres, left)[:6]), average=True)
    window = Window(1, 2, 13, 12)
    whole = scene.read(window).pixels
    for step in range(12):
        pixel = Window(1 + step, 2 + step, 1, 1)
        found = scene.read_needed(window, lambda part, at=pixel: part.overlap(at).size > 0).pixels
        assert found[0, step, step] == whole[0, step, step]
        assert not found.all()
