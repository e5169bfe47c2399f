"""The scale and offset of Sentinel-2 values: what is declared, and what the pixels allow."""

from contextlib import closing
from xml.etree import ElementTree

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from rsclust.core.errors import InputError, warning
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers.product import holds_reflectance
from rsclust.readers.sensors import SENTINEL2
from rsclust.readers.source import Item

BAND_COUNT = len(SENTINEL2.meanings)
# With its offset still in, even the darkest water is stored above this.
_IMPOSSIBLY_DARK = 700
# Atmospheric correction leaves dark water a little below zero, but not this far.
_PLAINLY_NEGATIVE = -0.01
_TELLING_SHARE = 0.05

Factors = tuple[float, list[float]]
"""What stored values are divided by, and what is first added to each band's."""


def factors_in_metadata(member: Member) -> Factors:
    divisor, offsets = 10_000.0, [0.0] * BAND_COUNT
    try:
        for element in ElementTree.fromstring(member.text().lstrip("\ufeff \r\n")).iter():
            tag = element.tag.rpartition("}")[2].removeprefix("L2A_")
            if tag in ("QUANTIFICATION_VALUE", "BOA_QUANTIFICATION_VALUE"):
                divisor = float(element.text or "")
            elif tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET"):
                band = int(element.get("band_id", ""))
                if not 0 <= band < len(offsets):
                    raise ValueError(f"there is no band {band}")
                offsets[band] = float(element.text or "")
        if not (1 <= divisor <= 1e6 and all(abs(offset) <= 65535 for offset in offsets)):
            raise ValueError("its scale is out of range")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(
            f"{member.address} is damaged ({error}); fetch the product again."
        ) from None
    return divisor, offsets


def factors_in_file(image: Member) -> Factors | None:
    with closing(open_raster(image.gdal_path)) as file, file.handle() as dataset:
        scale, offset = dataset.scales[0], dataset.offsets[0]
        if 0 < scale < 1 and np.isfinite(offset):
            return 1 / scale, [offset / scale] * BAND_COUNT
        return (1.0, [0.0] * BAND_COUNT) if holds_reflectance(file) else None


def with_offset(product: Item, offset: float | None, declared: bool = True) -> Item:
    """The product with the user's offset, or without a declared one that its pixels have lost.

    Where nothing is `declared`, the pixels decide whether an offset is worth suggesting.
    """
    red = min(product.assets, key=lambda entry: entry.band.meaning != "red")
    band, notes = red.band, list(product.notes)
    product = product._replace(
        stated_offset=round(band.offset / band.scale) if declared else "none"
    )
    shift = band.offset if offset is None else offset * band.scale
    if shift < 0 or (offset is None and not declared):
        assert isinstance(red.file, Member)
        values = _sample(red.file)
        dark = _share(values < _IMPOSSIBLY_DARK)
        negative = _share(values * band.scale + shift < _PLAINLY_NEGATIVE)
        if offset is None and not declared:
            notes.append(_undeclared(product.name, dark))
        elif offset is None and dark >= _TELLING_SHARE:
            offset = 0.0
            notes.append(
                warning(
                    f"The declared offset of {product.name} would make {dark:.0%} of sampled "
                    f"{band.name} reflectances strongly negative, so it was taken as already "
                    "removed; --offset sets it."
                )
            )
        elif negative >= _TELLING_SHARE:
            notes.append(
                warning(
                    f"The offset makes {negative:.0%} of sampled {band.name} reflectances of "
                    f"{product.name} negative; if it was already removed, give --offset 0."
                )
            )
    if offset is None:
        return product._replace(notes=notes)
    bands = [b._replace(band=replace(b.band, offset=offset * b.band.scale)) for b in product.assets]
    return product._replace(assets=bands, notes=notes)


def _undeclared(name: str, dark: float) -> str:
    # Nothing declared is overruled here, so fewer dark pixels are proof enough.
    if dark >= _TELLING_SHARE / 5:
        return f"{name} has no metadata, and is too dark to hold an offset, so none was applied."
    return warning(
        f"{name} has no metadata, so no offset was applied; ESA's own values of baseline 04.00 or "
        "later need --offset -1000."
    )


def _share(marked: np.ndarray) -> float:
    return float(marked.mean()) if marked.size else 0.0


def _sample(member: Member) -> np.ndarray:
    # Overviews, which JPEG 2000 and COGs have, make a look at the whole tile cheap.
    with closing(open_raster(member.gdal_path)) as file, file.handle() as dataset:
        values = dataset.read(1, out_shape=tuple(min(side, 343) for side in dataset.shape))
    # They also blend fill into the pixels beside it.
    inland = sliding_window_view(np.pad(values > 0, 3, "edge"), (7, 7)).all(axis=(2, 3))
    return values[inland]
