"""Tiles that wait, decoded, in memory or on disk."""

import errno
import os
from collections import Counter

import numpy as np
import pytest
from support.rasters import assert_same, landscape, tiled, write

from rsclust.core.grid import Window
from rsclust.formats.raster import tile_cache
from rsclust.formats.raster.tile_cache import TileReader

WHOLE = Window(0, 0, 70, 90)
PIXELS = np.arange(1, 2 * WHOLE.size + 1, dtype="uint16").reshape(2, *WHOLE.shape)
TILE_BYTES = 2 * 2 * 16 * 16
PLENTY = 1 << 20
needs_disk_tier = pytest.mark.skipif(not hasattr(os, "preadv"), reason="has no disk tier")


@pytest.fixture
def decodings(monkeypatch):
    """Reads everything twice, across the tiles, and gives the most decodings of one tile."""

    def count(memory, disk):
        monkeypatch.setattr(tile_cache, "DECODED_MEMORY_BYTES", memory)
        monkeypatch.setattr(tile_cache, "_shelf", shelf := tile_cache._Shelf())
        decoded = Counter()

        def decode(numbers, window):
            decoded.update(window.tiles(16, 16))
            return PIXELS[window.within(WHOLE)].copy()

        reader = TileReader(decode, WHOLE, (16, 16), disk)
        for reader.again, side in ((True, 23), (False, 11)):
            for window in (tile.overlap(WHOLE) for tile in WHOLE.tiles(side, side)):
                assert_same(reader.read([1, 2], window), PIXELS[window.within(WHOLE)])
        assert (shelf._in_memory, shelf._on_disk.total(), shelf._file) == (0, 0, None)
        return max(decoded.values())

    return count


def test_a_tile_in_memory_is_decoded_once(decodings):
    assert decodings(PLENTY, 0) == 1


@needs_disk_tier
@pytest.mark.parametrize("memory", [0, 3 * TILE_BYTES])
def test_a_tile_on_disk_is_decoded_once(decodings, memory):
    assert decodings(memory, PLENTY) == 1


def test_tiles_past_both_budgets_are_decoded_again(decodings):
    assert decodings(2 * TILE_BYTES, 3 * TILE_BYTES) > 1


@needs_disk_tier
def test_a_full_disk_costs_only_decoding(decodings, monkeypatch):
    def full(*arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "pwrite", full)
    assert decodings(0, PLENTY) > 1


@pytest.mark.parametrize("memory", [0, PLENTY], ids=["disk", "memory"])
def test_a_compressed_scene_gives_the_map_of_a_plain_one(cli, monkeypatch, memory):
    pixels = landscape(noise=400).pixels
    plain = cli.map("kmeans", write("plain.tif", pixels), "-k", 4)
    monkeypatch.setattr(tile_cache, "DECODED_MEMORY_BYTES", memory)
    write("tiled.tif", pixels, **tiled(16))
    made = cli.map("kmeans", "tiled.tif", "-k", 4, "--block-size", 23, "--threads", 3)
    assert_same(made.codes, plain.codes)
