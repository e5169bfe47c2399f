"""One call of a command: its settings, and what the front end adds."""

import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from rsclust.core.workers import Progress, no_progress
from rsclust.settings.fields import Role, Settings
from rsclust.settings.methods import MethodList
from rsclust.settings.output import Comparing, Execution, Layers, Output

Group = TypeVar("Group", bound=Settings)


class Caller(NamedTuple):
    """Where progress goes, the command that repeats the call, and a config file that it read."""

    progress: Progress = no_progress
    command: str = ""
    config: str | None = None


class Job:
    """`job[Reading]` gives that group. One that is not `wanted` is an error, not ignored."""

    def __init__(
        self, given: Sequence[Settings | Caller], wanted: Iterable[type[Settings]]
    ) -> None:
        kinds: list[type[Settings]] = list(dict.fromkeys([*wanted, Execution]))
        self.caller = next((item for item in given if isinstance(item, Caller)), None)
        self.given = {type(item): item for item in given if not isinstance(item, Caller)}
        if unwanted := [kind.__name__ for kind in self.given if kind not in kinds]:
            names = ", ".join(kind.__name__ for kind in kinds)
            raise TypeError(f"{unwanted[0]} is of no use here; give any of {names}")
        if len(self.given) + bool(self.caller) < len(given):
            raise TypeError("each kind of settings can be given once")
        self.progress, self.command, self._config = self.caller or Caller()
        self.groups = [self.given.get(kind) or kind() for kind in kinds]
        # A cluster's workers run in other folders.
        if self[Output].out_dir or self[Output].scheduler:
            self.groups = [_with_absolute_paths(group) for group in self.groups]

    def __getitem__(self, kind: type[Group]) -> Group:
        return next((group for group in self.groups if isinstance(group, kind)), None) or kind()

    def change(self, kind: type[Settings], **values: Any) -> None:
        self.groups = [g.changed(**values) if isinstance(g, kind) else g for g in self.groups]

    def adding(self, *groups: Settings) -> "Job":
        """A job within this one, such as one of several methods."""
        given = [*groups, *(g for g in self.groups if not isinstance(g, Comparing | MethodList))]
        return Job([*given, *filter(None, [self.caller])], map(type, given))

    def recorded(self) -> dict[str, object]:
        """The settings that decide a result, as a report shows them."""
        groups = (
            group for group in self.groups if not isinstance(group, Output | Layers | Execution)
        )
        return {name: value for group in groups for name, value in group.as_dict().items()}

    @property
    def outputs(self) -> list[str]:
        """The files that the settings name to be written."""
        named = (pair for group in self.groups for pair in group.files(Role.OUTPUT).items())
        return [paths[0] for name, paths in named if name != "out_dir"]

    @property
    def overwrite(self) -> bool:
        return any(getattr(group, "overwrite", False) for group in self.groups)

    @property
    def inputs(self) -> list[str]:
        """The files that the settings name, which no output may replace."""
        named = (pair for group in self.groups for pair in group.files(Role.INPUT).items())
        paths = [p for name, own in named for p in own if not (name == "legend" and self._makes(p))]
        return [*paths, self._config] if self._config else paths

    def _makes(self, path: str) -> bool:
        """Whether a file goes by the name of this job's map, or lies in its folder. A legend may."""
        output, real = self[Output], os.path.realpath
        if output.out_dir:
            return (real(path) + os.sep).startswith(real(output.out_dir) + os.sep)
        stem = os.path.splitext(real(output.output or ""))[0]
        return bool(output.output) and real(path).startswith(stem + ".")


def _with_absolute_paths(group: Settings) -> Settings:
    def absolute(name: str, path: str) -> str:
        return os.path.abspath(path) if os.path.exists(path.partition("::")[0]) else path

    return group.with_inputs(absolute)
