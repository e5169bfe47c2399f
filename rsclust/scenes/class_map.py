"""Any class map, ours or not: a file, tiles that lie side by side, or an array."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing
from functools import cached_property, reduce
from typing import Protocol

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, can_hold, flag
from rsclust.core.colours import coloured
from rsclust.core.errors import (
    EmptySceneError,
    InputError,
    LimitError,
    MismatchError,
    Note,
    UnsuitableError,
    warning,
)
from rsclust.core.grid import Window, WindowIndex, part_of
from rsclust.core.legend import MAX_CODE, Legend, MapClass
from rsclust.core.limits import MAX_CLASSES, MAX_SCENE_SIDE
from rsclust.core.wording import first_few, joint_name
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.class_names import (
    CLUSTERS_TAG,
    COLOURS_TAG,
    MODEL_TAG,
    NAMES_TAG,
    holds_categories,
    map_names,
)
from rsclust.formats.raster.file import RasterFile, open_raster, true_alpha
from rsclust.readers.arrays import raster_at
from rsclust.scenes.grids import lattices
from rsclust.scenes.rasters import RasterScene
from rsclust.scenes.scene import Scene, Witness
from rsclust.settings.reading import MapReading, Reading

COLLAR = 255
# Customary fills that cannot be class codes, so that masking them can lose no class.
_FILLS = (-(2**31), -32768, -32767, -9999, -999, -128, 65535, 2**31 - 1, 2**32 - 1)
_MOST_OPEN = 32
_AS_DECLARED = MapReading()


class Described(Protocol):
    """A map's class names, and the undeclared nodata values that were found in it."""

    @property
    def names(self) -> Mapping[int, str]: ...

    @property
    def fills(self) -> Collection[float]: ...


def load_map(
    paths: str | Sequence[str], reading: MapReading | Reading = _AS_DECLARED, collar: bool = False
) -> "ClassMap":
    """One map from its files or its array. `collar` says that other tiles have shown one."""
    tiles = []
    for path in [paths] if isinstance(paths, str) else paths:
        tiles.append(tile := _Tile(raster_at(path), reading))
        if len(tiles) > 1:
            tile.release_handles()
    if collar or share_collar(tiles):
        for tile in (tile for tile in tiles if COLLAR not in tile.left_out):
            tile.left_out.append(COLLAR)
    return ClassMap(tiles, reading.nodata is None)


def share_collar(tiles: Sequence[Described]) -> bool:
    """A tile may hold too little of the collar to show that it is one, so all go by any."""
    return any(COLLAR in t.fills for t in tiles) and not any(COLLAR in t.names for t in tiles)


def require_one_model(models: Collection[str | None], maps: str) -> None:
    if len(models) > 1:
        raise MismatchError(
            f"{maps} come from different models, whose codes differ in meaning; give each set on "
            "its own."
        )


def is_class_map(path: str) -> bool:
    """Whether a path is a one-band raster with a palette or class names."""
    try:
        with closing(open_raster(path)) as file:
            return file.count == 1 and holds_categories(file, 1)
    except InputError:
        return False


class ClassMap(Scene):
    """Codes as uint8 or uint16, whatever is stored, with `missing` to stand for nodata.

    Where tiles overlap, the first with a class shows, as in a batch. `left_out` lists all values
    known to be nodata. `nodata` and `stored_dtype` are what a copy of the map would declare.
    """

    def __init__(self, tiles: Sequence["_Tile"], as_declared: bool) -> None:
        self._tiles, first = tiles, tiles[0]
        name = joint_name([tile.name for tile in tiles])
        whole, self._windows = _laid_out(name, tiles)
        covered = sum(window.size for window in self._windows)
        self._index = WindowIndex(self._windows)
        self.has_gaps = any(tile.has_mask for tile in tiles) or covered != whole.size
        self.has_gaps |= any(len(self._index.touching(window)) > 1 for window in self._windows)
        self.declares_nodata = first.file.nodata[0] is not None
        self._zero_in_doubt = as_declared and not self.declares_nodata
        self.left_out, self.stored_dtype, self.nodata = _shared_nodata(tiles)
        self.missing = int(self.nodata or 0) if _is_code(self.nodata) else MAX_CODE + 1
        dtype = np.uint8 if self.stored_dtype == np.uint8 and self.missing < 256 else np.uint16
        grid = part_of(first.grid, whole) if len(tiles) > 1 else first.grid
        super().__init__(name, grid, first.bands, np.dtype(dtype), first.block_shape, tiles)
        own = first.file.own_tags
        self.tags = {key: text for key, text in own.items() if key not in (NAMES_TAG, COLOURS_TAG)}
        self.holds_clusters, self.model = CLUSTERS_TAG in own, own.get(MODEL_TAG)
        self.names: dict[int, str] = {}
        self._other_colours: dict[int, str | None] = {}
        self.notes += self.pool((tile.class_names, {}) for tile in tiles)

    def pool(
        self, tiles: Iterable[tuple[Mapping[int, str], Mapping[int, str | None]]]
    ) -> list[Note]:
        """Add the names and colours of other tiles, as an attribute table lists only its own
        tile's classes. Returns any warning."""
        disputed = set()
        for names, colours in tiles:
            self.names = {**names, **self.names}
            self._other_colours |= {c: v for c, v in colours.items() if v and not self.colour(c)}
            disputed |= {code for code, _ in names.items() - self.names.items()}
        doubt = f"The maps name code {first_few(sorted(disputed))} differently"
        return (
            [warning(f"{doubt}; all were given the first map's names.", "class-names-differ")]
            if disputed
            else []
        )

    @property
    def fills(self) -> set[float]:
        """The undeclared nodata values that have been met so far."""
        return {fill for tile in self._tiles for fill in tile.fills}

    @property
    def has_own_legend(self) -> bool:
        """Whether rsclust wrote its files, and so named every code. An array is too easily changed."""
        files = (tile.file for tile in self._tiles)
        return all(isinstance(file, RasterFile) and NAMES_TAG in file.own_tags for file in files)

    @property
    def titles(self) -> dict[int, str]:
        """The names that say more than their codes."""
        return {code: name for code, name in self.names.items() if name != str(code)}

    def read_inside(self, window: Window) -> Block:
        if len(self._tiles) == 1:
            codes, status = self._tiles[0].read_inside(window)
            return Block(codes.astype(self.dtype, copy=False), status)
        block = self.blank(window, Status.OUTSIDE)
        touching = self._index.touching(window)
        for number in touching:
            tile, extent = self._tiles[number], self._windows[number]
            own = block.cut(part := extent.overlap(window), window)
            own.fill(tile.read(part.moved(-extent.top, -extent.left)), own.status > 0)
            finished = (part.bottom, part.right) == (extent.bottom, extent.right)
            if finished or len(touching) > _MOST_OPEN:
                tile.release_handles()
        return block

    def codes(self, block: Block) -> np.ndarray:
        """A block's codes (rows, columns), with `missing` at every invalid pixel."""
        if not block.status.any():
            return block.pixels[0]
        valid = block.valid.view(np.uint8)
        codes = block.pixels[0] * valid
        return codes + (valid ^ 1) * self.dtype.type(self.missing) if self.missing else codes

    def keep_decoded(self, keep: bool) -> None:
        """A map on disk is decoded again as quickly as it could be set aside."""
        super().keep_decoded(keep and self.remote)

    def colour(self, code: int) -> str | None:
        own = (tile.colours[code] for tile in self._tiles if code in tile.colours)
        return next(("#" + bytes(rgb[:3]).hex() for rgb in own), self._other_colours.get(code))

    def present(self, found: np.ndarray) -> list[int]:
        """The codes at which `found` is non-zero, of which there must be some."""
        if codes := [code for code in np.flatnonzero(found).tolist() if code != self.missing]:
            return codes
        raise EmptySceneError(f"{self.name} has no classified pixel here; check the map and --aoi.")

    def listed(self, present: Iterable[int]) -> list[int]:
        """The codes that are present or, in one of our maps, named."""
        codes = sorted({*present, *(self.names if self.tags else ())} - {self.missing})
        if len(codes) > MAX_CLASSES:
            raise LimitError(
                f"{self.name} has more than {MAX_CLASSES:,} distinct values, the limit for classes; "
                "check that it is a class map."
            )
        return codes

    def legend(self, present: Iterable[int]) -> Legend:
        codes = self.listed(present)
        classes = [MapClass(c, self.names.get(c, str(c)), self.colour(c) or "") for c in codes]
        return Legend(tuple(coloured(classes)), self.missing, self.holds_clusters)

    def zero_notes(self, has_zero: bool) -> list[Note]:
        if not (has_zero and self._zero_in_doubt) or 0 in self.names:
            return []
        doubt = f"{self.name} declares no nodata, so its 0 counts as a class."
        return [warning(f"{doubt} --nodata 0 leaves it out.", "zero-is-class")]


class _Tile(RasterScene):
    """One file or array of a map. `fills` are the undeclared nodata values found so far."""

    def __init__(self, file: Raster, reading: MapReading | Reading) -> None:
        alpha = true_alpha(file) if isinstance(file, RasterFile) else None
        if file.count - bool(alpha) != 1:
            raise UnsuitableError(
                f"{file.name} has {file.count} bands; give a one-band class raster."
            )
        self.names, self.colours = map_names(file)
        nodata, self._search = reading.nodata, not reading.no_fill_search
        self._declared = None if nodata == "none" and _is_code(file.nodata[0]) else file.nodata[0]
        given = nodata if isinstance(nodata, tuple) else ()
        self.left_out = [value for value in (self._declared, *given) if value is not None]
        super().__init__(file, [1], [Band("class")], [self.left_out], alpha)
        self.fills: set[float] = set()
        undeclared = nodata != "none" and self._declared is None and not self.has_mask
        if (
            self._search
            and undeclared
            and COLLAR not in (*self.names, *given)
            and _has_collar(file)
        ):
            self.left_out.append(COLLAR)
            self.fills.add(COLLAR)
            self.notes.append(collar_note(self.name))

    @property
    def nodata(self) -> float | None:
        return next((v for v in self.left_out if can_hold(self.dtype, v)), self._declared)

    @property
    def class_names(self) -> dict[int, str]:
        return {code: name for code, name in self.names.items() if code not in self.left_out}

    def read_inside(self, window: Window) -> Block:
        values, status = super().read_inside(window)
        if values.dtype == np.uint8:
            return Block(values, status)
        values = np.where(status, 0, values)
        with np.errstate(invalid="ignore"):
            codes = values.astype(np.uint16)
        if (wrong := (codes != values) | (codes > MAX_CODE)).any():
            for value in np.unique(values[wrong]).tolist():
                if not (self._search and value in _FILLS):
                    remedy = "declare it as nodata if it is that"
                    raise UnsuitableError(
                        f"{self.name} holds the value {value:g}, but class codes are whole numbers "
                        f"from 0 to {MAX_CODE}; {'it is not a class map' if value % 1 else remedy}."
                    )
                self.fills.add(value)
            flag(status, wrong[0], Status.NODATA)
            codes[wrong] = 0
        return Block(codes, status)

    @cached_property
    def witnesses(self) -> list[Witness]:
        return [self]

    def hand_over(self) -> set[float]:
        return set(self.fills)

    def take_over(self, shown: set[float]) -> None:
        self.fills |= shown

    def closing_notes(self) -> list[Note]:
        return [
            Note(
                f"In {self.name}, {value:.0f} can be no class code and was taken as nodata.",
                "nodata-assumed",
            )
            for value in sorted(self.fills - {COLLAR})
        ]


def _laid_out(name: str, tiles: Sequence[_Tile]) -> tuple[Window, list[Window]]:
    """The window in the first tile that covers all, and each tile's within that."""
    windows = _windows(tiles)
    require_one_model({t.file.own_tags.get(MODEL_TAG) for t in tiles}, f"The maps ({name})")
    whole, covered = reduce(Window.union, windows), sum(window.size for window in windows)
    if max(whole.shape) > MAX_SCENE_SIDE or whole.size > 1000 * covered:
        raise MismatchError(f"The maps ({name}) lie far apart; give each on its own.")
    return whole, [window.moved(-whole.top, -whole.left) for window in windows]


def _shared_nodata(tiles: Sequence[_Tile]) -> tuple[list[float], np.dtype, float | None]:
    """The values that all tiles leave out, and the type and nodata that suit them all."""
    left_out = [v for v in tiles[0].left_out if all(v in tile.left_out for tile in tiles[1:])]
    if len({str(tile.nodata) for tile in tiles}) > 1:  # One's nodata may be another's class.
        return left_out, np.dtype(np.uint16), MAX_CODE + 1
    return left_out, np.result_type(*(tile.dtype for tile in tiles)), tiles[0].nodata


def _is_code(value: float | None) -> bool:
    return value is not None and 0 <= value <= MAX_CODE and value % 1 == 0


def _windows(tiles: Sequence[Scene]) -> list[Window]:
    """Each tile's window in the first."""
    groups = lattices([tile.grid for tile in tiles])
    members, windows = next((g for g in groups if 0 in g.members), ([0], [tiles[0].grid.window]))
    if len(members) < len(tiles):
        other = tiles[min(set(range(len(tiles))) - set(members))]
        raise MismatchError(
            f"{other.name} is not on the pixel grid of {tiles[0].name}; give the tiles of one grid "
            "at a time, such as each mosaic VRT of a batch."
        )
    return windows


def collar_note(name: str) -> Note:
    return Note(
        f"In {name}, {COLLAR} lies around the edge and was taken as nodata; if it is a class, name "
        "it or, for a map, add --nodata none.",
        "nodata-assumed",
    )


def _has_collar(file: Raster) -> bool:
    """Whether `COLLAR` fills a whole edge or half of the border, in more than a mask of 0 and 255."""
    height, width = (whole := file.grid.window).shape
    corners = (Window(row, column, 1, 1) for row in (0, height - 1) for column in (0, width - 1))
    if not any(file.read([1], corner).item() == COLLAR for corner in corners):
        return False
    edges = [Window(row, 0, 1, width) for row in (0, height - 1)]
    edges += [Window(0, column, height, 1) for column in (0, width - 1)]
    shares = [np.mean(file.read([1], edge) == COLLAR) for edge in edges]
    if max(shares) < 1 and np.mean(shares) < 0.5:
        return False
    strips = whole.tiles(max(64, file.block_shape[0]), width)
    values = (file.read([1], strip.overlap(whole)) for strip in strips)
    return any(((strip > 0) & (strip < COLLAR)).any() for strip in values)
