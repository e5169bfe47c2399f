"""Landsat 4 to 9 products: Collection 2 at both levels, Collection 1, and earlier Level 1."""

import math
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime

from rsclust.core.errors import (
    BrokenFileError,
    IncompleteError,
    UnsuitableError,
    warning,
)
from rsclust.formats.listing import Member
from rsclust.readers import sensors
from rsclust.readers.product import ProductSource, by_stem
from rsclust.readers.sensors import OLI, TM, Layer, Scale, by_bits, landsat_sensor
from rsclust.readers.source import Item, ReaderOptions

PRODUCT_ID = r"L[COTEM]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_0\d_(?:T1|T2|RT)"
_SCENE_ID = r"L[COTEM][4-9]\d{13}[A-Z]{3}\d\d"
_FILE = re.compile(rf"(?i)({PRODUCT_ID}|{_SCENE_ID})_.*\.(?:tiff?|txt|xml|json)")
_COLLECTION_2 = rf"(?i)(?=.{{34}}_02_){PRODUCT_ID}_"
_METADATA = re.compile(r"(?i)(.+)_MTL\.(txt|xml|json)")
_BAND = re.compile(r"(?i)(?:(SR|ST)_)?B(?:AND)?(\d+)(_VCID_1)?\.tiff?")
# A map that was named after its product is not a second product.
_TELLING = re.compile(rf"(?i).*_(MTL\.\w+|{_BAND.pattern.removeprefix('(?i)')})")
UNREAD = (
    "[SV][AZ]A|SR_(?:QA_AEROSOL|ATMOS_OPACITY|CLOUD_QA)|ST_(?:QA|[TUD]RAD|ATRAN|EMIS|EMSD|CDIST)"
)
_LAST_WORDS = ("END", "METADATA_FILE", "METADATA_FILE>", "}")

# The quality layers before Collection 2. Two bits that are both set mean high confidence.
_PIXEL_QA = by_bits(nodata=[0, 10], cloud=[5, (8, 9)], shadow=[3], snow=[4])
_BQA = by_bits(
    nodata=[0, 1], saturated=[2, 3], cloud=[4, (11, 12)], shadow=[(7, 8)], snow=[(9, 10)]
)
_FIRST_BQA = by_bits(nodata=[0, 1, 2], cloud=[(14, 15), (12, 13)], snow=[(10, 11)])

# Solar irradiance by band (Chander, Markham and Helder 2009), for metadata that gives only radiance.
_IRRADIANCE = {
    4: {1: 1983, 2: 1795, 3: 1539, 4: 1028, 5: 219.8, 7: 83.49},
    5: {1: 1983, 2: 1796, 3: 1536, 4: 1031, 5: 220.0, 7: 83.44},
    7: {1: 1997, 2: 1812, 3: 1533, 4: 1039, 5: 230.8, 7: 84.90, 8: 1362},
}


class Landsat(ProductSource, frozen=True):
    title = "a Landsat product"
    metadata_file = _METADATA
    band_file = re.compile(_COLLECTION_2 + r"(S[RT]_)?B\d\d?(_VCID_1)?\.tiff?")
    other_file = re.compile(_COLLECTION_2 + rf"(B6_VCID_2|QA_(PIXEL|RADSAT)|{UNREAD})\.tiff?")

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        stems = {match[1] for m in members if (match := _METADATA.fullmatch(m.place.name))}
        renamed = [stem for stem in stems if not _FILE.fullmatch(f"{stem}_MTL.txt")]

        def stem_of(name: str) -> str | None:
            if match := _FILE.fullmatch(name):
                return match[1]
            return next((stem for stem in renamed if name.startswith(f"{stem}_")), None)

        return by_stem(members, stem_of, _TELLING)

    @classmethod
    def may_be_plain(cls, file: str, batch: bool) -> bool:
        return False

    def companions(self, url: str) -> list[list[str]]:
        stem = f"{url.rpartition('/')[0]}/{self.key.rpartition('/')[2]}"
        metadata = [f"{stem}_MTL.{form}" for form in ("txt", "xml", "json")]
        return [metadata, *([f"{stem}_{code}.TIF"] for code in OLI.quality)]

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        start = len(self.key.rpartition("/")[2]) + 1
        return describe_endings(self.key, {m.place.name[start:].upper(): m for m in members})


def meaning_in_name(name: str) -> str | None:
    """The meaning of a band file that kept its product's name, as in `LC08_..._B4_clip.tif`."""
    match = re.search(rf"(?i)({PRODUCT_ID}|{_SCENE_ID})_(?:S[RT]_)?B(?:AND)?(\d\d?)(?!\d)", name)
    return landsat_sensor(match[1].upper()).meanings.get(f"B{int(match[2])}") if match else None


class _Metadata:
    """Values by key from an MTL in any of its three forms, which all keep the same order.

    Without one, the name of the product at `place` tells what it can.
    """

    def __init__(self, member: Member | None, place: str) -> None:
        self.name, self._text = (str(member.place), member.text()) if member else ("", "")
        if member and not self._text.rstrip("\0\x1a \t\r\n").endswith(_LAST_WORDS):
            raise BrokenFileError(f"{self.name} is truncated or damaged; fetch the file again.")
        stated = self.get("LANDSAT_PRODUCT_ID") or self.get("LANDSAT_SCENE_ID")
        self.identity = (stated or place.rpartition("/")[2]).upper()
        if not (named := re.match(r"L[COTEM]0?([4-9])", self.identity)):
            raise UnsuitableError(
                f"{self.name or place} is not from Landsat 4 to 9; give band files instead."
            )
        self.mission = int(named[1])

    @property
    def day(self) -> date:
        text = self.get("DATE_ACQUIRED") or self.get("ACQUISITION_DATE") or self.identity[17:25]
        with suppress(ValueError):
            return date.fromisoformat(text)
        raise BrokenFileError(f"{self.name or self.identity} gives no usable date; fetch it again.")

    @property
    def time(self) -> datetime | None:
        with suppress(ValueError):
            time = datetime.fromisoformat(f"{self.day}T{self.get('SCENE_CENTER_TIME')}")
            return time.replace(tzinfo=UTC)
        return None

    def get(self, key: str, group: str = "") -> str | None:
        start = self._text.find(group)
        match = re.compile(rf'\b{key}"?\s*[=:>]\s*"?([^"<\s,]*)').search(self._text, max(start, 0))
        return match[1] if match and start >= 0 else None

    def number(self, key: str, group: str = "") -> float | None:
        if (text := self.get(key, group)) is None:
            return None
        if not re.fullmatch(r"[-+]?\d{1,9}(\.\d{0,20})?([eE][-+]?0*1?\d)?", text):
            raise BrokenFileError(
                f"{self.name} gives {key} as {text[:20]!r}; fetch the file again."
            )
        return float(text)

    def factors(self, quantity: str, band: str, group: str = "") -> tuple[float, float] | None:
        scale, offset = (
            self.number(f"{quantity}_{kind}_BAND_{band}", group) for kind in ("MULT", "ADD")
        )
        return (scale, offset) if scale and offset is not None else None

    def scale(self, name: re.Match[str], meaning: str) -> Scale:
        """The MTL repeats Level-2's keys for Level-1, so they are looked for in their own group."""
        kind, number = name[1], int(name[2])
        if kind == "ST":
            group = "LEVEL2_SURFACE_TEMPERATURE_PARAMETERS"
            given = self.factors("TEMPERATURE", f"ST_B{number}", group)
            return Scale("kelvin", *given) if given else sensors.LANDSAT_KELVIN
        if kind == "SR":
            given = self.factors(
                "REFLECTANCE", str(number), "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS"
            )
            usual = OLI.optical if self.identity[34:38] == "_02_" else Scale(sensors.SURFACE, 1e-4)
            return Scale(sensors.SURFACE, *given) if given else usual
        if not self.name:
            return Scale("counts", 1.0)
        return self._level1_scale(number, f"{number}{name[3] or ''}", meaning)

    def _level1_scale(self, number: int, key: str, meaning: str) -> Scale:
        sun = math.sin(math.radians(self.number("SUN_ELEVATION") or 0))
        radiance = self.factors("RADIANCE", key)
        if sun > 0.01 and not meaning.startswith("thermal"):
            if given := self.factors("REFLECTANCE", key):
                return Scale(sensors.TOP_OF_ATMOSPHERE, given[0] / sun, given[1] / sun)
            irradiance = _IRRADIANCE.get(self.mission, {}).get(number)
            if radiance and irradiance and landsat_sensor(self.identity) is TM:
                day = self.day.timetuple().tm_yday
                distance = 1 - 0.01672 * math.cos(math.radians(0.9856 * (day - 4)))
                factor = math.pi * distance**2 / (irradiance * sun)
                return Scale(sensors.TOP_OF_ATMOSPHERE, radiance[0] * factor, radiance[1] * factor)
        if radiance is None:
            raise BrokenFileError(f"{self.name} has no scale for band {key}; fetch the file again.")
        return Scale("radiance", *radiance)


def describe_endings(place: str, endings: dict[str, Member]) -> Item:
    """The product of files that are given by the ends of their names, such as `B4.TIF`."""
    stem = place.rpartition("/")[2]
    forms = [endings[name] for name in ("MTL.TXT", "MTL.XML", "MTL.JSON") if name in endings]
    mtl = _Metadata(forms[0] if forms else None, place)
    sensor, day = landsat_sensor(mtl.identity), mtl.day
    bands = _band_names(place, endings, mtl)
    surface = any(name[1] for name in bands.values())
    bqa = _BQA if re.fullmatch(PRODUCT_ID, mtl.identity) else _FIRST_BQA
    quality = {"PIXEL_QA": (Layer(_PIXEL_QA),), "BQA": (Layer(bqa),), **sensor.quality}
    files = {code: endings[name[0]] for code, name in bands.items()}
    files |= {code: endings[f"{code}.TIF"] for code in quality if f"{code}.TIF" in endings}
    scales = {code: mtl.scale(name, sensor.meanings[code]) for code, name in bands.items()}
    item = sensor._replace(quality=quality).item(stem, files, scales)
    counts = warning(f"{stem} has no MTL file, so its bands stay raw counts.", "unscaled")
    return item._replace(
        files=[member.container for member in (*forms, *files.values())],
        notes=[] if surface or forms else [counts],
        day=day,
        time=mtl.time,
        title=f"Landsat {mtl.mission} Level-{2 if surface else 1}",
        absent=[sensor.meanings[code] for code in item.absent],
    )


def _band_names(place: str, endings: Iterable[str], mtl: _Metadata) -> dict[str, re.Match[str]]:
    """The endings of band files, by the band's code. Level-2 is taken where both levels are there."""
    names = sorted(filter(None, map(_BAND.fullmatch, endings)), key=lambda name: int(name[2]))
    if not names:
        raise IncompleteError(f"{place} has no band files; put them beside its metadata.")
    names, known = (
        [name for name in names if name[1]] or names,
        landsat_sensor(mtl.identity).meanings,
    )
    if not (bands := {code: name for name in names if (code := f"B{int(name[2])}") in known}):
        raise UnsuitableError(
            f"{place} has no band of Landsat {mtl.mission}; check its file names."
        )
    return bands
