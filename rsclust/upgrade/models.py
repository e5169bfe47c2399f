"""What the models of earlier releases ask of their inputs, and their recode tables."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rsclust.core.bands import SENTINEL2_MEANINGS
from rsclust.model.file import model_id
from rsclust.model.model import Model
from rsclust.model.recoding import Entry
from rsclust.scenes.request import Request
from rsclust.settings.reading import Reading


def request_of(model: Model, reading: Reading) -> Request:
    """0.1.0 gave any padded band codes Sentinel-2's meanings. On the same files, its names hold."""
    misread = all(b.meaning == SENTINEL2_MEANINGS.get(b.name, "") for b in model.recipe.bands)
    return replace(model.recipe.request(reading), by_name=misread)


def recoloured(model: Model, colours: Mapping[int, str]) -> Model:
    classes = (replace(c, colour=colours.get(c.code, c.colour)) for c in model.legend.classes)
    return replace(model, legend=replace(model.legend, classes=tuple(classes)))


def released_table(
    rows: Sequence[Entry], models: set[str], colours: Mapping[int, str], model: Model
) -> list[Entry] | None:
    """0.1.0 had other default `colours`, and so other ids. Gives the rows without those colours,
    if their `models` are this very fit in them."""
    if models != {model_id(recoloured(model, colours))}:
        return None
    return [
        row._replace(colour=None) if row.colour == colours.get(row.code) else row for row in rows
    ]
