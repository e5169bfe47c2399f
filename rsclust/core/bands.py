"""What a band is, and how users and saved models pick bands out of a scene."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from rsclust.core.errors import BandError, OptionError

MEANINGS = (
    "coastal", "blue", "green", "red", "rededge1", "rededge2", "rededge3", "nir", "nir08",
    "vapour", "cirrus", "swir1", "swir2", "thermal", "thermal2", "pan",
)  # fmt: skip
SENTINEL2_MEANINGS = dict(zip(
    ("B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"),
    MEANINGS, strict=False,
))  # fmt: skip
_SENTINEL2_KEYS = {c.lower().replace("b0", "b"): m for c, m in SENTINEL2_MEANINGS.items()}
_SYNONYMS = {"swir16": "swir1", "swir22": "swir2", "nearinfrared": "nir", "nir09": "vapour"}

Scale = Literal["power", "amplitude", "dB"]


class Band(Struct, frozen=True, omit_defaults=True):
    """One band. Its physical value is `stored * scale + offset`.

    `named` tells a name that the data declares from one made of a file name or a position.
    `number` counts from 1 among all the bands on offer, and `date` among stacked dates.
    `shown` is the colour that the file displays it in, and `alias` a product's own code for it.
    In a model, `fill` holds the undeclared stored values that the fit found to be no data.
    `radar` marks backscatter, with the scale that it came in. It is read as power and measured in dB.
    In a series, `when` names its date or period.
    """

    name: str
    number: int = 1
    named: bool = False
    meaning: str | None = None
    unit: str | None = None
    scale: float = 1.0
    offset: float = 0.0
    date: int = 0
    shown: str | None = None
    alias: str | None = None
    fill: tuple[float, ...] = ()
    radar: Scale | None = None
    when: str | None = None

    @classmethod
    def declared(cls, name: str) -> "Band":
        """A band that its file or catalogue names."""
        return cls(name, named=True, meaning=meaning_of(name))

    @property
    def label(self) -> str:
        if self.when:
            return f"{self.name} {self.when}"
        return f"{self.name} (date {self.date})" if self.date else self.name


POSITION_BANDS = (Band("column"), Band("row"))


@functools.lru_cache(4096)
def name_key(name: str) -> str:
    """A band name without the differences that carry no meaning: B02, b2 and B_2 are one."""
    return re.sub(r"(?<!\d)0+(?=\d)", "", re.sub(r"[\W_]+", "", name.casefold()))


@functools.lru_cache(4096)
def meaning_of(name: str) -> str | None:
    key = _SYNONYMS.get(key := re.sub(r"[\W_]+", "", name.casefold()), key)
    return key if key in MEANINGS else None


def only_sentinel2_has(names: Collection[str]) -> bool:
    """Whether band codes can only be Sentinel-2's. B02 alone cannot: HLS pads its codes too."""
    codes = {key for key in map(name_key, names) if re.fullmatch(r"b\d+a?", key)}
    if codes - _SENTINEL2_KEYS.keys():
        return False
    # Landsat has no B12, and a sensor that simply counts its bands would skip none before B08 or B12.
    skips = "B08" in map(str.upper, names) and not codes & {"b1", "b5", "b6", "b7"}
    return skips or "b8a" in codes or codes & {"b10", "b12"} == {"b12"}


def with_sentinel2_meanings(bands: Sequence[Band]) -> list[Band]:
    """The bands with their meanings, if their names can only be Sentinel-2's."""
    if not only_sentinel2_has([band.name for band in bands]):
        return list(bands)
    return [
        replace(band, meaning=band.meaning or _SENTINEL2_KEYS.get(name_key(band.name)))
        for band in bands
    ]


def first_date(bands: Sequence[Band]) -> tuple[Band, ...]:
    """A stack's bands as one date alone has them. Backscatter of all dates is read together."""
    return tuple(
        band if band.radar else replace(band, date=0)
        for band in bands
        if band.radar or band.date <= 1
    )


def list_names(bands: Sequence[Band]) -> str:
    names = [band.label for band in bands]
    return ", ".join(names if len(names) <= 16 else [*names[:8], "...", *names[-2:]])


def choose_bands(items: Sequence[str], bands: Sequence[Band], scene: str) -> list[int]:
    """The positions that a list such as `1,3-5,nir` picks. A name picks its band on every date."""
    chosen: list[int] = []
    for item in filter(None, items):
        found = _numbered(item, bands) or named_bands(item, bands)
        if not found and len(words := item.split()) > 1:
            found = choose_bands(words, bands, scene)
        if not found:
            codes = ", ".join(band.alias for band in bands if band.alias)
            raise BandError(
                f"{scene} has no band {item!r}: give --bands numbers from "
                f"{codes or f'1 to {len(bands)}'} or names from {list_names(bands)}."
            )
        chosen += found
    if not chosen:
        raise OptionError("--bands is empty: give numbers, ranges or names, such as 1,2,4-6.")
    return chosen


def listed_number(band: Band) -> int | None:
    """The number that picks a band: a product's own, so 11 is B11 whichever files are there."""
    if band.alias is None:
        return band.number
    return int(match[1]) if (match := re.fullmatch(r"B([0-9]{1,2})", band.alias)) else None


def _numbered(item: str, bands: Sequence[Band]) -> list[int]:
    match = re.fullmatch(r"([0-9]{1,6})(?:\s*[-\N{EN DASH}]\s*([0-9]{1,6}))?", item)
    if not match:
        return []
    first, last = int(match[1]), int(match[2] or match[1])
    slots: dict[int | None, int] = {}
    for slot, band in enumerate(bands):
        slots.setdefault(listed_number(band) if band.alias else slot + 1, slot)
    if first > last or first not in slots or last not in slots:
        return []
    return [slots[number] for number in range(first, last + 1) if number in slots]


def named_bands(item: str, bands: Sequence[Band]) -> list[int]:
    key, meaning = name_key(item), meaning_of(item)
    return [
        position
        for position, band in enumerate(bands)
        if (key and not key.isdigit() and key in (name_key(band.name), name_key(band.alias or "")))
        or band.meaning == (meaning or key)
    ]


def match_bands(wanted: Sequence[Band], offered: Sequence[Band], scene: str) -> list[int] | None:
    """Where a model's bands are in a scene, by meaning or name. None if names cannot tell."""
    offered = _explained(offered, wanted)
    # B2 is blue on Landsat 8 and green on Landsat 5, so a meaning goes before a name.
    by_meaning = all(any(band.meaning for band in side) for side in (wanted, offered))
    wanted_keys, offered_keys = (
        [
            ((by_meaning and band.meaning) or name_key(band.alias or band.name), band.date)
            for band in side
        ]
        for side in (wanted, offered)
    )
    if wanted_keys == offered_keys:
        return list(range(len(wanted)))
    if any(offered_keys.count(key) > 1 for key in wanted_keys):
        return None
    missing = [
        band for band, key in zip(wanted, wanted_keys, strict=True) if key not in offered_keys
    ]
    if not missing:
        return [offered_keys.index(key) for key in wanted_keys]
    both_named = all(band.named for band in (*wanted, *offered))
    if both_named or len(missing) < len(wanted):
        raise BandError(
            f"{scene} lacks the model's band {list_names(missing)} (it has {list_names(offered)}); "
            f"add what is missing, or say which bands stand for {list_names(wanted)} with --bands."
        )
    return None


def _explained(offered: Sequence[Band], wanted: Sequence[Band]) -> list[Band]:
    """A name that the scene leaves unexplained means what it meant in the fit."""
    fitted = {band.name: band for band in wanted if not band.alias}
    return [
        replace(b, meaning=own.meaning, date=own.date if own.radar else b.date)
        if not b.meaning and (own := fitted.get(b.name))
        else b
        for b in offered
    ]


def display_bands(bands: Sequence[Band]) -> tuple[int, int, int]:
    """The positions to show as red, green and blue: true colour where the bands allow."""
    meanings = [band.meaning for band in bands]
    names = [name_key(band.name) for band in bands]
    choices: list[tuple[Sequence[str | None], tuple[str, str, str]]] = [
        (meanings, ("red", "green", "blue")),
        (meanings, ("nir", "red", "green")),
        ([band.shown for band in bands], ("red", "green", "blue")),
    ]
    choices += [(names, ("t22", "t33", "t11")), (names, ("c11", "c22", "c11"))]  # Pauli colours
    if "b8" in names or "b8a" in names or "b1" not in names:
        choices.append((names, ("b4", "b3", "b2")))
    for keys, (red, green, blue) in choices:
        if red in keys and green in keys and blue in keys:
            return keys.index(red), keys.index(green), keys.index(blue)
    count = len(bands)
    if count > 30:  # An imaging spectrometer, which starts near 400 nm.
        return count * 14 // 100, count * 8 // 100, count * 4 // 100
    return min(2, count - 1), min(1, count - 1), 0


def infrared_band(bands: Sequence[Band]) -> int | None:
    """The position of the near infrared, or of the band that usually holds it."""
    for keys, key in (
        ([b.meaning for b in bands], "nir"),
        ([name_key(b.name) for b in bands], "b8"),
    ):
        if key in keys:
            return keys.index(key)
    if str(bands[0].unit).startswith("power"):
        return None
    after_red = len(bands) // 4 if len(bands) > 30 else max(display_bands(bands)) + 1
    return after_red if after_red < len(bands) and not bands[after_red].meaning else None
