"""The default forest: its features, its cross-validation, wrong labels and awkward training sets."""

import itertools

import numpy as np
import pyogrio
import pytest
import rasterio
from scipy import ndimage
from support.rasters import landscape, write
from support.scene_trials import scene_trials, weighted_scores
from support.trials import motorway_as_forest, motorway_map, rsclust_map
from support.vectors import cells, write_vector

from rsclust.algorithms import forest
from rsclust.algorithms.forest import brier_score, credibility, favourites, spatial_folds
from rsclust.algorithms.problem import Training
from rsclust.fitting import samples
from rsclust.kernels.edge_aware import edge_aware_mean
from rsclust.model.forest import HALO, Multiscale
from rsclust.scenes import blocks
from rsclust.scenes.scene import Scene


def classify(cli, pixels, labels, *options):
    write("scene.tif", pixels)
    write("labels.tif", labels.astype("uint8"), nodata=0)
    return cli.map("forest", "scene.tif", "--training", "labels.tif", *options)


def scattered(truth, share):
    return truth * (np.random.default_rng(0).random(truth.shape) < share)


@pytest.mark.parametrize("count", [3, 9], ids=["bands averaged", "components averaged"])
def test_every_feature_is_what_its_name_says(count):
    rng = np.random.default_rng(count)
    bands = rng.normal(size=(count, 40, 45)).astype("float32")
    valid = rng.random((40, 45)) > 0.1
    mean, axes, fractions = (rng.normal(size=(*rows, count)) / 2 for rows in ((), (3,), (2,)))
    bank = Multiscale(mean, axes, fractions, (0, 2), 9.0, (0, 2), np.array([[2, 3], [20, 30.0]]))
    names = [f"b{number}" for number in range(count)]

    def spectral(planes):
        a, b = 2 * planes[0] + 20, 3 * planes[2] + 30
        found = dict(zip(names, planes, strict=True))
        for kind, weights in ("principal", axes), ("MNF", fractions):
            rotated = np.tensordot(weights, planes - mean[:, None, None], 1)
            found |= {f"{kind} component {n}": plane for n, plane in enumerate(rotated, 1)}
        return found | {"normalised difference of b0 and b2": (a - b) / (a + b)}

    expected = spectral(bands)
    guide = np.array([expected[f"principal component {n}"] for n in (1, 2, 3)], "float32")
    for (name, plane), side in itertools.product(list(expected.items()), (3, 7, 15, 31)):
        sums = [ndimage.uniform_filter(valid * np.float64(plane) ** n, side) for n in range(3)]
        first, second = sums[1:] / np.maximum(sums[0], 1e-9)
        expected[f"{side} x {side} mean of {name}"] = first
        expected[f"{side} x {side} deviation of {name}"] = np.sqrt(np.maximum(second - first**2, 0))
    for side, steps in (7, [1, 2]), (15, [1, 2, 4]):
        means = edge_aware_mean(bands, guide, valid, steps, 9.0)
        for name, plane in spectral(means).items():
            expected[f"{side} x {side} edge-aware mean of {name}"] = np.pad(plane, side // 2)
    inner = np.s_[HALO:-HALO, HALO:-HALO]
    stack = bank(bands, valid)
    for (name, _), plane in zip(bank.described(names), stack, strict=True):
        usable = valid[inner]
        assert plane[usable] == pytest.approx(expected[name][inner][usable], abs=2e-3), name
    assert np.array_equal(bank.own(bands[:, HALO, HALO:-HALO]), stack[: bank.own_count, 0])


@pytest.mark.parametrize("seed", range(6))
def test_features_keep_their_bits_in_strips_and_in_blocks_of_any_width(seed):
    rng = np.random.default_rng(seed)
    count, width = (3, 9)[seed % 2], (1, 15, 17)[seed // 2]
    bands, valid = rng.normal(size=(count, 41, 90)).astype("float32"), rng.random((41, 90)) > 0.001
    mean, axes, fractions = (rng.normal(size=(*rows, count)) / 2 for rows in ((), (3,), (2,)))
    bank, cut = Multiscale(mean, axes, fractions, (0, 2), 9.0), np.s_[..., 5 : 5 + width + 2 * HALO]
    strips = [strip.copy() for strip in bank.strips(bands[cut], valid[cut], 4)]
    assert np.array_equal(np.hstack(strips), bank(bands, valid)[..., 5 : 5 + width])


@pytest.mark.parametrize("seed", range(5))
def test_folds_keep_polygons_and_squares_whole_and_spread_each_class(seed):
    rng = np.random.default_rng(seed)
    groups = np.append(np.repeat(np.arange(12), 10), np.arange(12, 52))
    classes, squares = (groups % 3), rng.integers(10, size=len(groups))
    ones = np.ones(len(groups))
    folds = spatial_folds(
        Training(ones[None], classes, ones, groups, ones < 0, [*"abc"]), squares, rng
    )
    places = np.where(groups < 12, -1 - groups, squares)
    assert len(set(zip(places, folds, strict=True))) == len(set(places))
    assert all(len(set(folds[classes == place])) >= 4 for place in range(3))


def judged(own_votes, groups, checked=False):
    """Trust and suspicion for labels of one class, which got these shares of the votes."""
    own = np.array(own_votes, float)
    ones = np.ones(len(own))
    labels = Training(ones[None], np.zeros(len(own), int), ones, groups, ones == checked, [*"ab"])
    trust, suspect = credibility(labels, np.array([own, 1 - own]))
    return trust.tolist(), suspect.tolist()


def test_a_polygon_is_judged_whole_and_a_lone_label_keeps_most_of_its_trust():
    votes, polygons = [1] * 14 + [0] * 6, np.arange(20) // 5
    assert judged(votes, polygons) == ([1] * 15 + [0] * 5, [False] * 15 + [True] * 5)
    assert judged(votes, np.arange(20)) == ([1] * 14 + [0.75] * 6, [False] * 14 + [True] * 6)
    assert judged(votes, polygons, checked=True) == ([1] * 20, [False] * 20)


def test_a_slip_inside_a_polygon_is_judged_apart_from_it():
    classes, ones = np.array([0] * 6 + [1] * 7), np.ones(13)
    groups = np.array([0] * 7 + [1] * 6)
    labels = Training(ones[None], classes, ones, groups, ones < 0, [*"ab"])
    trust, _ = credibility(labels, np.array([groups == 0, groups == 1], float))
    assert trust.tolist() == [1] * 6 + [0] + [1] * 6


@pytest.mark.parametrize("share", [0, 0.05])
def test_a_class_that_always_loses_the_vote_keeps_its_labels(share):
    assert judged([share] * 20, np.arange(20) // 5) == ([1] * 20, [False] * 20)


def test_texture_tells_classes_whose_pixels_overlap_and_the_useful_band_ranks_first(cli):
    rng, truth = np.random.default_rng(0), 1 + (np.indices((96, 96))[1] >= 48)
    pixels = rng.normal(100, 5, (3, 96, 96))
    pixels[1] = rng.normal(100, 5 * truth)
    result = classify(cli, pixels.astype("float32"), scattered(truth, 0.03))
    plain = cli.map(
        "forest", "scene.tif", "--training", "labels.tif", "--features", "pixel", output="p.tif"
    )
    assert np.mean(result.codes == truth) > 0.95 > 0.75 > np.mean(plain.codes == truth)
    assert next(iter(result.report["fit"]["importance"]["bands"])) == "2"
    assert "deviation" in next(iter(result.report["fit"]["importance"]["features"]))


def test_cross_validation_is_not_fooled_by_labels_that_only_mark_places(cli):
    rng = np.random.default_rng(1)
    pixels = ndimage.gaussian_filter(rng.normal(size=(3, 200, 200)), (0, 3, 3)).astype("float32")
    inside = (np.indices((200, 200)) % 25 < 6).all(axis=0)
    labels = np.kron(rng.integers(1, 3, (8, 8)), np.ones((25, 25), int)) * inside
    result = classify(cli, pixels, labels)
    assert result.report["fit"]["cross_validation"]["accuracy"] < 0.7
    assert np.mean(result.codes[inside] == labels[inside]) > 0.7


def fields_with_one_wrong(**fields):
    land = landscape(noise=60)
    corners = list(itertools.product(*(range(3, size - 6, 12) for size in land.truth.shape)))
    codes = [int(land.truth[corner]) for corner in corners]
    codes[0] = codes[0] % land.truth.max() + 1
    write("scene.tif", land.pixels)
    shapes = [cells(*corner, 6, 6) for corner in corners]
    marks = {name: [value] + [0] * (len(codes) - 1) for name, value in fields.items()}
    return land.truth, codes[0], write_vector("labels.gpkg", shapes, code=codes, **marks)


def votes_at_first_field(code):
    with rasterio.open("shares.tif") as file:
        return file.read(int(code))[3:9, 3:9].mean()


def test_a_wrong_polygon_is_set_aside_and_listed(cli):
    truth, given, labels = fields_with_one_wrong()
    options = "--training", labels, "--membership", "shares.tif"
    result = cli.map("forest", "scene.tif", *options, output="map.tif")
    assert votes_at_first_field(given) < 0.05
    assert np.mean(result.codes == truth) > 0.99
    assert set(pyogrio.raw.read("map.suspects.gpkg")[3][0]) == {1}
    assert result.report["training"]["suspects"][0]["suggested"] == str(truth[3, 3])


def test_wrong_pixels_within_patches_are_listed(cli):
    land, rng = landscape(noise=60), np.random.default_rng(0)
    inside = (np.isin(np.indices(land.truth.shape) % 12, range(3, 9))).all(axis=0)
    wrong = inside & (rng.random(inside.shape) < 0.2)
    labels = inside * np.where(wrong, land.truth % land.truth.max() + 1, land.truth)
    found = classify(cli, land.pixels, labels).report["training"]["distrusted_pixels"]
    assert found == pytest.approx(wrong.sum(), rel=0.15)


def test_a_checked_polygon_is_learned_and_not_listed(cli):
    _, given, labels = fields_with_one_wrong(checked=1)
    result = cli.map("forest", "scene.tif", "--training", labels, "--membership", "shares.tif")
    assert votes_at_first_field(given) > 0.2
    assert 1 not in [entry["feature"] for entry in result.report["training"]["suspects"]]


def test_a_class_labelled_once_is_kept_and_not_scored(cli):
    land = landscape(noise=60)
    pixels, labels = land.pixels.copy(), scattered(land.truth, 0.05)
    rare = land.truth.max() + 1
    pixels[:, 20:26, 20:26] = pixels.max() + 500
    labels[18:28, 18:28], labels[22:24, 22:24] = 0, rare
    result = classify(cli, pixels, labels)
    assert np.mean(result.codes[20:26, 20:26] == rare) > 0.85
    assert np.count_nonzero(result.codes == rare) < 50
    assert result.report["fit"]["cross_validation"]["by_class"][str(rare)] is None


@pytest.mark.parametrize("classes", [1, 2])
@pytest.mark.parametrize("bands", [1, 3])
def test_one_label_a_class_is_enough(cli, classes, bands):
    truth = 1 + (np.indices((20, 20))[1] >= 10) * (classes - 1)
    labels = np.zeros_like(truth)
    labels[10, [4, 15]] = truth[10, [4, 15]]
    result = classify(cli, np.array([100 * truth] * bands, "uint16"), labels)
    assert np.mean(result.codes == truth) > 0.9
    assert result.report["fit"]["cross_validation"] is None


def test_votes_are_judged_a_class_at_a_time_as_if_whole():
    votes = np.random.default_rng(0).integers(4, size=(5, 60)).astype("float32") / 4
    classes = np.arange(60) % 5
    own = classes == np.arange(5)[:, None]
    assert (favourites(iter(votes), classes) == np.where(own, -1, votes).argmax(axis=0)).all()
    labels = Training(votes, classes, np.ones(60), classes, np.zeros(60, bool), list("abcde"))
    expected = np.square(votes - own).sum(axis=0).mean()
    assert brier_score(iter(votes), labels, np.ones(60, bool)) == pytest.approx(expected)


@pytest.mark.parametrize("limit", ["_MOST_LABELS", "_VOTE_BYTES"])
def test_many_labels_are_sampled_with_a_note(cli, monkeypatch, limit):
    land = landscape(noise=60)
    a_label = 4 * len(np.unique(land.truth)) if limit == "_VOTE_BYTES" else 1
    monkeypatch.setattr(forest, limit, 500 * a_label)
    result = classify(cli, land.pixels, land.truth)
    assert f"of the {land.truth.size:,} training pixels" in result.notes
    assert np.mean(result.codes == land.truth) > 0.98
    assert result.report["fit"]["sample_size"] == pytest.approx(500, abs=5)


@pytest.mark.parametrize("features", ["multiscale", "pixel"])
def test_the_report_counts_the_labels_and_ranks_every_band_that_varies(cli, features):
    land = landscape()
    labels = scattered(land.truth, 0.05)
    pixels = np.vstack([land.pixels[:3], land.pixels[:1] * 0 + 900])
    write("scene.tif", pixels, names=["red", "red", "nir", "flat"])
    write("labels.tif", labels, nodata=0)
    result = cli.map("forest", "scene.tif", "--training", "labels.tif", "--features", features)
    fit = result.report["fit"]
    assert fit["sample_size"] == np.count_nonzero(labels)
    assert set(fit["importance"]["bands"]) == {"red (1)", "red (2)", "nir"}
    assert sum(fit["importance"]["bands"].values()) == pytest.approx(1, abs=1e-3)


def test_the_plain_forest_splits_tiny_values(cli):
    land = landscape()
    pixels, options = land.pixels * np.float32(1e-12), ("--features", "pixel", "--scaling", "none")
    result = classify(cli, pixels, scattered(land.truth, 0.05), *options)
    assert np.mean(result.codes == land.truth) > 0.98


def test_the_plain_forest_refuses_a_sample_size(cli, land):
    words = "forest", "scene.tif", "--training", write("labels.tif", land.truth), "-o", "map.tif"
    cli.fails(*words, "--features", "pixel", "--sample-size", 100, saying="--sample-size does")


@pytest.mark.parametrize("compress", ["none", "deflate"])
def test_a_wide_striped_scene_is_not_read_from_side_to_side(cli, monkeypatch, compress):
    land, widths, read = landscape((100, 900)), [], Scene.read
    write("scene.tif", land.pixels, compress=compress)
    write("labels.tif", scattered(land.truth, 0.003), nodata=0)
    words = "forest", "scene.tif", "--training", "labels.tif", "--trees", 3
    whole = cli.map(*words, output="whole.tif")

    def watched(scene, window):
        if window.top < -HALO / 2:
            widths.append(window.width)
        return read(scene, window)

    monkeypatch.setattr(Scene, "read", watched)
    for module in samples, blocks:
        monkeypatch.setattr(module, "HALO_BLOCK_BYTES", 100_000)
    cut = cli.map(*words, output="cut.tif")
    assert max(widths) < 300
    assert np.array_equal(cut.codes, whole.codes)
    assert cut.model_path.read_bytes() == whole.model_path.read_bytes()


def test_one_tree_is_refused(cli):
    cli.fails(
        "forest", "a.tif", "--training", "b.tif", "--trees", 1, "-o", "c.tif", saying="2 or more"
    )


def test_a_real_motorway_is_not_forest(real_data):
    assert motorway_as_forest(motorway_map("forest")) <= 40


def test_real_scenes_are_mapped_from_few_partly_wrong_labels(real_data):
    trials = scene_trials(["potsdam", "salinas-a"], [4])
    for name, least in ("potsdam", 75), ("salinas-a", 92):
        trial = trials[name, 4, "few_wrong"]
        assert weighted_scores(trial, rsclust_map(trial, "forest").codes)[0] > least
