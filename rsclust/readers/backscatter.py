"""Backscatter as files: one a channel, and the OPERA RTC and HyP3 products made of such."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import PurePath

import numpy as np
from msgspec.structs import replace

from rsclust.core.backscatter import CHANNEL_WORD, channels_in, scale_in
from rsclust.core.bands import Band, Scale
from rsclust.core.block import Status
from rsclust.core.dates import date_in
from rsclust.core.errors import Note
from rsclust.core.urls import address
from rsclust.core.wording import first_few
from rsclust.formats.listing import Member, archive_members, folder_members, is_archive
from rsclust.readers.rasters import RasterSource, are_bands, describe_raster
from rsclust.readers.source import InputPath, Item, Quality, ReaderOptions, Source

_OPERA = r"OPERA_L2_RTC-S1_T[\w-]+?_v\d+\.\d+"
_HYP3 = r"S1[A-D]_\w\w_\d{8}T\d{6}_\w{3}_RTC\d\d_\w_[gs](?P<scale>[pda])\w{4}_[0-9A-F]{4}"
_PRODUCT = re.compile(f"{_OPERA}|{_HYP3}")
_HYP3_SCALES: dict[str, Scale] = {"p": "power", "d": "dB", "a": "amplitude"}
_CHANNEL_ENDINGS = (".tif", ".tiff", ".img", ".vrt")
_BURST = re.compile(r"OPERA_L2_RTC-S1_(T[\w-]+?)_\d{8}T")
_OPERA_FILL = 255


class Backscatter(RasterSource, frozen=True):
    """A channel file, a folder or archive of them or, in a batch, the files of one acquisition.

    `masks` are OPERA's, and `side_layers` a product's elevation, angles and previews.
    """

    masks: tuple[str, ...] = ()
    side_layers: tuple[str, ...] = ()

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        bundles = [e.path for e in entries if e.is_archive or (e.is_folder and not batch)]
        found = [cls(path, (path,)) for path in bundles if _channels_inside(path)]
        return [*found, *cls._among_files([entry.path for entry in entries], batch)]

    @classmethod
    def _among_files(cls, paths: Sequence[str], batch: bool) -> Iterator[Source]:
        acquisitions, beside = defaultdict(list), defaultdict(list)
        for path in paths:
            if is_channel(path):
                acquisitions[acquisition_of(path) if batch else path].append(path)
            elif product := _product(path):
                beside[product].append(path)
        for stem, channels in acquisitions.items():
            layers = tuple(beside.get(_product(channels[0]) or "", ()))
            masks = _opera_masks(channels, layers)
            if len(channels) > 1 and are_bands(channels):
                yield cls(stem, (*channels, *masks), masks, layers)
            else:
                yield from (cls(address(path), (path,), masks, layers) for path in channels)

    @property
    def claimed(self) -> Sequence[str]:
        return *self.paths, *self.side_layers

    def describe(self, options: ReaderOptions) -> list[Item]:
        unused = [_name(path) for path in self.side_layers if path not in self.masks]
        notes = (
            [Note(f"Left out as no backscatter: {first_few(unused)}.", "bands-left-out")]
            if unused
            else []
        )
        items = []
        for given in (path for path in self.paths if path not in self.masks):
            for path in _channels_inside(given) or [given]:
                item = describe_raster(path, options)
                masks = [Quality(Member(m), _opera_flags) for m in _opera_masks([path], self.masks)]
                masked = [
                    Note("Layover and radar shadow are left out, by OPERA's mask.", "radar-masked")
                ] * len(masks)
                burst = _BURST.match(name := _name(path))
                acquisition = f"{burst[1]} {date_in(name)} {channels_in(name)}" if burst else ""
                told = [*item.notes, *masked, *notes]
                items.append(item._replace(masks=masks, notes=told, acquisition=acquisition))
        return items


def _opera_flags(codes: np.ndarray) -> dict[Status, np.ndarray]:
    """Unlike in `--mask`, 0 is good."""
    is_fill = codes == _OPERA_FILL
    return {Status.NODATA: is_fill, Status.MASKED: (codes != 0) & ~is_fill}


def _opera_masks(paths: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
    """The masks of these channel files: among the `given` paths, or beside them on disk."""
    known = {address(path): path for path in given}
    products = filter(None, (_product(path) for path in paths if _name(path).startswith("OPERA")))
    masks = dict.fromkeys(f"{product}_mask.tif" for product in products)
    return tuple(known.get(mask, mask) for mask in masks if mask in known or os.path.isfile(mask))


def _name(path: str) -> str:
    return PurePath(address(path)).name


def is_channel(path: str) -> bool:
    name = _name(path)
    return name.lower().endswith(_CHANNEL_ENDINGS) and len(channels_in(name)) == 1


def _product(path: str) -> str | None:
    """The product that a file is part of, as the start of its path."""
    match = _PRODUCT.match(name := _name(path))
    return address(path).removesuffix(name) + match[0] if match else None


def acquisition_of(path: str) -> str:
    """What the channel files of one acquisition share: the path without the channel."""
    name = _name(path)
    stem = re.sub(r"([_.-])[_.-]", r"\1", CHANNEL_WORD.sub("", PurePath(name).stem)).strip("_.-")
    return address(path).removesuffix(name) + (stem or "backscatter")


def _channels_inside(path: str) -> list[str]:
    """The channel files that a folder or archive stands for."""
    if is_archive(path):
        members = archive_members(path)
    else:
        members = folder_members(path, False) if os.path.isdir(path) else []
    return [member.gdal_path for member in members if is_channel(member.gdal_path)]


def named_by_file(bands: Sequence[Band], path: str, channels: Sequence[str]) -> list[Band]:
    """One file's bands, with the `channels` and the scale that only its name tells."""
    name = _name(path)
    if len(channels) == len(bands) and not any(band.named for band in bands):
        pairs = zip(bands, channels, strict=True)
        bands = [replace(band, name=channel.upper(), named=True) for band, channel in pairs]
    scale = scale_in(name)
    if not scale and (product := _PRODUCT.match(name)):
        scale = _HYP3_SCALES[product["scale"] or "p"]
    return [
        replace(band, unit=scale) if scale and channels_in(band.name) and not band.unit else band
        for band in bands
    ]
