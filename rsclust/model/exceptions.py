"""Exceptions to a forest's votes: narrow ranges of its features that keep a checked label's class."""

import numpy as np

from rsclust.core.parts import Part, require, require_shape

_FEATURES_AT_ONCE = 6


def inside(features: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """The positions of the pixels (features, pixels) whose features all lie within the bounds."""
    found = np.flatnonzero((features[-1] >= low[-1]) & (features[-1] <= high[-1]))
    # The last features are local means, which rule most pixels out.
    for stop in range(len(features), 0, -_FEATURES_AT_ONCE):
        if not len(found):
            break
        some = slice(max(0, stop - _FEATURES_AT_ONCE), stop)
        values = features[some][:, found]
        found = found[((values >= low[some, None]) & (values <= high[some, None])).all(axis=0)]
    return found


class Exceptions(Part, frozen=True):
    """A pixel between a row of `lows` and of `highs` (boxes, features) takes that box's class."""

    classes: tuple[int, ...]
    lows: np.ndarray
    highs: np.ndarray

    def __post_init__(self) -> None:
        require(self.classes and min(self.classes) >= 0, "an exception's class does not exist")
        require_shape("lows", self.lows, len(self.classes), None)
        require_shape("highs", self.highs, *self.lows.shape)

    def impose(self, features: np.ndarray, *votes: np.ndarray) -> None:
        """Give the whole of each of the `votes` (classes, pixels) to the class of a pixel's box."""
        bounds = self.lows.astype(np.float32), self.highs.astype(np.float32)
        for position, low, high in zip(self.classes, *bounds, strict=True):
            found = inside(features, low, high)
            for own in votes:
                own[:, found] = (np.arange(len(own)) == position)[:, None]
