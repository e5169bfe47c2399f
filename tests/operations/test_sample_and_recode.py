"""`sample` and `recode`, and the files that users fill in for them."""

from pathlib import Path

import numpy as np
import pyogrio
import pytest
import rasterio
import shapely
from support.rasters import assert_same, class_names, landscape, read, write
from support.vectors import fill_in, name_classes, pixels_of, read_csv, write_csv, write_vector

TRUTH = landscape().truth


def assess(cli, path, sample):
    return cli.ok("assess", path, "--reference", sample, "--json").json


def test_area_intervals_cover_the_truth(cli):
    """Strata of very unequal size and accuracy, sampled equally; then two of them merged."""
    rng, runs = np.random.default_rng(0), 100
    mapped = rng.choice([1, 2, 3, 4], (150, 150), p=[0.55, 0.25, 0.15, 0.05]).astype("uint8")
    wrong = rng.random(mapped.shape) < np.array([0, 0.25, 0.5, 0.3, 0.6])[mapped]
    truth = np.where(wrong, rng.integers(1, 5, mapped.shape), mapped)
    write("map.tif", mapped, nodata=0)
    cli.map("recode", "map.tif", "--table", write_csv("t.csv", old=[4], new=[1]), output="few.tif")
    truths = {"map.tif": truth, "few.tif": np.where(truth == 4, 1, truth)}
    errors = {path: [] for path in truths}
    for seed in range(runs):
        sample = f"{seed}.csv"
        cli.ok("sample", "map.tif", "-n", 400, "--allocation=equal", "--seed", seed, "-o", sample)
        for path, classes in truths.items():
            found = assess(cli, path, fill_in(sample, classes))["area_weighted"]
            error = found["area_ha"] - 0.09 * np.bincount(classes.flat)[1:]
            errors[path].append(error / found["area_ha_ci95"])
    for path, scaled in errors.items():
        assert 0.91 <= np.mean(np.abs(scaled) <= 1) <= 0.98, path


def test_mostly_sea_with_a_one_pixel_class(cli):
    codes = np.ones((100, 100), "uint8")
    codes[:2], codes[50, 50], codes[90:] = 2, 3, 0
    write("map.tif", codes, nodata=0)
    for number, (options, expected) in enumerate(
        [
            ([], [249, 50, 1]),
            (["--floor", 20], [279, 20, 1]),
            (["--allocation=equal"], [150, 149, 1]),
        ]
    ):
        said = cli.ok("sample", "map.tif", "-n", 300, *options, "-o", f"{number}.csv").stderr
        sample = read_csv(f"{number}.csv")
        drawn = codes[pixels_of(sample)]
        assert np.bincount(drawn).tolist() == [0, *expected] and "Class 3 has only 1" in said
        assert [*map(int, sample["stratum"])] == drawn.tolist() and not any(sample["reference"])
        assert len({*zip(sample["x"], sample["y"], strict=True)}) == 300
    sized = cli.ok("sample", "map.tif", "--target-se", 0.02, "-o", "t.csv", "--json").json
    assert sized["points"] == round(0.8 * 0.2 / 0.02**2)


def test_a_geopackage_is_filled_in_and_never_replaced(cli):
    write("map.tif", TRUTH, nodata=0)
    words = "sample", "map.tif", "-n", 40, "-o", "s.gpkg", "--overwrite"
    cli.ok(*words)
    cli.ok(*words)
    cli.fails("assess", "map.tif", "--reference", "s.gpkg", saying="fill it in")
    about, _, shapes, values = pyogrio.raw.read("s.gpkg")
    fields = dict(zip(about["fields"], values, strict=True))
    fields["reference"] = ["2"] * 39 + [None]
    Path("s.gpkg").unlink()
    write_vector("s.gpkg", shapely.from_wkb(shapes), **fields)
    found = assess(cli, "map.tif", "s.gpkg")
    assert found["area_weighted"]["area_ha"] == pytest.approx([0, 0.09 * TRUTH.size, 0, 0])
    assert found["dropped"] == {"points without a class": 1} and not found["notes"]
    assert "s.edited.gpkg" in cli.ok(*words).stderr


def test_a_filled_csv_keeps_its_strata(cli):
    codes = np.repeat([1, 2], [9000, 1500]).reshape(100, 105).astype("uint8")
    words = "sample", write("map.tif", codes, nodata=0, crs=None), "-n", 40, "-o", "s.csv"
    cli.ok(*words)
    sample = read_csv(fill_in("s.csv", codes))
    assert "s.edited.csv" in cli.ok(*words, "--overwrite").stderr
    assert read_csv("s.edited.csv") == sample
    sizes = sample["stratum_px"]
    for style in ("{:,}", "{:.3f}", "{:.2E}"):
        write_csv("s.csv", **sample | {"stratum_px": [style.format(int(n)) for n in sizes]})
        shares = assess(cli, "map.tif", "s.csv")["area_weighted"]["area_share"]
        assert shares == pytest.approx([6 / 7, 1 / 7]), style
    write_csv("s.csv", **sample | {"x": ["", *sample["x"][1:]]})
    with open("s.csv", "a") as file:
        file.write("Total,,,60,60,210000\n")
    found = assess(cli, "map.tif", "s.csv")
    assert found["area_weighted"]["area_share"] == pytest.approx([6 / 7, 1 / 7])
    assert found["dropped"] == {"features without a point or polygon": 1}
    words = "assess", "map.tif", "--reference", "s.csv"
    cli.fails(*words, "--class-field", "stratum", saying="stratum")
    write_csv("s.csv", **sample | {"stratum_px": ["77", *sizes[1:]]})
    cli.fails(*words, saying="contradict")


def test_starter_table_is_filled_in_kept_and_tied_to_its_model(cli, land):
    words = "kmeans", "scene.tif", "--overwrite", "-k"
    cli.map(*words, 4, output="m.tif")
    filled = {"new_name": ["Wet", "dry", "Dry ", "nodata"], "new_colour": ["navy", "", "", ""]}
    table = Path(write_csv("m.classes.csv", **read_csv("m.classes.csv") | filled))
    before = table.read_bytes()
    assert "kept" in cli.map(*words, 4, output="m.tif").notes
    result = cli.ok("recode", "m.tif", "--table", table, "-o", "cover.tif", "--json").json
    assert_same(read("cover.tif")[0], np.array([0, 1, 2, 2, 0])[TRUTH])
    assert class_names("cover.tif") == {1: "Wet", 2: "dry"}
    assert result["classes"][0]["colour"] == "#000080"
    assert assess(cli, "cover.tif", "cover.tif")["match"] == "none"
    assert "kept" in cli.map(*words, 5, output="m.tif").notes and table.read_bytes() == before
    for other in ("m.tif", "cover.tif"):
        cli.fails("recode", other, "--table", table, "-o", "x.tif", saying="another model")


@pytest.mark.parametrize(
    ("rows", "codes", "names"),
    [
        ("3,,forest", [1, 2, 2, 4], {1: "water", 2: "forest", 4: "town"}),
        ("2,,forest\n1,,Forest", [2, 2, 3, 4], {2: "Forest", 3: "crop", 4: "town"}),
        ("1,2,\n2,1,\n4,311,", [2, 1, 3, 311], {1: "forest", 2: "water", 3: "crop", 311: "town"}),
        ("1,9,\n2,9,\n3,0,", [9, 9, 0, 4], {4: "town", 9: "9"}),
    ],
)
def test_recoding_a_named_map(cli, rows, codes, names):
    name_classes(write("m.tif", TRUTH, nodata=0), {1: "water", 2: "forest", 3: "crop", 4: "town"})
    Path("t.csv").write_text(f"code,new_code,new_name\n{rows}")
    made = cli.map("recode", "m.tif", "--table", "t.csv")
    assert_same(made.codes, np.array([0, *codes])[TRUTH])
    assert class_names(made.path) == names


@pytest.mark.parametrize(
    ("rows", "saying"),
    [
        ("1,2,\n1,3,", "Lines 2 and 3"),
        ("1,1.5,", "Line 2"),
        ("1,7,a\n2,7,b", "both"),
        ("1,2,a", "both"),
        ("8,1,", "No code"),
    ],
)
def test_contradictory_tables_are_refused(cli, rows, saying):
    Path("t.csv").write_text(f"code,new_code,new_name\n{rows}")
    words = "recode", write("m.tif", TRUTH), "--table", "t.csv", "-o", "x.tif"
    cli.fails(*words, saying=["t.csv", saying])


def test_estimates_in_part_of_the_sampled_area_sum_to_that_part(cli, land):
    write("truth.tif", land.truth, nodata=0)
    cli.ok("sample", "truth.tif", "-n", 150, "-o", "points.csv")
    rows = [line.split(",") for line in Path("points.csv").read_text("utf-8").splitlines()]
    for row in rows[1:]:
        row[rows[0].index("reference")] = row[rows[0].index("stratum")]
    Path("points.csv").write_text("\n".join(map(",".join, rows)))
    with rasterio.open("truth.tif") as dataset:
        left, bottom, right, top = dataset.bounds
    half = f"{left},{bottom},{(left + right) / 2},{top}"
    found = cli.ok("assess", "truth.tif", "--reference", "points.csv", "--aoi", half, "--json").json
    assert sum(found["area_weighted"]["area_ha"]) == pytest.approx(sum(found["mapped_ha"]))
