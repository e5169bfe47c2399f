"""NISAR GCOV products: imitations written by h5py, and one that isce3 made."""

import gzip
from itertools import combinations_with_replacement
from pathlib import Path

import h5py
import numpy as np
import pytest
import rasterio
from support import radar
from support.rasters import CRS, TRANSFORM, placement, read, write
from support.systems import WINDOWS

import rsclust
from rsclust.readers.find import find_sources
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.settings.reading import Reading

GROUP = "/science/LSAR/GCOV/grids/frequencyA"
HH, HV, VV = radar.channels(np.array([radar.pauli_vectors(seed=seed) for seed in range(4)]))
VH = HV + 0.02 * np.random.default_rng(9).normal(size=(*HV.shape, 2)) @ [1, 1j]
QUAD = {"HH": HH, "HV": HV, "VH": VH, "VV": VV}
SYMMETRISED = {"HH": HH, "HV": (HV + VH) / 2, "VV": VV}
ERROR = np.exp(-1j * np.radians(59))
PROVISIONAL = QUAD | {"HV": HV * ERROR, "VV": VV * ERROR}
# Two subswaths, a partly focused stripe and a corner outside. All of them hold values.
MASK = np.ones(radar.SHAPE, "uint8")
MASK[:, 50:], MASK[:, 48:50], MASK[:8, :12] = 2, 0, 255
EMPTY = np.zeros(radar.SHAPE, bool)
EMPTY[60:62, 70:80] = True
VALID = np.isin(MASK, (1, 2)) & ~EMPTY


def gcov(path, channels=QUAD, crossed=True, group=GROUP, mask=MASK, anywhere=False):
    if WINDOWS and crossed and len(channels) > 2 and not anywhere:
        pytest.skip("rasterio's Windows wheels read no complex netCDF layer")
    layers = {"numberOfLooks": np.full(radar.SHAPE, 4, "f4")}
    layers |= {} if mask is None else {"mask": mask}
    for a, b in combinations_with_replacement(channels, 2):
        term = np.where(EMPTY, np.nan, (channels[a] * channels[b].conj()).mean(axis=0))
        if a == b or crossed:
            layers[a + b] = term.real.astype("f4") if a == b else term.astype("c8")
    Path(path).parent.mkdir(exist_ok=True)
    with h5py.File(path, "a") as file:
        grids, (height, width) = file.create_group(group), radar.SHAPE
        grids["yCoordinates"] = TRANSFORM.f + TRANSFORM.e * (np.arange(height) + 0.5)
        grids["xCoordinates"] = TRANSFORM.c + TRANSFORM.a * (np.arange(width) + 0.5)
        for axis in "yx":
            grids[f"{axis}Coordinates"].make_scale()
            grids[f"{axis}Coordinates"].attrs["standard_name"] = f"projection_{axis}_coordinate"
        crs = rasterio.CRS.from_user_input(CRS)
        grids["projection"] = np.uint32(crs.to_epsg())
        grids["projection"].attrs["spatial_ref"] = np.bytes_(crs.to_wkt())
        for name, values in layers.items():
            layer = grids.create_dataset(name, data=values, chunks=(32, 32), compression="gzip")
            layer.attrs["grid_mapping"] = np.bytes_("projection")
            for dimension, axis in zip(layer.dims, "yx", strict=True):
                dimension.attach_scale(grids[f"{axis}Coordinates"])
    return path


def opened(path, **options):
    with open_scene(find_sources(path), Request(Reading(**options))) as scene:
        return scene, scene.read(scene.grid.window)


def coherency():
    """T3 straight from the echoes, so by another road than the reader's."""
    pauli = np.stack([HH + VV, HH - VV, HV + VH], axis=-1) / np.sqrt(2)
    return radar.elements_of(radar.outer(pauli).mean(axis=0))


def as_geotiff():
    planes = np.where(VALID, radar.stacked(coherency()), np.nan).astype("f4")
    return write("t3.tif", planes, names=list(coherency()))


@pytest.mark.parametrize(
    ("channels", "options"),
    [(QUAD, {}), (SYMMETRISED, {"matrix": "C3"}), (PROVISIONAL, {"phase_correction": 59})],
)
def test_the_matrix_is_that_of_the_echoes(channels, options):
    _, block = opened(gcov("a.h5", channels), **options)
    assert np.array_equal(block.valid, VALID)
    wanted = radar.stacked(coherency())
    np.testing.assert_allclose(block.pixels[:, VALID], wanted[:, VALID], atol=2e-6)


@pytest.mark.parametrize(
    "line", ["wishart", "wishart --looks 2x2", "decompose", "kmeans -k 3 --aoi {box}"]
)
def test_commands_give_what_they_give_for_a_t3_geotiff(cli, line):
    box = ",".join(map(str, [*TRANSFORM * (2, 60), *TRANSFORM * (80, 1)]))
    words = line.format(box=box).split()
    ours, plain = (cli.map(*words, path).path for path in (gcov("a b.h5"), as_geotiff()))
    assert placement(ours) == placement(plain)
    assert np.isclose(read(ours), read(plain), atol=1e-3, equal_nan=True).mean() > 0.999


def test_a_model_remembers_the_phase_correction(cli):
    good, turned = gcov("good.h5"), gcov("turned.h5", PROVISIONAL)
    fitted = cli.map("wishart", turned, "-k", 6, "--phase-correction", 59)
    again = cli.map("apply", fitted.model_path, turned)
    assert "corrected by 59 degrees" in again.notes
    assert np.array_equal(again.codes, fitted.codes)
    off = ["--phase-correction", 0, "--allow-poor-fit"]
    for same in ([good, *off], [as_geotiff()]):
        assert (cli.map("apply", fitted.model_path, *same).codes == fitted.codes).mean() > 0.999
    assert (cli.map("apply", fitted.model_path, turned, *off).codes == fitted.codes).mean() < 0.99
    averaged = gcov("averaged.h5", SYMMETRISED)
    cli.fails("apply", fitted.model_path, averaged, "-o", "x.tif", saying="--phase-correction 0")


def test_a_batch_and_python_give_the_map_of_one_scene(cli):
    one = cli.map("wishart", gcov("in/a.h5", PROVISIONAL), "--phase-correction", 59)
    with h5py.File("in/NISAR_a_QA_STATS.h5", "w") as file:
        file["science/LSAR/QA/data/a"] = file["science/LSAR/QA/data/b"] = np.ones((4, 4))
    cli.ok("wishart", "in", "--out-dir", "maps", "--phase-correction", 59)
    assert np.array_equal(read("maps/a.tif")[0], one.codes)
    gcov("in/b.h5", PROVISIONAL)
    cli.ok("apply", one.model_path, "in", "--out-dir", "applied")
    assert np.array_equal(read("applied/b.tif")[0], one.codes)
    rsclust.classify(
        "in/a.h5",
        rsclust.WishartMethod(),
        Reading(phase_correction=59),
        rsclust.Output(output="py.tif"),
    )
    assert np.array_equal(read("py.tif")[0], one.codes)


def test_info_names_the_product_and_the_correction(cli):
    result = cli.ok("info", gcov("a.h5"))
    for text in ("NISAR GCOV, L-band frequency A", "C3", "--phase-correction 59"):
        assert text in result.stdout + result.stderr


@pytest.mark.parametrize("names", [["HH", "HV"], ["VV", "VH"], ["HH"], ["HH", "HV", "VV", "VH"]])
def test_powers_are_named_bands(names):
    scene, block = opened(gcov("a.h5", {name: QUAD[name] for name in names}, crossed=False))
    assert [band.name for band in scene.bands] == names
    assert np.array_equal(block.valid, VALID)
    wanted = np.array([(abs(QUAD[name]) ** 2).mean(axis=0) for name in names])
    np.testing.assert_allclose(block.pixels[:, VALID], wanted[:, VALID], rtol=1e-6)


@pytest.mark.parametrize("method", ["kmeans", "wishart"])
def test_powers_are_mapped_as_backscatter(cli, method):
    names = ["HH", "HV"]
    path = gcov("a.h5", {name: QUAD[name] for name in names}, crossed=False)
    powers = np.where(VALID, opened(path)[1].pixels, np.nan).astype("float32")
    expected = cli.map(method, write("a.tif", powers, names=names), "--radar", "power", "-k", 3)
    assert np.array_equal(cli.map(method, path, "-k", 3).codes, expected.codes)


def test_a_dual_pol_model_takes_its_powers_from_a_quad_pol_product(cli):
    dual, quad = gcov("dual.h5", {"HH": HH, "HV": HV}, crossed=False), gcov("quad.h5")
    fitted = cli.map("kmeans", dual, "-k", 3, "--looks", "2x2")
    assert fitted.codes.shape == (36, 48)
    assert np.array_equal(cli.map("apply", fitted.model_path, quad).codes, fitted.codes)
    chosen = cli.map("kmeans", quad, "-k", 3, "--looks", "2x2", "--bands", "HH,HV")
    assert np.array_equal(chosen.codes, fitted.codes)
    cli.fails("apply", cli.map("wishart", quad).model_path, dual, "-o", "x.tif", saying="matrix")


def test_frequency_b_is_read_only_without_a_and_a_missing_mask_is_told():
    path = gcov("a.h5", {"VV": VV}, group=GROUP[:-1] + "B", mask=None)
    scene, block = opened(path)
    assert scene.bands[0].name == "VV"
    assert np.array_equal(block.valid, ~EMPTY)
    assert any("no mask" in note for note in scene.notes)
    scene, _ = opened(gcov(path, {"HH": HH}))
    assert scene.bands[0].name == "HH"
    assert any("frequency B was left out" in note for note in scene.notes)


@pytest.mark.parametrize(
    ("make", "option"),
    [
        (lambda: gcov("a.h5"), "--matrix T3"),
        (lambda: gcov("a.h5"), "--resolution 60"),
        (lambda: gcov("a.h5", SYMMETRISED), "--phase-correction 59"),
        (lambda: gcov("a.h5", crossed=False), "--phase-correction 59"),
        (lambda: gcov("a.h5", crossed=False), "--matrix C3"),
        (as_geotiff, "--phase-correction 59"),
    ],
)
def test_options_that_do_not_apply_are_refused(cli, make, option):
    cli.fails("kmeans", make(), *option.split(), "-o", "x.tif", saying=option.split()[0])


def test_other_types_and_cut_downloads_get_a_sentence(cli):
    slc = gcov("a.h5", group=GROUP.replace("GCOV", "GSLC"))
    cli.fails("wishart", slc, "-o", "x.tif", saying=["GSLC", "only GCOV"])
    Path("NISAR_cut.h5").write_bytes(Path(gcov("b.h5")).read_bytes()[:50_000])
    cli.fails("wishart", "NISAR_cut.h5", "-o", "x.tif", saying="truncated")


def test_the_real_rslc_gets_a_sentence(cli, real_data):
    path = next((real_data / "radar-real/nisar-format").glob("*RSLC*.h5"))
    cli.fails("wishart", path, "-o", "x.tif", saying=["RSLC product", "only GCOV"])


def test_the_gcov_of_isce3_equals_a_numpy_conversion(cli, real_data):
    packed = real_data / "radar-real/nisar-format/gcov_quad_isce3.h5.gz"
    Path("real.h5").write_bytes(gzip.decompress(packed.read_bytes()))
    with h5py.File("real.h5") as file:
        t = {name: layer[()] for name, layer in file[GROUP].items()}
    valid = np.isfinite(t["HHHH"]) & ~np.isin(t["mask"], (0, 255))
    c12, c23 = (t["HHHV"] + t["HHVH"]) / np.sqrt(2), (t["HVVV"] + t["VHVV"]) / np.sqrt(2)
    c22 = (t["HVHV"] + t["VHVH"]) / 2 + t["HVVH"].real
    rows = [t["HHHH"], c12, t["HHVV"]], [c12.conj(), c22, c23]
    c3 = np.array([*rows, [t["HHVV"].conj(), c23.conj(), t["VVVV"]]])[:, :, valid]
    pauli = np.array([[1, 0, 1], [1, 0, -1], [0, np.sqrt(2), 0]]) / np.sqrt(2)
    wanted = radar.stacked(radar.elements_of(np.einsum("ij,jkp,lk->pil", pauli, c3, pauli)))
    _, block = opened("real.h5")
    assert np.array_equal(block.valid, valid)
    assert valid.sum() > 500
    assert (abs(block.pixels[:, valid] - wanted) < 1e-6 * wanted[[0, 5, 8]].sum(axis=0)).all()
    with rasterio.open(cli.map("wishart", "real.h5").path) as made:
        assert made.crs.to_epsg() == t["projection"]
        assert made.xy(0, 0) == pytest.approx(
            (t["xCoordinates"][0], t["yCoordinates"][0]), abs=1e-3
        )
        assert np.array_equal(made.read(1) > 0, valid)


@pytest.mark.skipif(not WINDOWS, reason="elsewhere the matrix is read")
def test_a_matrix_that_cannot_be_read_is_not_mapped_from_its_powers(cli):
    cli.fails("wishart", gcov("a.h5", anywhere=True), "-o", "map.tif", saying="complex layers")
