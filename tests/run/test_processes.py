"""Worker processes, which take a share of a batch's small tiles."""

import operator
import os
import select
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import rasterio
from rasterio.env import get_gdal_config
from support.rasters import landscape, write
from support.tiles import cut, hidden, records, statuses
from support.vectors import write_csv

from rsclust.core.errors import InputError
from rsclust.formats.raster.file import open_raster
from rsclust.readers.rasters import RasterSource
from rsclust.run.processes import Processes, processes_for


def outputs(name):
    files = [path for path in Path(name).iterdir() if not path.name.startswith(("report.", "."))]
    tiles = [tile | {"seconds": 0, "output_time": 0} for tile in records(name).values()]
    return {path.name: path.read_bytes() for path in files if path.suffix != ".gpkg"}, tiles


def test_a_process_changes_no_output_and_its_death_is_one_sentence(cli, worker):
    land = landscape((40, 60), noise=350)
    cut(land.pixels, 20, 30)
    cut(land.truth, 20, 30, "truth", nodata=0)
    cut(np.roll(land.truth, 5), 20, 30, "earlier", nodata=0)
    write("truth.tif", land.truth, nodata=0)
    write_csv("table.csv", code=[1, 2, 3, 4], new_name=["wet", "dry", "dry", "dry"])
    Path("tiles/bad.tif").touch()
    for line in (
        "maxlik tiles --training truth.tif --holdout 0.3 --window 3 --confidence c.tif",
        "smooth truth --majority 3",
        "recode truth --table table.csv",
        "change earlier truth",
    ):
        words = [*line.split(), "--quiet", "--out-dir"]
        here = cli(*words, f"{words[0]}-1", "--threads", 1)
        assert cli(*words, f"{words[0]}-2", "--threads", 2) == here
        assert outputs(f"{words[0]}-2") == outputs(f"{words[0]}-1")

    call = worker.sharing(None, operator.call)
    with pytest.raises(InputError, match="does not exist"):
        call(partial(open_raster, "missing.tif"))
    with rasterio.Env(OF_THE_USER="set"):
        assert worker.sharing(None, get_gdal_config)("OF_THE_USER") == "set"

    os.kill(call(os.getpid), 9)
    words = ("apply", "maxlik-1/model.json", "tiles/r0c0.tif", "tiles/r0c1.tif")
    words += ("--out-dir", "maps", "--resume", "--threads")
    worker.sharing = partial(Processes.sharing, worker)
    cli.fails(*words, 2, saying="A worker process crashed or was killed", status=1)
    assert not hidden()
    cli.ok(*words, 1)
    assert set(statuses().values()) == {"done"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a named pipe")
def test_a_busy_process_ends_with_a_killed_script_that_has_no_guard():
    os.mkfifo("alive")
    job = "import os, time; os.write(os.open('alive', os.O_WRONLY), b'!'); time.sleep(15)"
    Path("script.py").write_text(
        "import time\n"
        "from rsclust.run.processes import Processes\n"
        "print('once', flush=True)\n"
        "call = Processes(1, 'rsclust').sharing(lambda job: time.sleep(0.01), exec)\n"
        f"while True: call({job!r})\n"
    )
    with (
        open(os.open("alive", os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as alive,
        subprocess.Popen([sys.executable, "script.py"], stdout=subprocess.PIPE) as script,
    ):
        select.select([alive], [], [], 60)
        script.kill()
        assert alive.read(1) == b"!"
        assert select.select([alive], [], [], 10)[0] and alive.read(1) == b""
        assert script.stdout.read() == b"once\n"


def test_processes_are_for_many_small_tiles_and_stay_within_the_threads(monkeypatch):
    def tiles(path, count=1000):
        return [RasterSource(path, (path,))] * count

    write("small.tif", np.ones((256, 256), np.uint8))
    write("large.tif", np.ones((1024, 1024), np.uint8))
    assert [processes_for(tiles("small.tif"), [], n) for n in (1, 2, 4, 64)] == [0, 1, 3, 4]
    assert processes_for(tiles("small.tif", 100), [], 2) == 0
    assert processes_for(tiles("large.tif"), [], 2) == 0
    assert processes_for(tiles("small.tif"), ["/vsimem/mask.tif"], 2) == 0
    monkeypatch.setattr(sys, "executable", "/usr/bin/qgis")
    assert processes_for(tiles("small.tif"), [], 2) == 0
