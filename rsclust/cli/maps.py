"""The commands that work on a finished class raster."""

from typing import TYPE_CHECKING

from rsclust.cli.command import Call, Command, paths
from rsclust.core.errors import InputError
from rsclust.core.settings import (
    Area,
    Assessing,
    Execution,
    Output,
    Recoding,
    SampleDesign,
    Smoothing,
)

if TYPE_CHECKING:
    from rsclust.pipeline.job import Job

MAP = paths("map", "MAP")
MAPS = paths("maps", "MAP...", many=True)


def assess(call: Call) -> None:
    """State the accuracy and class areas of any class raster.

    Rows of the confusion matrix are map classes, and columns are reference classes.

    \b
    Example:
      rsclust assess map.tif --reference points.gpkg --csv confusion.csv
    """
    from rsclust.pipeline import map_tools
    from rsclust.report.accuracy_text import statement_text

    statement = map_tools.assess(
        call["map"], call.settings(Assessing), call.settings(Area), call.job()
    )
    call.show(statement, statement_text, statement.notes)


def sample(call: Call) -> None:
    """Draw a stratified random sample of points to label.

    Fill in the field `reference` with class codes or names, then give the file to `assess`.

    \b
    Example:
      rsclust sample map.tif -n 500 -o points.gpkg
    """
    from rsclust.pipeline.map_tools import draw_points
    from rsclust.report.terminal import description_text

    drawn = draw_points(call["map"], call.settings(SampleDesign), call.job())
    call.show(drawn, lambda drawn: description_text(drawn | {"notes": []}), drawn["notes"])


def recode(call: Call) -> None:
    """Merge, name and colour classes from a table.

    Every run writes a table to fill in, MAP.classes.csv. Rows with one new_name merge, and the
    new_name "nodata" drops a class.

    \b
    Example:
      rsclust recode map.tif --table map.classes.csv -o cover.tif
    """
    _edit(call, call.settings(Recoding), call.job(call["table"]))


def smooth(call: Call) -> None:
    """Clean a class raster with a majority filter and a sieve.

    \b
    Example:
      rsclust smooth cover.tif --majority 3 --sieve 10 -o final.tif
    """
    _edit(call, call.settings(Smoothing), call.job())


def _edit(call: Call, settings: Recoding | Smoothing, job: "Job") -> None:
    maps, output = call["maps"], call.settings(Output)
    if output.out_dir:
        from rsclust.pipeline.batch import commands as batches

        call.show_batch(batches.edit_maps(maps, settings, output, job))
        return
    if len(maps) > 1:
        raise InputError("-o takes one map; give several to --out-dir.")
    from rsclust.pipeline.editing import edit_map
    from rsclust.report.terminal import edit_summary

    report = edit_map(maps[0], settings, output, job)
    call.show(report, edit_summary, report.notes)


COMMANDS = [
    Command(
        "recode",
        recode,
        [MAPS],
        {"Recoding": [Recoding], "Output": [Output], "Running": [Execution]},
    ),
    Command(
        "smooth",
        smooth,
        [MAPS],
        {"Smoothing": [Smoothing], "Output": [Output], "Running": [Execution]},
    ),
    Command("sample", sample, [MAP], {"Sample": [SampleDesign], "Running": [Execution]}),
    Command("assess", assess, [MAP], {"Assessment": [Assessing, Area], "Running": [Execution]}),
]
