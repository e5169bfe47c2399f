"""gmm and maxlik against SciPy and scikit-learn, and on awkward scenes."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis
from sklearn.metrics import adjusted_rand_score
from sklearn.mixture import GaussianMixture
from support.rasters import assert_same, landscape, read, rows_of, write

from rsclust.algorithms.mixture import weighted_moments
from rsclust.kernels.gaussian import Quadratics, highest


@pytest.fixture
def tilted():
    """Three overlapping covers of unequal size, each with its own covariance: (rows, truth)."""
    rng = np.random.default_rng(0)
    truth = rng.choice(3, (80, 100), p=[0.6, 0.3, 0.1])
    means, mixing = rng.normal(3000, 200, (3, 4)), rng.normal(0, 60, (3, 4, 4))
    noise = np.einsum("rcij,rcj->rci", mixing[truth], rng.normal(size=(*truth.shape, 4)))
    pixels = np.moveaxis(means[truth] + noise, -1, 0).astype("float32")
    write("scene.tif", pixels)
    write("labels.tif", (truth + 1).astype("uint8"), nodata=0)
    return rows_of(pixels), truth.ravel()


def log_likelihood(made, rows):
    parts = zip(*(made.model["rule"][k] for k in ("weights", "means", "covariances")), strict=True)
    return np.log(sum(w * multivariate_normal(m, c).pdf(rows) for w, m, c in parts)).mean()


@pytest.mark.parametrize("size", [1, 2, 3, 4, 5, 6, 7, 9, 13, 40])
def test_quadratics_are_mahalanobis_distances(size):
    rng = np.random.default_rng(size)
    centres, mixing = rng.normal(9000, 50, (5, size)), rng.normal(0, 9, (5, size, 2 * size))
    covariances = mixing @ mixing.swapaxes(1, 2)
    features = rng.normal(9000, 50, (size, 700)).astype("float32")
    quadratics = Quadratics.of(centres, covariances)
    expected = [
        cdist([centre], features.T, "mahalanobis", VI=np.linalg.inv(covariance))[0] ** 2
        for centre, covariance in zip(centres, covariances, strict=True)
    ]
    np.testing.assert_allclose(quadratics.squares(features), expected, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(quadratics.volumes, np.linalg.slogdet(covariances)[1] / 2)
    assert_same(quadratics.squares(features[:, 3:300]), quadratics.squares(features)[:, 3:300])


@pytest.mark.parametrize("shape", [(1, 5), (7, 0), (7, 256), (300, 777)])
def test_highest_is_argmax_with_the_first_of_ties(shape):
    values = np.random.default_rng(0).integers(-40, 0, shape).astype("float32")
    assert_same(highest(values), values.argmax(axis=0))


@pytest.mark.parametrize(("size", "count"), [(1, 1), (3, 8), (6, 2), (30, 3)])
def test_weighted_moments_match_numpy(size, count):
    rng = np.random.default_rng(0)
    features = rng.normal(9000, 5, (size, 5000)).astype("float32")
    weights = rng.random((count, 5000)) * (rng.random((count, 5000)) < 0.5)
    for row, mass, mean, scatter in zip(
        weights, *weighted_moments(features, lambda span: weights[:, span], count), strict=True
    ):
        assert mass == pytest.approx(row.sum())
        np.testing.assert_allclose(mean, np.average(features, axis=1, weights=row))
        expected = np.cov(features, aweights=row, bias=True)
        np.testing.assert_allclose(scatter / mass, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("form", "theirs"), [("full", "full"), ("tied", "tied"), ("diagonal", "diag")]
)
def test_gmm_is_as_likely_as_scikit_learn(cli, tilted, form, theirs):
    rows, _ = tilted
    made = cli.map("gmm", "scene.tif", "-k", 3, "--covariance", form)
    peer = GaussianMixture(3, covariance_type=theirs, tol=1e-4, random_state=0).fit(rows)
    ours = log_likelihood(made, rows)
    assert ours > peer.score(rows) - 1e-3
    assert made.figures["log_likelihood"] == pytest.approx(ours, abs=1e-3)
    penalty = made.figures["bic"] + 2 * len(rows) * made.figures["log_likelihood"]
    assert penalty == pytest.approx(peer.bic(rows) + 2 * len(rows) * peer.score(rows))
    if form == "full":
        assert adjusted_rand_score(made.codes.ravel(), peer.predict(rows)) > 0.99


def test_gmm_on_a_large_sample_is_as_likely_as_scikit_learn(cli):
    pixels = landscape((200, 300), classes=5, noise=300).pixels
    made, rows = cli.map("gmm", write("scene.tif", pixels), "-k", 5), rows_of(pixels)
    peer = GaussianMixture(5, random_state=0).fit(rows)
    assert log_likelihood(made, rows) > peer.score(rows) - 1e-4


@pytest.mark.parametrize("covers", [1, 3, 6])
def test_bic_finds_the_number_of_covers(cli, covers):
    land = landscape((48, 48), classes=covers)
    made = cli.map("gmm", write("scene.tif", land.pixels), "-k", "auto")
    assert_same(made.codes, land.truth)


def test_gmm_gives_fewer_classes_than_asked_for_few_distinct_pixels(cli):
    land = landscape(classes=3, noise=0)
    made = cli.map("gmm", write("scene.tif", land.pixels), "-k", 8)
    assert_same(made.codes, land.truth)
    assert "distinct" in made.notes


def test_gmm_takes_three_clusters_a_training_class(cli):
    land = landscape(classes=8)
    labels = write("labels.tif", land.truth, nodata=0)
    made = cli.map("gmm", write("scene.tif", land.pixels), "--training", labels)
    assert made.figures["clusters"] == 24
    assert_same(made.codes, land.truth)


@pytest.mark.parametrize("priors", ["equal", "training"])
def test_maxlik_is_the_quadratic_discriminant(cli, tilted, priors):
    rows, truth = tilted
    options = "--training", "labels.tif", "--priors", priors, "--membership", "shares.tif"
    made = cli.map("maxlik", "scene.tif", *options)
    peer = QuadraticDiscriminantAnalysis(priors=[1 / 3] * 3 if priors == "equal" else None)
    expected = peer.fit(rows, truth).predict_proba(rows)
    assert (made.codes.ravel() == expected.argmax(axis=1) + 1).mean() > 0.995
    assert np.abs(rows_of(read("shares.tif")) - expected).mean() < 0.003


def test_maxlik_names_a_class_with_fewer_pixels_than_bands(cli):
    land = landscape(bands=12)
    labels = land.truth.copy()
    labels.flat[np.flatnonzero(labels == 2)[5:]] = 0
    write("labels.tif", labels, nodata=0)
    made = cli.map("maxlik", write("scene.tif", land.pixels), "--training", "labels.tif")
    assert "only 5 training pixels for 12 features" in made.notes
    assert made.report["fit"]["sample_size"] == sum(made.report["training"]["pixels"].values())
    assert_same(made.codes, land.truth)


@pytest.mark.parametrize("line", ["gmm -k 5", "maxlik --training labels.tif"])
def test_fill_that_is_kept_does_not_blur_the_covers(cli, land, line):
    reflectance, good = (land.pixels / 10_000).astype("float32"), np.s_[1:]
    reflectance[:, 0] = -9999
    write("labels.tif", land.truth * (np.arange(72) > 0)[:, None].astype("uint8"), nodata=0)
    write("filled.tif", reflectance)
    made = cli.map(*line.split(), "filled.tif", "--nodata", "none", "--membership", "shares.tif")
    assert adjusted_rand_score(made.codes[good].ravel(), land.truth[good].ravel()) == 1
    assert read("shares.tif").max(axis=0)[good].min() > 0.99


@pytest.mark.parametrize("clusters", [1, 2])
@pytest.mark.parametrize("form", ["full", "tied"])
@pytest.mark.parametrize("fill", [-9999, 1e12])
def test_gmm_can_invert_a_cluster_that_spans_far_outliers(cli, land, clusters, form, fill):
    reflectance = (land.pixels / 10_000).astype("float32")
    reflectance[:, 0] = fill
    made = cli.map(
        "gmm",
        write("filled.tif", reflectance),
        "-k",
        clusters,
        "--covariance",
        form,
        "--nodata",
        "none",
    )
    assert len(np.unique(made.codes)) == clusters and len(np.unique(made.codes[1:])) == 1


def test_maxlik_with_context_on_flevoland(cli, real_data):
    folder = real_data / "polsar-flevoland"
    labels = "--training", folder / "train.tif", "--reference", folder / "test.tif"
    made = cli.map("maxlik", folder / "T3", *labels, "--context", 15)
    assert made.report["accuracy"]["overall_accuracy"] >= 0.97
