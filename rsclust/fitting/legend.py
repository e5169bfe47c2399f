"""The legend of a map from labels, which stays the same as labels and classes are added."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from rsclust.core.colours import steadily_coloured
from rsclust.core.errors import (
    LabelError,
    LimitError,
    Note,
    TableError,
    UnsuitableError,
    warning,
)
from rsclust.core.legend import MAX_CODE, LabelClass, Legend, MapClass, class_key, coded_classes
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.urls import address
from rsclust.core.wording import first_few
from rsclust.fitting.training import TrainingSet
from rsclust.formats.vector.tables import TABLE_SUFFIXES, suffix_of
from rsclust.model.class_table import read_legend_rows
from rsclust.model.file import load_model
from rsclust.scenes.class_map import load_map
from rsclust.settings.fitting import Labels


class GivenLegend(NamedTuple):
    """What `--legend` lists, by code. A class may lack a name or a colour."""

    name: str
    classes: dict[int, LabelClass]

    @classmethod
    def of(cls, settings: Labels) -> "GivenLegend | None":
        if (path := settings.legend) is None:
            return None
        name = address(path)
        if suffix_of(path) in TABLE_SUFFIXES:
            listed = _of_table(path, settings.encoding)
        else:
            listed = _of_map(os.path.join(path, "model.json") if os.path.isdir(path) else path)
        if not listed:
            raise TableError(f"{name} lists no class; give --legend a table, or a map with names.")
        if len(listed) > MAX_CLASSES:
            raise LimitError(f"{name} lists more than {MAX_CLASSES:,} classes, which is the limit.")
        bare = {code: e._replace(name=None) for code, e in listed.items() if e.name == str(code)}
        return cls(name, listed | bare)

    def imposed(self, given: Mapping[int, LabelClass], notes: list[Note]) -> dict[int, LabelClass]:
        """The labels' classes by their keys, each with its code, name and colour in the map."""
        by_name: dict[str, list[int]] = {}
        for code, entry in self.classes.items():
            by_name.setdefault(class_key(entry.name or ""), []).append(code)
        codes = {key: self._code_of(entry, by_name) for key, entry in given.items()}
        uncoded = [key for key, code in codes.items() if code is None]
        if uncoded and not any(by_name):
            raise LabelError(
                f"{self.name} has codes without names and the labels have names without codes, so "
                "their classes cannot be matched; give one of them both."
            )
        last = max([*self.classes, *filter(None, codes.values())])
        if last + len(uncoded) > MAX_CODE:
            raise TableError(f"{self.name} leaves no code free at its end; lower its last code.")
        uncoded.sort(key=lambda key: class_key(given[key].name or ""))
        codes |= {key: code for code, key in enumerate(uncoded, last + 1)}
        found, holders = {}, dict[int | None, int]()
        for key, entry in given.items():
            if (other := holders.setdefault(codes[key], key)) != key:
                raise LabelError(
                    f"The labels' classes {_title(given[other])} and {_title(entry)} would both be "
                    f"code {codes[key]} of {self.name}; give each class one code and one name."
                )
            own = self.classes.get(codes[key] or 0, entry)  # Every class has a code by now.
            found[key] = LabelClass(codes[key], own.name or entry.name, own.colour or entry.colour)
        if added := [_title(e) for e in sorted(found.values()) if e.code not in self.classes]:
            note = f"Added to the legend of {self.name}: {first_few(added, 12)}"
            if unrelated := len(added) == len(found):
                note += ". It has none of the labels' classes; check the file"
            notes.append((warning if unrelated else Note)(f"{note}.", "legend-extended"))
        return found

    def _code_of(self, entry: LabelClass, by_name: Mapping[str, list[int]]) -> int | None:
        """A name decides before a code does. None is a new class that needs a code."""
        namesakes = by_name.get(class_key(entry.name), []) if entry.name else []
        if entry.code in namesakes or not entry.name:
            return entry.code
        if len(namesakes) > 1:
            raise TableError(
                f"{self.name} gives {entry.name!r} the codes {first_few(namesakes)}; keep one."
            )
        if namesakes:
            return namesakes[0]
        if entry.code in self.classes and (listed := self.classes[entry.code].name):
            raise LabelError(
                f"Code {entry.code} is {listed!r} in {self.name} and {entry.name!r} in the labels; "
                "give each class one code and one name."
            )
        return entry.code

    def holds_in(self, legend: Legend) -> bool:
        made = {entry.code: entry for entry in legend.classes}
        return all(
            code in made and name in (None, made[code].name) and colour in (None, made[code].colour)
            for code, (_, name, colour) in self.classes.items()
        )


def _title(entry: LabelClass) -> str:
    return " ".join(str(part) for part in entry[:2] if part is not None)


def _of_table(path: str, encoding: str) -> dict[int, LabelClass]:
    """A table for `recode` gives the classes that it would make."""
    classes: dict[int, LabelClass] = {}
    first_of: dict[str, int] = {}
    for row in (row for row in read_legend_rows(path, encoding) if not row.drops):
        code = row.code if row.new_code is None else row.new_code
        if row.name and first_of.setdefault(class_key(row.name), code) != code:
            raise TableError(
                f"Line {row.line} of {address(path)} gives {row.name!r} a second code; keep one."
            )
        first = classes.setdefault(code, LabelClass(code, row.name, row.colour))
        if class_key(first.name or "") != class_key(row.name or ""):
            raise TableError(
                f"Line {row.line} of {address(path)} gives code {code} a second name; keep one."
            )
    return classes


def _of_map(path: str) -> dict[int, LabelClass]:
    if suffix_of(path) == ".json":
        legend = load_model(path).legend
        clusters = legend.clusters
        classes = {c.code: LabelClass(c.code, c.name, c.colour) for c in legend.classes}
    else:
        with load_map(path) as raster:
            clusters, names = raster.holds_clusters, raster.names.items()
            classes = {code: LabelClass(code, name, raster.colour(code)) for code, name in names}
    if clusters:
        raise UnsuitableError(
            f"{address(path)} holds clusters that nobody has named; name them with `rsclust recode` "
            "first, or leave out --legend."
        )
    return classes


def in_legend(labelled: TrainingSet, given: GivenLegend | None, notes: list[Note]) -> TrainingSet:
    """The set with its classes as the map will have them."""
    classes = labelled.classes
    colours = [entry.colour for entry in classes.values() if entry.colour]
    # A palette that repeats a colour was not made for these classes.
    if labelled.kind in ("raster", "features") and len(set(colours)) < len(colours):
        classes = {key: entry._replace(colour=None) for key, entry in classes.items()}
    return labelled._replace(classes=given.imposed(classes, notes) if given else classes)


def legend_of(
    labelled: Sequence[LabelClass], given: GivenLegend | None, of_imagery: Callable[[], list[str]]
) -> Legend:
    """`labelled` are in the order in which they were first labelled. Where nothing but their codes
    is known, they take their colours `of_imagery`."""
    coded = coded_classes(labelled)
    entries = {code: entry for (code, _), entry in zip(coded, labelled, strict=True)}
    listed = given.classes if given else {}
    entries = listed | entries
    if not given and not any(entry.name or entry.colour for entry in labelled):
        return Legend.of([*map(MapClass, entries, map(str, entries), of_imagery())])
    classes = [MapClass(code, e.name or str(code), e.colour or "") for code, e in entries.items()]
    return Legend.of(steadily_coloured(classes))
