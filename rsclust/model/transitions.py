"""The classes of two dates paired with each other, and the legend of their transitions."""

from collections.abc import Collection, Mapping, Sequence
from itertools import product
from math import isqrt
from typing import NamedTuple

from rsclust.core.colours import coloured, transition_colours
from rsclust.core.errors import InputError, LimitError, MismatchError, Note, warning
from rsclust.core.legend import Legend, MapClass, class_key, transition_name
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.wording import first_few

MAX_PAIRED_CLASSES = isqrt(MAX_CLASSES)


class MapSeen(NamedTuple):
    """One map's `present` codes and the `names` and `colours` that it declares.

    `fills` are the nodata values that it holds without declaring them.
    """

    name: str
    present: Sequence[int]
    names: Mapping[int, str]
    colours: Mapping[int, str | None]
    model: str | None
    clusters: bool
    fills: Collection[float]


def too_many_classes(maps: str) -> InputError:
    return LimitError(
        f"There are more than {MAX_PAIRED_CLASSES} classes in {maps}, which make over "
        f"{MAX_CLASSES:,} transitions; merge classes with `rsclust recode` first."
    )


class Pairing:
    """`classes` are those of either date: the earlier one's by code, and then the rest.

    The transition from the i-th to the j-th of n has the code i * n + j + 1, counting from 0.
    """

    def __init__(self, before: Sequence[MapSeen], after: Sequence[MapSeen]) -> None:
        self.notes: list[Note] = []
        self._titles = before[0].name, after[0].name
        maps = [*before, *after]
        one_model = _of_one_model(maps)
        # A map without any names borrows those of the others.
        lenders = [] if all(seen.names for seen in maps) else maps[::-1]
        self.lent = {code: name for seen in lenders for code, name in seen.names.items()}
        dates = self._both_listed(before, after)
        keys = list(dates[0] | dates[1])
        self._codes = {code for seen in maps for code in seen.present}
        self._slots = {key: slot for slot, key in enumerate(keys)}
        self.classes = _with_own_codes([(dates[1] | dates[0])[key] for key in keys])
        if not one_model:
            self._check_codes(maps)
        if all(any(seen.names for seen in date) for date in (before, after)):
            self._check_names(dates, before, after)

    def _name(self, code: int, names: Mapping[int, str]) -> str:
        return " ".join((names or self.lent).get(code, str(code)).split())

    def _listed(self, date: Sequence[MapSeen], declared: bool) -> dict[str, MapClass]:
        """Classes that are only declared count too, so that tiles which lack them agree in codes."""
        found = [
            MapClass(code, self._name(code, seen.names), seen.colours.get(code) or "")
            for seen in date
            for code in {*seen.present, *(seen.names if declared else ())}
        ]
        listed: dict[str, MapClass] = {}
        for entry in sorted(found, key=lambda entry: entry.code):
            listed.setdefault(class_key(entry.name), entry)
        return listed

    def _both_listed(self, *maps: Sequence[MapSeen]) -> list[dict[str, MapClass]]:
        for declared in (True, False):
            dates = [self._listed(date, declared) for date in maps]
            if len(dates[0] | dates[1]) <= MAX_PAIRED_CLASSES:
                return dates
        raise too_many_classes(" and ".join(self._titles))

    def _check_codes(self, maps: Sequence[MapSeen]) -> None:
        if bare := {code for seen in maps for code in seen.present if code not in seen.names}:
            note = (
                f"Code {first_few(sorted(bare))} has no name on one date or both, and was taken to "
                "mean the same in each; if it does not, name the classes with `rsclust recode`."
            )
            self.notes.append(warning(note, "classes-matched-by-code"))

    def _check_names(self, dates: list[dict[str, MapClass]], *maps: Sequence[MapSeen]) -> None:
        if dates[0].keys().isdisjoint(dates[1]):
            held = [first_few(entry.name for entry in date.values()) for date in dates]
            raise MismatchError(
                f"No class of {self._titles[0]} ({held[0]}) is named as one of {self._titles[1]} "
                f"({held[1]}); give them the same names with `rsclust recode`."
            )
        for side, (when, effect) in enumerate([("earlier", "lost"), ("later", "gained")]):
            present = self._listed(maps[side], declared=False)
            alone = [entry.name for key, entry in present.items() if key not in dates[1 - side]]
            if alone:
                note = (
                    f"Only the {when} date has the class {first_few(alone)}, so all of it counts "
                    f"as {effect}; if the other has another name for it, use `rsclust recode`."
                )
                self.notes.append(warning(note, "class-on-one-date"))

    def slots(self, names: Mapping[int, str]) -> dict[int, int]:
        """By code, the position in `classes` of each class of a map that has these names."""
        keys = {code: class_key(self._name(code, names)) for code in self._codes}
        return {code: self._slots[key] for code, key in keys.items() if key in self._slots}

    @property
    def unchanged(self) -> range:
        return range(1, len(self.classes) ** 2 + 1, len(self.classes) + 1)

    def legend(self) -> Legend:
        names = (transition_name(a.name, b.name) for a, b in product(self.classes, repeat=2))
        colours = transition_colours([entry.colour for entry in self.classes])
        pairs = enumerate(zip(names, colours, strict=True), 1)
        return Legend.of([MapClass(code, *pair) for code, pair in pairs])


def _of_one_model(maps: Sequence[MapSeen]) -> bool:
    """Only then may they hold raw clusters."""
    if len({seen.model for seen in maps}) == 1 and maps[0].model is not None:
        return True
    if raw := next((seen for seen in maps if seen.clusters), None):
        other = next((seen for seen in maps if seen.model != raw.model), maps[-1])
        raise MismatchError(
            f"{raw.name} holds raw clusters, which mean nothing in {other.name}, a map of another "
            "model; name the classes of both with `rsclust recode`, or make both with one model "
            "and `rsclust apply`."
        )
    return False


def _with_own_codes(classes: Sequence[MapClass]) -> list[MapClass]:
    """A class whose code is taken gets the next free one, and one without a colour gets that too."""
    settled: dict[int, MapClass] = {}
    for entry in coloured(classes):
        free = 1 + max(other.code for other in (*classes, *settled.values()))
        code = free if entry.code in settled else entry.code
        settled[code] = MapClass(code, entry.name, entry.colour)
    return list(settled.values())
