"""Write commands.md from the commands' help: `python docs/make_commands.py`."""

import textwrap
from collections import Counter, defaultdict
from pathlib import Path
from typing import NamedTuple

import click

from rsclust.cli.main import rsclust

PAGE = Path(__file__).with_name("commands.md")
SHARED_FROM = 6  # An option of this many commands is described once.

INTRODUCTION = """\
# Commands

<!-- Written by docs/make_commands.py from the help. Edit that script or the help, not this page. -->

{index}

[Shared options](#shared-options) are described once, at the end. `rsclust COMMAND --help` says which
of them a command takes, and gives examples.

## Shell completion

Commands, options and their choices complete with Tab once this is in your shell's start-up file:

| Shell | File | Line |
|---|---|---|
| Bash 4.4 or later | `~/.bashrc` | `eval "$(_RSCLUST_COMPLETE=bash_source rsclust)"` |
| Zsh | `~/.zshrc` | `eval "$(_RSCLUST_COMPLETE=zsh_source rsclust)"` |
| Fish | `~/.config/fish/config.fish` | `_RSCLUST_COMPLETE=fish_source rsclust \\| source` |"""


class Option(NamedTuple):
    flag: str
    usage: str
    meaning: str


def options_of(context: click.Context) -> dict[Option, str]:
    """A command's options, each with the heading that its help lists it under."""
    return {
        Option(max(parameter.opts, key=len), *record): getattr(parameter, "section", "Running")
        for parameter in context.command.get_params(context)
        if isinstance(parameter, click.Option) and (record := parameter.get_help_record(context))
    }


def listing(options: list[Option]) -> str:
    return "\n".join(f"- `{option.usage}` {' '.join(option.meaning.split())}" for option in options)


def command_section(context: click.Context, shared: dict[str, list[Option]]) -> list[str]:
    command, options = context.command, options_of(context)
    summary = command.get_short_help_str(200)
    usage = " ".join(["rsclust", command.name, *command.collect_usage_pieces(context)[1:]])
    parts = [f"## {command.name}", f"`{usage}`: {summary[0].lower()}{summary[1:]}"]
    if own := [o for o in options if not any(o in group for group in shared.values())]:
        parts.append(listing(own))
    return parts


def page() -> str:
    root = click.Context(rsclust, **rsclust.context_settings)
    contexts = [click.Context(command, root) for command in rsclust.commands.values()]
    uses = Counter(option for context in contexts for option in options_of(context))
    shared = defaultdict(list)
    for context in contexts:
        for option, heading in options_of(context).items():
            if uses.pop(option, 0) >= SHARED_FROM:
                shared[heading].append(option)
    index = ", ".join(f"[`{name}`](#{name})" for name in rsclust.commands)
    parts = [INTRODUCTION.format(index=textwrap.fill(index, 110, break_on_hyphens=False))]
    for context in contexts:
        parts += command_section(context, shared)
    parts.append("## Shared options")
    for heading, group in shared.items():
        parts += [f"### {heading} options", listing(group)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
