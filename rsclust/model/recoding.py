"""What a recode table does to a legend."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from rsclust.core.colours import coloured, customary_colour
from rsclust.core.errors import TableError
from rsclust.core.legend import Legend, MapClass, class_key
from rsclust.model.model import Model, Recoded


class Entry(NamedTuple):
    """One row of a table. None means that the cell was left empty."""

    line: int
    code: int
    new_code: int | None
    name: str | None
    colour: str | None
    drops: bool


def recoded(
    legend: Legend, entries: Sequence[Entry], table: str
) -> tuple[Legend, dict[int, int | None]]:
    """The new legend, and each old code's new one, which is None for nodata.

    Rows with one new name merge, under the code that one of them gives or else their lowest.
    A class that already has the name takes the others in.
    """
    old = {entry.code: entry for entry in legend.classes}
    rows = _changes(old, entries, table)
    by_name: dict[str, list[Entry]] = defaultdict(list)
    for row in rows.values():
        by_name[class_key(row.name or old[row.code].name)].append(row)

    targets: dict[int, int | None] = {}
    members: dict[int, list[Entry]] = defaultdict(list)
    for code, row in rows.items():
        fellows = by_name[class_key(row.name)] if row.name else [row]
        target = _shared_code(row, fellows, table) if row.new_code is None else row.new_code
        unnamed_zero = target == 0 and not row.name and 0 not in old
        targets[code] = None if row.drops or unnamed_zero else target
        if targets[code] is not None:
            members[target].append(row)
    if not members:
        raise TableError(f"{table} sends every class to nodata; keep at least one.")
    classes = [_merged(code, group, old, legend.clusters, table) for code, group in members.items()]
    return Legend.of(coloured(sorted(classes, key=lambda entry: entry.code))), targets


def _shared_code(row: Entry, fellows: list[Entry], table: str) -> int:
    """For a row that gives no code, among the `fellows` that will have its name."""
    given = {fellow.new_code for fellow in fellows if fellow.new_code is not None}
    if len(given) > 1:
        raise TableError(
            f"{table} gives {row.name!r} several codes, so line {row.line} needs its own."
        )
    keepers = [fellow for fellow in fellows if not fellow.name]
    if any(fellow.new_code is None for fellow in keepers) or not given:
        return min(fellow.code for fellow in keepers or fellows)
    return given.pop()


def recoded_model(model: Model, legend: Legend, targets: Mapping[int, int | None]) -> Model:
    """The model whose maps are this one's, recoded. A code without a target becomes nodata."""
    moved = (targets.get(code) for code in model.map_codes)
    new_codes = tuple((legend.nodata or 0) if code is None else code for code in moved)
    return replace(model, legend=legend, recoded=Recoded(tuple(model.fitted_codes), new_codes))


def _changes(old: dict[int, MapClass], entries: Sequence[Entry], table: str) -> dict[int, Entry]:
    """A row for each class, without the names and colours that only repeat the map's."""
    rows: dict[int, Entry] = {}
    for entry in entries:
        if rows.setdefault(entry.code, entry)[1:] != entry[1:]:
            raise TableError(
                f"Lines {rows[entry.code].line} and {entry.line} of {table} say different things "
                f"about code {entry.code}; keep one."
            )
    if rows.keys().isdisjoint(old):
        raise TableError(f"No code of {table} is in the map; check that they belong together.")
    changes = {}
    for code, current in old.items():
        row = rows.get(code, Entry(0, code, None, None, None, False))
        name = None if row.name and class_key(row.name) == class_key(current.name) else row.name
        changes[code] = row._replace(
            name=name, colour=None if row.colour == current.colour else row.colour
        )
    return changes


def _given_name(code: int, group: list[Entry], old: dict[int, MapClass], table: str) -> str | None:
    names = {class_key(row.name): row.name for row in reversed(group) if row.name}
    untouched = [row for row in group if row.new_code is None and not row.name]
    if len(names) > 1 or (names and untouched and class_key(old[code].name) not in names):
        other = list(names.values())[1] if len(names) > 1 else old[code].name
        raise TableError(
            f"{table} makes code {code} both {next(iter(names.values()))!r} and {other!r}; "
            "give each class its own new_code, or one name."
        )
    return next(iter(names.values()), None)


def _merged(
    code: int, group: list[Entry], old: dict[int, MapClass], clusters: bool, table: str
) -> MapClass:
    given = _given_name(code, group, old, table)
    first = old[next((row.code for row in group if row.code == code), group[0].code)]
    alike = len({class_key(old[row.code].name) for row in group}) == 1
    keeps_name = first.name != str(first.code) and (first.code == code or (alike and not clusters))
    name = given or (first.name if keeps_name else str(code))
    colour = next((row.colour for row in group if row.colour), None)
    inherited = "" if given and customary_colour(name) else first.colour
    return MapClass(code, name, colour or inherited)
