"""Click options made from settings classes, and the `--config` file whose values stand in for them."""

import typing
from collections.abc import Iterator, Mapping
from types import NoneType, UnionType
from typing import Annotated, Any, Literal

import click
import msgspec

from rsclust.core.errors import ConfigError, OptionError
from rsclust.core.limits import MAX_METADATA_BYTES
from rsclust.core.paths import with_home
from rsclust.core.text_files import read_text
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
            if default is msgspec.NODEFAULT or about.needed:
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
        raise OptionError(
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


def read_config(
    context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]
) -> str | None:
    """Make the running command's table its defaults, so that flags still win."""
    path: str | None = only(context, parameter, paths)
    if path is None or context.resilient_parsing:
        return path
    import tomllib

    path = with_home(path)
    try:
        tables = tomllib.loads(read_text(path, MAX_METADATA_BYTES))
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML ({error}); correct that line.") from None
    commands = getattr(context.find_root().command, "commands", {})
    running = str(context.command.name)
    if isinstance(own := tables.get(running), dict) and own.get("json") is True:
        context.obj.is_due = True
    for name, table in tables.items():
        if name not in commands or not isinstance(table, dict):
            raise ConfigError(
                f"{path} has {name!r}, which is not a command's table; put options under a "
                f"heading such as [{running}]."
            )
        values = _option_values(path, commands[name], table, context)
        if name == running:
            context.default_map = values
    if running not in tables:
        raise ConfigError(f"{path} has no [{running}] table; add one or leave --config out.")
    return path


def _option_values(
    path: str, command: click.Command, table: Mapping[str, Any], context: click.Context
) -> dict[str, Any]:
    options = {
        flag.lstrip("-"): option
        for option in command.get_params(context)
        if isinstance(option, SettingOption) and option.name != "config"
        for flag in option.opts
    }
    values: dict[str, Any] = {}
    for key, value in table.items():
        option = options.get(key.replace("_", "-").lower())
        if option is None:
            import difflib

            close = difflib.get_close_matches(key, options, 1)
            remedy = (
                f"did you mean {close[0]!r}?" if close else f"see rsclust {command.name} --help."
            )
            raise ConfigError(f"{path} has the unknown key {key!r} in [{command.name}]; {remedy}")
        if option.name in values:
            raise ConfigError(f"{path} sets {option.opts[-1]} twice in [{command.name}]; keep one.")
        items = value if option.several and isinstance(value, list) and value else [value]
        if None in (converted := [_converted(item, option.kinds) for item in items]):
            wanted = " or ".join(_KIND_NAMES.get(kind, repr(kind)) for kind in option.kinds)
            raise ConfigError(f"{path} sets {key} to {value!r} in [{command.name}]; give {wanted}.")
        if any("\0" in str(item) for item in converted):
            raise ConfigError(f"{path} has a null character in {key}; remove it.")
        values[str(option.name)] = converted if option.multiple else converted[0]
    return values


_KIND_NAMES = {bool: "true or false", int: "a whole number", float: "a number", str: "text"}


def _converted(value: Any, kinds: tuple[Any, ...]) -> Any:
    """The value if its type fits, else None. click would quietly make 3.7 into 3."""
    if type(value) in kinds or (type(value) in (str, int) and value in kinds):
        return value
    if type(value) is int and float in kinds and abs(value) < 1e300:
        return value
    items = value if isinstance(value, list) else [value]
    if str in kinds and items and all(type(item) in (str, int, float) for item in items):
        return ",".join(map(str, items))
    return None
