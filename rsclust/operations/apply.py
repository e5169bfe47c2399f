"""`apply`, and `predict` in Python: mapping imagery with a saved model."""

from typing import Any

from rsclust.core.objects import is_xarray
from rsclust.core.paths import with_home
from rsclust.kernels.jit import load_linker_in_background
from rsclust.model.file import load_model
from rsclust.model.model import Model
from rsclust.operations.classify import Classify
from rsclust.readers.array_raster import raster_of
from rsclust.readers.source import Inputs
from rsclust.run.runner import run
from rsclust.settings.job import Job
from rsclust.settings.output import Layers


def apply(model_path: str, inputs: Inputs, job: Job) -> Any:
    path = with_home(model_path)
    return run(Classify(job, load_model(path), path), inputs)


def predict(model: Model, imagery: Inputs, memberships: bool, job: Job) -> Any:
    layered = job.adding(Layers(membership="shares" if memberships else None))
    operation = Classify(layered, model)
    if is_xarray(imagery) and raster_of(imagery).chunks:
        from rsclust.run.data_arrays import run_lazily

        load_linker_in_background()
        return run_lazily(
            operation, imagery, int(memberships), lambda s: operation.judge.in_doubt(s)
        )
    result = run(operation, imagery)
    return result.layers["shares"] if memberships else result
