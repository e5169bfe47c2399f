"""The block loop and the sampler, on scenes that are computed and have no file."""

import threading
import tracemalloc

import numpy as np
import pytest
from support.rasters import assert_same

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import HALO_SLAB_BYTES
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.fitting.model import FitOptions, fit_model
from rsclust.fitting.sampler import draw_sample
from rsclust.fitting.samples import Samples
from rsclust.scenes.blocks import Engine, slabs
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.scene import Scene
from rsclust.settings.methods import KMeans
from rsclust.settings.output import Execution


class Coordinates(Scene):
    """Each pixel holds its own row and column. `valid` takes those two and returns a mask."""

    compressed = True

    def __init__(self, shape, block_shape=(512, 512), valid=None):
        bands = [Band("row", 1), Band("column", 2)]
        super().__init__("coordinates", Grid(*shape), bands, np.dtype("uint16"), block_shape)
        self._valid = valid
        self.reads = []

    def read_inside(self, window):
        self.reads.append(window)
        pixels = np.indices(window.shape, "uint16")
        pixels += np.array([window.top, window.left], "uint16")[:, None, None]
        status = np.zeros(window.shape, "uint8")
        if self._valid:
            status[~self._valid(*pixels)] = Status.NODATA
        return Block(pixels, status)


def sample_of(scene, size, seed=0, threads=1):
    with Workers(threads) as workers:
        return draw_sample(scene, Recipe(scene.bands, 2), size, seed, workers)


@pytest.mark.parametrize("halo", [0, 1, 7, 20])
@pytest.mark.parametrize(
    ("shape", "block_size", "origin"),
    [
        ((1, 1), 16, (0, 0)),
        ((3, 70), 16, (0, 0)),
        ((65, 49), 16, (0, 0)),
        ((90, 100), 37, (0, 0)),
        ((90, 100), 32, (3, 30)),
        ((1100, 2100), None, (0, 0)),
    ],
)
@pytest.mark.parametrize("compressed", [True, False])
def test_blocks_cover_the_scene_once_with_true_halos(shape, block_size, origin, halo, compressed):
    scene = Coordinates(shape, valid=lambda row, column: (row + column) % 5 > 0)
    scene.compressed = compressed
    scene.block_origin = origin
    outer = scene.grid.window.grown(halo)
    whole, covered = scene.read(outer), np.zeros(shape, int)
    scene.reads.clear()
    with Engine(Execution(threads=3, block_size=block_size)) as engine:
        for window, block in engine.map_blocks("", scene, lambda _, block: block, halo):
            expected = whole.cut(window.grown(halo), outer)
            assert_same(block.pixels, expected.pixels)
            assert_same(block.status, expected.status)
            covered[window.within(scene.grid.window)] += 1
    assert (covered == 1).all()
    if compressed:
        assert sum(window.size for window in scene.reads) == covered.size


def test_the_rims_of_a_wide_scene_wait_on_disk_and_come_back_whole(monkeypatch):
    monkeypatch.setattr("rsclust.scenes.blocks.RIM_BYTES", 0)
    scene, halo = Coordinates((200, 40_000)), 20
    scene.compressed = True
    row_of_rims = 2 * halo * scene.grid.width * 4

    def is_true(window, block):
        corner = block.pixels[:, 0, halo].tolist()
        return window.top == 0 or corner == [window.top - halo, window.left]

    tracemalloc.start()
    with Engine(Execution(threads=1, block_size=100)) as engine:
        verdicts = [verdict for _, verdict in engine.map_blocks("", scene, is_true, halo)]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert all(verdicts) and peak < row_of_rims


def test_a_small_scene_is_sampled_whole():
    scene = Coordinates((600, 70), valid=lambda row, column: row > column)
    measured, population, *_ = sample_of(scene, 50_000)
    expected = np.argwhere(np.tri(600, 70, -1))
    assert population == measured.shape[1] == len(expected)
    assert_same(measured.T[np.lexsort(measured[::-1])], expected)


@pytest.mark.parametrize("shape", [(1500, 1300), (7800, 7800)])
def test_the_sample_follows_from_the_seed_alone(shape):
    expected = sample_of(Coordinates(shape), 5000).measured
    assert np.unique(expected, axis=1).shape == (2, 5000)
    for block_shape, threads in [((256, 256), 8), ((1, shape[1]), 1), ((100, shape[1]), 3)]:
        assert_same(sample_of(Coordinates(shape, block_shape), 5000, 0, threads).measured, expected)
    assert not np.array_equal(sample_of(Coordinates(shape), 5000, seed=1).measured, expected)


def test_any_prefix_of_the_sample_is_even():
    rows, columns = sample_of(Coordinates((2000, 2000)), 50_000).measured[:, :8000]
    assert np.histogram2d(rows, columns, 4)[0] == pytest.approx(500, rel=0.2)


def test_a_speck_of_valid_pixels_is_found():
    scene = Coordinates((3000, 3000), valid=lambda row, column: (row == 1777) & (column < 9))
    assert sample_of(scene, 1000).measured.shape == (2, 9)


@pytest.mark.parametrize("side", [7800, 20_000])
def test_a_patch_of_one_percent_is_sampled_wherever_it_lies_and_gets_a_class(side):
    scene, patch = Coordinates((side, side)), side // 10
    rows, columns = sample_of(scene, KMeans.default_sample_size).measured
    assert sum(window.size for window in scene.reads) < side**2 / 3
    counts = np.histogram2d(rows, columns, 100, [[0, side]] * 2)[0]
    in_patches = np.lib.stride_tricks.sliding_window_view(counts, (10, 10)).sum(axis=(2, 3))
    assert in_patches.min() > 0.002 * len(rows)

    top, left = np.array(np.unravel_index(in_patches.argmin(), in_patches.shape)) * side // 100
    inside = (rows >= top) & (rows < top + patch) & (columns >= left) & (columns < left + patch)
    spectra = np.random.default_rng(0).normal(1000, 200, (2, len(rows))).astype("float32")
    spectra[:, inside] = spectra[:, inside] / 4 + 2000
    fitted = fit_model(
        Recipe(scene.bands, 2), Samples(spectra), None, FitOptions(KMeans()), Workers()
    )
    assert (fitted.classes[inside] == 15).all()
    assert inside[fitted.classes == 15].mean() > 0.9


def test_a_survey_uses_the_runs_threads_but_never_from_inside_a_task():
    class Watched(Coordinates):
        def read_inside(self, window):
            readers.add(threading.get_ident())
            return super().read_inside(window)

    readers, scene = set(), Watched((3000, 3000))
    with Workers(2) as workers:
        together = survey(scene, 3).block.pixels
        assert threading.get_ident() not in readers
        for nested in workers.map(lambda _: survey(scene, 3).block.pixels, range(2)):
            assert_same(nested, together)
    readers.clear()
    assert_same(survey(scene, 3).block.pixels, together)
    assert readers == {threading.get_ident()}


def test_slabs_of_many_classes_stay_small_despite_a_halo():
    pieces = list(slabs(Window(0, 0, 512, 512), 1000, 20))
    assert sum(piece.size for piece in pieces) == 512**2
    assert 4 * 1000 * max(piece.grown(20).size for piece in pieces) <= HALO_SLAB_BYTES


def test_a_long_low_scene_is_sampled_all_the_way_down():
    """In a corridor, covers run lengthwise."""
    rows = sample_of(Coordinates((1000, 30_000)), 10_000).measured[0]
    assert np.bincount(rows.astype(int) // 100, minlength=10).min() > 500
