"""Recognising inputs. A new kind of input is one more entry in `READERS`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsclust.core.errors import InputError
from rsclust.core.objects import InMemory, is_array
from rsclust.core.wording import first_few
from rsclust.readers.arrays import array_source
from rsclust.readers.landsat import Landsat
from rsclust.readers.layouts import LaidOut
from rsclust.readers.nisar import NisarSource
from rsclust.readers.planetscope import PlanetScope
from rsclust.readers.product import ProductSource
from rsclust.readers.rasters import RasterSource
from rsclust.readers.sentinel2.product import Sentinel2
from rsclust.readers.source import Entry, Inputs, Source, Unreadable
from rsclust.readers.stac.items import StacItem
from rsclust.scenes.polsar import PolsarSource
from rsclust.settings.shared import Reading

# What none of these takes is a plain raster.
READERS: tuple[type[Source], ...] = (
    PolsarSource, Landsat, Sentinel2, LaidOut, PlanetScope, StacItem,
    NisarSource,
)  # fmt: skip
_COMMON_OPTIONS = ("aoi", "aoi_crs", "mask", "mask_keep", "nodata")


def paths_of(inputs: Inputs) -> list[str]:
    if is_array(inputs):
        raise TypeError(f"expected a path or a list of paths, not a {type(inputs).__name__}")
    if hasattr(inputs, "columns") or not isinstance(inputs, os.PathLike | Iterable):
        raise TypeError(
            "expected a path or a list of paths, an array, a DataArray or a Dataset, not a "
            f"{type(inputs).__name__}"
        )
    listed = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not listed:
        raise InputError("There is no input; give at least one path.")
    if others := [item for item in listed if not isinstance(item, str | os.PathLike)]:
        raise TypeError(
            f"a list of inputs holds paths, not a {type(others[0]).__name__}; join arrays into one"
        )
    return [os.path.expanduser(path) for path in listed]


def find_sources(inputs: Inputs, imagery: bool = True) -> list[Source]:
    """The sources that make up one scene, in the order given."""
    if is_array(given := inputs.value if isinstance(inputs, InMemory) else inputs):
        return [array_source(given)]
    paths = paths_of(inputs)
    found, left = recognise([Entry(path) for path in paths], False, imagery)
    found += RasterSource.find(left, False)
    # A folder of band files is given by its place.
    return sorted(found, key=lambda s: paths.index(s.paths[0] if s.paths[0] in paths else s.place))


def recognise(
    entries: Sequence[Entry], apart: bool, imagery: bool
) -> tuple[list[Source], list[Entry]]:
    """What the readers make of the entries, and those that none takes. Class maps need no reader."""
    found: list[Source] = []
    if imagery:
        files = [entry for entry in entries if not (entry.is_folder or entry.is_archive)]
        found += (source for reader in READERS for source in reader.find(files, apart))
        for entry in entries:
            found += _in_bundle(entry, apart) if entry.is_folder or entry.is_archive else []
    taken = {path for source in found for path in source.paths}
    return found, [entry for entry in entries if entry.path not in taken]


def _in_bundle(entry: Entry, apart: bool) -> list[Source]:
    """The one product, if any, that a folder or archive holds."""
    try:
        found = [source for reader in READERS for source in reader.find([entry], apart)]
        if len(found) > 1:
            names = first_few(Path(getattr(source, "key", source.place)).name for source in found)
            raise InputError(
                f"{entry.path} holds {len(found)} products ({names}); say which by giving its "
                "folder or metadata file, or map each with --out-dir."
            )
    except (InputError, OSError) as error:
        return [Unreadable(entry.path, (entry.path,), str(error))]
    return found


def refuse_unused(reading: Reading, sources: Sequence[Source], apart: bool) -> None:
    """Refuse the reading options that none of the sources would use."""
    used = {*_COMMON_OPTIONS, *(name for source in sources for name in source.options)}
    if any(isinstance(source, ProductSource) and source.plain_files for source in sources):
        used |= {"band_names", "no_fill_search"} if reading.band_names else {"band_names"}
    kinds: list[type[Source]] = [*READERS, RasterSource]
    for name in (name for name in Reading.__struct_fields__ if name not in used):
        users = " or ".join(kind.title for kind in kinds if name in kind.options)
        reading.refuse(f"is for {users}, not {sources[0].title}", name)
    if apart or (len(sources) == 1 and isinstance(sources[0], RasterSource)):
        reading.refuse("joins several inputs into one map, and here each stands alone", "composite")
