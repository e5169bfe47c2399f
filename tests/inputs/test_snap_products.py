"""SNAP's formats give one map on one grid, and a matrix's channels go by their meaning."""

import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest
from rasterio.transform import Affine
from support import radar
from support.radar import HOLE, SHAPE, simulate, stacked, write_polsarpro, write_snap
from support.rasters import assert_same, placement, read, write
from support.server import serving

import rsclust
from rsclust.readers.find import find_sources
from rsclust.readers.source import ReaderOptions
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request

T3, C2 = simulate(), simulate("C2")
SWAPPED = C2 | {"C11": C2["C22"], "C22": C2["C11"], "C12_imag": -C2["C12_imag"]}
OBLONG = Affine(30, 0, 500000, 0, -40, 5600000)
OUT = ("-o", "out.tif")
FIT = ("wishart", "-k", 3)


def dimap(names, unit="intensity", nodata=0.0, pair=("HV", "HH")):
    bands = "".join(
        f"<Spectral_Band_Info><BAND_NAME>{name}</BAND_NAME><PHYSICAL_UNIT>{unit}</PHYSICAL_UNIT>"
        f"<NO_DATA_VALUE_USED>true</NO_DATA_VALUE_USED><NO_DATA_VALUE>{nodata}</NO_DATA_VALUE>"
        "</Spectral_Band_Info>"
        for name in names
    )
    named = "".join(
        f'<MDATTR name="mds{n}_tx_rx_polar">{p}</MDATTR>' for n, p in enumerate(pair, 1)
    )
    return (
        "<Dimap_Document><Coordinate_Reference_System><WKT>EPSG:32633</WKT>"
        "</Coordinate_Reference_System><Geoposition><IMAGE_TO_MODEL_TRANSFORM>"
        "30,0,0,-40,500000,5600000</IMAGE_TO_MODEL_TRANSFORM></Geoposition>"
        f"<Image_Interpretation>{bands}</Image_Interpretation>{named}</Dimap_Document>"
    )


def as_dim(stem, planes, **about):
    (path := write_snap(stem, planes)).write_text(dimap(planes, **about))
    return path


def as_geotiff(stem, planes, big=False, **about):
    """GDAL cannot write the private tag, so a new directory that holds it is added at the end."""
    path = Path(f"{stem}.tif")
    write(path, stacked(planes), transform=OBLONG, bigtiff="YES" if big else "NO")
    content, xml = bytearray(path.read_bytes()), dimap(planes, **about).encode() + b"\0"
    pointer, place, counter, entry = ("<Q", 8, "<Q", "<HHQQ") if big else ("<I", 4, "<H", "<HHII")
    (start,) = struct.unpack_from(pointer, content, place)
    (count,) = struct.unpack_from(counter, content, start)
    entries = content[start + struct.calcsize(counter) :][: count * struct.calcsize(entry)]
    entries += struct.pack(entry, 65000, 2, len(xml), len(content))
    struct.pack_into(pointer, content, place, len(content) + len(xml))
    path.write_bytes(content + xml + struct.pack(counter, count + 1) + entries + bytes(8))
    return path


def as_bigtiff(stem, planes, **about):
    return as_geotiff(stem, planes, big=True, **about)


def test_the_grid_is_that_of_the_dim(cli):
    path = as_dim("in", C2)
    assert placement(cli.map(*FIT, path).path)[2] == OBLONG
    cli.ok(*FIT, ".", "--out-dir", "maps")
    assert placement("maps/in.tif")[2] == OBLONG
    path.write_text(path.read_text("utf-8").replace("0,-40", "0,0"))
    cli.fails(*FIT, path, *OUT, saying="in.dim is damaged")


@pytest.mark.parametrize("save", [as_geotiff, as_bigtiff])
def test_the_geotiff_gives_the_map_of_the_dim(cli, save):
    planes = {name: np.where(HOLE, np.float32(7), plane) for name, plane in SWAPPED.items()}
    expected = cli.map(*FIT, as_dim("a", planes, nodata=7))
    assert_same(expected.codes == 0, HOLE)
    assert_same(cli.map(*FIT, save("b", planes, nodata=7)).codes, expected.codes)
    assert "C2 (HH/HV)" in cli.ok("info", "b.tif").stdout


@pytest.mark.parametrize(("save", "failure"), [(as_geotiff, 503), (as_bigtiff, "cut")])
def test_the_geotiff_gives_the_same_map_from_a_server_or_a_zip(cli, monkeypatch, save, failure):
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    expected = cli.map("kmeans", "-k", 3, save("b", SWAPPED))
    with serving(".", fail_every=5, failure=failure, needs="sig=secret") as host:
        found = cli.map("kmeans", "-k", 3, f"http://{host}/b.tif?sig=secret")
    assert_same(found.codes, expected.codes)
    assert "swapped" in found.notes and "secret" not in found.notes
    with zipfile.ZipFile("b.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write("b.tif")
    assert_same(cli.map("kmeans", "-k", 3, "/vsizip/b.zip/b.tif").codes, expected.codes)


@pytest.mark.parametrize("ending", ["dim", "data", "nc"])
def test_a_real_product_gives_one_map_in_every_format(cli, real_data, ending):
    stem = real_data / "radar-real/snap-s1-c2/slc"
    expected, found = (cli.map(*FIT, f"{stem}.{each}") for each in ("tif", ending))
    assert_same(found.codes, expected.codes)
    assert "swapped" in found.notes
    cli.ok(*FIT, f"{stem}.{ending}", "--out-dir", "maps")
    _, crs, transform, *_ = placement(f"{stem}.tif")
    for path in (found.path, next(Path("maps").glob("slc*.tif"))):
        assert placement(path)[1] == crs and placement(path)[2].almost_equals(transform, 1e-12)
        assert_same(read(path)[0], expected.codes)


@pytest.mark.parametrize("save", [as_dim, as_geotiff, write_polsarpro])
@pytest.mark.parametrize("method", ["wishart", "kmeans"])
def test_channels_in_the_other_order_give_the_same_labels(cli, save, method):
    first, second = save("in/a", C2), save("in/b", SWAPPED)
    for fitted, other in ((first, second), (second, first)):
        cli.ok(method, "-k", 3, fitted, *OUT, "--overwrite")
        assert_same(cli.map("apply", "out.model.json", other).codes, read("out.tif")[0])
    cli.ok(method, "-k", 3, first, second, "--out-dir", "maps")
    assert_same(read("maps/a.tif"), read("maps/b.tif"))


def test_swapping_conjugates_even_where_the_probes_meet_only_fill():
    shown = np.zeros(SHAPE, bool)
    shown[1] = True
    write_polsarpro("in", {name: plane * shown for name, plane in SWAPPED.items()})
    with open_scene(find_sources("in"), Request(rsclust.Reading())) as scene:
        assert_same(scene.read(scene.grid.window).pixels, stacked(C2) * shown)


def test_two_co_polarised_channels_keep_their_order(cli):
    assert "swapped" not in cli.map(*FIT, as_dim("in", SWAPPED, pair=("HH", "VV"))).notes


def test_a_model_that_records_no_order_takes_the_channels_as_stored(cli):
    # Named HH/VV, the channels are fitted as stored, which is what 0.1.0 always did.
    cli.ok(*FIT, write_polsarpro("a", SWAPPED, polar_type="pp3"), *OUT)
    assert "co-pol" not in Path("out.model.json").read_text("utf-8")
    found = cli.map("apply", "out.model.json", write_polsarpro("b", SWAPPED))
    assert_same(found.codes, read("out.tif")[0])
    assert "does not record" in found.notes


def test_compact_pol_channels_are_not_claimed(cli):
    hh, hv, vv = radar.channels(radar.pauli_vectors())
    compact = radar.elements_of(radar.outer(np.stack([hh - 1j * hv, hv - 1j * vv], -1)), "C")
    write_polsarpro("compact", compact, polar_type="pp1")
    assert "C2 (HH/HV)" not in cli.ok("info", "compact").stdout
    assert "compact-pol" in cli.map(*FIT, "compact").notes
    assert "C2 (HH/HV)" in cli.ok("info", write_polsarpro("dual", C2, polar_type="pp1")).stdout


def test_real_compact_pol_is_told_from_dual_pol(cli, real_data):
    folder = real_data / "radar-real/cropradar"
    assert "C2 (HH/HV)" not in cli.ok("info", folder / "compact_C2").stdout
    assert "C2 (VV/VH)" in cli.ok("info", folder / "dual_C2").stdout


def test_matrix_must_agree_with_the_band_names(cli):
    write("in.tif", stacked(T3)[::-1], names=list(T3)[::-1])
    cli.fails(*FIT, "in.tif", "--matrix", "C3", *OUT, saying=["T33", "no element of C3"])
    assert_same(cli.map(*FIT, "in.tif", "--matrix", "T3").codes, cli.map(*FIT, "in.tif").codes)


def test_loose_files_of_two_dates_are_never_mixed_or_dropped(cli):
    folders = [write_polsarpro(name, T3) for name in "ab"]
    listed = [file for folder in folders for file in folder.glob("*.bin")]
    cli.fails(*FIT, *listed, *OUT, saying="several dates")
    files = [write(f"{name}.tif", stacked(T3), names=list(T3)) for name in "ab"]
    cli.fails("kmeans", "-k", 3, *files, *OUT, saying="several dates")


def test_one_date_of_a_coregistered_stack_is_read(cli):
    stack = {f"{name}_mst_02Dec2018": plane[::-1] for name, plane in C2.items()}
    stack |= {f"{name}_slv1_14Dec2018": plane for name, plane in C2.items()}
    expected = cli.map(*FIT, as_dim("one", C2)).codes
    cli.fails(*FIT, as_dim("stack", stack), *OUT, saying="several dates")
    found = cli.map(*FIT, *Path("stack.data").glob("*_slv1_*.img"))
    assert_same(found.codes, expected)
    assert placement(found.path)[2] == OBLONG
    cli.fails(*FIT, as_geotiff("stack", stack), *OUT, saying="--matrix and --bands")
    assert_same(cli.map(*FIT, "stack.tif", "--matrix", "C2", "--bands", "5-8").codes, expected)


def test_a_polsarpro_export_is_found_in_its_subfolder(cli):
    expected = cli.map(*FIT, write_polsarpro("export/T3", T3))
    assert_same(cli.map(*FIT, "export").codes, expected.codes)


@pytest.mark.parametrize("save", [as_dim, as_geotiff])
@pytest.mark.parametrize(
    ("stated", "unit"), [("intensity", "power"), ("amplitude", "amplitude"), ("intensity_db", "dB")]
)
def test_sigma0_products_are_bands_with_names_units_and_nodata(cli, save, stated, unit):
    powers = {"Sigma0_VH": C2["C22"], "Sigma0_VV": C2["C11"]}
    if unit == "dB":
        powers = {name: 10 * np.log10(plane) for name, plane in powers.items()}
    planes = {name: np.where(HOLE, np.float32(7), plane) for name, plane in powers.items()}
    path = save("in/grd", planes, unit=stated, nodata=7)
    (source,) = find_sources(path)
    (item,) = source.describe(ReaderOptions())
    assert [(band.name, band.unit) for band in item.bands] == [(name, unit) for name in planes]
    for asset in item.assets:
        asset.raster.close()
    assert all(band.radar for band in rsclust.fit(path, rsclust.KMeans(classes=2)).recipe.bands)
    cli.ok("kmeans", "-k", 2, "in", "--out-dir", "maps")
    for made in (cli.map("kmeans", "-k", 2, path).path, "maps/grd.tif"):
        assert_same(read(made)[0] == 0, HOLE)
        assert placement(made)[2] == OBLONG


def test_fill_in_amplitude_and_phase_files_is_masked(cli):
    hh, hv, vv = radar.channels(radar.pauli_vectors())
    s2 = np.array([hh, hv, hv, vv])
    for name, part in (("abs", np.abs(s2)), ("phase", np.angle(s2))):
        write(f"{name}.tif", np.where(HOLE, -9999, part).astype("float32"), nodata=-9999)
    bands = "".join(
        f'<VRTRasterBand dataType="CFloat32" band="{n}" subClass="VRTDerivedRasterBand">'
        "<PixelFunctionType>polar</PixelFunctionType>"
        + "".join(
            f'<SimpleSource><SourceFilename relativeToVRT="1">{name}.tif</SourceFilename>'
            f"<SourceBand>{n}</SourceBand></SimpleSource>"
            for name in ("abs", "phase")
        )
        + "</VRTRasterBand>"
        for n in range(1, 5)
    )
    Path("s2.vrt").write_text(f'<VRTDataset rasterXSize="96" rasterYSize="72">{bands}</VRTDataset>')
    assert_same(cli.map(*FIT, "s2.vrt", "--matrix", "S2").codes == 0, HOLE)
    assert cli.map(*FIT, "s2.vrt", "--matrix", "S2", "--nodata", "none").codes.all()


def test_a_model_of_unnamed_bands_still_reads_the_geotiff_as_such(cli):
    cli.ok("kmeans", "-k", 3, write("plain.tif", stacked(SWAPPED)), *OUT)
    found = cli.map("apply", "out.model.json", as_geotiff("snap", SWAPPED))
    assert_same(found.codes, read("out.tif")[0])
