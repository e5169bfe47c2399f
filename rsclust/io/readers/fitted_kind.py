"""Refusing a scene whose bands hold another kind of data than a model was fitted on."""

from collections.abc import Sequence

from rsclust.core.bands import Band, first_date
from rsclust.core.errors import InputError
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.io.scene import Scene
from rsclust.model.recipe import Recipe


def require_fitted_kind(scene: Scene, recipe: Recipe) -> None:
    _require_same_matrix(scene, recipe)
    _require_scaled(scene, recipe)
    require_same_quantities(scene.name, scene.bands, recipe.bands, "the model")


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


def _require_scaled(scene: Scene, recipe: Recipe) -> None:
    """0.1.0 took any folder of B02.tif and the like for Sentinel-2, and scaled it."""
    have, want = scene.bands[0], recipe.bands[0]
    counts = scene.dtype.kind != "f" and have.scale == 1 and not have.alias
    if counts and want.alias == have.name and want.unit == "reflectance" and want.scale != 1:
        raise InputError(
            f"The model is for Sentinel-2 reflectance, and nothing shows {scene.name} to be from "
            "Sentinel-2; give the folder its product's name (S2A_...), or fit again."
        )


def _require_same_matrix(scene: Scene, recipe: Recipe) -> None:
    dates = matrix_dates(scene.bands), matrix_dates(recipe.bands)
    if all(dates) and dates[0] != dates[1]:
        raise InputError(
            f"The number of dates is {dates[0]} in {scene.name} and was {dates[1]} in the model's "
            "fit; give as many."
        )
    both = first_date(scene.bands), first_date(recipe.bands)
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
