"""PlanetScope scenes: an analytic image of 4 or 8 bands, and its udm2 mask."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePosixPath

from rsclust.core.errors import InputError
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers.product import Product, ProductBand, ProductSource, quality_of
from rsclust.readers.sensors import PLANETSCOPE_4, PLANETSCOPE_8, Scale
from rsclust.settings.shared import Reading

_SCENE = r"(?i)\d{8}_\d{6}_(?:\d\d?_)?[0-9a-f]{4}_3B"
# What Planet's ordering tools add to the names of both files.
_TOOLS = r"(?:_clip|_reproject|_file_format)*\.tiff?"
_IMAGE = re.compile(rf"{_SCENE}_AnalyticMS(?:_SR)?(?:_8b)?(?:_harmonized)?{_TOOLS}")
_MASK = re.compile(rf"{_SCENE}_udm2{_TOOLS}")
_RADIANCE = Scale("radiance", 0.01)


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
            if _IMAGE.fullmatch(member.place.name):
                mask = masks.get(_mask_of(str(member.place)).lower())
                groups[str(member.place)] = [member, mask] if mask else [member]
        return groups

    def companions(self, url: str) -> list[list[str]]:
        return [[_mask_of(url)]]

    def read(self, members: Sequence[Member], reading: Reading) -> Product:
        image, name = members[0], PurePosixPath(self.key).stem
        with closing(open_raster(image.gdal_path)) as file:
            sensor = {4: PLANETSCOPE_4, 8: PLANETSCOPE_8}.get(file.count)
        if sensor is None:
            raise InputError(
                f"{name} has {file.count} bands, not PlanetScope's 4 or 8; say what they are with "
                "--band-names."
            )
        scale = None if "_SR" in name.upper() else _RADIANCE
        bands = [
            ProductBand(sensor.band(code, scale), image, True, number)
            for number, code in enumerate(sensor.meanings, 1)
        ]
        quality = quality_of(sensor, {"UDM2": members[1]} if members[1:] else {})
        date, files = f"{name[:4]}-{name[4:6]}-{name[6:8]}", [m.container for m in members]
        return Product(name, sensor.title, date, bands, quality, files, [], [])


def _mask_of(image: str) -> str:
    return re.sub(r"(?i)_AnalyticMS(_SR)?(_8b)?(_harmonized)?(?=[^/]*$)", "_udm2", image)
