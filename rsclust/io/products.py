"""Finding satellite products among the inputs, and opening chosen bands of one as a scene."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, list_names
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.settings import Reading
from rsclust.io import landsat, sentinel2
from rsclust.io.alignment import aligned_stack, finest_grid
from rsclust.io.listing import Member, archive_members, folder_members, is_archive
from rsclust.io.product import Found, Product, QualityFlags, holds_reflectance
from rsclust.io.raster import RasterScene
from rsclust.io.raster_file import open_raster
from rsclust.io.scene import Scene

_METADATA = re.compile(r"(?i).*_MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml|manifest\.safe")
_LOOSE_BAND = re.compile(
    rf"(?i){landsat.COLLECTION_2_FILE}"
    rf"|(L2A_)?{sentinel2.GRANULE}_(B\d\d|B8A|SCL|TCI|PVI|AOT|WVP)(_\d\dm)?\.(jp2|tiff?)"
)


def find_products(members: Sequence[Member]) -> list[Found]:
    return landsat.find_landsat(members) + sentinel2.find_sentinel2(members)


def split_products(paths: Sequence[str], reading: Reading) -> tuple[list[Product], list[str]]:
    """The products among the paths, and the paths that are plain rasters."""
    products, plain = [], []
    loose: dict[str, list[str]] = defaultdict(list)
    for path in paths:
        if _METADATA.fullmatch(Path(path).name) and os.path.isfile(path):
            loose[_surroundings(path)].append(path)
        elif os.path.isdir(path) or is_archive(path):
            found = _only_product(path)
            products += [found.describe(found)] if found else []
            plain += [] if found else [path]
        elif _LOOSE_BAND.fullmatch(Path(path).name) and os.path.isfile(path):
            loose[_surroundings(path)].append(path)
        else:
            plain.append(path)
    for folder, listed in loose.items():
        listed_products, others = _listed_products(folder, listed)
        products += listed_products
        plain += others
    plain.sort(key=paths.index)
    offsets = [sentinel2.with_offset(p, reading.offset) if p.saturated else p for p in products]
    if reading.offset is not None and not any(product.saturated for product in products):
        raise InputError("--offset is for Sentinel-2 products, and there is none among the inputs.")
    return offsets, plain


def _surroundings(path: str) -> str:
    """The folder that holds the rest of a file's product."""
    folder = Path(path).parent
    if not re.fullmatch(rf"(?i)(L2A_)?{sentinel2.GRANULE}_.*", Path(path).name):
        return str(folder)
    for parent in Path(os.path.abspath(path)).parents[:5]:
        if parent.suffix.upper() == ".SAFE" or any(parent.glob("MTD_MSIL??.xml")):
            return str(parent)
    folder = Path(os.path.abspath(folder))
    return str(folder.parent if re.fullmatch(r"R\d\dm", folder.name) else folder)


def _only_product(path: str) -> Found | None:
    found = find_products(archive_members(path) if is_archive(path) else folder_members(path, True))
    if len(found) > 1:
        names = ", ".join(Path(product.key).name for product in found[:6]) + ", ..." * (
            len(found) > 6
        )
        raise InputError(
            f"{path} holds {len(found)} products ({names}); say which by giving its folder or "
            "metadata file, or map each with --out-dir."
        )
    return found[0] if found else None


def _listed_products(folder: str, listed: Sequence[str]) -> tuple[list[Product], list[str]]:
    """The products that listed files belong to, and the files that are rasters of their own."""
    given = {os.path.abspath(path): path for path in listed}
    folder = os.path.abspath(folder)
    deep = any(
        os.path.dirname(path) != folder or re.search(r"(?i)(MSIL..\.xml|\.safe)$", path)
        for path in given
    )
    products = []
    for found in find_products(folder_members(folder, deep)):
        members = {member.container for member in found.members}
        members.add(os.path.join(found.key, "manifest.safe"))
        own = [path for path in given if path in members]
        if own and (product := _with_listed_bands(found, own)):
            products.append(product)
            given = {path: text for path, text in given.items() if path not in members}
    if lost := [path for path in given.values() if _METADATA.fullmatch(Path(path).name)]:
        raise InputError(f"{lost[0]} has no band files beside it; put them in its folder.")
    return products, list(given.values())


def _with_listed_bands(found: Found, listed: Sequence[str]) -> Product | None:
    """A list of bands alone chooses them. Among other files, the usual ones of them are chosen."""

    def band_of(path: str) -> str:
        return re.sub(r"_\d\dm\.\w+$", "", Path(path).name)

    # Of a band that comes at several resolutions, the listed file is meant.
    named = set(map(band_of, listed))
    members = [
        m for m in found.members if m.container in listed or band_of(m.container) not in named
    ]
    product = found.describe(found._replace(members=members))
    bands = {entry.file.container: entry for entry in product.bands}
    chosen = [path for path in listed if path in bands]
    if not chosen:
        return product if any(_METADATA.fullmatch(Path(path).name) for path in listed) else None
    if len(chosen) < len(listed):
        chosen = [path for path in bands if path in chosen and bands[path].default] or chosen
    entries = [bands[path]._replace(default=True) for path in chosen]
    entries += [
        entry._replace(default=False) for path, entry in bands.items() if path not in chosen
    ]
    notes = [note for note in product.notes if "has no file for" not in note]
    return product._replace(bands=entries, notes=notes)


class _Saturating(RasterScene):
    """A band in which the highest stored value marks saturation."""

    def read_inside(self, window: Window) -> Block:
        block = super().read_inside(window)
        if block.pixels.max() == 65535:
            flag(block.status, block.pixels[0] == 65535, Status.SATURATED)
        return block


class _ProductScene(Scene):
    def __init__(self, product: Product, stack: Scene) -> None:
        super().__init__(
            product.name, stack.grid, stack.bands, stack.dtype, stack.block_shape, [stack]
        )
        self._files = product.files

    def read(self, window: Window) -> Block:
        return self.parts[0].read(window)

    def files(self) -> Iterator[str]:
        yield from self._files


def open_product(product: Product, wanted: Sequence[Band], reading: Reading) -> Scene:
    """The product's bands with the meanings of `wanted`, on one grid, scaled and masked."""
    offered = {entry.band.meaning: entry for entry in product.bands}
    if missing := [band for band in wanted if band.meaning not in offered]:
        raise InputError(
            f"{product.name} lacks the band {list_names(missing)}; choose bands that every input "
            "has "
            "with --bands."
        )
    kept = [Status[name.upper()] for name in reading.kept_flags]
    kind = _Saturating if product.saturated and Status.SATURATED not in kept else RasterScene
    parts: list[Scene] = []
    for band in wanted:
        own, member, _ = offered[band.meaning]
        file = open_raster(member.gdal_path)
        if own.scale != 1 and holds_reflectance(file):
            own = replace(own, scale=1.0, offset=0.0)
        # 0 is fill in every product, whether or not the file says so.
        fill = () if reading.keeps_nodata else (0, file.nodata[0], reading.background)
        nodata = list({value for value in fill if value is not None})
        parts.append(kind(file, [1], [replace(own, number=band.number, date=band.date)], [nodata]))
    grid = finest_grid(parts, reading.resolution)
    masks = {Status.NODATA, *([Status.SATURATED] if kind is _Saturating else [])}
    for quality in product.quality:
        file = open_raster(quality.file.gdal_path)
        pixels = np.sqrt(file.grid.window.size / grid.window.size) * reading.cloud_buffer
        parts.append(
            flags := QualityFlags(file, quality, wanted, kept, int(np.ceil(pixels - 1e-6)))
        )
        masks |= flags.reasons
    scene = _ProductScene(product, aligned_stack(product.name, parts, grid, quiet=True))
    first = scene.bands[0]
    reasons = ", ".join(mask.reason for mask in sorted(masks, reverse=True)).replace(
        "nodata", "fill"
    )
    size = f" at {np.hypot(grid.transform[0], grid.transform[3]):.6g} m" if grid.transform else ""
    scene.notes += [
        f"{product.name}: {product.title}{f' of {product.date}' * bool(product.date)}; "
        f"{', '.join(band.name for band in scene.bands)}{size} as {first.unit} (stored x "
        f"{first.scale:.6g} {first.offset:+.6g} for {first.name}); masked {reasons}.",
        *product.notes,
    ]
    return scene
