"""How the values of a map meet the classes of a reference, and how clusters vote for classes."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from rsclust.core.errors import LabelError, Note, warning
from rsclust.core.legend import LabelClass, class_key, coded_classes
from rsclust.core.wording import first_few


class StatementClass(Struct, frozen=True):
    code: int
    name: str


class Matching(NamedTuple):
    """The statement's classes, and the position among them of each map and each reference class."""

    classes: list[StatementClass]
    of_map: np.ndarray
    of_reference: np.ndarray
    notes: list[Note]


def match_classes(
    how: str, names: Mapping[int, str | None], reference: Sequence[LabelClass], table: np.ndarray
) -> Matching:
    """`names` holds every code of the map, and `table` counts (map codes, reference classes)."""
    notes: list[Note] = []
    if how == "none":
        map_codes = _merged_by_name(names, reference)
        titles = {code: names[code] for code in map_codes}
        reference_codes, notes = _by_name_or_code(reference, titles, table.sum(axis=0))
    else:
        coded = coded_classes(reference)
        reference_codes = [code for code, _ in coded]
        titles = dict(coded)
        partners = _partners(how, table, reference_codes)
        # Map values without a partner form one class, which is always wrong.
        unmatched = max(titles) + 1
        map_codes = [reference_codes[column] if column >= 0 else unmatched for column in partners]
        if unmatched in map_codes:
            titles[unmatched] = "unmatched"
    codes = sorted(titles)
    classes = [StatementClass(code, titles[code] or str(code)) for code in codes]
    return Matching(
        classes, np.searchsorted(codes, map_codes), np.searchsorted(codes, reference_codes), notes
    )


def _merged_by_name(names: Mapping[int, str | None], reference: Sequence[LabelClass]) -> list[int]:
    """Map codes that share a name become the first of them, if the reference uses that name.

    They stay apart where the reference tells them apart by the same codes.
    """
    keys = {code: class_key(name or "") for code, name in names.items()}
    first = {key: code for code, key in reversed(keys.items())}
    loose = {
        key
        for entry in reference
        if (key := class_key(entry.name or "")) and (entry.code, key) not in keys.items()
    }
    return [first[key] if key in loose else code for code, key in keys.items()]


def _by_name(names: Mapping[int, str | None], reference: Sequence[LabelClass]) -> list[int | None]:
    """For each reference class, the map's code of that name. Some name or code must be shared."""
    named = {class_key(name): code for code, name in names.items() if name}
    exact = {(code, class_key(name)) for code, name in names.items() if name}
    keys = ((entry.code, class_key(entry.name or "")) for entry in reference)
    found = [code if (code, key) in exact else named.get(key) for code, key in keys]
    if set(found) <= {None} and names.keys().isdisjoint(entry.code for entry in reference):
        raise LabelError(
            f"No reference class ({first_few(entry.name or entry.code for entry in reference)}) is "
            f"among the map's ({first_few(name or code for code, name in names.items())}); name or "
            "renumber the map's classes with `rsclust recode`, or add --match majority."
        )
    return found


def _by_name_or_code(
    reference: Sequence[LabelClass], titles: dict[int, str | None], counted: np.ndarray
) -> tuple[list[int], list[Note]]:
    """Each reference class's code in the map's terms, and notes on the doubtful ones.

    Classes the map lacks join `titles`. Those that are not `counted` have no label on a mapped pixel.
    """
    names, by_name = dict(titles), _by_name(titles, reference)
    # Once names are seen to follow other codes than the map's, a shared code means nothing.
    renumbered = any(
        code is not None and entry.code not in (None, code)
        for code, entry in zip(by_name, reference, strict=True)
    )
    spare = max([*names, *(entry.code or 0 for entry in reference)])
    codes, renamed, absent = [], [], []
    for code, entry, counts in zip(by_name, reference, counted, strict=True):
        if code is None:
            code = entry.code
            if code is None or (renumbered and code in titles):
                code = spare = spare + 1
            if code not in names:
                absent += [entry.name or code] if counts else []
            elif names[code] and entry.name:
                renamed.append(f"{names[code]!r} with {entry.name!r}")
            titles[code] = titles.get(code) or entry.name
        codes.append(code)
    notes = []
    if renamed:
        said = (
            f"Shared codes matched the map's {first_few(renamed)}; check that they mean the same."
        )
        notes.append(warning(said, "classes-matched-by-code"))
    if any(names.values()) and not any(entry.name for entry in reference):
        said = (
            "The reference has no class names, so its codes were taken to be the map's; if they are "
            "not, add --match one-to-one or use `rsclust recode`."
        )
        notes.append(warning(said, "classes-matched-by-code"))
    if absent:
        said = (
            f"The map has no class {first_few(absent)}, so on mapped pixels those labels "
            "count as errors; check their spelling or codes."
        )
        notes.append(warning(said, "class-not-in-map"))
    return codes, notes


def nodata_notes(missing: int, on_nodata: Sequence[tuple[LabelClass, int]]) -> list[Note]:
    """`on_nodata` counts the labels of each class that lie on the map's value `missing`."""
    count = sum(count for entry, count in on_nodata if entry.code == missing)
    note = (
        f"The reference has a class {missing}, which is the map's nodata, so {count:,} of its labels "
        f"were left out; if {missing} is a class of the map, run `rsclust assess` with --nodata none."
    )
    return [warning(note, "labels-on-nodata")] if count else []


def _partners(how: str, table: np.ndarray, codes: Sequence[int]) -> np.ndarray:
    """The column for each row of the table, or -1."""
    if how == "one-to-one":
        partners, (rows, columns) = np.full(len(table), -1), best_pairs(table)
        partners[rows] = columns
        return partners
    order = np.argsort(codes)
    return np.where(table.any(axis=1), order[table[:, order].argmax(axis=1)], -1)


def best_pairs(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Hungarian assignment of rows to columns with the largest total."""
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(table, maximize=True)


def vote(votes: np.ndarray, centres: np.ndarray) -> tuple[np.ndarray, int]:
    """Each cluster's class from votes (clusters, classes), and how many clusters had no vote.

    Ties go to the first class. A cluster without votes follows the nearest centre that has some.
    """
    winners, voted = votes.argmax(axis=1), votes.any(axis=1)
    for cluster in np.flatnonzero(~voted):
        nearest = np.square(centres[voted] - centres[cluster]).sum(axis=1).argmin()
        winners[cluster] = winners[voted][nearest]
    return winners, int((~voted).sum())
