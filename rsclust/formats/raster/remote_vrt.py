"""The rasters that a VRT on a server names, none of which may be on this machine."""

import re
from xml.etree.ElementTree import Element

from rsclust.core.errors import InputError
from rsclust.core.urls import address
from rsclust.core.wording import without_secrets

# Stricter than `is_remote`, for which a URL anywhere in the name is enough.
_ON_A_SERVER = re.compile(
    r'((NETCDF|HDF5):")?(/vsi(zip|tar|gzip)/)?'
    r"((/vsicurl(_streaming)?/)?(https?|ftp)://|/vsi(s3|gs|az|adls|oss|swift)(_streaming)?/)"
)
_PLAIN_RELATIVE = re.compile(r"[^\s/\\:<][^:<]*")


def remote_sources(root: Element, path: str) -> list[str]:
    """The rasters of its bands, masks and overviews. `root` is the XML as GDAL writes it."""
    folder, found = path.partition("?")[0].rpartition("/")[0], []
    headerless = root.findall(".//VRTRasterBand[@subClass='VRTRawRasterBand']/SourceFilename")
    for element in (*root.iter("SourceFilename"), *root.iter("SourceDataset")):
        name = element.text or ""
        beside = element.get("relativeToVRT") == "1" and _PLAIN_RELATIVE.fullmatch(name)
        if not (beside or _ON_A_SERVER.match(name)):
            shown = " ".join(without_secrets(name).partition("?")[0].split())
            raise InputError(
                f"{address(path)} is remote, but points at {shown}, which is no URL; download the "
                "VRT if you trust it."
            )
        if element not in headerless:
            found.append(f"{folder}/{name}" if beside else name)
    return list(dict.fromkeys(found))
