"""What every job is built from: the scene, the work folder and the command lines."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from benchmarks import ROOT
from benchmarks.speed import scenes
from benchmarks.speed.timing import Command, time_once

CLASSES = 16


@dataclass(frozen=True)
class Bench:
    """Builds the inputs and commands of jobs. With `beside`, rsclust comes from that checkout."""

    work: Path
    own_scene: Path | None
    beside: Path | None = None

    @property
    def python(self) -> Command:
        """An interpreter that takes rsclust from `beside`, PYTHONPATH or this checkout."""
        folders = filter(None, [self.beside, os.environ.get("PYTHONPATH"), ROOT])
        # Without -P the current folder would come first.
        return ["env", f"PYTHONPATH={os.pathsep.join(map(str, folders))}", sys.executable, "-P"]

    @property
    def rsclust(self) -> Command:
        return [*self.python, "-m", "rsclust"]

    @property
    def scene(self) -> Path:
        return self.own_scene or scenes.scene(self.work)[0]

    def output(self, name: str) -> Path:
        """Each checkout has its own outputs, since one may refuse to replace another's."""
        return self.work / (f"beside-{name}" if self.beside else name)

    def map_path(self, method: str) -> Path:
        return self.output(f"rsclust-{method}.tif")

    def product(self, method: str, *arguments: object) -> Command:
        return [
            *self.rsclust,
            method,
            *arguments,
            "-o",
            self.map_path(method),
            "--overwrite",
            "--quiet",
        ]

    def peer(self, module: str, name: str, *arguments: object) -> Command:
        output = self.work / f"peer-{name}.tif"
        return [*peer_module(module), name, *arguments, "-o", output]

    def clustering(self, method: str, inputs: list[Path], *peers: str) -> dict[str, Command]:
        """One of our methods, then the named clustering peers, on the same inputs."""
        arguments = [*inputs, "-k", CLASSES]
        return {
            f"rsclust {method}": self.product(method, *arguments),
            **{name: self.peer("clustering", name, *arguments) for name in peers},
        }

    def class_map(self, seed: int = 0) -> Path:
        """A k-means map of the scene, made once."""
        path = scenes.derived_folder(self.work, self.scene) / f"classes-{seed}.tif"
        if not path.exists():
            time_once(
                [*self.rsclust, "kmeans", self.scene, "-k", CLASSES, "--seed", seed, "-o", path]
            )
        return path

    def finished_map(self) -> Path:
        """Seven classes after a majority filter and a sieve, made once."""
        path = scenes.derived_folder(self.work, self.scene) / "finished.tif"
        if not path.exists():
            raw = path.with_name("unfinished.tif")
            time_once([*self.rsclust, "kmeans", self.scene, "-k", 7, "-o", raw, "--overwrite"])
            time_once([*self.rsclust, "smooth", raw, "--majority", 5, "--sieve", 10, "-o", path])
        return path


def peer_module(name: str) -> Command:
    return [sys.executable, "-m", f"benchmarks.peers.{name}"]


def runs_rsclust(command: Command) -> bool:
    """Whether a command starts with `Bench.python`."""
    return command[0] == "env"
