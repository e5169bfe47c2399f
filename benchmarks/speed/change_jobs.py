"""The jobs of change between two images."""

import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import rasterio

from benchmarks.speed import scenes
from benchmarks.speed.batch_jobs import made_once, tile_folder
from benchmarks.speed.bench import Bench
from benchmarks.speed.radar_jobs import GRD_LOOKS, backscatter_pair
from benchmarks.speed.timing import Command


def later_date(work: Path, source: Path) -> Path:
    """The scene with a gain, an offset and 1% of noise, and a tenth of each block changed."""
    path = scenes.derived_folder(work, source) / "later.tif"
    if path.exists():
        return path
    rng, unfinished = np.random.default_rng(0), path.with_suffix(".part")
    with (
        rasterio.open(source) as earlier,
        rasterio.open(unfinished, "w", **earlier.profile | scenes.DEFLATE_TILES) as later,
    ):
        for _, window in later.block_windows(1):
            stored = earlier.read(window=window)
            pixels = stored * (0.9 + 0.009 * rng.standard_normal(stored.shape, "float32"))
            pixels[::2, :160, :160] *= 0.7
            pixels += np.iinfo(stored.dtype).max / 500
            later.write((pixels * (stored != 0)).astype(stored.dtype), window=window)
    return unfinished.rename(path)


def change_job(bench: Bench) -> dict[str, Command]:
    """Orfeo Toolbox makes one pass of MAD, and writes its variates without a threshold."""
    dates = bench.scene, later_date(bench.work, bench.scene)
    orfeo = ["otbcli_MultivariateAlterationDetector", "-in1", dates[0], "-in2", dates[1], "-out"]
    commands = {
        "rsclust change": bench.product("change", *dates),
        "decode": bench.peer("clustering", "decode", *dates),
    }
    if shutil.which(orfeo[0]):
        commands["Orfeo Toolbox MAD"] = [*orfeo, bench.work / "peer-mad.tif"]
    return commands


def burn_job(bench: Bench) -> dict[str, Command]:
    """The later date has a burn in every block, so no block is spared the growth of regions."""
    dates = bench.scene, later_date(bench.work, bench.scene)
    index = "--band-names", "blue,green,red,swir2,nir,swir1", "--index", "nbr"
    return {
        "rsclust change --index nbr": bench.product("change", *dates, *index),
        "decode": bench.peer("clustering", "decode", *dates),
    }


def survey_job(bench: Bench) -> dict[str, Command]:
    """A batch of 200 pairs of small tiles, whose names differ between the dates."""
    earlier = tile_folder(bench, 200)

    def fill(folder: Path) -> None:
        for tile in earlier.iterdir():
            later_date(bench.work, tile).rename(folder / f"later-{tile.name}")

    dates = earlier, made_once(bench, "later-tiles", fill)
    output = "--out-dir", bench.output("rsclust-survey"), "--overwrite", "--quiet"
    return {"rsclust change --out-dir": [*bench.rsclust, "change", *dates, *output]}


def flooded_date(source: Path) -> Path:
    """The backscatter with a little more speckle, and a tenth of each block under water."""
    path = source.with_stem(f"{source.stem}-flooded")
    if path.exists():
        return path
    rng, unfinished = np.random.default_rng(1), path.with_suffix(".part")
    with (
        rasterio.open(source) as earlier,
        rasterio.open(unfinished, "w", **earlier.profile) as later,
    ):
        later.descriptions = earlier.descriptions
        for _, window in later.block_windows(1):
            power = earlier.read(window=window)
            power *= rng.standard_gamma(GRD_LOOKS, power.shape, "f4") / GRD_LOOKS
            power[:, :160, :160] *= 0.05
            later.write(power, window=window)
    return unfinished.rename(path)


def flood_job(bench: Bench) -> dict[str, Command]:
    dates = (before := backscatter_pair(bench.work)), flooded_date(before)
    options = "--method", "flood", "--radar", "power"
    return {
        "rsclust change --method flood": bench.product("change", *dates, *options),
        "decode": bench.peer("clustering", "decode", *dates),
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "change": change_job,
    "burn": burn_job,
    "change-tiles": survey_job,
    "flood": flood_job,
}
