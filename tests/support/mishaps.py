"""Things that happen to a run from outside: a kill, a locked file, a user at work meanwhile."""

import errno
import os
import subprocess
import sys
import threading
from pathlib import Path

import rasterio

from support.runners import Result, Runner

KILLED = 137
_KILL = """
import itertools, os
def replace(source, target, real=os.replace, calls=itertools.count(1), **options):
    if {only!r} in os.path.abspath(target) and next(calls) == {number}:
        os._exit({status})
    return real(source, target, **options)
os.replace = replace
"""


def after(prelude):
    """A runner of processes that run this Python code before they start rsclust."""

    def launch(words):
        program = f"{prelude}\nimport runpy; runpy.run_module('rsclust')"
        command = [sys.executable, "-c", program, *words]
        done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=150)
        return Result(done.returncode, done.stdout, done.stderr)

    return Runner(launch)


def killed_at(number, into="maps"):
    """A runner of processes that die just before this rename, from 1, to a path that starts so."""
    return after(_KILL.format(number=number, only=os.path.abspath(into), status=KILLED))


def hold_open(monkeypatch, path):
    """As on Windows while a GIS shows the file: it cannot be replaced, moved or deleted."""
    held = os.path.abspath(path)

    def guarded(real):
        def call(*paths, **options):
            if held in map(os.path.abspath, paths) and "dir_fd" not in options:
                raise PermissionError(errno.EACCES, "The file is in use", held)
            return real(*paths, **options)

        return call

    for name in ("replace", "rename", "unlink", "remove"):
        monkeypatch.setattr(os, name, guarded(getattr(os, name)))


def meanwhile(monkeypatch, action):
    """Call `action` as this process begins its next raster. The list receives its result."""
    real, first, results = rasterio.open, threading.Lock(), []

    def opened(path, mode="r", *others, **options):
        if mode.startswith("w") and first.acquire(blocking=False):
            results.append(action())
        return real(path, mode, *others, **options)

    monkeypatch.setattr(rasterio, "open", opened)
    return results


def users_file(path):
    """A file of the user's own, of the kind that its name promises. Returns its bytes."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        profile = {"driver": "GTiff", "count": 1, "height": 2, "width": 2, "dtype": "uint8"}
        with rasterio.open(path, "w", **profile) as dataset:
            dataset.update_tags(AUTHOR="me")
    else:
        texts = {
            ".vrt": '<VRTDataset rasterXSize="2" rasterYSize="2">'
            '<VRTRasterBand dataType="Byte" band="1"/></VRTDataset>',
            ".json": '{"survey": 2023}',
            ".html": "<!doctype html><title>My survey</title>",
        }
        path.write_text(texts.get(path.suffix, "plot,cover\n1,forest\n"))
    return path.read_bytes()


def name_first_class(table):
    """Fill in a `classes.csv` as a user would. Returns its bytes."""
    text = Path(table).read_bytes()
    assert b",,,," in text
    Path(table).write_bytes(text.replace(b",,,,", b",,water,,", 1))
    return Path(table).read_bytes()
