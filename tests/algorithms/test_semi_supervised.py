"""The published TSSFC and its baselines, and awkward labels and bands for every classifier."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.rasters import assert_same, landscape, rows_of, write

from rsclust.algorithms.problem import FitInput, Training
from rsclust.algorithms.published import fit_cs3fcm, halve_winners, neighbour_weights
from rsclust.algorithms.semi_supervised import Pixels, with_prior
from rsclust.model.rule import fuzzy_memberships
from rsclust.settings.methods import Cs3fcm

FUZZY = ["ssfcm", "cs3fcm", "tssfc --as-published"]
classifiers = pytest.mark.parametrize("line", [*FUZZY, "maxlik", "tssfc", "gmm -k 4"])


def scattered(truth, share=0.05, wrong=0.0, seed=0):
    """Labels on a share of the pixels, of which the share `wrong` name another class."""
    rng, count = np.random.default_rng(seed), truth.max()
    others = (truth + rng.integers(0, count - 1, truth.shape)) % count + 1
    labels = np.where(rng.random(truth.shape) < wrong, others, truth)
    return (labels * (rng.random(truth.shape) < share)).astype("uint8")


def trained(cli, line, pixels, labels, **profile):
    scene, labels = write("scene.tif", pixels, **profile), write("labels.tif", labels, nodata=0)
    return cli.map(*line.split(), scene, "--training", labels)


def test_equation_6_halves_the_winner_of_a_contradicted_pixel():
    shares = np.array([[0.6, 0.6], [0.3, 0.3], [0.1, 0.1]])
    halved = halve_winners(shares, np.array([True, False]))
    np.testing.assert_allclose(halved.T, [[0.3, 0.45, 0.25], [0.6, 0.3, 0.1]])


def test_corrected_equation_11_gives_the_check_value():
    shares = fuzzy_memberships(np.array([[1.0], [4.0]]), 2)
    blended, weights = with_prior(shares, np.array([[0.2], [0.8]]), 1, 2)
    np.testing.assert_allclose(blended, 0.5)
    np.testing.assert_allclose(weights, 0.25 + 0.09)


@pytest.mark.parametrize("weight", [0, 0.3, 1, 20])
def test_corrected_equation_11_minimises_its_objective(weight):
    rng = np.random.default_rng(0)
    distances, prior = rng.uniform(0.1, 5, (4, 50)), rng.dirichlet(np.ones(4), 50).T
    blended, weights = with_prior(fuzzy_memberships(distances, 2), prior, weight, 2)
    np.testing.assert_allclose(blended.sum(axis=0), 1)
    step = rng.normal(0, 0.01, blended.shape)
    moved = blended + step - step.mean(axis=0)
    worse = (moved**2 + weight * (moved - prior) ** 2) * distances
    assert (worse.sum(axis=0) > (weights * distances).sum(axis=0)).all()


def test_equation_4_counts_neighbours_within_a_tenth_of_the_diameter():
    rng = np.random.default_rng(0)
    features, classes = rng.random((2, 3000), "float32"), rng.integers(0, 3, 200)
    features[:, -2:] = [[-1, 2], [-1, 2]]
    near = cdist(features.T[:200], features.T) <= np.hypot(3, 3) / 10
    np.fill_diagonal(near, False)
    against = (near[:, :200] & (classes != classes[:, None])).sum(axis=1)
    expected = (near.sum(axis=1) - against) / (against + 1)
    np.testing.assert_allclose(neighbour_weights(Pixels(features, classes, 3)), expected, 2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_cs3fcm_objective_never_rises(seed):
    rng = np.random.default_rng(seed)
    land = landscape((36, 36), 2 + seed % 4, 1 + seed % 5, noise=400, field=6, seed=seed)
    features = np.ascontiguousarray(rows_of(land.pixels).T / 500, "float32")
    labels = scattered(land.truth, 0.2, 0.3, seed).ravel().astype(int)
    known, names = np.flatnonzero(labels), list("abcde"[: labels.max()])
    weights, checked = np.ones(len(known)), np.zeros(len(known), bool)
    training = Training(features[:, known], labels[known] - 1, weights, known, checked, names)
    settings = Cs3fcm(prior_weight=rng.uniform(0, 5), graph_weight=rng.uniform(0, 50))
    fit = fit_cs3fcm(FitInput(features, rng, training=training), settings)
    objectives = fit.diagnostics.curves[0].y
    assert len(objectives) > 3
    assert all(later <= earlier * (1 + 1e-6) for earlier, later in pairwise(objectives))


def test_ssfcm_matches_a_plain_numpy_loop(cli):
    land = landscape(noise=250)
    labels = scattered(land.truth, wrong=0.2)
    made = trained(cli, "ssfcm", land.pixels, labels)
    rows, known = rows_of(land.pixels), labels.ravel() > 0
    rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    points = np.vstack([rows[known], rows])
    prior = np.vstack([np.eye(4)[labels.ravel()[known] - 1], np.zeros((len(rows), 4))])
    weight = prior.sum(axis=1, keepdims=True) * len(points) / known.sum()
    weights = prior
    for _ in range(100):
        centres = weights.T @ points / weights.sum(axis=0)[:, None]
        inverse = 1 / cdist(points, centres, "sqeuclidean")
        shares = (inverse / inverse.sum(axis=1, keepdims=True) + weight * prior) / (1 + weight)
        weights = shares**2 + weight * (shares - prior) ** 2
    np.testing.assert_allclose(made.centres, centres, atol=1e-3)


@pytest.mark.parametrize("line", FUZZY)
def test_distinct_covers_survive_wrong_labels(cli, land, line):
    made = trained(cli, line, land.pixels, scattered(land.truth, wrong=0.2))
    assert (made.codes == land.truth).mean() > 0.99


def test_published_tssfc_sees_a_picture_as_grey_windows(cli):
    land = landscape(bands=3)
    made = trained(cli, "tssfc --as-published", land.pixels, scattered(land.truth))
    assert np.shape(made.model["rule"]["final"]["centres"]) == (4, 9)
    inside = np.ix_(*(np.isin(np.arange(side) % 12, range(1, 11)) for side in land.truth.shape))
    assert_same(made.codes[inside], land.truth[inside])


@classifiers
def test_one_class_fills_the_map_with_a_note(cli, land, line):
    made = trained(cli, line, land.pixels, scattered(land.truth) * (land.truth == 3))
    assert (made.codes == 3).all()
    assert "only one class" in made.notes


@classifiers
@pytest.mark.parametrize(("bands", "pixels"), [(4, 1), (4, 2), (12, 5)])
def test_a_class_of_very_few_pixels_is_mapped(cli, line, bands, pixels):
    land = landscape(bands=bands)
    labels = scattered(land.truth)
    labels.flat[np.flatnonzero(labels == 2)[pixels:]] = 0
    assert (trained(cli, line, land.pixels, labels).codes == land.truth).mean() > 0.99


@classifiers
def test_one_pixel_of_every_class_is_enough(cli, land, line):
    labels = np.zeros_like(land.truth)
    codes, first = np.unique(land.truth, return_index=True)
    labels.flat[first] = codes
    assert (trained(cli, line, land.pixels, labels).codes == land.truth).mean() > 0.99


@classifiers
def test_labels_that_all_fall_on_nodata_are_refused(cli, land, line):
    labels = scattered(land.truth)
    write("holed.tif", land.pixels * (labels == 0), nodata=0)
    words = "holed.tif", "--training", write("labels.tif", labels, nodata=0), "-o", "map.tif"
    cli.fails(*line.split(), *words, saying=["labels.tif", "nodata"])


@classifiers
def test_a_class_on_nodata_is_left_out_with_a_note(cli, land, line):
    kept = land.truth * (land.truth != 2)
    made = trained(cli, line, land.pixels * (kept > 0), scattered(land.truth), nodata=0)
    assert "Class 2 has no training pixel" in made.notes
    assert (made.codes == kept).mean() > 0.99


@classifiers
@pytest.mark.parametrize("kind", ["constant", "repeated", "noiseless", "one", "two hundred"])
def test_awkward_bands_give_the_right_map(cli, line, kind):
    bands, noise = {"one": 1, "two hundred": 200}.get(kind, 4), 40 * (kind != "noiseless")
    pixels, truth = landscape((48, 48), bands=bands, noise=noise)
    extra = {"constant": 0 * pixels[:1] + 2000, "repeated": pixels[:2]}.get(kind, pixels[:0])
    line += " --features bands" * ("published" in line)
    made = trained(cli, line, np.vstack([pixels, extra]), scattered(truth, 0.2))
    assert (made.codes == truth).mean() > 0.99


@classifiers
def test_a_flat_scene_gives_one_class(cli, land, line):
    made = trained(cli, line, 0 * land.pixels + 7, scattered(land.truth))
    assert len(np.unique(made.codes)) == 1 and made.codes.all()
