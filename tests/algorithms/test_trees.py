"""Tree ensembles: the kernel against NumPy and scikit-learn, the packed format, and the budgets."""

import subprocess
import sys

import msgspec
import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier, RandomForestClassifier
from support.driver import HOLE, LAND, few_labels, imagery
from support.radar import TRUTH, polsar_source
from support.rasters import read, write

from rsclust.algorithms import trees as growing
from rsclust.algorithms.problem import Training
from rsclust.algorithms.trees import grow, tables_of
from rsclust.core.limits import MAX_CLASSES, MAX_TREES
from rsclust.core.workers import Workers
from rsclust.model.forest import LEAF_SIZE, SHARE, SPLIT, TREE, Tables, Trees


def blobs(pixels, features=5, classes=4, seed=0, spread=1.0):
    rng = np.random.default_rng(seed)
    centres = np.random.default_rng(99).normal(size=(features, classes))
    truth = rng.permutation(pixels) % classes
    return (centres[:, truth] + rng.normal(0, spread, (features, pixels))).astype("float32"), truth


def grown(features, classes, count=5, class_count=None, threads=1, **options):
    with Workers(threads) as workers:
        rng = np.random.default_rng(0)
        weights = options.pop("weights", np.ones(len(classes)))
        names = [""] * (class_count or classes.max() + 1)
        training = Training(features, classes, weights, classes, classes < 0, names)
        return grow(training, count, rng, workers, **options)


def walked(ensemble, features):
    """The kernel's twin."""
    trees, splits, sizes, shares = ensemble.tables
    leaves = np.eye(ensemble.classes + len(sizes), ensemble.classes)
    leaves[ensemble.classes + np.repeat(np.arange(len(sizes)), sizes), shares["class"]] = shares[
        "share"
    ]
    total = 0
    for root, weight in trees:
        nodes = np.full(features.shape[1], root)
        while len(inner := np.flatnonzero(nodes >= 0)):
            split = splits[nodes[inner]]
            turns = features[split["feature"], inner] > split["threshold"]
            nodes[inner] = np.where(turns, split["children"][:, 1], split["children"][:, 0])
        total += weight * leaves[~nodes].T
    return total / trees["weight"].sum()


def at_thresholds(ensemble, count, rng):
    """Values on, just above and just below the thresholds, and some that are no numbers."""
    splits, rows = ensemble.tables.splits, []
    for feature in range(ensemble.features):
        own = splits["threshold"][splits["feature"] == feature]
        near = [own, *(np.nextafter(own[own != 0], np.float32(end)) for end in (-np.inf, np.inf))]
        rows.append(rng.choice(np.concatenate([*near, [np.nan, np.inf, -np.inf, 3e38]]), count))
    return np.array(rows, "float32")


@pytest.mark.parametrize("seed", range(16))
def test_the_kernel_equals_its_twin(seed):
    rng = np.random.default_rng(seed)
    size, classes = rng.integers(1, 9), rng.choice([1, 2, 7, 40])
    features, truth = blobs(rng.choice([50, 1500]), size, classes, seed)
    features = (features * 10.0 ** rng.integers(-3, 9, (size, 1))).astype("float32")
    features[0] = features[0].round()
    count = 130 if seed < 2 else 6
    ensemble = grown(features, truth, count, randomised=seed % 2, leaf_weight=seed % 3 * 2).trees
    pixels = np.hstack([features, at_thresholds(ensemble, rng.integers(3000), rng)])
    shares = ensemble.memberships(pixels)
    np.testing.assert_allclose(shares, walked(ensemble, pixels), atol=1e-5)
    assert (shares[ensemble.label(pixels), np.arange(shares.shape[1])] > shares.max(0) - 1e-6).all()
    assert np.array_equal(ensemble.memberships(pixels[:, 7::3]), shares[:, 7::3])
    assert ensemble.label(pixels[:, :0]).shape == (0,)


def test_a_feature_with_more_thresholds_than_ranks_and_more_pixels_than_a_batch():
    features, truth = blobs(4000, 1, spread=9)
    ensemble = grown(features, truth, 24).trees
    assert len(ensemble.tables.splits) > 2**15
    pixels = at_thresholds(ensemble, 3000, np.random.default_rng(0))
    shares = ensemble.memberships(np.tile(pixels, 50))
    np.testing.assert_allclose(shares, np.tile(walked(ensemble, pixels), 50), atol=1e-5)


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
@pytest.mark.parametrize("min_leaf", [1, 4])
def test_scikit_learn_predicts_the_same_from_the_same_trees(kind, min_leaf):
    pixels = LAND.pixels.reshape(len(LAND.pixels), -1).astype("float32")
    peer = kind(30, min_samples_leaf=min_leaf, random_state=0)
    peer.fit(pixels.T[::5], LAND.truth.ravel()[::5] - 1)
    count = len(peer.classes_)
    tables = [tables_of(tree.tree_, peer.classes_.astype(int), count, 10**6) for tree in peer]
    ensemble = Trees.packed(count, len(pixels), tables)
    np.testing.assert_allclose(
        ensemble.memberships(pixels).T, peer.predict_proba(pixels.T), atol=1e-5
    )
    assert (ensemble.label(pixels) == peer.predict(pixels.T)).mean() >= 0.999


@pytest.mark.parametrize("kind", [RandomForestClassifier, ExtraTreesClassifier])
def test_grown_trees_are_as_good_as_scikit_learns(kind):
    (features, truth), (others, expected) = blobs(1000), blobs(5000, seed=1)
    ours = grown(features, truth, 40, randomised=kind is ExtraTreesClassifier)
    peer = kind(40, random_state=0).fit(features.T, truth)
    assert (ours.trees.label(others) == expected).mean() > peer.score(others.T, expected) - 0.015
    assert (ours.trees.label(features) == truth).mean() > 0.995
    np.testing.assert_allclose(ours.importances, peer.feature_importances_, atol=0.03)


def test_weights_decide_between_equal_pixels():
    ensemble = grown(
        np.ones((1, 2), "f4"), np.arange(2), randomised=True, weights=np.array([1, 3])
    ).trees
    assert ensemble.memberships(np.ones((1, 1), "f4")).ravel().tolist() == [0.25, 0.75]


@pytest.mark.parametrize("randomised", [False, True])
def test_trees_grown_among_some_pixels_are_those_of_these_alone(randomised):
    (features, truth), among = blobs(300, features=20), np.arange(0, 300, 3)
    features[:, 1::3] *= 100
    weights = 1 + np.arange(300) % 7
    some = grown(features, truth, randomised=randomised, among=among, weights=weights)
    alone = grown(features[:, among], truth[among], randomised=randomised, weights=weights[among])
    assert some.trees.splits == alone.trees.splits


def test_threads_do_not_change_the_trees():
    one, three = (grown(*blobs(300), 9, threads=threads).trees.splits for threads in (1, 3))
    assert one == three


def test_joined_ensembles_give_the_weighted_mean():
    features, truth = blobs(400)
    whole = grown(features, truth, 3, leaf_weight=3).trees
    part = grown(features, np.maximum(truth, 1), 7, leaf_weight=5, randomised=True).trees
    joined = Trees.joined([whole, part], [2, 1])
    expected = (2 * whole.memberships(features) + part.memberships(features)) / 3
    np.testing.assert_allclose(joined.memberships(features), expected, atol=1e-6)


@pytest.mark.parametrize(
    ("pixels", "classes"), [(1_000_000, 7), (100_000, 100), (20_000, MAX_CLASSES)]
)
def test_noise_fills_no_more_than_a_trees_share_of_the_model(pixels, classes):
    features, truth = blobs(pixels, classes=classes, spread=30)
    found = grown(features, truth, 2, trees_in_model=100, randomised=True)
    assert found.pixels_a_tree <= 40_000
    assert len(msgspec.json.encode(found.trees)) * 50 < 18e6


def test_a_rare_class_reaches_every_tree_and_keeps_its_prior(monkeypatch):
    monkeypatch.setattr(growing, "_PIXELS_A_TREE", 200)
    truth = (np.arange(10_000) < 10).astype(int)
    shares = grown(np.ones((1, 10_000), "f4"), truth, randomised=True).trees.memberships(
        np.ones((1, 1))
    )
    assert shares[1, 0] == pytest.approx(0.001)
    apart = grown(truth[None].astype("f4"), truth, randomised=True).trees
    assert apart.memberships(np.ones((1, 1)))[1, 0] == 1


def small_tables():
    return Tables(
        np.array([(0, 1)], TREE),
        np.array([(0, 0.5, (-1, 1)), (1, 2, (2, -3)), (1, 1, (-1, -2))], SPLIT),
        np.array([2], LEAF_SIZE),
        np.array([(0, 0.25), (1, 0.75)], SHARE),
    )


def reloaded(tables, **changes):
    fields = {name: table.tobytes() for name, table in tables._asdict().items()}
    text = msgspec.json.encode({"classes": 2, "features": 2, **fields, **changes})
    return msgspec.json.decode(text, type=Trees)


@pytest.mark.parametrize(
    ("table", "field", "value", "saying"),
    [
        ("trees", "root", 3, "every split"),
        ("trees", "root", -4, "leaf does not exist"),
        ("trees", "weight", 0, "weight"),
        ("trees", "weight", np.nan, "weight"),
        ("splits", "feature", 2, "feature does not exist"),
        ("splits", "threshold", np.nan, "threshold"),
        ("splits", "children", [(1, 1), (2, -1), (-1, -1)], "every split"),
        ("splits", "children", [(-1, -1), (2, -1), (1, -1)], "before its children"),
        ("splits", "children", [(1, 2), (-1, -1), (-1, -(2**31))], "leaf does not exist"),
        ("leaf_sizes", ..., 1, "do not fit"),
        ("leaf_sizes", ..., 3, "size"),
        ("shares", "class", 2, "class does not exist"),
        ("shares", "share", [-1, 2], "share is out of range"),
        ("shares", "share", 0.1, "sum to 1"),
    ],
)
def test_damaged_tables_are_refused(table, field, value, saying):
    tables = small_tables()
    getattr(tables, table)[field] = value
    with pytest.raises(msgspec.ValidationError, match=saying):
        reloaded(tables)


@pytest.mark.parametrize(
    "changes",
    [{"splits": b"cut"}, {"trees": b""}, {"classes": 0}, {"classes": 10**9}, {"features": 0}],
)
def test_damaged_sizes_are_refused(changes):
    assert len(reloaded(small_tables()).tables.trees) == 1
    with pytest.raises(msgspec.ValidationError):
        reloaded(small_tables(), **changes)


def test_damaged_counts_past_the_limits_are_refused():
    leaves = np.array([(-1, 1)] * (MAX_TREES + 1), TREE).tobytes()
    for changes in {"features": 2**16}, {"trees": small_tables().trees.tobytes() + leaves}:
        with pytest.raises(msgspec.ValidationError, match="the number of"):
            reloaded(small_tables(), **changes)


def test_too_many_trees_are_refused(cli):
    words = "forest", imagery("scene"), "--training", few_labels(), "-o", "map.tif"
    cli.fails(*words, "--trees", MAX_TREES + 1, saying="--trees")


@pytest.mark.parametrize("features", ["pixel", "multiscale"])
def test_apply_needs_no_scikit_learn(cli, features):
    made = cli.map("forest", imagery("scene"), "--training", few_labels(), "--features", features)
    assert (made.codes == LAND.truth)[~HOLE].mean() > 0.8
    script = "import sys; sys.modules['sklearn'] = None; from rsclust.cli.main import main; main()"
    words = "apply", made.model_path, "scene.tif", "-o", "again.tif"
    subprocess.run([sys.executable, "-c", script, *words], check=True)
    assert np.array_equal(read("again.tif").squeeze(), made.codes)


@pytest.mark.parametrize("features", ["pixel", "multiscale"])
@pytest.mark.parametrize("kind", ["polsar", "backscatter"])
def test_radar_is_classified(cli, kind, features):
    rng = np.random.default_rng(0)
    powers = np.array([[0.01, 0.1, 0.8], [0.001, 0.03, 0.05]])[:, TRUTH - 1]
    speckled = (powers * rng.gamma(4, 1 / 4, powers.shape)).astype("float32")
    scene = (
        polsar_source("t3") if kind == "polsar" else write("s1.tif", speckled, names=["VV", "VH"])
    )
    labels = write("labels.tif", TRUTH * (rng.random(TRUTH.shape) < 0.05), nodata=0)
    scale = ["--radar", "power"] * (kind == "backscatter")
    codes = cli.map("forest", scene, "--training", labels, "--features", features, *scale).codes
    assert (codes == TRUTH)[codes > 0].mean() > 0.9
