"""`correct`: painting polygons, or another map, into a class map.

Classes are matched by name, so the same corrections suit a later map whose codes differ.
"""

import difflib
import weakref
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import PurePath
from typing import Any, NamedTuple

import numpy as np

from rsclust.core.block import Block
from rsclust.core.colours import steadily_coloured
from rsclust.core.errors import LabelError, LimitError, Note, UnclearError, warning
from rsclust.core.grid import Window
from rsclust.core.legend import MAX_CODE, LabelClass, Legend, MapClass, class_key
from rsclust.core.limits import MAX_CLASSES
from rsclust.core.text_files import parse_whole
from rsclust.core.wording import first_few
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.corrections import Corrections, read_corrections
from rsclust.formats.vector.digests import content_digest, digest
from rsclust.formats.vector.layer import holds_features
from rsclust.model.class_table import NODATA_WORDS
from rsclust.operations.editing import Edit, Editor, legend_like
from rsclust.readers.source import Inputs
from rsclust.report.batch import TileRecord
from rsclust.report.text import counted
from rsclust.run.maps import codes_in, map_paths
from rsclust.run.operation import Counts, Prepared, Work
from rsclust.run.runner import run
from rsclust.scenes.blocks import Engine
from rsclust.scenes.class_map import ClassMap, load_map
from rsclust.scenes.labels import no_crs_note
from rsclust.scenes.pool import ScenePool
from rsclust.scenes.resample import placed
from rsclust.scenes.scene import Scene
from rsclust.scenes.zone_outlines import ZoneOutlines
from rsclust.settings.job import Job
from rsclust.settings.maps import Correcting

_NODATA = -1


def correct(maps: Inputs, job: Job) -> Any:
    return run(Correct(job), maps)


class Correct(Edit):
    """Other corrections do not make another kind of map, so --resume redoes a folder's tiles."""

    name = change = "correct"

    def prepare(self, pool: ScenePool) -> Prepared:
        settings = self.job[Correcting]
        self._fixes = (
            read_corrections(settings, self.notes)
            if holds_features(settings.with_)
            else _read_patch(settings, pool.engine, self.notes)
        )
        prepared = super().prepare(pool)
        return prepared._replace(options=digest((prepared.options, self._fixes.state)))

    def editor(self, first: ClassMap, legend: Legend, fills: list[float]) -> Editor:
        fixes, classes = self._fixes, _Classes(first, legend)
        given = fixes.classes_for(first) if isinstance(fixes, _Patch) else fixes.classes
        targets = np.array([classes.code_for(entry) for entry in given])
        new = legend_like(first, steadily_coloured(classes.all))
        self.notes += classes.notes(fixes.name)
        targets = np.where(targets == _NODATA, new.nodata or 0, targets).astype(new.dtype)
        if isinstance(fixes, _Patch):
            return partial(_patching, fixes, targets, new)
        if not (first.grid.crs and fixes.zones.layer.crs):
            self.notes.append(no_crs_note(fixes.name, fixes.zones.layer.crs, first, "polygons"))
        sources = {word: classes.called(word) for word in dict.fromkeys(fixes.sources) if word}
        if unknown := [repr(word) for word, codes in sources.items() if not codes]:
            doubt = (
                f"{first.name} has no class {first_few(unknown)}, so the polygons of {fixes.name}"
            )
            self.notes.append(
                warning(
                    f"{doubt} with that in their field `from` change nothing.", "corrections-unused"
                )
            )
        return partial(_painting, fixes, targets, sources, new)

    def notes_on(self, tiles: Sequence[TileRecord]) -> list[Note]:
        notes: list[Note] = []
        counts = sum((Counter(tile.corrected) for tile in tiles), Counter[str]())
        if changed := counts["changed"]:
            notes.append(Note(f"The corrections changed {counted(changed, 'pixel')}.", "corrected"))
        elif all(tile.corrected for tile in tiles):
            doubt = "The corrections changed no pixel; check their place and classes."
            notes.append(warning(doubt, "corrections-unused"))
        if gaps := counts["gaps"]:
            said = (
                f"Nodata under the polygons ({counted(gaps, 'pixel')}) was left as it is; to fill "
                "it, write nodata in a polygon's field `from`."
            )
            notes.append(Note(said, "corrections-unused"))
        return notes


class _Patch(NamedTuple):
    name: str
    state: str
    paths: list[str]
    legend: Legend
    model: str | None

    def classes_for(self, raster: ClassMap) -> list[LabelClass]:
        """Two fits both have a cluster 1, and those are not one class."""
        foreign = self.legend.clusters and not (self.model and self.model == raster.model)
        return [
            LabelClass(None, f"{PurePath(self.name).stem} {entry.name}")
            if foreign
            else LabelClass(entry.code)
            if entry.name == str(entry.code)
            else LabelClass(entry.code, entry.name, entry.colour)
            for entry in self.legend.classes
        ]


def _read_patch(settings: Correcting, engine: Engine, notes: list[Note]) -> _Patch:
    settings.refuse("is for polygons, and --with is a map", "class_field", "with_crs", "encoding")
    with load_map(paths := map_paths(settings.with_, "patch")) as patch:
        (present,) = codes_in(patch, engine)
        if patch.zero_notes(0 in present):
            raise UnclearError(
                f"{patch.name} declares no nodata, so its 0 would be painted too; declare its "
                "nodata, or name the class 0."
            )
        notes += patch.all_notes()
        if not (patch.titles or patch.holds_clusters):
            said = f"{patch.name} names no classes, so they were matched by code."
            notes.append(Note(said, "classes-matched-by-code"))
        found = tuple(entry for entry in patch.legend(present).classes if entry.code in present)
        legend = Legend(found, patch.missing, patch.holds_clusters)
        state = digest(([*map(content_digest, paths)], legend))
        return _Patch(patch.name, state, paths, legend, patch.model)


def _record_counts(counts: Counts, record: TileRecord) -> None:
    record.corrected = {name: int(counts.get(name, 0)) for name in ("changed", "gaps")}


class _Classes:
    """A map's classes, and at their end those that the corrections bring."""

    def __init__(self, raster: ClassMap, legend: Legend) -> None:
        self.all, self._own, self._raster = list(legend.classes), legend.classes, raster
        self._codes: dict[str, list[int]] = {}
        # Another program's map may name a class that no pixel has.
        self._names = raster.titles | {entry.code: entry.name for entry in legend.classes}
        for code, name in sorted(self._names.items()):
            self._codes.setdefault(class_key(name), []).append(code)

    def called(self, word: str) -> list[int]:
        """The map's own codes that a name or code stands for."""
        if (key := class_key(word)) in NODATA_WORDS:
            return [_NODATA]
        codes = self._codes.get(key, [parse_whole(word)])
        return [entry.code for entry in self._own if entry.code in codes]

    def code_for(self, entry: LabelClass) -> int:
        code, name, colour = entry
        if (key := class_key(name or "")) in NODATA_WORDS:
            return _NODATA
        if name and key in self._codes:
            code = self._codes[key][0]
        elif code is None or (name and (self._raster.titles or code in self._raster.left_out)):
            code = 1 + max(*self._names, 0)
            code += code == self._raster.missing
        elif code in self._raster.left_out:
            # A GIS may put 0 in a field that was left empty.
            raise LabelError(
                f"Code {code} is nodata in {self._raster.name}; give that class of the corrections "
                "a name, which is nodata if it is to erase."
            )
        if all(known.code != code for known in self.all):
            if code > MAX_CODE or len(self.all) >= MAX_CLASSES:
                raise LimitError(f"{self._raster.name} has no room for more classes; recode it.")
            name = self._names.setdefault(code, name or str(code))
            self._codes.setdefault(class_key(name), [code])
            self.all.append(MapClass(code, name, colour or ""))
        return code

    def notes(self, source: str) -> list[Note]:
        added, own = self.all[len(self._own) :], [entry.name for entry in self._own]
        listed = first_few((f"{entry.name} (code {entry.code})" for entry in added), 12)
        notes = [Note(f"New classes from {source}: {listed}.", "legend-extended")] if added else []
        for entry in added:
            if alike := difflib.get_close_matches(entry.name, own, 1, 0.8):
                doubt = f"The new class {entry.name!r} is spelt much like {alike[0]!r}"
                notes.append(
                    warning(f"{doubt}; if they are one, correct it in {source}.", "similar-names")
                )
        return notes


def _as_they_were(raster: ClassMap, block: Block, new: Legend) -> np.ndarray:
    if raster.missing == new.nodata:
        return raster.codes(block).astype(new.dtype, copy=False)
    return np.where(block.valid, block.pixels[0].astype(new.dtype), np.array(new.nodata, new.dtype))


def _painting(
    fixes: Corrections,
    targets: np.ndarray,
    sources: dict[str, list[int]],
    new: Legend,
    raster: ClassMap,
    scene: Scene,
    legend: Legend,
) -> Work:
    """Every `from` is compared with the map as it was, so corrections never feed each other."""
    outlines, values = ZoneOutlines(fixes.zones, raster.grid), np.insert(targets[fixes.keys], 0, 0)
    numbers = {word: number for number, word in enumerate(sources, 1)}
    groups = np.array([numbers.get(word, 0) for word in fixes.sources])
    over: Sequence[list[Any]] = [
        [],
        *([new.nodata if code == _NODATA else code for code in own] for own in sources.values()),
    ]

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        before, near = _as_they_were(raster, block, new), outlines.near(window)[0]
        if not len(near):
            return [before], {}
        # Numbering only the polygons at hand keeps the planes narrow.
        ranks = np.zeros(len(values), np.min_scalar_type(len(near)))
        ranks[near + 1] = np.arange(1, len(near) + 1)
        winners, gaps = np.zeros(window.shape, ranks.dtype), None
        for group in np.unique(groups[near]).tolist():
            own = outlines.painted(window, ranks, groups == group)
            if group:
                allowed = np.zeros(window.shape, bool)
                for code in over[group]:
                    allowed |= before == code
                own *= allowed
            elif block.status.any():
                gaps = (own > 0) & ~block.valid
                own *= block.valid
            np.maximum(winners, own, out=winners)
        after = np.where(winners, values[np.append(0, near + 1)].take(winners), before)
        left = 0 if gaps is None else np.count_nonzero(gaps & (winners == 0))
        return [after], {"changed": np.count_nonzero(after != before), "gaps": left}

    return Work([OutputLayout.of_map(new, raster.tags)], compute, finish=_record_counts)


def _patching(
    fixes: _Patch, targets: np.ndarray, new: Legend, raster: ClassMap, scene: Scene, legend: Legend
) -> Work:
    patch = load_map(fixes.paths)
    shown, table = placed(patch, raster), np.zeros(np.iinfo(patch.dtype).max + 1, new.dtype)
    table[fixes.legend.codes] = targets
    patch.keep_decoded(False)

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        before, laid = _as_they_were(raster, block, new), shown.read(window)
        if laid.status.all():
            return [before], {}
        after = np.where(laid.valid, table.take(laid.pixels[0]), before)
        return [after], {"changed": np.count_nonzero(after != before)}

    weakref.finalize(compute, patch.close)
    return Work([OutputLayout.of_map(new, raster.tags)], compute, finish=_record_counts)
