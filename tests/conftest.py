"""Fixtures for every test file. Each test runs in its own empty folder, so paths can be bare."""

import gc
import os
import subprocess
from pathlib import Path

import pytest

# Commands that run in this process get the settings that the program gives itself.
os.environ["OPENBLAS_NUM_THREADS"] = "1"
gc.set_threshold(50_000)
# Or each of some hundred processes would compile the package anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
pytest.register_assert_rewrite("support")

from support.rasters import landscape, write  # noqa: E402
from support.runners import Result, Runner, command_line  # noqa: E402

from rsclust.cli.main import run  # noqa: E402


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _without_waiting_for_the_disk(monkeypatch):
    """No test cuts the power. Runs in processes of their own still wait."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def cli(capfd):
    """Runs rsclust in this process. What GDAL prints from C is captured too."""

    def launch(words):
        capfd.readouterr()
        return Result(run(words), *capfd.readouterr())

    return Runner(launch)


@pytest.fixture
def process():
    """Runs rsclust as a process, for limits and environments.

    Calls also take `env`, in which None unsets a variable, and `file_size`, a limit in bytes.
    """

    def launch(words, env=None, file_size=None):
        variables = {**os.environ, **(env or {})}
        done = subprocess.run(
            command_line(words, file_size),
            env={name: str(value) for name, value in variables.items() if value is not None},
            capture_output=True,
            encoding="utf-8",
            timeout=150,
        )
        return Result(done.returncode, done.stdout, done.stderr)

    return Runner(launch)


@pytest.fixture
def real_data():
    """The folder of real data sets."""
    if not os.environ.get("RSCLUST_TEST_DATA"):
        pytest.skip("RSCLUST_TEST_DATA is not set")
    return Path(os.environ["RSCLUST_TEST_DATA"])


@pytest.fixture
def land():
    """A landscape of four covers in four bands, which is also written as `scene.tif`."""
    made = landscape()
    write("scene.tif", made.pixels)
    return made
