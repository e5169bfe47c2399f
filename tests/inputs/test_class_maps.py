"""Where a class map's names come from, and which of its values are nodata."""

import shutil
from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import rasterio.shutil
from support.rasters import assert_same, class_names, cut_at, landscape, read, write
from support.vectors import centres, write_csv

import rsclust

LAND = landscape(classes=3)
NAMES = {1: "вода", 2: "лес", 3: "поле"}
KEEP = ["--majority", 1]


def attribute_table(raster, names=NAMES, encoding="cp1251", top=255):
    codes = np.array(list(names))
    fields = {"Value": codes, "Note": np.full(len(codes), "x", object)}
    fields |= {"Class_name": np.array(list(names.values()), object)}
    fields |= {"Red": (codes == 1) * top, "Green": (codes == 2) * top, "Blue": (codes == 3) * top}
    values = list(fields.values())
    pyogrio.raw.write(f"{raster}.vat.dbf", None, values, list(fields), encoding=encoding)


def classes_of(path, field="name"):
    return {entry["code"]: entry[field] for entry in rsclust.info(path)["classes"]}


def named_map(cli, *options):
    table = write_csv("names.csv", code=list(NAMES), new_name=list(NAMES.values()))
    source = write("codes.tif", LAND.truth, nodata=0)
    return cli.map("recode", source, "--table", table, *options).path


def halves(codes, **profile):
    write("tiles/a.tif", codes[:, :48], **profile)
    write("tiles/b.tif", codes[:, 48:], transform=cut_at(0, 48), **profile)


@pytest.mark.parametrize(("encoding", "top"), [("cp1251", 255), ("utf-8", 1.0), (None, 255)])
def test_names_and_colours_come_from_an_arcgis_table(cli, encoding, top):
    attribute_table(write("m.tif", LAND.truth, nodata=255), NAMES, encoding or "utf-8", top)
    if not encoding:
        Path("m.tif.vat.cpg").unlink()
    made = cli.map("smooth", "m.tif", *KEEP).path
    assert class_names(made) == classes_of("m.tif") == NAMES
    assert classes_of(made, "colour") == {1: "#ff0000", 2: "#00ff00", 3: "#0000ff"}
    attribute_table(write("r.tif", 4 - LAND.truth), {4 - code: n for code, n in NAMES.items()})
    assert rsclust.assess("m.tif", "r.tif").overall_accuracy == 1


def test_a_batch_pools_the_tables_of_its_tiles_and_notices_an_edit(cli):
    halves(np.where(np.arange(96) < 48, LAND.truth.clip(max=2), 3).astype("uint8"), nodata=0)
    attribute_table("tiles/a.tif", {1: NAMES[1], 2: NAMES[2]})
    for name in ("поле", "луг"):
        attribute_table("tiles/b.tif", {3: name})
        cli.ok("smooth", "tiles", *KEEP, "--out-dir", "out", "--resume")
        assert class_names("out/b.tif") == NAMES | {3: name}


def test_a_table_renames_our_map_and_goes_with_it(cli):
    made = named_map(cli)
    attribute_table(made, {2: "чаща"})
    assert classes_of(made) == NAMES | {2: "чаща"}
    cli.ok("smooth", "codes.tif", *KEEP, "-o", made, "--overwrite")
    assert "чаща" not in classes_of(made).values()


@pytest.mark.parametrize("length", [10, -40])
def test_a_damaged_table_is_refused(cli, length):
    attribute_table(write("m.tif", LAND.truth))
    (table := Path("m.tif.vat.dbf")).write_bytes(table.read_bytes()[:length])
    cli.fails("smooth", "m.tif", *KEEP, "-o", "out.tif", saying="m.tif.vat.dbf")


@pytest.mark.parametrize("options", [[], ["--cog"]])
def test_names_survive_the_loss_of_the_sidecar(cli, options):
    bare = shutil.copy(named_map(cli, *options), "bare.tif")
    halves(LAND.truth, nodata=0)
    cli.ok("recode", "tiles", "--table", "names.csv", "--out-dir", "out", *options)
    rasterio.shutil.copy("out/mosaic.vrt", "whole.tif", driver="GTiff")
    for path in Path().rglob("*.aux.xml"):
        path.unlink()
    assert classes_of(bare) == classes_of("out/b.tif") == classes_of("whole.tif") == NAMES


@pytest.mark.parametrize("element", ["Category", "F"])
def test_a_name_changed_in_the_sidecar_wins(cli, element):
    sidecar = Path(f"{(made := named_map(cli))}.aux.xml")
    sidecar.write_text(
        sidecar.read_text("utf-8").replace(f"<{element}>лес", f"<{element}>чаща"), "utf-8"
    )
    bare = shutil.copy(cli.map("smooth", made, *KEEP).path, "bare.tif")
    assert classes_of(made) == classes_of(bare) == NAMES | {2: "чаща"}


def test_labels_on_a_class_that_is_declared_as_nodata(cli):
    write("m.tif", codes := LAND.truth % 2, nodata=0)
    x, y = centres(*(places := np.mgrid[:72:6, :96:6].reshape(2, -1)))
    write_csv("r.csv", x=x, y=y, **{"class": (truth := codes[*places])})
    said = cli.ok("assess", "m.tif", "--reference", "r.csv").stderr
    assert f"{(truth == 0).sum()} of its labels were left out" in said
    assert "count as errors" not in said
    found = cli.ok("assess", "m.tif", "--reference", "r.csv", "--nodata", "none", "--json").json
    assert (found["samples"], found["overall_accuracy"]) == (len(truth), 1)
    assert rsclust.assess(codes, codes, rsclust.MapReading(nodata="none")).samples == codes.size


def test_a_recode_row_for_nodata_warns_until_it_is_a_class(cli):
    halves(codes := LAND.truth % 2, nodata=0)
    table = ["--table", write_csv("t.csv", code=[0, 1], new_code=[2, 1])]
    assert "Warning: Line 2" in cli.map("recode", "tiles/a.tif", *table).notes
    batch = ["recode", "tiles", *table, "--out-dir", "out", "--resume"]
    assert "Warning: Line 2" in cli.ok(*batch).stderr
    assert "Line 2" not in cli.ok(*batch, "--nodata", "none").stderr
    assert_same(read("out/mosaic.vrt")[0], 2 - codes)


def test_further_values_are_left_out(cli):
    halves(LAND.truth, nodata=0)
    batch = ["smooth", "tiles", *KEEP, "--out-dir", "out", "--resume"]
    cli.ok(*batch)
    cli.ok(*batch, "--nodata", "1,3")
    assert_same(read("out/mosaic.vrt")[0], np.where(LAND.truth == 2, 2, 0))
    found = cli.ok("info", "out/mosaic.vrt", "--nodata", "none", "--json").json
    assert [entry["code"] for entry in found["classes"]] == [0, 2]


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("int16", -9999), ("int16", -32768), ("uint16", 65535), ("float32", -9999), ("uint8", 255)],
)
def test_undeclared_fill_is_left_out_and_said(cli, dtype, fill):
    codes = LAND.truth.astype(dtype)
    codes[:, :5] = codes[:3, :60] = fill
    note, valid = f"{fill} ", int((codes != fill).sum())
    made = cli.map("smooth", write("m.tif", codes), *KEEP)
    halves(codes)
    assert note in made.notes
    assert note in cli.ok("smooth", "tiles", *KEEP, "--out-dir", "out").stderr
    for path in (made.path, "out/mosaic.vrt"):
        with rasterio.open(path) as dataset:
            assert dataset.nodata == fill
            assert_same(dataset.read(1), codes)
    assert note in cli.ok("sample", "m.tif", "-n", 30, "-o", "points.csv").stderr
    write("clean.tif", LAND.truth, nodata=0)
    for pair in (["m.tif", "clean.tif"], ["clean.tif", "m.tif"]):
        found = rsclust.assess(*pair)
        assert (found.samples, found.overall_accuracy) == (valid, 1)
        assert any(note in text for text in found.notes)
    write("scene.tif", LAND.pixels)
    assert note in cli.map("maxlik", "scene.tif", "--training", "m.tif").notes


@pytest.mark.parametrize("kind", ["mask", "patch", "none"])
def test_255_can_be_a_class(cli, kind):
    codes = LAND.truth * (kind != "mask")
    codes[:20, : 20 if kind == "patch" else None] = 255
    options = ["--nodata", "none"] * (kind == "none")
    assert 255 in class_names(cli.map("smooth", write("m.tif", codes), *KEEP, *options).path)


@pytest.mark.parametrize(
    "classes",
    [
        "<CategoryNames><Category/><Category>north</Category></CategoryNames>",
        "<ColorInterp>Palette</ColorInterp>"
        '<ColorTable><Entry c1="9" c2="0" c3="0" c4="255"/></ColorTable>',
    ],
)
def test_a_band_of_classes_in_a_stack_is_refused(cli, classes):
    write("in/stack.tif", LAND.pixels)
    sidecar = f'<PAMDataset><PAMRasterBand band="3">{classes}</PAMRasterBand></PAMDataset>'
    Path("in/stack.tif.aux.xml").write_text(sidecar)
    cli.fails("kmeans", "in/stack.tif", "-k", 3, "-o", "out.tif", saying="Band 3 of in/stack.tif")
    assert "Band 3" in cli("kmeans", "in", "-k", 3, "--out-dir", "out").stderr
    with pytest.raises(rsclust.InputError, match="Band 3"):
        rsclust.fit("in/stack.tif", rsclust.KMeans(classes=3))
    cli.map("kmeans", "in/stack.tif", "-k", 3, "--bands", "1,2,4")


def test_a_stored_arcgis_table(real_data):
    folder = real_data / "failing-inputs/vat-dbf"
    assert rsclust.assess(folder / "m.tif", folder / "r2.csv").overall_accuracy == 1
