"""A PolSAR product as a scene of T3 or C2 planes."""

from collections.abc import Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, choose_bands
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.polarimetry import DIAGONAL, ELEMENTS, matrix_of
from rsclust.features.recipe import Recipe
from rsclust.formats.crs import subdivided
from rsclust.readers.polsar.files import (
    Elements,
    element_files,
    element_name,
    element_scene,
    exported_matrix,
    holds_real_bands,
    look_like_matrix,
    open_elements,
    polsar_folder,
    real_placement,
    require_one_product,
    stands_for_elements,
    which_matrix,
)
from rsclust.readers.rasters import Offer, RasterSource
from rsclust.readers.snap import embedded_dimap
from rsclust.readers.source import Entry, Source
from rsclust.scenes.polsar_channels import (
    CO_POL,
    Channels,
    find_channels,
    is_echo,
    pair_of,
    swap_channels,
)
from rsclust.scenes.resample import Coarsened
from rsclust.scenes.scene import Scene, Stack, flag_missing
from rsclust.settings.shared import Reading

_ROOT_HALF = np.float32(np.sqrt(0.5))
_FILL_AMPLITUDE = 9999
_ENOUGH_ECHOES = 500
_SEARCH_PIXELS = 1 << 19


class PolsarScene(Scene):
    """A pixel is valid where every element is finite, the span is positive and no mask hides it."""

    def __init__(
        self, name: str, elements: Elements, recipe: Recipe | None = None, keep_fill: bool = False
    ) -> None:
        self._elements, self._stack = elements, Stack(name, elements.scenes)
        self._channels, self._keep_fill = Channels(), keep_fill
        if (self._stack.dtype.kind == "c") != (elements.matrix == "S2"):
            raise InputError(
                f"{name} holds {self._stack.dtype} values, unlike a {elements.matrix} matrix."
            )
        if elements.matrix == "C2":
            self._refuse_decibels(sample := self._sample(33))
            sample = self._echoes(sample)
            self._channels = find_channels(
                name, sample, elements.channels, elements.certain, recipe
            )
        elif elements.matrix != "S2":
            self._refuse_decibels(self._sample(9))
        pair, ordered, _, note = self._channels
        held = "C2" if elements.matrix == "C2" else "T3"
        unit = f"power {pair}" if pair else "power"
        bands = [Band(text, n, named=True, unit=unit) for n, text in enumerate(ELEMENTS[held], 1)]
        if ordered:
            bands[0] = replace(bands[0], meaning=CO_POL)
        parts = [self._stack, *filter(None, [elements.mask])]
        super().__init__(name, elements.grid, bands, np.dtype("f4"), self._stack.block_shape, parts)
        self.band_count = len(bands)
        self.notes += [*elements.notes, *filter(None, [note])]
        self.own_files = elements.files
        self.facts["matrix"] = elements.matrix + (f" ({pair})" if pair else "")

    def _sample(self, rows: int) -> np.ndarray:
        """Stored values (elements, pixels) from so many runs down the scene's diagonal."""
        height, width = self._stack.grid.window.shape
        side = width if self._stack.block_shape[1] >= width else min(width, 256)
        places = np.linspace((0, 0), (height - 1, width - side), rows).astype(int).tolist()
        probes = [self._stack.read(Window(top, left, 1, side)) for top, left in places]
        return np.hstack([block.pixels[:, block.valid] for block in probes])

    def _echoes(self, sample: np.ndarray) -> np.ndarray:
        """C2's pixels without fill. Where the sample has few, as at a swath's edge, more are sought."""
        found = [sample[:, is_echo(sample)]]
        count, whole = found[0].shape[1], self._stack.grid.window
        for window in whole.tiles(max(1, _SEARCH_PIXELS // whole.width), whole.width):
            if count >= _ENOUGH_ECHOES:
                break
            block = self._stack.read(window.overlap(whole))
            found.append(block.pixels[:, block.valid & is_echo(block.pixels)])
            count += found[-1].shape[1]
        return np.hstack(found)

    def _refuse_decibels(self, values: np.ndarray) -> None:
        values = values[:, (values != values[0]).any(axis=0)]  # A fill is alike in every element.
        values = values[:, (np.abs(values) < 9000).all(axis=0)]  # Larger ones are fill values too.
        diagonal = DIAGONAL[len(values)]
        # No product of two channels exceeds their powers, but its logarithm does.
        excess = np.hypot(*values[1:3]) ** 2 > 1.2 * values[0] * values[diagonal[1]]
        for plane in diagonal:
            impossible = (values[plane] < 0) | (excess & (values[0] > 1))
            if impossible.sum() > 0.3 * np.count_nonzero(values[plane]):
                source = self._elements.scenes[min(plane, len(self._elements.scenes) - 1)].name
                raise InputError(
                    f"{source} has largely negative or impossible powers, so it is probably in dB; "
                    "export the matrix in linear units."
                )

    def read_inside(self, window: Window) -> Block:
        values, status = self._stack.read(window)
        with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
            convert = {"S2": _from_scattering, "C3": _from_covariance}.get(self._elements.matrix)
            convert = swap_channels if self._channels.swapped else convert
            planes = (convert(values) if convert else values).astype(np.float32, copy=False)
            flag_missing(planes, [()] * len(planes), status)
            span = sum(planes[plane] for plane in DIAGONAL[len(planes)])
        flag(status, np.less_equal(span, 0), Status.NODATA)
        if self._elements.matrix == "S2" and not self._keep_fill:
            flag(status, _is_turned_fill(values, np.asarray(span)), Status.NODATA)
        if self._elements.mask:
            flag(status, ~(self._elements.mask.read(window).pixels[0] > 0), Status.NODATA)
        return Block(planes, status)


def _is_turned_fill(s2: np.ndarray, span: np.ndarray) -> np.ndarray:
    """Where an amplitude of -9999 was joined with a phase, which leaves only its magnitude."""
    fill = span > _FILL_AMPLITUDE**2 / 4
    fill[fill] = (np.abs(np.abs(s2[:, fill]) - _FILL_AMPLITUDE) < 0.005).any(axis=0)
    return fill


def _from_covariance(c3: np.ndarray) -> np.ndarray:
    c11, c12_real, c12_imag, c13_real, c13_imag, c22, c23_real, c23_imag, c33 = c3
    mean = (c11 + c33) / 2
    t13 = (c12_real + c23_real) * _ROOT_HALF, (c12_imag - c23_imag) * _ROOT_HALF
    t23 = (c12_real - c23_real) * _ROOT_HALF, (c12_imag + c23_imag) * _ROOT_HALF
    return np.array([mean + c13_real, (c11 - c33) / 2, -c13_imag, *t13, mean - c13_real, *t23, c22])


def _from_scattering(s2: np.ndarray) -> np.ndarray:
    hh, hv, vh, vv = s2
    pauli = [(hh + vv) * _ROOT_HALF, (hh - vv) * _ROOT_HALF, (hv + vh) * _ROOT_HALF]
    planes = []
    for row, column in zip(*np.triu_indices(3), strict=True):
        a, b = pauli[row], pauli[column]
        planes.append(a.real * b.real + a.imag * b.imag)
        planes += [a.imag * b.real - a.real * b.imag] if row != column else []
    return np.array(planes)


class PolsarSource(Source, frozen=True):
    """A folder of elements, its `.dim` or config.txt, or a list of element files."""

    title = "a PolSAR matrix"
    options = ("matrix", "looks")

    @classmethod
    def find(cls, entries: Sequence[Entry], apart: bool) -> list[Source]:
        paths = tuple(entry.path for entry in entries)
        files = element_files([Path(path) for path in paths])
        if look_like_matrix(files) and (apart or len(files) == len(paths)):
            return [
                cls(str(Path(paths[0]).parent), tuple(map(str, files.values())) if apart else paths)
            ]
        found: list[Source] = []
        for entry in entries:
            path = Path(entry.path)
            if holds_real_bands(path):
                found.append(RasterSource(entry.path, (entry.path,)))
            # A batch searches folders, and so comes upon an export's subfolder by itself.
            elif stands_for_elements(path) or (
                entry.is_folder and not apart and exported_matrix(path)
            ):
                found.append(cls(entry.path, (entry.path,)))
        return found

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        listed = [Path(path) for path in self.paths]
        if self.paths == (self.place,):
            listed = list((exported_matrix(listed[0]) or polsar_folder(listed[0])).iterdir())
        require_one_product(listed, files := element_files(listed))
        return _matrix_scene(self.place, open_elements(files, self.place, reading), reading, recipe)


def open_element_bands(
    name: str, offers: Sequence[Offer], reading: Reading, recipe: Recipe | None
) -> Scene | None:
    """The scene of a raster whose band names, or `--matrix`, tell its elements."""
    one_file = len({offer.file.name for offer in offers}) == 1
    if reading.matrix:
        if not one_file:
            return None
        matrix: str = reading.matrix
        chosen = _told_elements(name, offers, matrix, reading)
    else:
        named = _by_element(offers)
        # A model may have been fitted on the elements as ordinary bands.
        if reading.bands or not look_like_matrix(named) or (recipe and not matrix_of(recipe.bands)):
            return None
        if len(named) < sum(bool(element_name(offer.band.name)) for offer in offers):
            how = "choose one with --matrix and --bands" if one_file else "map each with --out-dir"
            raise InputError(
                f"{name} holds matrices of several dates or products, and only folders are joined as "
                f"dates; {how}."
            )
        if not one_file:
            return None
        matrix = which_matrix(named, name)
        chosen = [named[element] for element in ELEMENTS[matrix]]
    reading.refuse(f"does not apply to {PolsarSource.title}", "resolution")
    scenes = [
        element_scene(file, [offer.number for offer in own], reading)
        for file, own in groupby(chosen, lambda offer: offer.file)
    ]
    dimap = embedded_dimap(first := chosen[0].file)
    pair = pair_of(dimap.polarisations) if dimap else None
    elements = Elements(matrix, scenes, real_placement(first.grid), channels=pair, certain=True)
    return _matrix_scene(name, elements, reading, recipe)


def _by_element(offers: Sequence[Offer]) -> dict[str, Offer]:
    return {element: offer for offer in offers if (element := element_name(offer.band.name))}


def _told_elements(
    name: str, offers: Sequence[Offer], matrix: str, reading: Reading
) -> Sequence[Offer]:
    """The bands that `--matrix` means, unless their names say otherwise."""
    if reading.bands:
        bands = [offer.band for offer in offers]
        offers = [offers[position] for position in choose_bands(reading.bands, bands, name)]
    wanted, named = ELEMENTS[matrix], _by_element(offers)
    if len(offers) != len(wanted):
        raise InputError(
            f"{name} gives {len(offers)} bands, but {matrix} has "
            f"{', '.join(wanted)}; list them in that order with --bands."
        )
    if look_like_matrix(named) and (other := [e for e in named if e[0] != wanted[0][0]]):
        raise InputError(
            f"{name} has a band named {other[0]}, which is no element of {matrix}; drop --matrix, "
            "or correct the names with --band-names."
        )
    by_name = set(named) == set(wanted) and not reading.bands
    return [named[element] for element in wanted] if by_name else offers


def _matrix_scene(name: str, elements: Elements, reading: Reading, recipe: Recipe | None) -> Scene:
    return multilooked(PolsarScene(name, elements, recipe, reading.keeps_nodata), reading)


def multilooked(scene: Scene, reading: Reading) -> Scene:
    rows, columns = reading.looks or (1, 1)
    if rows * columns == 1:
        return scene
    grid = subdivided(scene.grid, 1 / rows, 1 / columns)
    if not grid.window.size:
        raise InputError(f"--looks {rows}x{columns} is larger than {scene.name}; use fewer.")
    return Coarsened(scene, grid, rows, columns)
