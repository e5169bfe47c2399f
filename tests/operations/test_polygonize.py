"""`polygonize`, against SciPy's regions, GEOS's validity and GDAL's rasteriser."""

import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyogrio
import pytest
import shapely
from affine import Affine
from rasterio.features import rasterize
from scipy import ndimage
from support.change import named_map
from support.driver import COVERS, HOLE, LAND, imagery, named_class_map
from support.rasters import CRS, TRANSFORM, assert_same, cut_at, read, write
from support.runners import folder_state

import rsclust
from rsclust.kernels.outlines import Tracer
from rsclust.operations import polygonize

CODES = np.where(HOLE, 0, LAND.truth)
FORMATS = [".gpkg", ".shp", ".fgb", ".geojson", ".kml"]


def layer(path):
    meta, _, geometries, values = pyogrio.raw.read(path, layer=0)
    return shapely.from_wkb(geometries), dict(zip(meta["fields"], values, strict=True))


def polygons_of(cli, *words, output="out.gpkg"):
    cli.ok("polygonize", *words, "-o", output, "--overwrite")
    return layer(output)


def random_codes(seed, side=40):
    """From noise, full of corner contacts, to blobs with nested holes. 0 is nodata."""
    rng = np.random.default_rng(seed)
    shares = rng.dirichlet(np.full(rng.integers(2, 5), 2))
    codes = rng.choice(len(shares), rng.integers(1, side, 2), p=shares).astype("uint8")
    codes = ndimage.median_filter(codes, rng.choice([1, 1, 3]))
    codes[0, 0] = 1
    return codes


def assert_outlines(polygons, fields, codes, transform=TRANSFORM):
    regions = sum(ndimage.label(codes == code)[1] for code in np.unique(codes[codes > 0]))
    assert len(polygons) == regions
    assert shapely.is_valid(polygons).all()
    assert shapely.coverage_is_valid(polygons)
    assert shapely.is_ccw(shapely.get_exterior_ring(polygons)).all()
    pairs = zip(polygons, fields["code"].tolist(), strict=True)
    assert_same(rasterize(pairs, codes.shape, transform=transform, dtype=codes.dtype), codes)


@pytest.mark.parametrize("seed", range(25))
def test_polygons_are_valid_and_give_the_map_back(cli, seed, monkeypatch):
    codes = random_codes(seed)
    polygons, fields = polygons_of(cli, write("map.tif", codes, nodata=0))
    assert_outlines(polygons, fields, codes)
    assert fields["area_ha"] == pytest.approx(shapely.area(polygons) / 1e4)
    monkeypatch.setattr(polygonize, "_STRIP_PIXELS", codes.shape[1] * (1 + seed % 7))
    again, _ = polygons_of(cli, "map.tif", "--block-size", 16 + seed, "--threads", 1 + seed % 3)
    assert shapely.equals_exact(again, polygons).all()


def test_every_strip_height_gives_the_same_outlines():
    codes = np.random.default_rng(0).integers(0, 2, (24, 30)).astype("uint16")
    traced = set()
    for rows in range(1, 25):
        tracer = Tracer(30)
        parts = [tracer.add(codes[top : top + rows]) for top in range(0, 24, rows)]
        traced.add(b"".join(part.corners.tobytes() for part in [*parts, tracer.finish()]))
    assert len(traced) == 1


def test_a_region_that_touches_itself_has_a_hole(cli):
    codes = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 1]], "uint8")
    (polygon,), fields = polygons_of(cli, write("map.tif", codes, nodata=0))
    assert polygon.is_valid and len(polygon.interiors) == 1
    assert list(fields) == ["code", "name", "area_ha"] and fields["name"] == ["1"]


@pytest.mark.parametrize("turn", [Affine.scale(1, -1), Affine.rotation(33), Affine.scale(-1, 2)])
def test_turned_grids_and_wide_codes(cli, turn):
    codes, transform = random_codes(3).astype("uint16") * 20_000, TRANSFORM * turn
    found = polygons_of(cli, write("map.tif", codes, nodata=0, transform=transform))
    assert_outlines(*found, codes, transform)
    assert found[1]["area_ha"] == pytest.approx(shapely.area(found[0]) / 1e4)


def test_zero_is_a_class_beside_another_nodata(cli):
    _, fields = polygons_of(cli, write("map.tif", np.array([[0, 255, 7]], "uint8"), nodata=255))
    assert fields["code"].tolist() == [0, 7]


def test_hectares_in_degrees_are_those_of_the_ellipsoid(cli):
    transform = Affine(0.1, 0, 10, 0, -0.1, 70)
    path = write("map.tif", CODES, nodata=0, crs="EPSG:4326", transform=transform)
    polygons, fields = polygons_of(cli, path)
    eccentricity = 0.0818191908426

    def equal_area(points):
        sine = np.sin(np.radians(points[:, 1]))
        q = sine / (1 - (eccentricity * sine) ** 2) + np.arctanh(eccentricity * sine) / eccentricity
        return 6_378_137 * np.c_[np.radians(points[:, 0]), q * (1 - eccentricity**2) / 2]

    expected = shapely.area(shapely.transform(polygons, equal_area)) / 1e4
    assert fields["area_ha"] == pytest.approx(expected, rel=1e-4)
    cli.fails("polygonize", path, "--simplify", 300, "-o", "a.gpkg", saying="0.1 degrees")


def test_without_a_crs_there_are_no_hectares_and_no_geojson(cli):
    _, fields = polygons_of(cli, write("map.tif", CODES, nodata=0, crs=None, transform=None))
    assert np.isnan(fields["area_ha"]).all()
    cli.fails("polygonize", "map.tif", "-o", "out.geojson", saying="no CRS")


def test_tiles_give_the_polygons_of_the_whole(cli):
    codes = np.random.default_rng(1).integers(0, 3, (40, 50)).astype("uint8")
    for top, left in np.ndindex(2, 2):
        part = codes[20 * top : 20 * top + 23, 25 * left : 25 * left + 25]
        corner = cut_at(20 * top, 25 * left)
        write(f"tiles/{1 - top}{left}.tif", part, nodata=0, transform=corner)
    assert_outlines(*polygons_of(cli, "tiles"), codes)
    assert_outlines(*polygons_of(cli, *Path("tiles").iterdir()), codes)
    write("tiles/shifted.tif", codes, nodata=0, transform=cut_at(0.5, 50))
    cli.fails("polygonize", "tiles", "-o", "a.gpkg", saying=["shifted.tif", "pixel grid"])


def test_a_batch_gives_the_polygons_of_its_mosaic(cli):
    tiles = imagery("west", np.s_[0:, 0:40]), imagery("east", np.s_[0:, 40:])
    cli.ok("kmeans", *tiles, "-k", 4, "--out-dir", "maps")
    for given in ("maps", "maps/mosaic.vrt"):
        polygons, fields = polygons_of(cli, given)
        assert_outlines(polygons, fields, read("maps/mosaic.vrt")[0])
        assert set(fields["name"]) == {f"cluster {code}" for code in range(1, 5)}
    cli.ok("kmeans", tiles[1], "-k", 3, "-o", "other.tif")
    cli.fails("polygonize", "maps/west.tif", "other.tif", "-o", "a.gpkg", saying="different models")


def test_classes_are_chosen_by_code_or_name(cli):
    path = named_class_map("map")
    polygons, fields = polygons_of(cli, path, "--classes", "Water,3")
    assert_outlines(polygons, fields, CODES * np.isin(CODES, [1, 3]))
    assert set(fields["name"]) == {"water", "cropland"}
    cli.fails("polygonize", path, "--classes", "sea", "-o", "a.gpkg", saying=["'sea'", "1 water"])


@pytest.mark.parametrize("seed", range(20))
def test_simplified_polygons_are_valid_with_no_gaps_or_overlaps(cli, seed, monkeypatch):
    monkeypatch.setattr(polygonize, "_CELL_SIDE", (5, 8, 13, 256)[seed % 4])
    codes = np.pad(random_codes(seed) + 1, seed % 3, constant_values=9)
    path, tolerance = write("map.tif", codes, nodata=0), (30, 45, 60, 150, 3000)[seed % 5]
    exact, fields = polygons_of(cli, path)
    simple, kept = polygons_of(cli, path, "--simplify", tolerance)
    assert shapely.is_valid(simple).all() and shapely.coverage_is_valid(simple)
    assert shapely.is_ccw(shapely.get_exterior_ring(simple)).all()
    assert shapely.union_all(simple).equals(shapely.union_all(exact))
    assert shapely.area(simple).sum() == pytest.approx(codes.size * 900)
    assert_same(shapely.get_num_interior_rings(simple), shapely.get_num_interior_rings(exact))
    assert_same(
        shapely.intersects(simple[:, None], simple), shapely.intersects(exact[:, None], exact)
    )
    assert_same(kept["area_ha"], fields["area_ha"])
    monkeypatch.setattr(polygonize, "_STRIP_PIXELS", codes.shape[1] * (1 + seed % 7))
    words = "--block-size", 16 + seed, "--threads", 1 + seed % 3
    again, _ = polygons_of(cli, path, "--simplify", tolerance, *words)
    assert shapely.equals_exact(again, simple).all()


@pytest.mark.parametrize("nodata", [None, 1])
def test_cells_simplify_about_as_well_as_geos_does_the_whole_map(cli, nodata):
    field = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(300, 530)), 8)
    path = write("map.tif", 1 + (field > 0).astype("uint8"), nodata=nodata)
    exact, _ = polygons_of(cli, path)
    simple, _ = polygons_of(cli, path, "--simplify", 45)
    whole = shapely.coverage_simplify(exact, 45)
    assert shapely.is_valid(simple).all() and shapely.coverage_is_valid(simple)
    assert (
        shapely.get_num_coordinates(simple).sum() < 1.2 * shapely.get_num_coordinates(whole).sum()
    )
    ours, theirs = (shapely.area(shapely.symmetric_difference(exact, p)) for p in (simple, whole))
    assert ours.sum() < 1.1 * theirs.sum()


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_keeps_names_as_text_and_is_replaced_only_if_unedited(cli, suffix):
    names = COVERS | {1: '<b>é & "x"</b>', 2: "'); --"}
    path, output = named_map("map.tif", CODES, names), Path(f"out{suffix}")
    expected, _ = polygons_of(cli, path, output="first.gpkg")
    polygons_of(cli, path, output=output)
    polygons, fields = polygons_of(cli, path, output=output)
    assert len(polygons) == len(expected) and shapely.is_valid(polygons).all()
    assert set(fields.get("name", fields.get("Name"))) == set(names.values())
    assert (shapely.bounds(polygons).max() < 90) == (suffix in (".geojson", ".kml"))
    if suffix == ".gpkg":
        extra = shapely.to_wkb(polygons[:1]), [], []
        pyogrio.raw.write(
            output, *extra, layer="out", crs=CRS, geometry_type="Polygon", append=True
        )
    else:
        edited = output.with_suffix(".dbf") if suffix == ".shp" else output
        edited.write_bytes(edited.read_bytes().replace(b"town", b"city"))
    assert f"out.edited{suffix}" in cli.ok("polygonize", path, "-o", output, "--overwrite").stderr
    assert len(pyogrio.raw.read(f"out.edited{suffix}", layer=0)[2]) >= len(expected)


def test_a_shapefile_takes_its_old_index_along_and_spares_a_lone_table(cli):
    polygons_of(cli, path := named_class_map("map"), output="a.b.shp")
    Path("a.b.qix").write_text("stale")
    polygons_of(cli, path, output="a.b.shp")
    assert not Path("a.b.qix").exists()
    Path("mine.dbf").write_text("precious")
    cli.fails("polygonize", path, "-o", "mine.shp", "--overwrite", saying="mine.dbf")
    cli.fails("polygonize", path, "-o", "out.tif", saying=".gpkg")
    cli.ok("polygonize", path, "-o", "a!b.gpkg")
    assert Path("a!b.gpkg").exists() and not Path("b.gpkg").exists()


def test_the_style_has_the_names_and_colours(cli):
    palette = {code: (60 * code, 0, 9) for code in range(5)}
    polygons_of(cli, named_map("map.tif", CODES, COVERS | {1: '<a & "b">'}, palette=palette))
    with closing(sqlite3.connect("out.gpkg")) as database:
        query = "SELECT f_table_name, useAsDefault, styleQML FROM layer_styles"
        ((table, default, qml),) = database.execute(query)
    style = ElementTree.fromstring(qml)
    assert (table, default, style.find("renderer-v2").get("attr")) == ("out", 1, "code")
    assert style.find(".//category[@value='1']").get("label") == '<a & "b">'
    assert style.find(".//symbol[@name='2']//*[@name='color']").get("value") == "120,0,9,255"


def test_an_interrupt_between_batches_leaves_nothing(cli, monkeypatch):
    path = named_class_map("map")
    before = folder_state()
    monkeypatch.setattr(Tracer, "finish", lambda *_: signal.default_int_handler(2, None))
    with pytest.raises(KeyboardInterrupt):
        rsclust.polygonize(path, rsclust.Polygonizing(output="out.gpkg"))
    assert folder_state() == before


def test_python_takes_an_array(cli):
    result = rsclust.polygonize(CODES, rsclust.Polygonizing(output="out.gpkg", classes=[1, 2]))
    polygons, fields = layer("out.gpkg")
    assert_outlines(polygons, fields, CODES * (CODES < 3), Affine.identity())
    assert result.polygons == len(polygons)


def test_a_kml_that_was_cut_short_is_not_published(cli, monkeypatch):
    """GDAL's KML driver ignores a full disk."""
    whole = pyogrio.raw.write_arrow

    def cut_short(stream, path, **options):
        whole(stream, path, **options)
        Path(path).write_bytes(Path(path).read_bytes()[:-500])

    monkeypatch.setattr(pyogrio.raw, "write_arrow", cut_short)
    result = cli("polygonize", named_class_map("map"), "-o", "out.kml")
    assert result.status == 1 and "cut short" in result.stderr and not Path("out.kml").exists()
