"""The shape that every command shares: options from settings, sectioned help, one way to print."""

import logging
import sys
from functools import cached_property
from typing import Any

import click
from click.core import ParameterSource

from rsclust import api
from rsclust.cli.options import SettingOption, options_of, read_config
from rsclust.core.errors import Note, as_failure, as_note, is_warning
from rsclust.core.system import shell_line
from rsclust.core.wording import without_secrets
from rsclust.operations import COMMANDS, Command, Sections
from rsclust.settings.fields import Settings
from rsclust.settings.job import Caller
from rsclust.settings.output import Execution


class Call(logging.Handler):
    """One use of a command: its parsed values, and the terminal that it reports to."""

    def __init__(self, context: click.Context) -> None:
        super().__init__()
        self._context, self.command = context, str(context.command.name)
        self._held: list[Note] = []
        self._bar: Any = None
        self._stage = ""
        self._last_line = ""
        self.watched = sys.stderr.isatty() and not (self["quiet"] or self["progress"])

    def __getitem__(self, name: str) -> Any:
        return self._context.params[name]

    @property
    def arguments(self) -> list[Any]:
        return [self[_name_of(usage)] for usage in COMMANDS[self.command].arguments]

    @property
    def settings(self) -> list[Settings | Caller]:
        groups: list[type[Settings]] = [*COMMANDS[self.command].groups, Execution]
        caller = Caller(self.progress, self.command_line, self["config"])
        return [*map(self._filled, groups), caller]

    def _filled(self, group: type[Settings]) -> Settings:
        values = self._context.params
        return group(**{name: values[name] for name in group.__struct_fields__ if name in values})

    @property
    def command_line(self) -> str:
        """The line that repeats this run, with the config file's values spelled out."""
        words = ["rsclust", self.command]
        for parameter in self._context.command.get_params(self._context):
            name = str(parameter.name)
            value, source = self._context.params.get(name), self._context.get_parameter_source(name)
            if isinstance(parameter, click.Argument):
                words += value if isinstance(value, tuple) else [str(value)]
            elif source is not ParameterSource.DEFAULT and name != "config" and value is not None:
                if value is True:
                    words.append(parameter.opts[0])
                elif value is not False:
                    for item in value if isinstance(value, tuple) else [value]:
                        words += [parameter.opts[0], str(item)]
        return shell_line(map(without_secrets, words))

    def progress(self, stage: str, done: int, total: int) -> None:
        if self["progress"]:
            line = f"Progress: {stage} {100 * done // max(total, 1)}%"
            if line != self._last_line:
                click.echo(line, err=True)
            self._last_line = line
        if not self.watched:
            return
        if self._bar is None or stage != self._stage or done == 0:
            from tqdm import tqdm

            self.close()
            layout = "{desc:<10} {percentage:3.0f}% |{bar}| {elapsed}<{remaining}"
            self._bar = tqdm(desc=stage, total=total, leave=False, bar_format=layout, delay=0.1)
            self._stage = stage
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()

    def show(self, result: object) -> None:
        """Print the result to stdout and its notes to stderr. --quiet spares warnings and failures."""
        from rsclust.report.results import as_json, failures_of, notes_of, text_of
        from rsclust.report.text import printable

        self.close()
        if self["json"]:
            self._context.obj.send(as_json(result, self._held))
        elif not self["quiet"]:
            click.echo(text_of(result))
        for note in [*notes_of(result), *(() if self.watched else self._held)]:
            if is_warning(note):
                click.echo(f"Warning: {printable(note)}", err=True)
            elif not self["quiet"]:
                click.echo(f"Note: {printable(note)}", err=True)
        failures = failures_of(result)
        for message in failures:
            click.echo(f"Error: {printable(message)}", err=True)
        if failures:
            self._context.exit(1)

    def emit(self, record: logging.LogRecord) -> None:
        """A person is told of a delay at once. A log, which gets one sentence on failure, waits."""
        self._held.append(notice := as_note(record.msg))
        if self.watched:
            click.echo(notice, err=True)


class ListedCommand(click.Command):
    """A command whose options are built only when it is used, which keeps `--help` quick."""

    def __init__(self, listed: Command) -> None:
        super().__init__(listed.name, help=listed.help, no_args_is_help=True)
        self._listed = listed

    @cached_property
    def _parameters(self) -> list[click.Parameter]:
        sections: Sections = {**self._listed.sections, "Running": [Execution]}
        options = [
            option
            for section, groups in sections.items()
            for group in groups
            for option in options_of(group, section)
        ]
        return [
            *map(_argument, self._listed.arguments),
            *options,
            SettingOption(
                ["--config"],
                type=click.Path(readable=False),
                is_eager=True,
                multiple=True,
                callback=read_config,
                help="TOML file with a table a command and option names as keys; flags win.",
            ),
            SettingOption(["--json"], is_flag=True, help="Print the result as one JSON document."),
            SettingOption(["-q", "--quiet"], is_flag=True, help="Print only warnings and errors."),
            SettingOption(
                ["--progress"],
                is_flag=True,
                help="Print lines such as 'Progress: Writing 40%' to stderr, for other programs.",
            ),
        ]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        self.params = self._parameters
        return super().get_params(ctx)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.UsageError as error:
            if "extra argument" in error.message and "--reference" in str(self.help):
                raise click.UsageError(f"{error.message}; labels go after --reference.") from None
            raise

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        for parameter in self.get_params(ctx):
            if isinstance(parameter, click.Option) and (record := parameter.get_help_record(ctx)):
                sections.setdefault(getattr(parameter, "section", "Running"), []).append(record)
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)

    def invoke(self, ctx: click.Context) -> None:
        call, log = Call(ctx), logging.getLogger("rsclust")
        ctx.obj.is_due = call["json"]
        log.addHandler(call)
        log.setLevel(logging.INFO)
        try:
            call.show(api.run_command(call.command, call.arguments, call.settings))
        except EOFError as error:  # click would take it for Ctrl-D.
            raise as_failure(error) from error
        finally:
            call.close()
            log.removeHandler(call)


def _name_of(usage: str) -> str:
    return usage.lower().replace("...", "s")


def _argument(usage: str) -> click.Argument:
    """A required argument that GDAL interprets, so it need not be a file on disk."""
    count, kind = -1 if usage.endswith("...") else 1, click.Path(readable=False)
    return click.Argument([_name_of(usage)], metavar=usage, nargs=count, required=True, type=kind)
