"""Leaving ground out: by an item's quality layers, by a mask, by polygons and by an area of interest."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, dilated, equals_nodata, flag
from rsclust.core.errors import (
    AreaMissError,
    BrokenFileError,
    Note,
    OptionError,
    UnsuitableError,
    warning,
)
from rsclust.core.grid import Window
from rsclust.formats.crs import extent_text, grid_extent_text
from rsclust.formats.raster.base import Raster
from rsclust.formats.vector.digests import files_of
from rsclust.formats.vector.layer import holds_features
from rsclust.readers.arrays import raster_at
from rsclust.readers.sensors import CLOUD_MARKS
from rsclust.readers.source import Item, Quality
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.grids import require_overlap
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.request import Request
from rsclust.scenes.resample import cropped, on_grid, placed
from rsclust.scenes.scene import Scene, Stack, View
from rsclust.settings.reading import Area, Reading


class _UnderMasks(View):
    """Bands under masks, which are read first so that the tiles they hide are never decoded.

    A mask's reason stands whatever the bands hold, or counts would depend on what was skipped.
    """

    def __init__(self, bands: Scene, masks: Sequence[Scene]) -> None:
        placed = [on_grid(mask, bands.grid, average=True) for mask in masks]
        super().__init__(bands, masks=[flags := Stack(bands.name, placed)])
        height, width = map(max, bands.block_shape, flags.block_shape)
        self.block_shape = height, width

    def read_inside(self, window: Window) -> Block:
        bands, masks = self.parts
        if self.remote:  # Waiting for the masks would add a round of requests to every read.
            block, (_, flags) = self.ahead(lambda part: part.read(window), self.parts, 0)
        else:
            flags = masks.read(window).status

            def needed(part: Window) -> bool:
                return not flags[part.within(window)].min()

            block = bands.read_needed(window, needed if flags.max() else None)
        return Block(block.pixels, block.status * (flags == 0) | flags)


def masked_by_quality(scene: Scene, item: Item, request: Request) -> tuple[Scene, set[Status]]:
    """The item's scene under its masks, and the reasons that they can give."""
    masks = list(item.masks)
    if item.cloud_outlines:
        # Few products need its geometry.
        from rsclust.readers.cloud_outlines import CloudOutlines

        masks.append(Quality(CloudOutlines(item.cloud_outlines, scene.grid), CLOUD_MARKS))
    layers = [QualityFlags(quality, scene, request) for quality in masks]
    reasons = {reason for layer in layers for reason in layer.reasons}
    return _UnderMasks(scene, layers) if layers else scene, reasons


def product_notes(
    item: Item, scene: Scene, reasons: set[Status], request: Request
) -> Iterator[Note]:
    """What was read, in which units, and what was masked."""
    title = f"{item.title} of {item.day}" if item.day else item.title
    first, transform = scene.bands[0], scene.grid.transform
    names = ", ".join(band.name for band in scene.bands)
    size = f" at {np.hypot(transform[0], transform[3]):.6g} m" if transform else ""
    masked = {Status.NODATA, *reasons, *[Status.SATURATED] * bool(item.saturated)}
    masked -= request.ignored_flags
    listed = ", ".join(status.reason for status in sorted(masked, reverse=True))
    yield (
        Note(
            f"{item.name}: {title}; {names}{size} as {first.unit} "
            f"(stored x {first.scale:.6g} {first.offset:+.6g} for {first.name}); "
            f"masked {listed.replace('nodata', 'fill')}.",
            "product-read",
        )
    )
    for metres in sorted({asset.copy_metres for asset in item.assets} - {0}):
        names = ", ".join(asset.band.name for asset in item.assets if asset.copy_metres == metres)
        yield Note(
            f"{item.name}: for --resolution, its own {metres} m files were read for {names}.",
            "product-read",
        )
    if masked <= {Status.NODATA, Status.SATURATED} and Status.CLOUD not in request.ignored_flags:
        yield warning(
            f"{item.name} has no cloud flags, so clouds are classified as if they were ground.",
            "mask-missing",
        )
    if item.absent:
        yield warning(f"{item.name} has no file for {', '.join(item.absent)}.", "band-file-missing")


class QualityFlags(RasterScene):
    """A scene of no bands whose pixels are invalid where a product flags them.

    Cloud and shadow grow by the request's buffer, in pixels of the `scene` that they mask.
    A flag on one band counts only if the scene has that band.
    """

    def __init__(self, quality: Quality, scene: Scene, request: Request) -> None:
        file = quality.file
        assert isinstance(file, Raster)
        require_overlap(file, [scene])
        if file.count < quality.band:
            raise BrokenFileError(
                f"{file.name} lacks band {quality.band}; fetch the product again."
            )
        super().__init__(file, [quality.band], [], [])
        buffer = np.sqrt(file.grid.window.size / scene.grid.window.size) * request.cloud_buffer
        self._buffer = int(np.ceil(buffer - 1e-6))
        meanings, bits = {band.meaning for band in scene.bands}, quality.band_bits
        idle = sum({*bits.values()} - {bit for meaning, bit in bits.items() if meaning in meanings})
        codes, self._keep = np.arange(1 << 16, dtype=np.uint16), quality.keep
        codes &= np.uint16(0xFFFF - idle)
        flags = quality.flags(codes) if quality.flags else {Status.CLOUD: codes == 0}
        self.reasons = flags.keys() - request.ignored_flags
        self._table = np.zeros(1 << 16, np.uint8)
        for reason in sorted(self.reasons):
            self._table[flags[reason]] = reason

    def read_inside(self, window: Window) -> Block:
        reach = window.grown(self._buffer).overlap(self.grid.window)
        values = self.file.read(self._numbers, reach)[0]
        if self._keep:
            values = np.any([equals_nodata(values, v) for v in self._keep], axis=0).view(np.uint8)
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
            overcast = status * ((status == Status.CLOUD) | (status == Status.SHADOW))
            status = np.where(status, status, dilated(overcast, self._buffer))
        return Block(np.empty((0, *window.shape), np.uint8), status[window.within(reach)])


class Masked(View):
    """A scene without the pixels for which `keeps` is false. Wholly masked windows are not read."""

    def __init__(self, scene: Scene, keeps: Callable[[Window], np.ndarray], *masks: Scene) -> None:
        super().__init__(scene, masks=masks)
        self._keeps = keeps

    def read(self, window: Window) -> Block:
        kept = self._keeps(window)
        if not kept.any():
            return self.blank(window, Status.MASKED)
        block = self.parts[0].read(window)
        flag(block.status, ~kept, Status.MASKED)
        return block


def restricted(scene: Scene, reading: Reading) -> Scene:
    kept = reading.mask_keep if reading.mask_band in (None, "none") else None
    return clipped(masked(scene, reading.mask, kept) if reading.mask else scene, reading)


def masked(scene: Scene, path: str, kept: Sequence[float] | None) -> Scene:
    """The scene where the mask holds a `kept` value, by default any but 0 and its nodata."""
    if holds_features(path):
        raise OptionError(
            f"--mask takes a raster; give the polygons of {path} to --aoi or --exclude."
        )
    file = raster_at(path)
    if file.count != 1:
        raise UnsuitableError(f"{file.name} has {file.count} bands; give --mask a one-band raster.")
    nodata = [value for value in file.nodata if value is not None and value not in (kept or ())]
    mask = placed(RasterScene(file, [1], [Band("mask")], [nodata]), scene)

    def keeps(window: Window) -> np.ndarray:
        block = mask.read(window)
        if kept is None:
            return (block.pixels[0] != 0) & block.valid
        return np.any([equals_nodata(block.pixels[0], v) for v in kept], axis=0) & block.valid

    return Masked(scene, keeps, mask)


def _without_polygons(scene: Scene, path: str) -> Scene:
    if not holds_features(path):
        raise OptionError("--exclude takes a file of polygons; give a raster to --mask.")
    from rsclust.formats.vector import polygons

    shapes, crs, notes = polygons.excluded_polygons(path)
    outlines = polygons.PixelPolygons(shapes, crs, scene.grid)
    result = Masked(scene, lambda window: ~outlines.covers(window))
    result.own_files = files_of(path)
    result.notes += notes
    if not len(outlines.touching(scene.grid.window)):
        said = f"No polygon of --exclude touches {scene.name}."
        result.notes.append(Note(said, "exclude-unused"))
    return result


def clipped(scene: Scene, area: Area) -> Scene:
    """The scene cropped to the area's box, and masked outside its polygons and inside those that
    it excludes."""
    if area.exclude:
        scene = _without_polygons(scene, area.exclude)
    if area.aoi is None:
        return scene
    from rsclust.formats.vector import polygons

    grid = scene.grid
    shapes, crs, notes, files = polygons.area_outline(area, grid.crs)
    outlines = polygons.PixelPolygons(shapes, crs, grid)
    if not len(outlines.touching(grid.window)) or not outlines.extent().overlap(grid.window).size:
        covered = extent_text(*polygons.coordinates(shapes), crs or grid.crs)
        raise AreaMissError(
            f"--aoi ({covered}) misses {scene.name} ({grid_extent_text(grid)}); "
            "check its coordinates, or set --aoi-crs."
        )
    result = cropped(Masked(scene, outlines.covers), outlines.extent().overlap(grid.window))
    result.notes += notes
    result.own_files = files
    if (areas := CellAreas(grid)).known:
        result.area_ha = polygons.hectares(shapes, crs, grid, areas.nominal)
    return result
