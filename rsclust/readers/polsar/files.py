"""Telling the elements of a PolSAR matrix by their names, as PolSARpro and SNAP save them."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.core.grid import Grid
from rsclust.core.polarimetry import ELEMENTS
from rsclust.readers.snap import data_folder, dim_of

# SNAP's coregistered stacks add such as _mst_02Dec2018 and _slv1_14Dec2018.
_STACKED = r"(?:_(?:mst|slv|ref|sec)\d*)?(?:_\d\d[a-z]{3}\d{4})?"
_ELEMENT = re.compile(rf"(?i)(?:.*[_.-])?([TC][1-4]{{2}}(?:_real|_imag)?|s[12]{{2}}){_STACKED}")
_SUFFIXES = (".bin", ".img", ".tif", ".tiff")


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


def real_placement(grid: Grid) -> Grid:
    """The grid without PolSARpro's placeholder: one-unit pixels at the origin of a made-up CRS."""
    if grid.transform:
        a, _, x, _, e, y = grid.transform
        if abs(a) == abs(e) == 1 and abs(x) <= 1 and abs(y) <= 1:
            return Grid(grid.height, grid.width)
    return grid


def pair_of(polarisations: Collection[str]) -> str | None:
    pairs = "HH/HV", "VV/VH", "HH/VV"
    return next((pair for pair in pairs if set(pair.split("/")) == set(polarisations)), None)
