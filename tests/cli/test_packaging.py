"""The wheel holds all that a run needs."""

import contextlib
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from hatchling.build import build_wheel
from support import ROOT
from support.rasters import read

from rsclust.settings.methods import METHODS


def test_the_wheel_classifies_and_reports_outside_the_checkout(tmp_path, land):
    with contextlib.chdir(ROOT):
        wheel = tmp_path / build_wheel(str(tmp_path))
    site = tmp_path / "site"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (installed,) = distributions(path=[str(site)])
    assert {path.name for path in site.iterdir()} == {
        "rsclust",
        f"rsclust-{installed.version}.dist-info",
    }

    assert all((site / "rsclust" / name).is_file() for name in ("py.typed", "__init__.pyi"))

    script = installed.entry_points["rsclust"]
    program = f"import {script.module} as cli; print(cli.__file__); cli.{script.attr}()"
    done = subprocess.run(
        [sys.executable, "-c", program, "kmeans", "scene.tif", "-k", "4", "-o", "map.tif"],
        env={**os.environ, "PYTHONPATH": str(site), "NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    assert Path(done.stdout.splitlines()[0]).is_relative_to(site)
    assert np.unique(read("map.tif")).tolist() == [1, 2, 3, 4]
    page = Path("map.report.html").read_text(encoding="utf-8")
    assert "<style" in page and "data:image/" in page


def test_the_runner_and_the_operations_name_no_method():
    names = [name for command, kind in METHODS.items() for name in (command, kind.__name__)]
    paths = [*ROOT.glob("rsclust/run/*.py"), *ROOT.glob("rsclust/operations/[a-z]*.py")]
    assert len(paths) > 10
    for path in paths:
        assert not re.findall(rf"(?i)\b({'|'.join(names)}|k-means)\b", path.read_text("utf-8")), (
            path
        )


def test_the_conda_environment_has_the_bounds_of_the_package():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    listed = re.findall(r"^  - (\S+>=\S+)", (ROOT / "environment.yml").read_text("utf-8"), re.M)
    python, *libraries = listed
    assert python.startswith(f"python{project['requires-python']},")
    assert libraries and set(libraries) <= set(project["dependencies"])
