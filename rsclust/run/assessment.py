"""What a run's maps are compared with: a reference, or the training labels that a fit has not seen."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

import numpy as np

from rsclust.accuracy.assessing import MapClasses, pooled_statement
from rsclust.accuracy.statement import Statement
from rsclust.core.errors import InputError, LabelsMissError
from rsclust.core.grid import Grid
from rsclust.core.tallies import Compared, Losses
from rsclust.core.urls import address
from rsclust.fitting.training import short_grid, unpacked
from rsclust.formats.crs import between_grids
from rsclust.formats.vector.digests import digest, files_of, fingerprint
from rsclust.report.batch import LabelUse, SceneLabels
from rsclust.run.tally import Crosstab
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


def _named(paths: Sequence[str]) -> str:
    return " + ".join(map(address, paths))


class Assessment:
    """`state` changes whenever the same map would count differently. `miss` says why the last scene
    without labels had none."""

    def __init__(self, settings: Reference) -> None:
        self.settings, self.state, self.miss = settings, "", ""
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
        try:
            labels = self._labels(scene)
        except LabelsMissError as error:
            labels, self.miss = None, str(error)
        if labels is None:
            yield None
            return
        self.miss = str(labels.miss(scene)) if labels.kind in ("raster", "features") else self.miss
        with closing(labels):
            unseen = self.use.features if self.use and self.holdout else None
            yield Crosstab(labels, scene, self._trained(scene.grid), unseen)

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
            labels.place(*np.divmod(positions, scene.grid.width), keys, np.full(len(keys), -1))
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

    def statement(
        self, parts: Sequence[Compared], classes: MapClasses, lone: bool
    ) -> Statement | None:
        if not any(part.cells for part in parts):
            if self.blind:
                return None
            paths = paths_for(self.settings, "reference") or self._training
            raise InputError(
                (lone and self.miss)
                or f"No label of {_named(paths)} falls on any tile; "
                "check its coordinates, or set --labels-crs."
            )
        return pooled_statement(parts, classes, self.settings.match, strata_of(self.settings))
