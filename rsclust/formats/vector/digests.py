"""The files behind labels, areas, masks and tables, and digests of their contents."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from rsclust.core.objects import InMemory, held_frame
from rsclust.core.urls import address, is_remote
from rsclust.formats.raster.file import RASTER_SIDECARS, raster_files
from rsclust.formats.vector.datasets import parts_of, read_frame
from rsclust.formats.vector.layer import holds_features
from rsclust.formats.vector.tables import split_layer
from rsclust.settings.fields import Names, paths_of
from rsclust.settings.job import Job


def files_of(text: str) -> list[str]:
    """Every file that is read for labels, an area, a mask or a table, the named one first."""
    if isinstance(text, InMemory):
        return []
    if not holds_features(text):
        return raster_files(text)
    path = split_layer(text)[0]
    # A GeoPackage that is open in a GIS keeps its edits in a log, which is otherwise empty.
    logs = [log for log in [f"{path}-wal"] if os.path.isfile(log) and os.path.getsize(log)]
    return [*parts_of(path), *logs]


def input_files(job: Job) -> list[str]:
    """Every file behind a job's settings, none of which an output may replace."""
    return [file for path in job.inputs for file in files_of(path)]


def file_digest(path: str) -> str:
    """Tells whether two runs were given the same file, wherever it lay."""
    if (frame := held_frame(path)) is not None:
        import shapely

        found = read_frame(frame, path)
        return digest((found.texts(), found.crs, shapely.to_wkb(found.geometries()).tolist()))
    if not os.path.isfile(path := split_layer(path)[0]):
        return fingerprint([path]) if os.path.isdir(path) or is_remote(path) else ""
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def labels_digest(paths: str | Names | None) -> str:
    """A `file_digest` for each file, between spaces."""
    return " ".join(map(file_digest, paths_of(paths)))


def content_digest(text: str) -> str:
    """Like `file_digest`, over all parts and the layer's name. A GIS rewrites sidecars unasked."""
    if isinstance(text, InMemory):
        return file_digest(text)
    parts = [file for file in files_of(text) if not file.endswith(RASTER_SIDECARS)]
    return digest([split_layer(text)[1], *map(file_digest, dict.fromkeys(parts))])


def fingerprint(paths: Iterable[str], salt: str = "") -> str:
    """Changes when any of the files, or any file in one of the folders, is changed or replaced.

    A remote file counts by its address alone, so nothing is fetched and a new signature is no change.
    """
    states: list[object] = [salt]
    for path in paths:
        if is_remote(path):
            states.append(address(path))
            continue
        walked = (os.path.join(top, name) for top, _, names in os.walk(path) for name in names)
        for file in sorted(walked) if os.path.isdir(path) else [path]:
            with suppress(OSError):
                status = os.stat(file)
                states.append((os.path.basename(file), status.st_size, status.st_mtime_ns))
    return digest(states)


def digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]
