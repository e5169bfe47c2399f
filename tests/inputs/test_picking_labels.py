"""Lines as labels, polygons that overlap, --where, and labels as an argument of `classify`."""

import geopandas
import numpy as np
import pytest
import shapely
from support.driver import LAND, class_map, few_labels
from support.rasters import CRS, read
from support.vectors import cells, centres, moved, write_csv, write_vector

import rsclust

pytestmark = pytest.mark.usefixtures("land")
BOXES = [cells(2 + 10 * n, 2 + 12 * n, 4, 4 + n) for n in range(6)]
FIELDS = {
    "class": [*"ababab"],
    "year": [2022, 2022, 2023, 2023, 2023, 999],
    "Seen by": ["Åsa", "Åsa", "Bo", "", "Bo", "Åsa"],
}
FIT = ("maxlik", "scene.tif", "--training")
CLASS = ("--class-field", "class")
OUT = ("-o", "out.tif")


def line(rows, columns):
    return shapely.LineString(np.transpose(centres(rows, columns)))


def trained(cli, *words):
    return cli.map(*FIT, *words).report["training"]["pixels"]


@pytest.mark.parametrize("crs", [CRS, "EPSG:4326"])
def test_lines_label_the_pixels_within_half_a_pixel(cli, crs):
    shapes = [line([3, 3, 40], [-900, 50, 50]), line([45, 66], [3, 66]), cells(0, 60, 5, 5)]
    path = write_vector("a.gpkg", moved(shapes, crs), crs, kind=["road", "river", "roof"])
    points = shapely.points(*centres(*np.indices(LAND.truth.shape)))
    road, river = (int((shapely.distance(points, own) < 15.03).sum()) for own in shapes[:2])
    assert road == 88
    assert trained(cli, path, "--block-size", 16) == {"road": road, "river": river, "roof": 25}


def test_lines_beside_points_are_named_as_unused(cli):
    shapes = [*shapely.points(*centres(range(20), range(20))), line([3, 3], [0, 50])]
    notes = cli.map(*FIT, write_vector("a.gpkg", shapes, kind=[*"ab" * 10, "a"])).notes
    assert "the lines of a.gpkg are not used" in notes


def test_what_lies_inside_a_polygon_wins_and_no_warning_blames_nodata(cli):
    shapes = [cells(0, 0, 30, 30), cells(10, 10, 5, 5), line([20, 20], [3, 22])]
    shapes += [cells(40, 40, 3, 3)] * 2
    found = cli.map(*FIT, write_vector("a.gpkg", shapes, kind=[*"abcad"]))
    assert found.report["training"]["pixels"] == {"a": 855, "b": 25, "c": 20, "d": 0}
    assert "Class d has no training pixel of its own" in found.notes
    assert "nodata" not in found.notes and "valid data" not in found.notes


def test_a_checked_polygon_wins_an_overlap(cli):
    shapes = [cells(0, 0, 8, 8), cells(4, 4, 8, 8)]
    path = write_vector("a.gpkg", shapes, kind=[*"ab"], checked=[True, False])
    found = cli.map("tssfc", *FIT[1:], path)
    assert found.report["training"]["pixels"] == {"a": 64, "b": 48}


@pytest.mark.parametrize("name", ["a.gpkg", "a.shp", "a.geojson", "a.csv"])
def test_where_picks_alike_in_every_format(cli, name):
    if name.endswith(".csv"):
        write_csv(name, WKT=[box.wkt for box in BOXES], **FIELDS)
    else:
        write_vector(name, BOXES, **FIELDS)
    assert trained(cli, name, *CLASS, "--where", "YEAR > 2022") == {"a": 56, "b": 28}
    where = """"Seen by" = 'Åsa' AND year IN (2022, 2023) OR "Seen by" IS NULL"""
    assert trained(cli, name, *CLASS, "--where", where) == {"a": 16, "b": 48}


def test_where_goes_by_the_files_ids_and_spares_a_file_without_its_fields(cli):
    first = write_vector("a.gpkg", BOXES, **FIELDS)
    assert trained(cli, first, *CLASS, "--where", "fid <= 2") == {"a": 16, "b": 20}
    second = write_vector("b.gpkg", [cells(60, 0, 3, 3)], **{"class": ["c"]})
    found = cli.map(*FIT, first, "--training", second, *CLASS, "--where", "year = '2022'")
    assert found.report["training"]["pixels"] == {"a": 16, "b": 20, "c": 9}
    assert "keeps 2 of the 6 features" in found.notes and "b.gpkg has none" in found.notes


def test_a_where_that_cannot_be_used_is_refused(cli):
    words = *FIT, write_vector("a.gpkg", BOXES, **FIELDS), *CLASS, *OUT, "--where"
    for where in ("yaer = 2023", '"yaer" <> 2023', "year = ", "year = 1; DROP TABLE a", " "):
        cli.fails(*words, where, saying=["no condition", "class, year, Seen by"])
    cli.fails(*words, "year = 1", saying="No feature of a.gpkg matches")
    cli.fails(*FIT, few_labels(), *OUT, "--where", "year = 1", saying="not raster labels")
    cli.fails("kmeans", "scene.tif", *OUT, "--where", "year = 1", saying="needs labels")
    x, y = centres(range(4), range(4))
    write_csv("s.csv", x=x, y=y, reference=[1, 2, 1, 2], stratum=[1] * 4, stratum_px=[99] * 4)
    words = "assess", class_map("map"), "--reference", "s.csv", "--where", "reference = 1"
    cli.fails(*words, saying="random sample")


def test_resume_notices_where(cli):
    path, folder = (
        write_vector("a.gpkg", BOXES, **FIELDS),
        (*CLASS, "--out-dir", "maps", "--resume"),
    )
    cli.ok(*FIT, path, *folder)
    cli.fails(*FIT, path, *folder, "--where", "year = 2023", saying="--where was not given")
    again = "apply", "maps/model.json", "scene.tif", "--reference", path, "--json"
    again += *CLASS, "--out-dir", "again", "--resume"
    picks = [("--where", f"year = {year}") for year in (2022, 2023)]
    assert [cli.ok(*again, *own).json["accuracy"]["samples"] for own in picks] == [36, 84]


@pytest.mark.filterwarnings("ignore::rsclust.RsclustWarning")
def test_classify_takes_training_as_fit_does(cli):
    method, path = rsclust.MaxLik(), few_labels()
    expected, array = cli.map(*FIT, path).codes, read(path)[0]
    for training in (path, array, [array]):
        assert np.array_equal(rsclust.classify("scene.tif", method, training=training), expected)
    frame = geopandas.GeoDataFrame(FIELDS, geometry=BOXES, crs=CRS)
    labels = rsclust.Labels(class_field="class", where="year > 2000", holdout=0.3)
    settings = labels, rsclust.Output(output="a.tif")
    assert rsclust.classify("scene.tif", method, *settings, training=frame).accuracy.samples
    with pytest.raises(rsclust.RsclustError, match="given twice"):
        rsclust.classify("scene.tif", method, rsclust.Labels(training=path), training=path)
    with pytest.raises(rsclust.RsclustError, match="as a file"):
        rsclust.classify("scene.tif", method, rsclust.Output(out_dir="maps"), training=array)
