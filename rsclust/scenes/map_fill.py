"""Fill that a class map holds but does not declare."""

import numpy as np

from rsclust.core.grid import Window
from rsclust.formats.raster.file import RasterFile

COLLAR = 255
# Customary fills that cannot be class codes, so that masking them can lose no class.
FILLS = (-(2**31), -32768, -32767, -9999, -999, -128, 65535, 2**31 - 1, 2**32 - 1)


def collar_note(name: str) -> str:
    return (
        f"In {name}, {COLLAR} lies around the edge and was taken as nodata; if it is a class, name "
        "it or, for a map, add --nodata none."
    )


def has_collar(file: RasterFile) -> bool:
    """Whether `COLLAR` fills a whole edge or half of the border, in more than a mask of 0 and 255."""
    height, width = (whole := file.grid.window).shape
    corners = (Window(row, column, 1, 1) for row in (0, height - 1) for column in (0, width - 1))
    if not any(file.read([1], corner).item() == COLLAR for corner in corners):
        return False
    edges = [Window(row, 0, 1, width) for row in (0, height - 1)]
    edges += [Window(0, column, height, 1) for column in (0, width - 1)]
    shares = [np.mean(file.read([1], edge) == COLLAR) for edge in edges]
    if max(shares) < 1 and np.mean(shares) < 0.5:
        return False
    strips = whole.tiles(max(64, file.block_shape[0]), width)
    values = (file.read([1], strip.overlap(whole)) for strip in strips)
    return any(((strip > 0) & (strip < COLLAR)).any() for strip in values)
