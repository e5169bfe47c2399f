"""A batch's report as a page."""

from pathlib import Path

from rsclust.report import html
from rsclust.report.accuracy_page import accuracy_headline, accuracy_sections
from rsclust.report.batch import BatchReport, TileRecord
from rsclust.report.change import listed_classes
from rsclust.report.change_page import transition_sections
from rsclust.report.map_page import map_headline, map_section
from rsclust.report.run import Pictures
from rsclust.report.run_page import fit_blocks, model_fit_blocks, separability, training_blocks
from rsclust.report.terminal import hectares, percent

_MOST_TILES = 500


def batch_page(report: BatchReport, pictures: Pictures | None = None) -> str:
    headline = [] if report.transitions else map_headline(report.classes)
    headline += [[f"Tiles {state}", f"{count:,}"] for state, count in report.statuses().items()]
    headline += accuracy_headline(report.accuracy) if report.accuracy else []
    notes = [report.error] if report.error else []
    notes += report.notes + (report.accuracy.notes if report.accuracy else [])
    failures = [f"{Path(tile.input).name}: {tile.error}" for tile in report.failed[:_MOST_TILES]]
    classes = listed_classes(report.classes, bool(report.transitions))
    sections: list[html.Section] = [
        ("Failures", [("notes", failures)]),
        map_section(classes, pictures, report.unmapped_ha, report.left_out),
        *transition_sections(report.transitions),
        ("Notes", [("notes", notes)]),
        *(accuracy_sections(report.accuracy) if report.accuracy else []),
        ("Model fit", model_fit_blocks(None, report.class_shares)),
        ("Training", training_blocks(report.training)),
        ("Tiles", _tiles(report.tiles)),
        ("Least separable pairs", separability(report)),
        ("Fit", fit_blocks(report.fit) if report.fit else []),
        ("Repeat this run", [("command", report.command)]),
    ]
    title = Path(report.folder).name or report.folder
    return html.page(title, f"Batch by {report.method}", headline, sections)


def _tiles(tiles: list[TileRecord]) -> list[html.Element]:
    rows = [["Tile", "Status", "Seconds", "Pixels", "Hectares", "Outliers", "Median distance"]]
    odd_first = sorted(tiles, key=lambda tile: tile.status == "done" and not tile.fits_poorly)
    for tile in odd_first[:_MOST_TILES]:
        area = None if tile.hectares is None else sum(tile.hectares.values())
        sizes = f"{tile.seconds:.2f}", f"{sum(tile.pixels.values()):,}", hectares(area)
        fit = tile.model_fit
        figures = (percent(fit.unfamiliar_share), f"{fit.median_distance:.1f}") if fit else "--"
        status = f"{tile.status}, poor fit" if tile.fits_poorly else tile.status
        rows.append([tile.output, status, *sizes, *figures])
    more = len(tiles) > _MOST_TILES and f"The first {_MOST_TILES} are shown; report.json lists all."
    return [("text", more), html.table(rows)]
