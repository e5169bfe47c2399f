"""The default TSSFC: wrong labels, thin features, rare classes and awkward training sets."""

import numpy as np
import pyogrio
import pytest
import shapely
from scipy import ndimage
from scipy.special import softmax
from scipy.stats import multivariate_normal
from support.rasters import TRANSFORM, assert_same, landscape, read, write
from support.scene_trials import scene_trials, weighted_scores
from support.scores import precision_recall_f1
from support.trials import (
    accuracy,
    given,
    motorway_as_forest,
    motorway_map,
    optical_scenes,
    rsclust_map,
)
from support.vectors import cells, write_vector

from rsclust.algorithms import tssfc
from rsclust.algorithms.problem import FitInput, Training
from rsclust.algorithms.trust import polygon_classes, trust_labels
from rsclust.kernels.box import roughness
from rsclust.model.blend import Prototypes
from rsclust.model.rule import Context, Gaussian
from rsclust.settings.methods import Tssfc


def classify(cli, labels, *options):
    write("labels.tif", labels.astype("uint8"), nodata=0)
    return cli.map("tssfc", "scene.tif", "--training", "labels.tif", *options)


def scattered(truth, share, wrong=0.0, seed=0):
    rng, count = np.random.default_rng(seed), truth.max()
    others = (truth - 1 + rng.integers(1, max(count, 2), truth.shape)) % count + 1
    return np.where(rng.random(truth.shape) < wrong, others, truth) * (
        rng.random(truth.shape) < share
    )


def field_centres(truth):
    """6 x 6 pixels in each field of a landscape."""
    inside = np.indices(truth.shape) % 12
    return truth * ((inside >= 3) & (inside < 9)).all(axis=0)


def suspects(made):
    """Rows and columns of the layer's points, and its fields."""
    meta, _, shapes, values = pyogrio.raw.read(made.path.with_suffix(".suspects.gpkg"))
    columns, rows = ~TRANSFORM * shapely.get_coordinates(shapely.from_wkb(shapes)).T
    return (rows.astype(int), columns.astype(int)), dict(zip(meta["fields"], values, strict=True))


@pytest.mark.parametrize("bands", [1, 4, 6, 12])
def test_a_line_two_pixels_wide_survives(cli, bands):
    rows, columns = np.indices((96, 96))
    kept = []
    for seed, across in enumerate([rows, columns, rows - columns + 48, rows + columns - 48]):
        rng = np.random.default_rng(seed)
        line = (across // 2 == 24) & (rows > 24)
        cover = line | ((rows < 16) & (columns > 24) & (columns < 72))
        step = rng.normal(size=(bands, 1, 1))
        pixels = 100 + 8 * cover * step / np.linalg.norm(step) + rng.normal(size=(bands, 96, 96))
        write("scene.tif", pixels.astype("float32"))
        codes = classify(cli, scattered(cover + 1, 0.05, seed=seed) * (rows < 24)).codes
        kept.append((codes[line] == 2).mean())
        assert (codes[~cover] == 1).mean() > 0.99
    assert np.mean(kept) >= 0.9


def test_wrong_polygons_are_overruled_and_listed(cli):
    land = landscape(noise=150)
    write("scene.tif", land.pixels)
    corners = [(top + 3, left + 3) for top in range(0, 72, 12) for left in range(0, 96, 12)]
    true = np.array([land.truth[corner] for corner in corners], int)
    wrong, given = [3, 17, 22, 30, 41], true.copy()
    given[wrong] = true[wrong] % 4 + 1
    write_vector("fields.gpkg", [cells(*corner, 6, 6) for corner in corners], code=given)
    made = cli.map("tssfc", "scene.tif", "--training", "fields.gpkg")
    assert (made.codes == land.truth).mean() > 0.99
    listed = made.report["training"]["suspects"]
    # A GeoPackage numbers its features from 1.
    assert {each["feature"] - 1: int(each["suggested"]) for each in listed} == {
        place: true[place] for place in wrong
    }
    assert all(each["distrusted"] == each["pixels"] == 36 for each in listed)
    assert set(suspects(made)[1]["feature"] - 1) == set(wrong)


@pytest.mark.parametrize("in_patches", [False, True])
def test_the_suspects_are_the_wrong_pixels(cli, land, in_patches):
    labels = scattered(land.truth, 1 if in_patches else 0.05, wrong=0.2)
    labels *= field_centres(land.truth) > 0 if in_patches else 1
    made = classify(cli, labels)
    assert (made.codes == land.truth).mean() > 0.995
    places, fields = suspects(made)
    wrong = (labels > 0) & (labels != land.truth)
    assert set(zip(*places, strict=True)) == set(zip(*np.nonzero(wrong), strict=True))
    assert_same(fields["label"].astype(int), labels[places])
    assert_same(fields["suggested"].astype(int), land.truth[places])


def test_right_labels_raise_no_suspicion(cli, land):
    made = classify(cli, field_centres(land.truth))
    assert not made.report["training"]["suspects"]
    assert_same(made.codes, land.truth)


def test_a_small_polygon_is_not_outvoted_by_one_that_it_touches(cli, land):
    labels = field_centres(land.truth) * (land.truth != 1)
    rows, columns = np.nonzero((land.truth[:, :-1] == 2) & (land.truth[:, 1:] == 1))
    top, left = rows[0], columns[0] + 1
    labels[top + 3 : top + 9, left - 4 : left + 3] = land.truth[
        top + 3 : top + 9, left - 4 : left + 3
    ]
    assert_same(classify(cli, labels).codes, land.truth)


def test_a_rare_class_is_not_overmapped(cli):
    rng = np.random.default_rng(0)
    rare = rng.random((160, 160)) < 0.02
    write("scene.tif", (100 + 2.5 * rare + rng.normal(size=rare.shape)).astype("float32"))
    labels = np.zeros(rare.shape)
    for code, members in enumerate((~rare, rare), 1):
        labels.flat[rng.permutation(np.flatnonzero(members))[:100]] = code
    found = classify(cli, labels, "--context", 1).codes == 2
    # Equal priors would cut at 1.25 deviations, for an F1 of 0.25; the best cut gives 0.52.
    assert precision_recall_f1(found, rare)[2] > 0.4


def test_a_class_of_several_crops_keeps_them_all(cli):
    # Three of class 1's four crops have one polygon each, and look most like another class.
    covers = np.kron(np.tile([0, 0, 1, 2, 3, 4, 5, 6], (6, 1)), np.ones((12, 12), int))
    spectra = np.hstack([np.zeros((3, 1)), 60 * np.eye(3), 60 * np.eye(3) + 15])
    noise = np.random.default_rng(0).normal(size=(3, *covers.shape))
    write("scene.tif", (500 + spectra[:, covers] + noise).astype("float32"))
    truth = np.array([1, 1, 1, 1, 2, 3, 4])[covers]
    labels = field_centres(truth)
    labels[12:, :60] = 0
    made = classify(cli, labels)
    assert (made.codes == truth).mean() > 0.98
    assert not made.report["training"]["suspects"]


def test_a_large_class_keeps_its_share_beside_one_like_it(cli):
    # A far class makes the scene, and so the widened Gaussians, much wider than the two near ones.
    rng = np.random.default_rng(0)
    truth = np.tile(np.repeat([1, 2, 3], [60, 36, 24]), (120, 1))
    pixels = np.array([0, 100, 103, 160])[truth] + rng.normal(size=(3, *truth.shape))
    write("scene.tif", pixels.astype("float32"))
    labels = np.zeros(truth.shape)
    for code in (1, 2, 3):
        labels.flat[rng.permutation(np.flatnonzero(truth == code))[:20]] = code
    assert (classify(cli, labels, "--membership", "shares.tif").codes == truth).mean() > 0.98
    assert min(read("shares.tif")[code - 1][truth == code].mean() for code in (1, 2, 3)) > 0.75


def test_one_class_fills_the_map(cli, land):
    made = classify(cli, field_centres(land.truth) == 1)
    assert (made.codes == 1).all()
    assert "only one class" in made.notes


def test_a_class_of_two_pixels_is_mapped(cli, land):
    labels = field_centres(land.truth)
    labels.flat[np.flatnonzero(labels == 3)[2:]] = 0
    assert (classify(cli, labels).codes == land.truth).mean() > 0.99


def test_a_class_of_one_polygon_is_kept_with_a_note(cli, land):
    labels = field_centres(land.truth)
    labels[ndimage.label(labels == 3)[0] > 1] = 0
    made = classify(cli, labels)
    assert_same(made.codes, land.truth)
    assert "do not bear out class 3" in made.notes


def test_labels_on_nodata_are_refused(cli, land):
    write("scene.tif", land.pixels * (field_centres(land.truth) == 0), nodata=0)
    write("labels.tif", field_centres(land.truth), nodata=0)
    cli.fails("tssfc", "scene.tif", "--training", "labels.tif", "-o", "map.tif", saying="nodata")


def test_blocks_and_threads_change_nothing(cli):
    land = landscape(noise=400)
    write("scene.tif", land.pixels)
    labels = scattered(land.truth, 0.05, wrong=0.2)
    first = classify(cli, labels, "--membership", "a.tif", "--threads", 1)
    second = classify(cli, labels, "--membership", "b.tif", "--threads", 2, "--block-size", 37)
    assert_same(first.codes, second.codes)
    assert_same(read("a.tif"), read("b.tif"))
    np.testing.assert_allclose(read("a.tif").sum(axis=0), 1, atol=1e-5)


def test_a_heavy_prior_believes_every_label_and_passes_are_limited(cli):
    land = landscape(noise=400)
    write("scene.tif", land.pixels)
    labels = scattered(land.truth, 0.05, wrong=0.2)
    usual = classify(cli, labels)
    heavy = classify(cli, labels, "--prior-weight", 100, "--max-iterations", 1)
    assert len(suspects(heavy)[0][0]) < len(suspects(usual)[0][0]) / 4
    assert heavy.report["fit"]["iterations"] == 1 < usual.report["fit"]["iterations"]


@pytest.mark.parametrize("fuzzifier", [1.5, 2, 4])
def test_memberships_match_scipy(fuzzifier):
    rng = np.random.default_rng(0)
    means, weights = rng.normal(size=(5, 3)), rng.dirichlet(np.ones(5))
    covariances = np.array([np.cov(rng.normal(size=(3, 8))) for _ in means])
    pixels = rng.normal(0, 2, (3, 700)).astype("float32")
    logs = [multivariate_normal(*p).logpdf(pixels.T) for p in zip(means, covariances, strict=True)]
    shares = softmax((logs + np.log(weights)[:, None]) / (fuzzifier - 1), axis=0)
    prototypes = Prototypes(Gaussian(means, covariances, weights), (0, 0, 1, 1, 1), fuzzifier)
    expected = [shares[:2].sum(axis=0), shares[2:].sum(axis=0)]
    np.testing.assert_allclose(prototypes.memberships(pixels, 2), expected, rtol=2e-3, atol=1e-12)


def test_real_scenes_with_a_fifth_of_the_labels_wrong(real_data):
    scenes = optical_scenes().values()
    trials = [given(scene, "train_wrong20.tif") for scene in scenes]
    scores = [accuracy(t, rsclust_map(t, "tssfc").codes) for t in trials]
    assert np.mean(scores) >= 89


@pytest.mark.parametrize(
    ("scene", "split", "labels"),
    [("loveda-0", 1, "polygons"), ("loveda-0", 5, "polygons_wrong"), ("salinas-a", 5, "few")],
)
def test_a_varied_real_class_is_mapped_as_well_as_by_maxlik(real_data, scene, split, labels):
    trial = scene_trials([scene], [split])[scene, split, labels]
    ours, maxlik = (
        weighted_scores(trial, rsclust_map(trial, m).codes) for m in ("tssfc", "maxlik")
    )
    assert ours[0] > maxlik[0] - 3


def test_a_real_motorway_is_not_mapped_as_forest(real_data):
    assert motorway_as_forest(motorway_map("tssfc")) <= 40


def two_classes():
    """Twelve polygons of 20 pixels, then 40 points, with classes 0 and 1 in turn, 10 apart."""
    groups = np.concatenate([np.repeat(np.arange(12), 20), np.arange(12, 52)])
    features = np.random.default_rng(0).normal(size=(2, len(groups))) + 10 * (groups % 2)
    unchecked = np.zeros(len(groups), bool)
    return Training(
        features.astype("float32"), groups % 2, 1.0 * ~unchecked, groups, unchecked, ["a", "b"]
    )


@pytest.mark.parametrize("checked", [False, True])
def test_checked_labels_are_never_set_aside_mended_or_listed(checked):
    training = two_classes()
    # A whole polygon, one pixel of another polygon, and a point.
    odd = (training.groups == 0) | np.isin(np.arange(280), [25, 250])
    training = training._replace(classes=training.classes ^ odd, checked=odd & checked)
    trust = trust_labels(training, polygon_classes(training))
    assert_same((trust.trusted) & (trust.classes == training.classes), ~odd | checked)

    def around_labels(chosen, halo, function):
        side = 2 * halo + 1
        chips = np.repeat(training.features[:, None, chosen], side, 1).repeat(side, 2)
        return np.ascontiguousarray(function(chips, np.ones(chips.shape[1:], bool))[:, 0, ::side])

    problem = FitInput(
        training.features,
        np.random.default_rng(0),
        training=training,
        around_labels=around_labels,
        neighbour_steps=lambda: np.full((2, 1), 1.5),
    )
    fit = tssfc.fit(problem, Tssfc())
    assert_same(fit.suspects.distrusted, odd & (not checked))
    in_first_cover = fit.rule.smooth.mixture.means[:, 0] < 5
    assert (1 in np.array(fit.rule.smooth.classes)[in_first_cover]) == checked


def test_a_polygon_unlike_every_other_is_kept():
    training = two_classes()
    # It is nearer to the other class than to its own, but far from both.
    training.features[:, training.groups == 0] += np.array([[40], [-20]], "float32")
    assert trust_labels(training, polygon_classes(training)).trusted.all()


def test_roughness_matches_scipy():
    rng = np.random.default_rng(0)
    features, valid = rng.normal(size=(3, 20, 25)).astype("float32"), rng.random((20, 25)) > 0.2
    variances = [ndimage.generic_filter(np.where(valid, f, np.nan), np.nanvar, 7) for f in features]
    found = np.empty((10, 15), "float32")
    roughness(features, valid, 0.1, 5, found)
    np.testing.assert_allclose(found, np.log(0.1 + sum(variances))[5:-5, 5:-5], atol=1e-5)


@pytest.mark.parametrize("angle", range(0, 180, 20))
def test_context_spares_most_of_a_faint_line_but_no_speck(angle):
    rows, columns = np.indices((61, 61)) - 30
    line = np.abs(rows * np.cos(np.radians(angle)) - columns * np.sin(np.radians(angle))) < 1.5
    speck = np.roll(np.hypot(rows, columns) < 2, 15, int(45 < angle < 135))
    features, valid = (line | speck)[None].astype("float32"), np.ones(line.shape, bool)
    own = np.concatenate([0.9 - 0.8 * features, 0.1 + 0.8 * features])
    plain, inside = Context.of(15, 0.2), np.s_[7:-7, 7:-7]
    assert not plain(own, own, features, valid, 1e-4)[0].any()
    kept = plain.keeping_lines()(own, own, features, valid, 1e-4)[0]
    assert kept[line[inside]].mean() > 0.6
    assert not kept[~line[inside]].any()
