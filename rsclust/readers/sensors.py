"""One table a sensor: what its bands mean, how they are stored, and what its quality layers flag."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import SENTINEL2_MEANINGS, Band
from rsclust.core.block import Status
from rsclust.formats.listing import Member
from rsclust.readers.source import Asset, Flags, Item, Quality

SURFACE, TOP_OF_ATMOSPHERE = "surface reflectance", "top-of-atmosphere reflectance"


class Scale(NamedTuple):
    """A value in `unit` is `stored * scale + offset`."""

    unit: str
    scale: float
    offset: float = 0.0


class Layer(NamedTuple):
    """One band of a quality file. `band_bits` are the bits that concern one meaning alone."""

    flags: Flags
    band: int = 1
    band_bits: Mapping[str, int] = {}


class Sensor(NamedTuple):
    """`meanings` are by band code, in the product's order, and `default` are meanings.

    `optical` and `thermal` hold unless metadata says otherwise. `fill` and `saturated` are stored
    values, and `quality` gives the layers of each quality file by its code in capitals.
    """

    title: str
    meanings: Mapping[str, str]
    default: tuple[str, ...]
    optical: Scale
    quality: Mapping[str, tuple[Layer, ...]]
    thermal: Scale | None = None
    fill: int = 0
    saturated: int | None = None

    def item(
        self,
        name: str,
        files: Mapping[str, Member],
        scales: Mapping[str, Scale] = {},
        copies: Mapping[str, int] = {},
    ) -> Item:
        """The product of band and quality `files`, by their codes in capitals. Some bands have
        `scales` of their own, and some files are coarser `copies` of so many metres."""
        assets, absent = [], []
        for number, (code, meaning) in enumerate(self.meanings.items(), 1):
            if code in files:
                scale = scales.get(code) or self.scale(code)
                band = Band(meaning, number, True, meaning, *scale, alias=code)
                asset = Asset(band, files[code], meaning in self.default, nodata=(self.fill,))
                assets.append(asset._replace(copy_metres=copies.get(code, 0)))
            elif meaning in self.default:
                absent.append(code)
        layers = ((code, layer) for code, own in self.quality.items() for layer in own)
        masks = [Quality(files[code], *layer) for code, layer in layers if code in files]
        return Item(name, assets, masks, title=self.title, absent=absent, saturated=self.saturated)

    def scale(self, code: str) -> Scale:
        is_thermal = self.meanings[code].startswith("thermal")
        return self.thermal if self.thermal and is_thermal else self.optical


def by_values(**reasons: Sequence[int]) -> Flags:
    """Flags for a layer of codes. Each `Status`, by its name, has the codes that mean it."""
    return partial(_flags, np.isin, reasons)


def by_bits(**reasons: Sequence[int | Sequence[int]]) -> Flags:
    """Flags for a layer of bits. A reason holds where one of its bits, or all of a group, is set."""
    return partial(_flags, _has_bits, reasons)


def _flags(
    holds: Callable[..., np.ndarray], reasons: Mapping[str, object], codes: np.ndarray
) -> dict[Status, np.ndarray]:
    return {Status[name.upper()]: holds(codes, listed) for name, listed in reasons.items()}


def _has_bits(codes: np.ndarray, groups: Sequence[int | Sequence[int]]) -> np.ndarray:
    patterns = (sum(1 << bit for bit in np.ravel(group).tolist()) for group in groups)
    return np.any([codes & pattern == pattern for pattern in patterns], axis=0)


# For a band that is 0 wherever its one reason does not hold.
CLOUD_MARKS = by_bits(cloud=range(16))
_SHADOW_MARKS, _SNOW_MARKS = by_bits(shadow=range(16)), by_bits(snow=range(16))
# The "clear" bit is no use: shadow has it set.
_QA_PIXEL = by_bits(nodata=[0], cloud=[1, 2, 3], shadow=[4], snow=[5])
# Bit 9 is a dropped pixel, and bit 11 ground that terrain hides.
_QA_RADSAT = by_bits(saturated=range(9), nodata=[9, 11])
_SCL = by_values(nodata=[0], saturated=[1], shadow=[3], cloud=[8, 9, 10], snow=[11])
# Bit 2 is the rim of cloud or shadow, like Landsat's dilated cloud. Fill has every bit set.
_FMASK = by_bits(nodata=[range(8)], cloud=[1, 2], shadow=[3], snow=[4])
# Bit 1 is an older cloud test, which the other bands of udm2 replace. From bit 2 on, a band's value
# is lost or suspect.
_UDM1 = by_bits(nodata=[0, *range(2, 8)])


def _numbered(meanings: str) -> dict[str, str]:
    return {f"B{number}": meaning for number, meaning in enumerate(meanings.split(), 1)}


# The bands that every mission since Landsat 4 has, so that a model carries over between them.
_SHARED = ("blue", "green", "red", "nir", "swir1", "swir2")
LANDSAT_KELVIN = Scale("kelvin", 0.00341802, 149.0)


def _landsat(title: str, meanings: str, default: tuple[str, ...], **unread_bits: int) -> Sensor:
    """The scales are those of Collection 2 Level-2; Level-1 has its own in each MTL."""
    bits = {meaning: 1 << bit for bit, meaning in enumerate(meanings.split()[:9])} | unread_bits
    quality = {"QA_PIXEL": (Layer(_QA_PIXEL),), "QA_RADSAT": (Layer(_QA_RADSAT, 1, bits),)}
    optical = Scale(SURFACE, 2.75e-5, -0.2)
    return Sensor(title, _numbered(meanings), default, optical, quality, LANDSAT_KELVIN)


OLI = _landsat(
    "Landsat OLI", "coastal blue green red nir swir1 swir2 pan cirrus thermal thermal2", _SHARED
)
TM = _landsat(
    "Landsat TM", "blue green red nir swir1 thermal swir2 pan", _SHARED, high_gain_thermal=1 << 8
)
MSS = _landsat("Landsat MSS", "green red rededge2 nir", ("green", "red", "rededge2", "nir"))

SENTINEL2 = Sensor(
    "Sentinel-2",
    SENTINEL2_MEANINGS,
    (*_SHARED, "rededge1", "rededge2", "rededge3", "nir08"),
    Scale(SURFACE, 1e-4),
    {
        "SCL": (Layer(_SCL),),
        "MSK_CLASSI": (Layer(CLOUD_MARKS), Layer(CLOUD_MARKS, 2), Layer(_SNOW_MARKS, 3)),
    },
    saturated=65535,
)

HLS_L30 = Sensor(
    "HLS L30",
    {f"B{int(code[1:]):02}": meaning for code, meaning in OLI.meanings.items() if meaning != "pan"},
    _SHARED,
    Scale(SURFACE, 1e-4),
    {"FMASK": (Layer(_FMASK),)},
    thermal=Scale("kelvin", 0.01, 273.15),  # Stored in hundredths of a degree Celsius.
    fill=-9999,
)
# HLS adjusts B8A, not B08, to match Landsat's near infrared.
HLS_S30 = HLS_L30._replace(
    title="HLS S30", meanings=SENTINEL2_MEANINGS | {"B08": "nirbroad", "B8A": "nir"}, thermal=None
)


def _planetscope(meanings: str) -> Sensor:
    # Bands 4 and 5 of udm2 are light and heavy haze, which count as cloud, as cirrus does elsewhere.
    marks = map(Layer, (_SNOW_MARKS, _SHADOW_MARKS, *[CLOUD_MARKS] * 3), range(2, 7))
    bits = {"blue": 4, "green": 8, "red": 16, "rededge1": 32, "nir": 64}
    bits |= dict.fromkeys(("coastal", "green1", "yellow"), 128)
    quality = {"UDM2": (*marks, Layer(_UDM1, 8, bits))}
    default = tuple(meanings.split())
    return Sensor("PlanetScope", _numbered(meanings), default, Scale(SURFACE, 1e-4), quality)


_EIGHT_BANDS = "coastal blue green1 green yellow red rededge1 nir"
PLANETSCOPE = {4: _planetscope("blue green red nir"), 8: _planetscope(_EIGHT_BANDS)}


def landsat_sensor(identity: str) -> Sensor:
    """The sensor of a product or scene id, such as `LC08_...` or `LT5...`."""
    if identity[1] == "M":
        return MSS
    return OLI if identity[2:].lstrip("0").startswith(("8", "9")) else TM
