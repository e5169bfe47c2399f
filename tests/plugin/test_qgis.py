"""The QGIS plugin gives the command line's results. Tests that start QGIS skip without it."""

import csv
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import platformdirs
import pyogrio.raw
import pytest
import rasterio
import shapely
from support import ROOT
from support.rasters import landscape, placement, read, write
from support.vectors import read_csv, write_csv, write_vector

from rsclust import __version__
from rsclust.operations import COMMANDS
from rsclust.settings.fields import fields_of

PLUGINS = ROOT / "qgis_plugin"
SCENE, TRAINING, REFERENCE = (
    ROOT / "sample_data" / name for name in ("scene.tif", "training.geojson", "reference.csv")
)
# Debian's qgis_process is a broken wrapper of qgis_process.bin.
QGIS = shutil.which("qgis_process.bin") or shutil.which("qgis_process")


@pytest.fixture
def qgis(tmp_path):
    """Runs one of QGIS's programs with a new profile, and this checkout's rsclust on PATH."""
    if not QGIS:
        pytest.skip("QGIS is not installed")
    program = tmp_path / "bin/rsclust"
    program.parent.mkdir()
    start = (
        f"import sys; sys.path.insert(0, {str(ROOT)!r}); import rsclust.cli.start as s; s.start()"
    )
    program.write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, "-c", start])} "$@"\n')
    program.chmod(0o755)
    settings = tmp_path / "profile/profiles/default/QGIS/QGIS3.ini"
    settings.parent.mkdir(parents=True)
    settings.write_text("[PythonPlugins]\nrsclust_qgis=true\n")
    Path("temporary").mkdir()
    shutil.copy(SCENE, "scene.tif")  # QGIS may write statistics beside a raster.
    environment = {
        **{name: value for name, value in os.environ.items() if not name.startswith("PYTHON")},
        "PATH": os.pathsep.join([str(program.parent), str(Path(QGIS).parent), os.defpath]),
        "PYTHONDONTWRITEBYTECODE": "1",
        "PYTHONPATH": str(Path(QGIS).parents[1] / "share/qgis/python"),
        "QT_QPA_PLATFORM": "offscreen",
        "QGIS_CUSTOM_CONFIG_PATH": str(tmp_path / "profile"),
        "QGIS_PLUGINPATH": str(PLUGINS),
        "TMPDIR": str(tmp_path / "temporary"),
        "XDG_CONFIG_HOME": str(tmp_path / "profile"),
        "XDG_DATA_HOME": str(tmp_path / "profile"),
    }

    def launch(*words, **changed):
        variables = {
            name: text for name, text in (environment | changed).items() if text is not None
        }
        done = subprocess.run(words, env=variables, capture_output=True, text=True, timeout=170)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return launch


@pytest.fixture
def processing(qgis):
    def run(command, **values):
        pairs = [f"{name}={value}" for name, value in values.items()]
        return qgis(QGIS, "run", f"rsclust:{command}", "--", *pairs)

    return run


def test_the_plugin_describes_the_present_commands():
    script = runpy.run_path(str(PLUGINS / "make_commands.py"))
    stored = script["TABLE"].read_text(encoding="utf-8")
    assert stored == script["table"](), "run python qgis_plugin/make_commands.py"
    assert f"\nversion={__version__}\n" in (PLUGINS / "rsclust_qgis/metadata.txt").read_text(
        "utf-8"
    )


def test_progress_lines_go_to_stderr_and_leave_the_result_alone(cli, land):
    done = cli.ok("kmeans", "scene.tif", "-k", 3, "-o", "map.tif", "--progress", "--json")
    assert "Progress: Writing 0%\n" in done.stderr and "Progress: Writing 100%\n" in done.stderr
    assert json.loads(done.stdout)


def test_change_takes_a_folder_of_dates_as_its_baseline(cli, processing):
    Path("summer").mkdir()
    for day in ("2023-06-01", "2023-07-01"):
        shutil.copy(SCENE, f"summer/{day}.tif")
    later = shutil.copy(SCENE.with_name("scene_later.tif"), "later.tif")
    processing("change", BEFORE_FOLDER="summer", AFTER=later, OUTPUT="found.tif")
    assert (read("found.tif")[0] == cli.map("change", SCENE, later).codes).mean() > 0.999


def test_kmeans_gives_the_command_lines_map(cli, processing):
    printed = processing("kmeans", INPUT="scene.tif", CLASSES=5, OUTPUT="a map; $é.tif")
    assert np.array_equal(read("a map; $é.tif")[0], cli.map("kmeans", SCENE, "-k", 5).codes)
    assert "$é.report.html" in printed


def test_forest_assess_and_polygonize_give_the_command_lines_results(cli, processing):
    processing(
        "forest", INPUT="scene.tif", TRAINING=TRAINING, FEATURES="pixel", TREES=5, OUTPUT="q.tif"
    )
    own = cli.map("forest", SCENE, "--training", TRAINING, "--features", "pixel", "--trees", 5)
    assert np.array_equal(read("q.tif")[0], own.codes)

    processing("assess", MAP="q.tif", REFERENCE=REFERENCE, CSV="q.csv", HTML="q.html")
    cli.ok("assess", "q.tif", "--reference", REFERENCE, "--csv", "own.csv")
    assert read_csv("q.csv") == read_csv("own.csv") and Path("q.html").exists()

    processing("polygonize", MAP="q.tif", CLASSES="water,forest", OUTPUT="q.gpkg")
    cli.ok("polygonize", "q.tif", "--classes", "water,forest", "-o", "own.gpkg")
    np.testing.assert_equal(*(pyogrio.raw.read(f"{name}.gpkg", name)[2:] for name in ("q", "own")))


def write_two_layers():
    """The sample's reference points and training polygons, in one GeoPackage."""
    with open(REFERENCE, newline="") as file:
        rows = list(csv.DictReader(file))
    points = shapely.points([[float(row["x"]), float(row["y"])] for row in rows])
    with rasterio.open(SCENE) as scene:
        names = {"class": [row["class"] for row in rows]}
        write_vector("two.gpkg", points, scene.crs.to_string(), "points", **names)
    about, _, shapes, columns = pyogrio.raw.read(TRAINING)
    fields = dict(zip(about["fields"], columns, strict=True))
    write_vector("two.gpkg", shapely.from_wkb(shapes), about["crs"], "fields", **fields)
    wrong = fields["class"].copy()
    wrong[0] = wrong[-1]
    write_vector("wrong.gpkg", shapely.from_wkb(shapes), about["crs"], **{"class": wrong})
    return rows


@pytest.mark.skipif(not os.environ.get("RSCLUST_TEST_NETWORK"), reason="needs the package index")
@pytest.mark.skipif(not shutil.which("xvfb-run"), reason="the QGIS desktop needs a screen")
def test_a_new_user_installs_the_zip_sets_up_and_makes_a_map(cli, qgis, tmp_path):
    subprocess.run([sys.executable, PLUGINS / "make_zip.py", "plugin.zip"], check=True)
    shutil.copy(TRAINING, "training.geojson")
    (user := tmp_path / "new user").mkdir()
    # pip keeps its configuration and its cache.
    (tmp_path / "profile/pip").symlink_to(platformdirs.user_config_dir("pip"))
    Path("quiet.ini").write_text("[core]\nNewsFeed\\httpsfeedqgisorg\\disabled=true\n")
    words = ["--nologo", "--noversioncheck", "--globalsettingsfile", "quiet.ini"]
    qgis(
        *(
            "xvfb-run",
            "--auto-servernum",
            Path(QGIS).with_name("qgis"),
            *words,
            "--profiles-path",
            user,
        ),
        *("--code", Path(__file__).with_name("on_desktop.py")),
        HOME=str(user),
        PATH=os.defpath,
        PIP_CACHE_DIR=platformdirs.user_cache_dir("pip"),
        QGIS_PLUGINPATH=None,
        QT_QPA_PLATFORM="xcb",
    )
    seen = json.loads(Path("seen.json").read_text("utf-8"))

    assert "rsclust is not installed yet" in seen["offer"] and not seen["offers left"]
    assert "rsclust is ready" in seen["setup"]["log"] and len(seen["setup"]["progress"]) > 10
    own = cli.map("maxlik", SCENE, "--training", TRAINING)
    assert str(user / "profiles/default/rsclust") in seen["map"]["log"]
    assert np.array_equal(read(seen["map"]["path"])[0], own.codes)
    assert seen["map"]["names"] == [one["name"] for one in own.report["classes"]]
    assert "rsclust[pretrained]; tick it in" in seen["extra"]["log"]
    assert "rsclust is removed" in seen["removal"]["log"]
    assert not list(user.glob("profiles/default/rsclust*"))


def test_the_plugin_in_a_project(cli, qgis):
    Path("tiles").mkdir()
    shutil.copy(SCENE, "tiles/one.tif")
    rows = write_two_layers()
    write("whole.tif", pixels := landscape().pixels | 1)
    pixels[:, 20:25, 20:30], pixels[:, 40:42, 20:30] = 2000, 2222
    write("holes.tif", pixels, nodata=2000)

    qgis(Path(QGIS).with_name("python3"), Path(__file__).with_name("in_qgis.py"), PLUGINS)
    seen = json.loads(Path("seen.json").read_text("utf-8"))

    for name, command in COMMANDS.items():
        options = [f for groups in command.sections.values() for g in groups for f in fields_of(g)]
        assert {f.name.rstrip("_").upper() for f in options} <= set(seen["parameters"][name])
        passed = set(re.findall(r" --([\w-]+)", " ".join(seen[f"untouched {name}"]["log"])))
        assert "progress" in passed
        assert passed <= {"progress", "output", "html", "training", "table", "zones", "with"}, name

    dialog, own = seen["dialog"], cli.map("maxlik", SCENE, "--training", TRAINING)
    assert np.array_equal(read(dialog["OUTPUT"])[0], own.codes)
    legend = [[c["code"], c["name"], c["colour"]] for c in own.report["classes"]]
    assert dialog["legend"] == seen["polygons"]["legend"] == seen["zones"]["legend"] == legend
    for case, key, words in [
        ("parcels", "OUTPUT_RASTER", ["zonal", own.path, "--zones"]),
        ("corrected", "OUTPUT", ["correct", own.path, "--with"]),
    ]:
        assert np.array_equal(read(seen[case][key])[0], cli.map(*words, TRAINING).codes)
        assert seen[case]["legend"] == legend
    assert dialog["name"] == "maxlik" and "100%" in dialog["log"]
    assert Path(dialog["REPORT"]).is_file() and Path(dialog["MODEL"]).is_file()

    names = ["", *(name for _, name, _ in legend)]
    assert seen["sample"]["lists"] == {"sample": {"reference": names}}
    assert seen["first"]["lists"] == {
        "forest class table": {},
        "forest suggestions": {"class": names},
    }
    assert Path(seen["first"]["SUSPECTS"]).is_file()
    assert "tssfc suspects" in seen["doubted"]["lists"]
    assert seen["second"]["SUGGESTIONS"].endswith("round.suggested-2.gpkg")
    assert "reeds" in seen["second"]["lists"]["forest suggestions"]["class"]
    assert seen["chained"]["ok"], seen["chained"]["log"]

    assert seen["basic"]["kmeans"] == ["INPUT", "INPUT_FOLDER", "CLASSES", "OUTPUT", "OVERWRITE"]
    assert {"METHOD", "INDEX"} <= set(seen["basic"]["change"])
    assert [name for name, shown in seen["basic"].items() if len(shown) > 8] == ["compare"]
    toolbox = seen["toolbox"]
    assert [names[0] for names in toolbox.values()][:2] == ["forest", "kmeans"]
    assert {"galsd", "npso", "tssfc"} <= set(toolbox["methods_from_papers"])
    for case, word in {
        "burn": "index=nbr",
        "flood": "method=flood",
        "newest": "overlap=newest",
    }.items():
        assert f" --{word} " in seen[case]["log"][-1]

    for case, expected in {
        "selected": [row for row in rows if row["class"] == "water"],
        "filtered": [row for row in rows if row["class"] == "forest"],
        "memory": rows[:7],
        "edited": [rows[1], rows[0] | {"class": "forest"}],
    }.items():
        write_csv(
            "part.csv", **{key: [row[key] for row in expected] for key in ("x", "y", "class")}
        )
        cli.ok("assess", dialog["OUTPUT"], "--reference", "part.csv", "--csv", f"own_{case}.csv")
        assert seen[case]["ok"], seen[case]["log"]
        assert read_csv(f"{case}.csv") == read_csv(f"own_{case}.csv"), case

    assert placement("crs.tif")[1] == "EPSG:32634"
    for case, missing in {"crs": 50, "nodata": 70, "nodata_of_one": 70, "nodata_off": 0}.items():
        assert (read(f"{case}.tif") == 0).sum() == missing, seen[case]["log"]

    assert read("maps/one.tif").shape == (1, 200, 200)
    assert seen["folder"]["REPORT"].endswith("maps/report.html")
    assert seen["conda"]["ok"] and "miniforge3" in seen["conda"]["log"][0]
    assert seen["named"]["ok"] and "EPSG:" in seen["named"]["log"][-1]
    for case, saying in {
        "unselected": "points gives no features",
        "refused": "--classes cannot be 0",
        "cancelled": "Cancelled",
        "missing": "not installed yet; choose Raster > rsclust",
        "older": f"is version 0.1.0, but the plugin is {__version__}; choose Raster",
        "older named": "is version 0.1.0",
        "no wheel": "install the plugin's zip",
        "undecided": "takes no other choice",
        "twice": "being set up already",
    }.items():
        assert not seen[case]["ok"] and saying in " ".join(seen[case]["log"]), seen[case]
        assert "Traceback" not in " ".join(seen[case]["log"])
    assert "has no parameter K" in seen["refused"]["log"][0]
    assert not list(Path().glob("*cancelled*")) and not list(Path().glob(".*.partial"))
