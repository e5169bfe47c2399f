"""Finding a PolSAR product's matrix and opening its elements, as PolSARpro and SNAP save them."""

import itertools
import re
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block
from rsclust.core.errors import InputError
from rsclust.core.grid import Grid, Window
from rsclust.core.limits import MAX_METADATA_BYTES
from rsclust.core.polarimetry import ELEMENTS
from rsclust.core.text_files import read_text
from rsclust.formats.crs import pixel_offset
from rsclust.formats.raster.checks import envi_header, require_length
from rsclust.formats.raster.file import RasterFile, open_raster
from rsclust.readers.snap import RADAR_GEOMETRY, Dimap, data_folder, dim_of
from rsclust.scenes.polsar_channels import pair_of
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Scene, flag_missing
from rsclust.settings.shared import Reading

# SNAP's coregistered stacks add such as _mst_02Dec2018 and _slv1_14Dec2018.
_STACKED = r"(?:_(?:mst|slv|ref|sec)\d*)?(?:_\d\d[a-z]{3}\d{4})?"
_ELEMENT = re.compile(rf"(?i)(?:.*[_.-])?([TC][1-4]{{2}}(?:_real|_imag)?|s[12]{{2}}){_STACKED}")
_SUFFIXES = (".bin", ".img", ".tif", ".tiff")
_CHANNELS = {"pp1": "HH/HV", "pp2": "VV/VH", "pp3": "HH/VV"}


class Elements(NamedTuple):
    """One scene for each element of `matrix`, the grid they share, and any mask.

    `channels` are `certain` unless they come from a config.txt, which names a pair by default.
    """

    matrix: str
    scenes: list[Scene]
    grid: Grid
    mask: Scene | None = None
    channels: str | None = None
    files: Sequence[str] = ()
    notes: Sequence[str] = ()
    certain: bool = False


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
                raise InputError(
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
        raise InputError(f"{name} holds a 4 x 4 matrix; convert it to T3 or C3 first.")
    letters = {element[0] for element in present}
    quad = any("3" in element for element in present)
    by_letter = {"T": "T3", "C": "C3" if quad else "C2", "s": "S2"}
    candidates = [asked] if asked else [by_letter[key] for key in by_letter if key in letters]
    for matrix in candidates:
        if set(ELEMENTS[matrix]) <= set(present):
            return matrix
    if not candidates:
        raise InputError(f"{name} holds no T3, C3, C2 or S2 elements; export the matrix first.")
    missing = [element for element in ELEMENTS[candidates[0]] if element not in present]
    raise InputError(
        f"{name} lacks {', '.join(missing)} of its {candidates[0]} matrix; restore or export it "
        "again."
    )


class RawElement(Scene):
    """A flat binary file. It is read here because GDAL cannot without a header."""

    def __init__(
        self, path: Path, grid: Grid, stored: np.dtype, nodata: Sequence[float], offset: int = 0
    ) -> None:
        native = stored.newbyteorder("=")
        super().__init__(str(path), grid, [Band(path.stem)], native, (1, grid.width))
        self.stored, self._offset, self._nodata = stored, offset, nodata
        self.own_files = [str(path)]
        expected = offset + grid.window.size * stored.itemsize
        require_length(path, expected)
        if (size := path.stat().st_size) > expected:
            raise InputError(
                f"{path} has {size:,} bytes, but {grid.height} x {grid.width} pixels need "
                f"{expected:,}; correct the size in config.txt or the header."
            )

    def read_inside(self, window: Window) -> Block:
        width = self.grid.width
        start = self._offset + window.top * width * self.stored.itemsize
        rows = np.empty((1, window.height, width), self.stored)
        with open(self.name, "rb") as file:
            file.seek(start)
            if file.readinto(rows.view(np.uint8).data) < rows.nbytes:
                raise InputError(f"{self.name} was cut short during the run; run again.")
        pixels = rows[:, :, window.left : window.right].astype(self.dtype, copy=False)
        status = np.zeros(window.shape, np.uint8)
        if self._nodata:
            flag_missing(pixels.real, [self._nodata], status)
        return Block(pixels, status)


def open_elements(files: dict[str, Path], name: str, reading: Reading) -> Elements:
    matrix = which_matrix(files, name, reading.matrix)
    folder = files[ELEMENTS[matrix][0]].parent
    config_path, mask_path = folder / "config.txt", folder / "mask_valid_pixels.bin"
    config = _read_config(config_path) if config_path.is_file() else {}
    size = None
    if config:
        sides = [config.get(key, "") for key in ("nrow", "ncol")]
        if not all(side.isdecimal() and len(side) < 9 and int(side) for side in sides):
            raise InputError(f"{config_path} gives no usable Nrow and Ncol; correct them.")
        size = Grid(int(sides[0]), int(sides[1]))
    stored = np.dtype("<c8" if matrix == "S2" else "<f4")
    dim = dim_of(folder) or dim_of(folder.resolve())
    dimap = Dimap(dim) if dim else None
    scenes: list[Scene] = []
    for element in ELEMENTS[matrix]:
        declared = dimap.nodata(files[element].stem) if dimap else None
        scenes.append(scene := _open_element(files[element], size, stored, reading, declared))
        # An element without a header is taken to be stored like the one before it.
        size = size or scene.grid
        stored = scene.stored if isinstance(scene, RawElement) else stored
        _require_size(scene, size, str(config_path) if config else scenes[0].name)
    grid, mask = _shared_grid(scenes), None
    if mask_path.is_file():
        mask = _open_element(mask_path, grid, np.dtype("<f4"), Reading())
        _require_size(mask, grid, scenes[0].name)
    if dimap:
        grid, pair = dimap.placed(grid), pair_of(dimap.polarisations)
        notes = [] if grid.transform else [RADAR_GEOMETRY]
        return Elements(matrix, scenes, grid, mask, pair, [str(dim)], notes, certain=True)
    pair = _CHANNELS.get(config.get("polartype", "").lower())
    return Elements(matrix, scenes, grid, mask, pair, [str(config_path)])


def _require_size(scene: Scene, expected: Grid, authority: str) -> None:
    if scene.grid.window != expected.window:
        raise InputError(
            f"{scene.name} has {scene.grid.height} x {scene.grid.width} pixels, but {authority} "
            f"says {expected.height} x {expected.width}; correct the one that is wrong."
        )


def _shared_grid(scenes: Sequence[Scene]) -> Grid:
    """Often only one element's header places the product. Those that do must agree."""
    placed = [scene for scene in scenes if real_placement(scene.grid).is_placed]
    for scene in placed[1:]:
        if pixel_offset(placed[0].grid, scene.grid) != (0, 0):
            raise InputError(
                f"{scene.name} is not on the grid of {placed[0].name}; export them together."
            )
    return real_placement((placed or scenes)[0].grid)


def _read_config(path: Path) -> dict[str, str]:
    words = [word for word in read_text(path, MAX_METADATA_BYTES).split() if word.strip("-")]
    return {key.lower(): value for key, value in itertools.pairwise(words)}


def _open_element(
    path: Path, size: Grid | None, stored: np.dtype, reading: Reading, declared: float | None = None
) -> Scene:
    if path.suffix.lower() in (".tif", ".tiff"):
        return element_scene(open_raster(str(path)), [1], reading)
    if not any(header.is_file() for header in (path.with_suffix(".hdr"), Path(f"{path}.hdr"))):
        if size is None:
            raise InputError(
                f"{path} has neither a header nor a config.txt to give its size; add one."
            )
        return RawElement(path, Grid(size.height, size.width), stored, _nodata(None, reading))
    with closing(open_raster(str(path))) as file, file.handle() as dataset:
        header, offset = envi_header(dataset)
        big_endian = header.get("byte_order") == "1"
        stored = np.dtype(file.dtypes[0]).newbyteorder(">" if big_endian else "<")
        nodata = _nodata(file.nodata[0] if declared is None else declared, reading)
        element = RawElement(path, file.grid, stored, nodata, offset)
        element.own_files = file.files
        return element


def _nodata(declared: float | None, reading: Reading) -> list[float]:
    """0 is a fair value for an element, so a nodata of 0 is left to the span to judge."""
    return [value for value in reading.missing_values(declared) if value]


def element_scene(file: RasterFile, numbers: Sequence[int], reading: Reading) -> Scene:
    """Bands of a raster as matrix elements."""
    nodata = [_nodata(file.nodata[number - 1], reading) for number in numbers]
    return RasterScene(
        file, numbers, [Band(str(number)) for number in numbers], nodata, allow_complex=True
    )


def real_placement(grid: Grid) -> Grid:
    """The grid without PolSARpro's placeholder: one-unit pixels at the origin of a made-up CRS."""
    if grid.transform:
        a, _, x, _, e, y = grid.transform
        if abs(a) == abs(e) == 1 and abs(x) <= 1 and abs(y) <= 1:
            return Grid(grid.height, grid.width)
    return grid
