"""Several label files as one. Classes join by name or code, and on a shared pixel the later wins."""

import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rsclust.core.errors import InputError
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE, LabelClass, class_key
from rsclust.core.wording import first_few
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.labels import LabelFile, Picked, PlacedLabels, RasterLabels

# A file's name, and its classes by key. A raster lists only those that it names.
_Listed = tuple[str, dict[int, LabelClass]]


class JoinedLabels(PlacedLabels):
    """Features are numbered through all files, and after them each raster counts as one.

    Keys do not depend on the scene: the listed classes come first, and then the rasters' other codes.
    """

    def __init__(self, parts: Sequence[PlacedLabels], whole: Window) -> None:
        kinds = {part.kind for part in parts}
        name = " + ".join(Path(part.name).name for part in parts)
        super().__init__(name, kinds.pop() if len(kinds) == 1 else "features", {})
        self._parts = parts
        self._known, places = joined_classes(
            [
                (p.name, named_classes(p.raster) if isinstance(p, RasterLabels) else p.classes)
                for p in parts
            ]
        )
        of_code = np.arange(MAX_CODE + 2) + len(self._known)
        for place, entry in enumerate(self._known):
            if entry.code is not None:
                of_code[entry.code] = place
        self._tables = [
            of_code if part.kind == "raster" else np.array(list(own.values()))
            for part, own in zip(parts, places, strict=True)
        ]
        self.swapped = any(part.swapped for part in parts)
        firsts = np.cumsum([0, *(len(part.ids) for part in parts)]).tolist()
        self.files = [LabelFile(p.name, first) for p, first in zip(parts, firsts, strict=False)]
        self.ids = [number for part in parts for number in part.ids]
        self.field = ", ".join(dict.fromkeys(part.field for part in parts if part.field)) or None
        self.extent = "; ".join(part.extent for part in parts)
        if any(part.checked is not None for part in parts):
            self.checked = np.concatenate(
                [np.zeros(len(p.ids), bool) if p.checked is None else p.checked for p in parts]
            )
        self.placing.unplaced = dict(sum((Counter(p.placing.unplaced) for p in parts), Counter()))
        for part, file, table in zip(parts, self.files, self._tables, strict=True):
            self.classes |= {int(table[key]): self._known[table[key]] for key in part.classes}
            self.placing.outside += part.placing.outside
            inside = [file.first + feature for feature in part.placing.inside]
            self.placing.inside += inside
            self.polygons += inside if part.kind == "polygons" else []
            self.placing.missed += [] if part.touches(whole) else [part.name]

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
                raise InputError(f"{part.name} has codes too high to join others; recode it.")
            taken[index] = True
            conflicts += disputed
        index, keys, features = np.hstack(found)
        return Picked(index, keys, features, conflicts)

    def all_notes(self) -> list[str]:
        return [note for part in self._parts for note in part.all_notes()]

    def close(self) -> None:
        for part in self._parts:
            part.close()


def named_classes(raster: ClassMap) -> dict[int, LabelClass]:
    return {
        code: LabelClass(code, name, raster.colour(code))
        for code, name in raster.names.items()
        if code != raster.missing and name != str(code)
    }


def joined_classes(files: Sequence[_Listed]) -> tuple[list[LabelClass], list[dict[int, int]]]:
    """The classes of all files, and for each file the places of its keys among them."""
    name_of: dict[int, tuple[str, str]] = {}
    code_of: dict[str, tuple[int, str]] = {}
    for path, classes in files:
        for code, name, _ in classes.values():
            if code is None or name is None:
                continue
            earlier, file = name_of.setdefault(code, (name, path))
            if class_key(earlier) != class_key(name):
                raise InputError(
                    f"Code {code} is {earlier!r} in {file} and {name!r} in {path}; "
                    "give each class one code and one name."
                )
            other, file = code_of.setdefault(class_key(name), (code, path))
            if other != code and file != path:
                raise InputError(
                    f"The class {name!r} has code {other} in {file} and {code} in {path}; "
                    "give each class one code and one name."
                )

    def completed(entry: LabelClass) -> LabelClass:
        code = entry.code
        if code is None:
            code = code_of.get(class_key(entry.name or ""), (None,))[0]
        return entry if code not in name_of else entry._replace(code=code, name=name_of[code][0])

    files = [(path, {key: completed(e) for key, e in classes.items()}) for path, classes in files]
    _require_common_terms(files)
    places: dict[int | str, int] = {}
    known: list[LabelClass] = []
    for entry in (entry for _, classes in files for entry in classes.values()):
        if places.setdefault(_identity(entry), len(known)) == len(known):
            known.append(entry)
    return known, [{k: places[_identity(e)] for k, e in classes.items()} for _, classes in files]


def _identity(entry: LabelClass) -> int | str:
    return class_key(entry.name or "") if entry.code is None else entry.code


def _require_common_terms(files: Sequence[_Listed]) -> None:
    """A bare name and a bare code may be one class, which would then be mapped as two."""
    for (named, classes), (coded, others) in itertools.permutations(files, 2):
        names = [entry.name for entry in classes.values() if entry.code is None]
        if names and not (others and all(entry.name for entry in others.values())):
            raise InputError(
                f"{named} has names without codes ({first_few(names, 3)}) and {coded} has codes "
                "without names, so their classes cannot be matched; give one of them both."
            )
