"""Recognising inputs. A new kind of input is one more entry in `READERS`."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

from rsclust.core.errors import InputError, OptionError, UnclearError, as_failure
from rsclust.core.objects import InMemory, is_array
from rsclust.core.paths import matches, with_home
from rsclust.core.wording import first_few
from rsclust.readers.arrays import array_source
from rsclust.readers.backscatter import Backscatter
from rsclust.readers.landsat import Landsat
from rsclust.readers.layouts import LaidOut, PlanetScope
from rsclust.readers.nisar import NisarSource
from rsclust.readers.polsar import PolsarSource
from rsclust.readers.rasters import RasterSource
from rsclust.readers.sentinel2 import Sentinel2
from rsclust.readers.source import InputPath, Inputs, Source, Unreadable
from rsclust.readers.stac.items import StacItem

# Each is offered what those before it have left. What none takes is a plain raster.
READERS: tuple[type[Source], ...] = (
    PolsarSource, Landsat, Sentinel2, LaidOut, PlanetScope, StacItem, NisarSource, Backscatter,
)  # fmt: skip


class SeveralProducts(Unreadable, frozen=True):
    """A folder that only a command which takes a cube can read."""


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
        raise OptionError("There is no input; give at least one path.")
    if others := [item for item in listed if not isinstance(item, str | os.PathLike)]:
        raise TypeError(
            f"a list of inputs holds paths, not a {type(others[0]).__name__}; join arrays into one"
        )
    return [found for path in listed for found in matches(with_home(path))]


def find_sources(inputs: Inputs, imagery: bool = True) -> list[Source]:
    """The sources that make up one scene, in the order given."""
    if is_array(given := inputs.value if isinstance(inputs, InMemory) else inputs):
        return [array_source(given)]
    paths = paths_of(inputs)
    found, left = recognise([InputPath(path) for path in paths], False, imagery)
    found += RasterSource.find(left, False)
    order = {path: position for position, path in reversed([*enumerate(paths)])}
    # A folder of band files is given by its place.
    return sorted(found, key=lambda s: order[s.paths[0] if s.paths[0] in order else s.place])


def recognise(
    entries: Sequence[InputPath], batch: bool, imagery: bool
) -> tuple[list[Source], list[InputPath]]:
    """What the readers make of the entries, and those that none takes. Class maps need no reader."""
    found: list[Source] = []
    if imagery:
        found += _read([e for e in entries if not (e.is_folder or e.is_archive)], batch)
        for entry in entries:
            found += _in_bundle(entry, batch) if entry.is_folder or entry.is_archive else []
    return found, _unclaimed(entries, found)


def _read(entries: Sequence[InputPath], batch: bool) -> list[Source]:
    found: list[Source] = []
    for reader in READERS:
        found += (own := reader.find(entries, batch))
        entries = _unclaimed(entries, own) if own else entries
    return found


def _unclaimed(entries: Sequence[InputPath], sources: Sequence[Source]) -> list[InputPath]:
    claimed = {path for source in sources for path in source.claimed}
    return [entry for entry in entries if entry.path not in claimed]


def _in_bundle(entry: InputPath, batch: bool) -> list[Source]:
    """The one product, if any, that a folder or archive holds."""
    try:
        found = [source for reader in READERS for source in reader.find([entry], batch)]
        # A product may hold files that are named like channels.
        found = [source for source in found if not isinstance(source, Backscatter)] or found
        if len(found) > 1:
            names = first_few(Path(getattr(source, "key", source.place)).name for source in found)
            error = UnclearError(
                f"{entry.path} holds {len(found)} products ({names}); say which by giving its "
                "folder or metadata file, or map each with --out-dir."
            )
            return [
                (SeveralProducts if entry.is_folder else Unreadable)(
                    entry.path, (entry.path,), error.note
                )
            ]
        return found
    except (InputError, OSError) as fault:
        return [Unreadable(entry.path, (entry.path,), as_failure(fault).note)]
