"""A step that works in cells sees the same cells wherever its blocks are cut."""

from contextlib import nullcontext

import numpy as np
import pytest
from support.rasters import assert_same, write

from rsclust.core.block import Block, trim
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.features.step import OptionalStep
from rsclust.fitting.sampler import draw_sample
from rsclust.readers.find import find_sources
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request

SIDE = 8
PIXELS = np.random.default_rng(0).integers(1, 9999, (1, 600, 400), "uint16")
EXPECTED = PIXELS[0, ::SIDE, ::SIDE].repeat(SIDE, 0).repeat(SIDE, 1).ravel()


class CellCorners(OptionalStep, frozen=True):
    """Adds the first value of each pixel's cell."""

    halo, stride = SIDE - 1, SIDE

    def names(self, given):
        return [*given, "corner"]

    def __call__(self, block, corner):
        inside = (np.arange(self.halo, size - self.halo) for size in block.status.shape)
        rows, columns = (n - (n + first) % SIDE for n, first in zip(inside, corner, strict=True))
        planes = [*trim(block.pixels, self.halo), block.pixels[0][np.ix_(rows, columns)]]
        return Block(np.array(planes), trim(block.status, self.halo))


@pytest.mark.parametrize("window", [1, 3])
def test_cells_are_fixed_to_the_grid_in_a_sample_and_around_it(cli, window):
    with open_scene(find_sources(write("scene.tif", PIXELS)), Request()) as scene:
        recipe = Recipe(scene.bands, 1, window=window, optional=(CellCorners(),))
        samples = draw_sample(scene, recipe, 500, 0, Workers())
        assert_same(samples.measured[-1], EXPECTED[samples.positions].astype("float32"))
        samples = samples._replace(open=lambda _: nullcontext(scene))
        again = samples.around(recipe, Workers(), np.arange(500), 2, lambda own, _: trim(own, 2))
        assert_same(again[-1], samples.measured[-1])
