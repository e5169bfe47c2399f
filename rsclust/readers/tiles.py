"""The scenes that a batch's inputs stand for, and the names of their outputs."""

import os
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import urljoin

from msgspec.structs import replace

from rsclust.core.errors import (
    InputError,
    LimitError,
    MissingInputError,
    OptionError,
    UnsuitableError,
    read_failure,
)
from rsclust.core.limits import MAX_BATCH_INPUTS, MAX_TABLE_BYTES
from rsclust.core.paths import with_home
from rsclust.core.urls import absolute, address, is_remote
from rsclust.formats.listing import ARCHIVE_SUFFIXES
from rsclust.formats.raster.file import open_raster
from rsclust.formats.remote.fetch import small_text
from rsclust.formats.vector.layer import holds_features
from rsclust.readers.find import recognise
from rsclust.readers.rasters import PICTURES, RASTERS, RasterSource, is_quality_source
from rsclust.readers.source import InputPath, Source, Unreadable
from rsclust.readers.stac.items import redundant

_LISTS = (".txt", ".lst", ".list")
# Sidecars that GDAL would open, and files that are still being copied.
_NO_SCENES = (".ovr", ".msk", ".aux", ".rrd", ".part", ".tmp", ".bak", ".crdownload", ".pdf", "~")


class Tile(NamedTuple):
    """One scene of a batch, and its path within the input that it was found in."""

    source: Source
    relative: PurePath


class Search(NamedTuple):
    """`ignored` are real paths that are no scenes. For a folder that a batch wrote, `own_outputs`
    gives the rasters to take from it, and for any other None."""

    imagery: bool
    ignored: Collection[str]
    own_outputs: Callable[[Path], Sequence[str] | None]

    def tiles(self, inputs: Sequence[str]) -> list[Tile]:
        """Every scene once."""
        found = self.everything(inputs)
        return [tile for tile in found if not (self.imagery and is_quality_source(tile.source))]

    def everything(self, inputs: Sequence[str]) -> list[Tile]:
        """The scenes, and any quality layers that belong to no product."""
        tiles, folders = [], []
        ranks: dict[str, tuple[str, int]] = {}
        for parent, entries in _by_home(inputs).items():
            found, left = recognise(entries, True, self.imagery)
            found += RasterSource.find([e for e in left if not e.is_folder], self.imagery)
            tiles += [_tile(source, Path(parent)) for source in found]
            folders += [Path(entry.path) for entry in left if entry.is_folder]
        for folder in folders:
            root = folder.parent if len(folders) > 1 else folder
            if (listed := self.own_outputs(folder)) is None:
                found = list(self._in_folder(folder, set()))
            else:
                found = RasterSource.find([InputPath(str(folder / name)) for name in listed], False)
                ranks |= {str(folder / n): (f"{folder}{os.sep}", r) for r, n in enumerate(listed)}
            tiles += [_tile(source, root) for source in found]
        _require_few_enough(len(tiles))
        # A batch's maps keep the order in which they show.
        return sorted(
            self._distinct(tiles), key=lambda t: ranks.get(t.source.place, (t.source.place, 0))
        )

    def _distinct(self, tiles: Sequence[Tile]) -> list[Tile]:
        spare = redundant([tile.source for tile in tiles])
        tiles = [tile for tile in tiles if tile.source.place not in spare]
        distinct = {os.path.realpath(tile.source.place): tile for tile in reversed(tiles)}
        return [tile for real, tile in distinct.items() if real not in self.ignored]

    def _in_folder(self, folder: Path, seen: set[str]) -> Iterator[Source]:
        seen.add(os.path.realpath(folder))
        try:
            names = sorted(n for n in os.listdir(folder) if not n.startswith((".", "__MACOSX")))
        except OSError as error:
            yield Unreadable(str(folder), (str(folder),), read_failure(folder, str(error)).note)
            return
        _require_few_enough(len(names))
        entries = [InputPath(str(folder / name), named=False) for name in names]
        entries = [e for e in entries if not (e.is_folder and self._passes_over(e.path, seen))]
        found, left = recognise(entries, True, self.imagery)
        for entry in left:
            yield from self._in_folder(Path(entry.path), seen) if entry.is_folder else ()
        yield from found
        if all(source.place != str(folder) for source in found):
            yield from RasterSource.find(_images_among(left, found), self.imagery)

    def _passes_over(self, folder: str, seen: set[str]) -> bool:
        real, path = os.path.realpath(folder), Path(folder)
        snap = path.suffix == ".data" and path.with_suffix(".dim").exists()
        return real in self.ignored or real in seen or snap or self.own_outputs(path) is not None


def _images_among(entries: Sequence[InputPath], products: Sequence[Source]) -> list[InputPath]:
    """Beside other rasters, pictures are previews."""
    files = [entry for entry in entries if not (entry.is_folder or entry.is_archive)]
    rasters = [entry for entry in files if _is_raster(entry.path)]
    if rasters or any(not os.path.isdir(source.place) for source in products):
        return rasters
    return [entry for entry in files if entry.path.lower().endswith(PICTURES)]


def _by_home(inputs: Sequence[str]) -> dict[str, list[InputPath]]:
    by_parent: dict[str, list[InputPath]] = defaultdict(list)
    given: dict[str, str] = {}
    for entry in map(InputPath, map(absolute, _with_lists(inputs))):
        if given.setdefault(entry.address, entry.path) != entry.path:
            raise UnsuitableError(
                f"{entry.address} is given with two queries, and a batch tells its tiles apart "
                "without them; map each on its own."
            )
        by_parent[_home(entry)].append(entry)
    return by_parent


def _require_few_enough(count: int) -> None:
    if count > MAX_BATCH_INPUTS:
        raise LimitError(f"There are over {MAX_BATCH_INPUTS:,} inputs; map one region at a time.")


def _home(entry: InputPath) -> str:
    """Sentinel-2 spreads one product's files over subfolders, which on a server cannot be searched."""
    if entry.is_remote and (safe := re.match(r"(?i)(.*\.SAFE)/", entry.address)):
        return safe[1]
    return re.sub(r"/(R\d\dm|qi)$", "", os.path.dirname(entry.address))


def _tile(source: Source, root: Path) -> Tile:
    source = replace(source, place=address(source.place))
    place = Path(source.place)
    return Tile(source, place.relative_to(root) if root in place.parents else PurePath(place.name))


def _is_raster(path: str) -> bool:
    """A usual name is enough, so that a damaged tile fails by name. Of others GDAL is the judge."""
    if path.lower().endswith(RASTERS):
        return True
    if path.lower().endswith((*PICTURES, *_NO_SCENES, ".hdr", ".xml")) or holds_features(path):
        return False
    try:
        open_raster(path).close()
    except InputError:
        return "." not in Path(path).name and os.path.exists(f"{path}.hdr")
    return True


def is_list(path: str) -> bool:
    name = address(path)
    return name.lower().endswith(_LISTS) and not re.search(r"(?i)(_MTL|config)\.txt$", name)


def _with_lists(inputs: Sequence[str]) -> Iterator[str]:
    for path in inputs:
        if not is_remote(path) and ("://" in path or path.startswith("/vsi")):
            raise OptionError(f"A batch reads files, folders and URLs; give {path} as one of them.")
        require_present(path)
        if not is_list(path):
            yield path
            continue
        listed = [*_listed_in(path)]
        missing = [entry for entry in listed if not (is_remote(entry) or os.path.exists(entry))]
        # A file may be late, and then fails alone. A folder, or all, are a wrong path or a lost drive.
        for entry in (entry for entry in missing if missing == listed or not Path(entry).suffix):
            require_present(entry)
        yield from listed


def _listed_in(path: str) -> Iterator[str]:
    name, remote = address(path), is_remote(path)
    for line in small_text(path, MAX_TABLE_BYTES).splitlines():
        if not (entry := with_home(line.strip().strip('"'))) or entry.startswith("#"):
            continue
        if is_remote(entry):
            yield entry
        elif remote:  # A list on a server cannot name this machine's files.
            if not is_remote(url := urljoin(path.removeprefix("/vsicurl/"), entry)):
                raise UnsuitableError(f"{name} lists {entry}, which is no URL; list whole URLs.")
            yield url
        else:
            beside = os.path.join(os.path.dirname(path), entry)
            yield entry if os.path.exists(entry) and not os.path.exists(beside) else beside


def require_present(path: str) -> None:
    """Otherwise it would count as a tile that has failed."""
    if is_remote(path):
        return
    if not os.path.exists(path):
        raise MissingInputError(f"{path} does not exist; check the path.")
    if not os.access(path, os.R_OK) and os.path.isdir(path):
        raise MissingInputError(f"{path} may not be read; check its permissions.")


def legible(text: str) -> str:
    """The text without the bytes of a file name that is not UTF-8, which no report could hold."""
    return text.encode(errors="replace").decode()


def output_names(tiles: Sequence[Tile], earlier: Mapping[str, str]) -> list[str]:
    """A relative path for each tile's raster. `earlier` gives those in use by their place.

    A tile keeps the name it has. Where newcomers would collide, each takes more of its own path.
    """
    places = {tile.source.place: tile for tile in tiles}
    taken = {name.casefold() for name in earlier.values()}
    names = {place: earlier[place] for place in places if place in earlier}
    choices = {place: _candidates(tile) for place, tile in places.items() if place not in names}
    while choices:
        wanted = {place: legible(next(candidates)) for place, candidates in choices.items()}
        claims = Counter(name.casefold() for name in wanted.values())
        for place, name in wanted.items():
            if claims[name.casefold()] == 1 and name.casefold() not in taken:
                names[place] = name
                taken.add(name.casefold())
                del choices[place]
    return [names[place] for place in places]


def _candidates(tile: Tile) -> Iterator[str]:
    source = tile.source
    endings = (*ARCHIVE_SUFFIXES, *RASTERS, *PICTURES, ".dim", ".safe", ".h5")
    relative = tile.relative.as_posix()
    ending = next((relative[-len(e) :] for e in endings if relative.lower().endswith(e)), "")
    stem = relative.removesuffix(ending)
    yield f"{stem}.tif"
    stem += "" if ending in ("", ".tif") else f"_{ending.strip('.')}"
    yield f"{stem}.tif"
    for parent in reversed(Path(source.place).parts[1 : -len(tile.relative.parts)]):
        stem = f"{parent.replace(':', '_') if is_remote(source.place) else parent}/{stem}"
        yield f"{stem}.tif"
    for number in range(1 << 30):
        yield f"{stem}_{zlib.crc32(os.fsencode(source.place), number):08x}.tif"
