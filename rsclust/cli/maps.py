"""The commands that work on a finished class raster."""

from rsclust.cli.command import Call, Command, paths
from rsclust.core.settings import (
    Area,
    Assessing,
    Execution,
    Output,
    Recoding,
    SampleDesign,
    Smoothing,
)

MAP = paths("map", "MAP")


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
    from rsclust.pipeline.editing import edit_map, recoder
    from rsclust.report.terminal import edit_summary

    editor = recoder(call.settings(Recoding))
    report = edit_map(call["map"], editor, call.settings(Output), call.job(call["table"]))
    call.show(report, edit_summary, report.notes)


def smooth(call: Call) -> None:
    """Clean a class raster with a majority filter and a sieve.

    \b
    Example:
      rsclust smooth cover.tif --majority 3 --sieve 10 -o final.tif
    """
    from rsclust.pipeline.editing import edit_map, smoother
    from rsclust.report.terminal import edit_summary

    report = edit_map(
        call["map"], smoother(call.settings(Smoothing)), call.settings(Output), call.job()
    )
    call.show(report, edit_summary, report.notes)


COMMANDS = [
    Command(
        "recode",
        recode,
        [MAP],
        {"Recoding": [Recoding], "Output": [Output], "Running": [Execution]},
    ),
    Command(
        "smooth",
        smooth,
        [MAP],
        {"Smoothing": [Smoothing], "Output": [Output], "Running": [Execution]},
    ),
    Command("sample", sample, [MAP], {"Sample": [SampleDesign], "Running": [Execution]}),
    Command("assess", assess, [MAP], {"Assessment": [Assessing, Area], "Running": [Execution]}),
]
