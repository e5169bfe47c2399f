"""The clustering jobs on the standard scene, and on a real photo that is mirrored to its size."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.pretrained_jobs import orthophoto
from benchmarks.speed.timing import Command


def search_job(bench: Bench, peer: str, *lines: str) -> dict[str, Command]:
    """Methods with their own class counts, beside a peer at the usual count."""
    return {
        **{f"rsclust {line}": bench.product(*line.split(), bench.scene) for line in lines},
        peer: bench.peer("clustering", peer, bench.scene, "-k", CLASSES),
    }


def layout_job(bench: Bench, layout: str, real: bool = False) -> dict[str, Command]:
    source = orthophoto(bench.work, 7800, 0.3)[0] if real else bench.scene
    copy = scenes.stored_as(bench.work, source, layout)
    return bench.clustering("kmeans", [copy], "faiss", "sklearn", "decode")


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "kmeans": lambda bench: bench.clustering("kmeans", [bench.scene], "faiss", "sklearn", "decode"),
    "isodata": lambda bench: {
        **bench.clustering("isodata", [bench.scene]),
        **bench.clustering("kmeans", [bench.scene]),
    },
    "fuzzy-kmeans": lambda bench: bench.clustering("fuzzy-kmeans", [bench.scene], "skfuzzy"),
    "galsd": lambda bench: search_job(bench, "gmm", "galsd -k 7"),
    "density": lambda bench: search_job(bench, "faiss", "npso -k 80", "mean-shift"),
    **{name: partial(layout_job, layout=name) for name in ("striped", "lzw", "zstd")},
    **{
        f"photo-{name}": partial(layout_job, layout=name, real=True)
        for name in ("tiled", "jpeg", "lzw", "zstd")
    },
    "mosaic": lambda bench: {
        "ten copies": bench.product(
            "kmeans", scenes.mosaic(bench.work, bench.scene), "-k", CLASSES
        ),
        "one copy": bench.product("kmeans", bench.scene, "-k", CLASSES),
    },
}
