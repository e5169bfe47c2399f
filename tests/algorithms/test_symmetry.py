"""Symmetry clustering: its costs, its kernel, the shape sets and the edges of a picture."""

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.metrics import adjusted_rand_score
from support.rasters import assert_same, landscape, read, write
from support.shapes import SHAPE_SETS, shape_set, two_leaves
from support.tree_search import TreeSearch

from rsclust.algorithms.galsd import Breeder
from rsclust.settings.methods import Galsd

QUICK = ("--population", 10, "--generations", 2)


@pytest.mark.parametrize(
    ("settings", "cost"),
    [
        (Galsd(as_published=True), 1),
        (Galsd(as_published=True, symmetry="point"), 2.2361),
        (Galsd(), 12.1793),
    ],
)
def test_costs_at_the_corner_of_a_rectangle(settings, cost):
    corners = np.array([[1, 1, -1, -1], [2, -2, 2, -2]], "float32")
    search = Breeder(corners, settings)
    genes = search.genes_of(np.zeros(4, "uint16"), 1)[0]
    assert search.spacing == 2
    assert search.mirrors(genes).assign(corners, search.leaves)[1] == pytest.approx(cost, abs=1e-4)


def twin_costs(mirrors, points, rows):
    """Every cluster's asymmetry and cost, in float64 with nothing pruned."""
    offsets = rows - mirrors.centres[:, None]
    across = offsets - (offsets @ mirrors.axes[:, :, None]) * mirrors.axes[:, None]
    asymmetries = KDTree(points).query(rows - 2 * across, 2)[0].mean(axis=-1)
    if mirrors.shapes is None:
        return asymmetries, asymmetries * np.linalg.norm(across, axis=-1)
    reaches = np.sqrt((offsets @ np.linalg.inv(mirrors.shapes) * offsets).sum(axis=-1))
    radii = mirrors.radii[:, None]
    reaches = np.where(radii > 0, 2 * np.sqrt(radii * np.abs(reaches - radii)), reaches)
    return asymmetries, (asymmetries + mirrors.spacing) * (reaches + mirrors.spacing)


@pytest.mark.parametrize("published", [False, True])
@pytest.mark.parametrize("symmetry", ["line", "point"])
@pytest.mark.parametrize(
    ("bands", "count"), [(1, 40), (2, 2), (2, 33), (3, 513), (6, 2000), (12, 700)]
)
@pytest.mark.parametrize("whole_numbers", [False, True])
def test_kernel_equals_scipy_and_pruning_changes_nothing(
    published, symmetry, bands, count, whole_numbers
):
    rng = np.random.default_rng(count)
    pixels = rng.normal(0, 4, (bands, bands)) @ rng.standard_t(3, (bands, count + 600))
    pixels = (pixels.round() if whole_numbers else pixels).astype("float32")
    search = Breeder(pixels[:, :count].copy(), Galsd(as_published=published, symmetry=symmetry))
    genes = search.random_genes(5, rng)._replace(radii=np.array([0, 3.0, 0, 0, 0]))
    mirrors = search.mirrors(genes)
    unpruned = mirrors.all_costs(pixels, search.leaves)
    expected = twin_costs(mirrors, search.points, pixels.T.astype(float))[1]
    np.testing.assert_allclose(unpruned, expected, rtol=2e-3, atol=1e-4 * np.median(expected))
    labels, _, costs = mirrors.cheapest(pixels, mirrors.reaches(pixels), search.leaves)
    assert_same(labels, unpruned.argmin(axis=0))
    assert_same(costs, unpruned.min(axis=0))


def test_published_rule_sends_lopsided_pixels_to_the_nearest_centre():
    rng = np.random.default_rng(0)
    search = Breeder(rng.random((3, 300), "float32"), Galsd(as_published=True))
    mirrors, rows = search.mirrors(search.random_genes(4, rng)), rng.uniform(-0.3, 1.3, (500, 3))
    asymmetries, costs = twin_costs(mirrors, search.points, rows)
    cheapest = costs.argmin(axis=0)
    lopsided = asymmetries[cheapest, np.arange(500)] > search.spacing
    assert 0.1 < lopsided.mean() < 0.9
    expected = np.where(lopsided, KDTree(mirrors.centres).query(rows)[1], cheapest)
    assert_same(mirrors.assign(rows.T.astype("float32", "C"), search.leaves)[0], expected)


def test_benchmark_peer_scores_chromosomes_alike():
    rng = np.random.default_rng(0)
    pixels = rng.standard_normal((4, 900), "float32")
    ours, peer = Breeder(pixels, Galsd()), TreeSearch(pixels, Galsd())
    genes = ours.kmeans_start(4, rng)
    assert peer.evaluate(genes).fitness == pytest.approx(ours.evaluate(genes).fitness, rel=1e-4)


@pytest.mark.parametrize("name", SHAPE_SETS)
def test_rotated_and_shifted_shapes_are_found(cli, name):
    points, truth = shape_set(name, seed=200, moved=True)
    scene = write("shapes.tif", points[:, None])
    codes = cli.map("galsd", scene, "-k", len(SHAPE_SETS[name]), "--scaling", "none").codes[0]
    assert adjusted_rand_score(truth, codes) > (0.85 if name == "crossing shells" else 0.93)


def test_overlapping_leaves_are_separated_and_the_model_applies(cli):
    picture, truth = two_leaves(seed=200)
    write("leaves.png", picture, driver="PNG", crs=None, transform=None)
    made = cli.map("galsd", "leaves.png", "--edges", "-k", 2)
    edges = made.codes > 0
    assert 400 < edges.sum() < 700
    assert adjusted_rand_score(truth[edges], made.codes[edges]) > 0.7
    assert_same(
        cli.map("apply", made.model_path, "leaves.png", "--block-size", 37).codes, made.codes
    )


def test_edges_are_the_outline_of_a_square_and_not_of_nodata(cli):
    picture = np.full((60, 60), 50, "uint8")
    picture[20:40, 20:40], picture[:8, :8] = 200, 0
    made = cli.map("galsd", write("square.tif", picture, nodata=0), "--edges", "-k", 1, *QUICK)
    places = np.argwhere(made.codes)
    assert 70 <= len(places) <= 84
    assert set(np.abs(places - 29.5).max(axis=1)) <= {9.5, 10.5}


def test_picture_without_edges_is_one_sentence(cli):
    write("flat.tif", np.full((40, 40), 7, "uint8"))
    cli.fails("galsd", "flat.tif", "--edges", "-k", 2, "-o", "map.tif", saying=["flat.tif", "edge"])


@pytest.mark.parametrize("options", [(), ("--as-published",), ("--symmetry", "point")])
def test_memberships_agree_with_the_map(cli, options):
    scene = write("scene.tif", landscape(noise=250).pixels)
    made = cli.map("galsd", scene, "-k", 4, *QUICK, *options, "--membership", "shares.tif")
    shares = read("shares.tif")
    np.testing.assert_allclose(shares.sum(axis=0), 1, atol=1e-5)
    assert_same(shares.argmax(axis=0) + 1, made.codes)
    assert_same(cli.map("apply", made.model_path, scene).codes, made.codes)


def test_report_draws_progress_and_axes(cli, land):
    made = cli.map("galsd", "scene.tif", "-k", 4, *QUICK)
    fitness = made.report["fit"]["curves"][0]["y"]
    assert fitness == sorted(fitness) and fitness[-1] == made.figures["fitness"]
    assert "symmetry axes" in made.path.with_suffix(".report.html").read_text("utf-8")
