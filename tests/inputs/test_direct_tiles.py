"""Tiles that rsclust decodes itself are the ones that GDAL gives, however a file is stored."""

from contextlib import closing
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.rasters import assert_same, read, write

from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.formats.raster import direct_tiles
from rsclust.formats.raster.file import RasterFile

TILES = {"tiled": True, "blockxsize": 32, "blockysize": 16, "compress": "deflate"}
WINDOWS = [
    Window(0, 0, 50, 70),
    Window(16, 32, 16, 32),
    Window(32, 32, 18, 38),
    Window(5, 7, 30, 9),
]


@pytest.fixture(autouse=True)
def unpacked(monkeypatch):
    """Small files count as large. Lists the tiles that did not go through GDAL."""
    calls, unpack = [], direct_tiles.unpack_samples
    monkeypatch.setattr(direct_tiles, "_LEAST_VALUES", 0)
    monkeypatch.setattr(direct_tiles, "_LEAST_TILE_BYTES", 0)
    monkeypatch.setattr(direct_tiles, "unpack_samples", lambda *a: calls.append(unpack(*a)))
    return calls


def noise(dtype, bands=3):
    values = np.random.default_rng(0).normal(0, 9000, (bands, 50, 70))
    return values.astype(dtype) if "float" in dtype else values.astype(int).astype(dtype)


def assert_reads_as_gdal(path):
    expected = read(path)
    with closing(RasterFile(str(path))) as file:
        for window, numbers in product(WINDOWS, ([1, 2, 3], [3, 1])):
            wanted = expected[np.subtract(numbers, 1)][window.within(file.grid.window)]
            assert_same(found := file.read(numbers, window), wanted)
            assert found.dtype == wanted.dtype


@pytest.fixture(params=["deflate", "zstd"])
def tiles(request):
    return TILES | {"compress": request.param}


@pytest.mark.parametrize("dtype", ["uint8", "int16", "uint16", "float32"])
@pytest.mark.parametrize(("interleave", "predictor"), [("pixel", 1), ("pixel", 2), ("band", 2)])
def test_plain_files(unpacked, tiles, dtype, interleave, predictor):
    assert_reads_as_gdal(
        write("a.tif", noise(dtype), **tiles, interleave=interleave, predictor=predictor)
    )
    assert unpacked


@pytest.mark.parametrize(
    ("pixels", "options"),
    [
        (noise("uint16"), {"predictor": 2, "endianness": "big"}),
        (noise("float32"), {"predictor": 3}),
        (noise("uint16") >> 4, {"nbits": 12}),
        (noise("float32") / 9, {"nbits": 16}),
        (noise("uint8", 4), {"photometric": "cmyk"}),
        (noise("uint16"), {"compress": "lzw", "predictor": 2}),
    ],
)
def test_other_storage_is_left_to_gdal(unpacked, pixels, options):
    assert_reads_as_gdal(write("a.tif", pixels, **TILES | options))
    assert not unpacked


@pytest.mark.parametrize("interleave", ["pixel", "band"])
def test_a_first_look_at_the_top_of_tiles_keeps_none(monkeypatch, tiles, interleave):
    pixels, windows = noise("int16"), [Window(16, 0, 2, 70), Window(33, 30, 1, 9)]
    path = write("a.tif", pixels, **tiles, interleave=interleave, predictor=2)
    with closing(RasterFile(str(path))) as file:
        file.keep_decoded(True)
        with monkeypatch.context() as patch:
            patch.delattr("rsclust.formats.raster.tile_cache.TileReader.read")
            for window in windows:
                assert_same(file.read([3, 1], window), pixels[::-2][window.within(WINDOWS[0])])
        assert_same(file.read([1, 2, 3], Window(31, 0, 2, 70)), pixels[:, 31:33])


def test_tiles_that_were_never_written_hold_nodata():
    pixels = noise("uint16")
    pixels[:, :16] = 7
    assert_reads_as_gdal(write("a.tif", pixels, **TILES, nodata=7, sparse_ok=True))


@pytest.mark.parametrize("damage", [lambda rest: b"", lambda rest: bytes(40) + rest[40:]])
def test_a_damaged_tile_is_refused(tiles, damage):
    with rasterio.open(path := Path(write("a.tif", noise("uint16"), **tiles))) as dataset:
        # GDAL stores ZSTD without a checksum, so there only a broken header is sure to show.
        depth = 100 if tiles["compress"] == "deflate" else 2
        place = int(dataset.get_tag_item("BLOCK_OFFSET_1_1", "TIFF", 1)) + depth
    with closing(RasterFile(str(path))) as file, pytest.raises(InputError, match="or damaged"):
        path.write_bytes((content := path.read_bytes())[:place] + damage(content[place:]))
        file.read([1, 2, 3], WINDOWS[0])


@pytest.mark.parametrize(
    ("stored", "stale"),
    [
        ({"predictor": 1}, {"PREDICTOR": 2}),
        ({"predictor": 2}, {"PREDICTOR": 1}),
        ({"predictor": 2, "interleave": "band"}, {"INTERLEAVE": "PIXEL"}),
        ({"compress": "lzw"}, {"COMPRESSION": "DEFLATE"}),
        ({"compress": "zstd"}, {"COMPRESSION": "DEFLATE"}),
    ],
)
def test_a_stale_sidecar_does_not_say_how_tiles_are_stored(stored, stale):
    write("a.tif", noise("uint16"), **TILES | stored)
    items = "".join(f'<MDI key="{key}">{value}</MDI>' for key, value in stale.items())
    Path("a.tif.aux.xml").write_text(
        f'<PAMDataset><Metadata domain="IMAGE_STRUCTURE">{items}</Metadata></PAMDataset>'
    )
    assert_reads_as_gdal("a.tif")
