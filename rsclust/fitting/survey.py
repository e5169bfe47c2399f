"""All the pairs of a run of `change` as one population, which a method samples."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import cast

import numpy as np

from rsclust.core.bands import Band, list_names
from rsclust.core.dates import name_words
from rsclust.core.errors import EmptySceneError, FewPixelsError, MismatchError
from rsclust.fitting.sampler import FEWEST_SHARED_PIXELS, Measure, pair_sample_size, values_of
from rsclust.fitting.samples import Samples
from rsclust.fitting.scenes import most_usual, pooled_sample
from rsclust.readers.source import Source
from rsclust.scenes.blocks import Engine
from rsclust.scenes.pairs import Pair
from rsclust.scenes.pool import Opener, ScenePool, SceneRef
from rsclust.scenes.scene import Scene
from rsclust.settings.output import Execution

_PIXELS_A_BAND = 10


class Survey:
    """`bands` and `steps` are those of the most usual kind of pair, so one odd tile cannot set them.

    Pairs of another `kind` are not sampled. `before`, `after` and `name` are for messages.
    """

    def __init__(self, pool: ScenePool, opener: Opener) -> None:
        self._pool, self._opener = pool, opener
        self._usual, self.kind = _usual_pair(pool, opener)
        with self.example() as pair:
            self.bands, self.steps = pair.bands, pair.steps
            names = pair.before.name, pair.after.name
        self.before, self.after = ("the earlier tiles", "the later tiles") if pool[1:] else names
        self.name = f"{self.before} to {self.after}"

    def example(self) -> AbstractContextManager[Pair]:
        return cast("AbstractContextManager[Pair]", self._pool[self._usual].open(self._opener))

    def sample(self, measure: Measure) -> Samples:
        """What `measure` makes of pixels that are clear on both dates, in random order."""
        opener = partial(open_alike, self._opener, self.kind)
        try:
            return pooled_sample(self._pool, opener, measure, pair_sample_size(self.bands), 0)[0]
        except EmptySceneError:
            raise EmptySceneError(
                f"No pixel of {self.name} is clear on both dates; check --nodata and the masks."
            ) from None

    def values(self) -> np.ndarray:
        """A sample of physical values (bands before and then after, pixels)."""
        return self.measured(values_of(self.bands))

    def measured(self, measure: Measure) -> np.ndarray:
        """The planes of a `sample`, which must be large enough to fit on."""
        values = self.sample(measure).measured
        if (count := values.shape[1]) < max(
            FEWEST_SHARED_PIXELS, _PIXELS_A_BAND * len(self.bands) // 2
        ):
            raise FewPixelsError(
                f"The {count:,} clear pixels of {self.name} are too few to tell change from noise; "
                "take in more ground, or fewer --bands."
            )
        return values


@contextmanager
def survey_of(pair: Scene) -> Iterator[Survey]:
    """One pair of a batch, which is open and stays so. Its tiles already run side by side."""
    try:
        yield Survey(ScenePool([SceneRef([])], Engine(Execution(threads=1))), lambda _: pair)
    finally:
        pair.keep_decoded(False)


def _kind(bands: Sequence[Band]) -> list[str]:
    """Names that are made of a file's differ from tile to tile."""
    return [
        (band.meaning or "_".join(name_words(band.name)) * band.named) + " radar" * bool(band.radar)
        for band in bands
    ]


def _usual_pair(pool: ScenePool, opener: Opener) -> tuple[int, list[str]]:
    """The number and the kind of one that holds something, if any does."""

    def kind_of(pair: Scene) -> tuple[list[str], bool]:
        assert isinstance(pair, Pair)
        return _kind(pair.bands), pair.before.plan.is_blank or pair.after.plan.is_blank

    return min(most_usual(pool, opener, kind_of, tuple).items())


def open_alike(opener: Opener, kind: list[str], sources: Sequence[Source]) -> Scene:
    """A pair, unless its bands are not of the `kind` that the fit is for."""
    pair = opener(sources)
    if _kind(pair.bands) != kind:
        pair.close()
        raise MismatchError(
            f"{pair.name} has other bands ({list_names(pair.bands)}) than the batch was fitted on; "
            "pick the same with --bands, or map it by itself."
        )
    return pair
