"""Two dates of the same ground as one source and one scene, and the bands that they share."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, list_names, match_bands
from rsclust.core.dates import date_in
from rsclust.core.errors import (
    InputError,
    MismatchError,
    Note,
    OverlapError,
    UnsuitableError,
    warning,
)
from rsclust.core.grid import Grid
from rsclust.core.polarimetry import DIAGONAL, matrix_dates, matrix_of
from rsclust.formats.crs import between_grids, grid_extent_text, outline, pixel_offset
from rsclust.formats.vector.digests import digest
from rsclust.readers.source import Source
from rsclust.scenes.resample import Resampled, placed
from rsclust.scenes.scene import Scene, Stack

# Pixels of two projections that are nominally equal differ by a few percent.
_PLAINLY_FINER = 1.2


class PairSource(Source, frozen=True):
    """It goes by the later date's place. Whoever makes one refuses the options that go unused.

    If it `is_cut`, the sources `before` are tiles, of which only the later date's ground is wanted.
    """

    before: Sequence[Source]
    after: Sequence[Source]
    is_cut: bool

    title = "two dates"
    options = None

    @classmethod
    def of(
        cls, before: Sequence[Source], after: Sequence[Source], is_cut: bool = False
    ) -> "PairSource":
        paths = tuple(path for source in (*after, *before) for path in source.paths)
        return cls((after or before)[0].place, paths, before, after, is_cut)

    @property
    def day(self) -> date | None:
        return self.after[0].day

    @property
    def size(self) -> int:
        """Earlier tiles that are cut would count again for each later one."""
        return sum(source.size for source in (*self.after, *(() if self.is_cut else self.before)))

    def files(self) -> list[str]:
        return [file for source in (*self.before, *self.after) for file in source.files()]

    def fingerprint(self, salt: str = "", more: Sequence[str] = ()) -> str:
        return digest([source.fingerprint(salt, more) for source in (*self.before, *self.after)])


class Pair(Stack):
    """The bands of `before` and then of `after`, on the earlier date's grid unless the later is
    plainly finer or the earlier `is_cut` to it. `parts` show the two on that grid. A pixel is missing
    where either date's is."""

    def __init__(self, before: Scene, after: Scene, is_cut: bool = False) -> None:
        self.before, self.after = before, after
        takes_later = after.grid.is_placed
        if before.grid.is_placed and after.grid.is_placed:
            if not (_meets(before.grid, after.grid) or _meets(after.grid, before.grid)):
                raise OverlapError(
                    f"{before.name} ({grid_extent_text(before.grid)}) and {after.name} "
                    f"({grid_extent_text(after.grid)}) share no ground; check their coordinates."
                )
            takes_later = Resampled(after, before.grid).source_pixels_a_side > _PLAINLY_FINER
        base, other = (after, before) if takes_later or is_cut else (before, after)
        parts = [scene if scene is base else placed(scene, base) for scene in (before, after)]
        super().__init__(f"{before.name} to {after.name}", parts, grid=base.grid)
        self.area_ha = base.area_ha
        self.notes += _alignment_notes(base, other, is_cut)
        first, last = (date_in(os.path.basename(scene.name)) for scene in (before, after))
        if first and last and last < first:
            doubt = f"By their names, {before.name} is later than {after.name}, so all change is"
            self.notes.append(
                warning(f"{doubt} reversed; give the earlier first.", "dates-reversed")
            )

    @property
    def steps(self) -> np.ndarray:
        """What each band's physical values are rounded to."""
        dates = self.parts
        return np.array(
            [abs(b.scale) * (date.dtype.kind != "f") for date in dates for b in date.bands]
        )


def _meets(grid: Grid, other: Grid) -> bool:
    rows, columns = between_grids(grid, other, *outline(grid.window))
    spans = (rows, other.height), (columns, other.width)
    return all((values > 0).any() and (values < size).any() for values, size in spans)


def _alignment_notes(base: Scene, other: Scene, is_cut: bool) -> list[Note]:
    notes: list[Note] = []
    if bool(base.grid.crs) != bool(other.grid.crs) or base.grid.is_placed != other.grid.is_placed:
        doubt = f"Only one of {base.name} and {other.name} has a CRS"
        notes.append(
            warning(f"{doubt}, so they were taken to lie on the same coordinates.", "crs-assumed")
        )
    if (offset := pixel_offset(base.grid, other.grid)) is None:
        said = (
            f"{other.name} was put on the grid of {base.name} by nearest neighbour; where their "
            "pixels do not coincide, edges can show as change."
        )
        notes.append(Note(said, "resampled"))
    elif not is_cut and (offset != (0, 0) or base.grid.window != other.grid.window):
        said = (
            f"{other.name} has another extent than {base.name}, whose grid was kept; only the "
            "ground that both cover is compared."
        )
        notes.append(Note(said, "extents-differ"))
    return notes


def is_radar(band: Band) -> bool:
    return bool(band.radar) or str(band.unit).startswith("power")


def with_paired_bands(before: Scene, after: Scene, chosen: bool) -> tuple[Scene, Scene]:
    """The two with the bands that they share, in one order. The user may have `chosen` the bands."""
    for scene in (before, after):
        if len({band.date for band in scene.bands}) > 1:
            raise UnsuitableError(
                f"{scene.name} holds several dates; give one, pick it with --bands, or take "
                "their median with --period all."
            )
        if len(set(map(is_radar, scene.bands))) > 1:
            raise UnsuitableError(
                f"{scene.name} holds radar and other bands; pick one kind with --bands."
            )
    if (kinds := [_kind(before), _kind(after)])[0] != kinds[1]:
        raise MismatchError(
            f"{before.name} holds {kinds[0]} and {after.name} {kinds[1]}; give two images of one kind."
        )
    if matrix_dates(before.bands):
        powers = DIAGONAL[len(before.bands)]
        return _with_bands(before, powers), _with_bands(after, powers)
    pairs, notes = _pairs(before, after, chosen)
    first, second = map(_with_bands, (before, after), zip(*pairs, strict=True))
    first.notes += notes
    return first, second


def _kind(scene: Scene) -> str:
    if matrix := matrix_of(scene.bands):
        return f"a {matrix} matrix"
    return "backscatter" if scene.bands[0].radar else "no backscatter"


def _pairs(before: Scene, after: Scene, chosen: bool) -> tuple[list[tuple[int, int]], list[Note]]:
    bands = [*before.bands, *after.bands]
    by_number = all(band.name.isdigit() for band in bands)
    is_doubtful = by_number and not chosen and before.plan.band_count != after.plan.band_count
    if pairs := [] if is_doubtful else list(_matches(before, after)):
        return pairs, list(_unpaired((before, after), pairs))
    held = " and ".join(f"{scene.name} ({list_names(scene.bands)})" for scene in (before, after))
    if len(before.bands) != len(after.bands) or all(band.meaning for band in bands):
        raise MismatchError(
            f"The bands of {held} cannot be paired; give the same bands, or pick them with --bands."
        )
    note = f"The bands of {held} were paired in order, as no names agree."
    named = len(bands) > 2 and all(band.named for band in bands)
    told = (warning if named else Note)(note, "bands-by-position")
    return [(n, n) for n in range(len(before.bands))], [told]


def _matches(before: Scene, after: Scene) -> Iterator[tuple[int, int]]:
    # The median of a series counts as its first date.
    wanted, offered = ([replace(b, date=0) for b in scene.bands] for scene in (before, after))
    for position, band in enumerate(wanted):
        with suppress(InputError):  # The later date lacks it.
            yield from ((position, n) for n in match_bands([band], offered, after.name) or ())


def _unpaired(scenes: Sequence[Scene], pairs: Sequence[tuple[int, int]]) -> Iterator[Note]:
    for scene, used in zip(scenes, zip(*pairs, strict=True), strict=True):
        if alone := [band for n, band in enumerate(scene.bands) if n not in used]:
            yield Note(
                f"Left out, as only {scene.name} has it: band {list_names(alone)}.",
                "bands-left-out",
            )


def _with_bands(scene: Scene, positions: Sequence[int]) -> Scene:
    picked = Stack(scene.name, [scene], positions)
    picked.area_ha = scene.area_ha
    return picked
