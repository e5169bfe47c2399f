"""Bad input and bad surroundings. `fails` also requires that no file appears, goes or changes."""

import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import rasterio.shutil
from support.rasters import assert_same, landscape, tiled, write
from support.runners import command_line, folder_state
from support.systems import sends_signals

import rsclust

REPLACING = ("-o", "old.tif", "--overwrite")


@pytest.fixture
def old(cli, land):
    """The outputs of an earlier run, which must survive."""
    return cli.map("kmeans", "scene.tif", "-k", 4, output="old.tif")


@pytest.mark.parametrize(
    ("limit", "options"),
    [(0, []), (40_000, []), (40_000, ["--threads", 4]), (400_000, ["--membership", "shares.tif"])],
)
def test_full_disk(process, old, limit, options):
    write("noisy.tif", landscape((600, 600), noise=400).pixels, **tiled(256))
    words = ["kmeans", "noisy.tif", "--sample-size", 2000, *options, *REPLACING]
    process.fails(*words, file_size=limit, status=1, saying=[".tif", "File too large"])


@pytest.mark.parametrize("kept", [0.01, 0.6, 0.95])
@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("striped.tif", {"driver": "GTiff"}),
        ("tiled.tif", {"driver": "GTiff", **tiled(32)}),
        ("envi.dat", {"driver": "ENVI"}),
        ("esri.bil", {"driver": "EHdr"}),
        ("erdas.img", {"driver": "HFA"}),
        ("pci.pix", {"driver": "PCIDSK"}),
        ("ermapper.ers", {"driver": "ERS"}),
        ("picture.png", {"driver": "PNG"}),
        ("picture.jpg", {"driver": "JPEG"}),
        ("picture.jp2", {"driver": "JP2OpenJPEG"}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_truncated_input(cli, old, name, profile, kept):
    pixels = landscape((256, 256), bands=3, noise=250).pixels // 20
    rasterio.shutil.copy(write("whole.tif", pixels.astype("uint8")), name, **profile)
    data = Path(name.removesuffix(".ers"))
    os.truncate(data, int(kept * data.stat().st_size))
    cli.fails("kmeans", name, *REPLACING, saying=data.name)


def test_truncated_file_beneath_a_vrt(cli, old):
    rasterio.shutil.copy("scene.tif", "scene.vrt", driver="VRT")
    os.truncate("scene.tif", 30_000)
    cli.fails("apply", old.model_path, "scene.vrt", *REPLACING, saying="scene.tif")


@pytest.mark.parametrize(("fill", "nodata"), [(7, 7), (0, None), (np.nan, None)])
def test_all_nodata(cli, old, fill, nodata):
    write("empty.tif", np.full((4, 20, 20), fill, "float32"), nodata=nodata)
    for command in (["kmeans"], ["apply", old.model_path]):
        cli.fails(*command, "empty.tif", *REPLACING, saying=["empty.tif", "no valid pixel"])


@pytest.mark.parametrize(
    ("line", "saying"),
    [
        ("kmeans -k 0", "--classes"),
        ("kmeans -k many", "--classes"),
        ("kmeans -k 99999", "--classes"),
        ("kmeans --clases 3", "--classes"),
        ("kmeans --bands 5", "1 to 4"),
        ("kmeans --bands 0", "1 to 4"),
        ("kmeans --bands nir", "nir"),
        ("kmeans --nodata black", "--nodata"),
        ("kmeans --scaling big", "--scaling"),
        ("kmeans --threads 0", "--threads"),
        ("kmeans --seed -1", "--seed"),
        ("kmeans --movement-threshold nan", "--movement-threshold"),
        ("kmeans --config absent.toml", "absent.toml"),
        ("kmeans --start absent.json", "absent.json"),
        ("kmeans --membership old.tif", "two outputs"),
        ("kmeans --membership scene.tif", "input"),
        ("kmeans --confidence lead.png", ".tif"),
        ("fuzzy-kmeans -m 1", "--fuzzifier"),
        ("isodata --min-classes 9 --max-classes 3", "--min-classes"),
        ("kmean", "kmean"),
    ],
)
def test_bad_option(cli, old, line, saying):
    cli.fails(*line.split(), "scene.tif", *REPLACING, saying=saying)


def test_bad_output(cli, land):
    Path("folder.tif").mkdir()
    cli.fails("kmeans", "scene.tif", saying="-o")
    cli.fails("kmeans", "scene.tif", "-o", "folder.tif", "--overwrite", saying="folder.tif")
    cli.fails("kmeans", "scene.tif", "-o", "./scene.tif", "--overwrite", saying="input")
    cli.fails("kmeans", "scene.tif", "-o", "scene.tif/map.tif", saying="map.tif", status=1)


def test_a_failed_run_leaves_no_new_folder(cli):
    write("empty.tif", np.zeros((2, 9, 9), "uint8"))
    cli.fails("kmeans", "empty.tif", "-o", "new/map.tif", saying="no valid pixel")


def test_unwritable_folder(cli, land):
    Path("locked").mkdir(0o555)
    if os.access("locked", os.W_OK):
        pytest.skip("this user can write anywhere")
    cli.fails("kmeans", "scene.tif", "-o", "locked/map.tif", saying="Permission denied", status=1)


def with_centres(centres):
    def damage(text):
        document = json.loads(text)
        document["model"]["rule"]["centres"] = centres
        return json.dumps(document).encode()

    return damage


DAMAGE = {
    "empty": lambda text: b"",
    "cut": lambda text: text[: len(text) // 2],
    "binary": lambda text: bytes(range(256)),
    "other json": lambda text: b"[1, 2]",
    "report": lambda text: Path("old.report.json").read_bytes(),
    "newer": lambda text: text.replace(b'"format_version": 1', b'"format_version": 99'),
    "edited": with_centres([[1, 2, 3, 4]] * 4),
    "ragged": with_centres([[1, 2], [3]]),
    "too few": with_centres([[1, 2, 3, 4]]),
    "null": with_centres([[None] * 4] * 4),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damaged_model(cli, old, kind):
    Path("bad.json").write_bytes(DAMAGE[kind](old.model_path.read_bytes()))
    cli.fails("apply", "bad.json", "scene.tif", *REPLACING, saying="bad.json")
    cli.fails("kmeans", "scene.tif", "--start", "bad.json", *REPLACING, saying="bad.json")
    cli.fails("info", "bad.json", saying="bad.json")


def test_a_map_given_as_the_model(cli, old):
    cli.fails("apply", old.path, "scene.tif", "-o", "x.tif", saying=["old.tif", ".model.json"])


@sends_signals
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
def test_a_stopped_run_keeps_the_old_outputs(old, number):
    write("noisy.tif", landscape((500, 500), noise=400).pixels)
    before = folder_state()
    words = ["fuzzy-kmeans", "noisy.tif", "-k", "60", "--movement-threshold", "0", *REPLACING]
    with subprocess.Popen(command_line(words), stderr=subprocess.PIPE, text=True) as running:
        while running.poll() is None and not list(Path().glob(".*.partial/files")):
            time.sleep(0.01)
        time.sleep(0.05)
        running.send_signal(number)
        stderr = running.communicate()[1]
    assert running.returncode == 128 + number
    assert len(stderr.strip().splitlines()) <= 1
    assert folder_state() == before


def test_read_only_install_without_a_home(process, old):
    shutil.copytree(
        Path(rsclust.__file__).parent, "site/rsclust", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in Path("site").rglob("*"):
        path.chmod(0o555)
    installed = folder_state("site")
    env = {
        "PYTHONPATH": "site",
        "PYTHONDONTWRITEBYTECODE": 1,
        "HOME": None,
        "NUMBA_CACHE_DIR": None,
        # No user can make a folder inside a file.
        "XDG_CACHE_HOME": Path("scene.tif").absolute(),
    }
    made = process.map("apply", old.model_path, "scene.tif", env=env)
    assert_same(made.codes, old.codes)
    assert made.notes == "" and folder_state("site") == installed


def test_only_the_first_run_says_that_it_compiles(process, land, tmp_path):
    said = []
    for _ in range(2):
        process.map("kmeans", "scene.tif", "--json", env={"NUMBA_CACHE_DIR": tmp_path / "fresh"})
        said.append((process.compiled, process.coded_compiling))
    assert said == [(1, True), (0, False)]


def test_a_file_that_ends_early_is_no_interruption(cli, land, monkeypatch):
    def cut_short(*_):
        raise EOFError("Ran out of input")

    monkeypatch.setattr("rsclust.api.run_command", cut_short)
    result = cli("info", "scene.tif", "--json")
    assert (result.status, result.json["error"]["code"]) == (2, "broken-file")
