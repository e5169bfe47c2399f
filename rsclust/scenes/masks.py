"""Opening chosen bands of a satellite product as a scene."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TYPE_CHECKING

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, list_names
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Window
from rsclust.formats.raster.file import RasterFile, fetch_headers, open_raster
from rsclust.readers.product import Product, ProductBand, Quality, holds_reflectance
from rsclust.readers.sensors import CLOUD_MARKS
from rsclust.scenes.join import aligned, aligned_stack, finest_grid
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Needed, Scene, SkipsMaskedTiles, Stack
from rsclust.settings.shared import Reading

if TYPE_CHECKING:
    from rsclust.readers.sentinel2.cloud_outlines import CloudOutlines

# Smaller pieces of a file cost more to read one by one than to decode.
_LEAST_SKIPPED_SIDE = 256


class _Bands(RasterScene, SkipsMaskedTiles):
    """The bands of one file. If they are `saturating`, the highest stored value marks saturation."""

    saturating = False

    def read_inside(self, window: Window) -> Block:
        block = super().read_inside(window)
        if self.saturating and block.pixels.max() == 65535:
            flag(block.status, (block.pixels == 65535).any(axis=0), Status.SATURATED)
        return block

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


class _ProductScene(Scene):
    """Bands under masks, which are read first so that the tiles they hide are never decoded.

    A mask's reason stands whatever the bands hold, or counts would depend on what was skipped.
    """

    def __init__(self, product: Product, bands: Scene, masks: Sequence[Scene]) -> None:
        parts = [bands, Stack(product.name, masks)] if masks else [bands]
        heights, widths = zip(*(part.block_shape for part in parts), strict=True)
        shape = max(heights), max(widths)
        super().__init__(product.name, bands.grid, bands.bands, bands.dtype, shape, parts)
        self._files = product.files

    def read_inside(self, window: Window) -> Block:
        if len(self.parts) == 1:
            return self.parts[0].read(window)
        bands, masks = self.parts
        if self.remote:  # Waiting for the masks would add a round of requests to every read.
            block, (_, flags) = self.ahead(lambda part: part.read(window), self.parts, 0)
        else:
            flags = masks.read(window).status

            def needed(part: Window) -> bool:
                return not flags[part.within(window)].min()

            block = bands.read_needed(window, needed if flags.max() else None)
        return Block(block.pixels, block.status * (flags == 0) | flags)

    def files(self) -> Iterator[str]:
        yield from self._files


def open_product(product: Product, wanted: Sequence[Band], reading: Reading) -> Scene:
    """The product's bands with the meanings of `wanted`, on one grid, scaled and masked."""
    offered = {entry.band.meaning: entry for entry in product.bands}
    if missing := [band for band in wanted if band.meaning not in offered]:
        raise InputError(
            f"{product.name} lacks the band {list_names(missing)}; choose bands that every input "
            "has with --bands."
        )
    used = [offered[band.meaning].file for band in wanted] + [q.file for q in product.quality]
    fetch_headers(member.gdal_path for member in used)
    kept = [Status[name.upper()] for name in reading.kept_flags]
    saturating = bool(product.saturated) and Status.SATURATED not in kept
    parts: list[Scene] = []
    for member, together in groupby(wanted, lambda band: offered[band.meaning].file):
        file, bands, numbers = open_raster(member.gdal_path), [], []
        for band in together:
            own, number = offered[band.meaning].band, offered[band.meaning].number
            if own.scale != 1 and holds_reflectance(file):
                own = replace(own, scale=1.0, offset=0.0)
            bands.append(replace(own, number=band.number, date=band.date))
            numbers.append(number)
        # A product's fill holds whether or not the file says so.
        nodata = [reading.missing_values(product.fill, file.nodata[n - 1]) for n in numbers]
        parts.append(part := _Bands(file, numbers, bands, nodata))
        part.saturating = saturating
    grid = finest_grid(parts, reading.resolution)
    masks = {Status.NODATA, Status.SATURATED} if saturating else {Status.NODATA}
    layers: list[tuple[RasterFile | CloudOutlines, Quality]]
    layers = [(open_raster(quality.file.gdal_path), quality) for quality in product.quality]
    if outlines := product.cloud_outlines:
        from rsclust.readers.sentinel2 import cloud_outlines

        layers.append(
            (cloud_outlines.CloudOutlines(outlines, grid), Quality(outlines, CLOUD_MARKS))
        )
    stack, flagged = aligned_stack(product.name, parts, grid, quiet=True), []
    for layer, quality in layers:
        pixels = np.sqrt(layer.grid.window.size / grid.window.size) * reading.cloud_buffer
        flags = QualityFlags(layer, quality, wanted, kept, int(np.ceil(pixels - 1e-6)))
        flagged.append(aligned(flags, stack))
        masks |= flags.reasons
    scene = _ProductScene(product, stack, flagged)
    scene.notes += [_reading_note(product, scene, masks), *product.notes]
    scene.notes += _copy_notes(product.name, [offered[band.meaning] for band in wanted])
    if masks <= {Status.NODATA, Status.SATURATED} and Status.CLOUD not in kept:
        scene.notes.append(
            Caution(
                f"{product.name} has no cloud flags, so clouds are classified as if they were ground."
            )
        )
    if product.absent:
        scene.notes.append(Caution(f"{product.name} has no file for {', '.join(product.absent)}."))
    return scene


def _reading_note(product: Product, scene: Scene, masks: set[Status]) -> str:
    """What was read, in which units, and what was masked."""
    title = f"{product.title} of {product.date}" if product.date else product.title
    first, transform = scene.bands[0], scene.grid.transform
    names = ", ".join(band.name for band in scene.bands)
    size = f" at {np.hypot(transform[0], transform[3]):.6g} m" if transform else ""
    reasons = ", ".join(mask.reason for mask in sorted(masks, reverse=True))
    return (
        f"{product.name}: {title}; {names}{size} as {first.unit} "
        f"(stored x {first.scale:.6g} {first.offset:+.6g} for {first.name}); "
        f"masked {reasons.replace('nodata', 'fill')}."
    )


def _copy_notes(name: str, entries: Sequence[ProductBand]) -> Iterator[str]:
    for metres in sorted({entry.copy_metres for entry in entries} - {0}):
        names = ", ".join(entry.band.name for entry in entries if entry.copy_metres == metres)
        yield f"{name}: for --resolution, its own {metres} m files were read for {names}."


class QualityFlags(Scene):
    """A scene of no bands whose pixels are invalid where a product flags them.

    `kept` reasons are ignored, and cloud and shadow grow by `buffer` of this layer's pixels.
    A flag on one band counts only if that band is among the `used`.
    """

    def __init__(
        self,
        file: "RasterFile | CloudOutlines",
        quality: Quality,
        used: Sequence[Band],
        kept: Sequence[Status],
        buffer: int,
    ) -> None:
        super().__init__(file.name, file.grid, [], np.dtype(np.uint8), file.block_shape)
        self._file, self._band, self._buffer = file, quality.band, buffer
        if file.count < quality.band:
            raise InputError(f"{file.name} lacks band {quality.band}; fetch the product again.")
        meanings = {band.meaning for band in used}
        idle = sum(bit for meaning, bit in quality.band_bits.items() if meaning not in meanings)
        flags = quality.flags(np.arange(1 << 16, dtype=np.uint16) & np.uint16(0xFFFF - idle))
        self.reasons = flags.keys() - kept
        self._table = np.zeros(1 << 16, np.uint8)
        for reason in sorted(self.reasons):
            self._table[flags[reason]] = reason

    def read_inside(self, window: Window) -> Block:
        reach = window.grown(self._buffer).overlap(self.grid.window)
        values = self._file.read([self._band], reach)[0]
        if values.dtype.kind == "f":
            values = np.nan_to_num(values).clip(-(1 << 15), 0xFFFF)
        if values.dtype.kind != "u" or values.itemsize > 2:
            values = values.astype(np.int32).astype(np.uint16)
        # Most blocks of a saturation layer hold one value, and looking up is slow.
        if (lowest := values.min()) == values.max():
            status = np.full(values.shape, self._table[lowest])
        else:
            status = self._table.take(values)
        if self._buffer:
            grown = status * ((status == Status.CLOUD) | (status == Status.SHADOW))
            for plane in (grown, grown.T):
                covered = 0
                while covered < self._buffer:
                    step = min(covered + 1, self._buffer - covered)
                    before = plane.copy()
                    np.maximum(plane[step:], before[:-step], out=plane[step:])
                    np.maximum(plane[:-step], before[step:], out=plane[:-step])
                    covered += step
            status = np.where(status, status, grown)
        return Block(np.empty((0, *window.shape), np.uint8), status[window.within(reach)])

    def keep_decoded(self, keep: bool) -> None:
        self._file.keep_decoded(keep)

    def close(self) -> None:
        self._file.close()
