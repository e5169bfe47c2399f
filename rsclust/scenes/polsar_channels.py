"""Which channels a C2 matrix holds, and in which order."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.errors import Caution

CO_POL = "co-pol"
"""The meaning of C11 where the co-polarised channel is known to be first."""

# A cross-polarised echo is much the weaker, and over a scene hardly correlates with the other.
_LEAST_RATIO = 1.5
_MOST_COHERENCE = 0.4


class Channels(NamedTuple):
    """`pair` is such as VV/VH. The matrix is `ordered` if co-pol is first once it is `swapped`."""

    pair: str | None = None
    ordered: bool = False
    swapped: bool = False
    note: str | None = None


def is_echo(c2: np.ndarray) -> np.ndarray:
    """A fill is alike in every element, or has no power."""
    return (c2[0] > 0) & (c2[3] > 0) & (c2 != c2[0]).any(axis=0)


def find_channels(
    name: str, sample: np.ndarray, pair: str | None, certain: bool, fitted: Sequence[Band]
) -> Channels:
    """From a `sample` of echoes (4, pixels) and the `pair` that is named, perhaps by mere default.

    `fitted` are the bands of any model.
    """
    if pair == "HH/VV":
        return Channels(pair)
    wanted = bool(fitted) and fitted[0].meaning == CO_POL
    if not sample.size:
        return Channels(pair, wanted or (not fitted and pair is not None))
    # As shares of each pixel's span, so that a few ships or roofs do not decide.
    first, real, imaginary, second = (sample / (sample[0] + sample[3])).mean(axis=1, dtype=float)
    coherent = np.hypot(real, imaginary) > _MOST_COHERENCE * np.sqrt(first * second)
    alike = max(first, second) < _LEAST_RATIO * min(first, second)
    if (coherent or alike) and not (pair and certain):
        unlike = (
            f"The channels of {name} do not look co- and cross-polarised, and may be compact-pol"
        )
        if wanted:
            return Channels(note=Caution(f"{unlike}, unlike the model's; check the product."))
        return Channels(
            note=f"{unlike}; {pair} in its config.txt is not relied on." if pair else None
        )
    if first >= second:
        return Channels(pair, wanted or not fitted)
    cross_first = f"C11 of {name} is the weaker channel, so it is taken to be cross-polarised"
    if fitted and not wanted:
        advice = "the model does not record its own order; fit again unless that was the same"
        return Channels(pair, note=Caution(f"{cross_first}, but {advice}."))
    return Channels(pair, True, True, f"{cross_first}, and the channels were swapped.")


def swap_channels(c2: np.ndarray) -> np.ndarray:
    c11, c12_real, c12_imag, c22 = c2
    return np.array([c22, c12_real, -c12_imag, c11])
