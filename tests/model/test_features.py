"""--window, --context, --pca, --membership, --confidence and PolSAR features, for every method."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA
from sklearn.metrics.cluster import contingency_matrix
from support import radar
from support.rasters import assert_same, landscape, read, rows_of, write

from rsclust.core.block import Block
from rsclust.features.scattering import log_features
from rsclust.features.step import WindowStatistics
from rsclust.kernels.centres import nearest_others
from rsclust.kernels.edge_aware import dilations, edge_aware_mean, restore_thin
from rsclust.settings.methods import METHODS

HOLE = radar.HOLE
TRAINED = "--training labels.tif"
OPTICAL = [
    "kmeans -k 4",
    "fuzzy-kmeans -k 4",
    "isodata -k 4 --min-classes 4",
    "gmm -k 4",
    "mean-shift --starts 40 --sample-size 400",
    "galsd -k 4 --population 8 --generations 2 --sample-size 400",
    "npso -k 4 --particles 40 --max-iterations 8 --sample-size 1000",
    *(f"{name} {TRAINED}" for name in ("maxlik", "ssfcm", "cs3fcm", "tssfc")),
    f"tssfc --as-published {TRAINED}",
    f"forest --features pixel --trees 20 {TRAINED}",
]
# Here several clusters share a class.
VOTED = [f"{name} -k 9 {TRAINED}" for name in ("kmeans", "fuzzy-kmeans", "gmm")]


def write_labels(truth):
    chosen = np.random.default_rng(0).random(truth.shape) < 0.1
    return write("labels.tif", truth * chosen, nodata=0)


@pytest.fixture
def noisy():
    """Overlapping covers with holes in `scene.tif`, and scattered labels in `labels.tif`."""
    land = landscape(noise=300)
    write("scene.tif", land.pixels * ~HOLE, nodata=0)
    write_labels(land.truth)
    return land


def windows(planes, valid, side):
    """(..., rows, columns, side, side), with NaN for invalid pixels."""
    values = np.where(valid, planes.astype(float), np.nan)
    return sliding_window_view(values, (side, side), axis=(-2, -1))


def assert_layers_explain(made):
    shares, margin = read("shares.tif"), read("margin.tif")[0]
    assert_same(np.isnan(shares), np.broadcast_to(HOLE, shares.shape))
    assert_same(np.isnan(margin), HOLE)
    shares, codes = shares[:, ~HOLE], [entry["code"] for entry in made.report["classes"]]
    assert len(shares) == len(codes) and shares.min() >= 0
    np.testing.assert_allclose(shares.sum(axis=0), 1, atol=1e-5)
    ranked = np.sort(np.vstack([shares, 0 * shares[:1]]), axis=0)
    own = np.take_along_axis(shares, np.searchsorted(codes, made.codes[~HOLE])[None], 0)[0]
    np.testing.assert_allclose(own, ranked[-1], atol=1e-5)
    assert_same(margin[~HOLE], ranked[-1] - ranked[-2])


def test_every_optical_method_is_covered():
    optical = {name for name, method in METHODS.items() if not method.polarimetric}
    assert {line.split()[0] for line in OPTICAL} == optical


@pytest.mark.parametrize("line", OPTICAL + VOTED)
@pytest.mark.parametrize("context", ["", " --context 5"])
def test_layers_explain_the_map_and_do_not_change_it(cli, noisy, line, context):
    layers = "--membership", "shares.tif", "--confidence", "margin.tif"
    made = cli.map(*(line + context).split(), "scene.tif", *layers)
    assert_layers_explain(made)
    assert_same(cli.map("apply", made.model_path, "scene.tif").codes, made.codes)


@pytest.mark.parametrize("options", ["", "--context 5", "--method h-alpha", f"-k 7 {TRAINED}"])
def test_layers_explain_a_wishart_map(cli, options):
    write_labels(radar.TRUTH)
    layers = "--membership", "shares.tif", "--confidence", "margin.tif"
    assert_layers_explain(cli.map("wishart", radar.polsar_source("T3"), *options.split(), *layers))


@pytest.mark.parametrize("line", [*(OPTICAL[n] for n in (0, 3, 7, 10, 11)), VOTED[0]])
@pytest.mark.parametrize("options", ["--window 5", "--context 9", "--window 3 --context 3 --pca 3"])
def test_halos_do_not_depend_on_blocks_or_threads_and_survive_apply(cli, noisy, line, options):
    words = [*line.split(), "scene.tif", *options.split()]
    made = cli.map(*words, "--membership", "first.tif", "--threads", 1)
    again = cli.map(*words, "--block-size", 16, "--threads", 3)
    assert again.model == made.model
    assert_same(again.codes, made.codes)
    layers = "--membership", "second.tif", "--block-size", 37
    assert_same(cli.map("apply", made.model_path, "scene.tif", *layers).codes, made.codes)
    assert_same(read("second.tif"), read("first.tif"))


@pytest.mark.parametrize("side", [3, 7])
@pytest.mark.parametrize(("level", "noise"), [(0.2, 0.05), (2000, 300), (30_000, 3), (30_001, 0)])
def test_window_statistics_match_numpy(side, level, noise):
    rng, inner = (
        np.random.default_rng(0),
        np.s_[..., side // 2 : -(side // 2), side // 2 : -(side // 2)],
    )
    valid = rng.random((30, 40)) > 0.15
    planes = (rng.normal(level, noise, (2, 30, 40)) * valid).astype("float32")
    kept = valid[inner]
    around = windows(planes, valid, side)[:, kept]
    found = WindowStatistics(side)(Block(planes, (~valid).view("u1")), (0, 0))
    own, means, deviations = np.split(found.pixels[:, kept], 3)
    assert_same(own, planes[inner][:, kept])
    np.testing.assert_allclose(means, np.nanmean(around, axis=(-2, -1)), rtol=1e-6)
    np.testing.assert_allclose(deviations, np.nanstd(around, axis=(-2, -1)), 1e-3, 1e-7 * level)


def test_a_window_tells_textures_apart(cli):
    truth = landscape(classes=2, field=24).truth
    pixels = np.random.default_rng(0).normal(2000, 30.0 * truth**2).astype("float32")
    words = "maxlik", write("scene.tif", pixels), "--training", write_labels(truth)
    assert (cli.map(*words).codes == truth).mean() < 0.82
    assert (cli.map(*words, "--window", 5).codes == truth).mean() > 0.9


@pytest.mark.parametrize("scaling", ["none", "standard"])
def test_pca_matches_scikit_learn(cli, land, scaling):
    made = cli.map("kmeans", "scene.tif", "-k", 6, "--pca", 2, "--scaling", scaling)
    rows = rows_of(land.pixels)
    rows /= rows.std(axis=0) if scaling == "standard" else 1
    peer = PCA(2).fit(rows)
    components = made.model["recipe"]["projection"]["components"]
    np.testing.assert_allclose(components, peer.components_, atol=1e-4)
    nearest = cdist(peer.transform(rows), made.centres).argmin(axis=1) + 1
    assert (nearest == made.codes.ravel()).mean() > 0.999


@pytest.mark.parametrize(
    ("options", "saying"),
    [("--pca 5", "4 features"), ("--window 4", "odd"), ("--context 2", "odd")],
)
def test_impossible_features_are_refused(cli, land, options, saying):
    cli.fails("kmeans", "scene.tif", *options.split(), "-o", "map.tif", saying=saying)


@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (3, 2)])
def test_a_scene_may_be_smaller_than_its_windows(cli, shape):
    scene = write("tiny.tif", landscape(shape).pixels)
    made = cli.map("gmm", scene, "-k", 2, "--window", 7, "--context", 9)
    assert made.codes.shape == shape and made.codes.all()


@pytest.mark.parametrize("side", [3, 5, 9, 15])
def test_edge_aware_mean_matches_numpy(side):
    rng, limit = np.random.default_rng(side), 8.0
    planes, guide = rng.random((3, 30, 41), "float32"), rng.normal(size=(2, 30, 41)).astype("f4")
    valid, expected = rng.random((30, 41)) > 0.15, planes
    for step in dilations(side):
        sums = total = 0
        for shift in step * (np.array(list(np.ndindex(3, 3))) - 1):
            values, other, there = (np.roll(a, shift, (-2, -1)) for a in (expected, guide, valid))
            weight = np.maximum(1 - np.square(guide - other).sum(axis=0) / limit, 0) ** 2 * there
            sums, total = sums + weight * values, total + weight
        expected = sums / np.maximum(total, 1e-9)
    inner = np.s_[..., side // 2 : -(side // 2), side // 2 : -(side // 2)]
    found = edge_aware_mean(planes, guide, valid, dilations(side), limit)
    np.testing.assert_allclose(found[:, valid[inner]], expected[inner][:, valid[inner]], rtol=1e-5)


def test_restore_thin_matches_numpy():
    rng, inner = np.random.default_rng(0), np.s_[..., 4:-4, 4:-4]
    own = np.moveaxis(rng.dirichlet([0.3, 0.1, 0.1], (40, 50)), -1, 0).astype("float32", order="C")
    valid, kinds = rng.random((40, 50)) > 0.1, own.argmax(axis=0).astype("uint16")
    smoothed = rng.integers(0, 3, (32, 42), "uint16")

    def at(planes, classes):
        return np.take_along_axis(planes, classes[None], 0)[0]

    near = np.nanmean(windows(own[:, 3:-3, 3:-3], valid[3:-3, 3:-3], 3), axis=(-2, -1))
    wide = np.nanmean(windows(own, valid, 9), axis=(-2, -1))
    thin = at(own[inner], smoothed) < 0.01 * own[inner].max(axis=0)
    thin &= (at(near, kinds[inner]) >= 0.4) & (at(wide, kinds[inner]) < 0.5)
    labels, shares = smoothed.copy(), np.zeros((3, 32, 42), "float32")
    restore_thin(own, kinds, valid, 0.01, labels, shares)
    assert thin.sum() > 30
    assert_same(labels, np.where(thin, kinds[inner], smoothed))
    assert_same(shares, own[inner] * thin)


@pytest.mark.parametrize("size", [4, 900])
def test_nearest_others_matches_a_sort(size):
    rng = np.random.default_rng(0)
    queries, points = rng.random((3, 500), "float32"), rng.random((3, size), "float32")
    own, groups = rng.integers(0, 3, 500), np.arange(size) % 3
    squares = np.where(own[:, None] == groups, np.inf, cdist(queries.T, points.T, "sqeuclidean"))
    found, gaps = nearest_others(queries, own, points, groups, 4)
    np.testing.assert_allclose(gaps, np.sort(squares)[:, :4], rtol=1e-5)
    assert_same(found, np.where(np.isinf(gaps), -1, squares.argsort()[:, :4]))


@pytest.mark.parametrize("line", ["kmeans -k 3", "gmm -k 3", f"maxlik {TRAINED}"])
@pytest.mark.parametrize("side", [5, 15])
@pytest.mark.parametrize("slope", [0, 0.5, 1])
def test_context_cleans_fields_and_keeps_a_river(cli, line, side, slope):
    """The fields lie 3 noise deviations apart, and the river 8 and 11 from them."""
    rows, columns = np.indices((96, 96))
    river = np.isin(rows - (slope * (columns - 48)).astype(int), [47, 48])
    truth = np.where(river, 1, 2 + (columns >= 48)).astype("uint8")
    noise = np.random.default_rng(0).normal(0, 100, (4, 96, 96))
    write("scene.tif", (np.array([0, 1600, 2000, 2150])[truth] + noise).astype("uint16"))
    write_labels(truth)
    plain = cli.map(*line.split(), "scene.tif").codes == truth
    cleaned = cli.map(*line.split(), "scene.tif", "--context", side).codes == truth
    assert plain[~river].mean() < 0.95 and cleaned[~river].mean() > 0.98
    assert cleaned[river].mean() > 0.9


@pytest.mark.parametrize("matrix", ["T3", "C2"])
def test_polsar_features_are_log_powers_and_correlations(matrix):
    elements, expected = radar.simulate(matrix), []
    for name, plane in elements.items():
        first, second = (elements[name[0] + 2 * digit] for digit in name[1:3])
        expected.append(plane / np.sqrt(first * second) if "_" in name else np.log(plane))
    found = log_features(radar.stacked(elements))
    assert np.isclose(found, expected, atol=1e-5).mean() > 0.999


@pytest.mark.parametrize("line", OPTICAL)
@pytest.mark.parametrize(("matrix", "features"), [("T3", 9), ("C2", 4)])
def test_optical_commands_classify_polsar_and_their_models_apply(cli, line, matrix, features):
    elements = radar.simulate(matrix)
    scene = write("radar.tif", radar.stacked(elements) * ~HOLE, names=list(elements))
    write_labels(radar.TRUTH)
    made = cli.map(*line.split(), scene)
    assert_same(made.codes == 0, HOLE)
    assert len(made.model["recipe"]["projection"]["mean"]) == features
    table = contingency_matrix(radar.TRUTH[~HOLE], made.codes[~HOLE])
    assert table.max(axis=0).sum() / table.sum() > 0.85
    assert_same(cli.map("apply", made.model_path, scene, "--block-size", 32).codes, made.codes)
    optical = write("optical.tif", landscape(bands=features).pixels)
    cli.fails("apply", made.model_path, optical, "-o", "wrong.tif", saying="PolSAR")
