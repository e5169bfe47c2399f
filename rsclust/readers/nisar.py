"""NISAR's geocoded covariance (GCOV): a C3 matrix, or bands of backscatter power.

GDAL's netCDF driver reads the HDF5 file, since its HDF5 driver loses the grid before GDAL 3.13.
In rasterio's Windows wheels it does not see complex layers, and using both drivers crashes a run.
"""

import os
import re
import warnings
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import partial
from itertools import combinations_with_replacement

import numpy as np
import rasterio

from rsclust.core.bands import Band
from rsclust.core.errors import (
    BrokenFileError,
    InputError,
    Note,
    OptionError,
    UnsuitableError,
    read_failure,
    warning,
)
from rsclust.core.limits import MIB
from rsclust.core.system import WINDOWS
from rsclust.formats.raster.file import RasterFile
from rsclust.formats.raster.gdal import GDAL_ERRORS
from rsclust.formats.remote.library import limit_netcdf_cache
from rsclust.readers.sensors import by_values
from rsclust.readers.source import (
    Asset,
    InputPath,
    Item,
    Matrix,
    Quality,
    ReaderOptions,
    Source,
    Unreadable,
)

_LAYER = re.compile(r".*:(/science/[LS]SAR/(\w+)/(?:grids|swaths)/.+)")
_CHANNELS = ("HH", "HV", "VV", "VH", "RH", "RV")
_FOUR_BY_FOUR, _SYMMETRISED = (
    [first + second for first, second in combinations_with_replacement(channels, 2)]
    for channels in (("HH", "HV", "VH", "VV"), ("HH", "HV", "VV"))
)
# The correction turns HV and VV, so each term turns by its first channel less its second.
_TURNS = {"HVVH": 1, "HHHV": -1, "HHVV": -1, "VHVV": -1}
# Pixels that are partly focused, and those outside the swath.
_REJECTED = by_values(nodata=[0, 255])
# Two chunks. At the default of 64 MiB a layer, a quad-pol product takes well over a gigabyte.
_CACHE_BYTES_PER_LAYER = 4 * MIB
_ROOT_TWO = np.float32(np.sqrt(2))


class NisarSource(Source, frozen=True):
    """One HDF5 file. `layers` are the paths of the images in it, and `unseen` those of them
    that the netCDF driver misses."""

    layers: tuple[str, ...]
    unseen: tuple[str, ...] = ()

    title = "a NISAR product"
    options = ("bands", "matrix", "looks", "phase_correction")

    @classmethod
    def find(cls, entries: Sequence[InputPath], batch: bool) -> list[Source]:
        found: list[Source] = []
        for entry in entries:
            if entry.address.lower().endswith((".h5", ".hdf5")):
                try:
                    if layers := _gcov_layers(entry):
                        crossed = _cross_terms(entry.path) if WINDOWS else set()
                        unseen = tuple(sorted(crossed - {*layers}))
                        found.append(cls(entry.path, (entry.path,), layers + unseen, unseen))
                except InputError as error:
                    found.append(Unreadable(entry.address, (entry.path,), error.note))
        return found

    def describe(self, options: ReaderOptions) -> list[Item]:
        limit_netcdf_cache(_CACHE_BYTES_PER_LAYER)
        powers = tuple(f"/{channel * 2}" for channel in _CHANNELS)
        groups = sorted({os.path.dirname(name) for name in self.layers if name.endswith(powers)})
        if not groups:
            raise BrokenFileError(
                f"{self.place} holds no power term, such as HHHH; fetch it again."
            )
        group, *others = groups
        present = {os.path.basename(n) for n in self.layers if os.path.dirname(n) == group}
        terms = _FOUR_BY_FOUR if "VHVH" in present else _SYMMETRISED
        if present.issuperset(terms) and not options.powers_only:
            if self.unseen:
                raise UnsuitableError(
                    f"{self.place} is a quad-pol matrix, whose complex layers this build of GDAL "
                    "cannot read; run rsclust on Linux, or take powers, as with --bands HH,HV."
                )
            item = self._matrix(group, terms, options)
        else:
            item = self._powers(group, present, options)
        notes = [
            Note(f"The separate grid of {_grid_name(other)} was left out.", "bands-left-out")
            for other in others
        ]
        item = item._replace(notes=[*item.notes, *notes], kind=f"NISAR GCOV, {_grid_name(group)}")
        return [self._masked(item, [self._layer(group, "mask")] if "mask" in present else [])]

    def _masked(self, item: Item, mask: Sequence[RasterFile]) -> Item:
        rasters = [*(asset.raster for asset in item.assets), *mask]
        if not (grid := rasters[0].grid).crs or any(raster.grid != grid for raster in rasters):
            for raster in rasters:
                raster.close()
            raise UnsuitableError(
                f"The layers of {self.place} do not share a map grid; use the product as delivered."
            )
        if mask:
            return item._replace(masks=[Quality(mask[0], _REJECTED)], grid=grid)
        doubt = warning(
            f"{self.place} has no mask layer, so partly focused pixels are kept.", "mask-missing"
        )
        return item._replace(notes=[*item.notes, doubt], grid=grid)

    def _matrix(self, group: str, terms: Sequence[str], options: ReaderOptions) -> Item:
        if options.matrix not in (None, "C3"):
            raise OptionError(
                f"--matrix must be C3 for {self.place}, a covariance matrix; leave it out."
            )
        degrees, notes = options.phase_correction, []
        if degrees and terms == _SYMMETRISED:
            raise OptionError(
                f"{self.place} has HV and VH averaged, so a phase correction of {degrees:g} degrees "
                "cannot be made; use the 4 x 4 product, or give --phase-correction 0."
            )
        if degrees:
            said = (
                f"The phase between H and V was corrected by {degrees:g} degrees; for a product "
                "without that error, give --phase-correction 0."
            )
            notes.append(Note(said, "phase-correction"))
        elif degrees is None and terms == _FOUR_BY_FOUR:
            said = (
                "Provisional NISAR products have a phase error between H and V; if this is one, "
                "add --phase-correction 59."
            )
            notes.append(Note(said, "phase-correction"))
        matrix = Matrix("C3", convert=partial(_covariance, terms, degrees or 0))
        assets = [self._asset(group, term, Band(term)) for term in terms]
        return Item(self.place, assets, notes=notes, matrix=matrix)

    def _powers(self, group: str, present: Collection[str], options: ReaderOptions) -> Item:
        if options.matrix or options.phase_correction is not None:
            raise OptionError(
                f"{'--matrix' if options.matrix else '--phase-correction'} is for a quad-pol matrix, "
                f"and {self.place} is read as powers without phase; leave it out."
            )
        assets = [
            self._asset(group, channel * 2, Band(channel, named=True, unit="power"))
            for channel in _CHANNELS
            if channel * 2 in present
        ]
        crossed = [term for term in _FOUR_BY_FOUR if term in present and term[:2] != term[2:]]
        notes = (
            [Note(f"Only powers were read, not {', '.join(crossed)}.", "bands-left-out")]
            if crossed
            else []
        )
        return Item(self.place, assets, notes=notes)

    def _asset(self, group: str, term: str, band: Band) -> Asset:
        file = self._layer(group, term)
        # GDAL turns NaN into a layer's nodata, or else 0, which is fair for a cross term.
        nodata, file.nodata = (file.nodata[0] or 0,) if term[:2] == term[2:] else (), (None,)
        return Asset(band, file, nodata=nodata)

    def _layer(self, group: str, name: str) -> RasterFile:
        file = RasterFile(f"{_as_netcdf(self.place)}:{group}/{name}")
        file.name = self.place
        return file


def _covariance(terms: Sequence[str], degrees: float, values: np.ndarray) -> np.ndarray:
    """C3 of the vector (HH, sqrt(2) x the mean of HV and VH, VV), turned by `degrees` first."""
    term = dict(zip(terms, values, strict=True))
    for name, sign in _TURNS.items() if degrees else ():
        term[name] = term[name] * np.complex64(np.exp(1j * sign * np.radians(degrees)))
    if "VHVH" in term:
        c12 = (term["HHHV"] + term["HHVH"]) / _ROOT_TWO
        c22 = (term["HVHV"].real + term["VHVH"].real) / 2 + term["HVVH"].real
        c23 = (term["HVVV"] + term["VHVV"]) / _ROOT_TWO
    else:
        c12, c23 = term["HHHV"] * _ROOT_TWO, term["HVVV"] * _ROOT_TWO
        c22 = 2 * term["HVHV"].real
    c11, c13, c33 = term["HHHH"].real, term["HHVV"], term["VVVV"].real
    planes = [c11, c12.real, c12.imag, c13.real, c13.imag, c22, c23.real, c23.imag, c33]
    return np.array(planes, np.float32)


def _gcov_layers(entry: InputPath) -> tuple[str, ...]:
    """The images of a GCOV, and none for an HDF5 file that is not NISAR's."""
    by_name = os.path.basename(entry.address).upper().startswith("NISAR_")
    if entry.is_remote and by_name:
        raise UnsuitableError(f"{entry.address} is a NISAR product on a server; download it first.")
    if not os.path.isfile(entry.path):
        return ()
    try:
        with rasterio.open(_as_netcdf(entry.path)) as dataset:
            variables = dataset.subdatasets
    except GDAL_ERRORS:
        if by_name:
            raise read_failure(
                entry.path, f"{entry.path} is truncated or damaged; fetch it again."
            ) from None
        return ()
    layers = [match for name in variables if (match := _LAYER.fullmatch(name))]
    if layers and (kind := layers[0][2]) != "GCOV":
        raise UnsuitableError(
            f"{entry.path} is a NISAR {kind} product, and only GCOV is read; "
            "get the GCOV of the same frame."
        )
    return tuple(match[1] for match in layers)


def _cross_terms(path: str) -> set[str]:
    """The complex layers that the HDF5 driver lists."""
    crossed = tuple(f"/{term}" for term in _FOUR_BY_FOUR if term[:2] != term[2:])
    with (
        suppress(*GDAL_ERRORS),
        warnings.catch_warnings(action="ignore"),
        rasterio.open(os.path.abspath(path), driver="HDF5") as dataset,
    ):
        names = (name.rpartition(":/")[2] for name in dataset.subdatasets)
        return {name for name in names if name.endswith(crossed)}
    return set()


def _as_netcdf(path: str) -> str:
    return f'NETCDF:"{os.path.abspath(path)}"'


def _grid_name(group: str) -> str:
    """`L-band frequency A` for /science/LSAR/GCOV/grids/frequencyA."""
    return f"{group.split('/')[2][0]}-band frequency {group[-1]}"
