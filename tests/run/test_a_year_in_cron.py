"""A script keeps the current map for a year, and decides from exit statuses and codes alone."""

import shutil
from pathlib import Path

import numpy as np
from support.rasters import read, write
from support.tiles import mosaic

SHAPE = 24, 24
MEANS = np.array([[0, 0], [1000, 1200], [2000, 3500], [4000, 2000]])
MASKING = ("--mask-band", "CLOUD", "--mask-keep", 0)
NIGHTLY = ("apply", "fitted.model.json", "in", "--out-dir", "current", "--resume", *MASKING)
ACTIONS = {
    "broken-file": "fetch again",
    "band-missing": "wait",
    "incomplete-product": "wait",
    "missing-input": "check the drive",
    "no-date": "rename",
    "poor-fit": "look",
}
MONTHS = {
    1: "clear", 2: "overcast", 3: "cut short", 4: "clear", 5: "before its mask", 6: "clear",
    8: "drive lost", 7: "clear", 9: "in other units", 10: "undated", 11: "mask first", 12: "clear",
}  # fmt: skip


def night(cli):
    """The status, and what is to be done about which scenes."""
    result = cli(*NIGHTLY, "--overlap", "newest", "--json", "--quiet")
    if "error" in (reply := result.json) and "tiles" not in reply:
        return result.status, {ACTIONS[reply["error"]["code"]]}
    codes = {m["code"] for m in reply["messages"] if m["level"] == "error"}
    assert codes == {tile["error_code"] for tile in reply["tiles"] if tile["status"] == "failed"}
    return result.status, {ACTIONS[code] for code in codes}


def test_a_year_of_arrivals_needs_no_message_to_be_read(cli):
    rng, shown = np.random.default_rng(0), np.zeros((2, *SHAPE), int)
    truth = rng.integers(1, 4, SHAPE, "uint8")

    def imagery(codes):
        return (np.moveaxis(MEANS[codes], -1, 0) + rng.normal(0, 20, (2, *SHAPE))).astype("uint16")

    labels = write("labels.tif", truth, nodata=0)
    scene = write("scene.tif", imagery(truth), names=["red", "nir"])
    cli.map("maxlik", scene, "--training", labels, output="fitted.tif")
    for month, event in MONTHS.items():
        truth = np.where(rng.random(SHAPE) < 0.05, rng.integers(1, 4, SHAPE), truth)
        cloud = rng.random(SHAPE) < (1 if event == "overcast" else 0.4)
        pixels = np.where(cloud, 9000, imagery(truth)).astype("uint16")
        scene, mask = (Path(f"in/farm_2024-{month:02}-15{end}.tif") for end in ("", "_CLOUD"))
        write(scene, pixels, names=["red", "nir"])
        write(mask, cloud.astype("uint8"))
        shutil.copytree("in", "whole")
        expected = None
        if event == "cut short":
            scene.write_bytes(scene.read_bytes()[:1500])
            expected = 1, {"fetch again", "wait"}  # Its mask waits for it.
        elif event == "before its mask":
            mask.unlink()
            expected = 1, {"wait"}
        elif event == "mask first":
            scene.unlink()
            expected = 1, {"wait"}
        elif event == "drive lost":
            shutil.rmtree("in")
            expected = 2, {"check the drive"}
        elif event == "in other units":
            write(scene, pixels / np.float32(10_000), names=["red", "nir"])
            expected = 1, {"look"}
        elif event == "undated":
            scene.rename("in/latest.tif")
            mask.unlink()
            expected = 2, {"rename"}
        if expected:
            assert night(cli) == expected, event
            assert (mosaic("current")[0] == shown[0]).all(), event
            Path("in/latest.tif").unlink(missing_ok=True)
            shutil.copytree("whole", "in", dirs_exist_ok=True)
        shutil.rmtree("whole")
        assert night(cli) == (0, set()), event
        newer = ~cloud & (shown[1] < (day := 20240015 + 100 * month))
        shown[0, newer], shown[1, newer] = truth[newer], day
        assert (mosaic("current")[0] == shown[0]).all(), event
        assert (read("current/mosaic.date.vrt")[0] == shown[1]).all(), event
