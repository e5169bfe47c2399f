"""Choosing and fitting the scaling of features, and noting bands that add nothing."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from rsclust.algorithms.problem import principal_axes
from rsclust.core.bands import Band, name_key
from rsclust.core.errors import Note, OptionError
from rsclust.core.wording import some_of
from rsclust.features.recipe import Projection, Recipe
from rsclust.settings.fitting import Features
from rsclust.settings.methods import Method

# Reflective bands of one sensor follow each other in far smaller steps than this.
_UNIT_GAP = 15
_NOT_IMAGERY = re.compile(
    r"(?<![a-z])(nd[a-z]i|mndwi|nbr|ndre|gndvi|evi|savi|dem|dsm|dtm|srtm|elev|elevation|altitude|height"
    r"|slope|aspect|temperature|lst)(?![a-z])"
)
_THERMAL = re.compile(r"(?<![a-z])(thermal|lwir|tirs?|kelvin|st_b\d+)(?![a-z])")
_PROBE = 8192
_PCA_PIXELS = 32_768


def fit_projection(
    recipe: Recipe, measured: np.ndarray, settings: Features, method: Method
) -> tuple[Projection | None, str]:
    """The projection for a sample (planes, pixels), and the words that tell the choice."""
    planes = len(measured)
    if method.polarimetric:
        return None, "none (Wishart distances need none)"
    if recipe.edge_threshold is not None:
        positions = np.eye(planes)[len(recipe.bands) :][:2]
        projection = Projection(np.zeros(planes), np.ones(planes), positions)
        return projection, "none (it would bend shapes)"
    choice, reason = _choose(recipe, measured, settings, method)
    mean, spread = measured.mean(axis=1, dtype=np.float64), np.ones(planes)
    if choice != "none":
        spread = np.array([plane.std(dtype=np.float64) for plane in measured])
        if choice == "range":
            mean = measured.min(axis=1).astype(float)
            spread = np.ptp(measured, axis=1).astype(float)
        spread = np.where(spread > 1e-7 * np.abs(mean) + 1e-30, spread, 1.0)
    words = f"{choice} ({reason})"
    if recipe.grey:
        greys = np.eye(planes)[len(recipe.spectrum) :]
        return Projection(mean, spread, greys), f"{words} of grey windows"
    if settings.pca and settings.pca > planes:
        raise OptionError(
            f"--pca {settings.pca} asks for more components than the {planes} features."
        )
    count = settings.pca or min(planes, method.most_features or planes)
    if count == planes and not settings.pca:
        return None if choice == "none" else Projection(mean, spread), words
    scaled = Projection(mean, spread).apply(measured[:, :_PCA_PIXELS])
    covariance = np.atleast_2d(np.cov(scaled, bias=True))
    variances = np.linalg.eigvalsh(covariance)[::-1]
    kept = variances[:count].sum() / max(variances.sum(), 1e-300)
    words += f", then {count} components ({kept:.1%} of variance)"
    return Projection(mean, spread, principal_axes(covariance)[:count]), words


def _choose(
    recipe: Recipe, measured: np.ndarray, settings: Features, method: Method
) -> tuple[str, str]:
    if settings.scaling != "auto":
        return settings.scaling, "as asked"
    if method.scaling:
        return method.scaling, f"{method.command}'s own"
    if recipe.logarithmic:
        return "standard", "log powers and correlations differ in range"
    bands = recipe.spectrum
    if len(bands) == 1:
        return "none", "there is one band"
    if len(set(radar := [bool(band.radar) for band in bands])) > 1:
        return "standard", "{} is in other units than {}".format(*_contrast(bands, radar))
    kinds = [
        match and match[0] for match in (_NOT_IMAGERY.search(b.name.casefold()) for b in bands)
    ]
    if len(set(kinds)) > 1:
        return "standard", "{} measures something other than {}".format(*_contrast(bands, kinds))
    if kinds[0]:
        return "standard", f"so that every {kinds[0]} band has the same say"
    if recipe.indices:
        return "standard", f"{recipe.indices[0].name} has a scale of its own"
    if len({band.unit for band in bands}) == 1 and bands[0].unit:
        return "none", "the bands share one unit"
    for groups in _unit_groups(bands, measured[: len(bands), :_PROBE]):
        if len(set(groups.values())) > 1:
            pair = _contrast([bands[n] for n in groups], list(groups.values()))
            return "standard", "{} is in other units than {}".format(*pair)
    return "none", "nothing shows that the bands differ in units"


def _contrast(bands: Sequence[Band], groups: Sequence[object]) -> tuple[str, str]:
    """A band of the smallest group, and one of the largest."""
    ranked = Counter(groups).most_common()
    return bands[groups.index(ranked[-1][0])].label, bands[groups.index(ranked[0][0])].label


def _unit_groups(bands: Sequence[Band], values: np.ndarray) -> Iterator[Mapping[int, object]]:
    """Ways to group the bands' positions by unit: as declared, by name, then by their values."""
    yield {n: band.unit for n, band in enumerate(bands) if band.unit}
    yield {n: bool(_THERMAL.search(band.name.casefold())) for n, band in enumerate(bands)}
    varying = np.flatnonzero(np.ptp(values, axis=1) > 0)
    if len(varying) < 2:
        return
    values = values[varying].astype(np.float64)
    sizes = np.sqrt(np.square(values).mean(axis=1))
    yield dict(zip(varying.tolist(), _temperatures(sizes, values.std(axis=1)), strict=True))
    # Among a sensor's own bands, one for cirrus may be far darker than the rest.
    if not all(band.named and re.fullmatch(r"b\d+a?", name_key(band.name)) for band in bands):
        rising = np.sort(sizes)
        gaps = rising[1:] / rising[:-1]
        if gaps.max() >= _UNIT_GAP:
            yield dict(zip(varying.tolist(), sizes > rising[gaps.argmax()], strict=True))


def _temperatures(sizes: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """Which bands hold the ground's kelvin, or tenths or hundredths of it, and stand apart."""
    # Reflectance times 10,000 reaches a third of centikelvin, and overlaps the other two.
    for factor, gap in ((1, _UNIT_GAP), (10, _UNIT_GAP), (100, 3)):
        warm = (sizes > 240 * factor) & (sizes < 340 * factor) & (spreads < 0.05 * sizes)
        if warm.any() and not warm.all():
            larger = sizes[warm].min() >= gap * sizes[~warm].max()
            if larger or _UNIT_GAP * spreads[warm].max() <= spreads[~warm].min():
                return warm
    return np.zeros(len(sizes), bool)


def redundant_band_notes(bands: Sequence[Band], values: np.ndarray) -> list[Note]:
    """Sentences that name constant and repeated bands of a sample (bands, pixels)."""
    constant, repeated = [], []
    seen: dict[bytes, int] = {}
    for position, (band, plane) in enumerate(zip(bands, values, strict=False)):
        first = seen.setdefault(plane[:_PROBE].tobytes(), position)
        if plane.min() == plane.max():
            constant.append(band.label)
        elif first != position and np.array_equal(plane, values[first]):
            repeated.append(f"{band.label} (as {bands[first].label})")
    notes = (
        [Note(f"Constant, and so of no use: band {some_of(constant, 12)}.", "redundant-band")]
        if constant
        else []
    )
    if repeated:
        said = f"Repeated, and so counted twice: band {some_of(repeated, 12)}."
        notes.append(Note(said, "redundant-band"))
    return notes
