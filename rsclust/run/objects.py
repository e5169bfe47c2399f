"""A notebook's objects on their way into a job, and out of it."""

import weakref
from contextlib import ExitStack
from typing import Any

from rsclust.core.errors import InputError
from rsclust.core.grid import Grid
from rsclust.core.objects import InMemory, is_frame, is_xarray
from rsclust.settings.job import Job
from rsclust.settings.output import Output


def stage_rasters(job: Job) -> None:
    """Labels and masks that are DataArrays become rasters in memory, for as long as the job lives."""
    stack = ExitStack()
    weakref.finalize(job, stack.close)

    def staged(name: str, path: str) -> str:
        if not (isinstance(path, InMemory) and is_xarray(path.value)):
            return path
        if job[Output].out_dir:
            raise InputError(f"A batch needs {path} as a file; save it with .rio.to_raster.")
        if name == "normalize_to":
            return path
        from rsclust.readers.arrays import class_path

        return stack.enter_context(class_path(path.value, name, None))

    job.groups = [group.with_inputs(staged) for group in job.groups]


def label_paths(
    labels: Any, name: str, stack: ExitStack, nodata: int | None = None, like: Grid | None = None
) -> list[Any]:
    """Labels, or a list of them, as a setting takes them. Arrays last as long as the `stack`."""
    from rsclust.readers.arrays import class_path

    listed = isinstance(labels, list | tuple)
    return [
        item
        if listed and is_frame(item)
        else stack.enter_context(class_path(item, name, nodata, like))
        for item in (labels if listed else [labels])
    ]


def like(given: object, result: Any) -> Any:
    if not (is_xarray(given) and hasattr(result, "grid")):
        return result
    from rsclust.readers.labelled import axes_for
    from rsclust.run.labelled import from_result

    return from_result(result, axes_for(given))
