"""Labels placed on a scene's grid, from rasters, points, polygons or several such files."""

import itertools
from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from msgspec.structs import replace

from rsclust.core.errors import InputError, LabelError, LabelsMissError, Note
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE, LabelClass, class_key
from rsclust.core.tallies import DrawnStrata, Losses
from rsclust.core.wording import first_few
from rsclust.formats.crs import grid_extent_text
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.grids import footprint
from rsclust.scenes.resample import placed
from rsclust.scenes.scene import Scene

if TYPE_CHECKING:
    from rsclust.formats.vector.polygons import PixelPolygons
# A file's name, and its classes by key. A raster lists only those that it names.
_Listed = tuple[str, dict[int, LabelClass]]


class Picked(NamedTuple):
    """The labels in a window: flat positions in it, class keys, and the features they came from.

    `positions` is None where every pixel is listed, the unlabelled ones under the labels' `missing`.
    """

    positions: np.ndarray | None
    keys: np.ndarray
    features: np.ndarray | None = None
    conflicts: int = 0


class LabelFile(NamedTuple):
    """A file's name, and the number of its first feature among those of all files."""

    name: str
    first: int


class PlacedLabels:
    """`kind` is points, polygons, raster or, for a mixture, features. `classes` lists by key those
    known without reading pixels, and `placing` is what was lost in placing the labels. `checked`
    goes by feature, and `polygons` are the features of that kind that touch the scene."""

    missing: int | None = None
    field: str | None = None
    strata: DrawnStrata | None = None
    checked: np.ndarray | None = None
    swapped = False
    rasters: Sequence[ClassMap] = ()

    def __init__(self, name: str, kind: str, classes: dict[int, LabelClass]) -> None:
        self.name, self.kind, self.classes = name, kind, classes
        self.placing = Losses(kind=kind)
        self.notes: list[Note] = []
        self.ids: Sequence[int] = []
        self.files = [LabelFile(name, 0)]
        self.polygons: list[int] = []
        self.extent = ""

    def losses(self, conflicts: int, seen: Collection[int]) -> Losses:
        """`seen` are the features that were found to hold a pixel."""
        unseen = [feature for feature in self.polygons if feature not in seen]
        dropped = {"pixels in polygons of two classes": conflicts} if conflicts else {}
        return replace(self.placing, dropped=dropped, unseen=unseen)

    def describe(self, key: int) -> LabelClass:
        return self.classes[key]

    def touches(self, window: Window) -> bool:
        raise NotImplementedError

    def pick(self, window: Window) -> Picked:
        """Any thread may ask."""
        raise NotImplementedError

    def listed(self, window: Window) -> Picked:
        """Like `pick`, but always with positions and without unlabelled pixels."""
        picked = self.pick(window)
        if picked.positions is not None:
            return picked
        index = np.flatnonzero(picked.keys != self.missing)
        return Picked(index, picked.keys[index])

    def miss(self, scene: Scene) -> InputError:
        remedy = (
            "x and y, or longitude and latitude, look swapped, so exchange them"
            if self.swapped
            else "check the coordinates, or set --labels-crs"
        )
        return LabelsMissError(
            f"No label of {self.name} ({self.extent}) falls on {scene.name} "
            f"({grid_extent_text(scene.grid)}); {remedy}."
        )

    def all_notes(self) -> list[Note]:
        """With those on the fill that reading has met."""
        return [*(note for raster in self.rasters for note in raster.closing_notes()), *self.notes]

    def close(self) -> None:
        for raster in self.rasters:
            raster.close()


class PointLabels(PlacedLabels):
    """Labelled pixel positions. Each counts once, even where two share a pixel."""

    def lay(
        self, rows: np.ndarray, columns: np.ndarray, keys: np.ndarray, features: np.ndarray
    ) -> None:
        order = np.argsort(rows, kind="stable")
        self._rows, self._columns = rows[order], columns[order]
        self._keys, self._features = keys[order], features[order]

    def _inside(self, window: Window) -> np.ndarray:
        first, end = np.searchsorted(self._rows, [window.top, window.bottom])
        columns = self._columns[first:end]
        return first + np.flatnonzero((columns >= window.left) & (columns < window.right))

    def touches(self, window: Window) -> bool:
        return bool(self._inside(window).size)

    def pick(self, window: Window) -> Picked:
        chosen = self._inside(window)
        rows = self._rows[chosen].astype(np.int64) - window.top
        index = rows * window.width + self._columns[chosen] - window.left
        return Picked(index, self._keys[chosen], self._features[chosen])


class PolygonLabels(PlacedLabels):
    """Polygons label the pixels whose centres they hold. One that two classes claim is dropped,
    unless one polygon lies inside the other, or else is the only checked one, and so wins."""

    def lay(self, polygons: "PixelPolygons", keys: np.ndarray, features: np.ndarray) -> None:
        self._polygons, self._keys, self._features = polygons, keys, features

    def touches(self, window: Window) -> bool:
        return bool(self._polygons.touching(window).size)

    def pick(self, window: Window) -> Picked:
        near = self._polygons.touching(window)
        if not near.size:
            return Picked(near, near, near)
        if self.checked is not None:  # Where polygons of a class overlap, a checked one counts.
            near = near[np.argsort(self.checked[self._features[near]], kind="stable")]
        near = near[np.argsort(self._keys[near], kind="stable")]
        highest = self._polygons.burn(window, near).ravel()
        index = np.flatnonzero(highest)
        holders, agreed = highest[index] - 1, np.ones(len(index), bool)

        def last_of(order: np.ndarray) -> np.ndarray:
            return self._polygons.burn(window, order).ravel()[index] - 1

        if self._keys[near[0]] != self._keys[near[-1]]:
            agreed = self._keys[last_of(near[::-1])] == self._keys[holders]
        if not agreed.all() and (ranks := self._ranks(near)).any():
            inner, rivals = (
                last_of(near[::step][np.argsort(ranks[::step], kind="stable")]) for step in (1, -1)
            )
            holders = np.where(agreed, holders, inner)
            agreed = self._keys[inner] == self._keys[rivals]
        holders, conflicts = holders[agreed], int((~agreed).sum())
        return Picked(index[agreed], self._keys[holders], self._features[holders], conflicts)

    def _ranks(self, near: np.ndarray) -> np.ndarray:
        ranks = 2 * self._polygons.depths(near)
        return ranks if self.checked is None else ranks + self.checked[self._features[near]]


class RasterLabels(PlacedLabels):
    """Keys are the raster's codes. Without declared nodata 0 is unlabelled, except in a mask."""

    def __init__(self, path: str, scene: Scene, crs: str | None) -> None:
        self.raster = raster = load_map(path)
        if crs and raster.grid.transform and not raster.grid.crs:
            raster.grid = replace(raster.grid, crs=crs)
        super().__init__(raster.name, "raster", {})
        self.rasters, self.notes = [raster], list(raster.notes)
        self._placed = placed(raster, scene)
        self._zero_unlabelled = not (raster.declares_nodata or _is_two_valued(raster))
        self.missing = 0 if self._zero_unlabelled else raster.missing
        if self._zero_unlabelled:
            said = (
                f"{raster.name} declares no nodata, so any 0 in it means unlabelled; if 0 is a "
                "class, declare another value as nodata."
            )
            self.notes.append(Note(said, "nodata-assumed"))
        self.extent = grid_extent_text(raster.grid)
        covered = footprint(raster.grid, scene.grid)
        self._reach = covered.grown(2 + max(covered.shape) // 50)
        if not (raster.grid.crs and scene.grid.crs):
            self.notes.append(no_crs_note(raster.name, raster.grid.crs, scene))

    def describe(self, key: int) -> LabelClass:
        return LabelClass(key, self.raster.names.get(key), self.raster.colour(key))

    def touches(self, window: Window) -> bool:
        return bool(window.overlap(self._reach).size)

    def pick(self, window: Window) -> Picked:
        block = self._placed.read(window)
        codes = block.pixels[0] * block.valid if self._zero_unlabelled else self.raster.codes(block)
        return Picked(None, codes.ravel())


def _is_two_valued(raster: ClassMap) -> bool:
    seen = {0}
    for tile in raster.grid.window.tiles(max(64, raster.block_shape[0]), raster.grid.width):
        block = raster.read(tile.overlap(raster.grid.window))
        codes = block.pixels * block.valid
        seen.add(highest := int(codes.max()))
        if len(seen) > 2 or ((codes != 0) & (codes != highest)).any():
            return False
    return len(seen) == 2


def no_crs_note(name: str, crs: str | None, scene: Scene, what: str = "labels") -> Note:
    lack = f"{scene.name if crs else name} has no CRS"
    if not (crs or scene.grid.crs):
        lack = f"Neither {name} nor {scene.name} has a CRS"
    return Note(f"{lack}, so {what} were matched on the shared grid.", "crs-assumed")


class JoinedLabels(PlacedLabels):
    """Classes join by name or code, and on a shared pixel the later file wins.

    Features are numbered through all files, and after them each raster counts as one. Keys do not
    depend on the scene: the listed classes come first, and then the rasters' other codes.
    """

    def __init__(self, parts: Sequence[PlacedLabels], whole: Window) -> None:
        kinds = {part.kind for part in parts}
        name = " + ".join(Path(part.name).name for part in parts)
        super().__init__(name, kinds.pop() if len(kinds) == 1 else "features", {})
        self._parts, self.files = parts, []
        self._known, self._tables = _joined_keys(parts)
        self.field = ", ".join(dict.fromkeys(part.field for part in parts if part.field)) or None
        self.extent = "; ".join(part.extent for part in parts)
        if any(part.checked is not None for part in parts):
            marks = [np.zeros(len(p.ids), bool) if p.checked is None else p.checked for p in parts]
            self.checked = np.concatenate(marks)
        for part, table in zip(parts, self._tables, strict=True):
            self._add(part, table, whole)

    def _add(self, part: PlacedLabels, table: np.ndarray, whole: Window) -> None:
        first, placing = len(self.ids), self.placing
        self.files.append(LabelFile(part.name, first))
        self.ids, self.rasters = [*self.ids, *part.ids], [*self.rasters, *part.rasters]
        self.notes += part.notes
        self.swapped |= part.swapped
        self.classes |= {int(table[key]): self._known[table[key]] for key in part.classes}
        self.polygons += (first + feature for feature in part.polygons)
        placing.inside += (first + feature for feature in part.placing.inside)
        placing.outside += part.placing.outside
        placing.unplaced = dict(Counter(placing.unplaced) + Counter(part.placing.unplaced))
        placing.missed += [] if part.touches(whole) else [part.name]

    def describe(self, key: int) -> LabelClass:
        return self._known[key] if key < len(self._known) else LabelClass(key - len(self._known))

    def touches(self, window: Window) -> bool:
        return any(part.touches(window) for part in self._parts)

    def pick(self, window: Window) -> Picked:
        taken, found, conflicts = np.zeros(window.size, bool), [np.empty((3, 0), np.int64)], 0
        for number, part in reversed(list(enumerate(self._parts))):
            if not part.touches(window):
                continue
            index, keys, features, disputed = part.listed(window)
            assert index is not None
            if features is None:
                features = np.full(len(index), len(self.ids) + number)
            else:
                features = features + self.files[number].first
            found.append(np.array([index, self._tables[number][keys], features])[:, ~taken[index]])
            if found[-1][1].max(initial=0) > MAX_CODE:
                raise LabelError(f"{part.name} has codes too high to join others; recode it.")
            taken[index] = True
            conflicts += disputed
        index, keys, features = np.hstack(found)
        return Picked(index, keys, features, conflicts)


def _joined_keys(parts: Sequence[PlacedLabels]) -> tuple[list[LabelClass], list[np.ndarray]]:
    """The listed classes, and for each part the table from its own keys to the joined ones."""
    listed = [(p.name, named_classes(*p.rasters) if p.rasters else p.classes) for p in parts]
    known, positions = joined_classes(listed)
    of_code = np.arange(MAX_CODE + 2) + len(known)
    for position, entry in enumerate(known):
        if entry.code is not None:
            of_code[entry.code] = position
    pairs = zip(parts, positions, strict=True)
    return known, [of_code if part.rasters else np.array(own) for part, own in pairs]


def named_classes(raster: ClassMap) -> dict[int, LabelClass]:
    return {code: LabelClass(code, n, raster.colour(code)) for code, n in raster.titles.items()}


def joined_classes(files: Sequence[_Listed]) -> tuple[list[LabelClass], list[list[int]]]:
    """The classes of all files, and for each file the positions of its own among them."""
    files = _completed(files)
    _require_common_terms(files)
    known: dict[int | str, LabelClass] = {}
    for entry in (entry for _, classes in files for entry in classes.values()):
        first = known.setdefault(_identity(entry), entry)
        known[_identity(entry)] = first._replace(colour=first.colour or entry.colour)
    slots = {identity: position for position, identity in enumerate(known)}
    return [*known.values()], [[slots[_identity(e)] for e in own.values()] for _, own in files]


def _completed(files: Sequence[_Listed]) -> list[_Listed]:
    """Each class with the code or the name that another file gives it."""
    name_of: dict[int, tuple[str, str]] = {}
    code_of: dict[str, tuple[int, str]] = {}
    for path, classes in files:
        for code, name, _ in classes.values():
            if code is None or name is None:
                continue
            earlier, file = name_of.setdefault(code, (name, path))
            if class_key(earlier) != class_key(name):
                raise LabelError(
                    f"Code {code} is {earlier!r} in {file} and {name!r} in {path}; "
                    "give each class one code and one name."
                )
            other, file = code_of.setdefault(class_key(name), (code, path))
            if other != code and file != path:
                raise LabelError(
                    f"The class {name!r} has code {other} in {file} and {code} in {path}; "
                    "give each class one code and one name."
                )

    def completed(entry: LabelClass) -> LabelClass:
        code = entry.code
        if code is None:
            code = code_of.get(class_key(entry.name or ""), (None,))[0]
        return entry if code not in name_of else entry._replace(code=code, name=name_of[code][0])

    return [(path, {key: completed(e) for key, e in classes.items()}) for path, classes in files]


def _identity(entry: LabelClass) -> int | str:
    return class_key(entry.name or "") if entry.code is None else entry.code


def _require_common_terms(files: Sequence[_Listed]) -> None:
    """A bare name and a bare code may be one class, which would then be mapped as two."""
    for (named, classes), (coded, others) in itertools.permutations(files, 2):
        names = [entry.name for entry in classes.values() if entry.code is None]
        if names and not (others and all(entry.name for entry in others.values())):
            raise LabelError(
                f"{named} has names without codes ({first_few(names, 3)}) and {coded} has codes "
                "without names, so their classes cannot be matched; give one of them both."
            )
