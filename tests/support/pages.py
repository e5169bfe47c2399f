"""One page of each kind, made by the real commands from twelve classes with long names."""

from pathlib import Path

import numpy as np
from affine import Affine

from rsclust.cli.main import run
from support.change import named_map
from support.rasters import TRANSFORM, landscape, write
from support.vectors import centres, write_csv

NAMES = [
    "Broad-leaved deciduous woodland with understorey",
    "Coniferous plantation, recently thinned",
    "Transitional woodland and regenerating scrub",
    "Permanently irrigated arable land",
    "Heterogeneous smallholder agriculture",
    "Semi-natural calcareous grassland",
    "Discontinuous low-density urban fabric",
    "Industrial, commercial and transport units",
    "Mineral extraction and construction sites",
    "Intertidal mudflats and saltmarshes",
    "Inland watercourses and reservoirs",
    "Sparsely vegetated mountain ground",
]
# Large pixels make long figures.
PLACED = {"transform": TRANSFORM * Affine.scale(20)}
BANDS = ["blue", "green", "red", "nir", "swir1", "swir2"]
_TRAINED = "--training labels.csv --reference points.csv"
COMMANDS = {
    "map.report.html": f"forest 2020.tif {_TRAINED} --suggest 3 -o map.tif",
    "clusters.report.html": "kmeans 2020.tif -k 12 -o clusters.tif",
    "edit.report.html": "smooth before.tif --majority 3 --imagery 2020.tif -o edit.tif",
    "maps.report.html": "change before.tif after.tif -o maps.tif",
    "burn.report.html": "change 2020.tif 2024.tif --index nbr -o burn.tif",
    "flood.report.html": "change dry.tif wet.tif --method flood --radar db -o flood.tif",
    "assess.html": "assess maps.tif --reference changes.csv --html assess.html",
    "compare.html": f"compare 2020.tif --methods kmeans,maxlik {_TRAINED} -o compare.html",
    "batch/report.html": "apply map.model.json tiles --out-dir batch",
}


def _points(path, count, names, seed):
    rows, columns = np.divmod(np.random.default_rng(seed).permutation(names.size)[:count], 96)
    x, y = centres(rows, columns, PLACED["transform"])
    write_csv(path, x=x, y=y, **{"class": names[rows, columns]})


def make_pages():
    """In the working folder. Returns the classes before and after."""
    land, rng = landscape(classes=12, bands=6, noise=150, field=8), np.random.default_rng(0)
    before, names = land.truth, np.array(["", *NAMES], object)
    after = np.where(before % 2, before, np.roll(before, 8, axis=1))
    for name, codes in ("before.tif", before), ("after.tif", after):
        named_map(name, codes, dict(enumerate(NAMES, 1)), **PLACED)
    burnt = land.pixels + rng.integers(0, 20, land.pixels.shape).astype(land.pixels.dtype)
    burnt[3, 8:32, 8:40] //= 4
    write("2020.tif", land.pixels, names=BANDS, **PLACED)
    write("2024.tif", burnt, names=BANDS, **PLACED)
    dry, wet = rng.normal(-9, 1, (2, 72, 96)).astype("float32")
    dry[:, :12] = wet[:, :30] = -23
    write("dry.tif", dry, **PLACED)
    write("wet.tif", wet, **PLACED)
    for number in range(3):
        corner = PLACED["transform"] * Affine.translation(32 * number, 0)
        part = land.pixels[..., 32 * number : 32 * number + 32]
        write(f"tiles/tile_{number}.tif", part, names=BANDS, transform=corner)
    Path("tiles/tile_1.tif").write_bytes(Path("tiles/tile_1.tif").read_bytes()[:100])

    def with_mistakes(labels):
        return np.where(rng.random(labels.shape) < 0.05, np.roll(labels, 16, axis=0), labels)

    _points("labels.csv", 140, with_mistakes(names[before]), 1)
    _points("points.csv", 600, with_mistakes(names[before]), 2)
    changes = np.where(
        before == after, "stable " + names[before], names[before] + " to " + names[after]
    )
    _points("changes.csv", 1500, with_mistakes(changes), 3)
    for command in COMMANDS.values():
        assert run([*command.split(), "--quiet"]) == int("tiles" in command), command
    return before, after
