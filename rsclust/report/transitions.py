"""The sizes of change: in all, and from each class to each."""

from collections.abc import Mapping, Sequence

from msgspec import Struct

from rsclust.accuracy.statement import StatementClass
from rsclust.core.change import unchanged_codes
from rsclust.report.run import ClassRecord


class ChangedArea(Struct):
    """`share` is of the ground that was compared."""

    pixels: int
    share: float | None
    area_ha: float | None


class Transitions(Struct, kw_only=True):
    """Lists follow `classes`. Matrices have a row for each class before and a column for each
    after; `codes` are those of the change map. Hectares are None without georeferencing."""

    classes: list[StatementClass]
    hectares: list[list[float]] | None
    pixels: list[list[int]]
    codes: list[list[int]]
    gain_ha: list[float] | None = None
    loss_ha: list[float] | None = None
    net_ha: list[float] | None = None


def changed_area(classes: Sequence[ClassRecord], tags: Mapping[str, str]) -> ChangedArea:
    unchanged = unchanged_codes(tags)
    changed = [entry for entry in classes if entry.code not in unchanged]
    pixels, total = (sum(entry.pixels for entry in part) for part in (changed, classes))
    known = all(entry.area_ha is not None for entry in classes)
    area = round(sum(entry.area_ha or 0.0 for entry in changed), 6) if known else None
    return ChangedArea(pixels, pixels / total if total else None, area)
