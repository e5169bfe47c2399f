"""Spectral indices, made from bands by their meaning."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import InputError
from rsclust.core.parts import Part, require
from rsclust.features.step import Corner, Step

# Each is (first - second) / (first + second), except the last two, which need reflectance.
_NEEDS = {
    "ndvi": ("nir", "red"),
    "gndvi": ("nir", "green"),
    "ndre": ("nir", "rededge1"),
    "ndwi": ("green", "nir"),
    "mndwi": ("green", "swir1"),
    "ndsi": ("green", "swir1"),
    "ndmi": ("nir", "swir1"),
    "ndbi": ("swir1", "nir"),
    "nbr": ("nir", "swir2"),
    "nbr2": ("swir1", "swir2"),
    "savi": ("nir", "red"),
    "evi": ("nir", "red", "blue"),
}


class Index(Part, frozen=True):
    """`bands` are positions among the recipe's."""

    name: str
    bands: tuple[int, ...]

    def __post_init__(self) -> None:
        require(len(_NEEDS.get(self.name, ())) == len(self.bands) > 0, "the index is not known")

    def __call__(self, planes: np.ndarray) -> np.ndarray:
        """Values from -1 to 1, and 0 where both bands are."""
        first, second = planes[self.bands[0]], planes[self.bands[1]]
        # Slightly negative reflectance is legal, and must not turn the sign or blow up the ratio.
        gain, below = 1.0, np.abs(first) + np.abs(second)
        if self.name == "savi":
            gain, below = 1.5, below + 0.5
        elif self.name == "evi":
            gain, below = 2.5, first + 6 * second - 7.5 * planes[self.bands[2]] + 1
        with np.errstate(over="ignore"):
            return np.clip(gain * (first - second) / np.maximum(below, 1e-20), -1, 1)


class Indices(Step, frozen=True):
    """Adds the `indices` of the recipe's `bands`."""

    indices: tuple[Index, ...]
    bands: tuple[Band, ...]

    @property
    def added_bands(self) -> list[Band]:
        firsts = [(index.name, self.bands[index.bands[0]]) for index in self.indices]
        return [Band(name, date=band.date, when=band.when) for name, band in firsts]

    def __call__(self, block: Block, corner: Corner) -> Block:
        added = (index(block.pixels)[None] for index in self.indices)
        return Block(np.concatenate([block.pixels, *added]), block.status)


def indices_for(names: Sequence[str], bands: Sequence[Band], scene: str) -> tuple[Index, ...]:
    """Each named index for each date of the bands."""
    positions = {(band.meaning, band.date): n for n, band in reversed(list(enumerate(bands)))}
    indices = []
    for date in sorted({band.date for band in bands if not band.radar} - {0}) or [0]:
        for name in dict.fromkeys(names):
            if name not in _NEEDS:
                raise InputError(f"--index {name} is not known; choose from {', '.join(_NEEDS)}.")
            if missing := [meaning for meaning in _NEEDS[name] if (meaning, date) not in positions]:
                raise InputError(
                    f"--index {name} needs {' and '.join(missing)}, and no band used from {scene} "
                    "is known as that; add it to --bands, or name the bands with --band-names."
                )
            indices.append(Index(name, tuple(positions[meaning, date] for meaning in _NEEDS[name])))
            first = bands[indices[-1].bands[0]]
            scaled = "reflectance" in (first.unit or "") or (first.scale != 1 and not first.alias)
            if name in ("savi", "evi") and not scaled:
                raise InputError(
                    f"--index {name} needs reflectance, and {scene} declares none; use ndvi."
                )
    return tuple(indices)
