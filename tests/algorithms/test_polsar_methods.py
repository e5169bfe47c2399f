"""The Wishart classifiers and the decompositions on simulated scenes."""

import numpy as np
import pytest
import rasterio
from scipy.ndimage import maximum_filter, minimum_filter
from support import ROOT
from support.radar import HOLE, TRUTH, polsar_source, simulate, stacked, write_polsarpro
from support.rasters import assert_same, class_names, read, write

MECHANISMS = np.array(["", "surface", "volume", "dihedral"])
PURE = (maximum_filter(TRUTH, 5) == minimum_filter(TRUTH, 5)) & ~HOLE
METHODS = [
    *(f"--variant {variant}" for variant in (1, 2, 3, 4)),
    *(f"--method {method}" for method in ("h-alpha", "h-a-alpha", "freeman")),
    "--subclasses 3,2,2",
    "--filter refined-lee --enl 4",
    "-k 5",
    "--training labels.tif",
]
OUT = ("-o", "out.tif")


@pytest.fixture
def scene():
    write("labels.tif", np.where(PURE, TRUTH, 0), nodata=0)
    return polsar_source("T3")


def mechanisms_of(found):
    names = class_names(found.path)
    return np.array([names.get(code, "").split(" ")[0] for code in range(256)])[found.codes]


@pytest.mark.parametrize("method", METHODS)
def test_each_method_finds_the_covers_and_its_model_repeats_the_map(cli, scene, method):
    found = cli.map("wishart", scene, *method.split())
    if "training" in method:
        assert (found.codes == TRUTH)[PURE].mean() > 0.99
    else:
        assert (mechanisms_of(found) == MECHANISMS[TRUTH])[PURE].mean() > 0.98
    assert_same(found.codes == 0, HOLE)
    applied = cli.map("apply", found.model_path, scene, "--membership", "shares.tif")
    assert_same(applied.codes, found.codes)
    assert class_names(applied.path) == class_names(found.path)
    np.testing.assert_allclose(read("shares.tif").sum(axis=0)[~HOLE], 1, atol=1e-5)


@pytest.mark.parametrize(
    "line",
    [
        "wishart --sample-size 2000",
        "wishart --method h-a-alpha --filter refined-lee --sample-size 2000",
        "decompose --window 9",
        "decompose --method freeman --filter refined-lee --looks 2x1",
    ],
)
def test_blocks_leave_no_seams(cli, scene, line):
    expected = read(cli.map(*line.split(), scene, "--threads", 1).path)
    for size in (16, 23, 70):
        assert_same(read(cli.map(*line.split(), scene, "--block-size", size).path), expected)


def test_six_classes_are_numbered_and_coloured_by_mechanism(cli, scene):
    found = cli.map("wishart", scene)
    names = [name.split()[0] for name in class_names(found.path).values()]
    assert names[-6:] == ["surface"] * 2 + ["volume"] * 3 + ["dihedral"]
    with rasterio.open(found.path) as dataset:
        colours = dataset.colormap(1)
    assert [np.argmax(colours[code][:3]) for code in range(1, 7)] == [2, 2, 1, 1, 1, 0]
    page = found.path.with_suffix(".report.html").read_text("utf-8")
    assert "H/alpha plane" in page and "Pauli" in page


@pytest.mark.parametrize("method", METHODS[:7])
def test_an_all_sea_crop_has_only_surface_classes(cli, method):
    sea = write_polsarpro("sea", simulate(truth=np.ones((40, 50), int)))
    found = cli.map("wishart", sea, *method.split())
    assert set(mechanisms_of(found).ravel()) == {"surface"}
    assert ("fewer classes" in found.notes) == ("variant" in method)


@pytest.mark.parametrize("method", [*METHODS[:7], "-k 3"])
@pytest.mark.parametrize("diagonal", [(1, 0, 0), (2, 1, 1)])
def test_a_constant_scene_is_one_class(cli, method, diagonal):
    pixels = np.zeros((9, 12, 12), "float32")
    pixels[[0, 5, 8]] = np.reshape(diagonal, (3, 1, 1))
    found = cli.map(
        "wishart", write("flat.tif", pixels), "--matrix", "t3", "--window", 1, *method.split()
    )
    assert len(np.unique(found.codes)) == 1 and found.codes.all()


@pytest.mark.parametrize("factor", [2.0**-40, 2.0**40])
@pytest.mark.parametrize("method", ["--variant 2", "--method freeman --filter refined-lee"])
def test_calibration_does_not_change_the_map(cli, method, factor):
    pixels = stacked(simulate())
    plain, scaled = (
        cli.map("wishart", write("in.tif", values), "--matrix", "t3", *method.split()).codes
        for values in (pixels, pixels * np.float32(factor))
    )
    assert (plain == scaled).mean() > 0.995


def test_dual_pol(cli, scene):
    c2 = write_polsarpro("C2", simulate("C2"), polar_type="pp1")
    supervised = cli.map("wishart", c2, "--training", "labels.tif")
    assert (supervised.codes == TRUTH)[PURE].mean() > 0.99
    clusters = cli.map("wishart", c2, "-k", 3, "--filter", "refined-lee")
    assert (clusters.codes == TRUTH)[PURE].mean() > 0.95
    assert_same(cli.map("apply", clusters.model_path, c2).codes, clusters.codes)
    for method in ("gmm", "h-alpha", "h-a-alpha", "freeman"):
        cli.fails("wishart", c2, "--method", method, *OUT, saying=["quad-pol", "supervised", "-k"])
    cli.fails("apply", clusters.model_path, scene, *OUT, saying=["T3", "C2"])
    other = write_polsarpro("VV", simulate("C2"), polar_type="pp2")
    cli.fails("apply", clusters.model_path, other, *OUT, saying=["VV/VH", "HH/HV"])


def test_options_that_make_no_sense_are_refused(cli, scene):
    cli.fails("wishart", scene, "--method", "supervised", *OUT, saying="--training")
    cli.fails("wishart", scene, "--method", "freeman", "-k", 91, *OUT, saying="-k")
    cli.fails("wishart", scene, "--subclasses", "2,0,1", *OUT, saying="--subclasses")
    cli.fails("decompose", scene, "--window", 4, *OUT, saying="--window")
    cli.fails("decompose", "labels.tif", *OUT, saying="labels.tif")


@pytest.mark.parametrize(
    ("method", "names"),
    [("h-a-alpha", ("H", "A", "alpha")), ("freeman", ("surface", "volume", "dihedral"))],
)
def test_decompositions_name_their_bands(cli, scene, method, names):
    with rasterio.open(cli.map("decompose", scene, "--method", method).path) as dataset:
        assert dataset.descriptions == names


def test_the_sample_folder_matches_its_truth(cli):
    samples = ROOT / "sample_data"
    found = cli.map("wishart", samples / "T3", "--reference", samples / "radar_truth.tif")
    assert len(np.unique(found.codes)) == 6
    assert found.report["accuracy"]["overall_accuracy"] > 0.8
