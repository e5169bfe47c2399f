"""Opening imagery as a method or a saved recipe needs to see it."""

import os
from collections.abc import Sequence

from rsclust.core.errors import EmptySceneError, OptionError, UnsuitableError
from rsclust.core.objects import InMemory
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.core.urls import address
from rsclust.features.recipe import Recipe
from rsclust.features.step import EdgePixels, edge_threshold
from rsclust.formats.vector.digests import file_digest, files_of, fingerprint
from rsclust.readers.source import Source
from rsclust.scenes.fill.planned import GAP_REMEDY, list_bands
from rsclust.scenes.load import open_scene
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import Role
from rsclust.settings.methods import Galsd, Method
from rsclust.settings.reading import Reading


def open_to_fit(method: Method, reading: Reading, sources: Sequence[Source]) -> Scene:
    scene = open_scene(sources, Request(reading))
    if not (isinstance(method, Galsd) and method.edges):
        return scene
    if matrix_dates(scene.bands):
        raise OptionError(f"--edges is for pictures, and {scene.name} is a PolSAR matrix.")
    if any(band.radar for band in scene.bands):
        raise OptionError(f"--edges is for pictures, and {scene.name} holds backscatter.")
    threshold = method.edge_threshold
    return EdgePixels(scene, edge_threshold(scene) if threshold is None else threshold)


def open_for(recipe: Recipe, request: Request, sources: Sequence[Source]) -> Scene:
    scene = open_scene(sources, request)
    return scene if recipe.edge_threshold is None else EdgePixels(scene, recipe.edge_threshold)


def reading_state(reading: Reading, *more: object) -> str:
    """Changes with the options, and with the files that they name."""
    paths = {name: path for name, (path,) in reading.files(Role.INPUT).items()}
    usual = Reading().as_dict()
    values = reading.as_dict() | {
        name: os.path.basename(address(path)) for name, path in paths.items()
    }
    values |= {
        name: file_digest(path) for name, path in paths.items() if isinstance(path, InMemory)
    }
    values["nodata"] = reading.stored_nodata
    # Options at their defaults are left out, so that a later version may add some.
    given = sorted((name, value) for name, value in values.items() if value != usual[name])
    return fingerprint([file for p in paths.values() for file in files_of(p)], repr([given, more]))


def require_polsar(scene: Scene, command: str) -> None:
    if matrix_dates(scene.bands) > 1:
        raise UnsuitableError(f"{command} takes one date; give one, or map each with --out-dir.")
    if not matrix_of(scene.bands):
        raise UnsuitableError(
            f"{command} needs a PolSAR matrix, which {scene.name} is not; give a T3, C3, C2 or S2 "
            "folder, or name a multiband raster's matrix with --matrix."
        )


def no_valid_pixels(scene: Scene) -> EmptySceneError:
    if lacking := scene.plan.lacking:
        return EmptySceneError(
            f"{scene.name} holds nothing in {list_bands(lacking)}, which the model uses; fit one "
            "with --bands that every scene has."
        )
    may_be_series = len(scene.bands) > 2 and not (scene.timeline or scene.plan.products)
    return EmptySceneError(
        f"{scene.name} has no valid pixel: each is nodata or masked in a band that is used; "
        "check --bands, --nodata and the masks." + f" {GAP_REMEDY}" * may_be_series
    )
