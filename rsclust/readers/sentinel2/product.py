"""Sentinel-2 L1C and L2A products: SAFE folders and zips, and the layouts of the cloud buckets."""

import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from datetime import date
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from rsclust.core.bands import meaning_of, only_sentinel2_has
from rsclust.core.dates import date_in
from rsclust.core.errors import InputError
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers.product import ProductSource, coarser_copy
from rsclust.readers.sensors import SENTINEL2, SURFACE, TOP_OF_ATMOSPHERE, Scale
from rsclust.readers.sentinel2.offset import (
    BAND_COUNT,
    factors_in_file,
    factors_in_metadata,
    with_offset,
)
from rsclust.readers.source import Item, ReaderOptions

GRANULE = r"T\d\d[A-Z]{3}_\d{8}T\d{6}"
_CODES = "B0[1-9]|B1[012]|B8A"
# Downloaders of STAC Items name each file after its asset.
_ASSET_KEYS = "coastal|blue|green|red|rededge[123]|nir|nir0[89]|cirrus|swir16|swir22"
_NAME = r"(?i)(?:(?:L2A_)?({granule})_)?({codes})(?:_(\d\d)m)?\.(?:jp2|tiff?)"
_BAND = re.compile(_NAME.format(granule=GRANULE, codes=f"{_CODES}|{_ASSET_KEYS}"))
_UNREAD = "TCI|PVI|L2A_PVI|AOT|WVP|CLD|SNW|visual|preview|cloud|snow"
_IMAGE = re.compile(_NAME.format(granule=GRANULE, codes=f"{_CODES}|{_ASSET_KEYS}|SCL|{_UNREAD}"))
_SAFE_METADATA = re.compile(r"(?i)MTD_MSIL(1C|2A)\.xml")
_METADATA = re.compile(r"(?i:MTD_MSIL(1C|2A)\.xml)|product_metadata\.xml")
_TILE_METADATA = re.compile(r"(granule_)?metadata\.xml")
_CLOUD_RASTER = re.compile(r"(MSK_)?CLASSI_B00\.(jp2|tif)")
_CLOUD_OUTLINES = re.compile(r"MSK_CLOUDS_B00\.gml")
_EXTRAS = (_METADATA, _TILE_METADATA, _CLOUD_RASTER, _CLOUD_OUTLINES)
_EXTRA = re.compile("|".join(p.pattern for p in _EXTRAS) + r"|(tile|product)Info\.json")
_SUBFOLDER = re.compile(r"R\d\dm|qi")
_PRODUCT_NAME = r"(?<![A-Z0-9])S2[A-D]_"
# Earth Search's first collection, which took the offset out of most of its files.
_HARMONISED = re.compile(r"S2[A-D]_\d\d?[A-Z]{3}_\d{8}_\d+_L2A")
# Nothing sensed since was processed without the offset. Earlier scenes exist with and without.
_OFFSET_SINCE = date(2022, 1, 25)
_CODE_OF = {meaning: code for code, meaning in SENTINEL2.meanings.items()}


class _Image(NamedTuple):
    file: Member
    granule: str
    spelled: str
    metres: int

    @property
    def code(self) -> str:
        return _CODE_OF.get(meaning_of(self.spelled) or "", self.spelled.upper())


def _image(member: Member) -> _Image | None:
    if not (match := _IMAGE.fullmatch(member.place.name)):
        return None
    folder = re.fullmatch(r"R(\d\d)m", member.place.parent.name)
    return _Image(member, match[1] or "", match[2], int(match[3] or (folder[1] if folder else 0)))


class Sentinel2(ProductSource, frozen=True):
    title = "a Sentinel-2 product"
    options = (*ProductSource.options, "offset")
    metadata_file = re.compile(rf"{_METADATA.pattern}|{_TILE_METADATA.pattern}|manifest\.safe")
    band_file = _BAND
    other_file = re.compile(rf"{_IMAGE.pattern}|{_EXTRA.pattern}")

    @classmethod
    def owns(cls, folder: Path) -> bool:
        marks = ("MTD_MSIL1C.xml", "MTD_MSIL2A.xml", "R10m", "R20m", "R60m")
        marked = any((folder / mark).exists() for mark in marks)
        return folder.suffix.upper() == ".SAFE" or marked or _is_level1_tile(folder)

    @classmethod
    def surroundings(cls, file: Path) -> tuple[Path, bool]:
        for parent in file.parents[:5]:
            if parent.suffix.upper() == ".SAFE" or any(parent.glob("MTD_MSIL??.xml")):
                return parent, True
        folder = file.parents[bool(_SUBFOLDER.fullmatch(file.parent.name))]
        return folder, cls.owns(folder)

    @classmethod
    def may_be_plain(cls, file: str, batch: bool) -> bool:
        return not batch and not re.search(rf"(?i){GRANULE}", Path(file).name)

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        roots = {m.place.parent for m in members if _SAFE_METADATA.fullmatch(m.place.name)}
        groups: dict[str, list[_Image]] = defaultdict(list)
        extras: dict[PurePosixPath, list[Member]] = defaultdict(list)
        for member in members:
            place, image = member.place, _image(member)
            if not (image or _EXTRA.fullmatch(place.name)):
                continue
            root = next(
                (p for p in place.parents if p in roots or p.suffix.upper() == ".SAFE"),
                place.parents[bool(_SUBFOLDER.fullmatch(place.parent.name))],
            )
            if image:
                loose = image.granule and root.suffix.upper() != ".SAFE"
                groups[str(root / image.granule if loose else root)].append(image)
            else:
                extras[root].append(member)
        found = {}
        for key, images in groups.items():
            place = PurePosixPath(key)
            alone = sum(PurePosixPath(other).parent == place.parent for other in groups) == 1
            beside = extras[place] or (extras[place.parent] if alone and images[0].granule else [])
            if _is_sentinel2(place, images, beside):
                found[key] = [image.file for image in images] + beside
        return found

    def companions(self, url: str) -> list[list[str]]:
        folder, _, name = url.rpartition("/")
        root, moved = re.subn(r"/R\d\dm$", "", folder)
        spelled = "SCL" if re.search(f"(?i){_CODES}", name) else "scl"
        scl = _BAND.sub(lambda m: name[: m.start(2)] + spelled + name[m.end(2) :], name)
        finest = f"{root}/R20m" if moved else root
        classes = [f"{finest}/{re.sub(r'_[0-9]0m', '_20m', scl)}", f"{folder}/{scl}"]
        masks = ("MSK_CLASSI_B00.jp2", "MSK_CLOUDS_B00.gml")
        if safe := re.match(r"(.*_MSIL(1C|2A)_[^/]*\.SAFE)/", url):
            clouds = [f"{root.removesuffix('/IMG_DATA')}/QI_DATA/{mask}" for mask in masks]
            return [[f"{safe[1]}/MTD_MSIL{safe[2]}.xml"], clouds if safe[2] == "1C" else classes]
        clouds = [f"{root}/qi/{mask}" for mask in masks if name.endswith(".jp2") and not moved]
        metadata = ("product_metadata.xml", "metadata.xml", "granule_metadata.xml")
        return [[f"{root}/{each}" for each in metadata], classes + clouds]

    def read(self, members: Sequence[Member], options: ReaderOptions) -> Item:
        return _describe(PurePosixPath(self.key), members, options)


def meaning_in_name(name: str) -> str | None:
    """The meaning of a band file that kept its product's name, as in `T33UVS_..._B04_clip.tif`."""
    match = re.search(rf"(?i)(?:{GRANULE}|{_PRODUCT_NAME}).*(?<=_)({_CODES})(?![a-z0-9])", name)
    return SENTINEL2.meanings[match[1].upper()] if match else None


def _is_level1_tile(folder: Path) -> bool:
    return (folder / "qi").is_dir() and any(folder.glob("B??.jp2"))


def _is_sentinel2(place: PurePosixPath, images: Sequence[_Image], extras: Sequence[Member]) -> bool:
    """Names as short as B04.tif or red.tif might be from any sensor, so more must speak for it."""
    if any(image.granule for image in images) or place.suffix.upper() == ".SAFE":
        return True
    if not (bands := [image for image in images if image.code in SENTINEL2.meanings]):
        return False
    names = {image.spelled.lower() for image in images}
    padded = any(name.startswith("b0") for name in names)
    if (
        {"scl", "rededge3"} & names
        or any(image.metres for image in bands if image.spelled.upper() == image.code)
        or re.search(rf"{_PRODUCT_NAME}[^/]*(/[^/]*)?$|sentinel-s2-l[12]", str(place))
        or any(_names_sentinel2(member) for member in extras)
    ):
        return True
    if not (only_sentinel2_has(names) or (padded and bands[0].file.place.suffix == ".jp2")):
        return False
    with suppress(InputError), closing(open_raster(bands[0].file.gdal_path)) as file:
        return file.count == 1 and file.dtypes[0] != "uint8"
    return True


def _names_sentinel2(extra: Member) -> bool:
    if extra.place.name not in ("metadata.xml", "product_metadata.xml"):
        return True
    with suppress(InputError):
        return bool(re.search(_PRODUCT_NAME, extra.text()))
    return False


def _describe(place: PurePosixPath, members: Sequence[Member], options: ReaderOptions) -> Item:
    def first(pattern: re.Pattern[str]) -> Member | None:
        return next((member for member in members if pattern.fullmatch(member.place.name)), None)

    # AWS numbers the folders of a tile's day from 0.
    name = "/".join(place.parts[-2:]) if place.name.isdigit() else place.name or str(place)
    # A band can come at several resolutions, and the finest is its own.
    images = sorted(filter(None, map(_image, members)), key=lambda image: -image.metres)
    files = {image.code: image.file for image in images}
    if not (codes := [code for code in SENTINEL2.meanings if code in files]):
        raise InputError(f"{place} has no band files; fetch the product again.")
    copies = {}
    for code in codes:
        sizes = {image.metres: image.file for image in images if image.code == code}
        copies[code] = coarser_copy(sizes, options.resolution)
        files[code] = sizes[copies[code] or min(sizes)]
    metadata, offset = first(_METADATA), options.offset
    described = metadata or first(_TILE_METADATA)
    text = described.text() if described else ""
    identity = re.search(r"<(?:TILE_ID|PRODUCT_URI)\b[^>]*>([^<]*)", text)
    paths = [str(member.place) for member in members]
    words = " ".join([identity[1] if identity else "", *paths]).upper()
    if "SCL" in files or images[0].metres or re.search(r"(MSI|MSI_|\d_|S2-)L2A", words):
        level, unit = "L2A", SURFACE
    elif re.search(r"(MSI|MSI_|\d_|S2-)L1C", words):
        level, unit = "L1C", TOP_OF_ATMOSPHERE
    else:
        level, unit = "", "reflectance"
    day = _day(images[0].granule or place.name, text, str(place))

    notes: list[str] = []
    factors = factors_in_metadata(metadata) if metadata else factors_in_file(files[codes[0]])
    if not factors and not _HARMONISED.fullmatch(place.name):
        if baseline := re.search(r"_N(0\d)\.?\d\d(?![A-Z0-9])", words):
            factors = 10_000.0, [-1000.0 if int(baseline[1]) >= 4 else 0.0] * BAND_COUNT
        elif images[0].granule and day and day >= _OFFSET_SINCE:
            factors = 10_000.0, [-1000.0] * BAND_COUNT
            if offset is None:
                notes.append(f"{name} has no metadata; its date implies baseline 04.00 or later.")
    divisor, offsets = factors or (10_000.0, [0.0] * BAND_COUNT)
    assets = [
        SENTINEL2.asset(
            code, files[code], Scale(unit, 1 / divisor, added / divisor), copy_metres=copies[code]
        )
        for code, added in zip(SENTINEL2.meanings, offsets, strict=True)
        if code in files
    ]
    if "SCL" not in files and (mask := first(_CLOUD_RASTER)):
        files["MSK_CLASSI"] = mask
    masks = SENTINEL2.masks(files)
    item = Item(
        name,
        assets,
        masks,
        [member.container for member in members],
        notes,
        day=day,
        title=f"Sentinel-2 {level}".strip(),
        absent=SENTINEL2.absent(codes),
        saturated=SENTINEL2.saturated,
        cloud_outlines=None if masks else first(_CLOUD_OUTLINES),
    )
    return with_offset(item, offset, declared=factors is not None)


def _day(name: str, metadata: str, folder: str) -> date | None:
    stated = re.search(r"<(?:PRODUCT_START|SENSING)_TIME[^>]*>([\d-]{10})", metadata)
    filed = re.search(r"/[A-Z]{2}/(20\d\d/\d\d?/\d\d?)/\d+$", folder)
    texts = name, stated[1] if stated else "", filed[1].replace("/", "-") if filed else ""
    return next(filter(None, map(date_in, texts)), None)
