"""NISAR's geocoded covariance (GCOV): a C3 matrix, or bands of backscatter power.

GDAL's netCDF driver reads the HDF5 file, since its HDF5 driver loses the grid before GDAL 3.13.
"""

import os
import re
from collections.abc import Collection, Sequence
from itertools import combinations_with_replacement

import numpy as np
import rasterio

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Window
from rsclust.core.limits import MIB
from rsclust.core.polarimetry import ELEMENTS, matrix_of
from rsclust.features.recipe import Recipe
from rsclust.formats.raster.file import RasterFile
from rsclust.formats.raster.gdal import GDAL_ERRORS
from rsclust.formats.remote.library import limit_netcdf_cache
from rsclust.readers.polsar.files import Elements
from rsclust.readers.rasters import pick_bands
from rsclust.readers.source import Entry, Source, Unreadable
from rsclust.scenes.polsar import PolsarScene, multilooked
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Scene, Stack
from rsclust.settings.shared import Reading

_LAYER = re.compile(r".*:(/science/[LS]SAR/(\w+)/(?:grids|swaths)/.+)")
_CHANNELS = ("HH", "HV", "VV", "VH", "RH", "RV")
_FOUR_BY_FOUR, _SYMMETRISED = (
    [first + second for first, second in combinations_with_replacement(channels, 2)]
    for channels in (("HH", "HV", "VH", "VV"), ("HH", "HV", "VV"))
)
# The correction turns HV and VV, so each term turns by its first channel less its second.
_TURNS = {"HVVH": 1, "HHHV": -1, "HHVV": -1, "VHVV": -1}
_PARTLY_FOCUSED, _OUTSIDE_SWATH = 0, 255
# Two chunks. At the default of 64 MiB a layer, a quad-pol product takes well over a gigabyte.
_CACHE_BYTES_PER_LAYER = 4 * MIB
_ROOT_TWO = np.float32(np.sqrt(2))


class NisarSource(Source, frozen=True):
    """One HDF5 file. `layers` are the paths of the images in it."""

    layers: tuple[str, ...]

    title = "a NISAR product"
    options = ("bands", "matrix", "looks", "phase_correction")

    @classmethod
    def find(cls, entries: Sequence[Entry], apart: bool) -> list[Source]:
        found: list[Source] = []
        for entry in entries:
            if entry.address.lower().endswith((".h5", ".hdf5")):
                try:
                    layers = _gcov_layers(entry)
                    found += [cls(entry.path, (entry.path,), layers)] if layers else []
                except InputError as error:
                    found.append(Unreadable(entry.address, (entry.path,), str(error)))
        return found

    def open(self, reading: Reading, recipe: Recipe | None) -> Scene:
        limit_netcdf_cache(_CACHE_BYTES_PER_LAYER)
        powers = tuple(f"/{channel * 2}" for channel in _CHANNELS)
        groups = sorted({os.path.dirname(name) for name in self.layers if name.endswith(powers)})
        if not groups:
            raise InputError(f"{self.place} holds no power term, such as HHHH; fetch it again.")
        group, *others = groups
        present = {os.path.basename(n) for n in self.layers if os.path.dirname(n) == group}
        terms = _FOUR_BY_FOUR if "VHVH" in present else _SYMMETRISED
        for_powers = recipe and all(band.name in _CHANNELS for band in recipe.bands)
        if present.issuperset(terms) and not (reading.bands or for_powers):
            scene = self._matrix(group, present, terms, reading, recipe)
        else:
            scene = self._powers(group, present, reading, recipe)
        scene.facts["product"] = f"NISAR GCOV, {_grid_name(group)}"
        scene.notes += [f"The separate grid of {_grid_name(o)} was left out." for o in others]
        if "mask" not in present:
            scene.notes.append(
                Caution(f"{self.place} has no mask layer, so partly focused pixels are kept.")
            )
        return multilooked(scene, reading)

    def _matrix(
        self,
        group: str,
        present: Collection[str],
        terms: Sequence[str],
        reading: Reading,
        recipe: Recipe | None,
    ) -> Scene:
        if reading.matrix != "C3":
            reading.refuse(f"must be C3 for {self.place}, a covariance matrix", "matrix")
        degrees = reading.phase_correction
        if degrees is None and recipe:
            degrees = recipe.phase_correction
        notes = []
        if degrees and terms == _SYMMETRISED:
            raise InputError(
                f"{self.place} has HV and VH averaged, so a phase correction of {degrees:g} degrees "
                "cannot be made; use the 4 x 4 product, or give --phase-correction 0."
            )
        if degrees:
            notes.append(
                f"The phase between H and V was corrected by {degrees:g} degrees; for a product "
                "without that error, give --phase-correction 0."
            )
        elif degrees is None and terms == _FOUR_BY_FOUR:
            notes.append(
                "Provisional NISAR products have a phase error between H and V; if this is one, "
                "add --phase-correction 59."
            )
        layers = self._open_terms(group, present, {term: Band(term) for term in terms}, reading)
        covariance = _Covariance(layers, degrees or 0)
        return PolsarScene(self.place, Elements("C3", [covariance], layers.grid, notes=notes))

    def _powers(
        self, group: str, present: Collection[str], reading: Reading, recipe: Recipe | None
    ) -> Scene:
        read_as = f"{self.place} is read as powers without phase"
        reading.refuse(f"is for a quad-pol matrix, and {read_as}", "matrix", "phase_correction")
        if recipe and matrix_of(recipe.bands) in ("T3", "C2"):
            raise InputError(f"The model is for a PolSAR matrix, and {read_as}; fit a new model.")
        channels = [channel for channel in _CHANNELS if channel * 2 in present]
        bands = [Band(name, n, named=True, unit="power") for n, name in enumerate(channels, 1)]
        chosen = [bands[position] for position in pick_bands(bands, reading, recipe, self.place)]
        scene = self._open_terms(group, present, {band.name * 2: band for band in chosen}, reading)
        scene.band_count = len(bands)
        if crossed := [term for term in _FOUR_BY_FOUR if term in present and term[:2] != term[2:]]:
            scene.notes.append(f"Only powers were read, not {', '.join(crossed)}.")
        return scene

    def _open_terms(
        self, group: str, present: Collection[str], bands: dict[str, Band], reading: Reading
    ) -> "_Terms":
        def layer(name: str, band: Band) -> Scene:
            file = RasterFile(f"{_as_netcdf(self.place)}:{group}/{name}")
            file.name = self.place
            # GDAL turns NaN into a layer's nodata, or else 0, which is fair for a cross term.
            nodata = reading.missing_values(file.nodata[0] or 0) if name[:2] == name[2:] else []
            return RasterScene(file, [1], [band], [nodata], allow_complex=True)

        terms = [layer(term, band) for term, band in bands.items()]
        mask = [layer("mask", Band("mask"))] if "mask" in present else []
        if not terms[0].grid.crs or any(part.grid != terms[0].grid for part in terms + mask):
            for part in terms + mask:
                part.close()
            raise InputError(
                f"The layers of {self.place} do not share a map grid; use the product as delivered."
            )
        return _Terms(self.place, terms, *mask)


class _Terms(Scene):
    """Layers of one grid as bands, less the pixels that the product's mask rejects."""

    def __init__(self, name: str, terms: Sequence[Scene], mask: Scene | None = None) -> None:
        self._stack, self._mask = (stack := Stack(name, terms)), mask
        parts = [stack, mask] if mask else [stack]
        super().__init__(name, stack.grid, stack.bands, stack.dtype, stack.block_shape, parts)

    def read_inside(self, window: Window) -> Block:
        block = self._stack.read(window)
        if self._mask:
            codes = self._mask.read(window).pixels[0]
            rejected = (codes == _PARTLY_FOCUSED) | (codes == _OUTSIDE_SWATH)
            flag(block.status, rejected, Status.NODATA)
        return block


class _Covariance(Scene):
    """C3 of the vector (HH, sqrt(2) x the mean of HV and VH, VV), turned by `degrees` first."""

    def __init__(self, terms: Scene, degrees: float) -> None:
        bands = [Band(name) for name in ELEMENTS["C3"]]
        super().__init__(terms.name, terms.grid, bands, np.dtype("f4"), terms.block_shape, [terms])
        self._angle = np.radians(degrees)

    def read_inside(self, window: Window) -> Block:
        values, status = self.parts[0].read(window)
        term = {band.name: plane for band, plane in zip(self.parts[0].bands, values, strict=True)}
        with np.errstate(over="ignore", invalid="ignore"):  # Only invalid pixels can overflow.
            for name, sign in _TURNS.items() if self._angle else ():
                term[name] = term[name] * np.complex64(np.exp(1j * sign * self._angle))
            if "VHVH" in term:
                c12 = (term["HHHV"] + term["HHVH"]) / _ROOT_TWO
                c22 = (term["HVHV"].real + term["VHVH"].real) / 2 + term["HVVH"].real
                c23 = (term["HVVV"] + term["VHVV"]) / _ROOT_TWO
            else:
                c12, c23 = term["HHHV"] * _ROOT_TWO, term["HVVV"] * _ROOT_TWO
                c22 = 2 * term["HVHV"].real
        c11, c13, c33 = term["HHHH"].real, term["HHVV"], term["VVVV"].real
        planes = [c11, c12.real, c12.imag, c13.real, c13.imag, c22, c23.real, c23.imag, c33]
        return Block(np.array(planes, np.float32), status)


def _gcov_layers(entry: Entry) -> tuple[str, ...]:
    """The images of a GCOV, and none for an HDF5 file that is not NISAR's."""
    by_name = os.path.basename(entry.address).upper().startswith("NISAR_")
    if entry.is_remote and by_name:
        raise InputError(f"{entry.address} is a NISAR product on a server; download it first.")
    if not os.path.isfile(entry.path):
        return ()
    try:
        with rasterio.open(_as_netcdf(entry.path)) as dataset:
            variables = dataset.subdatasets
    except GDAL_ERRORS:
        if by_name:
            raise InputError(f"{entry.path} is truncated or damaged; fetch it again.") from None
        return ()
    layers = [match for name in variables if (match := _LAYER.fullmatch(name))]
    if layers and (kind := layers[0][2]) != "GCOV":
        raise InputError(
            f"{entry.path} is a NISAR {kind} product, and only GCOV is read; "
            "get the GCOV of the same frame."
        )
    return tuple(match[1] for match in layers)


def _as_netcdf(path: str) -> str:
    return f'NETCDF:"{os.path.abspath(path)}"'


def _grid_name(group: str) -> str:
    """`L-band frequency A` for /science/LSAR/GCOV/grids/frequencyA."""
    return f"{group.split('/')[2][0]}-band frequency {group[-1]}"
