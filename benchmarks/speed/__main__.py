"""Time rsclust beside its peers, as whole processes, and print a Markdown table.

Ratio is a row's time over that of the job's first row: above 1, the first row is faster. Untimed
runs of rsclust come first, to compile its kernels and fill the file cache.
"""

import argparse
from dataclasses import replace
from pathlib import Path

from benchmarks.speed import (
    batch_jobs,
    change_jobs,
    clustering_jobs,
    cube_jobs,
    fast_path_jobs,
    map_jobs,
    notebook_jobs,
    pretrained_jobs,
    product_jobs,
    radar_jobs,
    remote_jobs,
    scenes,
    series_jobs,
    supervised_jobs,
    sweep_jobs,
    zonal_jobs,
)
from benchmarks.speed.bench import Bench, runs_rsclust
from benchmarks.speed.timing import Command, time_interleaved

# A job prepares its inputs and returns labelled commands, the one under test first.
JOBS = {
    **clustering_jobs.JOBS,
    **map_jobs.JOBS,
    **zonal_jobs.JOBS,
    **change_jobs.JOBS,
    **radar_jobs.JOBS,
    **supervised_jobs.JOBS,
    **pretrained_jobs.JOBS,
    **product_jobs.JOBS,
    **series_jobs.JOBS,
    **cube_jobs.JOBS,
    **notebook_jobs.JOBS,
    **remote_jobs.JOBS,
    **batch_jobs.JOBS,
    **sweep_jobs.JOBS,
    **fast_path_jobs.JOBS,
}


def commands_of(job: str, bench: Bench, beside: Path | None) -> dict[str, Command]:
    """A job's commands, each of rsclust's followed by its twin from the other checkout."""
    own, commands = JOBS[job](bench), {}
    twins = JOBS[job](replace(bench, beside=beside)) if beside else {}
    for label, command in own.items():
        commands[label] = command
        if twins and runs_rsclust(command):
            commands[f"{label} ({beside})"] = twins[label]
    return commands


def print_job(job: str, commands: dict[str, Command], runs: int) -> None:
    ours = [command for command in commands.values() if runs_rsclust(command)]
    timings = time_interleaved(commands, runs, warm_up=ours)
    first = next(iter(timings.values()))
    for label, timing in timings.items():
        print(
            f"| {job} | {label} | {timing.seconds:.2f} | {timing.seconds / first.seconds:.2f} "
            f"| {timing.cpu_seconds:.2f} | {timing.peak_mib:,.0f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.speed", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(JOBS)} (default: all)")
    parser.add_argument("--runs", type=int, default=3, help="timed runs of each command")
    parser.add_argument("--work", type=Path, default=scenes.DEFAULT_WORK, help="scenes and maps")
    parser.add_argument("--scene", type=Path, help="a multiband file to use, not the simulated one")
    parser.add_argument("--beside", type=Path, metavar="CHECKOUT", help="time its rsclust too")
    parser.add_argument("--no-peers", action="store_true", help="time only rsclust")
    args = parser.parse_args()
    if unknown := [job for job in args.jobs if job not in JOBS]:
        parser.error(f"there is no job {unknown[0]}: choose from {', '.join(JOBS)}")
    if args.runs < 1:
        parser.error("--runs must be at least 1")
    if args.scene and not args.scene.is_file():
        parser.error(f"{args.scene} is not a file")
    if args.beside and not (args.beside / "rsclust/__init__.py").is_file():
        parser.error(f"{args.beside} is not a checkout of rsclust")
    args.work.mkdir(parents=True, exist_ok=True)
    bench = Bench(args.work, args.scene)
    print("| Job | Command | Seconds | Ratio | CPU seconds | Peak MiB |")
    print("|---|---|--:|--:|--:|--:|", flush=True)
    for job in args.jobs or JOBS:
        commands = commands_of(job, bench, args.beside)
        if args.no_peers:
            commands = {label: line for label, line in commands.items() if runs_rsclust(line)}
        print_job(job, commands, args.runs)


if __name__ == "__main__":
    main()
