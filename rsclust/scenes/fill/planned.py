"""Searching the plain rasters of a plan for fill and empty bands, and writing the result into it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from itertools import chain

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, list_names
from rsclust.core.block import Block, Status, flag_missing
from rsclust.core.errors import Note, warning
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.formats.remote.fetch import overlapped
from rsclust.readers.source import Asset, Item
from rsclust.scenes.fill.findings import Findings, Margin
from rsclust.scenes.fill.search import FillSearch, is_usual_fill
from rsclust.scenes.fill.survey import jpeg_notes, survey
from rsclust.scenes.plan import AssetKey, FillFound, Plan, key_of
from rsclust.scenes.rasters import RasterScene, images_of, missing_values, read_assets
from rsclust.scenes.scene import Scene, View
from rsclust.settings.reading import Reading

GAP_REMEDY = "If it is a series with clouds, give its --dates to have them filled."
Images = list[tuple[list[Asset], "SurveyedImage"]]
_FIRST_LOOK, _CLOSER_LOOK = 3, 7


def with_fill_found(plan: Plan) -> tuple[Plan, Mapping[AssetKey, Scene]]:
    """Also gives the surveyed images, which need not be read again if they are small.

    A fit leaves out the bands that hold nothing, unless all do.
    """
    images = _surveyed(plan)
    empty = _empty_bands(plan, images)
    if not plan.request.bands and 0 < len(empty) < len(set(plan.bands)):
        plan = _without(plan, empty)
        for _, image in images:
            image.close()
        images = _surveyed(plan)
    learnt = defaultdict[int, set[float]](set)
    for assets, image in images:
        for asset, values in zip(assets, image.findings.learnt, strict=True):
            learnt[asset.band.number].update(values)

    def with_learnt(item: Item) -> Item:
        bands = (replace(band, fill=tuple(sorted(learnt[band.number]))) for band in item.bands)
        pairs = zip(item.assets, bands, strict=True)
        return item._replace(assets=[asset._replace(band=band) for asset, band in pairs])

    seen = sorted({value for _, image in images for value in image.findings.seen})
    if plan.series:
        found = _shared_by_dates(plan, images, learnt)
        notes = (
            [Note(f"Undeclared fill of {list_values(seen)} was taken as gaps.", "fill-found")]
            if seen
            else []
        )
    else:
        found = FillFound({key_of(assets): image.findings for assets, image in images})
        notes = _image_notes(plan, [image for _, image in images])
    plan.facts.fill = found._replace(values=seen, empty_bands=empty)
    plan = replace(plan.with_items(with_learnt), notes=[*notes, *plan.notes, *_empty_notes(plan)])
    return plan, {} if plan.series else {key_of(assets): image for assets, image in images}


def list_values(values: Sequence[float]) -> str:
    return " and ".join(f"{value:.10g}" for value in values)


def _surveyed(plan: Plan) -> Images:
    """The dates of a series are surveyed together, as one band alone says little."""
    pools = [[asset for asset in item.assets if asset.is_plain] for item in plan.items]
    images = []
    for groups in map(images_of, [list(chain(*pools))] if plan.series else pools):
        for assets in groups:
            image = SurveyedImage(assets, plan, beside=len(groups) > 1 or not all(pools))
            if plan.series:
                image.forget()
            images.append((assets, image))
    return images


def _overview(assets: Sequence[Asset], reading: Reading) -> Scene | None:
    """The image in small, where a survey of all of it would fetch more than the area does."""
    files = list(dict.fromkeys(asset.raster for asset in assets))
    if reading.aoi is None or not all(file.remote for file in files):
        return None
    pairs = zip(files, overlapped(lambda file: file.overview(), files), strict=True)
    small = {file: overview for file, overview in pairs if overview}
    if len(small) < len(files) or len({file.grid for file in small.values()}) > 1:
        return None
    return read_assets([asset._replace(file=small[asset.raster]) for asset in assets], reading)


def _empty_bands(plan: Plan, images: Images) -> list[Band]:
    """The bands that hold nothing on any date. Where all seem so, nothing is read to make sure."""

    def holding(assets: Sequence[Asset], among: Iterable[int], empty: Sequence[int]) -> set[int]:
        own = (assets[position] for position in among if position not in empty)
        return {a.band.number for a in own if not a.raster.is_wholly_masked(a.number)}

    if not images:
        return []
    used = {a.band.number for item in plan.items for a in item.assets if not a.is_plain}
    for assets, image in images:
        used |= holding(assets, range(len(assets)), image.seemingly_empty)
    for assets, image in images if used else ():
        if doubted := [n for n in image.seemingly_empty if assets[n].band.number not in used]:
            used |= holding(assets, doubted, image.wholly_empty(doubted))
    return [band for band in dict.fromkeys(plan.bands) if band.number not in used]


def _without(plan: Plan, bands: Sequence[Band]) -> Plan:
    numbers = {band.number for band in bands}
    if plan.dates and numbers.issuperset(band.number for band in plan.dates[0].items[0].bands):
        return plan
    plan = plan.with_items(
        lambda item: item._replace(assets=[a for a in item.assets if a.band.number not in numbers])
    )
    return replace(plan, bands=[band for band in plan.bands if band.number not in numbers])


def _shared_by_dates(plan: Plan, images: Images, learnt: Mapping[int, set[float]]) -> FillFound:
    """Each date's share of the findings. Fill that one date shows is fill on all, as under the model."""
    places = {key_of([a]): (image, n) for assets, image in images for n, a in enumerate(assets)}
    alone = defaultdict[int, set[float]](set)
    for assets, image in images:
        for asset, values in zip(assets, image.findings.in_band, strict=True):
            alone[asset.band.number] |= learnt[asset.band.number].intersection(values)
    findings = {}
    for assets in (own for item in plan.items for own in images_of(item.assets) if own[0].is_plain):
        image, positions = places[key_of(assets[:1])][0], [places[key_of([a])][1] for a in assets]
        findings[key_of(assets)] = image.share(positions, [alone[a.band.number] for a in assets])
    first = plan.dates[0].items[0].assets
    lone = len(first) == 1 and first[0].is_plain and not plan.backscatter
    return FillFound(findings, throughout=places[key_of(first)][0].findings.in_all if lone else ())


def _image_notes(plan: Plan, images: Sequence["SurveyedImage"]) -> list[Note]:
    notes = []
    for image in images:
        if image.findings.seen:
            values = list_values(sorted(image.findings.seen))
            said = f"{image.name} has undeclared fill of {values}, taken as nodata."
            notes.append(Note(said, "fill-found"))
        notes += image.notes
    if plan.request.bands or plan.dates or len(plan.bands) < 3 or not images:
        return notes
    masks, shares = zip(*(image.clear_shares() for image in images), strict=True)
    left = np.all([mask for mask in masks if mask.shape == masks[0].shape], axis=0).mean()
    if 2 * left < np.median([share for own in shares for share in own]):
        doubt = f"Gaps in one band or another leave {left:.0%} of {plan.name}."
        notes.append(warning(f"{doubt} {GAP_REMEDY}", "many-gaps"))
    return notes


def _empty_notes(plan: Plan) -> list[Note]:
    """The bands that a fit leaves out, and the empty ones that a model cannot do without."""
    request, notes = plan.request, list[Note]()
    own = () if plan.is_blank else plan.fill.empty_bands
    if left_out := request.empty_bands if request.bands else own:
        said = f"Left out as wholly empty at the fit: {list_bands(left_out)}."
        notes.append(Note(said, "bands-left-out"))
    if lacking := plan.lacking:
        doubt = f"{plan.name} holds nothing in {list_bands(lacking)}, which the model uses."
        notes.append(warning(doubt, "band-empty"))
    return notes


def list_bands(bands: Sequence[Band]) -> str:
    return f"{'bands' if len(bands) > 1 else 'band'} {list_names(bands)}"


class FillMasked(View):
    def __init__(self, scene: Scene, bands: Sequence[Band], findings: Findings) -> None:
        super().__init__(scene, bands)
        self._findings = findings

    def read_inside(self, window: Window) -> Block:
        return self._findings.flag(self.parts[0].read(window), window)


class SurveyedImage(View):
    """Bands of one image, which share any collar. A small one is served from its survey.

    `FillSearch` explains `beside`. Where an overview shows no sign of fill, the image itself is not
    surveyed.
    """

    def __init__(self, assets: Sequence[Asset], plan: Plan, beside: bool) -> None:
        reading = plan.request.reading
        super().__init__(scene := read_assets(assets, reading))
        self._nodata = [missing_values(asset, reading) for asset in assets]
        self.findings = Findings([()] * len(assets), learnt=[()] * len(assets))
        known = [plan.fitted.get(asset.band.number, Band("")).fill for asset in assets]
        has_masks = any(isinstance(part, RasterScene) and part.has_mask for part in scene.parts)
        declares = any(self._nodata) or has_masks or assets[0].raster.declares_gaps
        search = partial(FillSearch, known=known, declares=declares, beside=beside)
        if found := self._look(
            _overview(assets, reading), search if reading.searches_fill else None
        ):
            declared = set.intersection(*map(set, self._nodata))
            self.findings = found._replace(in_all=sorted({*found.in_all} - declared))
        self.remote &= not self._in_memory
        self.seemingly_empty = self._empty_in(self._block.pixels, range(len(assets)))

    def _look(
        self, small: Scene | None, search: Callable[..., FillSearch] | None
    ) -> Findings | None:
        scene = self.parts[0]
        looks = [(scene, _FIRST_LOOK), (scene, _CLOSER_LOOK)]
        for subject, patches in [(small, _FIRST_LOOK), *looks] if small else looks:
            seen = survey(subject, patches)
            self._block, self._in_memory = seen.block, seen.is_whole and subject is scene
            if subject is small:
                subject.close()
            if not search:
                return None
            found = search(seen, is_last=self._in_memory or patches == _CLOSER_LOOK)
            doubt = found.wants_closer_look or (subject is small and found.findings.seen)
            if self._in_memory or not doubt:
                break
        self.notes += jpeg_notes(self.name, self._block.pixels, found.valid)
        if subject is small:  # It shows no collar, so any fill in the scene is a hole.
            return found.findings._replace(border=Margin.nowhere(*self.grid.window.shape))
        return found.findings

    def share(self, positions: Sequence[int], more: Sequence[set[float]]) -> Findings:
        """The findings for the bands of one date, with `more` fill in each."""
        found, every = self.findings, tuple(range(len(positions)))
        # In one band alone, 0 may well be measured.
        is_telling = len(positions) > 1 or positions[0] in self.seemingly_empty
        in_all = {*found.in_all} if is_telling else set()
        in_all |= {0} if len({*positions} & {*found.never_zero}) > 1 else set()
        in_band = [
            sorted({*found.in_band[n], *own}) for n, own in zip(positions, more, strict=True)
        ]
        collars = [c._replace(bands=every) for c in found.collars if positions[0] in c.bands]
        return Findings(in_band, sorted(in_all), collars)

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
        every, shares = np.ones(self._block.status.shape, bool), []
        for band, plane in enumerate(self._block.pixels):
            every &= (clear := self._holds_data(plane, band))
            shares.append(float(clear.mean()))
        return every, shares

    def _holds_data(self, plane: np.ndarray, band: int) -> np.ndarray:
        status = np.zeros(plane.shape, np.uint8)
        flag_missing(plane[None], [[*self._nodata[band], *self.findings.in_band[band]]], status)
        return status == 0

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
            left = values[self._holds_data(values, band)]
            return not left.size or (is_usual_fill(float(left[0])) and (left == left[0]).all())

        # A few pixels clear nearly every band.
        few = pixels[:, :: 1 + pixels.shape[1] // 8, :: 1 + pixels.shape[2] // 8]
        return [n for n in positions if holds_nothing(few[n], n) and holds_nothing(pixels[n], n)]
