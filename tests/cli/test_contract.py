"""What every command promises. Commands are discovered: a new one fails until USES can drive it."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
import rasterio
from support.driver import HOLE, USES, Driver, commands, flags, labels
from support.rasters import (
    assert_same,
    class_names,
    placement,
    tiled,
)
from support.runners import ClassMap, folder_state
from support.systems import link, words_of

from rsclust.cli.main import rsclust
from rsclust.core.block import trim
from rsclust.model.file import load_model
from rsclust.settings.methods import METHODS


@pytest.fixture
def driver(cli, name):
    return Driver(cli, name)


def test_every_method_is_a_command_and_every_command_has_a_use():
    assert set(METHODS) <= set(rsclust.commands) == set(USES)


@commands()
def test_help_has_an_example_that_uses_real_options(cli, name):
    assert name in cli.ok("--help").stdout
    text = cli.ok(name, "--help").stdout
    examples = re.findall(rf"^ +rsclust {name} .*", text.partition("Example")[2], re.MULTILINE)
    assert examples
    assert {word for word in " ".join(examples).split() if re.match("-+[a-z]", word)} <= flags(name)


@commands()
def test_quiet_prints_nothing(driver):
    assert driver.run("--quiet") == (0, "", "")


@commands()
def test_json_is_one_document(driver):
    document = driver.run("--json").json
    assert isinstance(document, dict) and document


@commands()
def test_missing_input_is_one_sentence(cli, driver):
    cli.fails(*driver.words(source="absent.tif"), saying="absent.tif")


@commands()
def test_result_is_repeatable_for_any_threads_and_blocks(driver, name):
    expected = driver.outcome("first")
    variants = [(), ("--threads", 1), ("--threads", 8), ("--block-size", 16), ("--block-size", 37)]
    for number, options in enumerate(variants):
        if not options or options[0] in flags(name):
            assert driver.outcome(f"run{number}", *options) == expected, options


@commands("map", "raster")
def test_file_layout_changes_nothing(driver):
    expected = driver.outcome("first")
    for number, layout in enumerate(
        [tiled(16), tiled(64), {"blockysize": 1, "interleave": "band"}]
    ):
        source = driver.use.source(f"layout{number}", **layout)
        assert driver.outcome(f"run{number}", source=source) == expected, layout


@commands("map", "raster")
def test_output_keeps_place_and_nodata(driver):
    driver.run()
    assert placement("out.tif") == placement(labels())
    with rasterio.open("out.tif") as dataset:
        assert dataset.profile["tiled"] and dataset.compression
        assert_same(dataset.read_masks(1) == 0, HOLE)


@commands("map")
def test_map_has_a_colour_and_a_name_for_every_class(driver):
    driver.run()
    with rasterio.open("out.tif") as dataset:
        assert dataset.dtypes == ("uint8",)
        codes, palette = set(dataset.read(1)[~HOLE].tolist()), dataset.colormap(1)
    assert len({palette[code] for code in codes}) == len(codes) > 1
    assert codes <= set(class_names("out.tif"))


@commands(*{use.writes for use in USES.values()} - {None})
def test_nothing_is_replaced_without_overwrite(cli, driver):
    output = driver.output("out")
    output.write_text("precious")
    cli.fails(*driver.words(), "--overwrite", saying=[output.name, "not written here by rsclust"])
    output.unlink()
    driver.run()
    before = output.stat()
    cli.fails(*driver.words(), saying=[output.name, "add --overwrite"])
    driver.run("--overwrite")
    assert not os.path.samestat(output.stat(), before)
    assert not [path for path in folder_state() if path.name.startswith(".")]


@commands("map", "raster")
def test_an_input_is_never_replaced(cli, driver):
    target = driver.input if driver.input.is_file() else min(driver.input.iterdir())
    link("out.tif", target)
    cli.fails(*driver.words(), "--overwrite", saying="input")


@pytest.mark.parametrize("name", METHODS)
def test_saved_model_repeats_the_map_and_any_crop_of_it(cli, driver):
    driver.run()
    fitted = ClassMap(Path("out.tif"))
    again = cli.map("apply", fitted.model_path, driver.input)
    assert_same(again.codes, fitted.codes)
    assert class_names(again.path) == class_names(fitted.path)
    part = np.s_[5:58, 13:80]
    crop = cli.map("apply", fitted.model_path, driver.use.source("crop", part))
    # A filter's window finds less data along the crop's border.
    halo = load_model(str(fitted.model_path)).halo
    assert_same(trim(crop.codes, halo), trim(fitted.codes[part], halo))
    assert cli.ok("info", fitted.model_path, "--json").json["id"] == fitted.report["model_id"]


@pytest.mark.parametrize("name", METHODS)
def test_report_counts_the_map_and_its_command_repeats_it(cli, driver):
    printed, made = driver.run("--json").json, ClassMap(Path("out.tif"))
    assert printed == made.report
    codes = made.codes
    for entry in printed["classes"]:
        assert entry["pixels"] == (codes == entry["code"]).sum()
        assert entry["area_ha"] == pytest.approx(0.09 * entry["pixels"])
    assert sum(entry["pixels"] for entry in printed["classes"]) == (~HOLE).sum()
    cli.ok(*words_of(printed["command"])[1:], "--overwrite")
    assert_same(made.codes, codes)


def test_the_help_lists_every_command_under_one_job(cli):
    from rsclust.operations import COMMANDS, JOBS

    assert sorted(own.name for listed in JOBS.values() for own in listed) == sorted(COMMANDS)
    assert "Map from labels:\n  forest " in cli.ok("--help").stdout
