"""The jobs of a chunked DataArray, beside the command with the same model."""

from collections.abc import Callable
from pathlib import Path

from benchmarks.speed import scenes
from benchmarks.speed.bench import CLASSES, Bench
from benchmarks.speed.supervised_jobs import training_labels
from benchmarks.speed.timing import Command, time_once

CHUNK_SIDE = 1024


def chunked_job(bench: Bench, method: str) -> dict[str, Command]:
    model = scenes.derived_folder(bench.work, bench.scene) / f"notebook-{method}.model.json"
    if not model.exists():
        options = ["-k", CLASSES] if method == "kmeans" else ["--training", training_labels(bench)]
        fitted = model.with_name(f"notebook-{method}.tif")
        time_once([*bench.rsclust, method, bench.scene, *options, "-o", fitted])
    script = [*bench.python, Path(__file__).with_name("notebook.py"), model, bench.scene]
    return {
        "rsclust apply": bench.product("apply", model, bench.scene),
        "predict on a chunked DataArray": [*script, CHUNK_SIDE],
        "predict, saved by rioxarray": [*script, CHUNK_SIDE, bench.output("notebook.tif")],
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "xarray-kmeans": lambda bench: chunked_job(bench, "kmeans"),
    "xarray-forest": lambda bench: chunked_job(bench, "forest"),
}
