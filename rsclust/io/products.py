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
from rsclust.io.product import Found, Product, QualityFlags
from rsclust.io.raster import RasterScene
from rsclust.io.raster_file import open_raster
from rsclust.io.scene import Scene

_METADATA = re.compile(r"(?i).*_MTL\.(txt|xml|json)|MTD_MSIL(1C|2A)\.xml|manifest\.safe")
_LOOSE_BAND = re.compile(
    rf"(?i)(?=.*_02_(T1|T2|RT)_){landsat.PRODUCT_ID}_((S[RT]_)?B\d|QA_|S[RT]_[A-Z]{{2}}|[SV][AZ]A).*"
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
        products += _listed_products(folder, listed)
    offsets = [sentinel2.with_offset(p, reading.offset) if p.saturated else p for p in products]
    if reading.offset is not None and not any(product.saturated for product in products):
        raise InputError("--offset is for Sentinel-2 products, and there is none among the inputs.")
    return offsets, plain


def _surroundings(path: str) -> str:
    """The folder that holds the rest of a file's product."""
    folder = Path(path).parent
    safe = next(
        (p for p in Path(os.path.abspath(path)).parents if p.suffix.upper() == ".SAFE"), None
    )
    return str(safe or (folder.parent if re.fullmatch(r"R\d\dm", folder.name) else folder))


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


def _listed_products(folder: str, listed: Sequence[str]) -> Iterator[Product]:
    """The products that listed files belong to. A list of bands alone also chooses those bands."""
    given = [os.path.abspath(path) for path in listed]
    deep = folder.upper().endswith(".SAFE") or any(
        not p.upper().endswith(("TIF", "TXT")) for p in given
    )
    unclaimed = set(given)
    for found in find_products(folder_members(folder, deep)):
        members = {os.path.abspath(member.container) for member in found.members}
        members.add(os.path.abspath(os.path.join(found.key, "manifest.safe")))
        if not (own := [path for path in given if path in members]):
            continue
        unclaimed -= members
        product = found.describe(found)
        bands = {os.path.abspath(entry.file.container): entry for entry in product.bands}
        if all(path in bands for path in own):
            rest = [
                entry._replace(default=False) for path, entry in bands.items() if path not in own
            ]
            notes = [note for note in product.notes if "has no file for" not in note]
            product = product._replace(
                bands=[bands[p]._replace(default=True) for p in own] + rest, notes=notes
            )
        yield product
    if lost := [path for path in unclaimed if _METADATA.fullmatch(Path(path).name)]:
        raise InputError(f"{lost[0]} has no band files beside it; put them in its folder.")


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
            f"{product.name} lacks the band {list_names(missing)}; choose bands that every input has "
            "with --bands."
        )
    kept = [Status[name.upper()] for name in reading.kept_flags]
    kind = _Saturating if product.saturated and Status.SATURATED not in kept else RasterScene
    parts: list[Scene] = []
    for band in wanted:
        own, member, _ = offered[band.meaning]
        file = open_raster(member.gdal_path)
        # 0 is fill in every product, whether or not the file says so.
        fill = () if reading.keeps_nodata else (0, file.nodata[0], reading.background)
        nodata = list({value for value in fill if value is not None})
        parts.append(kind(file, [1], [replace(own, number=band.number, date=band.date)], [nodata]))
    grid = finest_grid(parts, reading.resolution)
    for quality in product.quality:
        file = open_raster(quality.file.gdal_path)
        pixels = np.sqrt(file.grid.window.size / grid.window.size) * reading.cloud_buffer
        parts.append(QualityFlags(file, quality, kept, int(np.ceil(pixels - 1e-6))))
    scene = _ProductScene(product, aligned_stack(product.name, parts, grid, quiet=True))
    first, reasons = (
        scene.bands[0],
        [r for r in ("cloud", "shadow", "saturated", "snow") if r not in reading.kept_flags],
    )
    masks = ", ".join(["fill", *(reasons if product.quality else [])])
    size = f" at {np.hypot(grid.transform[0], grid.transform[3]):.6g} m" if grid.transform else ""
    scene.notes += [
        f"{product.name}: {product.title}{f' of {product.date}' * bool(product.date)}; "
        f"{', '.join(band.name for band in scene.bands)}{size} as {first.unit} (stored x "
        f"{first.scale:.6g} {first.offset:+.6g} for {first.name}); masked {masks}.",
        *product.notes,
    ]
    return scene
