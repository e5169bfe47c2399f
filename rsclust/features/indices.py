"""Named indices and users' formulas: which bands they take, and the step that adds them.

`indices_for` gives each `Index`, and `index(physical_values(block, bands))` its plane.
"""

import re
from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band, list_names, listed_number, name_key, named_bands
from rsclust.core.block import Block
from rsclust.core.errors import BandError, OptionError
from rsclust.core.limits import MAX_PIXEL_MAGNITUDE
from rsclust.core.parts import Part, require
from rsclust.core.polarimetry import matrix_dates
from rsclust.features.formulas import Formula, parse_formula
from rsclust.features.step import Corner, Step


def _ratio(above: str, below: str) -> str:
    return f"clip({above} / max({below}, 1e-20), -1, 1)"


def _difference(first: str, second: str) -> str:
    # Slightly negative reflectance is legal, and must not turn the sign or blow up the ratio.
    return _ratio(f"({first} - {second})", f"abs({first}) + abs({second})")


# A model holds only the name of these, and its bands in the order of their first mention.
_NAMED = {
    "ndvi": _difference("nir", "red"),
    "gndvi": _difference("nir", "green"),
    "ndre": _difference("nir", "rededge1"),
    "ndwi": _difference("green", "nir"),
    "mndwi": _difference("green", "swir1"),
    "ndsi": _difference("green", "swir1"),
    "ndmi": _difference("nir", "swir1"),
    "ndbi": _difference("swir1", "nir"),
    "nbr": _difference("nir", "swir2"),
    "nbr2": _difference("swir1", "swir2"),
    "savi": _ratio("1.5 * (nir - red)", "abs(nir) + abs(red) + 0.5"),
    "evi": _ratio("2.5 * (nir - red)", "nir + 6 * red - 7.5 * blue + 1"),
    "exg": "(2 * green - red - blue) / max(abs(red) + abs(green) + abs(blue), 1e-20)",
    "vari": _ratio("(green - red)", "green + red - blue"),
}


class Index(Part, frozen=True):
    """A named index, or a user's `formula`. `bands` are positions among the recipe's."""

    name: str
    bands: tuple[int, ...]
    formula: str | None = None

    def __post_init__(self) -> None:
        require(self.formula or self.name in _NAMED, "the index is not known")
        require(len(self._parsed.bands) == len(self.bands), "the index has the wrong bands")

    @property
    def _parsed(self) -> Formula:
        return parse_formula(self.formula or _NAMED[self.name])

    def __call__(self, planes: np.ndarray, missing: float = 0) -> np.ndarray:
        """One plane from planes in physical units. It is `missing` where the formula has no value."""
        with np.errstate(all="ignore"):
            values = self._parsed.compute([planes[band] for band in self.bands])
        if self.formula:  # The named ones guard their own denominators.
            return np.where(np.abs(values) < MAX_PIXEL_MAGNITUDE, values, missing)
        return np.asarray(values)


class Indices(Step, frozen=True):
    """Adds the `indices` of the recipe's `bands`."""

    indices: tuple[Index, ...]
    bands: tuple[Band, ...]

    @property
    def added_bands(self) -> list[Band]:
        added = []
        for index in self.indices:
            dated = max((self.bands[n] for n in index.bands), key=lambda band: band.date)
            added.append(Band(index.name, date=dated.date, when=dated.when))
        return added

    def __call__(self, block: Block, corner: Corner) -> Block:
        added = (index(block.pixels)[None] for index in self.indices)
        return Block(np.concatenate([block.pixels, *added]), block.status)


def indices_for(items: Sequence[str], bands: Sequence[Band], scene: str) -> tuple[Index, ...]:
    """Each NAME or NAME=FORMULA for each date of the bands, or once if it takes no dated band."""
    if items and matrix_dates(bands):
        raise OptionError(f"--index does not apply to PolSAR data such as {scene}; leave it out.")
    formulas: dict[str, str | None] = {}
    for item in items:
        name, formula = _definition(item, bands)
        if formulas.setdefault(name, formula) != formula:
            raise OptionError(f"--index gives {name} two meanings; rename one.")
    found: dict[tuple[str, tuple[int, ...]], Index] = {}
    for date in sorted({band.date for band in bands if not band.radar} - {0}) or [0]:
        for name, formula in formulas.items():
            if formula:
                terms = parse_formula(formula).bands
                used = tuple(_band_of(term, name, bands, date, scene) for term in terms)
            else:
                used = _bands_of_named(name, bands, date, scene)
            found[name, used] = Index(name, used, formula)
    return tuple(found.values())


def _definition(item: str, bands: Sequence[Band]) -> tuple[str, str | None]:
    name, equals, formula = (part.strip() for part in item.partition("="))
    if not equals:
        if name not in _NAMED:
            raise OptionError(
                f"--index {name[:40]} is not known; choose from {', '.join(_NAMED)}, or give "
                "NAME=FORMULA, such as height=dsm-dtm."
            )
        return name, None
    if not re.fullmatch(r"[^\W\d_]\w{0,39}", name):
        raise OptionError("--index takes one short word before =, as in height=dsm-dtm.")
    if any(name.casefold() == band.name.casefold() for band in bands):
        raise OptionError(f"--index {name} has the name of a band; choose another.")
    try:
        parse_formula(formula)
    except ValueError as error:
        raise OptionError(f"The formula of --index {name} is refused: {error}.") from None
    return name, formula


def _meanings(bands: Sequence[Band]) -> list[str | None]:
    """A photo's bands have no names, and mean the colours that they are shown in."""
    if any(band.meaning for band in bands):
        return [band.meaning for band in bands]
    return [None if band.named else band.shown for band in bands]


def _bands_of_named(name: str, bands: Sequence[Band], date: int, scene: str) -> tuple[int, ...]:
    known = [m if b.date == date else None for m, b in zip(_meanings(bands), bands, strict=True)]
    needed = parse_formula(_NAMED[name]).bands
    if missing := [meaning for meaning in needed if meaning not in known]:
        raise BandError(
            f"--index {name} needs {' and '.join(missing)}, and no band used from {scene} "
            "is known as that; add it to --bands, or name the bands with --band-names."
        )
    used = tuple(map(known.index, needed))
    first = bands[used[0]]
    scaled = "reflectance" in (first.unit or "") or (first.scale != 1 and not first.alias)
    if name in ("savi", "evi") and not scaled:
        raise OptionError(f"--index {name} needs reflectance, and {scene} declares none; use ndvi.")
    return used


def _band_of(term: str, name: str, bands: Sequence[Band], date: int, scene: str) -> int:
    """The one band of this date, or of none, that a word of a formula stands for."""
    ways = (
        [n for n, band in enumerate(bands) if band.name == term],
        named_bands(term, bands),
        [n for n, meaning in enumerate(_meanings(bands)) if meaning == term.casefold()],
        _numbered(term, bands),
    )
    found = [n for n in next(filter(None, ways), []) if bands[n].date in (date, 0)]
    if len(found) != 1:
        raise BandError(
            f"--index {name} needs one band {term!r}, and {len(found) or 'none'} of those used "
            f"from {scene} ({list_names(bands)}) go by that; see --bands and --band-names."
        )
    if bands[found[0]].radar:  # It would see speckled powers, whatever scale the file is in.
        raise OptionError(
            f"--index {name} cannot use {term!r}, which is backscatter; leave it out."
        )
    return found[0]


def _numbered(term: str, bands: Sequence[Band]) -> list[int]:
    """b3 is band 3, unless bands have such codes of their own, with which it could be confused."""
    match = re.fullmatch(r"b(?:and)?([0-9]+)", name_key(term))
    if not match or any(re.search(r"(?i)(?<![a-z])b\d+a?$", b.alias or b.name) for b in bands):
        return []
    if any(band.date for band in bands):  # Numbers run through all dates, and names do not.
        return [n for n, band in enumerate(bands) if band.name == match[1]]
    return [n for n, band in enumerate(bands) if listed_number(band) == int(match[1])]
