"""A group's fields in a Python user's words, for `help` and the Python reference."""

import re
import textwrap
from inspect import cleandoc
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from rsclust.settings.fields import REQUIRED, Field, Holds, Role, Settings, fields_of

_STATED_DEFAULT = re.compile(r"\s*\[default: (.*)\]$")
_LIMITS = {"ge": "from", "gt": "above", "le": "up to", "lt": "below"}
_WORDS = {int: "whole number", float: "number", bool: "True or False", str: "text"}
_NO_LIMIT = 1e18


def choices_of(kind: Any) -> list[Any]:
    """The members of a union, or the one type."""
    return list(get_args(kind)) if get_origin(kind) in (Union, UnionType) else [kind]


def objects_of(field: Field) -> list[str]:
    """The objects that may stand for the file that a field reads."""
    holds = field.option.holds if Role.INPUT in field.option.role else Holds.NONE
    return ["GeoDataFrame"] * (Holds.VECTOR in holds) + ["DataArray"] * (Holds.RASTER in holds)


def _words(kind: Any, field: Field) -> list[str]:
    origin, parts = get_origin(kind), get_args(kind)
    if origin is Literal:
        return [*map(_literal, parts)]
    if origin is Annotated:
        limits = ((word, getattr(parts[1], key)) for key, word in _LIMITS.items())
        shown = [f"{word} {n:,}" for word, n in limits if n is not None and n < _NO_LIMIT]
        span = " and ".join(shown).replace(
            " and up to", " to" if parts[1].ge is not None else ", up to"
        )
        return [f"{'odd ' * field.option.odd}{_WORDS[parts[0]]} {span}"]
    if origin is tuple:
        return ["list of these" if field.option.several else "list"]
    if kind is str and field.option.is_path:
        return ["path", *objects_of(field)]
    return [] if kind is NoneType else [_WORDS[kind]]


def _literal(value: object) -> str:
    return f'"{value}"' if isinstance(value, str) else str(value)


def _line(field: Field) -> str:
    *others, last = (word for kind in choices_of(field.type) for word in _words(kind, field))
    takes = f"{', '.join(others)} or {last}" if others else last
    text = " ".join(field.option.help.split())
    if stated := _STATED_DEFAULT.search(text):
        text = f"{text[: stated.start()]} Default: {stated[1]}."
    elif field.default is REQUIRED:
        text += " Required."
    elif field.default is not None:
        text += f" Default: {_literal(field.default)}."
    return f"{field.name} ({takes}): {text}"


def docstring_of(group: type[Settings]) -> str:
    """The group's own docstring, then its fields. Help names them as flags, and this as fields."""
    fields = fields_of(group)
    names = {flag: f"`{f.name}`" for f in fields for flag in (f.flag, *f.option.aliases)}

    def named(text: str) -> str:
        return re.sub(r"(?<![\w-])--?[a-z][a-z-]*", lambda f: names.get(f[0], f"`{f[0]}`"), text)

    wrapper = textwrap.TextWrapper(92, " " * 4, " " * 8, break_on_hyphens=False)
    lines = [wrapper.fill(named(_line(field))) for field in fields]
    return "\n".join([named(cleandoc(group.summary)), *["\nArgs:"] * bool(lines), *lines])
