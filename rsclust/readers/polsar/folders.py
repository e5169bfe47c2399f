"""A PolSAR product whose elements are files."""

import itertools
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid
from rsclust.core.limits import MAX_METADATA_BYTES
from rsclust.core.polarimetry import ELEMENTS
from rsclust.core.text_files import read_text
from rsclust.formats.crs import pixel_offset
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.checks import envi_header
from rsclust.formats.raster.file import open_raster
from rsclust.formats.raster.raw import RawFile
from rsclust.readers.item import Asset, Item, Matrix, Quality, ReaderOptions
from rsclust.readers.polsar.files import (
    element_files,
    exported_matrix,
    holds_real_bands,
    look_like_matrix,
    pair_of,
    polsar_folder,
    real_placement,
    require_one_product,
    stands_for_elements,
    which_matrix,
)
from rsclust.readers.rasters import RasterSource
from rsclust.readers.snap import RADAR_GEOMETRY, Dimap, dim_of
from rsclust.readers.source import InputPath, Source

_CHANNELS = {"pp1": "HH/HV", "pp2": "VV/VH", "pp3": "HH/VV"}


class PolsarSource(Source, frozen=True):
    """A folder of elements, its `.dim` or config.txt, or a list of element files."""

    title = "a PolSAR matrix"
    options = ("matrix", "looks")

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        paths = tuple(entry.path for entry in entries)
        files = element_files([Path(path) for path in paths])
        if look_like_matrix(files) and (batch or len(files) == len(paths)):
            return [
                cls(str(Path(paths[0]).parent), tuple(map(str, files.values())) if batch else paths)
            ]
        found: list[Source] = []
        for entry in entries:
            path = Path(entry.path)
            if holds_real_bands(path):
                found.append(RasterSource(entry.path, (entry.path,)))
            # A batch searches folders, and so comes upon an export's subfolder by itself.
            elif stands_for_elements(path) or (
                entry.is_folder and not batch and exported_matrix(path)
            ):
                found.append(cls(entry.path, (entry.path,)))
        return found

    def describe(self, options: ReaderOptions) -> list[Item]:
        listed = [Path(path) for path in self.paths]
        if self.paths == (self.place,):
            listed = list((exported_matrix(listed[0]) or polsar_folder(listed[0])).iterdir())
        require_one_product(listed, files := element_files(listed))
        kind = which_matrix(files, self.place, options.matrix)
        return [_describe(self.place, kind, [files[element] for element in ELEMENTS[kind]])]


def _describe(name: str, kind: str, paths: Sequence[Path]) -> Item:
    folder = paths[0].parent
    config_path, mask_path = folder / "config.txt", folder / "mask_valid_pixels.bin"
    config = _read_config(config_path) if config_path.is_file() else {}
    size = _stated_size(config, config_path) if config else None
    stored = np.dtype("<c8" if kind == "S2" else "<f4")
    dim = dim_of(folder) or dim_of(folder.resolve())
    dimap = Dimap(dim) if dim else None
    rasters: list[Raster] = []
    for path in paths:
        rasters.append(raster := _open_element(path, size, stored))
        if dimap and (declared := dimap.nodata(path.stem)) is not None:
            raster.nodata = (declared,)
        # An element without a header is taken to be stored like the one before it.
        size = size or raster.grid
        stored = raster.stored if isinstance(raster, RawFile) else stored
        _require_size(raster, size, str(config_path) if config else rasters[0].name)
    grid, masks = _shared_grid(rasters), []
    if mask_path.is_file():
        mask = _open_element(mask_path, grid, np.dtype("<f4"))
        _require_size(mask, grid, rasters[0].name)
        mask.grid = Grid(grid.height, grid.width)
        masks.append(Quality(mask, _invalid))
    assets = [Asset(Band(raster.name), raster) for raster in rasters]
    if dimap:
        grid, matrix = dimap.placed(grid), Matrix(kind, pair_of(dimap.polarisations), certain=True)
        notes = [] if grid.transform else [RADAR_GEOMETRY]
        return Item(name, assets, masks, [str(dim)], notes, grid, matrix=matrix)
    matrix = Matrix(kind, _CHANNELS.get(config.get("polartype", "").lower()))
    return Item(name, assets, masks, [str(config_path)], grid=grid, matrix=matrix)


def _invalid(mask: np.ndarray) -> dict[Status, np.ndarray]:
    return {Status.NODATA: mask == 0}


def _read_config(path: Path) -> dict[str, str]:
    words = [word for word in read_text(path, MAX_METADATA_BYTES).split() if word.strip("-")]
    return {key.lower(): value for key, value in itertools.pairwise(words)}


def _stated_size(config: dict[str, str], path: Path) -> Grid:
    sides = [config.get(key, "") for key in ("nrow", "ncol")]
    if not all(side.isdecimal() and len(side) < 9 and int(side) for side in sides):
        raise InputError(f"{path} gives no usable Nrow and Ncol; correct them.")
    return Grid(int(sides[0]), int(sides[1]))


def _open_element(path: Path, size: Grid | None, stored: np.dtype) -> Raster:
    if path.suffix.lower() in (".tif", ".tiff"):
        return open_raster(str(path))
    if not any(header.is_file() for header in (path.with_suffix(".hdr"), Path(f"{path}.hdr"))):
        if size is None:
            raise InputError(
                f"{path} has neither a header nor a config.txt to give its size; add one."
            )
        return RawFile(path, Grid(size.height, size.width), stored)
    with closing(open_raster(str(path))) as file, file.handle() as dataset:
        header, offset = envi_header(dataset)
        order: Literal["<", ">"] = ">" if header.get("byte_order") == "1" else "<"
        raw = RawFile(
            path, file.grid, np.dtype(file.dtypes[0]).newbyteorder(order), offset, file.files
        )
        raw.nodata = file.nodata
        return raw


def _require_size(raster: Raster, expected: Grid, authority: str) -> None:
    if raster.grid.window != expected.window:
        raise InputError(
            f"{raster.name} has {raster.grid.height} x {raster.grid.width} pixels, but {authority} "
            f"says {expected.height} x {expected.width}; correct the one that is wrong."
        )


def _shared_grid(rasters: Sequence[Raster]) -> Grid:
    """Often only one element's header places the product. Those that do must agree."""
    placed = [raster for raster in rasters if real_placement(raster.grid).is_placed]
    for raster in placed[1:]:
        if pixel_offset(placed[0].grid, raster.grid) != (0, 0):
            raise InputError(
                f"{raster.name} is not on the grid of {placed[0].name}; export them together."
            )
    return real_placement((placed or rasters)[0].grid)
