"""Products whose file names tell everything: HLS, Landsat ARD and PlanetScope."""

import re
from collections.abc import Sequence
from contextlib import closing
from pathlib import PurePosixPath
from typing import NamedTuple

from rsclust.core.dates import date_in, parse_date
from rsclust.core.errors import UnclearError, UnsuitableError
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers import sensors
from rsclust.readers.landsat import UNREAD
from rsclust.readers.product import ProductSource, by_stem
from rsclust.readers.sensors import HLS_L30, HLS_S30, OLI, TM, Scale, Sensor
from rsclust.readers.source import Item, ReaderOptions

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
    "_toar": Scale(sensors.TOP_OF_ATMOSPHERE, 1e-4),
    "analytic": Scale("radiance", 0.01),
    "composite": Scale("counts", 1.0),
}


class Naming(NamedTuple):
    """A file's name is the product's `stem`, a separator, its own code and an extension.

    The one group of `stem` is the date, and that of `band` the sensor's code.
    `quality` are the quality files' codes as spelled, and `unread` matches the other layers.
    """

    title: str
    sensor: Sensor
    stem: str
    band: str
    quality: tuple[str, ...]
    unread: str

    def name(self, *codes: str) -> str:
        """The pattern of the whole name of a file with one of these codes."""
        return rf"({self.stem})[._](?:{'|'.join(codes)})\.\w+"


def _hls(kind: str, sensor: Sensor) -> Naming:
    stem = rf"HLS\.{kind}\.T\d\d[A-Z]{{3}}\.(\d{{7}})T\d{{6}}\.v2\.\d"
    return Naming(sensor.title, sensor, stem, r"(B\d[\dA])", ("Fmask",), "[SV][AZ]A")


def _ard(missions: str, sensor: Sensor) -> Naming:
    stem = rf"L[COTE]0[{missions}]_(?:CU|AK|HI)_\d{{6}}_(\d{{8}})_\d{{8}}_02"
    unread = rf"(?:TOA|BT)_B\d\d?|QA_LINEAGE|{UNREAD}"
    return Naming("Landsat ARD", sensor, stem, r"S[RT]_(B\d\d?)", tuple(sensor.quality), unread)


NAMINGS = (_hls("L30", HLS_L30), _hls("S30", HLS_S30), _ard("89", OLI), _ard("457", TM))


def _any_of(names: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"(?i)(?=.*\.tiff?$)(?:{'|'.join(names)})")


class LaidOut(ProductSource, frozen=True):
    title = "an HLS or ARD product"
    band_file = _any_of([naming.name(naming.band) for naming in NAMINGS])
    other_file = _any_of([naming.name(*naming.quality, naming.unread) for naming in NAMINGS])

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        def stem_of(name: str) -> str | None:
            match = cls.band_file.fullmatch(name) or cls.other_file.fullmatch(name)
            return next(filter(None, match.groups())) if match else None

        return by_stem(members, stem_of, cls.band_file)

    @property
    def _stem(self) -> str:
        return self.key.rpartition("/")[2]

    def _naming(self) -> tuple[Naming, str]:
        """And the date in the product's name."""
        matches = ((each, re.fullmatch(each.stem, self._stem, re.I)) for each in NAMINGS)
        return next((naming, match[1]) for naming, match in matches if match)

    def companions(self, url: str) -> list[list[str]]:
        start, extension = url[: url.rindex(self._stem) + len(self._stem) + 1], url.split(".")[-1]
        return [[f"{start}{code}.{extension}"] for code in self._naming()[0].quality]

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        (naming, day_text), stem = self._naming(), self._stem
        sensor, files = naming.sensor, {}
        for member in members:
            code = member.place.stem[len(stem) + 1 :].upper()
            files[match[1] if (match := re.fullmatch(naming.band, code)) else code] = member
        if not (item := sensor.item(stem, files)).assets:
            raise UnsuitableError(f"{stem} has no band of {sensor.title}; check its file names.")
        if not (day := parse_date(day_text)):
            raise UnsuitableError(f"{stem} has no usable date in its name; check its file names.")
        return item._replace(files=[m.container for m in members], day=day, title=naming.title)


def meaning_in_name(name: str) -> str | None:
    """The meaning of a band file that kept its product's name, as in `HLS.L30.....B05_clip.tif`."""
    for naming in NAMINGS:
        if match := re.search(rf"(?i){naming.stem}[._]{naming.band}(?!\d)", name):
            return naming.sensor.meanings.get(match[2].upper())
    return None


class PlanetScope(ProductSource, frozen=True):
    title = "a PlanetScope scene"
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
            sensor = sensors.PLANETSCOPE.get(file.count)
        if sensor is None:
            raise UnclearError(
                f"{name} has {file.count} bands, not PlanetScope's 4 or 8; say what they are with "
                "--band-names."
            )
        kind = "composite" if "composite" in name.lower() else name.lower()
        scale = next(scale for mark, scale in _SCALES.items() if mark in kind)
        files = dict.fromkeys(sensor.meanings, image) | (
            {"UDM2": members[1]} if members[1:] else {}
        )
        item = sensor._replace(optical=scale or sensor.optical).item(name, files)
        assets = [asset._replace(number=asset.band.number) for asset in item.assets]
        return item._replace(assets=assets, files=[m.container for m in members], day=date_in(name))


def _mask_of(image: str) -> str:
    folder, slash, name = image.rpartition("/")
    if "_3B_" in name.upper():
        name = re.sub(r"(?i)_(SR|8b|harmonized|toar)(?=[_.])", "", name)
    return folder + slash + re.sub(r"(?i)_AnalyticMS|(?<=composite)(?!.*composite)", "_udm2", name)
