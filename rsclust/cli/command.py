"""The shape that every command shares: options from settings, sectioned help, one way to print."""

import logging
import shlex
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from rsclust.cli.config import read_config
from rsclust.cli.options import Group, SettingOption, options_of, settings_from
from rsclust.core.privacy import without_secrets
from rsclust.core.settings import Execution, Settings

if TYPE_CHECKING:
    from rsclust.pipeline.job import Job
    from rsclust.report.batch import BatchReport


class Call:
    """One use of a command: its parsed values, and the terminal that it reports to."""

    def __init__(self, context: click.Context) -> None:
        self._context = context
        self._bar: Any = None
        self._stage = ""
        self.watched = sys.stderr.isatty() and not self["quiet"]

    def __getitem__(self, name: str) -> Any:
        return self._context.params[name]

    def settings(self, group: type[Group]) -> Group:
        return settings_from(group, self._context.params)

    def job(self, *other_inputs: str) -> "Job":
        from rsclust.pipeline.job import Job

        read = (*other_inputs, *filter(None, [self["config"]]))
        return Job(self.settings(Execution), self.progress, self.command_line, read)

    @property
    def command_line(self) -> str:
        """The line that repeats this run, with the config file's values spelled out."""
        words = ["rsclust", str(self._context.command.name)]
        for parameter in self._context.command.get_params(self._context):
            name = str(parameter.name)
            value, source = self._context.params.get(name), self._context.get_parameter_source(name)
            if isinstance(parameter, click.Argument):
                words += value if isinstance(value, tuple) else [str(value)]
            elif source is not ParameterSource.DEFAULT and name != "config" and value is not None:
                flag = parameter.opts[0]
                words += [] if value is False else [flag] if value is True else [flag, str(value)]
        return shlex.join(map(without_secrets, words))

    def progress(self, stage: str, done: int, total: int) -> None:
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

    def show(self, record: Any, text: Callable[[Any], str], notes: Sequence[str] = ()) -> None:
        """Print the result to stdout and its notes to stderr."""
        from rsclust.report.run import as_json
        from rsclust.report.terminal import printable

        self.close()
        if self["json"]:
            click.echo(as_json(record), nl=False)
        elif not self["quiet"]:
            click.echo(text(record))
        for note in () if self["quiet"] else notes:
            click.echo(f"Note: {printable(note)}", err=True)

    def show_batch(self, report: "BatchReport") -> None:
        """Failures are printed even under --quiet, each on a line, and make the exit status 1."""
        from rsclust.report.batch import batch_summary

        self.show(
            report, batch_summary, report.notes + (report.accuracy.notes if report.accuracy else [])
        )
        failures = [f"{tile.output} failed: {tile.error}" for tile in report.failed]
        for message in filter(None, [*failures, report.error]):
            click.echo(f"Error: {' '.join(message.split())}", err=True)
        if failures or report.error:
            self._context.exit(1)


class Command(click.Command):
    """A command whose options are built only when it is used, which keeps `--help` quick.

    `sections` maps each heading of the help to the settings that are listed under it.
    """

    def __init__(
        self,
        name: str,
        run: Callable[[Call], None],
        arguments: Sequence[click.Argument],
        sections: Mapping[str, Sequence[type[Settings]]],
        help_text: str | None = None,
    ) -> None:
        super().__init__(name, help=help_text or run.__doc__, no_args_is_help=True)
        self._run, self._arguments, self._sections = run, arguments, sections

    @cached_property
    def _parameters(self) -> list[click.Parameter]:
        options = [
            option
            for section, groups in self._sections.items()
            for group in groups
            for option in options_of(group, section)
        ]
        return [
            *self._arguments,
            *options,
            SettingOption(
                ["--config"],
                type=click.Path(readable=False),
                is_eager=True,
                callback=read_config,
                help="TOML file with a table a command and option names as keys; flags win.",
            ),
            SettingOption(["--json"], is_flag=True, help="Print the result as one JSON document."),
            SettingOption(["-q", "--quiet"], is_flag=True, help="Print nothing on success."),
        ]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        self.params = self._parameters
        return super().get_params(ctx)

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
        handler = logging.StreamHandler()
        # A log or a script gets one sentence on failure, so only a person is told of delays.
        if call.watched:
            log.addHandler(handler)
            log.setLevel(logging.INFO)
        try:
            self._run(call)
        finally:
            call.close()
            log.removeHandler(handler)


def paths(name: str, metavar: str, many: bool = False) -> click.Argument:
    """A required argument that GDAL interprets, so it need not be a file on disk."""
    kind = click.Path(readable=False)
    return click.Argument(
        [name], metavar=metavar, nargs=-1 if many else 1, required=True, type=kind
    )
