"""Sentinel-2 L1C and L2A products: SAFE folders and zips, and the layouts of the cloud buckets."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from datetime import date
from pathlib import Path, PurePath, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

import numpy as np
from msgspec.structs import replace
from numpy.lib.stride_tricks import sliding_window_view

from rsclust.core.bands import meaning_of, only_sentinel2_has
from rsclust.core.dates import date_in
from rsclust.core.errors import BrokenFileError, IncompleteError, InputError, Note, warning
from rsclust.formats.listing import Member
from rsclust.formats.raster.file import open_raster
from rsclust.readers.product import ProductSource, coarser_copy, holds_reflectance
from rsclust.readers.sensors import SENTINEL2, SURFACE, TOP_OF_ATMOSPHERE, Scale
from rsclust.readers.source import Item, ReaderOptions, StatedOffset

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
# With its offset still in, even the darkest water is stored above this.
_IMPOSSIBLY_DARK = 700
# Atmospheric correction leaves dark water a little below zero, but not this far.
_PLAINLY_NEGATIVE = -0.01
_TELLING_SHARE = 0.05
_SAMPLED_BLOCKS = 2


class _Factors(NamedTuple):
    """What stored values are divided by, and what is first added to them, or to each band's."""

    divisor: float = 10_000.0
    added: float | list[float] = 0.0

    def scales(self, unit: str) -> dict[str, Scale]:
        offsets = (np.broadcast_to(self.added, len(_CODE_OF)) / self.divisor).tolist()
        pairs = zip(SENTINEL2.meanings, offsets, strict=True)
        return {code: Scale(unit, 1 / self.divisor, offset) for code, offset in pairs}


_BY_DATE = _Factors(added=-1000.0)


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
        is_level1_tile = (folder / "qi").is_dir() and any(folder.glob("B??.jp2"))
        return _is_safe(folder) or marked or is_level1_tile

    @classmethod
    def surroundings(cls, file: Path) -> tuple[Path, bool]:
        for parent in file.parents[:5]:
            if _is_safe(parent) or any(parent.glob("MTD_MSIL??.xml")):
                return parent, True
        folder = file.parents[bool(_SUBFOLDER.fullmatch(file.parent.name))]
        return folder, cls.owns(folder)

    @classmethod
    def may_be_plain(cls, file: str, batch: bool) -> bool:
        return not batch and not re.search(rf"(?i){GRANULE}", Path(file).name)

    @classmethod
    def group(cls, members: Sequence[Member]) -> dict[str, list[Member]]:
        roots = {m.place.parent for m in members if _SAFE_METADATA.fullmatch(m.place.name)}
        groups: dict[PurePosixPath, list[_Image]] = defaultdict(list)
        extras: dict[PurePosixPath, list[Member]] = defaultdict(list)
        for member in members:
            if image := _image(member):
                root = _root(member.place, roots)
                groups[root if _is_safe(root) else root / image.granule].append(image)
            elif _EXTRA.fullmatch(member.place.name):
                extras[_root(member.place, roots)].append(member)
        found, siblings = {}, Counter(place.parent for place in groups)
        for place, images in groups.items():
            alone = siblings[place.parent] == 1 and images[0].granule
            beside = extras[place] or (extras[place.parent] if alone else [])
            if _is_sentinel2(place, images, beside):
                found[str(place)] = [image.file for image in images] + beside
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
        place = PurePosixPath(self.key)
        # AWS numbers the folders of a tile's day from 0.
        name = "/".join(place.parts[-2:]) if place.name.isdigit() else place.name or str(place)
        images = sorted(filter(None, map(_image, members)), key=lambda image: -image.metres)
        files, copies = _by_code(images, _first(members, _CLOUD_RASTER), options.resolution)
        if not copies:
            raise IncompleteError(f"{place} has no band files; fetch the product again.")
        metadata = _first(members, _METADATA)
        described = metadata or _first(members, _TILE_METADATA)
        text = described.text() if described else ""
        identity = re.findall(r"<(?:TILE_ID|PRODUCT_URI)\b[^>]*>([^<]*)", text)[:1]
        words = " ".join([*identity, *(str(member.place) for member in members)]).upper()
        title, unit = _level(words, images)
        day = _day(images[0].granule or place.name, text, str(place))
        factors = _in_metadata(metadata) if metadata else _in_file(files[next(iter(copies))])
        if not (factors or _HARMONISED.fullmatch(place.name)):
            factors = _implied(words, images[0], day)
        note = f"{name} has no metadata; its date implies baseline 04.00 or later."
        notes = [Note(note, "offset-assumed")] * (factors is _BY_DATE and options.offset is None)
        item = SENTINEL2.item(name, files, (factors or _Factors()).scales(unit), copies)
        outlines = None if item.masks else _first(members, _CLOUD_OUTLINES)
        used = [member.container for member in members]
        item = item._replace(files=used, notes=notes, day=day, title=title, cloud_outlines=outlines)
        return with_offset(item, options.offset, declared=factors is not None)


def meaning_in_name(name: str) -> str | None:
    """The meaning of a band file that kept its product's name, as in `T33UVS_..._B04_clip.tif`."""
    match = re.search(rf"(?i)(?:{GRANULE}|{_PRODUCT_NAME}).*(?<=_)({_CODES})(?![a-z0-9])", name)
    return SENTINEL2.meanings[match[1].upper()] if match else None


def _is_safe(folder: PurePath) -> bool:
    return folder.suffix.upper() == ".SAFE"


def _root(file: PurePosixPath, known: Collection[PurePosixPath]) -> PurePosixPath:
    above = (folder for folder in file.parents if folder in known or _is_safe(folder))
    return next(above, file.parents[bool(_SUBFOLDER.fullmatch(file.parent.name))])


def _is_sentinel2(place: PurePosixPath, images: Sequence[_Image], extras: Sequence[Member]) -> bool:
    """Names as short as B04.tif or red.tif might be from any sensor, so more must speak for it."""
    if any(image.granule for image in images) or _is_safe(place):
        return True
    names = {image.spelled.lower() for image in images}
    bands = [image for image in images if image.code in SENTINEL2.meanings]
    return bool(bands) and bool(
        {"scl", "rededge3"} & names
        or any(image.metres for image in bands if image.spelled.upper() == image.code)
        or re.search(rf"{_PRODUCT_NAME}[^/]*(/[^/]*)?$|sentinel-s2-l[12]", str(place))
        or any(map(_names_sentinel2, extras))
        or _look_like_its_bands(names, bands[0].file)
    )


def _look_like_its_bands(names: set[str], first: Member) -> bool:
    padded = any(name.startswith("b0") for name in names)
    if not (only_sentinel2_has(names) or (padded and first.place.suffix == ".jp2")):
        return False
    with suppress(InputError), closing(open_raster(first.gdal_path)) as file:
        return file.count == 1 and file.dtypes[0] != "uint8"
    return True


def _names_sentinel2(extra: Member) -> bool:
    if extra.place.name not in ("metadata.xml", "product_metadata.xml"):
        return True
    with suppress(InputError):
        return bool(re.search(_PRODUCT_NAME, extra.text()))
    return False


def _first(members: Sequence[Member], pattern: re.Pattern[str]) -> Member | None:
    return next((member for member in members if pattern.fullmatch(member.place.name)), None)


def _by_code(
    images: Sequence[_Image], clouds: Member | None, resolution: float | None
) -> tuple[dict[str, Member], dict[str, int]]:
    """Of `images` from coarse to fine, the finest or a band's copy that suits the `resolution`.
    Each band's `coarser_copy` comes second."""
    files, copies = {image.code: image.file for image in images}, {}
    for code in filter(files.__contains__, SENTINEL2.meanings):
        sizes = {image.metres: image.file for image in images if image.code == code}
        copies[code] = coarser_copy(sizes, resolution)
        files[code] = sizes[copies[code] or min(sizes)]
    if clouds and "SCL" not in files:
        files["MSK_CLASSI"] = clouds
    return files, copies


def _level(words: str, images: Sequence[_Image]) -> tuple[str, str]:
    """The product's title and unit."""
    has_level2_files = any(image.metres or image.code == "SCL" for image in images)
    if has_level2_files or re.search(r"(MSI|MSI_|\d_|S2-)L2A", words):
        return "Sentinel-2 L2A", SURFACE
    if re.search(r"(MSI|MSI_|\d_|S2-)L1C", words):
        return "Sentinel-2 L1C", TOP_OF_ATMOSPHERE
    return "Sentinel-2", "reflectance"


def _day(name: str, metadata: str, folder: str) -> date | None:
    stated = re.search(r"<(?:PRODUCT_START|SENSING)_TIME[^>]*>([\d-]{10})", metadata)
    filed = re.search(r"/[A-Z]{2}/(20\d\d/\d\d?/\d\d?)/\d+$", folder)
    texts = name, stated[1] if stated else "", filed[1].replace("/", "-") if filed else ""
    return next(filter(None, map(date_in, texts)), None)


def _in_metadata(member: Member) -> _Factors:
    divisor, offsets = 10_000.0, [0.0] * len(_CODE_OF)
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
        damage = f"{member.address} is damaged ({error})"
        raise BrokenFileError(f"{damage}; fetch the product again.") from None
    return _Factors(divisor, offsets)


def _in_file(image: Member) -> _Factors | None:
    with closing(open_raster(image.gdal_path)) as file, file.handle() as dataset:
        scale, offset = dataset.scales[0], dataset.offsets[0]
        if 0 < scale < 1 and np.isfinite(offset):
            return _Factors(1 / scale, offset / scale)
        return _Factors(1.0) if holds_reflectance(file) else None


def _implied(words: str, image: _Image, day: date | None) -> _Factors | None:
    """What a baseline in the product's names implies, or else its date."""
    if baseline := re.search(r"_N(0\d)\.?\d\d(?![A-Z0-9])", words):
        return _Factors(added=-1000.0 if int(baseline[1]) >= 4 else 0.0)
    return _BY_DATE if image.granule and day and day >= _OFFSET_SINCE else None


def with_offset(product: Item, offset: float | None, declared: bool = True) -> Item:
    """The product with the user's offset, or without a declared one that its pixels have lost.

    Where nothing is `declared`, the pixels decide whether an offset is worth suggesting.
    """
    red = min(product.assets, key=lambda entry: entry.band.meaning != "red")
    band, name, notes = red.band, product.name, list(product.notes)
    shift = band.offset if offset is None else offset * band.scale
    if shift < 0 or (offset is None and not declared):
        assert isinstance(red.file, Member)
        values = _sample(red.file)
        count = max(1, values.size)
        dark = np.count_nonzero(values < _IMPOSSIBLY_DARK) / count
        negative = np.count_nonzero(values * band.scale + shift < _PLAINLY_NEGATIVE) / count
        if offset is None and not declared:
            notes.append(_undeclared(name, dark))
        elif offset is None and dark >= _TELLING_SHARE:
            offset = 0.0
            doubt = f"The declared offset of {name} would make {dark:.0%} of sampled {band.name}"
            taken = "so it was taken as already removed; --offset sets it"
            notes.append(
                warning(f"{doubt} reflectances strongly negative, {taken}.", "offset-doubtful")
            )
        elif negative >= _TELLING_SHARE:
            doubt = f"The offset makes {negative:.0%} of sampled {band.name} reflectances of {name}"
            notes.append(
                warning(
                    f"{doubt} negative; if it was already removed, give --offset 0.",
                    "offset-doubtful",
                )
            )
    stated: StatedOffset = round(band.offset / band.scale) if declared else "none"
    assets = product.assets
    if offset is not None:
        assets = [a._replace(band=replace(a.band, offset=offset * a.band.scale)) for a in assets]
    return product._replace(assets=assets, notes=notes, stated_offset=stated)


def _undeclared(name: str, dark: float) -> Note:
    # Nothing declared is overruled here, so fewer dark pixels are proof enough.
    if dark >= _TELLING_SHARE / 5:
        return Note(
            f"{name} has no metadata, and is too dark to hold an offset, so none was applied.",
            "offset-assumed",
        )
    return warning(
        f"{name} has no metadata, so no offset was applied; ESA's own values of baseline 04.00 or "
        "later need --offset -1000.",
        "offset-assumed",
    )


def _sample(member: Member) -> np.ndarray:
    # Overviews, which JPEG 2000 and COGs have, make a look at the whole tile cheap.
    with closing(open_raster(member.gdal_path)) as file, file.handle() as dataset:
        blocks = [window for _, window in dataset.block_windows(1)] if file.remote else []
        if len(blocks) > _SAMPLED_BLOCKS and file.block_shape[0] > 7 and not dataset.overviews(1):
            spread = np.linspace(0, len(blocks) - 1, _SAMPLED_BLOCKS + 2)[1:-1].round()
            values = np.hstack([dataset.read(1, window=blocks[int(n)]).ravel() for n in spread])
            return values[values > 0]
        values = dataset.read(1, out_shape=tuple(min(side, 343) for side in dataset.shape))
    # They also blend fill into the pixels beside it.
    inland = sliding_window_view(np.pad(values > 0, 3, "edge"), (7, 7)).all(axis=(2, 3))
    return values[inland]
