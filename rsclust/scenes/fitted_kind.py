"""Holding a scene's bands against those that a model was fitted on."""

from collections.abc import Sequence

from rsclust.core.bands import MEANINGS, Band, first_date, list_names, meaning_of, name_key
from rsclust.core.dates import layer_words
from rsclust.core.errors import InputError
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.core.wording import first_few
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene


def require_fitted_kind(scene: Scene, request: Request) -> None:
    _require_same_matrix(scene, request)
    _require_scaled(scene, request)
    require_same_quantities(scene.name, scene.bands, request.bands, "the model")


def require_same_quantities(
    name: str, found: Sequence[Band], wanted: Sequence[Band], other: str
) -> None:
    """Haze alone moves top-of-atmosphere reflectance into another class than surface reflectance."""
    known = ("surface reflectance", "top-of-atmosphere reflectance", "radiance", "kelvin", "counts")
    for have, want in zip(found, wanted, strict=False):
        if have.unit != want.unit and have.unit in known and want.unit in known:
            raise InputError(
                f"{name} holds {have.unit} and {other} has {want.unit}; use products of one level."
            )


def band_notes(scene: Scene, request: Request) -> list[str]:
    """What was guessed of the bands."""
    coded = dict.fromkeys(
        f"{band.name} is {band.meaning}"
        for band in scene.bands
        if band.meaning in MEANINGS and not (band.alias or meaning_of(band.name))
    )
    notes = [f"By the names, {first_few(coded, 13)}; --band-names overrides."] if coded else []
    if not request.bands or request.reading.bands:
        return notes
    pairs = [pair for pair in zip(scene.bands, request.bands, strict=False) if _by_position(*pair)]
    for have, want in pairs:
        if any(_seems(have, other) for _, other in pairs) and not _seems(have, want):
            raise InputError(
                f"Band {have.name} of {scene.name} does not seem to be the model's {want.name}; say "
                f"which bands stand for {list_names(request.bands)} with --bands."
            )
    if pairs:
        taken = first_few(dict.fromkeys(f"{a.name} as {b.name}" for a, b in pairs), 8)
        notes.append(f"Bands were matched to the model's by position: {taken}; --bands overrides.")
    return notes


def _by_position(have: Band, want: Band) -> bool:
    same_meaning = have.meaning and have.meaning == want.meaning
    return not same_meaning and name_key(have.name) != name_key(want.name)


def _seems(have: Band, want: Band) -> bool:
    """Whether the band's name, or a colour that it did not have in the fit, speaks for `want`."""
    words = set(layer_words(want.name))
    if words and words <= set(layer_words(have.name)):
        return True
    return bool(have.shown) and have.shown == (want.shown or want.meaning)


def _require_scaled(scene: Scene, request: Request) -> None:
    """A model of scaled Sentinel-2 files cannot use those whose sensor is unknown."""
    have, want = scene.bands[0], request.bands[0]
    counts = scene.dtype.kind != "f" and have.scale == 1 and not have.alias
    if counts and want.alias == have.name and want.unit == "reflectance" and want.scale != 1:
        raise InputError(
            f"The model is for Sentinel-2 reflectance, and nothing shows {scene.name} to be from "
            "Sentinel-2; give the folder its product's name (S2A_...), or fit again."
        )


def _require_same_matrix(scene: Scene, request: Request) -> None:
    dates = matrix_dates(scene.bands), matrix_dates(request.bands)
    if all(dates) and dates[0] != dates[1]:
        raise InputError(
            f"The number of dates is {dates[0]} in {scene.name} and was {dates[1]} in the model's "
            "fit; give as many."
        )
    both = first_date(scene.bands), first_date(request.bands)
    found, fitted = (
        matrix_of(bands) or ("backscatter" if any(b.radar for b in bands) else "optical")
        for bands in both
    )
    channels = [str(bands[0].unit).removeprefix("power") for bands in both]
    if found == fitted == "C2" and all(channels):  # Dual-pol data come as several pairs.
        found, fitted = channels
    if found != fitted:
        raise InputError(
            f"{scene.name} holds {found} data but the model is for {fitted}; fit a new model."
        )
