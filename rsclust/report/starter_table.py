"""MAP.classes.csv: a table to fill in for `recode`, with the figures that help to name a class."""

import re
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from rsclust.core.bands import Band
from rsclust.features.indices import Index
from rsclust.model.file import model_id
from rsclust.model.model import Model
from rsclust.report.maps import ClassRecord
from rsclust.report.text import csv_text

Item = TypeVar("Item")
Means = Sequence[Sequence[float] | None]
_Columns = dict[str, list[object]]
_MOST_COLUMNS = 24  # Of mean bands, and of NDVI.


def starter_table(model: Model, classes: Sequence[ClassRecord], means: Means) -> bytes:
    """`means` has each class's mean spectrum, if that is known."""
    columns = _to_fill_in(model)
    if any(record.area_ha is None for record in classes):
        columns["pixels"] = [record.pixels for record in classes]
    else:
        columns["hectares"] = [_rounded(record.area_ha or 0, 2) for record in classes]
    if any(means):
        columns |= _spectra(model.recipe.bands, means)
    return csv_text([columns, *zip(*columns.values(), strict=True)]).encode()


def _to_fill_in(model: Model) -> _Columns:
    classes = model.legend.classes
    columns: _Columns = {
        key: [getattr(entry, key, "") for entry in classes]
        for key in ("code", "name", "colour", "new_code", "new_name", "new_colour")
    }
    # The prefix keeps a spreadsheet from reading an id such as 1234e567 as a number.
    return columns | {"model": [f"model-{model_id(model)}"] * len(classes)}


def _spectra(bands: Sequence[Band], means: Means) -> _Columns:
    """NDVI and mean bands. Of too many, evenly spaced whole dates are shown, or else bands."""
    planes = np.array([mean[: len(bands)] if mean else [np.nan] * len(bands) for mean in means]).T
    dates: dict[str, list[int]] = {}
    for position, band in enumerate(bands):
        dates.setdefault(band.label.removeprefix(band.name), []).append(position)
    greenness = []
    for date, positions in dates.items():
        known = {bands[position].meaning: position for position in reversed(positions)}
        if "nir" in known and "red" in known:
            values = Index("ndvi", (known["nir"], known["red"]))(planes)
            greenness.append((f"ndvi {date}", values.round(3)))
    whole = _spaced(list(dates.values()), max(1, _MOST_COLUMNS // max(map(len, dates.values()))))
    shown = _spaced([position for positions in whole for position in positions], _MOST_COLUMNS)
    # The first word keeps a band's name from being a number, a formula or another column's name.
    figures = [
        (f"mean {bands[n].label}{' dB' if bands[n].radar else ''}", planes[n]) for n in shown
    ]
    columns: _Columns = {}
    taken = set()
    for title, values in (*_spaced(greenness, _MOST_COLUMNS), *figures):
        heading = re.sub(r"[^\w.-]+", " ", title).strip()
        # Readers of tables ignore case and punctuation, and refuse a heading that comes twice.
        while (key := re.sub(r"[\W_]+", "", heading.casefold())) in taken:
            heading += f" no. {len(columns) + 1}"
        taken.add(key)
        columns[heading] = [_rounded(value, 0) for value in values.tolist()]
    return columns


def _spaced(items: Sequence[Item], most: int) -> list[Item]:
    positions = np.linspace(0, len(items) - 1, min(most, len(items)))
    return [items[round(position)] for position in positions.tolist()]


def _rounded(value: float, decimals: int) -> float:
    """To these decimals, or to four significant digits if that is finer."""
    return round(value, decimals) if abs(value) >= 10 ** (3 - decimals) else float(f"{value:.4g}")
