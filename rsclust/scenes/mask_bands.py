"""Bands that are no measurements: the mask that `--mask-band` names, and quality flags."""

import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import PurePath

from rsclust.core.bands import choose_bands, list_names
from rsclust.core.dates import name_words
from rsclust.core.errors import (
    BandError,
    IncompleteError,
    InputError,
    Note,
    UnsuitableError,
    warning,
)
from rsclust.formats.listing import Member
from rsclust.readers.source import Asset, Item, Quality
from rsclust.scenes.request import Request
from rsclust.scenes.series.arranging import Offer

# The whole of a band's name, so that `cloud_free_ndvi` is none.
_FLAGS = re.compile(
    r"(?i)((cloud|clouds|shadow|data|valid|c|f|qa|quality)_?)?(mask|flags?)"
    r"|clouds?(_?(prob\w*|score|cover))?|(pixel_|vi_|summary_?|detailed_?|state_|b)?(qa\d*|qai|qc|quality)"
    r"|(qa|qc|msk|quality)_\w+|(pixel_)?reliability|scl|cl[mp]|udm2?"
)


def with_mask_band(name: str, offer: Offer, request: Request) -> Offer:
    """The offer with each date's mask. A mask among the undated bands holds for all dates."""
    if not request.mask_band:
        return offer
    undated = _masked(Item(name, offer.undated), request)
    dates = [[_masked(item, request, undated.masks) for item in items] for items in offer.dates]
    _require_masked([*chain(*dates)] or [undated], undated, request)
    return offer._replace(dates=dates, undated=undated.assets, masks=undated.masks)


def _require_masked(items: Sequence[Item], undated: Item, request: Request) -> None:
    wanted, whose = request.mask_band, "" if request.reading.mask_band else ", the model's mask"
    for item in items:
        if not any(mask.keep for mask in item.masks):
            raise BandError(
                f"{item.name} has no band {wanted!r}{whose}; give --mask-band one of "
                f"{list_names(item.bands)}, or 'none'."
            )
    if not any(asset.default for asset in (*items[0].assets, *undated.assets)):
        raise IncompleteError(
            f"--mask-band {wanted} leaves no band to classify; give the others too."
        )


def _masked(item: Item, request: Request, shared: Sequence[Quality] = ()) -> Item:
    """The band stays on offer, so that the others keep their numbers. It may also be one of a
    product's own quality layers, which is then read by the user's values."""
    wanted, keep = str(request.mask_band), request.mask_keep
    found = [n for n, band in enumerate(item.bands) if _mentions(band.name, wanted)]
    found = found or [n for n, asset in enumerate(item.assets) if _is_file_of(asset, wanted)]
    with suppress(InputError):
        found = choose_bands([wanted], item.bands, item.name)
    masks = [
        Quality(mask.file, None, mask.band, keep=keep)
        if _mentions(_name_of(mask), wanted)
        else mask
        for mask in item.masks
    ]
    assets = list(item.assets)
    for position in found:
        masks.append(Quality(assets[position].file, None, assets[position].number, keep=keep))
        refusal = f"{wanted} is the --mask-band, and no measurement; leave it out of --bands."
        assets[position] = assets[position]._replace(default=False, refusal=refusal)
    return item._replace(assets=assets, masks=[*masks, *shared])


def _is_file_of(asset: Asset, wanted: str) -> bool:
    """FORCE's `_QAI.tif` describes its one band in other words."""
    is_alone = asset.is_plain and asset.raster.count == 1 and not asset.raster.variable
    return is_alone and _mentions(asset.raster.stem, wanted)


def _name_of(mask: Quality) -> str:
    return PurePath(mask.file.place if isinstance(mask.file, Member) else mask.file.name).stem


def _mentions(name: str, wanted: str) -> bool:
    within, words = (f"_{'_'.join(name_words(text))}_".casefold() for text in (name, wanted))
    return words in within and not wanted.isdigit()


def without_flags(
    name: str, offered: Sequence[Asset], chosen: list[Asset], request: Request, dates: int
) -> tuple[list[Asset], list[Note]]:
    """The bands less any that are named as flags, unless they were asked for. Among several dates
    they cannot just be left out, as the clouds that they mark would spoil the map."""
    if request.bands:
        return chosen, _unused_flag_notes(offered, chosen, request)
    flags = _flags_among(chosen)
    if request.reading.bands or len(flags) in (0, len(chosen)):
        return chosen, []
    names, first = list_names([asset.band for asset in flags]), _plain_name(flags[0])
    if (dates > 1 or request.cube_days) and not request.mask_band:
        raise UnsuitableError(
            f"{name} has quality flags ({names}), which are not measurements; mask each date with "
            f"{_remedy(first)}, or choose the other bands with --bands."
        )
    note = unapplied(names, "" if request.mask_band else first)
    return [asset for asset in chosen if asset not in flags], [note]


def _unused_flag_notes(
    offered: Sequence[Asset], chosen: Sequence[Asset], request: Request
) -> list[Note]:
    """A model takes only its own bands, and the clouds would be mapped without a word."""
    if request.mask_band or request.reading.mask_band or request.reading.bands:
        return []
    if not (flags := [asset for asset in _flags_among(offered) if asset not in chosen]):
        return []
    return [unapplied(list_names([asset.band for asset in flags]), _plain_name(flags[0]))]


def unapplied(names: str, mask_band: str) -> Note:
    """It is a warning if no other mask is used, and `mask_band` would serve."""
    advice = f"; to apply them, give {_remedy(mask_band)}" if mask_band else ""
    said = f"Left out as quality flags, and not applied: {names}{advice}."
    return (warning if mask_band else Note)(said, "mask-unused")


def _remedy(mask_band: str) -> str:
    return f"--mask-band {mask_band} and its clear values, such as --mask-keep 0"


def _flags_among(assets: Sequence[Asset]) -> list[Asset]:
    """A band that is named after its file counts without the words that other files have too."""
    plain = [asset for asset in assets if asset.is_plain]
    stems = {asset.raster.stem for asset in plain}
    files = Counter(word for stem in stems for word in set(name_words(stem)))

    def is_flags(asset: Asset) -> bool:
        own = [word for word in name_words(asset.band.name) if asset.band.named or files[word] < 2]
        return bool(_FLAGS.fullmatch(_plain_name(asset)) or _FLAGS.fullmatch("_".join(own)))

    return [*filter(is_flags, plain)]


def _plain_name(asset: Asset) -> str:
    return "_".join(name_words(asset.band.name))
