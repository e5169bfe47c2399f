"""The jobs of commands that read a class map."""

from collections.abc import Callable
from functools import partial

from benchmarks.speed.bench import CLASSES, Bench, peer_module
from benchmarks.speed.timing import Command, time_once


def assess_job(bench: Bench) -> dict[str, Command]:
    mapped, reference = bench.class_map(0), bench.class_map(1)
    return {
        "rsclust assess": [*bench.rsclust, "assess", mapped, "--reference", reference],
        "decode": bench.peer("clustering", "decode", mapped, reference),
    }


def majority_job(bench: Bench) -> dict[str, Command]:
    return {
        "rsclust smooth --majority 5": bench.product("smooth", bench.class_map(), "--majority", 5),
        "scipy": bench.peer("maps", "majority", bench.class_map(), "--side", 5),
    }


def sieve_job(bench: Bench, smallest: int) -> dict[str, Command]:
    """The peer comes with GDAL's command line tools."""
    mapped, output = bench.class_map(), bench.work / "peer-sieve.tif"
    return {
        f"rsclust smooth --sieve {smallest}": bench.product("smooth", mapped, "--sieve", smallest),
        "gdal_sieve.py": ["gdal_sieve.py", "-q", "-st", smallest, mapped, output],
    }


def polygonize_job(bench: Bench) -> dict[str, Command]:
    """`gdal_polygonize.py` would add to an existing file, so that is removed first."""
    mapped, ours, theirs = bench.finished_map(), bench.output("map.gpkg"), bench.work / "peer.gpkg"
    afresh = 'rm -f "$2" && exec gdal_polygonize.py -q "$1" -f GPKG "$2"'
    return {
        "rsclust polygonize": [*bench.rsclust, "polygonize", mapped, "-o", ours, "--overwrite"],
        "gdal_polygonize.py": ["sh", "-c", afresh, "sh", mapped, theirs],
        "rasterio and pyogrio": [*peer_module("polygons"), mapped, "-o", theirs],
    }


def simplify_job(bench: Bench) -> dict[str, Command]:
    """By a pixel and a half of the standard scene. No peer of `polygonize` simplifies."""
    plain = polygonize_job(bench)["rsclust polygonize"]
    return {
        "rsclust polygonize --simplify": [*plain, "--simplify", 45],
        "rsclust polygonize": plain,
    }


def map_tools_job(bench: Bench) -> dict[str, Command]:
    """Commands without a peer, run for their peak memory."""
    mapped, table, points = bench.class_map(), bench.work / "pairs.csv", bench.output("points.gpkg")
    pairs = (f"{code},{(code + 1) // 2}\n" for code in range(1, CLASSES + 1))
    table.write_text("code,new_code\n" + "".join(pairs))
    return {
        "rsclust recode": bench.product("recode", mapped, "--table", table),
        "rsclust sample": [
            *bench.rsclust,
            "sample",
            mapped,
            "-n",
            1000,
            "-o",
            points,
            "--overwrite",
        ],
    }


def change_maps_job(bench: Bench) -> dict[str, Command]:
    """Two clusterings of the scene, each named as eight classes, stand for two dates."""
    table = bench.work / "covers.csv"
    covers = (
        f"{code},{(code + 1) // 2},cover {(code + 1) // 2}\n" for code in range(1, CLASSES + 1)
    )
    table.write_text("code,new_code,new_name\n" + "".join(covers))
    dates = []
    for clusters in (bench.class_map(0), bench.class_map(1)):
        dates.append(named := clusters.with_name(f"named-{clusters.name}"))
        if not named.exists():
            time_once([*bench.rsclust, "recode", clusters, "--table", table, "-o", named])
    return {
        "rsclust change": bench.product("change", *dates),
        "numpy": bench.peer("maps", "transitions", *dates),
        "decode": bench.peer("clustering", "decode", *dates),
    }


JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "assess": assess_job,
    "majority": majority_job,
    "sieve": partial(sieve_job, smallest=50),
    "sieve-large": partial(sieve_job, smallest=1000),
    "change-maps": change_maps_job,
    "polygonize": polygonize_job,
    "simplify": simplify_job,
    "map-tools": map_tools_job,
}
