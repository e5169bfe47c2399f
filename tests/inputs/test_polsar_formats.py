"""Every way to store a matrix gives one map, and damaged products are refused by name."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import radar
from support.radar import (
    HOLE,
    SHAPE,
    simulate,
    stacked,
    write_geotiffs,
    write_polsarpro,
    write_snap,
)
from support.rasters import CRS, TRANSFORM, assert_same, cut_at, placement, read, tiled, write

T3 = simulate()
RAW_PAULI = ("--method", "pauli", "--window", 1)
OUT = ("-o", "out.tif")


def with_one_header():
    write_polsarpro("in", T3, order=">")
    for name in list(T3)[1:]:
        Path(f"in/{name}.bin.hdr").unlink()
    return ["in"]


FORMATS = {
    "no headers": lambda: [write_polsarpro("in", T3, header=None)],
    "no config": lambda: [write_polsarpro("in", T3, header=".hdr", config=False)],
    "config.txt": lambda: [write_polsarpro("in", T3) / "config.txt"],
    "big-endian": lambda: [write_polsarpro("in", T3, order=">")],
    "big-endian, one header": with_one_header,
    "C3": lambda: [write_polsarpro("in", simulate("C3"))],
    "dim": lambda: [write_snap("in.v1", T3)],
    "data": lambda: [write_snap("in", simulate("C3")).with_suffix(".data")],
    "GeoTIFFs": lambda: [write_geotiffs("in", T3, **tiled(32))],
    "listed GeoTIFFs": lambda: sorted(write_geotiffs("in", T3, "june_").iterdir()),
    "described bands": lambda: [write("in.tif", stacked(T3)[::-1], names=list(T3)[::-1])],
    "--matrix": lambda: [write("in.tif", stacked(simulate("C3"))), "--matrix", "c3"],
    "--bands": lambda: [
        *(write("in.tif", stacked(T3)[::-1]), "--matrix", "T3", "--bands", "9,8,7,6,5,4,3,2,1")
    ],
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_map(cli, name):
    expected = cli.map("wishart", write_polsarpro("T3", T3))
    found = cli.map("wishart", *FORMATS[name]())
    assert_same(found.codes, expected.codes)
    assert placement(found.path)[1:3] == (
        (None, TRANSFORM.identity()) if name == "no headers" else (CRS, TRANSFORM)
    )


@pytest.mark.parametrize("save", [write_polsarpro, write_geotiffs])
def test_s2_is_multilooked_as_matrices(cli, save):
    pauli = radar.pauli_vectors(radar.TRUTH.repeat(3, axis=0).repeat(2, axis=1))
    hh, hv, vv = (np.pad(channel, ((0, 2), (0, 1)), "edge") for channel in radar.channels(pauli))
    s2 = {"s11": hh, "s12": 1.2 * hv, "s21": 0.8 * hv, "s22": vv}
    save("S2", {name: plane.astype("complex64") for name, plane in s2.items()})
    t3 = radar.outer(pauli).reshape(SHAPE[0], 3, SHAPE[1], 2, 3, 3).mean(axis=(1, 3))
    write_polsarpro("T3", radar.elements_of(t3))
    found = cli.map("wishart", "S2", "--looks", "3x2")
    expected = cli.map("wishart", "T3")
    assert_same(found.codes, expected.codes)
    centres = [made.model["rule"]["wishart"]["centres"] for made in (found, expected)]
    np.testing.assert_allclose(*centres, atol=1e-6)
    assert placement(found.path)[:3] == (SHAPE, CRS, TRANSFORM * TRANSFORM.scale(2, 3))
    assert "S2" in cli.ok("info", "S2").stdout
    cli.fails("wishart", "T3", "--looks", "99x1", *OUT, saying="larger than T3")


@pytest.mark.parametrize("matrix", ["T3", "C3", "C2"])
def test_info_names_the_matrix(cli, matrix):
    assert matrix in cli.ok("info", write_polsarpro("in", simulate(matrix))).stdout


def test_placeholders_are_dropped_but_one_real_header_places_the_scene(cli):
    write_polsarpro("T3", T3, map_info=radar.PLACEHOLDER)
    assert placement(cli.map("decompose", "T3").path)[1:3] == (None, TRANSFORM.identity())
    write_polsarpro("T3", {"T11": T3["T11"]})
    assert placement(cli.map("decompose", "T3").path)[1:3] == (CRS, TRANSFORM)


@pytest.mark.parametrize("looks", [1, 2])
def test_tie_points_become_control_points(cli, looks):
    rows, columns = np.indices((4, 4))
    dimap = write_snap("in", T3, {"latitude": 50 - rows / 8, "longitude": 7 + columns / 4})
    found = cli.map("wishart", dimap, "--looks", f"{looks}x1")
    _, crs, _, points, _ = placement(found.path)
    assert crs == "EPSG:4326" and len(points) == 16 and "terrain correction" in found.notes
    assert (48.5 / looks, 32.5, 7.25, 49.75) in points
    dimap.write_text("<Dimap_Document>")
    cli.fails("wishart", dimap, *OUT, saying="in.dim is damaged")


def changed(where, value, names=T3):
    return T3 | {name: np.where(where, np.float32(value), T3[name]) for name in names}


def masked():
    write_polsarpro("in", T3)
    (~HOLE).astype("<f4").tofile("in/mask_valid_pixels.bin")
    return ["in"]


HOLES = {
    "NaN": lambda: [write_polsarpro("in", changed(HOLE, np.nan, ["T23_imag"]))],
    "infinity": lambda: [write_polsarpro("in", changed(HOLE, np.inf, ["T11"]))],
    "negative fill": lambda: [write_polsarpro("in", changed(HOLE, -9999))],
    "mask": masked,
    "header": lambda: [write_polsarpro("in", changed(HOLE, 99), extra="data ignore value = 99\n")],
    "declared": lambda: [write_geotiffs("in", changed(HOLE, 99), nodata=99)],
    "--nodata": lambda: [write_polsarpro("in", changed(HOLE, 99)), "--nodata", 99],
    "--nodata, bands": lambda: [
        *(write("in.tif", stacked(changed(HOLE, 99)), names=list(T3)), "--nodata", 99)
    ],
}


@pytest.mark.parametrize("name", HOLES)
def test_invalid_pixels_are_left_out_and_spoil_no_neighbour(cli, name):
    zeros, words = write_polsarpro("zeros", changed(HOLE, 0)), HOLES[name]()
    bands = read(cli.map("decompose", *words).path)
    assert_same(bands, read(cli.map("decompose", zeros).path))
    assert (np.isnan(bands) == HOLE).all()
    assert_same(cli.map("wishart", *words).codes == 0, HOLE)


def test_a_zero_element_or_a_negative_power_is_still_data(cli):
    elements = changed(HOLE, 0, ["T13_real", "T22"]) | changed(HOLE, -1e-4, ["T33"])
    write_geotiffs("in", elements | {"T13_real": 0 * T3["T11"]}, nodata=0)
    assert cli.map("wishart", "in", "--window", 1).codes.all()
    for method in ("h-a-alpha", "freeman"):
        assert (read(cli.map("decompose", "in", "--method", method, "--window", 1).path) >= 0).all()


def test_a_wide_negative_fill_is_not_taken_for_decibels(cli):
    border = np.indices(SHAPE)[1] < 60
    found = cli.map("wishart", write_polsarpro("in", changed(border, -999)))
    assert_same(found.codes == 0, border)


def decibels():
    write_polsarpro("T3", {"T22": 10 * np.log10(T3["T22"])})


DAMAGE = {
    "missing": (lambda: os.remove("T3/T23_imag.bin"), ["T3 lacks T23_imag"]),
    "truncated": (lambda: os.truncate("T3/T22.bin", 1000), ["T22.bin is truncated"]),
    "empty": (lambda: os.truncate("T3/T22.bin", 0), ["T22.bin"]),
    "long": (lambda: os.truncate("T3/T22.bin", 30_000), ["T22.bin", "30,000 bytes"]),
    "size": (
        lambda: Path("T3/config.txt").write_text("Nrow\n70\n--\nNcol\n96"),
        ["T11.bin", "config.txt"],
    ),
    "no size": (lambda: Path("T3/config.txt").write_text("Nrow\nmany\n"), ["config.txt", "Nrow"]),
    "dB": (decibels, ["T22.bin", "in dB"]),
    "T4": (lambda: Path("T3/T44.bin").touch(), ["4 x 4"]),
    "mask": (
        lambda: write_polsarpro("T3", {"mask_valid_pixels": T3["T11"][:9]}, config=False),
        ["mask_valid_pixels.bin", "9 x 96"],
    ),
    "zeros": (lambda: write_polsarpro("T3", changed(True, 0)), ["T3", "valid"]),
}


@pytest.mark.parametrize("header", [".bin.hdr", None])
@pytest.mark.parametrize("name", DAMAGE)
def test_damage_is_refused_with_file_and_cause(cli, name, header):
    write_polsarpro("T3", T3, header=header)
    damage, saying = DAMAGE[name]
    damage()
    for command in ("wishart", "decompose"):
        cli.fails(command, "T3", *OUT, saying=saying)


def test_products_that_cannot_be_read_as_one_matrix_are_refused(cli):
    def refused(*words, saying):
        cli.fails("wishart", *words, *OUT, saying=saying)

    refused(write_polsarpro("bare", T3, None, config=False), saying=["T11.bin", "config.txt"])
    partial = {name: plane for name, plane in simulate("C3").items() if name != "C33"}
    refused(write_polsarpro("C3", partial), saying="lacks C33")
    refused(write_polsarpro("T3", T3), "--matrix", "c3", saying="lacks C11")
    refused("T3", "--bands", "1-3", saying="--bands")
    write_geotiffs("dates", T3, "june_")
    refused(write_geotiffs("dates", T3, "july_"), saying=["june_", "july_"])
    write_geotiffs("moved", T3)
    write("moved/T33.tif", T3["T33"], transform=cut_at(5, 0))
    refused("moved", saying=["T33.tif", "grid"])
    refused(write("eight.tif", stacked(T3)[:8]), "--matrix", "t3", saying="gives 8 bands")
    refused(write("plain.tif", stacked(T3)), saying="--matrix")
    refused(write("real.tif", stacked(T3)[:4]), "--matrix", "s2", saying="float32")
    refused(write_snap("slc", {"i_HH": T3["T11"], "q_HH": T3["T22"]}), saying="export the matrix")
    Path("alone.dim").write_text("<Dimap_Document/>")
    refused("alone.dim", saying="alone.data")


def test_an_element_is_never_overwritten(cli):
    write_geotiffs("T3", T3)
    cli.fails("decompose", "T3", "-o", "T3/T11.tif", "--overwrite", saying="T11.tif")


def test_pauli_bands_are_the_diagonal(cli):
    found = cli.map("decompose", write_polsarpro("T3", T3), *RAW_PAULI)
    assert_same(read(found.path), np.array([T3["T22"], T3["T33"], T3["T11"]]))
    assert "--window 1" in found.notes
