"""Runs with and without each of the paths that exist only for speed."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.supervised_jobs import real_forest_job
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


def kmeans(bench: Bench, layout: str | None = None) -> Command:
    scene = scenes.stored_as(bench.work, bench.scene, layout) if layout else bench.scene
    return bench.product("kmeans", scene, "-k", CLASSES)


def forest(bench: Bench) -> Command:
    return real_forest_job(bench, 3500)["rsclust forest"]


def fast_path_job(switch: str, run: Callable[[Bench], Command], bench: Bench) -> dict[str, Command]:
    words = run(bench)[len(bench.rsclust) :]
    return {
        label: [*bench.python, "-c", PROGRAM.format(statement), *words]
        for label, statement in (("with", ""), ("without", switch))
    }


# name: the statement, and a run that uses the path
PATHS = {
    "direct-tiles": ("DirectTiles.of = lambda *_: None", kmeans),
    "direct-zstd": ("DirectTiles.of = lambda *_: None", partial(kmeans, layout="zstd")),
    "kernel-loader": ("_Kernel.links = False", kmeans),
    "allocator": ("heap._glibc = lambda: None", forest),
    "tile-cache": (
        "TileReader.read = lambda self, *part: self._decode(*part)",
        partial(kmeans, layout="lzw"),
    ),
}
JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    name: partial(fast_path_job, *path) for name, path in PATHS.items()
}
