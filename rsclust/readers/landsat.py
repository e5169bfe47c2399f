"""Landsat 4 to 9 products: Collection 2 at both levels, Collection 1, and earlier Level 1."""

import datetime
import math
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from rsclust.core.block import Status
from rsclust.core.errors import InputError, warning
from rsclust.formats.listing import Member
from rsclust.readers.product import ProductSource
from rsclust.readers.sensors import LANDSAT_KELVIN, OLI, TM, Scale, landsat_sensor
from rsclust.readers.source import Item, Quality, ReaderOptions

PRODUCT_ID = r"L[COTEM]0[4-9]_L[12][A-Z]{2}_\d{6}_\d{8}_\d{8}_0\d_(?:T1|T2|RT)"
_SCENE_ID = r"L[COTEM][4-9]\d{13}[A-Z]{3}\d\d"
_FILE = re.compile(rf"(?i)({PRODUCT_ID}|{_SCENE_ID})_.*\.(?:tiff?|txt|xml|json)")
_COLLECTION_2 = rf"(?i)(?=.{{34}}_02_){PRODUCT_ID}_"
_METADATA = re.compile(r"(?i)(.+)_MTL\.(txt|xml|json)")
_BAND = re.compile(r"(?i)(?:(SR|ST)_)?B(?:AND)?(\d+)(_VCID_1)?\.tiff?")
_LAST_WORDS = ("END", "METADATA_FILE", "METADATA_FILE>", "}")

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
    other_file = re.compile(
        _COLLECTION_2
        + r"(B6_VCID_2|QA_(PIXEL|RADSAT)|[SV][AZ]A|SR_(QA_AEROSOL|ATMOS_OPACITY|CLOUD_QA)"
        r"|ST_(QA|[TUD]RAD|ATRAN|EMIS|EMSD|CDIST))\.tiff?"
    )

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        stems = {
            match[1] for member in members if (match := _METADATA.fullmatch(member.place.name))
        }
        renamed = [stem for stem in stems if not _FILE.fullmatch(f"{stem}_MTL.txt")]
        groups: dict[str, list[Member]] = defaultdict(list)
        for member in members:
            name = member.place.name
            match = _FILE.fullmatch(name)
            stem = (
                match[1] if match else next((s for s in renamed if name.startswith(f"{s}_")), None)
            )
            if stem:
                groups[str(member.place.with_name(stem))].append(member)
        # A map that was named after its product is not a second product.
        telling = re.compile(rf"(?i).*_(MTL\.\w+|{_BAND.pattern.removeprefix('(?i)')})")
        return {
            key: group
            for key, group in groups.items()
            if any(telling.fullmatch(member.place.name) for member in group)
        }

    @classmethod
    def may_be_plain(cls, file: str, batch: bool) -> bool:
        return False

    def companions(self, url: str) -> list[list[str]]:
        stem = f"{url.rpartition('/')[0]}/{self.key.rpartition('/')[2]}"
        metadata = [f"{stem}_MTL.{form}" for form in ("txt", "xml", "json")]
        return [metadata, *([f"{stem}_{code}.TIF"] for code in OLI.quality)]

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        return _describe(self.key, members)


def meaning_in_name(name: str) -> str | None:
    """The meaning of a band file that kept its product's name, as in `LC08_..._B4_clip.tif`."""
    match = re.search(rf"(?i)({PRODUCT_ID}|{_SCENE_ID})_(?:S[RT]_)?B(?:AND)?(\d\d?)(?!\d)", name)
    return landsat_sensor(match[1].upper()).meanings.get(f"B{int(match[2])}") if match else None


class _Metadata:
    """Values by key from an MTL in any of its three forms, which all keep the same order."""

    def __init__(self, member: Member | None) -> None:
        self.name, self._text = (str(member.place), member.text()) if member else ("", "")
        if member and not self._text.rstrip("\0\x1a \t\r\n").endswith(_LAST_WORDS):
            raise InputError(f"{self.name} is truncated or damaged; fetch the file again.")

    def get(self, key: str, group: str = "") -> str | None:
        start = self._text.find(group)
        match = re.compile(rf'\b{key}"?\s*[=:>]\s*"?([^"<\s,]*)').search(self._text, max(start, 0))
        return match[1] if match and start >= 0 else None

    def number(self, key: str, group: str = "") -> float | None:
        if (text := self.get(key, group)) is None:
            return None
        if not re.fullmatch(r"[-+]?\d{1,9}(\.\d{0,20})?([eE][-+]?0*1?\d)?", text):
            raise InputError(f"{self.name} gives {key} as {text[:20]!r}; fetch the file again.")
        return float(text)

    def factors(self, quantity: str, band: str, group: str = "") -> tuple[float, float] | None:
        scale, offset = (
            self.number(f"{quantity}_{kind}_BAND_{band}", group) for kind in ("MULT", "ADD")
        )
        return (scale, offset) if scale and offset is not None else None


def _describe(place: str, members: Sequence[Member]) -> Item:
    stem = place.rpartition("/")[2]
    endings = {member.place.name[len(stem) + 1 :].upper(): member for member in members}
    return describe_endings(place, endings)


def describe_endings(place: str, endings: dict[str, Member]) -> Item:
    """The product of files that are given by the ends of their names, such as `B4.TIF`."""
    stem = place.rpartition("/")[2]
    forms = [endings[name] for name in ("MTL.TXT", "MTL.XML", "MTL.JSON") if name in endings]
    mtl = _Metadata(forms[0] if forms else None)
    identity = (mtl.get("LANDSAT_PRODUCT_ID") or mtl.get("LANDSAT_SCENE_ID") or stem).upper()
    if not (named := re.match(r"L([COTEM])0?([4-9])", identity)):
        raise InputError(
            f"{mtl.name or place} is not from Landsat 4 to 9; give band files instead."
        )
    mission, sensor = int(named[2]), landsat_sensor(identity)
    meanings, date = list(sensor.meanings.values()), _date(mtl, identity)
    matches = [
        (match, member) for ending, member in endings.items() if (match := _BAND.fullmatch(ending))
    ]
    surface = any(match[1] for match, _ in matches)
    if not matches:
        raise InputError(f"{place} has no band files; put them beside its metadata.")
    bands = []
    for match, member in sorted(matches, key=lambda pair: int(pair[0][2])):
        if 1 <= (number := int(match[2])) <= len(meanings) and bool(match[1]) == surface:
            meaning = meanings[number - 1]
            if surface:
                unit, (scale, offset) = _level2_scale(mtl, number, match[1], identity)
            elif not mtl.name:
                unit, scale, offset = "counts", 1.0, 0.0
            else:
                key = f"{number}{match[3] or ''}"
                irradiance = _IRRADIANCE.get(mission, {}).get(number) if sensor is TM else None
                unit, (scale, offset) = _level1_scale(mtl, key, meaning, irradiance, date)
            bands.append(sensor.asset(f"B{number}", member, Scale(unit, scale, offset)))
    if not bands:
        raise InputError(f"{place} has no band of Landsat {mission}; check its file names.")
    layers = {
        "PIXEL_QA.TIF": _collection1_surface_flags,
        "BQA.TIF": _collection1_flags if re.fullmatch(PRODUCT_ID, identity) else _first_oli_flags,
    }
    quality = [Quality(endings[name], flags) for name, flags in layers.items() if name in endings]
    counts = warning(f"{stem} has no MTL file, so its bands stay raw counts.")
    notes: list[str] = [] if surface or mtl.name else [counts]
    quality += sensor.masks({name.removesuffix(".TIF"): m for name, m in endings.items()})
    absent = [sensor.meanings[code] for code in sensor.absent([b.band.alias or "" for b in bands])]
    title = f"Landsat {mission} Level-{2 if surface else 1}"
    used = [*forms, *(asset.file for asset in bands), *(layer.file for layer in quality)]
    files = [member.container for member in used if isinstance(member, Member)]
    day, time = datetime.date.fromisoformat(date), None
    with suppress(ValueError):
        time = datetime.datetime.fromisoformat(f"{date}T{mtl.get('SCENE_CENTER_TIME')}")
    time = time and time.replace(tzinfo=datetime.UTC)
    return Item(stem, bands, quality, files, notes, day=day, time=time, title=title, absent=absent)


def _date(mtl: _Metadata, identity: str) -> str:
    text = mtl.get("DATE_ACQUIRED") or mtl.get("ACQUISITION_DATE") or identity[17:25]
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise InputError(f"{mtl.name or identity} gives no usable date; fetch it again.") from None


def _level2_scale(
    mtl: _Metadata, number: int, kind: str, identity: str
) -> tuple[str, tuple[float, float]]:
    """The MTL repeats these keys for Level 1, so they are looked for in their own group."""
    old = identity[34:38] != "_02_"
    if kind == "ST":
        given = mtl.factors("TEMPERATURE", f"ST_B{number}", "LEVEL2_SURFACE_TEMPERATURE_PARAMETERS")
        return "kelvin", given or LANDSAT_KELVIN[1:]
    given = mtl.factors("REFLECTANCE", str(number), "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS")
    return "surface reflectance", given or ((1e-4, 0.0) if old else OLI.optical[1:])


def _level1_scale(
    mtl: _Metadata, key: str, meaning: str, irradiance: float | None, date: str
) -> tuple[str, tuple[float, float]]:
    sun = math.sin(math.radians(mtl.number("SUN_ELEVATION") or 0))
    radiance = mtl.factors("RADIANCE", key)
    if sun > 0.01 and not meaning.startswith("thermal"):
        if given := mtl.factors("REFLECTANCE", key):
            return "top-of-atmosphere reflectance", (given[0] / sun, given[1] / sun)
        if radiance and irradiance:
            day = datetime.date.fromisoformat(date).timetuple().tm_yday
            distance = 1 - 0.01672 * math.cos(math.radians(0.9856 * (day - 4)))
            factor = math.pi * distance**2 / (irradiance * sun)
            return "top-of-atmosphere reflectance", (radiance[0] * factor, radiance[1] * factor)
    if radiance is None:
        raise InputError(f"{mtl.name} has no scale for band {key}; fetch the file again.")
    return "radiance", radiance


def _collection1_surface_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    return {
        Status.NODATA: qa & 0x401 > 0,
        Status.CLOUD: (qa & 0b100000 > 0) | (qa >> 8 & 3 == 3),
        Status.SHADOW: qa & 0b1000 > 0,
        Status.SNOW: qa & 0b10000 > 0,
    }


def _collection1_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    return {
        Status.NODATA: qa & 0b11 > 0,
        Status.SATURATED: qa & 0b1100 > 0,
        Status.CLOUD: (qa & 0b10000 > 0) | (qa >> 11 & 3 == 3),
        Status.SHADOW: qa >> 7 & 3 == 3,
        Status.SNOW: qa >> 9 & 3 == 3,
    }


def _first_oli_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    return {
        Status.NODATA: qa & 0b111 > 0,
        Status.CLOUD: (qa >> 14 == 3) | (qa >> 12 & 3 == 3),
        Status.SNOW: qa >> 10 & 3 == 3,
    }
