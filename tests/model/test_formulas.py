"""Formulas and named indices, against NumPy."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.product_checks import BANDS, OUT
from support.products import landsat
from support.rasters import assert_same, read, write

import rsclust
from rsclust.features.indices import Index

RNG = np.random.default_rng(0)
PHOTO = RNG.integers(20, 200, (3, 40, 48)).astype("uint8")
TALL = np.indices((40, 48))[1] % 16 < 8
DTM = RNG.uniform(100, 400, TALL.shape).astype("float32")
SURVEY = "ortho.tif", "dsm.tif", "dtm.tif"


@pytest.fixture
def survey():
    write("ortho.tif", PHOTO, photometric="RGB")
    write("dsm.tif", DTM + 12 * TALL.astype("float32"))
    write("dtm.tif", DTM)


def means(cli, *words):
    return cli.map("kmeans", *words, "-k", 1, "--scaling", "none").centres[0]


def test_height_tells_classes_apart_and_the_model_remembers_it(cli, survey):
    write("labels.tif", ((1 + TALL) * (np.indices(TALL.shape)[0] < 10)).astype("uint8"))
    found = cli.map("maxlik", *SURVEY, "--training", "labels.tif", "--index", "height=dsm-dtm")
    assert_same(found.codes, 1 + TALL)
    assert_same(cli.map("apply", found.model_path, *SURVEY).codes, found.codes)


def test_a_photo_needs_no_band_names(cli, survey):
    red, green, blue = PHOTO.astype(float)
    vari = (green - red) / np.maximum(green + red - blue, 1e-9)
    wanted = [(2 * green - red - blue) / (red + green + blue), vari.clip(-1, 1), blue - red]
    found = means(cli, "ortho.tif", "--index", "EXG vari,d=b3-Red")
    np.testing.assert_allclose(found[3:], np.mean(wanted, axis=(1, 2)), atol=1e-4)


def test_a_photo_is_scaled_beside_its_index(cli, survey):
    found = cli.map("kmeans", "ortho.tif", "-k", 2, "--index", "twice=2*b1")
    assert found.model["recipe"]["projection"]["spread"][3] == pytest.approx(2 * PHOTO[0].std())


def test_bands_by_odd_name_and_number_in_declared_units(cli):
    write("odd.tif", PHOTO, names=["a, (b", "865 nm", "Red Edge"], scale=0.5, offset=3)
    first, second, third = PHOTO * 0.5 + 3
    formulas = {
        "'a, (b' - \"865 nm\" / 2": first - second / 2,
        "-red_edge ** 2 + b1": first - third**2,
        "max(b1, b2) * sqrt(b3) - min(b1, 40)": np.maximum(first, second) * third**0.5
        - np.minimum(first, 40),
        "clip(ln(b1), 3, 4) + log10(abs(-b2))": np.log(first).clip(3, 4) + np.log10(second),
    }
    found = means(cli, "odd.tif", *(f"--index=f{n}={text}" for n, text in enumerate(formulas)))
    np.testing.assert_allclose(found[3:], [v.mean() for v in formulas.values()], rtol=1e-4)


def test_a_number_is_that_of_the_file_or_product(cli, survey):
    found = means(cli, "ortho.tif", "--bands", "3,2", "--index", "x=b3")
    assert found[2] == pytest.approx(PHOTO[2].mean())
    found = means(cli, landsat(BANDS), "--index", "x=b5")
    assert found[-1] == pytest.approx(BANDS["nir"].mean() / 1e4, abs=1e-4)


@pytest.mark.parametrize(
    "formula", ["a/b", "b/b", "ln(b)", "sqrt(b-a)", "9**9**9*a", "a/(b+1e-30)"]
)
def test_what_has_no_value_is_zero(formula):
    positions = [{"a": 0, "b": 1}[c] for c in dict.fromkeys(formula) if c in "ab"]
    values = Index("x", tuple(positions), formula)(np.array([[3], [0]], "float32"))
    assert values.dtype == "float32"
    assert values.tolist() == [0]


def test_a_series_has_it_on_each_date_and_a_height_once(cli, survey):
    days = [f"photo_2023-0{month}-01.tif" for month in (4, 5, 6)]
    for n, day in enumerate(days):
        write(day, PHOTO[:2] + np.array([10 * n, 0], "uint8")[:, None, None])
    found = cli.map(
        "kmeans", *days, *SURVEY[1:], "-k", 1, "--scaling", "none", "--index", "h=dsm-dtm,x=dtm+b1"
    )
    wanted = [6, *(DTM.mean() + PHOTO[0].mean() + 10 * np.arange(3))]
    np.testing.assert_allclose(found.centres[0, 8:], wanted, rtol=1e-4)
    assert len(found.report["scene"]["series"]["places"]["x"]) == 3


def test_config_python_and_batch_agree(cli, survey):
    items = ["exg", "Top=max(b1, b2)"]
    found = cli.map("kmeans", "ortho.tif", "-k", 3, "--index", ",".join(items))
    assert found.model["recipe"]["indices"][1]["formula"] == "max(b1, b2)"
    Path("run.toml").write_text(f"[kmeans]\nindex = {json.dumps(items)}\n")
    assert_same(cli.map("kmeans", "ortho.tif", "-k", 3, "--config", "run.toml").codes, found.codes)
    for index in (items, {"exg": "(2*b2-b1-b3)/(b1+b2+b3)", "Top": "max(b1, b2)"}):
        model = rsclust.fit("ortho.tif", rsclust.KMeans(classes=3), rsclust.Features(index=index))
        assert_same(rsclust.predict(model, "ortho.tif"), found.codes)
    write("tiles/one.tif", PHOTO, photometric="RGB")
    cli.ok("apply", found.model_path, "tiles", "--out-dir", "maps")
    assert_same(read("maps/one.tif"), read(found.path))


@pytest.mark.parametrize(
    ("index", "saying"),
    [
        ("x=open('made','w')", "not plain arithmetic"),
        ("x=dsm.real", "not plain arithmetic"),
        ("x=max(dsm,0,5)", "not plain arithmetic"),
        ("x=dsm*True", "not plain arithmetic"),
        ("x=dsm^2", "^ is not allowed"),
        ("x=dsm#-dtm", "# is not allowed"),
        ("x=", "cannot be read"),
        ("x=(dsm,ndvi", "cannot be read"),
        ("x=4-3", "no band"),
        ("x=dsm*1e999", "too large"),
        pytest.param("x=" + "dsm+" * 100_000 + "1", "500 characters", id="long"),
        pytest.param("x=" + "-" * 400 + "dsm", "deep", id="deep"),
        ("x=dsm-dem", "'dem', and none"),
        ("x=b9", "'b9', and none"),
        ("dsm-dtm", "NAME=FORMULA"),
        ("=dsm", "one short word"),
        ("dsm=dtm", "name of a band"),
        ("x=dsm,x=dtm", "two meanings"),
    ],
)
def test_refusals(cli, survey, index, saying):
    cli.fails("kmeans", *SURVEY, "--index", index, *OUT, saying=saying)


def test_a_doubtful_band_is_not_guessed(cli, survey):
    write("codes.tif", PHOTO, names=["B02", "B03", "B04"])
    cli.fails("kmeans", "codes.tif", "--index", "x=b1", *OUT, saying="'b1', and none")
    write("twins.tif", PHOTO, names=["top 1", "Top-1", "other"])
    cli.fails("kmeans", "twins.tif", "--index", "x=top1", *OUT, saying="'top1', and 2")
    radar = write("vv.tif", DTM / 1000), "--radar", "power"
    cli.fails("kmeans", *radar, "--index", "x=2*vv", *OUT, saying="backscatter")


def test_a_model_holds_only_arithmetic(cli, survey):
    model = cli.map("kmeans", *SURVEY, "-k", 2, "--index", "h=dsm-dtm").model_path
    model.write_text(model.read_text("utf-8").replace('"dsm-dtm"', '"dsm.dump(dtm)"'))
    cli.fails("apply", model, *SURVEY, *OUT, saying="not plain arithmetic")
