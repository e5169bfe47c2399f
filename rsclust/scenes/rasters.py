"""Chosen bands of one raster file as a scene, with its nodata, mask and alpha band applied."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags

from rsclust.core.bands import Band, meaning_of
from rsclust.core.block import Block, Status, flag
from rsclust.core.dates import date_in
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.formats.raster.file import RasterFile, gdal_window
from rsclust.scenes.scene import Scene, flag_missing

_COLOURS = (ColorInterp.red, ColorInterp.green, ColorInterp.blue)


class RasterScene(Scene):
    """`nodata` lists each band's missing values; `alpha` is the number of a true alpha band."""

    def __init__(
        self,
        file: RasterFile,
        numbers: Sequence[int],
        bands: Sequence[Band],
        nodata: Sequence[Sequence[float]],
        alpha: int | None = None,
        allow_complex: bool = False,
    ) -> None:
        dtypes = [file.dtypes[number - 1] for number in numbers]
        dtypes = ["complex64" if dtype == "complex_int16" else dtype for dtype in dtypes]
        if not allow_complex and any(dtype.startswith("complex") for dtype in dtypes):
            raise InputError(
                f"{file.name} holds complex numbers; give real bands, or a whole PolSAR folder."
            )
        super().__init__(file.name, file.grid, bands, np.result_type(*dtypes), file.block_shape)
        self.block_origin = file.block_origin
        self.file = file
        self.compressed, self.remote = True, file.remote
        self._numbers = [*numbers, alpha] if alpha else list(numbers)
        self.missing_values = nodata
        self._alpha = alpha
        with file.handle() as dataset:
            self._mask_bands = _bands_with_masks(dataset, numbers)
        self.has_mask = bool(alpha or self._mask_bands)

    def read_inside(self, window: Window) -> Block:
        pixels = self.file.read(self._numbers, window)
        status = np.zeros(window.shape, np.uint8)
        if self._alpha:
            flag(status, pixels[-1] == 0, Status.NODATA)
            pixels = pixels[:-1]
        flag_missing(pixels.real, self.missing_values, status)
        for number in self._mask_bands:
            with self.file.handle() as dataset:
                mask = dataset.read_masks(number, window=gdal_window(window))
            flag(status, mask == 0, Status.NODATA)
        return Block(pixels, status)

    def files(self) -> Iterator[str]:
        yield from self.file.files

    def keep_decoded(self, keep: bool) -> None:
        self.file.keep_decoded(keep)

    def release_handles(self, keep_light: bool = False) -> None:
        self.file.release_handles(keep_light and not self._mask_bands)

    def close(self) -> None:
        self.file.close()


def _bands_with_masks(dataset: Any, numbers: Sequence[int]) -> list[int]:
    """The bands whose GDAL mask says more than their nodata value or an alpha band does."""
    flags = dataset.mask_flag_enums
    first = flags[numbers[0] - 1]
    if MaskFlags.per_dataset in first and MaskFlags.alpha not in first:
        return [numbers[0]]
    return [number for number in numbers if not flags[number - 1]]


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
