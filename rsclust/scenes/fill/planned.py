"""Searching the plain rasters of a plan for fill and empty bands, and writing the result into it."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import Band, list_names
from rsclust.core.block import Block, Status, flag_missing
from rsclust.core.errors import warning
from rsclust.core.grid import Window
from rsclust.core.limits import SURVEY_BYTES
from rsclust.formats.remote.overlap import overlapped
from rsclust.readers.source import Asset, Item
from rsclust.scenes.fill.findings import Findings, Margin, Values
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
        for asset, values in zip(assets, image.learnt, strict=True):
            learnt[asset.band.number] |= values

    def with_learnt(item: Item) -> Item:
        bands = (replace(band, fill=tuple(sorted(learnt[band.number]))) for band in item.bands)
        pairs = zip(item.assets, bands, strict=True)
        return item._replace(assets=[asset._replace(band=band) for asset, band in pairs])

    seen = sorted({value for _, image in images for value in image.seen})
    if plan.series:
        found = _shared_by_dates(plan, images, learnt)
        notes = [f"Undeclared fill of {list_values(seen)} was taken as gaps."] if seen else []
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
    beside_products = not all(pools)
    reading, images = plan.request.reading, []
    for pool in [list(chain(*pools))] if plan.series else pools:
        for assets in (groups := images_of(pool)):
            nodata = [missing_values(asset, reading) for asset in assets]
            fitted = [plan.fitted.get(asset.band.number, Band("")).fill for asset in assets]
            scene = read_assets(assets, reading)
            has_masks = any(isinstance(part, RasterScene) and part.has_mask for part in scene.parts)
            image = SurveyedImage(
                scene,
                nodata,
                fitted if reading.searches_fill else None,
                declares=any(nodata) or has_masks or assets[0].raster.declares_gaps,
                beside=beside_products or len(groups) > 1,
                overview=_overview(assets, reading),
            )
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

    def holding(assets: Sequence[Asset], empty: Sequence[int]) -> set[int]:
        own = (asset for position, asset in enumerate(assets) if position not in empty)
        return {a.band.number for a in own if not a.raster.is_wholly_masked(a.number)}

    if not images:
        return []
    used = {a.band.number for item in plan.items for a in item.assets if not a.is_plain}
    used = used.union(*(holding(assets, image.seemingly_empty) for assets, image in images))
    for assets, image in images if used else ():
        if doubted := [n for n in image.seemingly_empty if assets[n].band.number not in used]:
            confirmed = image.wholly_empty(doubted)
            used |= holding(
                assets, [n for n in range(len(assets)) if n in confirmed or n not in doubted]
            )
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
        in_band, in_all, collars, _ = image.findings
        # In one band alone, 0 may well be measured.
        together = {*in_all} if len(assets) > 1 or positions[0] in image.seemingly_empty else set()
        together |= {0} if len({*positions} & {*image.never_zero}) > 1 else set()
        every = tuple(range(len(assets)))
        findings[key_of(assets)] = Findings(
            [
                sorted({*in_band[n], *alone[a.band.number]})
                for n, a in zip(positions, assets, strict=True)
            ],
            sorted(together),
            [collar._replace(bands=every) for collar in collars if positions[0] in collar.bands],
        )
    first = plan.dates[0].items[0].assets
    lone = len(first) == 1 and first[0].is_plain and not plan.backscatter
    return FillFound(findings, throughout=places[key_of(first)][0].findings.in_all if lone else ())


def _image_notes(plan: Plan, images: Sequence["SurveyedImage"]) -> list[str]:
    notes = []
    for image in images:
        if image.seen:
            values = list_values(sorted(image.seen))
            notes.append(f"{image.name} has undeclared fill of {values}, taken as nodata.")
        notes += image.notes
    if plan.request.bands or plan.dates or len(plan.bands) < 3 or not images:
        return notes
    masks, shares = zip(*(image.clear_shares() for image in images), strict=True)
    left = np.all([mask for mask in masks if mask.shape == masks[0].shape], axis=0).mean()
    if 2 * left < np.median([share for own in shares for share in own]):
        doubt = f"Gaps in one band or another leave {left:.0%} of {plan.name}."
        notes.append(warning(f"{doubt} {GAP_REMEDY}"))
    return notes


def _empty_notes(plan: Plan) -> list[str]:
    """The bands that a fit leaves out, and the empty ones that a model cannot do without."""
    request, notes = plan.request, list[str]()
    own = () if plan.is_blank else plan.fill.empty_bands
    if left_out := request.empty_bands if request.bands else own:
        notes.append(f"Left out as wholly empty at the fit: {list_bands(left_out)}.")
    if lacking := plan.lacking:
        notes.append(
            warning(f"{plan.name} holds nothing in {list_bands(lacking)}, which the model uses.")
        )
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

    `nodata` is what `scene` itself leaves out of each band, and `known` is the fill of a model's
    bands, or None to look for no fill. `FillSearch` explains `declares` and `beside`.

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
            found = None if known is None else FillSearch(seen, known, declares, beside, is_last)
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
