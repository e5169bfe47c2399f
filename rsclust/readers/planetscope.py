"""PlanetScope scenes: an analytic image of 4 or 8 bands, and its udm2 mask."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePosixPath

from rsclust.core.dates import date_in
from rsclust.core.errors import InputError
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers.item import Item, ReaderOptions
from rsclust.readers.product import ProductSource
from rsclust.readers.sensors import PLANETSCOPE_4, PLANETSCOPE_8, TOP_OF_ATMOSPHERE, Scale

_SCENE = r"\d{8}_\d{6}_(?:\d\d?_)?[0-9a-f]{4}_3B"
_COMPOSITE = r"(?:.+_)?composite"
# What Planet's ordering tools add to the names of both files.
_TOOLS = r"(?:_clip|_reproject|_file_format)*"
_KIND = r"_AnalyticMS(?:_SR)?(?:_8b)?(?:_harmonized|_toar|_clip|_reproject|_file_format)*"
_IMAGE = re.compile(rf"(?i)(?:{_SCENE}{_KIND}|{_COMPOSITE}{_TOOLS})\.tiff?")
_MASK = re.compile(rf"(?i)(?:{_SCENE}|{_COMPOSITE})_udm2{_TOOLS}\.tiff?")
# A composite's name does not tell what it was made of.
_SCALES = {
    "_sr": None,
    "_toar": Scale(TOP_OF_ATMOSPHERE, 1e-4),
    "analytic": Scale("radiance", 0.01),
    "composite": Scale("counts", 1.0),
}


class PlanetScope(ProductSource, frozen=True):
    title = "a PlanetScope scene"
    metadata_file = re.compile("(?!)")
    band_file = _IMAGE
    other_file = _MASK

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        masks = {str(m.place).lower(): m for m in members if _MASK.fullmatch(m.place.name)}
        groups = {}
        for member in members:
            if _IMAGE.fullmatch(name := member.place.name):
                if mask := masks.get(_mask_of(str(member.place)).lower()):
                    groups[str(member.place)] = [member, mask]
                elif "composite" not in name.lower():  # Only its mask shows that one is Planet's.
                    groups[str(member.place)] = [member]
        return groups

    def companions(self, url: str) -> list[list[str]]:
        return [[_mask_of(url)]]

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        image, name = members[0], PurePosixPath(self.key).stem
        with closing(open_raster(image.gdal_path)) as file:
            sensor = {4: PLANETSCOPE_4, 8: PLANETSCOPE_8}.get(file.count)
        if sensor is None:
            raise InputError(
                f"{name} has {file.count} bands, not PlanetScope's 4 or 8; say what they are with "
                "--band-names."
            )
        kind = "composite" if "composite" in name.lower() else name.lower()
        scale = next(scale for mark, scale in _SCALES.items() if mark in kind)
        assets = [
            sensor.asset(code, image, scale, number=number)
            for number, code in enumerate(sensor.meanings, 1)
        ]
        masks = sensor.masks({"UDM2": members[1]} if members[1:] else {})
        files = [member.container for member in members]
        return Item(name, assets, masks, files, day=date_in(name), title=sensor.title)


def _mask_of(image: str) -> str:
    folder, slash, name = image.rpartition("/")
    name = (
        re.sub(r"(?i)_(SR|8b|harmonized|toar)(?=[_.])", "", name)
        if "_3B_" in name.upper()
        else name
    )
    return folder + slash + re.sub(r"(?i)_AnalyticMS|(?<=composite)(?!.*composite)", "_udm2", name)
