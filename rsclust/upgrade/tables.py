"""The recode tables of 0.1.0, whose default colours and so whose model ids were others."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from rsclust.model.file import model_id
from rsclust.model.model import Model
from rsclust.model.recoding import Entry


def recoloured(model: Model, colours: Mapping[int, str]) -> Model:
    classes = (replace(c, colour=colours.get(c.code, c.colour)) for c in model.legend.classes)
    return replace(model, legend=replace(model.legend, classes=tuple(classes)))


def released_table(
    rows: Sequence[Entry], models: set[str], colours: Mapping[int, str], model: Model
) -> list[Entry] | None:
    """The rows without those default `colours`, if their `models` are this very fit in them."""
    if models != {model_id(recoloured(model, colours))}:
        return None
    return [
        row._replace(colour=None) if row.colour == colours.get(row.code) else row for row in rows
    ]
