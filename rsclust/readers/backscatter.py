"""Backscatter as files: one a channel, and the OPERA RTC and HyP3 products made of such."""

import os
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import PurePath

from msgspec.structs import replace

from rsclust.core.backscatter import CHANNEL_WORD, channels_in, scale_in
from rsclust.core.bands import Band, Scale
from rsclust.core.block import Block, Status, flag
from rsclust.core.grid import Window
from rsclust.core.urls import address
from rsclust.core.wording import first_few
from rsclust.features.recipe import Recipe
from rsclust.formats.listing import archive_members, folder_members, is_archive
from rsclust.formats.raster.file import open_raster
from rsclust.scenes.backscatter import reads_backscatter
from rsclust.scenes.clip import placed
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Scene
from rsclust.settings.shared import Reading

_OPERA = r"OPERA_L2_RTC-S1_T[\w-]+?_v\d+\.\d+"
_HYP3 = r"S1[A-D]_\w\w_\d{8}T\d{6}_\w{3}_RTC\d\d_\w_[gs](?P<scale>[pda])\w{4}_[0-9A-F]{4}"
_PRODUCT = re.compile(f"{_OPERA}|{_HYP3}")
_HYP3_SCALES: dict[str, Scale] = {"p": "power", "d": "dB", "a": "amplitude"}
_DATE = re.compile(r"(?<!\d)((?:19|20)\d\d)-?([01]\d)-?([0-3]\d)(?!\d)")
_CHANNEL_ENDINGS = (".tif", ".tiff", ".img", ".vrt")
_OPERA_FILL = 255


def _name(path: str) -> str:
    return PurePath(address(path)).name


def _is_channel(path: str) -> bool:
    name = _name(path)
    return name.lower().endswith(_CHANNEL_ENDINGS) and len(channels_in(name)) == 1


def _product(path: str) -> str | None:
    """The product that a file is part of, as the start of its path."""
    match = _PRODUCT.match(name := _name(path))
    return address(path).removesuffix(name) + match[0] if match else None


def _acquisition(path: str) -> str:
    """What the channel files of one acquisition share: the path without the channel."""
    name = _name(path)
    stem = re.sub(r"([_.-])[_.-]", r"\1", CHANNEL_WORD.sub("", PurePath(name).stem)).strip("_.-")
    return address(path).removesuffix(name) + (stem or "backscatter")


def acquisitions(paths: Sequence[str]) -> dict[str, list[str]]:
    """The channel files among the paths, by acquisition."""
    found = defaultdict(list)
    for path in filter(_is_channel, paths):
        found[_acquisition(path)].append(path)
    return found


def side_layers(paths: Sequence[str]) -> list[str]:
    """Masks, elevation, angles and previews of the products whose channels are among the paths."""
    products = {_product(path) for path in paths if _is_channel(path)} - {None}
    return [path for path in paths if _product(path) in products and not _is_channel(path)]


def channels_inside(path: str) -> list[str]:
    """The channel files that a folder or archive stands for."""
    if is_archive(path):
        members = archive_members(path)
    else:
        members = folder_members(path, False) if os.path.isdir(path) else []
    return [member.gdal_path for member in members if _is_channel(member.gdal_path)]


def in_date_order(paths: Sequence[str]) -> list[str]:
    """The paths, with the channel files sorted among themselves if each is named with a date."""
    dates = {path: _DATE.search(_name(path)) for path in paths if _is_channel(path)}
    known = {path: match.groups() for path, match in dates.items() if match}
    if len(known) < len(dates):
        return list(paths)
    ordered = iter(sorted((path for path in paths if path in known), key=known.__getitem__))
    return [next(ordered) if path in known else path for path in paths]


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


def opera_masks(paths: Sequence[str], given: Sequence[str]) -> list[str]:
    """The masks of these channel files: among the `given` paths, or beside them on disk."""
    known = {address(path): path for path in given}
    products = filter(None, (_product(path) for path in paths if _name(path).startswith("OPERA")))
    masks = dict.fromkeys(f"{product}_mask.tif" for product in products)
    return [known.get(mask, mask) for mask in masks if mask in known or os.path.isfile(mask)]


class PlainFiles:
    """The plain files of one scene, of which `paths` are to be read as bands.

    A folder or archive of channels stands for them, dates go in order, and side layers are kept apart.
    """

    def __init__(self, paths: Sequence[str], reading: Reading, recipe: Recipe | None) -> None:
        self._as_backscatter = reads_backscatter(recipe)
        if self._as_backscatter:
            paths = [file for path in paths for file in channels_inside(path) or [path]]
        self._given = self.paths = paths
        self._beside: list[str] = []
        self.why_no_series: list[str] = []
        if self._as_backscatter and not reading.band_names:
            self._beside = side_layers(paths)
            self.paths = [path for path in paths if path not in self._beside]
            if reading.undated or not reading.dates:  # Listed dates follow the order given.
                self.paths = in_date_order(self.paths)

    def groups(self) -> list[list[str]]:
        """What a composite lays over each other: acquisitions with their masks, or else files."""
        groups = list(acquisitions(self.paths).values())
        if not self._as_backscatter or sum(map(len, groups)) < len(self.paths):
            groups = [[path] for path in self.paths]
        return [
            [*paths, *(mask for mask in opera_masks(paths, self._given) if mask in self._beside)]
            for paths in groups
        ]

    def masked(self, scene: Scene, path_of: Mapping[int, str]) -> Scene:
        """The scene without what its products' masks flag. `path_of` goes by band number."""
        channels = [path_of[band.number] for band in scene.bands if band.radar]
        for mask in opera_masks(channels, self._given):
            scene = OperaMasked(scene, mask)
        return scene

    @property
    def notes(self) -> list[str]:
        masks = opera_masks(self.paths, self._given)
        layers = [_name(path) for path in self._beside if path not in masks]
        left_out = [f"Left out as no backscatter: {first_few(layers)}."] if layers else []
        return left_out + self.why_no_series


class OperaMasked(Scene):
    """A scene without what an OPERA mask flags. Unlike in `--mask`, 0 is good."""

    def __init__(self, scene: Scene, path: str) -> None:
        mask = RasterScene(open_raster(path), [1], [Band("mask")], [[]])
        parts = [scene, placed(mask, scene, average=False)]
        super().__init__(scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, parts)
        self.notes.append("Layover and radar shadow are left out, by OPERA's mask.")

    def read_inside(self, window: Window) -> Block:
        block, codes = self.parts[0].read(window), self.parts[1].read(window).pixels[0]
        flag(block.status, codes == _OPERA_FILL, Status.NODATA)
        flag(block.status, (codes != 0) & (codes != _OPERA_FILL), Status.MASKED)
        return block
