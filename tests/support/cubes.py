"""A cloudy series, written whole or cut into tiles, dates and band files."""

import itertools
from datetime import date, timedelta
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio
from rasterio import Affine

from support.rasters import cut_at, landscape, write

SHAPE = 48, 72
BANDS = "EVI", "NDVI"
CLOUD, CLEAR = 3, 0
LOOSE = "{tile}_{band}_{day}.tif"


class Season(NamedTuple):
    """`pixels` are (dates, bands, rows, columns), bright under the `clouds` (dates, rows, columns)."""

    days: list
    pixels: np.ndarray
    clouds: np.ndarray
    truth: np.ndarray

    def whole(self, folder="whole"):
        """A file a date, with clouds as nodata."""
        dates = zip(self.days, np.where(self.clouds[:, None], 0, self.pixels), strict=True)
        return [
            write(f"{folder}/{day}.tif", pixels, names=BANDS, nodata=0) for day, pixels in dates
        ]

    def cut(self, folder="cube", name=LOOSE, side=(24, 36), mask=None, only=None):
        """A file a tile, date and band. Clouds are nodata, unless a file named `mask` marks them.

        `only` is asked with a tile's name and a date's position whether to write that.
        """
        paths = []
        for top, left in np.ndindex(*(-(-n // s) for n, s in zip(SHAPE, side, strict=True))):
            tile, (top, left) = f"r{top}c{left}", np.multiply((top, left), side)
            part = np.s_[..., top : top + side[0], left : left + side[1]]
            for n, day in enumerate(self.days):
                clouds = self.clouds[n][part]
                pixels = self.pixels[n][part] * (bool(mask) | ~clouds)
                layers = dict(zip(BANDS, pixels.astype("uint16"), strict=True))
                layers |= {mask: np.where(clouds, CLOUD, CLEAR).astype("uint8")} if mask else {}
                for band, plane in layers.items() if not only or only(tile, n) else ():
                    path = Path(folder, name.format(tile=tile, band=band, day=day))
                    nodata = None if band == mask else 0
                    paths.append(write(path, plane, transform=cut_at(top, left), nodata=nodata))
        return paths


def season(dates=8, seed=0):
    made, rng = landscape(SHAPE, bands=2 * dates, noise=250, seed=seed), np.random.default_rng(seed)
    clouds = np.kron(rng.random((dates, 8, 9)) < 0.25, np.ones((6, 8), bool))
    pixels = np.where(clouds[:, None], 9000, made.pixels.reshape(dates, 2, *SHAPE)).astype("uint16")
    days = [date(2023, 4, 3) + timedelta(16 * n) for n in range(dates)]
    return Season(days, pixels, clouds, made.truth)


def slovenia_cube(real_data):
    """Writes a real cloudy series as four tiles with a file a date, and gives the uncut stack."""
    with rasterio.open(stack := real_data / "scenes/slovenia/image_gaps.tif") as file:
        for number, (name, plane) in enumerate(zip(file.descriptions, file.read(), strict=True)):
            stamp = f"{name[-10:]}T10{number % 60:02}00"
            for top, left in itertools.product((0, 60), (0, 45)):
                part = plane[top : 60 if not top else None, left : 45 if not left else None]
                placed = {
                    "crs": file.crs,
                    "transform": file.transform * Affine.translation(left, top),
                }
                write(f"cube/NDVI_x{left}y{top}_{stamp}.tif", part, nodata=file.nodata, **placed)
    return stack
