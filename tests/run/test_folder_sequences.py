"""Random histories of one folder: no user's file changes, and a finished folder is a fresh one."""

import itertools
import json
import os
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.mishaps import KILLED, killed_at, name_first_class, users_file
from support.rasters import assert_same, cut_at, landscape, read, write
from support.runners import folder_state
from support.surveys import assert_same_figures, counted, pixels_by_code, points
from support.tiles import hidden, mosaic, report, statuses

SIDE = 16
TILES = {
    f"r{row}c{column}.tif": (row * SIDE, column * SIDE) for row in (0, 1) for column in (0, 1, 2)
}
FITS = [("-k", k, *context) for k, context in itertools.product((3, 4), ((), ("--context", 3)))]
REFERENCES = [(), ("--reference", "points.csv"), ("--reference", "few.csv")]
NEEDED = ["mosaic.vrt", "report.html", "report.json", "model.json", "r1c2.tif"]
SPARE = ["mosaic-2.vrt", "confusion.csv", "suspects.gpkg", "r0c0.c.tif", "notes.txt", "old/dem.tif"]
RUN = ("kmeans", "tiles", "--out-dir", "maps")


class History:
    """A user who changes tiles, keeps files among the maps and runs rsclust."""

    def __init__(self, cli, seed):
        self.cli, self.rng = cli, random.Random(seed)
        self.land = landscape((2 * SIDE, 3 * SIDE), noise=0, field=8)
        self.clock = itertools.count(1_700_000_000)
        self.mine, self.broken, self.story = {}, set(), []
        self.fit, self.interrupted = self.rng.choice(FITS), False
        for name, step in (("points.csv", 3), ("few.csv", 7)):
            points(self.land.truth, name, step)
            self.keep(name)
        for name in self.rng.sample(sorted(TILES), 4):
            self.write_tile(name)

    def log(self, *words):
        self.story.append(" ".join(map(str, words)).strip())

    def keep(self, path):
        self.log("user writes", path)
        self.mine[Path(path)] = Path(path).read_bytes()

    def remove(self, path):
        self.log("user removes", path)
        del self.mine[path]
        path.unlink()

    def given(self):
        return sorted(os.listdir("tiles"))

    def write_tile(self, name=None):
        name = name or self.rng.choice(sorted(TILES))
        top, left = TILES[name]
        pixels = self.land.pixels[:, top : top + SIDE, left : left + SIDE]
        noise = np.random.default_rng(self.rng.getrandbits(32)).normal(0, 250, pixels.shape)
        path = Path("tiles", name)
        path.unlink(missing_ok=True)
        write(path, (pixels + noise).astype("uint16"), transform=cut_at(top, left))
        os.utime(path, (next(self.clock),) * 2)
        self.broken.discard(name)
        self.keep(path)

    def break_tile(self):
        if self.broken:
            self.write_tile(min(self.broken))
        else:
            name = self.rng.choice(self.given())
            Path("tiles", name).write_text("<html>Not found</html>")
            self.broken.add(name)
            self.keep(Path("tiles", name))

    def remove_tile(self):
        if len(self.given()) > 3:
            name = self.rng.choice(self.given())
            self.broken.discard(name)
            self.remove(Path("tiles", name))

    def add_file(self):
        free = [name for name in NEEDED + 2 * SPARE if not Path("maps", name).exists()]
        if free:
            path = Path("maps", self.rng.choice(free))
            users_file(path)
            self.keep(path)

    def fill_in_table(self):
        table = Path("maps/classes.csv")
        if table.exists() and table not in self.mine:
            name_first_class(table)
            self.keep(table)

    def run(self, runner=None):
        rng = self.rng
        odds = (0, 1, 2) if runner else (1, 6, 3)
        (flag,) = rng.choices([(), ("--resume",), ("--overwrite",)], odds)
        fit = rng.choice(FITS) if flag == ("--overwrite",) or rng.random() < 0.15 else self.fit
        options = (*rng.choice([(), ("--confidence", "c.tif")]), *rng.choice(REFERENCES))
        result = self.attempt(fit, options, flag, runner)
        if result.status == 2 and rng.random() < 0.7:
            self.make_way(result)

    def kill(self):
        self.write_tile()
        number = self.rng.randint(1, self.rng.choice((6, 20)))
        self.log("a kill at rename", number)
        self.run(killed_at(number))

    def attempt(self, fit, options, flag, runner=None):
        before = folder_state("maps")
        result = (runner or self.cli)(*RUN, *fit, *options, *flag)
        errors = [line for line in result.stderr.splitlines() if not line.startswith("Note:")]
        self.log("rsclust", *fit, *options, *flag, "->", result.status, *errors)
        self.check_users_files()
        assert result.status in (0, 1, 2, KILLED) and "Traceback" not in result.stderr
        if result.status == 2:
            # Even a refused run may tidy up after a killed one.
            assert self.interrupted or folder_state("maps") == before
            assert self.blockers(result) or self.broken or flag != ("--overwrite",)
            return result
        self.interrupted = result.status == KILLED
        if not self.interrupted:
            assert result.status == bool(self.broken)
        if result.status == 0:
            self.check_folder(fit, options)
        if not self.interrupted:
            self.fit = fit
        return result

    def blockers(self, refusal):
        among_maps = (path for path in self.mine if path.parts[0] == "maps")
        return [path for path in among_maps if path.name in refusal.stderr]

    def make_way(self, refusal):
        blockers = self.blockers(refusal)
        for path in blockers:
            self.remove(path)
        return bool(blockers)

    def check_users_files(self):
        now = folder_state()
        assert [str(path) for path, data in self.mine.items() if now.get(path) != data] == []
        assert {path for path in self.mine if path.parts[0] == "tiles"} == {
            *Path("tiles").iterdir()
        }

    def check_folder(self, fit, options):
        model = json.loads(Path("maps/model.json").read_bytes())["model"]
        assert len(model["rule"]["centres"]) == fit[1]
        assert bool(model.get("context")) == ("--context" in fit)
        assert not hidden()
        reference = options[-2:] if "--reference" in options else ()
        shutil.rmtree("fresh", ignore_errors=True)
        words = ("apply", "maps/model.json", "tiles", "--out-dir", "fresh", "--confidence", "c.tif")
        self.cli.ok(*words, *reference)
        for name in self.given():
            assert_same(read(f"maps/{name}"), read(f"fresh/{name}"))
            layer = Path("maps", name).with_suffix(".c.tif")
            if "--confidence" in options or (layer.exists() and layer not in self.mine):
                assert_same(read(layer), read(Path("fresh", layer.name)))
        done = sorted(name for name, status in statuses().items() if status == "done")
        if done == self.given():
            assert_same(mosaic(), mosaic("fresh"))
            assert_same_figures("maps", "fresh")
            return
        # Tiles whose inputs have gone keep their maps, and count.
        assert set(done) > set(self.given())
        maps = np.array([read(f"maps/{name}") for name in done])
        assert pixels_by_code(report()) == counted(mosaic()) == counted(maps)
        if reference:
            words = ("assess", "maps/mosaic.vrt", *reference, "--match", "majority", "--json")
            assert report()["accuracy"]["matrix"] == self.cli.ok(*words).json["matrix"]

    def finish(self):
        """Give every tile, and resume. After a killed --overwrite either fit may be the folder's."""
        for name in TILES:
            if name in self.broken or name not in self.given():
                self.write_tile(name)
        options = ("--confidence", "c.tif", "--reference", "points.csv")
        for fit in dict.fromkeys([self.fit, *FITS]):
            while (result := self.attempt(fit, options, ("--resume",))).status:
                if not self.make_way(result):
                    break
            else:
                assert statuses() == dict.fromkeys(TILES, "done")
                return
        pytest.fail("No --resume finishes the folder.")


@pytest.mark.parametrize("seed", range(int(os.environ.get("RSCLUST_TEST_HISTORIES", 4))))
def test_any_history_spares_the_users_files_and_ends_as_a_fresh_run(cli, seed):
    history = History(cli, seed)
    steps = [
        *[history.run] * 9,
        *[history.write_tile, history.add_file] * 3,
        *[history.break_tile] * 2,
        history.remove_tile,
        history.fill_in_table,
        *[history.kill] * 2,
    ]
    history.rng.shuffle(steps)
    try:
        for step in (*steps, history.finish):
            step()
    except BaseException as error:
        error.add_note("\n".join(history.story))
        raise
