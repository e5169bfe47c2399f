"""From dated scenes to a series: which dates or periods it has, in a fit and under a model."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from itertools import groupby, pairwise

import numpy as np
from msgspec.structs import replace

from rsclust.core.bands import list_names
from rsclust.core.dates import years_later
from rsclust.core.errors import LimitError, ModelError, Note, warning
from rsclust.core.limits import MAX_BANDS
from rsclust.core.wording import some_of
from rsclust.scenes.fill.survey import survey
from rsclust.scenes.masks import restricted
from rsclust.scenes.plan import Plan
from rsclust.scenes.resample import in_same_units
from rsclust.scenes.scene import Scene, View
from rsclust.scenes.series.kept import KeptTiles
from rsclust.scenes.series.scene import Dates, Schedule, Series, StackFile
from rsclust.scenes.timeline import Timeline
from rsclust.settings.reading import Reading

# Shares of the clearest date's ground: a date has too little, or too little at a first look.
_LEAST_CLEAR, _DOUBTFUL = 0.05, 0.1
_FIRST_LOOK, _CLOSER_LOOK = 3, 9
Members = list[list[int]]


def as_one_series(
    plan: Plan, scenes: Sequence[Scene], undated: Scene | None, stacks: Sequence[StackFile]
) -> tuple[Scene, list[Note]]:
    """The series of a plan's dates, which are `scenes` on its grid, and notes."""
    assert plan.series
    name, request, scenes = plan.name, plan.request, in_same_units(scenes)
    dates, days = Dates(name, scenes, stacks), plan.series.dates
    span = f"{len(days)} dates from {days[0]} to {days[-1]}"
    notes = [Note(f"A series of {span}, each with {list_names(scenes[0].bands)}.", "series")]
    # A tile may lack some of its cube's dates.
    at = {day: position for position, day in enumerate(_numbered(days))}
    own = [at[day] for day in _numbered([each.day or days[0] for each in plan.dates])]
    timeline = plan.facts.timeline or request.timeline or _found(plan, dates, undated, own)
    if len(timeline.step_days) * len(timeline.bands) > MAX_BANDS:
        raise LimitError(f"{name} makes over {MAX_BANDS:,} bands; give a longer --period.")
    plan.facts.timeline = timeline
    schedule = (_periods if timeline.period else _dates)(name, days, timeline, notes)
    numbers = {position: number for number, position in enumerate(own)}
    members = [[numbers[n] for n in group if n in numbers] for group in schedule.members]
    schedule = schedule._replace(members=members)
    series = Series(dates, undated, timeline, schedule, request.reading, plan.fill.throughout)
    return KeptTiles(series) if timeline.period else series, notes


def _found(plan: Plan, dates: Dates, undated: Scene | None, own: Sequence[int]) -> Timeline:
    """The timeline of a fit. `own` are the positions in it of the dates that there are."""
    assert plan.series
    planned = replace(
        plan.series, bands=dates.parts[0].bands, undated=undated.bands if undated else ()
    )
    if planned.period:
        return planned
    clear = {*own} - {own[number] for number in _clouded(dates, plan.request.reading)}
    return replace(planned, left_out=tuple(sorted({*range(len(planned.dates))} - clear)))


class _Borrowed(View):
    """A scene that closing leaves open."""

    def close(self) -> None:
        pass


def _clouded(dates: Dates, reading: Reading) -> tuple[int, ...]:
    """The dates with almost no clear ground in the area. Only doubtful ones are searched closely."""

    def clear_shares(numbers: np.ndarray, patches: int) -> np.ndarray:
        with restricted(_Borrowed(dates.some(numbers.tolist())), reading) as scene:
            block = survey(scene, patches).block
        clear = ((block.pixels == 0) & block.valid).sum(axis=(1, 2))
        return clear / clear.max() if clear.any() else np.zeros(len(clear))

    shares = clear_shares(np.arange(len(dates.parts)), _FIRST_LOOK)
    if not (doubtful := shares < _DOUBTFUL).any():
        return ()
    doubtful[shares.argmax()] = True
    numbers = np.flatnonzero(doubtful)
    shares = clear_shares(numbers, _CLOSER_LOOK)
    return tuple(numbers[shares < _LEAST_CLEAR].tolist()) if shares.any() else ()


def _dates(name: str, days: Sequence[date], timeline: Timeline, notes: list[Note]) -> Schedule:
    """The model's dates among `days`. Those that it left out still help to fill gaps."""
    fitted = _paired(name, days, timeline, notes)
    used = [position for position in fitted if position is not None]
    if others := [day for position, day in enumerate(days) if position not in used]:
        notes.append(Note(f"Left out as no dates of the model: {_listed(others)}.", "dates-unused"))
    if clouded := [timeline.dates[position] for position in timeline.left_out]:
        named = ", ".join(map(str, clouded))
        said = f"The model leaves out dates that had almost no clear ground: {named}."
        notes.append(Note(said, "dates-unused"))
    steps = [used.index(position) for n in timeline.kept if (position := fitted[n]) is not None]
    return Schedule([days[position].toordinal() for position in used], [[n] for n in used], steps)


def _paired(
    name: str, days: Sequence[date], timeline: Timeline, notes: list[Note]
) -> list[int | None]:
    """The position among `days` of each of the model's dates."""
    positions = dict(zip(_numbered(days), range(len(days)), strict=True))
    fitted = [positions.get(day) for day in _numbered(timeline.dates)]
    if missing := [timeline.dates[n] for n in timeline.kept if fitted[n] is None]:
        remedy = "to carry a model to other dates, fit it with --period"
        if len(days) != len(timeline.dates):
            raise ModelError(
                f"The model was fitted on {len(timeline.dates)} stacked dates, and {name} lacks "
                f"{_listed(missing)}; {remedy}."
            )
        doubt = (
            f"The dates of {name} are not the model's ({_listed(timeline.dates)}), and were "
            f"paired in order; {remedy}."
        )
        notes.append(warning(doubt, "dates-assumed"))
        fitted = list(range(len(days)))
    return fitted


def _numbered(days: Sequence[date]) -> list[tuple[date, int]]:
    """Each day with how often it came before, since two images may share one."""
    return [(day, n) for day, same in groupby(days) for n, _ in enumerate(same)]


def _periods(name: str, days: Sequence[date], timeline: Timeline, notes: list[Note]) -> Schedule:
    """The model's periods, moved by whole years to where `days` lie."""
    if timeline.period == "all":
        notes.append(Note("Each band is the median of its clear dates.", "period-medians"))
        return Schedule([0], [list(range(len(days)))], [0])
    fitted = {bisect_right(timeline.bounds, day) - 1 for day in timeline.dates}
    names, by_shift = timeline.step_names, _members_by_shift(days, timeline)
    span = f"{timeline.bounds[0]} to {timeline.bounds[-1] - timedelta(1)}"
    years = _best_shift(name, by_shift, len(fitted), f"{len(names)} periods ({span}, in any year)")
    groups = by_shift[years]
    moved = f", moved by {years:+} {'year' if abs(years) == 1 else 'years'}" if years else ""
    said = (
        f"Each band is the median of its clear dates in each of {len(names)} periods "
        f"({span}{moved})."
    )
    notes.append(Note(said, "period-medians"))
    if empty := [position for position, group in enumerate(groups) if not group]:
        listed = some_of([names[position] for position in empty])
        said = f"Periods without a date were filled from those around: {listed}{moved}."
        notes.append((warning if fitted.intersection(empty) else Note)(said, "gaps-filled"))
    notes += _outside_notes(days, groups, by_shift.values(), len(fitted))
    middles = [(a.toordinal() + b.toordinal()) / 2 for a, b in pairwise(timeline.bounds)]
    return Schedule(middles, groups, list(range(len(groups))))


def _best_shift(name: str, by_shift: dict[int, Members], fitted: int, periods: str) -> int:
    covered = {years: sum(map(bool, groups)) for years, groups in by_shift.items()}
    best = [years for years, count in covered.items() if count == max(covered.values())]
    years = 0 if 0 in best else best[0]
    if 2 * covered[years] <= fitted:
        raise ModelError(
            f"{name} has dates in {covered[years]} of the model's {periods}; give imagery of the "
            "same seasons."
        )
    if years and len(best) > 1:
        raise ModelError(f"{name} covers the model's periods in several years; give one of them.")
    return years


def _members_by_shift(days: Sequence[date], timeline: Timeline) -> dict[int, Members]:
    """The dates in each period, for each number of years by which the periods might move."""
    first, last = timeline.bounds[0].year, timeline.bounds[-1].year
    found = {}
    for years in {0, *range(days[0].year - last, days[-1].year - first + 1)}:
        bounds = pairwise(years_later(day, years) for day in timeline.bounds)
        found[years] = [[n for n, day in enumerate(days) if a <= day < b] for a, b in bounds]
    return found


def _outside_notes(
    days: Sequence[date], used: Members, others: Iterable[Members], fitted: int
) -> list[Note]:
    inside = {position for group in used for position in group}
    if not (outside := [day for position, day in enumerate(days) if position not in inside]):
        return []
    note = Note(f"Left out as outside the model's periods: {_listed(outside)}.", "dates-unused")
    if 2 * max(sum(bool(set(group) - inside) for group in other) for other in others) > fitted:
        doubt = f"{note} They cover another year, which needs a run of its own."
        return [warning(doubt, "dates-unused")]
    return [note]


def _listed(days: Sequence[date]) -> str:
    return some_of([str(day) for day in days])
