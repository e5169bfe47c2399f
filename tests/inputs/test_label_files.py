"""Label files as people have them, each as one scene, in a batch and from Python."""

import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
import shapely
from rasterio import Affine
from support.rasters import CRS, assert_same, class_names, landscape, read, write
from support.tiles import cut, report
from support.vectors import cells, centres, moved, write_csv, write_points, write_vector

import rsclust

pytestmark = pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning")

LAND = landscape()
TOPS, LEFTS = (axis.ravel() for axis in np.mgrid[0:72:12, 0:96:12])
CODES = LAND.truth[TOPS, LEFTS].astype(int)
NAMES = np.array(["", "crop", "forest", "town", "water"])[CODES].tolist()
SQUARES = [cells(top + 2, left + 1, 7, 9) for top, left in zip(TOPS, LEFTS, strict=True)]
IN_DEGREES = moved(SQUARES, "EPSG:4326")
LON, LAT = rasterio.warp.transform(CRS, "EPSG:4326", *centres(TOPS, LEFTS))
WRONG = np.where(np.arange(48) % 4, CODES, CODES % 4 + 1)


@pytest.fixture
def assessed(cli, land):
    """Samples, accuracy and field of a perfect map, on which all three ways in must agree."""
    training = write_vector("training.gpkg", SQUARES, code=CODES, name=NAMES)
    tiles = cut(land.pixels, 36, 48)

    def assess(reference):
        words = "--training", training, "--reference", reference
        made = cli.map("maxlik", "scene.tif", *words)
        cli.ok("maxlik", tiles, *words, "--out-dir", "maps", "--overwrite")
        keys = "samples", "overall_accuracy", "reference_field"
        found = tuple(getattr(rsclust.assess(made.path, reference), key) for key in keys)
        for each in (made.report, report()):
            assert tuple(each["accuracy"][key] for key in keys) == found
        return found

    return assess


@pytest.fixture
def refused(cli, land):
    def refuse(labels, saying):
        words = "maxlik", "scene.tif", "--training", labels
        cli.fails(*words, "-o", "no.tif", saying=saying)
        cli.fails(*words, "--out-dir", "no", saying=saying)
        with pytest.raises(rsclust.InputError, match=saying):
            rsclust.assess(write("truth.tif", land.truth, nodata=0), labels)

    return refuse


@pytest.mark.parametrize(
    ("answer", "truth"),
    [
        ("Classified", "GrndTruth"),
        ("map_class", "ground_truth"),
        ("predicted", "observed"),
        ("RASTERVALU", "Class"),
        ("SAMPLE_1", "checked"),
        ("first", "checked"),
        ("RF_class", "visual"),
        ("lc_map_20", "visual"),
    ],
)
def test_the_maps_own_answer_is_not_the_reference(assessed, answer, truth):
    labels = np.where(np.arange(48) < 8, -1, WRONG)
    points = shapely.points(*centres(TOPS, LEFTS))
    path = write_vector(
        "p.shp" if len(truth) < 11 else "p.gpkg", points, **{answer: CODES, truth: labels}
    )
    assert assessed(path) == (40, 0.75, truth)


@pytest.mark.parametrize(
    ("fields", "saying"),
    [
        ({"Classified": CODES, "GrndTruth": [-1] * 48}, "is empty"),
        ({"class": CODES, "truth": [""] * 48}, "not plain"),
        ({"map_class": CODES}, "own answer"),
        ({"class": CODES, "observed": WRONG}, "not plain"),
        ({"class": CODES, "visit": WRONG}, "not plain"),
        ({"class": CODES, "visit": np.array(list("-abcd"))[WRONG]}, "not plain"),
    ],
)
def test_a_doubtful_field_is_asked_for(refused, fields, saying):
    refused(write_points("p.csv", TOPS, LEFTS, **fields), saying)


def test_naming_the_maps_answer_earns_a_warning(cli):
    path = write_points("p.csv", TOPS, LEFTS, predicted=CODES, observed=WRONG)
    words = write("m.tif", LAND.truth, nodata=0), "--reference", path, "--class-field", "predicted"
    assert "Warning: The field predicted" in cli.ok("assess", *words).stderr


def geojson(path, properties, by_line=False):
    features = [
        {"type": "Feature", "properties": own, "geometry": shape.__geo_interface__}
        for own, shape in zip(properties, IN_DEGREES, strict=True)
    ]
    whole = [{"type": "FeatureCollection", "features": features}]
    Path(path).write_text("\n".join(map(json.dumps, features if by_line else whole)))
    return path


def kml(path, inside, folders=("Places",) * 48):
    marks = {}
    for number, (name, shape) in enumerate(zip(NAMES, IN_DEGREES, strict=True)):
        ring = " ".join(f"{x},{y},0" for x, y in shape.exterior.coords)
        marks.setdefault(folders[number], []).append(
            f"<Placemark>{inside.format(name=name, number=number)}<Polygon><outerBoundaryIs>"
            f"<LinearRing><coordinates>{ring}</coordinates></LinearRing></outerBoundaryIs>"
            "</Polygon></Placemark>"
        )
    body = "".join(f"<Folder><name>{k}</name>{''.join(v)}</Folder>" for k, v in marks.items())
    text = f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{body}</Document></kml>'
    Path(path).write_text(f'<?xml version="1.0" encoding="UTF-8"?>{text}')
    return path


def zipped(path, *files, folder=""):
    with zipfile.ZipFile(path, "w") as archive:
        for file in files:
            archive.write(file, f"{folder}{file}")
    return path


def shapefile(names=NAMES):
    write_vector("a.shp", SQUARES, cover=names)
    return sorted(Path().glob("a.*"))


EXTENDED = '<ExtendedData><Data name="class"><value>{name}</value></Data></ExtendedData>'
FORMATS = {
    "kml name": (lambda: kml("a.kml", "<name>{name}</name>"), "Name"),
    "kml numbered": (lambda: kml("a.kml", "<name>{name} {number}</name>"), "Name"),
    "kml folder": (lambda: kml("a.kml", "<name>Untitled Polygon</name>", NAMES), "folder"),
    "kml folder of sites": (lambda: kml("a.kml", "<name>Site {number}</name>", NAMES), "folder"),
    "kml data": (lambda: kml("a.kml", "<name>Untitled Polygon</name>" + EXTENDED), "class"),
    "kmz": (lambda: zipped("a.kmz", kml("doc.kml", "<name>{name}</name>")), "Name"),
    "subfolder": (lambda: zipped("z.zip", *shapefile(), folder="field/2024/"), "cover"),
    "zip in zip": (lambda: zipped("z.zip", zipped("in.zip", *shapefile())), "cover"),
    "tab": (lambda: write_vector("a.tab", SQUARES, cover=NAMES), "cover"),
    "lines": (lambda: geojson("a.geojsonl", [{"class": n} for n in NAMES], True), "class"),
    "list": (lambda: geojson("a.json", [{"class": n, "tags": ["a", n]} for n in NAMES]), "class"),
}


@pytest.mark.parametrize("kind", FORMATS)
def test_formats(assessed, kind):
    make, field = FORMATS[kind]
    assert assessed(make()) == (48 * 63, 1, field)


def test_keys_that_differ_in_case_or_spaces(assessed):
    keys = ["Class", "class", " CLASS "] * 16
    path = geojson("a.geojson", [{key: name} for key, name in zip(keys, NAMES, strict=True)])
    assert assessed(path) in [(48 * 63, 1, key) for key in keys]


def test_a_feature_that_gdal_would_skip(refused):
    path = Path(geojson("a.geojson", [{"class": name} for name in NAMES]))
    path.write_text(path.read_text("utf-8").replace('"Feature"', '"FEATURE"', 1))
    refused(path, "47 of the 48")


@pytest.mark.parametrize("part", ["a.shp", "a.dbf", "a.shx", "a.geojsonl"])
def test_a_file_cut_short(refused, part):
    shapefile()
    geojson("a.geojsonl", [{"class": name} for name in NAMES], by_line=True)
    Path(part).write_bytes(Path(part).read_bytes()[:-100])
    refused(part if part == "a.geojsonl" else "a.shp", "truncated")


@pytest.mark.parametrize("encoding", ["utf-8", "cp1251"])
def test_a_shapefile_without_cpg(cli, land, refused, encoding):
    word = "хвойный лес"
    stand_in = "f" * len(word.encode(encoding))
    shapefile([stand_in if name == "forest" else name for name in NAMES])
    Path("a.cpg").unlink()
    table = Path("a.dbf")
    table.write_bytes(table.read_bytes().replace(stand_in.encode(), word.encode(encoding)))
    if encoding != "utf-8":
        refused("a.shp", "--encoding")
    words = "maxlik", "scene.tif", "--training", "a.shp", "--encoding", encoding
    made = cli.map(*words)
    cli.ok(*words, "--out-dir", "maps")
    assert class_names(made.path)[4] == class_names("maps/scene.tif")[4] == word
    assert rsclust.assess(made.path, "a.shp", rsclust.Assessing(encoding=encoding)).kappa == 1


def russian_shapefile(cpg, encoding):
    stand_in = "f" * len("лес".encode(encoding))
    shapefile([stand_in if name == "forest" else name for name in NAMES])
    Path("a.cpg").write_text(cpg)
    table = Path("a.dbf")
    table.write_bytes(table.read_bytes().replace(stand_in.encode(), "лес".encode(encoding)))
    return "maxlik", "scene.tif", "--training", "a.shp"


@pytest.mark.parametrize(
    ("cpg", "encoding"), [("1252", "cp1251"), ("UTF-8", "cp1251"), ("1252", "utf-8")]
)
def test_a_wrong_cpg_is_overridden(cli, land, cpg, encoding):
    said = cli.ok(*russian_shapefile(cpg, encoding), "--encoding", encoding, "-o", "m.tif").stderr
    assert class_names("m.tif")[4] == "лес"
    assert f"its .cpg says {cpg}" in said


def test_the_encoding_of_a_csv_leaves_a_cpg_alone(cli, land):
    path = Path(write_points("p.csv", TOPS, LEFTS, cover=NAMES))
    path.write_text(path.read_text("utf-8").replace("forest", "лес"), encoding="utf-16")
    words = *russian_shapefile("1251", "cp1251"), "--reference", path, "--encoding", "utf-16"
    assert "--encoding does not apply to a.shp" in cli.ok(*words, "-o", "m.tif").stderr
    assert class_names("m.tif")[4] == "лес"


@pytest.mark.parametrize("name", ["a.gpkg", "a.geojson", "a.xlsx"])
def test_an_encoding_that_no_file_takes_is_refused(cli, land, name):
    import pyogrio

    if name == "a.xlsx":
        pyogrio.raw.write(name, None, [*centres(TOPS, LEFTS), CODES], ["x", "y", "class"])
    else:
        write_vector(name, SQUARES, cover=NAMES)
    words = "maxlik", "scene.tif", "--training", name, "--encoding", "cp1252", "-o", "m.tif"
    cli.fails(*words, saying="--encoding does not apply")


@pytest.mark.parametrize(
    "place",
    [
        {".geo": shapely.to_geojson(shapely.points(LON, LAT))},
        {"WKT": shapely.to_wkt(shapely.points(*centres(TOPS, LEFTS)))},
        {"Lon_DD": LON, "Lat_DD": LAT},
        dict(zip(("UTM_X", "UTM_Y"), centres(TOPS, LEFTS), strict=True)),
    ],
    ids=lambda place: next(iter(place)),
)
def test_tables_as_other_programs_export_them(assessed, place):
    fields = {"system:index": range(48), "first": CODES, "landcover": WRONG}
    assert assessed(write_csv("p.csv", **fields, **place)) == (48, 0.75, "landcover")


def test_a_recoding_workbook_takes_no_encoding(cli):
    import pyogrio

    pyogrio.raw.write("t.xlsx", None, [np.array([1]), np.array([2])], ["code", "new_code"])
    words = write("m.tif", LAND.truth, nodata=0), "--table", "t.xlsx", "--encoding", "cp1252"
    cli.fails("recode", *words, "-o", "r.tif", saying="not workbooks")


def test_a_zipped_table_is_to_be_unpacked(refused):
    refused(zipped("z.zip", write_points("p.csv", TOPS, LEFTS, cover=NAMES)), "unpack it")


def angles(values, form):
    return [form.format(int(v), int(v * 60 % 60), v * 3600 % 60) for v in values]


@pytest.mark.parametrize("form", ["{}°{:02}'{:.2f}\"H", "H {} {} {:.2f}", "{}:{}:{:.2f}"])
def test_degrees_minutes_and_seconds(assessed, form):
    lon, lat = angles(LON, form.replace("H", "E")), angles(LAT, form.replace("H", "N"))
    path = Path(write_csv("p.csv", lon=lon, lat=lat, cover=NAMES))
    path.write_text(path.read_text("utf-8"), "cp1252")
    assert assessed(path) == (48, 1, "cover")


@pytest.mark.parametrize("name", ["p.xlsx", "p.ods"])
def test_workbooks(assessed, name):
    import pyogrio

    columns = [np.array(LON), np.array(LAT), CODES]
    pyogrio.raw.write(name, None, columns, ["Longitude", "Latitude", "Class"])
    assert assessed(name) == (48, 1, "Class")


def test_swapped_longitude_and_latitude(cli, land, refused):
    path = write_csv("p.csv", lon=LAT, lat=LON, cover=NAMES)
    cli.fails("maxlik", "scene.tif", "--training", path, "-o", "m.tif", saying="swapped")
    form = "{} {} {:.2f} "
    write_csv(path, lon=angles(LAT, form + "N"), lat=angles(LON, form + "E"), cover=NAMES)
    refused(path, "swapped")


@pytest.mark.parametrize("lowest", [-180, 0])
@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:4326", Affine(0.001, 0, 179.958, 0, -0.001, -16.5)),
        ("EPSG:4326", Affine(0.001, 0, -180.042, 0, -0.001, -16.5)),
        ("EPSG:32760", Affine(30, 0, 819_000, 0, -30, 8_173_000)),
    ],
)
def test_the_antimeridian(cli, crs, transform, lowest):
    def numbered(xy):
        lon, lat = np.array(rasterio.warp.transform(crs, "EPSG:4326", *xy.T))
        return np.column_stack([(lon - lowest) % 360 + lowest, lat])

    scene = write("s.tif", LAND.pixels, crs=crs, transform=transform)
    truth = write("truth.tif", LAND.truth, crs=crs, transform=transform, nodata=0)
    squares = [cells(t + 2, x + 1, 7, 9, transform) for t, x in zip(TOPS, LEFTS, strict=True)]
    polygons = write_vector("a.gpkg", shapely.transform(squares, numbered), "EPSG:4326", code=CODES)
    lon, lat = numbered(np.column_stack(centres(TOPS, LEFTS, transform))).T
    assert np.ptp(lon) > 359 or lon.min() < 180 < lon.max()
    points = write_csv("p.csv", lon=lon, lat=lat, code=CODES)
    for labels, count in ((points, 48), (polygons, 48 * 63)):
        found = rsclust.assess(truth, labels)
        assert (found.samples, found.overall_accuracy) == (count, 1)
    words = "maxlik", scene, "--training", polygons, "--reference", points
    cli.ok(*words, "--out-dir", "maps")
    assert report()["accuracy"]["samples"] == 48
    area = shapely.transform([cells(12, 12, 48, 72, transform)], numbered)
    made = cli.map(*words, "--aoi", write_vector("area.gpkg", area, "EPSG:4326", id=[1]))
    assert np.count_nonzero(made.codes) == 48 * 72
    corners = numbered(np.array([transform * (12, 60), transform * (84, 12)]))
    made = cli.map(*words, f"--aoi={','.join(map(str, corners.ravel()))}")
    assert np.count_nonzero(made.codes) == pytest.approx(48 * 72, rel=0.03)


def test_a_long_table_takes_memory_of_the_order_of_its_size():
    truth = write("truth.tif", LAND.truth, nodata=0)
    peaks, sizes = [], []
    for repeats in (1_000, 2_000):
        rows, columns, names = (np.tile(each, repeats) for each in (TOPS, LEFTS, CODES))
        path = Path(write_points(f"{repeats}.csv", rows, columns, code=names))
        tracemalloc.start()
        found = rsclust.assess(truth, path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        sizes.append(path.stat().st_size)
        assert (found.samples, found.overall_accuracy) == (48 * repeats, 1)
    assert peaks[1] - peaks[0] < 8 * (sizes[1] - sizes[0])
    assert peaks[1] < 12 * sizes[1]


def test_real_files_give_the_map_of_the_geopackage(cli, real_data):
    folder = real_data / "failing-inputs/labels"
    words = "maxlik", Path(__file__).parents[2] / "sample_data/scene.tif", "--training"
    expected = cli.map(*words, folder / "base.gpkg").path
    names = "a.tab ext.kml folders.kml list.geojson ll.geojsonl n.kml n.kmz nested.zip"
    for name in names.split():
        made = cli.map(*words, folder / name).path
        assert_same(read(made), read(expected))
        assert class_names(made) == class_names(expected)
    for name, encoding in (("u8.shp", "utf-8"), ("ru.shp", "cp1251")):
        made = cli.map(*words, folder / name, "--encoding", encoding)
        assert not set("ÃÐëå") & set("".join(class_names(made.path).values()))


def test_real_points(real_data):
    def assess(name):
        path = real_data / "failing-inputs" / name
        return rsclust.assess(path.with_name("m.tif"), path)

    assert assess("arcgis-points/points.shp").overall_accuracy == pytest.approx(0.7)
    assert assess("arcgis-points/part.shp").samples < assess("arcgis-points/points.shp").samples
    assert assess("antimeridian/r.csv").samples == 100
    expected = assess("excel-points/dec.xlsx").matrix
    for name in ("dms.csv", "dms.xlsx"):
        assert np.array_equal(assess(f"excel-points/{name}").matrix, expected)
