"""Python says what the commands say, and no option is dropped in silence."""

import warnings
from pathlib import Path

import pytest
from support import radar
from support.rasters import assert_same, cut_at, placement, read, write
from support.surveys import counted, pixels_by_code, points, squares
from support.tiles import cut

import rsclust


def warned(call, words):
    """The call's result, and the text of its one RsclustWarning with these words."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    found = [entry for entry in caught if words in str(entry.message)]
    assert len(found) == 1, [str(entry.message) for entry in caught]
    assert issubclass(found[0].category, rsclust.RsclustWarning)
    return result, str(found[0].message)


def test_fit_warns_of_classes_that_it_leaves_unmapped(land):
    model, text = warned(
        lambda: rsclust.fit(land.pixels, rsclust.KMeans(classes=2), training=land.truth),
        "No cluster voted",
    )
    assert text in model.notes


@pytest.mark.parametrize("kind", ["array", "path", "memberships"])
def test_predict_warns_of_unlike_imagery(land, kind):
    model = rsclust.fit("scene.tif", rsclust.KMeans(classes=4))
    hazy = write("hazy.tif", land.pixels + 700) if kind == "path" else land.pixels + 700
    result, text = warned(
        lambda: rsclust.predict(model, hazy, memberships=kind == "memberships"), "Poor fit"
    )
    assert text in result.notes


def test_a_mere_note_is_returned_and_not_warned(land):
    land.pixels[:, :4] = 0
    with warnings.catch_warnings():
        warnings.simplefilter("error", rsclust.RsclustWarning)
        model = rsclust.fit(land.pixels, rsclust.KMeans(classes=4))
        codes = rsclust.predict(model, land.pixels)
    assert any("384 pixels" in note for note in codes.notes)


def test_functions_that_write_files_warn_too(cli, land):
    model = cli.map("kmeans", "scene.tif", "-k", 4).model_path
    write("hazy.tif", land.pixels + 700)
    for output in (rsclust.Output(output="out.tif"), rsclust.Output(out_dir="maps")):
        report, text = warned(lambda to=output: rsclust.apply(model, "hazy.tif", to), "Poor fit")
        assert text in report.warnings and text in report.notes


def test_a_failed_tile_is_a_warning(land):
    cut(land.pixels, 36, 48)
    Path("tiles/bad.tif").write_text("damaged")
    report, _ = warned(
        lambda: rsclust.classify(
            "tiles", rsclust.KMeans(classes=4), rsclust.Output(out_dir="maps")
        ),
        "bad.tif",
    )
    assert [tile.output for tile in report.tiles if tile.status == "failed"] == ["bad.tif"]


@pytest.mark.parametrize("reference", ["points.csv", "training.gpkg", "part.tif"])
def test_predicted_codes_are_assessed_against_labels_on_the_ground(cli, land, reference):
    points(land.truth)
    squares(land.truth)
    write("part.tif", land.truth[20:, 30:], transform=cut_at(20, 30), nodata=0)
    field = rsclust.Assessing(class_field="cover" if reference.endswith("gpkg") else None)
    made = cli.map("kmeans", "scene.tif", "-k", 3)
    expected = rsclust.assess(made.path, reference, field)
    found = rsclust.assess(rsclust.predict(made.model_path, "scene.tif"), reference, field)
    assert found.matrix == expected.matrix and 0.5 < found.overall_accuracy < 1
    assert found.mapped_ha == pytest.approx(expected.mapped_ha)


def test_a_models_path_may_start_with_a_tilde(land, monkeypatch):
    Path("home").mkdir()
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(Path("home").absolute()))
    model = rsclust.fit("scene.tif", rsclust.KMeans(classes=4))
    codes = rsclust.predict(model, "scene.tif")
    rsclust.save_model(model, "~/m.json")
    assert Path("home/m.json").exists()
    assert_same(rsclust.predict(rsclust.load_model("~/m.json"), "scene.tif"), codes)
    assert_same(rsclust.predict("~/m.json", "scene.tif"), codes)
    rsclust.apply("~/m.json", "scene.tif", rsclust.Output(output="~/m.tif"))
    assert_same(read("home/m.tif")[0], codes)


@pytest.mark.parametrize(
    "line", ["wishart --method h-alpha --looks 2x2", "kmeans -k 3 --looks 4x1"]
)
def test_a_model_remembers_its_looks(cli, line):
    scene = radar.polsar_source("radar")
    made = cli.map(*line.split(), scene)
    again = cli.map("apply", made.model_path, scene)
    assert placement(again.path) == placement(made.path)
    assert_same(again.codes, made.codes)
    cli.ok("apply", made.model_path, scene, "--out-dir", "maps")
    assert_same(read("maps/radar.tif")[0], made.codes)
    assert_same(rsclust.predict(made.model_path, scene), made.codes)


def test_info_counts_a_map_within_the_area(cli, land):
    made = cli.map("kmeans", "scene.tif", "-k", 4)
    found = cli.ok("info", made.path, "--aoi", "500300,5599100,501500,5600000", "--json").json
    assert pixels_by_code(found) == counted(made.codes[:30, 10:50])
    assert sum(entry["area_ha"] for entry in found["classes"]) == pytest.approx(108, rel=0.01)


@pytest.mark.parametrize("command", ["wishart", "decompose"])
def test_resolution_is_refused_on_polsar(cli, command):
    folder = radar.write_polsarpro("T3", radar.simulate())
    cli.fails(command, folder, "--resolution", 60, "-o", "out.tif", saying="--resolution")


@pytest.mark.parametrize("where", ["-o out.tif", "--window 3 -o out.tif", "--out-dir maps"])
def test_a_speckle_filter_is_refused_on_optical_bands(cli, land, where):
    cli.fails("kmeans", "scene.tif", "--filter", "refined-lee", *where.split(), saying="--filter")


def test_a_matrix_is_refused_on_an_array():
    pixels = radar.stacked(radar.simulate())
    reading = rsclust.Reading(matrix="T3")
    with pytest.raises(rsclust.InputError, match="matrix"):
        rsclust.fit(pixels, rsclust.KMeans(classes=3), reading)
