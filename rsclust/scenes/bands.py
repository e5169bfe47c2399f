"""Naming bands, picking those that are asked for, and holding them against those of a model."""

import os
import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePath

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNELS, scene_channels, with_channels
from rsclust.core.bands import (
    MEANINGS,
    Band,
    choose_bands,
    first_date,
    list_names,
    match_bands,
    meaning_of,
    name_key,
    only_sentinel2_has,
    with_sentinel2_meanings,
)
from rsclust.core.dates import layer_words
from rsclust.core.errors import (
    BandError,
    InputError,
    LimitError,
    MismatchError,
    ModelError,
    Note,
    OptionError,
    UnsuitableError,
)
from rsclust.core.limits import MAX_BANDS
from rsclust.core.polarimetry import matrix_dates, matrix_of
from rsclust.core.wording import first_few
from rsclust.formats.raster.class_names import holds_categories
from rsclust.formats.raster.file import RasterFile
from rsclust.readers import landsat, layouts, sentinel2
from rsclust.readers.backscatter import named_by_file
from rsclust.readers.source import Asset
from rsclust.scenes.request import Request
from rsclust.scenes.scene import Scene
from rsclust.settings.reading import Reading

_ANGLE = re.compile(r"(?i)^angle$|incidence_?angle")


def named_assets(assets: Sequence[Asset], request: Request, earlier: int = 0) -> list[Asset]:
    """The assets with their bands named as well as can be, and numbered after `earlier` others."""
    by_file = [list(own) for _, own in groupby(assets, lambda asset: asset.raster)]
    stems = [own[0].raster.stem for own in by_file]
    bands: list[Band] = []
    for own, stem, channels in zip(by_file, _distinct(stems), scene_channels(stems), strict=True):
        described, name = [asset.band for asset in own], PurePath(own[0].raster.name).name
        if request.reads_backscatter and not request.reading.band_names:
            described = named_by_file(described, name, channels)
        is_band_file = len(own) == 1 and len(by_file) + earlier > 1
        for band in described:
            bands.append(_with_name(band, earlier + len(bands) + 1, stem * is_band_file, name))
    bands = renamed(bands, request.reading)
    bands = with_channels(bands) if request.reads_backscatter else bands
    return [asset._replace(band=band) for asset, band in zip(assets, bands, strict=True)]


def _with_name(band: Band, number: int, stem: str, file_name: str) -> Band:
    if band.named:
        return replace(band, number=number)
    meaning = meaning_of(stem) or _meaning_in_name(file_name) if stem else band.meaning
    return replace(band, name=stem or str(number), number=number, meaning=meaning)


def _meaning_in_name(name: str) -> str | None:
    found = (reader.meaning_in_name(name) for reader in (landsat, layouts, sentinel2))
    return next(filter(None, found), None)


def renamed(bands: list[Band], reading: Reading) -> list[Band]:
    """The bands under any `--band-names`, with the meanings that their names give."""
    if (names := reading.band_names) and bands:
        if len(names) != len(bands) or not all(names):
            raise OptionError(f"--band-names needs one name for each of the {len(bands)} bands.")
        pairs = zip(bands, names, strict=True)
        bands = [
            replace(band, name=name, named=True, meaning=meaning_of(name)) for band, name in pairs
        ]
    return with_sentinel2_meanings(bands)


def _distinct(stems: list[str]) -> list[str]:
    """What tells band files apart: `B3` in `scene_B3.tif` beside `scene_B4.tif`."""
    bands = [re.search(r"(?i)(?<![a-z0-9])B\d\d?A?(?![a-z0-9])(?!.*_B\d)", stem) for stem in stems]
    found = [match[0] for match in bands if match]
    if found and len(set(found)) == len(found):
        return [match[0] if match else stem for match, stem in zip(bands, stems, strict=True)]
    shared = re.sub(r"[^_\-. ]*$", "", os.path.commonprefix(stems))  # noqa: RUF071
    short = [stem.removeprefix(shared) for stem in stems]
    return stems if any(not name[:1].isalpha() for name in short) else short


def angle_bands(bands: Sequence[Band]) -> list[Band]:
    """Earth Engine adds the incidence angle, which says where a pixel lies and not what it is."""
    has_channels = any(band.meaning in CHANNELS for band in bands)
    return [band for band in bands if has_channels and _ANGLE.search(band.name)]


def pick_bands(
    assets: Sequence[Asset], request: Request, name: str, listed: list[int] | None = None
) -> list[int]:
    """The positions to read, in order. `listed` are those of `--bands`, if they are known already."""
    offered, asked = [asset.band for asset in assets], request.reading.bands
    chosen = (listed or choose_bands(asked, offered, name)) if asked else list(range(len(offered)))
    if len(chosen) > MAX_BANDS:
        raise LimitError(f"{name} has more than {MAX_BANDS:,} bands; choose some with --bands.")
    if request.bands:
        return _fitted_bands(offered, chosen, request, name)
    if request.needs:
        return [chosen[n] for n in request.needs([offered[n] for n in chosen], name)]
    angles = angle_bands(offered)
    usual = [n for n in chosen if assets[n].default and offered[n] not in angles]
    return chosen if asked else usual or chosen


def _fitted_bands(
    offered: Sequence[Band], chosen: list[int], request: Request, name: str
) -> list[int]:
    """Where a model's bands are: by meaning or name, or else by position."""
    wanted, asked = request.bands, bool(request.reading.bands)
    as_fitted = len(offered) == request.band_count
    positions = [band.number - 1 for band in wanted]
    if asked and as_fitted:
        empty = {band.number - 1 for band in request.empty_bands}
        chosen = [position for position in chosen if position not in empty] or chosen
    if (matched := _by_names([offered[n] for n in chosen], request, name)) is not None:
        return [chosen[position] for position in matched]
    if as_fitted and not asked:
        return positions
    if len(chosen) == len(wanted):
        return chosen
    raise BandError(
        f"{name} gives {len(chosen)} bands but the model needs {len(wanted)} "
        f"({list_names(wanted)}); say which they are with --bands."
    )


def _by_names(offered: Sequence[Band], request: Request, name: str) -> list[int] | None:
    wanted, asked, names = request.bands, request.reading.bands, [band.name for band in offered]
    if all(band.name.isdigit() for band in wanted):
        return None
    if (
        request.by_name
        and len(names) == request.band_count
        and not (asked or only_sentinel2_has(names))
    ):
        positions = [band.number - 1 for band in wanted if names[band.number - 1] == band.name]
        if len(positions) == len(wanted):
            return positions
    try:
        return match_bands(wanted, offered, name)
    except InputError:
        if asked and len(offered) == len(wanted):
            return None
        raise


def require_measurements(assets: Sequence[Asset]) -> None:
    for asset in (asset for asset in assets if asset.is_plain):
        file = asset.raster
        if isinstance(file, RasterFile) and holds_categories(file, asset.number):
            band, how = (
                (f"Band {asset.number} of ", " with --bands") if file.count > 1 else ("", "")
            )
            raise UnsuitableError(
                f"{band}{file.name} holds class codes (it has a palette or class names), which are "
                f"not measurements; leave it out{how}."
            )
        if asset.refusal and len(assets) > 1:
            raise OptionError(asset.refusal)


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
            raise MismatchError(
                f"{name} holds {have.unit} and {other} has {want.unit}; use products of one level."
            )


def band_notes(scene: Scene, request: Request) -> list[Note]:
    """What was guessed of the bands."""
    coded = dict.fromkeys(
        f"{band.name} is {band.meaning}"
        for band in scene.bands
        if band.meaning in MEANINGS and not (band.alias or meaning_of(band.name))
    )
    notes = (
        [Note(f"By the names, {first_few(coded, 13)}; --band-names overrides.", "band-names")]
        if coded
        else []
    )
    return (
        notes + _position_notes(scene, request)
        if request.bands and not request.reading.bands
        else notes
    )


def _position_notes(scene: Scene, request: Request) -> list[Note]:
    pairs = [pair for pair in zip(scene.bands, request.bands, strict=False) if _by_position(*pair)]
    for have, want in pairs:
        if any(_seems(have, other) for _, other in pairs) and not _seems(have, want):
            raise BandError(
                f"Band {have.name} of {scene.name} does not seem to be the model's {want.name}; say "
                f"which bands stand for {list_names(request.bands)} with --bands."
            )
    taken = first_few(dict.fromkeys(f"{a.name} as {b.name}" for a, b in pairs), 8)
    note = f"Bands were matched to the model's by position: {taken}; --bands overrides."
    return [Note(note, "bands-by-position")] if pairs else []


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
        raise ModelError(
            f"The model is for Sentinel-2 reflectance, and nothing shows {scene.name} to be from "
            "Sentinel-2; give the folder its product's name (S2A_...), or fit again."
        )


def _require_same_matrix(scene: Scene, request: Request) -> None:
    dates = matrix_dates(scene.bands), matrix_dates(request.bands)
    if all(dates) and dates[0] != dates[1]:
        raise ModelError(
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
        raise ModelError(
            f"{scene.name} holds {found} data but the model is for {fitted}; fit a new model."
        )
