"""STAC Items of any other sensor, such as Sentinel-1 or MODIS: each asset is a plain raster."""

import math
import re

from msgspec.structs import replace

from rsclust.core.backscatter import channels_in
from rsclust.core.bands import Band, meaning_of
from rsclust.core.errors import UnsuitableError
from rsclust.core.urls import address
from rsclust.formats.raster.file import fetch_headers
from rsclust.formats.remote.access import Json, choose_href, resolve, user_settings
from rsclust.readers.rasters import describe_raster
from rsclust.readers.source import Asset, Item, ReaderOptions
from rsclust.readers.stac.product import stated, stated_number, time_of

_PICTURES = {"thumbnail", "overview", "visual", "browse", "metadata"}
_RASTER = re.compile(r"(?i)image/(tiff|jp2|vnd\.stac\.geotiff)|\.(tiff?|jp2|vrt)$")


def describe_plain(item: Json, base: str, options: ReaderOptions) -> Item:
    name, properties, settings = item["id"], item["properties"], user_settings()
    rasters = {key: own for key, own in sorted(item["assets"].items()) if _is_raster(own)}
    # An image in true colour is a preview only beside other rasters.
    data = {k: a for k, a in rasters.items() if _PICTURES.isdisjoint([k, *a.get("roles", ())])}
    if not (data := data or {key: own for key, own in rasters.items() if key == "visual"}):
        raise UnsuitableError(
            f"The STAC Item {name} has no GeoTIFF or JPEG 2000 asset; give its assets' addresses "
            "as plain rasters."
        )
    paths = [resolve(choose_href(own, properties, settings, name), base) for own in data.values()]
    fetch_headers(paths)
    # Planetary Computer's backscatter is in power, which only its collection's description says.
    unit = "power" if item.get("collection") == "sentinel-1-rtc" else None
    assets = []
    for (key, own), path in zip(data.items(), paths, strict=True):
        found = describe_raster(path, options).assets
        assets += [_as_stated(asset, key, own, len(found), unit) for asset in found]
    return Item(name, assets, files=paths, day=(time := time_of(item)).date(), time=time)


def _is_raster(asset: Json) -> bool:
    return any(_RASTER.search(text) for text in (asset.get("type") or "", address(asset["href"])))


def _as_stated(asset: Asset, key: str, own: Json, count: int, unit: str | None) -> Asset:
    """What the Item says of a band holds, and its file says the rest."""
    band, position = asset.band, asset.number - 1
    common = stated(own, "common_name", position, "eo")
    name = key if count == 1 else stated(own, "name", position, "eo") or band.name
    named = Band.declared(str(name or f"{key}_{asset.number}"))
    scale, offset = (stated_number(own, field, position) for field in ("scale", "offset"))
    nodata = stated(own, "nodata", position)
    band = replace(
        band,
        name=named.name,
        named=True,
        meaning=named.meaning or meaning_of(str(common)) or band.meaning,
        unit=band.unit or (unit if channels_in(named.name) else None),
        scale=scale or band.scale,
        offset=band.offset if offset is None else offset,
    )
    is_number = isinstance(nodata, int | float) and math.isfinite(nodata)
    return asset._replace(band=band, nodata=(nodata,) * is_number)
