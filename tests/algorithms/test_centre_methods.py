"""K-means, fuzzy k-means and ISODATA, against scikit-learn, scikit-fuzzy and known classes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, pdist
from skfuzzy.cluster import cmeans, cmeans_predict
from sklearn.cluster import KMeans
from support.datasets import DATASETS, OPTICAL_SCENES
from support.rasters import assert_same, landscape, placement, read, rows_of, write
from support.scores import inertia

each_method = pytest.mark.parametrize("method", ["kmeans", "fuzzy-kmeans", "isodata"])


@pytest.fixture
def mixed():
    """The pixels of `mixed.tif`, whose six covers overlap."""
    pixels = landscape(classes=6, noise=250).pixels
    write("mixed.tif", pixels)
    return rows_of(pixels)


@each_method
def test_distinct_covers_are_found_and_numbered_dark_to_bright(cli, land, method):
    made = cli.map(method, "scene.tif", "-k", 4)
    assert_same(made.codes, land.truth)
    for entry in made.report["classes"]:
        members = land.pixels[:, land.truth == entry["code"]]
        assert_allclose(entry["mean"], members.mean(axis=1), rtol=1e-6)
        assert_allclose(entry["deviation"], members.std(axis=1), rtol=1e-3)


@pytest.mark.parametrize("passes", [1, 4])
def test_kmeans_passes_match_scikit_learn(cli, mixed, passes):
    write("other.tif", landscape(classes=6, seed=1).pixels)
    start = cli.map("kmeans", "other.tif", "-k", 6)
    made = cli.map("kmeans", "mixed.tif", "--start", start.model_path, "--max-iterations", passes)
    peer = KMeans(6, init=start.centres, n_init=1, max_iter=passes, tol=0).fit(mixed)
    order = peer.cluster_centers_.sum(axis=1).argsort()
    assert_allclose(made.centres, peer.cluster_centers_[order], rtol=1e-5)
    assert_same(order[made.codes.ravel() - 1], peer.labels_)


def test_kmeans_inertia_is_true_and_as_low_as_scikit_learns(cli, mixed):
    made = cli.map("kmeans", "mixed.tif", "-k", 10)
    found = inertia(mixed, made.codes.ravel())
    assert made.figures["inertia"] == pytest.approx(found / len(mixed), rel=1e-3)
    assert found <= 1.01 * KMeans(10, n_init=3, random_state=0).fit(mixed).inertia_


@pytest.mark.parametrize("fuzzifier", [1.4, 2])
def test_fuzzy_kmeans_matches_scikit_fuzzy(cli, mixed, fuzzifier):
    layers = ["--membership", "shares.tif", "--confidence", "lead.tif"]
    made = cli.map("fuzzy-kmeans", "mixed.tif", "-k", 6, "-m", fuzzifier, *layers)
    # From a random start scikit-fuzzy can end in a worse optimum, so it starts from the true covers.
    start = 0.01 + (landscape(classes=6).truth.ravel() == np.arange(1, 7)[:, None])
    centres = cmeans(mixed.T, 6, fuzzifier, error=1e-4, maxiter=500, init=start)[0]
    assert_allclose(made.centres, centres[centres.sum(axis=1).argsort()], atol=5)
    expected = cmeans_predict(mixed.T, made.centres, fuzzifier, error=1e-9, maxiter=2, seed=0)[0]
    assert_allclose(rows_of(read("shares.tif")).T, expected, atol=1e-4)
    ranked = np.sort(expected, axis=0)
    assert_allclose(read("lead.tif").ravel(), ranked[-1] - ranked[-2], atol=1e-4)


@each_method
def test_memberships_agree_with_the_map_and_with_apply(cli, land, method):
    land.pixels[:, :5] = 0
    write("scene.tif", land.pixels)
    made = cli.map(method, "scene.tif", "-k", 6, "--membership", "shares.tif")
    shares = read("shares.tif")
    assert np.isnan(shares[:, :5]).all()
    assert_allclose(shares[:, 5:].sum(axis=0), 1, atol=1e-5)
    assert_same(shares[:, 5:].argmax(axis=0) + 1, made.codes[5:])
    assert placement("shares.tif") == placement("scene.tif")
    cli.map("apply", made.model_path, "scene.tif", "--membership", "again.tif", "--block-size", 17)
    assert_same(read("again.tif"), shares)


def test_a_pixel_on_a_centre_belongs_to_it_alone(cli, land):
    write("flat.tif", land.truth)
    cli.map("fuzzy-kmeans", "flat.tif", "-k", 4, "--confidence", "lead.tif")
    assert_allclose(read("lead.tif"), 1, atol=1e-6)


def test_collapsed_fuzzy_centres_are_never_a_result(cli):
    rng, truth = np.random.default_rng(0), landscape((36, 48)).truth
    pixels = rng.normal(1000, 50, (150, 5))[:, truth] + rng.normal(0, 100, (150, *truth.shape))
    write("many.tif", pixels.astype("float32"))
    made = cli.map("fuzzy-kmeans", "many.tif", "-k", 4)
    assert "collapsed" in made.notes and made.figures["fuzzifier"] < 2
    assert len(set(zip(made.codes.flat, truth.flat, strict=True))) == 4
    cli.fails("fuzzy-kmeans", "many.tif", "-k", 4, "-m", 2, "-o", "x.tif", saying="--fuzzifier")


@each_method
def test_start_takes_centres_across_scaling_and_band_order(cli, land, method):
    names = ["blue", "green", "red", "nir"]
    start = cli.map(
        "kmeans", write("a.tif", land.pixels, names=names), "-k", 4, "--scaling=standard"
    )
    write("b.tif", land.pixels[[1, 2, 3, 0]], names=[*names[1:], names[0]])
    made = cli.map(method, "b.tif", "--start", start.model_path, "--max-iterations", 1)
    assert_same(made.codes, land.truth)
    cli.fails(
        method, "a.tif", "--bands=1-3", "--start", start.model_path, "-ox.tif", saying="--bands"
    )


@each_method
def test_stopping_options(cli, mixed, method):
    def fit(*options):
        return cli.map(method, "mixed.tif", "-k", 9, "--sample-size", 5000, *options).report["fit"]

    loose, tight = fit("--movement-threshold", 0.5), fit("--movement-threshold", 0)
    assert loose["converged"] and loose["iterations"] <= tight["iterations"]
    assert tight["sample_size"] == 5000
    for passes in (1, 2, 5):
        assert fit("--movement-threshold", 0, "--max-iterations", passes)["iterations"] <= passes


def test_the_seed_changes_the_fit(cli, mixed):
    first, second = (cli.map("kmeans", "mixed.tif", "--seed", seed) for seed in (1, 2))
    assert not np.array_equal(first.centres, second.centres)


@pytest.mark.parametrize("desired", [7, 6])
def test_default_isodata_splits_merged_covers(cli, desired):
    land = landscape(classes=8)
    made = cli.map("isodata", write("eight.tif", land.pixels), "-k", desired)
    assert made.figures["splits"] >= 8 - desired
    assert_same(made.codes, land.truth)


def test_default_isodata_lumps_divided_covers(cli, land):
    made = cli.map("isodata", "scene.tif", "-k", 7)
    assert made.figures["lumps"] >= 3
    assert_same(made.codes, land.truth)


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ("-k 3 --split-deviation 100 --lump-distance 0", 4),
        ("-k 3 --split-deviation 9999 --lump-distance 0", 3),
        ("-k 4 --split-deviation 0 --lump-distance 0 --max-classes 5", 5),
        ("-k 8 --split-deviation 9999 --lump-distance 0", 8),
        ("-k 8 --split-deviation 9999 --lump-distance 300 --min-classes 1", 4),
        ("-k 8 --split-deviation 9999 --lump-distance 300 --min-classes 1 --scaling standard", 4),
        ("-k 8 --split-deviation 9999 --lump-distance 99999 --min-classes 3", 3),
        ("-k 8 --split-deviation 9999 --lump-distance 99999 --max-lump-pairs 0", 8),
        ("-k 6 --min-classes 6 --max-classes 6", 6),
    ],
)
def test_isodata_options_decide_the_count(cli, land, options, count):
    assert len(np.unique(cli.map("isodata", "scene.tif", *options.split()).codes)) == count


@pytest.mark.parametrize(("fewest", "count"), [(5, 5), (50, 4)])
def test_isodata_discards_small_clusters(cli, land, fewest, count):
    land.pixels[:, 0, :20] = 9000
    options = ["-k", 5, "--split-deviation", 9999, "--min-samples", fewest]
    assert cli.map("isodata", write("speck.tif", land.pixels), *options).codes.max() == count


@each_method
def test_counts_and_reflectance_give_one_map(cli, method):
    counts = landscape(classes=6, noise=250).pixels
    reflectance = (counts * 2.75e-5 - 0.02).astype("float32")
    first = cli.map(method, write("counts.tif", counts), "-k", 8)
    assert_same(cli.map(method, write("reflectance.tif", reflectance), "-k", 8).codes, first.codes)


def test_a_few_nearly_even_values_keep_their_own_centres(cli):
    values = np.array([100, 200, 310], "uint16")
    pixels = np.random.default_rng(0).choice(values, (1, 40, 40))
    assert_allclose(cli.map("isodata", write("few.tif", pixels), "-k", 3).centres[:, 0], values)


def real_pixels(cli, method, name, *options):
    """A real scene's map, and the values and codes of its valid pixels."""
    inputs = DATASETS[name].inputs
    made = cli.map(method, *inputs, *options)
    assert placement(made.path) == placement(inputs[0])
    valid = made.codes > 0
    return (
        made,
        rows_of(np.concatenate([read(path)[:, valid] for path in inputs])),
        made.codes[valid],
    )


@each_method
@pytest.mark.parametrize("name", OPTICAL_SCENES)
def test_real_scenes(cli, real_data, method, name):
    made, pixels, codes = real_pixels(cli, method, name, "-k", 8, "--scaling", "none")
    assert 4 <= len(np.unique(codes)) == len(made.centres) <= 12
    assert (cdist(pixels, made.centres).argmin(axis=1) + 1 == codes).mean() > 0.9999
    assert pdist(made.centres).min() > 0.1 * pixels.std(axis=0).max()
    assert inertia(pixels, codes) < 0.3 * inertia(pixels, 0 * codes)
    if method == "kmeans":
        peers = [KMeans(8, n_init=1, random_state=seed).fit(pixels).inertia_ for seed in range(3)]
        assert inertia(pixels, codes) <= 1.005 * np.median(peers)


@pytest.mark.parametrize("name", OPTICAL_SCENES)
def test_real_isodata_is_the_same_in_counts_and_reflectance(cli, real_data, name):
    made, pixels, codes = real_pixels(cli, "isodata", name)
    assert made.figures["splits"] + made.figures["lumps"] > 0 or name == "indian-pines"
    scaled = np.full((pixels.shape[1], *made.codes.shape), np.nan, "float32")
    scaled[:, made.codes > 0] = pixels.T / 10_000
    twin = cli.map("isodata", write("reflectance.tif", scaled))
    # Rounding to float32 may tip the odd pixel that lies on a boundary.
    assert (twin.codes[made.codes > 0] == codes).mean() > 0.999


def test_start_works_on_a_product_and_needs_the_same_features(cli, real_data):
    product = real_data / "rstoolbox-landsat5"
    first = cli.map("kmeans", product, "-k", 4, "--index", "ndvi")
    again = cli.map("kmeans", product, "--start", first.model_path, "--index", "ndvi")
    assert (again.codes == first.codes).mean() > 0.99
    line = "kmeans", product, "--start", first.model_path, "--index", "ndwi", "-o", "x.tif"
    cli.fails(*line, saying=["ndvi", "ndwi"])
