"""From the paths on a command line to one scene."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import PurePath
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.bands import Band, choose_bands, list_names, match_bands, meaning_of
from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_BANDS
from rsclust.core.polarimetry import matrix_of
from rsclust.core.settings import Reading
from rsclust.io.georeference import pixel_offset
from rsclust.io.polsar import open_element_bands, open_element_files
from rsclust.io.raster import RasterScene, describe_bands, holds_categories, true_alpha
from rsclust.io.raster_file import RasterFile, open_raster
from rsclust.io.region import restricted
from rsclust.io.scene import Scene, Stack
from rsclust.model.recipe import Recipe


class _Offer(NamedTuple):
    """A band that the inputs offer, and its number in its own file."""

    band: Band
    file: RasterFile
    number: int
    alpha: int | None


def open_scene(paths: Sequence[str], reading: Reading, recipe: Recipe | None = None) -> Scene:
    """The scene that the paths make up, with the bands that `reading` or a model's recipe picks."""
    scene = open_element_files(paths, reading) or _open_rasters(paths, reading, recipe)
    if recipe:
        _require_same_matrix(scene, recipe)
    return restricted(scene, reading)


def _open_rasters(paths: Sequence[str], reading: Reading, recipe: Recipe | None) -> Scene:
    files = [open_raster(path) for path in paths]
    name = files[0].name + (f" and {len(files) - 1} more" if len(files) > 1 else "")
    offers = _offers(files)
    bands = [offer.band for offer in offers]
    if len(files) == 1 and (radar := open_element_bands(files[0], bands, reading)):
        return radar
    if reading.matrix or reading.looks:
        raise InputError(f"--looks and --matrix are for one PolSAR product, which {name} is not.")
    if recipe and matrix_of(recipe.bands):
        raise InputError(f"The model is for PolSAR data, which {name} is not; see --matrix.")
    chosen = pick_bands(bands, reading, recipe, name)
    scene = _stack(name, [offers[position] for position in chosen], reading)
    scene.offered = len(offers)
    return scene


def _require_same_matrix(scene: Scene, recipe: Recipe) -> None:
    kinds = [matrix_of(bands) or "optical" for bands in (scene.bands, recipe.bands)]
    channels = [str(bands[0].unit).removeprefix("power") for bands in (scene.bands, recipe.bands)]
    for found, fitted in (kinds, channels if kinds[0] == "C2" and all(channels) else ("", "")):
        if found != fitted:
            raise InputError(
                f"{scene.name} holds {found} data but the model is for {fitted}; fit a new model."
            )


def pick_bands(
    offered: Sequence[Band], reading: Reading, recipe: Recipe | None, name: str
) -> list[int]:
    """The positions to read, in order."""
    chosen = list(range(len(offered)))
    if reading.bands is not None:
        chosen = choose_bands(reading.bands, offered, name)
    if len(chosen) > MAX_BANDS:
        raise InputError(f"{name} has more than {MAX_BANDS:,} bands; choose some with --bands.")
    if recipe is None:
        return chosen
    told = reading.bands is not None and len(chosen) == len(recipe.bands)
    try:
        matched = match_bands(recipe.bands, [offered[position] for position in chosen], name)
    except InputError:
        if told:
            return chosen
        raise
    if matched is not None:
        return [chosen[position] for position in matched]
    if reading.bands is None and len(offered) == recipe.offered:
        return [band.number - 1 for band in recipe.bands]
    if len(chosen) == len(recipe.bands):
        return chosen
    raise InputError(
        f"{name} gives {len(chosen)} bands but the model needs {len(recipe.bands)} "
        f"({list_names(recipe.bands)}); say which they are with --bands."
    )


def _offers(files: Sequence[RasterFile]) -> list[_Offer]:
    offers: list[_Offer] = []
    for file, stem in zip(files, _distinct_stems(files), strict=True):
        alpha = true_alpha(file)
        bands = describe_bands(file, alpha)
        for band in bands:
            own = band.number
            if not band.named and len(bands) == 1 and len(files) > 1:
                band = replace(band, name=stem, meaning=meaning_of(stem))
            elif not band.named:
                band = replace(band, name=str(len(offers) + 1))
            offers.append(_Offer(replace(band, number=len(offers) + 1), file, own, alpha))
    return offers


def _distinct_stems(files: Sequence[RasterFile]) -> list[str]:
    """What tells band files apart: `B3` in `scene_B3.tif` beside `scene_B4.tif`."""
    stems = [PurePath(file.name).stem for file in files]
    bands = [re.search(r"(?i)(?<![a-z0-9])B\d\d?A?(?![a-z0-9])(?!.*_B\d)", stem) for stem in stems]
    found = [match[0] for match in bands if match]
    if found and len(set(found)) == len(found):
        return [match[0] if match else stem for match, stem in zip(bands, stems, strict=True)]
    shared = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    short = [stem.removeprefix(shared) for stem in stems]
    return stems if any(not name[:1].isalpha() for name in short) else short


def _stack(name: str, offers: Sequence[_Offer], reading: Reading) -> Scene:
    by_file: dict[RasterFile, list[int]] = defaultdict(list)
    for position, offer in enumerate(offers):
        if holds_categories(offer.file, offer.number):
            raise InputError(
                f"{offer.file.name} holds class codes (it has a palette or class names), which are "
                "not measurements; leave it out."
            )
        by_file[offer.file].append(position)
    parts: list[RasterScene] = []
    collars: dict[object, list[int]] = defaultdict(list)
    for file, positions in by_file.items():
        own = [offers[position] for position in positions]
        declared = [file.nodata[offer.number - 1] for offer in own]
        values = [
            (None if reading.keeps_nodata else value, reading.background) for value in declared
        ]
        nodata = [[value for value in pair if value is not None] for pair in values]
        numbers, bands = [offer.number for offer in own], [offer.band for offer in own]
        part = RasterScene(file, numbers, bands, nodata, own[0].alpha)
        if reading.nodata is None and not part.has_mask and declared == [None] * len(own):
            # Bands of one image share a collar; elevation of another type beside them does not.
            first = sum(len(earlier.bands) for earlier in parts)
            group = file if file.count > 1 else part.dtype
            collars[group] += range(first, first + len(own))
        parts.append(part)
    for part in parts[1:]:
        if part.grid.window != parts[0].grid.window or pixel_offset(parts[0].grid, part.grid) != (
            0,
            0,
        ):
            raise InputError(
                f"{part.name} is not on the grid of {parts[0].name}; resample it to that grid."
            )
    stacked = [position for positions in by_file.values() for position in positions]
    order = [stacked.index(position) for position in range(len(offers))]
    return Stack(name, parts, order, [group for group in collars.values() if len(group) > 1])
