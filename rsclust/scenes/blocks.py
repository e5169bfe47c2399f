"""The one block loop: it reads a scene once, on all threads, and hands out blocks with a halo."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

import numpy as np

from rsclust.core.block import Block, Status
from rsclust.core.grid import Window
from rsclust.core.limits import (
    BLOCK_BYTES,
    HALO_BLOCK_BYTES,
    HALO_SLAB_BYTES,
    PART_BYTES,
    RIM_BYTES,
    SLAB_BYTES,
)
from rsclust.core.workers import Cluster, Progress, Workers, available_cores, no_progress
from rsclust.formats.raster.gdal import configure_thread, current_options, gdal_environment
from rsclust.formats.raster.tile_cache import PutBy
from rsclust.formats.remote.logins import forget_refusals
from rsclust.scenes.resample import cropped
from rsclust.scenes.scene import Scene
from rsclust.settings.job import Job
from rsclust.settings.output import Execution

Item = TypeVar("Item")
Result = TypeVar("Result")

_LOWEST_TILE = 16
# Several parts for each of a cluster's threads, so that none waits long for the last.
_PARTS_A_THREAD = 6


class Engine(Workers):
    """The run's threads, set up for GDAL, and the loop over a scene's blocks."""

    def __init__(self, execution: Execution, progress: Progress = no_progress) -> None:
        configure = partial(configure_thread, current_options())
        super().__init__(execution.threads or available_cores(), progress, configure)
        self.execution, self._block_size = execution, execution.block_size

    def windows(self, scene: Scene, halo: int = 0, result_bytes: int = 1) -> list[Window]:
        """Windows that cover the scene row by row, along the blocks that its files decode."""
        if self._block_size:
            height = width = max(self._block_size, 2 * halo + 1)
        else:
            height, width = _block_shape(scene, halo, result_bytes)
        whole = scene.grid.window
        top, left = scene.block_origin
        tiles = whole.moved(-top, -left).tiles(height, width)
        return [tile.moved(top, left).overlap(whole) for tile in tiles]

    def map_blocks(
        self,
        stage: str,
        scene: Scene,
        function: Callable[[Window, Block], Result],
        halo: int = 0,
        result_bytes: int = 1,
    ) -> Iterator[tuple[Window, Result]]:
        """Call `function` on windows that cover the scene, each with its block grown by `halo`.

        `result_bytes` is the size of a result per pixel. Results come in order, row by row.
        """
        windows = self.windows(scene, halo, result_bytes)
        reaches = [_past_edges(window, scene.grid.window, halo) for window in windows]
        fetched = scene.ahead(scene.read, reaches, max(window.size for window in windows))
        if len(windows) == 1 or not (scene.remote or (halo and scene.compressed)):
            results = self.map(lambda w: (w, function(w, scene.read(w.grown(halo)))), windows)
        else:
            # Blocks wait in two queues here, so those of many bands get short ones.
            block_bytes = windows[0].size * len(scene.bands) * scene.dtype.itemsize
            spare = 2 if block_bytes <= 2 * BLOCK_BYTES else 0
            spare -= bool(halo) and block_bytes > HALO_BLOCK_BYTES
            read = fetched if scene.remote else self.map(scene.read, reaches, spare)
            blocks = (
                _with_rims(scene, reaches, read, halo) if halo else zip(windows, read, strict=True)
            )
            results = self.map(lambda item: (item[0], function(*item)), blocks, spare)
        try:
            yield from self.track(stage, results, len(windows))
        finally:
            self.drain()  # No task may outlive the files that it reads.
            fetched.close()

    def spread_blocks(
        self,
        stage: str,
        scene: Scene,
        function: Callable[[Window, Block], Item],
        then: Callable[[Window, Item], Result],
        halo: int = 0,
        result_bytes: int = 1,
    ) -> Iterator[tuple[Window, Result]]:
        """Like `map_blocks`, for a `function` that pickles and may run anywhere, and twice.

        Its results are `then` worked on here. Their windows come in a fixed order.
        """
        if not (self.cluster and scene.reopen):
            here = self.map_blocks
            return here(stage, scene, lambda w, b: then(w, function(w, b)), halo, result_bytes)
        parts = _parts(
            scene, self.windows(scene, halo, result_bytes)[0], self.cluster, result_bytes
        )
        work = partial(_work_on_part, self.execution, scene, function, halo, result_bytes)

        def gathered(answers: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Window, Item]]:
            for results, shown in answers:
                for witness, own in zip(scene.witnesses, shown, strict=True):
                    witness.take_over(own)
                yield from results

        results = gathered(self.track(stage, self.cluster.map(work, parts), len(parts)))
        return self.map(lambda pair: (pair[0], then(*pair)), results)


def _parts(scene: Scene, block: Window, cluster: Cluster, result_bytes: int) -> list[Window]:
    """Rectangles of whole blocks, nearly square so that few tiles are decoded for two halos."""
    whole, (height, width) = scene.grid.window, np.maximum(block.shape, scene.block_shape).tolist()
    pixels = min(PART_BYTES / result_bytes, whole.size / (_PARTS_A_THREAD * cluster.threads))
    width *= max(1, round(pixels**0.5 / width))
    height *= max(1, int(pixels / min(width, whole.width) / height))
    top, left = scene.block_origin
    return [
        t.moved(top, left).overlap(whole) for t in whole.moved(-top, -left).tiles(height, width)
    ]


def _work_on_part(
    execution: Execution,
    scene: Scene,
    function: Callable[[Window, Block], Result],
    halo: int,
    result_bytes: int,
    part: Window,
) -> tuple[list[tuple[Window, Result]], Any]:
    def in_place(window: Window, block: Block) -> Result:
        return function(window.moved(part.top, part.left), block)

    engine, piece = Engine(execution.changed(threads=1)), cropped(scene, part)
    results = engine.map_blocks("", piece, in_place, halo, result_bytes)
    placed = [(window.moved(part.top, part.left), result) for window, result in results]
    return placed, [witness.hand_over() for witness in scene.witnesses]


@contextmanager
def engine_for(job: Job) -> Iterator[Engine]:
    forget_refusals()
    with gdal_environment(), Engine(job[Execution], job.progress) as engine:
        yield engine


def _block_shape(scene: Scene, halo: int, result_bytes: int) -> tuple[int, int]:
    if not halo and (widest := 4 * BLOCK_BYTES // (_LOWEST_TILE * result_bytes)) < 512:
        # With hundreds of bands to write, lower blocks would leave a whole row of tiles unfinished.
        return _LOWEST_TILE, 1 << (max(widest, 16).bit_length() - 1)
    height, width = scene.block_shape
    pixel_bytes = max(len(scene.bands) * scene.dtype.itemsize, result_bytes)
    pixels = min(1 << 20, BLOCK_BYTES // pixel_bytes)
    if width < scene.grid.width:
        height *= -(-min(512, max(8 * halo, int(pixels**0.5))) // height)
        width *= max(-(-8 * halo // width), pixels // (height * width), 1)
    else:
        width = scene.grid.width
        height *= max(-(-4 * halo // height), pixels // (height * width), 1)
    # With a halo about ten blocks are held at once, and one tile of a series is large.
    while (
        halo
        and scene.timeline
        and height * width > 4 * pixels
        and 16 * halo < width < scene.grid.width
    ):
        width = (width + 1) // 2
    # Several results wait at once, so large ones are worth decoding a block more than once.
    while height * width * result_bytes > 4 * BLOCK_BYTES and height > 4 * halo + 1:
        height = (height + 1) // 2
    if halo and scene.block_shape[1] >= scene.grid.width:
        width = _even_share(width, max(HALO_BLOCK_BYTES // (height * pixel_bytes), 8 * halo))
    return height, width


def _past_edges(window: Window, whole: Window, halo: int) -> Window:
    """The window, reaching `halo` further wherever it touches the scene's edge."""
    top = window.top or -halo
    left = window.left or -halo
    bottom = window.bottom + halo * (window.bottom == whole.bottom)
    right = window.right + halo * (window.right == whole.right)
    return Window(top, left, bottom - top, right - left)


def _with_rims(
    scene: Scene, reaches: Sequence[Window], blocks: Iterator[Block], halo: int
) -> Iterator[tuple[Window, Block]]:
    """Join each block to the rims of those above it and to its left.

    A halo on all sides would decode every tile nine times. Instead each result lags its block by
    one halo, so that only rims of blocks already read are needed.
    """
    above: dict[int, tuple[Window, np.ndarray | PutBy, np.ndarray]] = {}
    row_bytes = 2 * halo * scene.grid.width * len(scene.bands) * scene.dtype.itemsize
    before: list[tuple[Window, Block]] = []
    for reach in reaches:
        top, left = max(-halo, reach.top - 2 * halo), max(-halo, reach.left - 2 * halo)
        outer = Window(top, left, reach.bottom - top, reach.right - left)
        joined = scene.blank(outer, Status.OUTSIDE)
        rims = before if reach.left > 0 else []
        if reach.left in above:
            part, pixels, status = above.pop(reach.left)
            rims = [
                *rims,
                (part, Block(pixels.pixels() if isinstance(pixels, PutBy) else pixels, status)),
            ]
        for part, source in rims:
            joined.paste(source, part, outer)
        joined.paste(next(blocks), reach, outer)  # Under a name, it would stay until the next.
        low = outer.overlap(Window(outer.bottom - 2 * halo, left, 2 * halo, outer.width))
        side = outer.overlap(Window(top, outer.right - 2 * halo, outer.height, 2 * halo))
        pixels, status = joined.cut(low, outer).copy()
        above[reach.left] = low, PutBy(pixels) if row_bytes > RIM_BYTES else pixels, status
        before = [(side, joined.cut(side, outer).copy())]
        if min(outer.shape) > 2 * halo:
            yield outer.grown(-halo), joined


def slabs(window: Window, floats_per_pixel: int, halo: int) -> Iterator[Window]:
    """Even pieces of a window whose working arrays stay in the processor's cache."""
    # Without a halo, smaller slabs cost nothing extra and fit the second-level cache.
    pixels = max(SLAB_BYTES // (4 if halo else 5) // floats_per_pixel, 1024)
    # A halo is computed twice, so slabs are many halos wide unless bands or classes forbid it.
    roomy = int((HALO_SLAB_BYTES / 4 / floats_per_pixel) ** 0.5) - 2 * halo
    least = min(13 * halo, max(roomy, halo))
    side = max(int(pixels**0.5), least)
    width = _even_share(window.width, max(side if halo else 1024, pixels // window.height))
    height = _even_share(window.height, max(pixels // width, least, 1))
    for tile in Window(0, 0, *window.shape).tiles(height, width):
        yield tile.moved(window.top, window.left).overlap(window)


def _even_share(length: int, longest: int) -> int:
    return -(-length // -(-length // longest))
