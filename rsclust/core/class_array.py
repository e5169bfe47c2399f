"""A class map in memory."""

from typing import Any

import numpy as np

from rsclust.core.legend import Legend


class ClassArray(np.ndarray):
    """Map values that know their `legend`, so that `assess` reads them as it would the file.

    Slices and copies keep it. Arithmetic gives plain arrays, whose values mean something else.
    """

    legend: Legend | None = None

    def __array_finalize__(self, source: object) -> None:
        self.legend = getattr(source, "legend", None)

    def __array_wrap__(
        self, array: Any, context: Any = None, return_scalar: bool = False, /
    ) -> Any:
        plain = np.asarray(array)
        return plain[()] if return_scalar else plain
