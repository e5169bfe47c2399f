"""The area of change from `sample` and `assess`, and how often its interval holds the truth."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support.change import NAMES, named_map, two_dates
from support.rasters import TRANSFORM

from rsclust.accuracy.change import Vocabulary, change_estimates
from rsclust.accuracy.stratified import CHANGE_WEIGHT, Observations, Strata, allocate, estimate

BEFORE, AFTER = two_dates((150, 150), changed=0.03)
# The maps never show forest to water, and miss some more of it.
TRUE_AFTER = np.where((BEFORE == 1) & (np.arange(150) % 9 == 0), 3, AFTER)
AFTER = np.where((BEFORE == 1) & (AFTER == 3), 1, AFTER)
COMPARED = (BEFORE > 0) & (AFTER > 0)
ASSESS = "assess", "change.tif", "--reference", "points.csv", "--json"


def labelled(cli, wording):
    """The sample's rows, each with the true classes before and after."""
    cli.ok("change", named_map("a.tif", BEFORE), named_map("b.tif", AFTER), "-o", "change.tif")
    cli.ok("sample", "change.tif", "-n", 900, "-o", "points.csv")
    points = list(csv.DictReader(Path("points.csv").read_text("utf-8").splitlines()))
    for point in points:
        column, row = map(int, ~TRANSFORM * (float(point["x"]), float(point["y"])))
        point["ends"] = NAMES[BEFORE[row, column]], NAMES[TRUE_AFTER[row, column]]
        point["reference"] = wording(*point["ends"])
    with open("points.csv", "w", newline="") as file:
        table = csv.DictWriter(file, list(points[0])[:-1], extrasaction="ignore")
        table.writeheader()
        table.writerows(points)
    return points


def by_hand(points, counts):
    strata = [point["stratum"] for point in points]
    sizes = [int(point["stratum_px"]) * 0.09 for point in points]
    return sum(
        size / strata.count(p["stratum"])
        for p, size in zip(points, sizes, strict=True)
        if counts(*p["ends"])
    )


@pytest.mark.parametrize(
    "wording",
    [
        lambda a, b: f"{a} to {b}",
        lambda a, b: a.title() if a == b else f"{a.upper()} -> {b}",
        lambda a, b: "No change" if a == b else f"{a} to {b}",
    ],
)
def test_named_transitions_give_all_change_losses_and_each_transition(cli, wording):
    points, result = labelled(cli, wording), cli.ok(*ASSESS)
    change = result.json["change"]
    loss, unmapped = (
        next(entry for entry in change[kind] if entry["name"] == name)
        for kind, name in (("losses", "forest"), ("transitions", "forest to water"))
    )
    assert change["total"]["area_ha"] == pytest.approx(by_hand(points, lambda a, b: a != b))
    assert loss["area_ha"] == pytest.approx(by_hand(points, lambda a, b: a == "forest" != b))
    truth = 0.09 * np.sum(COMPARED & (BEFORE == 1) & (TRUE_AFTER == 3))
    assert unmapped["mapped_ha"] == 0 < unmapped["low_ha"] < truth < unmapped["high_ha"]
    assert "Warning" not in result.stderr


def test_the_csv_holds_the_area_of_change(cli):
    labelled(cli, lambda a, b: f"{a} to {b}")
    total = cli.ok(*ASSESS, "--csv", "accuracy.csv").json["change"]["total"]
    rows = {
        row[0]: row[1:] for row in csv.reader(Path("accuracy.csv").read_text("utf-8").splitlines())
    }
    found = dict(zip(rows["area of change"], rows["All change"], strict=True))
    assert float(found["estimated hectares"]) == total["area_ha"]
    assert float(found["hectares 95% to"]) == total["high_ha"]
    assert "forest loss" in rows


def test_intervals_are_advised_for_a_sample_but_not_for_a_census(cli):
    labelled(cli, lambda a, b: f"{a} to {b}")
    assert "Area of change\nReport these intervals" in cli.ok(*ASSESS[:-1]).stdout
    cli.ok(*ASSESS, "--html", "sample.html")
    assert "Quote the estimate with its interval." in Path("sample.html").read_text("utf-8")
    cli.ok("change", "a.tif", named_map("true.tif", TRUE_AFTER), "-o", "truth.tif")
    counted = cli.ok(
        "assess", "change.tif", "--reference", "truth.tif", "--html", "all.html"
    ).stdout
    assert "Quote the estimate. " in Path("all.html").read_text("utf-8")
    assert "Area of change" in counted and "these intervals" not in counted


def test_plain_labels_give_the_total_alone(cli):
    points = labelled(cli, lambda a, b: "no change" if a == b else "Change")
    found = cli.ok(*ASSESS).json
    assert [entry["name"] for entry in found["classes"]] == ["no change", "change"]
    assert found["change"]["total"]["area_ha"] == pytest.approx(
        by_hand(points, lambda a, b: a != b)
    )
    assert found["change"]["losses"] == found["change"]["transitions"] == []
    assert "All change" in cli.ok(*ASSESS[:-1]).stdout


def test_a_label_that_says_neither_withholds_the_total(cli):
    labelled(cli, lambda a, b: "unsure" if a == "water" else f"{a} to {b}")
    result = cli.ok(*ASSESS)
    assert result.json["change"] is None and "Warning: The label unsure" in result.stderr


def test_a_recoded_change_map_stays_one_unless_it_mixes_both_kinds(cli):
    labelled(cli, lambda a, b: "no change" if a == b else "change")
    for second, notes in (("3", True), ("1", False)):
        Path("t.csv").write_text(f"code,new_name\n2,loss\n{second},loss\n")
        cli.ok("recode", "change.tif", "--table", "t.csv", "-o", "loss.tif", "--overwrite")
        result = cli.ok("sample", "loss.tif", "-n", 300, "-o", f"{second}.csv")
        assert ("Mapped change" in result.stderr) == notes


def test_a_class_may_have_to_in_its_name():
    words = Vocabulary({1: "stable closed to open forest", 4: "stable crops"}, {1, 4})
    assert words.ends("closed to open forest to crops") == ("closed to open forest", "crops")
    assert words.is_change("Closed to open forest") is False


def coverage(missed, points=600, draws=500, stable=(50, 25, 12, 8, 2)):
    """How often the interval of change, and the symmetric one, hold the truth. Change is `missed` in
    this share of the largest stable stratum, and in a third of it in the others."""
    pixels, changed = np.array([*stable, 2, 1]) * 1e5, np.array([0] * len(stable) + [1, 1])
    rates = np.array([missed, *[missed / 3] * (len(stable) - 1), 0.8, 0.6])
    counts = allocate(points, pixels, pixels * CHANGE_WEIGHT**changed, None)[0]
    strata, truth, held = Strata(pixels, pixels, counts), pixels @ rates, np.zeros(2)
    names, mapped = ["no change", "change"], np.bincount(changed, pixels)
    vocabulary = Vocabulary(dict(enumerate(names)), {0})
    size = len(pixels)
    cells = np.tile(range(size), 2), np.tile(changed, 2), np.repeat([0, 1], size)
    for hits in np.random.default_rng(0).binomial(counts, rates, (draws, size)):
        seen = Observations(*cells, np.r_[counts - hits, hits])
        total = change_estimates(vocabulary, names, seen, strata, mapped).total
        width = estimate(seen, strata, 2).area_ha_ci95[1]
        held += total.low_ha <= truth <= total.high_ha, abs(total.area_ha - truth) <= width
    return held / draws


@pytest.mark.parametrize("missed", [0, 0.003, 0.01, 0.015, 0.05])
@pytest.mark.parametrize("stable", [(97,), (50, 25, 12, 8, 2)])
def test_the_interval_holds_the_truth_also_when_a_large_stratum_shows_no_errors(missed, stable):
    assert 0.925 < coverage(missed, stable=stable)[0] < (0.978 if missed else 0.995)


def test_stable_strata_share_one_allowance_for_unseen_change():
    names, pixels, points = ["no change", "change"], np.full(5, 1e7), np.full(5, 20)
    seen = Observations(np.arange(5), np.zeros(5, int), np.zeros(5, int), points)
    vocabulary = Vocabulary(dict(enumerate(names)), {0})
    found = change_estimates(vocabulary, names, seen, Strata(pixels, None, points), None)
    assert found.total.high_share == pytest.approx(0.036995, abs=1e-5)  # Wilson's, for 0 of 100.
