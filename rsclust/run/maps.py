"""The class maps that inputs stand for, and what reading them through shows."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block, Status
from rsclust.core.errors import InputError, MissingInputError
from rsclust.core.grid import Window
from rsclust.core.objects import is_array, is_frame
from rsclust.core.urls import address
from rsclust.model.transitions import MAX_PAIRED_CLASSES, MapSeen, too_many_classes
from rsclust.readers.arrays import class_array
from rsclust.readers.find import find_sources, paths_of
from rsclust.readers.rasters import RasterSource, are_bands
from rsclust.readers.source import Inputs, Source
from rsclust.readers.tiles import Search
from rsclust.run.ledger import finished_rasters
from rsclust.run.tally import count_values
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.pool import Opener, ScenePool
from rsclust.scenes.scene import Scene
from rsclust.settings.reading import MapReading, Reading


def map_paths(maps: Inputs, role: str = "map") -> list[str]:
    """What `load_map` takes. A folder stands for its maps, and a batch's for those that it lists."""
    if is_array(maps):
        return [class_array(maps, role, 0)]
    if is_frame(maps):
        raise TypeError(f"the {role} must be a raster, not a {type(maps).__name__}")
    paths = []
    for path in paths_of(maps):
        if not os.path.isdir(path):
            paths.append(path)
        elif found := Search(False, (), finished_rasters).tiles([path]):
            paths += [tile.source.paths[0] for tile in found]
        else:
            raise MissingInputError(f"{path} holds no class map; give a map or a batch's folder.")
    return paths


def map_sources(maps: Inputs, role: str = "map") -> list[Source]:
    return [RasterSource(address(path), (path,)) for path in map_paths(maps, role)]


def open_map(reading: MapReading | Reading, collar: bool, sources: Sequence[Source]) -> ClassMap:
    return load_map([source.paths[0] for source in sources], reading, collar)


def possible_tiles(inputs: Inputs) -> list[str]:
    """The files of inputs that may be one map, and none for a product or the bands of an image."""
    if len(paths := paths_of(inputs)) == 1 and not os.path.isdir(paths[0]):
        return paths
    with suppress(InputError):
        if all(type(s) is RasterSource and len(s.paths) == 1 for s in find_sources(paths)):
            is_batch, paths = finished_rasters(Path(paths[0])), map_paths(paths)
            return [] if len(paths) > 1 and not is_batch and are_bands(paths) else paths
    return []


def maps_in(scene: Scene) -> list[ClassMap]:
    """The map that a scene shows, or its two dates."""
    return [scene] if isinstance(scene, ClassMap) else [m for p in scene.parts for m in maps_in(p)]


def codes_in(scene: Scene, engine: Engine) -> list[list[int]]:
    """The codes that occur in each of a scene's maps. Even ours may have been edited in a GIS."""
    maps = maps_in(scene)
    seen = np.zeros((len(maps), np.iinfo(scene.dtype).max + 1), bool)
    look = partial(_new_codes, scene, seen.copy())
    for _, found in engine.spread_blocks("Reading", scene, look, lambda _, found: found):
        for number, codes in found.items():
            seen[number, codes] = True
    return [class_map.present(flags) for class_map, flags in zip(maps, seen, strict=True)]


def _new_codes(
    scene: Scene, known: np.ndarray, window: Window, block: Block
) -> dict[int, np.ndarray]:
    """By map, the block's codes, unless all are `known` to have been given for other blocks."""
    maps, found = maps_in(scene), {}
    planes = block.pixels if len(maps) > 1 else maps[0].codes(block)[None]
    if len(maps) > 1 and block.status.max() >= Status.MASKED:
        planes = planes[:, block.status < Status.MASKED]
    for number, (flags, codes) in enumerate(zip(known, planes, strict=True)):
        # After the first few blocks, the range alone shows that most hold nothing new.
        if codes.size and not flags[int(codes.min()) : int(codes.max()) + 1].all():
            found[number] = np.flatnonzero(count_values(codes, len(flags)))
            flags[found[number]] = True
    return found


class MapSurvey(NamedTuple):
    """Every map of the scenes that could be read, and the `faults` of the others by position."""

    maps: Sequence[MapSeen]
    faults: dict[int, Exception]


def survey_maps(scenes: ScenePool, opener: Opener) -> MapSurvey:
    answers = dict(scenes.visit("Reading", opener, _look, dict.fromkeys(range(len(scenes)))))
    faults = {n: answer for n, answer in answers.items() if isinstance(answer, Exception)}
    if len(faults) == len(answers):
        raise faults[0]
    return MapSurvey([m for a in answers.values() if isinstance(a, list) for m in a], faults)


def _look(scene: Scene, item: None, engine: Engine) -> list[MapSeen]:
    maps, present = maps_in(scene), codes_in(scene, engine)
    for one, codes in zip(maps, present, strict=True):
        if len(maps) > 1 and len(codes) > MAX_PAIRED_CLASSES:
            raise too_many_classes(one.name)
    return list(map(map_seen, maps, present))


def map_seen(one: ClassMap, present: Sequence[int]) -> MapSeen:
    colours = {code: one.colour(code) for code in (*one.listed(present), *one.names)}
    return MapSeen(one.name, present, one.titles, colours, one.model, one.holds_clusters, one.fills)
