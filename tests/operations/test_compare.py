"""Ranking methods on one scene."""

from pathlib import Path

import numpy as np
import pytest
from sklearn import metrics
from support.rasters import assert_same, read, write

from rsclust.accuracy.separability import validity


def test_ranks_by_the_accuracy_that_each_command_reaches(cli, land):
    write("labels.tif", land.truth, nodata=0)
    labels = "--training", "labels.tif", "--reference", "labels.tif"
    line = "compare", "scene.tif", "--methods", "kmeans,maxlik", "-k", 2, *labels
    ranked = cli.ok(*line, "--out-dir", "kept", "--json").json["methods"]
    assert [entry["method"] for entry in ranked] == ["maxlik", "kmeans"]
    alone = cli.map("kmeans", "scene.tif", "-k", 2, *labels)
    assert ranked[1]["overall_accuracy"] == alone.report["accuracy"]["overall_accuracy"] < 1
    assert_same(read("kept/kmeans.tif")[0], alone.codes)
    assert Path("kept/compare.html").read_text("utf-8").count("<img") == 3


def test_without_a_reference_it_scores_compactness_and_keeps_only_the_page(cli, land):
    printed = cli.ok("compare", "scene.tif", "--methods", "kmeans", "--methods", "gmm", "-k", 4)
    assert "Silhouette" in printed.stdout and "gmm" in printed.stdout
    assert sorted(path.name for path in Path().glob("[!.]*")) == ["compare.html", "scene.tif"]


@pytest.mark.parametrize(
    "methods, saying",
    [("kmeans,unknown", "choose from"), ("wishart", "PolSAR"), ("tssfc", "--training")],
)
def test_a_method_that_cannot_run_is_named(cli, land, methods, saying):
    cli.fails("compare", "scene.tif", "--methods", methods, saying=saying)


def test_validity_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 4, 600)
    features = (rng.normal(size=(3, 600)) + labels).astype("float32")
    scores = validity(features, labels)
    assert scores.silhouette == pytest.approx(metrics.silhouette_score(features.T, labels), 1e-4)
    assert scores.calinski_harabasz == pytest.approx(
        metrics.calinski_harabasz_score(features.T, labels), 1e-4
    )
    assert scores.davies_bouldin == pytest.approx(
        metrics.davies_bouldin_score(features.T, labels), 1e-4
    )
