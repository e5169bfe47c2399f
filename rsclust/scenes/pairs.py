"""Two dates of the same ground as one source, and as one scene."""

import os
from collections.abc import Sequence

from rsclust.core.dates import date_in
from rsclust.core.errors import Caution, InputError
from rsclust.core.grid import Grid
from rsclust.core.wording import some_of
from rsclust.formats.crs import between_grids, grid_extent_text, outline, pixel_offset
from rsclust.formats.vector.digests import digest
from rsclust.readers.source import Source, Unreadable
from rsclust.readers.tiles import Tile, output_names
from rsclust.scenes.clip import placed
from rsclust.scenes.resample import Resampled
from rsclust.scenes.scene import Scene, Stack

# Pixels of two projections that are nominally equal differ by a few percent.
_PLAINLY_FINER = 1.2


class PairSource(Source, frozen=True):
    """It goes by the later date's place. Whoever makes one refuses the options that go unused."""

    before: Sequence[Source]
    after: Sequence[Source]

    title = "two dates"
    options = None

    @classmethod
    def of(cls, before: Sequence[Source], after: Sequence[Source]) -> "PairSource":
        paths = tuple(path for source in (*after, *before) for path in source.paths)
        return cls((after or before)[0].place, paths, before, after)

    def files(self) -> list[str]:
        return [file for source in (*self.before, *self.after) for file in source.files()]

    def fingerprint(self, salt: str = "", more: Sequence[str] = ()) -> str:
        return digest([source.fingerprint(salt, more) for source in (*self.before, *self.after)])


def paired_tiles(
    before: Sequence[Tile], after: Sequence[Tile], places: Sequence[str]
) -> list[Tile]:
    """Tiles pair by their paths within the two `places`. One without a partner fails by itself."""
    if len(before) == len(after) == 1 and not any(map(os.path.isdir, places)):
        return [Tile(PairSource.of([before[0].source], [after[0].source]), after[0].relative)]
    sides = [dict(zip(output_names(tiles, {}), tiles, strict=True)) for tiles in (before, after)]
    if (before or after) and sides[0].keys().isdisjoint(sides[1]):
        held = [some_of(list(side), 2) or "nothing" for side in sides]
        raise InputError(
            f"No tile of {places[0]} ({held[0]}) has the name of one in {places[1]} ({held[1]}); "
            "give each tile the same name on both dates."
        )
    tiles = []
    for name, (source, relative) in sorted((sides[0] | sides[1]).items()):
        if lacking := [
            place for place, side in zip(places, sides, strict=True) if name not in side
        ]:
            error = f"{source.place} has no tile of its name in {lacking[0]}; add or remove one."
            source = Unreadable(source.place, source.paths, error)
        else:
            source = PairSource.of([sides[0][name].source], [source])
        tiles.append(Tile(source, relative))
    return tiles


class Pair(Stack):
    """The bands of `before` and then of `after`, on the earlier date's grid unless the later is
    plainly finer. `parts` show the two on that grid. A pixel is missing where either date's is."""

    def __init__(self, before: Scene, after: Scene) -> None:
        self.before, self.after = before, after
        base, other = before, after
        if before.grid.is_placed and after.grid.is_placed:
            if not (_meets(before.grid, after.grid) or _meets(after.grid, before.grid)):
                raise InputError(
                    f"{before.name} ({grid_extent_text(before.grid)}) and {after.name} "
                    f"({grid_extent_text(after.grid)}) share no ground; check their coordinates."
                )
            if Resampled(after, before.grid).source_pixels_a_side > _PLAINLY_FINER:
                base, other = after, before
        elif after.grid.is_placed:
            base, other = after, before
        parts = [scene if scene is base else placed(scene, base) for scene in (before, after)]
        super().__init__(f"{before.name} to {after.name}", parts, grid=base.grid)
        self.area_ha = base.area_ha
        self.notes += _alignment_notes(base, other)
        first, last = (date_in(os.path.basename(scene.name)) for scene in (before, after))
        if first and last and last < first:
            doubt = f"By their names, {before.name} is later than {after.name}"
            self.notes.append(
                Caution(f"{doubt}, so all change is reversed; give the earlier first.")
            )


def _meets(grid: Grid, other: Grid) -> bool:
    rows, columns = between_grids(grid, other, *outline(grid.window))
    spans = (rows, other.height), (columns, other.width)
    return all((values > 0).any() and (values < size).any() for values, size in spans)


def _alignment_notes(base: Scene, other: Scene) -> list[str]:
    notes: list[str] = []
    if bool(base.grid.crs) != bool(other.grid.crs) or base.grid.is_placed != other.grid.is_placed:
        doubt = f"Only one of {base.name} and {other.name} has a CRS"
        notes.append(Caution(f"{doubt}, so they were taken to lie on the same coordinates."))
    if (offset := pixel_offset(base.grid, other.grid)) is None:
        notes.append(
            f"{other.name} was put on the grid of {base.name} by nearest neighbour; where their "
            "pixels do not coincide, edges can show as change."
        )
    elif offset != (0, 0) or base.grid.window != other.grid.window:
        notes.append(
            f"{other.name} has another extent than {base.name}, whose grid was kept; only the "
            "ground that both cover is compared."
        )
    return notes
