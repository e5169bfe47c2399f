"""What a raster file says of its bands."""

import numpy as np
from rasterio.enums import ColorInterp

from rsclust.core.bands import Band, meaning_of
from rsclust.core.dates import date_in
from rsclust.core.errors import InputError
from rsclust.formats.raster.file import RasterFile

_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


def true_alpha(file: RasterFile, presumed: bool = True) -> int | None:
    """The number of the band that is a mask, if there is one.

    GDAL tags the fourth of four 8-bit bands as alpha unasked, so the values must agree:
    nearly all that are not transparent are fully opaque. A collar, which is alike in the bands,
    tells nothing, and in a file of nothing else the tag holds if it is `presumed` to.
    """
    with file.handle() as dataset:
        if file.count == 1 or dataset.colorinterp[-1] != ColorInterp.alpha:
            return None
    tiles = list(file.grid.window.tiles(256, 256))
    shown = opaque = probes = 0
    for position in np.random.default_rng(0).permutation(len(tiles)):
        pixels = file.read([1, file.count], tiles[position].overlap(file.grid.window))
        values = pixels[1][pixels[1] != pixels[0]]
        shown += int(np.count_nonzero(values))
        opaque += int(np.count_nonzero(np.isin(values, (255, 32767, 65535))))
        probes += bool(values.any())
        if probes == 6:
            break
    return file.count if (opaque >= 0.8 * shown if shown else presumed) else None


def describe_bands(file: RasterFile, alpha: int | None) -> list[Band]:
    """The file's data bands. One without a description has an empty name."""
    with file.handle() as dataset:
        # Three 8-bit bands are tagged red, green and blue unasked, so that only guides display.
        in_colour = tuple(dataset.colorinterp[:3]) == _COLOURS and file.count - bool(alpha) == 3
        rows = zip(
            dataset.descriptions, dataset.scales, dataset.offsets, dataset.units, strict=True
        )
        bands = []
        for number, (description, scale, offset, unit) in enumerate(rows, 1):
            if file.described:
                own, unit = file.described[number - 1]
                description = description or own
            name = " ".join((description or "").split())
            if not (np.isfinite([scale, offset]).all() and scale):
                raise InputError(f"{file.name} has an unusable scale of {scale}; fix its metadata.")
            shown = ColorInterp(2 + number).name if in_colour and number <= 3 else None
            named = bool(name) and not is_positional(name)
            bands.append(
                Band(
                    name, number, named, meaning_of(name), unit or None, scale, offset, shown=shown
                )
            )
    return [band for band in bands if band.number != alpha]


def is_positional(name: str) -> bool:
    """Whether a name such as "Band 3" or "Layer_3" only counts the bands."""
    stem = name.casefold().rstrip("0123456789 _-")
    return stem in ("", "band", "layer", "channel") and not date_in(name)
