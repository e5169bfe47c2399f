"""`zonal` beside exactextract and GEOS, on awkward zones and grids."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from rasterio import Affine
from support.change import NAMES, named_map, two_dates
from support.driver import imagery
from support.rasters import CRS, TRANSFORM, cut_at, write
from support.vectors import cells, moved, read_csv, write_csv, write_vector

import rsclust

CODES = two_dates((60, 90), changed=0.3)[1]
DEGREES = Affine(0.01, 0, 14, 0, -0.01, 61)
GRIDS = {
    "north-up": TRANSFORM,
    "south-up": TRANSFORM * Affine.scale(1, -1),
    "rotated": TRANSFORM * Affine.rotation(25),
}


def placed(shapes, transform=TRANSFORM):
    return shapely.transform(shapes, lambda xy: np.column_stack(transform * tuple(xy.T)))


def stars(seed, count=25):
    """Overlapping zones in pixel coordinates, of all sizes, with holes, islands and whole numbers."""
    rng = np.random.default_rng(seed)

    def star():
        angles = np.sort(rng.uniform(0, 2 * np.pi, corners := rng.choice([4, 12, 200])))
        radii = rng.choice([0.3, 5, 30, 70]) * rng.uniform(0.3, 1, corners)
        xy = (
            rng.uniform(-5, [95, 65])
            + np.column_stack([np.cos(angles), np.sin(angles)]) * radii[:, None]
        )
        return shapely.Polygon(xy.round() if radii.min() > 3 and rng.random() < 0.4 else xy).buffer(
            0
        )

    shapes = ((star() | star()) - star() - star() for _ in range(count))
    return np.array([shape for shape in shapes if shape.area > 1e-3])


def areas(cli, source, shapes, *options, crs=CRS):
    """Hectares by position of the zone and code, where 0 is the unmapped rest."""
    Path("zones.gpkg").unlink(missing_ok=True)
    write_vector("zones.gpkg", shapes, crs, id=range(len(shapes)))
    sources = source if isinstance(source, list) else [source]
    cli.ok("zonal", *sources, "--zones", "zones.gpkg", "-o", "areas.csv", "--overwrite", *options)
    table, found = read_csv("areas.csv"), np.zeros((len(shapes), 4))
    for zone, code, area in zip(table["zone"], table["code"], table["area_ha"], strict=True):
        found[int(zone), int(code or 0)] += float(area)
    return found


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("grid", GRIDS)
def test_areas_are_those_of_exactextract_and_sum_to_each_zone(cli, grid, seed):
    exactextract = pytest.importorskip("exactextract", reason="it has no wheels for Arm Linux")
    shapes, expected = stars(seed), Counter()
    with rasterio.open(named_map("upright.tif", CODES)) as raster:
        features = [{"type": "Feature", "geometry": s.__geo_interface__} for s in placed(shapes)]
        for zone, result in enumerate(
            exactextract.exact_extract(raster, features, ["values", "coverage"])
        ):
            for code, cover in zip(
                *map(result["properties"].get, ["values", "coverage"]), strict=True
            ):
                expected[zone, code] += 0.09 * float(cover)
    source, zones = named_map("map.tif", CODES, transform=GRIDS[grid]), placed(shapes, GRIDS[grid])
    found = areas(cli, source, zones)
    wanted = [[expected[zone, code] for code in NAMES] for zone in range(len(shapes))]
    np.testing.assert_allclose(found[:, 1:], wanted, rtol=1e-5, atol=1e-7)
    np.testing.assert_allclose(found.sum(axis=1), 0.09 * shapely.area(shapes), rtol=1e-6, atol=1e-8)
    np.testing.assert_array_equal(areas(cli, source, zones, "--block-size", 16 + seed), found)


@pytest.mark.parametrize(
    ("crs", "transform", "zones_crs"),
    [(CRS, TRANSFORM, CRS), (CRS, TRANSFORM, "EPSG:4326"), ("EPSG:4326", DEGREES, "EPSG:4326")],
)
def test_zones_that_tile_a_map_sum_to_its_totals(cli, crs, transform, zones_crs):
    source = named_map("map.tif", CODES, crs=crs, transform=transform)
    seeds = shapely.multipoints(np.random.default_rng(0).uniform(0, [90, 60], (300, 2)))
    frame = shapely.box(-2, -2, 92, 62)
    zones = placed(
        shapely.get_parts(shapely.voronoi_polygons(seeds, extend_to=frame)) & frame, transform
    )
    found = areas(
        cli, source, zones if crs == zones_crs else moved(zones, zones_crs), crs=zones_crs
    )
    totals = cli.ok("assess", source, "--reference", source, "--json").json["mapped_ha"]
    np.testing.assert_allclose(found.sum(axis=0)[1:], totals, rtol=1e-7)


def true_hectares(west, south, east, north):
    """Of a box in degrees on WGS 84 (Snyder 1987, equation 3-12)."""
    e, sine = 0.00669437999014**0.5, np.sin(np.radians([south, north]))
    q = sine / (1 - (e * sine) ** 2) + np.arctanh(e * sine) / e
    return np.radians(east - west) * 6_378_137**2 * (1 - e**2) * (q[1] - q[0]) / 2e4


@pytest.mark.parametrize("profile", [{}, {"crs": "EPSG:4326", "transform": DEGREES}])
def test_rows_sum_to_the_true_area_however_far_a_zone_reaches(cli, profile):
    boxes = [
        (14.2, 60.5, 14.4, 60.9),
        (15.01, 50.54, 15.02, 50.545),
        (-100, -40, -99, -39),
        (0, 40, 80, 70),
    ]
    shapes, expected = [shapely.box(*box) for box in boxes], [true_hectares(*box) for box in boxes]
    shapes += [shapely.MultiPolygon(shapes[:3]), shapely.box(179, 0, -179, 1)]
    expected += [sum(expected[:3]), true_hectares(179, 0, 181, 1)]
    found = areas(cli, named_map("map.tif", CODES, **profile), shapes, crs="EPSG:4326")
    np.testing.assert_allclose(found.sum(axis=1), expected, rtol=1e-5 if profile else 1e-3)
    assert not found[2, 1:].any()


def test_long_edges_bend_with_the_projection(cli):
    south = shapely.box(10, 45, 20, 50.545)
    source = named_map("map.tif", CODES)
    found = areas(cli, source, [south], crs="EPSG:4326")
    dense = areas(cli, source, [south.segmentize(0.001)], crs="EPSG:4326")
    np.testing.assert_allclose(found[:, 1:], dense[:, 1:], rtol=1e-4)
    assert 0 < found[0, 1:].sum() < 0.09 * np.count_nonzero(CODES)


def test_awkward_zones_are_measured_and_told(cli):
    bow_tie = placed(shapely.Polygon([(10, 10), (20, 20), (20, 10), (10, 20)]))
    doubled = shapely.MultiPolygon([cells(10, 10, 4, 4), cells(12, 10, 4, 4)])
    shapes = [bow_tie, doubled, None, cells(20.2, 20.2, 0.1, 0.1), cells(900, 0, 2, 2)]
    shapes += [cells(30, 30, 2, 2), cells(31, 30, 2, 2), cells(40, 40, 1, 1)]
    write_vector(
        "zones.gpkg", shapes, name=["=1+1", "b", "void", "tiny", "far", "twin", "twin", ""]
    )
    words = "zonal", named_map("map.tif", CODES, {1: "@é", 2: "a,b"}), "--zones", "zones.gpkg"
    notes = cli.ok(*words, "--zone-field", "NAME", "-o", "areas.csv").stderr
    table, sums = read_csv("areas.csv"), Counter()
    for zone, area in zip(table["zone"], table["area_ha"], strict=True):
        sums[zone] += float(area) / 0.09
    expected = {"'=1+1": 50, "b": 24, "void": 0, "tiny": 0.01, "far": 4, "twin": 6, "feature 8": 1}
    assert sums == pytest.approx(expected) and list(sums) == list(expected)
    assert set(table["name"]) == {"'@é", "a,b", "3", "unmapped"}
    for told in ("measuring: =1+1, b.", "one zone: twin.", "no area: void.", "nodata: far."):
        assert told in notes
    guessed = cli.ok(*words, "--json")
    assert guessed.json["zones"] == 8 and "named by their feature IDs" in guessed.stderr


def test_a_class_that_only_touches_a_zone_has_no_row(cli):
    source = write(
        "map.tif", np.arange(1, 10, dtype="uint8").reshape(3, 3), transform=DEGREES, crs="EPSG:4326"
    )
    write_vector("zones.gpkg", [cells(1, 1, 1, 1, DEGREES)], "EPSG:4326", kind=["x"], NAME_2=["a"])
    result = cli.ok("zonal", source, "--zones", "zones.gpkg", "--json")
    assert [(row["zone"], row["code"], row["share"]) for row in result.json["rows"]] == [
        ("a", 5, 1)
    ]
    assert "named by the field NAME_2" in result.stderr


def test_a_vector_output_keeps_the_zones_and_adds_their_majority(cli):
    source = named_map("map.tif", np.repeat([[1, 2, 2, 0]], 4, axis=0).astype("uint8"))
    shapes = shapely.force_3d(moved([cells(0, 0, 4, 4), cells(50, 0, 1, 1)], "EPSG:3857"), 7)
    fields = {
        "Majority": np.array(["  two  spaces ", None], object),
        "count": np.array([3, 0], "int32"),
        "sown": np.array(["2024-03-01", "NaT"], "M8[D]"),
        "seen": np.array(["2024-03-01T10:00", "NaT"], "M8[ms]"),
        "wet": np.array([True, False]),
    }
    pyogrio.raw.write(
        "zones.gpkg", shapely.to_wkb(shapes), list(fields.values()), list(fields), crs="EPSG:3857",
        field_mask=[None, np.array([False, True]), None, None, np.array([False, True])],
        geometry_type="Polygon Z", gdal_tz_offsets={"seen": np.array([100, 100])},
    )  # fmt: skip
    words = "zonal", source, "--zones", "zones.gpkg", "-o", "out.gpkg"
    cli.ok(*words)
    cli.ok(*words, "--overwrite")
    (before, _, wkb, own), (after, _, kept, values) = (
        pyogrio.raw.read(path, datetime_as_string=True) for path in ("zones.gpkg", "out.gpkg")
    )
    assert list(after["fields"]) == [
        *fields,
        "majority_2",
        "maj_code_2",
        "maj_shar_2",
        "unmapped_2",
        "runner_u_2",
        "run_code_2",
        "run_shar_2",
    ]
    assert list(after["dtypes"][:5]) == list(before["dtypes"]) and list(kept) == list(wkb)
    assert (after["crs"], after["geometry_type"]) == ("EPSG:3857", "Polygon Z")
    np.testing.assert_equal(list(values[:5]), list(own))
    assert list(values[5]) == ["cropland", None]
    np.testing.assert_allclose(values[6:9], [[2, np.nan], [0.5, np.nan], [0.25, 1]], atol=1e-5)


@pytest.mark.parametrize("suffix", [".shp", ".fgb", ".geojson", ".kml"])
def test_zones_of_a_shapefile_go_to_every_format(cli, suffix):
    shapes = [cells(9, 9, 5, 5), cells(20, 9, 2, 2) | cells(30, 9, 2, 2), None]
    write_vector("zones.shp", shapes, name=["Łódź", "b", "c"])
    words = "zonal", named_map("map.tif", CODES), "--zones", "zones.shp", "-o", f"out{suffix}"
    if suffix == ".fgb":
        cli.fails(*words, saying="have no outline")
        write_vector("zones.shp", [*shapes[:2], shapes[0]], name=["Łódź", "b", "c"])
    cli.ok(*words)
    about, _, _, values = pyogrio.raw.read(f"out{suffix}")
    assert sorted(values[list(map(str.lower, about["fields"])).index("name")]) == ["b", "c", "Łódź"]


def test_tiles_and_a_batch_folder_are_one_map(cli):
    zones = placed(stars(0))
    whole = areas(cli, named_map("map.tif", CODES), zones)
    tiles = [
        named_map("tiles/a.tif", CODES[:, :50]),
        named_map("tiles/b.tif", CODES[:, 40:], transform=cut_at(0, 40)),
    ]
    cli.ok("smooth", "tiles", "--majority", 1, "--out-dir", "batch")
    for source in (tiles, "tiles", "batch", "batch/mosaic.vrt"):
        np.testing.assert_array_equal(areas(cli, source, zones), whole)
    other = named_map("other.tif", CODES, {1: "town"})
    assert "code 1 differently" in cli.ok("zonal", *tiles, other, "--zones", "zones.gpkg").stderr


def test_a_change_map_from_python(cli):
    before, after = two_dates((60, 90))
    made = cli.map("change", named_map("a.tif", before), named_map("b.tif", after))
    zones = rsclust.Zonal(zones=write_vector("zones.gpkg", [cells(0, 0, 60, 90)], name=["all"]))
    found = {row.name: row.area_ha for row in rsclust.zonal(made.path, zones).rows}
    assert found["forest to water"] == pytest.approx(0.09 * ((before == 1) & (after == 3)).sum())


def test_without_a_crs_areas_are_in_pixels(cli):
    source = write("map.tif", np.ones((5, 5), "uint16") * 300, crs=None, transform=None)
    write_csv("zones.csv", name=["a"], wkt=[shapely.box(3, 0, 7, 1.5).wkt])
    for _ in range(2):
        cli.ok("zonal", source, "--zones", "zones.csv", "-o", "areas.csv", "--overwrite")
    assert Path("areas.csv").read_text("utf-8").split() == [
        "zone,code,name,area_ha,share,pixels", "a,300,300,,0.5,3.0", "a,,unmapped,,0.5,3.0",
    ]  # fmt: skip


def test_a_table_that_the_user_added_to_is_kept(cli):
    zones = write_vector("zones.gpkg", [cells(9, 9, 5, 5)], name=["a"])
    words = "zonal", named_map("map.tif", CODES), "--zones", zones, "-o", "areas.csv", "--overwrite"
    cli.ok(*words)
    Path("areas.csv").write_text(Path("areas.csv").read_text("utf-8") + "total,,,2.25,1\n")
    assert "areas.edited.csv" in cli.ok(*words).stderr


@pytest.mark.parametrize(
    ("shape", "options", "saying"),
    [
        (cells(9, 9, 5, 5).centroid, [], "is a Point"),
        (cells(9, 9, 5, 5).exterior, [], "is a LineString"),
        (shapely.Polygon(), [], "holds no polygon"),
        (cells(900, 9, 5, 5), [], "--zones-crs"),
        (cells(9, 9, 5, 5), ["--zone-field", "absent"], "it has name"),
        (cells(9, 9, 5, 5), ["--encoding", "cp1252"], "--encoding"),
        (cells(9, 9, 5, 5), ["-o", "areas.png"], ".csv, .tif, .gpkg"),
        (cells(9, 9, 5, 5), ["-o", "zones.gpkg", "--overwrite"], "is an input"),
    ],
)
def test_bad_input_is_one_sentence(cli, shape, options, saying):
    zones = write_vector("zones.gpkg", [shape], name=["a"])
    cli.fails("zonal", named_map("map.tif", CODES), "--zones", zones, *options, saying=saying)


def test_many_zones_with_many_vertices_keep_their_own_rows(cli):
    rows, columns = np.divmod(np.arange(600), 30)
    zones = [
        cells(2 * row, 3 * column, 2, 3).segmentize(2)
        for row, column in zip(rows, columns, strict=True)
    ]
    found = areas(cli, named_map("map.tif", CODES), zones)
    blocks = CODES[:40].reshape(20, 2, 30, 3, 1) == np.arange(4)
    np.testing.assert_allclose(found, 0.09 * blocks.sum(axis=(1, 3)).reshape(600, 4))


def test_a_zone_that_is_no_place_on_earth_is_a_warning(cli):
    shapes = [moved(cells(9, 9, 5, 5), "EPSG:4326"), cells(9, 9, 5, 5)]
    zones = write_vector("zones.gpkg", shapes, "EPSG:4326", name=["degrees", "metres"])
    result = cli.ok("zonal", named_map("map.tif", CODES), "--zones", zones, "--quiet")
    assert result.stderr.endswith("is missing: metres.\n")


def test_fields_that_differ_only_in_case_are_both_kept(cli):
    shape = shapely.to_geojson(moved(cells(9, 9, 5, 5), "EPSG:4326"))
    properties = '{"Name": "a", "name": "b"}'
    feature = f'{{"type": "Feature", "properties": {properties}, "geometry": {shape}}}'
    Path("zones.geojson").write_text(feature)
    cli.ok("zonal", named_map("map.tif", CODES), "--zones", "zones.geojson", "-o", "out.gpkg")
    assert list(pyogrio.raw.read("out.gpkg")[0]["fields"][:2]) == ["Name", "name_"]


def test_imagery_is_refused(cli):
    zones = write_vector("zones.gpkg", [cells(9, 9, 5, 5)], name=["a"])
    cli.fails("zonal", imagery("scene"), "--zones", zones, saying="one-band class raster")
