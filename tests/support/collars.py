"""Simulated scenes with fill in them, and what a run leaves out of them."""

import itertools

import numpy as np

import rsclust
from rsclust import KMeans
from rsclust.readers.arrays import array_source
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from support.rasters import cut_at, landscape, write

LAND = landscape()
BYTES = (LAND.pixels // 20).astype("uint8")
REFLECTANCE = (LAND.pixels / 1e4).astype("float32")


def shapes(height=72, width=96):
    down, across = np.indices((height, width)) / np.array([height - 1, width - 1])[:, None, None]
    return {
        "frame": (abs(down - 0.5) > 0.44) | (abs(across - 0.5) > 0.44),
        "thin": (down % 1 == 0) | (across % 1 == 0),
        "side": across < 0.2,
        "turned": abs(down - 0.5) + abs(across - 0.5) > 0.6,
        "wedge": down + across < 0.4,
        "holes": (abs(down - 0.3) < 0.05) & (abs(across % 0.5 - 0.25) < 0.05),
        "corner": (down < 0.25) & (across < 0.25),
        "edge": np.hypot(down, across - 0.5) < 0.3,
    }


SHAPES = shapes()
FRAME, SIDE, HOLES = SHAPES["frame"], SHAPES["side"], SHAPES["holes"]


def filled(pixels, where, value, dtype=None, bands=slice(None)):
    pixels = pixels.astype(dtype or pixels.dtype)
    pixels[bands, where] = value
    return pixels


def unmapped(imagery, *settings):
    return np.asarray(rsclust.classify(imagery, KMeans(classes=4), *settings)) == 0


def cut_up(pixels, rows=(0, 36, 72), columns=(0, 48, 96), **profile):
    for top, bottom in itertools.pairwise(rows):
        for left, right in itertools.pairwise(columns):
            part = pixels[:, top:bottom, left:right]
            write(f"tiles/{top}_{left}.tif", part, transform=cut_at(top, left), **profile)
    return "tiles"


def left_out(pixels):
    """What `unmapped` gives for an array, without the time of a fit."""
    with open_scene([array_source(pixels)], Request()) as scene:
        return ~scene.read(scene.grid.window).valid


def stretched(pixels):
    low, high = np.percentile(pixels, [2, 98], axis=(1, 2), keepdims=True)
    return (255 * (pixels - low) / np.maximum(high - low, 1e-9)).clip(0, 255).astype("uint8")
