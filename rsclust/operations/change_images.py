"""`change` on two images. The pairs of a run share one method and, if they are a survey, one fit."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import msgspec
import numpy as np

from rsclust.core.bands import display_bands
from rsclust.core.block import Block, trim
from rsclust.core.errors import (
    EmptySceneError,
    FewPixelsError,
    Note,
    ResumeError,
    is_warning,
    reminder,
    warning,
)
from rsclust.core.grid import Window
from rsclust.core.legend import unchanged_tag
from rsclust.fitting.opening import reading_state
from rsclust.fitting.survey import Survey, open_alike, survey_of
from rsclust.formats.raster.geotiff import OutputLayout
from rsclust.formats.vector.digests import digest
from rsclust.kernels.jit import load_linker_in_background
from rsclust.model.file import decoded_part, encoded_part
from rsclust.operations.detectors import DETECTORS
from rsclust.operations.detectors.base import Detector, Fit
from rsclust.operations.detectors.log_ratio import has_speckle
from rsclust.operations.pairing import TwoDates, dates_of, open_images
from rsclust.report.batch import Sizes, Summary, TileRecord
from rsclust.report.change import Grades
from rsclust.report.viewer import Layer
from rsclust.run.ledger import FitState, FolderState, SurveyFit
from rsclust.run.operation import Counts, Files, Prepared, Work, Written
from rsclust.run.pictures import IMAGERY_PIXELS, Thumbnail
from rsclust.run.records import Records
from rsclust.run.summary import class_records
from rsclust.run.tally import count_values
from rsclust.scenes.cell_area import CellAreas
from rsclust.scenes.neighbours import overlaps
from rsclust.scenes.pairs import Pair, PairSource, is_radar
from rsclust.scenes.pool import ScenePool, SceneRef
from rsclust.scenes.scene import Scene
from rsclust.settings.fields import flag_of
from rsclust.settings.job import Job
from rsclust.settings.maps import Change
from rsclust.settings.output import Output
from rsclust.settings.reading import Reading
from rsclust.upgrade.folders import unpooled_identity

_DECISIVE_READING = ("bands", "band_names", "radar", "looks", "offset", "resolution", "period")


class ImageChange(TwoDates):
    def __init__(self, job: Job) -> None:
        super().__init__(job)
        load_linker_in_background()
        settings, reading = job[Change], job[Reading]
        self.name = settings.method or "change"
        self.layers = [*filter(None, [settings.magnitude])]
        open_date = partial(DETECTORS.get(self.name, Detector).open_date, settings)
        self.open = partial(open_images, open_date, reading)
        self._state: FitState | None = None
        self._identity, self._fitted_apart = "", False
        self._grades: Grades | None = None
        self._fit_notes: list[Note] = []
        self._fit_is_used = True

    def _filled_in(self) -> dict[str, Any]:
        window = self.job[Change].window or DETECTORS[self.name].default_window
        return {"method": self.name, "window": window}

    def _decisive(self) -> dict[str, Any]:
        """The options that a stored fit rests on."""
        own = self.job[Change].as_dict() | self._filled_in() | {"magnitude": None}
        reading = self.job[Reading].as_dict()
        return own | {name: reading[name] for name in _DECISIVE_READING}

    def resume(self, records: Records, state: FolderState) -> None:
        kept = [(identity, fit) for identity, fit in state.fits.items() if fit.survey]
        if not kept:
            self._fitted_apart = bool(state.files)
            return
        self._identity, self._state = kept[-1]
        known = self._state.settings
        self.name = self.job[Change].method or known["method"]
        for name, value in self._decisive().items():
            if known.get(name, value) != value:
                was, now = ("not given" if v is None else v for v in (known[name], value))
                raise ResumeError(
                    f"--resume keeps the fit in {records.prefix}, but {flag_of(name)} was {was} and "
                    f"is now {now}; repeat its options, or --overwrite to fit again."
                )
        self._fit_notes = [*map(reminder, self._state.warnings)]

    def prepare(self, pool: ScenePool) -> Prepared:
        self._state = self._state or self._fit(pool)
        assert self._state.survey
        self._fitted = fitted = self._state.survey
        self._detector = detector = decoded_part(fitted.detector, DETECTORS[self.name])
        self.open = partial(open_alike, self.open, fitted.bands)
        layouts = [OutputLayout.of_map(detector.legend, unchanged_tag(detector.unchanged))]
        layouts += (OutputLayout.of_floats([detector.magnitude_name], {}) for _ in self.layers)
        options = reading_state(self.job[Reading], self.layers)
        settings = (
            self.job[Change].changed(**self._filled_in()) if self.job[Output].out_dir else None
        )
        begin = partial(_detecting, detector, layouts, settings, self.job[Reading])
        reach = 0 if self._identity == unpooled_identity(self._state.settings) else None
        near = {"halo": detector.halo, "reach": reach}
        return self.prepared(begin, layouts[0], self._identity, options, **near)

    def _fit(self, pool: ScenePool) -> FitState:
        settings, survey = self.job[Change], Survey(pool, self.open)
        with survey.example() as pair:
            if not (pair.before.timeline or pair.after.timeline or any(map(_has_series, pool))):
                self.job[Reading].refuse("is for a series, which neither date is", "period")
            if not settings.method:
                self.name, why = self._method_for(pair)
                self.notes.append(Note(f"--method {self.name} was chosen, {why}.", "method-chosen"))
            is_shared = not _is_fitted_alone(settings, pair)
        decisive, settings = self._decisive(), settings.changed(**self._filled_in())
        detector, figures, notes = DETECTORS[self.name].fit(survey, settings, self.job[Reading])
        fitted = SurveyFit(encoded_part(detector), survey.kind, figures)
        self._identity = digest([self.name, msgspec.json.encode(fitted.detector)])
        if self._fitted_apart:
            self._identity = unpooled_identity(decisive)
        if self._fitted_apart and is_shared:
            doubt = "The folder's earlier tiles were each fitted by itself, and may show seams"
            notes.append(
                warning(f"{doubt}; --overwrite gives all tiles one threshold.", "fitted-by-tile")
            )
        self._fit_notes = notes
        return FitState(decisive, None, [str(n) for n in notes if is_warning(n)], fitted)

    def _method_for(self, pair: Pair) -> tuple[str, str]:
        if self.job[Reading].radar or is_radar(pair.bands[0]):
            return "log-ratio", "as the images are radar"
        if len(pair.bands) > 2 or any(band.meaning for band in pair.bands):
            return "irmad", "as nothing marks the images as radar"
        if has_speckle(pair):
            return "log-ratio", "as the one band has noise like radar speckle; --method overrides"
        return "irmad", "as the one band shows no speckle; if it is radar, add --radar"

    def models(self, records: Records, state: FolderState) -> Files:
        assert self._state
        state.fits = {self._identity: self._state}
        yield from ()

    def notes_on(self, tiles: Sequence[TileRecord]) -> list[Note]:
        mapped = [tile for tile in tiles if tile.pixels]
        self._fit_is_used = not (mapped and all(tile.figures for tile in mapped))
        return [*self._fit_notes * self._fit_is_used, *self._total_grades(tiles)]

    def _total_grades(self, tiles: Sequence[TileRecord]) -> list[Note]:
        if not (grading := self._detector.grading):
            return []
        title, legend = grading
        if overlaps([tile.grid for tile in tiles]):
            said = f"{title} is not totalled, as tiles overlap; report.json has each tile's."
            return [Note(said, "tiles-overlap")]
        pixels, hectares = np.zeros((2, max(legend.codes) + 1))
        parts = [tile.grades for tile in tiles if tile.grades]
        for part in parts:
            pixels[list(part.pixels)] += list(part.pixels.values())
            hectares[list(part.hectares or {})] += list((part.hectares or {}).values())
        known = all(part.hectares is not None for part in parts)
        self._grades = Grades(title, class_records(legend, pixels, hectares if known else None))
        return []

    def describe(self, summary: Summary) -> None:
        summary.unchanged = sorted(self._detector.unchanged)
        summary.figures = self._fitted.figures if self._fit_is_used else {}
        summary.grades = self._grades

    def report(self, written: Written) -> Files:
        dates, drawn, bands = written.counts["dates"], written.counts["map"], written.scene.bands
        if is_radar(bands[0]):
            dates.values = np.sqrt(dates.values.clip(0))
        # Stretched by the ground that did not change, that looks the same on both dates.
        bands, unchanged = bands[len(bands) // 2 :], self._detector.unchanged
        layers = [
            dates.imagery(bands, drawn.step, first, unchanged)._replace(title=title)
            for title, first in (("Before", 0), ("After", 3))
        ]
        if grading := self._detector.grading:
            grades = written.counts["graded"].codes
            layers.append(Layer("Severity", grades, f"{grading[0]}:", classes=grading[1].classes))
        return self.reported(written, drawn.pictures(*layers))


def _has_series(ref: SceneRef) -> bool:
    pair = ref.sources[0]
    return isinstance(pair, PairSource) and any(
        dates_of([s])[1:] for s in (*pair.before, *pair.after)
    )


def _is_fitted_alone(settings: Change, pair: Scene) -> bool:
    """Nothing shows that tiles without coordinates belong together, and they have no seams."""
    return settings.fit_by == "pair" if settings.fit_by else not pair.grid.transform


def _own_fit(shared: Detector, settings: Change, reading: Reading, pair: Scene) -> Fit:
    """A pair of a batch has the `shared` fit, without figures, unless it is fitted by itself."""
    if not _is_fitted_alone(settings, pair):
        return Fit(shared, {}, [])
    try:
        with survey_of(pair) as survey:
            fit = shared.fit(survey, settings, reading)
    except EmptySceneError:
        return Fit(shared, {}, [])
    except FewPixelsError:
        doubt = f"{pair.name} has too few clear pixels for its own fit, and got that of the batch."
        return Fit(shared, {}, [warning(doubt, "too-few-pixels")])
    if not settings.fit_by:
        said = f"{pair.name} has no coordinates, so it was fitted by itself; see --fit-by."
        fit.notes.append(Note(said, "fitted-by-tile"))
    return fit


def _detecting(
    shared: Detector,
    layouts: list[OutputLayout],
    batch: Change | None,
    reading: Reading,
    pair: Scene,
    own: Scene,
    detailed: bool,
) -> Work:
    """`batch` holds the settings, if the pair is one of a batch."""
    detector, figures, notes = _own_fit(shared, batch, reading, own) if batch else (shared, {}, [])
    tolerance = detector.tolerance if batch and not figures else None
    half, halo, grading = len(pair.bands) // 2, detector.halo, detector.grading
    shown = [first + n for first in (0, half) for n in display_bands(pair.bands[half:])]
    cells = CellAreas(own.grid)

    def compute(window: Window, block: Block) -> tuple[list[np.ndarray], Counts]:
        found, valid = detector.detect(block, pair.bands), trim(block.status, halo) == 0
        codes, counts = found.codes * valid, Counts()
        if detailed:
            dates = Thumbnail(pair.grid, IMAGERY_PIXELS, shown, detector.legend, window)
            counts["dates"] = dates.add(window, codes, trim(block.pixels, halo))
        if grading and found.grades is not None:
            counts["grades"] = _sizes(grades := found.grades * valid, cells, window)
            if detailed:
                counts["graded"] = Thumbnail.of_map(pair.grid, 0, window, grades)
        if tolerance:
            counts["apart"] = np.count_nonzero((np.abs(found.magnitude) > tolerance) & valid)
        layers = (np.where(valid, found.magnitude, np.nan)[None] for _ in layouts[1:])
        return [codes, *layers], counts

    def finish(counts: Counts, record: TileRecord) -> None:
        record.figures = figures
        record.notes += notes
        if 2 * counts.get("apart", 0) > sum(record.pixels.values()):
            doubt = (
                f"From {own.name}, most ground differs by the batch's fit; this may be real change, "
                "but if the season or calibration is not that of the other tiles, add --fit-by pair."
            )
            record.notes.append(warning(doubt, "unlike-survey"))
        if grading:
            pixels, hectares = (
                {c: row[c] for c in grading[1].codes} for row in counts["grades"].tolist()
            )
            whole = {code: int(count) for code, count in pixels.items()}
            record.grades = Sizes(pixels=whole, hectares=hectares if cells.known else None)

    return Work(layouts, compute, 4 * len(layouts), finish)


def _sizes(grades: np.ndarray, cells: CellAreas, window: Window) -> np.ndarray:
    """The pixels and the hectares of each value of a byte."""
    pixels, areas = count_values(grades, 256), cells.varying(window)
    if areas is None:
        return np.array([pixels, pixels * (cells.nominal or 0.0)])
    return np.array([pixels, np.bincount(grades.ravel(), areas.ravel(), 256)])
