"""Chosen bands of one file or array as a scene, with its nodata, mask and alpha band applied."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag, flag_missing
from rsclust.core.errors import UnsuitableError
from rsclust.core.grid import Window
from rsclust.formats.raster.base import Raster
from rsclust.readers.source import Asset
from rsclust.scenes.scene import Needed, SkipsMaskedTiles, Stack
from rsclust.settings.reading import Reading

# Smaller pieces of a file cost more to read one by one than to decode.
_LEAST_SKIPPED_SIDE = 256


class RasterScene(SkipsMaskedTiles):
    """`nodata` lists each band's missing values, `alpha` is the number of a true alpha band, and
    the value `saturated` means so in any band."""

    def __init__(
        self,
        file: Raster,
        numbers: Sequence[int],
        bands: Sequence[Band],
        nodata: Sequence[Sequence[float]],
        alpha: int | None = None,
        saturated: int | None = None,
        allow_complex: bool = False,
    ) -> None:
        dtypes = [file.dtypes[number - 1] for number in numbers]
        dtypes = ["complex64" if dtype == "complex_int16" else dtype for dtype in dtypes]
        if not allow_complex and any(dtype.startswith("complex") for dtype in dtypes):
            raise UnsuitableError(
                f"{file.name} holds complex numbers; give real bands, or a whole PolSAR folder."
            )
        super().__init__(file.name, file.grid, bands, np.result_type(*dtypes), file.block_shape)
        self.file, self.block_origin = file, file.block_origin
        self.compressed, self.remote = file.compressed, file.remote
        self._numbers = [*numbers, alpha] if alpha else list(numbers)
        self.missing_values, self._alpha, self._saturated = nodata, alpha, saturated
        self._mask_bands = file.masked_bands(numbers)
        self.has_mask = bool(alpha or self._mask_bands)

    def read_inside(self, window: Window) -> Block:
        pixels = self.file.read(self._numbers, window)
        status = np.zeros(window.shape, np.uint8)
        if self._alpha:
            flag(status, pixels[-1] == 0, Status.NODATA)
            pixels = pixels[:-1]
        flag_missing(pixels.real, self.missing_values, status)
        for number in self._mask_bands:
            flag(status, self.file.read_mask(number, window), Status.NODATA)
        if self._saturated and pixels.max() == self._saturated:
            flag(status, (pixels == self._saturated).any(axis=0), Status.SATURATED)
        return Block(pixels, status)

    def read_sparing(self, window: Window, needed: Needed | None) -> Block:
        shape = (side * -(-_LEAST_SKIPPED_SIDE // side) for side in self.block_shape)
        parts = [tile.overlap(window) for tile in window.tiles(*shape)]
        if not (skipped := {part for part in parts if needed and not needed(part)}):
            return self.read_inside(window)
        block = self.blank(window, Status.NODATA)
        for part in parts:
            if part in skipped:
                self.file.pass_over(self._numbers, part)
            else:
                block.paste(self.read_inside(part), part, window)
        return block

    def files(self) -> Iterator[str]:
        yield from self.file.files

    def keep_decoded(self, keep: bool) -> None:
        self.file.keep_decoded(keep)

    def release_handles(self, keep_light: bool = False) -> None:
        self.file.release_handles(keep_light and not self._mask_bands)

    def close(self) -> None:
        self.file.close()


def images_of(assets: Sequence[Asset]) -> list[list[Asset]]:
    """The assets in groups that share a grid and any collar, as the band files of one image do.
    Elevation of another type beside them does not."""
    images: dict[object, list[Asset]] = defaultdict(list)
    for asset in assets:
        file = asset.raster
        images[file if file.count > 1 else (file.grid, file.dtypes)].append(asset)
    return list(images.values())


def read_assets(assets: Sequence[Asset], reading: Reading, saturated: int | None = None) -> Stack:
    """Assets of one grid as they are stored, less their nodata."""
    parts = []
    for file, run in groupby(assets, lambda asset: asset.raster):
        own = list(run)
        numbers, bands = [asset.number for asset in own], [asset.band for asset in own]
        nodata = [missing_values(asset, reading) for asset in own]
        parts.append(RasterScene(file, numbers, bands, nodata, own[0].alpha, saturated))
    return Stack(parts[0].name, parts)


def missing_values(asset: Asset, reading: Reading) -> list[float]:
    return reading.missing_values(*asset.nodata, asset.raster.nodata[asset.number - 1])
