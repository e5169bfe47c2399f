"""The colours that a label file gives its classes."""

from collections import defaultdict

import numpy as np

from rsclust.core.colours import parse_colour
from rsclust.core.errors import Note, warning
from rsclust.formats.vector.class_fields import COLOUR_FIELDS, Classes
from rsclust.formats.vector.layer import VectorLayer


def with_colours(features: VectorLayer, found: Classes) -> tuple[Classes, list[Note]]:
    """The classes with their colours, and any warning. The field may well tell of something else,
    such as the colour of each roof, so one that is no legend stops nothing."""
    own = features.key_of(found.field)
    key = next((key for key in COLOUR_FIELDS if key in features.fields and key != own), None)
    if key is None:
        return found, []

    def unused(reason: str) -> tuple[Classes, list[Note]]:
        field = f"The field {features.titles[key]} of {features.name}"
        return found, [
            warning(f"{field} does not colour the map, since {reason}.", "colours-unused")
        ]

    cells, colours = features.fields[key], defaultdict[int, set[str]](set)
    filled = np.flatnonzero((cells != "") & (found.keys >= 0))
    pairs = zip(found.keys[filled].tolist(), cells[filled].tolist(), strict=True)
    for position, cell in dict.fromkeys(pairs):
        if (colour := parse_colour(cell)) is None:
            return unused(f"{cell!r} is no colour such as #228b22 or forestgreen")
        colours[position].add(colour)
        if len(colours[position]) > 1:
            entry = found.classes[position]
            return unused(f"class {entry.name or entry.code} has several colours in it")
    classes = [
        c._replace(colour=min(colours[n], default=None)) for n, c in enumerate(found.classes)
    ]
    return found._replace(classes=classes), []
