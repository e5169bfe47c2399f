"""How much of each training label the finished map gives to another class."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.errors import Note, warning
from rsclust.core.grid import Grid, Window
from rsclust.core.wording import first_few
from rsclust.fitting.model import FittedModel
from rsclust.fitting.training import short_grid
from rsclust.model.model import Model
from rsclust.report.batch import TileRecord
from rsclust.run.operation import Counts, Work
from rsclust.scenes.scene import Scene

# They travel with every task of a cluster.
_MOST_WATCHED = 50_000
_TOLERATED_IF_CHECKED, _TOLERATED = 0.1, 0.5
_MOST_LISTED = 5


class Watched(NamedTuple):
    """Training pixels of one grid, from the top: each one's class code, the position of its
    feature among the `titles`, and whether it is checked. Patches of a raster have no title.
    The `undecided` code, of --min-confidence, overrules nothing."""

    rows: np.ndarray
    columns: np.ndarray
    codes: np.ndarray
    features: np.ndarray
    checked: np.ndarray
    titles: list[str]
    undecided: int

    def overruled_in(self, window: Window, codes: np.ndarray) -> list[int]:
        """The positions of those to which a window of the map gives another class."""
        near = np.arange(*np.searchsorted(self.rows, [window.top, window.bottom]))
        near = near[(self.columns[near] >= window.left) & (self.columns[near] < window.right)]
        mapped = codes[self.rows[near] - window.top, self.columns[near] - window.left]
        return [*near[(mapped != self.codes[near]) & (mapped != self.undecided)].tolist()]

    def notes(self, overruled: list[int]) -> list[Note]:
        lost, notes = np.isin(np.arange(len(self.rows)), overruled), list[Note]()
        if listed := self._worst(lost, self.checked, _TOLERATED_IF_CHECKED):
            doubt = f"The map overrules {lost[self.checked].mean():.1%} of the checked pixels"
            remedy = "look for labels that contradict them, or paint them in with `rsclust correct`"
            notes.append(warning(f"{doubt}, including {listed}; {remedy}.", "labels-overruled"))
        if listed := self._worst(lost, ~self.checked, _TOLERATED):
            said = (
                f"The map overrules {lost.mean():.1%} of the training pixels, including "
                f"{listed}; if such a label is right, enter yes in a field named checked."
            )
            notes.append(Note(said, "labels-overruled"))
        return notes

    def _worst(self, lost: np.ndarray, among: np.ndarray, tolerated: float) -> str:
        """The features that lose more than the `tolerated` share, by the pixels that they lose."""
        sizes, counts = np.bincount(self.features), np.bincount(self.features, lost & among)
        over = np.flatnonzero(counts > tolerated * sizes)
        ranked = [n for n in over[np.argsort(-counts[over], kind="stable")] if self.titles[n]]
        shares = [f"{counts[n] / sizes[n]:.0%} of {self.titles[n]}" for n in ranked]
        return first_few(shares, _MOST_LISTED) if shares else ""


def watched_labels(fitted: FittedModel | None, model: Model) -> dict[Grid, Watched]:
    """By `short_grid`, for the methods that weigh one label against the others."""
    if not (fitted and fitted.training and fitted.taught and fitted.suspects):
        return {}
    labelled, checked = fitted.training, fitted.taught.checked
    codes = np.array(fitted.model.cluster_codes)[fitted.taught.classes]
    undecided = model.doubt.code if model.doubt else -1
    files, ids = labelled.origins()
    groups, positions = labelled.pixels.groups, labelled.pixels.positions

    def title(pixel: int) -> str:
        if groups[pixel] >= len(labelled.feature_ids):
            return ""
        file = Path(labelled.files[files[pixel]].name).name
        return f"feature {ids[pixel]}" + f" in {file}" * (len(labelled.files) > 1)

    # Pixels are in random order, so the first are a fair sample.
    chosen, watched = np.argsort(~checked, kind="stable")[:_MOST_WATCHED], {}
    for number, grid in labelled.grids.items():
        own = chosen[labelled.scenes[chosen] == number]
        own = own[np.argsort(positions[own], kind="stable")]
        _, first, features = np.unique(groups[own], return_index=True, return_inverse=True)
        rows, columns = np.divmod(positions[own], grid.width)
        titles = [*map(title, own[first])]
        if any(titles):
            found = Watched(rows, columns, codes[own], features, checked[own], titles, undecided)
            watched[short_grid(grid)] = found
    return watched


def watching(
    begin: Callable[[Scene, Scene, bool], Work],
    labels: dict[Grid, Watched],
    scene: Scene,
    own: Scene,
    detailed: bool,
) -> Work:
    """The work that `begin` gives, which also notes where its map overrules the labels."""
    work = begin(scene, own, detailed)
    if not (watched := labels and labels.get(short_grid(own.grid))):
        return work

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        rasters, counts = work.compute(window, block)
        return rasters, counts | {"overruled": watched.overruled_in(window, rasters[0])}

    def finish(counts: Counts, record: TileRecord) -> None:
        if work.finish:
            work.finish(counts, record)
        record.notes += watched.notes(counts["overruled"])

    return work._replace(compute=compute, finish=finish)
