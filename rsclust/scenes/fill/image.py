"""One image: what a search finds in it, and the image without that."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.bands import Band
from rsclust.core.block import Block, Status, flag_missing
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.scenes.fill.findings import Findings, Margin, Values
from rsclust.scenes.fill.fringes import jpeg_notes
from rsclust.scenes.fill.search import Search, is_usual_fill
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.scene import Scene, View

_FIRST_LOOK, _CLOSER_LOOK = 3, 7


class FillMasked(View):
    def __init__(self, scene: Scene, bands: Sequence[Band], findings: Findings) -> None:
        super().__init__(scene, bands)
        self._findings = findings

    def read_inside(self, window: Window) -> Block:
        return self._findings.flag(self.parts[0].read(window), window)


class SurveyedImage(View):
    """Bands of one image, which share any collar. A small one is served from its survey.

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
        super().__init__(scene)
        self._nodata = nodata
        self.findings = Findings([()] * len(nodata))
        self.never_zero: Sequence[int] = ()
        self.learnt: Sequence[set[float]] = [set() for _ in nodata]
        self.seen = set[float]()
        looks = [(scene, _FIRST_LOOK), (scene, _CLOSER_LOOK)]
        for subject, patches in [(overview, _FIRST_LOOK), *looks] if overview else looks:
            seen = survey(subject, patches)
            self._in_memory = seen.is_whole and subject is scene
            is_last = self._in_memory or patches == _CLOSER_LOOK
            found = None if known is None else Search(seen, known, declares, beside, is_last)
            doubt = found and (found.wants_closer_look or (subject is overview and found.seen))
            if self._in_memory or not doubt:
                break
        self._block = seen.block
        self.remote &= not self._in_memory
        if overview:
            overview.close()
        if found:
            declared = set.intersection(*map(set, nodata))
            in_all = tuple(value for value in found.findings.in_all if value not in declared)
            self.findings = found.findings._replace(in_all=in_all)
            if subject is overview:  # It shows no collar, so any fill in the scene is a hole.
                height, width = self.grid.window.shape
                nowhere = (np.zeros(count, np.int32) for count in (height, height, width, width))
                self.findings = self.findings._replace(border=Margin(*nowhere))
            self.never_zero, self.learnt, self.seen = found.never_zero, found.learnt, found.seen
            self.notes += jpeg_notes(self.name, seen.block.pixels, found.valid)
        self.seemingly_empty = self._empty_in(seen.block.pixels, range(len(self.bands)))

    def read_inside(self, window: Window) -> Block:
        if not self._in_memory:
            return self.parts[0].read(window)
        pixels, status = self._block.cut(window, self.grid.window)
        return Block(pixels, status.copy())

    def forget(self) -> None:
        """Give up the memory of the survey and of open files."""
        self._in_memory, self._block = False, self.blank(Window(0, 0, 0, 0), Status.NODATA)
        self.release_handles()

    def clear_shares(self) -> tuple[np.ndarray, list[float]]:
        """Where in the survey all bands hold data, and the share of it in which each does."""
        pixels, shares = self._block.pixels, []
        every = np.zeros(pixels.shape[1:], np.uint8)
        for plane, nodata, fill in zip(pixels, self._nodata, self.findings.in_band, strict=True):
            status = np.zeros_like(every)
            flag_missing(plane[None], [[*nodata, *fill]], status)
            shares.append(float(np.mean(status == 0)))
            every |= status
        return every == 0, shares

    def wholly_empty(self, positions: list[int]) -> list[int]:
        """Those of these bands that hold nothing anywhere."""
        whole, pixel_bytes = self.grid.window, len(self.bands) * self.dtype.itemsize
        width = min(self.block_shape[1], whole.width)
        for tile in whole.tiles(max(1, SURVEY_BYTES // (pixel_bytes * width)), width):
            if positions:
                positions = self._empty_in(self.read(tile.overlap(whole)).pixels, positions)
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
