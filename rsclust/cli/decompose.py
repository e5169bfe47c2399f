"""The `decompose` command."""

from rsclust.cli.classify import INPUTS
from rsclust.cli.command import Call, Command
from rsclust.core.settings import Decomposition, Execution, Output, Reading


def decompose(call: Call) -> None:
    """Write the Pauli, H/A/alpha or Freeman-Durden bands of a PolSAR scene.

    \b
    Example:
      rsclust decompose T3/ --method h-a-alpha -o halpha.tif
    """
    from rsclust.pipeline import decomposing
    from rsclust.report.terminal import description_text

    settings = call.settings(Reading), call.settings(Decomposition), call.settings(Output)
    if call["out_dir"]:
        from rsclust.pipeline.batch import commands as batches

        call.show_batch(batches.decompose(call["inputs"], *settings, call.job()))
        return
    written = decomposing.decompose(call["inputs"], *settings, call.job())
    call.show(written, lambda written: description_text(written | {"notes": []}), written["notes"])


COMMANDS = [
    Command(
        "decompose",
        decompose,
        [INPUTS],
        {"Method": [Decomposition], "Input": [Reading], "Output": [Output], "Running": [Execution]},
    )
]
