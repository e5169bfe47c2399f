"""The product that a STAC Item describes: its sensor, and which asset holds each band."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from itertools import chain
from typing import Any

from rsclust.core.bands import meaning_of
from rsclust.core.errors import IncompleteError, InputError, OptionError, warning
from rsclust.core.urls import address
from rsclust.formats.crs import user_crs
from rsclust.formats.listing import Member
from rsclust.formats.remote.access import Json, choose_href, resolve, signed, user_settings
from rsclust.readers import sensors
from rsclust.readers.landsat import describe_endings
from rsclust.readers.product import coarser_copy
from rsclust.readers.sensors import HLS_L30, HLS_S30, MSS, SENTINEL2, TM, Scale, Sensor
from rsclust.readers.sentinel2 import with_offset
from rsclust.readers.source import Item, ReaderOptions

_KEY = re.compile(r"(.+?)(?:_(\d\d)M)?(-JP2)?(?:\.TIFF?)?")
_CODE = re.compile(r"(?:(?:S[RT]|OLI|TIRS|E?TM|MSS)_)?B0?(\d\d?|8A)(?:_VCID_1)?")
# Where STAC's common names mean something else than rsclust's.
_LANDSAT_NAMES = {"NIR08": "nir", "LWIR": "thermal", "LWIR11": "thermal", "LWIR12": "thermal2"}
_MSS_NAMES = {"NIR08": "rededge2", "NIR09": "nir"}
_as_wkt = lru_cache(user_crs)
_LANDSAT = sensors.OLI, TM, MSS
_MTL_FORMS = ("MTL.TXT", "MTL.XML", "MTL.JSON", "MTL")


def sensor_of(item: Json) -> Sensor | None:
    """HLS names the platform that its pixels came from, so it is looked for first."""
    properties, name = item["properties"], str(item["id"]).upper()
    keys = ("platform", "eo:platform", "constellation", "instruments")
    platform = " ".join(str(properties.get(key, "")) for key in keys).upper()
    is_sentinel2 = re.search(r"SENTINEL.?2", platform) or re.match(r"S2[A-D]_|HLS\.S30", name)
    if name.startswith("HLS.") or "Fmask" in item["assets"]:
        return HLS_S30 if is_sentinel2 else HLS_L30
    if is_sentinel2:
        return SENTINEL2
    if re.match(r"L[COTEM]0?\d", name):
        return sensors.landsat_sensor(name)
    if mission := re.search(r"LANDSAT.?(\d)", platform):
        return MSS if "MSS" in platform else sensors.landsat_sensor(f"LC0{mission[1]}")
    return None


def is_product(item: Json) -> bool:
    """Whether it has a band of a sensor whose scales and masks are known."""
    sensor = sensor_of(item)
    return bool(
        sensor and _by_code(item["assets"], sensor, None)[0].keys() & sensor.meanings.keys()
    )


def time_of(item: Json) -> datetime:
    properties = item["properties"]
    time = datetime.fromisoformat(properties.get("datetime") or properties["start_datetime"])
    return time.replace(tzinfo=time.tzinfo or UTC)


def crs_of(item: Json) -> str | None:
    with suppress(AttributeError, LookupError, InputError):
        for fields in (item["properties"], *item["assets"].values()):
            if code := fields.get("proj:code") or fields.get("proj:epsg"):
                return _as_wkt(str(code), "")
    return None


def describe_item(item: Json, base: str, options: ReaderOptions) -> Item:
    name, properties, settings = item["id"], item["properties"], user_settings()
    sensor = sensor_of(item)
    assert sensor
    assets, copies = _by_code(item["assets"], sensor, options.resolution)

    def member(asset: Json) -> Member:
        return Member(resolve(choose_href(asset, properties, settings, name), base))

    if sensor is not SENTINEL2 and options.offset is not None:
        raise OptionError(
            f"--offset is for Sentinel-2, and {name} is {sensor.title}; leave it out."
        )
    files = {
        code: member(assets[code]) for code in (*sensor.meanings, *sensor.quality) if code in assets
    }
    if sensor in _LANDSAT and _level(item).startswith("L1"):
        product = _level1(name, files, assets, member)
    else:
        product = _as_stated(item, sensor, assets, files, copies, options.offset)
    return product._replace(day=time_of(item).date(), time=time_of(item))


def _as_stated(
    item: Json,
    sensor: Sensor,
    assets: Mapping[str, Json],
    files: Mapping[str, Member],
    copies: Mapping[str, int],
    asked_offset: float | None,
) -> Item:
    """The product with the scales, offsets and nodata that its assets state."""
    baseline = _baseline_offset(item) if sensor is SENTINEL2 else None
    title, unit = _title_and_unit(item, sensor, "SCL" in assets)
    codes, scales, declared = [c for c in files if c in sensor.meanings], {}, baseline is not None
    for code in codes:
        usual, asset = sensor.scale(code), assets[code]
        own = (
            0.0
            if _offset_removed(item["properties"], files[code])
            else stated_number(asset, "offset")
        )
        declared |= own is not None
        offset = next(value for value in (own, baseline, usual.offset) if value is not None)
        scale = Scale(unit, stated_number(asset, "scale") or usual.scale, offset)
        # Catalogues give HLS's temperatures in degrees Celsius, and rsclust in kelvin.
        scales[code] = usual if usual.unit == "kelvin" else scale
    fill = stated(assets[codes[0]], "nodata")
    fill = int(fill) if isinstance(fill, int | float) and math.isfinite(fill) else sensor.fill
    product = sensor._replace(title=title, fill=fill).item(item["id"], files, scales, copies)
    product = product._replace(files=[file.container for file in files.values()])
    if sensor is not SENTINEL2:
        return product
    product = with_offset(product, asked_offset, declared)
    return _doubting_offset(product, item, files) if asked_offset is None else product


def _title_and_unit(item: Json, sensor: Sensor, has_classes: bool) -> tuple[str, str]:
    if sensor is SENTINEL2 and _level(item) == "L1C" and not has_classes:
        return "Sentinel-2 L1C", sensors.TOP_OF_ATMOSPHERE
    if sensor in _LANDSAT:
        mission = re.match(r"L[COTE]0?(\d)", item["id"])
        return f"{f'Landsat {mission[1]}' if mission else sensor.title} Level-2", sensors.SURFACE
    return "Sentinel-2 L2A" if sensor is SENTINEL2 else sensor.title, sensors.SURFACE


def _by_code(
    assets: Mapping[str, Json], sensor: Sensor, resolution: float | None
) -> tuple[dict[str, Json], dict[str, int]]:
    """Assets by band code, or else by their key in capitals. Of several, the finest GeoTIFF, or a
    band's coarser copy that suits `resolution`. The copies' pixel sizes come second.

    Roles and common names are no guide: both are shared by bands, masks and pictures.
    """
    ranked = sorted(_ranked(assets, sensor), key=lambda entry: entry[0], reverse=True)
    found, copies = {code: asset for _, code, asset in ranked}, {}
    # ESA makes no coarser B08, though some Items list one.
    for code in (found.keys() & sensor.meanings.keys()) - {"B08"} if resolution else ():
        sizes = {
            int(metres or asset.get("gsd") or 0): asset
            for (*_, metres), own, asset in ranked
            if own == code and (metres or asset is found[code])
        }
        if metres := coarser_copy(sizes, resolution):
            found[code], copies[code] = sizes[metres], metres
    return found, copies


def _ranked(
    assets: Mapping[str, Json], sensor: Sensor
) -> Iterator[tuple[tuple[bool, bool, float], str, Json]]:
    """Each asset after its code, and after whether that is a guess, it is JPEG 2000, and its metres."""
    for key, asset in assets.items():
        if not (match := _KEY.fullmatch(key.upper())):
            continue
        code = _code_of(match[1], sensor)
        guessed = code is None
        if guessed and len(bands := asset.get("bands") or asset.get("eo:bands") or []) == 1:
            name = bands[0].get("name") if isinstance(bands[0], dict) else None
            code = _code_of(str(name).upper(), sensor)
        metres = float(match[2] or (guessed and asset.get("gsd")) or 0)
        yield (guessed, bool(match[3]), metres), code or match[1], asset


def _code_of(name: str, sensor: Sensor) -> str | None:
    if numbered := _CODE.fullmatch(name):
        spellings = (f"B{numbered[1]}", f"B0{numbered[1]}")
        return next((code for code in spellings if code in sensor.meanings), None)
    special = {} if sensor is SENTINEL2 else _MSS_NAMES if sensor is MSS else _LANDSAT_NAMES
    meaning = special.get(name) or meaning_of(name)
    return next((code for code, own in sensor.meanings.items() if own == meaning), None)


def stated(asset: Json, name: str, position: int = 0, extension: str = "raster") -> Any:
    """STAC 1.0 has it in `raster:bands`, 1.1 in `bands`, and some catalogues on the asset."""
    lists = (asset.get(key, ())[position : position + 1] for key in (f"{extension}:bands", "bands"))
    for fields in (*chain(*lists), asset):
        for key in (f"{extension}:{name}", name):
            if fields.get(key) is not None:
                return fields[key]
    return None


def stated_number(asset: Json, name: str, position: int = 0) -> float | None:
    if (value := stated(asset, name, position)) is not None and not abs(float(value)) < 1e6:
        raise ValueError(f"its {name} is {value}")
    return None if value is None else float(value)


def _level(item: Json) -> str:
    keys = ("landsat:correction", "s2:product_type", "product:type", "processing:level")
    words = (*(item["properties"].get(key) for key in keys), item["id"], item.get("collection"))
    found = re.search(r"(?:MSI_?L?|(?<![A-Z0-9])L)([12][A-Z]*)", " ".join(map(str, words)).upper())
    return f"L{found[1]}" if found else ""


def _baseline_offset(item: Json) -> float | None:
    """Never from the date, since old scenes are reprocessed."""
    properties = item["properties"]
    keys = ("s2:processing_baseline", "sentinel:processing_baseline", "processing:version")
    names = (properties.get("s2:product_uri"), properties.get("sentinel:product_id"), item["id"])
    found = [re.fullmatch(r"N?(\d\d?)\.\d\d?", str(properties.get(key))) for key in keys]
    found += [re.search(r"_N(\d\d)\d\d_", str(name)) for name in names]
    return next((-0.1 if int(match[1]) >= 4 else 0.0 for match in found if match), None)


def _offset_removed(properties: Json, file: Member) -> bool:
    """Earth Search removes it from its own GeoTIFFs, and yet may declare it."""
    said = any(properties.get(f"{key}:boa_offset_applied") for key in ("earthsearch", "sentinel"))
    return said and not address(file.container).lower().endswith(".jp2")


def _doubting_offset(product: Item, item: Json, files: Mapping[str, Member]) -> Item:
    """Earth Search's older collection often denies, wrongly, that it removed it from a GeoTIFF."""
    shifted = (files[str(band.alias)] for band in product.bands if band.offset)
    places = (address(file.container).lower() for file in shifted)
    flagged = any(key.endswith(":boa_offset_applied") for key in item["properties"])
    older = (place for place in places if flagged or "/sentinel-s2-l2a-cogs/" in place)
    if item.get("collection") == "sentinel-2-c1-l2a" or all(p.endswith(".jp2") for p in older):
        return product
    doubt = (
        f"The offset was applied to {product.name}, but Earth Search's sentinel-2-l2a may have removed "
        "it without saying so; search sentinel-2-c1-l2a instead, or give --offset 0 or -1000."
    )
    return product._replace(notes=[*product.notes, warning(doubt, "offset-doubtful")])


def _level1(
    name: str, files: Mapping[str, Member], assets: Json, member: Callable[[Json], Member]
) -> Item:
    """The Item scales to radiance, and only the MTL to reflectance."""
    if not (form := next((form for form in _MTL_FORMS if form in assets), None)):
        raise IncompleteError(
            f"The STAC Item {name} is Landsat Level-1 but has no MTL asset; search again with all "
            "its assets."
        )
    # Landsat 7 has two thermal gains, and its MTL names the low one so.
    names = {"B6": "B6_VCID_1"} if name.startswith("LE") else {}
    endings = {f"{names.get(code, code)}.TIF": file for code, file in files.items()}
    endings |= {"BQA.TIF": member(assets["BQA"])} if "BQA" in assets else {}
    return describe_endings(
        name, endings | {"MTL.TXT": Member(signed(member(assets[form]).container))}
    )
