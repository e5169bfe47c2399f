"""Reading the batch folders of 0.1.0, whose reports have no memo and other fingerprints."""

import os
from collections.abc import Sequence
from pathlib import Path

from rsclust.core.urls import is_remote
from rsclust.formats.vector.digests import content_digest, fingerprint
from rsclust.formats.vector.tables import split_layer
from rsclust.readers.source import Source
from rsclust.report.batch import FitState, FolderState, Ledger
from rsclust.run.operation import Operation
from rsclust.run.records import MATRIX, MODEL, PAGE, REPORT, SUSPECTS, TABLE
from rsclust.settings.fitting import Reference
from rsclust.settings.job import Job
from rsclust.settings.output import Layers
from rsclust.settings.reading import Normalizing, Reading

_READING = (
    "aoi aoi_crs bands nodata band_names resolution composite keep mask_snow cloud_buffer offset "
    "matrix looks"
)
_REFERENCE = "encoding class_field reference_field labels_crs match"


def released_memo(ledger: Ledger, folder: Path) -> FolderState:
    fit = dict(ledger.settings) if "seed" in ledger.settings else {}
    for name in ("training", "start"):
        if (path := fit.get(name)) and os.path.exists(split_layer(path)[0]):
            fit[name] = content_digest(path)
        elif path:
            del fit[name]
    if fit.get("filter") == "boxcar":  # It was the default, so it may not have been given.
        del fit["filter"]
    # A killed run lists no mosaics.
    mosaics = ledger.mosaics or [path.name for path in folder.glob("mosaic*.vrt")]
    files = [MODEL, TABLE, SUSPECTS, MATRIX, PAGE, REPORT, *mosaics]
    return FolderState(files, {ledger.identity: FitState(fit)})


def released_options(operation: Operation, job: Job) -> str:
    """What `Operation.options` was."""
    if not operation.reads_imagery or job[Normalizing].normalize_to or job[Reading].no_fill_search:
        return operation.options
    reading, reference = job[Reading], job[Reference]
    values = (
        reading.as_dict() | reference.as_dict() | {"match": None, "nodata": reading.stored_nodata}
    )
    groups = [{key: values[key] for key in names.split()} for names in (_READING, _REFERENCE)]
    shown = [*groups, job[Layers].as_dict()] if operation.has_model else groups[:1]
    named = (
        path for path in (reading.aoi, reading.mask, reference.reference) if isinstance(path, str)
    )
    return fingerprint([split_layer(path)[0] for path in named if not is_remote(path)], repr(shown))


def released_paths(source: Source) -> Sequence[str]:
    """A product stood as its folder or its metadata."""
    metadata = [path for path in source.paths if "_MTL." in path.upper()]
    return [source.place] if os.path.isdir(source.place) else metadata[:1] or source.paths
