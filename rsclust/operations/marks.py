"""A fit's labels, suspects and suggested places, as points on its page's map."""

from collections.abc import Sequence

import numpy as np

from rsclust.core.legend import coded_classes
from rsclust.fitting.model import FittedModel
from rsclust.fitting.suggestions import Suggestions
from rsclust.fitting.training import TrainingSet
from rsclust.formats.crs import between_grids, reproject, to_pixels
from rsclust.report.viewer import Marks, Pictures

_MOST_MARKS = 400


def with_marks(
    pictures: Pictures, fitted: FittedModel | None, suggested: Suggestions | None
) -> Pictures:
    """A polygon or patch gets one mark. Withheld labels get none."""
    if not (fitted and (labelled := fitted.training) and (grid := pictures.grid)):
        return pictures
    if len(labelled.grids) > 1 and not grid.is_placed:
        return pictures
    coded = coded_classes(list(labelled.classes.values()))
    names = {
        key: name or str(code) for key, (code, name) in zip(labelled.classes, coded, strict=True)
    }
    colours = {entry.name: entry.colour for entry in fitted.model.legend.classes}

    chosen, count = _one_of_each(labelled, np.arange(len(labelled.scenes)))
    said = [names[key] for key in labelled.pixels.keys[chosen].tolist()]
    looks = [(colours.get(name, ""), f"Labelled as {name}") for name in said]
    places = _places(pictures, _on_map(pictures, labelled, chosen), looks)
    marks = [Marks("labels", _caption("Labels that the map was made from", places, count), places)]
    if fitted.suspects and fitted.taught:
        distrusted, favoured = fitted.suspects
        chosen, count = _one_of_each(labelled, np.flatnonzero(distrusted))
        looks = [("", f"Doubted: it looks like {fitted.taught.names[n]}") for n in favoured[chosen]]
        places = _places(pictures, _on_map(pictures, labelled, chosen), looks)
        marks.append(Marks("suspects", _caption("Labels worth rechecking", places, count), places))
    if suggested:
        x, y = reproject(
            suggested.x[:_MOST_MARKS], suggested.y[:_MOST_MARKS], suggested.crs, grid.crs
        )
        places = _places(
            pictures, np.array(to_pixels(grid, x, y)), [("", "Worth labelling next")] * len(x)
        )
        caption = _caption("Places worth labelling next", places, len(suggested.x))
        marks.append(Marks("suggestions", caption, places))
    return pictures._replace(marks=marks)


def _one_of_each(labelled: TrainingSet, among: np.ndarray) -> tuple[np.ndarray, int]:
    """A pixel of each group, or of evenly spread groups where they are too many, and their count."""
    groups = labelled.pixels.groups[among]
    pixels = np.full(groups.max(initial=0) + 1, -1)
    pixels[groups] = among
    pixels = pixels[pixels >= 0]
    spread = np.linspace(0, len(pixels) - 1, min(len(pixels), _MOST_MARKS))
    return pixels[spread.round().astype(int)], len(pixels)


def _on_map(pictures: Pictures, labelled: TrainingSet, chosen: np.ndarray) -> np.ndarray:
    """The rows and columns of these training pixels in the map, which may be a mosaic."""
    assert pictures.grid
    places, scenes = np.zeros((2, len(chosen))), labelled.scenes[chosen]
    for number in {*scenes.tolist()}:
        grid, own = labelled.grids[number], scenes == number
        rows, columns = np.add(np.divmod(labelled.pixels.positions[chosen[own]], grid.width), 0.5)
        same = grid == pictures.grid
        places[:, own] = (
            (rows, columns) if same else between_grids(grid, pictures.grid, rows, columns)
        )
    return places


def _places(
    pictures: Pictures, points: np.ndarray, looks: Sequence[tuple[str, str]]
) -> list[tuple[float, float, str, str]]:
    sides = np.multiply(pictures.codes.shape, pictures.step)
    down, across = (100 * points / sides[:, None]).round(3).tolist()
    found = zip(across, down, looks, strict=True)
    return [(x, y, *look) for x, y, look in found if 0 <= x <= 100 and 0 <= y <= 100]


def _caption(title: str, places: Sequence[object], count: int) -> str:
    some = f"{len(places):,} of " * (len(places) < count)
    return f"{title} ({some}{count:,})"
