"""The commands that make a map: one for each method, and `apply`."""

from typing import TYPE_CHECKING

from rsclust.cli.command import Call, Command, paths
from rsclust.core.methods import METHODS, Method
from rsclust.core.settings import Execution, Features, Layers, Output, Reading, Sampling, Settings

if TYPE_CHECKING:
    from rsclust.pipeline.runs import Delivery

INPUTS = paths("inputs", "INPUT...", many=True)


def _delivery(call: Call) -> "Delivery":
    from rsclust.pipeline.runs import Delivery

    groups = call.settings(Output), call.settings(Layers), call.settings(Execution)
    return Delivery(*groups, call.progress, call.command_line, call.config_files)


def method_command(method: type[Method]) -> Command:
    def run(call: Call) -> None:
        settings = call.settings(method)
        shared = call.settings(Reading), call.settings(Features), call.settings(Sampling)

        from rsclust.pipeline.fitting import FitOptions
        from rsclust.pipeline.runs import classify
        from rsclust.report.terminal import run_summary

        report = classify(list(call["inputs"]), FitOptions(settings, *shared), _delivery(call))
        call.show(report, run_summary, report.notes)

    sections: dict[str, list[type[Settings]]] = {
        "Method": [method, Sampling],
        "Input": [Reading],
        "Features": [Features],
        "Output": [Output, Layers],
        "Running": [Execution],
    }
    return Command(method.command, run, [INPUTS], sections, method.__doc__)


def apply(call: Call) -> None:
    """Label other imagery with a saved model.

    \b
    Example:
      rsclust apply map.model.json june.tif -o june_map.tif
    """
    from rsclust.pipeline import runs
    from rsclust.report.terminal import run_summary

    report = runs.apply(
        call["model"], list(call["inputs"]), call.settings(Reading), _delivery(call)
    )
    call.show(report, run_summary, report.notes)


COMMANDS = [
    *map(method_command, METHODS.values()),
    Command(
        "apply",
        apply,
        [paths("model", "MODEL"), INPUTS],
        {"Input": [Reading], "Output": [Output, Layers], "Running": [Execution]},
    ),
]
