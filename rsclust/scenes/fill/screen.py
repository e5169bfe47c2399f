"""Plain imagery without its undeclared fill, and the bands of it that hold nothing."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rsclust.core.bands import Band, list_names
from rsclust.core.block import Block
from rsclust.core.errors import Caution
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.features.recipe import Recipe
from rsclust.scenes.fill.findings import Collar, Findings, Values
from rsclust.scenes.fill.fringes import jpeg_notes
from rsclust.scenes.fill.search import Search, is_usual_fill
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.scene import Scene, flag_missing

_FIRST_LOOK, _CLOSER_LOOK = 3, 7
GAP_REMEDY = "If it is a series with clouds, give its --dates to have them filled."


class BandFill(NamedTuple):
    """The values that are fill in a band `alone`, and those that are where all bands hold them
    `together`, or in `collars`. A band that `is_empty` showed nothing else."""

    alone: Sequence[float]
    together: Sequence[float]
    collars: Sequence[Collar]
    is_never_zero: bool
    is_empty: bool


class FillMasked(Scene):
    """Bands of one image, which share any collar.

    `nodata` is what `scene` itself leaves out of each band, and `known` is the fill of a model's
    bands, or None to look for no fill. `Search` explains `declares` and `beside`.

    Where an `overview` of the scene shows no sign of fill, the scene itself is not surveyed.
    """

    def __init__(
        self,
        scene: Scene,
        nodata: Values,
        known: Values | None,
        declares: bool,
        beside: bool,
        overview: Scene | None = None,
    ) -> None:
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        self._nodata = nodata
        self.findings = Findings([()] * len(nodata))
        self._never_zero: Sequence[int] = ()
        looks = [(scene, _FIRST_LOOK), (scene, _CLOSER_LOOK)]
        for subject, patches in [(overview, _FIRST_LOOK), *looks] if overview else looks:
            seen = survey(subject, patches)
            self._in_memory = seen.is_whole and subject is scene
            is_last = self._in_memory or patches == _CLOSER_LOOK
            found = None if known is None else Search(seen, known, declares, beside, is_last)
            doubt = found and (found.wants_closer_look or (subject is overview and found.seen))
            if self._in_memory or not doubt:
                break
        self._survey = seen
        self.remote &= not self._in_memory
        if overview:
            overview.close()
        if found:
            self._take_over(found)

    def _take_over(self, found: Search) -> None:
        declared = set.intersection(*map(set, self._nodata))
        in_all = tuple(value for value in found.findings.in_all if value not in declared)
        self.findings = found.findings._replace(in_all=in_all)
        self._never_zero = found.never_zero
        pairs = zip(self.bands, found.learnt, strict=True)
        self.fill = {band.number: tuple(sorted(values)) for band, values in pairs if values}
        if found.seen:
            self.facts["fill"] = values = " and ".join(f"{v:.10g}" for v in sorted(found.seen))
            self.notes.append(f"{self.name} has undeclared fill of {values}, taken as nodata.")
        self.notes += jpeg_notes(self.name, self._survey.block.pixels, found.valid)

    def read_inside(self, window: Window) -> Block:
        return self.findings.flag(self._stored(window), window)

    def band_fill(self) -> list[BandFill]:
        empty, (in_band, in_all, collars, _) = self.seemingly_empty(), self.findings
        return [
            BandFill(
                own, in_all, [c for c in collars if n in c.bands], n in self._never_zero, n in empty
            )
            for n, own in enumerate(in_band)
        ]

    def clear_shares(self) -> tuple[np.ndarray, list[float]]:
        """Where in the survey all bands hold data, and the share of it in which each does."""
        pixels, shares = self._survey.block.pixels, []
        every = np.zeros(pixels.shape[1:], np.uint8)
        for plane, nodata, fill in zip(pixels, self._nodata, self.findings.in_band, strict=True):
            status = np.zeros_like(every)
            flag_missing(plane[None], [[*nodata, *fill]], status)
            shares.append(float(np.mean(status == 0)))
            every |= status
        return every == 0, shares

    def _stored(self, window: Window) -> Block:
        if not self._in_memory:
            return self.parts[0].read(window)
        pixels, status = self._survey.block.cut(window, self.grid.window)
        return Block(pixels, status.copy())

    def seemingly_empty(self) -> list[int]:
        """The positions of the bands in which the survey met nothing."""
        return self._empty_in(self._survey.block.pixels, range(len(self.bands)))

    def wholly_empty(self, positions: list[int]) -> list[int]:
        """Those of these bands that hold nothing anywhere."""
        whole, pixel_bytes = self.grid.window, len(self.bands) * self.dtype.itemsize
        width = min(self.block_shape[1], whole.width)
        for tile in whole.tiles(max(1, SURVEY_BYTES // (pixel_bytes * width)), width):
            if positions:
                positions = self._empty_in(self._stored(tile.overlap(whole)).pixels, positions)
        return positions

    def _empty_in(self, pixels: np.ndarray, positions: Sequence[int]) -> list[int]:
        def holds_nothing(values: np.ndarray, band: int) -> bool:
            status = np.zeros(values.shape, np.uint8)
            flag_missing(
                values[None], [[*self._nodata[band], *self.findings.in_band[band]]], status
            )
            left = values[status == 0]
            return not left.size or (is_usual_fill(float(left[0])) and (left == left[0]).all())

        # A few pixels clear nearly every band.
        few = pixels[:, :: 1 + pixels.shape[1] // 8, :: 1 + pixels.shape[2] // 8]
        return [n for n in positions if holds_nothing(few[n], n) and holds_nothing(pixels[n], n)]


class WithoutFill(Scene):
    """Some bands of a `FillMasked` image, such as one date's, without the fill that was found."""

    def __init__(self, scene: Scene, fills: Sequence[BandFill]) -> None:
        super().__init__(
            scene.name, scene.grid, scene.bands, scene.dtype, scene.block_shape, [scene]
        )
        # In one band alone, 0 may well be measured.
        in_all = {*fills[0].together} if len(fills) > 1 or fills[0].is_empty else set()
        in_all |= {0} if sum(fill.is_never_zero for fill in fills) > 1 else set()
        collars = [collar._replace(bands=tuple(range(len(fills)))) for collar in fills[0].collars]
        self._findings = Findings([fill.alone for fill in fills], sorted(in_all), collars)

    def read_inside(self, window: Window) -> Block:
        return self._findings.flag(self.parts[0].read(window), window)


def known_fill(recipe: Recipe | None, count: int) -> Values:
    return [band.fill for band in recipe.bands] if recipe else [()] * count


def empty_bands(scenes: Sequence[FillMasked]) -> list[Band]:
    """The bands that hold nothing. Where all seem so, the scene is not searched to make sure."""
    seeming = [scene.seemingly_empty() for scene in scenes]
    if sum(map(len, seeming)) < sum(len(scene.bands) for scene in scenes):
        seeming = [scene.wholly_empty(own) for scene, own in zip(scenes, seeming, strict=True)]
    return [scene.bands[n] for scene, own in zip(scenes, seeming, strict=True) for n in own]


def gap_notes(name: str, scenes: Sequence[FillMasked]) -> list[str]:
    """A warning where the bands' gaps lie in so many places that little ground has all bands."""
    if sum(len(scene.bands) for scene in scenes) < 3:
        return []
    masks, shares = zip(*(scene.clear_shares() for scene in scenes), strict=True)
    left = np.all([mask for mask in masks if mask.shape == masks[0].shape], axis=0).mean()
    if 2 * left >= np.median([share for own in shares for share in own]):
        return []
    return [Caution(f"Gaps in one band or another leave {left:.0%} of {name}. {GAP_REMEDY}")]


def name_empty_bands(scene: Scene, recipe: Recipe | None) -> None:
    """Note the bands that a fit leaves out, and warn of empty ones that a model cannot do without."""
    own = () if scene.is_blank else scene.empty_bands
    if left_out := recipe.empty_bands if recipe else own:
        scene.notes.append(f"Left out as wholly empty at the fit: {_listed(left_out)}.")
    if recipe and own:
        scene.facts["lacks"] = _listed(own)
        scene.notes.append(
            Caution(f"{scene.name} holds nothing in {_listed(own)}, which the model uses.")
        )


def _listed(bands: Sequence[Band]) -> str:
    return f"{'bands' if len(bands) > 1 else 'band'} {list_names(bands)}"
