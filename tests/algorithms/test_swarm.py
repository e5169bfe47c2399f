"""The niche swarm and mean shift, and what they share with galsd: -k auto and awkward scenes."""

import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import norm
from sklearn.metrics import adjusted_rand_score, calinski_harabasz_score, recall_score
from support.rasters import landscape, write
from support.shapes import nine_blobs, two_classes

from rsclust.algorithms.peaks import Density, faure, spherical_bic

GALSD = "galsd --population 30 --generations 10 --sample-size 600"
SEARCHES = [GALSD + " -k 4", "npso --particles 100 -k 4", "mean-shift --starts 100"]
PUBLISHED = [f"{line} --as-published" for line in SEARCHES[:2]]
COUNTERS = ["kmeans", "fuzzy-kmeans", GALSD, "npso --particles 100"]


def agreement(truth, made):
    return adjusted_rand_score(truth.ravel(), made.codes.ravel())


def test_faure_points():
    assert (8 * faure(5, 2)).tolist() == [[4, 4], [2, 6], [6, 2], [1, 5], [5, 1]]
    assert 9 * faure(9, 3)[2] == pytest.approx([1, 4, 7])
    assert 27 * faure(9, 3)[8] == pytest.approx([1, 16, 13])
    assert 49 * faure(7, 6)[6] == pytest.approx([1, 8, 15, 22, 29, 36])


def test_bic_of_0_1_10_11():
    assert spherical_bic(np.array([4]), 101, 1) == pytest.approx(-13.5197, abs=1e-4)
    assert spherical_bic(np.array([2, 0, 2]), 1, 1) == pytest.approx(-8.4483, abs=1e-4)


def test_density_equals_scipy_even_far_from_the_data():
    rng = np.random.default_rng(0)
    pixels, points = rng.random((3, 200), "float32"), rng.uniform(-3, 3, (50, 3))
    exponents = -np.square(points[:, :, None] - pixels).sum(axis=1) / 0.1**2
    expected = logsumexp(exponents, axis=1, b=1 / 200)
    assert Density(pixels, 0.1).weigh(points)[1] == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("starts", ["faure", "random"])
def test_swarm_finds_nine_blobs(cli, seed, starts):
    points, truth = nine_blobs(seed)
    made = cli.map("npso", write("blobs.tif", points[:, None]), "--starts", starts, "--seed", seed)
    assert agreement(truth, made) == 1
    assert made.figures["niches"] >= 9
    page = made.path.with_suffix(".report.html").read_text("utf-8")
    assert "BIC" in page and "Clusters and niches" in page


def test_mean_shift_finds_the_peaks_of_a_known_density(cli):
    bell = norm.ppf(np.linspace(0.001, 0.999, 500))
    values = np.concatenate([10 + bell, 20 + bell, 40 + bell]).astype("float32")
    scene = write("bells.tif", values[None])
    made = cli.map("mean-shift", scene, "--scaling", "none", "--bandwidth", 2)
    assert np.diff(made.centres[:, 0]) == pytest.approx([10, 20], abs=0.02)


@pytest.mark.parametrize("line", ["npso -k 8", "mean-shift"])
def test_votes_join_clusters_into_arcs(cli, line):
    points, truth = two_classes(seed=50)
    votes, codes = np.arange(len(truth)) % 2 == 0, (truth + 1).astype("uint8")
    made = cli.map(
        *line.split(),
        write("arcs.tif", points[:, None]),
        *("--training", write("train.tif", (codes * votes)[None])),
        *("--reference", write("test.tif", (codes * ~votes)[None])),
    )
    found, expected = made.codes[0, ~votes], codes[~votes]
    assert np.mean(found == expected) > 0.93
    if line.startswith("npso"):
        (note,) = [note for note in made.report["accuracy"]["notes"] if "efficiency" in note]
        recalls = recall_score(expected, found, average=None)
        for share in (np.mean(found == expected), recalls.mean(), *recalls):
            assert f"{share:.1%}" in note
        assert "Overall efficiency" in made.path.with_suffix(".report.html").read_text("utf-8")


@pytest.mark.parametrize("line", COUNTERS)
@pytest.mark.parametrize("classes", [3, 6])
def test_auto_finds_a_plain_count(cli, line, classes):
    land = landscape((36, 48), classes)
    made = cli.map(*line.split(), write("scene.tif", land.pixels), "-k", "auto")
    assert agreement(land.truth, made) == 1
    assert made.report["fit"]["curves"][0]["chosen"] == classes


def test_auto_says_when_its_limit_wins(cli):
    scene = write("scene.tif", landscape((36, 48), classes=24, field=6).pixels)
    assert "largest count tried, 20," in cli.map("kmeans", scene, "-k", "auto").notes


def test_kmeans_score_equals_scikit_learn(cli, land):
    made = cli.map("kmeans", "scene.tif", "-k", "auto")
    expected = calinski_harabasz_score(land.pixels.reshape(4, -1).T, made.codes.ravel())
    assert max(made.report["fit"]["curves"][0]["y"]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("line", [f"{line} -k auto" for line in COUNTERS] + SEARCHES + PUBLISHED)
@pytest.mark.parametrize("values", [1, 2, 3])
def test_each_of_a_few_distinct_values_is_a_class(cli, line, values):
    truth = landscape((24, 36), values, field=6).truth
    made = cli.map(*line.split(), write("scene.tif", np.array([40 * truth, truth + 9])))
    assert agreement(truth, made) == 1
    assert "more clusters may suit" not in made.notes


def awkward_scene(kind):
    bands = {"one band": 1, "200 bands": 200}.get(kind, 3)
    pixels, truth = landscape((36, 48), bands=bands)
    if kind == "repeated values":
        pixels = (pixels // 80).astype("uint8")
    elif kind == "constant bands":
        pixels = np.concatenate([0 * pixels[:1] + 5, pixels, 0 * pixels[:1]])
    return write("scene.tif", pixels), truth


AWKWARD = ["repeated values", "one band", "constant bands", "200 bands"]


@pytest.mark.parametrize("line", SEARCHES)
@pytest.mark.parametrize("kind", AWKWARD)
def test_awkward_scenes_keep_their_covers_apart(cli, line, kind):
    scene, truth = awkward_scene(kind)
    made = cli.map(*line.split(), scene)
    if line.startswith("mean-shift"):  # It may give a cover several peaks.
        assert all(len(set(truth[made.codes == code])) == 1 for code in np.unique(made.codes))
    else:
        assert agreement(truth, made) > 0.99


@pytest.mark.parametrize("line", PUBLISHED)
@pytest.mark.parametrize("kind", AWKWARD)
def test_published_forms_map_awkward_scenes(cli, line, kind):
    made = cli.map(*line.split(), awkward_scene(kind)[0])
    assert np.unique(made.codes).tolist() == [1, 2, 3, 4]
    if kind == "one band" and line.startswith("galsd"):  # Every pixel lies on every axis.
        assert "k-means was used" in made.notes


@pytest.mark.parametrize("line", ["galsd -k 2", "npso", "mean-shift"])
@pytest.mark.parametrize("pixels", [1, 2, 7])
def test_a_handful_of_pixels_is_mapped(cli, line, pixels):
    scene = write("scene.tif", np.random.default_rng(0).random((3, 1, pixels), "float32"))
    assert cli.map(*line.split(), scene).codes.all()
