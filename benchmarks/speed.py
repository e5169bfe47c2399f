"""Time rsclust beside its peers, as whole processes, and print a Markdown table.

Ratio is a row's time over that of the job's first row: above 1, the first row is faster. Untimed
runs of rsclust come first, to compile its kernels and fill the file cache.
"""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import batch_jobs
import product_jobs
import radar_jobs
import scenes
import supervised_jobs
import sweep_jobs
from timing import Command, time_interleaved, time_once

CLASSES = 16
RSCLUST = [sys.executable, "-m", "rsclust"]


@dataclass(frozen=True)
class Bench:
    """Builds the inputs and commands of jobs."""

    work: Path
    own_scene: Path | None

    @property
    def scene(self) -> Path:
        return self.own_scene or scenes.scene(self.work)[0]

    def map_path(self, method: str) -> Path:
        return self.work / f"rsclust-{method}.tif"

    def product(self, method: str, *arguments: object) -> Command:
        return [*RSCLUST, method, *arguments, "-o", self.map_path(method), "--overwrite", "--quiet"]

    def peer(self, script: str, name: str, *arguments: object) -> Command:
        output = self.work / f"peer-{name}.tif"
        return [sys.executable, Path(__file__).with_name(script), name, *arguments, "-o", output]

    def clustering(self, method: str, inputs: list[Path], *peers: str) -> dict[str, Command]:
        """One of our methods, then the named peers of peers.py, on the same inputs."""
        arguments = [*inputs, "-k", CLASSES]
        return {
            f"rsclust {method}": self.product(method, *arguments),
            **{name: self.peer("peers.py", name, *arguments) for name in peers},
        }

    def class_map(self, seed: int = 0) -> Path:
        """A k-means map of the scene, made once."""
        path = scenes.derived_folder(self.work, self.scene) / f"classes-{seed}.tif"
        if not path.exists():
            time_once([*RSCLUST, "kmeans", self.scene, "-k", CLASSES, "--seed", seed, "-o", path])
        return path


def assess_job(bench: Bench) -> dict[str, Command]:
    mapped, reference = bench.class_map(0), bench.class_map(1)
    return {
        "rsclust assess": [*RSCLUST, "assess", mapped, "--reference", reference],
        "decode": bench.peer("peers.py", "decode", mapped, reference),
    }


def majority_job(bench: Bench) -> dict[str, Command]:
    return {
        "rsclust smooth --majority 5": bench.product("smooth", bench.class_map(), "--majority", 5),
        "scipy": bench.peer("map_peers.py", "majority", bench.class_map(), "--side", 5),
    }


def map_tools_job(bench: Bench) -> dict[str, Command]:
    """Commands without a peer, run for their peak memory."""
    mapped, table, points = bench.class_map(), bench.work / "pairs.csv", bench.work / "points.gpkg"
    pairs = (f"{code},{(code + 1) // 2}\n" for code in range(1, CLASSES + 1))
    table.write_text("code,new_code\n" + "".join(pairs))
    return {
        "rsclust recode": bench.product("recode", mapped, "--table", table),
        "rsclust smooth --sieve 50": bench.product("smooth", mapped, "--sieve", 50),
        "rsclust sample": [*RSCLUST, "sample", mapped, "-n", 1000, "-o", points, "--overwrite"],
    }


def search_job(bench: Bench, peer: str, *lines: str) -> dict[str, Command]:
    """Methods with their own class counts, beside a peer at the usual count."""
    return {
        **{f"rsclust {line}": bench.product(*line.split(), bench.scene) for line in lines},
        peer: bench.peer("peers.py", peer, bench.scene, "-k", CLASSES),
    }


# A job prepares its inputs and returns labelled commands, the one under test first.
JOBS: dict[str, Callable[[Bench], dict[str, Command]]] = {
    "kmeans": lambda bench: bench.clustering("kmeans", [bench.scene], "faiss", "sklearn", "decode"),
    "isodata": lambda bench: {
        **bench.clustering("isodata", [bench.scene]),
        **bench.clustering("kmeans", [bench.scene]),
    },
    "fuzzy-kmeans": lambda bench: bench.clustering("fuzzy-kmeans", [bench.scene], "skfuzzy"),
    "galsd": lambda bench: search_job(bench, "gmm", "galsd -k 7"),
    "density": lambda bench: search_job(bench, "faiss", "npso -k 80", "mean-shift"),
    "striped": lambda bench: bench.clustering(
        "kmeans", [scenes.striped_copy(bench.work, bench.scene)], "faiss", "sklearn", "decode"
    ),
    "mosaic": lambda bench: {
        "ten copies": bench.product(
            "kmeans", scenes.mosaic(bench.work, bench.scene), "-k", CLASSES
        ),
        "one copy": bench.product("kmeans", bench.scene, "-k", CLASSES),
    },
    "assess": assess_job,
    "majority": majority_job,
    "map-tools": map_tools_job,
    **radar_jobs.JOBS,
    **supervised_jobs.JOBS,
    **product_jobs.JOBS,
    **batch_jobs.JOBS,
    **sweep_jobs.JOBS,
}


def print_job(job: str, commands: dict[str, Command], runs: int) -> None:
    ours = [command for command in commands.values() if command[: len(RSCLUST)] == RSCLUST]
    timings = time_interleaved(commands, runs, warm_up=ours)
    first = next(iter(timings.values()))
    for label, timing in timings.items():
        print(
            f"| {job} | {label} | {timing.seconds:.2f} | {timing.seconds / first.seconds:.2f} "
            f"| {timing.cpu_seconds:.2f} | {timing.peak_mib:,.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each command")
    parser.add_argument("--work", type=Path, default=scenes.DEFAULT_WORK, help="scenes and maps")
    parser.add_argument("--scene", type=Path, help="a multiband file to use, not the simulated one")
    args = parser.parse_args()
    if unknown := [job for job in args.jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]}: choose from {', '.join(JOBS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if args.scene and not args.scene.is_file():
        parser.error(f"{args.scene} is not a file")
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.work, args.scene)
    print("| Job | Command | Seconds | Ratio | CPU seconds | Peak MiB |")
    print("|---|---|--:|--:|--:|--:|", flush=True)
    for job in args.jobs or JOBS:
        print_job(job, JOBS[job](bench), args.runs)


if __name__ == "__main__":
    main()
