"""Click options made from settings classes."""

import typing
from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

import click
import msgspec

from rsclust.core.errors import InputError
from rsclust.core.wording import without_secrets
from rsclust.settings.fields import Names, Option, Settings, fields_of


class SettingOption(click.Option):
    """An option that knows the help section it belongs in, and the Python types it takes."""

    section = "Running"
    kinds: tuple[Any, ...] = (bool,)
    several = False


def options_of(group: type[Settings], section: str) -> Iterator[SettingOption]:
    for field in fields_of(group):
        about, kinds = field.option, _kinds(field.type)
        default = field.default
        if about.several:
            kinds = (str,)
        if about.parse:
            kinds, default = (str,), default and about.text(default)
        flags = sorted([field.flag, *about.aliases], key=lambda flag: flag.startswith("--"))
        arguments: dict[str, Any] = {"help": about.help, "metavar": about.metavar}
        if kinds == (bool,):
            arguments["is_flag"] = True
        else:
            # Left to itself, click keeps the last value of a repeated option and drops the rest.
            gather = _several if about.several else _joined if about.metavar == "LIST" else only
            arguments.update(type=_click_type(kinds, about), multiple=True, callback=gather)
            if default is msgspec.NODEFAULT:
                arguments["required"] = True
            elif default is not None:
                arguments.update(default=[default], show_default=True)
        option = SettingOption([*flags, field.name], **arguments)
        option.section, option.kinds, option.several = section, kinds, about.several
        yield option


def only(context: click.Context, option: click.Parameter, values: tuple[Any, ...]) -> Any:
    """The value of an option that takes one."""
    if len(distinct := list(dict.fromkeys(values))) > 1:
        given = " and ".join(without_secrets(str(value)) for value in distinct)
        raise InputError(
            f"{'/'.join(option.opts)} takes one value, and was given {given}; keep one."
        )
    return distinct[0] if distinct else None


def _several(context: click.Context, option: click.Parameter, paths: Names) -> Names | None:
    return paths or None


def _joined(context: click.Context, option: click.Parameter, parts: tuple[str, ...]) -> str | None:
    return ",".join(parts) if parts else None


def _kinds(annotation: Any) -> tuple[Any, ...]:
    """The plain types and literal values that an annotation allows, None aside."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:
        return _kinds(arguments[0])
    if origin is Literal:
        return arguments
    if origin in (typing.Union, UnionType):
        return tuple(kind for argument in arguments for kind in _kinds(argument))
    return () if annotation is NoneType else (annotation,)


def _click_type(kinds: tuple[Any, ...], about: Option) -> Any:
    words = [kind for kind in kinds if not isinstance(kind, type)]
    if len(words) == len(kinds):
        return click.Choice(words, case_sensitive=False)
    if words:
        return _NumberOrWord(words)
    if about.is_path:
        return click.Path(readable=False)
    return str if str in kinds else kinds[0]


class _NumberOrWord(click.ParamType):  # type: ignore[type-arg]
    def __init__(self, words: list[str]) -> None:
        self.name = "|".join(["integer", *words])
        self._words = words

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if str(value).lower() in self._words:
            return str(value).lower()
        return click.INT.convert(value, param, ctx)
