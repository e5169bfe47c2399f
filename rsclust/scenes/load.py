"""From a plan to a scene. Every input passes the same steps in the same order:

read > nodata and fill > units > resample > quality masks > mosaic > stack > fill gaps > area

Quality masks are read first, so that the tiles which they hide are never decoded.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import cast

from msgspec.structs import replace

from rsclust.core.bands import Band
from rsclust.core.block import Status
from rsclust.core.dates import without_dates
from rsclust.core.errors import Note
from rsclust.formats.raster.base import Raster
from rsclust.formats.raster.file import RasterFile
from rsclust.readers.product import holds_reflectance
from rsclust.readers.source import Asset, Item, Source
from rsclust.scenes.backscatter import InPower, find_scales
from rsclust.scenes.bands import band_notes, require_fitted_kind
from rsclust.scenes.fill.planned import FillMasked, with_fill_found
from rsclust.scenes.grids import covering_grid
from rsclust.scenes.masks import masked_by_quality, product_notes, restricted
from rsclust.scenes.plan import AssetKey, Date, PixelFacts, Plan, key_of
from rsclust.scenes.planning import plan_scene
from rsclust.scenes.polsar import PolsarScene, require_same_matrices
from rsclust.scenes.rasters import images_of, read_assets
from rsclust.scenes.request import Request, describe
from rsclust.scenes.resample import Coarsened, Mosaic, aligned_stack, on_grid
from rsclust.scenes.scene import Scene
from rsclust.scenes.series.scene import StackFile
from rsclust.scenes.series.steps import as_one_series

_MOST_ALIKE = 2


def open_scene(sources: Sequence[Source], request: Request) -> Scene:
    """Describe, plan and load."""
    items = describe(sources, request := request.within(sources[0].in_cube))
    # A traceback would keep files open, and GDAL serves a NetCDF file's name from such a handle.
    with ExitStack() as on_failure:
        for file in {asset.file for item in items for asset in item.assets}:
            if isinstance(file, Raster):
                on_failure.callback(file.close)
        scene = load(plan_scene(items, request))
        on_failure.pop_all()
    return scene


def load(plan: Plan) -> Scene:
    """The scene's own `plan` also holds what its pixels told, so loading that surveys nothing."""
    held: Mapping[AssetKey, Scene] = {}
    if plan.facts.fill is None:
        plan, held = with_fill_found(replace(plan, facts=PixelFacts()))
    loader = _Loader(plan, held)
    scene, request = loader.whole(), plan.request
    if request.bands:
        require_fitted_kind(scene, request)
    notes = [*loader.notes, *plan.notes, *band_notes(scene, request)]
    scene.own_files = [file for item in plan.items for file in item.files]
    scene = restricted(scene, request.reading)
    return scene.loaded(plan, _said_once([*notes, *scene.notes], plan))


def _said_once(notes: Sequence[Note], plan: Plan) -> list[Note]:
    """Of many notes that differ only in a product's name and date, the first stands for all."""
    names, alike = {item.name for item in plan.items}, defaultdict(list)
    for note in dict.fromkeys(notes):
        name, _, rest = note.partition(" ")
        words = without_dates(rest) if name.removesuffix(":") in names else note
        alike[note.code, words].append(note)
    said: list[Note] = []
    for first, *others in alike.values():
        more = f"{first} The same holds for {len(others):,} more."
        said += [first.reworded(more)] if len(others) > _MOST_ALIKE else [first, *others]
    return said


class _Loader:
    """`held` are images that the search for fill has left in memory."""

    def __init__(self, plan: Plan, held: Mapping[AssetKey, Scene]) -> None:
        self._plan, self._held, self._request = plan, held, plan.request
        self.notes: list[Note] = []
        self._stacks = _shared_files(plan) if plan.series else {}

    def whole(self) -> Scene:
        plan = self._plan
        several = len(plan.dates) > 1
        dates = [self._date(each, number * several) for number, each in enumerate(plan.dates, 1)]
        undated = self._item(plan.undated, {}) if plan.undated else None
        if plan.series:
            series, notes = as_one_series(plan, dates, undated, list(self._stacks.values()))
            self.notes += notes
            return series
        if any(item.matrix for item in plan.items):
            require_same_matrices(dates)
        parts, order = [*dates, *filter(None, [undated])], None
        if len(dates) == 1 and undated:  # The bands stand as they were chosen.
            order = _order(plan.bands, parts)
        return aligned_stack(plan.name, parts, plan.grid, order)

    def _date(self, date: Date, number: int) -> Scene:
        tiles = [
            self._matrix(i, number) if i.matrix else self._item(i, self._stacks) for i in date.items
        ]
        looks = self._request.reading.looks
        grid = covering_grid(tiles) if looks else self._plan.grid
        scene = Mosaic(self._plan.name, tiles, grid) if len(tiles) > 1 else tiles[0]
        if looks and looks != (1, 1):
            scene = Coarsened(scene, date.grid, *looks)
        return on_grid(scene, self._plan.grid, average=True)

    def _matrix(self, item: Item, date: int) -> Scene:
        scene = PolsarScene(item, self._plan, date)
        self.notes += filter(None, [scene.channels.note])
        return masked_by_quality(scene, item, self._request)[0]

    def _item(self, item: Item, stacks: Mapping[Raster, StackFile]) -> Scene:
        saturated = None if Status.SATURATED in self._request.ignored_flags else item.saturated
        images = [self._image(assets, saturated, stacks) for assets in images_of(item.assets)]
        scene = aligned_stack(item.name, images, item.grid, _order(item.bands, images))
        scene, reasons = masked_by_quality(scene, item, self._request)
        if item.title:
            self.notes += product_notes(item, scene, reasons, self._request)
        return scene

    def _image(
        self, assets: Sequence[Asset], saturated: int | None, stacks: Mapping[Raster, StackFile]
    ) -> Scene:
        """Assets of one grid, in their units. Backscatter becomes power before it is averaged."""
        plan, key = self._plan, key_of(assets)
        own = [
            asset._replace(
                band=self._scaled(asset), file=cast(Raster, stacks.get(asset.raster, asset.file))
            )
            for asset in assets
        ]
        scene = self._held.get(key) or read_assets(own, self._request.reading, saturated)
        if key in plan.fill.findings:
            scene = FillMasked(scene, [asset.band for asset in own], plan.fill.findings[key])
        if plan.backscatter.isdisjoint(band.number for band in scene.bands):
            return scene
        if key not in plan.facts.radar:
            plan.facts.radar[key] = find_scales(scene, plan)
        self.notes += plan.facts.radar[key].notes
        return InPower(scene, plan.facts.radar[key].scales)

    def _scaled(self, asset: Asset) -> Band:
        """A product's file may have been scaled already, and have kept its name."""
        known, file = self._plan.facts.reflectance, asset.raster
        if asset.is_plain or asset.band.scale == 1:
            return asset.band
        if file.path not in known:
            known[file.path] = holds_reflectance(file)
        return replace(asset.band, scale=1.0, offset=0.0) if known[file.path] else asset.band


def _order(bands: Sequence[Band], parts: Sequence[Scene]) -> list[int]:
    """Where each of the bands lies among all those of the parts."""
    positions = defaultdict(list)
    for position, band in enumerate(band for part in parts for band in part.bands):
        positions[band.number].append(position)
    return [positions[band.number].pop(0) for band in bands]


def _shared_files(plan: Plan) -> dict[Raster, StackFile]:
    """The files that hold several dates."""
    numbers, dates = defaultdict[Raster, list[int]](list), defaultdict(set)
    for position, date in enumerate(plan.dates):
        for asset in (asset for item in date.items for asset in item.assets):
            numbers[asset.raster] += [asset.number, *filter(None, [asset.alpha])]
            dates[asset.raster].add(position)
    shared = (file for file in numbers if len(dates[file]) > 1 and isinstance(file, RasterFile))
    return {file: StackFile(file, numbers[file]) for file in shared}
