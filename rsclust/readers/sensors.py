"""One table a sensor: what its bands mean, how they are stored, and what its quality layers flag."""

from collections.abc import Collection, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.bands import SENTINEL2_MEANINGS, Band
from rsclust.core.block import Status
from rsclust.formats.listing import Member
from rsclust.readers.source import Asset, Flags, Quality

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

    def band(self, code: str, scale: Scale | None = None) -> Band:
        meaning, number = self.meanings[code], list(self.meanings).index(code) + 1
        usual = self.thermal if self.thermal and meaning.startswith("thermal") else self.optical
        return Band(meaning, number, True, meaning, *(scale or usual), alias=code)

    def asset(self, code: str, file: Member, scale: Scale | None = None, **details: Any) -> Asset:
        band = self.band(code, scale)
        return Asset(band, file, band.meaning in self.default, nodata=(self.fill,), **details)

    def masks(self, files: Mapping[str, Member]) -> list[Quality]:
        """The quality layers among files that are given by their codes in capitals."""
        codes = (code for code in self.quality if code in files)
        return [Quality(files[code], *layer) for code in codes for layer in self.quality[code]]

    def absent(self, codes: Collection[str]) -> list[str]:
        """The codes of the default bands that are not among these."""
        return [c for c, m in self.meanings.items() if m in self.default and c not in codes]


def qa_pixel_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    # The "clear" bit is no use: shadow has it set.
    return {
        Status.NODATA: qa & 1 > 0,
        Status.CLOUD: qa & 0b1110 > 0,
        Status.SHADOW: qa & 0b10000 > 0,
        Status.SNOW: qa & 0b100000 > 0,
    }


def qa_radsat_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    # Bit 9 is a dropped pixel, and bit 11 ground that terrain hides.
    return {Status.SATURATED: qa & 0x1FF > 0, Status.NODATA: qa & 0xA00 > 0}


def scl_flags(scl: np.ndarray) -> dict[Status, np.ndarray]:
    return {
        Status.NODATA: scl == 0,
        Status.SATURATED: scl == 1,
        Status.SHADOW: scl == 3,
        Status.CLOUD: (scl >= 8) & (scl <= 10),
        Status.SNOW: scl == 11,
    }


def fmask_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    # Bit 2 is the rim of cloud or shadow, like Landsat's dilated cloud. Fill has every bit set.
    seen = qa != 255
    return {
        Status.NODATA: ~seen,
        Status.CLOUD: seen & (qa & 0b110 > 0),
        Status.SHADOW: seen & (qa & 0b1000 > 0),
        Status.SNOW: seen & (qa & 0b10000 > 0),
    }


def marked_flags(reason: Status, values: np.ndarray) -> dict[Status, np.ndarray]:
    """For a band that is 0 wherever its one reason does not hold."""
    return {reason: values > 0}


CLOUD_MARKS: Flags = partial(marked_flags, Status.CLOUD)


def udm1_flags(qa: np.ndarray) -> dict[Status, np.ndarray]:
    # Bit 1 is an older cloud test, which the other bands of udm2 replace. From bit 2 on, a band's
    # value is lost or suspect.
    return {Status.NODATA: qa & 0b11111101 > 0}


def _marked(reasons: Mapping[int, Status]) -> tuple[Layer, ...]:
    return tuple(Layer(partial(marked_flags, reason), band) for band, reason in reasons.items())


def _numbered(meanings: str) -> dict[str, str]:
    return {f"B{number}": meaning for number, meaning in enumerate(meanings.split(), 1)}


# The bands that every mission since Landsat 4 has, so that a model carries over between them.
_SHARED = ("blue", "green", "red", "nir", "swir1", "swir2")
LANDSAT_KELVIN = Scale("kelvin", 0.00341802, 149.0)


def _landsat(title: str, meanings: str, default: tuple[str, ...], **unread_bits: int) -> Sensor:
    """The scales are those of Collection 2 Level-2; Level-1 has its own in each MTL."""
    bits = {meaning: 1 << bit for bit, meaning in enumerate(meanings.split()[:9])} | unread_bits
    quality = {
        "QA_PIXEL": (Layer(qa_pixel_flags),),
        "QA_RADSAT": (Layer(qa_radsat_flags, 1, bits),),
    }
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
        "SCL": (Layer(scl_flags),),
        "MSK_CLASSI": _marked({1: Status.CLOUD, 2: Status.CLOUD, 3: Status.SNOW}),
    },
    saturated=65535,
)

HLS_L30 = Sensor(
    "HLS L30",
    {f"B{int(code[1:]):02}": meaning for code, meaning in OLI.meanings.items() if meaning != "pan"},
    _SHARED,
    Scale(SURFACE, 1e-4),
    {"FMASK": (Layer(fmask_flags),)},
    thermal=Scale("kelvin", 0.01, 273.15),  # Stored in hundredths of a degree Celsius.
    fill=-9999,
)
# HLS adjusts B8A, not B08, to match Landsat's near infrared.
HLS_S30 = HLS_L30._replace(
    title="HLS S30", meanings=SENTINEL2_MEANINGS | {"B08": "nirbroad", "B8A": "nir"}, thermal=None
)


def _planetscope(meanings: str) -> Sensor:
    # Bands 4 and 5 of udm2 are light and heavy haze, which count as cloud, as cirrus does elsewhere.
    reasons = {2: Status.SNOW, 3: Status.SHADOW} | dict.fromkeys((4, 5, 6), Status.CLOUD)
    bits = {"blue": 4, "green": 8, "red": 16, "rededge1": 32, "nir": 64}
    bits |= dict.fromkeys(("coastal", "green1", "yellow"), 128)
    quality = {"UDM2": (*_marked(reasons), Layer(udm1_flags, 8, bits))}
    default = tuple(meanings.split())
    return Sensor("PlanetScope", _numbered(meanings), default, Scale(SURFACE, 1e-4), quality)


PLANETSCOPE_4 = _planetscope("blue green red nir")
PLANETSCOPE_8 = _planetscope("coastal blue green1 green yellow red rededge1 nir")


def landsat_sensor(identity: str) -> Sensor:
    """The sensor of a product or scene id, such as `LC08_...` or `LT5...`."""
    if identity[1] == "M":
        return MSS
    return OLI if identity[2:].lstrip("0").startswith(("8", "9")) else TM
