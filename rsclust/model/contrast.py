"""Keeping colours apart, by their distance in OKLab (Ottosson 2020), where black to white is 1."""

import numpy as np

_CONES = np.array([
    [0.4122214708, 0.5363325363, 0.0514459929],
    [0.2119034982, 0.6806995451, 0.1073969566],
    [0.0883024619, 0.2817188376, 0.6299787005],
])  # fmt: skip
_OPPONENTS = np.array([
    [0.2104542553, 0.7936177850, -0.0040720468],
    [1.9779984951, -2.4285922050, 0.4505937099],
    [0.0259040371, 0.7827717662, -0.8086757660],
])  # fmt: skip
# White is how nodata looks, and the darkest colours all look black.
_DARKEST, _LIGHTEST = 0.27, 0.94
_GARISH_CHROMA = 0.15


def least_distance(count: int) -> float:
    """How far apart this many colours are kept. It leaves about half of the colours unused."""
    return min(0.13, 0.26 / float(np.cbrt(count)))


def kept_apart(wanted: np.ndarray, fixed: int = 0) -> np.ndarray:
    """For each sRGB colour (classes, 3) from 0 to 1 in turn, itself or the most alike that is
    `least_distance` from all before it. The first `fixed` stay as they are."""
    wanted = np.rint(wanted * 255) / 255
    steps = np.rint(np.linspace(8, 247, 18 if len(wanted) <= 100 else 28)) / 255
    spare = np.stack(np.meshgrid(steps, steps, steps), axis=-1).reshape(-1, 3)
    lightness = _oklab(spare)[0]
    spare = spare[(lightness > _DARKEST) & (lightness < _LIGHTEST)]
    free, seen, least = _oklab(spare), _oklab(wanted), least_distance(len(wanted)) ** 2
    for position in range(len(wanted)):
        own = seen[:, position]
        crowded = position >= fixed and _gaps(seen[:, :position], own).min(initial=1) < least
        if crowded and len(spare):
            best = _unlikeness(free, own).argmin()
            wanted[position], seen[:, position] = spare[best], free[:, best]
        clear = _gaps(free, seen[:, position]) >= least
        spare, free = spare.compress(clear, axis=0), free.compress(clear, axis=1)
    return wanted


def _oklab(colours: np.ndarray) -> np.ndarray:
    """Rows of lightness, green to red, and blue to yellow."""
    linear = np.where(colours <= 0.04045, colours / 12.92, ((colours + 0.055) / 1.055) ** 2.4)
    return _OPPONENTS @ np.cbrt(_CONES @ linear.T)


def _gaps(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Squared distances."""
    return np.square(colours - colour[:, None]).sum(axis=0)


def _unlikeness(colours: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """Blue reads as water and green as plants, so a colour is slow to become or stop being either."""
    garish = np.maximum(0, np.square(colours[1:]).sum(axis=0) - _GARISH_CHROMA**2)
    blue, green = _is_blue(colours) != _is_blue(colour), _is_green(colours) != _is_green(colour)
    return _gaps(colours, colour) + 2 * garish + 0.08 * blue + 0.04 * green


def _is_blue(colours: np.ndarray) -> np.ndarray:
    """Turquoise counts too."""
    return np.asarray(colours[2] < -0.015 - 0.35 * np.minimum(colours[1], 0))


def _is_green(colours: np.ndarray) -> np.ndarray:
    return np.asarray(colours[1] < -0.02 - 0.2 * colours[2])
