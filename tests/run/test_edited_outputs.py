"""An output is replaced only while it is as rsclust wrote it, and viewing it is no edit."""

import os
import random
import shutil
import sqlite3
import subprocess
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support import released, released_020
from support.driver import USES, Driver, few_labels, labels, named_class_map
from support.mishaps import KILLED, killed_at, meanwhile, users_file
from support.rasters import assert_same, class_names, cut_at, read, write
from support.runners import CHECKSUMS, ClassMap, folder_state
from support.server import serving
from support.tiles import cut, mosaic, report, rewritten, stamps

import rsclust
from rsclust.operations import COMMANDS
from rsclust.settings.methods import METHODS

BATCH = ("kmeans", "tiles", "-k", 4, "--out-dir", "maps")
SINGLE = ("kmeans", "scene.tif", "-o", "map.tif", "--overwrite", "-k")
WRITERS = [name for name in USES if USES[name].writes and name not in METHODS]
WRITERS += ["kmeans", "tssfc", "assess"]
ROUNDS = int(os.environ.get("RSCLUST_TEST_HISTORIES", 2))


def paint(path):
    with rasterio.open(path, "r+") as dataset:
        pixels = dataset.read()
        pixels[0, 20, 20] = 2 if pixels[0, 20, 20] == 1 else 1
        dataset.write(pixels)
    return Path(path).read_bytes()


def sql(path, statement):
    with closing(sqlite3.connect(path)) as database, database:
        database.execute(statement)


def append(path, content=b"\n"):
    with open(path, "ab") as file:
        file.write(content)


def replace(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new, 1))


def tag(path):
    with rasterio.open(path, "r+") as dataset:
        dataset.update_tags(CHECKED_BY="me")


def add_mask(path):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=True), rasterio.open(path, "r+") as dataset:
        dataset.write_mask(np.eye(*dataset.shape, dtype=bool))
        dataset.build_overviews([2])


def with_sidecar(ending):
    def add(path):
        shutil.copy(path, sidecar := Path(f"{path}{ending}"))
        return sidecar

    return add


def with_style(path):
    (style := path.with_suffix(".qml")).write_text("<qgis/>")
    paint(path)
    return style


EDITS = {
    ".tif": [paint, tag, add_mask, append, with_style, *map(with_sidecar, (".msk", ".vat.cpg"))],
    ".gpkg": [
        lambda path: sql(path, "CREATE TABLE qgis_projects (name TEXT)"),
        lambda path: sql(path, "UPDATE gpkg_contents SET min_x = 7"),
    ],
    ".xml": [
        lambda path: replace(path, b"</", b"x</"),
        lambda path: append(path, b"<!-- checked -->"),
    ],
    ".vrt": [
        lambda path: replace(path, b'<DstRect xOff="0"', b'<DstRect xOff="1"'),
        lambda path: replace(path, b'rasterXSize="', b'rasterXSize="1'),
    ],
}


def edit(path, rng):
    """Change the file in one of the ways that suit it. Returns the file that holds the change."""
    made = rng.choice(EDITS.get(path.suffix, [append]))(path)
    return made if isinstance(made, Path) else path


def files(folder="."):
    return {path: data for path, data in folder_state(folder).items() if data is not False}


def command(cli, name, rng):
    """A command line that writes as many kinds of file as it can into `out`."""
    driver = Driver(cli, name)
    words = driver.words("out/made")
    if name in ("polygonize", "zonal", "sample"):
        suffixes = [".gpkg", *[".csv"] * (name != "polygonize")]
        suffixes += [".shp", ".fgb", ".geojson", ".kml"] * (name != "sample")
        words[-1] = words[-1].with_suffix(rng.choice(suffixes))
    words += {
        "assess": ["--csv", "out/made.csv", "--html", "out/made.html"],
        "compare": ["--out-dir", "out/maps"],
        "kmeans": ["--confidence", "out/sure.tif", "--reference", labels()],
        "apply": ["--membership", "out/shares.tif", "--cog"],
    }.get(name, [])
    if name == "tssfc":
        with rasterio.open(few_labels(), "r+") as wrong:
            wrong.write(np.where(np.arange(96) < 12, wrong.read() > 0, wrong.read()))
    return words


def assert_edits_survive(cli, words, flags, folder, rng):
    outputs = sorted(path for path in files(folder) if ".partial" not in str(path))
    edited = [edit(path, rng) for path in rng.sample(outputs, rng.randint(1, len(outputs)))]
    mine, before = {path: path.read_bytes() for path in edited}, files(folder)
    said = cli.ok(*words, rng.choice(flags), "--quiet").stderr
    now = files(folder)
    for path, content in mine.items():
        assert content in now.values(), path
        if now.get(path) != content:
            assert "are kept as" in said, path
    fresh = [path for path in now if path not in before]
    assert all(".edited" in p.name or ".old" in p.name or "classes-" in p.name for p in fresh)


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("name", WRITERS)
def test_any_edit_to_any_output_survives_and_a_plain_rerun_adds_no_file(cli, name, seed):
    rng = random.Random(f"{name} {seed}")
    words, flags = command(cli, name, rng), ["--overwrite"]
    if seed % 2 and rsclust.Output in COMMANDS[name].groups:
        words[words.index("-o") : words.index("-o") + 2] = "--out-dir", "out"
        words, flags = [word for word in words if word != "--cog"], ["--overwrite", "--resume"]
    cli.ok(*words)
    names = files().keys()
    for flag in flags:
        assert "kept" not in cli.ok(*words, flag).stderr and files().keys() == names
    if "--cog" in words:
        cli.ok(*(words := [word for word in words if word != "--cog"]), "--overwrite")
    for source in Path().glob("input*"):
        os.utime(source, (1e9, 1e9))
    assert_edits_survive(cli, words, flags, "out", rng)


@pytest.mark.parametrize(
    ("release", "name"),
    [(released, "kmeans"), (released_020, "forest"), (released_020, "smooth")],
    ids=["0.1.0", "0.2.0", "0.2.0 smooth"],
)
@pytest.mark.parametrize("flag", ["--overwrite", "--resume"])
def test_an_edit_to_a_batch_of_an_earlier_release_survives(cli, release, name, flag):
    release.restore()
    for path in (*Path("tiles").iterdir(), *Path("maxlik").glob("*.tif")):
        os.utime(path, (1e9, 1e9))
    for path in list(files(name)):
        append(path, b"<!---->" if path.suffix in (".xml", ".vrt") else b"\n")
    mine = files(name)
    assert "may have been edited" in cli.ok(*release.batch(name), flag, "--quiet").stderr
    assert [path for path in mine if mine[path] not in files(name).values()] == []
    names = files(name).keys()
    cli.ok(*release.batch(name), flag)
    assert files(name).keys() == names


@pytest.mark.parametrize("name", ["tssfc", *released_020.OTHERS])
def test_an_edit_to_an_output_of_an_earlier_release_survives(cli, name):
    released_020.restore()
    for path in Path("single").glob(f"{name.partition('.')[0]}.*"):
        append(path, b"<!---->" if path.suffix == ".xml" else b"\n")
    mine = files("single")
    cli.ok(*released_020.single(name), "--overwrite")
    now = {*files("single").values()}
    assert [path for path in mine if mine[path] not in now] == []


@pytest.mark.parametrize("cause", ["its input is touched", "a neighbour arrives"])
def test_resume_moves_a_painted_map_aside_with_its_names(cli, land, cause):
    cut(land.pixels, 36, 48)
    os.rename("tiles/r0c1.tif", "late.tif")
    cli.ok(*BATCH, "--context", 3)
    painted, names = paint("maps/r0c0.tif"), class_names("maps/r0c0.tif")
    if "touched" in cause:
        os.utime("tiles/r0c0.tif", (1e9, 1e9))
    else:
        os.rename("late.tif", "tiles/r0c1.tif")
    said = cli.ok(*BATCH, "--context", 3, "--resume", "--quiet").stderr
    assert said.startswith("Warning: ") and "r0c0.edited.tif" in said
    assert [path.name for path in Path("maps").glob("*.edited.tif")] == ["r0c0.edited.tif"]
    assert Path("maps/r0c0.edited.tif").read_bytes() == painted
    assert class_names("maps/r0c0.edited.tif") == names
    assert "r0c0.edited.tif" in report()["warnings"][-1]
    assert cli.ok(*BATCH, "--context", 3, "--resume", "--quiet").stderr == ""


def test_renamed_classes_go_aside_with_their_map_and_never_over_an_earlier_edit(cli, land):
    cli.ok(*SINGLE, 4)
    for name, aside in (("water", "map.edited.tif"), ("lake", "map.edited-2.tif")):
        replace(Path("map.tif.aux.xml"), b"cluster 1", name.encode())
        assert aside in cli.ok(*SINGLE, 4, "--quiet").stderr
    found = [class_names(f"map{word}.tif")[1] for word in (".edited", ".edited-2", "")]
    assert found == ["water", "lake", "cluster 1"]


def test_a_band_named_in_a_gis_is_an_edit(cli, land):
    cli.ok(*SINGLE, 4)
    replace(Path("map.tif.aux.xml"), b"<CategoryN", b"<Description>June</Description><CategoryN")
    assert "map.edited.tif" in cli.ok(*SINGLE, 4).stderr


def test_an_edit_made_while_the_run_lasts_survives(cli, land, monkeypatch):
    cli.ok(*SINGLE, 4)
    painted = meanwhile(monkeypatch, lambda: paint("map.tif"))
    cli.ok(*SINGLE, 3)
    assert [Path("map.edited.tif").read_bytes()] == painted


def test_edits_that_wait_in_a_geopackages_log_go_aside_with_it(cli):
    words = "polygonize", named_class_map("map"), "-o", "a.gpkg", "--overwrite"
    cli.ok(*words)
    shutil.copy("a.gpkg", "open.gpkg")
    with closing(sqlite3.connect("open.gpkg", isolation_level=None)) as database:
        database.executescript("PRAGMA journal_mode=WAL; CREATE TABLE notes (text)")
        for ending in ("", "-wal"):
            shutil.copy(f"open.gpkg{ending}", f"a.gpkg{ending}")
    assert "a.edited.gpkg" in cli.ok(*words).stderr and not Path("a.gpkg-wal").exists()
    sql("a.edited.gpkg", "SELECT * FROM notes")


def test_python_warns_of_a_file_that_was_moved_aside(land):
    model = rsclust.fit("scene.tif", rsclust.KMeans(classes=4))
    output = rsclust.Output(output="map.tif", overwrite=True)
    for write_it, path in (
        (lambda: rsclust.save_model(model, "m.json", overwrite=True), "m.json"),
        (lambda: rsclust.apply("m.json", "scene.tif", output), "map.report.html"),
    ):
        with warnings.catch_warnings(action="error", category=rsclust.RsclustWarning):
            write_it(), write_it()
        append(path)
        with pytest.warns(rsclust.RsclustWarning, match=r"kept as \S+\.edited\."):
            write_it()


def test_a_users_raster_with_overviews_is_still_refused(cli, land):
    users_file("map.tif")
    with rasterio.open("map.tif", "r+") as dataset:
        dataset.build_overviews([2])
    cli.fails(*SINGLE, 4, saying="not written here by rsclust")


def test_a_copied_folder_is_still_known_to_be_unedited(cli, land):
    cut(land.pixels, 36, 48, "a/tiles")
    cli.ok("kmeans", "a/tiles", "-k", 4, "--out-dir", "a/maps")
    shutil.copytree("a", "b", copy_function=shutil.copyfile)
    names = files("b").keys()
    assert (
        "kept"
        not in cli.ok("kmeans", "b/tiles", "-k", 3, "--out-dir", "b/maps", "--overwrite").stderr
    )
    assert files("b").keys() == names


def test_the_list_of_checksums_stays_short_and_bears_damage(cli, land):
    cli.ok(*SINGLE, 4)
    listed = Path(CHECKSUMS)
    listed.write_bytes(b"\n9-0-0 map.tif" * 9000 + listed.read_bytes() + b"\n\xff12-")
    for classes in (3, 4):
        assert "kept" not in cli.ok(*SINGLE, classes).stderr
    assert listed.stat().st_size < 1000


QGIS_VIEW = """
import sys
from qgis.core import *
application = QgsApplication([], False)
application.initQgis()
for path in sys.argv[1:]:
    if path.endswith((".tif", ".vrt")):
        layer = QgsRasterLayer(path)
        layer.dataProvider().bandStatistics(1), layer.dataProvider().histogram(1, 256)
    else:
        layer = QgsVectorLayer(path)
        list(layer.getFeatures()), layer.startEditing(), layer.rollBack()
    assert layer.isValid()
    del layer
application.exitQgis()
"""


def in_gdal(rasters, vectors):
    if not shutil.which("gdalinfo"):
        pytest.skip("needs GDAL's programs")
    for number, path in enumerate(rasters):
        for words in (["gdalinfo", "-stats", "-hist"], ["gdaladdo", *["-ro"] * (number % 2)]):
            subprocess.run([*words, path, *["2"] * (words[0] == "gdaladdo")], check=True)


def in_qgis(rasters, vectors):
    python, env = (
        "/usr/bin/python3",
        {"QT_QPA_PLATFORM": "offscreen", "HOME": os.getcwd() + "/home"},
    )
    if not os.path.exists(python) or subprocess.run([python, "-c", "import qgis"]).returncode:
        pytest.skip("needs QGIS")
    subprocess.run([python, "-c", QGIS_VIEW, *rasters, *vectors], env=env, check=True)


@pytest.mark.parametrize("view", [in_gdal, in_qgis])
def test_viewing_outputs_in_a_gis_leaves_no_clutter(cli, land, view):
    cut(land.pixels, 72, 48)

    def make(classes):
        cli.ok(*BATCH[:3], classes, *BATCH[4:], "--confidence", "c.tif", "--overwrite")
        for name in ("maps/a.gpkg", "maps/a.shp"):
            cli.ok("polygonize", "maps", "-o", name, "--overwrite")
        return files("maps")

    before = make(4)
    view(
        [*sorted(Path("maps").glob("*.tif"))[::-1], "maps/mosaic.vrt"],
        ["maps/a.gpkg", "maps/a.shp"],
    )
    assert files("maps") != before
    assert make(3).keys() == before.keys()


@pytest.mark.parametrize("classes", [4, 3], ids=["same model", "other model"])
def test_overwrite_keeps_the_map_of_an_archived_input_whose_name_is_taken(cli, land, classes):
    write("june/s.tif", land.pixels)
    for count in (4, 3):
        cli.map("kmeans", "scene.tif", "-k", count, output=f"{count}.tif")
    cli.ok("apply", "4.model.json", "june", "--out-dir", "maps")
    june = Path("maps/s.tif").read_bytes()
    shutil.rmtree("june")
    write("july/s.tif", land.pixels[:, ::-1])
    said = cli.ok(
        "apply", f"{classes}.model.json", "july", "--out-dir", "maps", "--overwrite"
    ).stderr
    assert "s.old.tif" in said and Path("maps/s.old.tif").read_bytes() == june


def test_an_edited_map_does_not_inherit_the_records_of_the_map_it_replaces(cli, land):
    cli.ok(*SINGLE, 4, "--reference", write("truth.tif", land.truth))
    cli.ok("smooth", "truth.tif", "--majority", 3, "-o", "map.tif", "--overwrite")
    left = sorted(path.name for path in Path().glob("map.*"))
    sidecars = ["map.tif.aux.xml", "map.tif.vat.cpg", "map.tif.vat.dbf"]
    assert left == ["map.report.html", "map.tif", *sidecars]


def test_a_recoded_maps_model_goes_with_it(cli, land):
    cli.ok(*SINGLE, 4)
    Path("t.csv").write_text("code,new_name\n1,water\n")
    cli.ok("recode", "map.tif", "--table", "t.csv", "-o", "named.tif")
    cli.ok("smooth", "map.tif", "--majority", 3, "-o", "named.tif", "--overwrite")
    assert not Path("named.model.json").exists()


@pytest.mark.parametrize("source", ["map.tif", "truth.tif"])
def test_a_model_saved_under_a_maps_name_stays(cli, land, source):
    cli.ok(*SINGLE, 4)
    write("truth.tif", land.truth)
    rsclust.save_model(rsclust.load_model("map.model.json"), "land.model.json")
    for again in ([], ["--overwrite"]):
        cli.ok("smooth", source, "--majority", 3, "-o", "land.tif", *again)
        assert Path("land.model.json").exists()


@pytest.mark.parametrize("number", [1, 3, 6])
def test_a_kill_amid_the_renames_leaves_no_map_beside_another_maps_records(cli, land, number):
    old = cli.map("kmeans", "scene.tif", "-k", 4, output="map.tif").report["model_id"]
    assert killed_at(number, "map.")(*SINGLE, 3).status == KILLED
    assert not [path for path in Path().glob("map.*") if old.encode() in path.read_bytes()]
    assert "kept" not in cli.ok(*SINGLE, 5).stderr
    assert ClassMap(Path("map.tif")).codes.max() == 5


@pytest.mark.parametrize(
    ("first", "second"),
    [("x" * 60 + "1.tif", "x" * 60 + "2.csv"), ("final.tif", "final.csv")],
    ids=["long names", "one stem"],
)
def test_runs_that_write_different_files_do_not_lock_each_other(
    cli, process, monkeypatch, first, second
):
    source = named_class_map("map")
    other = meanwhile(monkeypatch, lambda: process("sample", source, "-n", 40, "-o", second))
    cli.ok("smooth", source, "--majority", 3, "-o", first)
    assert [result.status for result in other] == [0]


@pytest.mark.parametrize("change", ["size", "time", "etag"])
def test_resume_maps_a_tile_again_that_changed_on_its_server(cli, land, change):
    cut(land.pixels, 72, 48, compress="deflate" if change == "size" else None)
    os.utime("tiles/r0c0.tif", (1e9, 1e9))
    with serving("tiles") as host:

        def resume(signature):
            urls = (f"http://{host}/r0c{n}.tif?{change}={signature}" for n in (0, 1))
            return cli.ok("kmeans", *urls, *BATCH[2:], "--resume")

        resume(1)
        before = stamps()
        resume(2)
        assert not rewritten(before)
        options = {"compress": "deflate"} if change == "size" else {}
        write("tiles/r0c0.tif", land.pixels[:, :, 48:], transform=cut_at(0, 0), **options)
        if change != "time":
            os.utime("tiles/r0c0.tif", (1e9, 1e9))
        resume(2)
        assert rewritten(before) == {"r0c0.tif"}
        assert_same(mosaic()[0, :, :48], read("maps/r0c1.tif")[0])
        before = stamps()
        os.remove("tiles/r0c1.tif")
        assert "did not say" in resume(3).stderr and not rewritten(before)
