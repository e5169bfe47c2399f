"""The program's commands and options, as commands.json describes them."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple, Sequence

# What each word of a usage line is called in a dialog, and what it holds.
_ARGUMENTS = {
    "INPUT": ("Imagery: one raster, or several in band order", ("raster", "product")),
    "MAP": ("Class map", ("raster", "folder")),
    "BEFORE": ("The earlier map or image", ("raster", "product")),
    "AFTER": ("The later map or image", ("raster", "product")),
    "PATH": ("Rasters to describe", ("raster", "product")),
    "MODEL": ("A saved model, such as map.model.json", ()),
}


class Option(NamedTuple):
    """An option of a command or, without a `flag`, an argument.

    An argument may take `several` paths, and an option that `repeats` is given once for each.
    """

    name: str
    help: str
    kind: str
    flag: str = ""
    default: Any = None
    required: bool = False
    basic: bool = False
    several: bool = False
    repeats: bool = False
    holds: Sequence[str] = ()
    field_of: Sequence[str] = ()
    choices: Sequence[str] = ()
    limits: Sequence[float | None] = (None, None)

    @property
    def key(self) -> str:
        return self.name.rstrip("_").upper()


class Command(NamedTuple):
    """`records` are the endings of the files beside a map, by the name of their result."""

    name: str
    title: str
    help: str
    job: str
    options: list[Option]
    records: dict[str, str]


def _argument(usage: str) -> Option:
    name = usage.rstrip(".")
    text, holds = _ARGUMENTS[name]
    return Option(
        name.lower(), text, "input", required=True, basic=True, several=name != usage, holds=holds
    )


def _in_dialog_order(options: list[Option]) -> list[Option]:
    """What is required comes first, and a field's picker follows the layer that it lists."""
    ordered = []
    for option in sorted(options, key=lambda option: not option.required):
        if not option.field_of:
            ordered += [option, *(o for o in options if _layer_of(o, options) is option)]
    return [o._replace(field_of=[_layer_of(o, options).name]) if o.field_of else o for o in ordered]


def _layer_of(field: Option, options: list[Option]) -> Option | None:
    layers = [option for name in field.field_of for option in options if option.name == name]
    return max(layers, key=lambda layer: layer.basic, default=None)


def read_commands() -> list[Command]:
    table = json.loads(Path(__file__).with_name("commands.json").read_text(encoding="utf-8"))
    commands = []
    for name, about in table["commands"].items():
        options = [Option(**one) for group in about["groups"] for one in table["groups"][group]]
        options = [o._replace(required=True) if o.name in about["needs"] else o for o in options]
        options = [o._replace(basic=False) if o.name in about["rare"] else o for o in options]
        options = [*map(_argument, about["arguments"]), *_in_dialog_order(options)]
        texts = about["title"], about["help"], about["job"]
        commands.append(Command(name, *texts, options, about["records"]))
    return commands
