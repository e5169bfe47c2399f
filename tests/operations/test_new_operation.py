"""A new operation is one file in operations/ and one line in the list of commands."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from support import ROOT
from support.rasters import assert_same, read
from support.tiles import cut, mosaic

LINE = '        Command("brighten INPUT...", "Scale the first band.", ["a.tif -o b.tif"]),\n'
FILE = '''
"""`brighten`: the first band, scaled."""

from functools import partial

from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.run.operation import Operation, Work
from rsclust.run.runner import run
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.settings.fields import Settings, option
from rsclust.settings.output import Output
from rsclust.settings.reading import Reading


class Brightening(Settings):
    gain: float = option("What to multiply by.", default=2.0)


SECTIONS = {"Method": [Brightening], "Input": [Reading], "Output": [Output]}
LAYOUT = OutputLayout.of_floats(["bright"], {})


def brighten(inputs, job):
    return run(Brighten(job), inputs)


class Brighten(Operation):
    name = "brighten"

    def __init__(self, job):
        super().__init__(job)
        self.open = partial(open_scene, request=Request(job[Reading]))

    def prepare(self, pool):
        gain = self.job[Brightening].gain
        return self.prepared(partial(begin, gain), LAYOUT, f"times {gain}")

    def report(self, written):
        return {"windows": written.counts["windows"], "notes": []}


def begin(gain, scene, own, detailed):
    return Work([LAYOUT], lambda window, block: ([block.pixels[:1] * gain], {"windows": 1}))
'''


def test_its_command_help_config_function_and_dialog_follow(land):
    shutil.copytree(ROOT / "rsclust", "site/rsclust")
    Path("site/rsclust/operations/brighten.py").write_text(FILE)
    listed = Path("site/rsclust/operations/__init__.py")
    listed.write_text(listed.read_text("utf-8").replace('"Check": [\n', f'"Check": [\n{LINE}'))

    def python(*words):
        paths = os.pathsep.join([os.path.abspath("site"), str(ROOT / "qgis_plugin")])
        own = os.environ | {"PYTHONPATH": paths}
        return subprocess.check_output([sys.executable, *words], env=own, text=True)

    quick = "import sys, rsclust.cli.main as m; m.run(['-h']); assert 'numpy' not in sys.modules"
    assert "Scale the first band." in python("-c", quick)
    assert "What to multiply by." in python("-m", "rsclust", "brighten", "--help")
    assert "What to multiply by." in python("-c", "from make_commands import *; print(table())")

    Path("own.toml").write_text("[brighten]\ngain = 3\n")
    words = ["-m", "rsclust", "brighten", "--config", "own.toml", "--block-size", "48"]
    assert python(*words, "scene.tif", "-o", "a.tif").split() == ["Windows:", "4"]
    python(*words, str(cut(land.pixels, 40, 50)), "--out-dir", "maps")
    call = "rsclust.brighten('scene.tif', rsclust.Brightening(gain=3))"
    python("-c", f"import numpy, rsclust; numpy.save('a.npy', {call})")
    for made in read("a.tif"), mosaic(), np.load("a.npy"):
        assert_same(made, land.pixels[:1] * np.float32(3))
