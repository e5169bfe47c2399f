"""Where a STAC asset is read from: the choice among its addresses, and signing the chosen one."""

import os
import re
import threading
from collections.abc import Collection, Mapping
from importlib import import_module
from typing import Any
from urllib.parse import urljoin, urlsplit

from rsclust.core.errors import (
    DeniedError,
    InstallError,
    UnsuitableError,
    remote_failure,
)
from rsclust.core.urls import address, is_remote
from rsclust.formats.raster.gdal import user_option

Json = Mapping[str, Any]

_URL = re.compile(r"(?i)(https?|s3|gs|az)://")
# Items do not always say what their storage asks for.
_REQUESTER_PAYS = re.compile(r"s3://(usgs-landsat|sentinel-s2-l1c|sentinel-s2-l2a)/")
_OWN_ENDPOINT = re.compile(r"(?i)s3://eodata/")
_LOGIN = re.compile(r"https://(landsatlook\.usgs\.gov|[\w.-]+\.earthdatacloud\.nasa\.gov)/")
# Its accounts for Sentinel-2, Landsat and HLS. Other Azure storage is not its to sign.
PLANETARY_COMPUTER = re.compile(
    r"https://(sentinel2l2a01|landsateuwest|hls2euwest)\.blob\.core\.windows\.net/"
)
_PAYER, _ENDPOINT = "AWS_REQUEST_PAYER", "AWS_S3_ENDPOINT"
# Its downloads cannot be read in parts.
_WHOLE_FILES_ONLY = re.compile(r"https://(zipper|download)\.dataspace\.copernicus\.eu/odata/")
_COPERNICUS = (
    f"give its S3 keys, and set {_ENDPOINT}=eodata.dataspace.copernicus.eu and "
    "AWS_VIRTUAL_HOSTING=FALSE"
)
_signing = threading.Lock()  # Else every thread would fetch a token of its own.


def from_extra(module: str, needed_by: str) -> Any:
    try:
        return import_module(module)
    except ImportError:
        raise InstallError(
            f"{address(needed_by)} needs the extra rsclust[stac]; add it with: pip install pystac "
            "pystac-client planetary-computer."
        ) from None


def user_settings() -> set[str]:
    """Those of GDAL's settings that open a kind of storage, and that the user has made."""
    return {name for name in (_PAYER, _ENDPOINT) if user_option(name)}


def choose_href(asset: Json, properties: Json, settings: Collection[str], name: str) -> str:
    """An open address, else a bucket that the user has set up, else one that may want a login."""
    usable: list[tuple[int, str]] = []
    refusals = []
    # An alternate on disk is a path on the catalogue's own machines.
    others = (other for other in asset.get("alternate", {}).values() if _URL.match(other["href"]))
    for option in (asset, *others):
        href = option["href"]
        if _WHOLE_FILES_ONLY.match(href):
            refusals.append(f"{name} is in the Copernicus Data Space; {_COPERNICUS}.")
        elif not href.lower().startswith("s3://"):
            usable.append((2 if option.get("auth:refs") or _LOGIN.match(href) else 0, href))
        elif (pays := _requester_pays(option, properties)) and _PAYER not in settings:
            refusals.append(
                f"{name} is in a bucket whose reader pays; to accept the charge, give your AWS "
                f"keys and set {_PAYER}=requester."
            )
        elif (own := bool(_OWN_ENDPOINT.match(href))) and _ENDPOINT not in settings:
            refusals.append(f"{name} is in the Copernicus Data Space; {_COPERNICUS}.")
        else:
            usable.append((1 if pays or own else 3, href))
    if not usable:
        raise DeniedError(refusals[0])
    return min(usable, key=lambda pair: pair[0])[1]


def _requester_pays(option: Json, properties: Json) -> bool:
    """An asset that lies in several stores is free if one of them is."""
    schemes = properties.get("storage:schemes", {})
    stores = [schemes.get(ref, {}).get("requester_pays") for ref in option.get("storage:refs", ())]
    return bool(
        option.get("storage:requester_pays", properties.get("storage:requester_pays"))
        or (stores and all(stores))
        or _REQUESTER_PAYS.match(option["href"])
    )


def resolve(href: str, base: str) -> str:
    """The path or URL that an href in the document at `base` stands for."""
    if _URL.match(href):
        # A saved signature has soon expired, so `signed` gets its own.
        return address(href) if PLANETARY_COMPUTER.match(href) else href
    if not is_remote(base):
        from urllib.request import url2pathname  # It brings in a whole HTTP client.

        path = url2pathname(urlsplit(href).path) if href.startswith("file:") else href
        return path if is_remote(path) else os.path.abspath(os.path.join(base, os.pardir, path))
    if base.lower().startswith("http"):
        url = urljoin(base, href)
    else:
        url = f"{address(base).rpartition('/')[0]}/{href.removeprefix('./')}"
    if re.match(r"\s*([/\\~]|[\w+.-]+:)", href) or not is_remote(url):
        raise UnsuitableError(
            f"{address(base)} is remote, but points at {href.partition('?')[0].rpartition('@')[2]}, "
            "which is no URL; download the Item if you trust it."
        )
    return url


def signed(path: str) -> str:
    """The path, with a current token if Planetary Computer wants one. Its package keeps each
    container's token, and fetches another shortly before that expires."""
    if "?" in path or not PLANETARY_COMPUTER.match(path):
        return path
    package = from_extra("planetary_computer", path)
    try:
        with _signing:
            return str(package.sign_url(path))
    except (OSError, ValueError) as error:
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else "no usable answer"
        raise remote_failure(
            f"Planetary Computer gave no token for {path} ({cause}); try again later.", status
        ) from None
