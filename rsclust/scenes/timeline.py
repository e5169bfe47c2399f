"""What a model keeps of the series that it was fitted on."""

from datetime import date
from functools import cached_property
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from rsclust.core.bands import Band
from rsclust.core.dates import period_bounds, period_name
from rsclust.core.parts import Part, require

Period = Annotated[str, Meta(pattern=r"\A(month|season|all|[1-9][0-9]{0,3})\Z")]


class Timeline(Part, frozen=True):
    """The steps of a series: its `dates` less those `left_out`, or the periods that span them.

    Each step has the `bands` of one date, chosen from `band_count`; the `undated` stand beside them.
    Features run date by date or, if `by_band`, band by band. `choice` is the `--bands` that picked
    among the `offered` bands of plain files.
    """

    dates: tuple[date, ...]
    bands: tuple[Band, ...]
    band_count: int
    undated: tuple[Band, ...] = ()
    left_out: tuple[int, ...] = ()
    period: Period | None = None
    by_band: bool = False
    choice: tuple[str, ...] = ()
    offered: int = 0

    def __post_init__(self) -> None:
        require(self.bands and self.dates, "a series needs bands and dates")
        require(list(self.dates) == sorted(self.dates), "the dates must rise")
        require(1900 < self.dates[0].year <= self.dates[-1].year < 2200, "a date is out of range")
        require(set(self.left_out) < set(range(len(self.dates))), "wrong dates are left out")
        numbers = [band.number for band in (*self.bands, *self.undated)]
        require(min(numbers) >= 1 and max(numbers) <= self.band_count, "a band is out of range")

    @cached_property
    def kept(self) -> list[int]:
        return [position for position in range(len(self.dates)) if position not in self.left_out]

    @cached_property
    def bounds(self) -> list[date]:
        """The first day of each period, and the day after the last."""
        return period_bounds(self.dates[0], self.dates[-1], self.period or "all")

    @cached_property
    def step_days(self) -> list[date]:
        """Each step's date, or the middle of its period."""
        if self.period:
            return [start + (end - start) // 2 for start, end in pairwise(self.bounds)]
        return [self.dates[position] for position in self.kept]

    @cached_property
    def step_names(self) -> list[str]:
        if self.period:
            return [period_name(*span, self.period) for span in pairwise(self.bounds)]
        days = self.step_days
        repeats = [days[:position].count(day) for position, day in enumerate(days)]
        return [f"{day} ({n + 1})" if n else str(day) for day, n in zip(days, repeats, strict=True)]

    def has_step_for(self, day: date) -> bool:
        if not self.period:
            return day in self.dates
        return self.period == "all" or self.bounds[0] <= day < self.bounds[-1]

    @property
    def fewest_clear(self) -> int:
        """At how many steps a pixel must have been seen."""
        steps = len(self.step_days)
        return max(-(-steps // 4), min(2, steps - 1))
