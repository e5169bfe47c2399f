"""The sample of two scenes of the same ground."""

from rsclust.core.bands import Band
from rsclust.core.limits import SAMPLE_BYTES
from rsclust.core.workers import Workers
from rsclust.features.recipe import Recipe
from rsclust.fitting.sampler import Measure, Sample, draw_sample
from rsclust.scenes.scene import Scene

FEWEST_SHARED_PIXELS = 100
_SAMPLE_SIZE = 65_536


def sample_of_pair(pair: Scene, workers: Workers, measure: Measure | None = None) -> Sample:
    """Pixels that are clear in both scenes: their physical values, or what `measure` makes of them."""
    count = len(pair.bands)
    size = min(_SAMPLE_SIZE, SAMPLE_BYTES // (8 * count))
    return draw_sample(pair, measure or Recipe((Band("value"),) * count, count), size, 0, workers)
