"""Which bands of two dates measure the same thing."""

from collections.abc import Sequence
from contextlib import suppress

from rsclust.core.bands import Band, list_names, match_bands
from rsclust.core.errors import Caution, InputError
from rsclust.core.polarimetry import DIAGONAL, matrix_dates, matrix_of
from rsclust.scenes.scene import Scene, Stack


def is_radar(band: Band) -> bool:
    return bool(band.radar) or str(band.unit).startswith("power")


def with_paired_bands(before: Scene, after: Scene, chosen: bool) -> tuple[Scene, Scene]:
    """The two with the bands that they share, in one order. The user may have `chosen` the bands."""
    for scene in (before, after):
        if len({band.date for band in scene.bands}) > 1:
            raise InputError(
                f"{scene.name} holds several dates; give one, pick it with --bands, or take "
                "their median with --period all."
            )
        if len(set(map(is_radar, scene.bands))) > 1:
            raise InputError(
                f"{scene.name} holds radar and other bands; pick one kind with --bands."
            )
    if (kinds := [_kind(before), _kind(after)])[0] != kinds[1]:
        raise InputError(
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


def _pairs(before: Scene, after: Scene, chosen: bool) -> tuple[list[tuple[int, int]], list[str]]:
    bands, pairs = [*before.bands, *after.bands], []
    by_number = all(band.name.isdigit() for band in bands)
    if not by_number or chosen or before.plan.band_count == after.plan.band_count:
        for position, band in enumerate(before.bands):
            with suppress(InputError):  # The later date lacks it.
                pairs += [(position, n) for n in match_bands([band], after.bands, after.name) or ()]
    if pairs:
        used = [{*side} for side in zip(*pairs, strict=True)]
        return pairs, [
            f"Left out, as only {scene.name} has it: band {list_names(alone)}."
            for scene, own in zip((before, after), used, strict=True)
            if (alone := [band for n, band in enumerate(scene.bands) if n not in own])
        ]
    held = (
        f"{before.name} ({list_names(before.bands)}) and {after.name} ({list_names(after.bands)})"
    )
    if len(before.bands) != len(after.bands) or all(band.meaning for band in bands):
        raise InputError(
            f"The bands of {held} cannot be paired; give the same bands, or pick them with --bands."
        )
    note = f"The bands of {held} were paired in order, as no names agree."
    named = len(bands) > 2 and all(band.named for band in bands)
    return [(n, n) for n in range(len(before.bands))], [Caution(note) if named else note]


def _with_bands(scene: Scene, positions: Sequence[int]) -> Scene:
    picked = Stack(scene.name, [scene], positions)
    picked.area_ha = scene.area_ha
    return picked
