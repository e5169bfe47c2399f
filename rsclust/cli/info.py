"""The `info` command."""

from rsclust.cli.command import Call, Command, paths
from rsclust.core.settings import Reading


def info(call: Call) -> None:
    """Say how a scene or a model is understood, without classifying.

    Band ranges and the valid share come from a sample.

    \b
    Examples:
      rsclust info scene.tif
      rsclust info map.model.json
    """
    from rsclust.pipeline.describing import describe
    from rsclust.report.terminal import description_text

    call.show(describe(list(call["paths"]), call.settings(Reading)), description_text)


COMMANDS = [Command("info", info, [paths("paths", "PATH...", many=True)], {"Input": [Reading]})]
