"""k-means on inputs of many kinds, every other command and heavy option, and start-up."""

import sys
from functools import partial

from benchmarks.speed import scenes

# name: side, bands, data type, layout, classes
INPUTS = {
    "1-band": (7800, 1, "uint8", "tiled", 16),
    "4-bands": (7800, 4, "uint8", "tiled", 16),
    "13-bands": (5490, 13, "uint16", "tiled", 16),
    "200-bands": (1500, 200, "uint16", "striped", 16),
    "float": (7800, 4, "float32", "tiled", 16),
    "uncompressed": (7800, 6, "uint16", "raw", 16),
    "band-files": (7800, 6, "uint16", "bands", 16),
    "2-classes": (7800, 6, "uint16", "tiled", 2),
    "255-classes": (7800, 6, "uint16", "tiled", 255),
    "small": (250, 6, "uint16", "tiled", 16),
}
FROM_PYTHON = (
    "import sys, rsclust; "
    "rsclust.classify(sys.argv[1], rsclust.KMeans(), rsclust.Output(output=sys.argv[2], overwrite=True))"
)


def input_job(side, bands, dtype, layout, classes, bench):
    arguments = [*scenes.scene(bench.work, side, bands, dtype, layout), "-k", classes]
    peers = {
        name: bench.peer("clustering", name, *arguments) for name in ("faiss", "sklearn", "decode")
    }
    return {"rsclust kmeans": bench.product("kmeans", *arguments), **peers}


def many_classes_job(bench):
    """Memory at the limit on classes, which hardly depends on the scene. Peers would take minutes."""
    scene, model = (
        scenes.scene(bench.work, 1500)[0],
        bench.map_path("kmeans").with_suffix(".model.json"),
    )
    return {
        "rsclust kmeans": bench.product("kmeans", scene, "-k", 2000),
        "rsclust apply": bench.product("apply", model, scene),
        "rsclust assess": [
            *bench.rsclust,
            "assess",
            bench.map_path("apply"),
            "--reference",
            bench.map_path("kmeans"),
        ],
    }


def options_job(bench):
    """What each heavy option adds to a plain run."""
    layer = bench.output("layer.tif")
    lines = {
        "kmeans": [],
        "--cog": ["--cog"],
        "--pca 3": ["--pca", 3],
        "--window 5": ["--window", 5],
        "--context 9": ["--context", 9],
        "--confidence": ["--confidence", layer],
        "--membership": ["--membership", layer],
        "--reference": ["--reference", bench.class_map()],
        "--training": ["--training", bench.class_map()],
    }
    commands = {name: bench.product("kmeans", bench.scene, *line) for name, line in lines.items()}
    from_python = [*bench.python, "-c", FROM_PYTHON, bench.scene, bench.map_path("python")]
    return {**commands, "from Python": from_python}


def start_up_job(bench):
    small = scenes.scene(bench.work, 250)[0]
    return {
        "import rasterio, numba": [sys.executable, "-c", "import rasterio, numba"],
        "rsclust --help": [*bench.rsclust, "--help"],
        "rsclust kmeans, 250 x 250": bench.product("kmeans", small),
    }


JOBS = {
    **{name: partial(input_job, *spec) for name, spec in INPUTS.items()},
    "2000-classes": many_classes_job,
    "options": options_job,
    "start-up": start_up_job,
}
