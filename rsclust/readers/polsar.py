"""PolSAR matrices as PolSARpro and SNAP save them: a file for each element."""

import itertools
import re
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.errors import (
    BrokenFileError,
    IncompleteError,
    MismatchError,
    UnsuitableError,
)
from rsclust.core.grid import Grid
from rsclust.core.limits import MAX_METADATA_BYTES
from rsclust.core.polarimetry import ELEMENTS
from rsclust.core.text_files import read_text
from rsclust.formats.crs import pixel_offset
from rsclust.formats.raster.base import Raster, RawFile
from rsclust.formats.raster.checks import envi_header
from rsclust.formats.raster.file import open_raster
from rsclust.readers.rasters import RasterSource
from rsclust.readers.sensors import by_values
from rsclust.readers.snap import RADAR_GEOMETRY, Dimap, data_folder, dim_of
from rsclust.readers.source import Asset, InputPath, Item, Matrix, Quality, ReaderOptions, Source

# SNAP's coregistered stacks add such as _mst_02Dec2018 and _slv1_14Dec2018.
_STACKED = r"(?:_(?:mst|slv|ref|sec)\d*)?(?:_\d\d[a-z]{3}\d{4})?"
_ELEMENT = re.compile(rf"(?i)(?:.*[_.-])?([TC][1-4]{{2}}(?:_real|_imag)?|s[12]{{2}}){_STACKED}")
_SUFFIXES = (".bin", ".img", ".tif", ".tiff")
_CHANNELS = {"pp1": "HH/HV", "pp2": "VV/VH", "pp3": "HH/VV"}


def element_name(text: str) -> str | None:
    """`T12_real` for a stem or band description such as `t12_real` or `scene_T12_real`."""
    match = _ELEMENT.fullmatch(text.strip().removesuffix(".bin"))
    if not match:
        return None
    return match[1].lower() if match[1][0] in "sS" else match[1].capitalize()


def element_files(paths: Sequence[Path]) -> dict[str, Path]:
    """The elements among some files. Where one is there twice, the original format wins."""
    usable = [path for path in paths if path.suffix.lower() in _SUFFIXES]
    usable.sort(
        key=lambda path: (-_SUFFIXES.index(path.suffix.lower()), -len(path.name), path.name)
    )
    return {name: path for path in usable if (name := element_name(path.stem))}


def require_one_product(paths: Sequence[Path], chosen: dict[str, Path]) -> None:
    """Refuse to pick between `june_T11.tif` and `july_T11.tif`. A plain `T11` has no rival."""
    for path in sorted(paths):
        for name in element_files([path]):
            stem, other = (file.stem.removesuffix(".bin") for file in (chosen[name], path))
            if path.parent != chosen[name].parent or (stem != other and len(stem) > len(name)):
                raise MismatchError(
                    f"{path} and {chosen[name]} are both {name}, and matrices of several dates or "
                    "products must not be mixed; list the files of one, or give a folder for each."
                )


def look_like_matrix(elements: Collection[str]) -> bool:
    return any("_" in name for name in elements) or set(elements) == set(ELEMENTS["S2"])


def stands_for_elements(path: Path) -> bool:
    """Whether a path is a folder of elements, or the `.dim` or config.txt of one."""
    if path.suffix.lower() == ".dim":
        return path.is_file()
    if not (folder := polsar_folder(path)).is_dir():
        return False
    found = element_files(list(folder.iterdir()))
    # Tiles may well be called s11 or t22, so rasters need the look of a matrix.
    return any(file.suffix.lower() == ".bin" for file in found.values()) or look_like_matrix(found)


def holds_real_bands(path: Path) -> bool:
    """Whether a path is a SNAP product of such as Sigma0_VV, with no matrix or complex channels."""
    if not (dim := dim_of(path)):
        return False
    images = list(dim.with_suffix(".data").glob("*.img"))
    in_phase = any(image.name.startswith("i_") for image in images)
    return bool(images) and not in_phase and not element_files(images)


def exported_matrix(path: Path) -> Path | None:
    """The subfolder in which SNAP's PolSARpro export puts the matrix."""
    found = [path / name for name in ("T3", "C3", "C2") if stands_for_elements(path / name)]
    return found[0] if len(found) == 1 and not stands_for_elements(path) else None


def polsar_folder(path: Path) -> Path:
    if path.suffix.lower() == ".dim":
        return data_folder(path)
    return path.parent if path.name == "config.txt" else path


def which_matrix(present: Collection[str], name: str, asked: str | None = None) -> str:
    if any("4" in element for element in present):
        raise UnsuitableError(f"{name} holds a 4 x 4 matrix; convert it to T3 or C3 first.")
    letters = {element[0] for element in present}
    quad = any("3" in element for element in present)
    by_letter = {"T": "T3", "C": "C3" if quad else "C2", "s": "S2"}
    candidates = [asked] if asked else [by_letter[key] for key in by_letter if key in letters]
    for matrix in candidates:
        if set(ELEMENTS[matrix]) <= set(present):
            return matrix
    if not candidates:
        raise UnsuitableError(
            f"{name} holds no T3, C3, C2 or S2 elements; export the matrix first."
        )
    missing = [element for element in ELEMENTS[candidates[0]] if element not in present]
    raise IncompleteError(
        f"{name} lacks {', '.join(missing)} of its {candidates[0]} matrix; restore or export it "
        "again."
    )


def real_placement(grid: Grid) -> Grid:
    """The grid without PolSARpro's placeholder: one-unit pixels at the origin of a made-up CRS."""
    if grid.transform:
        a, _, x, _, e, y = grid.transform
        if abs(a) == abs(e) == 1 and abs(x) <= 1 and abs(y) <= 1:
            return Grid(grid.height, grid.width)
    return grid


def pair_of(polarisations: Collection[str]) -> str | None:
    return next((p for p in _CHANNELS.values() if set(p.split("/")) == set(polarisations)), None)


class PolsarSource(Source, frozen=True):
    """A folder of elements, its `.dim` or config.txt, or a list of element files."""

    title = "a PolSAR matrix"
    options = ("matrix", "looks")

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        paths = tuple(entry.path for entry in entries)
        files = element_files([Path(path) for path in paths])
        if look_like_matrix(files) and (batch or len(files) == len(paths)):
            taken = tuple(map(str, files.values())) if batch else paths
            return [cls(str(Path(paths[0]).parent), taken)]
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
    config_path = folder / "config.txt"
    size, pair = _read_config(config_path)
    authority = str(config_path) if size else ""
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
        _require_size(raster, size, authority or rasters[0].name)
    grid = _shared_grid(rasters)
    masks = _valid_pixels(folder / "mask_valid_pixels.bin", grid, rasters[0].name)
    assets = [Asset(Band(raster.name), raster) for raster in rasters]
    if dimap:
        grid, matrix = dimap.placed(grid), Matrix(kind, pair_of(dimap.polarisations), certain=True)
        notes = [] if grid.transform else [RADAR_GEOMETRY]
        return Item(name, assets, masks, [str(dim)], notes, grid, matrix=matrix)
    return Item(name, assets, masks, [str(config_path)], grid=grid, matrix=Matrix(kind, pair))


def _valid_pixels(path: Path, grid: Grid, authority: str) -> list[Quality]:
    if not path.is_file():
        return []
    _require_size(mask := _open_element(path, grid, np.dtype("<f4")), grid, authority)
    mask.grid = Grid(grid.height, grid.width)
    return [Quality(mask, by_values(nodata=[0]))]


def _read_config(path: Path) -> tuple[Grid | None, str | None]:
    """The size and the pair of channels that a config.txt states."""
    text = read_text(path, MAX_METADATA_BYTES) if path.is_file() else ""
    words = [word.lower() for word in text.split() if word.strip("-")]
    if not (config := dict(itertools.pairwise(words))):
        return None, None
    sides = [config.get(key, "") for key in ("nrow", "ncol")]
    if not all(side.isdecimal() and len(side) < 9 and int(side) for side in sides):
        raise BrokenFileError(f"{path} gives no usable Nrow and Ncol; correct them.")
    return Grid(int(sides[0]), int(sides[1])), _CHANNELS.get(config.get("polartype", ""))


def _open_element(path: Path, size: Grid | None, stored: np.dtype) -> Raster:
    if path.suffix.lower() in (".tif", ".tiff"):
        return open_raster(str(path))
    if not any(header.is_file() for header in (path.with_suffix(".hdr"), Path(f"{path}.hdr"))):
        if size is None:
            raise IncompleteError(
                f"{path} has neither a header nor a config.txt to give its size; add one."
            )
        return RawFile(path, Grid(size.height, size.width), stored)
    with closing(open_raster(str(path))) as file, file.handle() as dataset:
        header, offset = envi_header(dataset)
        order: Literal["<", ">"] = ">" if header.get("byte_order") == "1" else "<"
        stored = np.dtype(file.dtypes[0]).newbyteorder(order)
        raw = RawFile(path, file.grid, stored, offset, file.files)
        raw.nodata = file.nodata
        return raw


def _require_size(raster: Raster, expected: Grid, authority: str) -> None:
    if raster.grid.window != expected.window:
        raise BrokenFileError(
            f"{raster.name} has {raster.grid.height} x {raster.grid.width} pixels, but {authority} "
            f"says {expected.height} x {expected.width}; correct the one that is wrong."
        )


def _shared_grid(rasters: Sequence[Raster]) -> Grid:
    """Often only one element's header places the product. Those that do must agree."""
    placed = [raster for raster in rasters if real_placement(raster.grid).is_placed]
    for raster in placed[1:]:
        if pixel_offset(placed[0].grid, raster.grid) != (0, 0):
            raise MismatchError(
                f"{raster.name} is not on the grid of {placed[0].name}; export them together."
            )
    return real_placement((placed or rasters)[0].grid)
