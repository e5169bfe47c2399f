"""A script can decide from exit statuses and codes alone."""

import json
import pickle
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import products, released_020
from support.driver import Driver, commands
from support.rasters import cut_at, landscape, write
from support.runners import command_line
from support.server import serving
from support.tiles import records, report, wait_until

import rsclust
from rsclust.core import errors
from rsclust.run.ledger import claim_folder

KMEANS = "kmeans", "-k", 4
BATCH = *KMEANS, "tiles", "--out-dir", "maps", "--resume", "--json"
CLOUD = 1 << 3


def failure(result):
    """The status and code of a run that printed nothing but its failure."""
    assert list(result.json) == ["error"] and list(result.json["error"]) == ["code", "message"]
    return result.status, result.json["error"]["code"]


def said(document):
    return {(message["level"], message["code"]) for message in document.get("messages", [])}


def arrive(day, qa=products.CLEAR):
    folder = products.landsat(
        products.ground()[0], date=f"2023061{day}", qa=qa, transform=cut_at(48 * day, 0)
    )
    Path("tiles").mkdir(exist_ok=True)
    return Path(shutil.move(folder, "tiles"))


def cut_short(path):
    Path(path).write_bytes(Path(path).read_bytes()[:300])


def whole_broken_and_unmasked():
    arrive(0)
    cut_short(products.file_of(arrive(1), "B4.TIF"))
    products.file_of(arrive(2), "QA_PIXEL.TIF").unlink()


@pytest.mark.parametrize(
    ("line", "code"),
    [
        ("kmeans absent.tif -o map.tif", "missing-input"),
        ("kmeans empty -o map.tif", "missing-input"),
        ("kmeans empty --out-dir maps", "missing-input"),
        ("apply absent.json scene.tif -o map.tif", "missing-input"),
        ("maxlik scene.tif --training absent.gpkg -o map.tif", "missing-input"),
        ("kmeans scene.tif --config absent.toml", "missing-input"),
        ("kmeans cut.tif -o map.tif", "broken-file"),
        ("maxlik scene.tif --training junk.gpkg -o map.tif", "broken-file"),
        ("kmeans blank.tif -o map.tif", "no-valid-pixels"),
        ("kmeans scene.tif --aoi 1,1,2,2 -o map.tif", "outside-area"),
        ("kmeans scene.tif --bands 9 -o map.tif", "band-missing"),
        ("kmeans scene.tif -o junk.tif --overwrite", "output-protected"),
        ("kmeans scene.tif -k 0 -o map.tif", "bad-option"),
        ("kmeans scene.tif -k many -o map.tif", "bad-option"),
        ("kmeans scene.tif --unknown", "bad-option"),
        ("kmeans", "bad-option"),
        ("unknown scene.tif", "bad-option"),
        ("kmeans scene.tif --config junk.toml", "bad-config"),
    ],
)
def test_bad_input_is_told_by_its_code(cli, land, line, code):
    Path("empty").mkdir()
    cut_short(shutil.copy("scene.tif", "cut.tif"))
    write("blank.tif", np.zeros_like(land.pixels), nodata=0)
    for suffix in ("gpkg", "tif", "toml"):
        Path(f"junk.{suffix}").write_text("a user's words")
    assert failure(cli.fails(*line.split(), "--json", saying=[])) == (2, code)


@pytest.mark.parametrize(("key", "code"), [("k = 4", "missing-input"), ("kk = 4", "bad-config")])
def test_a_config_can_ask_for_json(cli, key, code):
    Path("run.toml").write_text(f"[kmeans]\n{key}\njson = true\n")
    assert failure(cli("kmeans", "absent.tif", "-o", "m.tif", "--config", "run.toml")) == (2, code)


def test_a_value_that_looks_like_the_flag_asks_for_nothing(cli):
    assert cli("kmeans", "absent.tif", "-o", "m.tif", "--bands", "--json")[:2] == (2, "")


@pytest.mark.parametrize(
    ("status", "code"), [(503, "server-busy"), (403, "access-denied"), (404, "missing-input")]
)
def test_a_servers_refusals_differ_and_show_no_secret(cli, land, monkeypatch, status, code):
    monkeypatch.setenv("GDAL_HTTP_MAX_RETRY", "0")
    with serving(".", fail_every=1, failure=status) as host:
        result = cli(*KMEANS, f"http://{host}/scene.tif?sig=s3cr3t", "-o", "map.tif", "--json")
    assert failure(result) == (2, code) and "s3cr3t" not in result.stdout


def test_a_locked_folder_is_told(cli):
    arrive(0)
    with claim_folder("maps"):
        assert failure(cli(*BATCH)) == (1, "locked")


@pytest.mark.parametrize(
    ("fault", "code"),
    [("KeyError", "unexpected"), ("MemoryError", "out-of-memory"), ("OSError", "system-error")],
)
def test_any_exception_is_answered(fault, code):
    *python, program, _ = command_line(["info"])
    failing = f"def fail(*_): raise {fault}\nimport rsclust.api as api; api.run_command = fail\n"
    words = [*python, failing + program, "info", "scene.tif", "--json"]
    done = subprocess.run(words, capture_output=True, text=True)
    assert (done.returncode, json.loads(done.stdout)["error"]["code"]) == (1, code)
    assert ("Traceback" in done.stderr) == (code == "unexpected")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["int", "term"])
def test_a_stopped_run_is_answered(number):
    write("noisy.tif", landscape((500, 500), noise=400).pixels)
    line = "fuzzy-kmeans noisy.tif -k 60 --movement-threshold 0 -o map.tif --json"
    with subprocess.Popen(command_line(line.split()), stdout=subprocess.PIPE) as run:
        wait_until(lambda: list(Path().glob(".*.partial/files")), run)
        run.send_signal(number)
        answer = json.loads(run.communicate()[0])
    assert (run.returncode, answer["error"]["code"]) == (128 + number, "interrupted")


@commands()
def test_a_report_has_a_coded_message_for_each_line_on_stderr(cli, name):
    result = Driver(cli, name).run("--json")
    messages = result.json["messages"]
    assert [f"{m['level'].title()}: {m['text']}" for m in messages] == result.stderr.splitlines()
    assert errors.UNCODED not in {message["code"] for message in messages}


def test_a_batchs_tiles_keep_their_codes_until_they_are_mended(cli):
    _, broken, _, early = arrive(0), arrive(1), arrive(2, qa=CLOUD), arrive(3)
    band, mask = products.file_of(broken, "B4.TIF"), products.file_of(early, "QA_PIXEL.TIF")
    shutil.copy(band, "band")
    cut_short(band)
    shutil.move(mask, "mask")
    read, unmasked = ("note", "product-read"), ("warning", "mask-missing")
    for _ in range(2):
        result = cli(*BATCH)
        tiles = result.json["tiles"]
        assert [tile.get("error_code") for tile in tiles] == [None, "broken-file", None, None]
        assert [said(tile) - {read} for tile in tiles] == [
            *[set()] * 2,
            {("note", "no-valid-pixels")},
            {unmasked},
        ]
        assert result.status == 1 and said(result.json) >= {unmasked, ("error", "broken-file")}
        assert result.json["messages"] == report()["messages"]
    assert result.json["written"] == 0 and "Warning" not in result.stderr
    shutil.move("band", band)
    shutil.move("mask", mask)
    assert said(cli.ok(*BATCH).json) == {read, ("note", "no-valid-pixels")}


def test_the_warnings_of_a_fit_and_of_labels_keep_their_codes(cli, land):
    write("tiles/a.tif", land.pixels)
    write("one.tif", (land.truth == 1).astype("u1"), nodata=0)
    write("reference.tif", land.truth)
    words = "maxlik", *BATCH[3:], "--training", "one.tif", "--reference", "reference.tif"
    first, again = (said(cli.ok(*words).json) for _ in range(2))
    assert first == again >= {("warning", "one-class"), ("note", "nodata-assumed")}


def test_a_merged_note_says_whose_figure_it_quotes(cli, land):
    for row, (name, fill) in enumerate({"a": -9999, "b": -32768, "c": -9999}.items()):
        pixels = land.pixels.astype("i2")
        pixels[:, :9] = fill
        write(f"tiles/{name}.tif", pixels, transform=cut_at(100 * row, 0))
    (merged,) = (note for note in cli.ok(*BATCH).json["notes"] if "undeclared fill" in note)
    assert "-9999" in merged and "(so for a.tif; " in merged and "3 of 3 tiles" in merged
    assert "-32768" in records()["b.tif"]["messages"][0]["text"]


def test_notes_that_a_release_stored_are_uncoded_and_stay_apart(cli):
    released_020.restore()
    old = json.loads(Path("kmeans/report.json").read_bytes())
    for tile in old["tiles"]:
        tile["notes"], tile["warnings"] = ["It is odd.", "It is wrong."], ["It is wrong."]
    old["tiles"][1]["notes"][0] = "It is unusual."
    Path("kmeans/report.json").write_text(json.dumps(old))
    messages = cli.ok(*released_020.batch("kmeans"), "--resume", "--json").json["messages"]
    uncoded = {m["text"].split(" (")[0]: m["level"] for m in messages if m["code"] == "uncoded"}
    assert uncoded == {"It is unusual.": "note", "It is odd.": "note", "It is wrong.": "warning"}


def test_codes_come_back_from_a_cluster(cli, cluster):
    whole_broken_and_unmasked()
    result = cli(*BATCH, "--scheduler", cluster.scheduler_address)
    assert said(result.json) >= {("error", "broken-file"), ("warning", "mask-missing")}


def test_python_gets_the_same_codes():
    with pytest.raises(rsclust.InputError) as raised:
        rsclust.info("absent.tif")
    assert raised.value.code == "missing-input"
    whole_broken_and_unmasked()
    with pytest.warns(rsclust.RsclustWarning) as caught:
        made = rsclust.classify("tiles", rsclust.KMeans(classes=4), rsclust.Output(out_dir="maps"))
    warned = [pickle.loads(pickle.dumps(entry.message)) for entry in caught]
    assert [entry.code for entry in warned] == ["mask-missing", "broken-file"]
    assert [note.code for note in made.notes] == ["product-read", "mask-missing"]
    assert [message.code for message in made.messages][1:] == ["mask-missing", "broken-file"]


@pytest.mark.parametrize("status", [None, 401, 404, 429])
def test_an_error_keeps_its_code_through_pickling_and_rewording(status):
    error = errors.remote_failure("It failed.", status)
    reworded = errors.InputError.of(error.note.reworded("So it failed."))
    assert {pickle.loads(pickle.dumps(own)).code for own in (error, reworded)} == {error.code}
