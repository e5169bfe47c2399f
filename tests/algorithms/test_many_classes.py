"""Tables of classes by pixels are cut into spans, which bounds memory and changes no result."""

import tracemalloc
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import asdict
from numpy.testing import assert_allclose
from support.rasters import landscape, write

from rsclust.accuracy.stratified import Observations, Strata, estimate
from rsclust.algorithms.mixture import class_moments
from rsclust.core import counting
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import HALO_SLAB_BYTES, MIB
from rsclust.formats.raster.geotiff import OutputLayout, _tile_shape
from rsclust.model.blend import FuzzyBlend
from rsclust.model.rule import Fuzzy
from rsclust.model.symmetry import Symmetry
from rsclust.scenes.blocks import _block_shape, slabs


@pytest.mark.parametrize("line", ["ssfcm", "tssfc --as-published", "tssfc", "maxlik"])
def test_spans_do_not_change_a_fit(cli, monkeypatch, line):
    land, rng = landscape(noise=400), np.random.default_rng(0)
    labels = np.where(rng.random(land.truth.shape) < 0.2, 1, land.truth)
    labels = write("labels.tif", labels * (rng.random(labels.shape) < 0.1), nodata=0)
    method, *options = line.split()
    arguments = method, write("scene.tif", land.pixels), "--training", labels, *options
    if method != "maxlik":  # Later passes switch on the last bits.
        arguments += "--max-iterations", 3
    whole = cli.map(*arguments)
    codes, figures = whole.codes, whole.figures
    monkeypatch.setattr(counting, "_CELLS", 1000)
    cut = cli.map(*arguments)
    assert (cut.codes == codes).mean() > 0.9995
    assert cut.figures == pytest.approx(figures, rel=1e-4)


def test_spans_do_not_change_an_estimate(monkeypatch):
    rng = np.random.default_rng(0)
    seen = Observations(*rng.integers(7, size=(3, 90)), rng.integers(1, 4, 90))
    strata = Strata(np.full(7, 900), np.arange(1.0, 8), np.bincount(seen.strata, seen.counts))
    whole = asdict(estimate(seen, strata, 7))
    monkeypatch.setattr(counting, "_CELLS", 60)
    for name, value in asdict(estimate(seen, strata, 7)).items():
        assert_allclose(value, whole[name], err_msg=name)


@pytest.mark.parametrize("step", ["moments", "blend", "symmetry"])
def test_no_table_of_classes_by_pixels_is_held(step):
    rng = np.random.default_rng(0)
    features, centres = rng.random((2, 20_000), "float32"), rng.random((1000, 2))
    fuzzy, shapes = Fuzzy(centres, 2), np.tile(np.eye(2), (1000, 1, 1))
    function = {
        "moments": lambda part: class_moments(part, np.arange(part.shape[1]) % 1000, 1000),
        "blend": FuzzyBlend(fuzzy, fuzzy, 1).label,
        "symmetry": Symmetry(centres, 0 * centres, 0.1, centres, shapes, np.zeros(1000)).label,
    }[step]
    function(features[:, :9])
    tracemalloc.start()
    function(features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 40 * MIB


def test_slabs_with_a_halo_shrink_for_many_classes():
    window, floats, halo = Window(0, 0, 512, 512), 2000, 14
    pieces = list(slabs(window, floats, halo))
    assert sum(piece.size for piece in pieces) == window.size
    assert max(piece.grown(halo).size for piece in pieces) * floats * 4 <= HALO_SLAB_BYTES


def test_cs3fcm_states_its_limit(cli):
    labels = write(
        "labels.tif", (np.arange(72 * 96) % 102).reshape(72, 96).astype("uint8"), nodata=0
    )
    scene = write("scene.tif", landscape().pixels)
    cli.fails("cs3fcm", scene, "--training", labels, "-o", "x.tif", saying=["100", "101"])


def test_blocks_of_thousands_of_memberships_fill_whole_tiles():
    grid = Grid(100, 8000)
    scene = SimpleNamespace(block_shape=(1, 8000), bands=[0], dtype=np.dtype("u2"), grid=grid)
    tile = _tile_shape(grid, OutputLayout.of_floats(["class"] * 2000, {}))
    block = _block_shape(scene, 0, 4 * 2000)
    assert block[0] % tile[0] == block[1] % tile[1] == 0
    assert block[0] * block[1] * 4 * 2000 <= 16 * MIB
