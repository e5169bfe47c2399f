"""`--config`: a TOML file with a table a command, whose values stand in for options."""

from collections.abc import Mapping
from typing import Any

import click

from rsclust.cli.options import SettingOption, only
from rsclust.core.errors import InputError
from rsclust.core.limits import MAX_METADATA_BYTES
from rsclust.core.text_files import read_text


def read_config(
    context: click.Context, parameter: click.Parameter, paths: tuple[str, ...]
) -> str | None:
    """Make the running command's table its defaults, so that flags still win."""
    path: str | None = only(context, parameter, paths)
    if path is None or context.resilient_parsing:
        return path
    import tomllib

    try:
        tables = tomllib.loads(read_text(path, MAX_METADATA_BYTES))
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML ({error}); correct that line.") from None
    commands = getattr(context.find_root().command, "commands", {})
    running = context.command.name
    for name, table in tables.items():
        if name not in commands or not isinstance(table, dict):
            raise InputError(
                f"{path} has {name!r}, which is not a command's table; put options under a "
                f"heading such as [{running}]."
            )
        values = _option_values(path, commands[name], table, context)
        if name == running:
            context.default_map = values
    if running not in tables:
        raise InputError(f"{path} has no [{running}] table; add one or leave --config out.")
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
            raise InputError(f"{path} has the unknown key {key!r} in [{command.name}]; {remedy}")
        if option.name in values:
            raise InputError(f"{path} sets {option.opts[-1]} twice in [{command.name}]; keep one.")
        items = value if option.several and isinstance(value, list) and value else [value]
        if None in (converted := [_converted(item, option.kinds) for item in items]):
            wanted = " or ".join(_KIND_NAMES.get(kind, repr(kind)) for kind in option.kinds)
            raise InputError(f"{path} sets {key} to {value!r} in [{command.name}]; give {wanted}.")
        if any("\0" in str(item) for item in converted):
            raise InputError(f"{path} has a null character in {key}; remove it.")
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
