"""The commands that make a map: one for each method, and `apply`."""

from typing import TYPE_CHECKING

from rsclust.cli.command import Call, Command, paths
from rsclust.core.methods import METHODS, Method
from rsclust.core.settings import (
    Execution,
    Features,
    Labels,
    Layers,
    Neighbourhood,
    Output,
    Reading,
    Reference,
    Sampling,
    Settings,
)

if TYPE_CHECKING:
    from rsclust.report.run import RunReport

INPUTS = paths("inputs", "INPUT...", many=True)


def _show(call: Call, report: "RunReport") -> None:
    from rsclust.report.accuracy_text import statement_text
    from rsclust.report.terminal import run_summary

    def text(report: "RunReport") -> str:
        return run_summary(report) + (
            f"\n\n{statement_text(report.accuracy)}" if report.accuracy else ""
        )

    call.show(report, text, report.notes + (report.accuracy.notes if report.accuracy else []))


def method_command(method: type[Method]) -> Command:
    def run(call: Call) -> None:
        settings = call.settings(method), call.settings(Reading), call.settings(Features)
        shared = call.settings(Sampling), call.settings(Labels)

        from rsclust.pipeline.fitting import FitOptions

        options, output = FitOptions(*settings, *shared), call.settings(Output)
        arguments = call["inputs"], options, output, call.settings(Layers), call.job()
        if output.out_dir:
            from rsclust.pipeline.batch import commands as batches

            call.show_batch(batches.classify(*arguments))
        else:
            from rsclust.pipeline import runs

            _show(call, runs.classify(*arguments))

    sections: dict[str, list[type[Settings]]] = {
        "Method": [method, Sampling],
        "Input": [Reading],
        "Features": [Neighbourhood if method.polarimetric else Features],
        "Labels": [Labels],
        "Output": [Output, Layers],
        "Running": [Execution],
    }
    return Command(method.command, run, [INPUTS], sections, method.__doc__)


def apply(call: Call) -> None:
    """Label other imagery with a saved model.

    \b
    Examples:
      rsclust apply map.model.json june.tif -o june_map.tif
      rsclust apply maps/model.json june/ --out-dir maps_june/ --resume
    """
    settings, output = (call.settings(Reading), call.settings(Reference)), call.settings(Output)
    arguments = call["model"], call["inputs"], *settings, output, call.settings(Layers), call.job()
    if output.out_dir:
        from rsclust.pipeline.batch import commands as batches

        call.show_batch(batches.apply(*arguments))
    else:
        from rsclust.pipeline import runs

        _show(call, runs.apply(*arguments))


COMMANDS = [
    *map(method_command, METHODS.values()),
    Command(
        "apply",
        apply,
        [paths("model", "MODEL"), INPUTS],
        {
            "Input": [Reading],
            "Labels": [Reference],
            "Output": [Output, Layers],
            "Running": [Execution],
        },
    ),
]
