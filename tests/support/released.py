"""Folders that rsclust 0.1.0 wrote, with their inputs, as kept in `fixtures/batch-0.1.0`.

They were made once, by running this module with that release and `tests` on PYTHONPATH. It works
in MADE_IN, which must not exist, since reports record their inputs' absolute paths and times.
"""

import json
import os
import shutil
from pathlib import Path

from support import ROOT, radar
from support.mishaps import KILLED, after, killed_at
from support.rasters import landscape, write
from support.surveys import points
from support.tiles import cut
from support.vectors import cells, write_vector

FIXTURES = ROOT / "tests" / "fixtures" / "batch-0.1.0"
MADE_IN = "/srv/example"
MODIFIED = 1_700_000_000
LATE = "r1c2.tif"
BATCHES = {
    "kmeans": "kmeans tiles -k 4 --context 3 --confidence sure.tif --reference points.csv",
    "maxlik": "maxlik tiles --training training.geojson --holdout 0.3",
    "smooth": "smooth maxlik --majority 3",
    "recode": "recode maxlik --table table.csv",
    "decompose": "decompose radar --method h-a-alpha --window 3",
    "killed": "kmeans tiles -k 4 --reference points.csv",
}
SINGLE = (
    "tssfc scene.tif --training doubtful.geojson --reference points.csv "
    "--confidence single/sure.tif --membership single/shares.tif -o single/map.tif"
)


def batch(name):
    """The command line that made this folder."""
    return [*BATCHES[name].split(), "--out-dir", name]


def restore(fixtures=FIXTURES):
    """Copy everything into the current folder, as if the release had run here."""
    shutil.copytree(fixtures, ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns(".git*"))
    here = json.dumps(os.path.join(Path.cwd(), ""), ensure_ascii=False)[1:-1]
    for path in (*Path().rglob("*report.json"), *Path().rglob("journal")):
        path.write_bytes(path.read_bytes().replace(f"{MADE_IN}/".encode(), here.encode()))
    set_times()


def set_times():
    for path in Path().rglob("*"):
        os.utime(path, (MODIFIED, MODIFIED))


def write_inputs():
    """Two rows of three tiles, of which the last is held back in `late`."""
    pixels, truth = landscape((32, 48), noise=250, field=8)
    write("scene.tif", pixels)
    cut(pixels, 16, 16)
    elements = radar.simulate(truth=radar.TRUTH[16:32, 12:36])
    cut(radar.stacked(elements), 8, 8, "radar", names=list(elements))
    for folder in ("tiles", "radar"):
        os.renames(f"{folder}/{LATE}", f"late/{folder}/{LATE}")
    points(truth, step=3)
    corners = [(top + 1, left + 1) for top in range(0, 32, 8) for left in range(0, 48, 8)]
    shapes = [cells(*corner, 6, 6) for corner in corners]
    names = [f"cover {truth[corner]}" for corner in corners]
    write_vector("training.geojson", shapes, cover=names)
    names[0] = next(name for name in names if name != names[0])
    write_vector("doubtful.geojson", shapes, cover=names)
    Path("table.csv").write_text("code,new_name\n1,low\n2,low\n3,high\n4,high\n")


def _make():
    os.mkdir(MADE_IN)
    os.chdir(MADE_IN)
    release = after("")
    assert release.ok("--version").stdout.split()[-1] == "0.1.0"
    write_inputs()
    for name in BATCHES:
        set_times()
        if name == "killed":
            assert killed_at(1, "killed/r1c0.tif")(*batch(name), "--threads", 1).status == KILLED
        else:
            release.ok(*batch(name))
    release.ok(*SINGLE.split())
    shutil.copytree(MADE_IN, FIXTURES, dirs_exist_ok=True)
    shutil.rmtree(MADE_IN)


if __name__ == "__main__":
    _make()
