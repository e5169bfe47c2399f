"""Reading older batch folders. Those of 0.1.0 have reports without a memo, and other fingerprints."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from rsclust.core.urls import is_remote
from rsclust.formats.vector.digests import content_digest, digest, fingerprint
from rsclust.formats.vector.tables import split_layer
from rsclust.readers.source import Source
from rsclust.report.batch import TileRecord
from rsclust.settings.fitting import Reference
from rsclust.settings.job import Job
from rsclust.settings.output import Layers, Output
from rsclust.settings.reading import Normalizing, Reading

_RECORDS = "model.json classes.csv suspects.gpkg confusion.csv report.html report.json"
_READING = (
    "aoi aoi_crs bands nodata band_names resolution composite keep mask_snow cloud_buffer offset "
    "matrix looks"
)
_REFERENCE = "encoding class_field reference_field labels_crs match"


def released_files(folder: Path, mosaics: Sequence[str]) -> list[str]:
    """What was written besides the tiles. A killed run lists no mosaics."""
    return [*_RECORDS.split(), *(mosaics or (path.name for path in folder.glob("mosaic*.vrt")))]


def released_fit(settings: dict[str, Any]) -> dict[str, Any]:
    """A report's settings, as `--resume` now compares them."""
    fit = dict(settings) if "seed" in settings else {}
    for name in ("training", "start"):
        if (path := fit.get(name)) and os.path.exists(split_layer(path)[0]):
            fit[name] = content_digest(path)
        elif path:
            del fit[name]
    if fit.get("filter") == "boxcar":  # It was the default, so it may not have been given.
        del fit["filter"]
    return fit


def kind_of_uncoded(note: str, tile: TileRecord) -> str:
    """Up to 0.2.0 notes had no codes. Those that differ only in name and figures are of one kind."""
    return re.sub(r"[\d.,]+", "", note.replace(tile.name or tile.input, ""))


def is_released_and_unchanged(
    tile: TileRecord, source: Source, neighbours: Iterable[Source], options: str, job: Job
) -> bool:
    """Whether 0.1.0, whose records have no `name`, made the tile of these files with this job."""
    if tile.name:
        return False
    theirs = [fingerprint(_paths(neighbour)) for neighbour in neighbours]
    salt = f"{_reading_options(job) or options} {job[Output].cog} {theirs}"
    return tile.fingerprint == fingerprint([*_paths(source), *tile.files], salt)


def _reading_options(job: Job) -> str | None:
    """What stood for the options of a command that reads imagery."""
    reading, reference, kinds = job[Reading], job[Reference], set(map(type, job.groups))
    newer = job[Normalizing].normalize_to or reading.no_fill_search or reading.exclude
    if Reading not in kinds or newer:
        return None
    values = reading.as_dict() | reference.as_dict() | {"match": None}
    values |= {"nodata": reading.stored_nodata, "cloud_buffer": reading.cloud_buffer or 0}
    groups = [{key: values[key] for key in names.split()} for names in (_READING, _REFERENCE)]
    shown = [*groups, job[Layers].as_dict()] if Layers in kinds else groups[:1]
    named = (
        path for path in (reading.aoi, reading.mask, reference.reference) if isinstance(path, str)
    )
    return fingerprint([split_layer(path)[0] for path in named if not is_remote(path)], repr(shown))


def _paths(source: Source) -> Sequence[str]:
    """A product stood as its folder or its metadata."""
    metadata = [path for path in source.paths if "_MTL." in path.upper()]
    return [source.place] if os.path.isdir(source.place) else metadata[:1] or source.paths


def unpooled_identity(settings: dict[str, Any]) -> str:
    """That of a batch of `change` by 0.2.0, which fitted each pair alone and read no neighbours."""
    return digest((settings["method"], settings["window"], settings["threshold"]))
