"""The map follows checked labels, and the run says how much of a label it overrules."""

import numpy as np
import pytest
from support.corrections import forest_map, second_round
from support.rasters import cut_at, write
from support.scene_trials import scene_trials
from support.vectors import cells, write_vector

from rsclust.algorithms import forest
from rsclust.algorithms.problem import Training


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::rsclust.RsclustWarning")
@pytest.mark.parametrize("labels", ["polygons", "many"])
def test_checked_squares_on_the_deepest_errors_are_followed(real_data, labels):
    """Unchecked, the squares cost the first map 47 points, and the second keeps 41% of them."""
    trial = scene_trials(["loveda-2"], [1])["loveda-2", 1, labels]
    found = second_round(trial, forest_map(trial))
    assert min(found.followed) >= 90 and found.gain > -1


def test_a_correction_holds_in_the_saved_model_and_stays_where_it_is(cli):
    """The last polygon is only a little brighter than class a, which surrounds it."""
    pixels = np.random.default_rng(0).normal(100, 8, (3, 120, 160)).astype("float32")
    pixels[:, :, 110:] += 80
    pixels[:, 50:70, 60:80] += 5
    shapes = [cells(5 + 28 * n, left, 20, 20) for left in (10, 130) for n in range(4)]
    fields = {"kind": [*"aaaabbbbb"], "checked": [0] * 8 + [1]}
    labels = write_vector("a.gpkg", [*shapes, cells(50, 60, 20, 20)], **fields)
    found = cli.map("forest", write("scene.tif", pixels), "--training", labels, output="map.tif")
    assert np.mean(found.codes[50:70, 60:80] == 2) > 0.9
    assert np.count_nonzero(found.codes[:, :100] == 2) < 800
    again = cli.map("apply", "map.model.json", "scene.tif", "--block-size", 32)
    assert np.array_equal(again.codes, found.codes)


def test_a_small_checked_polygon_survives_thinning():
    groups = np.random.default_rng(0).permutation(np.repeat([0, 1, 2], [5000, 5000, 50]))
    columns = groups % 2, np.ones(len(groups)), groups, groups > 0
    chosen = forest._choose(Training(np.empty((0, len(groups))), *columns, ["a", "b"]), 1000)
    assert len(chosen) <= 1002 and (groups[chosen] == 2).sum() == 50


@pytest.mark.parametrize("checked", [False, True])
def test_the_overruled_share_is_that_of_the_map(cli, checked):
    """Nothing tells the last polygon from the larger ones of class a, except at its right end."""
    pixels = np.full((3, 90, 200), 100, "uint8")
    pixels[:, :, 150:] = 200
    shapes = [cells(20 * n, left, 18, 40) for left in (20, 155) for n in range(3)]
    fields = {"kind": [*"aaabbbb"], "checked": [checked] * 7}
    labels = write_vector("a.gpkg", [*shapes, cells(70, 40, 2, 120)], **fields)
    words = "--training", labels, "--no-fill-search"
    found = cli.map("forest", write("scene.tif", pixels), *words, "--block-size", 64)
    said = f"{np.mean(found.codes[70:72, 40:160] != 2):.0%} of feature 7"
    (note,) = [line for line in found.notes.splitlines() if "overrules" in line]
    assert said in note and note.startswith("Warning") == checked
    sure = cli.map("forest", "scene.tif", *words, "--min-confidence", 1)
    assert (sure.codes[70:72, 40:160] == 3).any()
    assert f"{np.mean(sure.codes[70:72, 40:160] == 1):.0%} of feature 7" in sure.notes
    write("tiles/north.tif", pixels[:, :64])
    write("tiles/south.tif", pixels[:, 64:], transform=cut_at(64, 0))
    assert "of feature 7" in cli.ok("forest", "tiles", *words, "--out-dir", "maps").stderr
