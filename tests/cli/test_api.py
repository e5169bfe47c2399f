"""The Python interface gives what the commands give."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score, confusion_matrix
from support.rasters import assert_same, read, write

import rsclust


def test_paths_and_arrays_give_the_commands_model_and_map(cli, land):
    made = cli.map("kmeans", "scene.tif", "-k", 5, "--seed", 3, "--context", 3)
    settings = rsclust.Sampling(seed=3), rsclust.Features(context=3)
    for imagery in ("scene.tif", Path("scene.tif"), ["scene.tif"], land.pixels):
        model = rsclust.fit(imagery, rsclust.KMeans(classes=np.int64(5)), *settings)
        assert_same(rsclust.predict(model, imagery), made.codes)
    rsclust.save_model(model, "saved.json")
    assert_same(cli.map("apply", "saved.json", "scene.tif").codes, made.codes)
    assert_same(rsclust.predict(rsclust.load_model(made.model_path), land.pixels), made.codes)


def test_fitting_writes_nothing_and_leaves_the_array_alone(land):
    before = land.pixels.copy()
    rsclust.predict(rsclust.fit(land.pixels, rsclust.Gmm(classes=4)), land.pixels)
    assert_same(land.pixels, before)
    assert [path.name for path in Path().iterdir()] == ["scene.tif"]


def test_masked_and_nan_pixels_are_nodata(land):
    pixels = np.ma.masked_array(land.pixels.astype(float))
    pixels[1, :4] = np.ma.masked
    pixels[2, 4:6] = np.nan
    model = rsclust.fit(pixels, rsclust.FuzzyKMeans(classes=4))
    codes, shares = (rsclust.predict(model, pixels, memberships=soft) for soft in (False, True))
    assert (codes[:6] == 0).all() and (codes[6:] > 0).all()
    assert np.isnan(shares[:, :6]).all()
    assert_same(shares[:, 6:].argmax(axis=0) + 1, codes[6:])


@pytest.mark.parametrize("first_code, unlabelled", [(1, 0), (0, -1)])
def test_training_array_keeps_its_codes(land, first_code, unlabelled):
    truth = land.truth.astype(int) - 1 + first_code
    training = np.full(truth.shape, unlabelled)
    training[::5, ::5] = truth[::5, ::5]
    model = rsclust.fit(land.pixels, rsclust.MaxLik(), training=training)
    assert_same(rsclust.predict(model, land.pixels), truth)


def test_assessing_arrays_agrees_with_scikit_learn():
    mapped, reference = np.random.default_rng(0).integers(0, 5, (2, 40, 50))
    both = (mapped > 0) & (reference > 0)
    statement = rsclust.assess(mapped, reference)
    assert_same(np.array(statement.matrix), confusion_matrix(mapped[both], reference[both]))
    assert statement.kappa == pytest.approx(cohen_kappa_score(mapped[both], reference[both]))


def test_classify_writes_and_returns_the_report(land):
    write("labels.tif", land.truth, nodata=0)
    labels = rsclust.Labels(training=Path("labels.tif"), reference="labels.tif")
    with pytest.warns(rsclust.RsclustWarning, match="also used for training"):
        report = rsclust.classify(
            "scene.tif", rsclust.MaxLik(), labels, rsclust.Output(output="m.tif")
        )
    assert report.accuracy.overall_accuracy == 1
    assert_same(read("m.tif")[0], land.truth)


def test_mistakes_are_named(land):
    with pytest.raises(rsclust.InputError, match="bands last"):
        rsclust.fit(np.moveaxis(land.pixels, 0, 2), rsclust.KMeans())
    with pytest.raises(rsclust.InputError, match="--classes cannot be 0"):
        rsclust.KMeans(classes=0)
    for labels in (land.truth, land.truth.tolist()):
        with pytest.raises(rsclust.InputError, match=r"^--training .{1,300}$"):
            rsclust.Labels(training=labels)
    with pytest.raises(TypeError, match="Output is of no use"):
        rsclust.fit(land.pixels, rsclust.KMeans(), rsclust.Output(output="map.tif"))
    model = rsclust.fit(land.pixels, rsclust.KMeans(classes=3))
    with pytest.raises(rsclust.InputError, match="needs 4"):
        rsclust.predict(model, land.pixels[:2])
    with pytest.raises(rsclust.InputError, match="other units"):
        rsclust.predict(model, land.pixels / 10_000)
    rsclust.save_model(model, "model.json")
    with pytest.raises(rsclust.InputError, match="already exists"):
        rsclust.save_model(model, "model.json")


def test_a_predicted_array_is_assessed_as_its_file_is(cli, land):
    write("labels.tif", land.truth, nodata=0)
    made = cli.map("kmeans", "scene.tif", "-k", 6, "--reference", "labels.tif")
    statement = rsclust.assess(rsclust.predict(made.model_path, "scene.tif"), land.truth)
    assert (statement.match, statement.map) == ("majority", "map.tif")
    assert statement.matrix == made.report["accuracy"]["matrix"]


def test_class_zero_survives_predict_and_assess(land):
    truth, pixels = land.truth.astype(int) - 1, land.pixels.astype(float)
    pixels[:, 0] = np.nan
    training = np.ma.masked_where(np.indices(truth.shape)[1] % 3 > 0, truth)
    codes = rsclust.predict(rsclust.fit(pixels, rsclust.MaxLik(), training=training), pixels)
    statement = rsclust.assess(codes, truth)
    assert [entry.code for entry in statement.classes] == [0, 1, 2, 3]
    assert (statement.samples, statement.overall_accuracy) == (truth[1:].size, 1)
    assert type(codes + 1) is np.ndarray


def test_wrong_types_are_explained(land):
    with pytest.raises(TypeError, match="such as KMeans"):
        rsclust.fit("scene.tif", "kmeans")
    with pytest.raises(TypeError, match="save_model"):
        rsclust.apply(rsclust.fit("scene.tif", rsclust.KMeans()), "scene.tif")
