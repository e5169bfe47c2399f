"""`kmeans` with and without each of the paths that exist only for speed."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.timing import Command

# The program, after a statement that switches a path off. Its own settings must precede the imports.
PROGRAM = """
import gc, os
from rsclust.core import heap, limits
os.environ.update(limits.ONE_BLAS_THREAD)
gc.set_threshold(limits.COLLECTION_THRESHOLD)
from rsclust.cli.main import main
from rsclust.formats.raster.direct_tiles import DirectTiles
from rsclust.formats.raster.tile_cache import TileReader
from rsclust.kernels.jit import _Kernel
{}
main()
"""
# name: the statement, and the layout of the scene on which the path is used
PATHS = {
    "direct-tiles": ("DirectTiles.of = lambda *_: None", None),
    "direct-zstd": ("DirectTiles.of = lambda *_: None", "zstd"),
    "kernel-loader": ("_Kernel.links = False", None),
    "allocator": ("heap._glibc = lambda: None", None),
    "tile-cache": ("TileReader.read = lambda self, *part: self._decode(*part)", "lzw"),
}


def fast_path_job(switch: str, layout: str | None, bench: Bench) -> dict[str, Command]:
    scene = scenes.stored_as(bench.work, bench.scene, layout) if layout else bench.scene
    words = bench.product("kmeans", scene, "-k", CLASSES)[len(bench.rsclust) :]
    return {
        label: [*bench.python, "-c", PROGRAM.format(statement), *words]
        for label, statement in (("with", ""), ("without", switch))
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    name: partial(fast_path_job, *path) for name, path in PATHS.items()
}
