"""`forest --pretrained` on a real aerial scene that is mirrored to size. It needs RSCLUST_TEST_DATA."""

import json
import os
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin

from benchmarks.speed import scenes
from benchmarks.speed.bench import Bench
from benchmarks.speed.timing import Command, time_once


def orthophoto(work: Path, side: int, metres: float) -> tuple[Path, Path]:
    """An image, and 20 labels a class in its first corner. They are made once."""
    paths = work / f"aerial-{side}-{metres}.tif", work / f"aerial-{side}-{metres}-labels.tif"
    if not paths[1].exists():
        if "RSCLUST_TEST_DATA" not in os.environ:
            raise SystemExit("This job needs the real data in RSCLUST_TEST_DATA.")
        folder = Path(os.environ["RSCLUST_TEST_DATA"], "aerial/loveda-0")
        with (
            rasterio.open(folder / "image.tif") as image,
            rasterio.open(folder / "split-1.tif") as few,
        ):
            margins = (0, 0), (0, side - image.height), (0, side - image.width)
            layers = np.pad(image.read(), margins, "symmetric"), np.pad(few.read([1]), margins)
        placed = {"crs": "EPSG:32650", "transform": from_origin(500_000, 3_500_000, metres, metres)}
        for path, pixels in zip(paths, layers, strict=True):
            profile = {"count": len(pixels), "dtype": "uint8", **placed, **scenes.DEFLATE_TILES}
            with rasterio.open(path, "w", "GTiff", side, side, zlevel=1, **profile) as file:
                file.write(pixels)
    return paths


def pretrained_job(
    bench: Bench, side: int, metres: float, peers: bool = True
) -> dict[str, Command]:
    """The pixel size sets the stride that is usual. The peer joins where torch is installed."""
    image, labels = orthophoto(bench.work, side, metres)
    arguments = image, "--training", labels
    commands = {"rsclust forest --pretrained": bench.product("forest", *arguments, "--pretrained")}
    if peers and find_spec("transformers"):
        time_once(commands["rsclust forest --pretrained"])
        model = json.loads(bench.map_path("forest").with_suffix(".model.json").read_text())["model"]
        stride = "--stride", model["head"]["picture"]["stride"]
        commands["torch and transformers"] = bench.peer("pretrained", "torch", *arguments, *stride)
    return commands | ({"rsclust forest": bench.product("forest", *arguments)} if peers else {})


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "pretrained": lambda bench: pretrained_job(bench, 3000, 0.3),
    "pretrained-fine": lambda bench: pretrained_job(bench, 2000, 0.9),
    "pretrained-large": lambda bench: pretrained_job(bench, 10_000, 0.3, peers=False),
}
