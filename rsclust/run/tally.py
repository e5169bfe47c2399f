"""Counting the pixels and hectares of a map's classes, block by block."""

import numpy as np

from rsclust.accuracy.assessing import MapClasses
from rsclust.core.block import Block, Status
from rsclust.core.change import unchanged_codes
from rsclust.core.grid import Grid, Window
from rsclust.kernels.packing import count_bytes
from rsclust.report.batch import Sizes
from rsclust.run.crosstab import Cells, Crosstab
from rsclust.run.thumbnail import Thumbnail
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.scene import Scene

Counts = tuple[np.ndarray, np.ndarray | None, Cells | None]


def count_values(values: np.ndarray, length: int) -> np.ndarray:
    """How often each unsigned value below `length` occurs."""
    flat = values.ravel()
    # NumPy holds the GIL, but a small map is not worth loading a kernel.
    if flat.dtype != np.uint8 or flat.size < 1 << 18 or length > 256:
        return np.bincount(flat, minlength=length)
    count_bytes(flat, counts := np.zeros((4, 256), np.int64))
    return counts.sum(axis=0)[:length]


class Tally:
    """Pixels and hectares by map value, and any comparison with labels."""

    def __init__(self, grid: Grid, length: int, crosstab: Crosstab | None) -> None:
        self.areas, self.crosstab = CellAreas(grid), crosstab
        self.pixels = np.zeros(length, np.int64)
        self._hectares = np.zeros(length)

    def count(
        self, window: Window, codes: np.ndarray, elsewhere: np.ndarray | None = None
    ) -> Counts:
        """One block's share, for `add`. Any thread may ask."""
        length, areas = len(self.pixels), self.areas.varying(window)
        hectares = None if areas is None else np.bincount(codes.ravel(), areas.ravel(), length)
        cells = self.crosstab.count(window, codes, elsewhere) if self.crosstab else None
        return count_values(codes, length), hectares, cells

    def add(self, counts: Counts) -> None:
        pixels, hectares, cells = counts
        self.pixels += pixels
        if hectares is not None:
            self._hectares += hectares
        if self.crosstab and cells:
            self.crosstab.add(cells)

    @property
    def hectares(self) -> np.ndarray | None:
        if self.areas.nominal is not None:
            return self.pixels * self.areas.nominal
        return self._hectares if self.areas.known else None

    def sizes(self, missing: int | None) -> Sizes:
        codes = [code for code in np.flatnonzero(self.pixels).tolist() if code != missing]
        pixels, hectares = (
            None if values is None else dict(zip(codes, values[codes].tolist(), strict=True))
            for values in (self.pixels, self.hectares)
        )
        return Sizes(pixels=pixels or {}, hectares=hectares)


def tally_map(
    raster: ClassMap,
    scene: Scene,
    engine: Engine,
    crosstab: Crosstab | None = None,
    skip_masked: bool = False,
    thumbnail: Thumbnail | None = None,
) -> Tally:
    """Count `scene`, which shows all or part of `raster`. Labels on masked pixels may be skipped."""
    tally = Tally(scene.grid, np.iinfo(raster.dtype).max + 1, crosstab)

    def count(window: Window, block: Block) -> Counts | None:
        elsewhere = block.status == Status.MASKED if skip_masked else None
        if elsewhere is not None and not crosstab and elsewhere.all():
            return None
        codes = raster.codes(block)
        if thumbnail:
            thumbnail.add_codes(window, codes)
        return tally.count(window, codes, elsewhere)

    for _, counts in engine.map_blocks("Counting", scene, count):
        if counts:
            tally.add(counts)
    return tally


def count_classes(
    raster: ClassMap,
    scene: Scene,
    engine: Engine,
    crosstab: Crosstab | None = None,
    thumbnail: Thumbnail | None = None,
) -> MapClasses:
    tally = tally_map(raster, scene, engine, crosstab, thumbnail=thumbnail)
    titles = raster.titles
    names = {code: titles.get(code) for code in raster.listed(raster.present(tally.pixels))}
    sizes = tally.pixels, tally.hectares, scene.area_ha, unchanged_codes(raster.tags)
    return MapClasses(raster.name, names, raster.missing, raster.holds_clusters, *sizes)
