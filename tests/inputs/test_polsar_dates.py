"""The matrices of two dates, of which each shows only half of what tells the classes apart."""

import numpy as np
import pytest
from scipy.ndimage import uniform_filter
from support.radar import SHAPE, simulate, stacked, write_polsarpro
from support.rasters import assert_same, write

import rsclust
from rsclust.features.scattering import as_matrices

ROWS, COLUMNS = np.indices(SHAPE)
HALVES = [(SHAPE[0] // 2 <= ROWS).astype(int), (SHAPE[1] // 2 <= COLUMNS).astype(int)]
QUARTERS = 2 * HALVES[0] + HALVES[1]
OUT = ("-o", "out.tif")


def dates(matrix="T3"):
    return [write_polsarpro(f"{matrix}-{n}", simulate(matrix, HALVES[n])) for n in (0, 1)]


@pytest.mark.parametrize("matrix", ["T3", "C2"])
@pytest.mark.parametrize("method", ["wishart", "kmeans"])
def test_two_dates_tell_four_classes_apart(cli, method, matrix):
    made = cli.map(method, *dates(matrix), "-k", 4)
    valid = made.codes > 0
    table = np.zeros((5, 4))
    np.add.at(table, (made.codes[valid], QUARTERS[valid]), 1)
    assert len(set(table.argmax(axis=0))) == 4
    assert table.max(axis=0).sum() > 0.85 * valid.sum()
    assert "dates of one place" in made.notes
    assert_same(cli.map("apply", made.model_path, *dates(matrix)).codes, made.codes)


def test_wishart_adds_the_dates_distances(cli):
    labels = write("labels.tif", QUARTERS.astype("uint8") + 1, nodata=0)
    made = cli.map("wishart", *dates(), "--training", labels)
    centres = np.split(rsclust.load_model(made.model_path).rule.centres, 2, axis=1)
    distances = 0
    for half, own in zip(HALVES, centres, strict=True):
        planes = np.nan_to_num(stacked(simulate("T3", half)))
        pixels = as_matrices(uniform_filter(planes, (1, 5, 5)).reshape(9, -1).T)
        traces = np.einsum("kij,nji->kn", np.linalg.inv(as_matrices(own)), pixels).real
        distances = distances + traces + np.linalg.slogdet(as_matrices(own))[1][:, None]
    inside = uniform_filter((made.codes > 0) * 1.0, 5, mode="constant") > 0.999
    assert inside.mean() > 0.5
    assert_same(made.codes[inside], distances.argmin(axis=0).reshape(SHAPE)[inside] + 1)


def test_python_and_the_defaults(cli):
    made = cli.map("wishart", *dates())
    assert made.codes.max() == 6 and "several dates" in made.notes
    assert_same(np.asarray(rsclust.predict(made.model_path, dates())), made.codes)


def test_what_takes_one_date_or_one_kind_says_so(cli):
    one, two = (cli.map("wishart", *inputs, "-k", 2) for inputs in (dates()[:1], dates()))
    cli.fails("apply", one.model_path, *dates(), *OUT, saying="number of dates is 2")
    cli.fails("apply", two.model_path, dates()[0], *OUT, saying="number of dates is 1")
    cli.fails("apply", two.model_path, *dates("C2"), *OUT, saying="the model is for T3")
    cli.fails("decompose", *dates(), *OUT, saying="one date")
    cli.fails("wishart", *dates(), "--method", "h-alpha", *OUT, saying="one date")
    cli.fails("kmeans", dates()[0], dates("C2")[1], *OUT, saying="no dates of one scene")
