"""`--min-confidence` equals a threshold on the confidence layer, wherever a model maps."""

import numpy as np
import pytest
from support.driver import few_labels, imagery
from support.rasters import read
from support.vectors import write_csv

import rsclust


def thresholded(plain, least, code):
    doubtful = read("lead.tif")[0] < least
    assert 0 < doubtful.sum() < (plain.codes > 0).sum()
    return np.where(doubtful, code, plain.codes)


@pytest.mark.parametrize("line", ["forest --training few_labels.tif", "kmeans -k 4"])
def test_fits_and_apply_follow_the_confidence_layer(cli, line):
    few_labels()
    words = [*line.split(), scene := imagery("scene")]
    plain = cli.map(*words, "--confidence", "lead.tif")
    expected = thresholded(plain, 0.9, 5)
    made = cli.map(*words, "--min-confidence", 0.9, "--confidence", "same.tif")
    np.testing.assert_array_equal(made.codes, expected)
    np.testing.assert_array_equal(read("same.tif"), read("lead.tif"))
    last = made.report["classes"][-1]
    assert (last["name"], last["pixels"]) == ("unclassified", (expected == 5).sum())

    for model, options, codes in [
        (plain, ["--min-confidence", 0.9], expected),
        (made, [], expected),
        (made, ["--min-confidence", 0], plain.codes),
        (plain, ["--min-confidence", 1], np.where(read("lead.tif")[0] < 1, 5, plain.codes)),
    ]:
        applied = cli.map("apply", model.model_path, scene, *options)
        np.testing.assert_array_equal(applied.codes, codes)
        assert "Poor fit" not in applied.notes
    found = rsclust.predict(plain.model_path, scene, rsclust.Abstaining(min_confidence=0.9))
    np.testing.assert_array_equal(found, expected)


def test_with_recode_in_either_order(cli):
    words = ["kmeans", scene := imagery("scene"), "-k", 8]
    write_csv("table.csv", code=[1, 2, 3, 4], new_name=["a", "a", "a", "nodata"])
    made = cli.map(*words, "--min-confidence", 0.3)
    recoded = cli.map("recode", made.path, "--table", "table.csv")
    assert (recoded.codes == 9).any()
    np.testing.assert_array_equal(cli.map("apply", recoded.model_path, scene).codes, recoded.codes)

    model = cli.map("recode", cli.map(*words).path, "--table", "table.csv").model_path
    plain = cli.map("apply", model, scene, "--confidence", "lead.tif")
    found, mapped = cli.map("apply", model, scene, "--min-confidence", 0.3).codes, plain.codes > 0
    np.testing.assert_array_equal(found[mapped], thresholded(plain, 0.3, 9)[mapped])


def test_resume_notices_it(cli):
    words = ["kmeans", scene := imagery("scene"), "-k", 4]
    plain = cli.map(*words, "--confidence", "lead.tif")
    batch = [*words, "--out-dir", "maps", "--resume", "--json"]
    written = [cli.ok(*batch, "--min-confidence", 0.9).json["written"] for _ in range(2)]
    assert written == [1, 0]
    np.testing.assert_array_equal(read("maps/scene.tif")[0], thresholded(plain, 0.9, 5))
    for options in [], ["--min-confidence", 0.5]:
        cli.fails(*batch[:-1], *options, saying="--min-confidence was 0.9")
    applying = ["apply", plain.model_path, scene, "--out-dir", "more", "--resume"]
    for _ in range(2):
        cli.ok(*applying, "--min-confidence", 0.9)
    cli.fails(*applying, "--min-confidence", 0.5, saying="another model")
