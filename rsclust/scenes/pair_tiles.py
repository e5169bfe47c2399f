"""The pairs of a batch: each later scene, with the earlier ones that lie on its ground."""

import os
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from datetime import date
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import shapely
from msgspec.structs import replace

from rsclust.core.bands import meaning_of
from rsclust.core.dates import name_words
from rsclust.core.errors import (
    InputError,
    LaterTileError,
    MissingInputError,
    OverlapError,
    UnclearError,
)
from rsclust.core.grid import Grid
from rsclust.core.wording import some_of
from rsclust.readers.source import InCube, Source, Unreadable
from rsclust.readers.tiles import Tile, output_names
from rsclust.scenes.cubes import (
    ONE_TILE,
    corner_words,
    days_of,
    gathered,
    shared_headers,
    shared_words,
)
from rsclust.scenes.grids import by_ground, corners_of
from rsclust.scenes.pairs import PairSource

_TIMES = {"before", "after", "pre", "post"}
# What a scene leaves of another's ground is then the drift of its footprint, and no gap.
_NEARLY_ALL = 0.95


class _Scene(NamedTuple):
    """Without coordinates or a readable header it has no `grid`."""

    tile: Tile
    grid: Grid | None
    day: date | None
    is_band: bool = False
    is_damaged: bool = False


def paired_tiles(
    before: Sequence[Tile], after: Sequence[Tile], paths: Sequence[str], gathers: bool, period: bool
) -> list[Tile]:
    """A tile without a partner, or with several to choose from, fails by itself.

    If it `gathers`, band files make a scene, the earlier dates of one ground make a series, and with
    a `period` so do the later ones.
    """
    if len(before) == len(after) == 1 and not any(map(os.path.isdir, paths)):
        return [Tile(PairSource.of([before[0].source], [after[0].source]), after[0].relative)]
    if before and not after:
        raise LaterTileError(f"{paths[1]} holds no scene; wait for one, or check the path.")
    if after and not before:
        raise MissingInputError(f"{paths[0]} holds no scene; check the path.")
    earlier, later = _scenes(before), _scenes(after)
    if gathers:
        earlier, later = _with_bands_joined(earlier), _with_bands_joined(later)
        later = _with_dates_joined(later, ()) if period else later
        earlier = _with_dates_joined(earlier, {scene.tile.relative for scene in later})
    ground, tiles, unused = _Ground(earlier, later), [], set(range(len(earlier)))
    for number, scene in enumerate(later):
        numbers, rivals = ground.partners(number)
        unused -= {*numbers, *rivals}
        if rivals:
            names = some_of([earlier[n].tile.source.place for n in rivals])
            fault = f"has several earlier tiles ({names}); keep one, or give one its name."
            source = _failing(scene, UnclearError, fault)
        elif numbers:
            is_cut = not ground.coincide(numbers, number)
            partners = [earlier[n].tile.source for n in numbers]
            source = PairSource.of(partners, [scene.tile.source], is_cut)
        else:
            source = _unpaired(scene, MissingInputError, paths[0])
        tiles.append(Tile(source, scene.tile.relative))
    if earlier and len(unused) == len(earlier):
        if damaged := [scene.tile for scene in (*later, *earlier) if scene.is_damaged]:
            return damaged  # They may have been the partners, and say what is wrong when opened.
        held = [some_of(_names(side), 2) for side in (earlier, later)]
        raise OverlapError(
            f"No tile of {paths[0]} ({held[0]}) pairs with one of {paths[1]} ({held[1]}); check "
            "their coordinates, or give tiles that have none the same name on both dates."
        )
    taken = {tile.relative for tile in tiles}
    for scene in (earlier[n] for n in sorted(unused)):
        name = scene.tile.relative
        source = _unpaired(scene, LaterTileError, paths[1])
        tiles.append(Tile(source, "earlier" / name if name in taken else name))
    return tiles


def band_files(tiles: Sequence[Tile]) -> Sequence[Source]:
    """Their sources, if together they are the bands of one scene."""
    is_one = len(tiles) > 1 and len(_with_bands_joined(_scenes(tiles))) == 1
    return [tile.source for tile in tiles] if is_one else []


def _failing(scene: _Scene, kind: type[InputError], fault: str) -> Source:
    source = scene.tile.source
    return Unreadable(source.place, source.paths, kind(f"{source.place} {fault}").note)


def _unpaired(scene: _Scene, kind: type[InputError], other_date: str) -> Source:
    if scene.is_damaged:
        return scene.tile.source  # It says what is wrong when it is opened.
    lacking = "on its ground" if scene.grid else "of its name"
    return _failing(scene, kind, f"has no partner {lacking} in {other_date}; add or remove one.")


def _scenes(tiles: Sequence[Tile]) -> list[_Scene]:
    headers, scenes = shared_headers(tiles, range(len(tiles))), []
    for number, day in enumerate(days_of([tile.source for tile in tiles])):
        grid, is_band = headers[number] or (None, False)
        placed = grid if grid and grid.transform else None
        scenes.append(_Scene(tiles[number], placed, day, is_band, not grid))
    return scenes


def _names(scenes: Sequence[_Scene]) -> list[str]:
    return output_names([scene.tile for scene in scenes], {})


def _by_ground(scenes: Sequence[_Scene]) -> list[list[_Scene]]:
    grounds, groups = (
        iter(by_ground([s.grid for s in scenes if s.grid], ONE_TILE)),
        defaultdict(list),
    )
    for number, scene in enumerate(scenes):
        groups[next(grounds) if scene.grid else -1 - number].append(scene)
    return list(groups.values())


def _joined(scenes: Sequence[_Scene], day: date | None) -> _Scene:
    tiles = [scene.tile for scene in scenes]
    name = "_".join([*shared_words(tiles), *[str(day)] * bool(day)])
    largest = max((s.grid for s in scenes if s.grid), key=lambda grid: grid.window.size)
    return _Scene(gathered(name, tiles, InCube()), largest, day)


def _with_bands_joined(scenes: Sequence[_Scene]) -> list[_Scene]:
    """Files of one band, ground and date are one scene. Undated ones must be named as bands."""
    found = []
    for group in _by_ground(scenes):
        by_day = defaultdict(list)
        for scene in group:
            by_day[scene.day].append(scene)
        for day, own in by_day.items():
            words = (word for scene in own for word in name_words(scene.tile.relative.stem))
            meanings = {*map(meaning_of, words)} - {None}
            are_bands = any(s.is_band for s in own) and (day or len(meanings) > 1)
            found += [_joined(own, day)] if len(own) > 1 and are_bands else own
    return _told_apart(found)


def _with_dates_joined(scenes: Sequence[_Scene], kept_apart: Collection[PurePath]) -> list[_Scene]:
    found = []
    for group in _by_ground(scenes):
        dated = [s for s in group if s.day and s.tile.relative not in kept_apart]
        if len({scene.day for scene in dated}) > 1:
            group = [_joined(dated, None), *(scene for scene in group if scene not in dated)]
        found += group
    return _told_apart(found)


def _told_apart(scenes: list[_Scene]) -> list[_Scene]:
    """Joined scenes whose files share the same words are also named by where they lie."""
    claims = Counter(scene.tile.source.place for scene in scenes)
    for number, scene in enumerate(scenes):
        source, relative = scene.tile
        if claims[source.place] > 1 and scene.grid and source.in_cube:
            ending = "_".join(["", *corner_words(scene.grid)])
            tile = Tile(
                replace(source, place=source.place + ending), PurePath(f"{relative}{ending}")
            )
            scenes[number] = scene._replace(tile=tile)
    return scenes


def _timeless(name: str) -> str:
    return " ".join(word for word in name_words(name.casefold()) if word not in _TIMES)


class _Ground:
    """The outlines of both dates' scenes. Those without coordinates are empty."""

    def __init__(self, earlier: Sequence[_Scene], later: Sequence[_Scene]) -> None:
        grids = [scene.grid for scene in (*earlier, *later)]
        outlines = np.full(len(grids), shapely.Polygon())
        if placed := {number: grid for number, grid in enumerate(grids) if grid}:
            outlines[list(placed)] = shapely.polygons(corners_of([*placed.values()]))
        self._earlier, self._later = np.split(shapely.make_valid(outlines), [len(earlier)])
        self._index, self._scenes = shapely.STRtree(self._earlier), later
        self._names = _names(earlier), _names(later)
        self._namesakes = defaultdict(list)
        for number, name in enumerate(self._names[0]):
            self._namesakes[_timeless(name)].append(number)

    def partners(self, number: int) -> tuple[list[int], list[int]]:
        """The earlier scenes under a later one, or else those between which nothing decides."""
        own, grid, name = self._later[number], self._scenes[number].grid, self._names[1][number]
        # Tiles that merely touch share less than half a row of pixels.
        least = own.area / max(grid.window.shape) / 2 if grid else 0
        shared = {
            n: own.intersection(self._earlier[n]).area for n in self._index.query(own).tolist()
        }
        near = sorted((n for n in shared if shared[n] > least), key=lambda n: (-shared[n], n))
        namesakes = self._namesakes[_timeless(name)]
        named = [n for n in namesakes if self._names[0][n] == name] or namesakes
        if not near:
            named = [n for n in named if own.is_empty or self._earlier[n].is_empty]
            return ([], named) if len(named) > 1 else (named, [])
        named = [n for n in named if n in near and self.coincide([n], number)]
        chosen: list[int] = []
        for other in dict.fromkeys([*named, *near]):
            if own.intersection(outline := self._earlier[other]).area > least:
                around = self._index.query(outline).tolist()
                same = [n for n in around if _are_alike(self._earlier[n], outline)]
                if len(same) > 1 and [n for n in same if n in named] != [other]:
                    return [], sorted(same)
                chosen.append(other)
                own = own.difference(outline)
        first = self._earlier[chosen[0]]
        if shared[chosen[0]] >= _NEARLY_ALL * self._later[number].area:
            abutting = (n for n in chosen if first.intersection(self._earlier[n]).area <= least)
            chosen = [chosen[0], *abutting]
        return sorted(chosen), []

    def coincide(self, numbers: Sequence[int], number: int) -> bool:
        """Whether they are one scene of about the later one's ground, or nothing tells otherwise."""
        one, other = self._earlier[numbers[0]], self._later[number]
        return len(numbers) == 1 and (one.is_empty or other.is_empty or _are_alike(one, other))


def _are_alike(one: shapely.Geometry, other: shapely.Geometry) -> bool:
    return bool(one.intersection(other).area >= ONE_TILE * max(one.area, other.area))
