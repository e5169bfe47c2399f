"""Counting the pixels and hectares of a map's classes, and comparing them with labels."""

import operator
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import NamedTuple, Self

import msgspec
import numpy as np

from rsclust.accuracy.statement import MapClasses, Statement, pooled_statement, too_many_values
from rsclust.core.block import Block, Status
from rsclust.core.errors import LabelsMissError
from rsclust.core.grid import Grid, Window
from rsclust.core.legend import unchanged_codes
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.tallies import Compared, Losses
from rsclust.core.urls import address
from rsclust.fitting.training import short_grid, unpacked
from rsclust.formats.crs import between_grids
from rsclust.formats.vector.digests import digest, files_of, fingerprint
from rsclust.kernels.packing import count_bytes
from rsclust.report.batch import LabelUse, SceneLabels, Sizes
from rsclust.run.pictures import Thumbnail
from rsclust.scenes.blocks import Engine
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.class_map import ClassMap
from rsclust.scenes.label_files import (
    check_labels,
    open_labels,
    paths_for,
    refuse_unread,
    strata_of,
)
from rsclust.scenes.labels import PlacedLabels, PointLabels
from rsclust.scenes.scene import Scene
from rsclust.settings.fitting import Labels, Reference

_Share = tuple[np.ndarray, np.ndarray | None, "Cells | None"]
_PACKED = (1 << 20,) * 3
_OF_POLYGON = (1 << 30, 1 << 16, 1 << 16)
_NONE = np.empty(0, np.int64)


class Cells(NamedTuple):
    """What a block adds. `cells` pack a stratum, a map code and a label key into one number, as
    there may be a million. Strata are a sample's. `by_polygon` holds such cells and their counts
    with a feature in place of the stratum."""

    cells: np.ndarray
    counts: np.ndarray
    features: set[int]
    conflicts: int = 0
    trained_on: int = 0
    scattered: int = 0
    by_polygon: tuple[np.ndarray, ...] = ()


def count_pairs(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The distinct pairs of values in two unsigned arrays, and how often each occurs."""
    # Adding 1 wraps a nodata value at the top of the type round to 0, which keeps the table small.
    rows, columns = first + first.dtype.type(1), second + second.dtype.type(1)
    width = int(columns.max()) + 1
    size = (int(rows.max()) + 1) * width
    keys = rows.astype(np.uint16 if size < 1 << 16 else np.int64)
    keys *= width
    keys += columns
    if size <= 1 << 20:
        found = np.flatnonzero(table := np.bincount(keys))
        counts = table[found]
    else:
        found, counts = np.unique(keys, return_counts=True)
    return (
        (found // width - 1).astype(first.dtype),
        (found % width - 1).astype(second.dtype),
        counts,
    )


def _scattered(labelled: np.ndarray) -> int:
    """How many pixels of a mask have no other above them or to their left."""
    alone = labelled.copy()
    alone[1:] &= ~labelled[:-1]
    alone[:, 1:] &= ~labelled[:, :-1]
    return int(np.count_nonzero(alone))


def _summed(cells: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Rows of the distinct cells and of their counts."""
    cells, positions = np.unique(cells, return_inverse=True)
    return np.array([cells, np.bincount(positions, counts).astype(np.int64)])


def _polygon_cells(features: np.ndarray, mapped: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """Neighbours are mostly alike, so only the first pixel of each run is sorted."""
    differs = (features[1:] != features[:-1]) | (mapped[1:] != mapped[:-1])
    starts = np.flatnonzero(np.append(True, differs))
    cells = np.ravel_multi_index((features[starts], mapped[starts], keys[starts]), _OF_POLYGON)
    return _summed(cells, np.diff(starts, append=len(features)))


def _shared_numbers(values: np.ndarray) -> np.ndarray:
    """Python's integers, of which equal ones are one object."""
    distinct, positions = np.unique(values, return_inverse=True)
    return distinct.astype(object)[positions]


class Crosstab:
    """`trained` holds the sorted flat positions of training pixels. Labels on them are counted as
    such or, where the `trained_features` are given too, are left out with those features."""

    def __init__(
        self,
        labels: PlacedLabels,
        scene: Scene,
        trained: np.ndarray | None = None,
        trained_features: Sequence[int] | None = None,
    ) -> None:
        self.labels, self._scene = labels, scene
        self._trained = np.empty(0, int) if trained is None else trained
        self._trained_features = trained_features
        self._total = Cells(_NONE, _NONE, set())

    def count(self, window: Window, codes: np.ndarray, elsewhere: np.ndarray | None) -> Cells:
        """One block's share, for `add`, without the pixels that are counted `elsewhere`.

        Any thread may ask.
        """
        labels, cells, counts = self.labels, _NONE, _NONE
        if not labels.touches(window):
            return Cells(cells, counts, set())
        trained, withholding = self._trained_in(window), self._trained_features is not None
        sifts = trained.size or withholding or elsewhere is not None
        index, keys, features, conflicts = labels.listed(window) if sifts else labels.pick(window)
        seen = set()
        if features is not None and labels.polygons:
            seen = set(np.unique(features).tolist())
        trained_on = 0
        if sifts and index is not None:
            used = np.isin(index, trained)
            kept = ~used if withholding else np.ones(len(index), bool)
            if elsewhere is not None:
                kept &= ~elsewhere.ravel()[index]
            if features is not None:
                kept &= ~np.isin(features, self._trained_features or [])
                features = features[kept]
            index, keys, trained_on = index[kept], keys[kept], int(used[kept].sum())
        mapped = codes.ravel() if index is None else codes.ravel()[index]
        if labels.strata and features is not None:
            strata = labels.strata.of_feature[features]
            cells, counts = np.unique(
                np.ravel_multi_index((strata, mapped, keys), _PACKED), return_counts=True
            )
        elif len(keys):
            rows, columns, counts = count_pairs(
                mapped, keys if index is None else keys.astype(np.uint16)
            )
            known = columns.astype(np.int64) != labels.missing
            cells = np.ravel_multi_index((rows[known], columns[known]), _PACKED[1:])
            counts = counts[known]
        scattered = 0
        if labels.placing.kind == "raster":
            labelled = np.zeros(codes.size, bool)
            labelled[slice(None) if index is None else index] = keys != labels.missing
            scattered = _scattered(labelled.reshape(window.shape))
        by_polygon: tuple[np.ndarray, ...] = ()
        if labels.kind == "polygons" and features is not None and len(keys) and features[0] >= 0:
            by_polygon = (_polygon_cells(features, mapped, keys),)
        return Cells(cells, counts, seen, conflicts, trained_on, scattered, by_polygon)

    def _trained_in(self, window: Window) -> np.ndarray:
        width = self._scene.grid.width
        first, end = self._trained.searchsorted(np.array([window.top, window.bottom]) * width)
        rows, columns = divmod(self._trained[first:end], width)
        inside = (columns >= window.left) & (columns < window.right)
        return ((rows - window.top) * window.width + columns - window.left)[inside]

    def add(self, block: Cells) -> None:
        cells, counts, features, *sums = self._total
        if len(block.cells):
            cells, counts = _summed(np.append(cells, block.cells), np.append(counts, block.counts))
        features |= block.features
        self._total = Cells(cells, counts, features, *map(operator.add, sums, block[3:]))
        if len(counts) > MAX_CLASSES**2 // 4:
            raise too_many_values(self.labels.name, self._scene.name)

    def compared(self) -> Compared:
        labels = self.labels
        cells, counts, features, conflicts, trained_on, scattered, parts = self._total
        polygons, sizes = _summed(*np.hstack([np.empty((2, 0), np.int64), *parts]))
        by_polygon = np.array([*np.unravel_index(polygons, _OF_POLYGON), sizes])
        columns = np.unravel_index(cells, _PACKED)
        keys = sorted({*labels.classes, *np.unique(columns[2]).tolist()})
        return Compared(
            **msgspec.structs.asdict(labels.losses(conflicts, features)),
            name=labels.name,
            field=labels.field,
            classes={key: labels.describe(key) for key in keys},
            cells=list(zip(*map(_shared_numbers, (*columns, counts)), strict=True)),
            trained_on=trained_on,
            scattered=scattered,
            by_polygon=list(zip(*map(_shared_numbers, by_polygon), strict=True)),
            notes=[note.message for note in labels.all_notes()],
        )


def count_values(values: np.ndarray, length: int) -> np.ndarray:
    """How often each unsigned value below `length` occurs."""
    flat = values.ravel()
    # NumPy holds the GIL, but a small map is not worth loading a kernel.
    if flat.dtype != np.uint8 or flat.size < 1 << 18 or length > 256:
        return np.bincount(flat, minlength=length)
    count_bytes(flat, counts := np.zeros((4, 256), np.int64))
    return counts.sum(axis=0)[:length]


class Tally:
    """Pixels and hectares by map value, and any comparison with labels."""

    def __init__(self, grid: Grid, length: int, crosstab: Crosstab | None) -> None:
        self.areas, self.crosstab = CellAreas(grid), crosstab
        self.pixels = np.zeros(length, np.int64)
        self._hectares = np.zeros(length)

    def count(
        self, window: Window, codes: np.ndarray, elsewhere: np.ndarray | None = None
    ) -> _Share:
        """One block's share, which `+=` adds. Any thread may ask."""
        length, areas = len(self.pixels), self.areas.varying(window)
        hectares = None if areas is None else np.bincount(codes.ravel(), areas.ravel(), length)
        cells = self.crosstab.count(window, codes, elsewhere) if self.crosstab else None
        return count_values(codes, length), hectares, cells

    def __iadd__(self, counts: _Share) -> Self:
        pixels, hectares, cells = counts
        self.pixels += pixels
        if hectares is not None:
            self._hectares += hectares
        if self.crosstab and cells:
            self.crosstab.add(cells)
        return self

    @property
    def hectares(self) -> np.ndarray | None:
        if self.areas.nominal is not None:
            return self.pixels * self.areas.nominal
        return self._hectares if self.areas.known else None

    def sizes(self, missing: int | None) -> Sizes:
        codes = [code for code in np.flatnonzero(self.pixels).tolist() if code != missing]
        pixels, hectares = (
            None if values is None else dict(zip(codes, values[codes].tolist(), strict=True))
            for values in (self.pixels, self.hectares)
        )
        return Sizes(pixels=pixels or {}, hectares=hectares)


def tally_map(
    raster: ClassMap,
    scene: Scene,
    engine: Engine,
    crosstab: Crosstab | None = None,
    skip_masked: bool = False,
    thumbnail: Thumbnail | None = None,
) -> Tally:
    """Count `scene`, which shows all or part of `raster`. Labels on masked pixels may be skipped."""
    tally = Tally(scene.grid, np.iinfo(raster.dtype).max + 1, crosstab)

    def count(window: Window, block: Block) -> tuple[_Share, Thumbnail | None] | None:
        elsewhere = block.status == Status.MASKED if skip_masked else None
        if elsewhere is not None and not crosstab and elsewhere.all():
            return None
        codes = raster.codes(block)
        part = thumbnail and Thumbnail.of_map(scene.grid, raster.missing, window, codes)
        return tally.count(window, codes, elsewhere), part

    for share, part in filter(None, (c for _, c in engine.map_blocks("Counting", scene, count))):
        tally += share
        if thumbnail and part:
            thumbnail += part
    return tally


def count_classes(
    raster: ClassMap,
    scene: Scene,
    engine: Engine,
    crosstab: Crosstab | None = None,
    thumbnail: Thumbnail | None = None,
) -> MapClasses:
    tally = tally_map(raster, scene, engine, crosstab, thumbnail=thumbnail)
    titles = raster.titles
    names = {code: titles.get(code) for code in raster.listed(raster.present(tally.pixels))}
    sizes = tally.pixels, tally.hectares, scene.area_ha, unchanged_codes(raster.tags)
    return MapClasses(raster.name, names, raster.missing, raster.holds_clusters, *sizes)


def _named(paths: Sequence[str]) -> str:
    return " + ".join(map(address, paths))


class Assessment:
    """`state` changes whenever the same map would count differently."""

    def __init__(self, settings: Reference) -> None:
        self.settings, self.state = settings, ""
        self._training = paths_for(settings, "training")
        self.holdout = isinstance(settings, Labels) and bool(settings.holdout)
        self.wanted = bool(settings.reference or self.holdout)
        self.use: LabelUse | None = None
        self._seen: dict[Grid, SceneLabels] = {}
        refuse_unread(settings)
        if not self.wanted:
            settings.refuse("needs --reference or --holdout", "match")
        if paths := paths_for(settings, "reference"):
            check_labels(settings, "reference")
            names = "reference_field", "class_field", "labels_crs", "encoding"
            layers = [path.partition("::")[2] for path in paths]
            values = [*layers, *(getattr(settings, name) for name in names)]
            values += filter(None, [settings.where])
            self.state = fingerprint([f for path in paths for f in files_of(path)], repr(values))

    def learn(self, use: LabelUse | None) -> None:
        """Be told which labels the model was fitted on."""
        if use and self.wanted:
            self.use, self._seen = use, {scene.grid: scene for scene in use.scenes}
            self.state = digest([self.state, use.digest])

    @property
    def blind(self) -> bool:
        """Whether labels were withheld, but it is not known which."""
        return self.holdout and not self.use

    @contextmanager
    def crosstab(self, scene: Scene) -> Iterator[Crosstab | None]:
        labels = None
        with suppress(LabelsMissError):  # They may lie on other tiles.
            labels = self._labels(scene)
        if labels is None:
            yield None
            return
        with closing(labels):
            unseen = self.use.features if self.use and self.holdout else None
            yield Crosstab(labels, scene, self._trained(scene.grid), unseen)

    def explain_miss(self, scene: Scene) -> None:
        """Raise what is known of why a lone scene has no label."""
        if (labels := self._labels(scene)) is not None:
            labels.close()
            if labels.kind in ("raster", "features"):
                raise labels.miss(scene)

    def _labels(self, scene: Scene) -> PlacedLabels | None:
        if self.settings.reference:
            return open_labels(scene, self.settings, "reference")
        if not (self.holdout and self.use and self._training):
            return None
        if seen := self._seen.get(short_grid(scene.grid)):
            positions, keys = np.divmod(unpacked(seen.withheld), 1 << 16)
            labels: PlacedLabels = PointLabels("", self.use.kind, self.use.classes)
            assert isinstance(labels, PointLabels)
            labels.field = self.use.field
            features = unpacked(seen.polygons) if seen.polygons else np.full(len(keys), -1)
            labels.lay(*np.divmod(positions, scene.grid.width), keys, features)
        else:  # The fit never saw this ground, so all of its labels were withheld.
            labels = open_labels(scene, self.settings, "training")
        labels.name, labels.notes = f"the withheld part of {_named(self._training)}", []
        labels.polygons = []
        labels.placing = Losses(kind="points" if labels.kind == "points" else "polygons")
        return labels

    def _trained(self, grid: Grid) -> np.ndarray | None:
        """The flat positions of training pixels in a grid."""
        if seen := self._seen.get(short_grid(grid)):
            return unpacked(seen.trained)
        found = []
        for other, seen in self._seen.items():
            rows, columns = np.divmod(unpacked(seen.trained), other.width)
            rows, columns = np.floor(between_grids(other, grid, rows + 0.5, columns + 0.5))
            inside = (rows >= 0) & (rows < grid.height) & (columns >= 0) & (columns < grid.width)
            found.append((rows * grid.width + columns)[inside].astype(np.int64))
        return np.unique(np.concatenate(found)) if found else None

    def statement(self, parts: Sequence[Compared], classes: MapClasses) -> Statement | None:
        if not any(part.cells for part in parts):
            if self.blind:
                return None
            paths = paths_for(self.settings, "reference") or self._training
            raise LabelsMissError(
                f"No label of {_named(paths)} falls on any tile; "
                "check its coordinates, or set --labels-crs."
            )
        return pooled_statement(parts, classes, self.settings.match, strata_of(self.settings))
