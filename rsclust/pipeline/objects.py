"""A notebook's objects on their way into a job, and out of it."""

import weakref
from contextlib import ExitStack
from typing import Any

from rsclust.core.errors import InputError
from rsclust.core.objects import Held, is_xarray
from rsclust.settings.fields import Role
from rsclust.settings.job import Job
from rsclust.settings.shared import Output


def stage_rasters(job: Job) -> None:
    """Labels and masks that are DataArrays become rasters in memory, for as long as the job lives."""
    for group in job.groups:
        for name, path in group.files(Role.INPUT).items():
            if not (isinstance(path, Held) and is_xarray(path.value)):
                continue
            if job[Output].out_dir:
                raise InputError(f"A batch needs {path} as a file; save it with .rio.to_raster.")
            if name != "normalize_to":
                from rsclust.io.readers.arrays import class_path

                stack = ExitStack()
                staged = stack.enter_context(class_path(path.value, name, None))
                job.change(type(group), **{name: staged})
                weakref.finalize(job, stack.close)


def like(given: object, result: Any) -> Any:
    if not (is_xarray(given) and hasattr(result, "grid")):
        return result
    from rsclust.io.readers.labelled import axes_for
    from rsclust.io.write.labelled import from_result

    return from_result(result, axes_for(given))
